/* Blocking collectives among the ranks of one host, through memory that they all map, with no
 * messages. In each phase, every rank pins its data to the board and waits until all have.
 * Reductions group their operands as the plans do, so both give the same bits. */
#ifndef VMI_COLL_BOARD_H
#define VMI_COLL_BOARD_H

#include "coll/stream.h"

#include <stdbool.h>
#include <stddef.h>

struct vmi_board;

struct vmi_board_ops {
    /* Returns once vmi_board_is_full. It may sleep. */
    void (*wait)(struct vmi_board *board);
    /* Every rank calls it once the board is full, so it need only wake a few of those that sleep
     * in wait, as long as each can be reached from any other. */
    void (*wake)(struct vmi_board *board);
};

struct vmi_board {
    const struct vmi_board_ops *ops;
    char *memory;
    uint32_t rank, size;
    uint32_t pin_stride;
    uint64_t phase;
    uint32_t seen; /* the ranks below this one have reached the phase */
    char *workspace;
};

struct vmi_board_reduction {
    const struct vmi_coll_stream *input;
    const struct vmi_coll_stream *output; /* NULL at a rank that wants no result */
    const struct vmi_reducer *reducer;
    uint64_t size, element;
};

/* Few of these pages are touched until a large reduction. */
size_t vmi_board_memory_size(uint32_t size);
/* The memory starts as zeros. */
void vmi_board_init(struct vmi_board *board, const struct vmi_board_ops *ops, void *memory,
                    uint32_t rank, uint32_t size);
void vmi_board_free(struct vmi_board *board);

bool vmi_board_is_full(struct vmi_board *board);

void vmi_board_barrier(struct vmi_board *board);

bool vmi_board_can_reduce(uint32_t ranks, uint64_t element);
void vmi_board_reduce(struct vmi_board *board, const struct vmi_board_reduction *reduction);

bool vmi_board_can_gather(uint32_t ranks, uint64_t block);
/* The rank's block is in own, at own_offset. */
void vmi_board_allgather(struct vmi_board *board, const struct vmi_coll_stream *own,
                         uint64_t own_offset, const struct vmi_coll_stream *output, uint64_t block);

#endif
