/* Everything that goes on a send queue, and its completion. */
#include "netmod/device/verbs/verbs.h"

#include "util/memory.h"

#include <endian.h>
#include <string.h>

enum { COMPLETION_BATCH = 16 };

/* Little-endian. */
struct region_key {
    uint64_t address;
    uint32_t key, size;
};

static void finish_work(struct vmi_verbs_endpoint *endpoint, vmi_status status)
{
    struct vmi_verbs *verbs = endpoint->device;
    struct vmi_verbs_work work = endpoint->works[endpoint->works_done++ & (verbs->queue_depth - 1)];
    verbs->works--;
    if (work.buffer) {
        work.buffer->next = verbs->free_buffers;
        verbs->free_buffers = work.buffer;
    }
    if (work.put) {
        work.put->status = status;
        vmi_list_append(&verbs->finished_puts, &work.put->node);
    }
}

/* In the error state the adapter touches no more memory for this pair, in either direction. The
 * pair is kept, because destroying it would lose the shared receive buffers that it holds. */
void vmi_verbs_disconnect(struct vmi_endpoint *generic)
{
    struct vmi_verbs_endpoint *endpoint = vmi_verbs_endpoint_of(generic);
    if (endpoint->ended)
        return;
    endpoint->ended = true;
    ibv_modify_qp(endpoint->queue_pair, &(struct ibv_qp_attr){.qp_state = IBV_QPS_ERR},
                  IBV_QP_STATE);
    while (endpoint->works_done != endpoint->works_posted)
        finish_work(endpoint, VMI_FAILED);
}

void vmi_verbs_fail(struct vmi_verbs_endpoint *endpoint, const char *cause)
{
    struct vmi_verbs *verbs = endpoint->device;
    vmi_verbs_events_read(verbs);
    const char *event = verbs->fatal_event ? verbs->fatal_event : endpoint->fatal_event;
    struct vmi_error why;
    vmi_error_set(&why, "RDMA failed on adapter %s: %s%s", verbs->port.name, event ? event : cause,
                  verbs->port_is_down ? "; the port is down" : "");
    vmi_verbs_disconnect(&endpoint->endpoint);
    if (!endpoint->probe_deadline)
        verbs->device.owner.ended(verbs->device.owner.context, endpoint->peer, VMI_FAILED, &why);
}

unsigned vmi_verbs_reap(struct vmi_verbs *verbs)
{
    struct ibv_wc completions[COMPLETION_BATCH];
    int count = ibv_poll_cq(verbs->sent, COMPLETION_BATCH, completions);
    for (int i = 0; i < count; i++) {
        /* NOLINTNEXTLINE(performance-no-int-to-ptr) */
        struct vmi_verbs_endpoint *endpoint = (void *) (uintptr_t) completions[i].wr_id;
        verbs->completions_due--;
        if (endpoint->ended)
            continue;
        if (completions[i].status == IBV_WC_SUCCESS)
            finish_work(endpoint, VMI_OK);
        else
            vmi_verbs_fail(endpoint, ibv_wc_status_str(completions[i].status));
    }
    return count > 0 ? (unsigned) count : 0;
}

static bool has_queue_room(const struct vmi_verbs_endpoint *endpoint, uint32_t works)
{
    const struct vmi_verbs *verbs = endpoint->device;
    return !endpoint->ended &&
           endpoint->works_posted - endpoint->works_done + works <= verbs->queue_depth &&
           verbs->works + works <= verbs->work_limit;
}

bool vmi_verbs_has_room(struct vmi_verbs_endpoint *endpoint, uint32_t works)
{
    struct vmi_verbs *verbs = endpoint->device;
    if (VMI_LIKELY(has_queue_room(endpoint, works) && verbs->free_buffers))
        return true;
    vmi_verbs_reap(verbs);
    return has_queue_room(endpoint, works) &&
           (verbs->free_buffers || vmi_verbs_buffers_grow(verbs));
}

