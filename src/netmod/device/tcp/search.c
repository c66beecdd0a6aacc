/* Finding a route to a peer. Its addresses race, a little apart, and the gateways join after
 * the last. A route that fails is tried again until the rail gives up. */
#include "netmod/device/tcp/state.h"

#include "net/relay.h"
#include "util/log.h"
#include "util/memory.h"

#include <stdio.h>
#include <stdlib.h>

#define STAGGER (40 * VMI_MILLISECOND)
/* Longer than a round trip to anywhere on the ground. */
#define GATEWAY_DELAY (500 * VMI_MILLISECOND)
/* Once a route has reached a listener, the rest wait this much longer for its handshake. */
#define COURTESY (300 * VMI_MILLISECOND)
#define FIRST_PAUSE (20 * VMI_MILLISECOND)
#define LONGEST_PAUSE (500 * VMI_MILLISECOND)
#define TIME_BEFORE_TELLING (10 * VMI_SECOND)

struct candidate {
    struct vmi_tcp_route route;
    uint64_t due;   /* VMI_NEVER while a handshake is under way */
    uint64_t pause; /* 0 until it has been tried */
    char outcome[256];
};

struct vmi_tcp_search {
    uint64_t began;
    bool has_reached;
    unsigned count;
    struct candidate candidates[];
};

static uint32_t host_of(const struct vmi_tcp_rail *rail)
{
    return rail->tcp->roster->host_of_rank[rail->peer];
}

static bool *site_is_relayed(const struct vmi_tcp_rail *rail)
{
    return &rail->tcp->site_is_relayed[vmi_roster_site(rail->tcp->roster, rail->peer)];
}

static void add(struct vmi_tcp_search *search, struct vmi_tcp_route route, uint64_t delay)
{
    search->candidates[search->count++] =
        (struct candidate){.route = route, .due = search->began + delay, .outcome = "no answer"};
}

static struct vmi_addresses direct_addresses(const struct vmi_tcp_rail *rail)
{
    const struct vmi_addresses *given = &rail->contact.addresses;
    struct vmi_addresses useful = *given, ordered = {0};
    vmi_addresses_drop_own(&useful);
    unsigned known = rail->is_guest ? 0 : rail->tcp->route_of_host[host_of(rail)];
    if (known > 0 && known <= given->count)
        vmi_addresses_add(&ordered, &given->items[known - 1]);
    for (unsigned i = 0; i < useful.count; i++)
        vmi_addresses_add(&ordered, &useful.items[i]);
    return ordered;
}

static uint64_t gateway_delay(const struct vmi_tcp_rail *rail, unsigned address_count)
{
    /* After an outage the gateways must not win just by being first to notice its end. */
    if (rail->was_direct)
        return vmi_tcp_link_timeout(rail->tcp) / 2;
    const struct vmi_roster *roster = rail->tcp->roster;
    bool likely = vmi_relay_is_likely_needed(roster, vmi_roster_site(roster, rail->peer));
    return *site_is_relayed(rail) || likely ? 0 : (address_count - 1) * STAGGER + GATEWAY_DELAY;
}

static struct vmi_tcp_search *begin(const struct vmi_tcp_rail *rail, uint64_t now)
{
    enum vmi_grid_route allowed =
        rail->crosses_sites ? rail->tcp->config->grid_route : VMI_ROUTE_DIRECT;
    struct vmi_addresses addresses = {0};
    if (allowed != VMI_ROUTE_GATEWAY)
        addresses = direct_addresses(rail);
    struct vmi_tcp_search *search =
        vmi_allocate_zeroed(1, sizeof *search + (addresses.count + 1) * sizeof(struct candidate));
    search->began = now;
    for (unsigned i = 0; i < addresses.count; i++)
        add(search, (struct vmi_tcp_route){.address = addresses.items[i]}, i * STAGGER);
    if (allowed != VMI_ROUTE_DIRECT)
        add(search, (struct vmi_tcp_route){.relayed = true},
            addresses.count > 0 ? gateway_delay(rail, addresses.count) : 0);
    return search;
}

static void tell_of_delay(const struct vmi_tcp_rail *rail)
{
    struct vmi_tcp *tcp = rail->tcp;
    if (tcp->has_told_of_delay || rail->conferred || rail->is_guest)
        return;
    tcp->has_told_of_delay = true;
    struct vmi_error tried = {""};
    vmi_tcp_search_describe(rail, &tried);
    vmi_log(VMI_LOG_ALWAYS, "no route yet to rank %u on %s; trying until -link-timeout%s",
            rail->peer, tcp->roster->host_names[host_of(rail)], tried.text);
}

