/* Opening and closing the verbs device, and sleeping on its completion channel. */
#include "netmod/device/verbs/verbs.h"

#include "util/clock.h"
#include "util/log.h"
#include "util/memory.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <unistd.h>

/* Wishes; the adapter's limits and ulimit -l may lower each. */
enum {
    QUEUE_DEPTH = 128,
    SEND_COMPLETIONS = 8192,
    LEAST_SEND_COMPLETIONS = 64,
    COMPLETION_BYTES = 64,
    RECEIVE_BUFFERS = 1023,
    SLOT_BYTES = 256 * 1024,
    LEAST_SLOT_BYTES = 4096,
};

static void *pin(void *context, void *memory, size_t size, enum vmi_access access)
{
    static const int rights[] = {
        [VMI_ACCESS_READ] = 0,
        [VMI_ACCESS_LOCAL] = IBV_ACCESS_LOCAL_WRITE,
        [VMI_ACCESS_REMOTE_WRITE] = IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_WRITE,
    };
    return vmi_verbs_register(context, memory, size, rights[access]);
}

static void unpin(VMI_UNUSED void *context, void *handle)
{
    ibv_dereg_mr(handle);
}

static uint32_t power_of_two_within(size_t most)
{
    uint32_t power = 1;
    while (2 * (size_t) power <= most)
        power *= 2;
    return power;
}

static void plan_slots(struct vmi_verbs *verbs, const struct vmi_link_config *link)
{
    size_t packet = VMI_MIN(link->eagerlen, VMI_MODULE_BODY_LIMIT) + 2 * (size_t) VMI_CACHE_LINE;
    size_t wish = VMI_MAX(2 * (link->short_rdma_credits + 1) * packet, LEAST_SLOT_BYTES);
    size_t allowed = VMI_MIN(SLOT_BYTES, vmi_pinning_limit() / 8 / 8);
    verbs->slot_size = power_of_two_within(VMI_MIN(wish, allowed));
    if (!link->disable_short_rdma && verbs->slot_size >= LEAST_SLOT_BYTES)
        verbs->credits = (uint32_t) link->short_rdma_credits;
}

static bool wake_on(const struct vmi_verbs *verbs, int descriptor)
{
    return fcntl(descriptor, F_SETFL, O_NONBLOCK) == 0 &&
           epoll_ctl(verbs->wake, EPOLL_CTL_ADD, descriptor,
                     &(struct epoll_event){.events = EPOLLIN}) == 0;
}

static vmi_status make_queues(struct vmi_verbs *verbs, struct vmi_error *error)
{
    const struct vmi_verbs_port *port = &verbs->port;
    /* Adapters pin a queue, and round it up to a power of two with one entry to spare. */
    size_t fitting = VMI_MAX(vmi_pinning_limit() / 32 / COMPLETION_BYTES, LEAST_SEND_COMPLETIONS);
    int send_completions = VMI_MIN(
        (int) power_of_two_within(VMI_MIN(SEND_COMPLETIONS, fitting)) - 1, port->limits.max_cqe);
    /* The other half is for the completions that failed endpoints still owe. */
    verbs->work_limit = (uint32_t) send_completions / 2;
    verbs->queue_depth = power_of_two_within(
        VMI_MIN((uint32_t) VMI_MIN(QUEUE_DEPTH, port->limits.max_qp_wr), verbs->work_limit));
    uint32_t receives = vmi_verbs_buffers_allowed((uint32_t) VMI_MIN(
        RECEIVE_BUFFERS, VMI_MIN(port->limits.max_srq_wr, port->limits.max_cqe)));
    verbs->receive_limit = receives;

    verbs->wake = epoll_create1(EPOLL_CLOEXEC);
    verbs->domain = verbs->wake >= 0 ? ibv_alloc_pd(port->context) : NULL;
    verbs->channel = verbs->domain ? ibv_create_comp_channel(port->context) : NULL;
    if (!verbs->channel || !wake_on(verbs, verbs->channel->fd) ||
        !wake_on(verbs, port->context->async_fd))
        return vmi_verbs_explain(verbs, "make a completion channel", error);
    verbs->sent = ibv_create_cq(port->context, send_completions, NULL, verbs->channel, 0);
    verbs->received = ibv_create_cq(port->context, (int) receives, NULL, verbs->channel, 0);
    if (!verbs->sent || !verbs->received)
        return vmi_verbs_explain(verbs, "make completion queues", error);
    struct ibv_srq_init_attr shape = {.attr = {.max_wr = receives, .max_sge = 1}};
    verbs->receive_queue = ibv_create_srq(verbs->domain, &shape);
    if (!verbs->receive_queue)
        return vmi_verbs_explain(verbs, "make a shared receive queue", error);
    return vmi_verbs_buffers_start(verbs, error);
}

