#include "grid/gateway/lease.h"

#include "util/clock.h"
#include "util/memory.h"

#include <stdlib.h>

enum { CRM_REACH_SECONDS = 5, REACH_SECONDS = 3 };

/* The tickets of trunks are random, and those of a pair of mpiruns always the same. */
#define PEER_TICKET (UINT64_C(1) << 63)

struct pending_relay {
    struct vmi_list node;
    struct vmi_lease *lease;
    uint32_t site;
    struct vmi_ticket ticket;
    uint64_t reach_nanoseconds;
    struct vmi_party party;
    struct vmi_connector connector;
};

static struct pending_relay *create(struct vmi_lease *lease, uint32_t site, struct vmi_party party)
{
    struct pending_relay *pending_relay = vmi_allocate_zeroed(1, sizeof *pending_relay);
    pending_relay->lease = lease;
    pending_relay->site = site;
    pending_relay->party = party;
    pending_relay->party.end.inside = true;
    pending_relay->reach_nanoseconds = REACH_SECONDS * VMI_SECOND;
    vmi_list_append(&lease->pending_relays, &pending_relay->node);
    return pending_relay;
}

static struct vmi_party finish(struct pending_relay *pending_relay)
{
    struct vmi_party party = pending_relay->party;
    vmi_connector_cancel(&pending_relay->connector);
    vmi_list_remove(&pending_relay->node);
    free(pending_relay);
    return party;
}

static void reached_outside(void *context, int descriptor, const char *failure)
{
    struct pending_relay *pending_relay = context;
    struct vmi_splices *splices = pending_relay->lease->place.splices;
    if (descriptor < 0)
        vmi_party_dismiss(finish(pending_relay), failure);
    else
        vmi_parties_join(splices, finish(pending_relay),
                         (struct vmi_party){.end.descriptor = descriptor});
}

static void go_to_meeting(struct pending_relay *pending_relay)
{
    struct vmi_lease *lease = pending_relay->lease;
    const struct vmi_lease_site *site = &lease->sites[pending_relay->site];
    struct vmi_ticket ticket = pending_relay->ticket;
    if (site->place == VMI_PLACE_OURS) {
        vmi_meeting_arrive(&lease->place, ticket, finish(pending_relay));
        return;
    }
    const struct vmi_relay_address *host =
        site->place == VMI_PLACE_CRM ? &lease->crm : &site->gateway;
    struct vmi_writer request = {0};
    vmi_meeting_request_write(&request, ticket);
    struct vmi_call_plan plan = {
        .addresses = host->addresses,
        .reach_nanoseconds = pending_relay->reach_nanoseconds,
        .pass = &host->pass,
        .request = vmi_reader_of(request.bytes, request.size),
        .answer_nanoseconds = (VMI_MEETING_SECONDS + 1) * VMI_SECOND,
    };
    vmi_connector_start(&pending_relay->connector, lease->base, &plan, reached_outside,
                        pending_relay);
    vmi_writer_free(&request);
}

static uint32_t read_site(const struct vmi_lease *lease, struct vmi_reader *reader)
{
    uint32_t site = vmi_read_u32(reader);
    reader->failed |= site >= lease->site_count || lease->sites[site].place == VMI_PLACE_UNKNOWN;
    return site;
}

static bool connect_daemon(struct vmi_lease *lease, int descriptor, struct vmi_reader *request)
{
    struct vmi_ip_addresses listener;
    uint32_t site = read_site(lease, request);
    vmi_ip_addresses_read(request, &listener);
    if (request->failed)
        return false;
    struct vmi_party daemon = {{.descriptor = descriptor}, .debt = VMI_OWES_A_DAEMON};
    struct pending_relay *pending_relay = create(lease, site, daemon);
    vmi_random(&pending_relay->ticket.number, sizeof pending_relay->ticket.number);
    pending_relay->ticket.number &= ~PEER_TICKET;
    struct vmi_writer summons = {0};
    vmi_write_u32(&summons, site);
    vmi_write_u64(&summons, pending_relay->ticket.number);
    vmi_ip_addresses_write(&summons, &listener);
    vmi_channel_send_writer(lease->channel, VMI_GATEWAY_SUMMON, &summons);
    go_to_meeting(pending_relay);
    return true;
}

