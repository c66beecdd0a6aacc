/* The verbs device on played adapters. It runs only in test/beds/rdma-vm, and leaves folders in the
 * current one. */
#include "../unit.h"
#include "adapters.h"
#include "ends.h"

#include "netmod/device/module.h"
#include "util/base.h"
#include "util/clock.h"

#include <limits.h>
#include <string.h>

#define NDR "400 Gb/sec (4X NDR)"
#define NEAR "0-999"
#define FAR "1000-1031,2000"

static struct end *first, *second;
static struct adapter_use *firsts_use, *seconds_use;

static int set_up(VMI_UNUSED void **state)
{
    play = (struct play){.adapters = {{.name = "roce0"}}};
    ends_start(VMI_DEVICE_VERBS, vmi_verbs_open);
    /* The guest is slow to clear the pages of more buffers. */
    ends.link->short_rdma_credits = 2;
    return 0;
}

static int tear_down(VMI_UNUSED void **state)
{
    ends_close();
    return 0;
}

static void open_first(void)
{
    ends_close();
    first = end_open(0);
    firsts_use = play.latest;
}

static void open_second(void)
{
    second = end_open(RANKS_ON_A_HOST);
    seconds_use = play.latest;
}

static void connect_both(void)
{
    if (ends_join(first, second) != VMI_OK)
        fail_msg("%s", first->why.text);
    ends_exchange(first, second);
}

static void start(void)
{
    open_first();
    open_second();
    connect_both();
}

static void a_limited_first_key_is_passed_over(VMI_UNUSED void **state)
{
    play.adapters[0] = (struct played_adapter){"mlx5_0", .keys = {0x7fff, 0, 0x8012}};
    start();
    assert_int_equal(firsts_use->key, 0x8012);
}

static void hosts_with_unlike_keys_use_one_that_they_share(VMI_UNUSED void **state)
{
    play.adapters[0] = (struct played_adapter){"mlx5_0", .keys = {0x8001, 0x7fff}};
    open_first();
    play.adapters[0] = (struct played_adapter){"mlx5_0", .keys = {0x8002, 0xffff}};
    open_second();
    connect_both();
    assert_int_equal(firsts_use->key, 0x7fff);
    assert_int_equal(seconds_use->key, 0xffff);
}

static void hosts_with_no_partition_between_them_are_told_so(VMI_UNUSED void **state)
{
    play.adapters[0] = (struct played_adapter){"mlx5_0", .keys = {0x7fff, 0x8001}};
    open_first();
    play.adapters[0].keys[1] = 0x8002;
    open_second();
    assert_int_equal(ends_join(first, second), VMI_UNSUPPORTED);
    assert_says(first, "share no partition");
    assert_says(first, "0x8001 and 0x8002");
}

static void roce_takes_the_lossless_class_or_the_ports_or_the_specfiles(VMI_UNUSED void **state)
{
    start();
    assert_int_equal(firsts_use->traffic_class, 106);
    play.adapters[0].traffic_class = "Global tclass=160";
    open_first();
    ends.link->devices[0].has_traffic_class = true;
    ends.link->devices[0].service_level = 3;
    open_second();
    connect_both();
    assert_true(firsts_use->traffic_class == 160 && firsts_use->service_level == 0);
    assert_true(seconds_use->traffic_class == 0 && seconds_use->service_level == 3);
}

static void ranks_share_out_the_near_ones_of_eight_adapters(VMI_UNUSED void **state)
{
    static const char *const names[] = {"h", "g", "f", "e", "d", "c", "b", "a"};
    static const char *const addresses[] = {"0000:dc:00.0", "0000:ce:00.0", "0000:c0:00.0",
                                            "0000:9a:00.0", "0000:5e:00.0", "0000:4f:00.0",
                                            "0000:40:00.0", "0000:18:00.0"};
    for (size_t i = 0; i < VMI_COUNT_OF(names); i++)
        play.adapters[i] = (struct played_adapter){names[i], addresses[i], i < 4 ? NEAR : FAR, NDR,
                                                   .keys = {0xffff}};
    open_second();
    for (uint32_t rank = 0; rank < 4; rank++) {
        first = end_open(rank);
        assert_int_equal(*play.latest->adapter.name, 'e' + rank);
        connect_both();
    }
}

