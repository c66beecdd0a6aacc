#include "netmod/device/verbs/port.h"

#include "util/base.h"

#include <errno.h>
#include <netinet/in.h>
#include <stdio.h>
#include <string.h>

enum { CANDIDATE_LIMIT = 64 };

struct candidate {
    struct ibv_device *adapter;
    uint8_t port;
    unsigned merit;
    const struct vmi_rail_config *taker;
};

struct survey {
    struct candidate candidates[CANDIDATE_LIMIT]; /* best first */
    unsigned count;
    struct vmi_error found; /* every port seen, for the user */
};

/* Tenths of a Gbit/s, from the encodings in ibv_port_attr. InfiniBand wins a tie with RoCE. */
static unsigned merit_of(const struct ibv_port_attr *state)
{
    static const unsigned lanes[] = {1, 4, 8, 12, 2};
    static const unsigned lane_rates[] = {25, 50, 100, 100, 140, 250, 500, 1000};
    unsigned width = (unsigned) ffs(state->active_width) - 1;
    unsigned speed = (unsigned) ffs(state->active_speed) - 1;
    bool known = width < VMI_COUNT_OF(lanes) && speed < VMI_COUNT_OF(lane_rates);
    return (known ? lanes[width] * lane_rates[speed] : 0) +
           (state->link_layer != IBV_LINK_LAYER_ETHERNET);
}

static void add_candidate(struct survey *survey, struct candidate candidate)
{
    if (survey->count == CANDIDATE_LIMIT)
        return;
    unsigned place = survey->count++;
    for (; place > 0 && survey->candidates[place - 1].merit < candidate.merit; place--)
        survey->candidates[place] = survey->candidates[place - 1];
    survey->candidates[place] = candidate;
}

static void add_finding(struct survey *survey, struct ibv_device *adapter, const char *finding)
{
    vmi_error_set(&survey->found, "%s%s%s %s", survey->found.text, *survey->found.text ? ", " : "",
                  ibv_get_device_name(adapter), finding);
}

