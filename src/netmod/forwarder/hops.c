#include "netmod/forwarder/hops.h"

#include "netmod/forwarder/compressor.h"
#include "netmod/forwarder/gauge.h"
#include "netmod/forwarder/parse.h"
#include "netmod/forwarder/rate.h"
#include "util/log.h"
#include "util/memory.h"

#include <stdlib.h>

enum {
    TRUNK_WINDOW = 32 * 1024 * 1024,
    /* Inside a site, a window is a share of the first, within the other two. */
    WINDOW_FOR_ALL_HOSTS = 32 * 1024 * 1024,
    LEAST_WINDOW = 256 * 1024,
    MOST_WINDOW = 1024 * 1024,
};

/* The packets for one site that go to, and come from, one neighbour. */
struct channel {
    struct neighbour *neighbour;
    uint32_t site;
    struct vmi_queue queue;
    struct vmi_list in_waiting;
    uint32_t sent;           /* and not yet given back */
    uint32_t received, owed; /* the part of the first that has left this daemon */
    struct vmi_upstream upstream;
};

struct neighbour {
    struct vmi_hops *hops;
    struct vmi_peer *peer;
    struct vmi_link *link; /* NULL until it is needed */
    bool is_trunk, was_sent_to, was_heard, is_to_close;
    bool is_behind; /* the last packet was refused */
    uint32_t window;
    struct vmi_compressor compressor;
    struct vmi_gauge gauge;
    struct channel *channels[]; /* by site */
};

struct vmi_hops {
    struct vmi_hops_setup setup;
    struct vmi_links *links;
    struct vmi_counters counters;
    struct neighbour **neighbours; /* by host */
    struct neighbour **trunks;     /* by site; NULL where none ends here. Fixed at the start. */
    struct vmi_list waiting;       /* channels */
    bool has_link_to_close;
    struct vmi_rate rate;
    uint64_t next_due;
    struct vmi_packet_parser parser;
};

static struct neighbour *neighbour_at(struct vmi_hops *hops, uint32_t host)
{
    const struct vmi_roster *roster = hops->setup.roster;
    struct neighbour *neighbour = hops->neighbours[host];
    if (!neighbour) {
        neighbour = hops->neighbours[host] =
            vmi_allocate_zeroed(1, sizeof *neighbour + roster->site_count * sizeof(void *));
        neighbour->hops = hops;
        neighbour->peer = vmi_links_peer(hops->links, host);
        neighbour->is_trunk = neighbour->peer->distance == VMI_LINK_WAN;
        uint32_t share =
            WINDOW_FOR_ALL_HOSTS / hops->setup.routes->sites[neighbour->peer->site].host_count;
        neighbour->window =
            neighbour->is_trunk ? TRUNK_WINDOW : VMI_MIN(VMI_MAX(share, LEAST_WINDOW), MOST_WINDOW);
    }
    if (!neighbour->link)
        neighbour->link = vmi_link_open(hops->links, neighbour->peer, neighbour);
    return neighbour;
}

static void give_window_back(struct vmi_upstream *upstream, uint32_t cost)
{
    struct channel *channel = VMI_CONTAINER_OF(upstream, struct channel, upstream);
    channel->owed += cost;
    if (channel->owed < VMI_MIN(channel->neighbour->window / 2, MOST_WINDOW))
        return;
    const struct vmi_packet_header passed = {
        .kind = VMI_PACKET_PASSED, .destination = channel->site, .amount = channel->owed};
    vmi_link_send(channel->neighbour->link, vmi_packet_head(passed), NULL, 0, VMI_SEND_KEEP);
    channel->received -= channel->owed;
    channel->owed = 0;
}

static struct channel *channel_of(struct neighbour *neighbour, uint32_t site)
{
    struct channel **channel = &neighbour->channels[site];
    if (!*channel) {
        *channel = vmi_duplicate(&(struct channel){neighbour, site, .upstream = {give_window_back}},
                                 sizeof **channel);
        vmi_queue_init(&(*channel)->queue);
        vmi_list_init(&(*channel)->in_waiting);
    }
    return *channel;
}

static bool compresses(const struct neighbour *neighbour)
{
    return neighbour->is_trunk && neighbour->hops->setup.links.config->wan_compress;
}

static bool is_within_rate(struct neighbour *neighbour, bool is_small)
{
    struct vmi_hops *hops = neighbour->hops;
    uint64_t due = neighbour->is_trunk ? vmi_rate_due(&hops->rate, is_small) : 0;
    if (due == 0 || due <= vmi_clock_now())
        return true;
    hops->next_due = VMI_MIN(hops->next_due, due);
    return false;
}

