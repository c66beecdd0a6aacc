/* Rendezvous, receiver side. The receiver cuts the message into chunks, and keeps at most
 * `pipeline` of them in flight. A peer's transfers take turns once they have that many bytes in
 * flight.
 *
 *   event                         action
 *   matched, or a chunk landed    PUBLISH more chunks, exposing each if the device can write it
 *   progress, buffer is readable  copy the next chunk ourselves, so that both ranks work
 *   ... and none is unpublished   recall a chunk that the sender has not begun, and copy it
 *   all landed                    RELEASE if the sender awaits that; over
 */
#include "netmod/protocol/engine.h"

#include "util/memory.h"

#include <stdlib.h>
#include <string.h>

/* Below this, a second system call and its two frames cost more than half the copy saves, unless a
 * run of messages shares the call. */
#define SHARED_COPY_FROM (48 * VMI_KIB)
#define PAGE (4 * VMI_KIB)

struct transfer {
    struct vmi_vc *vc;
    struct vmi_receive *receive;
    uint32_t id, send;
    size_t size, chunk_size, unpublished_from, landed;
    uint32_t pipeline, published_count;
    bool must_release, has_waited;
    bool is_direct;   /* both buffers are contiguous, and the sender will not just stream */
    bool is_readable; /* and the sender's is exposed, and reading it has not failed */
    struct vmi_list published, in_readable, in_turns;
    uint32_t key_size;
    uint8_t key[];
};

struct chunk_in {
    struct vmi_list in_transfer;
    size_t offset, size, streamed;
    bool is_exposed;
    struct vmi_region region;
};

static struct chunk_in *chunk_of(struct vmi_list *node)
{
    return VMI_CONTAINER_OF(node, struct chunk_in, in_transfer);
}

static void record_in_flight(struct transfer *transfer, uint64_t count)
{
    struct vmi_counters *counters = &transfer->vc->engine->counters;
    counters->chunks_in_flight_peak = VMI_MAX(counters->chunks_in_flight_peak, count);
}

static void publish(struct transfer *transfer, size_t offset, size_t size, unsigned flags)
{
    struct vmi_vc *vc = transfer->vc;
    struct chunk_in *chunk = vmi_allocate(sizeof *chunk);
    chunk->offset = offset;
    chunk->size = size;
    chunk->streamed = 0;
    chunk->is_exposed =
        transfer->is_direct && vmi_link_expose(vc->link, transfer->receive->data.bytes + offset,
                                               size, true, &chunk->region) == VMI_OK;
    vmi_list_append(&transfer->published, &chunk->in_transfer);
    record_in_flight(transfer, ++transfer->published_count);
    vc->published_bytes += size;

    const struct vmi_publish_body fields = {transfer->size, transfer->id, (uint32_t) size};
    size_t key_size = chunk->is_exposed ? chunk->region.key_size : 0;
    uint8_t body[sizeof fields + VMI_REGION_KEY_LIMIT];
    memcpy(body, &fields, sizeof fields);
    memcpy(body + sizeof fields, chunk->region.key, key_size);
    struct vmi_head head = vmi_head_of(VMI_FRAME_PUBLISH, transfer->send, offset);
    vmi_vc_control(vc, vmi_head_with_extra(head, transfer->has_waited), body,
                   sizeof fields + key_size, flags);
}

static void unpublish(struct transfer *transfer, struct chunk_in *chunk)
{
    if (chunk->is_exposed)
        vmi_link_withdraw(transfer->vc->link, &chunk->region);
    vmi_list_remove(&chunk->in_transfer);
    transfer->published_count--;
    transfer->vc->published_bytes -= chunk->size;
    free(chunk);
}

static size_t take_next_chunk(struct transfer *transfer, size_t *offset)
{
    size_t size = VMI_MIN(transfer->chunk_size, transfer->size - transfer->unpublished_from);
    *offset = transfer->unpublished_from;
    transfer->unpublished_from += size;
    return size;
}

