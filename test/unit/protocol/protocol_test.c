/* Two engines in one process, over real shared memory, stepped by hand so that each test decides
 * what has arrived when. */
#include "netmod/protocol/engine.h"

#include "../single_copy.h"
#include "netmod/device/frame.h"
#include "netmod/process/own_process.h"
#include "util/memory.h"

#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

enum { SENDER, RECEIVER, LARGE = 3 * 1024 * 1024 + 17, MOST_ROUNDS = 1000000 };

static const struct vmi_match any = {0, VMI_LOW_BITS, .source = VMI_ANY_PEER};

static struct {
    struct vmi_config config;
    struct vmi_roster rosters[2];
    struct vmi_writer addresses[2];
    struct vmi_engine *engines[2];
    struct vmi_vc *receiver;
    unsigned sent, received;
    const struct vmi_receive *last_received;
    uint8_t out[LARGE], in[LARGE];
    struct vmi_active_tally tallies[8];
} pair;

enum { TALLIED = 100, TALLY };

static vmi_status fetch_address(uint32_t rank, struct vmi_writer *address,
                                struct vmi_error *error VMI_UNUSED)
{
    vmi_write_raw(address, pair.addresses[rank].bytes, pair.addresses[rank].size);
    return VMI_OK;
}

static void on_sink_done(struct vmi_active_sink *sink VMI_UNUSED, vmi_status status)
{
    assert_int_equal(status, VMI_OK);
    pair.received++;
}

static struct vmi_active_sink *take_active(struct vmi_peer *sender, unsigned handler,
                                           struct vmi_reader header, const void *data, size_t size)
{
    static struct vmi_active_sink sink = {.bytes = pair.in, .done = on_sink_done};
    if (handler == TALLIED) {
        vmi_active_send_tally(sender->vc, TALLY, header.bytes[0]);
        return NULL;
    }
    if (handler == TALLY) {
        assert_int_equal(header.size, sizeof *pair.tallies);
        assert_in_range(pair.received, 0, VMI_COUNT_OF(pair.tallies) - 1);
        memcpy(&pair.tallies[pair.received++], header.bytes, header.size);
        return NULL;
    }
    assert_int_equal(handler, pair.received);
    assert_string_equal((const char *) header.bytes, "head");
    if (!data) {
        assert_int_equal(size, LARGE);
        return &sink;
    }
    pair.received++;
    assert_memory_equal(data, pair.out, size);
    return NULL;
}

static int open_pair(void **state VMI_UNUSED)
{
    static const uint32_t zeros[2];
    static const char *const names[] = {"here"};
    struct vmi_error error;
    memset(&pair, 0, sizeof pair);
    assert_int_equal(vmi_config_load(&pair.config, &error), VMI_OK);
    for (uint32_t rank = 0; rank < 2; rank++) {
        pair.rosters[rank] = (struct vmi_roster){.rank = rank,
                                                 .size = 2,
                                                 .host_count = 1,
                                                 .site_count = 1,
                                                 .host_of_rank = zeros,
                                                 .site_of_host = zeros,
                                                 .host_names = names,
                                                 .site_names = names};
        const struct vmi_engine_setup setup = {
            {&pair.config, &pair.rosters[rank], &vmi_own_process_hooks, fetch_address, NULL, 0},
            take_active,
            .shares_meter = true};
        assert_int_equal(
            vmi_engine_create(&setup, &pair.addresses[rank], &pair.engines[rank], &error), VMI_OK);
    }
    for (uint32_t rank = 0; rank < 2; rank++)
        vmi_links_start(vmi_engine_links(pair.engines[rank]));
    pair.receiver = vmi_engine_vc(pair.engines[SENDER],
                                  vmi_links_peer(vmi_engine_links(pair.engines[SENDER]), RECEIVER));
    for (size_t offset = 0; offset < LARGE; offset++)
        pair.out[offset] = (uint8_t) (1 + offset % 251);
    return 0;
}

static int open_pair_that_streams(void **state)
{
    setenv("VMI_DISABLE_SINGLE_COPY", "on", 1);
    int result = open_pair(state);
    unsetenv("VMI_DISABLE_SINGLE_COPY");
    return result;
}

static int close_pair(void **state VMI_UNUSED)
{
    for (int rank = 0; rank < 2; rank++) {
        vmi_engine_destroy(pair.engines[rank]);
        vmi_writer_free(&pair.addresses[rank]);
    }
    return 0;
}

