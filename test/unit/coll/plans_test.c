/* Every plan, in the simulator: results on random layouts, and what each costs the wide area. */
#include "../unit.h"

#include "coll/plan/layout_cache.h"
#include "simulator.h"
#include "util/base.h"

#include <stdlib.h>

enum { MOST_RANKS = 4096, RANDOM_SCENARIOS = 6000 };
#define MEGABYTE_SYMBOLS (VMI_MIB / SYMBOL)

static struct vmi_place places[MOST_RANKS];

/* Makes every plan change within a few hundred bytes. */
static const struct vmi_plan_limits tiny_limits = {24, 64, 32, 96, 100, 40, 16};

static bool is_long_run(void)
{
    const char *mode = getenv("TEST_LONG");
    return mode && *mode;
}

static struct scenario grid(uint32_t sites, uint32_t ranks, uint32_t per_host, bool interleaved)
{
    for (uint32_t rank = 0; rank < ranks; rank++) {
        uint32_t site = interleaved ? rank % sites : rank * sites / ranks;
        places[rank] = (struct vmi_place){site, (interleaved ? rank / sites : rank) / per_host};
    }
    return (struct scenario){
        .places = places, .ranks = ranks, .limits = &vmi_plan_defaults, .network = NETWORK_TIMED};
}

static struct outcome passes(struct scenario scenario, enum vmi_collective collective,
                             uint64_t symbols)
{
    scenario.collective = collective;
    scenario.symbols = collective == VMI_BARRIER ? 0 : symbols;
    struct outcome outcome = simulate(&scenario);
    if (outcome.fault)
        fail_msg("%s: collective %d, %u ranks, %lu symbols, seed %lu", outcome.fault, collective,
                 scenario.ranks, scenario.symbols, scenario.seed);
    return outcome;
}

static uint32_t below(uint64_t *random, uint32_t limit)
{
    return (uint32_t) (random_next(random) % limit);
}

static struct scenario random_scenario(uint64_t seed)
{
    uint64_t random = seed << 20;
    struct scenario scenario = {.places = places, .seed = seed, .delivery_seed = seed};
    scenario.ranks = 1 + below(&random, seed % 16 ? 14 : 70);
    uint32_t sites = 1 + below(&random, 5), hosts = 1 + below(&random, 6);
    bool in_blocks = below(&random, 2);
    struct vmi_place place = {7, 7};
    for (uint32_t rank = 0; rank < scenario.ranks; rank++) {
        if (in_blocks) {
            place.site += below(&random, scenario.ranks) + 1 < sites;
            place.host += below(&random, 5) + 1 < hosts;
        } else {
            place = (struct vmi_place){below(&random, sites), below(&random, hosts)};
        }
        places[rank] = place;
    }
    scenario.limits = below(&random, 4) ? &tiny_limits : &vmi_plan_defaults;
    scenario.root = below(&random, scenario.ranks);
    scenario.element = 1 + below(&random, 3);
    scenario.symbols = scenario.element * below(&random, below(&random, 2) ? 3 : 30);
    scenario.in_place = below(&random, 3) == 0;
    scenario.scattered = below(&random, 4) == 0;
    scenario.operation = below(&random, 2) ? OPERATION_SUM : OPERATION_COMPOSE;
    scenario.network = below(&random, 4) ? NETWORK_HOSTILE : NETWORK_TIMED;
    scenario.collective = below(&random, VMI_COLLECTIVES);
    scenario.uneven = scenario.collective >= VMI_GATHERV ||
                      (below(&random, 2) && (scenario.collective == VMI_ALLGATHER ||
                                             scenario.collective == VMI_REDUCE_SCATTER));
    return scenario;
}

static void every_plan_finishes_with_the_right_result_on_random_layouts(void **state VMI_UNUSED)
{
    uint64_t count = (uint64_t) RANDOM_SCENARIOS * (is_long_run() ? 50 : 1);
    for (uint64_t seed = 1; seed <= count; seed++) {
        struct scenario scenario = random_scenario(seed);
        passes(scenario, scenario.collective, scenario.symbols);
    }
}

