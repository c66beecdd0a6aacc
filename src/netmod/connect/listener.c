/* The sockets on which a process accepts connections. Audiences with the same rules share one. */
#include "netmod/connect/state.h"

#include <string.h>
#include <sys/epoll.h>

#define PAUSE_WITHOUT_DESCRIPTORS (100 * VMI_MILLISECOND)

/* Connections that have not yet said who they are. A new one pushes out the oldest. */
enum { STRANGER_LIMIT = 512 };

static void watch_listeners(struct vmi_cm *cm, uint32_t events)
{
    for (enum vmi_audience audience = 0; audience < VMI_AUDIENCES; audience++) {
        struct vmi_cm_listener *listener = &cm->listeners[audience];
        for (unsigned i = 0; i < listener->descriptor_count; i++)
            vmi_link_thread_watch(cm->context.thread, EPOLL_CTL_MOD, listener->descriptors[i],
                                  events, &listener->watch);
    }
    cm->listeners_paused = events == 0;
}

void vmi_cm_resume_listening(struct vmi_cm *cm)
{
    if (cm->listeners_paused)
        watch_listeners(cm, EPOLLIN);
}

static void on_caller(struct vmi_watch *watch)
{
    struct vmi_cm_listener *listener = VMI_CONTAINER_OF(watch, struct vmi_cm_listener, watch);
    struct vmi_cm *cm = listener->cm;
    int descriptor;
    vmi_status status = VMI_BUSY;
    for (unsigned i = 0; i < listener->descriptor_count && status == VMI_BUSY; i++)
        status = vmi_socket_accept(listener->descriptors[i], &descriptor, NULL);
    if (status == VMI_OK) {
        if (cm->stranger_count >= STRANGER_LIMIT)
            vmi_handshake_evict_stranger(cm);
        vmi_handshake_accept(cm, descriptor);
    } else if (status != VMI_BUSY && !vmi_handshake_evict_stranger(cm)) {
        cm->context.process->socket_failed();
        watch_listeners(cm, 0);
        vmi_timer_run_by(&cm->timer, vmi_clock_now() + PAUSE_WITHOUT_DESCRIPTORS);
    }
}

/* -iface, or else what the specfile says for the class. */
static const char *interface_for(const struct vmi_config *config, enum vmi_link_class link_class)
{
    const struct vmi_link_config *link = &config->links[link_class];
    for (unsigned i = 0; i < link->device_count && !*config->iface; i++)
        if (vmi_device_has(link->devices[i].kind, VMI_DEVICE_USES_SOCKETS))
            return link->devices[i].interface;
    return config->iface;
}

static struct vmi_listen_rules rules_for(const struct vmi_cm *cm, enum vmi_audience audience)
{
    const struct vmi_config *config = cm->context.config;
    return (struct vmi_listen_rules){
        .iface = interface_for(config, audience == VMI_OTHER_SITES ? VMI_LINK_WAN : VMI_LINK_SITE),
        .port_low = config->port_low,
        .port_high = config->port_high,
        .loopback_only = audience != VMI_GUESTS && cm->context.roster->host_count == 1};
}

static void add_socket(struct vmi_cm_listener *listener, const struct vmi_listener *opened)
{
    listener->descriptors[listener->descriptor_count++] = opened->descriptor;
    for (unsigned i = 0; i < opened->addresses.count; i++)
        vmi_ip_addresses_add(&listener->contact.addresses, &opened->addresses.items[i]);
    vmi_link_thread_watch(listener->cm->context.thread, EPOLL_CTL_ADD, opened->descriptor, EPOLLIN,
                          &listener->watch);
}

/* One socket for all addresses would clash with the one on loopback. */
static void listen_beside_loopback(struct vmi_cm_listener *listener, uint16_t port)
{
    struct vmi_ip_addresses own = {0};
    vmi_host_addresses(listener->rules.iface, &own, NULL);
    for (unsigned i = 0; i < own.count; i++) {
        struct vmi_listener opened;
        vmi_ip_address_set_port(&own.items[i], port);
        if (vmi_socket_listen_on(&own.items[i], &opened, NULL) == VMI_OK)
            add_socket(listener, &opened);
    }
}

vmi_status vmi_cm_listen_to(struct vmi_cm *cm, enum vmi_audience audience, struct vmi_error *error)
{
    struct vmi_cm_listener *listener = &cm->listeners[audience];
    listener->rules = rules_for(cm, audience);
    for (enum vmi_audience earlier = 0; earlier < audience; earlier++) {
        const struct vmi_cm_listener *other = &cm->listeners[earlier];
        if (other->descriptor_count > 0 &&
            other->rules.loopback_only == listener->rules.loopback_only &&
            strcmp(other->rules.iface, listener->rules.iface) == 0) {
            listener->contact.addresses = other->contact.addresses;
            return VMI_OK;
        }
    }
    listener->cm = cm;
    listener->watch.ready = on_caller;
    if (cm->context.loopback_port)
        listen_beside_loopback(listener, cm->context.loopback_port);
    if (listener->descriptor_count > 0)
        return VMI_OK;
    struct vmi_listener opened;
    vmi_status status = vmi_socket_listen(&listener->rules, &opened, error);
    if (status == VMI_OK)
        add_socket(listener, &opened);
    return status;
}
