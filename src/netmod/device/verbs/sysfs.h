/* What only the kernel's files tell of an adapter. */
#ifndef VMI_NETMOD_DEVICE_VERBS_SYSFS_H
#define VMI_NETMOD_DEVICE_VERBS_SYSFS_H

#include "netmod/device/verbs/selection.h"

/* Given its adapter and port, fills in a candidate's speed, PCI address and nearness. */
void vmi_verbs_sysfs_describe(struct vmi_verbs_candidate *candidate);

/* The traffic class that the administrator has set for all RoCE on the port, or -1. */
int vmi_verbs_sysfs_traffic_class(const struct vmi_verbs_candidate *candidate);

#endif
