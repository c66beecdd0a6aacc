/* A new login starts a new agent, perhaps on another of the site's login nodes. This one only
 * leads to the first. The windows of the tunnel bound what it holds. */
#include "launch/agent/agent.h"

#include "launch/hosts.h"
#include "util/base.h"
#include "util/log.h"

#include <errno.h>
#include <string.h>
#include <unistd.h>

static struct vmi_channel *login, *first_agent;
static bool is_open, is_same_host;

static void pass_to_first(VMI_UNUSED void *context, uint16_t type, struct vmi_reader *body)
{
    vmi_channel_send(first_agent, type, body->bytes, body->size);
    if (type == 0)
        vmi_channel_finish(first_agent); /* a farewell, which has no end of its own */
}

static void pass_to_login(VMI_UNUSED void *context, uint16_t type, struct vmi_reader *body)
{
    is_open = true;
    vmi_channel_send(login, type, body->bytes, body->size);
}

static void on_login_closed(VMI_UNUSED void *context, VMI_UNUSED vmi_status status,
                            VMI_UNUSED const char *reason)
{
    vmi_channel_finish(first_agent);
}

static void on_first_closed(VMI_UNUSED void *context, VMI_UNUSED vmi_status status,
                            const char *reason)
{
    /* The front knows the first of these, and then gives up. */
    if (!is_open && is_same_host && strstr(reason, strerror(ECONNREFUSED)))
        vmi_fatal("the job's agent has ended");
    if (!is_open)
        vmi_fatal("cannot reach the job's agent from this login: %s", reason);
    _exit(0);
}

void handover_start(struct vmi_channel *channel, struct vmi_reader *resume)
{
    struct vmi_secret secret;
    struct vmi_ip_addresses addresses;
    vmi_read_raw(resume, &secret, sizeof secret);
    vmi_ip_addresses_read(resume, &addresses);
    is_same_host = strcmp(vmi_read_text(resume), vmi_host_own_name()) == 0;
    login = channel;
    vmi_channel_set_handlers(
        login, &(struct vmi_channel_handlers){.message = pass_to_first, .closed = on_login_closed});
    first_agent = vmi_agent_call(
        agent->base, &addresses, &secret,
        &(struct vmi_channel_handlers){.message = pass_to_login, .closed = on_first_closed});
    vmi_channel_send(first_agent, VMI_AGENT_RESUME, NULL, 0);
}
