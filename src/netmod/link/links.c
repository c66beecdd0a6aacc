/* The links of a process, from their start to their end, and its dealings with peers and ports. */
#include "netmod/link/state.h"

#include "util/memory.h"

#include <errno.h>
#include <stdlib.h>
#include <sys/eventfd.h>
#include <unistd.h>

static void meet(void *context, uint32_t id)
{
    struct vmi_links *links = context;
    links->handlers.meet(links->handlers.context, vmi_links_peer(links, id));
}

static void end(void *links, uint32_t id, vmi_status how, const struct vmi_error *why)
{
    struct vmi_link *link = vmi_peers_get(((struct vmi_links *) links)->context.peers, id)->link;
    if (link)
        vmi_link_record_end(link, how, why);
}

static void wake(void *links)
{
    vmi_links_wake(links);
}

vmi_status vmi_links_create(const struct vmi_links_setup *setup,
                            const struct vmi_link_handlers *handlers, struct vmi_counters *counters,
                            struct vmi_writer *address, struct vmi_links **links,
                            struct vmi_error *error)
{
    int wake_descriptor = eventfd(0, EFD_NONBLOCK | EFD_CLOEXEC);
    if (wake_descriptor < 0)
        return vmi_fail(error, VMI_FAILED, "cannot make an eventfd: %s", vmi_cause_of(errno).text);
    struct vmi_links *made = vmi_allocate_zeroed(1, sizeof *made);
    made->context = (struct vmi_context){setup->config,
                                         setup->roster,
                                         setup->process,
                                         counters,
                                         vmi_peers_create(setup->roster, setup->fetch_address),
                                         vmi_link_thread_create(&made->guard),
                                         .loopback_port = setup->loopback_port};
    made->handlers = *handlers;
    made->alarm = setup->alarm;
    made->owner = (struct vmi_device_owner){
        made, meet, handlers->deliver, handlers->place, end, vmi_links_flush_soon, wake};
    made->wake_descriptor = wake_descriptor;
    made->guard = VMI_GUARD_INITIALIZER;
    vmi_timer_init(&made->flush_timer, made->context.thread, vmi_links_flush_on_timer);
    vmi_list_init(&made->all);
    vmi_list_init(&made->backlogged);
    vmi_list_init(&made->eventful);
    vmi_status status = vmi_links_open_devices(made, vmi_links_admit, address, error);
    if (status != VMI_OK) {
        vmi_links_destroy(made);
        return status;
    }
    *links = made;
    return VMI_OK;
}

void vmi_links_stand_alone(struct vmi_links *links, const struct vmi_standalone *standalone)
{
    links->context.standalone = standalone;
}

void vmi_links_start(struct vmi_links *links)
{
    vmi_guard_enter(&links->guard);
    vmi_link_thread_allow(links->context.thread);
    vmi_guard_leave(&links->guard);
}

void vmi_links_destroy(struct vmi_links *links)
{
    vmi_link_thread_stop(links->context.thread);
    links->is_closing = true;
    vmi_links_close_devices(links);
    vmi_list_for_each (node, &links->all) {
        struct vmi_link *link = VMI_CONTAINER_OF(node, struct vmi_link, in_all);
        link->endpoint = link->socket = NULL; /* they have gone with their devices */
        vmi_link_end_negotiation(link);
        vmi_link_close(link);
    }
    if (links->cm)
        vmi_cm_destroy(links->cm);
    vmi_link_thread_destroy(links->context.thread);
    vmi_peers_destroy(links->context.peers);
    close(links->wake_descriptor);
    free(links);
}

void vmi_links_throttle(struct vmi_links *links, bool is_over_budget)
{
    vmi_guard_enter(&links->guard);
    for (unsigned i = 0; i < links->guarded_count; i++) {
        struct vmi_device *device = links->guarded[i]->device;
        if (device->ops->throttle)
            device->ops->throttle(device, is_over_budget);
    }
    vmi_guard_leave(&links->guard);
}

struct vmi_peer *vmi_links_peer(struct vmi_links *links, uint32_t id)
{
    vmi_guard_enter(&links->guard);
    struct vmi_peer *peer = vmi_peers_get(links->context.peers, id);
    vmi_guard_leave(&links->guard);
    return peer;
}

void vmi_links_reference(struct vmi_links *links, struct vmi_peer *peer)
{
    vmi_guard_enter(&links->guard);
    peer->references++;
    vmi_guard_leave(&links->guard);
}

void vmi_links_unreference(struct vmi_links *links, struct vmi_peer *peer)
{
    vmi_guard_enter(&links->guard);
    vmi_peers_unreference(links->context.peers, peer);
    vmi_guard_leave(&links->guard);
}

void vmi_links_set_state(struct vmi_links *links, struct vmi_peer *peer, enum vmi_peer_state state)
{
    vmi_guard_enter(&links->guard);
    peer->state = state;
    vmi_guard_leave(&links->guard);
}

vmi_status vmi_links_guest_address(struct vmi_links *links, struct vmi_peer *guest,
                                   struct vmi_writer *address, struct vmi_error *error)
{
    vmi_guard_enter(&links->guard);
    vmi_status status = vmi_links_open_for_guests(links, vmi_links_admit, error);
    if (status == VMI_OK && guest)
        vmi_write_raw(address, guest->address.bytes, guest->address.size);
    else if (status == VMI_OK)
        status = vmi_cm_guest_address(links->cm, 0, address, error);
    vmi_guard_leave(&links->guard);
    return status;
}

vmi_status vmi_links_open_port(struct vmi_links *links, uint32_t *port, struct vmi_writer *address,
                               struct vmi_error *error)
{
    vmi_guard_enter(&links->guard);
    vmi_status status = vmi_links_open_for_guests(links, vmi_links_admit, error);
    if (status == VMI_OK) {
        *port = vmi_cm_open_port(links->cm);
        status = vmi_cm_guest_address(links->cm, *port, address, error);
    }
    vmi_guard_leave(&links->guard);
    return status;
}

vmi_status vmi_links_add_guest(struct vmi_links *links, struct vmi_reader address,
                               struct vmi_peer **peer, struct vmi_error *error)
{
    vmi_guard_enter(&links->guard);
    vmi_status status = vmi_links_open_for_guests(links, vmi_links_admit, error);
    if (status == VMI_OK)
        status = vmi_cm_add_guest(links->cm, address, peer, error);
    if (status == VMI_OK)
        (*peer)->references++;
    vmi_guard_leave(&links->guard);
    return status;
}

bool vmi_links_has_port(struct vmi_links *links, uint32_t port)
{
    vmi_guard_enter(&links->guard);
    bool is_open = links->cm && vmi_cm_has_port(links->cm, port);
    vmi_guard_leave(&links->guard);
    return is_open;
}

void vmi_links_close_port(struct vmi_links *links, uint32_t port)
{
    vmi_guard_enter(&links->guard);
    if (links->cm)
        vmi_cm_close_port(links->cm, port);
    vmi_guard_leave(&links->guard);
}
