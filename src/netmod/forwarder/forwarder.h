/* A daemon's data path, which carries its ranks' frames to and from the other sites. It has two
 * threads of its own. To the links beneath it, the daemons are a job with one rank on each host.
 *
 *   ranks.c   the mailroom; ledger.c has the credit of the ranks that receive
 *   hops.c    the neighbours; routes.c says which is next, and queue.c who goes first;
 *             gauge.c measures the trunks
 */
#ifndef VMI_NETMOD_FORWARDER_FORWARDER_H
#define VMI_NETMOD_FORWARDER_FORWARDER_H

#include "util/job/pulse.h"

struct vmi_forwarder;

struct vmi_forwarder_setup {
    const struct vmi_config *config;
    const struct vmi_roster *roster; /* outlives the forwarder; its rank is any on this host */
    uint16_t loopback_port;          /* as in struct vmi_links_setup */
    void *context;
    /* Once, on the forwarder's thread, and only while a rank of this host is in MPI. */
    void (*failed)(void *context, const struct vmi_error *why);
};

/* Listens. Writes what the ranks need as their roster's mailroom, and what other daemons do. */
vmi_status vmi_forwarder_create(const struct vmi_forwarder_setup *setup,
                                struct vmi_writer *mailroom, struct vmi_writer *address,
                                struct vmi_forwarder **forwarder, struct vmi_error *error);
/* addresses has a blob for each host of the job, in order. */
vmi_status vmi_forwarder_start(struct vmi_forwarder *forwarder, struct vmi_reader addresses,
                               struct vmi_error *error);
/* Adds those of the trunks that end at this host. */
void vmi_forwarder_read_gauges(const struct vmi_forwarder *forwarder,
                               struct vmi_trunk_gauges *gauges);
void vmi_forwarder_destroy(struct vmi_forwarder *forwarder);

#endif
