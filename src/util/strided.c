#include "util/strided.h"

#include "util/base.h"
#include "util/copy.h"

/* Above this, memcpy's wider moves are worth its call. */
enum { LONG_BLOCK = 256, PIECE = 16, BLOCKS_AHEAD = 32 };

void vmi_strided_init(struct vmi_strided *strided, void *first_block, size_t block_size)
{
    strided->block = first_block;
    strided->block_size = block_size;
    strided->done_of_block = 0;
    strided->level_count = 0;
    strided->levels[0] = (struct vmi_strided_level){.count = 1};
}

bool vmi_strided_repeat(struct vmi_strided *strided, size_t count, ptrdiff_t stride)
{
    unsigned depth = strided->level_count;
    struct vmi_strided_level *outermost = &strided->levels[depth ? depth - 1 : 0];
    if (count == 1)
        return true;
    if (depth == 0 && stride == (ptrdiff_t) strided->block_size)
        strided->block_size *= count;
    else if (depth > 0 && stride == outermost->stride * (ptrdiff_t) outermost->count)
        outermost->count *= count;
    else if (depth < VMI_STRIDED_LEVELS)
        strided->levels[strided->level_count++] = (struct vmi_strided_level){count, 0, stride};
    else
        return false;
    return true;
}

static VMI_ALWAYS_INLINE void copy_block(uint8_t *to, const uint8_t *from, size_t size)
{
    if (size <= VMI_TINY_COPY_LIMIT) {
        vmi_copy_tiny(to, from, size);
    } else if (size <= LONG_BLOCK) {
        for (size_t at = 0; at + 2 * PIECE < size; at += 2 * PIECE)
            memcpy(to + at, from + at, 2 * PIECE);
        memcpy(to + size - 2 * PIECE, from + size - 2 * PIECE, 2 * PIECE);
    } else {
        memcpy(to, from, size);
    }
}

static VMI_ALWAYS_INLINE void copy_row(uint8_t *block, ptrdiff_t stride, uint8_t *stream,
                                       size_t size, size_t count, bool gathers)
{
    for (; count > 0; count--, block += stride, stream += size) {
        /* The processor's own prefetching stops at each page. */
        __builtin_prefetch(
            (const void *) ((uintptr_t) block + (uintptr_t) (stride * BLOCKS_AHEAD)));
        copy_block(gathers ? stream : block, gathers ? block : stream, size);
    }
}

/* count blocks further, within the current row or to just past its end. */
static void step(struct vmi_strided *strided, size_t count)
{
    for (unsigned depth = 0; depth < strided->level_count; depth++, count = 1) {
        struct vmi_strided_level *level = &strided->levels[depth];
        if (level->index + count < level->count) {
            level->index += count;
            strided->block += level->stride * (ptrdiff_t) count;
            return;
        }
        strided->block -= level->stride * (ptrdiff_t) level->index;
        level->index = 0;
    }
}

static VMI_ALWAYS_INLINE void copy(struct vmi_strided *strided, uint8_t *stream, size_t left,
                                   bool gathers)
{
    const size_t size = strided->block_size;
    const struct vmi_strided_level *row = &strided->levels[0];
    while (left > 0) {
        size_t count = 1, moved;
        if (strided->done_of_block > 0 || left < size) {
            uint8_t *rest = strided->block + strided->done_of_block;
            moved = VMI_MIN(left, size - strided->done_of_block);
            memcpy(gathers ? stream : rest, gathers ? rest : stream, moved);
            strided->done_of_block = (strided->done_of_block + moved) % size;
        } else {
            count = row->count - row->index;
            count = count * size <= left ? count : left / size;
            moved = count * size;
            if (size == sizeof(double))
                copy_row(strided->block, row->stride, stream, sizeof(double), count, gathers);
            else if (size == sizeof(float))
                copy_row(strided->block, row->stride, stream, sizeof(float), count, gathers);
            else
                copy_row(strided->block, row->stride, stream, size, count, gathers);
        }
        if (strided->done_of_block == 0)
            step(strided, count);
        stream += moved;
        left -= moved;
    }
}

void vmi_strided_gather(struct vmi_strided *strided, void *stream, size_t size)
{
    copy(strided, stream, size, true);
}

void vmi_strided_scatter(struct vmi_strided *strided, const void *stream, size_t size)
{
    copy(strided, (uint8_t *) stream, size, false);
}
