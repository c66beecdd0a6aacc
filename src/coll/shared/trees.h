/* Collectives that go up and down a host's groups, so that a rank reads from only a few others.
 * The root leads every group that holds it, and the first rank of any other group leads that. */
#ifndef VMI_COLL_SHARED_TREES_H
#define VMI_COLL_SHARED_TREES_H

#include "coll/shared/method.h"

/* A barrier, and its two halves: the root learns that all have come, and then lets them go. */
void vmi_shm_tree_barrier(const struct vmi_shm_coll_call *call);
void vmi_shm_tree_arrive(const struct vmi_shm_coll_call *call);
void vmi_shm_tree_release(const struct vmi_shm_coll_call *call);

void vmi_shm_tree_bcast(const struct vmi_shm_coll_call *call);

/* A slot must hold the vector once for each rank, or for each of the groups' most_operands. */
void vmi_shm_tree_reduce(const struct vmi_shm_coll_call *call);
void vmi_shm_tree_allreduce(const struct vmi_shm_coll_call *call);

/* Gather and Allgather. A slot must hold all the blocks. */
void vmi_shm_tree_gather(const struct vmi_shm_coll_call *call);

/* Scan and Exscan, of a vector that fits a slot. They need rank order, so they follow the halves of
 * the ranks and not the groups. */
void vmi_shm_tree_scan(const struct vmi_shm_coll_call *call);

#endif
