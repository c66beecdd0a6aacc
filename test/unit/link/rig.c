#include "rig.h"

#include "net/key.h"
#include "netmod/device/tcp/format.h"
#include "netmod/process/own_process.h"
#include "util/config/tunables.h"
#include "util/memory.h"

#include <stdlib.h>
#include <string.h>

enum { PATTERN_STARTS = 4099, PATTERN_SIZE = VMI_TCP_PLAIN_BODY_LIMIT + PATTERN_STARTS };

static struct rig *newest;
static uint8_t pattern[PATTERN_SIZE];

static void make_pattern(void)
{
    unsigned seed = 1;
    for (size_t i = 0; i < sizeof pattern; i++)
        pattern[i] = (uint8_t) rand_r(&seed);
    for (size_t i = 0; i + sizeof RIG_MARK < sizeof pattern; i += 256)
        memcpy(pattern + i, RIG_MARK, sizeof RIG_MARK);
}

static const uint8_t *body_of(uint64_t sequence)
{
    return pattern + sequence * 31 % PATTERN_STARTS;
}

static void meet(void *context, struct vmi_peer *met)
{
    uint32_t peer = met->id;
    struct rig_rank *rank = context;
    assert_in_range(peer, 0, RIG_PEERS - 1);
    assert_null(rank->peers[peer].link);
    rig_link(rank, peer);
}

static void deliver(void *receiver, struct vmi_head head, const void *body, size_t size)
{
    struct rig_peer *peer = receiver;
    assert_int_equal(head.first, peer->received++);
    assert_int_equal(head.second, size);
    if (peer->place && body == peer->place + 1)
        peer->placed++;
    else
        assert_int_equal((uintptr_t) body % 8, 0);
    assert_true(size == 0 || memcmp(body, body_of(head.first), size) == 0);
}

/* Every other frame has a place, which is not aligned and has no room to spare. */
static void *place(void *receiver, struct vmi_head head, size_t size)
{
    struct rig_peer *peer = receiver;
    if (head.first % 2)
        return NULL;
    peer->place = vmi_reallocate(peer->place, size + 1, 1);
    return peer->place + 1;
}

static vmi_status fetch_address(uint32_t rank, struct vmi_writer *address,
                                struct vmi_error *error VMI_UNUSED)
{
    vmi_write_raw(address, newest->ranks[rank].address.bytes, newest->ranks[rank].address.size);
    return VMI_OK;
}

static void ready(void *receiver VMI_UNUSED)
{
}

static void ended(void *receiver, vmi_status how, const struct vmi_error *why)
{
    struct rig_peer *peer = receiver;
    if (!peer->may_end)
        fail_msg("a link has ended: %s", why->text);
    peer->end = how;
}

static void configure(struct vmi_config *config)
{
    vmi_tunables_reset(config);
    strcpy(config->iface, "127.0.0.0/8");
    for (enum vmi_link_class link_class = 0; link_class < VMI_LINK_CLASSES; link_class++) {
        config->links[link_class].device_count = 1;
        config->links[link_class].devices[0].kind =
            link_class == VMI_LINK_HOST ? VMI_DEVICE_SHM : VMI_DEVICE_TCP;
    }
}

struct rig *rig_plan_grid(uint32_t sites, uint32_t hosts_at_each, uint32_t ranks_on_each)
{
    uint32_t size = sites * hosts_at_each * ranks_on_each;
    static const char *const names[RIG_RANKS] = {"a", "b", "c", "d", "e", "f", "g", "h"};
    if (!newest)
        make_pattern();
    struct rig *rig = vmi_allocate_zeroed(1, sizeof *rig);
    rig->size = size;
    struct vmi_roster roster = {.size = size,
                                .host_count = sites * hosts_at_each,
                                .site_count = sites,
                                .host_of_rank = rig->host_of_rank,
                                .site_of_host = rig->site_of_host,
                                .host_names = names,
                                .site_names = names};
    vmi_random(&roster.job, sizeof roster.job);
    vmi_random(roster.key, sizeof roster.key);
    for (uint32_t rank = 0; rank < size; rank++) {
        rig->host_of_rank[rank] = rank / ranks_on_each;
        rig->site_of_host[rank] = rank / hosts_at_each;
        roster.rank = rank;
        rig->ranks[rank].roster = roster;
        configure(&rig->ranks[rank].config);
    }
    return rig;
}

