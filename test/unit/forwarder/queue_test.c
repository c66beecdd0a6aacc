#include "../unit.h"

#include "netmod/forwarder/queue.h"

#include <stdlib.h>

enum { SMALL = 24, LARGE = 60000 };

static struct vmi_queue queue;

static int start(void **state VMI_UNUSED)
{
    vmi_queue_init(&queue);
    return 0;
}

static int stop(void **state VMI_UNUSED)
{
    vmi_queue_free(&queue);
    return 0;
}

static void add(uint32_t source, size_t size, uint8_t flags, uint32_t number)
{
    static const uint8_t body[LARGE];
    const struct vmi_packet packet = {
        {.source = source, .amount = number, .flags = flags}, body, size};
    vmi_queue_add(&queue, vmi_queued_create(&packet, NULL));
}

static struct vmi_packet_header take(void)
{
    struct vmi_queued *queued = vmi_queue_first(&queue);
    assert_non_null(queued);
    const struct vmi_packet_header header = queued->header;
    vmi_queue_remove_first(&queue);
    free(queued);
    return header;
}

static void small_packet_passes_other_pairs_and_its_own_bulk_data(void **state VMI_UNUSED)
{
    add(1, LARGE, 0, 1);
    add(1, SMALL, 0, 2);
    add(2, LARGE, VMI_PACKET_BULK, 3);
    add(2, SMALL, 0, 4);
    const uint32_t expected[] = {4, 1, 2, 3};
    for (size_t i = 0; i < VMI_COUNT_OF(expected); i++)
        assert_int_equal(take().amount, expected[i]);
}

static void large_packets_take_turns(void **state VMI_UNUSED)
{
    for (uint32_t i = 0; i < 30; i++)
        add(i / 10, LARGE, VMI_PACKET_BULK, i);
    for (uint32_t i = 0; i < 30; i++)
        assert_int_equal(take().source, i % 3);
}

static void flood_of_small_packets_lets_a_large_one_go(void **state VMI_UNUSED)
{
    add(1, LARGE, 0, 0);
    unsigned passed = 0;
    do
        add(2, 1000, 0, 0);
    while (take().source == 2 && ++passed < 1000);
    assert_in_range(passed, 1, 70);
}

static void pairs_keep_their_order_even_where_they_share_a_flow(void **state VMI_UNUSED)
{
    enum { PAIRS = 1000, STEPS = 100000 };
    static uint32_t added[2][PAIRS], taken[2][PAIRS];
    unsigned seed = 1, waiting = 0;
    for (unsigned step = 0; step < STEPS || waiting > 0; step++) {
        if (step < STEPS && (waiting == 0 || rand_r(&seed) % 2000 >= (int) waiting)) {
            uint32_t pair = (uint32_t) rand_r(&seed) % PAIRS;
            uint8_t flags = rand_r(&seed) % 4 ? 0 : VMI_PACKET_BULK;
            add(pair, rand_r(&seed) % 3 ? SMALL : 9000, flags, added[flags][pair]++);
            waiting++;
        } else {
            const struct vmi_packet_header header = take();
            assert_int_equal(header.amount, taken[header.flags][header.source]++);
            waiting--;
        }
    }
    assert_null(vmi_queue_first(&queue));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_setup_teardown(small_packet_passes_other_pairs_and_its_own_bulk_data,
                                        start, stop),
        cmocka_unit_test_setup_teardown(large_packets_take_turns, start, stop),
        cmocka_unit_test_setup_teardown(flood_of_small_packets_lets_a_large_one_go, start, stop),
        cmocka_unit_test_setup_teardown(pairs_keep_their_order_even_where_they_share_a_flow, start,
                                        stop),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
