/* A lane carries frames into one rank's shared memory: a ring of cache-line slots, and a byte ring
 * for the bodies that do not fit in their slot. Writer and reader work out the same positions, and
 * share no index on the way in: the reader polls the next slot's label. */
#ifndef VMI_NETMOD_DEVICE_SHM_LANE_H
#define VMI_NETMOD_DEVICE_SHM_LANE_H

#include "netmod/device/frame.h"
#include "util/base.h"

#include <stdatomic.h>
#include <stdbool.h>
#include <string.h>

enum {
    VMI_SLOT_BODY = 40,
    VMI_LANE_AWAITED_LIMIT = 512,
    VMI_LANE_BODY_LIMIT = 32768,
    /* Processors fetch cache lines in pairs, so words with different writers stay this far apart.
     */
    VMI_LANE_APART = 2 * VMI_CACHE_LINE,
};

/* stamp is the slot's number plus one, so last lap's label never passes for this lap's. sequence
 * orders one sender's frames across lanes. */
struct vmi_slot_label {
    uint16_t stamp, sequence, sender, size;
};

struct vmi_slot {
    _Alignas(VMI_CACHE_LINE) _Atomic uint64_t label;
    struct vmi_head head;
    uint8_t body[VMI_SLOT_BODY];
};

/* Running totals, which wrap. */
struct vmi_lane_position {
    uint32_t slots, bytes;
};

struct vmi_lane_memory {
    _Alignas(VMI_LANE_APART) _Atomic uint64_t reserved; /* only where there are several writers */
    _Alignas(VMI_LANE_APART) _Atomic uint64_t consumed;
    _Alignas(VMI_LANE_APART) struct vmi_slot slots[];
};

/* Both counts are powers of two, and there are bytes for two bodies or more. */
struct vmi_lane_shape {
    uint32_t slots, bytes;
};

/* One side's view of a lane. */
struct vmi_lane {
    struct vmi_lane_memory *memory;
    uint8_t *bodies;
    uint32_t slot_mask, byte_mask;
    struct vmi_lane_position next;     /* for the reader, and a sole writer */
    struct vmi_lane_position consumed; /* as a writer last saw it */
    uint32_t credits;                  /* how many slots writers may fill */
    uint32_t awaited_bytes; /* for the reader: a guess at the next body, if it is small */
};

static inline uint64_t vmi_lane_pack(struct vmi_lane_position position)
{
    return (uint64_t) position.bytes << 32 | position.slots;
}

static inline struct vmi_lane_position vmi_lane_unpack(uint64_t word)
{
    return (struct vmi_lane_position){(uint32_t) word, (uint32_t) (word >> 32)};
}

static inline size_t vmi_lane_size(struct vmi_lane_shape shape)
{
    size_t size = sizeof(struct vmi_lane_memory) + shape.slots * sizeof(struct vmi_slot);
    return VMI_ROUND_UP(size, VMI_LANE_APART) + shape.bytes;
}

static inline struct vmi_lane vmi_lane_at(void *memory, struct vmi_lane_shape shape)
{
    return (struct vmi_lane){.memory = memory,
                             .bodies = (uint8_t *) memory + vmi_lane_size(shape) - shape.bytes,
                             .slot_mask = shape.slots - 1,
                             .byte_mask = shape.bytes - 1,
                             .credits = shape.slots};
}

static inline uint32_t vmi_lane_body_span(size_t size)
{
    return (uint32_t) VMI_ROUND_UP(size, VMI_CACHE_LINE);
}

/* The position after a frame of this size. A body never wraps: it skips to the start instead. */
static inline struct vmi_lane_position vmi_lane_after(const struct vmi_lane *lane,
                                                      struct vmi_lane_position at, size_t size)
{
    at.slots++;
    if (size > VMI_SLOT_BODY) {
        uint32_t span = vmi_lane_body_span(size);
        uint32_t until_end = lane->byte_mask + 1 - (at.bytes & lane->byte_mask);
        at.bytes += span + (span > until_end ? until_end : 0);
    }
    return at;
}

static inline struct vmi_slot *vmi_lane_slot(const struct vmi_lane *lane, uint32_t number)
{
    return &lane->memory->slots[number & lane->slot_mask];
}

