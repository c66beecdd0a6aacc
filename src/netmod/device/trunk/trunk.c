#include "netmod/device/trunk/trunk.h"

#include "netmod/device/trunk/mailroom.h"
#include "util/memory.h"
#include "util/shared/shared_memory.h"

#include <stdlib.h>
#include <unistd.h>

/* A rank that stops in mid-message must not keep the credit from others. One that waits tries
 * again far sooner. */
#define RESERVATION_TIME (500 * VMI_MILLISECOND)

enum { FRAMES_AT_ONCE = 256 };

struct trunk {
    struct vmi_device device;
    struct vmi_context context;
    struct vmi_shared_memory memory;
    struct vmi_mailroom room;
    struct vmi_mailbox *mailbox;
    struct vmi_fifo outbox, inbox;
    uint32_t place;
    int doorbell;
    struct endpoint **endpoints; /* by rank */
    struct vmi_list reserving;
    struct vmi_timer timer;
};

struct endpoint {
    struct vmi_endpoint endpoint;
    struct trunk *trunk;
    uint32_t rank, site;
    uint32_t reserved; /* credit that it has taken, and not yet used */
    bool was_tried;    /* since the timer ran */
    bool is_relayed, is_disconnected;
    struct vmi_list in_reserving;
};

static struct trunk *trunk_of(struct vmi_device *device)
{
    return VMI_CONTAINER_OF(device, struct trunk, device);
}

static struct endpoint *endpoint_of(struct vmi_endpoint *endpoint)
{
    return VMI_CONTAINER_OF(endpoint, struct endpoint, endpoint);
}

static struct vmi_credit *credit_of(const struct endpoint *endpoint)
{
    return &endpoint->trunk->room.header->credits[endpoint->rank];
}

static void ring_daemon(struct trunk *trunk)
{
    vmi_doorbell_ring(&trunk->room.header->doorbell, trunk->doorbell, true);
}

static void post(struct endpoint *endpoint, const struct vmi_head *head, struct vmi_packet packet)
{
    struct trunk *trunk = endpoint->trunk;
    packet.header.source = trunk->context.roster->rank;
    packet.header.destination = endpoint->rank;
    packet.header.generation = trunk->mailbox->generation;
    vmi_mailroom_write(&trunk->outbox, head, &packet);
    ring_daemon(trunk);
}

static void end_reservation(struct endpoint *endpoint)
{
    credit_of(endpoint)->bytes += endpoint->reserved;
    endpoint->reserved = 0;
    vmi_list_remove(&endpoint->in_reserving);
}

/* Brings the reserved credit up to that much, or asks for it. The daemon wakes the waiters when an
 * answer comes. They hold none meanwhile, or many could each hold too little for ever. */
static bool take_credit(struct endpoint *endpoint, uint32_t bytes, bool is_small)
{
    struct trunk *trunk = endpoint->trunk;
    struct vmi_credit *credit = credit_of(endpoint);
    uint32_t lacking = bytes - endpoint->reserved;
    uint32_t headroom = is_small ? 0 : VMI_MIN(credit->share / 4, VMI_CREDIT_HEADROOM);
    for (uint32_t left = credit->bytes; left >= lacking + headroom;) {
        if (atomic_compare_exchange_weak(&credit->bytes, &left, left - lacking)) {
            endpoint->reserved = bytes;
            return true;
        }
    }
    end_reservation(endpoint);
    credit->waiters |= UINT64_C(1) << trunk->place % 64;
    if (vmi_mailroom_has_room(&trunk->outbox, 0, &trunk->mailbox->awaits_outbox) &&
        !atomic_exchange(&credit->is_asked_for, true))
        post(endpoint, NULL,
             (struct vmi_packet){.header = {.kind = VMI_PACKET_ASK, .amount = bytes + headroom}});
    return false;
}

static bool fits_window(struct endpoint *endpoint, uint32_t cost, bool is_small)
{
    struct vmi_mailbox *mailbox = endpoint->trunk->mailbox;
    uint32_t window = vmi_packet_window(endpoint->trunk->room.window, is_small);
    if (mailbox->queued[endpoint->site] + cost <= window)
        return true;
    mailbox->awaits_window = true;
    return mailbox->queued[endpoint->site] + cost <= window;
}

