#include "rig.h"

#include <signal.h>
#include <string.h>

#define REQUEST(...) ((struct vmi_subjob_request){.key = "job", __VA_ARGS__})

static struct site *join_and_wait(struct rig *rig, struct vmi_subjob_request request,
                                  uint32_t ranks, uint32_t joined)
{
    struct site *site = rig_join(rig, request, ranks);
    RIG_RUN_UNTIL(rig, rig_count_jobs(rig, 0, VMI_JOB_WAITING, joined) == 1);
    return site;
}

/* Sites a, b and c, of two ranks each. */
static void start_three(struct rig *rig, struct site *sites[3])
{
    sites[0] = join_and_wait(rig, REQUEST(.site = "a", .total_ranks = 6), 2, 2);
    sites[1] = join_and_wait(rig, REQUEST(.site = "b", .total_ranks = 6), 2, 4);
    sites[2] = rig_join(rig, REQUEST(.site = "c", .total_ranks = 6), 2);
    RIG_RUN_UNTIL(rig, sites[0]->allocation && sites[1]->allocation && sites[2]->allocation);
}

static void finish_three(struct rig *rig, struct site *sites[3])
{
    for (unsigned i = 0; i < 3; i++)
        vmi_subjob_finish(sites[i]->subjob, 0);
    for (unsigned i = 0; i < 3; i++) {
        RIG_RUN_UNTIL(rig, sites[i]->ended);
        assert_string_equal(sites[i]->reason.text, "");
        assert_int_equal(sites[i]->exit_code, 0);
    }
}

static void ranks_follow_arrival_with_the_root_first(void **state)
{
    struct rig *rig = *state;
    const struct vmi_subjob_host hosts[] = {{"x", 1}, {"y", 2}};
    struct site *first = join_and_wait(rig, REQUEST(.site = "a", .total_ranks = 6), 2, 2);
    struct site *root = join_and_wait(
        rig, REQUEST(.total_ranks = 6, .root = true, .hosts = hosts, .host_count = 2), 0, 5);
    struct site *last = rig_join(rig, REQUEST(.site = "a", .total_ranks = 6), 1);
    RIG_RUN_UNTIL(rig, first->allocation && root->allocation && last->allocation);
    const struct vmi_roster *roster = &last->allocation->roster;
    const uint32_t expected[] = {1, 2, 2, 0, 0, 3};
    assert_memory_equal(roster->host_of_rank, expected, sizeof expected);
    assert_string_equal(roster->site_names[1], "x");
    assert_int_equal(root->allocation->site, 1);
    assert_int_equal(last->allocation->first_host, 3);
    assert_memory_equal(roster->key, first->allocation->roster.key, VMI_KEY_SIZE);
}

static void each_job_gets_a_fresh_key(void **state)
{
    struct rig *rig = *state;
    struct site *first = rig_join(rig, REQUEST(.total_ranks = 1), 1);
    struct site *second = rig_join(rig, REQUEST(.total_ranks = 1), 1);
    RIG_RUN_UNTIL(rig, first->allocation && second->allocation);
    assert_memory_not_equal(first->allocation->roster.key, second->allocation->roster.key,
                            VMI_KEY_SIZE);
    assert_int_not_equal(first->allocation->roster.job, second->allocation->roster.job);
}

static void gathers_complete_in_order_after_the_crm_has_gone(void **state)
{
    struct rig *rig = *state;
    struct site *sites[3];
    start_three(rig, sites);
    rig_stop_crm(rig);
    for (unsigned i = 0; i < 3; i++) {
        vmi_subjob_gather(sites[i]->subjob, &"abc"[i], 1);
        vmi_subjob_gather(sites[i]->subjob, NULL, 0);
        vmi_subjob_gather(sites[i]->subjob, &"xyz"[i], 1);
    }
    for (unsigned i = 0; i < 3; i++) {
        RIG_RUN_UNTIL(rig, sites[i]->gathers == 3);
        assert_memory_equal(sites[i]->gathered.bytes, "abcxyz", 6);
    }
    finish_three(rig, sites);
}