static bool may_publish(const struct transfer *transfer)
{
    size_t unpublished = transfer->size - transfer->unpublished_from;
    if (!transfer->is_readable)
        return unpublished > 0 && transfer->published_count < transfer->pipeline;
    /* One place in the pipeline, and as many bytes as the sender has, stay ours. */
    uint32_t after = transfer->published_count + 1;
    return after < transfer->pipeline && unpublished > after * transfer->chunk_size;
}

/* More data would only wait in a socket, and leave the cache, or pin more memory. */
static size_t most_published(const struct vmi_vc *vc)
{
    return VMI_MAX(vc->config->rdmachunk * vc->config->rdmapipeline, VMI_MIB);
}

static void await_turn(struct transfer *transfer)
{
    if (vmi_list_is_empty(&transfer->in_turns))
        vmi_list_append(&transfer->vc->turns, &transfer->in_turns);
}

static void fill_pipeline(struct transfer *transfer)
{
    while (may_publish(transfer)) {
        if (!transfer->is_readable &&
            transfer->vc->published_bytes >= most_published(transfer->vc)) {
            await_turn(transfer);
            return;
        }
        size_t offset, size = take_next_chunk(transfer, &offset);
        publish(transfer, offset, size, VMI_SEND_GATHER);
    }
}

/* Several at a time, whose chunks are then published in one packet. */
static void give_turns(struct vmi_vc *vc)
{
    if (vc->published_bytes > most_published(vc) / 2)
        return;
    while (!vmi_list_is_empty(&vc->turns) && vc->published_bytes < most_published(vc)) {
        struct transfer *transfer = VMI_CONTAINER_OF(vc->turns.next, struct transfer, in_turns);
        vmi_list_remove(&transfer->in_turns);
        fill_pipeline(transfer);
    }
}

/* It does not pass those that wait. */
static void fill_in_turn(struct transfer *transfer)
{
    if (transfer->is_readable || vmi_list_is_empty(&transfer->vc->turns))
        fill_pipeline(transfer);
    else
        await_turn(transfer);
}

static void finish(struct transfer *transfer)
{
    struct vmi_receive *receive = transfer->receive;
    vmi_list_remove(&transfer->in_readable);
    vmi_list_remove(&transfer->in_turns);
    vmi_id_table_remove(&transfer->vc->engine->transfers, transfer->id);
    free(transfer);
    receive->done(receive);
}

void vmi_rendezvous_fail_receives(struct vmi_vc *vc)
{
    for (uint32_t id = 1; vc->open_transfers > 0; id++) {
        struct transfer *transfer = vmi_id_table_find(&vc->engine->transfers, id);
        if (!transfer || transfer->vc != vc)
            continue;
        vmi_list_for_each (node, &transfer->published)
            unpublish(transfer, chunk_of(node));
        vc->open_transfers--;
        transfer->receive->arrival.size = VMI_RECEIVE_FAILED;
        finish(transfer);
    }
}

static void land(struct transfer *transfer, size_t size, bool zero_copy)
{
    struct vmi_engine *engine = transfer->vc->engine;
    engine->counters.chunks++;
    engine->counters.chunks_zero_copy += zero_copy;
    transfer->landed += size;
    /* On a network, several chunks are published in one packet. */
    if (transfer->is_readable || transfer->published_count <= transfer->pipeline / 2)
        fill_in_turn(transfer);
    give_turns(transfer->vc);
    if (transfer->landed < transfer->size)
        return;
    transfer->vc->open_transfers--;
    if (transfer->must_release)
        vmi_vc_release_sender(transfer->vc, transfer->send);
    finish(transfer);
}