static bool connect_peer(struct vmi_lease *lease, int descriptor, struct vmi_reader *request)
{
    uint32_t site = read_site(lease, request);
    uint64_t reach_nanoseconds = vmi_read_u64(request);
    if (request->failed)
        return false;
    uint64_t number = PEER_TICKET | (uint64_t) VMI_MIN(site, lease->own_site) << 32 |
                      VMI_MAX(site, lease->own_site);
    vmi_list_for_each (node, &lease->pending_relays) {
        struct pending_relay *older = VMI_CONTAINER_OF(node, struct pending_relay, node);
        if (older->ticket.number == number)
            vmi_party_dismiss(finish(older), "a newer call has replaced this one");
    }
    struct pending_relay *pending_relay = create(lease, site, vmi_party_of_caller(descriptor));
    pending_relay->ticket = (struct vmi_ticket){number, lease->own_site < site};
    pending_relay->reach_nanoseconds = VMI_MIN(reach_nanoseconds, VMI_MEETING_SECONDS * VMI_SECOND);
    go_to_meeting(pending_relay);
    return true;
}

static void connect_crm(struct vmi_lease *lease, int descriptor)
{
    struct pending_relay *pending_relay = create(lease, 0, vmi_party_of_caller(descriptor));
    struct vmi_call_plan plan = {.addresses = lease->crm.addresses,
                                 .reach_nanoseconds = CRM_REACH_SECONDS * VMI_SECOND};
    vmi_connector_start(&pending_relay->connector, lease->base, &plan, reached_outside,
                        pending_relay);
}

void vmi_pending_relay_serve(void *context, int descriptor, struct vmi_reader *request)
{
    struct vmi_lease *lease = context;
    uint8_t verb = vmi_read_u8(request);
    if (verb == VMI_RELAY_MEET)
        vmi_meeting_serve(&lease->place, descriptor, request);
    else if (verb == VMI_RELAY_CRM)
        connect_crm(lease, descriptor);
    else if (!(verb == VMI_RELAY_CONNECT && connect_daemon(lease, descriptor, request)) &&
             !(verb == VMI_RELAY_PEER && connect_peer(lease, descriptor, request)))
        vmi_party_dismiss(vmi_party_of_caller(descriptor), "the gateway has no route to that site");
}

static void reached_daemon(void *context, int descriptor, const char *failure)
{
    struct pending_relay *pending_relay = context;
    pending_relay->party.end.descriptor = descriptor;
    if (descriptor < 0)
        pending_relay->party.failure =
            vmi_text_format("the other site's gateway cannot reach the host (%s)", failure);
    go_to_meeting(pending_relay);
}

void vmi_pending_relay_answer_summons(struct vmi_lease *lease, struct vmi_reader *summons)
{
    struct vmi_call_plan plan = {.reach_nanoseconds = REACH_SECONDS * VMI_SECOND};
    uint32_t site = read_site(lease, summons);
    uint64_t number = vmi_read_u64(summons);
    vmi_ip_addresses_read(summons, &plan.addresses);
    if (summons->failed)
        return;
    struct vmi_party daemon = {{.descriptor = -1}, .debt = VMI_OWES_THE_OTHER};
    struct pending_relay *pending_relay = create(lease, site, daemon);
    pending_relay->ticket = (struct vmi_ticket){number, true};
    vmi_ip_addresses_drop_own(&plan.addresses);
    vmi_connector_start(&pending_relay->connector, lease->base, &plan, reached_daemon,
                        pending_relay);
}

void vmi_pending_relays_cancel(struct vmi_lease *lease)
{
    vmi_list_for_each (node, &lease->pending_relays)
        vmi_party_dismiss(finish(VMI_CONTAINER_OF(node, struct pending_relay, node)),
                          "the job has left the gateway");
}