/* cost and is_small are those of the packet before any compression. */
static bool transmit(struct channel *channel, const struct vmi_packet *packet, uint32_t cost,
                     bool is_small)
{
    struct neighbour *neighbour = channel->neighbour;
    struct vmi_packet_header header = packet->header;
    if (neighbour->is_trunk &&
        (neighbour->is_behind ||
         vmi_gauge_is_in_train(&neighbour->gauge, packet->size, vmi_clock_now())))
        header.flags |= VMI_PACKET_IN_TRAIN;
    bool has_left = channel->sent + cost <= vmi_packet_window(neighbour->window, is_small) &&
                    is_within_rate(neighbour, is_small) &&
                    vmi_link_send(neighbour->link, vmi_packet_head(header), packet->body,
                                  packet->size, VMI_SEND_GATHER) != VMI_SENT_NOTHING;
    if (compresses(neighbour))
        vmi_compressor_observe(&neighbour->compressor, !has_left, vmi_clock_now());
    neighbour->is_behind = !has_left;
    if (!has_left)
        return false;
    channel->sent += cost;
    if (neighbour->is_trunk) {
        vmi_rate_charge(&neighbour->hops->rate, packet->size);
        vmi_gauge_on_sent(&neighbour->gauge, vmi_clock_now());
    }
    return true;
}

void vmi_hops_send(struct vmi_hops *hops, const struct vmi_packet *packet,
                   struct vmi_upstream *upstream)
{
    const struct vmi_roster *roster = hops->setup.roster;
    uint32_t host = roster->host_of_rank[packet->header.destination];
    struct neighbour *neighbour =
        neighbour_at(hops, vmi_routes_next_hop(hops->setup.routes, hops->parser.host, host));
    struct channel *channel = channel_of(neighbour, roster->site_of_host[host]);
    uint32_t cost = vmi_packet_cost(packet->size);
    bool is_first = vmi_list_is_empty(&channel->in_waiting);
    neighbour->was_sent_to = true;
    if (is_first && !(compresses(neighbour) && packet->size >= VMI_SMALLEST_COMPRESSED) &&
        transmit(channel, packet, cost, vmi_packet_is_small(packet->header.flags, packet->size))) {
        if (upstream)
            upstream->release(upstream, cost);
        return;
    }
    vmi_queue_add(&channel->queue, vmi_queued_create(packet, upstream));
    if (is_first)
        vmi_list_append(&hops->waiting, &channel->in_waiting);
}

static bool send_first(struct channel *channel)
{
    struct vmi_queued *queued = vmi_queue_first(&channel->queue);
    if (compresses(channel->neighbour) && !queued->has_met_compressor &&
        vmi_compressor_shrink(&channel->neighbour->compressor, queued->body, &queued->size))
        queued->header.flags |= VMI_PACKET_COMPRESSED;
    queued->has_met_compressor = true;
    if (!transmit(channel, &(struct vmi_packet){queued->header, queued->body, queued->size},
                  queued->cost, queued->is_small))
        return false;
    vmi_queue_remove_first(&channel->queue);
    if (queued->upstream)
        queued->upstream->release(queued->upstream, queued->cost);
    free(queued);
    return true;
}

/* Channels take turns, and those that are refused stay first in line. */
static unsigned send_waiting(struct vmi_hops *hops)
{
    enum { PACKETS_AT_ONCE = 64 };
    unsigned count = 0;
    hops->next_due = VMI_NEVER;
    for (struct vmi_list *before = &hops->waiting;
         before->next != &hops->waiting && count < PACKETS_AT_ONCE;) {
        struct channel *channel = VMI_CONTAINER_OF(before->next, struct channel, in_waiting);
        if (!send_first(channel)) {
            before = before->next;
            continue;
        }
        count++;
        vmi_list_remove(&channel->in_waiting);
        if (vmi_queue_first(&channel->queue))
            vmi_list_append(&hops->waiting, &channel->in_waiting);
    }
    return count;
}

static void send_bare(const struct neighbour *neighbour, enum vmi_packet_kind kind)
{
    vmi_link_send(neighbour->link, vmi_packet_head((struct vmi_packet_header){.kind = kind}), NULL,
                  0, VMI_SEND_KEEP);
}

/* Not before a trunk is open, since two sites whose ranks never talk need no route. */
static unsigned probe_trunks(struct vmi_hops *hops)
{
    unsigned count = 0;
    uint64_t now = vmi_clock_now();
    for (uint32_t site = 0; site < hops->setup.roster->site_count; site++) {
        struct neighbour *trunk = hops->trunks[site];
        if (!trunk || !trunk->link)
            continue;
        uint64_t due = vmi_gauge_probe_due(&trunk->gauge);
        if (due > now) {
            hops->next_due = VMI_MIN(hops->next_due, due);
        } else if (vmi_link_has_connected(trunk->link)) {
            vmi_gauge_on_probe(&trunk->gauge, now);
            send_bare(trunk, VMI_PACKET_PROBE);
            count++;
        }
    }
    return count;
}

