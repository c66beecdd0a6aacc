/* Sends, from their start to the choice of path, and the eager path to its end.
 *
 *   state    event                           action                     next
 *   QUEUED   first in line, room, small      MESSAGE                    over
 *   QUEUED   ... several frames or sync      BEGIN, MORE...             over, or AWAITING if sync
 *   QUEUED   ... large, or peer over budget  OFFER, perhaps MORE...     AWAITING
 *   AWAITING RELEASE or CANCELLED                                       over
 */
#include "netmod/protocol/engine.h"

#include <stdlib.h>

/* Past this, copying a nonblocking send aside would let a fast sender eat its own memory. */
#define COPIED_SENDS_LIMIT (4 * VMI_MIB)

static struct vmi_send *first_send(struct vmi_peer *peer)
{
    return VMI_CONTAINER_OF(peer->sends.next, struct vmi_send, queue);
}

static inline unsigned link_flags(const struct vmi_peer *peer, unsigned flags)
{
    return peer->short_flag | (flags & VMI_MESSAGE_NONBLOCKING ? VMI_SEND_GATHER : 0);
}

void vmi_send_update_direct(struct vmi_peer *peer)
{
    bool is_clear = vmi_list_is_empty(&peer->sends) && !peer->over_budget;
    peer->direct_below = is_clear ? VMI_MIN(peer->config->eagerlen, peer->body_limit) + 1 : 0;
}

bool vmi_send_now(struct vmi_peer *peer, struct vmi_envelope envelope, const void *bytes,
                  size_t size, unsigned flags)
{
    if (VMI_UNLIKELY(size >= peer->direct_below || peer->bytes_until_poll < 0))
        return false;
    enum vmi_sent sent =
        vmi_link_send(peer->link, vmi_head_of_envelope(VMI_FRAME_MESSAGE, envelope, flags), bytes,
                      size, link_flags(peer, flags));
    if (VMI_UNLIKELY(sent == VMI_SENT_NOTHING))
        return false;
    peer->bytes_until_poll -= (int64_t) (size + VMI_MESSAGE_OVERHEAD);
    vmi_peer_count(peer, flags, vmi_path_of(sent), size);
    return true;
}

static void await_receiver(struct vmi_send *send)
{
    if (!send->id)
        send->id = vmi_id_table_add(&send->peer->engine->sends, send);
}

static bool push_offer(struct vmi_send *send, unsigned flags)
{
    await_receiver(send);
    if (!vmi_rendezvous_offer(send, flags))
        return false;
    send->begun = send->awaits_receiver = true;
    send->peer->engine->counters.budget_rendezvous += vmi_send_is_eager_size(send);
    vmi_peer_count(send->peer, send->flags, VMI_PATH_RENDEZVOUS, send->data.size);
    return true;
}

static bool push_whole(struct vmi_send *send, unsigned flags)
{
    struct vmi_head head = vmi_head_of_envelope(VMI_FRAME_MESSAGE, send->envelope, send->flags);
    enum vmi_sent sent = vmi_flow_send_frame(send->peer, &send->flow, head, send->data.size, flags);
    if (sent != VMI_SENT_NOTHING)
        vmi_peer_count(send->peer, send->flags, vmi_path_of(sent), send->data.size);
    return sent != VMI_SENT_NOTHING;
}

static bool push_begin(struct vmi_send *send, unsigned flags)
{
    bool synchronous = send->flags & VMI_MESSAGE_SYNCHRONOUS;
    if (synchronous)
        await_receiver(send);
    struct vmi_begin_body body = {send->data.size, synchronous ? send->id : 0};
    struct vmi_head head = vmi_head_of_envelope(VMI_FRAME_BEGIN, send->envelope, send->flags);
    enum vmi_sent sent = vmi_link_send(send->peer->link, head, &body, sizeof body,
                                       flags | (body.size ? VMI_SEND_JOINED : 0));
    if (sent == VMI_SENT_NOTHING)
        return false;
    send->begun = true;
    send->awaits_receiver = synchronous;
    bool is_one_frame = send->data.size <= send->peer->body_limit;
    vmi_peer_count(send->peer, send->flags, is_one_frame ? vmi_path_of(sent) : VMI_PATH_EAGER,
                   send->data.size);
    return true;
}

/* Hands the link as much of the first queued send as it takes. True once that is all of it. */
static bool push(struct vmi_send *send, unsigned extra_flags)
{
    struct vmi_peer *peer = send->peer;
    unsigned flags = link_flags(peer, send->flags) | extra_flags;
    if (!send->begun) {
        /* What has been packed once cannot go back to become a rendezvous. */
        if (send->transfer ||
            (!send->flow.refused && (!vmi_send_is_eager_size(send) || peer->over_budget)))
            return push_offer(send, flags) && vmi_rendezvous_follow_offer(send, flags);
        if (!(send->flags & VMI_MESSAGE_SYNCHRONOUS) &&
            send->data.size <= vmi_flow_frame_limit(peer, &send->data))
            return push_whole(send, flags);
        if (!push_begin(send, flags))
            return false;
    }
    if (send->transfer)
        return vmi_rendezvous_follow_offer(send, flags);
    return vmi_flow_send_until(peer, &send->flow, VMI_FRAME_MORE, 0, send->data.size, flags);
}

static void forget(struct vmi_send *send)
{
    if (send->transfer)
        vmi_rendezvous_end(send);
    if (send->id)
        vmi_id_table_remove(&send->peer->engine->sends, send->id);
    free(send->flow.refused);
}

