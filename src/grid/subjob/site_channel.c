/*   state    event                                 next
 *   IDLE     the route is known                    CALLING
 *   CALLING  met the other, and proved the key     OPEN
 *   OPEN     a break, or a short silence           CALLING
 *   any      a long silence, or an orderly close   ENDED
 *
 * Silence is counted in ticks and not by the clock, so that time in which this process was stopped
 * or starved is not held against the other. */
#include "grid/subjob/site_channel.h"

#include "grid/messages.h"
#include "grid/uplink.h"
#include "net/control/connector.h"
#include "net/control/loop.h"
#include "net/control/numbered.h"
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

struct vmi_site_channel {
    const struct vmi_site_channel_setup *setup;
    uint32_t site;
    enum state state;
    struct vmi_secret secret;
    struct vmi_secrets secrets; /* of that one */
    struct vmi_connector connector;
    struct vmi_channel *channel;
    struct event *tick, *redial;
    struct vmi_numbered numbered;
    uint64_t last_heard, silent_ticks, attempt_ticks, patience_ticks, suspicion_ticks;
    bool ever_met, closing;
    struct vmi_error trouble;
};

static void hang_up(struct vmi_site_channel *sibling)
{
    vmi_connector_cancel(&sibling->connector);
    vmi_channel_reset(sibling->channel);
    sibling->channel = sibling->numbered.carrier = NULL;
}

static void end(struct vmi_site_channel *sibling, const char *loss)
{
    hang_up(sibling);
    sibling->state = ENDED;
    event_del(sibling->tick);
    event_del(sibling->redial);
    sibling->setup->ended(sibling->setup->context, sibling->site, sibling->closing ? NULL : loss);
}

static void start_over(struct vmi_site_channel *sibling, const char *trouble)
{
    if (sibling->state == OPEN && !sibling->closing)
        vmi_log(VMI_LOG_WARNING, "the channel to site \"%s\" broke (%s); re-opening it",
                sibling->setup->roster->site_names[sibling->site], trouble);
    vmi_error_set(&sibling->trouble, "%s", trouble);
    if (sibling->closing && vmi_numbered_all_arrived(&sibling->numbered)) {
        end(sibling, NULL);
        return;
    }
    hang_up(sibling);
    vmi_event_after(sibling->redial, sibling->state == OPEN ? 0 : REDIAL_PAUSE);
    sibling->state = CALLING;
}

static void broken(void *context, vmi_status status, const char *reason)
{
    struct vmi_site_channel *sibling = context;
    bool orderly = status == VMI_CLOSED && sibling->state == OPEN;
    if (orderly && sibling->closing) {
        end(sibling, NULL);
        return;
    }
    if (orderly) {
        sibling->silent_ticks = 0;
        vmi_site_channel_suspect(sibling);
    }
    start_over(sibling, reason);
}

static void take_frame(void *context, uint16_t type, struct vmi_reader *body)
{
    struct vmi_site_channel *sibling = context;
    vmi_status status = vmi_numbered_take(&sibling->numbered, &type, body);
    if (status == VMI_INVALID)
        end(sibling, "it sent a malformed message");
    else if (status == VMI_OK)
        sibling->setup->message(sibling->setup->context, sibling->site, type, body);
}

static void opened(void *context)
{
    struct vmi_site_channel *sibling = context;
    sibling->state = OPEN;
    sibling->silent_ticks = 0;
    vmi_numbered_resume(&sibling->numbered, sibling->channel);
    if (sibling->closing)
        vmi_channel_finish(sibling->channel);
    if (!sibling->ever_met) {
        sibling->ever_met = true;
        sibling->setup->met(sibling->setup->context, sibling->site);
    }
}

static void shake_hands(void *context, int descriptor, const char *failure)
{
    struct vmi_site_channel *sibling = context;
    struct event_base *base = sibling->setup->base;
    struct vmi_channel_handlers handlers = {sibling, take_frame, broken, .ready = opened};
    sibling->attempt_ticks = 0;
    if (descriptor < 0)
        start_over(sibling, failure);
    else if (sibling->setup->own_site < sibling->site)
        sibling->channel =
            vmi_channel_connect(base, descriptor, &sibling->secret, &vmi_site_protocol, &handlers);
    else
        sibling->channel =
            vmi_channel_accept(base, descriptor, &sibling->secrets, &vmi_site_protocol, &handlers);
}

