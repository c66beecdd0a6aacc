/* Opens the devices that are modules: verbs and UCX. */
#ifndef VMI_NETMOD_LINK_FABRIC_H
#define VMI_NETMOD_LINK_FABRIC_H

#include "netmod/device/device.h"

/* Unless required, a host without an RDMA adapter gets VMI_UNSUPPORTED, and nothing is loaded. */
vmi_status vmi_fabric_open(const struct vmi_device_setup *setup, bool required,
                           struct vmi_device **device, struct vmi_error *error);

#endif
