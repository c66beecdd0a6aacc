/* The sockets on which a rank accepts connections. Audiences with the same rules share one. */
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
        if (listener->descriptor >= 0)
            vmi_link_thread_watch(cm->context.thread, EPOLL_CTL_MOD, listener->descriptor, events,
                                  &listener->watch);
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
    vmi_status status = vmi_socket_accept(listener->descriptor, &descriptor, NULL);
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

vmi_status vmi_cm_listen_to(struct vmi_cm *cm, enum vmi_audience audience, struct vmi_error *error)
{
    struct vmi_cm_listener *listener = &cm->listeners[audience];
    listener->rules = rules_for(cm, audience);
    for (enum vmi_audience earlier = 0; earlier < audience; earlier++) {
        const struct vmi_cm_listener *other = &cm->listeners[earlier];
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
    listener->cm = cm;
    listener->watch.ready = on_caller;
    listener->descriptor = opened.descriptor;
    listener->contact.addresses = opened.addresses;
    vmi_link_thread_watch(cm->context.thread, EPOLL_CTL_ADD, opened.descriptor, EPOLLIN,
                          &listener->watch);
    return VMI_OK;
}
