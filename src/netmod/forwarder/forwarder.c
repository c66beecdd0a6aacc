#include "netmod/forwarder/forwarder.h"

#include "net/key.h"
#include "netmod/forwarder/ranks.h"
#include "util/log.h"
#include "util/memory.h"
#include "util/thread.h"

#include <stdlib.h>
#include <string.h>

#define LONGEST_SLEEP (3600 * VMI_SECOND)

struct vmi_forwarder {
    struct vmi_forwarder_setup setup;
    struct vmi_config config;
    struct vmi_roster hosts;
    struct vmi_routes routes;
    struct vmi_hops *hops;
    struct vmi_host_ranks *ranks;
    pthread_t thread;
    bool is_running, has_failed, has_reported;
    atomic_bool must_stop;
    struct vmi_error failure;
};

static bool arrive(void *context, const struct vmi_packet *packet)
{
    return vmi_host_ranks_take(((struct vmi_forwarder *) context)->ranks, packet);
}

static void keep_failure(void *context, const struct vmi_error *why)
{
    struct vmi_forwarder *forwarder = context;
    if (!forwarder->has_failed)
        forwarder->failure = *why;
    forwarder->has_failed = true;
}

/* A site may have left in order while ranks here run on after MPI_Finalize. */
static void report_failure_if_it_matters(struct vmi_forwarder *forwarder)
{
    if (!forwarder->has_failed || forwarder->has_reported ||
        !vmi_host_ranks_are_in_mpi(forwarder->ranks))
        return;
    forwarder->has_reported = true;
    forwarder->setup.failed(forwarder->setup.context, &forwarder->failure);
}

/* The hops go last, since a poll of the links sends what has been gathered. */
static void *run(void *argument)
{
    struct vmi_forwarder *forwarder = argument;
    struct vmi_links *links = vmi_hops_links(forwarder->hops);
    pthread_setname_np(pthread_self(), "vmi-forward");
    vmi_links_arm(links);
    vmi_links_sleep_also_on(links, vmi_host_ranks_doorbell(forwarder->ranks));
    for (bool is_armed = false; !forwarder->must_stop;) {
        unsigned count = vmi_host_ranks_progress(forwarder->ranks);
        count += vmi_hops_progress(forwarder->hops);
        report_failure_if_it_matters(forwarder);
        if (count == 0 && is_armed) {
            uint64_t now = vmi_clock_now(),
                     due = VMI_MIN(vmi_hops_next_due(forwarder->hops),
                                   vmi_host_ranks_next_due(forwarder->ranks));
            vmi_links_sleep(links, VMI_MIN(due - VMI_MIN(due, now), LONGEST_SLEEP));
        }
        if (is_armed)
            vmi_host_ranks_disarm(forwarder->ranks);
        is_armed = count == 0 && !is_armed;
        if (is_armed)
            vmi_host_ranks_arm(forwarder->ranks);
    }
    vmi_links_disarm(links);
    return NULL;
}

/* The ranks' own devices, such as verbs, are not encrypted. */
static void keep_only_sockets(struct vmi_link_config *link)
{
    struct vmi_device_config sockets = {.kind = vmi_device_with(VMI_DEVICE_USES_SOCKETS)};
    for (unsigned i = 0; i < link->device_count; i++)
        if (link->devices[i].kind == sockets.kind)
            sockets = link->devices[i];
    link->devices[0] = sockets;
    link->device_count = 1;
}

static struct vmi_roster roster_of_hosts(const struct vmi_roster *ranks)
{
    struct vmi_roster hosts = *ranks;
    uint32_t *itself = vmi_allocate(ranks->host_count * sizeof *itself);
    for (uint32_t host = 0; host < ranks->host_count; host++)
        itself[host] = host;
    hosts.is_of_hosts = true;
    hosts.rank = ranks->host_of_rank[ranks->rank];
    hosts.size = ranks->host_count;
    hosts.host_of_rank = itself;
    vmi_key_derive(ranks->key, "trunks", "", 0, hosts.key);
    return hosts;
}

/* A daemon has raised its limit on open files already. */
static void ignore_connections(unsigned count VMI_UNUSED)
{
}

static void ignore_lack_of_sockets(void)
{
}

/* The neighbours' addresses are in the table from the start. */
static vmi_status refuse_stranger(uint32_t host VMI_UNUSED, struct vmi_writer *address VMI_UNUSED,
                                  struct vmi_error *error)
{
    return vmi_fail(error, VMI_NOT_FOUND, "no packet goes between these two hosts");
}

