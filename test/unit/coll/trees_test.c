/* The trees within a host and the stages between hosts, on processors that are made up. */
#include "../unit.h"

#include "coll/shared/groups.h"
#include "hosts.h"
#include "util/base.h"
#include "util/memory.h"

#include <stdio.h>
#include <stdlib.h>

enum { MOST_RANKS = 256, MOST_CALLS = 400 };

static struct vmi_place places[MOST_RANKS];
static struct vmi_seat seats[MOST_RANKS];
static struct scenario calls[MOST_CALLS];

static uint64_t seeds(uint64_t by_default)
{
    const char *mode = getenv("TEST_LONG");
    return mode && *mode ? 20 * by_default : by_default;
}

static uint32_t below(uint64_t *random, uint32_t limit)
{
    return (uint32_t) (random_next(random) % limit);
}

static struct vmi_seat seat_in_cache(uint32_t cache, uint32_t caches_of_node)
{
    return (struct vmi_seat){
        {cache / caches_of_node / 2 + 1, cache / caches_of_node + 1, cache + 1}};
}

/* In blocks, dealt out in turn, or anywhere and some of them unbound. */
static void choose_seats(uint64_t *random, uint32_t ranks)
{
    uint32_t way = below(random, 4), width = 1 + below(random, 12), caches = 1 + below(random, 5);
    for (uint32_t rank = 0; rank < ranks; rank++) {
        uint32_t cache = way == 0 ? rank / width : way == 1 ? rank % width : below(random, width);
        seats[rank] = seat_in_cache(cache, caches);
        for (uint32_t domain = below(random, 4); way == 3 && domain < VMI_DOMAINS; domain++)
            seats[rank].within[domain] = 0;
    }
}

static void choose_places(uint64_t *random, uint32_t ranks, uint32_t hosts)
{
    uint32_t way = below(random, 3), hosts_of_site = 1 + below(random, hosts);
    for (uint32_t rank = 0; rank < ranks; rank++) {
        uint32_t host = way == 0   ? rank * hosts / ranks
                        : way == 1 ? rank % hosts
                                   : below(random, hosts);
        places[rank] = (struct vmi_place){host / hosts_of_site, host};
    }
}

static struct scenario random_call(uint64_t *random, uint32_t ranks)
{
    static const uint32_t longest[] = {1, 2, 7, 7, 40, 200, 700, 5000};
    struct scenario call = {places, ranks, &vmi_plan_defaults, below(random, VMI_ALLTOALL + 1),
                            .root = below(random, ranks)};
    uint32_t most = longest[below(random, VMI_COUNT_OF(longest))];
    if (call.collective >= VMI_REDUCE_SCATTER)
        most = VMI_MIN(most, 1 + 6000 / ranks);
    call.element = 1 + below(random, 3);
    call.symbols = call.element * (1 + below(random, most) / call.element);
    if (below(random, 6) == 0) /* as for a user's operation */
        call.element = call.symbols;
    if (call.collective == VMI_BARRIER || below(random, 30) == 0)
        call.symbols = 0;
    call.in_place = below(random, 3) == 0;
    call.scattered = below(random, 4) == 0;
    call.operation = below(random, 3);
    /* A Reduce_scatter's result is checked against one grouping. */
    if (call.collective == VMI_REDUCE_SCATTER && call.operation == OPERATION_ROUNDING)
        call.operation = OPERATION_SUM;
    return call;
}

static void passes(struct hosts *hosts)
{
    const char *fault = hosts_run(hosts);
    if (fault)
        fail_msg("%s: %u ranks, seed %lu", fault, hosts->calls[0].ranks, hosts->seed);
}

/* The results are right, and have the bits that the plans give by themselves. */
static struct hosts agrees_with_plans(uint32_t call_count, uint64_t without_area, uint64_t seed)
{
    struct hosts hosts = {calls, call_count, .seats = seats, without_area, seed}, plain = hosts;
    plain.without_area = UINT64_MAX;
    passes(&hosts);
    passes(&plain);
    assert_int_equal(plain.whole_calls + plain.staged_calls, 0);
    assert_int_equal(hosts.digest, plain.digest);
    return hosts;
}

static struct hosts random_job(uint64_t seed, uint32_t hosts)
{
    enum { CALLS = 24 };
    uint64_t random = seed << 20;
    uint32_t ranks = seed % 20 ? 2 * hosts + below(&random, 68) : 130 + below(&random, 127);
    choose_places(&random, ranks, hosts);
    choose_seats(&random, ranks);
    for (uint32_t call = 0; call < CALLS; call++)
        calls[call] = random_call(&random, ranks);
    return agrees_with_plans(CALLS, hosts > 1 && seed % 3 == 0 ? random_next(&random) : 0, seed);
}