static void log_route(const struct neighbour *trunk)
{
    const struct vmi_roster *roster = trunk->hops->setup.roster;
    uint32_t own = trunk->hops->parser.host, other = trunk->peer->id;
    if (vmi_log_enabled(VMI_LOG_STARTUP))
        vmi_log(VMI_LOG_STARTUP, "the trunk from %s at site \"%s\" to %s at site \"%s\" goes %s",
                roster->host_names[own], roster->site_names[roster->site_of_host[own]],
                roster->host_names[other], roster->site_names[roster->site_of_host[other]],
                vmi_link_is_relayed(trunk->link) ? "through the gateways" : "direct");
}

static vmi_status take_packet(struct neighbour *neighbour, struct vmi_packet *packet,
                              struct vmi_error *error)
{
    struct vmi_hops *hops = neighbour->hops;
    const struct vmi_roster *roster = hops->setup.roster;
    if (neighbour->is_trunk && !neighbour->was_heard)
        log_route(neighbour);
    neighbour->was_heard = true;
    if (packet->header.kind == VMI_PACKET_PROBE) {
        send_bare(neighbour, VMI_PACKET_ECHO);
        return VMI_OK;
    }
    if (packet->header.kind == VMI_PACKET_ECHO) {
        vmi_gauge_on_echo(&neighbour->gauge, vmi_clock_now());
        return VMI_OK;
    }
    if (packet->header.kind == VMI_PACKET_PASSED) {
        struct channel *channel = channel_of(neighbour, packet->header.destination);
        if (packet->header.amount > channel->sent)
            return vmi_fail(error, VMI_INVALID, "it gave back more than it was sent");
        channel->sent -= packet->header.amount;
        return VMI_OK;
    }
    uint32_t host = roster->host_of_rank[packet->header.destination];
    struct channel *channel = channel_of(neighbour, roster->site_of_host[host]);
    uint32_t cost = vmi_packet_cost(packet->size);
    if (channel->received + cost > vmi_packet_window(neighbour->window, true))
        return vmi_fail(error, VMI_INVALID, "it overran its window");
    channel->received += cost;
    if (neighbour->is_trunk)
        vmi_gauge_on_arrival(&neighbour->gauge, packet->size,
                             packet->header.flags & VMI_PACKET_IN_TRAIN, vmi_clock_now());
    if (neighbour->is_trunk && vmi_link_is_relayed(neighbour->link))
        packet->header.flags |= VMI_PACKET_RELAYED;
    if (host != hops->parser.host)
        vmi_hops_send(hops, packet, &channel->upstream);
    else if (hops->setup.arrive(hops->setup.context, packet))
        give_window_back(&channel->upstream, cost);
    else
        return vmi_fail(error, VMI_INVALID, "a packet broke the rules of credit");
    return VMI_OK;
}

static void deliver(void *receiver, struct vmi_head head, const void *body, size_t size)
{
    struct neighbour *neighbour = receiver;
    struct vmi_packet packet;
    struct vmi_error error;
    if (vmi_packet_parse(&neighbour->hops->parser, neighbour->peer->id,
                         &(struct vmi_frame){head, body, size}, &packet, &error) != VMI_OK ||
        take_packet(neighbour, &packet, &error) != VMI_OK)
        vmi_link_end(neighbour->link, VMI_INVALID, &error);
}

static void meet(void *hops, struct vmi_peer *peer)
{
    neighbour_at(hops, peer->id);
}

static void on_ended(void *receiver, vmi_status how VMI_UNUSED, const struct vmi_error *why)
{
    struct neighbour *neighbour = receiver;
    struct vmi_hops *hops = neighbour->hops;
    /* Two sites whose ranks never talk need no route. */
    if (!neighbour->was_sent_to && !vmi_link_has_connected(neighbour->link)) {
        neighbour->is_to_close = hops->has_link_to_close = true;
        return;
    }
    const struct vmi_roster *hosts = hops->setup.links.roster;
    struct vmi_error failure;
    vmi_error_set(&failure, "no %s to %s: %s",
                  neighbour->is_trunk ? "trunk" : "link for the other sites' data",
                  vmi_peer_name(hosts, neighbour->peer).text, why->text);
    hops->setup.failed(hops->setup.context, &failure);
}

