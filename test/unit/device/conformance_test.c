/* usage: conformance_test [BED...]
 * What every device promises, checked through the links of two ranks in this process. Without
 * arguments, on the beds that need no RDMA adapter. */
#include "../single_copy.h"
#include "faults.h"
#include "pattern.h"

#include "netmod/link/link.h"
#include "netmod/process/own_process.h"
#include "util/base.h"
#include "util/clock.h"
#include "util/config/tunables.h"
#include "vmi_build.h"

#include <sched.h>
#include <stdlib.h>
#include <string.h>

#define PATIENCE (40 * VMI_SECOND)

enum { CREDITS = 5, FRAMES = 400, BODY_LIMIT = 1 << 20, REGION = 200000, MARGIN = 64 };
enum frame_kind { VARIED, FULL, TINY, ECHO };

struct bed {
    const char *name;
    struct vmi_device_config device;
    bool needs_adapter, two_hosts;
    bool naps; /* nothing can wake its ranks, so they sleep a millisecond at most */
};

static const struct bed beds[] = {
    {"shm", .device = {.kind = VMI_DEVICE_SHM}},
    {"tcp", .device = {.kind = VMI_DEVICE_TCP}},
#ifdef VMI_HAVE_UCX
    {"ucx-shm", .device = {.kind = VMI_DEVICE_UCX, .transports = "sm"}},
    {"ucx-tcp", .device = {.kind = VMI_DEVICE_UCX, .transports = "tcp"}, .two_hosts = true},
    {"ucx-rc",
     {.kind = VMI_DEVICE_UCX, "", "rc", {{"rxe0", 1, 1, -1}}, 1},
     true,
     .two_hosts = true},
#endif
#ifdef VMI_HAVE_OFI
    {"ofi-shm", .device = {.kind = VMI_DEVICE_OFI, .transports = "shm"}, .naps = true},
    {"ofi-tcp", .device = {.kind = VMI_DEVICE_OFI, .transports = "tcp"}, .two_hosts = true},
    {"ofi-tcp-2-rails",
     {VMI_DEVICE_OFI, "", "tcp", {{"lo", -1, -1, -1}, {"lo", -1, -1, -1}}, .rail_count = 2},
     .two_hosts = true},
    /* On whatever FI_PROVIDER names. */
    {"ofi", .device = {.kind = VMI_DEVICE_OFI}, .needs_adapter = true, .naps = true},
#endif
    {"verbs", {.kind = VMI_DEVICE_VERBS}, true, .two_hosts = true},
    {"verbs-2-rails",
     {.kind = VMI_DEVICE_VERBS, .rails = {{"", -1, -1, -1}, {"", -1, -1, -1}}, 2},
     true,
     .two_hosts = true},
};
static const struct bed *bed;

struct rank {
    struct vmi_roster roster;
    struct vmi_counters counters;
    struct vmi_writer address;
    struct vmi_links *links;
    struct vmi_link *link;
    uint64_t sent, delivered;
    uint8_t place[BODY_LIMIT];
};

static struct {
    struct vmi_config config;
    struct vmi_fault_plan faults;
    struct rank ranks[2];
    uint64_t deadline;
    vmi_status put_status;
} job;
static struct rank *const sender = &job.ranks[0], *const receiver = &job.ranks[1];

void vmi_wrap_device(struct vmi_device *device, const struct vmi_device_setup *setup)
{
    if (job.faults.percent > 0 && setup->device->kind == bed->device.kind)
        vmi_faults_wrap(device, setup, job.faults);
}

static size_t body_limit_of(const struct vmi_link *link)
{
    struct vmi_limits limits;
    vmi_link_limits(link, &limits);
    return limits.body_limit;
}

static size_t size_of_frame(const struct rank *rank, enum frame_kind kind, uint64_t number)
{
    size_t limit = VMI_MIN(body_limit_of(rank->link), (size_t) BODY_LIMIT);
    return kind == VARIED ? pattern_size(number, limit) : kind == FULL ? limit : number % 9;
}

/* The body is spoilt straight after the call, as a caller may. */
static enum vmi_sent send_next(struct rank *rank, enum frame_kind kind, unsigned flags)
{
    static uint8_t body[BODY_LIMIT + 1];
    size_t size = size_of_frame(rank, kind, rank->sent);
    uint8_t *start = body + rank->sent % 2;
    pattern_fill(start, size, rank->sent);
    struct vmi_head head = {rank->sent, UINT64_MAX - kind};
    enum vmi_sent sent = vmi_link_send(rank->link, head, start, size, flags);
    memset(start, 0, size);
    rank->sent += sent != VMI_SENT_NOTHING;
    return sent;
}

static void *place(void *context, struct vmi_head head, VMI_UNUSED size_t size)
{
    return head.first % 3 == 1 ? ((struct rank *) context)->place + 1 : NULL;
}

