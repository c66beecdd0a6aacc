/* Opening and closing the TCP device, and the link thread's turn on it. */
#include "netmod/device/tcp/state.h"

#include "util/log.h"
#include "util/memory.h"

#include <errno.h>
#include <stdlib.h>
#include <sys/epoll.h>
#include <unistd.h>

enum {
    /* The rank waits while the link thread works, so that takes its events in small helpings. */
    EVENTS_PER_TURN = 4,
    /* In tenths of a second. */
    LEAST_PATIENCE = 5,
    MOST_PATIENCE = 100,
};

void vmi_tcp_watch(struct vmi_tcp *tcp, int operation, int descriptor, uint32_t events,
                   struct vmi_tcp_watch *watch)
{
    struct epoll_event event = {.events = events, .data.ptr = watch};
    if (epoll_ctl(tcp->service_poller, operation, descriptor, &event) != 0)
        vmi_fatal("the link thread cannot watch a socket: %s", strerror(errno));
}

void vmi_tcp_tend_by(struct vmi_tcp *tcp, uint64_t deadline)
{
    if (deadline >= tcp->tend_at)
        return;
    tcp->tend_at = deadline;
    tcp->hooks.serve_by(tcp->owner.context, deadline);
}

static void tend(struct vmi_tcp *tcp, uint64_t now)
{
    tcp->tend_at = VMI_NEVER;
    vmi_tcp_resume_listening(tcp);
    vmi_tcp_tend_by(tcp, vmi_tcp_handshakes_expire(&tcp->strangers, now));
    vmi_tcp_tend_by(tcp, vmi_tcp_handshakes_expire(&tcp->callers, now));
    vmi_list_for_each (node, &tcp->all_rails) {
        struct vmi_tcp_rail *rail = VMI_CONTAINER_OF(node, struct vmi_tcp_rail, in_all);
        vmi_tcp_tend_by(tcp, vmi_tcp_handshakes_expire(&rail->handshakes, now));
        if (!rail->ended)
            vmi_tcp_tend_by(tcp, rail->ops->tend(rail, now));
    }
}

uint64_t vmi_tcp_serve(struct vmi_tcp *tcp)
{
    /* One at a time, since an event may free what another names. */
    struct epoll_event event;
    unsigned count = 0;
    for (; count < EVENTS_PER_TURN && epoll_wait(tcp->service_poller, &event, 1, 0) == 1; count++) {
        struct vmi_tcp_watch *watch = event.data.ptr;
        watch->ready(watch);
    }
    uint64_t now = vmi_clock_now();
    if (now >= tcp->tend_at)
        tend(tcp, now);
    return tcp->tend_at;
}

int vmi_tcp_service_descriptor(const struct vmi_tcp *tcp)
{
    return tcp->service_poller;
}

struct vmi_device *vmi_tcp_device(struct vmi_tcp *tcp)
{
    return &tcp->device;
}

bool vmi_tcp_flushed(const struct vmi_tcp *tcp)
{
    vmi_list_for_each (node, &tcp->unflushed) {
        const struct vmi_tcp_rail *rail = VMI_CONTAINER_OF(node, struct vmi_tcp_rail, in_unflushed);
        if (rail->ops->has_unsent(rail))
            return false;
    }
    return true;
}

static void close_device(struct vmi_device *device)
{
    struct vmi_tcp *tcp = VMI_CONTAINER_OF(device, struct vmi_tcp, device);
    vmi_tcp_handshakes_cancel(&tcp->strangers);
    vmi_tcp_handshakes_cancel(&tcp->callers);
    for (enum vmi_tcp_audience audience = 0; audience < VMI_TCP_AUDIENCES; audience++)
        if (tcp->listeners[audience].descriptor >= 0)
            close(tcp->listeners[audience].descriptor);
    vmi_list_for_each (node, &tcp->all_rails)
        vmi_tcp_rail_free(VMI_CONTAINER_OF(node, struct vmi_tcp_rail, in_all));
    vmi_tcp_free_spare_segments(tcp);
    vmi_tcp_pipe_close(&tcp->pipe);
    if (tcp->poller >= 0)
        close(tcp->poller);
    if (tcp->service_poller >= 0)
        close(tcp->service_poller);
    if (tcp->flush_timer >= 0)
        close(tcp->flush_timer);
    vmi_tcp_file_limit_restore(&tcp->file_limit);
    free(tcp->ports);
    free(tcp->scratch);
    free(tcp->site_is_relayed);
    free(tcp->route_of_host);
    free(tcp->rails);
    free(tcp);
}

static const struct vmi_device_ops tcp_ops = {
    .kind = VMI_DEVICE_TCP,
    .close = close_device,
    .poll = vmi_tcp_poll,
    .arm = vmi_tcp_arm,
    .disarm = vmi_tcp_disarm,
};