static void close_device(struct vmi_device *device)
{
    struct vmi_verbs *verbs = vmi_verbs_of(device);
    vmi_verbs_endpoints_destroy(verbs);
    vmi_list_for_each (node, &verbs->finished_puts) {
        struct vmi_verbs_put *put = VMI_CONTAINER_OF(node, struct vmi_verbs_put, node);
        vmi_cache_release(verbs->cache, put->registration);
        free(put);
    }
    if (verbs->receive_queue)
        ibv_destroy_srq(verbs->receive_queue);
    vmi_verbs_blocks_destroy(verbs);
    vmi_cache_destroy(verbs->cache);
    if (verbs->sent)
        ibv_destroy_cq(verbs->sent);
    if (verbs->received)
        ibv_destroy_cq(verbs->received);
    if (verbs->channel)
        ibv_destroy_comp_channel(verbs->channel);
    if (verbs->domain)
        ibv_dealloc_pd(verbs->domain);
    ibv_close_device(verbs->port.context);
    if (verbs->wake >= 0)
        close(verbs->wake);
    free(verbs->silent_hosts);
    vmi_id_table_free(&verbs->endpoints);
    free(verbs);
}

static enum vmi_advance advance(struct vmi_device *device)
{
    struct vmi_verbs *verbs = vmi_verbs_of(device);
    while (verbs->works > 0 && vmi_verbs_reap(verbs) > 0)
        continue;
    return verbs->works > 0 ? VMI_ADVANCE_MOVING : VMI_ADVANCE_DONE;
}

/* A request for notice cannot be taken back, so its event is cleared here, at the next sleep. */
static int arm(struct vmi_device *device)
{
    struct vmi_verbs *verbs = vmi_verbs_of(device);
    struct ibv_cq *queue = NULL;
    void *context = NULL;
    while (ibv_get_cq_event(verbs->channel, &queue, &context) == 0)
        ibv_ack_cq_events(queue, 1);
    ibv_req_notify_cq(verbs->received, 0);
    ibv_req_notify_cq(verbs->sent, 0);
    verbs->polls_until_events = 0;
    return verbs->wake;
}

static void disarm(VMI_UNUSED struct vmi_device *device)
{
}

static const struct vmi_device_ops verbs_ops = {
    .close = close_device,
    .offer = vmi_verbs_offer,
    .join = vmi_verbs_join,
    .probe = vmi_verbs_probe,
    .disconnect = vmi_verbs_disconnect,
    .send = vmi_verbs_send,
    .poll = vmi_verbs_poll,
    .advance = advance,
    .arm = arm,
    .disarm = disarm,
    .expose = vmi_verbs_expose,
    .withdraw = vmi_verbs_withdraw,
    .put = vmi_verbs_put,
};

/* The peer waits -link-timeout for our side of the negotiation. */
static uint64_t patience_without_fallback(const struct vmi_device_setup *setup)
{
    const struct vmi_link_config *link = setup->link;
    bool has_fallback =
        setup->device->rail_count > 1 ||
        (link->device_count > 1 &&
         vmi_device_has(link->devices[link->device_count - 1].kind, VMI_DEVICE_USES_SOCKETS));
    return has_fallback ? 0 : setup->context.config->link_timeout * VMI_SECOND / 2;
}

static void describe(const struct vmi_verbs *verbs)
{
    const struct vmi_verbs_port *port = &verbs->port;
    struct vmi_error particular;
    if (port->address.is_infiniband)
        vmi_error_set(&particular, "P_Key %#06x", port->address.partitions.keys[0]);
    else
        vmi_error_set(&particular, "traffic class %d", port->traffic_class);
    vmi_log(vmi_module_news_level(verbs->roster),
            "verbs uses %s: %s, GID %d, MTU %d, %s, service level %d", port->name,
            port->address.is_infiniband ? "InfiniBand" : "RoCE", port->gid_index,
            vmi_verbs_mtu_bytes(port->address.mtu), particular.text, port->service_level);
}

vmi_status vmi_verbs_open(const struct vmi_device_setup *setup, unsigned index,
                          VMI_UNUSED struct vmi_writer *address, struct vmi_device **device,
                          struct vmi_error *error)
{
    struct vmi_verbs_port port;
    vmi_status status = vmi_verbs_port_open(setup->device, index, setup->context.roster,
                                            VMI_VERBS_PACKET_LIMIT, &port, error);
    if (status != VMI_OK)
        return status;
    struct vmi_verbs *verbs = vmi_allocate_zeroed(1, sizeof *verbs);
    verbs->device.ops = &verbs_ops;
    verbs->device.owner = setup->owner;
    verbs->roster = setup->context.roster;
    verbs->port = port;
    verbs->silent_hosts = vmi_allocate_zeroed(setup->context.roster->host_count, sizeof(bool));
    verbs->patience_without_fallback = patience_without_fallback(setup);
    vmi_list_init(&verbs->finished_puts);
    bool fork_copies = ibv_is_fork_initialized() == IBV_FORK_UNNEEDED;
    if (!fork_copies)
        ibv_fork_init();
    size_t share_of_pinning = vmi_pinning_limit() / 2 / VMI_MAX(setup->device->rail_count, 1);
    size_t cache_limit = VMI_MIN(setup->context.config->registration_cache, share_of_pinning);
    verbs->cache = vmi_cache_create(&(struct vmi_registrar){verbs, pin, unpin},
                                    vmi_cache_limit_safe_for_fork(cache_limit, fork_copies),
                                    setup->context.counters);
    plan_slots(verbs, setup->link);
    status = make_queues(verbs, error);
    if (status != VMI_OK) {
        close_device(&verbs->device);
        return status;
    }
    describe(verbs);
    *device = &verbs->device;
    return VMI_OK;
}