static void an_abort_reaches_every_site_after_the_crm_has_gone(void **state)
{
    struct rig *rig = *state;
    struct site *sites[3];
    start_three(rig, sites);
    rig_stop_crm(rig);
    vmi_subjob_finish(sites[0]->subjob, 0);
    vmi_subjob_abort(sites[1]->subjob, 42, "rank 2 crashed");
    vmi_subjob_finish(sites[1]->subjob, 42);
    rig_expect_failure(rig, sites[0], "at site \"b\", rank 2 crashed");
    rig_expect_failure(rig, sites[2], "at site \"b\", rank 2 crashed");
    RIG_RUN_UNTIL(rig, sites[1]->ended);
    assert_false(sites[1]->failed);
    for (unsigned i = 0; i < 3; i++)
        assert_int_equal(sites[i]->exit_code, 42);
}

static void signals_and_notices_reach_the_other_sites(void **state)
{
    struct rig *rig = *state;
    struct site *sites[3];
    start_three(rig, sites);
    vmi_subjob_signal(sites[2]->subjob, SIGUSR1);
    RIG_RUN_UNTIL(rig, sites[0]->signal_number == SIGUSR1 && sites[1]->signal_number == SIGUSR1);
    assert_int_equal(sites[2]->signal_number, 0);
    vmi_subjob_tell(sites[0]->subjob, "name", 5);
    RIG_RUN_UNTIL(rig, sites[1]->gathered.size > 0 && sites[2]->gathered.size > 0);
    assert_string_equal((const char *) sites[2]->gathered.bytes, "name");
    finish_three(rig, sites);
    assert_int_equal(rig_count_jobs(rig, 0, VMI_JOB_FINISHED, 6), 1);
}

static void a_killed_site_is_named_long_before_the_link_timeout(void **state)
{
    struct rig *rig = *state;
    struct site *sites[3];
    start_three(rig, sites);
    rig_kill(sites[1]);
    rig_expect_failure(rig, sites[0], "lost site \"b\": its mpirun has gone");
    rig_expect_failure(rig, sites[2], "lost site \"b\": its mpirun has gone");
}

static void a_site_that_skips_a_gather_fails_the_job(void **state)
{
    struct rig *rig = *state;
    struct site *sites[3];
    start_three(rig, sites);
    vmi_subjob_finish(sites[2]->subjob, 0);
    vmi_subjob_gather(sites[0]->subjob, NULL, 0);
    for (unsigned i = 0; i < 3; i++)
        rig_expect_failure(rig, sites[i], "site \"c\" exited without calling MPI_Init");
}

static void expect_conflict(struct rig *rig, struct vmi_subjob_request early,
                            struct vmi_subjob_request late, const char *words)
{
    struct site *first = join_and_wait(rig, early, 3, 3);
    rig->config.flat_collectives = late.program != NULL;
    struct site *second = rig_join(rig, late, 3);
    rig_expect_failure(rig, first, words);
    rig_expect_failure(rig, second, words);
}

static void subjobs_that_disagree_are_all_told(void **state)
{
    struct rig *rig = *state;
    expect_conflict(rig, REQUEST(.total_ranks = 6), REQUEST(.total_ranks = 7),
                    "-grid-procs: 6 and 7");
    expect_conflict(rig, REQUEST(.total_ranks = 5), REQUEST(.total_ranks = 5),
                    "has 6 ranks, more than -grid-procs 5");
    expect_conflict(rig, REQUEST(.total_ranks = 6, .root = true),
                    REQUEST(.total_ranks = 6, .root = true), "both have -grid-root");
    expect_conflict(rig, REQUEST(.total_ranks = 6, .allocator_uri = "random"),
                    REQUEST(.total_ranks = 6, .allocator_uri = "default"), "random and default");
    expect_conflict(rig, REQUEST(.total_ranks = 6), REQUEST(.total_ranks = 6, .program = "flat"),
                    "-coll auto and -coll flat");
}

static void a_subjob_that_withdraws_leaves_its_place_to_another(void **state)
{
    struct rig *rig = *state;
    struct site *sites[3];
    sites[0] = join_and_wait(rig, REQUEST(.total_ranks = 6), 2, 2);
    struct site *leaver = join_and_wait(rig, REQUEST(.total_ranks = 6), 3, 5);
    vmi_subjob_abort(leaver->subjob, 130, "interrupted");
    vmi_subjob_finish(leaver->subjob, 130);
    RIG_RUN_UNTIL(rig, leaver->ended && rig_count_jobs(rig, 0, VMI_JOB_WAITING, 3) == 0);
    sites[1] = rig_join(rig, REQUEST(.total_ranks = 6), 2);
    sites[2] = rig_join(rig, REQUEST(.total_ranks = 6), 2);
    RIG_RUN_UNTIL(rig, sites[0]->allocation && sites[1]->allocation && sites[2]->allocation);
    finish_three(rig, sites);
}

