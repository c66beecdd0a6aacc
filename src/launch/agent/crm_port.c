/* To the site's gateway, the agent is the CRM. It passes each connection on to the front: by a
 * connection of its own where it can dial that, and else through the tunnel. */
#include "launch/agent/agent.h"

#include "grid/messages.h"
#include "grid/splice.h"
#include "launch/hosts.h"
#include "net/control/connector.h"
#include "net/control/loop.h"
#include "net/socket.h"
#include "util/memory.h"

#include <stdlib.h>

enum { PROBE_MILLISECONDS = 1000, PROOF_MILLISECONDS = 2000, REACH_SECONDS = 2, PAUSE_SECONDS = 1 };

struct caller {
    int descriptor;
    struct vmi_connector connector;
};

static struct vmi_splices splices;
static struct event *callers_wait;
static struct vmi_channel *probe;
static struct vmi_ip_addresses direct; /* empty while we take the tunnel */

static void pass_on(void *context, int descriptor, VMI_UNUSED const char *failure)
{
    struct caller *caller = context;
    if (descriptor >= 0) {
        vmi_splice(&splices, (struct vmi_splice_end){caller->descriptor, .inside = true},
                   (struct vmi_splice_end){descriptor, .inside = false});
    } else {
        direct.count = 0;
        vmi_tunnel_open(agent->tunnel, VMI_AGENT_CRM, caller->descriptor);
    }
    free(caller);
}

static void accept_again(void)
{
    event_add(callers_wait, NULL);
}

static void on_caller(int listener, VMI_UNUSED short events, VMI_UNUSED void *context)
{
    int descriptor = -1;
    vmi_status status = vmi_socket_accept(listener, &descriptor, NULL);
    if (status == VMI_FAILED) {
        event_del(callers_wait);
        vmi_after(agent->base, PAUSE_SECONDS * UINT64_C(1000), accept_again);
    }
    if (status != VMI_OK)
        return;
    struct caller *caller =
        vmi_duplicate(&(struct caller){.descriptor = descriptor}, sizeof *caller);
    struct vmi_call_plan plan = {direct, .reach_nanoseconds = REACH_SECONDS * VMI_SECOND};
    if (direct.count > 0)
        vmi_connector_start(&caller->connector, agent->base, &plan, pass_on, caller);
    else
        pass_on(caller, -1, NULL);
}

vmi_status crm_port_open(struct vmi_agent_contact *contact, struct vmi_error *error)
{
    const struct vmi_agent_setup *setup = &agent->setup;
    struct vmi_listen_rules rules = {setup->iface, setup->port_low, setup->port_high,
                                     .loopback_only = !setup->serves_other_hosts};
    struct vmi_listener listener;
    if (vmi_listen_where_possible(&rules, &listener, error) != VMI_OK)
        return VMI_FAILED;
    const struct vmi_ip_address *first = &listener.addresses.items[0];
    contact->crm_here = contact->crm_elsewhere = vmi_text_copy(vmi_ip_address_text(first).text);
    if (!*setup->iface)
        contact->crm_elsewhere =
            vmi_text_format("%s:%u", vmi_host_own_name(), vmi_ip_address_port(first));
    vmi_splices_init(&splices, agent->base, true);
    callers_wait = vmi_on_readable(agent->base, listener.descriptor, on_caller, NULL);
    return VMI_OK;
}

static void end_probe(void)
{
    static bool has_ended;
    if (has_ended)
        return;
    has_ended = true;
    vmi_channel_free(probe);
    struct vmi_writer body = {0};
    vmi_write_u8(&body, direct.count > 0);
    vmi_tunnel_send(agent->tunnel, VMI_AGENT_ROUTE, &body);
}

static void on_proven(VMI_UNUSED void *context)
{
    socklen_t size = sizeof direct.items[0];
    direct.count = getpeername(vmi_channel_descriptor(probe), &direct.items[0].any, &size) == 0;
    end_probe();
}

static void on_refused(VMI_UNUSED void *context, VMI_UNUSED vmi_status status,
                       VMI_UNUSED const char *reason)
{
    end_probe();
}

static void on_reached(VMI_UNUSED void *context, int descriptor, VMI_UNUSED const char *failure)
{
    if (descriptor < 0) {
        end_probe();
        return;
    }
    /* Any host may have the address that the front has behind its NAT. */
    const struct vmi_channel_handlers handlers = {.closed = on_refused, .ready = on_proven};
    probe = vmi_channel_connect(agent->base, descriptor, &agent->setup.secret, &vmi_crm_protocol,
                                &handlers);
    vmi_after(agent->base, PROOF_MILLISECONDS, end_probe);
}

void crm_port_probe(void)
{
    static struct vmi_connector connector;
    struct vmi_call_plan plan = {agent->setup.crm,
                                 .reach_nanoseconds = PROBE_MILLISECONDS * VMI_MILLISECOND};
    vmi_ip_addresses_drop_own(&plan.addresses);
    if (plan.addresses.count > 0)
        vmi_connector_start(&connector, agent->base, &plan, on_reached, NULL);
    else
        end_probe();
}
