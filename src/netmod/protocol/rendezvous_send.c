/* Rendezvous, sender side. The buffer is ours until the send is over.
 *
 *   event                       action
 *   offered                     expose the buffer, where the receiver can read a share itself;
 *                               but a modest blocking send through shared memory asks to stream
 *   ... and it will be streamed  send the data too, if it is small and receives have been early
 *   PUBLISH with a key          put the chunk, then WRITTEN; if the put fails, stream it
 *   PUBLISH without             stream the chunk as DATA
 *   all accepted bytes are out  over, unless the buffer is exposed, or sent with zero copy
 *   RELEASE                     over
 */
#include "netmod/protocol/engine.h"

#include "util/memory.h"

#include <stdlib.h>
#include <string.h>

/* Up to here, the handshake's round trip is a good part of a message's time. */
#define LARGEST_UNASKED (128 * VMI_KIB)

enum { EARLY_RECEIVES_TO_TRUST = 4 };

struct vmi_transfer_out {
    size_t accepted, moved;
    uint32_t receiver_id;
    unsigned puts_pending;
    struct vmi_list chunks;
    bool is_direct, is_exposed, is_zero_copy, is_confirmed, data_follows, is_over;
    struct vmi_region region;
};

struct chunk_out {
    struct vmi_chunk put;
    struct vmi_send *send;
    size_t offset, streamed;
    struct vmi_list in_vc, in_transfer;
    uint8_t key[];
};

static bool awaits_release(const struct vmi_transfer_out *transfer)
{
    return transfer->is_exposed || transfer->is_zero_copy || transfer->is_confirmed;
}

/* With other offers open, their handshakes overlap and are answered together. */
static bool may_send_unasked(const struct vmi_vc *vc, size_t size)
{
    return size > 0 && size <= VMI_MIN(LARGEST_UNASKED, vc->config->rdmachunk) &&
           vc->open_offers == 0 && vc->offers_until_trusted == 0 && !vc->over_budget;
}

static struct vmi_transfer_out *plan_transfer(const struct vmi_send *send)
{
    struct vmi_vc *vc = send->vc;
    size_t size = send->data.size;
    struct vmi_transfer_out *transfer = vmi_allocate(sizeof *transfer);
    memset(transfer, 0, offsetof(struct vmi_transfer_out, region.key));
    vmi_list_init(&transfer->chunks);
    enum vmi_protocol protocol = vmi_send_row(send, size)->rendezvous;
    transfer->is_direct = protocol == VMI_PUT || protocol == VMI_PUT_AND_GET;
    transfer->is_confirmed = send->flags & VMI_MESSAGE_CONFIRMED;
    /* One of eager size is offered only because its receiver has no room for the data. */
    transfer->data_follows =
        !transfer->is_direct && !send->is_eager_size && may_send_unasked(vc, size);
    /* In a run of messages, one packet releases several. */
    size_t run = size * VMI_MIN(1 + vc->open_offers, VMI_LONGEST_COUNTED_RUN);
    transfer->is_zero_copy =
        !transfer->data_follows && vmi_send_row(send, run)->rendezvous == VMI_ZERO_COPY_STREAM;
    transfer->is_exposed =
        protocol == VMI_PUT_AND_GET &&
        vmi_link_expose(vc->link, send->data.bytes, size, false, &transfer->region) == VMI_OK;
    vc->open_offers++;
    return transfer;
}

/* A device's longer eagerlen is for speed, and no reason for a receiver to raise its budget. */
static bool may_be_fetched(const struct vmi_send *send)
{
    return send->is_eager_size && !(send->flags & VMI_MESSAGE_SYNCHRONOUS) &&
           (send->data.size <= vmi_size_at_least(send->vc->config->eagerlen) ||
            send->flags & VMI_MESSAGE_NO_HANDSHAKE);
}

bool vmi_rendezvous_offer(struct vmi_send *send, unsigned flags)
{
    struct vmi_vc *vc = send->vc;
    if (!send->transfer)
        send->transfer = plan_transfer(send);
    if (send->transfer->data_follows)
        flags |= VMI_SEND_JOINED;
    const struct vmi_offer_body offer = {send->data.size,
                                         send->id,
                                         (uint32_t) vc->config->rdmachunk,
                                         (uint32_t) vc->config->rdmapipeline,
                                         send->transfer->is_direct,
                                         awaits_release(send->transfer),
                                         send->transfer->data_follows,
                                         may_be_fetched(send)};
    size_t key_size = send->transfer->is_exposed ? send->transfer->region.key_size : 0;
    uint8_t body[sizeof offer + VMI_REGION_KEY_LIMIT];
    memcpy(body, &offer, sizeof offer);
    memcpy(body + sizeof offer, send->transfer->region.key, key_size);
    struct vmi_head head = vmi_head_of_envelope(VMI_FRAME_OFFER, send->envelope);
    return vmi_link_send(vc->link, head, body, sizeof offer + key_size, flags) != VMI_SENT_NOTHING;
}

