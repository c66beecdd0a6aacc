/* Opening and closing the libfabric device, driving its provider, and sleeping. */
#include "netmod/device/ofi/state.h"

#include "util/memory.h"

#include <errno.h>
#include <stdlib.h>
#include <sys/epoll.h>
#include <sys/timerfd.h>
#include <unistd.h>

#define SHORTEST_NAP (20 * VMI_MICROSECOND)
#define LONGEST_NAP VMI_MILLISECOND

static unsigned poll_device(struct vmi_device *device)
{
    struct vmi_ofi *ofi = vmi_ofi_of(device);
    unsigned events = vmi_list_is_empty(&ofi->ready) ? 0 : vmi_ofi_push_ready(ofi);
    ofi->polls++;
    ofi->is_polling = true;
    events += vmi_ofi_progress(ofi);
    if (VMI_UNLIKELY(!vmi_list_is_empty(&ofi->holding)))
        events += vmi_ofi_deliver_held(ofi);
    if (!vmi_list_is_empty(&ofi->finished_copies))
        events += vmi_ofi_finish_copies(ofi);
    ofi->is_polling = false;
    if (events == 0)
        return 0;
    ofi->idle_since = 0;
    return events + (vmi_list_is_empty(&ofi->ready) ? 0 : vmi_ofi_push_ready(ofi));
}

/* 0 clears it. */
static void set_alarm(struct vmi_ofi *ofi, uint64_t delay)
{
    vmi_clock_set_timer(ofi->alarm, delay > 0 ? vmi_clock_now() + delay : VMI_NEVER);
    ofi->is_alarm_set = delay > 0;
}

/* Whether the provider's descriptor will tell of its next event. */
static bool may_block(struct vmi_ofi *ofi)
{
    struct fid *queue = &ofi->completions->fid;
    return ofi->events >= 0 && fi_trywait(ofi->provider.fabric, &queue, 1) == FI_SUCCESS;
}

static enum vmi_advance advance(struct vmi_device *device)
{
    /* A provider cannot send without receiving, and a rank that computes delivers nothing. */
    enum { ROUNDS = 16, MOST_HELD_BYTES = 8 * VMI_MIB };
    struct vmi_ofi *ofi = vmi_ofi_of(device);
    bool is_attended = ofi->polls != ofi->polls_at_advance;
    ofi->polls_at_advance = ofi->polls;
    unsigned rounds = 0;
    while ((!is_attended || ofi->is_armed) && rounds < ROUNDS &&
           (ofi->held_bytes < MOST_HELD_BYTES || ofi->regions > 0) && vmi_ofi_progress(ofi) > 0)
        rounds++;
    bool is_greeting = vmi_ofi_review_endpoints(ofi);
    bool has_moved = vmi_ofi_push_ready(ofi) + rounds > 0;
    /* This may have taken the events that a sleeper was to be woken by. */
    if (ofi->is_armed && (has_moved || (!ofi->is_alarm_set && !may_block(ofi))))
        set_alarm(ofi, 1);
    ofi->is_watched = has_moved || ofi->regions > 0 || !vmi_list_is_empty(&ofi->ready) ||
                      !vmi_list_is_empty(&ofi->unsettled) || !vmi_list_is_empty(&ofi->copies);
    if (!ofi->is_watched)
        return VMI_ADVANCE_DONE;
    return is_greeting || (has_moved && !is_attended) ? VMI_ADVANCE_MOVING : VMI_ADVANCE_STUCK;
}

/* Some providers have no descriptor, and none has an event for room. Then a sleep is a nap, which
 * is a fraction of the wait so far. The descriptor is in our set only meanwhile, because each set
 * that holds it adds to the cost of every packet. */
static int arm(struct vmi_device *device)
{
    struct vmi_ofi *ofi = vmi_ofi_of(device);
    ofi->is_armed = true;
    vmi_ofi_post_receives(ofi);
    struct epoll_event readable = {.events = EPOLLIN};
    ofi->awaits_events =
        may_block(ofi) && epoll_ctl(ofi->wake, EPOLL_CTL_ADD, ofi->events, &readable) == 0;
    if (!ofi->awaits_events || !vmi_list_is_empty(&ofi->ready) ||
        !vmi_list_is_empty(&ofi->spent_buffers)) {
        uint64_t now = vmi_clock_now();
        if (ofi->idle_since == 0)
            ofi->idle_since = now;
        set_alarm(ofi, VMI_MIN(SHORTEST_NAP + (now - ofi->idle_since) / 4, LONGEST_NAP));
    }
    return ofi->wake;
}