static void more_rounds_than_tags_stay_apart(void **state VMI_UNUSED)
{
    struct scenario scenario = grid(3, 7, 2, true);
    scenario.limits = &tiny_limits;
    scenario.network = NETWORK_HOSTILE;
    for (enum vmi_collective collective = VMI_BCAST; collective <= VMI_ALLGATHER; collective++)
        passes(scenario, collective, 9000);
}

static void allreduce_gives_the_same_bits_whatever_the_order_of_arrival(void **state VMI_UNUSED)
{
    for (uint64_t seed = 1; seed <= 300; seed++) {
        struct scenario scenario = random_scenario(seed);
        scenario.operation = OPERATION_ROUNDING;
        scenario.uneven = false;
        uint64_t digest = passes(scenario, VMI_ALLREDUCE, scenario.symbols).digest;
        scenario.delivery_seed = ~seed;
        scenario.in_place = !scenario.in_place;
        assert_int_equal(passes(scenario, VMI_ALLREDUCE, scenario.symbols).digest, digest);
    }
}

static void small_collectives_pay_one_latency(void **state VMI_UNUSED)
{
    for (uint32_t sites = 2; sites <= 9; sites++)
        for (enum vmi_collective collective = 0; collective < VMI_COLLECTIVES; collective++)
            for (int interleaved = 0; interleaved < 2; interleaved++) {
                bool scans = collective == VMI_SCAN || collective == VMI_EXSCAN;
                struct scenario scenario = grid(sites, 41, 2, interleaved && !scans);
                scenario.root = 17;
                struct outcome outcome = passes(scenario, collective, 1);
                assert_int_equal(outcome.latencies, 1);
                if (collective < VMI_ALLTOALL)
                    assert_in_range(outcome.wan_messages, 1, sites * (sites - 1));
            }
}

static void a_reduce_on_two_hosts_sends_each_byte_between_them_once(void **state VMI_UNUSED)
{
    for (uint32_t ranks = 2; ranks <= 7; ranks++) {
        struct scenario scenario = grid(1, ranks, (ranks + 1) / 2, false);
        scenario.root = ranks / 2;
        assert_int_equal(passes(scenario, VMI_REDUCE, MEGABYTE_SYMBOLS).bytes_between_hosts,
                         VMI_MIB);
    }
}

/* A link may carry what it must, and as much again as fits in the latency that this saves. */
static void expect_cost(struct outcome outcome, uint64_t unavoidable, uint32_t latencies)
{
    uint64_t busiest = VMI_MAX(outcome.most_sent, outcome.most_received);
    assert_in_range(busiest, unavoidable, unavoidable + vmi_plan_defaults.wan_latency * 5 / 4);
    assert_in_range(outcome.latencies, 1, latencies);
}

static void large_collectives_load_no_link_more_than_they_must(void **state VMI_UNUSED)
{
    for (uint64_t sites = 2; sites <= 4; sites++)
        for (int interleaved = 0; interleaved < 2; interleaved++) {
            struct scenario scenario = grid(sites, 2 * sites, 1, interleaved);
            uint32_t hops = sites > 2 ? 2 : 1;
            uint64_t others = sites - 1;
            scenario.root = 3;
            struct outcome bcast = passes(scenario, VMI_BCAST, MEGABYTE_SYMBOLS);
            expect_cost(bcast, VMI_MIB, hops);
            assert_int_equal(bcast.wan_bytes, others * VMI_MIB);
            expect_cost(passes(scenario, VMI_REDUCE, MEGABYTE_SYMBOLS), VMI_MIB, hops);
            expect_cost(passes(scenario, VMI_ALLREDUCE, MEGABYTE_SYMBOLS),
                        2 * VMI_MIB * others / sites, hops);
            uint64_t block = VMI_MIB / 4, foreign = 2 * others * block;
            expect_cost(passes(scenario, VMI_GATHER, block / SYMBOL), foreign, 1);
            expect_cost(passes(scenario, VMI_SCATTER, block / SYMBOL), foreign, 1);
            expect_cost(passes(scenario, VMI_ALLGATHER, block / SYMBOL), foreign, 1);
            expect_cost(passes(scenario, VMI_REDUCE_SCATTER, block / SYMBOL), foreign, 1);
            expect_cost(passes(scenario, VMI_ALLTOALL, block / SYMBOL), 2 * foreign, 1);
        }
}