/* An endpoint that has ended finishes its work at once, as failed. */
static void post(struct vmi_verbs_endpoint *endpoint, struct ibv_send_wr *request,
                 struct vmi_verbs_work work)
{
    struct vmi_verbs *verbs = endpoint->device;
    endpoint->works[endpoint->works_posted++ & (verbs->queue_depth - 1)] = work;
    verbs->works++;
    if (VMI_UNLIKELY(endpoint->ended)) {
        finish_work(endpoint, VMI_FAILED);
        return;
    }
    request->wr_id = (uintptr_t) endpoint;
    request->send_flags |= IBV_SEND_SIGNALED;
    struct ibv_send_wr *refused = NULL;
    int failure = ibv_post_send(endpoint->queue_pair, request, &refused);
    if (VMI_LIKELY(failure == 0))
        verbs->completions_due++;
    else
        vmi_verbs_fail(endpoint, strerror(failure));
}

static void post_packet(struct vmi_verbs_endpoint *endpoint, struct ibv_send_wr *request,
                        struct vmi_verbs_header header, const void *body, size_t size)
{
    struct vmi_verbs *verbs = endpoint->device;
    struct vmi_verbs_buffer *buffer = verbs->free_buffers;
    header.shorts_taken = htole32(endpoint->incoming.count);
    endpoint->shorts_reported = endpoint->incoming.count;
    endpoint->position_reported = endpoint->incoming.position;
    memcpy(buffer->packet, &header, sizeof header);
    if (size > 0)
        memcpy(buffer->packet + sizeof header, body, size);

    struct ibv_sge piece = {(uintptr_t) buffer->packet, (uint32_t) (sizeof header + size),
                            buffer->key};
    struct vmi_verbs_work work = {0};
    if (piece.length <= endpoint->inline_limit) {
        request->send_flags = IBV_SEND_INLINE;
    } else {
        work.buffer = buffer;
        verbs->free_buffers = buffer->next;
    }
    struct ibv_send_wr whole = *request;
    whole.sg_list = &piece;
    whole.num_sge = 1;
    whole.imm_data = htobe32(endpoint->peers_token);
    post(endpoint, &whole, work);
}

static bool take_slot(struct vmi_verbs_endpoint *endpoint, size_t size, struct ibv_send_wr *request)
{
    struct vmi_verbs_slots *slots = &endpoint->outgoing;
    uint32_t in_flight = slots->count - endpoint->shorts_returned;
    if (in_flight >= slots->credits || size > slots->size / 2)
        return false;
    uint64_t start = vmi_verbs_slots_place(slots, size);
    if (in_flight > 0 &&
        start + size - endpoint->short_starts[endpoint->shorts_returned & endpoint->short_mask] >
            slots->size)
        return false;
    endpoint->short_starts[slots->count++ & endpoint->short_mask] = start;
    slots->position = start + size;
    request->opcode = IBV_WR_RDMA_WRITE_WITH_IMM;
    request->wr.rdma.remote_addr = slots->address + (start & (slots->size - 1));
    request->wr.rdma.rkey = slots->key;
    return true;
}

enum vmi_sent vmi_verbs_send(struct vmi_endpoint *generic, struct vmi_head head, const void *body,
                             size_t size, unsigned flags)
{
    struct vmi_verbs_endpoint *endpoint = vmi_verbs_endpoint_of(generic);
    vmi_device_advance_soon(&endpoint->device->device);
    if (!vmi_verbs_has_room(endpoint, 1))
        return VMI_SENT_NOTHING;
    struct vmi_verbs_header header = {.kind = htole32(VMI_VERBS_FRAME),
                                      .head = {htole64(head.first), htole64(head.second)}};
    struct ibv_send_wr request = {.opcode = IBV_WR_SEND_WITH_IMM};
    bool is_short = (flags & VMI_SEND_SHORT) && take_slot(endpoint, sizeof header + size, &request);
    post_packet(endpoint, &request, header, body, size);
    return is_short ? VMI_SENT_SHORT : VMI_SENT_EAGER;
}

