/* The bond, over three real UCX devices at each end, some of which are cut at seeded moments. */
#include "../unit.h"
#include "faults.h"
#include "pattern.h"

#include "netmod/device/bond/bond.h"
#include "netmod/process/own_process.h"
#include "util/base.h"
#include "util/clock.h"
#include "util/config/tunables.h"

#include <stdlib.h>
#include <string.h>

enum { RAILS = 3, FRAMES = 600, CHUNKS = 24, CHUNK_SIZE = 32 * 1024, SEEDS = 12 };

struct end {
    struct vmi_roster roster;
    struct vmi_counters counters[RAILS];
    struct vmi_device *device;
    struct vmi_endpoint *endpoint;
    unsigned cut_after[RAILS];
    bool absent[RAILS];
    uint64_t sent, delivered;
    unsigned failures;
};

struct transfer {
    struct vmi_chunk chunk;
    struct vmi_region region;
    vmi_status status;
};

static struct {
    struct vmi_config config;
    struct vmi_fault_plan plan;
    struct end ends[2];
    uint64_t deadline;
    uint8_t source[CHUNKS][CHUNK_SIZE], target[CHUNKS][CHUNK_SIZE];
    struct transfer transfers[CHUNKS];
} pair;

static void deliver(void *receiver, struct vmi_head head, const void *body, size_t size)
{
    struct end *end = receiver;
    assert_int_equal(head.first, end->delivered);
    assert_int_equal(size, pattern_size(end->delivered, end->endpoint->limits.body_limit));
    assert_true(pattern_matches(body, size, end->delivered));
    end->delivered++;
}

static void failed(void *context, VMI_UNUSED uint32_t peer, VMI_UNUSED vmi_status how,
                   VMI_UNUSED const struct vmi_error *why)
{
    ((struct end *) context)->failures++;
}

static void ignore(VMI_UNUSED void *context)
{
}

static vmi_status open_member(const struct vmi_device_setup *setup, unsigned index,
                              VMI_UNUSED struct vmi_writer *address, struct vmi_device **device,
                              struct vmi_error *error)
{
    struct end *end = &pair.ends[setup->context.roster->rank];
    if (end->absent[index])
        return vmi_fail(error, VMI_NOT_FOUND, "the port is down");
    struct vmi_device_setup member = *setup;
    member.device = &(struct vmi_device_config){.kind = VMI_DEVICE_UCX, .transports = "posix"};
    member.context.counters = &end->counters[index];
    assert_int_equal(vmi_ucx_open(&member, 0, NULL, device, error), VMI_OK);
    struct vmi_fault_plan plan = {pair.plan.seed * RAILS + index, pair.plan.percent,
                                  .cut_after = end->cut_after[index]};
    vmi_faults_wrap(*device, &member, plan);
    return VMI_OK;
}

static void connect_pair(void)
{
    static const uint32_t zeros[2];
    static const char *const names[] = {"here"};
    static const struct vmi_device_config rails = {.kind = VMI_DEVICE_UCX, .rail_count = RAILS};
    vmi_tunables_reset(&pair.config);
    struct vmi_writer offers[2] = {0};
    struct vmi_error error;
    for (uint32_t rank = 0; rank < 2; rank++) {
        struct end *end = &pair.ends[rank];
        end->roster =
            (struct vmi_roster){1, rank, 2, 1, 1, zeros, zeros, names, .site_names = names};
        struct vmi_device_setup setup = {
            {&pair.config, &end->roster, .process = &vmi_own_process_hooks},
            pair.config.links,
            &rails,
            .owner = {end, .deliver = deliver, .ended = failed, .advance_soon = ignore,
                      .wake = ignore}};
        assert_int_equal(vmi_bond_open(&setup, open_member, &end->device, &error), VMI_OK);
        assert_int_equal(
            end->device->ops->offer(end->device, 1 - rank, &offers[rank], &end->endpoint, &error),
            VMI_OK);
        end->endpoint->receiver = end;
    }
    for (uint32_t rank = 0; rank < 2; rank++) {
        struct vmi_reader offer = vmi_reader_of(offers[1 - rank].bytes, offers[1 - rank].size);
        struct vmi_endpoint *endpoint = pair.ends[rank].endpoint;
        assert_int_equal(endpoint->ops->join(endpoint, &offer, &error), VMI_OK);
    }
    vmi_writer_free(&offers[0]);
    vmi_writer_free(&offers[1]);
    pair.deadline = vmi_clock_now() + 60 * VMI_SECOND;
}

static void poll_pair(void)
{
    assert_true(vmi_clock_now() < pair.deadline);
    for (struct end *end = pair.ends; end < pair.ends + 2; end++)
        end->device->ops->poll(end->device);
}

static int close_pair(VMI_UNUSED void **state)
{
    for (int round = 0; round < 1000; round++)
        poll_pair();
    for (struct end *end = pair.ends; end < pair.ends + 2; end++)
        end->device->ops->close(end->device);
    memset(&pair, 0, sizeof pair);
    return 0;
}

static void send_some(struct end *end, uint64_t total)
{
    static uint8_t body[VMI_MODULE_BODY_LIMIT];
    for (int burst = 0; burst < 8 && end->sent < total; burst++, end->sent++) {
        size_t size = pattern_size(end->sent, end->endpoint->limits.body_limit);
        pattern_fill(body, size, end->sent);
        if (end->endpoint->ops->send(end->endpoint, (struct vmi_head){end->sent, 0}, body, size,
                                     VMI_SEND_SHORT) == VMI_SENT_NOTHING)
            return;
    }
}

