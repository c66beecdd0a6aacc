/* Sending and receiving frames through shared memory. */
#include "netmod/device/shm/shm.h"

#include "util/copy.h"
#include "util/log.h"
#include "util/processor.h"

static inline void ring_doorbell(struct vmi_shm_endpoint *endpoint)
{
    vmi_doorbell_ring(&endpoint->header->doorbell, endpoint->device->doorbell, endpoint->fenced);
}

void vmi_shm_nudge(struct vmi_endpoint *endpoint)
{
    ring_doorbell(vmi_shm_endpoint_of(endpoint));
}

static void take_ring(struct vmi_shm_endpoint *endpoint)
{
    uint32_t ring = atomic_fetch_add(&endpoint->header->rings_taken, 1);
    if (ring >= VMI_SHM_RINGS)
        return;
    endpoint->ring = vmi_shm_ring(endpoint->header, ring);
    endpoint->ring.credits = VMI_MIN(endpoint->header->credits, endpoint->device->header->credits);
}

/* Where there is no room, asks to be woken when there is. */
static bool reserve_in_queue(struct vmi_shm_endpoint *endpoint, size_t size)
{
    if (vmi_fifo_reserve_shared(&endpoint->queue, size))
        return true;
    _Atomic uint64_t *word = &endpoint->header->waiting[endpoint->own_index / 64];
    uint64_t bit = UINT64_C(1) << endpoint->own_index % 64;
    if (atomic_load(word) & bit)
        return false;
    atomic_fetch_or(word, bit);
    atomic_store(&endpoint->header->someone_waits, true);
    /* The reader may have made room just before it could see us. Pairs with vmi_shm_poll's. */
    atomic_thread_fence(memory_order_seq_cst);
    return vmi_fifo_reserve_shared(&endpoint->queue, size);
}

static bool fetch_readers_position(void *context)
{
    struct vmi_fifo *fifo = context;
    uint32_t known = fifo->consumed.slots;
    vmi_fifo_refresh(fifo);
    return fifo->consumed.slots != known;
}

/* Counts a frame. The lines of small ones hold up only a writer of many in a row. Otherwise, a
 * reader that took them over would just delay what it sends next. */
static inline bool burst_needs_take_over(struct vmi_shm_endpoint *endpoint, unsigned flags)
{
    enum { SHORTEST_BURST = 8 };
    if (!(flags & VMI_SEND_GATHER))
        return false;
    if (atomic_load_explicit(&endpoint->device->burst_to, memory_order_relaxed) != endpoint) {
        atomic_store_explicit(&endpoint->device->burst_to, endpoint, memory_order_relaxed);
        endpoint->burst /= 2; /* long bursts tend to recur */
    }
    return ++endpoint->burst >= SHORTEST_BURST && vmi_processor() == VMI_ZEN_3_OR_4;
}

/* Into the room just reserved. */
static VMI_ALWAYS_INLINE void write_frame(struct vmi_shm_endpoint *endpoint, struct vmi_fifo *fifo,
                                          bool starts_lap, struct vmi_head head, const void *body,
                                          size_t size, unsigned flags)
{
    if (size <= VMI_SLOT_BODY)
        vmi_copy_tiny(vmi_fifo_body(fifo, fifo->next, size), body, size);
    else if (size < VMI_DISTANCE_MATTERS_FROM)
        memcpy(vmi_fifo_body(fifo, fifo->next, size), body, size);
    else
        vmi_distance_copy(&endpoint->distance, fetch_readers_position, fifo,
                          vmi_fifo_body(fifo, fifo->next, size), body, size);
    bool asks_take_over = size < VMI_TAKE_OVER_FROM
                              ? burst_needs_take_over(endpoint, flags)
                              : vmi_distance_asks_take_over(&endpoint->distance, size);
    uint16_t marks =
        (starts_lap ? VMI_SLOT_STARTS_LAP : 0) | (asks_take_over ? VMI_SLOT_ASKS_TAKE_OVER : 0);
    vmi_fifo_commit(fifo, vmi_fifo_slot(fifo, fifo->next.slots - 1), endpoint->sent,
                    endpoint->own_index | marks, head, size);
    endpoint->sent++;
    ring_doorbell(endpoint);
}

static enum vmi_sent send_in_queue(struct vmi_shm_endpoint *endpoint, struct vmi_head head,
                                   const void *body, size_t size, unsigned flags)
{
    bool starts_lap = vmi_fifo_reserve_at_start(&endpoint->queue, size, true);
    if (!starts_lap && !reserve_in_queue(endpoint, size))
        return VMI_SENT_NOTHING;
    write_frame(endpoint, &endpoint->queue, starts_lap, head, body, size, flags);
    return VMI_SENT_EAGER;
}

