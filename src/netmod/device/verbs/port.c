#include "netmod/device/verbs/port.h"

#include "netmod/device/verbs/fabric.h"
#include "netmod/device/verbs/sysfs.h"
#include "util/base.h"
#include "util/log.h"

#include <endian.h>
#include <errno.h>
#include <netinet/in.h>
#include <stdio.h>
#include <string.h>

enum {
    DEFAULT_PARTITION = 0xffff,
    /* DSCP 26 with ECN, which switches are usually set up to carry without loss. UCX uses it too.
     */
    LOSSLESS_TRAFFIC_CLASS = 106,
};

struct survey {
    size_t packet_size;
    struct vmi_verbs_candidates candidates;
    struct vmi_error found; /* every port seen, for the user */
};

static void add_finding(struct survey *survey, const struct ibv_device *adapter,
                        const char *finding)
{
    vmi_error_set(&survey->found, "%s%s%s %s", survey->found.text, *survey->found.text ? ", " : "",
                  adapter->name, finding);
}

static void survey_port(struct survey *survey, struct ibv_device *adapter,
                        struct ibv_context *context, uint8_t number)
{
    struct ibv_port_attr state = {0};
    if (ibv_query_port(context, number, &state) != 0)
        return;
    bool is_active = state.state == IBV_PORT_ACTIVE;
    bool is_too_small = is_active && state.max_msg_sz < survey->packet_size;
    char finding[96];
    (void) snprintf(finding, sizeof finding, "port %d is %s%s", number,
                    ibv_port_state_str(state.state),
                    is_too_small ? " but sends only small messages" : "");
    add_finding(survey, adapter, finding);
    if (!is_active || is_too_small)
        return;
    struct vmi_verbs_candidate candidate = {
        adapter, .port = number, .is_infiniband = state.link_layer != IBV_LINK_LAYER_ETHERNET};
    vmi_verbs_sysfs_describe(&candidate);
    vmi_verbs_candidates_add(&survey->candidates, candidate);
}

static void survey_adapter(struct survey *survey, struct ibv_device *adapter)
{
    if (adapter->transport_type != IBV_TRANSPORT_IB) {
        add_finding(survey, adapter, "is neither InfiniBand nor RoCE");
        return;
    }
    struct ibv_context *context = ibv_open_device(adapter);
    if (!context) {
        add_finding(survey, adapter, "cannot be opened (see the permissions in /dev/infiniband)");
        return;
    }
    struct ibv_device_attr limits;
    if (ibv_query_device(context, &limits) != 0)
        add_finding(survey, adapter, "does not tell its limits");
    else if (limits.max_srq < 1)
        add_finding(survey, adapter, "has no shared receive queue, so try ucx for it");
    else
        for (unsigned number = 1; number <= limits.phys_port_cnt; number++)
            survey_port(survey, adapter, context, (uint8_t) number);
    ibv_close_device(context);
}

/* RoCE v2 crosses routers, and an IPv4 address is the one that a site has most surely set up. */
static int merit_of_gid(const struct ibv_gid_entry *entry)
{
    struct in6_addr address;
    memcpy(&address, entry->gid.raw, sizeof address);
    int reach = IN6_IS_ADDR_V4MAPPED(&address) ? 2 : !IN6_IS_ADDR_LINKLOCAL(&address);
    return 2 * reach + (entry->gid_type == IBV_GID_TYPE_ROCE_V2);
}

