/* A bond's members, and the making of its endpoints. */
#include "netmod/device/bond/state.h"

#include "util/memory.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <unistd.h>

/* Apart from the members' own versions, so that a peer with a single endpoint is told from a
 * bond. */
enum { OFFER_VERSION = 0x81 };

static struct vmi_bond *bond_of(struct vmi_device *device)
{
    return VMI_CONTAINER_OF(device, struct vmi_bond, device);
}

/* Steps through the members that opened, starting from NULL. */
static bool next_member(struct vmi_bond *bond, struct vmi_bond_member **member)
{
    for (*member = *member ? *member + 1 : bond->members; *member < bond->members + VMI_RAIL_LIMIT;
         ++*member)
        if ((*member)->device)
            return true;
    return false;
}

static void report_loss(const struct vmi_bond_endpoint *endpoint, const struct vmi_error *why)
{
    const struct vmi_roster *roster = endpoint->bond->roster;
    vmi_log(VMI_LOG_ALWAYS, "lost a rail to rank %u on %s, and goes on with %d: %s", endpoint->peer,
            roster->host_names[roster->host_of_rank[endpoint->peer]],
            VMI_RAIL_LIMIT - __builtin_popcount(endpoint->dead), why->text);
}

static void member_ended(void *context, uint32_t peer, vmi_status how, const struct vmi_error *why)
{
    const struct vmi_bond_member *member = context;
    struct vmi_bond *bond = member->bond;
    struct vmi_bond_endpoint *endpoint = bond->all_endpoints;
    while (endpoint->peer != peer)
        endpoint = endpoint->next;
    unsigned rail = 1U << (member - bond->members);
    if (endpoint->dead & rail)
        return;
    vmi_bond_give_up(endpoint, rail);
    if (endpoint->dead == VMI_ALL_RAILS)
        bond->device.owner.ended(bond->device.owner.context, peer, how, why);
    else
        report_loss(endpoint, why);
}

static void advance_member_soon(void *context)
{
    vmi_device_advance_soon(&((struct vmi_bond_member *) context)->bond->device);
}

static struct vmi_bond_endpoint *make_endpoint(struct vmi_bond *bond, uint32_t peer)
{
    struct vmi_bond_endpoint *endpoint = vmi_allocate_zeroed(1, sizeof *endpoint);
    endpoint->endpoint =
        (struct vmi_endpoint){bond->device.ops, .limits = {SIZE_MAX, .exposes_from = 1}};
    endpoint->bond = bond;
    endpoint->peer = peer;
    endpoint->dead = VMI_ALL_RAILS;
    for (unsigned i = 0; i < VMI_RAIL_LIMIT; i++) {
        endpoint->rails[i].bonded = endpoint;
        vmi_list_init(&endpoint->rails[i].unconfirmed_puts);
    }
    vmi_replay_init(&endpoint->replay);
    vmi_list_init(&endpoint->owing);

    endpoint->next = bond->all_endpoints;
    bond->all_endpoints = endpoint;
    return endpoint;
}

static vmi_status offer_endpoint(struct vmi_device *device, uint32_t peer, struct vmi_writer *offer,
                                 struct vmi_endpoint **offered, struct vmi_error *error)
{
    struct vmi_bond *bond = bond_of(device);
    struct vmi_bond_endpoint *endpoint = make_endpoint(bond, peer);
    vmi_write_u8(offer, OFFER_VERSION);
    for (unsigned i = 0; i < VMI_RAIL_LIMIT; i++) {
        struct vmi_device *member = bond->members[i].device;
        struct vmi_rail *rail = &endpoint->rails[i];
        struct vmi_writer part = {0};
        if (member && member->ops->offer(member, peer, &part, &rail->endpoint, error) == VMI_OK) {
            rail->endpoint->receiver = rail;
            endpoint->dead &= ~(1U << i);
            endpoint->endpoint.limits.body_limit =
                VMI_MIN(endpoint->endpoint.limits.body_limit,
                        rail->endpoint->limits.body_limit - sizeof(struct vmi_bond_prefix));
        }
        vmi_write_blob(offer, part.bytes, rail->endpoint ? part.size : 0);
        vmi_writer_free(&part);
    }
    if (endpoint->dead == VMI_ALL_RAILS)
        return VMI_FAILED;
    *offered = &endpoint->endpoint;
    return VMI_OK;
}

