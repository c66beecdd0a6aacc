/* MPICH's active messages, which carry locks, partitioned communication, and the one-sided
 * operations that messages.h has no form for. All active messages arrive here, and ours are passed
 * on. */
#ifndef VMI_NETMOD_CH4_RMA_ACTIVE_H
#define VMI_NETMOD_CH4_RMA_ACTIVE_H

#include "netmod/ch4/glue.h"

vmi_active_taker vmi_ch4_take_active;

#endif
