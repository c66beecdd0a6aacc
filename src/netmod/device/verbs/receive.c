/* Polling: frames that have arrived, credits, and chunks that have finished. */
#include "netmod/device/verbs/verbs.h"

#include <endian.h>
#include <stdlib.h>

enum {
    COMPLETION_BATCH = 16,
    POLLS_BETWEEN_EVENTS = 16384, /* reading them is a system call */
};

/* Credits normally ride on frames going the other way. A full send queue is full of those. */
static void return_credits(struct vmi_verbs_endpoint *endpoint)
{
    const struct vmi_verbs_slots *slots = &endpoint->incoming;
    bool due = 2 * (slots->count - endpoint->shorts_reported) >= slots->credits ||
               2 * (slots->position - endpoint->position_reported) >= slots->size;
    if (due && vmi_verbs_has_room(endpoint, 1))
        vmi_verbs_send_control(endpoint, VMI_VERBS_CREDITS, NULL, 0);
}

static void grant_slots(struct vmi_verbs_endpoint *endpoint)
{
    if (!vmi_verbs_has_room(endpoint, 1))
        return;
    struct vmi_writer grant = {0};
    vmi_verbs_slots_grant(endpoint, &grant);
    if (endpoint->slot_memory)
        vmi_verbs_send_control(endpoint, VMI_VERBS_GRANT, grant.bytes, grant.size);
    vmi_writer_free(&grant);
}

static bool take_packet(struct vmi_verbs_endpoint *endpoint, const uint8_t *packet, size_t size)
{
    const struct vmi_verbs_header *header = (const void *) packet;
    if (size < sizeof *header)
        return false;
    uint32_t taken = le32toh(header->shorts_taken);
    if (taken - endpoint->shorts_returned > endpoint->outgoing.count - endpoint->shorts_returned)
        return false;
    endpoint->shorts_returned = taken;

    struct vmi_reader body = vmi_reader_of(header + 1, size - sizeof *header);
    struct vmi_head head = {le64toh(header->head.first), le64toh(header->head.second)};
    switch (le32toh(header->kind)) {
    case VMI_VERBS_FRAME:
        endpoint->device->device.owner.deliver(endpoint->endpoint.receiver, head, body.bytes,
                                               body.size);
        return true;
    case VMI_VERBS_GRANT:
        return vmi_verbs_slots_accept(endpoint, &body);
    case VMI_VERBS_CREDITS:
        return true;
    default:
        return false;
    }
}

static bool take_short(struct vmi_verbs_endpoint *endpoint, size_t size)
{
    struct vmi_verbs_slots *slots = &endpoint->incoming;
    if (!endpoint->slot_memory || size > slots->size / 2 || size > VMI_VERBS_PACKET_LIMIT)
        return false;
    uint64_t start = vmi_verbs_slots_place(slots, size);
    if (!take_packet(endpoint, endpoint->slot_memory + (start & (slots->size - 1)), size))
        return false;
    /* Only now: a frame sent by deliver must not give back the slot that it is still reading. */
    slots->count++;
    slots->position = start + size;
    return_credits(endpoint);
    return true;
}

static bool take_eager(struct vmi_verbs_endpoint *endpoint, const uint8_t *packet, size_t size)
{
    if (!take_packet(endpoint, packet, size))
        return false;
    if (!endpoint->slot_memory) {
        if (vmi_verbs_slots_earned(endpoint))
            grant_slots(endpoint);
    } else if (endpoint->incoming.count != endpoint->shorts_reported) {
        return_credits(endpoint);
    }
    return true;
}

static VMI_NOINLINE void take_failure(struct vmi_verbs *verbs, const struct ibv_wc *completion)
{
    for (uint32_t token = 1; token <= verbs->endpoints.used; token++) {
        struct vmi_verbs_endpoint *endpoint = vmi_id_table_find(&verbs->endpoints, token);
        if (!endpoint->ended && endpoint->queue_pair->qp_num == completion->qp_num)
            vmi_verbs_fail(endpoint, ibv_wc_status_str(completion->status));
    }
}

static void take_arrival(struct vmi_verbs *verbs, const struct ibv_wc *completion,
                         const struct vmi_verbs_buffer *buffer)
{
    struct vmi_verbs_endpoint *endpoint =
        vmi_id_table_find(&verbs->endpoints, be32toh(completion->imm_data));
    if (!endpoint || endpoint->ended || endpoint->queue_pair->qp_num != completion->qp_num)
        return; /* left over from an endpoint that has ended */
    bool understood = completion->opcode == IBV_WC_RECV_RDMA_WITH_IMM
                          ? take_short(endpoint, completion->byte_len)
                          : take_eager(endpoint, buffer->packet, completion->byte_len);
    if (!understood)
        vmi_verbs_fail(endpoint, "the peer sent a malformed packet");
}

static unsigned receive(struct vmi_verbs *verbs)
{
    struct ibv_wc completions[COMPLETION_BATCH];
    int count = ibv_poll_cq(verbs->received, COMPLETION_BATCH, completions);
    for (int i = 0; i < count; i++) {
        /* NOLINTNEXTLINE(performance-no-int-to-ptr) */
        struct vmi_verbs_buffer *buffer = (void *) (uintptr_t) completions[i].wr_id;
        if (VMI_LIKELY(completions[i].status == IBV_WC_SUCCESS))
            take_arrival(verbs, &completions[i], buffer);
        else
            take_failure(verbs, &completions[i]);
        vmi_verbs_receive_into(verbs, buffer);
    }
    return count > 0 ? (unsigned) count : 0;
}

static VMI_NOINLINE unsigned take_events(struct vmi_verbs *verbs)
{
    verbs->polls_until_events = POLLS_BETWEEN_EVENTS;
    vmi_verbs_events_read(verbs);
    if (!verbs->has_fatal_news)
        return 0;
    verbs->has_fatal_news = false;
    for (uint32_t token = 1; token <= verbs->endpoints.used; token++) {
        struct vmi_verbs_endpoint *endpoint = vmi_id_table_find(&verbs->endpoints, token);
        if (!endpoint->ended && (verbs->fatal_event || endpoint->fatal_event))
            vmi_verbs_fail(endpoint, "a fatal event");
    }
    return 1;
}

unsigned vmi_verbs_poll(struct vmi_device *device)
{
    struct vmi_verbs *verbs = vmi_verbs_of(device);
    unsigned events = receive(verbs);
    /* Even those that nobody waits for: with one left, NVIDIA's adapters signal at every arm. */
    if (verbs->completions_due > 0)
        events += vmi_verbs_reap(verbs);
    if (VMI_UNLIKELY(verbs->polls_until_events-- == 0 || verbs->has_fatal_news))
        events += take_events(verbs);
    vmi_list_for_each (node, &verbs->finished_puts) {
        struct vmi_verbs_put *put = VMI_CONTAINER_OF(node, struct vmi_verbs_put, node);
        events++;
        vmi_list_remove(&put->node);
        vmi_cache_release(verbs->cache, put->registration);
        put->chunk->done(put->chunk, put->status);
        free(put);
    }
    return events;
}