static void on_sent(struct vmi_send *send VMI_UNUSED)
{
    pair.sent++;
}

static void on_received(struct vmi_receive *receive)
{
    pair.last_received = receive;
    pair.received++;
}

static void start_send(struct vmi_send *send, int tag, size_t size, unsigned flags)
{
    *send = (struct vmi_send){.envelope = {(uint64_t) tag, UINT32_MAX},
                              .flags = flags,
                              .data = {pair.out, size, NULL},
                              .done = on_sent};
    pair.sent += vmi_send_start(pair.receiver, send) == VMI_OK;
}

static void start_receive(struct vmi_receive *receive, int tag, size_t size)
{
    *receive = (struct vmi_receive){.wanted = {(uint64_t) tag, .source = SENDER},
                                    .data = {pair.in, size, NULL},
                                    .done = on_received};
    pair.received += vmi_receive_start(pair.engines[RECEIVER], receive) == VMI_OK;
}

static void settle(void)
{
    int round = 0;
    while (vmi_progress(pair.engines[SENDER]) + vmi_progress(pair.engines[RECEIVER]) > 0)
        assert_true(++round < MOST_ROUNDS);
}

static void receive_takes_over_a_message_that_is_half_here(void **state VMI_UNUSED)
{
    struct vmi_send send;
    struct vmi_receive receive;
    start_send(&send, 1, LARGE, VMI_MESSAGE_NO_HANDSHAKE);
    assert_true(vmi_progress(pair.engines[RECEIVER]) > 0);
    start_receive(&receive, 1, LARGE - 1);
    assert_int_equal(pair.sent + pair.received, 0);
    settle();
    assert_int_equal(pair.sent + pair.received, 2);
    assert_int_equal(receive.arrival.size, LARGE);
    assert_int_equal(receive.arrival.data, UINT32_MAX);
    assert_memory_equal(pair.in, pair.out, LARGE - 1);
    assert_int_equal(pair.in[LARGE - 1], 0);
}

static void receiver_finishes_a_transfer_whose_sender_is_away(void **state VMI_UNUSED)
{
    skip_without_single_copy();
    struct vmi_send send;
    struct vmi_receive receive;
    start_send(&send, 1, LARGE, 0);
    start_receive(&receive, 1, LARGE);
    while (vmi_progress(pair.engines[RECEIVER]) > 0)
        continue;
    assert_int_equal(pair.received, 1);
    assert_memory_equal(pair.in, pair.out, LARGE);

    /* The chunks that were published and recalled must not be written late. */
    memset(pair.in, 0, LARGE);
    settle();
    assert_int_equal(pair.sent, 1);
    assert_null(memchr(pair.in, 1, LARGE));
}

enum { RUN = 2 * VMI_CHUNKS_TOGETHER + 3, RUN_SIZE = 50001, RUN_STRIDE = 64 * 1024 };

struct run {
    struct vmi_send sends[RUN];
    struct vmi_receive receives[RUN];
    uint8_t *in;
};