/* A work request names its GID in one byte. */
static vmi_status choose_gid(struct vmi_verbs_port *port, int wanted, bool *is_roce_v2,
                             struct vmi_error *error)
{
    if (wanted < 0 && port->address.is_infiniband)
        wanted = 0;
    int best = -1;
    for (int index = 0; index < VMI_MIN(port->state.gid_tbl_len, UINT8_MAX + 1); index++) {
        struct ibv_gid_entry entry;
        if ((wanted >= 0 && index != wanted) ||
            ibv_query_gid_ex(port->context, port->number, (uint32_t) index, &entry, 0) != 0 ||
            merit_of_gid(&entry) <= best)
            continue;
        best = merit_of_gid(&entry);
        *is_roce_v2 = entry.gid_type == IBV_GID_TYPE_ROCE_V2;
        port->address.gid = entry.gid;
        port->gid_index = (uint8_t) index;
    }
    if (best >= 0)
        return VMI_OK;
    if (wanted < 0)
        return vmi_fail(error, VMI_NOT_FOUND, "%s has no GID; give its interface an address",
                        port->name);
    return vmi_fail(error, VMI_NOT_FOUND, "%s has no GID %d; ibv_devinfo -v lists those it has",
                    port->name, wanted);
}

static vmi_status choose_mtu(struct vmi_verbs_port *port, int wanted, struct vmi_error *error)
{
    port->address.mtu = port->state.active_mtu;
    if (wanted < 0)
        return VMI_OK;
    while (port->address.mtu > IBV_MTU_256 && vmi_verbs_mtu_bytes(port->address.mtu) > wanted)
        port->address.mtu--;
    if (vmi_verbs_mtu_bytes(port->address.mtu) == wanted)
        return VMI_OK;
    return vmi_fail(error, VMI_INVALID, "%s takes an MTU that is a power of two from 256 to %d",
                    port->name, vmi_verbs_mtu_bytes(port->state.active_mtu));
}

static void add_partitions(struct vmi_verbs_port *port, bool are_full)
{
    struct vmi_verbs_partitions *partitions = &port->address.partitions;
    for (int index = 0;
         index < port->state.pkey_tbl_len && partitions->count < VMI_VERBS_PARTITION_LIMIT;
         index++) {
        __be16 entry = 0;
        if (ibv_query_pkey(port->context, port->number, index, &entry) != 0)
            continue;
        uint16_t key = be16toh(entry);
        if (key % VMI_VERBS_FULL_MEMBER == 0 || (key > VMI_VERBS_FULL_MEMBER) != are_full)
            continue;
        port->partition_indexes[partitions->count] = (uint16_t) index;
        partitions->keys[partitions->count++] = key;
    }
}

static vmi_status list_partitions(struct vmi_verbs_port *port, struct vmi_error *error)
{
    if (!port->address.is_infiniband) {
        port->address.partitions = (struct vmi_verbs_partitions){{DEFAULT_PARTITION}, 1};
        return VMI_OK;
    }
    add_partitions(port, true);
    add_partitions(port, false);
    if (port->address.partitions.count > 0)
        return VMI_OK;
    return vmi_fail(error, VMI_NOT_FOUND, "the subnet manager has given %s no P_Key", port->name);
}

static uint8_t traffic_class_of(const struct vmi_verbs_candidate *candidate,
                                const struct vmi_device_config *config, bool is_roce_v2)
{
    if (config->has_traffic_class || !is_roce_v2)
        return config->traffic_class;
    int ports_own = vmi_verbs_sysfs_traffic_class(candidate);
    return ports_own >= 0 ? (uint8_t) ports_own : LOSSLESS_TRAFFIC_CLASS;
}

static vmi_status open_candidate(const struct vmi_verbs_candidate *candidate,
                                 const struct vmi_device_config *config,
                                 const struct vmi_rail_config *wanted, struct vmi_verbs_port *port,
                                 struct vmi_error *error)
{
    *port = (struct vmi_verbs_port){.number = candidate->port,
                                    .address.is_infiniband = candidate->is_infiniband,
                                    .service_level = config->service_level};
    (void) snprintf(port->name, sizeof port->name, "%s port %d", candidate->adapter->name,
                    candidate->port);
    port->context = ibv_open_device(candidate->adapter);
    if (!port->context)
        return vmi_fail(error, VMI_FAILED, "cannot open %s: %s", port->name,
                        vmi_cause_of(errno).text);
    vmi_status status = VMI_OK;
    bool is_roce_v2 = false;
    if (ibv_query_device(port->context, &port->limits) != 0 ||
        ibv_query_port(port->context, port->number, &port->state) != 0)
        status = vmi_fail(error, VMI_FAILED, "cannot read the limits of %s", port->name);
    if (status == VMI_OK)
        status = choose_gid(port, wanted->gid, &is_roce_v2, error);
    if (status == VMI_OK)
        status = choose_mtu(port, wanted->mtu, error);
    if (status == VMI_OK)
        status = list_partitions(port, error);
    if (status != VMI_OK) {
        ibv_close_device(port->context);
        return status;
    }
    port->address.lid = port->state.lid;
    port->traffic_class = traffic_class_of(candidate, config, is_roce_v2);
    return VMI_OK;
}

