#include "netmod/forwarder/ranks.h"

#include "netmod/forwarder/ledger.h"
#include "util/log.h"
#include "util/memory.h"

#include <stdlib.h>
#include <unistd.h>

/* What one rank sends to one site. */
struct source {
    struct vmi_upstream upstream;
    struct rank *rank;
    _Atomic uint32_t *queued;
};

struct rank {
    uint32_t number, wakes_below;
    struct vmi_mailbox *mailbox;
    struct vmi_fifo outbox, inbox;
    struct vmi_queued *first, *last; /* that the inbox has had no room for */
    struct source *sources;          /* by site */
    bool has_news;
};

struct vmi_host_ranks {
    const struct vmi_roster *roster;
    struct vmi_hops *hops;
    struct vmi_shared_memory memory;
    struct vmi_mailroom room;
    int doorbell;
    struct vmi_ledger *ledger;
    uint64_t next_due;
    uint32_t *place_of_rank;
    struct rank each[];
};

static struct vmi_account_key account_key(const struct vmi_host_ranks *ranks,
                                          const struct vmi_packet_header *header)
{
    return (struct vmi_account_key){ranks->place_of_rank[header->destination], header->source,
                                    ranks->roster->host_of_rank[header->source]};
}

static bool put_in_inbox(struct vmi_host_ranks *ranks, struct rank *rank,
                         const struct vmi_packet *packet)
{
    if (!vmi_mailroom_has_room(&rank->inbox, packet->size, &rank->mailbox->awaits_inbox))
        return false;
    vmi_mailroom_write(&rank->inbox, NULL, packet);
    rank->has_news = true;
    vmi_ledger_refund(ranks->ledger, account_key(ranks, &packet->header),
                      vmi_packet_cost(packet->size));
    return true;
}

static bool take_frame(struct vmi_host_ranks *ranks, const struct vmi_packet *packet)
{
    const struct vmi_account_key key = account_key(ranks, &packet->header);
    struct rank *rank = &ranks->each[key.place];
    if (!vmi_ledger_charge(ranks->ledger, key, vmi_packet_cost(packet->size)))
        return false;
    if (!rank->first && put_in_inbox(ranks, rank, packet))
        return true;
    struct vmi_queued *queued = vmi_queued_create(packet, NULL);
    *(rank->first ? &rank->last->next : &rank->first) = queued;
    rank->last = queued;
    return true;
}

/* In this order, a rank that finds the credit asked for is among the waiters. */
static void take_credit(struct vmi_host_ranks *ranks, const struct vmi_packet_header *header)
{
    struct vmi_credit *credit = &ranks->room.header->credits[header->source];
    credit->is_throttled = header->flags & VMI_PACKET_THROTTLED;
    credit->bytes += header->amount;
    credit->is_asked_for = false;
    uint64_t waiters = atomic_exchange(&credit->waiters, 0);
    for (uint32_t place = 0; waiters && place < ranks->room.rank_count; place++)
        ranks->each[place].has_news |= waiters >> place % 64 & 1;
}

static void return_loan(struct vmi_host_ranks *ranks, const struct vmi_packet_header *recall)
{
    struct vmi_credit *credit = &ranks->room.header->credits[recall->source];
    uint32_t bytes = credit->bytes;
    while (bytes > credit->share &&
           !atomic_compare_exchange_weak(&credit->bytes, &bytes, credit->share))
        continue;
    const struct vmi_packet answer = {.header = {.kind = VMI_PACKET_RETURN,
                                                 .source = recall->destination,
                                                 .destination = recall->source,
                                                 .amount = bytes - VMI_MIN(bytes, credit->share)}};
    vmi_hops_send(ranks->hops, &answer, NULL);
}

bool vmi_host_ranks_take(struct vmi_host_ranks *ranks, const struct vmi_packet *packet)
{
    const struct vmi_packet_header *header = &packet->header;
    switch (header->kind) {
    case VMI_PACKET_FRAME:
        return take_frame(ranks, packet);
    case VMI_PACKET_ASK:
        return vmi_ledger_ask(ranks->ledger, account_key(ranks, header), header->amount);
    case VMI_PACKET_RETURN:
        return vmi_ledger_take_back(ranks->ledger, account_key(ranks, header), header->amount);
    case VMI_PACKET_CREDIT:
        take_credit(ranks, header);
        return true;
    default:
        return_loan(ranks, header);
        return true;
    }
}

