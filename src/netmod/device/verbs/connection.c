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
    OFFER_VERSION = 2,
    /* 1 s, tried 7 times: enough for a congested fabric or a short flap. */
    ACKNOWLEDGE_TIMEOUT = 18,
    PROBE_PAUSE_MICROSECONDS = 100,
    ARP_PAUSE_MICROSECONDS = 10000,
};

/* An adapter tells how much it can send inline only by refusing more. */
static bool create_queue_pair(struct vmi_verbs_endpoint *endpoint)
{
    const struct vmi_verbs *verbs = endpoint->device;
    for (uint32_t wish = VMI_VERBS_INLINE_WISH;; wish /= 2) {
        struct ibv_qp_init_attr plan = {
            .qp_context = endpoint,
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

/* An adapter that has run out of queue pairs says ENOMEM, as for locked memory. */
static vmi_status explain_no_queue_pair(const struct vmi_verbs *verbs, struct vmi_error *error)
{
    bool is_shortage = errno == ENOMEM;
    vmi_status status = vmi_verbs_explain(verbs, "make a queue pair", error);
    if (is_shortage && error)
        vmi_error_set(error,
                      "%s. This rank has %u queue pairs, and the adapter allows %d for all "
                      "processes together",
                      error->text, verbs->endpoints.used, verbs->port.limits.max_qp);
    return status;
}

static void write_offer(struct vmi_verbs_endpoint *endpoint, struct vmi_writer *offer)
{
    vmi_write_u8(offer, OFFER_VERSION);
    vmi_write_u32(offer, endpoint->token);
    vmi_write_u32(offer, endpoint->queue_pair->qp_num);
    vmi_write_u32(offer, endpoint->first_packet);
    vmi_verbs_address_write(offer, &endpoint->device->port.address);
    vmi_verbs_slots_grant(endpoint, offer);
}

vmi_status vmi_verbs_offer(struct vmi_device *device, uint32_t peer, struct vmi_writer *offer,
                           struct vmi_endpoint **endpoint, struct vmi_error *error)
{
    struct vmi_verbs *verbs = vmi_verbs_of(device);
    if (verbs->fatal_event)
        return vmi_fail(error, VMI_FAILED, "%s has failed: %s", verbs->port.name,
                        verbs->fatal_event);
    struct vmi_verbs_endpoint *made = vmi_allocate_zeroed(1, sizeof *made);
    made->endpoint = (struct vmi_endpoint){.ops = device->ops,
                                           .limits = {VMI_MODULE_BODY_LIMIT, .exposes_from = 1}};
    made->device = verbs;
    made->peer = peer;
    made->first_packet = vmi_verbs_first_packet();
    if (!create_queue_pair(made) || !vmi_verbs_pair_initialise(made->queue_pair, &verbs->port)) {
        vmi_status status = explain_no_queue_pair(verbs, error);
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

static bool *silence_of_host(const struct vmi_verbs_endpoint *endpoint)
{
    const struct vmi_verbs *verbs = endpoint->device;
    return &verbs->silent_hosts[verbs->roster->host_of_rank[endpoint->peer]];
}

static vmi_status report_silence(const struct vmi_verbs_endpoint *endpoint, struct vmi_error *error)
{
    *silence_of_host(endpoint) = true;
    return vmi_fail(error, VMI_FAILED, "%s gets no answer from the host of rank %u",
                    endpoint->device->port.name, endpoint->peer);
}

/* The kernel gives ARP one second, which is too little while a large job starts. */
static bool start_receiving(const struct vmi_verbs_endpoint *endpoint,
                            const struct vmi_verbs_path *path)
{
    const struct vmi_verbs *verbs = endpoint->device;
    uint64_t deadline = vmi_clock_now() + VMI_MAX(PROBE_PATIENCE, verbs->patience_without_fallback);
    while (!vmi_verbs_pair_start_receiving(endpoint->queue_pair, &verbs->port, path)) {
        if (errno != ETIMEDOUT || vmi_clock_now() >= deadline)
            return false;
        usleep(ARP_PAUSE_MICROSECONDS);
    }
    return true;
}

vmi_status vmi_verbs_join(struct vmi_endpoint *generic, struct vmi_reader *offer,
                          struct vmi_error *error)
{
    struct vmi_verbs_endpoint *endpoint = vmi_verbs_endpoint_of(generic);
    const struct vmi_verbs *verbs = endpoint->device;
    uint8_t version = vmi_read_u8(offer);
    endpoint->peers_token = vmi_read_u32(offer);
    struct vmi_verbs_path path;
    path.queue_pair = vmi_read_u32(offer);
    path.first_packet = vmi_read_u32(offer);
    if (version != OFFER_VERSION || !vmi_verbs_address_read(offer, &path.address) ||
        !vmi_verbs_slots_accept(endpoint, offer))
        return vmi_fail(error, VMI_INVALID, "rank %u's verbs offer is malformed", endpoint->peer);
    struct vmi_error why;
    if (vmi_verbs_path_find(&verbs->port, verbs->roster->rank < endpoint->peer, &path, &why) !=
        VMI_OK)
        return vmi_fail(error, VMI_UNSUPPORTED, "%s cannot reach rank %u: %s", verbs->port.name,
                        endpoint->peer, why.text);
    if (*silence_of_host(endpoint))
        return report_silence(endpoint, error);
    if (start_receiving(endpoint, &path) &&
        vmi_verbs_pair_start_sending(endpoint->queue_pair, endpoint->first_packet,
                                     ACKNOWLEDGE_TIMEOUT))
        return VMI_OK;
    if (errno == ETIMEDOUT)
        return report_silence(endpoint, error);
    return vmi_fail(error, VMI_FAILED, "%s cannot reach rank %u: %s", verbs->port.name,
                    endpoint->peer, strerror(errno));
}

/* Separate InfiniBand fabrics often share the default prefix, and a route does not show that the
 * switches pass RoCE, so only an answer proves an endpoint. */
vmi_status vmi_verbs_probe(struct vmi_endpoint *generic, struct vmi_error *error)
{
    struct vmi_verbs_endpoint *endpoint = vmi_verbs_endpoint_of(generic);
    struct vmi_verbs *verbs = endpoint->device;
    if (!endpoint->probe_deadline && !*silence_of_host(endpoint)) {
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
    if (endpoint->ended || is_late)
        return report_silence(endpoint, error);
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