static enum vmi_sent send_frame(struct vmi_endpoint *generic, struct vmi_head head,
                                const void *body, size_t size, unsigned flags)
{
    struct endpoint *endpoint = endpoint_of(generic);
    struct trunk *trunk = endpoint->trunk;
    const struct vmi_packet packet = {
        {.kind = VMI_PACKET_FRAME, .flags = flags & VMI_SEND_BULK ? VMI_PACKET_BULK : 0},
        body,
        size};
    bool is_small = vmi_packet_is_small(packet.header.flags, sizeof head + size);
    uint32_t cost = vmi_packet_cost(sizeof head + size);
    endpoint->was_tried = true;
    if (!fits_window(endpoint, cost, is_small) ||
        !vmi_mailroom_has_room(&trunk->outbox, sizeof head + size,
                               &trunk->mailbox->awaits_outbox) ||
        (endpoint->reserved < cost && !take_credit(endpoint, cost, is_small)))
        return VMI_SENT_NOTHING;
    endpoint->reserved -= cost;
    trunk->mailbox->queued[endpoint->site] += cost;
    post(endpoint, &head, packet);
    return VMI_SENT_EAGER;
}

static vmi_status reserve(struct vmi_endpoint *generic, size_t size)
{
    struct endpoint *endpoint = endpoint_of(generic);
    size_t packets = size / generic->limits.body_limit + 3; /* the first and last are short */
    uint32_t wanted = (uint32_t) VMI_MIN(size + packets * vmi_packet_cost(sizeof(struct vmi_head)),
                                         (size_t) VMI_RESERVATION_LIMIT);
    endpoint->was_tried = true;
    if (endpoint->reserved >= wanted)
        return VMI_OK;
    if (credit_of(endpoint)->is_throttled)
        return VMI_REFUSED;
    if (!take_credit(endpoint, wanted, false))
        return VMI_BUSY;
    if (vmi_list_is_empty(&endpoint->in_reserving))
        vmi_list_append(&endpoint->trunk->reserving, &endpoint->in_reserving);
    vmi_timer_run_by(&endpoint->trunk->timer, vmi_clock_now() + RESERVATION_TIME);
    return VMI_OK;
}

static void end_idle_reservations(struct vmi_timer *timer, uint64_t now)
{
    struct trunk *trunk = VMI_CONTAINER_OF(timer, struct trunk, timer);
    vmi_list_for_each (node, &trunk->reserving) {
        struct endpoint *endpoint = VMI_CONTAINER_OF(node, struct endpoint, in_reserving);
        if (endpoint->was_tried && endpoint->reserved > 0)
            vmi_timer_run_by(timer, now + RESERVATION_TIME);
        else
            end_reservation(endpoint);
        endpoint->was_tried = false;
    }
}

static void throttle(struct vmi_device *device, bool is_over_budget)
{
    trunk_of(device)->mailbox->is_over_budget = is_over_budget;
    ring_daemon(trunk_of(device));
}

static void deliver(struct trunk *trunk, const struct vmi_packet *packet)
{
    const struct vmi_device_owner *owner = &trunk->device.owner;
    struct endpoint **place = &trunk->endpoints[packet->header.source];
    if (!*place)
        owner->meet(owner->context, packet->header.source);
    struct endpoint *endpoint = *place;
    if (!endpoint || endpoint->is_disconnected)
        return;
    if (packet->header.flags & VMI_PACKET_RELAYED && !endpoint->is_relayed)
        trunk->context.counters->relayed_connections++;
    endpoint->is_relayed = packet->header.flags & VMI_PACKET_RELAYED;
    const struct vmi_head *head = packet->body;
    owner->deliver(endpoint->endpoint.receiver, *head, head + 1, packet->size - sizeof *head);
}

static unsigned poll_inbox(struct vmi_device *device)
{
    struct trunk *trunk = trunk_of(device);
    if (atomic_load_explicit(&trunk->room.header->resumes, memory_order_relaxed) > 0)
        trunk->context.counters->link_resumes += atomic_exchange(&trunk->room.header->resumes, 0);
    unsigned count = 0;
    for (struct vmi_packet packet;
         count < FRAMES_AT_ONCE && vmi_mailroom_read(&trunk->inbox, &packet); count++) {
        /* Others were sent before the last MPI_Finalize, and never received. */
        if (packet.header.generation == trunk->mailbox->generation)
            deliver(trunk, &packet);
        vmi_fifo_publish_consumed(&trunk->inbox);
    }
    if (count > 0 && vmi_mailroom_lower_flag(&trunk->mailbox->awaits_inbox))
        ring_daemon(trunk);
    return count;
}