static void close_unused_links(struct vmi_hops *hops)
{
    hops->has_link_to_close = false;
    for (uint32_t host = 0; host < hops->setup.roster->host_count; host++) {
        struct neighbour *neighbour = hops->neighbours[host];
        if (!neighbour || !neighbour->is_to_close)
            continue;
        neighbour->is_to_close = false;
        if (neighbour->was_sent_to) {
            on_ended(neighbour, VMI_TIMEOUT, &(struct vmi_error){"there was no route"});
            continue;
        }
        vmi_link_close(neighbour->link);
        neighbour->link = NULL;
    }
}

unsigned vmi_hops_progress(struct vmi_hops *hops)
{
    unsigned count = vmi_links_poll(hops->links);
    if (hops->has_link_to_close)
        close_unused_links(hops);
    count += send_waiting(hops);
    return count + probe_trunks(hops);
}

uint64_t vmi_hops_next_due(const struct vmi_hops *hops)
{
    return hops->next_due;
}

uint64_t vmi_hops_take_resumes(struct vmi_hops *hops)
{
    return __atomic_exchange_n(&hops->counters.link_resumes, 0, __ATOMIC_RELAXED);
}

void vmi_hops_read_gauges(const struct vmi_hops *hops, struct vmi_trunk_gauges *gauges)
{
    const struct vmi_roster *roster = hops->setup.roster;
    for (uint32_t site = 0; site < roster->site_count; site++) {
        const struct neighbour *trunk = hops->trunks[site];
        if (!trunk)
            continue;
        struct vmi_trunk_gauge gauge = vmi_gauge_read(&trunk->gauge, vmi_clock_now());
        gauge.site = roster->site_of_host[hops->parser.host];
        gauge.far_site = site;
        gauge.resumes = trunk->peer->resumes;
        vmi_trunk_gauges_add(gauges, &gauge);
    }
}

struct vmi_links *vmi_hops_links(const struct vmi_hops *hops)
{
    return hops->links;
}

vmi_status vmi_hops_create(const struct vmi_hops_setup *setup, struct vmi_writer *address,
                           struct vmi_hops **hops, struct vmi_error *error)
{
    struct vmi_hops *made = vmi_allocate_zeroed(1, sizeof *made);
    const struct vmi_link_handlers handlers = {made, meet, deliver, .ended = on_ended};
    made->setup = *setup;
    vmi_status status = vmi_links_create(&made->setup.links, &handlers, &made->counters, address,
                                         &made->links, error);
    if (status != VMI_OK) {
        free(made);
        return status;
    }
    made->neighbours = vmi_allocate_zeroed(setup->roster->host_count, sizeof(struct neighbour *));
    made->trunks = vmi_allocate_zeroed(setup->roster->site_count, sizeof(struct neighbour *));
    vmi_list_init(&made->waiting);
    made->rate.megabits_per_second = setup->links.config->wan_rate;
    made->next_due = VMI_NEVER;
    made->parser.roster = setup->roster;
    made->parser.routes = setup->routes;
    made->parser.host = setup->links.roster->rank;
    *hops = made;
    return VMI_OK;
}

static bool ends_a_trunk(const struct vmi_hops *hops, uint32_t host)
{
    for (uint32_t site = 0; site < hops->setup.roster->site_count; site++)
        if (vmi_routes_far_end(hops->setup.routes, host, site) != VMI_NO_HOST)
            return true;
    return false;
}

void vmi_hops_start(struct vmi_hops *hops, const struct vmi_reader *addresses)
{
    const struct vmi_roster *roster = hops->setup.roster;
    uint32_t own = hops->parser.host;
    bool is_end = ends_a_trunk(hops, own);
    for (uint32_t host = 0; host < roster->host_count; host++) {
        uint32_t site = roster->site_of_host[host];
        bool is_near = site == roster->site_of_host[own];
        if (is_near ? host == own || !(is_end || ends_a_trunk(hops, host))
                    : vmi_routes_far_end(hops->setup.routes, own, site) != host)
            continue;
        vmi_write_raw(&vmi_links_peer(hops->links, host)->address, addresses[host].bytes,
                      addresses[host].size);
        if (!is_near)
            hops->trunks[site] = neighbour_at(hops, host);
        /* Between sites, only one direction may work. */
        if (!is_near || host < own)
            vmi_link_dial(neighbour_at(hops, host)->link);
    }
    vmi_links_start(hops->links);
}

void vmi_hops_destroy(struct vmi_hops *hops)
{
    vmi_links_destroy(hops->links);
    for (uint32_t host = 0; host < hops->setup.roster->host_count; host++) {
        struct neighbour *neighbour = hops->neighbours[host];
        for (uint32_t site = 0; neighbour && site < hops->setup.roster->site_count; site++) {
            if (neighbour->channels[site])
                vmi_queue_free(&neighbour->channels[site]->queue);
            free(neighbour->channels[site]);
        }
        free(neighbour);
    }
    free(hops->trunks);
    free(hops->neighbours);
    free(hops);
}