static void calls_on_one_host_agree_with_the_plans_wherever_ranks_sit(void **state VMI_UNUSED)
{
    for (uint64_t seed = 1; seed <= seeds(30); seed++)
        assert_true(random_job(seed, 1).whole_calls > 0);
}

static void stages_agree_with_the_plans_also_if_some_hosts_lack_them(void **state VMI_UNUSED)
{
    uint64_t staged = 0;
    for (uint64_t seed = 1; seed <= seeds(60); seed++)
        staged += random_job(seed, 2 + (uint32_t) (seed % 7)).staged_calls;
    assert_true(staged > 10000);
}

static void long_reductions_in_slices_agree_with_the_plans(void **state VMI_UNUSED)
{
    enum { CALLS = 4 };
    for (uint64_t seed = 1; seed <= seeds(30); seed++) {
        uint64_t random = seed << 20;
        uint32_t ranks = 9 + below(&random, seed % 10 ? 40 : 248);
        uint32_t width = 3 + below(&random, 12), caches = 1 + below(&random, 5);
        uint32_t lacking = below(&random, width);
        choose_places(&random, ranks, 1);
        for (uint32_t rank = 0; rank < ranks; rank++)
            seats[rank] = seat_in_cache((rank + lacking) / width, caches);
        for (uint32_t call = 0; call < CALLS; call++) {
            uint64_t element = below(&random, 2) ? 1 : 1 + below(&random, 40);
            calls[call] = (struct scenario){places,
                                            ranks,
                                            &vmi_plan_defaults,
                                            call % 2 ? VMI_REDUCE : VMI_ALLREDUCE,
                                            below(&random, ranks),
                                            (1 + below(&random, 12000 / element)) * element,
                                            element,
                                            .in_place = below(&random, 2),
                                            .scattered = below(&random, 3) == 0,
                                            .operation = OPERATION_ROUNDING};
        }
        agrees_with_plans(CALLS, 0, seed);
    }
}

/* Nothing in these calls holds back a rank that only writes. */
static void no_slot_is_overwritten_before_its_readers_are_done(void **state VMI_UNUSED)
{
    static const enum vmi_collective one_way[] = {VMI_BCAST, VMI_REDUCE, VMI_GATHER, VMI_SCATTER,
                                                  VMI_SCAN};
    for (uint64_t seed = 1; seed <= seeds(15); seed++) {
        uint64_t random = seed << 20;
        uint32_t ranks = seed % 3 == 1 ? 3 + below(&random, 6) : 9 + below(&random, 24);
        uint32_t root = 0, kind = (uint32_t) seed;
        choose_places(&random, ranks, 1 + (seed % 6 == 3));
        choose_seats(&random, ranks);
        for (uint32_t call = 0; call < MOST_CALLS; call++) {
            root = below(&random, 100) ? root : below(&random, ranks);
            kind += below(&random, 150) == 0;
            bool is_long = seed % 6 == 0 && below(&random, 2);
            calls[call] = (struct scenario){places,
                                            ranks,
                                            &vmi_plan_defaults,
                                            one_way[kind % VMI_COUNT_OF(one_way)],
                                            root,
                                            .symbols = 1 + below(&random, seed % 2 ? 6 : 12)};
            calls[call].symbols += is_long ? 400 : 0;
        }
        agrees_with_plans(MOST_CALLS, 0, seed);
    }
}

static uint64_t messages_within_hosts;

static void count_message(uint32_t from, uint32_t to)
{
    messages_within_hosts += places[from].host == places[to].host;
}

static void small_calls_between_hosts_send_no_message_within_one(void **state VMI_UNUSED)
{
    static const enum vmi_collective staged[] = {VMI_BARRIER,        VMI_BCAST,    VMI_REDUCE,
                                                 VMI_ALLREDUCE,      VMI_GATHER,   VMI_SCATTER,
                                                 VMI_REDUCE_SCATTER, VMI_ALLGATHER};
    for (uint32_t sites = 1; sites <= 4; sites *= 2) {
        for (uint32_t rank = 0; rank < MOST_RANKS; rank++)
            places[rank] = (struct vmi_place){rank % 4 % sites, rank % 4};
        for (size_t i = 0; i < VMI_COUNT_OF(staged); i++)
            calls[i] = (struct scenario){places,    MOST_RANKS, &vmi_plan_defaults,
                                         staged[i], 101,        .symbols = i > 0};
        struct hosts hosts = {calls, VMI_COUNT_OF(staged), .on_send = count_message};
        passes(&hosts);
        assert_int_equal(messages_within_hosts, 0);
    }
}

/* Whether a cut between two places parts two domains of this kind, or larger ones. */
static bool parts_domains(const struct vmi_groups *groups, uint32_t place, enum vmi_domain kind)
{
    return memcmp(seats[groups->rank_at[place - 1]].within, seats[groups->rank_at[place]].within,
                  (kind + 1) * sizeof(uint32_t)) != 0;
}