struct rig *rig_plan(uint32_t size, enum rig_layout layout)
{
    struct rig *rig =
        rig_plan_grid(layout >= RIG_SITE_EACH ? size : 1, layout == RIG_HOST_EACH ? size : 1,
                      layout == RIG_ONE_HOST ? size : 1);
    for (uint32_t rank = 0; rank < size; rank++)
        rig->ranks[rank].roster.is_of_hosts = layout == RIG_DAEMONS;
    return rig;
}

static void keep_failure(void *context, const struct vmi_error *why)
{
    struct rig_host *host = context;
    host->failure = *why;
    host->has_failed = true;
}

static void give_forwarder(struct rig_host *host, struct rig_rank *rank)
{
    const struct vmi_forwarder_setup setup = {&rank->config, &rank->roster, 0, host, keep_failure};
    struct vmi_error error;
    if (!host->forwarder && vmi_forwarder_create(&setup, &host->mailroom, &host->address,
                                                 &host->forwarder, &error) != VMI_OK)
        fail_msg("%s", error.text);
    rank->roster.mailroom = vmi_reader_of(host->mailroom.bytes, host->mailroom.size);
}

static void create_links(struct rig_rank *rank)
{
    rank->setup = (struct vmi_links_setup){&rank->config, &rank->roster, &vmi_own_process_hooks,
                                           .fetch_address = fetch_address};
    const struct vmi_link_handlers handlers = {rank, meet, deliver, place, ready, ended};
    struct vmi_error error;
    if (vmi_links_create(&rank->setup, &handlers, &rank->counters, &rank->address, &rank->links,
                         &error) != VMI_OK)
        fail_msg("%s", error.text);
}

void rig_create(struct rig *rig)
{
    newest = rig;
    for (struct rig_rank *rank = rig->ranks; rank < rig->ranks + rig->size; rank++) {
        if (rank->roster.site_count > 1 && !rank->roster.is_of_hosts)
            give_forwarder(&rig->hosts[rig->host_of_rank[rank->roster.rank]], rank);
        create_links(rank);
    }
}

void rig_start(struct rig *rig)
{
    struct vmi_writer addresses = {0};
    for (const struct rig_host *host = rig->hosts; host < rig->hosts + RIG_RANKS; host++)
        vmi_write_blob(&addresses, host->address.bytes, host->address.size);
    for (const struct rig_host *host = rig->hosts; host < rig->hosts + RIG_RANKS; host++)
        if (host->forwarder)
            assert_int_equal(vmi_forwarder_start(host->forwarder,
                                                 vmi_reader_of(addresses.bytes, addresses.size),
                                                 NULL),
                             VMI_OK);
    vmi_writer_free(&addresses);
    for (uint32_t rank = 0; rank < rig->size; rank++)
        vmi_links_start(rig->ranks[rank].links);
}

static void forget_peers(struct rig_rank *rank)
{
    vmi_writer_free(&rank->address);
    for (uint32_t peer = 0; peer < RIG_PEERS; peer++)
        free(rank->peers[peer].place);
    memset(rank->peers, 0, sizeof rank->peers);
}

void rig_restart_rank(struct rig_rank *rank)
{
    vmi_links_destroy(rank->links);
    forget_peers(rank);
    create_links(rank);
    vmi_links_start(rank->links);
}

struct rig *rig_run(uint32_t size, enum rig_layout layout)
{
    struct rig *rig = rig_plan(size, layout);
    rig_create(rig);
    rig_start(rig);
    return rig;
}

void rig_free(struct rig *rig)
{
    for (uint32_t rank = 0; rank < rig->size; rank++)
        if (rig->ranks[rank].links)
            vmi_links_destroy(rig->ranks[rank].links);
    for (uint32_t rank = 0; rank < rig->size; rank++)
        forget_peers(&rig->ranks[rank]);
    for (struct rig_host *host = rig->hosts; host < rig->hosts + RIG_RANKS; host++) {
        if (host->forwarder)
            vmi_forwarder_destroy(host->forwarder);
        vmi_writer_free(&host->mailroom);
        vmi_writer_free(&host->address);
    }
    free(rig);
}

static struct vmi_reader find_contact(const struct rig_rank *rank, bool for_other_sites)
{
    struct vmi_reader address = vmi_reader_of(rank->address.bytes + 1, rank->address.size - 1);
    for (unsigned skipped = 0; skipped < VMI_LINK_CLASSES + 1; skipped++)
        vmi_read_blob(&address);
    struct vmi_reader tcp = vmi_read_blob(&address), for_own_site = vmi_read_blob(&tcp);
    return for_other_sites ? vmi_read_blob(&tcp) : for_own_site;
}

