/* Made-up runs of 10 s, with 8 ranks at two sites. */
#include "profile/verdict.h"

#include "profile/monitor.h"
#include "sample.h"

#include <string.h>

enum { RANKS = 8, RUN = 10 };
static struct vmi_profile profile;

static uint64_t nanoseconds(double seconds)
{
    return (uint64_t) (seconds * 1e9);
}

static void start(double round_trip)
{
    start_sample(&profile, 1, RANKS, "app", "");
    for (uint32_t site = 0; site < 2; site++)
        vmi_trunk_gauges_add(&profile.trunks,
                             &(struct vmi_trunk_gauge){.site = site,
                                                       .far_site = 1 - site,
                                                       .trunks = 1,
                                                       .round_trip = nanoseconds(round_trip)});
    profile.job.reported = profile.job.recorded = RANKS;
}

/* The rank waits so often for the other site, to which it sends as many messages. */
static void set_rank(uint32_t rank, double computing, const char *call, uint64_t waits)
{
    struct vmi_rank_wait wait = {rank, {"", rank < RANKS / 2, nanoseconds(RUN - computing), waits}};
    snprintf(wait.tally.call, sizeof wait.tally.call, "%s", call);
    profile.ranks[rank].nanoseconds = nanoseconds(RUN);
    profile.ranks[rank].counters.wait_nanoseconds = wait.tally.nanoseconds;
    vmi_profile_add_wait(&profile, &wait);
    vmi_profile_add_flow(&profile, &(struct vmi_flow){rank, (rank + RANKS / 2) % RANKS,
                                                      .origin = VMI_ORIGIN_COLLECTIVE,
                                                      .tally = {waits, 8 * waits}});
}

static void set_all(double computing, const char *call, uint64_t waits)
{
    for (uint32_t rank = 0; rank < RANKS; rank++)
        set_rank(rank, computing, call, waits);
}

/* expected is each finding's cause and gain. part is in the verdict's evidence or remedy. */
static void assert_findings(const char *expected, const char *part)
{
    struct vmi_review review;
    struct vmi_findings findings;
    struct vmi_error found = {""};
    vmi_review_start(&review, &profile);
    vmi_findings_make(&review, &findings);
    for (size_t i = 0; i < findings.count; i++)
        vmi_error_set(&found, "%s[%s %.1f]", found.text, findings.each[i].cause,
                      findings.each[i].gain);
    assert_string_equal(found.text, expected);
    if (findings.count > 0 && !strstr(findings.each->evidence, part) &&
        !strstr(findings.each->remedy, part))
        fail_msg("no %s in: %s %s", part, findings.each->evidence, findings.each->remedy);
    vmi_findings_free(&findings);
    vmi_review_free(&review);
    vmi_profile_free(&profile);
}

static void waiting_for_a_slow_site_is_not_latency(void **state VMI_UNUSED)
{
    start(0.04);
    for (uint32_t rank = 0; rank < RANKS; rank++)
        set_rank(rank, rank < RANKS / 2 ? 2.5 : RUN, "MPI_Allreduce", 1000);
    assert_findings(
        "[slow-site 6.0]",
        "7 ranks at \"east\" (now 4) and 1 rank at \"west\" (now 4), or give 80% of the data");
}

static void deadlock_at_one_site_does_not_make_it_slow(void **state VMI_UNUSED)
{
    start(0.04);
    set_all(0.01, "MPI_Recv", 1);
    for (uint32_t rank = RANKS / 2; rank < RANKS; rank++)
        profile.waits[rank].tally.site = 1;
    assert_findings("[each-other 9.8]", "deadlock");
}

static void idle_master_makes_no_site_slow(void **state VMI_UNUSED)
{
    start(0.04);
    for (uint32_t rank = 0; rank < RANKS; rank++)
        set_rank(rank, rank ? RUN : 0.4, "MPI_Recv", 10);
    assert_findings("[computing 1.2]", "88%");
}

static void copying_is_not_passed_off_as_computing(void **state VMI_UNUSED)
{
    start(0.04);
    set_all(RUN, "MPI_Recv", 20000000);
    assert_findings("[computing 10.0]", "MPI's own work on the 20,000,000 messages");
}

static void causes_that_add_up_are_all_named(void **state VMI_UNUSED)
{
    start(0.04);
    profile.trunks.each[1].busy = nanoseconds(2);
    profile.trunks.each[1].bytes = 25000000;
    for (uint32_t rank = 0; rank < RANKS; rank++)
        set_rank(rank, rank == 5 ? 4 : 1, "MPI_Allreduce", 500);
    assert_findings("[latency 4.0][slow-rank 2.6][bandwidth 2.0]", "100 round trips of 40.0 ms");
}

