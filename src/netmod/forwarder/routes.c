#include "netmod/forwarder/routes.h"

#include "util/base.h"
#include "util/memory.h"

#include <stdlib.h>

enum { AUTOMATIC_TRUNK_LIMIT = 8 };

struct vmi_routes vmi_routes_create(const struct vmi_roster *roster)
{
    struct vmi_routes routes = {roster->site_of_host,
                                vmi_allocate_zeroed(roster->site_count, sizeof *routes.sites)};
    for (uint32_t host = roster->host_count; host-- > 0;) {
        routes.sites[roster->site_of_host[host]].first_host = host;
        routes.sites[roster->site_of_host[host]].host_count++;
    }
    return routes;
}

void vmi_routes_free(struct vmi_routes *routes)
{
    free(routes->sites);
}

static uint32_t most_trunks(const struct vmi_route_site *site)
{
    uint32_t ends = site->is_capped ? 1 : site->host_count;
    return site->trunks_wanted ? VMI_MIN(site->trunks_wanted, ends) : ends;
}

uint32_t vmi_routes_trunk_count(const struct vmi_routes *routes, uint32_t site, uint32_t other)
{
    const struct vmi_route_site *first = &routes->sites[site], *second = &routes->sites[other];
    uint32_t count = VMI_MIN(most_trunks(first), most_trunks(second));
    return first->trunks_wanted || second->trunks_wanted ? count
                                                         : VMI_MIN(count, AUTOMATIC_TRUNK_LIMIT);
}

/* The trunks to different sites end at different hosts, as far as there are enough. */
static uint32_t first_end(const struct vmi_routes *routes, uint32_t site, uint32_t other)
{
    const struct vmi_route_site *own = &routes->sites[site];
    uint32_t earlier_sites = other - (other > site);
    return own->is_capped
               ? 0
               : earlier_sites * vmi_routes_trunk_count(routes, site, other) % own->host_count;
}

uint32_t vmi_routes_trunk_end(const struct vmi_routes *routes, uint32_t site, uint32_t other,
                              uint32_t trunk)
{
    const struct vmi_route_site *own = &routes->sites[site];
    return own->first_host + (first_end(routes, site, other) + trunk) % own->host_count;
}

/* A host that ends a trunk uses that one. */
static uint32_t trunk_of(const struct vmi_routes *routes, uint32_t host, uint32_t other)
{
    uint32_t site = routes->site_of_host[host];
    const struct vmi_route_site *own = &routes->sites[site];
    uint32_t place = host - own->first_host + own->host_count - first_end(routes, site, other);
    return place % own->host_count % vmi_routes_trunk_count(routes, site, other);
}

int64_t vmi_routes_far_end(const struct vmi_routes *routes, uint32_t host, uint32_t site)
{
    uint32_t own = routes->site_of_host[host];
    if (site == own)
        return VMI_NO_HOST;
    uint32_t trunk = trunk_of(routes, host, site);
    if (vmi_routes_trunk_end(routes, own, site, trunk) != host)
        return VMI_NO_HOST;
    return vmi_routes_trunk_end(routes, site, own, trunk);
}

uint32_t vmi_routes_next_hop(const struct vmi_routes *routes, uint32_t host, uint32_t destination)
{
    uint32_t own = routes->site_of_host[host], site = routes->site_of_host[destination];
    if (site == own)
        return destination;
    uint32_t trunk = trunk_of(routes, host, site);
    uint32_t near_end = vmi_routes_trunk_end(routes, own, site, trunk);
    return near_end != host ? near_end : vmi_routes_trunk_end(routes, site, own, trunk);
}
