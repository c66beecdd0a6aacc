/* Sends MPICH's active messages. MPICH's own entry, vmi_ch4_active_send, is in vmi_impl.h. */
#ifndef VMI_NETMOD_CH4_RMA_ACTIVE_SEND_H
#define VMI_NETMOD_CH4_RMA_ACTIVE_SEND_H

#include "netmod/ch4/glue.h"

/* A request for a lock or for its release, or the answer to one. */
int vmi_ch4_send_lock_message(int handler, int lock_type, int rank, MPIR_Win *win);

#endif
