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

void vmi_verbs_finish_work(struct vmi_verbs_rail *rail, vmi_status status)
{
    struct vmi_verbs *verbs = rail->device;
    struct vmi_verbs_work work = rail->works[rail->works_done++ & (verbs->queue_depth - 1)];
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

unsigned vmi_verbs_reap(struct vmi_verbs *verbs)
{
    struct ibv_wc completions[COMPLETION_BATCH];
    int count = ibv_poll_cq(verbs->sent, COMPLETION_BATCH, completions);
    for (int i = 0; i < count; i++) {
        /* NOLINTNEXTLINE(performance-no-int-to-ptr) */
        struct vmi_verbs_rail *rail = (void *) (uintptr_t) completions[i].wr_id;
        if (rail->ended)
            continue;
        if (completions[i].status == IBV_WC_SUCCESS)
            vmi_verbs_finish_work(rail, VMI_OK);
        else
            vmi_verbs_fail(rail, ibv_wc_status_str(completions[i].status));
    }
    return count > 0 ? (unsigned) count : 0;
}

static bool has_queue_room(const struct vmi_verbs_rail *rail, uint32_t works)
{
    const struct vmi_verbs *verbs = rail->device;
    return !rail->ended && rail->works_posted - rail->works_done + works <= verbs->queue_depth &&
           verbs->works + works <= verbs->work_limit;
}

bool vmi_verbs_has_room(struct vmi_verbs_rail *rail, uint32_t works)
{
    struct vmi_verbs *verbs = rail->device;
    if (VMI_LIKELY(has_queue_room(rail, works) && verbs->free_buffers))
        return true;
    vmi_verbs_reap(verbs);
    return has_queue_room(rail, works) && (verbs->free_buffers || vmi_verbs_buffers_grow(verbs));
}

/* A rail that has ended finishes its work at once, as failed. */
static void post(struct vmi_verbs_rail *rail, struct ibv_send_wr *request,
                 struct vmi_verbs_work work)
{
    struct vmi_verbs *verbs = rail->device;
    rail->works[rail->works_posted++ & (verbs->queue_depth - 1)] = work;
    verbs->works++;
    if (VMI_UNLIKELY(rail->ended)) {
        vmi_verbs_finish_work(rail, VMI_FAILED);
        return;
    }
    request->wr_id = (uintptr_t) rail;
    request->send_flags |= IBV_SEND_SIGNALED;
    struct ibv_send_wr *refused = NULL;
    int failure = ibv_post_send(rail->queue_pair, request, &refused);
    if (VMI_UNLIKELY(failure != 0))
        vmi_verbs_fail(rail, strerror(failure));
}

static void post_packet(struct vmi_verbs_rail *rail, struct ibv_send_wr *request,
                        struct vmi_verbs_header header, const void *body, size_t size)
{
    struct vmi_verbs *verbs = rail->device;
    struct vmi_verbs_buffer *buffer = verbs->free_buffers;
    header.shorts_taken = htole32(rail->incoming.count);
    rail->shorts_reported = rail->incoming.count;
    rail->position_reported = rail->incoming.position;
    memcpy(buffer->packet, &header, sizeof header);
    if (size > 0)
        memcpy(buffer->packet + sizeof header, body, size);

    struct ibv_sge piece = {(uintptr_t) buffer->packet, (uint32_t) (sizeof header + size),
                            buffer->key};
    struct vmi_verbs_work work = {0};
    if (piece.length <= rail->inline_limit) {
        request->send_flags = IBV_SEND_INLINE;
    } else {
        work.buffer = buffer;
        verbs->free_buffers = buffer->next;
    }
    struct ibv_send_wr whole = *request;
    whole.sg_list = &piece;
    whole.num_sge = 1;
    whole.imm_data = htobe32(verbs->roster->rank);
    post(rail, &whole, work);
}

static bool take_slot(struct vmi_verbs_rail *rail, size_t size, struct ibv_send_wr *request)
{
    struct vmi_verbs_slots *slots = &rail->outgoing;
    uint32_t in_flight = slots->count - rail->shorts_returned;
    if (in_flight >= slots->credits || size > slots->size / 2)
        return false;
    uint64_t start = vmi_verbs_slots_place(slots, size);
    if (in_flight > 0 &&
        start + size - rail->short_starts[rail->shorts_returned & rail->short_mask] > slots->size)
        return false;
    rail->short_starts[slots->count++ & rail->short_mask] = start;
    slots->position = start + size;
    request->opcode = IBV_WR_RDMA_WRITE_WITH_IMM;
    request->wr.rdma.remote_addr = slots->address + (start & (slots->size - 1));
    request->wr.rdma.rkey = slots->key;
    return true;
}

enum vmi_sent vmi_verbs_send(struct vmi_rail *generic, struct vmi_head head, const void *body,
                             size_t size, unsigned flags)
{
    struct vmi_verbs_rail *rail = vmi_verbs_rail_of(generic);
    if (!vmi_verbs_has_room(rail, 1))
        return VMI_SENT_NOTHING;
    struct vmi_verbs_header header = {.kind = htole32(VMI_VERBS_FRAME),
                                      .head = {htole64(head.first), htole64(head.second)}};
    struct ibv_send_wr request = {.opcode = IBV_WR_SEND_WITH_IMM};
    bool is_short = (flags & VMI_SEND_SHORT) && take_slot(rail, sizeof header + size, &request);
    post_packet(rail, &request, header, body, size);
    return is_short ? VMI_SENT_SHORT : VMI_SENT_EAGER;
}

void vmi_verbs_send_control(struct vmi_verbs_rail *rail, enum vmi_verbs_kind kind, const void *body,
                            size_t size)
{
    struct ibv_send_wr request = {.opcode = IBV_WR_SEND_WITH_IMM};
    post_packet(rail, &request, (struct vmi_verbs_header){.kind = htole32(kind)}, body, size);
}

void vmi_verbs_send_nothing(struct vmi_verbs_rail *rail)
{
    post(rail, &(struct ibv_send_wr){.opcode = IBV_WR_RDMA_WRITE}, (struct vmi_verbs_work){0});
}

vmi_status vmi_verbs_expose(struct vmi_rail *rail, void *memory, size_t size, bool writable,
                            struct vmi_region *region)
{
    /* Nothing is ever fetched, so no memory is opened to remote reading. */
    if (!writable || size == 0 || size > UINT32_MAX)
        return VMI_UNSUPPORTED;
    struct vmi_registration *registration =
        vmi_cache_acquire(vmi_verbs_rail_of(rail)->device->cache, memory, size, true);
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

void vmi_verbs_withdraw(struct vmi_rail *rail, struct vmi_region *region)
{
    vmi_cache_release(vmi_verbs_rail_of(rail)->device->cache, region->handle);
}

/* In as many writes as the port's largest message requires. The last stands for them all. */
static void post_writes(struct vmi_verbs_rail *rail, struct vmi_verbs_put *put,
                        struct region_key target)
{
    const struct vmi_chunk *chunk = put->chunk;
    const struct ibv_mr *registered = put->registration->handle;
    for (size_t done = 0; done < chunk->size;) {
        size_t size = VMI_MIN(chunk->size - done, rail->device->port.state.max_msg_sz);
        struct ibv_sge piece = {(uintptr_t) chunk->local + done, (uint32_t) size, registered->lkey};
        struct ibv_send_wr request = {
            .sg_list = &piece,
            .num_sge = 1,
            .opcode = IBV_WR_RDMA_WRITE,
            .wr.rdma = {le64toh(target.address) + chunk->offset + done, le32toh(target.key)},
        };
        done += size;
        post(rail, &request, (struct vmi_verbs_work){.put = done == chunk->size ? put : NULL});
    }
}

vmi_status vmi_verbs_put(struct vmi_rail *generic, struct vmi_chunk *chunk)
{
    struct vmi_verbs_rail *rail = vmi_verbs_rail_of(generic);
    struct vmi_verbs *verbs = rail->device;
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
    if (!vmi_verbs_has_room(rail, (uint32_t) writes))
        return rail->ended ? VMI_FAILED : VMI_BUSY;
    struct vmi_registration *registration =
        vmi_cache_acquire(verbs->cache, chunk->local, chunk->size, false);
    if (!registration)
        return VMI_FAILED;
    struct vmi_verbs_put *put = vmi_allocate(sizeof *put);
    *put = (struct vmi_verbs_put){.chunk = chunk, .registration = registration};
    post_writes(rail, put, target);
    return VMI_PENDING;
}
