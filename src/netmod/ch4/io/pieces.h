/* A list of pieces of a file, in the order of their data. Pieces of one size at even distances take
 * the room of one, so a fine-grained view adds little to what crosses a link. */
#ifndef VMI_NETMOD_CH4_IO_PIECES_H
#define VMI_NETMOD_CH4_IO_PIECES_H

#include "util/wire.h"

struct vmi_piece {
    uint64_t offset, size;
};

struct vmi_piece_run {
    uint64_t offset;
    uint32_t size, stride, count;
};

enum { VMI_PIECE_RUN_WIRE_SIZE = 20 };

/* Starts as all zeros. It holds under 4 GiB. */
struct vmi_pieces {
    struct vmi_piece_run *runs;
    uint32_t run_count, run_capacity;
    size_t size; /* of all together */
};

void vmi_pieces_free(struct vmi_pieces *pieces);
void vmi_pieces_add(struct vmi_pieces *pieces, struct vmi_piece piece);
/* From the lowest byte to the highest. */
struct vmi_piece vmi_pieces_span(const struct vmi_pieces *pieces);

void vmi_pieces_write(const struct vmi_pieces *pieces, struct vmi_writer *writer);
/* Fails the reader if they hold more than most bytes. Free them either way. */
struct vmi_pieces vmi_pieces_read(struct vmi_reader *reader, size_t most);

/* Starts as {pieces}. */
struct vmi_piece_walk {
    const struct vmi_pieces *pieces;
    uint32_t run, index;
};

static inline bool vmi_pieces_next(struct vmi_piece_walk *walk, struct vmi_piece *piece)
{
    if (walk->run == walk->pieces->run_count)
        return false;
    const struct vmi_piece_run *run = &walk->pieces->runs[walk->run];
    *piece = (struct vmi_piece){run->offset + (uint64_t) walk->index * run->stride, run->size};
    if (++walk->index == run->count) {
        walk->index = 0;
        walk->run++;
    }
    return true;
}

#endif