static void disarm(struct vmi_device *device)
{
    struct vmi_ofi *ofi = vmi_ofi_of(device);
    if (ofi->awaits_events)
        epoll_ctl(ofi->wake, EPOLL_CTL_DEL, ofi->events, NULL);
    if (ofi->is_alarm_set)
        set_alarm(ofi, 0);
    ofi->is_armed = ofi->awaits_events = false;
}

static void cancel_receives(struct vmi_ofi *ofi)
{
    vmi_list_for_each (node, &ofi->posted_buffers)
        fi_cancel(&ofi->ep->fid, &vmi_ofi_buffer_at(node)->operation.context);
}

/* Posts no buffer again. */
static void take_last_completions(struct vmi_ofi *ofi)
{
    do
        vmi_list_init(&ofi->spent_buffers);
    while (vmi_ofi_progress(ofi) > 0);
}

/* Memory that is bound to the endpoint must be closed before it. Any other may be in use until the
 * endpoint has been closed. */
static void close_endpoint_and_memory(struct vmi_ofi *ofi)
{
    bool is_bound = ofi->provider.mr_mode & FI_MR_ENDPOINT;
    if (is_bound)
        cancel_receives(ofi);
    /* Without a shared receive queue, ofi_rxm crashes on a packet that it finds while closing. */
    if (!vmi_list_is_empty(&ofi->posted_buffers))
        take_last_completions(ofi);
    if (ofi->ep && !is_bound)
        fi_close(&ofi->ep->fid);
    struct vmi_list *copies[] = {&ofi->finished_copies, &ofi->abandoned_copies};
    for (size_t i = 0; i < VMI_COUNT_OF(copies); i++)
        vmi_list_for_each (node, copies[i])
            vmi_ofi_release_copy(ofi, vmi_ofi_copy_at(node));
    vmi_ofi_memory_unregister(ofi);
    if (ofi->ep && is_bound)
        fi_close(&ofi->ep->fid);
    for (size_t i = 0; i < VMI_COUNT_OF(copies); i++)
        vmi_list_for_each (node, copies[i])
            free(vmi_ofi_copy_at(node));
    vmi_ofi_memory_free(ofi);
}

static void close_device(struct vmi_device *device)
{
    struct vmi_ofi *ofi = vmi_ofi_of(device);
    for (uint32_t token = 1; token <= ofi->endpoints.used; token++)
        vmi_ofi_disconnect(vmi_id_table_find(&ofi->endpoints, token));
    close_endpoint_and_memory(ofi);
    if (ofi->addresses)
        fi_close(&ofi->addresses->fid);
    if (ofi->completions)
        fi_close(&ofi->completions->fid);
    if (ofi->domain)
        fi_close(&ofi->domain->fid);
    vmi_ofi_provider_close(&ofi->provider);
    for (uint32_t token = 1; token <= ofi->endpoints.used; token++) {
        struct vmi_ofi_endpoint *endpoint = vmi_id_table_find(&ofi->endpoints, token);
        vmi_ofi_discard_arrivals(endpoint);
        free(endpoint->failure);
        free(endpoint);
    }
    vmi_id_table_free(&ofi->endpoints);
    close(ofi->wake);
    close(ofi->alarm);
    free(ofi->silent_hosts);
    free(ofi);
}

static const struct vmi_device_ops ofi_ops = {
    .close = close_device,
    .offer = vmi_ofi_offer,
    .join = vmi_ofi_join,
    .probe = vmi_ofi_probe,
    .disconnect = vmi_ofi_disconnect,
    .send = vmi_ofi_send,
    .poll = poll_device,
    .advance = advance,
    .arm = arm,
    .disarm = disarm,
    .expose = vmi_ofi_expose,
    .withdraw = vmi_ofi_withdraw,
    .put = vmi_ofi_put,
    .get = vmi_ofi_get,
};

static int open_completions(struct vmi_ofi *ofi)
{
    enum { ENTRIES = 4096 };
    struct fi_cq_attr shape = {
        .size = ENTRIES, .format = FI_CQ_FORMAT_DATA, .wait_obj = FI_WAIT_FD};
    struct fid_cq *queue = NULL;
    int result = fi_cq_open(ofi->domain, &shape, &queue, NULL);
    if (result == 0 && fi_control(&queue->fid, FI_GETWAIT, &ofi->events) != 0)
        ofi->events = -1;
    shape.wait_obj = FI_WAIT_NONE;
    if (result != 0)
        result = fi_cq_open(ofi->domain, &shape, &queue, NULL);
    ofi->completions = result == 0 ? queue : NULL;
    return result;
}

