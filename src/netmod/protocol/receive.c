/* Receives: matching them with messages, whichever comes first, and the eager path's arrival. */
#include "netmod/protocol/engine.h"

#include "util/copy.h"
#include "util/wire.h"

#define LARGEST_MESSAGE (SIZE_MAX / 2)

static inline struct vmi_receive *take_posted(struct vmi_engine *engine, struct vmi_arrival arrival)
{
    struct vmi_receive *receive = vmi_posted_take(&engine->posted, &arrival);
    if (receive)
        receive->arrival = arrival;
    return receive;
}

static void release_sender(struct vmi_vc *vc, uint32_t send)
{
    if (send)
        vmi_vc_release_sender(vc, send);
}

VMI_NOINLINE static void take_any_message(struct vmi_vc *vc, struct vmi_head head,
                                          const uint8_t *body, size_t size)
{
    struct vmi_arrival arrival = vmi_vc_arrival(vc, head, size);
    struct vmi_receive *receive = take_posted(vc->engine, arrival);
    if (receive) {
        vmi_data_store(&receive->data, 0, body, size);
        receive->done(receive);
        return;
    }
    struct vmi_message *message = vmi_unexpected_add(vc, arrival, size, false);
    if (size > 0)
        memcpy(message->bytes, body, size);
}

/* The commonest case calls nothing but `done`, and so saves no registers. */
void vmi_receive_on_message(struct vmi_vc *vc, struct vmi_head head, const uint8_t *body,
                            size_t size)
{
    struct vmi_arrival arrival = vmi_vc_arrival(vc, head, size);
    struct vmi_receive *receive = vmi_posted_next(&vc->engine->posted, &arrival);
    if (VMI_UNLIKELY(!receive || size > VMI_TINY_COPY_LIMIT || size > receive->data.size ||
                     receive->data.packer)) {
        take_any_message(vc, head, body, size);
        return;
    }
    vmi_posted_remove_recent(receive);
    receive->arrival = arrival;
    vmi_copy_tiny(receive->data.bytes, body, size);
    receive->done(receive);
}

static void advance_inflow(struct vmi_vc *vc, size_t size)
{
    vc->inflow.offset += size;
    if (vc->inflow.offset < vc->inflow.size)
        return;
    struct vmi_receive *receive = vc->inflow.receive;
    struct vmi_message *message = vc->inflow.message;
    if (VMI_UNLIKELY(vc->inflow.confirmed_send))
        vmi_vc_control(vc, vmi_head_of(VMI_FRAME_RELEASE, vc->inflow.confirmed_send, 0), NULL, 0,
                       VMI_SEND_GATHER);
    vc->inflow = (struct vmi_inflow){0};
    if (receive && message)
        vmi_unexpected_release(message);
    if (receive)
        receive->done(receive);
}

void vmi_receive_on_begin(struct vmi_vc *vc, struct vmi_head head, const uint8_t *body, size_t size)
{
    struct vmi_begin_body begin;
    if (size != sizeof begin || vc->inflow.size > 0) {
        vmi_vc_broke_protocol(vc, "a message began out of turn");
        return;
    }
    memcpy(&begin, body, sizeof begin);
    if (begin.size > LARGEST_MESSAGE) {
        vmi_vc_broke_protocol(vc, "a message has an impossible size");
        return;
    }
    struct vmi_arrival arrival = vmi_vc_arrival(vc, head, begin.size);
    if (vmi_head_extra(head)) {
        vc->inflow.confirmed_send = (uint32_t) begin.send;
        begin.send = 0;
    }
    vc->inflow.size = begin.size;
    vc->inflow.receive = take_posted(vc->engine, arrival);
    if (vc->inflow.receive) {
        release_sender(vc, (uint32_t) begin.send);
    } else {
        vc->inflow.message = vmi_unexpected_add(vc, arrival, begin.size, false);
        vc->inflow.message->send = (uint32_t) begin.send;
    }
    advance_inflow(vc, 0);
}

static bool continues_inflow(const struct vmi_vc *vc, struct vmi_head head, size_t size)
{
    return size > 0 && vmi_head_value(head) == vc->inflow.offset &&
           size <= vc->inflow.size - vc->inflow.offset;
}

static struct vmi_data inflow_target(const struct vmi_inflow *inflow)
{
    if (inflow->receive)
        return inflow->receive->data;
    return inflow->message ? (struct vmi_data){inflow->message->bytes, inflow->size, NULL}
                           : (struct vmi_data){0};
}

