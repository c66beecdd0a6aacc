/* Blocking collectives on a shared area. Reductions group their operands as the plans do, so both
 * give the same bits. */
#ifndef VMI_COLL_SHARED_CALLS_H
#define VMI_COLL_SHARED_CALLS_H

#include "coll/shared/method.h"

/* NULL where a plan serves better. Every rank of a call gets the same answer. */
vmi_shm_coll_method *vmi_shm_coll_method_for(const struct vmi_coll_call *call, uint32_t ranks);

/* A short cut for a few contiguous bytes between two ranks, where the time between one meeting and
 * the next decides how often their cache line travels. False if it does not apply. The other rank
 * may use the method instead. */
bool vmi_shm_coll_allreduce_pair(struct vmi_shm_coll *area, const struct vmi_reducer *reducer,
                                 const void *input, void *output, uint64_t size);

#endif