static void waiting_and_running_jobs_return_to_a_restarted_crm(void **state)
{
    struct rig *rig = *state;
    struct site *sites[3];
    start_three(rig, sites);
    struct site *waiting = join_and_wait(rig, REQUEST(.total_ranks = 2), 1, 1);
    rig_stop_crm(rig);
    rig_start_crm(rig);
    assert_int_equal(rig_count_jobs(rig, 0, VMI_JOB_LOST, 0), 2);
    RIG_RUN_UNTIL(rig, rig_count_jobs(rig, 0, VMI_JOB_LOST, 0) == 0);
    assert_int_equal(rig_count_jobs(rig, 0, VMI_JOB_RUNNING, 6), 1);
    struct site *late = rig_join(rig, REQUEST(.total_ranks = 2), 1);
    RIG_RUN_UNTIL(rig, waiting->allocation && late->allocation);
    finish_three(rig, sites);
}

static void users_neither_see_nor_join_each_others_jobs(void **state)
{
    struct rig *rig = *state;
    struct site *ours = join_and_wait(rig, REQUEST(.total_ranks = 2), 1, 1);
    assert_int_equal(rig_count_jobs(rig, 1, VMI_JOB_WAITING, 0), 0);
    struct site *theirs = rig_join(
        rig, REQUEST(.total_ranks = 2, .secret_file = rig->secret_files[1], .sync_timeout = 2), 1);
    rig_expect_failure(rig, theirs, "-job-sync-timeout");
    assert_null(ours->allocation);
    assert_int_equal(rig_count_jobs(rig, 0, VMI_JOB_WAITING, 1), 1);
}

static void an_unknown_allocator_is_refused_on_arrival(void **state)
{
    struct rig *rig = *state;
    struct site *site = rig_join(rig, REQUEST(.total_ranks = 2, .allocator_uri = "nosuch"), 1);
    rig_expect_failure(rig, site, "nosuch");
    assert_int_equal(site->exit_code, 2);
}

static void bad_options_are_named(VMI_UNUSED void **state)
{
    const struct {
        struct vmi_subjob_request request;
        const char *words;
    } cases[] = {
        {{.key = "k", .total_ranks = 1}, "-grid-crm"},
        {{.crm = "h", .total_ranks = 1}, "-key"},
        {{.crm = "h", .key = "k"}, "-grid-procs"},
        {{.crm = "h", .key = "k", .total_ranks = (1 << 20) + 1}, "1048576"},
        {{.crm = "h", .key = "", .total_ranks = 1}, "-key"},
        {{.crm = "h", .key = "k", .total_ranks = 1, .site = "a\nb"}, "-site"},
        {{.crm = "h:0", .key = "k", .total_ranks = 1}, "-grid-crm"},
        {{.crm = "h", .key = "k", .total_ranks = 1, .gateway = "g:x"}, "-gateway"},
        {{.crm = "h", .key = "k", .total_ranks = 1, .gateway_address = ":5"}, "-gateway-address"},
    };
    for (size_t i = 0; i < VMI_COUNT_OF(cases); i++) {
        struct vmi_error error;
        assert_int_equal(vmi_subjob_validate(&cases[i].request, &error), VMI_INVALID);
        assert_non_null(strstr(error.text, cases[i].words));
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        RIG_TEST(ranks_follow_arrival_with_the_root_first),
        RIG_TEST(each_job_gets_a_fresh_key),
        RIG_TEST(gathers_complete_in_order_after_the_crm_has_gone),
        RIG_TEST(an_abort_reaches_every_site_after_the_crm_has_gone),
        RIG_TEST(signals_and_notices_reach_the_other_sites),
        RIG_TEST(a_killed_site_is_named_long_before_the_link_timeout),
        RIG_TEST(a_site_that_skips_a_gather_fails_the_job),
        RIG_TEST(subjobs_that_disagree_are_all_told),
        RIG_TEST(a_subjob_that_withdraws_leaves_its_place_to_another),
        RIG_TEST(waiting_and_running_jobs_return_to_a_restarted_crm),
        RIG_TEST(users_neither_see_nor_join_each_others_jobs),
        RIG_TEST(an_unknown_allocator_is_refused_on_arrival),
        cmocka_unit_test(bad_options_are_named),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
