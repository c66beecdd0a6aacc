/* Which MPI call this thread is in. The stack has its name at no cost to the calls themselves. */
#ifndef VMI_NETMOD_CH4_WAITING_CALL_H
#define VMI_NETMOD_CH4_WAITING_CALL_H

#include "netmod/protocol/protocol.h"

/* Takes a few microseconds. The caller has MPICH's lock. */
struct vmi_waiting_call vmi_ch4_waiting_call(void);

#endif
