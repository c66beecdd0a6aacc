/* Before a rank can write a line of a peer's FIFO, it has to take that line out of the peer's
 * cache. An idle rank does so in advance, for as much as it last sent in one go. */
#include "netmod/device/shm/shm.h"

enum { LINES_A_POLL = 16, MOST_SLOTS = 64, MOST_BYTES = 64 * 1024 };

#if defined(__x86_64__)
#define WITH_WRITE_PREFETCH __attribute__((target("prfchw")))
#else
#define WITH_WRITE_PREFETCH
#endif

/* The link thread may be sending meanwhile. A stale position only wastes a hint. */
#define GLANCE(field) __atomic_load_n(&(field), __ATOMIC_RELAXED)

/* The reader polls the very next slot, and would only take it back. */
static struct vmi_shm_lines slots_ahead(const struct vmi_fifo *fifo, uint32_t count)
{
    return (struct vmi_shm_lines){(uint8_t *) fifo->memory->slots,
                                  (fifo->slot_mask + 1) * VMI_CACHE_LINE - 1,
                                  (GLANCE(fifo->next.slots) + 1) * VMI_CACHE_LINE,
                                  count > 0 ? VMI_MIN(count, (uint32_t) MOST_SLOTS) - 1 : 0};
}

static void plan(struct vmi_shm *shm, struct vmi_shm_endpoint *endpoint)
{
    struct vmi_fifo_position now = {GLANCE(endpoint->ring.next.slots),
                                    GLANCE(endpoint->ring.next.bytes)};
    uint16_t sent = GLANCE(endpoint->sent);
    uint32_t in_ring = now.slots - endpoint->warmed.slots,
             bytes = now.bytes - endpoint->warmed.bytes;
    uint16_t in_queue = (uint16_t) (sent - endpoint->warmed_sent - in_ring);
    if (GLANCE(endpoint->distance.is_far) && bytes >= VMI_DISTANCE_MATTERS_FROM)
        bytes = 0;
    endpoint->warmed = now;
    endpoint->warmed_sent = sent;
    shm->cold[0] = slots_ahead(&endpoint->ring, in_ring);
    shm->cold[1] = slots_ahead(&endpoint->queue, in_queue);
    shm->cold[2] =
        (struct vmi_shm_lines){endpoint->ring.bodies, endpoint->ring.byte_mask, now.bytes,
                               VMI_MIN(bytes, (uint32_t) MOST_BYTES) / VMI_CACHE_LINE};
}

WITH_WRITE_PREFETCH VMI_NOINLINE void vmi_shm_warm(struct vmi_shm *shm,
                                                   struct vmi_shm_endpoint *endpoint)
{
    if (endpoint->ring.memory && GLANCE(endpoint->sent) != endpoint->warmed_sent)
        plan(shm, endpoint);
    for (size_t part = 0; part < VMI_COUNT_OF(shm->cold); part++) {
        struct vmi_shm_lines *lines = &shm->cold[part];
        if (lines->count == 0)
            continue;
        uint32_t count = VMI_MIN(lines->count, (uint32_t) LINES_A_POLL);
        for (lines->count -= count; count > 0; count--, lines->offset += VMI_CACHE_LINE)
            __builtin_prefetch(lines->base + (lines->offset & lines->mask), 1);
        return;
    }
    atomic_store_explicit(&shm->last_written, NULL, memory_order_relaxed);
}