VMI_NOINLINE static enum vmi_sent send_any(struct vmi_shm_endpoint *endpoint, struct vmi_head head,
                                           const void *body, size_t size, unsigned flags)
{
    if (flags & VMI_SEND_SHORT) {
        if (endpoint->sends_until_ring > 0 && --endpoint->sends_until_ring == 0)
            take_ring(endpoint);
        bool starts_lap = vmi_fifo_reserve_at_start(&endpoint->ring, size, false);
        if (starts_lap || (endpoint->ring.memory && vmi_fifo_reserve(&endpoint->ring, size))) {
            write_frame(endpoint, &endpoint->ring, starts_lap, head, body, size, flags);
            return VMI_SENT_SHORT;
        }
    }
    return send_in_queue(endpoint, head, body, size, flags);
}

enum vmi_sent vmi_local_send(struct vmi_endpoint *endpoint, struct vmi_head head, const void *body,
                             size_t size, unsigned flags)
{
    struct vmi_shm_endpoint *own = vmi_shm_endpoint_of(endpoint);
    struct vmi_fifo *ring = &own->ring;
    /* A tiny frame needs only a credit. Until we take a ring, it has none. */
    if (VMI_UNLIKELY(!(flags & VMI_SEND_SHORT) || size > VMI_SLOT_BODY ||
                     ring->next.slots - ring->consumed.slots >= ring->credits))
        return send_any(own, head, body, size, flags);
    uint16_t marks = burst_needs_take_over(own, flags) ? VMI_SLOT_ASKS_TAKE_OVER : 0;
    struct vmi_slot *slot = vmi_fifo_slot(ring, ring->next.slots++);
    vmi_copy_tiny(slot->body, body, size);
    vmi_fifo_commit(ring, slot, own->sent++, own->own_index | marks, head, size);
    ring_doorbell(own);
    return VMI_SENT_SHORT;
}

/* NULL if the sender is disconnected, or we cannot attach to it. */
VMI_NOINLINE static struct vmi_shm_endpoint *meet(struct vmi_shm *shm, uint32_t index)
{
    if (index >= shm->rank_count)
        vmi_fatal("shared memory is corrupt: a frame names no rank of this host");
    if (!shm->endpoints[index] && !shm->disconnected[index])
        shm->device.owner.meet(shm->device.owner.context, shm->ranks[index]);
    return shm->endpoints[index];
}

/* Delivers the FIFO's frames, up to one whose sender has an earlier frame in another FIFO. */
VMI_NOINLINE static unsigned drain(struct vmi_shm *shm, struct vmi_fifo *fifo)
{
    unsigned count = 0;
    struct vmi_slot_label label;
    while (count <= fifo->slot_mask && vmi_fifo_peek(fifo, &label)) {
        struct vmi_shm_endpoint *endpoint =
            label.sender < shm->rank_count ? shm->endpoints[label.sender] : NULL;
        if (VMI_UNLIKELY(!endpoint))
            endpoint = meet(shm, label.sender);
        if (VMI_UNLIKELY(endpoint && label.sequence != endpoint->received))
            break;
        if (VMI_UNLIKELY(label.size > VMI_FIFO_BODY_LIMIT))
            vmi_fatal("shared memory is corrupt: a frame claims %u bytes", label.size);
        struct vmi_head head = vmi_fifo_slot(fifo, fifo->next.slots)->head;
        vmi_fifo_pass(fifo, label);
        if (VMI_UNLIKELY(!endpoint))
            continue;
        if (label.size > VMI_SLOT_BODY)
            fifo->awaited_bytes = label.size <= VMI_FIFO_AWAITED_LIMIT ? label.size : 0;
        endpoint->received++;
        uint8_t *body = vmi_fifo_body(fifo, fifo->next, label.size);
        shm->device.owner.deliver(endpoint->endpoint.receiver, head, body, label.size);
        if (label.asks_take_over)
            vmi_fifo_take_over(fifo, label.size);
        /* A writer that is short of slots would fetch the line back after each small frame. */
        if (label.size > VMI_SLOT_BODY)
            vmi_fifo_publish_consumed(fifo);
        count++;
    }
    vmi_fifo_publish_consumed(fifo);
    return count;
}

/* The low half of the label that a ring's next frame has, unless an earlier one is in the queue. */
static inline uint32_t label_in_turn(const struct vmi_fifo *ring,
                                     const struct vmi_shm_endpoint *endpoint)
{
    return (uint16_t) (ring->next.slots + 1) | (uint32_t) endpoint->received << 16;
}

/* The same as drain for a ring, whose frames all have one sender. Tiny frames take a loop of their
 * own. */
