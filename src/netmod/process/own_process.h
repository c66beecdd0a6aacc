/* All that a front end changes in the application's process for the layers below, which change
 * nothing there themselves. */
#ifndef VMI_NETMOD_PROCESS_OWN_PROCESS_H
#define VMI_NETMOD_PROCESS_OWN_PROCESS_H

#include "netmod/base/context.h"

extern const struct vmi_process_hooks vmi_own_process_hooks;

/* Before the links are made, and after they have gone. */
void vmi_own_process_prepare(const struct vmi_config *config, const struct vmi_roster *roster);
void vmi_own_process_restore(void);

#endif
