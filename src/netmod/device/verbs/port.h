/* Finding the adapter port, GID and MTU that a rail uses, and reading the adapter's limits. */
#ifndef VMI_NETMOD_DEVICE_VERBS_PORT_H
#define VMI_NETMOD_DEVICE_VERBS_PORT_H

#include "util/config/config.h"

#include <infiniband/verbs.h>

struct vmi_verbs_port {
    struct ibv_context *context;
    char name[IBV_SYSFS_NAME_MAX + 16]; /* "mlx5_0 port 1" */
    struct ibv_device_attr limits;
    struct ibv_port_attr state;
    uint8_t number, gid_index;
    union ibv_gid gid;
    enum ibv_mtu mtu;
};

/* Opens the fastest active port that fits the rail, and that no other rail takes. The caller closes
 * port->context. */
vmi_status vmi_verbs_port_open(const struct vmi_device_config *config, unsigned rail,
                               struct vmi_verbs_port *port, struct vmi_error *error);

static inline int vmi_verbs_mtu_bytes(enum ibv_mtu mtu)
{
    return 128 << mtu;
}

#endif
