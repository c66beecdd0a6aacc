/*   state    event                                 next
 *   IDLE     the route is known                    CALLING
 *   CALLING  met the other, and proved the key     OPEN
 *   OPEN     a break, or a short silence           CALLING
 *   any      a long silence, or an orderly close   ENDED
 *
 * Silence is counted in ticks and not by the clock, so that time in which this process was stopped
 * or starved is not held against the other. */
#include "grid/peer.h"

#include "grid/messages.h"
#include "grid/uplink.h"
#include "net/connector.h"
#include "net/loop.h"
#include "util/list.h"
#include "util/log.h"
#include "util/memory.h"

#include <stdlib.h>
#include <string.h>

enum {
    TICKS_PER_SECOND = 2,
    /* The silence after which a connection is given up for a new one. */
    SHORTEST_PATIENCE_TICKS = 3,
    LONGEST_PATIENCE_TICKS = 10,
    /* Beyond -link-timeout: a link that came back at its last moment still has to be redialed. */
    GRACE_TICKS = 5,
    SUSPECT_TICKS = 4,
    SUSPICION_LASTS_TICKS = 10,
};
#define TICK (VMI_SECOND / TICKS_PER_SECOND)
#define REDIAL_PAUSE (50 * VMI_MILLISECOND)

enum state { IDLE, CALLING, OPEN, ENDED };
enum frame {
    NUMBERED = 1, /* number, type, body */
    RECEIPT,      /* how many have arrived; also the heartbeat */
};

struct kept {
    struct vmi_list node;
    uint64_t number;
    struct vmi_writer frame;
};

struct vmi_peer {
    const struct vmi_peer_setup *setup;
    uint32_t site;
    enum state state;
    struct vmi_secret secret;
    struct vmi_secrets secrets; /* of that one */
    struct vmi_connector connector;
    struct vmi_channel *channel;
    struct event *tick, *redial;
    struct vmi_list kept;
    uint64_t sent, received;
    uint64_t last_heard, silent_ticks, attempt_ticks, patience_ticks, suspicion_ticks;
    bool ever_met, closing;
    struct vmi_error trouble;
};

static void hang_up(struct vmi_peer *peer)
{
    vmi_connector_cancel(&peer->connector);
    vmi_channel_reset(peer->channel);
    peer->channel = NULL;
}

static void end(struct vmi_peer *peer, const char *loss)
{
    hang_up(peer);
    peer->state = ENDED;
    event_del(peer->tick);
    event_del(peer->redial);
    peer->setup->ended(peer->setup->context, peer->site, peer->closing ? NULL : loss);
}

static void start_over(struct vmi_peer *peer, const char *trouble)
{
    if (peer->state == OPEN && !peer->closing)
        vmi_log(VMI_LOG_WARNING, "the channel to site \"%s\" broke (%s); re-opening it",
                peer->setup->roster->site_names[peer->site], trouble);
    vmi_error_set(&peer->trouble, "%s", trouble);
    if (peer->closing && vmi_list_is_empty(&peer->kept)) {
        end(peer, NULL);
        return;
    }
    hang_up(peer);
    vmi_event_after(peer->redial, peer->state == OPEN ? 0 : REDIAL_PAUSE);
    peer->state = CALLING;
}

static void broken(void *context, vmi_status status, const char *reason)
{
    struct vmi_peer *peer = context;
    bool orderly = status == VMI_CLOSED && peer->state == OPEN;
    if (orderly && peer->closing) {
        end(peer, NULL);
        return;
    }
    if (orderly) {
        peer->silent_ticks = 0;
        vmi_peer_suspect(peer);
    }
    start_over(peer, reason);
}

static void send_receipt(const struct vmi_peer *peer)
{
    struct vmi_writer receipt = {0};
    vmi_write_u64(&receipt, peer->received);
    vmi_channel_send_writer(peer->channel, RECEIPT, &receipt);
}

static void forget_kept(struct vmi_peer *peer, uint64_t arrived)
{
    vmi_list_for_each (node, &peer->kept) {
        struct kept *kept = VMI_CONTAINER_OF(node, struct kept, node);
        if (kept->number >= arrived)
            break;
        vmi_list_remove(node);
        vmi_writer_free(&kept->frame);
        free(kept);
    }
}

static void take_frame(void *context, uint16_t frame, struct vmi_reader *body)
{
    struct vmi_peer *peer = context;
    const struct vmi_peer_setup *setup = peer->setup;
    uint64_t number = vmi_read_u64(body);
    uint16_t type = frame == NUMBERED ? vmi_read_u16(body) : 0;
    if (body->failed || number > (frame == NUMBERED ? peer->received : peer->sent)) {
        end(peer, "it sent a malformed message");
    } else if (frame != NUMBERED) {
        forget_kept(peer, number);
    } else if (number == peer->received) {
        peer->received++;
        send_receipt(peer);
        setup->message(setup->context, peer->site, type, body);
    }
}

static void opened(void *context)
{
    struct vmi_peer *peer = context;
    peer->state = OPEN;
    peer->silent_ticks = 0;
    send_receipt(peer);
    vmi_list_for_each (node, &peer->kept) {
        const struct vmi_writer *frame = &VMI_CONTAINER_OF(node, struct kept, node)->frame;
        vmi_channel_send(peer->channel, NUMBERED, frame->bytes, frame->size);
    }
    if (peer->closing)
        vmi_channel_finish(peer->channel);
    if (!peer->ever_met) {
        peer->ever_met = true;
        peer->setup->met(peer->setup->context, peer->site);
    }
}

