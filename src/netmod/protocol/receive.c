/* Receives: matching them with messages, whichever comes first, and the eager path's arrival. */
#include "netmod/protocol/engine.h"

#include "util/copy.h"

static inline struct vmi_receive *take_posted(struct vmi_engine *engine, struct vmi_arrival arrival)
{
    struct vmi_receive *receive = vmi_posted_take(&engine->posted, arrival.envelope);
    if (receive)
        receive->arrival = arrival;
    return receive;
}

static void release_sender(struct vmi_peer *peer, uint32_t send)
{
    if (send)
        vmi_peer_control(peer, vmi_head_of(VMI_FRAME_RELEASE, send, 0), NULL, 0, 0);
}

VMI_NOINLINE static void take_any_message(struct vmi_peer *peer, struct vmi_head head,
                                          const uint8_t *body, size_t size)
{
    struct vmi_arrival arrival = vmi_head_arrival(head, size);
    struct vmi_receive *receive = take_posted(peer->engine, arrival);
    if (receive) {
        vmi_data_store(&receive->data, 0, body, size);
        receive->done(receive);
        return;
    }
    struct vmi_message *message = vmi_unexpected_add(peer, arrival, size, false);
    if (size > 0)
        memcpy(message->bytes, body, size);
}

/* The commonest case calls nothing but `done`, and so saves no registers. */
void vmi_receive_on_message(struct vmi_peer *peer, struct vmi_head head, const uint8_t *body,
                            size_t size)
{
    struct vmi_arrival arrival = vmi_head_arrival(head, size);
    struct vmi_receive *receive = vmi_posted_next(&peer->engine->posted, arrival.envelope);
    if (VMI_UNLIKELY(!receive || size > VMI_TINY_COPY_LIMIT || size > receive->data.size ||
                     receive->data.packer)) {
        take_any_message(peer, head, body, size);
        return;
    }
    vmi_posted_remove_recent(receive);
    receive->arrival = arrival;
    vmi_copy_tiny(receive->data.bytes, body, size);
    receive->done(receive);
}

static void advance_inflow(struct vmi_peer *peer, size_t size)
{
    peer->inflow.offset += size;
    if (peer->inflow.offset < peer->inflow.size)
        return;
    struct vmi_receive *receive = peer->inflow.receive;
    struct vmi_message *message = peer->inflow.message;
    peer->inflow = (struct vmi_inflow){0};
    if (receive && message)
        vmi_unexpected_release(message);
    if (receive)
        receive->done(receive);
}

void vmi_receive_on_begin(struct vmi_peer *peer, struct vmi_head head, const uint8_t *body,
                          size_t size)
{
    struct vmi_begin_body begin;
    if (size != sizeof begin || peer->inflow.size > 0)
        vmi_peer_broke_protocol(peer, "a message began out of turn");
    memcpy(&begin, body, sizeof begin);
    struct vmi_arrival arrival = vmi_head_arrival(head, begin.size);
    peer->inflow.size = begin.size;
    peer->inflow.receive = take_posted(peer->engine, arrival);
    if (peer->inflow.receive) {
        release_sender(peer, (uint32_t) begin.send);
    } else {
        peer->inflow.message = vmi_unexpected_add(peer, arrival, begin.size, false);
        peer->inflow.message->send = (uint32_t) begin.send;
    }
    advance_inflow(peer, 0);
}

static bool continues_inflow(const struct vmi_peer *peer, struct vmi_head head, size_t size)
{
    return size > 0 && vmi_head_value(head) == peer->inflow.offset &&
           size <= peer->inflow.size - peer->inflow.offset;
}

static struct vmi_data inflow_target(const struct vmi_inflow *inflow)
{
    if (inflow->receive)
        return inflow->receive->data;
    return inflow->message ? (struct vmi_data){inflow->message->bytes, inflow->size, NULL}
                           : (struct vmi_data){0};
}

void *vmi_receive_place_more(struct vmi_peer *peer, struct vmi_head head, size_t size)
{
    /* A frame that began to land in the message's buffer has to end there. */
    if (!continues_inflow(peer, head, size))
        return NULL;
    if (peer->inflow.message)
        return peer->inflow.message->bytes + peer->inflow.offset;
    struct vmi_data target = inflow_target(&peer->inflow);
    return vmi_data_place(&target, peer->inflow.offset, size);
}

void vmi_receive_on_more(struct vmi_peer *peer, struct vmi_head head, const uint8_t *body,
                         size_t size)
{
    if (!continues_inflow(peer, head, size))
        vmi_peer_broke_protocol(peer, "bytes arrived that belong to no message");
    struct vmi_data target = inflow_target(&peer->inflow);
    vmi_data_store(&target, peer->inflow.offset, body, size);
    advance_inflow(peer, size);
}

