/* Finding the adapter port that a rail uses, with its GID, MTU, partitions and traffic class. */
#ifndef VMI_NETMOD_DEVICE_VERBS_PORT_H
#define VMI_NETMOD_DEVICE_VERBS_PORT_H

#include "netmod/device/verbs/path.h"
#include "util/job/roster.h"

/* Opens one of the fastest active ports that fit the rail, and that no other rail takes. It can
 * send packets of packet_size. The caller closes port->context. */
vmi_status vmi_verbs_port_open(const struct vmi_device_config *config, unsigned rail,
                               const struct vmi_roster *roster, size_t packet_size,
                               struct vmi_verbs_port *port, struct vmi_error *error);

static inline int vmi_verbs_mtu_bytes(enum ibv_mtu mtu)
{
    return 128 << mtu;
}

#endif
