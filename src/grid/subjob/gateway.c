/* The subjob's dealings with its site's gateway, through which everything leaves the site. */
#include "grid/subjob/state.h"

#include "util/memory.h"

#include <errno.h>
#include <string.h>
#include <unistd.h>

static vmi_status embed(struct vmi_subjob *subjob, uint16_t port, struct vmi_error *error)
{
    struct vmi_subjob_gateway *gateway = &subjob->gateway;
    const struct vmi_config *config = &subjob->config;
    struct vmi_listen_rules rules = {.iface = config->iface,
                                     .port_low = port ? port : config->port_low,
                                     .port_high = port ? port : config->port_high};
    struct vmi_listener listener;
    if (vmi_socket_listen(&rules, &listener, error) != VMI_OK)
        return vmi_fail(error, VMI_FAILED, "cannot start this site's gateway: %s", error->text);
    gateway->embedded = vmi_gateway_start(subjob->base, &listener, NULL, NULL);
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) != 0)
        return vmi_fail(error, VMI_FAILED, "cannot make a socket pair: %s", strerror(errno));
    vmi_gateway_serve(gateway->embedded, ends[0]);
    gateway->socket = ends[1];
    return VMI_OK;
}

uint16_t vmi_subjob_forwarded_port(const struct vmi_subjob_request *request)
{
    struct vmi_host_port outside;
    const char *address = request->gateway_address;
    bool has_one =
        address && vmi_host_port_parse(address, VMI_GATEWAY_PORT, &outside, NULL) == VMI_OK;
    return has_one ? outside.port : 0;
}

vmi_status vmi_subjob_prepare_gateway(struct vmi_subjob *subjob, const char *address,
                                      struct vmi_error *error)
{
    struct vmi_subjob_gateway *gateway = &subjob->gateway;
    struct vmi_host_port outside = {0};
    vmi_random(&gateway->inside.pass, sizeof gateway->inside.pass);
    if (address && (vmi_host_port_parse(address, VMI_GATEWAY_PORT, &outside, error) != VMI_OK ||
                    vmi_gateway_find_outside(&outside, &gateway->outside, error) != VMI_OK))
        return VMI_INVALID;
    gateway->has_given_address = address != NULL;
    return subjob->standing_gateway ? VMI_OK : embed(subjob, outside.port, error);
}

struct vmi_reader vmi_subjob_describe_gateway(struct vmi_subjob *subjob)
{
    struct vmi_writer *blob = &subjob->gateway.blob;
    vmi_relay_address_write(blob, &subjob->gateway.inside);
    for (uint32_t site = 0; site < subjob->site_count; site++)
        vmi_write_u8(blob, subjob->sites[site].place == VMI_PLACE_CRM);
    return vmi_reader_of(blob->bytes, blob->size);
}

static void connected(void *context)
{
    struct vmi_subjob *subjob = context;
    struct vmi_writer body = {0};
    vmi_relay_pass_write(&body, &subjob->gateway.inside.pass);
    vmi_write_text(&body, vmi_host_port_text(&subjob->crm_host_port).text);
    vmi_uplink_send(subjob->gateway.uplink, VMI_GATEWAY_OPEN, &body);
    if (!subjob->sites)
        return;
    vmi_subjob_tell_gateway_sites(subjob);
    for (uint32_t site = 0; site < subjob->site_count; site++)
        vmi_subjob_tell_gateway_route(subjob, site);
}

static void take_addresses(struct vmi_subjob *subjob, struct vmi_reader *body)
{
    struct vmi_subjob_gateway *gateway = &subjob->gateway;
    struct vmi_ip_addresses inside;
    struct vmi_ip_addresses outside;
    struct vmi_ip_address proven;
    vmi_ip_addresses_read(body, &inside);
    vmi_ip_addresses_read(body, &outside);
    if (gateway->opened || body->failed || subjob->failed)
        return;
    gateway->opened = true;
    if (vmi_uplink_address(gateway->uplink, &proven))
        vmi_ip_addresses_add(&gateway->inside.addresses, &proven);
    for (unsigned i = 0; i < inside.count; i++)
        vmi_ip_addresses_add(&gateway->inside.addresses, &inside.items[i]);
    if (gateway->outside.count == 0)
        gateway->outside = outside;
    subjob->join.gateway = (struct vmi_relay_address){gateway->inside.pass, gateway->outside};
    vmi_subjob_join(subjob);
}

static void take_probe(struct vmi_subjob *subjob, struct vmi_reader *body)
{
    uint32_t site = vmi_read_u32(body);
    const char *failure = vmi_read_text(body);
    if (body->failed || site >= subjob->site_count || subjob->sites[site].probe_failure)
        return;
    subjob->sites[site].probe_failure = vmi_text_copy(failure);
    vmi_subjob_tell_crm_probe(subjob, site);
}

static void pass_on_summons(const struct vmi_subjob *subjob, struct vmi_reader *body)
{
    uint32_t site = vmi_read_u32(body);
    if (site < subjob->site_count && subjob->sites[site].channel)
        vmi_site_channel_send(subjob->sites[site].channel, VMI_SITE_SUMMON, body->bytes,
                              body->size);
}

static void take_message(void *context, uint16_t type, struct vmi_reader *body)
{
    struct vmi_subjob *subjob = context;
    if (type == VMI_GATEWAY_OPENED)
        take_addresses(subjob, body);
    else if (type == VMI_GATEWAY_PROBED)
        take_probe(subjob, body);
    else if (type == VMI_GATEWAY_SUMMON)
        pass_on_summons(subjob, body);
    else if (type == VMI_GATEWAY_REFUSED && !subjob->gateway.opened)
        vmi_subjob_fail(subjob, "cannot reach the CRM at %s: %s",
                        vmi_host_port_text(&subjob->crm_host_port).text, vmi_read_text(body));
    if (body->failed)
        vmi_subjob_fail(subjob, "the gateway sent a malformed message");
}

static void lost(void *context, const char *reason)
{
    struct vmi_subjob *subjob = context;
    if (subjob->sites)
        vmi_subjob_fail(subjob, "site \"%s\" %s", subjob->join.site, reason);
    else
        vmi_subjob_fail(subjob, "%s", reason);
}

void vmi_subjob_open_gateway(struct vmi_subjob *subjob)
{
    struct vmi_subjob_gateway *gateway = &subjob->gateway;
    gateway->uplink = vmi_uplink_start(&(struct vmi_uplink_setup){
        .base = subjob->base,
        .title = "the gateway",
        .protocol = &vmi_gateway_protocol,
        .host_port = subjob->gateway_host_port,
        .secret = &subjob->secret,
        .descriptor = gateway->embedded ? &gateway->socket : NULL,
        .patience = subjob->config.link_timeout * VMI_SECOND,
        .is_awaited = subjob->sync_timeout == 0,
        .context = subjob,
        .connected = connected,
        .message = take_message,
        .ended = lost,
    });
    gateway->socket = -1;
}

void vmi_subjob_free_gateway(struct vmi_subjob *subjob)
{
    struct vmi_subjob_gateway *gateway = &subjob->gateway;
    vmi_uplink_free(gateway->uplink);
    vmi_gateway_free(gateway->embedded);
    vmi_writer_free(&gateway->blob);
    if (gateway->socket >= 0)
        close(gateway->socket);
}
