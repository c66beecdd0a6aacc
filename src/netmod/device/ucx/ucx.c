/* Opening and closing the UCX device, driving its worker, and sleeping. */
#include "netmod/device/ucx/ucx.h"

#include "netmod/device/ucx/quiet.h"
#include "netmod/device/ucx/settings.h"
#include "util/clock.h"
#include "util/memory.h"

#include <endian.h>
#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/timerfd.h>
#include <unistd.h>

#define SHORTEST_PAUSE (20 * VMI_MICROSECOND)
#define LONGEST_PAUSE (2 * VMI_MILLISECOND)
#define LONGEST_PAUSE_WITHOUT_EVENTS (200 * VMI_MICROSECOND)

static unsigned poll_device(struct vmi_device *device)
{
    struct vmi_ucx *ucx = vmi_ucx_of(device);
    vmi_ucx_end_burst(ucx);
    ucx->polling = ucx->polled_lately = true;
    unsigned events = ucp_worker_progress(ucx->worker);
    if (!vmi_list_is_empty(&ucx->holding_endpoints))
        events += vmi_ucx_deliver_held(ucx);
    if (!vmi_list_is_empty(&ucx->finished_puts))
        events += vmi_ucx_finish_puts(ucx);
    ucx->polling = false;
    vmi_ucx_end_burst(ucx);
    if (events > 0)
        ucx->pause = 0;
    return events;
}

/* 0 clears it. */
static void set_alarm(struct vmi_ucx *ucx, uint64_t nanoseconds)
{
    const struct itimerspec when = {.it_value = vmi_clock_timespec(nanoseconds)};
    timerfd_settime(ucx->alarm, 0, &when, NULL);
    ucx->alarm_set = nanoseconds > 0;
}

static void flushed(void *request, VMI_UNUSED ucs_status_t status, void *ucx)
{
    ((struct vmi_ucx *) ucx)->flushes--;
    ucp_request_free(request);
}

/* A transport may still hold bytes of a send that has finished. Only a flush tells. One of the
 * whole worker would also wait for endpoints that were closed unanswered. */
static bool is_flushing(struct vmi_ucx *ucx)
{
    if (ucx->flushes > 0 || !ucx->unflushed)
        return ucx->flushes > 0;
    const ucp_request_param_t how = {
        .op_attr_mask = UCP_OP_ATTR_FIELD_CALLBACK | UCP_OP_ATTR_FIELD_USER_DATA,
        .cb.send = flushed,
        .user_data = ucx,
    };
    ucx->unflushed = false;
    for (uint32_t token = 1; token <= ucx->endpoints.used; token++) {
        struct vmi_ucx_endpoint *endpoint = vmi_id_table_find(&ucx->endpoints, token);
        if (endpoint->unflushed && !endpoint->ended) {
            ucs_status_ptr_t request = ucp_ep_flush_nbx(endpoint->ep, &how);
            ucx->flushes += UCS_PTR_IS_PTR(request);
        }
        endpoint->unflushed = false;
    }
    return ucx->flushes > 0;
}

/* Outside a poll, so the frames that arrive are held, up to most_held bytes. */
static void run_worker(struct vmi_ucx *ucx, size_t most_held)
{
    enum { ROUNDS = 64 };
    uint32_t waited = ucx->waiting_requests;
    unsigned round = 0;
    while (round < ROUNDS && ucx->held_bytes < most_held && ucp_worker_progress(ucx->worker) > 0)
        round++;
    /* This has taken the events that a sleeper was to be woken by. */
    if (ucx->armed && (round > 0 || ucx->waiting_requests != waited))
        set_alarm(ucx, 1);
}

static vmi_status probe(struct vmi_endpoint *generic, struct vmi_error *error)
{
    struct vmi_ucx_endpoint *endpoint = vmi_ucx_endpoint_of(generic);
    run_worker(endpoint->device, SIZE_MAX);
    return vmi_ucx_probe(endpoint, error);
}

static enum vmi_advance advance(struct vmi_device *device)
{
    /* The worker cannot send without receiving, and a rank that computes delivers nothing. */
    enum { MOST_HELD_BYTES = 8 * VMI_MIB };
    struct vmi_ucx *ucx = vmi_ucx_of(device);
    vmi_ucx_end_burst(ucx);
    /* A rank that both sends and polls needs no help, and a flush would only slow it. */
    bool is_busy = ucx->sent_lately && ucx->polled_lately;
    ucx->sent_lately = ucx->polled_lately = false;
    if (is_busy)
        return VMI_ADVANCE_MOVING;
    run_worker(ucx, MOST_HELD_BYTES);
    return ucx->waiting_requests > 0 || is_flushing(ucx) ? VMI_ADVANCE_MOVING : VMI_ADVANCE_DONE;
}

/* A worker will not be armed while it has work, and some transports count waiting for room as work,
 * having no event for it. EFA's has none at all. Then the sleep is cut short, by less and less. */
