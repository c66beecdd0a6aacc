/* A FIFO carries frames into one rank's shared memory: a ring of cache-line slots, and a byte ring
 * for the bodies that do not fit in their slot. Writer and reader work out the same positions, and
 * share no index on the way in: the reader polls the next slot's label. */
#ifndef VMI_NETMOD_DEVICE_SHM_FIFO_H
#define VMI_NETMOD_DEVICE_SHM_FIFO_H

#include "netmod/device/frame.h"
#include "util/base.h"
#include "util/shared/distance.h"

#include <stdatomic.h>
#include <stdbool.h>
#include <string.h>

enum {
    VMI_SLOT_BODY = 40,
    VMI_FIFO_AWAITED_LIMIT = 512,
    VMI_FIFO_BODY_LIMIT = 32768,
    /* Processors fetch cache lines in pairs, so words with different writers stay this far
     * apart. */
    VMI_FIFO_APART = 2 * VMI_CACHE_LINE,
};

/* stamp is the slot's number plus one, so last lap's label never passes for this lap's. sequence
 * orders one sender's frames across FIFOs. */
struct vmi_slot_label {
    uint16_t stamp, sequence, sender, size;
    bool starts_lap; /* the body lies at the start of the byte ring, wherever the last one ended */
    bool asks_take_over; /* see util/shared/distance.h */
};

/* In a label's word, the flags are these bits of the sender. */
enum { VMI_SLOT_ASKS_TAKE_OVER = 1 << 14, VMI_SLOT_STARTS_LAP = 1 << 15 };

struct vmi_slot {
    _Alignas(VMI_CACHE_LINE) _Atomic uint64_t label;
    struct vmi_head head;
    uint8_t body[VMI_SLOT_BODY];
};

/* Running totals, which wrap. */
struct vmi_fifo_position {
    uint32_t slots, bytes;
};

struct vmi_fifo_memory {
    _Alignas(VMI_FIFO_APART) _Atomic uint64_t reserved; /* only where there are several writers */
    _Alignas(VMI_FIFO_APART) _Atomic uint64_t consumed;
    _Alignas(VMI_FIFO_APART) struct vmi_slot slots[];
};

/* Both counts are powers of two, and there are bytes for two bodies or more. */
struct vmi_fifo_shape {
    uint32_t slots, bytes;
};

/* One side's view of a FIFO. */
struct vmi_fifo {
    struct vmi_fifo_memory *memory;
    uint8_t *bodies;
    uint32_t slot_mask, byte_mask;
    struct vmi_fifo_position next;     /* for the reader, and a sole writer */
    struct vmi_fifo_position consumed; /* as a writer last saw it */
    uint32_t credits;                  /* how many slots writers may fill */
    uint32_t lap_growth;               /* for a writer: see vmi_fifo_reserve_at_start */
    uint32_t awaited_bytes; /* for the reader: a guess at the next body, if it is small */
};

static inline uint64_t vmi_fifo_pack(struct vmi_fifo_position position)
{
    return (uint64_t) position.bytes << 32 | position.slots;
}

static inline struct vmi_fifo_position vmi_fifo_unpack(uint64_t word)
{
    return (struct vmi_fifo_position){(uint32_t) word, (uint32_t) (word >> 32)};
}

static inline size_t vmi_fifo_size(struct vmi_fifo_shape shape)
{
    size_t size = sizeof(struct vmi_fifo_memory) + shape.slots * sizeof(struct vmi_slot);
    return VMI_ROUND_UP(size, VMI_FIFO_APART) + shape.bytes;
}

static inline struct vmi_fifo vmi_fifo_at(void *memory, struct vmi_fifo_shape shape)
{
    return (struct vmi_fifo){.memory = memory,
                             .bodies = (uint8_t *) memory + vmi_fifo_size(shape) - shape.bytes,
                             .slot_mask = shape.slots - 1,
                             .byte_mask = shape.bytes - 1,
                             .credits = shape.slots};
}

static inline uint32_t vmi_fifo_body_span(size_t size)
{
    return (uint32_t) VMI_ROUND_UP(size, VMI_CACHE_LINE);
}