static void survey_port(struct survey *survey, struct ibv_context *context, uint8_t number)
{
    struct ibv_port_attr state = {0};
    if (ibv_query_port(context, number, &state) != 0)
        return;
    char finding[64];
    (void) snprintf(finding, sizeof finding, "port %d is %s", number,
                    ibv_port_state_str(state.state));
    add_finding(survey, context->device, finding);
    if (state.state == IBV_PORT_ACTIVE)
        add_candidate(survey, (struct candidate){context->device, number, merit_of(&state), NULL});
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
    if (ibv_query_device(context, &limits) == 0)
        for (unsigned number = 1; number <= limits.phys_port_cnt; number++)
            survey_port(survey, context, (uint8_t) number);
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
static vmi_status choose_gid(struct vmi_verbs_port *port, int wanted, struct vmi_error *error)
{
    if (wanted < 0 && port->state.link_layer != IBV_LINK_LAYER_ETHERNET)
        wanted = 0;
    int best = -1;
    for (int index = 0; index < VMI_MIN(port->state.gid_tbl_len, UINT8_MAX + 1); index++) {
        struct ibv_gid_entry entry;
        if ((wanted >= 0 && index != wanted) ||
            ibv_query_gid_ex(port->context, port->number, (uint32_t) index, &entry, 0) != 0 ||
            merit_of_gid(&entry) <= best)
            continue;
        best = merit_of_gid(&entry);
        port->gid = entry.gid;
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
    port->mtu = port->state.active_mtu;
    if (wanted < 0)
        return VMI_OK;
    while (port->mtu > IBV_MTU_256 && vmi_verbs_mtu_bytes(port->mtu) > wanted)
        port->mtu--;
    if (vmi_verbs_mtu_bytes(port->mtu) == wanted)
        return VMI_OK;
    return vmi_fail(error, VMI_INVALID, "%s takes an MTU that is a power of two from 256 to %d",
                    port->name, vmi_verbs_mtu_bytes(port->state.active_mtu));
}

static vmi_status open_candidate(const struct candidate *candidate,
                                 const struct vmi_rail_config *wanted, struct vmi_verbs_port *port,
                                 struct vmi_error *error)
{
    *port = (struct vmi_verbs_port){.number = candidate->port};
    (void) snprintf(port->name, sizeof port->name, "%s port %d",
                    ibv_get_device_name(candidate->adapter), candidate->port);
    port->context = ibv_open_device(candidate->adapter);
    if (!port->context)
        return vmi_fail(error, VMI_FAILED, "cannot open %s: %s", port->name,
                        vmi_cause_of(errno).text);
    vmi_status status = VMI_OK;
    if (ibv_query_device(port->context, &port->limits) != 0 ||
        ibv_query_port(port->context, port->number, &port->state) != 0)
        status = vmi_fail(error, VMI_FAILED, "cannot read the limits of %s", port->name);
    if (status == VMI_OK)
        status = choose_gid(port, wanted->gid, error);
    if (status == VMI_OK)
        status = choose_mtu(port, wanted->mtu, error);
    if (status != VMI_OK) {
        ibv_close_device(port->context);
        port->context = NULL;
    }
    return status;
}

static bool fits(const struct candidate *candidate, const struct vmi_rail_config *wanted)
{
    return (wanted->port < 0 || wanted->port == candidate->port) &&
           (!*wanted->adapter ||
            strcmp(wanted->adapter, ibv_get_device_name(candidate->adapter)) == 0);
}

/* Rails that name an adapter choose first. Two of those may share a port, with different GIDs. */
static const struct candidate *deal_ports(struct survey *survey,
                                          const struct vmi_rail_config *rails, unsigned rail_count,
                                          unsigned rail)
{
    for (unsigned turn = 0; turn < 2 * rail_count; turn++) {
        const struct vmi_rail_config *wanted = &rails[turn % rail_count];
        bool is_named = *wanted->adapter;
        if (is_named != (turn < rail_count))
            continue;
        struct candidate *found = survey->candidates, *end = found + survey->count;
        while (found < end && (!fits(found, wanted) ||
                               (found->taker && (!is_named || found->taker->gid == wanted->gid))))
            found++;
        if (wanted == &rails[rail])
            return found < end ? found : NULL;
        if (found < end)
            found->taker = wanted;
    }
    return NULL;
}

static vmi_status explain_absence(const struct survey *survey, const struct vmi_rail_config *wanted,
                                  struct vmi_error *error)
{
    bool is_taken = false;
    for (unsigned i = 0; i < survey->count; i++)
        is_taken |= fits(&survey->candidates[i], wanted);
    char port[24] = "";
    if (wanted->port >= 0)
        (void) snprintf(port, sizeof port, " %d", wanted->port);
    return vmi_fail(error, VMI_NOT_FOUND, "there is no %sactive RDMA port%s%s%s (%s)",
                    is_taken ? "further " : "", port, *wanted->adapter ? " on adapter " : "",
                    wanted->adapter,
                    *survey->found.text ? survey->found.text : "libibverbs finds no adapter");
}

vmi_status vmi_verbs_port_open(const struct vmi_device_config *config, unsigned rail,
                               struct vmi_verbs_port *port, struct vmi_error *error)
{
    static const struct vmi_rail_config any = {.port = -1, .gid = -1, .mtu = -1};
    const struct vmi_rail_config *rails = config->rail_count > 0 ? config->rails : &any;
    struct survey survey = {0};
    struct ibv_device **adapters = ibv_get_device_list(NULL);
    for (size_t i = 0; adapters && adapters[i]; i++)
        survey_adapter(&survey, adapters[i]);
    const struct candidate *chosen =
        deal_ports(&survey, rails, VMI_MAX(config->rail_count, 1), rail);
    vmi_status status = chosen ? open_candidate(chosen, &rails[rail], port, error)
                               : explain_absence(&survey, &rails[rail], error);
    if (adapters)
        ibv_free_device_list(adapters);
    return status;
}