static void send_for_ledger(void *context, uint32_t place, struct vmi_packet_header header)
{
    struct vmi_host_ranks *ranks = context;
    header.source = ranks->each[place].number;
    vmi_hops_send(ranks->hops, &(struct vmi_packet){.header = header}, NULL);
}

/* A rank that is woken for every packet would spend its time falling asleep. */
static void release_source(struct vmi_upstream *upstream, uint32_t cost)
{
    struct source *source = VMI_CONTAINER_OF(upstream, struct source, upstream);
    struct rank *rank = source->rank;
    if (atomic_fetch_sub(source->queued, cost) - cost <= rank->wakes_below)
        rank->has_news |= vmi_mailroom_lower_flag(&rank->mailbox->awaits_window);
}

static unsigned empty_outbox(struct vmi_host_ranks *ranks, struct rank *rank)
{
    enum { BYTES_IN_A_TURN = 128 * 1024 };
    const struct vmi_roster *roster = ranks->roster;
    unsigned count = 0;
    struct vmi_packet packet;
    for (size_t bytes = 0; bytes < BYTES_IN_A_TURN && vmi_mailroom_read(&rank->outbox, &packet);
         bytes += vmi_packet_cost(packet.size), count++) {
        uint32_t destination = packet.header.destination;
        if (destination >= roster->size ||
            vmi_roster_site(roster, destination) == vmi_roster_site(roster, rank->number))
            vmi_fatal("rank %u has written over the memory that it shares with vmieyes",
                      rank->number);
        struct source *source = &rank->sources[vmi_roster_site(roster, destination)];
        vmi_hops_send(ranks->hops, &packet,
                      packet.header.kind == VMI_PACKET_FRAME ? &source->upstream : NULL);
    }
    if (count > 0) {
        vmi_fifo_publish_consumed(&rank->outbox);
        rank->has_news |= vmi_mailroom_lower_flag(&rank->mailbox->awaits_outbox);
    }
    return count;
}

static unsigned fill_inbox(struct vmi_host_ranks *ranks, struct rank *rank)
{
    unsigned count = 0;
    for (struct vmi_queued *queued; (queued = rank->first); count++) {
        if (!put_in_inbox(ranks, rank,
                          &(struct vmi_packet){queued->header, queued->body, queued->size}))
            break;
        rank->first = queued->next;
        free(queued);
    }
    return count;
}

unsigned vmi_host_ranks_progress(struct vmi_host_ranks *ranks)
{
    unsigned count = 0;
    uint64_t resumes = vmi_hops_take_resumes(ranks->hops);
    if (resumes > 0)
        ranks->room.header->resumes += resumes;
    for (uint32_t place = 0; place < ranks->room.rank_count; place++) {
        struct rank *rank = &ranks->each[place];
        vmi_ledger_throttle(ranks->ledger, place, rank->mailbox->is_over_budget);
        count += empty_outbox(ranks, rank) + fill_inbox(ranks, rank);
        if (rank->has_news)
            vmi_doorbell_ring(&rank->mailbox->doorbell, ranks->doorbell, true);
        rank->has_news = false;
    }
    ranks->next_due = vmi_ledger_tend(ranks->ledger, vmi_clock_now());
    return count;
}

uint64_t vmi_host_ranks_next_due(const struct vmi_host_ranks *ranks)
{
    return ranks->next_due;
}

bool vmi_host_ranks_are_in_mpi(const struct vmi_host_ranks *ranks)
{
    for (uint32_t place = 0; place < ranks->room.rank_count; place++)
        if (ranks->each[place].mailbox->is_attached)
            return true;
    return false;
}

int vmi_host_ranks_doorbell(const struct vmi_host_ranks *ranks)
{
    return ranks->doorbell;
}