static vmi_status open_endpoint(struct vmi_ofi *ofi, struct vmi_error *error)
{
    struct fi_info *info = ofi->provider.info;
    struct fi_av_attr table = {.type = info->domain_attr->av_type};
    for (uint32_t rank = 0; rank < ofi->context.roster->size; rank++)
        table.count += vmi_roster_link_class(ofi->context.roster, rank) != VMI_LINK_WAN;
    const char *step = "domain";
    int result = fi_domain(ofi->provider.fabric, info, &ofi->domain, NULL);
    if (result == 0) {
        step = "completion queue";
        result = open_completions(ofi);
    }
    if (result == 0) {
        step = "address vector";
        result = fi_av_open(ofi->domain, &table, &ofi->addresses, NULL);
    }
    if (result == 0) {
        step = "endpoint";
        result = fi_endpoint(ofi->domain, info, &ofi->ep, NULL);
    }
    if (result == 0)
        result = fi_ep_bind(ofi->ep, &ofi->addresses->fid, 0);
    if (result == 0)
        result = fi_ep_bind(ofi->ep, &ofi->completions->fid, FI_TRANSMIT | FI_RECV);
    if (result == 0)
        result = fi_enable(ofi->ep);
    if (result == 0)
        return VMI_OK;
    vmi_error_set(error, "libfabric's provider %s cannot open its %s on %s: %s",
                  info->fabric_attr->prov_name, step, info->domain_attr->name,
                  fi_strerror(-result));
    if (result == -FI_ENOMEM && vmi_pinning_limit() != SIZE_MAX)
        vmi_error_set(error, "%s, perhaps " VMI_PINNING_ADVICE, error->text,
                      vmi_pinning_limit() / VMI_KIB);
    return VMI_FAILED;
}

static vmi_status start(struct vmi_ofi *ofi, const struct vmi_device_setup *setup, unsigned rail,
                        struct vmi_error *error)
{
    ofi->wake = epoll_create1(EPOLL_CLOEXEC);
    ofi->alarm = timerfd_create(CLOCK_MONOTONIC, TFD_CLOEXEC);
    if (ofi->wake < 0 || ofi->alarm < 0 ||
        epoll_ctl(ofi->wake, EPOLL_CTL_ADD, ofi->alarm, &(struct epoll_event){.events = EPOLLIN}))
        return vmi_fail(error, VMI_FAILED, "cannot wait for libfabric's events: %s",
                        vmi_cause_of(errno).text);
    vmi_status status = vmi_ofi_provider_open(setup, rail, &ofi->provider, error);
    if (status == VMI_OK)
        status = vmi_ofi_plan(ofi, error);
    if (status == VMI_OK)
        status = open_endpoint(ofi, error);
    setup->context.process->restore_variables();
    unsigned rails = VMI_MAX(setup->device->rail_count, 1);
    return status == VMI_OK ? vmi_ofi_memory_start(ofi, rails, error) : status;
}

vmi_status vmi_ofi_open(const struct vmi_device_setup *setup, unsigned rail,
                        VMI_UNUSED struct vmi_writer *address, struct vmi_device **device,
                        struct vmi_error *error)
{
    const struct vmi_roster *roster = setup->context.roster;
    struct vmi_ofi *ofi = vmi_allocate(sizeof *ofi);
    *ofi = (struct vmi_ofi){
        .device = {&ofi_ops, setup->owner},
        .context = setup->context,
        .silent_hosts = vmi_allocate_zeroed(roster->host_count, sizeof(bool)),
        .credits = setup->link->disable_short_rdma ? 0 : (uint16_t) setup->link->short_rdma_credits,
        .events = -1,
    };
    struct vmi_list *lists[] = {&ofi->blocks,          &ofi->free_buffers, &ofi->spent_buffers,
                                &ofi->posted_buffers,  &ofi->ready,        &ofi->holding,
                                &ofi->unsettled,       &ofi->copies,       &ofi->finished_copies,
                                &ofi->abandoned_copies};
    for (size_t i = 0; i < VMI_COUNT_OF(lists); i++)
        vmi_list_init(lists[i]);
    vmi_status status = start(ofi, setup, rail, error);
    if (status != VMI_OK) {
        close_device(&ofi->device);
        return status;
    }
    vmi_ofi_post_receives(ofi);
    const struct fi_info *info = ofi->provider.info;
    vmi_log(vmi_module_news_level(roster), "ofi uses the provider %s of libfabric %u.%u, on %s%s",
            info->fabric_attr->prov_name, FI_MAJOR(fi_version()), FI_MINOR(fi_version()),
            info->domain_attr->name,
            ofi->events < 0 ? "; it cannot wake a rank, so waits are naps" : "");
    *device = &ofi->device;
    return VMI_OK;
}
