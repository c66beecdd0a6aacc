#include "netmod/provider/cursor.h"

#include <string.h>

/* The next run of at most size bytes. */
static struct iovec advance(struct vmi_fi_cursor *cursor, size_t size)
{
    const struct iovec piece = cursor->pieces[cursor->index];
    const struct iovec run = {piece.iov_base ? (uint8_t *) piece.iov_base + cursor->offset : NULL,
                              VMI_MIN(size, piece.iov_len - cursor->offset)};
    cursor->offset += run.iov_len;
    if (cursor->offset == piece.iov_len) {
        cursor->offset = 0;
        cursor->index = (cursor->index + 1) % cursor->count;
    }
    return run;
}

void vmi_fi_cursor_read(struct vmi_fi_cursor *cursor, void *bytes, size_t size)
{
    for (size_t done = 0; done < size;) {
        const struct iovec run = advance(cursor, size - done);
        if (run.iov_base)
            memcpy((uint8_t *) bytes + done, run.iov_base, run.iov_len);
        else
            memset((uint8_t *) bytes + done, 0, run.iov_len);
        done += run.iov_len;
    }
}

void vmi_fi_cursor_write(struct vmi_fi_cursor *cursor, const void *bytes, size_t size)
{
    for (size_t done = 0; done < size;) {
        const struct iovec run = advance(cursor, size - done);
        if (run.iov_base)
            memcpy(run.iov_base, (const uint8_t *) bytes + done, run.iov_len);
        done += run.iov_len;
    }
}

static void pack(struct vmi_packer *packer, void *bytes, size_t size)
{
    vmi_fi_cursor_read(VMI_CONTAINER_OF(packer, struct vmi_fi_cursor, packer), bytes, size);
}

static void unpack(struct vmi_packer *packer, const void *bytes, size_t size)
{
    vmi_fi_cursor_write(VMI_CONTAINER_OF(packer, struct vmi_fi_cursor, packer), bytes, size);
}

void vmi_fi_cursor_append(struct vmi_fi_cursor *cursor, void *bytes, size_t size)
{
    cursor->pieces[cursor->count++] = (struct iovec){bytes, size};
    cursor->size += size;
}

void vmi_fi_cursor_start(struct vmi_fi_cursor *cursor, const struct iovec *pieces, size_t count)
{
    cursor->packer = (struct vmi_packer){pack, unpack};
    cursor->count = cursor->size = cursor->index = cursor->offset = 0;
    for (size_t i = 0; i < count; i++)
        vmi_fi_cursor_append(cursor, pieces[i].iov_base, pieces[i].iov_len);
}

struct vmi_data vmi_fi_cursor_data(struct vmi_fi_cursor *cursor)
{
    if (cursor->count > 1)
        return (struct vmi_data){NULL, cursor->size, &cursor->packer};
    return (struct vmi_data){cursor->count ? cursor->pieces[0].iov_base : NULL, cursor->size, NULL};
}

size_t vmi_fi_size_of(const struct iovec *pieces, size_t count)
{
    if (count > VMI_FI_IOV_LIMIT)
        return SIZE_MAX;
    size_t size = 0;
    for (size_t i = 0; i < count; i++)
        if (__builtin_add_overflow(size, pieces[i].iov_len, &size))
            return SIZE_MAX;
    return size;
}
