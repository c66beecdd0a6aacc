/* Finding a route to a peer. Its IP addresses race, and the gateways join after the last. A route
 * that fails is tried again until the pairing's user gives up. */
#include "netmod/connect/state.h"

#include "net/race.h"
#include "net/relay.h"
#include "util/log.h"
#include "util/memory.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define STAGGER (40 * VMI_MILLISECOND)
/* Longer than a round trip to anywhere on the ground. */
#define GATEWAY_DELAY (500 * VMI_MILLISECOND)
/* Once a route has reached a listener, the rest wait this much longer for its handshake. */
#define COURTESY (300 * VMI_MILLISECOND)
#define TIME_BEFORE_TELLING (10 * VMI_SECOND)

/* A rank that meets all others at once would else flood them with handshakes, half of which lose to
 * the peers' own. A search that has got nowhere for a while keeps no other waiting. */
enum { SEARCHES_AT_ONCE = 8 };
#define TIME_IN_THE_CROWD VMI_SECOND

struct candidate {
    struct vmi_route route;
    char outcome[256];
    uint64_t absent_since; /* 0 unless its last outcome was that */
};

struct vmi_search {
    uint64_t began;
    bool is_running, has_reached;
    struct vmi_race race;
    struct candidate candidates[];
};

static void add(struct vmi_search *search, struct vmi_route route, uint64_t delay,
                bool keeps_its_turn)
{
    search->candidates[search->race.count] = (struct candidate){route, "no answer", 0};
    vmi_race_enter(&search->race, search->began + delay, keeps_its_turn);
}

static struct vmi_ip_addresses direct_addresses(const struct vmi_pairing *pairing)
{
    const struct vmi_ip_addresses *given = &pairing->contact.addresses;
    struct vmi_ip_addresses useful = *given, ordered = {0};
    vmi_ip_addresses_drop_own(&useful);
    unsigned known = pairing->peer->is_guest ? 0 : pairing->cm->route_of_host[pairing->peer->host];
    if (known > 0 && known <= given->count)
        vmi_ip_addresses_add(&ordered, &given->items[known - 1]);
    for (unsigned i = 0; i < useful.count; i++)
        vmi_ip_addresses_add(&ordered, &useful.items[i]);
    return ordered;
}

static uint64_t gateway_delay(const struct vmi_pairing *pairing, unsigned address_count)
{
    const struct vmi_cm *cm = pairing->cm;
    /* After an outage the gateways must not win just by being first to notice its end. */
    if (pairing->was_direct)
        return cm->context.config->link_timeout * VMI_SECOND / 2;
    bool is_likely =
        pairing->is_relayed || vmi_relay_is_likely_needed(cm->context.roster, pairing->peer->site);
    return is_likely ? 0 : (address_count - 1) * STAGGER + GATEWAY_DELAY;
}

void vmi_search_begin(struct vmi_pairing *pairing)
{
    struct vmi_cm *cm = pairing->cm;
    enum vmi_grid_route allowed =
        pairing->peer->distance == VMI_LINK_WAN ? cm->context.config->grid_route : VMI_ROUTE_DIRECT;
    struct vmi_ip_addresses addresses = {0};
    if (allowed != VMI_ROUTE_GATEWAY)
        addresses = direct_addresses(pairing);
    struct vmi_search *search = pairing->search =
        vmi_allocate_zeroed(1, sizeof *search + (addresses.count + 1) * sizeof(struct candidate));
    search->began = vmi_clock_now();
    for (unsigned i = 0; i < addresses.count; i++)
        add(search, (struct vmi_route){.address = addresses.items[i]}, i * STAGGER, false);
    /* The gateways wait even when every address has refused, since the peer may be dialing us. */
    if (allowed != VMI_ROUTE_DIRECT)
        add(search, (struct vmi_route){.relayed = true},
            addresses.count > 0 ? gateway_delay(pairing, addresses.count) : 0, true);
    vmi_list_append(&cm->searching, &pairing->in_searching);
    vmi_timer_run_by(&cm->timer, 0);
}

static void tell_of_delay(const struct vmi_pairing *pairing)
{
    struct vmi_cm *cm = pairing->cm;
    if (cm->has_told_of_delay || pairing->has_connected || pairing->peer->is_guest)
        return;
    cm->has_told_of_delay = true;
    struct vmi_error tried = {""};
    vmi_search_describe(pairing, &tried);
    vmi_log(VMI_LOG_ALWAYS, "no route yet to %s; trying until -link-timeout%s",
            vmi_peer_name(cm->context.roster, pairing->peer).text, tried.text);
}