static void exchange_frames(uint64_t from_first, uint64_t from_second)
{
    while (pair.ends[1].delivered < from_first || pair.ends[0].delivered < from_second) {
        send_some(&pair.ends[0], from_first);
        send_some(&pair.ends[1], from_second);
        poll_pair();
    }
    assert_int_equal(pair.ends[0].failures + pair.ends[1].failures, 0);
}

static void put_done(struct vmi_chunk *chunk, vmi_status status)
{
    struct transfer *transfer = VMI_CONTAINER_OF(chunk, struct transfer, chunk);
    size_t index = (size_t) (transfer - pair.transfers);
    assert_int_equal(transfer->status, VMI_PENDING);
    assert_true(status != VMI_OK || pattern_matches(pair.target[index], CHUNK_SIZE, index));
    transfer->status = status;
}

/* From the first end to the second. Returns how many arrived; the others must have failed. */
static unsigned put_chunks(void)
{
    struct vmi_endpoint *sender = pair.ends[0].endpoint;
    struct vmi_endpoint *receiver = pair.ends[1].endpoint;
    memset(pair.target, 0, sizeof pair.target);
    for (unsigned i = 0; i < CHUNKS; i++) {
        struct transfer *transfer = &pair.transfers[i];
        pattern_fill(pair.source[i], CHUNK_SIZE, i);
        while (receiver->ops->expose(receiver, pair.target[i], CHUNK_SIZE, true,
                                     &transfer->region) != VMI_OK)
            poll_pair();
        transfer->chunk = (struct vmi_chunk){
            pair.source[i], CHUNK_SIZE, 0, transfer->region.key, transfer->region.key_size,
            put_done};
        while ((transfer->status = sender->ops->put(sender, &transfer->chunk)) == VMI_BUSY)
            poll_pair();
    }
    unsigned arrived = 0;
    for (struct transfer *transfer = pair.transfers; transfer < pair.transfers + CHUNKS;
         transfer++) {
        while (transfer->status == VMI_PENDING)
            poll_pair();
        arrived += transfer->status == VMI_OK;
        receiver->ops->withdraw(receiver, &transfer->region);
    }
    return arrived;
}

static uint64_t chunks_sent_on(unsigned rail)
{
    const struct vmi_counters *counters = &pair.ends[0].counters[rail];
    return counters->registration_hits + counters->registration_misses;
}

static void chunks_are_striped_evenly(VMI_UNUSED void **state)
{
    connect_pair();
    assert_int_equal(put_chunks(), CHUNKS);
    for (unsigned rail = 0; rail < RAILS; rail++)
        assert_int_equal(chunks_sent_on(rail), CHUNKS / RAILS);
}

static void chunks_on_a_cut_rail_fail_and_later_ones_avoid_it(VMI_UNUSED void **state)
{
    pair.ends[0].cut_after[1] = 3;
    connect_pair();
    assert_in_range(put_chunks(), CHUNKS - CHUNKS / RAILS, CHUNKS - 1);
    exchange_frames(FRAMES, FRAMES);
    assert_int_equal(put_chunks(), CHUNKS);
}

static void no_frame_is_lost_or_doubled_wherever_two_rails_are_cut(void **state)
{
    for (unsigned seed = 1; seed <= SEEDS; seed++) {
        if (seed > 1)
            close_pair(state);
        pair.plan = (struct vmi_fault_plan){.seed = seed, .percent = seed % 2 * 15};
        pair.ends[seed % 2].cut_after[0] = 1 + pattern_byte(seed, 0);
        pair.ends[seed / 2 % 2].cut_after[1] = 1 + pattern_byte(seed, 1) / seed;
        connect_pair();
        exchange_frames(FRAMES / 2, FRAMES / 2);
        put_chunks();
        exchange_frames(FRAMES, FRAMES);
    }
}

static void the_last_frames_are_replayed_though_nothing_follows_them(VMI_UNUSED void **state)
{
    pair.ends[0].cut_after[0] = 5;
    connect_pair();
    exchange_frames(8, 0);
}

static void a_port_that_one_end_lacks_is_left_out(VMI_UNUSED void **state)
{
    pair.ends[1].absent[0] = true;
    connect_pair();
    exchange_frames(FRAMES, FRAMES);
    assert_int_equal(put_chunks(), CHUNKS);
    assert_int_equal(chunks_sent_on(0), 0);
}

static void the_owner_hears_once_when_the_last_rail_fails(VMI_UNUSED void **state)
{
    struct end *sender = &pair.ends[0];
    for (unsigned rail = 0; rail < RAILS; rail++)
        sender->cut_after[rail] = 10;
    connect_pair();
    while (sender->failures == 0) {
        send_some(sender, UINT64_MAX);
        poll_pair();
    }
    assert_int_equal(
        sender->endpoint->ops->send(sender->endpoint, (struct vmi_head){0, 0}, NULL, 0, 0),
        VMI_SENT_NOTHING);
    poll_pair();
    assert_int_equal(sender->failures, 1);
}

int main(void)
{
#define TEST(name) cmocka_unit_test_teardown(name, close_pair)
    const struct CMUnitTest tests[] = {
        TEST(chunks_are_striped_evenly),
        TEST(chunks_on_a_cut_rail_fail_and_later_ones_avoid_it),
        TEST(no_frame_is_lost_or_doubled_wherever_two_rails_are_cut),
        TEST(the_last_frames_are_replayed_though_nothing_follows_them),
        TEST(a_port_that_one_end_lacks_is_left_out),
        TEST(the_owner_hears_once_when_the_last_rail_fails),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
