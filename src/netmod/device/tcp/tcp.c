/* The TCP device's table of operations, and its timer. */
#include "netmod/device/tcp/state.h"

#include "util/memory.h"

#include <errno.h>
#include <stdlib.h>
#include <sys/epoll.h>
#include <unistd.h>

static struct vmi_tcp_endpoint *endpoint_of(struct vmi_endpoint *endpoint)
{
    return VMI_CONTAINER_OF(endpoint, struct vmi_tcp_endpoint, endpoint);
}

static void on_timer(struct vmi_timer *timer, uint64_t now)
{
    vmi_list_for_each (node, &VMI_CONTAINER_OF(timer, struct vmi_tcp, timer)->endpoints) {
        struct vmi_tcp_endpoint *endpoint = VMI_CONTAINER_OF(node, struct vmi_tcp_endpoint, in_all);
        if (!endpoint->ended)
            vmi_timer_run_by(timer, endpoint->manner->tend(endpoint, now));
    }
}

static void on_failure(void *endpoint, const struct vmi_error *why)
{
    vmi_tcp_end(endpoint, VMI_FAILED, why);
}

static vmi_status connect_endpoint(struct vmi_device *device, const struct vmi_peer *peer,
                                   struct vmi_reader *address VMI_UNUSED,
                                   struct vmi_pairing *pairing, struct vmi_endpoint **endpoint,
                                   struct vmi_error *error VMI_UNUSED)
{
    const struct vmi_tcp_endpoint common = {.endpoint.ops = device->ops,
                                            .tcp = vmi_tcp_of(device),
                                            .peer = peer,
                                            .pairing = pairing,
                                            .terms = *vmi_pairing_terms(pairing)};
    struct vmi_tcp_endpoint *made =
        common.terms.resumes ? vmi_tcp_session_create(&common) : vmi_tcp_plain_create(&common);
    vmi_list_init(&made->in_unflushed);
    vmi_list_init(&made->in_undelivered);
    vmi_list_append(&made->tcp->endpoints, &made->in_all);
    vmi_pairing_use(pairing, &(struct vmi_pairing_user){made, made->manner->attach, on_failure});
    *endpoint = &made->endpoint;
    return VMI_OK;
}

static void dial(struct vmi_endpoint *endpoint)
{
    endpoint_of(endpoint)->manner->dial(endpoint_of(endpoint));
}

static enum vmi_sent send_frame(struct vmi_endpoint *endpoint, struct vmi_head head,
                                const void *body, size_t size, unsigned flags)
{
    return endpoint_of(endpoint)->manner->send(endpoint_of(endpoint), head, body, size, flags);
}

static void close_endpoint(struct vmi_tcp_endpoint *endpoint, bool lingers)
{
    vmi_list_remove(&endpoint->in_all);
    vmi_list_remove(&endpoint->in_unflushed);
    vmi_list_remove(&endpoint->in_undelivered);
    endpoint->manner->close(endpoint, lingers);
}

static void disconnect(struct vmi_endpoint *endpoint)
{
    close_endpoint(endpoint_of(endpoint), false);
}

static void close_device(struct vmi_device *device)
{
    struct vmi_tcp *tcp = vmi_tcp_of(device);
    vmi_list_for_each (node, &tcp->endpoints)
        close_endpoint(VMI_CONTAINER_OF(node, struct vmi_tcp_endpoint, in_all), true);
    vmi_segment_pool_empty(&tcp->segments);
    vmi_tcp_pipe_close(&tcp->pipe);
    close(tcp->poller);
    free(tcp->scratch);
    free(tcp);
}

static const struct vmi_device_ops tcp_ops = {
    .close = close_device,
    .connect = connect_endpoint,
    .dial = dial,
    .disconnect = disconnect,
    .send = send_frame,
    .poll = vmi_tcp_poll,
    .advance = vmi_tcp_advance,
    .arm = vmi_tcp_arm,
    .disarm = vmi_tcp_disarm,
};

static vmi_status open_device(const struct vmi_device_setup *setup, unsigned rail VMI_UNUSED,
                              struct vmi_writer *address VMI_UNUSED, struct vmi_device **device,
                              struct vmi_error *error)
{
    int poller = epoll_create1(EPOLL_CLOEXEC);
    if (poller < 0)
        return vmi_fail(error, VMI_FAILED, "cannot make an epoll set: %s",
                        vmi_cause_of(errno).text);
    struct vmi_tcp *tcp = vmi_allocate(sizeof *tcp);
    *tcp = (struct vmi_tcp){{&tcp_ops, setup->owner, false}, setup->context, .poller = poller};
    vmi_timer_init(&tcp->timer, setup->context.thread, on_timer);
    vmi_list_init(&tcp->endpoints);
    vmi_list_init(&tcp->unflushed);
    vmi_list_init(&tcp->undelivered);
    *device = &tcp->device;
    return VMI_OK;
}

const struct vmi_driver vmi_tcp_driver = {.open = open_device};
