/* A bond's members, and the making of its rails. */
#include "netmod/link/bond_state.h"

#include "util/memory.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <unistd.h>

/* Apart from the members' own versions, so that a peer with a single rail is told from a bond. */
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

static void report_loss(const struct vmi_bond_rail *rail, const struct vmi_error *why)
{
    const struct vmi_roster *roster = rail->bond->roster;
    vmi_log(VMI_LOG_ALWAYS, "lost a rail to rank %u on %s, and goes on with %d: %s", rail->peer,
            roster->host_names[roster->host_of_rank[rail->peer]],
            VMI_RAIL_LIMIT - __builtin_popcount(rail->dead), why->text);
}

static void member_failed(void *context, uint32_t peer, const struct vmi_error *why)
{
    const struct vmi_bond_member *member = context;
    struct vmi_bond *bond = member->bond;
    struct vmi_bond_rail *rail = bond->rails[peer];
    unsigned strand = 1U << (member - bond->members);
    if (rail->dead & strand)
        return;
    vmi_bond_give_up(rail, strand);
    if (rail->dead == VMI_ALL_STRANDS)
        bond->owner.failed(bond->owner.context, peer, why);
    else
        report_loss(rail, why);
}

static struct vmi_bond_rail *make_rail(struct vmi_bond *bond, uint32_t peer)
{
    struct vmi_bond_rail *rail = vmi_allocate_zeroed(1, sizeof *rail);
    rail->rail = (struct vmi_rail){.ops = &bond->ops, .body_limit = SIZE_MAX};
    rail->bond = bond;
    rail->peer = peer;
    rail->dead = VMI_ALL_STRANDS;
    for (unsigned i = 0; i < VMI_RAIL_LIMIT; i++) {
        rail->strands[i].bonded = rail;
        vmi_list_init(&rail->strands[i].unconfirmed_puts);
    }
    vmi_list_init(&rail->replay);
    vmi_list_init(&rail->owing);
    rail->unsent = &rail->replay;
    rail->next = bond->all_rails;
    bond->all_rails = bond->rails[peer] = rail;
    return rail;
}

static vmi_status offer_rail(struct vmi_device *device, uint32_t peer, struct vmi_writer *offer,
                             struct vmi_rail **offered, struct vmi_error *error)
{
    struct vmi_bond *bond = bond_of(device);
    struct vmi_bond_rail *rail = make_rail(bond, peer);
    vmi_write_u8(offer, OFFER_VERSION);
    for (unsigned i = 0; i < VMI_RAIL_LIMIT; i++) {
        struct vmi_device *member = bond->members[i].device;
        struct vmi_strand *strand = &rail->strands[i];
        struct vmi_writer part = {0};
        if (member && member->ops->offer(member, peer, &part, &strand->rail, error) == VMI_OK) {
            strand->rail->receiver = strand;
            rail->dead &= ~(1U << i);
            rail->rail.body_limit = VMI_MIN(
                rail->rail.body_limit, strand->rail->body_limit - sizeof(struct vmi_bond_prefix));
        }
        vmi_write_blob(offer, part.bytes, strand->rail ? part.size : 0);
        vmi_writer_free(&part);
    }
    if (rail->dead == VMI_ALL_STRANDS)
        return VMI_FAILED;
    *offered = &rail->rail;
    return VMI_OK;
}

/* Nothing may be sent until the rail is in use at both ends. Our first frame will tell the peer. */
static void leave_out(struct vmi_bond_rail *rail, unsigned index, const struct vmi_error *why)
{
    vmi_bond_give_up(rail, 1U << index);
    vmi_list_remove(&rail->owing);
    if (why && rail->dead != VMI_ALL_STRANDS)
        report_loss(rail, why);
}