/* True at the end. */
static bool stream(struct vmi_send *send, enum vmi_frame_kind kind, uint32_t id, size_t end,
                   unsigned flags)
{
    struct vmi_outflow *flow = &send->flow;
    size_t piece = send->vc->local_piece > 0 ? send->vc->local_piece : end;
    while (flow->offset < end)
        if (!vmi_flow_send_until(send->vc, flow, kind, id, VMI_MIN(end, flow->offset + piece),
                                 flags))
            return false;
    return true;
}

bool vmi_rendezvous_follow_offer(struct vmi_send *send, unsigned flags)
{
    if (send->transfer->data_follows && !stream(send, VMI_FRAME_MORE, 0, send->data.size, flags))
        return false;
    send->flow.offset = 0;
    return true;
}

static void drop(struct chunk_out *chunk)
{
    vmi_list_remove(&chunk->in_vc);
    vmi_list_remove(&chunk->in_transfer);
    free(chunk);
}

bool vmi_rendezvous_is_writing(const struct vmi_send *send)
{
    return send->transfer->puts_pending > 0;
}

void vmi_rendezvous_finish(struct vmi_send *send)
{
    struct vmi_transfer_out *transfer = send->transfer;
    transfer->is_over = true;
    /* Unless the link has ended, those that are queued were recalled before we came to them. */
    vmi_list_for_each (node, &transfer->chunks) {
        struct chunk_out *chunk = VMI_CONTAINER_OF(node, struct chunk_out, in_transfer);
        if (!vmi_list_is_empty(&chunk->in_vc))
            drop(chunk);
    }
    send->awaits_receiver = false;
    if (transfer->puts_pending > 0)
        return;
    if (transfer->is_exposed)
        vmi_link_withdraw(send->vc->link, &transfer->region);
    send->vc->open_offers--;
    free(transfer);
    send->transfer = NULL;
    vmi_send_forget(send);
    send->done(send);
}

static void enqueue(struct chunk_out *chunk)
{
    vmi_list_append(&chunk->send->vc->chunks, &chunk->in_vc);
    vmi_vc_backlog(chunk->send->vc);
}

static void finish_chunk(struct chunk_out *chunk)
{
    struct vmi_send *send = chunk->send;
    send->transfer->moved += chunk->put.size;
    drop(chunk);
    if (send->transfer->moved == send->transfer->accepted && !awaits_release(send->transfer))
        vmi_rendezvous_finish(send);
}

static void finish_put(struct chunk_out *chunk)
{
    uint32_t id = chunk->send->transfer->receiver_id;
    vmi_vc_control(chunk->send->vc, vmi_head_of(VMI_FRAME_WRITTEN, id, chunk->offset), NULL, 0, 0);
    finish_chunk(chunk);
}

static void on_put_done(struct vmi_chunk *put, vmi_status status)
{
    struct chunk_out *chunk = VMI_CONTAINER_OF(put, struct chunk_out, put);
    struct vmi_send *send = chunk->send;
    send->transfer->puts_pending--;
    if (send->transfer->is_over) {
        drop(chunk);
        vmi_rendezvous_finish(send);
    } else if (status == VMI_OK) {
        finish_put(chunk);
    } else {
        chunk->put.key_size = 0;
        enqueue(chunk);
    }
}