/* The position after a frame of this size. A body never wraps: it skips to the start instead. */
static inline struct vmi_fifo_position vmi_fifo_after(const struct vmi_fifo *fifo,
                                                      struct vmi_fifo_position at, size_t size)
{
    at.slots++;
    if (size > VMI_SLOT_BODY) {
        uint32_t span = vmi_fifo_body_span(size);
        uint32_t until_end = fifo->byte_mask + 1 - (at.bytes & fifo->byte_mask);
        at.bytes += span + (span > until_end ? until_end : 0);
    }
    return at;
}

static inline struct vmi_slot *vmi_fifo_slot(const struct vmi_fifo *fifo, uint32_t number)
{
    return &fifo->memory->slots[number & fifo->slot_mask];
}

/* The body of the frame that ends at this position. */
static inline uint8_t *vmi_fifo_body(const struct vmi_fifo *fifo, struct vmi_fifo_position end,
                                     size_t size)
{
    if (size <= VMI_SLOT_BODY)
        return vmi_fifo_slot(fifo, end.slots - 1)->body;
    return fifo->bodies + ((end.bytes - vmi_fifo_body_span(size)) & fifo->byte_mask);
}

static inline bool vmi_fifo_fits(const struct vmi_fifo *fifo, struct vmi_fifo_position end)
{
    return end.slots - fifo->consumed.slots <= fifo->credits &&
           end.bytes - fifo->consumed.bytes <= fifo->byte_mask + 1;
}

static inline void vmi_fifo_refresh(struct vmi_fifo *fifo)
{
    /* Pairs with the release in vmi_fifo_publish_consumed. */
    fifo->consumed =
        vmi_fifo_unpack(atomic_load_explicit(&fifo->memory->consumed, memory_order_acquire));
}

/* For a sole writer: takes room for a frame, which ends at FIFO->next. */
static inline bool vmi_fifo_reserve(struct vmi_fifo *fifo, size_t size)
{
    struct vmi_fifo_position end = vmi_fifo_after(fifo, fifo->next, size);
    if (VMI_UNLIKELY(!vmi_fifo_fits(fifo, end))) {
        vmi_fifo_refresh(fifo);
        if (!vmi_fifo_fits(fifo, end))
            return false;
    }
    fifo->next = end;
    return true;
}

/* The same for one of several writers. */
static inline bool vmi_fifo_reserve_shared(struct vmi_fifo *fifo, size_t size)
{
    uint64_t start = atomic_load_explicit(&fifo->memory->reserved, memory_order_relaxed);
    /* Once others have written, what we last saw may be whole laps of the totals behind. */
    if (start != vmi_fifo_pack(fifo->next))
        vmi_fifo_refresh(fifo);
    for (;;) {
        struct vmi_fifo_position end = vmi_fifo_after(fifo, vmi_fifo_unpack(start), size);
        if (!vmi_fifo_fits(fifo, end)) {
            vmi_fifo_refresh(fifo);
            uint64_t latest = atomic_load_explicit(&fifo->memory->reserved, memory_order_relaxed);
            if (latest == start && !vmi_fifo_fits(fifo, end))
                return false;
            start = latest;
        } else if (atomic_compare_exchange_weak(&fifo->memory->reserved, &start,
                                                vmi_fifo_pack(end))) {
            fifo->next = end;
            return true;
        }
    }
}

static inline struct vmi_fifo_position vmi_fifo_next_lap(const struct vmi_fifo *fifo,
                                                         struct vmi_fifo_position at)
{
    return (struct vmi_fifo_position){at.slots, (at.bytes | fifo->byte_mask) + 1};
}

/* Each page of the byte ring costs memory, and a page fault at both ends. So a writer goes back to
 * the ring's start when no body is unread. Long laps are faster, so it lengthens them by a small
 * share of what it sends. If this takes room for the frame, its label has to say starts_lap. */
