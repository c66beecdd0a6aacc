/* The verbs device's choice of ports and partitions. */
#include "../unit.h"

#include "netmod/device/verbs/selection.h"
#include "util/base.h"

#include <stdio.h>

enum { ADAPTERS = 8, WHOLE_HOST = VMI_VERBS_WHOLE_HOST };

static const struct vmi_rail_config any[] = {{"", -1, -1, -1}, {"", -1, -1, -1}};
static struct ibv_device adapters[ADAPTERS];
static struct vmi_verbs_candidates host;

/* They are listed out of order, and their names run against their PCI addresses. Sets have a bit
 * for each. */
static void make_host(unsigned count, unsigned near, unsigned slow)
{
    host.count = 0;
    for (unsigned turn = 0; turn < count; turn++) {
        unsigned i = (3 * turn + 1) % count;
        struct vmi_verbs_candidate candidate = {&adapters[i], .port = 1,
                                                .gigabits = slow >> i & 1 ? 100 : 400,
                                                .is_near = near >> i & 1};
        (void) snprintf(adapters[i].name, sizeof adapters[i].name, "mlx5_%u", 12 - i);
        (void) snprintf(candidate.pci_address, sizeof candidate.pci_address, "0000:%02x:00.0",
                        0x1f * i);
        vmi_verbs_candidates_add(&host, candidate);
    }
}

static int dealt(const struct vmi_rail_config *rails, unsigned count, unsigned rail, int local_rank)
{
    const struct vmi_verbs_candidate *chosen =
        vmi_verbs_deal(&host, rails, count, rail, local_rank);
    return chosen ? (int) (chosen->adapter - adapters) : -1;
}

static void equals_go_by_pci_address_and_infiniband_beats_roce(VMI_UNUSED void **state)
{
    make_host(ADAPTERS, 0xf0, 0);
    for (unsigned i = 0; i < ADAPTERS; i++)
        assert_ptr_equal(host.all[i].adapter, &adapters[i]);
    assert_int_equal(dealt(any, 1, 0, WHOLE_HOST), 0);
    vmi_verbs_candidates_add(&host, (struct vmi_verbs_candidate){&adapters[7], "0000:ff:00.0", 2,
                                                                 400, .is_infiniband = true});
    assert_int_equal(dealt(any, 1, 0, 5), 7);
}

static void ranks_load_near_adapters_evenly_however_they_are_mapped(VMI_UNUSED void **state)
{
    for (int nodes = 1; nodes <= ADAPTERS; nodes *= 2)
        for (int ranks = ADAPTERS; ranks <= 128; ranks *= 2)
            for (int is_cyclic = 0; is_cyclic < 2; is_cyclic++) {
                int loads[ADAPTERS] = {0}, each = ADAPTERS / nodes;
                for (int rank = 0; rank < ranks; rank++) {
                    int node = is_cyclic ? rank % nodes : rank / (ranks / nodes);
                    make_host(ADAPTERS, ((1U << each) - 1) << node * each, 0);
                    int chosen = dealt(any, 1, 0, rank);
                    assert_int_equal(chosen / each, node);
                    loads[chosen]++;
                }
                for (int i = 0; i < ADAPTERS; i++)
                    assert_int_equal(loads[i], ranks / ADAPTERS);
            }
}

static void a_far_adapter_beats_a_near_one_that_is_slower(VMI_UNUSED void **state)
{
    make_host(4, 0x3, 0x3);
    assert_int_equal(dealt(any, 1, 0, 0), 2);
    assert_int_equal(dealt(any, 1, 0, 1), 3);
}

static void rails_take_different_near_adapters(VMI_UNUSED void **state)
{
    make_host(ADAPTERS, 0xf0, 0);
    for (int rank = 0; rank < 64; rank++) {
        assert_in_range(dealt(any, 2, 0, rank), 4, 7);
        assert_in_range(dealt(any, 2, 1, rank), 4, 7);
        assert_int_not_equal(dealt(any, 2, 0, rank), dealt(any, 2, 1, rank));
    }
}

static void rails_that_take_every_adapter_keep_their_order(VMI_UNUSED void **state)
{
    make_host(2, 0x2, 0);
    assert_int_equal(dealt(any, 2, 0, 1), 0);
    assert_int_equal(dealt(any, 2, 1, 1), 1);
    make_host(1, 0, 0);
    assert_int_equal(dealt(any, 2, 1, 1), -1);
}

static void a_named_adapter_is_every_ranks_and_no_other_rails(VMI_UNUSED void **state)
{
    static const struct vmi_rail_config rails[] = {{"", -1, -1, -1}, {"mlx5_8", -1, -1, -1}};
    make_host(ADAPTERS, 0x30, 0);
    for (int rank = 0; rank < 8; rank++) {
        assert_int_equal(dealt(rails, 2, 1, rank), 4);
        assert_int_equal(dealt(rails, 2, 0, rank), 5);
    }
}

static void both_ends_choose_one_partition_with_a_full_member(VMI_UNUSED void **state)
{
    static const struct {
        struct vmi_verbs_partitions leader, follower;
        int leaders_place, followers_place;
    } cases[] = {
        {{{0x8001, 0x8002}, 2}, {{0x8002, 0x8001}, 2}, 0, 1},
        {{{0x8001, 0x8002}, 2}, {{0x8002, 0x0001}, 2}, 1, 0},
        {{{0x8001, 0x7fff}, 2}, {{0xffff}, 1}, 1, 0},
        {{{0x8001, 0x7fff}, 2}, {{0x8002, 0x7fff}, 2}, -1, -1},
    };
    for (size_t i = 0; i < VMI_COUNT_OF(cases); i++) {
        assert_int_equal(vmi_verbs_common_partition(&cases[i].leader, &cases[i].follower, true),
                         cases[i].leaders_place);
        assert_int_equal(vmi_verbs_common_partition(&cases[i].follower, &cases[i].leader, false),
                         cases[i].followers_place);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(equals_go_by_pci_address_and_infiniband_beats_roce),
        cmocka_unit_test(ranks_load_near_adapters_evenly_however_they_are_mapped),
        cmocka_unit_test(a_far_adapter_beats_a_near_one_that_is_slower),
        cmocka_unit_test(rails_take_different_near_adapters),
        cmocka_unit_test(rails_that_take_every_adapter_keep_their_order),
        cmocka_unit_test(a_named_adapter_is_every_ranks_and_no_other_rails),
        cmocka_unit_test(both_ends_choose_one_partition_with_a_full_member),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