static void ranks_keep_off_an_adapter_on_another_fabric(VMI_UNUSED void **state)
{
    for (int is_infiniband = 0; is_infiniband < 2; is_infiniband++) {
        uint16_t key = is_infiniband ? 0xffff : 0;
        play.adapters[0] = (struct played_adapter){"storage", "0000:20:00.0", NEAR,
                                                   NDR,       .fabric = 1,    .keys = {key}};
        play.adapters[1] =
            (struct played_adapter){"compute", "0000:10:00.0", FAR, NDR, .keys = {key}};
        open_first();
        assert_string_equal(firsts_use->adapter.name, "compute");
    }
}

/* Both have the same active_speed. */
static void xdr_is_faster_than_ndr(VMI_UNUSED void **state)
{
    play.adapters[0] = (struct played_adapter){"a", .rate = NDR};
    play.adapters[1] = (struct played_adapter){"b", .rate = "800 Gb/sec (4X XDR)"};
    open_first();
    assert_string_equal(firsts_use->adapter.name, "b");
}

static void an_adapter_with_no_shared_queue_hides_no_other(VMI_UNUSED void **state)
{
    play.adapters[0] = (struct played_adapter){"irdma0", .rate = NDR, .lacks_shared_queue = true};
    assert_int_not_equal(end_try_open(0), VMI_OK);
    assert_says(&ends.all[0], "has no shared receive queue");
    play.adapters[1] = (struct played_adapter){"mlx5_0", .rate = "25 Gb/sec (1X EDR)"};
    start();
    assert_string_equal(firsts_use->adapter.name, "mlx5_0");
}

static void a_slow_answer_to_arp_is_waited_for(VMI_UNUSED void **state)
{
    play.arp_timeouts = 3;
    start();
    assert_int_equal(play.arp_timeouts, 0);
}

static void a_host_that_never_answers_arp_is_waited_for_once(VMI_UNUSED void **state)
{
    open_first();
    open_second();
    play.arp_timeouts = UINT_MAX;
    assert_int_equal(ends_join(first, second), VMI_FAILED);
    assert_says(first, "gets no answer from the host of rank 8");
    play.arp_timeouts = UINT_MAX;
    assert_int_equal(ends_join(first, second), VMI_FAILED);
    assert_int_equal(play.arp_timeouts, UINT_MAX);
}

static void with_no_fallback_arp_has_half_of_the_link_timeout(VMI_UNUSED void **state)
{
    ends.link->device_count = 1;
    ends.config.link_timeout = 8;
    open_first();
    open_second();
    play.arp_timeouts = UINT_MAX;
    uint64_t began = vmi_clock_now();
    assert_int_equal(ends_join(first, second), VMI_FAILED);
    assert_true(vmi_clock_now() - began >= 4 * VMI_SECOND);
}

static void lose_frames(void)
{
    play.link_is_cut = true;
    for (int i = 0; i < 5; i++)
        assert_int_equal(end_send(first, 0), VMI_SENT_EAGER);
    while (first->failures == 0)
        end_poll(first);
}

static void what_a_failed_endpoint_flushes_does_not_wake_a_sleeper(VMI_UNUSED void **state)
{
    start();
    lose_frames();
    assert_says(first, "retry counter exceeded");
    end_arm(first);
    firsts_use->early_signals = 0;
    end_arm(first);
    assert_int_equal(firsts_use->early_signals, 0);
}

static void all_memory_is_registered_for_relaxed_ordering(VMI_UNUSED void **state)
{
    start();
    ends_put(first, second);
    assert_true(seconds_use->relaxed_regions > 0);
    assert_int_equal(firsts_use->strict_regions + seconds_use->strict_regions, 0);
}

