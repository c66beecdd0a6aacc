/* The target's side of the operations in messages.h. An order that is malformed, or that reaches
 * outside the window, ends the job. */
#ifndef VMI_NETMOD_CH4_RMA_TARGET_H
#define VMI_NETMOD_CH4_RMA_TARGET_H

#include "netmod/ch4/rma/visits.h"

/* For each order, before anything else reads it. */
void vmi_ch4_target_check_sender(const struct vmi_peer *sender, struct vmi_reader header);
vmi_ch4_taker vmi_ch4_target_take;

#endif
