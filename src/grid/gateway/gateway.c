#include "grid/gateway/gateway.h"

#include "grid/gateway/lease.h"
#include "net/control/server.h"
#include "util/clock.h"
#include "util/log.h"
#include "util/memory.h"

#include <stdlib.h>

enum { LEASE_LIMIT = 1024, SMALLEST_CARD = sizeof(uint64_t) + VMI_KEY_SIZE };

/* A site that is slower to accept is met some other way. One that has accepted may be busy. */
#define PROBE_TIME (900 * VMI_MILLISECOND)
#define PROBE_PROOF_TIME (1800 * VMI_MILLISECOND)

struct vmi_gateway {
    struct event_base *base;
    struct vmi_server *server;
    struct vmi_switchboard switchboard;
    struct vmi_splices splices;
    struct vmi_ip_addresses inside, outside;
    struct vmi_list leases;
    size_t lease_count;
};

/* Connections that are already spliced stay, so an mpirun may come back without harm to them. */
static void end_lease(struct vmi_lease *lease)
{
    vmi_pending_relays_cancel(lease);
    vmi_meeting_place_close(&lease->place);
    vmi_switchboard_remove(&lease->gateway->switchboard, &lease->account);
    vmi_lookup_cancel(&lease->crm_lookup);
    for (uint32_t site = 0; site < lease->site_count; site++)
        vmi_connector_cancel(&lease->sites[site].probe);
    vmi_channel_free(lease->channel);
    vmi_list_remove(&lease->node);
    lease->gateway->lease_count--;
    free(lease->sites);
    free(lease);
}

static void refuse(const struct vmi_lease *lease, const char *reason)
{
    struct vmi_writer body = {0};
    vmi_write_text(&body, reason);
    vmi_channel_send_writer(lease->channel, VMI_GATEWAY_REFUSED, &body);
    vmi_channel_finish(lease->channel);
}

static void found_crm(void *context, const struct vmi_ip_addresses *addresses, const char *failure)
{
    struct vmi_lease *lease = context;
    struct vmi_gateway *gateway = lease->gateway;
    if (!addresses) {
        refuse(lease, failure);
        return;
    }
    lease->crm.addresses = *addresses;
    const struct vmi_relay_account *earlier =
        vmi_switchboard_find(&gateway->switchboard, lease->account.pass.id);
    if (earlier && vmi_key_equal(earlier->pass.key, lease->account.pass.key))
        end_lease(earlier->context);
    if (!vmi_switchboard_add(&gateway->switchboard, &lease->account)) {
        refuse(lease, "another job has the same pass at the gateway");
        return;
    }
    struct vmi_writer body = {0};
    vmi_ip_addresses_write(&body, &gateway->inside);
    vmi_ip_addresses_write(&body, &gateway->outside);
    vmi_channel_send_writer(lease->channel, VMI_GATEWAY_OPENED, &body);
}

static bool open_lease(struct vmi_lease *lease, struct vmi_reader *body)
{
    struct vmi_host_port crm;
    vmi_relay_pass_read(body, &lease->account.pass);
    const char *crm_text = vmi_read_text(body);
    if (body->failed || vmi_host_port_parse(crm_text, VMI_CRM_PORT, &crm, NULL) != VMI_OK)
        return false;
    lease->opened = true;
    if (lease->gateway->lease_count > LEASE_LIMIT)
        refuse(lease, "the gateway already serves its limit of 1024 jobs");
    else
        vmi_lookup_start(&lease->crm_lookup, lease->base, &crm, found_crm, lease);
    return true;
}

static void probed(void *context, int descriptor, const char *failure)
{
    struct vmi_lease_site *site = context;
    struct vmi_writer body = {0};
    vmi_write_u32(&body, (uint32_t) (site - site->lease->sites));
    vmi_write_text(&body, descriptor < 0 ? failure : "");
    vmi_channel_send_writer(site->lease->channel, VMI_GATEWAY_PROBED, &body);
    if (descriptor >= 0)
        vmi_party_dismiss((struct vmi_party){.end.descriptor = descriptor}, NULL);
}

static bool take_sites(struct vmi_lease *lease, struct vmi_reader *body)
{
    lease->own_site = vmi_read_u32(body);
    vmi_relay_pass_read(body, &lease->crm.pass);
    uint32_t count = vmi_read_count(body, SMALLEST_CARD);
    if (lease->sites || count > VMI_GRID_SITE_LIMIT || lease->own_site >= count)
        return false;
    lease->site_count = count;
    lease->sites = vmi_allocate_zeroed(count, sizeof *lease->sites);
    for (uint32_t index = 0; index < count; index++) {
        struct vmi_lease_site *site = &lease->sites[index];
        site->lease = lease;
        vmi_relay_address_read(body, &site->gateway);
        struct vmi_call_plan plan = {.addresses = site->gateway.addresses,
                                     .reach_nanoseconds = PROBE_TIME,
                                     .pass = &site->gateway.pass,
                                     .proof_nanoseconds = PROBE_PROOF_TIME};
        if (index != lease->own_site)
            vmi_connector_start(&site->probe, lease->base, &plan, probed, site);
    }
    return !body->failed;
}

