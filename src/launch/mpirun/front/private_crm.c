/* The job's own CRM. Its secret is made here, and is only ever in memory. */
#include "launch/mpirun/front/front.h"

#include "grid/crm/crm.h"
#include "net/control/server.h"
#include "net/socket.h"
#include "util/log.h"
#include "util/options.h"

static struct vmi_secret secret;
static struct vmi_listener listener;
static struct vmi_ip_address own_address;

void private_crm_start(void)
{
    static const struct vmi_secrets secrets = {&secret, 1};
    static struct vmi_allocators *allocators;
    static struct vmi_store *store;
    const struct vmi_config *config = &launcher->arguments.config;
    const char *uri = launcher->arguments.grid.allocator_uri;
    struct vmi_listen_rules rules = {config->iface, config->port_low, config->port_high,
                                     .loopback_only = true};
    for_each_site (site)
        rules.loopback_only &= !site->plan->login;
    struct vmi_error error;
    vmi_random(&secret, sizeof secret);
    if (vmi_allocators_load(NULL, &allocators, &error) != VMI_OK ||
        vmi_crm_store_open(NULL, &store, &error) != VMI_OK ||
        vmi_listen_where_possible(&rules, &listener, &error) != VMI_OK)
        vmi_fatal("cannot start the job's CRM: %s", error.text);
    if (uri && vmi_allocators_check(allocators, uri, &error) != VMI_OK)
        vmi_usage_error(&(struct vmi_command){.name = launcher->name}, "%s", error.text);
    own_address = listener.addresses.items[0];
    /* A laptop may lose its other addresses while the job runs. */
    struct vmi_ip_addresses loopback;
    if (!*config->iface && !rules.loopback_only &&
        vmi_host_addresses("lo", &loopback, NULL) == VMI_OK) {
        own_address = loopback.items[0];
        vmi_ip_address_set_port(&own_address, vmi_ip_address_port(&listener.addresses.items[0]));
    }
    vmi_crm_start(
        &(struct vmi_crm_setup){launcher->base, &secrets, allocators, store, .job_limit = 1,
                                .client_limit = vmi_descriptor_limit() / 2, .is_private = true,
                                .users_secret_file = launcher->arguments.grid.secret_file},
        listener.descriptor);
}

const struct vmi_secret *private_crm_secret(void)
{
    return &secret;
}

struct vmi_ip_addresses private_crm_addresses(const struct site *site)
{
    if (!site->plan->login)
        return (struct vmi_ip_addresses){1, {own_address}};
    if (vmi_ip_address_is_loopback(&listener.addresses.items[0]))
        return (struct vmi_ip_addresses){0};
    return listener.addresses;
}

int private_crm_dial(void)
{
    int descriptor = -1;
    return vmi_socket_dial(&own_address, &descriptor, NULL) == VMI_OK ? descriptor : -1;
}
