#include "grid/uplink.h"

#include "net/control/connector.h"
#include "net/control/loop.h"
#include "util/base.h"
#include "util/log.h"
#include "util/memory.h"

#include <stdlib.h>

#define FIRST_PAUSE (20 * VMI_MILLISECOND)
#define LONGEST_PAUSE (500 * VMI_MILLISECOND)
enum { GATEWAY_REACH_SECONDS = 3, GATEWAY_ANSWER_SECONDS = 15 };

struct vmi_uplink {
    struct vmi_uplink_setup setup;
    struct vmi_connector connector;
    struct vmi_channel *channel;
    struct event *redial;
    bool connected, ever_connected, closing, has_told_of_delay;
    uint64_t broken_since, pause;
};

struct vmi_call_plan vmi_gateway_call_plan(const struct vmi_relay_address *gateway,
                                           const struct vmi_writer *request)
{
    return (struct vmi_call_plan){
        .addresses = gateway->addresses,
        .reach_nanoseconds = GATEWAY_REACH_SECONDS * VMI_SECOND,
        .pass = &gateway->pass,
        .request = vmi_reader_of(request->bytes, request->size),
        .answer_nanoseconds = GATEWAY_ANSWER_SECONDS * VMI_SECOND,
    };
}

static void give_up(const struct vmi_uplink *uplink, vmi_status status, const char *cause)
{
    const struct vmi_uplink_setup *setup = &uplink->setup;
    struct vmi_ip_address_text where = vmi_host_port_text(&setup->host_port);
    struct vmi_error reason;
    if (status == VMI_REFUSED)
        vmi_error_set(&reason,
                      "%s at %s does not accept our secret. Copy its secret file to this site, "
                      "or name the right one with -grid-secret.",
                      setup->title, where.text);
    else if (uplink->ever_connected && setup->patience == 0)
        vmi_error_set(&reason, "lost %s at %s: %s", setup->title, where.text, cause);
    else if (uplink->ever_connected)
        vmi_error_set(&reason, "lost %s at %s, and it did not come back within -link-timeout: %s",
                      setup->title, where.text, cause);
    else if (status == VMI_INVALID)
        vmi_error_set(&reason, "cannot use %s at %s: %s", setup->title, where.text, cause);
    else
        vmi_error_set(&reason, "cannot reach %s at %s (%s). Is %s running there?", setup->title,
                      where.text, cause, setup->protocol->name);
    setup->ended(setup->context, reason.text);
}

static void broken(void *context, vmi_status status, const char *cause)
{
    struct vmi_uplink *uplink = context;
    const struct vmi_uplink_setup *setup = &uplink->setup;
    if (uplink->connected && !uplink->closing) {
        vmi_log(VMI_LOG_WARNING, "lost %s (%s); dialing it again", setup->title, cause);
        uplink->broken_since = vmi_clock_now();
    }
    uplink->connected = false;
    bool hopeless = status == VMI_REFUSED || status == VMI_INVALID || status == VMI_NOT_FOUND;
    uint64_t patience = uplink->ever_connected ? setup->patience : VMI_STARTUP_PATIENCE;
    uint64_t waited = vmi_clock_now() - uplink->broken_since;
    if (setup->is_awaited && !uplink->ever_connected && waited >= patience) {
        if (!uplink->has_told_of_delay)
            vmi_log(VMI_LOG_ALWAYS, "cannot reach %s yet (%s); trying until -link-timeout",
                    setup->title, cause);
        uplink->has_told_of_delay = true;
        patience = setup->patience;
    }
    if (uplink->closing) {
        setup->ended(setup->context, NULL);
    } else if ((hopeless && !uplink->ever_connected) || setup->descriptor || waited >= patience) {
        give_up(uplink, status, cause);
    } else {
        vmi_event_after(uplink->redial, uplink->pause);
        uplink->pause = VMI_MIN(2 * uplink->pause, LONGEST_PAUSE);
    }
}