struct vmi_contact rig_contact(const struct rig_rank *rank, bool for_other_sites)
{
    struct vmi_reader bytes = find_contact(rank, for_other_sites);
    struct vmi_contact contact;
    assert_int_equal(vmi_contact_read(&bytes, &contact, NULL), VMI_OK);
    return contact;
}

void rig_set_contact(struct rig_rank *rank, bool for_other_sites, const struct vmi_contact *contact)
{
    struct vmi_reader old = find_contact(rank, for_other_sites);
    struct vmi_writer new = {0};
    vmi_contact_write(&new, contact);
    assert_int_equal(new.size, old.size);
    memcpy(rank->address.bytes + (old.bytes - rank->address.bytes), new.bytes, new.size);
    vmi_writer_free(&new);
}

struct vmi_link *rig_link(struct rig_rank *rank, uint32_t peer)
{
    if (!rank->peers[peer].link)
        rank->peers[peer].link =
            vmi_link_open(rank->links, vmi_links_peer(rank->links, peer), &rank->peers[peer]);
    return rank->peers[peer].link;
}

bool rig_send(struct rig_rank *rank, uint32_t peer, size_t size, unsigned flags)
{
    uint64_t sequence = rank->peers[peer].sent;
    bool taken = vmi_link_send(rig_link(rank, peer), (struct vmi_head){sequence, size},
                               body_of(sequence), size, flags) != VMI_SENT_NOTHING;
    rank->peers[peer].sent += taken;
    return taken;
}

bool rig_is_in_time(uint64_t deadline)
{
    assert_true(vmi_clock_now() < deadline);
    return true;
}

size_t rig_fill(struct rig_rank *sender, uint32_t peer)
{
    size_t size = body_limit_of(rig_link(sender, peer)), total = 0;
    for (int refusals = 0; refusals < 100 && total < 1024 * VMI_MIB; refusals++) {
        for (; rig_send(sender, peer, size, 0); refusals = 0)
            total += size;
        vmi_links_poll(sender->links);
        vmi_links_sleep(sender->links, VMI_MILLISECOND);
    }
    return total;
}

void rig_receive(struct rig_rank *rank, uint32_t peer, uint64_t count)
{
    rig_until (rank->peers[peer].received >= count) {
        vmi_links_arm(rank->links);
        /* So long that a lost wake-up fails the test. */
        if (vmi_links_poll(rank->links) == 0) {
            vmi_links_sleep(rank->links, 61 * VMI_SECOND);
            rig_is_in_time(deadline);
        }
        vmi_links_disarm(rank->links);
    }
}

static void send_some(struct rig_rank *rank, uint32_t peer, uint64_t goal, unsigned *seed)
{
    static const unsigned flags[] = {0,
                                     VMI_SEND_SHORT,
                                     VMI_SEND_GATHER,
                                     VMI_SEND_GATHER,
                                     VMI_SEND_SHORT | VMI_SEND_KEEP,
                                     VMI_SEND_ZERO_COPY,
                                     VMI_SEND_ZERO_COPY | VMI_SEND_GATHER};
    size_t limit = body_limit_of(rig_link(rank, peer));
    for (int burst = rand_r(seed) % 8; burst >= 0 && rank->peers[peer].sent < goal; burst--) {
        size_t size = (size_t) rand_r(seed) % (limit + limit / 8) >> rand_r(seed) % 16;
        unsigned chosen = flags[(size_t) rand_r(seed) % VMI_COUNT_OF(flags)];
        if (vmi_link_backlog(rig_link(rank, peer)) < VMI_MIB)
            rig_send(rank, peer, VMI_MIN(size, limit), chosen);
    }
}

void rig_exchange(struct rig *rig, unsigned frames, unsigned seed)
{
    uint64_t goal = rig->ranks[0].peers[1].sent + frames;
    bool done = false;
    rig_until (done) {
        done = true;
        unsigned events = 0;
        for (uint32_t rank = 0; rank < rig->size; rank++) {
            for (uint32_t peer = 0; peer < rig->size; peer++) {
                if (peer == rank)
                    continue;
                send_some(&rig->ranks[rank], peer, goal, &seed);
                done &= rig->ranks[rank].peers[peer].received >= goal;
            }
            events += vmi_links_poll(rig->ranks[rank].links);
        }
        if (events == 0)
            nanosleep(&(struct timespec){0, 100000}, NULL);
    }
}