static inline bool vmi_fifo_reserve_at_start(struct vmi_fifo *fifo, size_t size, bool is_shared)
{
    enum { SHORTEST_LAP = 8192, BYTES_PER_GROWTH = 256 };
    uint32_t lap_bytes = SHORTEST_LAP + fifo->lap_growth;
    if (size <= VMI_SLOT_BODY || lap_bytes > fifo->byte_mask)
        return false;
    fifo->lap_growth += (uint32_t) size / BYTES_PER_GROWTH;
    uint64_t start = is_shared ? atomic_load(&fifo->memory->reserved) : vmi_fifo_pack(fifo->next);
    const struct vmi_fifo_position from = vmi_fifo_unpack(start);
    if ((from.bytes & fifo->byte_mask) < lap_bytes)
        return false;
    uint64_t seen = atomic_load(&fifo->memory->consumed);
    const struct vmi_fifo_position read = vmi_fifo_unpack(seen),
                                   end = vmi_fifo_after(fifo, vmi_fifo_next_lap(fifo, from), size);
    if (read.bytes != from.bytes || end.slots - read.slots > fifo->credits ||
        (is_shared &&
         !atomic_compare_exchange_strong(&fifo->memory->reserved, &start, vmi_fifo_pack(end))))
        return false;
    /* The bytes that were skipped are free at once. The reader cannot pass this frame yet, and if
     * it stores a position from before it, that only hides some room until it does. */
    fifo->consumed = vmi_fifo_next_lap(fifo, read);
    atomic_compare_exchange_strong(&fifo->memory->consumed, &seen, vmi_fifo_pack(fifo->consumed));
    fifo->next = end;
    return true;
}

/* Shows the reader the frame just reserved, whose body is in place. */
static inline void vmi_fifo_commit(const struct vmi_fifo *fifo, struct vmi_slot *slot,
                                   uint16_t sequence, uint16_t sender, struct vmi_head head,
                                   size_t size)
{
    uint64_t label = (uint16_t) fifo->next.slots | (uint64_t) sequence << 16 |
                     (uint64_t) sender << 32 | (uint64_t) size << 48;
    slot->head.first = head.first;
    slot->head.second = head.second;
    /* Pairs with the acquire in vmi_fifo_peek. */
    atomic_store_explicit(&slot->label, label, memory_order_release);
}

/* Whether the reader's next frame has arrived. */
static inline bool vmi_fifo_peek(const struct vmi_fifo *fifo, struct vmi_slot_label *label)
{
    uint64_t word =
        atomic_load_explicit(&vmi_fifo_slot(fifo, fifo->next.slots)->label, memory_order_acquire);
    *label = (struct vmi_slot_label){.stamp = (uint16_t) word,
                                     .sequence = (uint16_t) (word >> 16),
                                     .sender = (word >> 32) & (VMI_SLOT_ASKS_TAKE_OVER - 1),
                                     .size = (uint16_t) (word >> 48),
                                     .starts_lap = (word >> 32) & VMI_SLOT_STARTS_LAP,
                                     .asks_take_over = (word >> 32) & VMI_SLOT_ASKS_TAKE_OVER};
    return label->stamp == (uint16_t) (fifo->next.slots + 1);
}

/* Moves the reader past that frame. */
static inline void vmi_fifo_pass(struct vmi_fifo *fifo, struct vmi_slot_label label)
{
    fifo->next = vmi_fifo_after(
        fifo, label.starts_lap ? vmi_fifo_next_lap(fifo, fifo->next) : fifo->next, label.size);
}

/* For the slot that was passed last, and its body; see util/shared/distance.h. It spoils both. */
static inline void vmi_fifo_take_over(const struct vmi_fifo *fifo, size_t size)
{
    ((volatile uint8_t *) vmi_fifo_slot(fifo, fifo->next.slots - 1)->body)[0] = 0;
    if (size > VMI_SLOT_BODY)
        vmi_distance_take_over(vmi_fifo_body(fifo, fifo->next, size), vmi_fifo_body_span(size));
}

/* A body that is fetched only after its label costs a second wait for the writer's cache. */
static inline void vmi_fifo_fetch_awaited(const struct vmi_fifo *fifo)
{
    for (uint32_t at = 0; at < fifo->awaited_bytes; at += VMI_CACHE_LINE)
        __builtin_prefetch(fifo->bodies + ((fifo->next.bytes + at) & fifo->byte_mask));
}

static inline void vmi_fifo_publish_consumed(struct vmi_fifo *fifo)
{
    atomic_store_explicit(&fifo->memory->consumed, vmi_fifo_pack(fifo->next), memory_order_release);
}

#endif
