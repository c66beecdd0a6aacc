/* A bond makes several devices, one for each adapter port, look like one. Its rail to a peer has a
 * strand on each. Chunks are striped over the strands; frames take the first that is alive, and are
 * kept until the peer acknowledges them. When a strand fails the rest go on, with no frame lost or
 * doubled, and the owner hears of it only when none is left.
 *
 * A member has offer and join, and must accept withdraw on a rail that was dropped. */
#ifndef VMI_NETMOD_LINK_BOND_H
#define VMI_NETMOD_LINK_BOND_H

#include "netmod/device/module.h"

/* Opens a member for each of setup->device's rails. It fails only if none opens. */
vmi_status vmi_bond_open(const struct vmi_device_setup *setup, vmi_device_opener *open_member,
                         struct vmi_device **device, struct vmi_error *error);

#endif