static void shake_hands(void *context, int descriptor, const char *failure)
{
    struct vmi_peer *peer = context;
    struct event_base *base = peer->setup->base;
    struct vmi_channel_handlers handlers = {peer, take_frame, broken, .ready = opened};
    peer->attempt_ticks = 0;
    if (descriptor < 0)
        start_over(peer, failure);
    else if (peer->setup->own_site < peer->site)
        peer->channel =
            vmi_channel_connect(base, descriptor, &peer->secret, &vmi_peer_protocol, &handlers);
    else
        peer->channel =
            vmi_channel_accept(base, descriptor, &peer->secrets, &vmi_peer_protocol, &handlers);
}

static void call(struct vmi_peer *peer)
{
    struct vmi_writer request = {0};
    vmi_write_u8(&request, VMI_RELAY_PEER);
    vmi_write_u32(&request, peer->site);
    vmi_write_u64(&request, peer->patience_ticks * TICK);
    struct vmi_call_plan plan = vmi_gateway_call_plan(peer->setup->gateway, &request);
    peer->attempt_ticks = 0;
    vmi_connector_start(&peer->connector, peer->setup->base, &plan, shake_hands, peer);
    vmi_writer_free(&request);
}
VMI_EVENT_CALLBACK(call)

static void declare_silent(struct vmi_peer *peer)
{
    struct vmi_error loss;
    vmi_error_set(&loss, "%s within -link-timeout, %llu s (%s)",
                  peer->ever_met ? "nothing was heard from it" : "no route to it was found",
                  (unsigned long long) peer->setup->link_timeout, peer->trouble.text);
    end(peer, loss.text);
}

static void tick(struct vmi_peer *peer)
{
    vmi_event_after(peer->tick, TICK);
    peer->silent_ticks++;
    if (peer->state == OPEN && vmi_channel_last_heard(peer->channel) != peer->last_heard) {
        peer->last_heard = vmi_channel_last_heard(peer->channel);
        peer->silent_ticks = 0;
    }
    bool suspected = peer->suspicion_ticks > 0;
    peer->suspicion_ticks -= suspected;
    if (suspected && peer->silent_ticks >= SUSPECT_TICKS)
        end(peer, "its mpirun has gone");
    else if (peer->silent_ticks >= peer->setup->link_timeout * TICKS_PER_SECOND + GRACE_TICKS)
        declare_silent(peer);
    else if (peer->state == OPEN && peer->silent_ticks < peer->patience_ticks)
        send_receipt(peer);
    else if (peer->state == OPEN ||
             (peer->state == CALLING && ++peer->attempt_ticks > peer->patience_ticks + 1))
        start_over(peer, "no answer");
}
VMI_EVENT_CALLBACK(tick)

struct vmi_peer *vmi_peer_create(const struct vmi_peer_setup *setup, uint32_t site)
{
    struct vmi_peer *peer = vmi_allocate_zeroed(1, sizeof *peer);
    peer->setup = setup;
    peer->site = site;
    peer->patience_ticks =
        VMI_MIN(setup->link_timeout * TICKS_PER_SECOND / 8, (uint64_t) LONGEST_PATIENCE_TICKS);
    peer->patience_ticks = VMI_MAX(peer->patience_ticks, (uint64_t) SHORTEST_PATIENCE_TICKS);
    vmi_error_set(&peer->trouble, "the CRM has not said where the sites meet");
    struct vmi_writer pair = {0};
    vmi_write_u32(&pair, VMI_MIN(site, setup->own_site));
    vmi_write_u32(&pair, VMI_MAX(site, setup->own_site));
    vmi_key_derive(setup->roster->key, "pair of sites", pair.bytes, pair.size, peer->secret.key);
    memcpy(peer->secret.id, pair.bytes, pair.size);
    vmi_writer_free(&pair);
    peer->secrets = (struct vmi_secrets){&peer->secret, 1};
    vmi_list_init(&peer->kept);
    peer->redial = vmi_event_new(setup->base, -1, 0, call_event, peer);
    peer->tick = vmi_event_new(setup->base, -1, 0, tick_event, peer);
    vmi_event_after(peer->tick, TICK);
    return peer;
}

void vmi_peer_connect(struct vmi_peer *peer)
{
    if (peer->state != IDLE)
        return;
    peer->state = CALLING;
    call(peer);
}

void vmi_peer_send(struct vmi_peer *peer, uint16_t type, const void *body, size_t size)
{
    if (peer->state == ENDED || peer->closing)
        return;
    struct kept *kept = vmi_allocate_zeroed(1, sizeof *kept);
    kept->number = peer->sent++;
    vmi_write_u64(&kept->frame, kept->number);
    vmi_write_u16(&kept->frame, type);
    vmi_write_raw(&kept->frame, body, size);
    vmi_list_append(&peer->kept, &kept->node);
    if (peer->state == OPEN)
        vmi_channel_send(peer->channel, NUMBERED, kept->frame.bytes, kept->frame.size);
}

void vmi_peer_suspect(struct vmi_peer *peer)
{
    peer->suspicion_ticks = SUSPICION_LASTS_TICKS;
}

void vmi_peer_close(struct vmi_peer *peer)
{
    peer->closing = true;
    if (peer->state == OPEN)
        vmi_channel_finish(peer->channel);
}

void vmi_peer_free(struct vmi_peer *peer)
{
    if (!peer)
        return;
    vmi_connector_cancel(&peer->connector);
    vmi_channel_free(peer->channel);
    vmi_event_free(&peer->tick);
    vmi_event_free(&peer->redial);
    forget_kept(peer, peer->sent);
    free(peer);
}
