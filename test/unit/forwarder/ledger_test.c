/* The ledger, with senders that are simulated a millisecond at a time. */
#include "../unit.h"

#include "netmod/forwarder/ledger.h"
#include "util/clock.h"

#include <stdlib.h>
#include <string.h>

enum { RANKS = 16, HOSTS = 200, DELAY = 10, LANE_SIZE = 1 << 16 };

struct sender {
    uint32_t credit, piece, held;
    uint64_t unsent;
    bool has_asked, is_throttled;
};

struct lane {
    struct {
        unsigned due;
        uint32_t place, host;
        struct vmi_packet_header header;
    } packets[LANE_SIZE];
    uint32_t first, end;
};

static struct {
    struct vmi_ledger *ledger;
    uint32_t hosts, share;
    unsigned now;
    struct sender senders[RANKS][HOSTS];
    bool is_stalled[RANKS];
    size_t held[RANKS];
    uint64_t received[RANKS];
    struct lane inward, outward;
} world;

static void post(struct lane *lane, uint32_t place, uint32_t host, struct vmi_packet_header header)
{
    assert_true(lane->end - lane->first < LANE_SIZE);
    uint32_t at = lane->end++ % LANE_SIZE;
    lane->packets[at].due = world.now + DELAY;
    lane->packets[at].place = place;
    lane->packets[at].host = host;
    lane->packets[at].header = header;
}

static void send_back(void *context VMI_UNUSED, uint32_t place, struct vmi_packet_header header)
{
    post(&world.outward, place, header.destination, header);
}

static void send_in(uint32_t place, uint32_t host, uint8_t kind, uint32_t amount)
{
    post(&world.inward, place, host, (struct vmi_packet_header){.kind = kind, .amount = amount});
}

static void start(uint32_t hosts)
{
    memset(&world, 0, sizeof world);
    world.hosts = hosts;
    world.share = vmi_ledger_share(RANKS, hosts);
    world.ledger =
        vmi_ledger_create(&(struct vmi_ledger_setup){RANKS, hosts, hosts, NULL, send_back});
    for (uint32_t place = 0; place < RANKS; place++)
        for (uint32_t host = 0; host < hosts; host++)
            world.senders[place][host].credit = world.share;
}

static int stop(void **state VMI_UNUSED)
{
    vmi_ledger_destroy(world.ledger);
    return 0;
}

static void take_inward(uint32_t place, uint32_t host, struct vmi_packet_header header)
{
    const struct vmi_account_key key = {place, host, host};
    if (header.kind == VMI_PACKET_ASK) {
        assert_true(vmi_ledger_ask(world.ledger, key, header.amount));
    } else if (header.kind == VMI_PACKET_RETURN) {
        assert_true(vmi_ledger_take_back(world.ledger, key, header.amount));
    } else {
        assert_true(vmi_ledger_charge(world.ledger, key, header.amount));
        world.senders[place][host].held += header.amount;
        world.held[place] += header.amount;
    }
}

static void take_outward(uint32_t place, uint32_t host, struct vmi_packet_header header)
{
    struct sender *sender = &world.senders[place][host];
    if (header.kind == VMI_PACKET_CREDIT) {
        sender->credit += header.amount;
        sender->has_asked = false;
        sender->is_throttled = header.flags & VMI_PACKET_THROTTLED;
        return;
    }
    uint32_t loan = sender->credit - VMI_MIN(sender->credit, world.share);
    sender->credit -= loan;
    send_in(place, host, VMI_PACKET_RETURN, loan);
}

static void take_due(struct lane *lane, void (*take)(uint32_t, uint32_t, struct vmi_packet_header))
{
    for (; lane->first != lane->end && lane->packets[lane->first % LANE_SIZE].due <= world.now;
         lane->first++) {
        uint32_t at = lane->first % LANE_SIZE;
        take(lane->packets[at].place, lane->packets[at].host, lane->packets[at].header);
    }
}

static void act(uint32_t place, uint32_t host)
{
    struct sender *sender = &world.senders[place][host];
    if (sender->held > 0 && !world.is_stalled[place]) {
        vmi_ledger_refund(world.ledger, (struct vmi_account_key){place, host, host}, sender->held);
        world.held[place] -= sender->held;
        world.received[place] += sender->held;
        sender->held = 0;
    }
    for (; sender->unsent > 0 && sender->credit >= sender->piece; sender->unsent--) {
        sender->credit -= sender->piece;
        send_in(place, host, VMI_PACKET_FRAME, sender->piece);
    }
    if (sender->unsent > 0 && !sender->has_asked)
        send_in(place, host, VMI_PACKET_ASK, sender->piece);
    sender->has_asked |= sender->unsent > 0;
}