/* The hosts' first ports are taken to reach each other. So does any port that reaches its host's
 * first; another may be on a separate fabric, where only some of the peers are. */
static void move_if_one_fabric(struct vmi_verbs_port *port, const struct vmi_verbs_candidate *own,
                               const struct vmi_device_config *config,
                               const struct vmi_rail_config *wanted)
{
    struct vmi_verbs_port other;
    struct vmi_error why;
    vmi_status status = open_candidate(own, config, wanted, &other, &why);
    if (status == VMI_OK) {
        status = vmi_verbs_check_one_fabric(&other, port, &why);
        ibv_close_device(status == VMI_OK ? port->context : other.context);
    }
    if (status == VMI_OK)
        *port = other;
    else
        vmi_log(VMI_LOG_WARNING, "verbs stays on %s, as %s does not reach it: %s", port->name,
                other.name, why.text);
}

static int local_rank_of(const struct vmi_roster *roster)
{
    int count = 0;
    for (uint32_t rank = 0; rank < roster->rank; rank++)
        count += vmi_roster_link_class(roster, rank) == VMI_LINK_HOST;
    return count;
}

static vmi_status explain_absence(const struct survey *survey, const struct vmi_rail_config *wanted,
                                  struct vmi_error *error)
{
    bool is_taken = false;
    for (unsigned i = 0; i < survey->candidates.count; i++)
        is_taken |= vmi_verbs_candidate_fits(&survey->candidates.all[i], wanted);
    char port[24] = "";
    if (wanted->port >= 0)
        (void) snprintf(port, sizeof port, " %d", wanted->port);
    return vmi_fail(error, VMI_NOT_FOUND, "there is no %sactive RDMA port%s%s%s (%s)",
                    is_taken ? "further " : "", port, *wanted->adapter ? " on adapter " : "",
                    wanted->adapter,
                    *survey->found.text ? survey->found.text : "libibverbs finds no adapter");
}

vmi_status vmi_verbs_port_open(const struct vmi_device_config *config, unsigned rail,
                               const struct vmi_roster *roster, size_t packet_size,
                               struct vmi_verbs_port *port, struct vmi_error *error)
{
    static const struct vmi_rail_config any = {.port = -1, .gid = -1, .mtu = -1};
    const struct vmi_rail_config *rails = config->rail_count > 0 ? config->rails : &any;
    unsigned rail_count = VMI_MAX(config->rail_count, 1);
    struct survey survey = {.packet_size = packet_size};
    struct ibv_device **adapters = ibv_get_device_list(NULL);
    for (size_t i = 0; adapters && adapters[i]; i++)
        survey_adapter(&survey, adapters[i]);
    const struct vmi_verbs_candidate *first =
        vmi_verbs_deal(&survey.candidates, rails, rail_count, rail, VMI_VERBS_WHOLE_HOST);
    const struct vmi_verbs_candidate *own =
        vmi_verbs_deal(&survey.candidates, rails, rail_count, rail, local_rank_of(roster));
    vmi_status status = first ? open_candidate(first, config, &rails[rail], port, error)
                              : explain_absence(&survey, &rails[rail], error);
    if (status == VMI_OK && own && own != first)
        move_if_one_fabric(port, own, config, &rails[rail]);
    if (adapters)
        ibv_free_device_list(adapters);
    return status;
}
