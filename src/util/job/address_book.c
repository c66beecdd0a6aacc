/* A book has the offset of each rank's address, or 0, and then the entries. */
#include "util/job/address_book.h"

#include <string.h>

void vmi_address_book_add(struct vmi_writer *entries, uint32_t rank, const void *address,
                          size_t size)
{
    vmi_write_u32(entries, rank);
    vmi_write_blob(entries, address, size);
}

vmi_status vmi_address_book_create(struct vmi_reader entries, uint32_t rank_count,
                                   struct vmi_shared_memory *book, struct vmi_shared_name *name,
                                   struct vmi_error *error)
{
    size_t index_size = rank_count * sizeof(size_t);
    if (vmi_shared_memory_create(index_size + entries.size, book, name, error) != VMI_OK)
        return VMI_FAILED;
    size_t *offsets = book->base;
    if (entries.size > 0)
        memcpy(offsets + rank_count, entries.bytes, entries.size);
    while (entries.size > 0 && !entries.failed) {
        uint32_t rank = vmi_read_u32(&entries);
        if (rank < rank_count)
            offsets[rank] = book->size - entries.size;
        vmi_read_blob(&entries);
    }
    return VMI_OK;
}

struct vmi_reader vmi_address_book_find(const struct vmi_shared_memory *book, uint32_t rank)
{
    size_t offset = ((const size_t *) book->base)[rank];
    if (offset == 0 || offset > book->size)
        return (struct vmi_reader){.failed = true};
    struct vmi_reader rest = vmi_reader_of((uint8_t *) book->base + offset, book->size - offset);
    struct vmi_reader address = vmi_read_blob(&rest);
    address.failed = rest.failed;
    return address;
}