static vmi_status join_rail(struct vmi_rail *generic, struct vmi_reader *offer,
                            struct vmi_error *error)
{
    struct vmi_bond_rail *rail = vmi_bond_rail_of(generic);
    if (vmi_read_u8(offer) != OFFER_VERSION)
        return vmi_fail(error, VMI_INVALID, "rank %u does not use several rails", rail->peer);
    struct vmi_error why;
    vmi_error_set(&why, "rank %u has none of the same rails", rail->peer);
    for (unsigned i = 0; i < VMI_RAIL_LIMIT; i++) {
        struct vmi_reader part = vmi_read_blob(offer);
        struct vmi_rail *strand = rail->strands[i].rail;
        if (strand && part.size == 0)
            leave_out(rail, i, NULL);
        else if (strand && strand->ops->join(strand, &part, &why) != VMI_OK)
            leave_out(rail, i, &why);
    }
    return rail->dead == VMI_ALL_STRANDS ? vmi_fail(error, VMI_FAILED, "%s", why.text) : VMI_OK;
}

static vmi_status probe_rail(struct vmi_rail *generic, struct vmi_error *error)
{
    struct vmi_bond_rail *rail = vmi_bond_rail_of(generic);
    struct vmi_error why = {"every rail has failed"};
    bool pending = false;
    for (unsigned i = 0; i < VMI_RAIL_LIMIT; i++) {
        struct vmi_strand *strand = &rail->strands[i];
        if (!vmi_strand_is_alive(strand) || strand->answered || !strand->rail->ops->probe)
            continue;
        vmi_status status = strand->rail->ops->probe(strand->rail, &why);
        strand->answered = status == VMI_OK;
        pending |= status == VMI_PENDING;
        if (status != VMI_OK && status != VMI_PENDING)
            leave_out(rail, i, &why);
    }
    if (rail->dead == VMI_ALL_STRANDS)
        return vmi_fail(error, VMI_FAILED, "%s", why.text);
    return pending ? VMI_PENDING : VMI_OK;
}

static void drop_rail(struct vmi_rail *rail)
{
    vmi_bond_give_up(vmi_bond_rail_of(rail), VMI_ALL_STRANDS);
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

static bool advance(struct vmi_device *device)
{
    struct vmi_bond *bond = bond_of(device);
    vmi_bond_settle(bond);
    bool waiting = false;
    for (struct vmi_bond_member *member = NULL; next_member(bond, &member);)
        waiting |= member->device->ops->advance(member->device);
    return waiting || !vmi_list_is_empty(&bond->owing_rails);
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
    for (struct vmi_bond_rail *rail = bond->all_rails; rail; rail = rail->next)
        drop_rail(&rail->rail);
    for (struct vmi_bond_member *member = NULL; next_member(bond, &member);)
        member->device->ops->close(member->device);
    vmi_bond_finish_puts(bond, false);
    while (bond->all_rails) {
        struct vmi_bond_rail *rail = bond->all_rails;
        bond->all_rails = rail->next;
        vmi_bond_discard_replay(rail);
        free(rail);
    }
    close(bond->wake);
    free(bond->rails);
    free(bond);
}

static const struct vmi_device_ops bond_ops = {
    .close = close_device,
    .offer = offer_rail,
    .join = join_rail,
    .probe = probe_rail,
    .drop = drop_rail,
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
    *bond = (struct vmi_bond){{&bond->ops}, bond_ops, setup->owner, setup->roster, .wake = wake};
    bond->ops.kind = setup->device->kind;
    bond->rails = vmi_allocate_zeroed(setup->roster->size, sizeof(struct vmi_bond_rail *));
    vmi_list_init(&bond->owing_rails);
    vmi_list_init(&bond->finished_puts);

    unsigned opened = 0;
    for (unsigned i = 0; i < setup->device->rail_count; i++) {
        struct vmi_bond_member *member = &bond->members[i];
        struct vmi_device_setup part = *setup;
        part.owner = (struct vmi_device_owner){
            .context = member, .deliver = vmi_bond_deliver, .failed = member_failed};
        member->bond = bond;
        opened += open_member(&part, i, &member->device, error) == VMI_OK;
    }
    if (opened == 0) {
        close_device(&bond->device);
        return VMI_FAILED;
    }
    if (opened < setup->device->rail_count)
        vmi_log(vmi_module_news_level(setup->roster) == VMI_LOG_STARTUP ? VMI_LOG_ALWAYS
                                                                        : VMI_LOG_DEBUG,
                "only %u of %u rails work on this host: %s", opened, setup->device->rail_count,
                error->text);
    *device = &bond->device;
    return VMI_OK;
}