void *vmi_receive_place_more(struct vmi_vc *vc, struct vmi_head head, size_t size)
{
    /* A frame that began to land in the message's buffer has to end there. */
    if (!continues_inflow(vc, head, size))
        return NULL;
    if (vc->inflow.message)
        return vc->inflow.message->bytes + vc->inflow.offset;
    struct vmi_data target = inflow_target(&vc->inflow);
    return vmi_data_place(&target, vc->inflow.offset, size);
}

void vmi_receive_on_more(struct vmi_vc *vc, struct vmi_head head, const uint8_t *body, size_t size)
{
    if (!continues_inflow(vc, head, size)) {
        vmi_vc_broke_protocol(vc, "bytes arrived that belong to no message");
        return;
    }
    struct vmi_data target = inflow_target(&vc->inflow);
    vmi_data_store(&target, vc->inflow.offset, body, size);
    advance_inflow(vc, size);
}

void vmi_receive_on_offer(struct vmi_vc *vc, struct vmi_head head, const uint8_t *body, size_t size)
{
    struct vmi_offer_body offer;
    if (size < sizeof offer || size > sizeof offer + VMI_REGION_KEY_LIMIT) {
        vmi_vc_broke_protocol(vc, "an offer has the wrong size");
        return;
    }
    memcpy(&offer, body, sizeof offer);
    if (offer.size > LARGEST_MESSAGE || offer.chunk_size == 0 || offer.pipeline == 0) {
        vmi_vc_broke_protocol(vc, "an offer has an impossible size, or no room for a chunk");
        return;
    }
    if (offer.data_follows && (offer.size == 0 || vc->inflow.size > 0)) {
        vmi_vc_broke_protocol(vc, "a message began out of turn");
        return;
    }
    struct vmi_arrival arrival = vmi_vc_arrival(vc, head, offer.size);
    struct vmi_receive *receive = take_posted(vc->engine, arrival);
    if (offer.data_follows)
        vc->inflow = (struct vmi_inflow){.receive = receive, .size = offer.size};
    if (!receive) {
        struct vmi_message *message = vmi_unexpected_add(vc, arrival, size, true);
        message->send = offer.send;
        message->is_held_back =
            offer.is_held_back && !offer.data_follows && offer.size <= VMI_LARGEST_EAGERLEN;
        vc->engine->budget.held_back += message->is_held_back;
        memcpy(message->bytes, body, size);
    } else if (offer.data_follows) {
        struct vmi_counters *counters = &vc->engine->counters;
        counters->chunks++;
        counters->chunks_in_flight_peak = VMI_MAX(counters->chunks_in_flight_peak, 1);
        if (offer.awaits_release)
            vc->inflow.confirmed_send = offer.send;
        else
            release_sender(vc, offer.send);
    } else if (vmi_rendezvous_accept(vc, receive, body, size, false) == VMI_OK) {
        receive->done(receive);
    }
}

void vmi_receive_on_cancel(struct vmi_vc *vc, struct vmi_head head, const uint8_t *body VMI_UNUSED,
                           size_t size VMI_UNUSED)
{
    struct vmi_message *message = vmi_unexpected_find_send(vc, vmi_head_id(head));
    if (!message || message == vc->inflow.message)
        return;
    vmi_unexpected_drop(message);
    vmi_vc_control(vc, vmi_head_of(VMI_FRAME_CANCELLED, vmi_head_id(head), 0), NULL, 0, 0);
}

void vmi_receive_lose_link(struct vmi_vc *vc)
{
    struct vmi_inflow inflow = vc->inflow;
    vc->inflow = (struct vmi_inflow){0};
    vmi_unexpected_lose_link(vc, inflow.receive ? NULL : inflow.message);
    if (inflow.receive && inflow.message)
        vmi_unexpected_release(inflow.message);
    if (inflow.receive) {
        inflow.receive->arrival.size = VMI_RECEIVE_FAILED;
        inflow.receive->done(inflow.receive);
    }
    vmi_rendezvous_fail_receives(vc);
}

vmi_status vmi_receive_reserved(struct vmi_message *message, struct vmi_receive *receive)
{
    struct vmi_vc *vc = message->vc;
    vmi_status status = VMI_OK;
    receive->posted = false;
    receive->arrival = message->arrival;
    if (message->is_offer) {
        if (VMI_UNLIKELY(message->fetch))
            return vmi_fetch_take(message, receive);
        status = vmi_rendezvous_accept(vc, receive, message->bytes,
                                       vc->has_ended ? 0 : message->kept, true);
    } else {
        release_sender(vc, message->send);
        if (message == vc->inflow.message) {
            vmi_data_store(&receive->data, 0, message->bytes, vc->inflow.offset);
            vc->inflow.receive = receive;
            return VMI_PENDING;
        }
        vmi_data_store(&receive->data, 0, message->bytes, message->kept);
    }
    vmi_unexpected_release(message);
    return status;
}

