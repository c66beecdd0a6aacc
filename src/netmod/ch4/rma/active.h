/* MPICH's active messages, which carry its one-sided and partitioned communication. */
#ifndef VMI_NETMOD_CH4_RMA_ACTIVE_H
#define VMI_NETMOD_CH4_RMA_ACTIVE_H

#include "netmod/ch4/glue.h"

extern const struct vmi_active_handlers vmi_ch4_active_handlers;

#endif
