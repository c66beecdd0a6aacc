/* The device for the ranks of other sites. It hands each frame to this host's daemon, through
 * shared memory, once the receiver has credit for it. An endpoint has no connection, and never
 * ends: a trunk that fails is the daemon's to report. */
#ifndef VMI_NETMOD_DEVICE_TRUNK_TRUNK_H
#define VMI_NETMOD_DEVICE_TRUNK_TRUNK_H

#include "netmod/device/device.h"

vmi_status vmi_trunk_device_open(const struct vmi_device_setup *setup, struct vmi_device **device,
                                 struct vmi_error *error);

#endif