vmi_status vmi_rendezvous_accept(struct vmi_vc *vc, struct vmi_receive *receive,
                                 const uint8_t *offer, size_t offer_size, bool has_waited)
{
    struct vmi_offer_body offered;
    if (VMI_UNLIKELY(offer_size == 0)) {
        receive->arrival.size = VMI_RECEIVE_FAILED;
        return VMI_OK;
    }
    memcpy(&offered, offer, sizeof offered);
    size_t size = VMI_MIN(offered.size, receive->data.size);
    if (size == 0) {
        vmi_vc_release_sender(vc, offered.send);
        return VMI_OK;
    }

    size_t key_size = offer_size - sizeof offered;
    struct transfer *transfer = vmi_allocate(sizeof *transfer + key_size);
    *transfer = (struct transfer){
        .vc = vc,
        .receive = receive,
        .id = vmi_id_table_add(&vc->engine->transfers, transfer),
        .send = offered.send,
        .size = size,
        .chunk_size = VMI_MIN(offered.chunk_size, vc->config->rdmachunk),
        .pipeline = (uint32_t) VMI_MIN(offered.pipeline, vc->config->rdmapipeline),
        .must_release = offered.awaits_release,
        .has_waited = has_waited,
        .is_direct = offered.is_direct && !receive->data.packer,
        .key_size = (uint32_t) key_size,
    };
    memcpy(transfer->key, offer + sizeof offered, key_size);
    vc->open_transfers++;
    vmi_list_init(&transfer->published);
    vmi_list_init(&transfer->in_readable);
    vmi_list_init(&transfer->in_turns);
    transfer->is_readable = transfer->is_direct && key_size > 0;
    if (transfer->is_readable) {
        vmi_list_append(&vc->engine->readable, &transfer->in_readable);
        bool is_in_run = vc->open_transfers > VMI_CHUNKS_TOGETHER / 2;
        bool is_exchange = vc->open_offers > 0; /* so the sender has its own reading to do */
        if ((size >= SHARED_COPY_FROM || is_in_run) && !is_exchange && transfer->pipeline > 1 &&
            vmi_protocol_row(&vc->protocols, VMI_NONBLOCKING, size / 2)->rendezvous ==
                VMI_PUT_AND_GET)
            transfer->chunk_size =
                VMI_MIN(transfer->chunk_size, VMI_ROUND_UP(size / 2 + size % 2, PAGE));
    }
    fill_in_turn(transfer);
    return VMI_PENDING;
}

/* The sender works from the first published chunk, so we take the last. */
static size_t recall_chunk(struct transfer *transfer, size_t *offset)
{
    struct chunk_in *chunk = chunk_of(transfer->published.previous);
    if (!chunk->is_exposed || !vmi_link_recall(transfer->vc->link, &chunk->region))
        return 0;
    size_t size = chunk->size;
    *offset = chunk->offset;
    unpublish(transfer, chunk);
    return size;
}

static struct transfer *readable_of(struct vmi_list *node)
{
    return VMI_CONTAINER_OF(node, struct transfer, in_readable);
}

static struct vmi_chunk chunk_to_read(const struct transfer *transfer, size_t offset, size_t size)
{
    return (struct vmi_chunk){.local = transfer->receive->data.bytes + offset,
                              .size = size,
                              .offset = offset,
                              .key = transfer->key,
                              .key_size = transfer->key_size};
}

/* With its own share done, a transfer goes last, which gives the sender time for the rest. */
static void put_last(struct vmi_engine *engine, struct transfer *transfer)
{
    vmi_list_remove(&transfer->in_readable);
    vmi_list_append(&engine->readable, &transfer->in_readable);
}

