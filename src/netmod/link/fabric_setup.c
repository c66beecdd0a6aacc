/* Opening a link on a device that has offer and join. The two ends confer on their TCP connection,
 * which carries the link instead if either fails and the specfile allows it.
 *
 *   turn   heard                  action                     said
 *   0                                                        our offer
 *   1      the peer's offer       join                       whether we joined
 *   2...   either end is unsure   probe                      whether it answered
 *   2...   neither is, or trouble use the rail, or drop it
 *
 * Each note starts with what went wrong, which is empty if nothing did, and whether its writer is
 * unsure. Only a rail that has TCP to fall back on is probed. */
#include "netmod/link/state.h"

#include "util/log.h"
#include "util/memory.h"

#include <stdlib.h>

struct vmi_fabric_setup {
    struct vmi_rail *offered; /* NULL if that failed */
    struct vmi_rail *tcp_rail;
    bool may_use_tcp, unsure;
    struct vmi_writer offer;
    struct vmi_error trouble;
};

vmi_status vmi_link_offer(struct vmi_link *link, const struct vmi_device_choice *choice,
                          struct vmi_error *error)
{
    struct vmi_rail *tcp_rail;
    vmi_status status = vmi_tcp_connect(link->links->tcp, link->peer, &tcp_rail, error);
    if (status != VMI_OK)
        return status;
    struct vmi_fabric_setup *setup = vmi_allocate_zeroed(1, sizeof *setup);
    link->fabric_setup = setup;
    setup->tcp_rail = tcp_rail;
    setup->may_use_tcp = choice->kinds[choice->count - 1] == VMI_DEVICE_TCP;
    link->body_limit = tcp_rail->body_limit;
    struct vmi_device *device = link->links->devices[link->device].device;
    struct vmi_error why = {""};
    if (device->ops->offer(device, link->peer, &setup->offer, &setup->offered, &why) == VMI_OK) {
        link->body_limit = VMI_MIN(link->body_limit, setup->offered->body_limit);
        setup->unsure = setup->may_use_tcp && device->ops->probe;
    } else {
        setup->offered = NULL;
        vmi_error_set(&setup->trouble, "cannot make a rail: %s", why.text);
    }
    return VMI_OK;
}

void vmi_link_await_offer(struct vmi_link *link)
{
    const struct vmi_fabric_setup *setup = link->fabric_setup;
    setup->tcp_rail->receiver = link->receiver;
    if (setup->offered)
        setup->offered->receiver = link->receiver;
    vmi_tcp_dial(setup->tcp_rail);
}

void vmi_link_free_offer(struct vmi_link *link)
{
    if (link->fabric_setup)
        vmi_writer_free(&link->fabric_setup->offer);
    free(link->fabric_setup);
    link->fabric_setup = NULL;
}

bool vmi_links_must_confer(void *context, uint32_t peer)
{
    struct vmi_links *links = context;
    struct vmi_device_choice choice;
    return vmi_links_choose(links, peer, &choice, NULL) == VMI_OK &&
           links->devices[choice.kinds[0]].device->ops->offer &&
           vmi_links_prepare(links, peer)->fabric_setup;
}

static void settle(struct vmi_link *link)
{
    const struct vmi_fabric_setup *setup = link->fabric_setup;
    struct vmi_error why;
    vmi_error_set(&why, "%s: %s", vmi_device_kind_name(link->device), setup->trouble.text);
    bool failed = *setup->trouble.text;
    if (failed && setup->offered)
        setup->offered->ops->drop(setup->offered);
    if (!failed) {
        link->rail = setup->offered;
    } else if (setup->may_use_tcp) {
        vmi_log(VMI_LOG_STARTUP, "the link to rank %u uses tcp; %s", link->peer, why.text);
        link->rail = setup->tcp_rail;
        link->device = VMI_DEVICE_TCP;
    } else {
        vmi_links_fail(link->links, link->peer, &why);
    }
    vmi_link_free_offer(link);
}

static void probe(struct vmi_fabric_setup *setup)
{
    struct vmi_error why = {""};
    vmi_status status = setup->offered->ops->probe(setup->offered, &why);
    setup->unsure = status == VMI_PENDING;
    if (!setup->unsure && status != VMI_OK)
        vmi_error_set(&setup->trouble, "the rail carries nothing: %s", why.text);
}

void vmi_links_confer(void *context, uint32_t peer, unsigned turn, struct vmi_reader *heard,
                      struct vmi_writer *said)
{
    struct vmi_link *link = vmi_links_prepare(context, peer);
    struct vmi_fabric_setup *setup = link->fabric_setup;
    const char *their_trouble = heard ? vmi_read_text(heard) : "";
    bool they_are_unsure = heard && vmi_read_u8(heard);
    if (!*setup->trouble.text && *their_trouble)
        vmi_error_set(&setup->trouble, "at the other end: %s", their_trouble);
    struct vmi_error why = {""};
    if (turn == 1 && !*setup->trouble.text &&
        setup->offered->ops->join(setup->offered, heard, &why) != VMI_OK)
        vmi_error_set(&setup->trouble, "cannot join the peer's rail: %s", why.text);
    if (turn >= 2 && (*setup->trouble.text || !(setup->unsure || they_are_unsure))) {
        settle(link);
        return;
    }
    if (turn >= 2 && setup->unsure)
        probe(setup);
    vmi_write_text(said, setup->trouble.text);
    vmi_write_u8(said, setup->unsure);
    if (turn == 0)
        vmi_write_raw(said, setup->offer.bytes, setup->offer.size);
}