static unsigned drain_ring(struct vmi_shm *shm, struct vmi_fifo *fifo, uint16_t sender)
{
    struct vmi_shm_endpoint *endpoint = sender < shm->rank_count ? shm->endpoints[sender] : NULL;
    if (VMI_UNLIKELY(!endpoint))
        return drain(shm, fifo);
    endpoint->inbound = fifo;
    for (unsigned count = 0;; count++) {
        struct vmi_slot *slot = vmi_fifo_slot(fifo, fifo->next.slots);
        /* Pairs with the release in vmi_fifo_commit. */
        uint64_t label = atomic_load_explicit(&slot->label, memory_order_acquire);
        if ((uint32_t) label != label_in_turn(fifo, endpoint)) {
            vmi_fifo_publish_consumed(fifo);
            return count;
        }
        if (label >> 48 > VMI_SLOT_BODY)
            return count + drain(shm, fifo);
        fifo->next.slots++;
        endpoint->received++;
        shm->device.owner.deliver(endpoint->endpoint.receiver, slot->head, slot->body, label >> 48);
        if (label >> 32 & VMI_SLOT_ASKS_TAKE_OVER)
            vmi_fifo_take_over(fifo, 0);
    }
}

bool vmi_local_watch(struct vmi_endpoint *endpoint, struct vmi_frame *frame)
{
    enum { LOOKS = 256 };
    struct vmi_shm_endpoint *own = vmi_shm_endpoint_of(endpoint);
    if (!own->inbound)
        return false;
    struct vmi_slot *slot = vmi_fifo_slot(own->inbound, own->inbound->next.slots);
    uint32_t in_turn = label_in_turn(own->inbound, own);
    struct vmi_slot_label queued;
    for (unsigned look = 0; look < LOOKS; look++) {
        /* Pairs with the release in vmi_fifo_commit. */
        uint64_t label = atomic_load_explicit(&slot->label, memory_order_acquire);
        if ((uint32_t) label == in_turn) {
            *frame = (struct vmi_frame){slot->head, slot->body, label >> 48};
            return frame->size <= VMI_SLOT_BODY;
        }
        if (vmi_fifo_peek(&own->device->queue, &queued))
            break;
    }
    return false;
}

void vmi_local_discard(struct vmi_endpoint *endpoint)
{
    struct vmi_shm_endpoint *own = vmi_shm_endpoint_of(endpoint);
    atomic_store_explicit(&own->device->burst_to, NULL, memory_order_relaxed);
    own->inbound->next.slots++;
    own->received++;
    vmi_fifo_publish_consumed(own->inbound);
}

VMI_NOINLINE static void wake_those_waiting_for_room(struct vmi_shm *shm)
{
    atomic_store(&shm->header->someone_waits, false);
    for (uint32_t word = 0; word * 64 < shm->rank_count; word++)
        for (uint64_t bits = atomic_exchange(&shm->header->waiting[word], 0); bits;
             bits &= bits - 1) {
            struct vmi_shm_endpoint *endpoint =
                meet(shm, word * 64 + (uint32_t) __builtin_ctzll(bits));
            if (endpoint)
                ring_doorbell(endpoint);
        }
}

VMI_NOINLINE static void watch_new_rings(struct vmi_shm *shm, uint32_t taken)
{
    uint32_t available = VMI_MIN(shm->rank_count, (uint32_t) VMI_SHM_RINGS);
    for (; shm->ring_count < VMI_MIN(taken, available); shm->ring_count++)
        shm->rings[shm->ring_count] = vmi_shm_ring(shm->header, shm->ring_count);
}

unsigned vmi_shm_poll(struct vmi_device *device)
{
    struct vmi_shm *shm = vmi_shm_of(device);
    atomic_store_explicit(&shm->burst_to, NULL, memory_order_relaxed);
    uint32_t taken = atomic_load_explicit(&shm->header->rings_taken, memory_order_relaxed);
    if (VMI_UNLIKELY(taken != shm->ring_count && shm->ring_count < VMI_SHM_RINGS))
        watch_new_rings(shm, taken);

    unsigned count = 0;
    struct vmi_slot_label label;
    for (uint32_t ring = 0; ring < shm->ring_count; ring++)
        if (vmi_fifo_peek(&shm->rings[ring], &label))
            count += drain_ring(shm, &shm->rings[ring], label.sender);
        else
            vmi_fifo_fetch_awaited(&shm->rings[ring]);
    if (VMI_LIKELY(!vmi_fifo_peek(&shm->queue, &label)))
        return count;

    /* Counted even if its turn has not come, since the next poll will then deliver something. */
    count += 1 + drain(shm, &shm->queue);
    atomic_thread_fence(memory_order_seq_cst); /* pairs with the one in reserve_in_queue */
    if (atomic_load_explicit(&shm->header->someone_waits, memory_order_relaxed))
        wake_those_waiting_for_room(shm);
    return count;
}