static void deliver(void *context, struct vmi_head head, const void *body, size_t size)
{
    struct rank *rank = context;
    enum frame_kind kind = (enum frame_kind)(UINT64_MAX - head.second);
    assert_int_equal(head.first, rank->delivered);
    assert_int_equal(size, size_of_frame(rank, kind, head.first));
    assert_true((uintptr_t) body % 8 == 0 || body == place(rank, head, size) || size == 0);
    rank->delivered++;
    if (kind == ECHO)
        send_next(rank, TINY, VMI_SEND_SHORT | VMI_SEND_KEEP);
    assert_true(pattern_matches(body, size, head.first));
}

static void meet(void *context, struct vmi_peer *peer)
{
    struct rank *rank = context;
    assert_null(rank->link);
    rank->link = vmi_link_open(rank->links, peer, rank);
}

static vmi_status fetch_address(uint32_t rank, struct vmi_writer *address,
                                struct vmi_error *error VMI_UNUSED)
{
    vmi_write_raw(address, job.ranks[rank].address.bytes, job.ranks[rank].address.size);
    return VMI_OK;
}

static void ready(VMI_UNUSED void *context)
{
}

static void ended(VMI_UNUSED void *context, VMI_UNUSED vmi_status how, const struct vmi_error *why)
{
    fail_msg("the link has ended: %s", why->text);
}

static void poll_rank(struct rank *rank)
{
    assert_true(vmi_clock_now() < job.deadline);
    if (vmi_links_poll(rank->links) == 0)
        sched_yield();
}

static void poll_both(void)
{
    poll_rank(sender);
    poll_rank(receiver);
}

static void drain(void)
{
    while (receiver->delivered < sender->sent || sender->delivered < receiver->sent)
        poll_both();
}

/* Until no link has had anything to do for a while: credits and acknowledgements are home. */
static void settle(void)
{
    drain();
    for (uint64_t quiet_until = 0; quiet_until == 0 || vmi_clock_now() < quiet_until;) {
        assert_true(vmi_clock_now() < job.deadline);
        if (vmi_links_poll(sender->links) + vmi_links_poll(receiver->links) > 0 ||
            !vmi_links_flushed(sender->links) || !vmi_links_flushed(receiver->links) ||
            quiet_until == 0)
            quiet_until = vmi_clock_now() + 20 * VMI_MILLISECOND;
        sched_yield();
    }
}

static int set_up(VMI_UNUSED void **state)
{
    memset(&job, 0, sizeof job);
    vmi_tunables_reset(&job.config);
    strcpy(job.config.iface, "lo");
    for (struct vmi_link_config *link = job.config.links; link < job.config.links + VMI_LINK_WAN;
         link++) {
        link->devices[0] = bed->device;
        link->device_count = 1;
        link->short_rdma_credits = CREDITS;
    }
    job.deadline = vmi_clock_now() + PATIENCE;
    return 0;
}

/* Only the sender opens its link; the receiver must meet it. */
static void start(void)
{
    static const uint32_t numbers[] = {0, 0, 1};
    static const char *const names[] = {"first", "second"};
    struct vmi_error error;
    for (uint32_t index = 0; index < 2; index++) {
        struct rank *rank = &job.ranks[index];
        rank->roster = (struct vmi_roster){
            7,       index, 2,     1 + bed->two_hosts, 1, numbers + bed->two_hosts,
            numbers, names, names, .key = "key"};
        const struct vmi_links_setup setup = {&job.config,   &rank->roster, &vmi_own_process_hooks,
                                              fetch_address, NULL,          0};
        const struct vmi_link_handlers handlers = {rank, meet, deliver, place, ready, ended};
        if (vmi_links_create(&setup, &handlers, &rank->counters, &rank->address, &rank->links,
                             &error) != VMI_OK)
            fail_msg("%s", error.text);
    }
    for (uint32_t index = 0; index < 2; index++)
        vmi_links_start(job.ranks[index].links);
    sender->link = vmi_link_open(sender->links, vmi_links_peer(sender->links, 1), sender);
    send_next(sender, TINY, VMI_SEND_KEEP);
    settle();
    assert_int_equal(vmi_link_device(sender->link), bed->device.kind);
    assert_int_equal(vmi_link_device(receiver->link), bed->device.kind);
}

static int tear_down(VMI_UNUSED void **state)
{
    if (!receiver->links)
        return 0;
    settle();

    for (struct rank *rank = job.ranks; rank < job.ranks + 2; rank++)
        vmi_links_destroy(rank->links);
    vmi_writer_free(&sender->address);
    vmi_writer_free(&receiver->address);
    return 0;
}