/* The body of the frame that ends at this position. */
static inline uint8_t *vmi_lane_body(const struct vmi_lane *lane, struct vmi_lane_position end,
                                     size_t size)
{
    if (size <= VMI_SLOT_BODY)
        return vmi_lane_slot(lane, end.slots - 1)->body;
    return lane->bodies + ((end.bytes - vmi_lane_body_span(size)) & lane->byte_mask);
}

static inline bool vmi_lane_fits(const struct vmi_lane *lane, struct vmi_lane_position end)
{
    return end.slots - lane->consumed.slots <= lane->credits &&
           end.bytes - lane->consumed.bytes <= lane->byte_mask + 1;
}

static inline void vmi_lane_refresh(struct vmi_lane *lane)
{
    /* Pairs with the release in vmi_lane_publish_consumed. */
    lane->consumed =
        vmi_lane_unpack(atomic_load_explicit(&lane->memory->consumed, memory_order_acquire));
}

/* For a sole writer: takes room for a frame, which ends at lane->next. */
static inline bool vmi_lane_reserve(struct vmi_lane *lane, size_t size)
{
    struct vmi_lane_position end = vmi_lane_after(lane, lane->next, size);
    if (VMI_UNLIKELY(!vmi_lane_fits(lane, end))) {
        vmi_lane_refresh(lane);
        if (!vmi_lane_fits(lane, end))
            return false;
    }
    lane->next = end;
    return true;
}

/* The same for one of several writers. */
static inline bool vmi_lane_reserve_shared(struct vmi_lane *lane, size_t size)
{
    uint64_t start = atomic_load_explicit(&lane->memory->reserved, memory_order_relaxed);
    /* Once others have written, what we last saw may be whole laps of the totals behind. */
    if (start != vmi_lane_pack(lane->next))
        vmi_lane_refresh(lane);
    for (;;) {
        struct vmi_lane_position end = vmi_lane_after(lane, vmi_lane_unpack(start), size);
        if (!vmi_lane_fits(lane, end)) {
            vmi_lane_refresh(lane);
            uint64_t latest = atomic_load_explicit(&lane->memory->reserved, memory_order_relaxed);
            if (latest == start && !vmi_lane_fits(lane, end))
                return false;
            start = latest;
        } else if (atomic_compare_exchange_weak(&lane->memory->reserved, &start,
                                                vmi_lane_pack(end))) {
            lane->next = end;
            return true;
        }
    }
}

/* Shows the reader the frame just reserved, whose body is in place. */
static inline void vmi_lane_commit(const struct vmi_lane *lane, struct vmi_slot *slot,
                                   uint16_t sequence, uint16_t sender, struct vmi_head head,
                                   size_t size)
{
    uint64_t label = (uint16_t) lane->next.slots | (uint64_t) sequence << 16 |
                     (uint64_t) sender << 32 | (uint64_t) size << 48;
    slot->head.first = head.first;
    slot->head.second = head.second;
    /* Pairs with the acquire in vmi_lane_peek. */
    atomic_store_explicit(&slot->label, label, memory_order_release);
}

/* Whether the reader's next frame has arrived. */
static inline bool vmi_lane_peek(const struct vmi_lane *lane, struct vmi_slot_label *label)
{
    uint64_t word =
        atomic_load_explicit(&vmi_lane_slot(lane, lane->next.slots)->label, memory_order_acquire);
    *label = (struct vmi_slot_label){(uint16_t) word, (uint16_t) (word >> 16),
                                     (uint16_t) (word >> 32), (uint16_t) (word >> 48)};
    return label->stamp == (uint16_t) (lane->next.slots + 1);
}

/* A body that is fetched only after its label costs a second wait for the writer's cache. */
static inline void vmi_lane_fetch_awaited(const struct vmi_lane *lane)
{
    for (uint32_t at = 0; at < lane->awaited_bytes; at += VMI_CACHE_LINE)
        __builtin_prefetch(lane->bodies + ((lane->next.bytes + at) & lane->byte_mask));
}

static inline void vmi_lane_publish_consumed(struct vmi_lane *lane)
{
    atomic_store_explicit(&lane->memory->consumed, vmi_lane_pack(lane->next), memory_order_release);
}

#endif