/* Finishes our shares of a run of one peer's messages. False if it has done nothing. */
static bool read_several(struct vmi_engine *engine)
{
    struct vmi_vc *vc = readable_of(engine->readable.next)->vc;
    struct transfer *transfers[VMI_CHUNKS_TOGETHER];
    struct vmi_chunk chunks[VMI_CHUNKS_TOGETHER];
    size_t count = 0;
    vmi_list_for_each (node, &engine->readable) {
        struct transfer *transfer = readable_of(node);
        size_t rest = transfer->size - transfer->unpublished_from;
        if (count == VMI_CHUNKS_TOGETHER || transfer->vc != vc || rest == 0 ||
            rest > VMI_MIN(transfer->chunk_size, (size_t) VMI_LARGEST_CHUNK_TOGETHER))
            break;
        transfers[count] = transfer;
        chunks[count++] = chunk_to_read(transfer, transfer->unpublished_from, rest);
    }
    size_t done = count > 1 ? vmi_link_copy_together(vc->link, chunks, count, false) : 0;
    for (size_t i = 0; i < VMI_MIN(done, count); i++) {
        transfers[i]->unpublished_from = transfers[i]->size;
        put_last(engine, transfers[i]);
        record_in_flight(transfers[i], transfers[i]->published_count + 1);
        land(transfers[i], chunks[i].size, true);
    }
    return done > 0;
}

VMI_NOINLINE void vmi_rendezvous_read(struct vmi_engine *engine)
{
    if (read_several(engine))
        return;
    struct transfer *transfer = readable_of(engine->readable.next);
    size_t offset, size = take_next_chunk(transfer, &offset);
    if (size == 0)
        size = recall_chunk(transfer, &offset);
    if (size == 0) {
        vmi_list_remove(&transfer->in_readable);
        return;
    }
    if (transfer->unpublished_from == transfer->size)
        put_last(engine, transfer);

    record_in_flight(transfer, transfer->published_count + 1);
    struct vmi_chunk chunk = chunk_to_read(transfer, offset, size);
    if (vmi_link_get(transfer->vc->link, &chunk) == VMI_OK) {
        land(transfer, size, true);
        return;
    }
    transfer->is_readable = transfer->is_direct = false;
    vmi_list_remove(&transfer->in_readable);
    publish(transfer, offset, size, 0);
    fill_pipeline(transfer);
}

/* The published chunk whose next bytes are these, or NULL. */
static struct chunk_in *find_chunk(struct vmi_vc *vc, struct vmi_head head, size_t size,
                                   struct transfer **transfer)
{
    *transfer = vmi_id_table_find(&vc->engine->transfers, vmi_head_id(head));
    if (!*transfer || (*transfer)->vc != vc)
        return NULL;
    vmi_list_for_each (node, &(*transfer)->published) {
        struct chunk_in *chunk = chunk_of(node);
        if (chunk->offset + chunk->streamed == vmi_head_value(head))
            return size <= chunk->size - chunk->streamed ? chunk : NULL;
    }
    return NULL;
}

static void land_published(struct transfer *transfer, struct chunk_in *chunk, bool zero_copy)
{
    size_t size = chunk->size;
    unpublish(transfer, chunk);
    land(transfer, size, zero_copy);
}

void *vmi_rendezvous_place_data(struct vmi_vc *vc, struct vmi_head head, size_t size)
{
    struct transfer *transfer;
    if (!find_chunk(vc, head, size, &transfer))
        return NULL;
    return vmi_data_place(&transfer->receive->data, vmi_head_value(head), size);
}

void vmi_rendezvous_on_data(struct vmi_vc *vc, struct vmi_head head, const uint8_t *body,
                            size_t size)
{
    struct transfer *transfer;
    struct chunk_in *chunk = find_chunk(vc, head, size, &transfer);
    if (!chunk) {
        vmi_vc_broke_protocol(vc, "it sent a chunk that was not published");
        return;
    }
    vmi_data_store(&transfer->receive->data, vmi_head_value(head), body, size);
    chunk->streamed += size;
    if (chunk->streamed == chunk->size)
        land_published(transfer, chunk, false);
}

void vmi_rendezvous_on_written(struct vmi_vc *vc, struct vmi_head head,
                               const uint8_t *body VMI_UNUSED, size_t size VMI_UNUSED)
{
    struct transfer *transfer;
    struct chunk_in *chunk = find_chunk(vc, head, 0, &transfer);
    if (!chunk || !chunk->is_exposed) {
        vmi_vc_broke_protocol(vc, "it wrote a chunk that was not exposed");
        return;
    }
    land_published(transfer, chunk, true);
}
