/* Memory that all ranks of one host map, through which blocking collectives pass data with no
 * messages. Every rank must make the same steps in the same order. There are three media:
 *
 *   pins    a few bytes from each of a few ranks, in the cache line that says it has arrived
 *   cells   one that each rank holds for each other; at a step, every pair swaps theirs
 *   slots   up to VMI_SHM_COLL_SLOT_BYTES from some ranks, which do not wait for their readers
 *
 * A rank writes the cell that it has just read. That is twice as fast as writing memory that
 * another core has read, whose copies must first be revoked. */
#ifndef VMI_COLL_SHARED_AREA_H
#define VMI_COLL_SHARED_AREA_H

#include "coll/shared/groups.h"
#include "util/base.h"
#include "util/shared/distance.h"

#include <stdatomic.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define VMI_SHM_COLL_SLOT_BYTES (32 * VMI_KIB)
/* Each rank's cells together, and its private workspace. */
#define VMI_SHM_COLL_CELLS_BYTES (256 * VMI_KIB)

struct vmi_shm_coll;

struct vmi_shm_coll_ops {
    /* Returns once vmi_shm_coll_has_news. Before it sleeps, it must call
     * vmi_shm_coll_ask_to_be_woken. */
    void (*wait)(struct vmi_shm_coll *area);
    void (*wake)(struct vmi_shm_coll *area, uint32_t rank);
};

struct vmi_shm_coll {
    const struct vmi_shm_coll_ops *ops;
    uint32_t rank, size;
    size_t pin_capacity, cell_size;
    char *workspace;
    char *staging; /* NULL until a collective between hosts needs it */
    struct vmi_groups groups;
    /* A slot of another length than its reader expected; 0 if there has been none. */
    uint64_t misfit;
    /* The call has failed here, or at a rank whose slot this one has read. Our slots then say so.
     * The owner clears both after a call. */
    bool has_failed;

    char *pins, *cells, *sheets;
    struct vmi_shm_coll_desk *desks;
    _Atomic uint64_t *watchers; /* for each rank, a bit for each that sleeps until it moves */
    uint32_t watcher_words, watcher_stride;
    uint64_t meetings, swaps, slots;
    uint64_t all_reached; /* our readers are known to be done with the slots before this one */
    uint64_t *last_for_rank, last_for_all; /* the latest of our slots that they read */
    struct vmi_distance distance;          /* to the readers of our slots */
    struct {
        const _Atomic uint64_t *counter;
        uint64_t value;
        uint32_t rank;
        bool asked;
    } awaited;
};

/* Few of these pages are touched until a large collective. */
size_t vmi_shm_coll_memory_size(uint32_t size);
size_t vmi_shm_coll_cell_size(uint32_t size);
/* The memory starts as zeros, on a cache line. All ranks give the same seats, or none. */
void vmi_shm_coll_init(struct vmi_shm_coll *area, const struct vmi_shm_coll_ops *ops, void *memory,
                       const struct vmi_seat *seats, uint32_t rank, uint32_t size);
void vmi_shm_coll_free(struct vmi_shm_coll *area);

bool vmi_shm_coll_has_news(const struct vmi_shm_coll *area);
/* Ranks look for sleepers without a fence, so the caller must then make their writes visible, as
 * membarrier does, and look for news once more. */
void vmi_shm_coll_ask_to_be_woken(struct vmi_shm_coll *area);

/* Returns once every rank has called it. Each reads a cache line of every other. */
void vmi_shm_coll_meet(struct vmi_shm_coll *area);

static inline char *vmi_shm_coll_pin_at(const struct vmi_shm_coll *area, uint32_t rank,
                                        uint64_t meeting)
{
    return area->pins + ((size_t) rank * 2 + meeting % 2) * (area->pin_capacity + sizeof(uint64_t));
}

/* To be written before a meeting. */
static inline char *vmi_shm_coll_own_pin(const struct vmi_shm_coll *area)
{
    return vmi_shm_coll_pin_at(area, area->rank, area->meetings + 1);
}

/* To be read after a meeting, and before the next. */
static inline const char *vmi_shm_coll_pin(const struct vmi_shm_coll *area, uint32_t rank)
{
    return vmi_shm_coll_pin_at(area, rank, area->meetings);
}

/* The cell that this rank holds for another. */
static inline char *vmi_shm_coll_cell(const struct vmi_shm_coll *area, uint32_t other)
{
    size_t row = area->swaps % 2 ? other : area->rank;
    size_t column = area->swaps % 2 ? area->rank : other;
    return area->cells + (row * area->size + column) * area->cell_size;
}

/* Right after a barrier. */
static inline void vmi_shm_coll_swap(struct vmi_shm_coll *area)
{
    area->swaps++;
}

/* A step in which ranks may each write and post one slot, and read those of others. */
void vmi_shm_coll_begin_slots(struct vmi_shm_coll *area);
char *vmi_shm_coll_own_slot(struct vmi_shm_coll *area, uint64_t length);
void vmi_shm_coll_post_slot(struct vmi_shm_coll *area, uint64_t length);
/* Waits until it is posted. */
const char *vmi_shm_coll_slot(struct vmi_shm_coll *area, uint32_t rank, uint64_t length);
/* For a rank that has read a part of that slot which no other reads. */
void vmi_shm_coll_take_over(struct vmi_shm_coll *area, uint32_t rank, uint64_t length,
                            uint64_t part_offset, uint64_t part_length);

/* Whoever posts a slot says in the same step who will read it, and later waits for no others. */
static inline void vmi_shm_coll_expect_reader(struct vmi_shm_coll *area, uint32_t rank)
{
    area->last_for_rank[rank] = area->slots;
}

static inline void vmi_shm_coll_expect_all(struct vmi_shm_coll *area)
{
    area->last_for_all = area->slots;
}

#endif
