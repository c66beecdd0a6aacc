/* Opening a link on a device that has offer and join. The two ends negotiate on their first
 * connection, which carries the link instead if either fails and the specfile allows it.
 *
 *   turn   heard                  action                     said
 *   0                                                        our offer
 *   1      the peer's offer       join                       whether we joined
 *   2...   either end is unsure   probe                      whether it answered
 *   2...   neither is, or trouble use the endpoint, or disconnect
 *
 * Each message starts with what went wrong, which is empty if nothing did, and whether its writer
 * is unsure. Only an endpoint that has the connection to fall back on is probed. */
#include "netmod/link/state.h"

#include "util/log.h"
#include "util/memory.h"

#include <stdlib.h>

struct vmi_negotiation {
    struct vmi_endpoint *offered; /* NULL if that failed */
    bool may_use_sockets, unsure;
    struct vmi_writer offer;
    struct vmi_error trouble;
};

struct vmi_endpoint *vmi_link_offered(const struct vmi_link *link)
{
    return link->negotiation ? link->negotiation->offered : NULL;
}

void vmi_link_end_negotiation(struct vmi_link *link)
{
    if (link->negotiation)
        vmi_writer_free(&link->negotiation->offer);
    free(link->negotiation);
    link->negotiation = NULL;
}

static void settle(struct vmi_link *link)
{
    const struct vmi_negotiation *negotiation = link->negotiation;
    struct vmi_error why;
    vmi_error_set(&why, "%s: %s", vmi_device_kind_name(link->device->kind),
                  negotiation->trouble.text);
    if (!*negotiation->trouble.text) {
        link->endpoint = negotiation->offered;
    } else if (negotiation->may_use_sockets) {
        link->endpoint = link->socket;
        link->device = vmi_links_socket_device(link->links);
        vmi_log(VMI_LOG_STARTUP, "the link to rank %u uses %s; %s", link->peer->rank,
                vmi_device_kind_name(link->device->kind), why.text);
    } else {
        vmi_link_record_end(link, VMI_FAILED, &why);
    }
    if (negotiation->offered && negotiation->offered != link->endpoint)
        negotiation->offered->ops->disconnect(negotiation->offered);
    vmi_link_end_negotiation(link);
    link->has_become_ready = true;
    vmi_link_add_event(link);
}

static void probe(struct vmi_negotiation *negotiation)
{
    struct vmi_error why = {""};
    vmi_status status = negotiation->offered->ops->probe(negotiation->offered, &why);
    negotiation->unsure = status == VMI_PENDING;
    if (!negotiation->unsure && status != VMI_OK)
        vmi_error_set(&negotiation->trouble, "the endpoint carries nothing: %s", why.text);
}

static void speak(void *context, unsigned turn, struct vmi_reader *heard, struct vmi_writer *said)
{
    struct vmi_link *link = context;
    struct vmi_negotiation *negotiation = link->negotiation;
    const char *their_trouble = heard ? vmi_read_text(heard) : "";
    bool they_are_unsure = heard && vmi_read_u8(heard);
    if (!*negotiation->trouble.text && *their_trouble)
        vmi_error_set(&negotiation->trouble, "at the other end: %s", their_trouble);
    struct vmi_error why = {""};
    if (turn == 1 && !*negotiation->trouble.text &&
        negotiation->offered->ops->join(negotiation->offered, heard, &why) != VMI_OK)
        vmi_error_set(&negotiation->trouble, "cannot join the peer's endpoint: %s", why.text);
    if (turn >= 2 && (*negotiation->trouble.text || !(negotiation->unsure || they_are_unsure))) {
        settle(link);
        return;
    }
    if (turn >= 2 && negotiation->unsure)
        probe(negotiation);
    vmi_write_text(said, negotiation->trouble.text);
    vmi_write_u8(said, negotiation->unsure);
    if (turn == 0)
        vmi_write_raw(said, negotiation->offer.bytes, negotiation->offer.size);
}

void vmi_link_negotiate(struct vmi_link *link, bool may_use_sockets)
{
    struct vmi_negotiation *negotiation = link->negotiation =
        vmi_allocate_zeroed(1, sizeof *negotiation);
    struct vmi_device *device = link->device->device;
    struct vmi_error why = {""};
    negotiation->may_use_sockets = may_use_sockets;
    if (device->ops->offer(device, link->peer->id, &negotiation->offer, &negotiation->offered,
                           &why) == VMI_OK) {
        link->body_limit = VMI_MIN(link->body_limit, negotiation->offered->limits.body_limit);
        negotiation->unsure = may_use_sockets && device->ops->probe;
    } else {
        negotiation->offered = NULL;
        vmi_error_set(&negotiation->trouble, "cannot make an endpoint: %s", why.text);
    }
    vmi_pairing_negotiate(link->pairing, speak, link);
}