static int arm(struct vmi_device *device)
{
    struct vmi_ucx *ucx = vmi_ucx_of(device);
    ucx->armed = true;
    if (ucp_worker_arm(ucx->worker) != UCS_OK || ucx->waiting_requests > 0 || ucx->lacks_events) {
        uint64_t longest = ucx->lacks_events ? LONGEST_PAUSE_WITHOUT_EVENTS : LONGEST_PAUSE;
        ucx->pause = VMI_MIN(VMI_MAX(2 * ucx->pause, SHORTEST_PAUSE), longest);
        set_alarm(ucx, ucx->pause);
    }
    return ucx->wake;
}

static void disarm(struct vmi_device *device)
{
    struct vmi_ucx *ucx = vmi_ucx_of(device);
    ucx->armed = false;
    if (ucx->alarm_set)
        set_alarm(ucx, 0);
}

static void close_worker(struct vmi_ucx *ucx)
{
    for (uint32_t token = 1; token <= ucx->endpoints.used; token++)
        vmi_ucx_disconnect(vmi_id_table_find(&ucx->endpoints, token));
    while (ucp_worker_progress(ucx->worker) > 0)
        continue;
    vmi_ucx_finish_puts(ucx);
    if (ucx->identity.address)
        ucp_worker_release_address(ucx->worker, ucx->identity.address);
    ucp_worker_destroy(ucx->worker);
}

static void close_device(struct vmi_device *device)
{
    struct vmi_ucx *ucx = vmi_ucx_of(device);
    if (ucx->worker)
        close_worker(ucx);
    for (uint32_t token = 1; token <= ucx->endpoints.used; token++) {
        struct vmi_ucx_endpoint *endpoint = vmi_id_table_find(&ucx->endpoints, token);
        vmi_ucx_discard_held(endpoint);
        free(endpoint);
    }
    vmi_id_table_free(&ucx->targets);
    vmi_cache_destroy(ucx->cache);
    if (ucx->body_type)
        ucp_dt_destroy(ucx->body_type);
    if (ucx->context)
        ucp_cleanup(ucx->context);
    if (ucx->wake >= 0)
        close(ucx->wake);
    if (ucx->alarm >= 0)
        close(ucx->alarm);
    free(ucx->spare_send);
    free(ucx->silent_hosts);
    vmi_id_table_free(&ucx->endpoints);
    free(ucx);
}

static const struct vmi_device_ops ucx_ops = {
    .close = close_device,
    .offer = vmi_ucx_offer,
    .join = vmi_ucx_join,
    .probe = probe,
    .disconnect = vmi_ucx_disconnect,
    .send = vmi_ucx_send,
    .poll = poll_device,
    .advance = advance,
    .arm = arm,
    .disarm = disarm,
    .expose = vmi_ucx_expose,
    .withdraw = vmi_ucx_withdraw,
    .put = vmi_ucx_put,
    .get = vmi_ucx_get,
};

static ucs_status_t make_context(struct vmi_ucx *ucx, const char *transports)
{
    ucp_config_t *config = NULL;
    ucs_status_t status = ucp_config_read(NULL, NULL, &config);
    if (status != UCS_OK)
        return status;
    if (*transports)
        status = ucp_config_modify(config, "TLS", transports);
    const ucp_params_t request = {
        .field_mask = UCP_PARAM_FIELD_FEATURES | UCP_PARAM_FIELD_ESTIMATED_NUM_EPS,
        .features = UCP_FEATURE_AM | UCP_FEATURE_RMA | UCP_FEATURE_WAKEUP,
        .estimated_num_eps = ucx->roster->size,
    };
    if (status == UCS_OK)
        status = ucp_init(&request, config, &ucx->context);
    ucp_config_release(config);
    return status;
}

static ucs_status_t frame_arrived(void *context, const void *header_bytes, size_t header_size,
                                  void *body, size_t size, const ucp_am_recv_param_t *how)
{
    struct vmi_ucx *ucx = context;
    const struct vmi_ucx_header *header = header_bytes;
    if (header_size != sizeof *header)
        return UCS_OK;
    struct vmi_ucx_endpoint *endpoint = vmi_id_table_find(&ucx->endpoints, le32toh(header->token));
    if (!endpoint || endpoint->ended)
        return UCS_OK;
    bool is_announced = how->recv_attr & UCP_AM_RECV_ATTR_FLAG_RNDV;
    if (is_announced && header->kind == VMI_UCX_HANDOVER)
        return vmi_ucx_handover_arrived(endpoint, header, body, size);
    size_t limit = header->kind == VMI_UCX_BATCH ? VMI_UCX_BATCH_LIMIT : VMI_MODULE_BODY_LIMIT;
    if (is_announced || header->kind > VMI_UCX_BATCH || size > limit)
        vmi_ucx_fail(endpoint, "the peer sent a malformed frame");
    else
        vmi_ucx_take(endpoint, header, body, size);
    return UCS_OK;
}

