/* The daemon's side of the mailroom: takes packets from the ranks of this host, and hands them
 * those that arrive. */
#ifndef VMI_NETMOD_FORWARDER_RANKS_H
#define VMI_NETMOD_FORWARDER_RANKS_H

#include "netmod/forwarder/hops.h"
#include "util/shared/shared_memory.h"

struct vmi_host_ranks;

/* All that these point to outlives the ranks. */
vmi_status vmi_host_ranks_create(const struct vmi_roster *roster, const struct vmi_routes *routes,
                                 uint32_t host, struct vmi_hops *hops, struct vmi_shared_name *name,
                                 struct vmi_host_ranks **ranks, struct vmi_error *error);
void vmi_host_ranks_destroy(struct vmi_host_ranks *ranks);

/* As in struct vmi_hops_setup. */
bool vmi_host_ranks_take(struct vmi_host_ranks *ranks, const struct vmi_packet *packet);
/* Returns how many things happened. It wakes the ranks that have news. */
unsigned vmi_host_ranks_progress(struct vmi_host_ranks *ranks);
/* When progress has something to do again, if nothing arrives. */
uint64_t vmi_host_ranks_next_due(const struct vmi_host_ranks *ranks);
/* Whether any is between MPI_Init and MPI_Finalize. */
bool vmi_host_ranks_are_in_mpi(const struct vmi_host_ranks *ranks);

/* From arm until disarm, news from a rank makes the descriptor readable. */
int vmi_host_ranks_doorbell(const struct vmi_host_ranks *ranks);
void vmi_host_ranks_arm(struct vmi_host_ranks *ranks);
void vmi_host_ranks_disarm(struct vmi_host_ranks *ranks);

#endif