static void exchange_varied_frames(void)
{
    static const unsigned flags[] = {VMI_SEND_SHORT, VMI_SEND_SHORT, 0, VMI_SEND_GATHER,
                                     VMI_SEND_SHORT | VMI_SEND_KEEP};
    for (uint64_t turn = 0; sender->sent < FRAMES || receiver->sent < FRAMES; turn++) {
        struct rank *rank = &job.ranks[pattern_byte(turn, 0) % 2];
        send_next(rank, VARIED, flags[pattern_byte(turn, 1) % VMI_COUNT_OF(flags)]);
        if (pattern_byte(turn, 2) % 8 == 0)
            poll_both();
    }
    drain();
}

static void frames_of_every_size_and_path_arrive_whole_and_in_order(VMI_UNUSED void **state)
{
    start();
    exchange_varied_frames();
}

static void a_frame_may_be_sent_from_deliver(VMI_UNUSED void **state)
{
    start();
    while (sender->sent <= FRAMES / 4)
        send_next(sender, ECHO, VMI_SEND_SHORT | VMI_SEND_KEEP);
    drain();
    assert_int_equal(sender->delivered, FRAMES / 4);
}

static unsigned count_shorts_in_a_burst(void)
{
    unsigned shorts = 0;
    for (int i = 0; i < 2 * CREDITS; i++)
        shorts += send_next(sender, TINY, VMI_SEND_SHORT | VMI_SEND_KEEP) == VMI_SENT_SHORT;
    settle();
    return shorts;
}

static void shorts_stop_at_the_credits_and_resume_when_they_return(VMI_UNUSED void **state)
{
    start();
    bool has_shorts = bed->device.kind != VMI_DEVICE_TCP;
    assert_int_equal(count_shorts_in_a_burst(), has_shorts ? CREDITS : 0);
    for (int round = 0; round < 3; round++)
        assert_in_range(count_shorts_in_a_burst(), has_shorts ? CREDITS / 2 + 1 : 0, CREDITS);
}

static void the_short_path_can_be_turned_off(VMI_UNUSED void **state)
{
    job.config.links[VMI_LINK_HOST].disable_short_rdma = true;
    job.config.links[VMI_LINK_SITE].disable_short_rdma = true;
    start();
    assert_int_equal(count_shorts_in_a_burst(), 0);
}

/* As a waiting rank does. Returns whether it slept the whole time. */
static bool nap(struct rank *rank, uint64_t nanoseconds)
{
    vmi_links_arm(rank->links);
    uint64_t began = vmi_clock_now();
    if (vmi_links_poll(rank->links) == 0)
        vmi_links_sleep(rank->links, nanoseconds);
    vmi_links_disarm(rank->links);
    return vmi_clock_now() - began >= nanoseconds;
}

static void an_idle_rank_sleeps_and_each_path_wakes_it(VMI_UNUSED void **state)
{
    uint64_t whole_sleep = bed->naps ? VMI_MILLISECOND / 2 : 10 * VMI_MILLISECOND;
    start();
    for (unsigned flags = 0; flags <= (VMI_SEND_SHORT | VMI_SEND_GATHER); flags++) {
        for (int naps = 0; !nap(receiver, whole_sleep); naps++)
            assert_true(naps < 100);
        vmi_links_arm(receiver->links);
        while (vmi_links_poll(receiver->links) > 0) {
            vmi_links_disarm(receiver->links);
            vmi_links_arm(receiver->links);
        }
        send_next(sender, TINY, flags | VMI_SEND_KEEP);
        vmi_links_sleep(receiver->links, PATIENCE);
        vmi_links_disarm(receiver->links);
        assert_true(vmi_clock_now() < job.deadline);
        settle();
    }
}

static void fill_endpoint(void)
{
    while (send_next(sender, FULL, 0) != VMI_SENT_NOTHING)
        assert_true(sender->sent * size_of_frame(sender, FULL, 0) < 256 * VMI_MIB);
}

static void a_full_endpoint_refuses_and_room_on_it_wakes_the_sender(VMI_UNUSED void **state)
{
    start();
    vmi_links_arm(sender->links);
    do
        fill_endpoint();
    while (vmi_links_poll(sender->links) > 0);
    while (receiver->delivered < sender->sent)
        poll_rank(receiver);
    vmi_links_sleep(sender->links, PATIENCE);
    vmi_links_disarm(sender->links);
    while (send_next(sender, FULL, 0) == VMI_SENT_NOTHING)
        poll_both();
    poll_both();
}

static void what_was_taken_leaves_while_the_sender_computes(VMI_UNUSED void **state)
{
    start();
    fill_endpoint();
    for (int i = 0; i < FRAMES; i++)
        send_next(sender, VARIED, VMI_SEND_KEEP | VMI_SEND_GATHER);
    while (receiver->delivered < sender->sent)
        assert_false(nap(receiver, PATIENCE));
}