/* Nothing may be sent until the endpoint is in use at both ends. Our first frame will tell the
 * peer. */
static void leave_out(struct vmi_bond_endpoint *endpoint, unsigned index,
                      const struct vmi_error *why)
{
    vmi_bond_give_up(endpoint, 1U << index);
    vmi_list_remove(&endpoint->owing);
    if (why && endpoint->dead != VMI_ALL_RAILS)
        report_loss(endpoint, why);
}

static vmi_status join_endpoint(struct vmi_endpoint *generic, struct vmi_reader *offer,
                                struct vmi_error *error)
{
    struct vmi_bond_endpoint *endpoint = vmi_bond_endpoint_of(generic);
    if (vmi_read_u8(offer) != OFFER_VERSION)
        return vmi_fail(error, VMI_INVALID, "rank %u does not use several rails", endpoint->peer);
    struct vmi_error why;
    vmi_error_set(&why, "rank %u has none of the same rails", endpoint->peer);
    for (unsigned i = 0; i < VMI_RAIL_LIMIT; i++) {
        struct vmi_reader part = vmi_read_blob(offer);
        struct vmi_endpoint *rail = endpoint->rails[i].endpoint;
        if (rail && part.size == 0)
            leave_out(endpoint, i, NULL);
        else if (rail && rail->ops->join(rail, &part, &why) != VMI_OK)
            leave_out(endpoint, i, &why);
    }
    return endpoint->dead == VMI_ALL_RAILS ? vmi_fail(error, VMI_FAILED, "%s", why.text) : VMI_OK;
}

static vmi_status probe_endpoint(struct vmi_endpoint *generic, struct vmi_error *error)
{
    struct vmi_bond_endpoint *endpoint = vmi_bond_endpoint_of(generic);
    struct vmi_error why = {"every rail has failed"};
    bool pending = false;
    for (unsigned i = 0; i < VMI_RAIL_LIMIT; i++) {
        struct vmi_rail *rail = &endpoint->rails[i];
        if (!vmi_rail_is_alive(rail) || rail->answered || !rail->endpoint->ops->probe)
            continue;
        vmi_status status = rail->endpoint->ops->probe(rail->endpoint, &why);
        rail->answered = status == VMI_OK;
        pending |= status == VMI_PENDING;
        if (status != VMI_OK && status != VMI_PENDING)
            leave_out(endpoint, i, &why);
    }
    if (endpoint->dead == VMI_ALL_RAILS)
        return vmi_fail(error, VMI_FAILED, "%s", why.text);
    return pending ? VMI_PENDING : VMI_OK;
}

static void drop_endpoint(struct vmi_endpoint *endpoint)
{
    vmi_bond_give_up(vmi_bond_endpoint_of(endpoint), VMI_ALL_RAILS);
}

static unsigned poll_device(struct vmi_device *device)
{
    struct vmi_bond *bond = bond_of(device);
    unsigned events = 0;
    for (struct vmi_bond_member *member = NULL; next_member(bond, &member);)
        events += member->device->ops->poll(member->device);
    events += vmi_bond_finish_puts(bond, true);
    return events + vmi_bond_settle(bond);
}

static enum vmi_advance advance(struct vmi_device *device)
{
    struct vmi_bond *bond = bond_of(device);
    vmi_bond_settle(bond);
    bool waiting = false;
    for (struct vmi_bond_member *member = NULL; next_member(bond, &member);) {
        member->device->awaits_advance = false;
        waiting |= member->device->ops->advance(member->device) != VMI_ADVANCE_DONE;
    }
    return waiting || !vmi_list_is_empty(&bond->owing_endpoints) ? VMI_ADVANCE_MOVING
                                                                 : VMI_ADVANCE_DONE;
}