static void check_cuts(const struct vmi_groups *groups, const struct vmi_group *group)
{
    uint32_t first = group->starts[0], end = group->starts[group->branch_count];
    assert_in_range(group->branch_count, 2, VMI_GROUP_BRANCHES);
    for (enum vmi_domain kind = 0; end - first > VMI_GROUP_BRANCHES && kind < VMI_DOMAINS; kind++) {
        bool has_several = false;
        for (uint32_t place = first + 1; place < end; place++)
            has_several |= parts_domains(groups, place, kind);
        for (uint32_t branch = 1; has_several && branch < group->branch_count; branch++)
            assert_true(parts_domains(groups, group->starts[branch], kind));
    }
}

static void a_group_that_spans_domains_is_cut_only_between_them(void **state VMI_UNUSED)
{
    for (uint64_t seed = 1; seed <= seeds(300); seed++) {
        uint64_t random = seed << 20;
        uint32_t ranks = 2 + below(&random, MOST_RANKS - 1);
        choose_seats(&random, ranks);
        struct vmi_groups groups;
        vmi_groups_init(&groups, seats, below(&random, ranks), ranks);
        assert_in_range(groups.depth, 1, 7);
        for (uint32_t level = 0; level < groups.depth; level++)
            check_cuts(&groups, &groups.levels[level]);
        vmi_groups_free(&groups);
    }
}

static void ranks_in_blocks_or_unbound_pass_on_one_result_each(void **state VMI_UNUSED)
{
    struct vmi_groups groups;
    vmi_groups_init(&groups, NULL, 77, 256);
    assert_int_equal(groups.most_operands, 4 + 8 + 8);
    vmi_groups_free(&groups);
    for (uint32_t rank = 0; rank < 256; rank++)
        seats[rank] = seat_in_cache(rank / 8, 8);
    vmi_groups_init(&groups, seats, 77, 256);
    assert_int_equal(groups.most_operands, 2 + 2 + 8 + 8);
    vmi_groups_free(&groups);
}

static void run_shell(char *command)
{
    assert_int_equal(system(command), 0); /* NOLINT(cert-env33-c): the commands are ours */
    free(command);
}

static void expect_seat(const char *folder, const uint32_t *processors, size_t count,
                        struct vmi_seat expected)
{
    struct vmi_seat seat = vmi_seat_of(folder, processors, count);
    assert_memory_equal(&seat, &expected, sizeof seat);
}

static void a_seat_names_the_domains_that_hold_all_of_a_binding(void **state VMI_UNUSED)
{
    char folder[] = "seats.XXXXXX";
    assert_non_null(mkdtemp(folder));
    run_shell(vmi_text_format(
        "cd %s && mkdir -p cpu44/topology cpu44/node2 cpu44/cache/index2 cpu44/cache/index3 "
        "cpu7/topology && echo 32-63,96-127 >cpu44/topology/core_siblings_list && "
        "echo 36-47,100,102-111 >cpu44/node2/cpulist && "
        "echo 44,108 >cpu44/cache/index2/shared_cpu_list && "
        "echo 40-45,104-109 >cpu44/cache/index3/shared_cpu_list && "
        ": >cpu7/topology/core_siblings_list",
        folder));
    expect_seat(folder, (uint32_t[]){44}, 1, (struct vmi_seat){{33, 37, 41}});
    expect_seat(folder, (uint32_t[]){44, 45, 108}, 3, (struct vmi_seat){{33, 37, 41}});
    expect_seat(folder, (uint32_t[]){44, 46, 100}, 3, (struct vmi_seat){{33, 37, 0}});
    expect_seat(folder, (uint32_t[]){44, 101}, 2, (struct vmi_seat){{33, 0, 0}});
    expect_seat(folder, (uint32_t[]){44, 64}, 2, (struct vmi_seat){{0}});
    expect_seat(folder, (uint32_t[]){7}, 1, (struct vmi_seat){{0}});
    run_shell(vmi_text_format("rm -r %s", folder));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(calls_on_one_host_agree_with_the_plans_wherever_ranks_sit),
        cmocka_unit_test(stages_agree_with_the_plans_also_if_some_hosts_lack_them),
        cmocka_unit_test(long_reductions_in_slices_agree_with_the_plans),
        cmocka_unit_test(no_slot_is_overwritten_before_its_readers_are_done),
        cmocka_unit_test(small_calls_between_hosts_send_no_message_within_one),
        cmocka_unit_test(a_group_that_spans_domains_is_cut_only_between_them),
        cmocka_unit_test(ranks_in_blocks_or_unbound_pass_on_one_result_each),
        cmocka_unit_test(a_seat_names_the_domains_that_hold_all_of_a_binding),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