void vmi_verbs_send_control(struct vmi_verbs_endpoint *endpoint, enum vmi_verbs_kind kind,
                            const void *body, size_t size)
{
    struct ibv_send_wr request = {.opcode = IBV_WR_SEND_WITH_IMM};
    post_packet(endpoint, &request, (struct vmi_verbs_header){.kind = htole32(kind)}, body, size);
}

void vmi_verbs_send_nothing(struct vmi_verbs_endpoint *endpoint)
{
    post(endpoint, &(struct ibv_send_wr){.opcode = IBV_WR_RDMA_WRITE}, (struct vmi_verbs_work){0});
}

vmi_status vmi_verbs_expose(struct vmi_endpoint *endpoint, void *memory, size_t size, bool writable,
                            struct vmi_region *region)
{
    /* Nothing is ever fetched, so no memory is opened to remote reading. */
    if (!writable || size == 0 || size > UINT32_MAX)
        return VMI_UNSUPPORTED;
    struct vmi_registration *registration =
        vmi_cache_acquire(vmi_verbs_endpoint_of(endpoint)->device->cache, memory, size, true);
    if (!registration)
        return VMI_FAILED;
    const struct ibv_mr *registered = registration->handle;
    struct region_key key = {htole64((uintptr_t) memory), htole32(registered->rkey),
                             htole32((uint32_t) size)};
    region->handle = registration;
    region->key_size = sizeof key;
    memcpy(region->key, &key, sizeof key);
    return VMI_OK;
}

void vmi_verbs_withdraw(struct vmi_endpoint *endpoint, struct vmi_region *region)
{
    vmi_cache_release(vmi_verbs_endpoint_of(endpoint)->device->cache, region->handle);
}

/* In as many writes as the port's largest message requires. The last stands for them all. */
static void post_writes(struct vmi_verbs_endpoint *endpoint, struct vmi_verbs_put *put,
                        struct region_key target)
{
    const struct vmi_chunk *chunk = put->chunk;
    const struct ibv_mr *registered = put->registration->handle;
    for (size_t done = 0; done < chunk->size;) {
        size_t size = VMI_MIN(chunk->size - done, endpoint->device->port.state.max_msg_sz);
        struct ibv_sge piece = {(uintptr_t) chunk->local + done, (uint32_t) size, registered->lkey};
        struct ibv_send_wr request = {
            .sg_list = &piece,
            .num_sge = 1,
            .opcode = IBV_WR_RDMA_WRITE,
            .wr.rdma = {le64toh(target.address) + chunk->offset + done, le32toh(target.key)},
        };
        done += size;
        post(endpoint, &request, (struct vmi_verbs_work){.put = done == chunk->size ? put : NULL});
    }
}

vmi_status vmi_verbs_put(struct vmi_endpoint *generic, struct vmi_chunk *chunk)
{
    struct vmi_verbs_endpoint *endpoint = vmi_verbs_endpoint_of(generic);
    struct vmi_verbs *verbs = endpoint->device;
    struct region_key target;
    if (chunk->key_size != sizeof target)
        return VMI_INVALID;
    memcpy(&target, chunk->key, sizeof target);
    if (chunk->offset > le32toh(target.size) || chunk->size > le32toh(target.size) - chunk->offset)
        return VMI_INVALID;
    if (chunk->size == 0)
        return VMI_OK;
    size_t writes = (chunk->size - 1) / verbs->port.state.max_msg_sz + 1;
    if (writes > verbs->queue_depth)
        return VMI_UNSUPPORTED;
    if (!vmi_verbs_has_room(endpoint, (uint32_t) writes))
        return endpoint->ended ? VMI_FAILED : VMI_BUSY;
    struct vmi_registration *registration =
        vmi_cache_acquire(verbs->cache, chunk->local, chunk->size, false);
    if (!registration)
        return VMI_FAILED;
    struct vmi_verbs_put *put = vmi_allocate(sizeof *put);
    *put = (struct vmi_verbs_put){.chunk = chunk, .registration = registration};
    post_writes(endpoint, put, target);
    return VMI_PENDING;
}