static void call(struct vmi_site_channel *sibling)
{
    struct vmi_writer request = {0};
    vmi_write_u8(&request, VMI_RELAY_PEER);
    vmi_write_u32(&request, sibling->site);
    vmi_write_u64(&request, sibling->patience_ticks * TICK);
    struct vmi_call_plan plan = vmi_gateway_call_plan(sibling->setup->gateway, &request);
    sibling->attempt_ticks = 0;
    vmi_connector_start(&sibling->connector, sibling->setup->base, &plan, shake_hands, sibling);
    vmi_writer_free(&request);
}
VMI_EVENT_CALLBACK(call)

static void declare_silent(struct vmi_site_channel *sibling)
{
    struct vmi_error loss;
    vmi_error_set(&loss, "%s within -link-timeout, %llu s (%s)",
                  sibling->ever_met ? "nothing was heard from it" : "no route to it was found",
                  (unsigned long long) sibling->setup->link_timeout, sibling->trouble.text);
    end(sibling, loss.text);
}

static void tick(struct vmi_site_channel *sibling)
{
    vmi_event_after(sibling->tick, TICK);
    sibling->silent_ticks++;
    if (sibling->state == OPEN && vmi_channel_last_heard(sibling->channel) != sibling->last_heard) {
        sibling->last_heard = vmi_channel_last_heard(sibling->channel);
        sibling->silent_ticks = 0;
    }
    bool suspected = sibling->suspicion_ticks > 0;
    sibling->suspicion_ticks -= suspected;
    if (suspected && sibling->silent_ticks >= SUSPECT_TICKS)
        end(sibling, "its mpirun has gone");
    else if (sibling->silent_ticks >= sibling->setup->link_timeout * TICKS_PER_SECOND + GRACE_TICKS)
        declare_silent(sibling);
    else if (sibling->state == OPEN && sibling->silent_ticks < sibling->patience_ticks)
        vmi_numbered_send_receipt(&sibling->numbered);
    else if (sibling->state == OPEN ||
             (sibling->state == CALLING && ++sibling->attempt_ticks > sibling->patience_ticks + 1))
        start_over(sibling, "no answer");
}
VMI_EVENT_CALLBACK(tick)

struct vmi_site_channel *vmi_site_channel_create(const struct vmi_site_channel_setup *setup,
                                                 uint32_t site)
{
    struct vmi_site_channel *sibling = vmi_allocate_zeroed(1, sizeof *sibling);
    sibling->setup = setup;
    sibling->site = site;
    sibling->patience_ticks =
        VMI_MIN(setup->link_timeout * TICKS_PER_SECOND / 8, (uint64_t) LONGEST_PATIENCE_TICKS);
    sibling->patience_ticks = VMI_MAX(sibling->patience_ticks, (uint64_t) SHORTEST_PATIENCE_TICKS);
    vmi_error_set(&sibling->trouble, "the CRM has not said where the sites meet");
    struct vmi_writer pair = {0};
    vmi_write_u32(&pair, VMI_MIN(site, setup->own_site));
    vmi_write_u32(&pair, VMI_MAX(site, setup->own_site));
    vmi_key_derive(setup->roster->key, "pair of sites", pair.bytes, pair.size, sibling->secret.key);
    memcpy(sibling->secret.id, pair.bytes, pair.size);
    vmi_writer_free(&pair);
    sibling->secrets = (struct vmi_secrets){&sibling->secret, 1};
    vmi_numbered_init(&sibling->numbered);
    sibling->redial = vmi_event_new(setup->base, -1, 0, call_event, sibling);
    sibling->tick = vmi_event_new(setup->base, -1, 0, tick_event, sibling);
    vmi_event_after(sibling->tick, TICK);
    return sibling;
}

void vmi_site_channel_connect(struct vmi_site_channel *sibling)
{
    if (sibling->state != IDLE)
        return;
    sibling->state = CALLING;
    call(sibling);
}

void vmi_site_channel_send(struct vmi_site_channel *sibling, uint16_t type, const void *body,
                           size_t size)
{
    if (sibling->state != ENDED && !sibling->closing)
        vmi_numbered_send(&sibling->numbered, type, body, size);
}

void vmi_site_channel_suspect(struct vmi_site_channel *sibling)
{
    sibling->suspicion_ticks = SUSPICION_LASTS_TICKS;
}

void vmi_site_channel_close(struct vmi_site_channel *sibling)
{
    sibling->closing = true;
    if (sibling->state == OPEN)
        vmi_channel_finish(sibling->channel);
}

void vmi_site_channel_free(struct vmi_site_channel *sibling)
{
    if (!sibling)
        return;
    vmi_connector_cancel(&sibling->connector);
    vmi_channel_free(sibling->channel);
    vmi_event_free(&sibling->tick);
    vmi_event_free(&sibling->redial);
    vmi_numbered_free(&sibling->numbered);
    free(sibling);
}
