/* An endpoint's queue pair, from the offer to its end.
 *
 *   state    event                        action                          next
 *            offer                        make it, and describe our end   INIT
 *   INIT     join                         aim it at the peer's end        RTS
 *   RTS      probe                        write nothing; await the answer RTS
 *   any      drop, or a failed request    stop it; fail the work on it    ERR
 */
#include "netmod/device/verbs/verbs.h"

#include "util/clock.h"
#include "util/memory.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

/* Long enough for a lost packet to be sent again. */
#define PROBE_PATIENCE (3 * VMI_SECOND)

enum {
    OFFER_VERSION = 1,
    /* 4.096 us * 2^18 is 1 s, tried 7 times: enough for a congested fabric or a short flap. */
    ACKNOWLEDGE_TIMEOUT = 18,
    RETRIES = 6, /* Soft-RoCE takes 7 to mean for ever */
    RETRY_FOR_EVER = 7,
    NOT_READY_PAUSE = 12, /* 0.64 ms */
    HOP_LIMIT = 64,
    PACKET_NUMBERS = 1 << 24,
    PROBE_PAUSE_MICROSECONDS = 100,
};

struct remote_end {
    uint32_t queue_pair, first_packet;
    uint16_t lid;
    uint8_t link_layer, mtu;
    union ibv_gid gid;
};

/* An adapter tells how much it can send inline only by refusing more. */
static bool create_queue_pair(struct vmi_verbs_endpoint *endpoint)
{
    const struct vmi_verbs *verbs = endpoint->device;
    for (uint32_t wish = VMI_VERBS_INLINE_WISH;; wish /= 2) {
        struct ibv_qp_init_attr plan = {
            .send_cq = verbs->sent,
            .recv_cq = verbs->received,
            .srq = verbs->receive_queue,
            .cap = {.max_send_wr = verbs->queue_depth, .max_send_sge = 1, .max_inline_data = wish},
            .qp_type = IBV_QPT_RC,
        };
        endpoint->queue_pair = ibv_create_qp(verbs->domain, &plan);
        /* Its queue may count as locked memory. */
        if (!endpoint->queue_pair && errno == ENOMEM && vmi_cache_drop_idle(verbs->cache))
            endpoint->queue_pair = ibv_create_qp(verbs->domain, &plan);
        endpoint->inline_limit = plan.cap.max_inline_data;
        if (endpoint->queue_pair || wish == 0)
            return endpoint->queue_pair != NULL;
    }
}

static bool move(struct vmi_verbs_endpoint *endpoint, struct ibv_qp_attr *attributes, int which)
{
    errno = ibv_modify_qp(endpoint->queue_pair, attributes, IBV_QP_STATE | which);
    return errno == 0;
}

static bool initialise(struct vmi_verbs_endpoint *endpoint)
{
    struct ibv_qp_attr attributes = {.qp_state = IBV_QPS_INIT,
                                     .port_num = endpoint->device->port.number,
                                     .qp_access_flags = IBV_ACCESS_REMOTE_WRITE};
    return move(endpoint, &attributes, IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_ACCESS_FLAGS);
}

static void write_offer(struct vmi_verbs_endpoint *endpoint, struct vmi_writer *offer)
{
    const struct vmi_verbs_port *port = &endpoint->device->port;
    vmi_write_u8(offer, OFFER_VERSION);
    vmi_write_u32(offer, endpoint->token);
    vmi_write_u32(offer, endpoint->queue_pair->qp_num);
    vmi_write_u32(offer, endpoint->first_packet);
    vmi_write_u16(offer, port->state.lid);
    vmi_write_u8(offer, port->state.link_layer);
    vmi_write_u8(offer, (uint8_t) port->mtu);
    vmi_write_raw(offer, port->gid.raw, sizeof port->gid.raw);
    vmi_verbs_slots_grant(endpoint, offer);
}

vmi_status vmi_verbs_offer(struct vmi_device *device, uint32_t peer, struct vmi_writer *offer,
                           struct vmi_endpoint **endpoint, struct vmi_error *error)
{
    struct vmi_verbs *verbs = vmi_verbs_of(device);
    struct vmi_verbs_endpoint *made = vmi_allocate_zeroed(1, sizeof *made);
    made->endpoint = (struct vmi_endpoint){.ops = device->ops,
                                           .limits = {VMI_MODULE_BODY_LIMIT, .exposes_from = 1}};
    made->device = verbs;
    made->peer = peer;
    /* So that packets meant for an earlier pair with this number, or on another fabric, do not
     * fit. */
    made->first_packet = (uint32_t) (vmi_clock_now() % PACKET_NUMBERS);
    if (!create_queue_pair(made) || !initialise(made)) {
        vmi_status status = vmi_verbs_explain(verbs, "make a queue pair", error);
        if (made->queue_pair)
            ibv_destroy_qp(made->queue_pair);
        free(made);
        return status;
    }
    made->works = vmi_allocate_zeroed(verbs->queue_depth, sizeof *made->works);
    made->token = vmi_id_table_add(&verbs->endpoints, made);
    write_offer(made, offer);
    *endpoint = &made->endpoint;
    return VMI_OK;
}

