/* Processes on unlike processors. Among those that we run on, only long double differs: it has 64
 * digits on x86-64, and 113 on aarch64. It is refused wherever it could pass between the two. */
#ifndef VMI_NETMOD_CH4_ARCHITECTURES_H
#define VMI_NETMOD_CH4_ARCHITECTURES_H

#include "netmod/ch4/glue.h"

/* While this is set, MPICH's bindings call the check for each datatype. */
extern bool vmi_ch4_has_unlike_peers;
int vmi_ch4_check_portable(MPI_Datatype datatype, MPIR_Comm *comm);

/* Once the ranks have exchanged their addresses. */
void vmi_ch4_architectures_start(void);
/* Returns whether the guest is unlike us. */
bool vmi_ch4_architectures_meet(const struct vmi_peer *guest);

#endif