static bool take_route(struct vmi_lease *lease, struct vmi_reader *body)
{
    uint32_t site = vmi_read_u32(body);
    uint8_t place = vmi_read_u8(body);
    if (body->failed || site >= lease->site_count || place > VMI_PLACE_CRM)
        return false;
    lease->sites[site].place = place;
    return true;
}

static void take_message(void *context, uint16_t type, struct vmi_reader *body)
{
    struct vmi_lease *lease = context;
    bool understood = false;
    if (!lease->opened) {
        understood = type == VMI_GATEWAY_OPEN && open_lease(lease, body);
    } else if (type == VMI_GATEWAY_SITES) {
        understood = take_sites(lease, body);
    } else if (type == VMI_GATEWAY_ROUTE) {
        understood = take_route(lease, body);
    } else if (type == VMI_GATEWAY_SUMMON) {
        vmi_pending_relay_answer_summons(lease, body);
        understood = true;
    }
    if (!understood) {
        vmi_log(VMI_LOG_WARNING, "dropped an mpirun that sent a malformed message");
        end_lease(lease);
    }
}

static void lose_channel(void *context, VMI_UNUSED vmi_status status, const char *reason)
{
    vmi_log(VMI_LOG_DEBUG, "an mpirun left the gateway: %s", reason);
    end_lease(context);
}

static void admit(void *context, struct vmi_channel *channel,
                  VMI_UNUSED const struct vmi_secret *user)
{
    struct vmi_gateway *gateway = context;
    struct vmi_lease *lease = vmi_allocate_zeroed(1, sizeof *lease);
    lease->gateway = gateway;
    lease->base = gateway->base;
    lease->channel = channel;
    lease->account.context = lease;
    lease->account.serve = vmi_pending_relay_serve;
    vmi_list_init(&lease->pending_relays);
    vmi_meeting_place_init(&lease->place, &gateway->splices);
    vmi_list_append(&gateway->leases, &lease->node);
    gateway->lease_count++;
    vmi_channel_set_handlers(channel, &(struct vmi_channel_handlers){lease, .message = take_message,
                                                                     .closed = lose_channel});
}

vmi_status vmi_gateway_find_outside(const struct vmi_host_port *host_port,
                                    struct vmi_ip_addresses *outside, struct vmi_error *error)
{
    if (vmi_host_port_resolve(host_port, outside, error) != VMI_OK)
        return vmi_fail(error, VMI_INVALID, "-gateway-address: %s", error->text);
    /* A host's own name often resolves to 127.0.1.1 there, which is of no use elsewhere. */
    struct vmi_ip_addresses own = {0};
    if (vmi_ip_address_is_loopback(&outside->items[0]))
        vmi_host_addresses(NULL, &own, NULL);
    for (unsigned i = 0; i < own.count; i++) {
        vmi_ip_address_set_port(&own.items[i], host_port->port);
        vmi_ip_addresses_add(outside, &own.items[i]);
    }
    return VMI_OK;
}

struct vmi_gateway *vmi_gateway_start(struct event_base *base, const struct vmi_listener *listener,
                                      const struct vmi_ip_addresses *outside,
                                      const struct vmi_secrets *secrets)
{
    struct vmi_gateway *gateway = vmi_allocate_zeroed(1, sizeof *gateway);
    gateway->base = base;
    gateway->inside = listener->addresses;
    gateway->outside = outside ? *outside : listener->addresses;
    vmi_list_init(&gateway->leases);
    vmi_splices_init(&gateway->splices, base, secrets != NULL);
    struct vmi_server_setup setup = {&vmi_gateway_protocol, secrets, gateway, admit,
                                     &gateway->switchboard};
    gateway->server = vmi_server_start(base, listener->descriptor, &setup);
    return gateway;
}

void vmi_gateway_serve(struct vmi_gateway *gateway, int descriptor)
{
    admit(gateway,
          vmi_channel_open(gateway->base, descriptor, descriptor, &vmi_gateway_protocol,
                           &(struct vmi_channel_handlers){0}),
          NULL);
}

void vmi_gateway_free(struct vmi_gateway *gateway)
{
    if (!gateway)
        return;
    vmi_server_free(gateway->server);
    vmi_list_for_each (node, &gateway->leases)
        end_lease(VMI_CONTAINER_OF(node, struct vmi_lease, node));
    vmi_splices_close(&gateway->splices);
    free(gateway);
}
