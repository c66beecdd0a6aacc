/* Frames that wait for others. The rank writes them when it polls, or else the link thread does. */
#include "netmod/device/tcp/state.h"

#include <sys/epoll.h>
#include <sys/timerfd.h>

#define LONGEST_PAUSE_IN_BURST (30 * VMI_MICROSECOND)
#define FIRST_FLUSH_DELAY VMI_MILLISECOND
#define LONGEST_FLUSH_DELAY (16 * VMI_MILLISECOND)

bool vmi_tcp_in_burst(const struct vmi_tcp_rail *rail, unsigned flags)
{
    if (!(flags & VMI_SEND_GATHER))
        return false;
    /* A poll ends with a flush, so what its handlers send loses nothing by waiting. */
    return rail->has_gathered || rail->tcp->is_delivering ||
           (rail->written_in_poll == rail->tcp->polls &&
            vmi_clock_now() - rail->written_at < LONGEST_PAUSE_IN_BURST);
}

void vmi_tcp_note_write(struct vmi_tcp_rail *rail, unsigned flags)
{
    if (!(flags & VMI_SEND_GATHER))
        return;
    rail->written_in_poll = rail->tcp->polls;
    rail->written_at = vmi_clock_now();
}

static void set_timer(struct vmi_tcp *tcp, uint64_t deadline)
{
    tcp->flush_at = deadline;
    vmi_clock_set_timer(tcp->flush_timer, deadline);
}

void vmi_tcp_flush_later(struct vmi_tcp_rail *rail, bool has_new_frame)
{
    struct vmi_tcp *tcp = rail->tcp;
    if (vmi_list_is_empty(&rail->in_unflushed))
        vmi_list_append(&tcp->unflushed, &rail->in_unflushed);
    bool must_hurry = has_new_frame && tcp->flush_delay != FIRST_FLUSH_DELAY;
    if (tcp->flush_at != VMI_NEVER && !must_hurry)
        return;
    if (must_hurry || tcp->flush_delay == 0)
        tcp->flush_delay = FIRST_FLUSH_DELAY;
    uint64_t deadline = vmi_clock_now() + tcp->flush_delay;
    if (deadline < tcp->flush_at)
        set_timer(tcp, deadline);
}

/* A blocked connection waits for epoll to report room. */
unsigned vmi_tcp_flush_gathered(struct vmi_tcp *tcp)
{
    if (VMI_LIKELY(tcp->flush_at == VMI_NEVER))
        return 0;
    unsigned count = 0;
    vmi_list_for_each (node, &tcp->unflushed) {
        struct vmi_tcp_rail *rail = VMI_CONTAINER_OF(node, struct vmi_tcp_rail, in_unflushed);
        if (rail->has_gathered)
            count += rail->ops->flush(rail);
        if (!rail->ops->has_unsent(rail))
            vmi_list_remove(node);
    }
    /* With every core busy, a thread that wakes for nothing stops a rank. The timer is left until
     * it is nearly due, since the next burst would set it again. */
    if (vmi_list_is_empty(&tcp->unflushed) &&
        vmi_clock_now() + FIRST_FLUSH_DELAY / 2 >= tcp->flush_at)
        set_timer(tcp, VMI_NEVER);
    return count;
}

static void flush_for_rank(struct vmi_tcp_watch *watch)
{
    struct vmi_tcp *tcp = VMI_CONTAINER_OF(watch, struct vmi_tcp, flush_watch);
    bool moved = false;
    vmi_list_for_each (node, &tcp->unflushed) {
        struct vmi_tcp_rail *rail = VMI_CONTAINER_OF(node, struct vmi_tcp_rail, in_unflushed);
        /* The rail may be waiting for an acknowledgement. */
        if (rail->ops->listen)
            moved |= rail->ops->listen(rail);
        moved |= rail->ops->flush(rail);
        if (!rail->ops->has_unsent(rail))
            vmi_list_remove(node);
    }
    if (moved)
        vmi_tcp_wake(tcp);
    bool idle = vmi_list_is_empty(&tcp->unflushed);
    if (moved)
        tcp->flush_delay = FIRST_FLUSH_DELAY;
    else
        tcp->flush_delay = VMI_MIN(2 * tcp->flush_delay, LONGEST_FLUSH_DELAY);
    set_timer(tcp, idle ? VMI_NEVER : vmi_clock_now() + tcp->flush_delay);
}

bool vmi_tcp_flush_open(struct vmi_tcp *tcp)
{
    tcp->flush_timer = timerfd_create(CLOCK_MONOTONIC, TFD_NONBLOCK | TFD_CLOEXEC);
    if (tcp->flush_timer < 0)
        return false;
    tcp->flush_watch.ready = flush_for_rank;
    vmi_tcp_watch(tcp, EPOLL_CTL_ADD, tcp->flush_timer, EPOLLIN, &tcp->flush_watch);
    return true;
}
