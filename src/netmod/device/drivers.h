/* Opens the devices of util/config/devices.h, by their kind. */
#ifndef VMI_NETMOD_DEVICE_DRIVERS_H
#define VMI_NETMOD_DEVICE_DRIVERS_H

#include "netmod/device/device.h"

/* Unless it is required, a module is not even loaded on a host without an adapter for it. */
vmi_status vmi_device_open(const struct vmi_device_setup *setup, bool is_required,
                           struct vmi_writer *address, struct vmi_device **device,
                           struct vmi_error *error);
/* VMI_UNSUPPORTED: that kind has no such device. */
vmi_status vmi_device_open_for_guests(const struct vmi_device_setup *setup,
                                      struct vmi_device **device, struct vmi_error *error);

/* Reaches the ranks of other sites through this host's daemon, in place of the device that the
 * daemons use among themselves. */
vmi_status vmi_device_open_for_other_sites(const struct vmi_device_setup *setup,
                                           struct vmi_device **device, struct vmi_error *error);

/* The short path names the local device's functions, so that the compiler can inline them. They
 * serve an endpoint whose send is the first. */
enum vmi_sent vmi_local_send(struct vmi_endpoint *endpoint, struct vmi_head head, const void *body,
                             size_t size, unsigned flags);
/* In place of polls: watches for the endpoint's next frame for a moment. False unless that is a
 * tiny one, and nothing else has come first. It stays in place, for a poll or for
 * vmi_local_discard. */
bool vmi_local_watch(struct vmi_endpoint *endpoint, struct vmi_frame *frame);
void vmi_local_discard(struct vmi_endpoint *endpoint);

#endif