uint64_t vmi_tcp_search(struct vmi_tcp_rail *rail, uint64_t now)
{
    if (rail->conferring)
        return VMI_NEVER;
    if (!rail->search)
        rail->search = begin(rail, now);
    if (now - rail->search->began >= TIME_BEFORE_TELLING)
        tell_of_delay(rail);
    uint64_t next = VMI_NEVER;
    for (unsigned i = 0; i < rail->search->count; i++) {
        struct candidate *candidate = &rail->search->candidates[i];
        if (candidate->due <= now) {
            candidate->due = VMI_NEVER;
            candidate->pause = VMI_MIN(2 * candidate->pause + FIRST_PAUSE, LONGEST_PAUSE);
            vmi_tcp_handshake_dial(rail, &candidate->route, 0);
        }
        next = VMI_MIN(next, candidate->due);
    }
    return next;
}

void vmi_tcp_search_reached(struct vmi_tcp_rail *rail)
{
    struct vmi_tcp_search *search = rail->search;
    if (!search || search->has_reached)
        return;
    search->has_reached = true;
    for (unsigned i = 0; i < search->count; i++)
        if (search->candidates[i].pause == 0)
            search->candidates[i].due += COURTESY;
}

static bool same_address(const struct vmi_address *first, const struct vmi_address *second)
{
    return memcmp(first, second, vmi_address_size(first)) == 0;
}

/* When all that was tried has failed, the next route need not wait for its turn. */
static void hurry_next(const struct vmi_tcp_rail *rail, uint64_t now)
{
    for (unsigned i = 0; i < rail->search->count; i++) {
        struct candidate *candidate = &rail->search->candidates[i];
        if (candidate->due == VMI_NEVER || (candidate->route.relayed && rail->was_direct))
            return;
        if (candidate->pause == 0) {
            candidate->due = now;
            return;
        }
    }
}

void vmi_tcp_search_missed(struct vmi_tcp_rail *rail, const struct vmi_tcp_route *route,
                           const struct vmi_error *why)
{
    if (!rail->search)
        return;
    uint64_t now = vmi_clock_now();
    for (unsigned i = 0; i < rail->search->count; i++) {
        struct candidate *candidate = &rail->search->candidates[i];
        if (candidate->route.relayed != route->relayed ||
            (!route->relayed && !same_address(&candidate->route.address, &route->address)))
            continue;
        candidate->due = now + candidate->pause;
        snprintf(candidate->outcome, sizeof candidate->outcome, "%.255s", why->text);
    }
    hurry_next(rail, now);
    vmi_tcp_tend_by(rail->tcp, now);
}

static void remember(struct vmi_tcp_rail *rail, const struct vmi_address *address)
{
    if (rail->crosses_sites)
        *site_is_relayed(rail) = false;
    for (unsigned i = 0; i < rail->contact.addresses.count; i++)
        if (same_address(&rail->contact.addresses.items[i], address))
            rail->tcp->route_of_host[host_of(rail)] = (uint8_t) (i + 1);
}

void vmi_tcp_search_end(struct vmi_tcp_rail *rail, const struct vmi_tcp_newcomer *winner)
{
    /* Else each rank of a chain that goes to and fro between two sites would wait in its turn. */
    if (winner && winner->route.relayed && rail->crosses_sites)
        *site_is_relayed(rail) = true;
    if (!rail->search)
        return;
    if (winner && winner->dialed) {
        rail->was_direct = !winner->route.relayed;
        if (rail->was_direct && !rail->is_guest)
            remember(rail, &winner->route.address);
    }
    vmi_tcp_handshakes_cancel(&rail->handshakes);
    free(rail->search);
    rail->search = NULL;
}

void vmi_tcp_search_describe(const struct vmi_tcp_rail *rail, struct vmi_error *error)
{
    for (unsigned i = 0; rail->search && i < rail->search->count; i++) {
        const struct candidate *candidate = &rail->search->candidates[i];
        vmi_error_set(error, "%s%s %s (%s)", error->text, i == 0 ? ". Tried" : ",",
                      candidate->route.relayed ? "the gateways"
                                               : vmi_address_text(&candidate->route.address).text,
                      candidate->pause > 0 ? candidate->outcome : "not yet");
    }
}
