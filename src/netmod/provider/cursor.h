/* A place in a few pieces of memory, which the core takes for one stream. A piece at NULL reads as
 * zeros, and drops what is written to it. */
#ifndef VMI_NETMOD_PROVIDER_CURSOR_H
#define VMI_NETMOD_PROVIDER_CURSOR_H

#include "netmod/protocol/protocol.h"
#include "netmod/provider/limits.h"

struct vmi_fi_cursor {
    struct vmi_packer packer;
    size_t count, size; /* of the pieces, and of all their bytes */
    size_t index, offset;
    struct iovec pieces[VMI_FI_IOV_LIMIT + 1]; /* one more for an answer's status */
};

void vmi_fi_cursor_start(struct vmi_fi_cursor *cursor, const struct iovec *pieces, size_t count);
void vmi_fi_cursor_append(struct vmi_fi_cursor *cursor, void *bytes, size_t size);
/* As in struct vmi_packer. */
void vmi_fi_cursor_read(struct vmi_fi_cursor *cursor, void *bytes, size_t size);
void vmi_fi_cursor_write(struct vmi_fi_cursor *cursor, const void *bytes, size_t size);
/* A single piece needs no packer. */
struct vmi_data vmi_fi_cursor_data(struct vmi_fi_cursor *cursor);
/* Of a caller's list. SIZE_MAX if that is too long, or its sum too large. */
size_t vmi_fi_size_of(const struct iovec *pieces, size_t count);

#endif