static void rank_order_costs_nothing_more_when_ranks_are_in_blocks(void **state VMI_UNUSED)
{
    struct scenario scenario = grid(4, 8, 1, false);
    scenario.operation = OPERATION_COMPOSE;
    scenario.root = 3;
    expect_cost(passes(scenario, VMI_REDUCE, MEGABYTE_SYMBOLS), VMI_MIB, 2);
    expect_cost(passes(scenario, VMI_ALLREDUCE, MEGABYTE_SYMBOLS), VMI_MIB * 3 / 2, 2);
    expect_cost(passes(scenario, VMI_SCAN, MEGABYTE_SYMBOLS), VMI_MIB, 3);
}

static void a_large_site_lets_small_ones_relay_its_blocks(void **state VMI_UNUSED)
{
    struct scenario scenario = grid(1, 9, 1, false);
    for (uint32_t rank = 6; rank < 9; rank++)
        places[rank].site = rank;
    expect_cost(passes(scenario, VMI_ALLGATHER, MEGABYTE_SYMBOLS / 4), 2 * VMI_MIB, 2);
}

static void sites_of_nearly_one_size_need_no_relay(void **state VMI_UNUSED)
{
    expect_cost(passes(grid(3, 8, 1, false), VMI_ALLGATHER, MEGABYTE_SYMBOLS), 6 * VMI_MIB, 1);
}

static void scratch_does_not_grow_with_the_data(void **state VMI_UNUSED)
{
    struct scenario scenario = grid(3, 6, 1, true);
    scenario.limits = &tiny_limits;
    scenario.network = NETWORK_HOSTILE;
    uint64_t window = tiny_limits.wan_segment_most * 64 * 3, symbols = 12000;
    for (enum vmi_collective collective = VMI_BCAST; collective <= VMI_ALLGATHER; collective++)
        assert_in_range(passes(scenario, collective, symbols).most_scratch, 0, 6 * window);
}

static void a_vector_that_cannot_be_cut_is_reduced_whole(void **state VMI_UNUSED)
{
    for (uint64_t seed = 1; seed <= RANDOM_SCENARIOS / 4; seed++) {
        struct scenario scenario = random_scenario(seed);
        scenario.uneven = false;
        scenario.element = 1 + seed % 40;
        passes(scenario, VMI_REDUCE + seed / 40 % (VMI_REDUCE_SCATTER + 1 - VMI_REDUCE),
               scenario.element);
    }
}

static void a_whole_vector_needs_two_buffers_within_a_site(void **state VMI_UNUSED)
{
    struct scenario scenario = grid(1, 64, 8, false);
    scenario.limits = &tiny_limits;
    scenario.element = 1000;
    scenario.root = 21;
    for (enum vmi_collective collective = VMI_REDUCE; collective <= VMI_ALLREDUCE; collective++)
        assert_in_range(passes(scenario, collective, scenario.element).most_scratch, 1,
                        2 * scenario.element * SYMBOL);
}

static void a_whole_vector_crosses_in_one_latency(void **state VMI_UNUSED)
{
    struct scenario scenario = grid(4, 8, 1, false);
    scenario.element = MEGABYTE_SYMBOLS;
    expect_cost(passes(scenario, VMI_REDUCE, MEGABYTE_SYMBOLS), 3 * VMI_MIB, 1);
    expect_cost(passes(scenario, VMI_ALLREDUCE, MEGABYTE_SYMBOLS), 3 * VMI_MIB, 1);
}

static void communicators_in_the_same_places_share_a_layout(void **state VMI_UNUSED)
{
    enum { LAYOUTS = 3000 };
    static const struct vmi_layout *held[LAYOUTS];
    for (uint32_t pass = 0; pass < 2; pass++)
        for (uint32_t i = 0; i < LAYOUTS; i++) {
            const struct vmi_place three[] = {{0, 0}, {i % 2, i}, {0, 0}};
            const struct vmi_layout *layout = vmi_layout_share(three, 3);
            assert_int_equal(layout->site_count, 1 + i % 2);
            assert_true(pass == 0 || layout == held[i]);
            held[i] = layout;
        }
    for (uint32_t i = 0; i < 2 * LAYOUTS; i++) {
        assert_int_equal(held[i % LAYOUTS]->size, 3);
        vmi_layout_release(held[i % LAYOUTS]);
    }
}

