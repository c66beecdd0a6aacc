/* Which hosts the trunks join, and the way of a packet. A host sends all that it has for a site
 * over one trunk, so a pair of ranks always takes the same way. Every host works out the same. */
#ifndef VMI_NETMOD_FORWARDER_ROUTES_H
#define VMI_NETMOD_FORWARDER_ROUTES_H

#include "util/job/roster.h"

enum { VMI_NO_HOST = -1 };

/* A site's hosts are numbered one after another. */
struct vmi_route_site {
    uint32_t first_host, host_count;
    uint32_t trunks_wanted; /* 0: auto */
    bool is_capped;         /* one host then ends all its trunks, and so can keep the rate */
};

struct vmi_routes {
    const uint32_t *site_of_host;
    struct vmi_route_site *sites;
};

/* The caller then fills in what each site has asked for. */
struct vmi_routes vmi_routes_create(const struct vmi_roster *roster);
void vmi_routes_free(struct vmi_routes *routes);

uint32_t vmi_routes_trunk_count(const struct vmi_routes *routes, uint32_t site, uint32_t other);
/* The host at site that ends this trunk to the other. */
uint32_t vmi_routes_trunk_end(const struct vmi_routes *routes, uint32_t site, uint32_t other,
                              uint32_t trunk);
/* The host at that site to which this one has a trunk, or VMI_NO_HOST. */
int64_t vmi_routes_far_end(const struct vmi_routes *routes, uint32_t host, uint32_t site);
/* For a packet that is at host, and has not yet reached its destination. */
uint32_t vmi_routes_next_hop(const struct vmi_routes *routes, uint32_t host, uint32_t destination);

#endif
