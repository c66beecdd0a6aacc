/* Moves packets between daemons: over the trunks, and between their ends and the other hosts of a
 * site. Each hop has a window for each site that its packets are bound for, which the next daemon
 * gives back as they leave it. So a daemon always has room for what arrives, and a site that is
 * out of reach holds up no other. */
#ifndef VMI_NETMOD_FORWARDER_HOPS_H
#define VMI_NETMOD_FORWARDER_HOPS_H

#include "netmod/forwarder/queue.h"
#include "netmod/forwarder/routes.h"
#include "netmod/link/link.h"
#include "util/job/pulse.h"

struct vmi_hops;

/* All that this points to outlives the hops. */
struct vmi_hops_setup {
    struct vmi_links_setup links; /* its roster is of hosts */
    const struct vmi_roster *roster;
    const struct vmi_routes *routes;
    void *context;
    /* Takes a packet for a rank of this host. False if it breaks the rules of credit. */
    bool (*arrive)(void *context, const struct vmi_packet *packet);
    void (*failed)(void *context, const struct vmi_error *why);
};

/* Writes how to reach this daemon to address. */
vmi_status vmi_hops_create(const struct vmi_hops_setup *setup, struct vmi_writer *address,
                           struct vmi_hops **hops, struct vmi_error *error);
/* Given every host's address, opens this one's trunks and its links inside the site. */
void vmi_hops_start(struct vmi_hops *hops, const struct vmi_reader *addresses);
void vmi_hops_destroy(struct vmi_hops *hops);
struct vmi_links *vmi_hops_links(const struct vmi_hops *hops);

/* Always takes the packet, which is for another host. upstream may be NULL. */
void vmi_hops_send(struct vmi_hops *hops, const struct vmi_packet *packet,
                   struct vmi_upstream *upstream);
/* Takes in and sends what it can, and returns how many things happened. */
unsigned vmi_hops_progress(struct vmi_hops *hops);
/* When a probe is due, or -wan-rate lets a packet go that has waited for it, or VMI_NEVER. */
uint64_t vmi_hops_next_due(const struct vmi_hops *hops);
/* How many connections have been resumed since the last call. */
uint64_t vmi_hops_take_resumes(struct vmi_hops *hops);
/* From any thread, after the start: adds those of the trunks that end here. */
void vmi_hops_read_gauges(const struct vmi_hops *hops, struct vmi_trunk_gauges *gauges);

#endif