void vmi_rendezvous_publish(struct vmi_send *send, struct vmi_head head, const uint8_t *body,
                            size_t size)
{
    struct vmi_vc *vc = send->vc;
    struct vmi_publish_body publish;
    if (!send->transfer || size < sizeof publish || size > sizeof publish + VMI_REGION_KEY_LIMIT) {
        vmi_vc_broke_protocol(vc, "it published a chunk that was not offered");
        return;
    }
    memcpy(&publish, body, sizeof publish);
    size_t offset = vmi_head_value(head);
    if (publish.accepted > send->data.size || offset >= publish.accepted ||
        publish.size > publish.accepted - offset) {
        vmi_vc_broke_protocol(vc, "it asked for bytes beyond a message");
        return;
    }

    if (vmi_head_extra(head))
        vc->offers_until_trusted = EARLY_RECEIVES_TO_TRUST;
    else if (offset == 0 && vc->offers_until_trusted > 0)
        vc->offers_until_trusted--;
    send->transfer->accepted = publish.accepted;
    send->transfer->receiver_id = publish.transfer;

    size_t key_size = send->data.packer ? 0 : size - sizeof publish;
    struct chunk_out *chunk = vmi_allocate(sizeof *chunk + key_size);
    memcpy(chunk->key, body + sizeof publish, key_size);
    chunk->put = (struct vmi_chunk){.local = key_size ? send->data.bytes + offset : NULL,
                                    .size = publish.size,
                                    .key = chunk->key,
                                    .key_size = (uint32_t) key_size,
                                    .done = on_put_done};
    chunk->send = send;
    chunk->offset = offset;
    chunk->streamed = 0;
    vmi_list_append(&send->transfer->chunks, &chunk->in_transfer);
    enqueue(chunk);
}

/* These two return whether anything moved; the chunk has left the queue if it is finished with. */
static bool stream_chunk(struct vmi_vc *vc, struct chunk_out *chunk)
{
    struct vmi_outflow *flow = &chunk->send->flow;
    size_t start = chunk->offset + chunk->streamed;
    if (flow->data.packer && flow->offset != start) {
        vmi_vc_broke_protocol(vc, "it asked for scattered data out of order");
        return false;
    }
    flow->offset = start;
    /* Whatever follows in the queue goes out in this same push. */
    unsigned flags = VMI_SEND_BULK | (chunk->in_vc.next != &vc->chunks ? VMI_SEND_GATHER : 0);
    const struct vmi_transfer_out *transfer = chunk->send->transfer;
    if (vc->local_piece > 0)
        flags |= vc->short_flag;
    if (transfer->is_zero_copy)
        flags |= VMI_SEND_ZERO_COPY;
    if (!stream(chunk->send, VMI_FRAME_DATA, transfer->receiver_id, chunk->offset + chunk->put.size,
                flags)) {
        chunk->streamed = flow->offset - chunk->offset;
        return flow->offset != start;
    }
    finish_chunk(chunk);
    return true;
}

static struct chunk_out *queued_at(struct vmi_list *node)
{
    return VMI_CONTAINER_OF(node, struct chunk_out, in_vc);
}

static bool put_several(struct vmi_vc *vc)
{
    struct chunk_out *chunks[VMI_CHUNKS_TOGETHER];
    struct vmi_chunk puts[VMI_CHUNKS_TOGETHER];
    size_t count = 0;
    vmi_list_for_each (node, &vc->chunks) {
        struct chunk_out *chunk = queued_at(node);
        if (count == VMI_CHUNKS_TOGETHER || chunk->put.key_size == 0 ||
            chunk->put.size > VMI_LARGEST_CHUNK_TOGETHER)
            break;
        chunks[count] = chunk;
        puts[count++] = chunk->put;
    }
    size_t done = count > 1 ? vmi_link_copy_together(vc->link, puts, count, true) : 0;
    for (size_t i = 0; i < VMI_MIN(done, count); i++)
        finish_put(chunks[i]);
    return done > 0;
}

static bool put_chunk(struct vmi_vc *vc, struct chunk_out *chunk)
{
    /* Our own copying comes first, since what a rank reads ends up in its own cache. In an
     * exchange, the peer then recalls this chunk and does the same. */
    bool is_shared = chunk->send->transfer->is_exposed;
    if (is_shared && !vmi_list_is_empty(&vc->engine->readable))
        return false;
    if (is_shared && put_several(vc))
        return true;
    switch (vmi_link_put(vc->link, &chunk->put)) {
    case VMI_BUSY:
        return false;
    case VMI_OK:
        finish_put(chunk);
        break;
    case VMI_PENDING:
        chunk->send->transfer->puts_pending++;
        vmi_list_remove(&chunk->in_vc);
        break;
    case VMI_REFUSED:
        drop(chunk);
        break;
    default:
        chunk->put.key_size = 0;
    }
    return true;
}

unsigned vmi_rendezvous_push(struct vmi_vc *vc)
{
    unsigned count = 0;
    for (; !vmi_list_is_empty(&vc->chunks); count++) {
        /* NOLINTNEXTLINE(clang-analyzer-unix.Malloc): a chunk that was freed has left the list */
        struct chunk_out *chunk = queued_at(vc->chunks.next);
        if (!(chunk->put.key_size ? put_chunk(vc, chunk) : stream_chunk(vc, chunk)))
            break;
    }
    return count;
}