/* Nothing is being sent, so no request fails. */
static void a_dead_adapter_wakes_a_sleeper_once_and_is_named(VMI_UNUSED void **state)
{
    for (int is_unplugged = 0; is_unplugged < 2; is_unplugged++) {
        start();
        while (first->device->ops->advance(first->device) != VMI_ADVANCE_DONE)
            end_poll(first);
        int descriptor = end_arm(first);
        if (is_unplugged)
            adapter_unplug(firsts_use);
        else
            adapter_raise(firsts_use, IBV_EVENT_DEVICE_FATAL);
        assert_true(wakes_within(descriptor, 0));
        assert_false(wakes_within(end_arm(first), 0));
        assert_int_equal(first->failures, 1);
        assert_says(first, is_unplugged ? "roce0 port 1: the adapter was removed"
                                        : "roce0 port 1: local catastrophic error");
        assert_int_equal(ends_join(first, second), VMI_FAILED);
    }
}

static void a_rank_that_never_sleeps_hears_of_one_broken_queue_pair(VMI_UNUSED void **state)
{
    start();
    struct vmi_endpoint *sound[] = {first->endpoint, second->endpoint};
    connect_both();
    adapter_raise(firsts_use, IBV_EVENT_QP_ACCESS_ERR);
    for (int polls = 0; first->failures == 0; polls++) {
        assert_true(polls < 100000);
        end_poll(first);
    }
    assert_says(first, "local access violation");
    assert_int_equal(firsts_use->events_to_acknowledge, 0);
    first->failures--;
    first->endpoint = sound[0];
    second->endpoint = sound[1];
    ends_exchange(first, second);
}

static void a_port_may_flap_and_is_blamed_if_it_stays_down(VMI_UNUSED void **state)
{
    start();
    adapter_raise(firsts_use, IBV_EVENT_PORT_ERR);
    end_arm(first);
    adapter_raise(firsts_use, IBV_EVENT_PORT_ACTIVE);
    ends_exchange(first, second);
    adapter_raise(firsts_use, IBV_EVENT_PORT_ERR);
    lose_frames();
    assert_says(first, "retry counter exceeded; the port is down");
}

static void the_limit_on_queue_pairs_is_named(VMI_UNUSED void **state)
{
    play.adapters[0].max_qp = 2;
    start();
    connect_both();
    assert_int_equal(ends_join(first, second), VMI_FAILED);
    assert_says(first, "This rank has 2 queue pairs, and the adapter allows 2");
}

/* The receiver never polls, so each takes a buffer for good. */
static void sixteen_peers_can_spend_all_their_credits(VMI_UNUSED void **state)
{
    ends.link->short_rdma_credits = 32;
    open_first();
    open_second();
    for (int peer = 0; peer < 16; peer++) {
        assert_int_equal(ends_join(first, second), VMI_OK);
        for (int credit = 0; credit < 32; credit++)
            assert_int_equal(end_send(first, VMI_SEND_SHORT), VMI_SENT_SHORT);
    }
    for (int rounds = 0; first->device->ops->advance(first->device) != VMI_ADVANCE_DONE; rounds++) {
        assert_true(rounds < 100);
        wakes_within(end_arm(first), 100);
    }
}

int main(void)
{
#define TEST(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)
    const struct CMUnitTest tests[] = {
        TEST(a_limited_first_key_is_passed_over),
        TEST(hosts_with_unlike_keys_use_one_that_they_share),
        TEST(hosts_with_no_partition_between_them_are_told_so),
        TEST(roce_takes_the_lossless_class_or_the_ports_or_the_specfiles),
        TEST(ranks_share_out_the_near_ones_of_eight_adapters),
        TEST(ranks_keep_off_an_adapter_on_another_fabric),
        TEST(xdr_is_faster_than_ndr),
        TEST(an_adapter_with_no_shared_queue_hides_no_other),
        TEST(a_slow_answer_to_arp_is_waited_for),
        TEST(a_host_that_never_answers_arp_is_waited_for_once),
        TEST(with_no_fallback_arp_has_half_of_the_link_timeout),
        TEST(what_a_failed_endpoint_flushes_does_not_wake_a_sleeper),
        TEST(all_memory_is_registered_for_relaxed_ordering),
        TEST(a_dead_adapter_wakes_a_sleeper_once_and_is_named),
        TEST(a_rank_that_never_sleeps_hears_of_one_broken_queue_pair),
        TEST(a_port_may_flap_and_is_blamed_if_it_stays_down),
        TEST(the_limit_on_queue_pairs_is_named),
        TEST(sixteen_peers_can_spend_all_their_credits),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