bool vmi_search_may_run(struct vmi_pairing *pairing, unsigned *crowd, uint64_t now)
{
    struct vmi_search *search = pairing->search;
    if (!search->is_running) {
        if (*crowd >= SEARCHES_AT_ONCE && pairing->peer->distance != VMI_LINK_WAN)
            return false;
        search->is_running = true;
        vmi_race_postpone_untried(&search->race, now - VMI_MIN(now, search->began));
        search->began = now;
    }
    if (now < search->began + TIME_IN_THE_CROWD) {
        ++*crowd;
        vmi_timer_run_by(&pairing->cm->timer, search->began + TIME_IN_THE_CROWD);
    }
    return true;
}

const struct vmi_route *vmi_search_take_due(struct vmi_pairing *pairing, uint64_t now)
{
    struct vmi_search *search = pairing->search;
    if (now >= search->began + TIME_BEFORE_TELLING)
        tell_of_delay(pairing);
    int due = vmi_race_take_due(&search->race, now);
    if (due < 0)
        vmi_timer_run_by(&pairing->cm->timer, vmi_race_next_due(&search->race));
    return due < 0 ? NULL : &search->candidates[due].route;
}

void vmi_search_reached(struct vmi_pairing *pairing)
{
    struct vmi_search *search = pairing->search;
    if (!search || search->has_reached)
        return;
    search->has_reached = true;
    vmi_race_postpone_untried(&search->race, COURTESY);
}

static bool same_address(const struct vmi_ip_address *first, const struct vmi_ip_address *second)
{
    return memcmp(first, second, vmi_ip_address_size(first)) == 0;
}

void vmi_search_missed(struct vmi_pairing *pairing, const struct vmi_route *route, bool is_absent,
                       const struct vmi_error *why)
{
    struct vmi_search *search = pairing->search;
    for (unsigned i = 0; search && i < search->race.count; i++) {
        struct candidate *candidate = &search->candidates[i];
        if (candidate->route.relayed != route->relayed ||
            (!route->relayed && !same_address(&candidate->route.address, &route->address)))
            continue;
        snprintf(candidate->outcome, sizeof candidate->outcome, "%.255s", why->text);
        uint64_t now = vmi_clock_now();
        if (!is_absent || !candidate->absent_since)
            candidate->absent_since = is_absent ? now : 0;
        vmi_race_missed(&search->race, i, true, now);
        vmi_timer_run_by(&pairing->cm->timer, 0);
    }
}

bool vmi_search_has_found_nobody(const struct vmi_pairing *pairing, uint64_t now)
{
    const struct vmi_search *search = pairing->search;
    uint64_t patience = pairing->peer->distance == VMI_LINK_HOST ? 0 : pairing->terms.patience;
    for (unsigned i = 0; i < search->race.count; i++)
        if (!search->candidates[i].absent_since ||
            now < search->candidates[i].absent_since + patience)
            return false;
    return true;
}

void vmi_search_remember(struct vmi_pairing *pairing, const struct vmi_route *route, bool dialed)
{
    struct vmi_cm *cm = pairing->cm;
    const struct vmi_peer *peer = pairing->peer;
    if (!dialed || !pairing->search)
        return;
    pairing->was_direct = !route->relayed;
    for (unsigned i = 0; !route->relayed && !peer->is_guest && i < pairing->contact.addresses.count;
         i++)
        if (same_address(&pairing->contact.addresses.items[i], &route->address))
            cm->route_of_host[peer->host] = (uint8_t) (i + 1);
}

void vmi_search_end(struct vmi_pairing *pairing)
{
    vmi_list_remove(&pairing->in_searching);
    if (pairing->search && !vmi_list_is_empty(&pairing->cm->searching))
        vmi_timer_run_by(&pairing->cm->timer, 0);
    free(pairing->search);
    pairing->search = NULL;
}

void vmi_search_describe(const struct vmi_pairing *pairing, struct vmi_error *error)
{
    const struct vmi_search *search = pairing->search;
    for (unsigned i = 0; search && i < search->race.count; i++) {
        const struct candidate *candidate = &search->candidates[i];
        vmi_error_set(error, "%s%s %s (%s)", error->text, i == 0 ? ". Tried" : ",",
                      candidate->route.relayed
                          ? "the gateways"
                          : vmi_ip_address_text(&candidate->route.address).text,
                      search->race.entrants[i].pause > 0 ? candidate->outcome : "not yet");
    }
}
