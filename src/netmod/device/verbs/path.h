/* An open port, and the steps that take a queue pair on it to one on another port. */
#ifndef VMI_NETMOD_DEVICE_VERBS_PATH_H
#define VMI_NETMOD_DEVICE_VERBS_PATH_H

#include "netmod/device/verbs/selection.h"
#include "util/wire.h"

/* What the other end must know of a port. */
struct vmi_verbs_address {
    bool is_infiniband;
    uint16_t lid;
    union ibv_gid gid;
    enum ibv_mtu mtu;
    struct vmi_verbs_partitions partitions;
};

struct vmi_verbs_port {
    struct ibv_context *context;
    char name[IBV_SYSFS_NAME_MAX + 16]; /* "mlx5_0 port 1" */
    struct ibv_device_attr limits;
    struct ibv_port_attr state;
    struct vmi_verbs_address address;
    uint16_t partition_indexes[VMI_VERBS_PARTITION_LIMIT]; /* in the port's table */
    uint8_t number, gid_index, traffic_class, service_level;
};

/* Where a queue pair sends to. */
struct vmi_verbs_path {
    struct vmi_verbs_address address;
    uint32_t queue_pair, first_packet;
    unsigned partition; /* a place in our own port's list */
};

void vmi_verbs_address_write(struct vmi_writer *writer, const struct vmi_verbs_address *address);
bool vmi_verbs_address_read(struct vmi_reader *reader, struct vmi_verbs_address *address);

/* Sets path->partition, or says why the two addresses rule a path out. One end leads. */
vmi_status vmi_verbs_path_find(const struct vmi_verbs_port *port, bool we_lead,
                               struct vmi_verbs_path *path, struct vmi_error *error);

/* A start for sequence numbers, such that packets meant for an earlier pair with the same number,
 * or on another fabric, do not fit. */
uint32_t vmi_verbs_first_packet(void);

/* These move it to INIT, RTR and RTS, or set errno. For RoCE the second waits up to a second for
 * ARP. A packet is sent again after 4.096 us * 2^timeout. */
bool vmi_verbs_pair_initialise(struct ibv_qp *pair, const struct vmi_verbs_port *port);
bool vmi_verbs_pair_start_receiving(struct ibv_qp *pair, const struct vmi_verbs_port *port,
                                    const struct vmi_verbs_path *path);
bool vmi_verbs_pair_start_sending(struct ibv_qp *pair, uint32_t first_packet, uint8_t timeout);

#endif
