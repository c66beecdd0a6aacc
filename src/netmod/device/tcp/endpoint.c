/* What endpoints of both manners do: frames that wait for others or for the rank, and the end. */
#include "netmod/device/tcp/state.h"

#define LONGEST_PAUSE_IN_BURST (30 * VMI_MICROSECOND)

void vmi_tcp_wake(struct vmi_tcp *tcp)
{
    if (tcp->armed)
        tcp->device.owner.wake(tcp->device.owner.context);
}

void vmi_tcp_deliver_later(struct vmi_tcp_endpoint *endpoint)
{
    if (vmi_list_is_empty(&endpoint->in_undelivered))
        vmi_list_append(&endpoint->tcp->undelivered, &endpoint->in_undelivered);
    vmi_tcp_wake(endpoint->tcp);
}

bool vmi_tcp_in_burst(const struct vmi_tcp_endpoint *endpoint, unsigned flags)
{
    if (!(flags & VMI_SEND_GATHER))
        return false;
    /* A poll ends with a flush, so what its handlers send loses nothing by waiting. */
    return endpoint->has_gathered || endpoint->tcp->is_delivering ||
           (endpoint->written_in_poll == endpoint->tcp->polls &&
            vmi_clock_now() - endpoint->written_at < LONGEST_PAUSE_IN_BURST);
}

void vmi_tcp_record_write(struct vmi_tcp_endpoint *endpoint, unsigned flags)
{
    if (!(flags & VMI_SEND_GATHER))
        return;
    endpoint->written_in_poll = endpoint->tcp->polls;
    endpoint->written_at = vmi_clock_now();
}

void vmi_tcp_flush_later(struct vmi_tcp_endpoint *endpoint, bool has_new_frame)
{
    bool is_new = vmi_list_is_empty(&endpoint->in_unflushed);
    if (is_new)
        vmi_list_append(&endpoint->tcp->unflushed, &endpoint->in_unflushed);
    /* Most answers leave at the end of the poll, and the link thread need not be woken for them. */
    if (endpoint->tcp->is_delivering)
        endpoint->tcp->has_answers = true;
    else if (is_new || has_new_frame)
        vmi_device_advance_soon(&endpoint->tcp->device);
}

/* A blocked connection waits for epoll to report room. */
unsigned vmi_tcp_flush_gathered(struct vmi_tcp *tcp)
{

    unsigned count = 0;
    vmi_list_for_each (node, &tcp->unflushed) {
        struct vmi_tcp_endpoint *endpoint =
            VMI_CONTAINER_OF(node, struct vmi_tcp_endpoint, in_unflushed);
        if (endpoint->has_gathered)
            count += endpoint->manner->flush(endpoint);
        if (!endpoint->manner->has_unsent(endpoint))
            vmi_list_remove(node);
    }
    return count;
}

enum vmi_advance vmi_tcp_advance(struct vmi_device *device)
{
    struct vmi_tcp *tcp = vmi_tcp_of(device);
    bool moved = false;
    vmi_list_for_each (node, &tcp->unflushed) {
        struct vmi_tcp_endpoint *endpoint =
            VMI_CONTAINER_OF(node, struct vmi_tcp_endpoint, in_unflushed);
        /* The endpoint may be waiting for an acknowledgement. */
        if (endpoint->manner->listen)
            moved |= endpoint->manner->listen(endpoint);
        moved |= endpoint->manner->flush(endpoint);
        if (!endpoint->manner->has_unsent(endpoint))
            vmi_list_remove(node);
    }
    if (moved)
        vmi_tcp_wake(tcp);
    if (vmi_list_is_empty(&tcp->unflushed))
        return VMI_ADVANCE_DONE;
    return moved ? VMI_ADVANCE_MOVING : VMI_ADVANCE_STUCK;
}

void vmi_tcp_end(struct vmi_tcp_endpoint *endpoint, vmi_status how, const struct vmi_error *why)
{
    const struct vmi_device_owner *owner = &endpoint->tcp->device.owner;
    if (endpoint->ended)
        return;
    endpoint->ended = true;
    vmi_pairing_end(endpoint->pairing);
    owner->ended(owner->context, endpoint->peer->id, how, why);
    vmi_tcp_wake(endpoint->tcp);
}

void vmi_tcp_time_out(struct vmi_tcp_endpoint *endpoint, const char *cause)
{
    const struct vmi_error why = vmi_pairing_explain(endpoint->pairing, cause);
    vmi_tcp_end(endpoint, VMI_TIMEOUT, &why);
}

void vmi_tcp_take_goodbye(struct vmi_tcp_endpoint *endpoint)
{
    vmi_tcp_end(endpoint, VMI_CLOSED, &(struct vmi_error){"it has left"});
}
