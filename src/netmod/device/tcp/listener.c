/* The sockets on which a rank accepts connections. Audiences with the same rules share one. */
#include "netmod/device/tcp/state.h"

#include <sys/epoll.h>

#define PAUSE_WITHOUT_DESCRIPTORS (100 * VMI_MILLISECOND)

/* Connections that have not yet said who they are. A new one pushes out the oldest. */
enum { STRANGER_LIMIT = 512 };

static void watch_listeners(struct vmi_tcp *tcp, uint32_t events)
{
    for (enum vmi_tcp_audience audience = 0; audience < VMI_TCP_AUDIENCES; audience++) {
        struct vmi_tcp_listener *listener = &tcp->listeners[audience];
        if (listener->descriptor >= 0)
            vmi_tcp_watch(tcp, EPOLL_CTL_MOD, listener->descriptor, events, &listener->watch);
    }
    tcp->listeners_paused = events == 0;
}

void vmi_tcp_resume_listening(struct vmi_tcp *tcp)
{
    if (tcp->listeners_paused)
        watch_listeners(tcp, EPOLLIN);
}

static void on_caller(struct vmi_tcp_watch *watch)
{
    struct vmi_tcp_listener *listener = VMI_CONTAINER_OF(watch, struct vmi_tcp_listener, watch);
    struct vmi_tcp *tcp = listener->tcp;
    int descriptor;
    vmi_status status = vmi_socket_accept(listener->descriptor, &descriptor, NULL);
    if (status == VMI_OK) {
        if (tcp->stranger_count >= STRANGER_LIMIT)
            vmi_tcp_evict_stranger(tcp);
        vmi_tcp_handshake_accept(tcp, descriptor);
    } else if (status != VMI_BUSY && !vmi_tcp_evict_stranger(tcp)) {
        vmi_tcp_file_limit_check(&tcp->file_limit);
        watch_listeners(tcp, 0);
        vmi_tcp_tend_by(tcp, vmi_clock_now() + PAUSE_WITHOUT_DESCRIPTORS);
    }
}

/* -iface, or else what the specfile says for the class. */
static const char *interface_for(const struct vmi_config *config, enum vmi_link_class link_class)
{
    const struct vmi_link_config *link = &config->links[link_class];
    for (unsigned i = 0; i < link->device_count && !*config->iface; i++)
        if (link->devices[i].kind == VMI_DEVICE_TCP)
            return link->devices[i].interface;
    return config->iface;
}

static struct vmi_listen_rules rules_for(const struct vmi_tcp *tcp, enum vmi_tcp_audience audience)
{
    const struct vmi_config *config = tcp->config;
    return (struct vmi_listen_rules){
        .iface =
            interface_for(config, audience == VMI_TCP_OTHER_SITES ? VMI_LINK_WAN : VMI_LINK_SITE),
        .port_low = config->port_low,
        .port_high = config->port_high,
        .loopback_only = audience != VMI_TCP_GUESTS && tcp->roster->host_count == 1};
}

vmi_status vmi_tcp_listen(struct vmi_tcp *tcp, enum vmi_tcp_audience audience,
                          struct vmi_error *error)
{
    struct vmi_tcp_listener *listener = &tcp->listeners[audience];
    listener->rules = rules_for(tcp, audience);
    for (enum vmi_tcp_audience earlier = 0; earlier < audience; earlier++) {
        const struct vmi_tcp_listener *other = &tcp->listeners[earlier];
        if (other->descriptor >= 0 && other->rules.loopback_only == listener->rules.loopback_only &&
            strcmp(other->rules.iface, listener->rules.iface) == 0) {
            listener->contact.addresses = other->contact.addresses;
            return VMI_OK;
        }
    }
    struct vmi_listener opened;
    vmi_status status = vmi_socket_listen(&listener->rules, &opened, error);
    if (status != VMI_OK)
        return status;
    listener->tcp = tcp;
    listener->watch.ready = on_caller;
    listener->descriptor = opened.descriptor;
    listener->contact.addresses = opened.addresses;
    vmi_tcp_watch(tcp, EPOLL_CTL_ADD, opened.descriptor, EPOLLIN, &listener->watch);
    return VMI_OK;
}
