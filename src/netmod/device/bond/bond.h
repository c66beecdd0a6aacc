/* A bond makes several devices, one for each adapter port, look like one. Its endpoint to a peer
 * has a rail on each. Chunks are striped over the rails; frames take the first that is alive, and
 * are kept until the peer acknowledges them. When a rail fails the rest go on, with no frame lost
 * or doubled, and the owner hears of it only when none is left.
 *
 * A member has offer and join, and must accept withdraw on an endpoint that was disconnected. */
#ifndef VMI_NETMOD_DEVICE_BOND_BOND_H
#define VMI_NETMOD_DEVICE_BOND_BOND_H

#include "netmod/device/module.h"

/* Opens a member for each of setup->device's rails. It fails only if none opens. */
vmi_status vmi_bond_open(const struct vmi_device_setup *setup, vmi_device_opener *open_member,
                         struct vmi_device **device, struct vmi_error *error);

#endif