static void start_run(struct run *run)
{
    run->in = mmap(NULL, (size_t) RUN * RUN_STRIDE, PROT_READ | PROT_WRITE,
                   MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    assert_ptr_not_equal(run->in, MAP_FAILED);
    for (size_t i = 0; i < RUN; i++) {
        run->receives[i] = (struct vmi_receive){.data = {run->in + i * RUN_STRIDE, RUN_SIZE, NULL},
                                                .done = on_received};
        run->sends[i] = (struct vmi_send){.flags = VMI_MESSAGE_NONBLOCKING,
                                          .data = {pair.out + i, RUN_SIZE, NULL},
                                          .done = on_sent};
        assert_int_equal(vmi_receive_start(pair.engines[RECEIVER], &run->receives[i]), VMI_PENDING);
        assert_int_equal(vmi_send_start(pair.receiver, &run->sends[i]), VMI_PENDING);
    }
}

static void finish_run(struct run *run)
{
    settle();
    assert_int_equal(pair.sent, RUN);
    assert_int_equal(pair.received, RUN);
    for (size_t i = 0; i < RUN; i++) {
        assert_memory_equal(run->in + i * RUN_STRIDE, pair.out + i, RUN_SIZE);
        assert_int_equal(run->in[i * RUN_STRIDE + RUN_SIZE], 0);
    }
    munmap(run->in, (size_t) RUN * RUN_STRIDE);
}

static void receiver_finishes_a_run_whose_sender_is_away(void **state VMI_UNUSED)
{
    skip_without_single_copy();
    struct run run;
    start_run(&run);
    while (vmi_progress(pair.engines[RECEIVER]) > 0)
        continue;
    assert_int_equal(pair.received, RUN);
    finish_run(&run);
}

static void put_that_fails_amid_a_run_loses_none_of_the_others(void **state VMI_UNUSED)
{
    skip_without_single_copy();
    struct run run;
    start_run(&run);
    assert_true(vmi_progress(pair.engines[RECEIVER]) > 0);
    uint8_t *third = run.in + (size_t) 2 * RUN_STRIDE;
    assert_int_equal(mprotect(third, RUN_STRIDE, PROT_NONE), 0);
    assert_true(vmi_progress(pair.engines[SENDER]) > 0);
    assert_int_equal(mprotect(third, RUN_STRIDE, PROT_READ | PROT_WRITE), 0);
    assert_int_equal(run.in[0], pair.out[0]);
    assert_int_equal(third[0], 0);
    finish_run(&run);
}

enum { MODEST = 40000 };

static void modest_message_needs_no_answer_if_its_receive_is_posted(void **state VMI_UNUSED)
{
    struct vmi_send send;
    struct vmi_receive receive;
    start_receive(&receive, 1, MODEST - 1);
    start_send(&send, 1, MODEST, 0);
    while (vmi_progress(pair.engines[RECEIVER]) > 0)
        continue;
    assert_int_equal(pair.received, 1);
    assert_int_equal(receive.arrival.size, MODEST);
    assert_memory_equal(pair.in, pair.out, MODEST - 1);
    assert_int_equal(pair.in[MODEST - 1], 0);
    assert_int_equal(pair.sent, 0);
    settle();
    assert_int_equal(pair.sent, 1);
}

static void modest_message_is_not_held_for_a_late_receive(void **state VMI_UNUSED)
{
    for (unsigned round = 0; round < 3; round++) {
        struct vmi_send send;
        struct vmi_receive receive;
        memset(pair.in, 0, MODEST);
        start_send(&send, 1, MODEST, 0);
        settle();
        assert_int_equal(pair.sent, round);
        start_receive(&receive, 1, MODEST);
        settle();
        assert_int_equal(pair.sent + pair.received, 2 * round + 2);
        assert_memory_equal(pair.in, pair.out, MODEST);
    }
    assert_in_range(vmi_engine_counters(pair.engines[RECEIVER])->unexpected_peak_bytes, 1, 1024);
}

/* The eager messages leave room for the offer, but not for all that follows it. */
static void modest_message_is_asked_for_while_it_is_half_sent(void **state VMI_UNUSED)
{
    enum { MOST = 256, FILLER = 8192 };
    static struct vmi_send fillers[MOST];
    unsigned room = 0;
    while (pair.sent == room && room < MOST)
        start_send(&fillers[room++], 2, FILLER, 0);
    assert_true(room < MOST);
    settle();
    for (unsigned count = 0; count + 3 < room; count++)
        start_send(&fillers[count], 2, FILLER, 0);
    pair.sent = 0;

    struct vmi_send send;
    struct vmi_receive receive;
    start_send(&send, 1, MODEST, 0);
    assert_in_range(send.flow.offset, 1, MODEST - 1);
    while (vmi_progress(pair.engines[RECEIVER]) > 0)
        continue;
    start_receive(&receive, 1, MODEST);
    settle();
    assert_int_equal(pair.sent + pair.received, 2);
    assert_memory_equal(pair.in, pair.out, MODEST);
}

static void cancelled_send_that_is_half_sent_leaves_no_trace(void **state VMI_UNUSED)
{
    struct vmi_send sends[2];
    start_send(&sends[0], 1, LARGE, VMI_MESSAGE_NO_HANDSHAKE | VMI_MESSAGE_SYNCHRONOUS);
    start_send(&sends[1], 2, 8, 0);
    vmi_send_cancel(&sends[1]);
    vmi_send_cancel(&sends[0]);
    for (int round = 0; pair.sent < 2; round++) {
        assert_true(round < MOST_ROUNDS);
        settle();
    }
    assert_true(sends[0].cancelled && sends[1].cancelled);
    assert_null(vmi_probe(pair.engines[RECEIVER], &any));
}

static void last_send_can_be_received_first_past_the_budget(void **state VMI_UNUSED)
{
    enum { SENDS = 2000, SIZE = 16384 };
    struct vmi_send *sends = vmi_allocate_zeroed(SENDS, sizeof *sends);
    for (int tag = 0; tag < SENDS; tag++) {
        start_send(&sends[tag], tag, SIZE, VMI_MESSAGE_NONBLOCKING);
        settle();
    }
    assert_in_range(vmi_engine_counters(pair.engines[RECEIVER])->unexpected_peak_bytes, 8 * VMI_MIB,
                    9 * VMI_MIB);
    for (int tag = SENDS - 1; tag >= 0; tag--) {
        struct vmi_receive receive;
        memset(pair.in, 0, SIZE);
        start_receive(&receive, tag, SIZE);
        settle();
        assert_int_equal(pair.received, SENDS - tag);
        assert_memory_equal(pair.in, pair.out, SIZE);
    }
    assert_int_equal(pair.sent, SENDS);
    start_send(&sends[0], 0, SIZE, 0);
    assert_int_equal(pair.sent, SENDS + 1); /* eager again */
    free(sends);
}

static void wait_at_the_receiver(struct vmi_wait *wait)
{
    vmi_progress(pair.engines[SENDER]);
    if (vmi_progress(pair.engines[RECEIVER]) == 0)
        vmi_wait_idle(pair.engines[RECEIVER], wait, NULL);
}

/* Returns how many it sent. The last is held back, and its tag is one less than that. */
static int send_until_held_back(struct vmi_send *send, size_t size)
{
    int count = 0;
    do {
        start_send(send, count++, size, 0);
        settle();
    } while (pair.sent == (unsigned) count);
    return count;
}

static void blocked_receiver_fetches_what_was_held_back(void **state VMI_UNUSED)
{
    enum { SIZE = 16384 };
    struct vmi_send send, synchronous;
    struct vmi_receive receive;
    int count = send_until_held_back(&send, SIZE);
    start_send(&synchronous, count, SIZE, VMI_MESSAGE_SYNCHRONOUS);
    for (struct vmi_wait wait = {0}; pair.sent < (unsigned) count;)
        wait_at_the_receiver(&wait);
    settle();
    assert_int_equal(pair.sent, count);
    for (int tag = count - 1; tag <= count; tag++) {
        memset(pair.in, 0, SIZE);
        start_receive(&receive, tag, SIZE);
        settle();
        assert_memory_equal(pair.in, pair.out, SIZE);
    }
    assert_int_equal(pair.received, 2);
    assert_int_equal(pair.sent, count + 1);
}

static void receive_takes_over_a_fetch_that_is_under_way(void **state VMI_UNUSED)
{
    enum { SIZE = 16384 };
    struct vmi_send send;
    struct vmi_receive receive;
    int count = send_until_held_back(&send, SIZE);
    const struct vmi_counters *counters = vmi_engine_counters(pair.engines[RECEIVER]);
    uint64_t peak = counters->unexpected_peak_bytes;
    for (struct vmi_wait wait = {0}; counters->unexpected_peak_bytes == peak;)
        vmi_wait_idle(pair.engines[RECEIVER], &wait, NULL);
    start_receive(&receive, count - 1, SIZE);
    assert_int_equal(pair.received, 0);
    vmi_send_cancel(&send);
    settle();
    assert_false(send.cancelled);
    assert_int_equal(pair.received, 1);
    assert_memory_equal(pair.in, pair.out, SIZE);
}

static void ended_context_keeps_only_what_may_be_cancelled(void **state VMI_UNUSED)
{
    struct vmi_send eager, offered;

    start_send(&eager, 0, 8, 0);
    start_send(&offered, 1, LARGE, 0);
    settle();
    vmi_engine_drop(pair.engines[RECEIVER], &any);
    assert_int_equal(vmi_message_arrival(vmi_probe(pair.engines[RECEIVER], &any))->size, LARGE);
    vmi_send_cancel(&offered);
    settle();
    assert_true(offered.cancelled);
    assert_null(vmi_probe(pair.engines[RECEIVER], &any));
}

static void active_messages_keep_their_order_behind_a_large_one(void **state VMI_UNUSED)
{
    const size_t sizes[] = {5, LARGE, 0, 4000};
    for (unsigned index = 0; index < VMI_COUNT_OF(sizes); index++)
        assert_int_equal(vmi_active_send(pair.receiver, 0, index, "head", 5,
                                         (struct vmi_data){pair.out, sizes[index], NULL}, NULL,
                                         NULL),
                         index == 0 ? VMI_OK : VMI_PENDING);
    settle();
    assert_int_equal(pair.received, VMI_COUNT_OF(sizes));
    assert_memory_equal(pair.in, pair.out, LARGE);
}

static void a_run_of_tallies_leaves_as_one(void **state VMI_UNUSED)
{
    for (const char *key = "aaaabbba"; *key; key++)
        vmi_active_send(pair.receiver, 0, TALLIED, key, 1, (struct vmi_data){0}, NULL, NULL);
    settle();
    const struct vmi_active_tally runs[] = {{'a', 4}, {'b', 3}, {'a', 1}};
    assert_int_equal(pair.received, VMI_COUNT_OF(runs));
    assert_memory_equal(pair.tallies, runs, sizeof runs);
}

static void transfers_from_one_peer_take_turns(void **state VMI_UNUSED)
{
    enum { LONG_ONES = 6 };
    struct vmi_send sends[LONG_ONES + 1];
    struct vmi_receive receives[LONG_ONES + 1];
    for (int i = 0; i <= LONG_ONES; i++) {
        start_receive(&receives[i], i, LARGE);
        start_send(&sends[i], i, i < LONG_ONES ? LARGE : 200000, 0);
    }
    while (pair.received == 0) {
        vmi_progress(pair.engines[RECEIVER]);
        vmi_progress(pair.engines[SENDER]);
        struct vmi_peer *sender = vmi_links_peer(vmi_engine_links(pair.engines[RECEIVER]), SENDER);
        assert_in_range(sender->vc->published_bytes, 0, VMI_MIB + 256 * VMI_KIB);
    }
    assert_ptr_equal(pair.last_received, &receives[LONG_ONES]);
    settle();
    assert_int_equal(pair.sent + pair.received, 2 * (LONG_ONES + 1));
    assert_memory_equal(pair.in, pair.out, LARGE);
}

static void any_mask_finds_the_oldest_message_that_it_matches(void **state VMI_UNUSED)
{
    struct vmi_send sends[3];
    const int tags[] = {0x10, 0x21, 0x31};
    for (size_t i = 0; i < VMI_COUNT_OF(tags); i++)
        start_send(&sends[i], tags[i], 8, 0);
    settle();
    const struct vmi_match odd = {1, ~UINT64_C(1), .source = SENDER},
                           high = {UINT64_C(1) << 63, 0xff, .source = SENDER};
    assert_int_equal(vmi_message_arrival(vmi_probe(pair.engines[RECEIVER], &odd))->bits, 0x21);
    assert_null(vmi_probe(pair.engines[RECEIVER], &high));
}

#define PAIR_TEST(test) cmocka_unit_test_setup_teardown(test, open_pair, close_pair)

int main(void)
{
    const struct CMUnitTest tests[] = {
        PAIR_TEST(receive_takes_over_a_message_that_is_half_here),
        PAIR_TEST(receiver_finishes_a_transfer_whose_sender_is_away),
        PAIR_TEST(receiver_finishes_a_run_whose_sender_is_away),
        PAIR_TEST(put_that_fails_amid_a_run_loses_none_of_the_others),
        cmocka_unit_test_setup_teardown(transfers_from_one_peer_take_turns, open_pair_that_streams,
                                        close_pair),
        PAIR_TEST(modest_message_needs_no_answer_if_its_receive_is_posted),
        PAIR_TEST(modest_message_is_not_held_for_a_late_receive),
        PAIR_TEST(modest_message_is_asked_for_while_it_is_half_sent),
        PAIR_TEST(cancelled_send_that_is_half_sent_leaves_no_trace),
        PAIR_TEST(last_send_can_be_received_first_past_the_budget),
        PAIR_TEST(blocked_receiver_fetches_what_was_held_back),
        PAIR_TEST(receive_takes_over_a_fetch_that_is_under_way),
        PAIR_TEST(any_mask_finds_the_oldest_message_that_it_matches),
        PAIR_TEST(ended_context_keeps_only_what_may_be_cancelled),
        PAIR_TEST(active_messages_keep_their_order_behind_a_large_one),
        PAIR_TEST(a_run_of_tallies_leaves_as_one),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
