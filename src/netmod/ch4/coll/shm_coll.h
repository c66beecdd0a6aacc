/* The shared area of coll/shared/area.h, for the ranks of a communicator that share a host. */
#ifndef VMI_NETMOD_CH4_COLL_SHM_COLL_H
#define VMI_NETMOD_CH4_COLL_SHM_COLL_H

#include "netmod/ch4/coll/communicator.h"

#include "coll/shared/calls.h"

/* A shared area costs as much as many calls, and most communicators see few. */
enum { VMI_CH4_USE_BEFORE_AREA = 16 };

void vmi_ch4_shm_coll_start(void);
/* Collective among the ranks on this host, for a call that a shared area would serve, or its first
 * stage. With enough use they get one, unless any of them cannot or should not have it. */
void vmi_ch4_shm_coll_count_use(MPIR_Comm *comm, const struct vmi_coll_call *call);
/* These return an MPI error code: what has gone wrong in the area during this call. */
int vmi_ch4_shm_coll_error(const struct vmi_shm_coll *area);
int vmi_ch4_shm_coll_end_call(struct vmi_shm_coll *area);
void vmi_ch4_shm_coll_close(struct vmi_shm_coll *area);

#endif
