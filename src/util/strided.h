/* Copies between a stream and equal blocks that lie at regular distances, as the face of an array
 * does. Each copy continues where the last one stopped, which may be inside a block. After
 * the last block comes the first. */
#ifndef VMI_UTIL_STRIDED_H
#define VMI_UTIL_STRIDED_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum { VMI_STRIDED_LEVELS = 6 };

struct vmi_strided {
    uint8_t *block; /* the current one */
    size_t block_size, done_of_block;
    unsigned level_count; /* 0: the data is one block */
    struct vmi_strided_level {
        size_t count, index;
        ptrdiff_t stride;
    } levels[VMI_STRIDED_LEVELS]; /* innermost first */
};

void vmi_strided_init(struct vmi_strided *strided, void *first_block, size_t block_size);
/* Before any copy: the data becomes count copies of what it was. False if that is too deep. */
bool vmi_strided_repeat(struct vmi_strided *strided, size_t count, ptrdiff_t stride);
void vmi_strided_gather(struct vmi_strided *strided, void *stream, size_t size);
void vmi_strided_scatter(struct vmi_strided *strided, const void *stream, size_t size);

#endif
