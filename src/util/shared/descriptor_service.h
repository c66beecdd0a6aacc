/* Hands descriptors to other processes of this user over a Unix socket, whatever PID, user or mount
 * namespace they are in. A thread answers while any descriptor is on offer. */
#ifndef VMI_UTIL_SHARED_DESCRIPTOR_SERVICE_H
#define VMI_UTIL_SHARED_DESCRIPTOR_SERVICE_H

#include "util/status.h"

#include <stdint.h>
#include <sys/types.h>

/* Whoever has it can get the descriptor. */
struct vmi_descriptor_ticket {
    uint64_t service;
    uint64_t secret[2];
};

vmi_status vmi_descriptor_offer(int descriptor, struct vmi_descriptor_ticket *ticket,
                                struct vmi_error *error);
/* The descriptor stays open. */
void vmi_descriptor_withdraw(int descriptor);

/* Waits while the owner is stopped. *owner is its id in our PID namespace, or 0 if it has none.
 * VMI_NOT_FOUND: it has withdrawn the descriptor, or ended. */
vmi_status vmi_descriptor_fetch(const struct vmi_descriptor_ticket *ticket, int *descriptor,
                                pid_t *owner, struct vmi_error *error);

#endif