vmi_status vmi_forwarder_create(const struct vmi_forwarder_setup *setup,
                                struct vmi_writer *mailroom, struct vmi_writer *address,
                                struct vmi_forwarder **forwarder, struct vmi_error *error)
{
    static const struct vmi_process_hooks hooks = {.cover_connections = ignore_connections,
                                                   .socket_failed = ignore_lack_of_sockets};
    struct vmi_forwarder *made = vmi_allocate(sizeof *made);
    *made = (struct vmi_forwarder){*setup, *setup->config, roster_of_hosts(setup->roster),
                                   .routes = vmi_routes_create(setup->roster)};
    keep_only_sockets(&made->config.links[VMI_LINK_SITE]);
    keep_only_sockets(&made->config.links[VMI_LINK_WAN]);
    vmi_write_u32(address, (uint32_t) made->config.wan_trunks);
    vmi_write_u8(address, made->config.wan_rate > 0);
    vmi_write_u8(address, made->config.tls != VMI_TLS_OFF);
    const struct vmi_hops_setup hops = {
        {&made->config, &made->hosts, &hooks, refuse_stranger, NULL, setup->loopback_port},
        setup->roster,
        &made->routes,
        made,
        arrive,
        keep_failure};
    struct vmi_shared_name name;
    vmi_status status = vmi_hops_create(&hops, address, &made->hops, error);
    if (status == VMI_OK)
        status = vmi_host_ranks_create(setup->roster, &made->routes, made->hosts.rank, made->hops,
                                       &name, &made->ranks, error);
    if (status != VMI_OK) {
        vmi_forwarder_destroy(made);
        return status;
    }
    vmi_write_raw(mailroom, &name, sizeof name);
    *forwarder = made;
    return VMI_OK;
}

static void log_trunks(const struct vmi_forwarder *forwarder)
{
    const struct vmi_roster *hosts = &forwarder->hosts;
    uint32_t own = hosts->site_of_host[hosts->rank];
    if (forwarder->routes.sites[own].first_host != hosts->rank)
        return;
    for (uint32_t site = 0; site < hosts->site_count; site++)
        if (site != own)
            vmi_log(VMI_LOG_STARTUP, "trunks to site \"%s\": %u", hosts->site_names[site],
                    vmi_routes_trunk_count(&forwarder->routes, own, site));
}

/* A site's first host speaks for it. What remains of each address is for the links. */
static void take_wishes(struct vmi_forwarder *forwarder, uint32_t host, struct vmi_reader *address)
{
    struct vmi_route_site *site = &forwarder->routes.sites[forwarder->hosts.site_of_host[host]];
    uint32_t trunks_wanted = vmi_read_u32(address);
    bool is_capped = vmi_read_u8(address), wants_encryption = vmi_read_u8(address);
    if (host == site->first_host) {
        site->trunks_wanted = trunks_wanted;
        site->is_capped = is_capped;
    }
    /* Data for an encrypted trunk is not to be in clear on its way there. */
    if (wants_encryption)
        forwarder->config.tls = VMI_TLS_ALL;
}

vmi_status vmi_forwarder_start(struct vmi_forwarder *forwarder, struct vmi_reader addresses,
                               struct vmi_error *error)
{
    struct vmi_reader *each = vmi_allocate(forwarder->hosts.size * sizeof *each);
    for (uint32_t host = 0; host < forwarder->hosts.size; host++) {
        each[host] = vmi_read_blob(&addresses);
        take_wishes(forwarder, host, &each[host]);
        addresses.failed |= each[host].failed;
    }
    if (!addresses.failed)
        vmi_hops_start(forwarder->hops, each);
    free(each);
    if (addresses.failed)
        return vmi_fail(error, VMI_INVALID, "the addresses of the other daemons are damaged");
    log_trunks(forwarder);
    int failure = vmi_thread_start(&forwarder->thread, run, forwarder);
    if (failure)
        return vmi_fail(error, VMI_FAILED, "cannot start a thread: %s", strerror(failure));
    forwarder->is_running = true;
    return VMI_OK;
}

void vmi_forwarder_read_gauges(const struct vmi_forwarder *forwarder,
                               struct vmi_trunk_gauges *gauges)
{
    vmi_hops_read_gauges(forwarder->hops, gauges);
}

void vmi_forwarder_destroy(struct vmi_forwarder *forwarder)
{
    if (forwarder->is_running) {
        forwarder->must_stop = true;
        vmi_links_wake(vmi_hops_links(forwarder->hops));
        pthread_join(forwarder->thread, NULL);
    }
    if (forwarder->hops)
        vmi_hops_destroy(forwarder->hops);
    if (forwarder->ranks)
        vmi_host_ranks_destroy(forwarder->ranks);
    vmi_routes_free(&forwarder->routes);
    free((void *) forwarder->hosts.host_of_rank);
    free(forwarder);
}