static ucs_status_t start_receiving(struct vmi_ucx *ucx)
{
    const ucp_am_handler_param_t handler = {
        .field_mask = UCP_AM_HANDLER_PARAM_FIELD_ID | UCP_AM_HANDLER_PARAM_FIELD_FLAGS |
                      UCP_AM_HANDLER_PARAM_FIELD_CB | UCP_AM_HANDLER_PARAM_FIELD_ARG,
        .id = VMI_UCX_FRAME_MESSAGE,
        .flags = UCP_AM_FLAG_WHOLE_MSG,
        .cb = frame_arrived,
        .arg = ucx,
    };
    return ucp_worker_set_am_recv_handler(ucx->worker, &handler);
}

static ucs_status_t make_worker(struct vmi_ucx *ucx)
{
    const ucp_worker_params_t request = {.field_mask = UCP_WORKER_PARAM_FIELD_THREAD_MODE,
                                         .thread_mode = UCS_THREAD_MODE_SERIALIZED};
    ucs_status_t status = ucp_worker_create(ucx->context, &request, &ucx->worker);
    ucx->identity.field_mask = UCP_WORKER_ATTR_FIELD_ADDRESS;
    if (status == UCS_OK)
        status = ucp_worker_query(ucx->worker, &ucx->identity);
    if (status == UCS_OK)
        status = vmi_ucx_sending_start(ucx);
    return status == UCS_OK ? start_receiving(ucx) : status;
}

static vmi_status make_wake_set(struct vmi_ucx *ucx, struct vmi_error *error)
{
    int events = -1;
    struct epoll_event readable = {.events = EPOLLIN};
    ucx->wake = epoll_create1(EPOLL_CLOEXEC);
    ucx->alarm = timerfd_create(CLOCK_MONOTONIC, TFD_CLOEXEC);
    if (ucx->wake < 0 || ucx->alarm < 0 || ucp_worker_get_efd(ucx->worker, &events) != UCS_OK ||
        epoll_ctl(ucx->wake, EPOLL_CTL_ADD, events, &readable) != 0 ||
        epoll_ctl(ucx->wake, EPOLL_CTL_ADD, ucx->alarm, &readable) != 0)
        return vmi_fail(error, VMI_FAILED, "cannot wait for UCX's events: %s",
                        vmi_cause_of(errno).text);
    return VMI_OK;
}

static vmi_status start(struct vmi_ucx *ucx, const struct vmi_device_setup *setup,
                        struct vmi_error *error)
{
    const struct vmi_device_config *device = setup->device;
    vmi_status status = vmi_ucx_settings_apply(setup, error);
    if (status != VMI_OK)
        return status;
    vmi_ucx_quiet_start();
    ucs_status_t result = make_context(ucx, device->transports);
    if (result == UCS_OK)
        result = make_worker(ucx);
    setup->context.process->restore_variables();
    if (result != UCS_OK)
        return vmi_fail(error, VMI_FAILED,
                        "UCX does not start%s%s: %s. ucx_info -d lists its transports here%s",
                        *device->transports ? " on " : "", device->transports,
                        ucs_status_string(result),
                        vmi_pinning_limit() == SIZE_MAX || result == UCS_ERR_NO_DEVICE
                            ? ""
                            : "; RDMA may need \"ulimit -l unlimited\"");
    return make_wake_set(ucx, error);
}

vmi_status vmi_ucx_open(const struct vmi_device_setup *setup, VMI_UNUSED unsigned index,
                        VMI_UNUSED struct vmi_writer *address, struct vmi_device **device,
                        struct vmi_error *error)
{
    struct vmi_ucx *ucx = vmi_allocate_zeroed(1, sizeof *ucx);
    ucx->device.ops = &ucx_ops;
    ucx->device.owner = setup->owner;
    ucx->roster = setup->context.roster;
    ucx->silent_hosts = vmi_allocate_zeroed(ucx->roster->host_count, sizeof(bool));
    ucx->credits = setup->link->disable_short_rdma ? 0 : (uint16_t) setup->link->short_rdma_credits;
    ucx->shuns_sockets = !*setup->device->transports && setup->link->device_count > 1 &&
                         vmi_device_has(setup->link->devices[setup->link->device_count - 1].kind,
                                        VMI_DEVICE_USES_SOCKETS);
    ucx->wake = ucx->alarm = -1;
    vmi_list_init(&ucx->holding_endpoints);
    vmi_list_init(&ucx->finished_puts);
    struct vmi_registrar registrar = vmi_ucx_registrar(ucx);
    size_t cache_limit = vmi_cache_limit_safe_for_fork(setup->context.config->registration_cache,
                                                       vmi_fork_copies_pinned_pages());
    ucx->cache = vmi_cache_create(&registrar, cache_limit, setup->context.counters);
    vmi_status status = start(ucx, setup, error);
    if (status != VMI_OK) {
        close_device(&ucx->device);
        return status;
    }
    *device = &ucx->device;
    return VMI_OK;
}
