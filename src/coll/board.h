/* Memory that all ranks of one host map, through which blocking collectives pass data with no
 * messages. Every rank must make the same steps in the same order. There are three media:
 *
 *   pins    a few bytes from each rank for all, in the cache line that says it has arrived
 *   cells   one that each rank holds for each other; at a step, every pair swaps theirs
 *   notes   up to VMI_BOARD_NOTE_BYTES from some ranks, which do not wait for their readers
 *
 * A rank writes the cell that it has just read. That is twice as fast as writing memory that
 * another core has read, whose copies must first be revoked. */
#ifndef VMI_COLL_BOARD_H
#define VMI_COLL_BOARD_H

#include "util/base.h"
#include "util/distance.h"

#include <stdatomic.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define VMI_BOARD_NOTE_BYTES (32 * VMI_KIB)
/* Each rank's cells together, and its private workspace. */
#define VMI_BOARD_CELLS_BYTES (256 * VMI_KIB)

struct vmi_board;

struct vmi_board_ops {
    /* Returns once vmi_board_has_news. Before it sleeps, it must call vmi_board_ask_to_be_woken. */
    void (*wait)(struct vmi_board *board);
    void (*wake)(struct vmi_board *board, uint32_t rank);
};

struct vmi_board {
    const struct vmi_board_ops *ops;
    uint32_t rank, size;
    size_t pin_capacity, cell_size;
    char *workspace;
    /* A note of another length than its reader expected; 0 if there has been none. */
    uint64_t misfit;

    char *pins, *cells, *sheets;
    struct vmi_board_desk *desks;
    _Atomic uint64_t *watchers; /* for each rank, a bit for each that sleeps until it moves */
    uint32_t watcher_words, watcher_stride;
    uint64_t meetings, swaps, notes;
    uint64_t all_reached; /* every rank is known to be done with the notes before this one */
    struct vmi_distance distance; /* to the readers of our notes */
    struct {
        const _Atomic uint64_t *counter;
        uint64_t value;
        uint32_t rank;
        bool asked;
    } awaited;
};

/* Few of these pages are touched until a large collective. */
size_t vmi_board_memory_size(uint32_t size);
size_t vmi_board_cell_size(uint32_t size);
/* The memory starts as zeros, on a cache line. */
void vmi_board_init(struct vmi_board *board, const struct vmi_board_ops *ops, void *memory,
                    uint32_t rank, uint32_t size);
void vmi_board_free(struct vmi_board *board);

bool vmi_board_has_news(const struct vmi_board *board);
/* Ranks look for sleepers without a fence, so the caller must then make their writes visible, as
 * membarrier does, and look for news once more. */
void vmi_board_ask_to_be_woken(struct vmi_board *board);

/* Returns once every rank has called it. */
void vmi_board_meet(struct vmi_board *board);

static inline char *vmi_board_pin_at(const struct vmi_board *board, uint32_t rank, uint64_t meeting)
{
    return board->pins +
           ((size_t) rank * 2 + meeting % 2) * (board->pin_capacity + sizeof(uint64_t));
}

/* To be written before a meeting. */
static inline char *vmi_board_own_pin(const struct vmi_board *board)
{
    return vmi_board_pin_at(board, board->rank, board->meetings + 1);
}

/* To be read after a meeting, and before the next. */
static inline const char *vmi_board_pin(const struct vmi_board *board, uint32_t rank)
{
    return vmi_board_pin_at(board, rank, board->meetings);
}

/* The cell that this rank holds for another. */
static inline char *vmi_board_cell(const struct vmi_board *board, uint32_t other)
{
    size_t row = board->swaps % 2 ? other : board->rank;
    size_t column = board->swaps % 2 ? board->rank : other;
    return board->cells + (row * board->size + column) * board->cell_size;
}

static inline void vmi_board_swap(struct vmi_board *board)
{
    vmi_board_meet(board);
    board->swaps++;
}

/* A step in which ranks may each write and post one note, and read those of others. */
void vmi_board_begin_notes(struct vmi_board *board);
char *vmi_board_own_note(struct vmi_board *board, uint64_t length);
void vmi_board_post_note(struct vmi_board *board, uint64_t length);
/* Waits until it is posted. */
const char *vmi_board_note(struct vmi_board *board, uint32_t rank, uint64_t length);

#endif
