/* The rank's turn: reading sockets, and getting ready to sleep. */
#include "netmod/device/tcp/state.h"

#include <sys/epoll.h>

enum {
    /* From this streak on a socket is read directly, and the others get one poll in so many. */
    STREAK_TO_SPIN = 3,
    POLLS_PER_EPOLL = 8,
    EVENTS_AT_ONCE = 32,
};

static void record_news(struct vmi_tcp *tcp, struct vmi_tcp_connection *connection)
{
    if (connection->descriptor < 0)
        return;
    struct vmi_tcp_connection *before = tcp->busiest;
    tcp->streak = connection == before ? tcp->streak + 1 : 1;
    tcp->busiest = connection;
    if (before)
        vmi_tcp_connection_register(before);
}

static unsigned poll_all_sockets(struct vmi_tcp *tcp)
{
    struct epoll_event events[EVENTS_AT_ONCE];
    int count = epoll_wait(tcp->poller, events, EVENTS_AT_ONCE, 0);
    for (int i = 0; i < count; i++) {
        struct vmi_tcp_connection *connection = events[i].data.ptr;
        if (events[i].events & EPOLLOUT) {
            vmi_tcp_connection_flush(connection);
            connection->endpoint->manner->flush(connection->endpoint);
        }
        if (events[i].events & ~EPOLLOUT && connection->descriptor >= 0) {
            connection->endpoint->manner->receive(connection->endpoint, connection);
            record_news(tcp, connection);
        }
    }
    return (unsigned) VMI_MAX(count, 0);
}

static unsigned poll_sockets(struct vmi_tcp *tcp)
{
    struct vmi_tcp_connection *busiest = tcp->busiest;
    if (!busiest || tcp->streak < STREAK_TO_SPIN)
        return tcp->connection_count > 0 ? poll_all_sockets(tcp) : 0;
    unsigned count = busiest->endpoint->manner->receive(busiest->endpoint, busiest);
    if (count > 0)
        record_news(tcp, busiest);
    if (tcp->blocked_count > 0 ||
        (tcp->connection_count > 1 && (tcp->polls % POLLS_PER_EPOLL == 0 || tcp->armed)))
        count += poll_all_sockets(tcp);
    return count;
}

unsigned vmi_tcp_poll(struct vmi_device *device)
{
    struct vmi_tcp *tcp = vmi_tcp_of(device);
    tcp->polls++;
    unsigned count = vmi_tcp_flush_gathered(tcp);
    tcp->is_delivering = true;
    vmi_list_for_each (node, &tcp->undelivered) {
        vmi_list_remove(node);
        struct vmi_tcp_endpoint *endpoint =
            VMI_CONTAINER_OF(node, struct vmi_tcp_endpoint, in_undelivered);
        count += endpoint->manner->receive(endpoint, NULL);
    }
    count += poll_sockets(tcp);
    tcp->is_delivering = false;
    if (!tcp->has_answers)
        return count;
    /* The handlers' answers leave now, since the rank may not poll again. */
    tcp->has_answers = false;
    count += vmi_tcp_flush_gathered(tcp);
    if (!vmi_list_is_empty(&tcp->unflushed))
        vmi_device_advance_soon(device);
    return count;
}

int vmi_tcp_arm(struct vmi_device *device)
{
    struct vmi_tcp *tcp = vmi_tcp_of(device);
    tcp->armed = true;
    tcp->streak = 0;
    if (tcp->busiest)
        vmi_tcp_connection_register(tcp->busiest);
    return tcp->poller;
}

void vmi_tcp_disarm(struct vmi_device *device)
{
    vmi_tcp_of(device)->armed = false;
}
