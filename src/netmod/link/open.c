/* The life of one link.
 *
 *   state        event                           action                     next
 *                the peer calls                  connect                    UNMET
 *   UNMET        a poll                          the handler opens it       NEGOTIATING, or OPEN
 *                vmi_link_open                   connect                    NEGOTIATING, or OPEN
 *   NEGOTIATING  both ends have settled          ready, at the next poll    OPEN
 *   any          an endpoint ends, and a poll    deliver what has come      ENDED
 *   any          vmi_link_close                  disconnect                 gone
 */
#include "netmod/link/state.h"

#include "util/memory.h"

#include <stdlib.h>

enum { LEAST_BODY_LIMIT = 4096 };

static vmi_status connect_link(struct vmi_link *link, struct vmi_error *error)
{
    struct vmi_links *links = link->links;
    struct vmi_device_choice choice;
    if (link->peer->state != VMI_PEER_ALIVE)
        return vmi_fail(error, VMI_FAILED, "its job has failed");
    vmi_status status = vmi_links_choose(links, link->peer, &choice, error);
    if (status != VMI_OK)
        return status;
    link->device = choice.device;
    struct vmi_device *device = link->device->device;
    if (device == links->local || link->device == &links->devices[VMI_TRUNK_DEVICE])
        return device->ops->connect(device, link->peer, &choice.address, NULL, &link->endpoint,
                                    error);

    struct vmi_device *sockets = vmi_links_socket_device(links)->device;
    status = vmi_pairing_create(links->cm, link->peer, choice.address, &link->pairing, error);
    if (status == VMI_OK)
        status =
            sockets->ops->connect(sockets, link->peer, NULL, link->pairing, &link->socket, error);
    if (status != VMI_OK)
        return status;
    if (vmi_pairing_terms(link->pairing)->guest_device)
        link->device = &links->devices[VMI_GUESTS_DEVICE];
    link->body_limit = link->socket->limits.body_limit;
    if (link->device->device == sockets)
        link->endpoint = link->socket;
    else
        vmi_link_negotiate(link, choice.may_use_sockets);
    return VMI_OK;
}

static struct vmi_link *create(struct vmi_links *links, struct vmi_peer *peer)
{
    struct vmi_link *link = peer->link = vmi_allocate(sizeof *link);
    *link = (struct vmi_link){
        .links = links, .peer = peer, .device = links->devices, .body_limit = LEAST_BODY_LIMIT};
    peer->references++;
    vmi_list_append(&links->all, &link->in_all);
    vmi_list_init(&link->in_eventful);
    struct vmi_error error;
    if (connect_link(link, &error) != VMI_OK)
        vmi_link_record_end(link, VMI_FAILED, &error);
    else if (link->endpoint)
        link->body_limit = link->endpoint->limits.body_limit;
    return link;
}

struct vmi_pairing *vmi_links_admit(void *links, struct vmi_peer *peer)
{
    if (!peer->link && peer->state == VMI_PEER_ALIVE)
        vmi_link_add_event(create(links, peer));
    return peer->link && peer->link->end == VMI_OK ? peer->link->pairing : NULL;
}

struct vmi_link *vmi_link_open(struct vmi_links *links, struct vmi_peer *peer, void *receiver)
{
    vmi_guard_enter(&links->guard);
    struct vmi_link *link = peer->link ? peer->link : create(links, peer);
    struct vmi_endpoint *endpoints[] = {link->endpoint, link->socket, vmi_link_offered(link)};
    link->receiver = receiver;
    for (size_t i = 0; i < VMI_COUNT_OF(endpoints); i++)
        if (endpoints[i])
            endpoints[i]->receiver = receiver;
    if (link->endpoint && link->device->device == links->local)
        link->send_unguarded = link->endpoint->ops->send;
    vmi_guard_leave(&links->guard);
    return link;
}

static struct vmi_endpoint *endpoint_or_offer(const struct vmi_link *link)
{
    return link->endpoint ? link->endpoint : vmi_link_offered(link);
}

static void disconnect(struct vmi_link *link)
{
    struct vmi_endpoint *endpoint = endpoint_or_offer(link);
    if (endpoint && endpoint->ops->withdraw)
        link->disconnected = endpoint;
    if (endpoint && endpoint != link->socket)
        endpoint->ops->disconnect(endpoint);
    if (link->socket)
        link->socket->ops->disconnect(link->socket);
    if (link->pairing) {
        link->never_connected = !vmi_pairing_has_connected(link->pairing);
        vmi_pairing_destroy(link->pairing);
    }
    vmi_link_end_negotiation(link);
    vmi_link_discard_backlog(link);
    link->endpoint = link->socket = NULL;
    link->pairing = NULL;
    link->send_unguarded = NULL;
    link->has_ended = true;
}

void vmi_link_close(struct vmi_link *link)
{
    struct vmi_links *links = link->links;
    vmi_guard_enter(&links->guard);
    disconnect(link);
    vmi_list_remove(&link->in_all);
    vmi_list_remove(&link->in_eventful);
    link->peer->link = NULL;
    vmi_peers_unreference(links->context.peers, link->peer);
    free(link->why);
    free(link);
    vmi_guard_leave(&links->guard);
}

static void report_end(struct vmi_link *link)
{
    struct vmi_endpoint *endpoint = endpoint_or_offer(link);
    if (endpoint && endpoint->ops->drain)
        endpoint->ops->drain(endpoint);
    else if (endpoint)
        link->device->device->ops->poll(link->device->device);
    disconnect(link);
    link->links->handlers.ended(link->receiver, link->end, link->why);
}

static struct vmi_link *eventful_at(struct vmi_list *node)
{
    return VMI_CONTAINER_OF(node, struct vmi_link, in_eventful);
}

unsigned vmi_links_report_events(struct vmi_links *links)
{
    /* All of them first, since the end of one has its device polled. */
    vmi_list_for_each (node, &links->eventful)
        if (!eventful_at(node)->receiver)
            links->handlers.meet(links->handlers.context, eventful_at(node)->peer);
    unsigned count = 0;
    for (; !vmi_list_is_empty(&links->eventful); count++) {
        struct vmi_link *link = eventful_at(links->eventful.next);
        vmi_list_remove(&link->in_eventful);
        if (link->why && !link->has_ended)
            report_end(link);
        else if (link->has_become_ready)
            links->handlers.ready(link->receiver);
        link->has_become_ready = false;
    }
    return count;
}
