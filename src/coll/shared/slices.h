/* A long Reduce or Allreduce among ranks in several domains. All ranks work at every level of the
 * groups, each on a slice of the vector, and only a domain's totals leave it. */
#ifndef VMI_COLL_SHARED_SLICES_H
#define VMI_COLL_SHARED_SLICES_H

#include "coll/shared/method.h"

/* Every rank of a call gets the same answer. */
bool vmi_shm_slices_suit(const struct vmi_shm_coll_call *call);
void vmi_shm_slices_reduce(const struct vmi_shm_coll_call *call);

#endif