static void put_done(VMI_UNUSED struct vmi_chunk *chunk, vmi_status status)
{
    assert_int_equal(job.put_status, VMI_PENDING);
    job.put_status = status;
}

static vmi_status put(void *source, size_t size, size_t offset, const struct vmi_region *region)
{
    struct vmi_chunk chunk = {source, size, offset, region->key, region->key_size, put_done};
    while ((job.put_status = vmi_link_put(sender->link, &chunk)) == VMI_BUSY)
        poll_both();
    while (job.put_status == VMI_PENDING)
        poll_both();
    return job.put_status;
}

/* False if the device failed, as the faults make it. */
static bool put_and_check(size_t size, size_t offset)
{
    static uint8_t source[REGION + 1], target[MARGIN + REGION + MARGIN], expected[sizeof target];
    pattern_fill(target, sizeof target, 0);
    pattern_fill(expected, sizeof expected, 0);
    pattern_fill(source + 1, size, size);
    pattern_fill(expected + MARGIN + offset, size, size);
    struct vmi_region region;
    if (vmi_link_expose(receiver->link, target + MARGIN, REGION, true, &region) != VMI_OK)
        return false;
    bool landed = put(source + 1, size, offset, &region) == VMI_OK;
    send_next(sender, TINY, VMI_SEND_SHORT | VMI_SEND_KEEP);
    drain();
    assert_true(!landed || memcmp(target, expected, sizeof target) == 0);
    vmi_link_withdraw(receiver->link, &region);
    return landed;
}

static void a_put_lands_just_where_it_is_aimed_before_the_next_frame(VMI_UNUSED void **state)
{
    static const size_t shapes[][2] = {{1, 0}, {1, REGION - 1}, {4097, 4095}, {REGION, 0}};
    if (bed->device.kind == VMI_DEVICE_SHM)
        skip_without_single_copy();
    start();
    for (size_t i = 0; i < VMI_COUNT_OF(shapes); i++)
        assert_int_equal(put_and_check(shapes[i][0], shapes[i][1]),
                         bed->device.kind != VMI_DEVICE_TCP);
}

static void a_put_past_its_region_is_refused_and_the_endpoint_lives(VMI_UNUSED void **state)
{
    static uint8_t source[2 * MARGIN] = {1}, target[2 * MARGIN], zeros[2 * MARGIN];
    start();
    struct vmi_region region = {0};
    bool exposed = vmi_link_expose(receiver->link, target, MARGIN, true, &region) == VMI_OK;
    assert_int_not_equal(put(source, MARGIN + 1, 0, &region), VMI_OK);
    assert_int_not_equal(put(source, 1, MARGIN, &region), VMI_OK);
    if (exposed)
        vmi_link_withdraw(receiver->link, &region);
    send_next(sender, TINY, VMI_SEND_KEEP);
    drain();
    assert_memory_equal(target, zeros, sizeof target);
}

static void order_and_content_survive_injected_faults(VMI_UNUSED void **state)
{
    job.faults = (struct vmi_fault_plan){.seed = (uint64_t) (bed - beds), .percent = 25};
    start();
    exchange_varied_frames();
    for (size_t size = 1; size < REGION; size *= 7)
        put_and_check(size, REGION - size);
}

static bool is_chosen(int count, char **names)
{
    for (int i = 0; i < count; i++)
        if (strcmp(names[i], bed->name) == 0)
            return true;
    return count == 0 && !bed->needs_adapter;
}

int main(int argc, char **argv)
{
#define TEST(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)
    const struct CMUnitTest tests[] = {
        TEST(frames_of_every_size_and_path_arrive_whole_and_in_order),
        TEST(a_frame_may_be_sent_from_deliver),
        TEST(shorts_stop_at_the_credits_and_resume_when_they_return),
        TEST(the_short_path_can_be_turned_off),
        TEST(an_idle_rank_sleeps_and_each_path_wakes_it),
        TEST(a_full_endpoint_refuses_and_room_on_it_wakes_the_sender),
        TEST(what_was_taken_leaves_while_the_sender_computes),
        TEST(a_put_lands_just_where_it_is_aimed_before_the_next_frame),
        TEST(a_put_past_its_region_is_refused_and_the_endpoint_lives),
        TEST(order_and_content_survive_injected_faults),
    };
    setenv("UCX_NET_DEVICES", "lo", 1);
    int failures = 0;
    int chosen = 0;
    for (bed = beds; bed < beds + VMI_COUNT_OF(beds); bed++) {
        if (!is_chosen(argc - 1, argv + 1))
            continue;
        chosen++;
        print_message("on %s:\n", bed->name);
        failures += cmocka_run_group_tests_name(bed->name, tests, NULL, NULL);
    }
    return failures > 0 || chosen < argc - 1;
}