static void transfers_behind_computing_cost_nothing(void **state VMI_UNUSED)
{
    start(0.04);
    profile.trunks.each[0].busy = nanoseconds(9);
    profile.trunks.each[0].bytes = 100000000;
    set_all(9.5, "MPI_Wait", 100);
    assert_findings("[computing 0.5]", "95%");
}

static void directions_that_take_turns_add_up(void **state VMI_UNUSED)
{
    start(0.001);
    for (uint32_t site = 0; site < 2; site++) {
        profile.trunks.each[site].busy = nanoseconds(4.8);
        profile.trunks.each[site].bytes = 60000000;
    }
    set_all(0.1, "MPI_Recv", 10);
    assert_findings("[bandwidth 9.6]", "100 Mbit/s");
}

static void crossings_add_up_along_a_chain_but_not_over_turns(void **state VMI_UNUSED)
{
    start(0.04);
    set_all(0, "MPI_Recv", 62);
    assert_findings("[latency 10.0]", "100% in MPI_Recv");
    start(0.04);
    set_all(1.25, "MPI_Barrier", 8);
    assert_findings("[each-other 8.4]", "100% in MPI_Barrier");
}

static void placement_gains_nothing_from_collectives(void **state VMI_UNUSED)
{
    for (int collective = 0; collective <= 1; collective++) {
        start(0.04);
        set_all(1, collective ? "MPI_Allreduce" : "MPI_Waitall", 450);
        for (uint32_t rank = 0; rank < RANKS / 2; rank++)
            vmi_profile_add_flow(&profile,
                                 &(struct vmi_flow){rank, rank + RANKS / 2, .tally = {450, 9000}});
        assert_findings(collective ? "[latency 9.0]" : "[placement 9.0][latency 9.0]",
                        collective ? "MPI_Allreduce" : "mincut");
    }
}

static void profile_without_times_gets_no_verdict(void **state VMI_UNUSED)
{
    start(0.04);
    assert_findings("", "");
}

static void assert_shows(struct vmi_monitor *monitor, double now, const char *expected)
{
    char *text = vmi_monitor_text(monitor, false, nanoseconds(now));
    assert_string_equal(text, expected);
    free(text);
}

static void monitor_gives_rates_by_the_clock_of_each_site(void **state VMI_UNUSED)
{
    static const char *const names[] = {"east\033[2J", "west"};
    struct vmi_monitor *monitor = vmi_monitor_create(names, 2, nanoseconds(100));
    for (uint64_t second = 2; second <= 4; second += 2) {
        struct vmi_pulse pulse = {2,
                                  {2 * second * VMI_SECOND,
                                   second * second * VMI_SECOND / 4,
                                   {second, 1024 * second},
                                   {0}},
                                  {0}};
        vmi_trunk_gauges_add(&pulse.trunks,
                             &(struct vmi_trunk_gauge){.site = 1,
                                                       .last_round_trip = nanoseconds(0.04),
                                                       .silence = (second - 2) * VMI_SECOND});
        vmi_monitor_add(monitor, 1, &pulse, (7000 + second) * VMI_SECOND,
                        (100 + second) * VMI_SECOND);
        assert_int_equal(vmi_monitor_has_news(monitor, (100 + second) * VMI_SECOND), second == 4);
        if (second == 2)
            assert_shows(monitor, 102,
                         "watch: 2 s: east [2J: no news for 2 s\n"
                         "watch: 2 s: west: 2 ranks, 25% waiting, 1 messages/s, 1 KiB/s inside, 0 "
                         "B/s to other sites; link to east [2J up, 40.0 ms\n");
    }
    assert_shows(monitor, 104,
                 "watch: 4 s: east [2J: no news for 4 s\n"
                 "watch: 4 s: west: 2 ranks, 75% waiting, 1 messages/s, 1 KiB/s inside, 0 B/s to "
                 "other sites; link to east [2J silent for 2 s\n");
    vmi_monitor_free(monitor);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(waiting_for_a_slow_site_is_not_latency),
        cmocka_unit_test(deadlock_at_one_site_does_not_make_it_slow),
        cmocka_unit_test(idle_master_makes_no_site_slow),
        cmocka_unit_test(copying_is_not_passed_off_as_computing),
        cmocka_unit_test(causes_that_add_up_are_all_named),
        cmocka_unit_test(transfers_behind_computing_cost_nothing),
        cmocka_unit_test(directions_that_take_turns_add_up),
        cmocka_unit_test(crossings_add_up_along_a_chain_but_not_over_turns),
        cmocka_unit_test(placement_gains_nothing_from_collectives),
        cmocka_unit_test(profile_without_times_gets_no_verdict),
        cmocka_unit_test(monitor_gives_rates_by_the_clock_of_each_site),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