static void sixteen_sites_of_256_ranks_pay_one_latency(void **state VMI_UNUSED)
{
    struct scenario scenario = grid(16, MOST_RANKS, 16, false);
    scenario.root = 1000;
    for (enum vmi_collective collective = 0; collective < VMI_COLLECTIVES; collective++) {
        bool quadratic = collective == VMI_ALLTOALL || collective == VMI_ALLTOALLV;
        if (quadratic && !is_long_run())
            continue;
        struct outcome outcome = passes(scenario, collective, 1);
        assert_in_range(outcome.latencies, 1, collective == VMI_ALLTOALL ? 4 : 1);
        assert_in_range(outcome.most_messages, 1,
                        collective < VMI_ALLTOALL ? 512 : 2 * MOST_RANKS + 512);
    }
}

static void sixteen_sites_of_256_ranks_share_large_data(void **state VMI_UNUSED)
{
    struct scenario scenario = grid(16, MOST_RANKS, 16, true);
    uint64_t size = 32 * tiny_limits.wan_segment_least;
    scenario.limits = &tiny_limits;
    assert_int_equal(passes(scenario, VMI_BCAST, size / SYMBOL).wan_bytes, 15 * size);
    assert_int_equal(passes(scenario, VMI_REDUCE, size / SYMBOL).wan_bytes, 15 * size);
    assert_int_equal(passes(scenario, VMI_ALLREDUCE, size / SYMBOL).most_sent, size * 30 / 16);
}

static uint64_t planning_work(uint32_t ranks, enum vmi_collective collective)
{
    grid(16, ranks, 16, true);
    struct vmi_layout *layout = vmi_layout_create(places, ranks);
    struct vmi_coll_call call = {collective, 0, false, true, 8, 8, {8, NULL}, {8, NULL}};
    struct vmi_plan plan;
    struct vmi_round round = {0};
    vmi_plan_init(&plan, &call, layout, &vmi_plan_defaults, 0);
    uint64_t work = plan.round_count;
    for (uint64_t index = 0; index < plan.round_count; index++) {
        vmi_plan_round(&plan, index, &round);
        work += round.step_count + round.edge_count;
    }
    vmi_round_free(&round);
    vmi_plan_free(&plan);
    vmi_layout_destroy(layout);
    return work;
}

static void planning_grows_no_faster_than_the_job(void **state VMI_UNUSED)
{
    for (enum vmi_collective collective = 0; collective < VMI_COLLECTIVES; collective++)
        assert_in_range(planning_work(4096, collective), 1, 5 * planning_work(1024, collective));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_plan_finishes_with_the_right_result_on_random_layouts),
        cmocka_unit_test(more_rounds_than_tags_stay_apart),
        cmocka_unit_test(allreduce_gives_the_same_bits_whatever_the_order_of_arrival),
        cmocka_unit_test(small_collectives_pay_one_latency),
        cmocka_unit_test(a_reduce_on_two_hosts_sends_each_byte_between_them_once),
        cmocka_unit_test(large_collectives_load_no_link_more_than_they_must),
        cmocka_unit_test(rank_order_costs_nothing_more_when_ranks_are_in_blocks),
        cmocka_unit_test(a_large_site_lets_small_ones_relay_its_blocks),
        cmocka_unit_test(sites_of_nearly_one_size_need_no_relay),
        cmocka_unit_test(scratch_does_not_grow_with_the_data),
        cmocka_unit_test(a_vector_that_cannot_be_cut_is_reduced_whole),
        cmocka_unit_test(a_whole_vector_needs_two_buffers_within_a_site),
        cmocka_unit_test(a_whole_vector_crosses_in_one_latency),
        cmocka_unit_test(communicators_in_the_same_places_share_a_layout),
        cmocka_unit_test(sixteen_sites_of_256_ranks_pay_one_latency),
        cmocka_unit_test(sixteen_sites_of_256_ranks_share_large_data),
        cmocka_unit_test(planning_grows_no_faster_than_the_job),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