void vmi_send_finish(struct vmi_send *send)
{
    forget(send);
    send->done(send);
}

static void dequeue(struct vmi_send *send)
{
    vmi_list_remove(&send->queue);
    vmi_send_update_direct(send->peer);
}

/* Pushes the queue in order, stopping before `end`. */
static unsigned push_queue(struct vmi_peer *peer, const struct vmi_list *end, unsigned extra_flags)
{
    unsigned count = 0;
    peer->pushing_sends = true;
    while (peer->sends.next != end) {
        struct vmi_send *send = first_send(peer);
        size_t before = send->flow.offset;
        if (!push(send, extra_flags)) {
            count += send->flow.offset != before;
            break;
        }
        count++;
        dequeue(send);
        if (!send->awaits_receiver)
            vmi_send_finish(send);
    }
    peer->pushing_sends = false;
    return count;
}

unsigned vmi_send_push(struct vmi_peer *peer)
{
    return push_queue(peer, &peer->sends, 0);
}

static bool is_eager_isend(const struct vmi_send *send)
{
    unsigned manner = send->flags & (VMI_MESSAGE_NONBLOCKING | VMI_MESSAGE_SYNCHRONOUS);
    return manner == VMI_MESSAGE_NONBLOCKING && vmi_send_is_eager_size(send) &&
           !send->peer->over_budget;
}

/* To keep their order, copying the last send means copying all that are queued before it. */
static bool may_copy(const struct vmi_send *last)
{
    struct vmi_peer *peer = last->peer;
    if (last->data.size > peer->config->eagerisendcopy || peer->pushing_sends)
        return false;
    size_t copied = vmi_link_backlog(peer->link);
    for (struct vmi_list *node = peer->sends.next;
         node != &peer->sends && copied <= COPIED_SENDS_LIMIT; node = node->next) {
        const struct vmi_send *send = VMI_CONTAINER_OF(node, struct vmi_send, queue);
        copied += VMI_MESSAGE_OVERHEAD + (vmi_send_is_eager_size(send) ? send->data.size : 0);
    }
    return copied - last->data.size <= COPIED_SENDS_LIMIT;
}

/* For the send that has just been queued. */
static bool push_at_once(struct vmi_send *send)
{
    struct vmi_peer *peer = send->peer;
    if (first_send(peer) == send && push(send, 0))
        return true;
    if (!is_eager_isend(send))
        return false;
    if (!may_copy(send)) {
        peer->engine->counters.isend_held++;
        return false;
    }
    peer->engine->counters.isend_copied++;
    push_queue(peer, &send->queue, VMI_SEND_KEEP);
    return push(send, VMI_SEND_KEEP);
}

VMI_NOINLINE vmi_status vmi_send_start(struct vmi_peer *peer, struct vmi_send *send)
{
    send->cancelled = send->begun = send->awaits_receiver = false;
    send->id = 0;
    send->peer = peer;
    send->flow = (struct vmi_outflow){.data = send->data};
    send->transfer = NULL;
    vmi_progress_before_send(peer, vmi_send_is_eager_size(send) ? send->data.size : 0);

    vmi_list_append(&peer->sends, &send->queue);
    peer->direct_below = 0;
    if (!push_at_once(send)) {
        vmi_peer_backlog(peer);
        return VMI_PENDING;
    }
    dequeue(send);
    if (send->awaits_receiver)
        return VMI_PENDING;
    forget(send);
    return VMI_OK;
}

void vmi_send_hand_over(struct vmi_send *send)
{
    if (vmi_list_is_empty(&send->queue))
        return;
    push(send, VMI_SEND_KEEP);
    dequeue(send);
}

void vmi_send_cancel(struct vmi_send *send)
{
    if (!send->begun) {
        send->cancelled = true;
        dequeue(send);
        vmi_send_finish(send);
    } else if (send->awaits_receiver) {
        /* The receiver has to see all of a message before it can drop it. */
        vmi_send_hand_over(send);
        vmi_peer_control(send->peer, vmi_head_of(VMI_FRAME_CANCEL, send->id, 0), NULL, 0, 0);
    }
}

struct vmi_send *vmi_send_named(struct vmi_peer *peer, struct vmi_head head)
{
    struct vmi_send *send = vmi_id_table_find(&peer->engine->sends, vmi_head_id(head));
    if (!send || send->peer != peer || !send->awaits_receiver)
        vmi_peer_broke_protocol(peer, "it named a send that does not wait for it");
    return send;
}

void vmi_send_on_release(struct vmi_peer *peer, struct vmi_head head,
                         const uint8_t *body VMI_UNUSED, size_t size VMI_UNUSED)
{
    struct vmi_send *send = vmi_send_named(peer, head);
    send->awaits_receiver = false;
    if (vmi_list_is_empty(&send->queue))
        vmi_send_finish(send);
}

void vmi_send_on_cancelled(struct vmi_peer *peer, struct vmi_head head, const uint8_t *body,
                           size_t size)
{
    vmi_send_named(peer, head)->cancelled = true;
    vmi_send_on_release(peer, head, body, size);
}

void vmi_send_on_throttle(struct vmi_peer *peer, struct vmi_head head,
                          const uint8_t *body VMI_UNUSED, size_t size VMI_UNUSED)
{
    peer->over_budget = vmi_head_value(head) != 0;
    vmi_send_update_direct(peer);
}
