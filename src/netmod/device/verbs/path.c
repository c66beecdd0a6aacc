#include "netmod/device/verbs/path.h"

#include "util/base.h"
#include "util/clock.h"

#include <errno.h>

enum {
    RETRIES = 6, /* Soft-RoCE takes 7 to mean for ever */
    RETRY_FOR_EVER = 7,
    NOT_READY_PAUSE = 12, /* 0.64 ms */
    HOP_LIMIT = 64,
    PACKET_NUMBERS = 1 << 24,
};

void vmi_verbs_address_write(struct vmi_writer *writer, const struct vmi_verbs_address *address)
{
    vmi_write_u8(writer, address->is_infiniband);
    vmi_write_u16(writer, address->lid);
    vmi_write_raw(writer, address->gid.raw, sizeof address->gid.raw);
    vmi_write_u8(writer, (uint8_t) address->mtu);
    vmi_write_u8(writer, address->partitions.count);
    for (unsigned i = 0; i < address->partitions.count; i++)
        vmi_write_u16(writer, address->partitions.keys[i]);
}

bool vmi_verbs_address_read(struct vmi_reader *reader, struct vmi_verbs_address *address)
{
    address->is_infiniband = vmi_read_u8(reader);
    address->lid = vmi_read_u16(reader);
    vmi_read_raw(reader, address->gid.raw, sizeof address->gid.raw);
    address->mtu = vmi_read_u8(reader);
    address->partitions.count = vmi_read_u8(reader);
    if (address->partitions.count > VMI_VERBS_PARTITION_LIMIT)
        return false;
    for (unsigned i = 0; i < address->partitions.count; i++)
        address->partitions.keys[i] = vmi_read_u16(reader);
    return !reader->failed && address->mtu >= IBV_MTU_256 && address->partitions.count > 0;
}

vmi_status vmi_verbs_path_find(const struct vmi_verbs_port *port, bool we_lead,
                               struct vmi_verbs_path *path, struct vmi_error *error)
{
    const struct vmi_verbs_address *ours = &port->address, *theirs = &path->address;
    if (ours->is_infiniband != theirs->is_infiniband)
        return vmi_fail(error, VMI_UNSUPPORTED, "one port is InfiniBand and the other RoCE");
    if (ours->is_infiniband && ours->gid.global.subnet_prefix != theirs->gid.global.subnet_prefix)
        return vmi_fail(error, VMI_UNSUPPORTED, "they are on different InfiniBand subnets");
    int partition = vmi_verbs_common_partition(&ours->partitions, &theirs->partitions, we_lead);
    if (partition < 0)
        return vmi_fail(error, VMI_UNSUPPORTED,
                        "they share no partition in which either is a full member (their best "
                        "P_Keys are %#06x and %#06x)",
                        ours->partitions.keys[0], theirs->partitions.keys[0]);
    path->partition = (unsigned) partition;
    return VMI_OK;
}

uint32_t vmi_verbs_first_packet(void)
{
    return (uint32_t) (vmi_clock_now() % PACKET_NUMBERS);
}

static bool move(struct ibv_qp *pair, struct ibv_qp_attr *attributes, int which)
{
    errno = ibv_modify_qp(pair, attributes, IBV_QP_STATE | which);
    return errno == 0;
}

bool vmi_verbs_pair_initialise(struct ibv_qp *pair, const struct vmi_verbs_port *port)
{
    struct ibv_qp_attr attributes = {.qp_state = IBV_QPS_INIT,
                                     .pkey_index = port->partition_indexes[0],
                                     .port_num = port->number,
                                     .qp_access_flags = IBV_ACCESS_REMOTE_WRITE};
    return move(pair, &attributes, IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_ACCESS_FLAGS);
}

bool vmi_verbs_pair_start_receiving(struct ibv_qp *pair, const struct vmi_verbs_port *port,
                                    const struct vmi_verbs_path *path)
{
    struct ibv_qp_attr attributes = {
        .qp_state = IBV_QPS_RTR,
        .path_mtu = VMI_MIN(port->address.mtu, path->address.mtu),
        .dest_qp_num = path->queue_pair,
        .rq_psn = path->first_packet % PACKET_NUMBERS,
        .min_rnr_timer = NOT_READY_PAUSE,
        .pkey_index = port->partition_indexes[path->partition],
        .ah_attr = {.dlid = path->address.lid,
                    .sl = port->service_level,
                    .port_num = port->number,
                    .is_global =
                        !port->address.is_infiniband || (port->state.flags & IBV_QPF_GRH_REQUIRED),
                    .grh = {.dgid = path->address.gid,
                            .sgid_index = port->gid_index,
                            .hop_limit = HOP_LIMIT,
                            .traffic_class = port->traffic_class}},
    };
    return move(pair, &attributes,
                IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN | IBV_QP_RQ_PSN |
                    IBV_QP_MAX_DEST_RD_ATOMIC | IBV_QP_MIN_RNR_TIMER |
                    (path->partition > 0 ? IBV_QP_PKEY_INDEX : 0));
}

bool vmi_verbs_pair_start_sending(struct ibv_qp *pair, uint32_t first_packet, uint8_t timeout)
{
    struct ibv_qp_attr attributes = {.qp_state = IBV_QPS_RTS,
                                     .sq_psn = first_packet,
                                     .timeout = timeout,
                                     .retry_cnt = RETRIES,
                                     .rnr_retry = RETRY_FOR_EVER};
    return move(pair, &attributes,
                IBV_QP_TIMEOUT | IBV_QP_RETRY_CNT | IBV_QP_RNR_RETRY | IBV_QP_SQ_PSN |
                    IBV_QP_MAX_QP_RD_ATOMIC);
}
