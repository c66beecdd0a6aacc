#ifndef VMI_NETMOD_CH4_P2P_SHORTCUTS_H
#define VMI_NETMOD_CH4_P2P_SHORTCUTS_H

#include "netmod/ch4/p2p/routes.h"

/* Gives MPICH back the requests that were kept for use again. */
void vmi_ch4_shortcuts_stop(void);

/* The rest of an MPI_Recv that has to wait. */
int vmi_ch4_post_and_wait(const struct vmi_ch4_route *route, void *buffer, int count,
                          MPI_Datatype datatype, int tag, MPI_Status *status)
    __attribute__((visibility("hidden")));

#endif