void vmi_receive_on_offer(struct vmi_peer *peer, struct vmi_head head, const uint8_t *body,
                          size_t size)
{
    struct vmi_offer_body offer;
    if (size < sizeof offer || size > sizeof offer + VMI_REGION_KEY_LIMIT)
        vmi_peer_broke_protocol(peer, "an offer has the wrong size");
    memcpy(&offer, body, sizeof offer);
    if (offer.data_follows && (offer.size == 0 || peer->inflow.size > 0))
        vmi_peer_broke_protocol(peer, "a message began out of turn");
    struct vmi_arrival arrival = vmi_head_arrival(head, offer.size);
    struct vmi_receive *receive = take_posted(peer->engine, arrival);
    if (offer.data_follows)
        peer->inflow = (struct vmi_inflow){.receive = receive, .size = offer.size};
    if (!receive) {
        struct vmi_message *message = vmi_unexpected_add(peer, arrival, size, true);
        message->send = offer.send;
        message->is_held_back =
            offer.is_held_back && !offer.data_follows && offer.size <= VMI_LARGEST_EAGERLEN;
        peer->engine->budget.held_back += message->is_held_back;
        memcpy(message->bytes, body, size);
    } else if (offer.data_follows) {
        struct vmi_counters *counters = &peer->engine->counters;
        counters->chunks++;
        counters->chunks_in_flight_peak = VMI_MAX(counters->chunks_in_flight_peak, 1);
        release_sender(peer, offer.send);
    } else if (vmi_rendezvous_accept(peer, receive, body, size, false) == VMI_OK) {
        receive->done(receive);
    }
}

void vmi_receive_on_cancel(struct vmi_peer *peer, struct vmi_head head,
                           const uint8_t *body VMI_UNUSED, size_t size VMI_UNUSED)
{
    struct vmi_message *message = vmi_unexpected_find_send(peer, vmi_head_id(head));
    if (!message || message == peer->inflow.message)
        return;
    vmi_message_reserve(message);
    vmi_unexpected_release(message);
    vmi_peer_control(peer, vmi_head_of(VMI_FRAME_CANCELLED, vmi_head_id(head), 0), NULL, 0, 0);
}

vmi_status vmi_receive_reserved(struct vmi_message *message, struct vmi_receive *receive)
{
    struct vmi_peer *peer = message->peer;
    vmi_status status = VMI_OK;
    receive->posted = false;
    receive->arrival = message->arrival;
    if (message->is_offer) {
        if (VMI_UNLIKELY(message->fetch))
            return vmi_budget_take_fetched(message, receive);
        status = vmi_rendezvous_accept(peer, receive, message->bytes, message->kept, true);
    } else {
        release_sender(peer, message->send);
        if (message == peer->inflow.message) {
            vmi_data_store(&receive->data, 0, message->bytes, peer->inflow.offset);
            peer->inflow.receive = receive;
            return VMI_PENDING;
        }
        vmi_data_store(&receive->data, 0, message->bytes, message->kept);
    }
    vmi_unexpected_release(message);
    return status;
}

VMI_NOINLINE static vmi_status match_or_post(struct vmi_engine *engine, struct vmi_receive *receive)
{
    struct vmi_message *message = vmi_probe(engine, receive->node.key);
    if (!message) {
        vmi_posted_add(&engine->posted, receive);
        return VMI_PENDING;
    }
    vmi_message_reserve(message);
    return vmi_receive_reserved(message, receive);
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

bool vmi_receive_now(struct vmi_peer *peer, struct vmi_envelope wanted, void *bytes, size_t size,
                     struct vmi_arrival *arrival)
{
    struct vmi_frame frame;
    if (size > VMI_TINY_COPY_LIMIT || !may_watch_one_link(peer->engine) ||
        !vmi_link_watch(peer->link, &frame))
        return false;
    *arrival = vmi_head_arrival(frame.head, frame.size);
    if (VMI_UNLIKELY(vmi_head_kind(frame.head) != VMI_FRAME_MESSAGE || frame.size > size ||
                     !vmi_envelope_matches(wanted, arrival->envelope)))
        return false;
    vmi_copy_tiny(bytes, frame.body, frame.size);
    vmi_link_discard(peer->link);
    return true;
}

vmi_status vmi_receive_start(struct vmi_engine *engine, struct vmi_envelope wanted,
                             struct vmi_receive *receive)
{
    receive->node.key = wanted;
    if (!vmi_list_is_empty(&engine->unexpected.in_order))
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