static bool start_receiving(struct vmi_verbs_endpoint *endpoint, const struct remote_end *remote)
{
    const struct vmi_verbs_port *port = &endpoint->device->port;
    struct ibv_qp_attr attributes = {
        .qp_state = IBV_QPS_RTR,
        .path_mtu = VMI_MIN(port->mtu, (enum ibv_mtu) remote->mtu),
        .dest_qp_num = remote->queue_pair,
        .rq_psn = remote->first_packet % PACKET_NUMBERS,
        .min_rnr_timer = NOT_READY_PAUSE,
        .ah_attr = {.dlid = remote->lid,
                    .port_num = port->number,
                    .is_global = port->state.link_layer == IBV_LINK_LAYER_ETHERNET ||
                                 (port->state.flags & IBV_QPF_GRH_REQUIRED),
                    .grh = {.dgid = remote->gid,
                            .sgid_index = port->gid_index,
                            .hop_limit = HOP_LIMIT}},
    };
    return move(endpoint, &attributes,
                IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN | IBV_QP_RQ_PSN |
                    IBV_QP_MAX_DEST_RD_ATOMIC | IBV_QP_MIN_RNR_TIMER);
}

static bool start_sending(struct vmi_verbs_endpoint *endpoint)
{
    struct ibv_qp_attr attributes = {.qp_state = IBV_QPS_RTS,
                                     .sq_psn = endpoint->first_packet,
                                     .timeout = ACKNOWLEDGE_TIMEOUT,
                                     .retry_cnt = RETRIES,
                                     .rnr_retry = RETRY_FOR_EVER};
    return move(endpoint, &attributes,
                IBV_QP_TIMEOUT | IBV_QP_RETRY_CNT | IBV_QP_RNR_RETRY | IBV_QP_SQ_PSN |
                    IBV_QP_MAX_QP_RD_ATOMIC);
}

vmi_status vmi_verbs_join(struct vmi_endpoint *generic, struct vmi_reader *offer,
                          struct vmi_error *error)
{
    struct vmi_verbs_endpoint *endpoint = vmi_verbs_endpoint_of(generic);
    const struct vmi_verbs_port *port = &endpoint->device->port;
    uint8_t version = vmi_read_u8(offer);
    endpoint->peers_token = vmi_read_u32(offer);
    struct remote_end remote;
    remote.queue_pair = vmi_read_u32(offer);
    remote.first_packet = vmi_read_u32(offer);
    remote.lid = vmi_read_u16(offer);
    remote.link_layer = vmi_read_u8(offer);
    remote.mtu = vmi_read_u8(offer);
    vmi_read_raw(offer, remote.gid.raw, sizeof remote.gid.raw);
    if (version != OFFER_VERSION || remote.mtu < IBV_MTU_256 ||
        !vmi_verbs_slots_accept(endpoint, offer))
        return vmi_fail(error, VMI_INVALID, "rank %u's verbs offer is malformed", endpoint->peer);
    if ((remote.link_layer == IBV_LINK_LAYER_ETHERNET) !=
        (port->state.link_layer == IBV_LINK_LAYER_ETHERNET))
        return vmi_fail(error, VMI_UNSUPPORTED,
                        "of %s and rank %u's port, one is InfiniBand and the other RoCE",
                        port->name, endpoint->peer);
    if (port->state.link_layer != IBV_LINK_LAYER_ETHERNET &&
        port->gid.global.subnet_prefix != remote.gid.global.subnet_prefix)
        return vmi_fail(error, VMI_UNSUPPORTED,
                        "%s and rank %u are on different InfiniBand subnets", port->name,
                        endpoint->peer);
    if (!start_receiving(endpoint, &remote) || !start_sending(endpoint))
        return vmi_fail(error, VMI_FAILED, "%s cannot reach rank %u: %s", port->name,
                        endpoint->peer, strerror(errno));
    return VMI_OK;
}

/* Separate InfiniBand fabrics often share the default prefix, and a route does not show that the
 * switches pass RoCE, so only an answer proves an endpoint. */
vmi_status vmi_verbs_probe(struct vmi_endpoint *generic, struct vmi_error *error)
{
    struct vmi_verbs_endpoint *endpoint = vmi_verbs_endpoint_of(generic);
    struct vmi_verbs *verbs = endpoint->device;
    bool *is_silent = &verbs->silent_hosts[verbs->roster->host_of_rank[endpoint->peer]];
    if (!endpoint->probe_deadline && !*is_silent) {
        if (!vmi_verbs_has_room(endpoint, 1))
            return VMI_OK; /* too busy to ask, and failure is still noticed later */
        endpoint->probe_deadline = vmi_clock_now() + PROBE_PATIENCE;
        vmi_verbs_send_nothing(endpoint);
    }
    bool is_late = vmi_clock_now() > endpoint->probe_deadline;
    while (vmi_verbs_reap(verbs) > 0)
        continue;
    if (endpoint->probe_deadline && !endpoint->ended &&
        endpoint->works_done == endpoint->works_posted) {
        endpoint->probe_deadline = 0;
        return VMI_OK;
    }
    if (endpoint->ended || is_late) {
        *is_silent = true;
        return vmi_fail(error, VMI_FAILED, "%s gets no answer from the host of rank %u",
                        verbs->port.name, endpoint->peer);
    }
    usleep(PROBE_PAUSE_MICROSECONDS);
    return VMI_PENDING;
}

void vmi_verbs_endpoints_destroy(struct vmi_verbs *verbs)
{
    for (uint32_t token = 1; token <= verbs->endpoints.used; token++) {
        struct vmi_verbs_endpoint *endpoint = vmi_id_table_find(&verbs->endpoints, token);
        vmi_verbs_disconnect(&endpoint->endpoint);
        ibv_destroy_qp(endpoint->queue_pair);
        free(endpoint->short_starts);
        free(endpoint->works);
        free(endpoint);
    }
}