static void ready(void *context)
{
    struct vmi_uplink *uplink = context;
    uplink->connected = uplink->ever_connected = true;
    uplink->setup.connected(uplink->setup.context);
}

static void take_message(void *context, uint16_t type, struct vmi_reader *body)
{
    struct vmi_uplink *uplink = context;
    uplink->setup.message(uplink->setup.context, type, body);
}

static struct vmi_channel_handlers handlers_of(struct vmi_uplink *uplink)
{
    return (struct vmi_channel_handlers){uplink, take_message, broken, .ready = ready};
}

static void tunnelled(void *context, int descriptor, const char *failure)
{
    struct vmi_uplink *uplink = context;
    const struct vmi_uplink_setup *setup = &uplink->setup;
    struct vmi_channel_handlers handlers = handlers_of(uplink);
    if (descriptor < 0)
        broken(uplink, VMI_FAILED, failure);
    else
        uplink->channel =
            vmi_channel_connect(setup->base, descriptor, setup->secret, setup->protocol, &handlers);
}

static void dial(struct vmi_uplink *uplink)
{
    const struct vmi_uplink_setup *setup = &uplink->setup;
    struct vmi_channel_handlers handlers = handlers_of(uplink);
    vmi_channel_free(uplink->channel);
    uplink->channel = NULL;
    if (setup->descriptor) {
        uplink->channel = vmi_channel_open(setup->base, *setup->descriptor, *setup->descriptor,
                                           setup->protocol, &handlers);
    } else if (setup->gateway) {
        struct vmi_writer request = {0};
        vmi_write_u8(&request, VMI_RELAY_CRM);
        struct vmi_call_plan plan = vmi_gateway_call_plan(setup->gateway, &request);
        vmi_connector_start(&uplink->connector, setup->base, &plan, tunnelled, uplink);
        vmi_writer_free(&request);
    } else {
        uplink->channel = vmi_channel_dial(setup->base, &setup->host_port, setup->secret,
                                           setup->protocol, &handlers);
    }
}
VMI_EVENT_CALLBACK(dial)

struct vmi_uplink *vmi_uplink_start(const struct vmi_uplink_setup *setup)
{
    struct vmi_uplink *uplink = vmi_allocate_zeroed(1, sizeof *uplink);
    uplink->setup = *setup;
    uplink->broken_since = vmi_clock_now();
    uplink->pause = FIRST_PAUSE;
    uplink->redial = vmi_event_new(setup->base, -1, 0, dial_event, uplink);
    dial(uplink);
    return uplink;
}

void vmi_uplink_send(struct vmi_uplink *uplink, uint16_t type, struct vmi_writer *body)
{
    if (uplink->connected)
        vmi_channel_send(uplink->channel, type, body->bytes, body->size);
    vmi_writer_free(body);
}

void vmi_uplink_persist(struct vmi_uplink *uplink)
{
    uplink->setup.patience = UINT64_MAX;
}

bool vmi_uplink_address(const struct vmi_uplink *uplink, struct vmi_ip_address *address)
{
    socklen_t size = sizeof *address;
    return uplink->connected && !uplink->setup.descriptor &&
           getpeername(vmi_channel_descriptor(uplink->channel), &address->any, &size) == 0;
}

bool vmi_uplink_close(struct vmi_uplink *uplink)
{
    uplink->closing = true;
    event_del(uplink->redial);
    vmi_connector_cancel(&uplink->connector);
    if (uplink->connected) {
        vmi_channel_finish(uplink->channel);
    } else {
        vmi_channel_free(uplink->channel);
        uplink->channel = NULL;
    }
    return uplink->connected;
}

void vmi_uplink_free(struct vmi_uplink *uplink)
{
    if (!uplink)
        return;
    vmi_connector_cancel(&uplink->connector);
    vmi_channel_free(uplink->channel);
    vmi_event_free(&uplink->redial);
    free(uplink);
}