static void run(unsigned milliseconds)
{
    for (unsigned end = world.now + milliseconds; world.now < end; world.now++) {
        take_due(&world.inward, take_inward);
        take_due(&world.outward, take_outward);
        vmi_ledger_tend(world.ledger, world.now * VMI_MILLISECOND);
        size_t held = 0;
        for (uint32_t place = 0; place < RANKS; place++) {
            assert_true(world.held[place] <= VMI_LEDGER_RANK_LIMIT);
            held += world.held[place];
            for (uint32_t host = 0; host < world.hosts; host++)
                act(place, host);
        }
        assert_true(held <= VMI_LEDGER_SHARES + VMI_LEDGER_POOL + RANKS * VMI_LEDGER_OWN);
    }
}

/* Returns the bytes. */
static uint64_t offer(uint32_t place, uint32_t host, uint32_t piece, uint64_t count)
{
    world.senders[place][host].piece = piece;
    world.senders[place][host].unsent = count;
    return piece * count;
}

static void one_sender_comes_to_use_all_of_a_ranks_limit(void **state VMI_UNUSED)
{
    start(1);
    offer(0, 0, 65536, 1000000);
    run(200);
    uint64_t before = world.received[0];
    run(20 * DELAY);
    assert_true(world.received[0] - before >= 7 * VMI_LEDGER_RANK_LIMIT);
}

static void ranks_that_do_not_read_hold_up_no_other(void **state VMI_UNUSED)
{
    start(HOSTS);
    for (uint32_t place = 1; place < RANKS; place++) {
        world.is_stalled[place] = true;
        for (uint32_t host = 0; host < HOSTS; host++)
            offer(place, host, 65536, 1000);
    }
    run(1000);
    uint64_t bytes = offer(0, 7, VMI_ASK_LIMIT, 20);
    run(1000);
    assert_int_equal(world.received[0], bytes);
}

static void idle_loans_go_to_those_who_wait(void **state VMI_UNUSED)
{
    start(HOSTS);
    for (uint32_t place = 0; place < RANKS; place++) {
        uint64_t bytes = offer(place, 0, 65536, 3000);
        run(1000);
        assert_int_equal(world.received[place], bytes);
    }
}

static void every_sender_finishes_while_ranks_stall_at_random(void **state VMI_UNUSED)
{
    uint64_t offered = 0, received = 0;
    unsigned seed = 1;
    start(HOSTS);
    for (uint32_t place = 0; place < RANKS; place++)
        for (uint32_t host = 0; host < HOSTS; host++)
            offered += offer(place, host, 1 + (rand_r(&seed) % VMI_ASK_LIMIT >> rand_r(&seed) % 8),
                             rand_r(&seed) % 8);
    while (received < offered) {
        assert_true(world.now < 60000);
        received = 0;
        for (uint32_t place = 0; place < RANKS; place++) {
            world.is_stalled[place] = rand_r(&seed) % 3 == 0;
            received += world.received[place];
        }
        run(rand_r(&seed) % 300);
    }
}

static void
sender_hears_when_its_receiver_is_over_budget_and_when_no_longer(void **state VMI_UNUSED)
{
    start(1);
    vmi_ledger_throttle(world.ledger, 0, true);
    offer(0, 0, 65536, 100);
    run(100);
    assert_true(world.senders[0][0].is_throttled);
    vmi_ledger_throttle(world.ledger, 0, false);
    run(100);
    assert_false(world.senders[0][0].is_throttled);
}

static void frame_may_pass_the_return_of_a_loan(void **state VMI_UNUSED)
{
    const struct vmi_account_key idle = {0};
    start(HOSTS);
    assert_true(vmi_ledger_ask(world.ledger, idle, VMI_ASK_LIMIT));
    for (uint32_t host = 1; host < HOSTS; host++)
        assert_true(
            vmi_ledger_ask(world.ledger, (struct vmi_account_key){0, host, host}, VMI_ASK_LIMIT));
    for (uint64_t second = 0; second < 3; second++)
        vmi_ledger_tend(world.ledger, second * VMI_SECOND);
    assert_true(vmi_ledger_charge(world.ledger, idle, 100));
    vmi_ledger_refund(world.ledger, idle, 100);
    assert_true(vmi_ledger_take_back(world.ledger, idle, VMI_ASK_LIMIT));
}

static void sender_that_breaks_the_rules_is_found_out(void **state VMI_UNUSED)
{
    const struct vmi_account_key key = {0};
    start(1);
    assert_false(vmi_ledger_charge(world.ledger, key, world.share + 1));
    assert_false(vmi_ledger_ask(world.ledger, key, VMI_ASK_LIMIT + 1));
    assert_false(vmi_ledger_take_back(world.ledger, key, 1));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_teardown(one_sender_comes_to_use_all_of_a_ranks_limit, stop),
        cmocka_unit_test_teardown(ranks_that_do_not_read_hold_up_no_other, stop),
        cmocka_unit_test_teardown(idle_loans_go_to_those_who_wait, stop),
        cmocka_unit_test_teardown(every_sender_finishes_while_ranks_stall_at_random, stop),
        cmocka_unit_test_teardown(sender_hears_when_its_receiver_is_over_budget_and_when_no_longer,
                                  stop),
        cmocka_unit_test_teardown(frame_may_pass_the_return_of_a_loan, stop),
        cmocka_unit_test_teardown(sender_that_breaks_the_rules_is_found_out, stop),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