static int arm(struct vmi_device *device)
{
    struct vmi_bond *bond = bond_of(device);
    for (struct vmi_bond_member *member = NULL; next_member(bond, &member);) {
        int descriptor = member->device->ops->arm(member->device);
        struct epoll_event readable = {.events = EPOLLIN};
        if (!member->in_wake_set &&
            epoll_ctl(bond->wake, EPOLL_CTL_ADD, descriptor, &readable) != 0)
            vmi_fatal("cannot wait on several rails: %s", strerror(errno));
        member->in_wake_set = true;
    }
    return bond->wake;
}

static void disarm(struct vmi_device *device)
{
    for (struct vmi_bond_member *member = NULL; next_member(bond_of(device), &member);)
        member->device->ops->disarm(member->device);
}

static void close_device(struct vmi_device *device)
{
    struct vmi_bond *bond = bond_of(device);
    for (struct vmi_bond_endpoint *endpoint = bond->all_endpoints; endpoint;
         endpoint = endpoint->next)
        drop_endpoint(&endpoint->endpoint);
    for (struct vmi_bond_member *member = NULL; next_member(bond, &member);)
        member->device->ops->close(member->device);
    vmi_bond_finish_puts(bond, false);
    while (bond->all_endpoints) {
        struct vmi_bond_endpoint *endpoint = bond->all_endpoints;
        bond->all_endpoints = endpoint->next;
        vmi_bond_discard_replay(endpoint);
        free(endpoint);
    }
    close(bond->wake);

    free(bond);
}

static const struct vmi_device_ops bond_ops = {
    .close = close_device,
    .offer = offer_endpoint,
    .join = join_endpoint,
    .probe = probe_endpoint,
    .disconnect = drop_endpoint,
    .send = vmi_bond_send,
    .poll = poll_device,
    .advance = advance,
    .arm = arm,
    .disarm = disarm,
    .expose = vmi_bond_expose,
    .withdraw = vmi_bond_withdraw,
    .put = vmi_bond_put,
};

vmi_status vmi_bond_open(const struct vmi_device_setup *setup, vmi_device_opener *open_member,
                         struct vmi_device **device, struct vmi_error *error)
{
    int wake = epoll_create1(EPOLL_CLOEXEC);
    if (wake < 0)
        return vmi_fail(error, VMI_FAILED, "cannot make an epoll set: %s",
                        vmi_cause_of(errno).text);
    struct vmi_bond *bond = vmi_allocate(sizeof *bond);
    *bond =
        (struct vmi_bond){{&bond_ops, setup->owner, false}, setup->context.roster, .wake = wake};
    vmi_list_init(&bond->owing_endpoints);
    vmi_list_init(&bond->finished_puts);

    unsigned opened = 0;
    for (unsigned i = 0; i < setup->device->rail_count; i++) {
        struct vmi_bond_member *member = &bond->members[i];
        struct vmi_device_setup part = *setup;
        part.owner = (struct vmi_device_owner){.context = member,
                                               .deliver = vmi_bond_deliver,
                                               .ended = member_ended,
                                               .advance_soon = advance_member_soon};
        member->bond = bond;
        opened += open_member(&part, i, NULL, &member->device, error) == VMI_OK;
    }
    if (opened == 0) {
        close_device(&bond->device);
        return VMI_FAILED;
    }
    if (opened < setup->device->rail_count)
        vmi_log(vmi_module_news_level(setup->context.roster) == VMI_LOG_STARTUP ? VMI_LOG_ALWAYS
                                                                                : VMI_LOG_DEBUG,
                "only %u of %u rails work on this host: %s", opened, setup->device->rail_count,
                error->text);
    *device = &bond->device;
    return VMI_OK;
}
