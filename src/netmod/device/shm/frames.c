/* Sending and receiving frames through shared memory. */
#include "netmod/device/shm/shm.h"

#include "util/log.h"

static inline void ring_doorbell(struct vmi_shm_rail *rail)
{
    vmi_doorbell_ring(&rail->header->doorbell, rail->device->doorbell, rail->fenced);
}

void vmi_shm_nudge(struct vmi_rail *rail)
{
    ring_doorbell(vmi_shm_rail_of(rail));
}

static void take_ring(struct vmi_shm_rail *rail)
{
    uint32_t ring = atomic_fetch_add(&rail->header->rings_taken, 1);
    if (ring >= VMI_SHM_RINGS)
        return;
    rail->ring = vmi_shm_ring(rail->header, ring);
    rail->ring.credits = VMI_MIN(rail->header->credits, rail->device->header->credits);
}

/* Where there is no room, asks to be woken when there is. */
static bool reserve_in_queue(struct vmi_shm_rail *rail, size_t size)
{
    if (vmi_lane_reserve_shared(&rail->queue, size))
        return true;
    _Atomic uint64_t *word = &rail->header->waiting[rail->own_index / 64];
    uint64_t bit = UINT64_C(1) << rail->own_index % 64;
    if (atomic_load(word) & bit)
        return false;
    atomic_fetch_or(word, bit);
    atomic_store(&rail->header->someone_waits, true);
    /* The reader may have made room just before it could see us. */
    return vmi_lane_reserve_shared(&rail->queue, size);
}

static inline bool write_short(struct vmi_shm_rail *rail, struct vmi_head head, const void *body,
                               size_t size)
{
    if (!rail->ring.memory || !vmi_lane_reserve(&rail->ring, size))
        return false;
    vmi_lane_write(&rail->ring, rail->sent++, rail->own_index, head, body, size);
    ring_doorbell(rail);
    return true;
}

VMI_NOINLINE static enum vmi_sent send_without_credit(struct vmi_shm_rail *rail,
                                                      struct vmi_head head, const void *body,
                                                      size_t size, unsigned flags)
{
    if (flags & VMI_SEND_SHORT && rail->sends_until_ring > 0 && --rail->sends_until_ring == 0) {
        take_ring(rail);
        if (write_short(rail, head, body, size))
            return VMI_SENT_SHORT;
    }
    if (!reserve_in_queue(rail, size))
        return VMI_SENT_NOTHING;
    vmi_lane_write(&rail->queue, rail->sent++, rail->own_index, head, body, size);
    ring_doorbell(rail);
    return VMI_SENT_EAGER;
}

enum vmi_sent vmi_shm_send(struct vmi_rail *rail, struct vmi_head head, const void *body,
                           size_t size, unsigned flags)
{
    if (VMI_LIKELY(flags & VMI_SEND_SHORT && write_short(vmi_shm_rail_of(rail), head, body, size)))
        return VMI_SENT_SHORT;
    return send_without_credit(vmi_shm_rail_of(rail), head, body, size, flags);
}

VMI_NOINLINE static struct vmi_shm_rail *meet(struct vmi_shm *shm, uint32_t index)
{
    if (index < shm->rank_count && !shm->rails[index])
        shm->owner.meet(shm->owner.context, shm->ranks[index]);
    if (index >= shm->rank_count || !shm->rails[index])
        vmi_fatal("shared memory is corrupt: a frame names no rank of this host");
    return shm->rails[index];
}

/* Delivers the lane's frames, up to one whose sender has an earlier frame in another lane. */
static unsigned drain(struct vmi_shm *shm, struct vmi_lane *lane)
{
    unsigned count = 0;
    struct vmi_slot_label label;
    while (count <= lane->slot_mask && vmi_lane_peek(lane, &label)) {
        struct vmi_shm_rail *rail =
            label.sender < shm->rank_count ? shm->rails[label.sender] : NULL;
        if (VMI_UNLIKELY(!rail))
            rail = meet(shm, label.sender);
        if (VMI_UNLIKELY(label.sequence != rail->received))
            break;
        if (VMI_UNLIKELY(label.size > VMI_LANE_BODY_LIMIT))
            vmi_fatal("shared memory is corrupt: a frame claims %u bytes", label.size);
        struct vmi_head head = vmi_lane_slot(lane, lane->next.slots)->head;
        lane->next = vmi_lane_after(lane, lane->next, label.size);
        rail->received++;
        shm->owner.deliver(rail->rail.receiver, head, vmi_lane_body(lane, lane->next, label.size),
                           label.size);
        vmi_lane_publish_consumed(lane);
        count++;
    }
    return count;
}

VMI_NOINLINE static void wake_those_waiting_for_room(struct vmi_shm *shm)
{
    atomic_store(&shm->header->someone_waits, false);
    for (uint32_t word = 0; word * 64 < shm->rank_count; word++)
        for (uint64_t bits = atomic_exchange(&shm->header->waiting[word], 0); bits;
             bits &= bits - 1)
            ring_doorbell(meet(shm, word * 64 + (uint32_t) __builtin_ctzll(bits)));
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
    uint32_t taken = atomic_load_explicit(&shm->header->rings_taken, memory_order_relaxed);
    if (VMI_UNLIKELY(taken != shm->ring_count && shm->ring_count < VMI_SHM_RINGS))
        watch_new_rings(shm, taken);

    unsigned count = 0;
    struct vmi_slot_label label;
    for (uint32_t ring = 0; ring < shm->ring_count; ring++)
        if (vmi_lane_peek(&shm->rings[ring], &label))
            count += drain(shm, &shm->rings[ring]);
    if (VMI_LIKELY(!vmi_lane_peek(&shm->queue, &label)))
        return count;

    /* Counted even if its turn has not come, since the next poll will then deliver something. */
    count += 1 + drain(shm, &shm->queue);
    atomic_thread_fence(memory_order_seq_cst); /* pairs with the store in reserve_in_queue */
    if (atomic_load_explicit(&shm->header->someone_waits, memory_order_relaxed))
        wake_those_waiting_for_room(shm);
    return count;
}