static struct vmi_tcp_contact own_terms(const struct vmi_tcp *tcp, enum vmi_tcp_audience audience)
{
    const struct vmi_config *config = tcp->config;
    uint64_t patience = VMI_MAX(config->link_timeout * 10 / 4, LEAST_PATIENCE);
    /* A capped link gains nothing from more streams. */
    uint64_t streams = config->wan_streams == 0 && config->wan_rate > 0 ? 1 : config->wan_streams;
    return (struct vmi_tcp_contact){
        .job = tcp->roster->job,
        .rank = tcp->roster->rank,
        .wants_encryption = config->tls == VMI_TLS_ALL ||
                            (config->tls == VMI_TLS_WAN && audience == VMI_TCP_OTHER_SITES),
        .streams = (uint8_t) VMI_MIN(streams, VMI_TCP_LANE_LIMIT),
        .patience = (uint8_t) VMI_MIN(patience, MOST_PATIENCE)};
}

static struct vmi_tcp *create(const struct vmi_device_setup *setup,
                              const struct vmi_tcp_hooks *hooks)
{
    struct vmi_tcp *tcp = vmi_allocate_zeroed(1, sizeof *tcp);
    tcp->device.ops = &tcp_ops;
    tcp->owner = setup->owner;
    tcp->hooks = *hooks;
    tcp->config = setup->config;
    tcp->roster = setup->roster;
    tcp->counters = setup->counters;
    tcp->rail_count = setup->roster->size;
    tcp->rails = vmi_allocate_zeroed(tcp->rail_count, sizeof(struct vmi_tcp_rail *));
    tcp->route_of_host = vmi_allocate_zeroed(setup->roster->host_count, sizeof(uint8_t));
    tcp->site_is_relayed = vmi_allocate_zeroed(setup->roster->site_count, sizeof(bool));
    tcp->tend_at = tcp->flush_at = VMI_NEVER;
    tcp->flush_timer = -1;
    struct vmi_list *lists[] = {&tcp->all_rails,      &tcp->unflushed, &tcp->undelivered,
                                &tcp->spare_segments, &tcp->strangers, &tcp->callers};
    for (size_t i = 0; i < VMI_COUNT_OF(lists); i++)
        vmi_list_init(lists[i]);
    for (enum vmi_tcp_audience audience = 0; audience < VMI_TCP_AUDIENCES; audience++)
        tcp->listeners[audience] =
            (struct vmi_tcp_listener){.descriptor = -1, .contact = own_terms(tcp, audience)};
    tcp->poller = epoll_create1(EPOLL_CLOEXEC);
    tcp->service_poller = epoll_create1(EPOLL_CLOEXEC);
    return tcp;
}

/* A card is a contact for the rank's own site and one for the others. Either may be empty. */
static vmi_status listen_to_ranks(struct vmi_tcp *tcp, const bool needed[2],
                                  struct vmi_writer *card, struct vmi_error *error)
{
    for (enum vmi_tcp_audience audience = 0; audience < VMI_TCP_GUESTS; audience++) {
        struct vmi_writer contact = {0};
        if (needed[audience]) {
            vmi_status status = vmi_tcp_listen(tcp, audience, error);
            if (status != VMI_OK)
                return status;
            vmi_tcp_contact_write(&contact, &tcp->listeners[audience].contact);
        }
        vmi_write_blob(card, contact.bytes, contact.size);
        vmi_writer_free(&contact);
    }
    return VMI_OK;
}

vmi_status vmi_tcp_open(const struct vmi_device_setup *setup, const struct vmi_tcp_hooks *hooks,
                        struct vmi_writer *card, struct vmi_tcp **tcp, struct vmi_error *error)
{
    struct vmi_tcp *made = create(setup, hooks);
    /* Classes open nearest first, so if the farthest asks, the site has no use for TCP. */
    const bool needed[] = {[VMI_TCP_OWN_SITE] = setup->link != &setup->config->links[VMI_LINK_WAN],
                           [VMI_TCP_OTHER_SITES] = setup->roster->site_count > 1};
    vmi_status status = VMI_OK;
    if (made->poller < 0 || made->service_poller < 0)
        status =
            vmi_fail(error, VMI_FAILED, "cannot make an epoll set: %s", vmi_cause_of(errno).text);
    else if (!vmi_tcp_flush_open(made))
        status = vmi_fail(error, VMI_FAILED, "cannot make a timer: %s", vmi_cause_of(errno).text);
    else if (card)
        status = listen_to_ranks(made, needed, card, error);
    if (status != VMI_OK) {
        close_device(&made->device);
        return status;
    }
    *tcp = made;
    return VMI_OK;
}