static vmi_status connect_endpoint(struct vmi_device *device, const struct vmi_peer *peer,
                                   struct vmi_reader *address VMI_UNUSED,
                                   struct vmi_pairing *pairing VMI_UNUSED,
                                   struct vmi_endpoint **endpoint,
                                   struct vmi_error *error VMI_UNUSED)
{
    struct endpoint *made = trunk_of(device)->endpoints[peer->rank] = vmi_allocate(sizeof *made);
    *made = (struct endpoint){
        {device->ops, .limits.body_limit = VMI_PACKET_BODY_LIMIT - sizeof(struct vmi_head)},
        trunk_of(device),
        .rank = peer->rank,
        .site = peer->site};
    vmi_list_init(&made->in_reserving);
    *endpoint = &made->endpoint;
    return VMI_OK;
}

static void disconnect(struct vmi_endpoint *endpoint)
{
    end_reservation(endpoint_of(endpoint));
    endpoint_of(endpoint)->is_disconnected = true;
}

static int arm(struct vmi_device *device)
{
    vmi_doorbell_arm(&trunk_of(device)->mailbox->doorbell);
    return trunk_of(device)->doorbell;
}

static void disarm(struct vmi_device *device)
{
    vmi_doorbell_disarm(&trunk_of(device)->mailbox->doorbell, trunk_of(device)->doorbell);
}

static void close_device(struct vmi_device *device)
{
    struct trunk *trunk = trunk_of(device);
    vmi_list_for_each (node, &trunk->reserving)
        end_reservation(VMI_CONTAINER_OF(node, struct endpoint, in_reserving));
    for (uint32_t rank = 0; rank < trunk->context.roster->size; rank++)
        free(trunk->endpoints[rank]);
    trunk->outbox.memory->reserved = vmi_fifo_pack(trunk->outbox.next);
    trunk->mailbox->is_attached = false;
    vmi_shared_memory_close(&trunk->memory);
    close(trunk->doorbell);
    free(trunk->endpoints);
    free(trunk);
}

static const struct vmi_device_ops trunk_ops = {
    .close = close_device,
    .connect = connect_endpoint,
    .disconnect = disconnect,
    .send = send_frame,
    .reserve = reserve,
    .throttle = throttle,
    .poll = poll_inbox,
    .arm = arm,
    .disarm = disarm,
};

static vmi_status attach(struct trunk *trunk, struct vmi_error *error)
{
    const struct vmi_roster *roster = trunk->context.roster;
    uint32_t host = roster->host_of_rank[roster->rank];
    struct vmi_reader bytes = roster->mailroom;
    struct vmi_shared_name name;
    vmi_read_raw(&bytes, &name, sizeof name);
    if (bytes.failed)
        return vmi_fail(error, VMI_INVALID, "the launcher offers no way to the other sites");
    if (vmi_shared_memory_attach(&name, &trunk->memory, error) != VMI_OK)
        return vmi_fail(error, VMI_FAILED, "cannot reach vmieyes: %s", error->text);
    for (uint32_t rank = 0; rank < roster->rank; rank++)
        trunk->place += roster->host_of_rank[rank] == host;
    trunk->room = vmi_mailroom_plan(roster, host);
    trunk->room.header = trunk->memory.base;
    trunk->mailbox = vmi_mailroom_mailbox(&trunk->room, trunk->place);
    vmi_status status =
        trunk->memory.size == trunk->room.size
            ? vmi_doorbell_open(&trunk->mailbox->doorbell, true, &trunk->doorbell, error)
            : vmi_fail(error, VMI_INVALID, "vmieyes and libmpi come from different versions");
    if (status != VMI_OK)
        vmi_shared_memory_close(&trunk->memory);
    return status;
}

vmi_status vmi_trunk_device_open(const struct vmi_device_setup *setup, struct vmi_device **device,
                                 struct vmi_error *error)
{
    struct trunk *trunk = vmi_allocate(sizeof *trunk);
    *trunk = (struct trunk){.device = {&trunk_ops, setup->owner, false}, setup->context};
    vmi_status status = attach(trunk, error);
    if (status != VMI_OK) {
        free(trunk);
        return status;
    }
    trunk->outbox = vmi_mailroom_outbox(&trunk->room, trunk->place);
    trunk->inbox = vmi_mailroom_inbox(&trunk->room, trunk->place);
    trunk->endpoints = vmi_allocate_zeroed(setup->context.roster->size, sizeof(struct endpoint *));
    vmi_list_init(&trunk->reserving);
    vmi_timer_init(&trunk->timer, setup->context.thread, end_idle_reservations);
    trunk->mailbox->generation++;
    trunk->mailbox->is_attached = true;
    throttle(&trunk->device, false);
    *device = &trunk->device;
    return VMI_OK;
}
