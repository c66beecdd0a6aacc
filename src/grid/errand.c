#include "grid/lease.h"

#include "util/clock.h"
#include "util/memory.h"

#include <stdlib.h>

enum { CRM_REACH_SECONDS = 5, REACH_SECONDS = 3 };

/* The tickets of ranks are random, and those of a pair of mpiruns always the same. */
#define PEER_TICKET (UINT64_C(1) << 63)

struct errand {
    struct vmi_list node;
    struct vmi_lease *lease;
    uint32_t site;
    struct vmi_ticket ticket;
    uint64_t reach_nanoseconds;
    struct vmi_party party;
    struct vmi_connector connector;
};

static struct errand *create(struct vmi_lease *lease, uint32_t site, struct vmi_party party)
{
    struct errand *errand = vmi_allocate_zeroed(1, sizeof *errand);
    errand->lease = lease;
    errand->site = site;
    errand->party = party;
    errand->party.end.inside = true;
    errand->reach_nanoseconds = REACH_SECONDS * VMI_SECOND;
    vmi_list_append(&lease->errands, &errand->node);
    return errand;
}

static struct vmi_party finish(struct errand *errand)
{
    struct vmi_party party = errand->party;
    vmi_connector_cancel(&errand->connector);
    vmi_list_remove(&errand->node);
    free(errand);
    return party;
}

static void reached_outside(void *context, int descriptor, const char *failure)
{
    struct errand *errand = context;
    struct vmi_splices *splices = errand->lease->place.splices;
    if (descriptor < 0)
        vmi_party_dismiss(finish(errand), failure);
    else
        vmi_parties_join(splices, finish(errand), (struct vmi_party){.end.descriptor = descriptor});
}

static void go_to_meeting(struct errand *errand)
{
    struct vmi_lease *lease = errand->lease;
    const struct vmi_lease_site *site = &lease->sites[errand->site];
    struct vmi_ticket ticket = errand->ticket;
    if (site->place == VMI_PLACE_OURS) {
        vmi_meeting_arrive(&lease->place, ticket, finish(errand));
        return;
    }
    const struct vmi_relay_card *host = site->place == VMI_PLACE_CRM ? &lease->crm : &site->gateway;
    struct vmi_writer request = {0};
    vmi_meeting_request_write(&request, ticket);
    struct vmi_call_plan plan = {
        .addresses = host->addresses,
        .reach_nanoseconds = errand->reach_nanoseconds,
        .pass = &host->pass,
        .request = vmi_reader_of(request.bytes, request.size),
        .answer_nanoseconds = (VMI_MEETING_SECONDS + 1) * VMI_SECOND,
    };
    vmi_connector_start(&errand->connector, lease->base, &plan, reached_outside, errand);
    vmi_writer_free(&request);
}

static uint32_t read_site(const struct vmi_lease *lease, struct vmi_reader *reader)
{
    uint32_t site = vmi_read_u32(reader);
    reader->failed |= site >= lease->site_count || lease->sites[site].place == VMI_PLACE_UNKNOWN;
    return site;
}

static bool connect_rank(struct vmi_lease *lease, int descriptor, struct vmi_reader *request)
{
    struct vmi_addresses listener;
    uint32_t site = read_site(lease, request);
    vmi_addresses_read(request, &listener);
    if (request->failed)
        return false;
    struct vmi_party rank = {{descriptor, .throttle = lease->throttle}, .debt = VMI_OWES_A_RANK};
    struct errand *errand = create(lease, site, rank);
    vmi_random(&errand->ticket.number, sizeof errand->ticket.number);
    errand->ticket.number &= ~PEER_TICKET;
    struct vmi_writer summons = {0};
    vmi_write_u32(&summons, site);
    vmi_write_u64(&summons, errand->ticket.number);
    vmi_addresses_write(&summons, &listener);
    vmi_channel_send_writer(lease->channel, VMI_GATEWAY_SUMMON, &summons);
    go_to_meeting(errand);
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
    vmi_list_for_each (node, &lease->errands) {
        struct errand *older = VMI_CONTAINER_OF(node, struct errand, node);
        if (older->ticket.number == number)
            vmi_party_dismiss(finish(older), "a newer call has replaced this one");
    }
    struct errand *errand = create(lease, site, vmi_party_of_caller(descriptor));
    errand->ticket = (struct vmi_ticket){number, lease->own_site < site};
    errand->reach_nanoseconds = VMI_MIN(reach_nanoseconds, VMI_MEETING_SECONDS * VMI_SECOND);
    go_to_meeting(errand);
    return true;
}

static void connect_crm(struct vmi_lease *lease, int descriptor)
{
    struct errand *errand = create(lease, 0, vmi_party_of_caller(descriptor));
    struct vmi_call_plan plan = {.addresses = lease->crm.addresses,
                                 .reach_nanoseconds = CRM_REACH_SECONDS * VMI_SECOND};
    vmi_connector_start(&errand->connector, lease->base, &plan, reached_outside, errand);
}

void vmi_errand_serve(void *context, int descriptor, struct vmi_reader *request)
{
    struct vmi_lease *lease = context;
    uint8_t verb = vmi_read_u8(request);
    if (verb == VMI_RELAY_MEET)
        vmi_meeting_serve(&lease->place, descriptor, request);
    else if (verb == VMI_RELAY_CRM)
        connect_crm(lease, descriptor);
    else if (!(verb == VMI_RELAY_CONNECT && connect_rank(lease, descriptor, request)) &&
             !(verb == VMI_RELAY_PEER && connect_peer(lease, descriptor, request)))
        vmi_party_dismiss(vmi_party_of_caller(descriptor), "the gateway has no route to that site");
}

static void reached_rank(void *context, int descriptor, const char *failure)
{
    struct errand *errand = context;
    errand->party.end.descriptor = descriptor;
    if (descriptor < 0)
        errand->party.failure =
            vmi_text_format("the other site's gateway cannot reach the rank (%s)", failure);
    go_to_meeting(errand);
}

void vmi_errand_answer_summons(struct vmi_lease *lease, struct vmi_reader *summons)
{
    struct vmi_call_plan plan = {.reach_nanoseconds = REACH_SECONDS * VMI_SECOND};
    uint32_t site = read_site(lease, summons);
    uint64_t number = vmi_read_u64(summons);
    vmi_addresses_read(summons, &plan.addresses);
    if (summons->failed)
        return;
    struct vmi_party rank = {{-1, .throttle = lease->throttle}, .debt = VMI_OWES_THE_OTHER};
    struct errand *errand = create(lease, site, rank);
    errand->ticket = (struct vmi_ticket){number, true};
    vmi_addresses_drop_own(&plan.addresses);
    vmi_connector_start(&errand->connector, lease->base, &plan, reached_rank, errand);
}

void vmi_errands_cancel(struct vmi_lease *lease)
{
    vmi_list_for_each (node, &lease->errands)
        vmi_party_dismiss(finish(VMI_CONTAINER_OF(node, struct errand, node)),
                          "the job has left the gateway");
}