void vmi_host_ranks_arm(struct vmi_host_ranks *ranks)
{
    vmi_doorbell_arm(&ranks->room.header->doorbell);
}

void vmi_host_ranks_disarm(struct vmi_host_ranks *ranks)
{
    vmi_doorbell_disarm(&ranks->room.header->doorbell, ranks->doorbell);
}

static void add_rank(struct vmi_host_ranks *ranks, uint32_t number, uint32_t place)
{
    struct rank *rank = &ranks->each[place];
    ranks->place_of_rank[number] = place;
    *rank =
        (struct rank){number,
                      ranks->room.window / 2,
                      vmi_mailroom_mailbox(&ranks->room, place),
                      vmi_mailroom_outbox(&ranks->room, place),
                      vmi_mailroom_inbox(&ranks->room, place),
                      .sources = vmi_allocate(ranks->roster->site_count * sizeof(struct source))};
    for (uint32_t site = 0; site < ranks->roster->site_count; site++)
        rank->sources[site] = (struct source){{release_source}, rank, &rank->mailbox->queued[site]};
}

static uint32_t remote_hosts_of(const struct vmi_roster *roster, const struct vmi_routes *routes,
                                uint32_t host)
{
    return roster->host_count - routes->sites[roster->site_of_host[host]].host_count;
}

static void deal_shares(struct vmi_host_ranks *ranks, const struct vmi_routes *routes)
{
    const struct vmi_roster *roster = ranks->roster;
    uint32_t *ranks_on = vmi_allocate_zeroed(roster->host_count, sizeof *ranks_on);
    for (uint32_t rank = 0; rank < roster->size; rank++)
        ranks_on[roster->host_of_rank[rank]]++;
    for (uint32_t rank = 0; rank < roster->size; rank++) {
        uint32_t host = roster->host_of_rank[rank];
        struct vmi_credit *credit = &ranks->room.header->credits[rank];
        credit->share = vmi_ledger_share(ranks_on[host], remote_hosts_of(roster, routes, host));
        credit->bytes = credit->share;
    }
    free(ranks_on);
}

vmi_status vmi_host_ranks_create(const struct vmi_roster *roster, const struct vmi_routes *routes,
                                 uint32_t host, struct vmi_hops *hops, struct vmi_shared_name *name,
                                 struct vmi_host_ranks **ranks, struct vmi_error *error)
{
    struct vmi_mailroom room = vmi_mailroom_plan(roster, host);
    struct vmi_shared_memory memory;
    int doorbell;
    if (vmi_shared_memory_create(room.size, &memory, name, error) != VMI_OK)
        return VMI_FAILED;
    room.header = memory.base;
    if (vmi_doorbell_open(&room.header->doorbell, true, &doorbell, error) != VMI_OK) {
        vmi_shared_memory_close(&memory);
        return VMI_FAILED;
    }
    struct vmi_host_ranks *made = vmi_allocate(sizeof *made + room.rank_count * sizeof *made->each);
    const struct vmi_ledger_setup ledger = {room.rank_count, roster->host_count,
                                            remote_hosts_of(roster, routes, host), made,
                                            send_for_ledger};
    *made = (struct vmi_host_ranks){roster,    hops,
                                    memory,    room,
                                    doorbell,  vmi_ledger_create(&ledger),
                                    VMI_NEVER, vmi_allocate_zeroed(roster->size, sizeof(uint32_t))};
    for (uint32_t rank = 0, place = 0; rank < roster->size; rank++)
        if (roster->host_of_rank[rank] == host)
            add_rank(made, rank, place++);
    deal_shares(made, routes);
    *ranks = made;
    return VMI_OK;
}

void vmi_host_ranks_destroy(struct vmi_host_ranks *ranks)
{
    for (struct rank *rank = ranks->each; rank < ranks->each + ranks->room.rank_count; rank++) {
        for (struct vmi_queued *queued; (queued = rank->first); free(queued))
            rank->first = queued->next;
        free(rank->sources);
    }
    vmi_ledger_destroy(ranks->ledger);
    vmi_shared_memory_close(&ranks->memory);
    close(ranks->doorbell);
    free(ranks->place_of_rank);
    free(ranks);
}