static void mark_failed(struct vmi_receive *receive)
{
    const struct vmi_match *wanted = &receive->wanted;
    receive->posted = false;
    receive->arrival =
        (struct vmi_arrival){wanted->bits, wanted->data, wanted->source, VMI_RECEIVE_FAILED};
}

static bool has_failed(struct vmi_engine *engine, uint32_t id)
{
    const struct vmi_peer *peer =
        engine->ended_vcs > 0 && id != VMI_ANY_PEER ? vmi_links_peer(engine->links, id) : NULL;
    return peer && peer->vc && peer->vc->has_ended && peer->state == VMI_PEER_FAILED;
}

VMI_NOINLINE static vmi_status match_or_post(struct vmi_engine *engine, struct vmi_receive *receive)
{
    struct vmi_message *message = vmi_probe(engine, &receive->wanted);
    if (message) {
        vmi_message_reserve(message);
        return vmi_receive_reserved(message, receive);
    }
    if (has_failed(engine, receive->wanted.source)) {
        mark_failed(receive);
        return VMI_OK;
    }
    vmi_posted_add(&engine->posted, receive);
    return VMI_PENDING;
}

/* No other receive or message can come first, and a moment without progress delays nothing. */
static inline bool may_watch_one_link(struct vmi_engine *engine)
{
    enum { SHORT_CUTS_PER_ROUND_OF_PROGRESS = 32 };
    return vmi_posted_is_empty(&engine->posted) &&
           vmi_list_is_empty(&engine->unexpected.in_order) &&
           vmi_list_is_empty(&engine->backlogged) && vmi_list_is_empty(&engine->readable) &&
           engine->contention.quick_yields_needed == 0 &&
           ++engine->short_cuts % SHORT_CUTS_PER_ROUND_OF_PROGRESS != 0;
}

bool vmi_receive_now(struct vmi_vc *vc, uint64_t bits, uint64_t ignore, void *bytes, size_t size,
                     struct vmi_arrival *arrival)
{
    struct vmi_frame frame;
    if (size > VMI_TINY_COPY_LIMIT || !may_watch_one_link(vc->engine) ||
        !vmi_link_watch(vc->link, &frame))
        return false;
    *arrival = vmi_vc_arrival(vc, frame.head, frame.size);
    if (VMI_UNLIKELY(vmi_head_kind(frame.head) != VMI_FRAME_MESSAGE || frame.size > size ||
                     (arrival->bits ^ bits) & ~ignore))
        return false;
    vmi_copy_tiny(bytes, frame.body, frame.size);
    vmi_link_discard(vc->link);
    return true;
}

vmi_status vmi_receive_start(struct vmi_engine *engine, struct vmi_receive *receive)
{
    if (!vmi_list_is_empty(&engine->unexpected.in_order) || VMI_UNLIKELY(engine->ended_vcs > 0))
        return match_or_post(engine, receive);
    vmi_posted_add(&engine->posted, receive);
    return VMI_PENDING;
}

bool vmi_receive_cancel(struct vmi_engine *engine, struct vmi_receive *receive)
{
    if (!receive->posted)
        return false;
    vmi_posted_remove(&engine->posted, receive);
    return true;
}

bool vmi_receive_fail(struct vmi_engine *engine, struct vmi_receive *receive)
{
    bool was_posted = vmi_receive_cancel(engine, receive);
    if (was_posted)
        mark_failed(receive);
    return was_posted;
}

static void collect(struct vmi_match_node *node, void *receives)
{
    struct vmi_receive *receive = VMI_CONTAINER_OF(node, struct vmi_receive, node);
    vmi_write_raw(receives, (void *) &receive, sizeof(struct vmi_receive *));
}

/* All are taken out first, since a callback may post or cancel others. */
void vmi_receives_fail(struct vmi_engine *engine,
                       bool (*is_doomed)(const struct vmi_receive *receive, void *context),
                       void *context)
{
    struct vmi_writer collected = {0};
    vmi_posted_visit(&engine->posted, collect, &collected);
    struct vmi_receive **receives = (struct vmi_receive **) collected.bytes;
    size_t doomed = 0;
    for (size_t i = 0; i < collected.size / sizeof(struct vmi_receive *); i++)
        if (is_doomed(receives[i], context) && vmi_receive_fail(engine, receives[i]))
            receives[doomed++] = receives[i];
    for (size_t i = 0; i < doomed; i++)
        receives[i]->done(receives[i]);
    vmi_writer_free(&collected);
}
