#include "profile/profile.h"

#include "profile/advice.h"
#include "profile/export.h"
#include "sample.h"

#include <string.h>

static char *printed(void (*print)(FILE *, const struct vmi_profile *),
                     const struct vmi_profile *profile)
{
    char *text = NULL;
    size_t size = 0;
    FILE *stream = open_memstream(&text, &size);
    print(stream, profile);
    assert_int_equal(fclose(stream), 0);
    return text;
}

static void assert_prints(void (*print)(FILE *, const struct vmi_profile *),
                          const struct vmi_profile *profile, const char *part)
{
    char *text = printed(print, profile);
    if (!strstr(text, part))
        fail_msg("no %s in:\n%s", part, text);
    free(text);
}

static void stats_sum_paths_devices_sites_and_counters(void **state VMI_UNUSED)
{
    struct vmi_profile profile;
    make_sample(&profile, 7, 8, "app", "");
    const char *const lines[] = {
        "stats: job 7 ranks=8 reported=8 ",
        "stats: path short messages=0 bytes=0\n",
        "stats: path eager messages=80 bytes=8000\n",
        "stats: collective rendezvous messages=8 bytes=8000000\n",
        "stats: device tcp messages=80 bytes=8000\n",
        "stats: link wan messages=42 bytes=2004000\n",
        "stats: sites east west messages=21 bytes=1002000\n",
        "stats: counter chunks=32\n",
        "stats: counter chunks_in_flight_peak=7\n",
    };
    for (size_t i = 0; i < VMI_COUNT_OF(lines); i++)
        assert_prints(vmi_stats_print, &profile, lines[i]);
    vmi_profile_free(&profile);
}

static void cut_report_adds_nothing(void **state VMI_UNUSED)
{
    struct vmi_profile profile;
    struct vmi_writer report = {0};
    start_sample(&profile, 1, 4, "app", "");
    write_sample_report(&report, 3, 4);
    assert_false(vmi_profile_add_report(&profile, report.bytes, report.size - 1));
    assert_false(vmi_profile_add_report(&profile, report.bytes, 9));
    assert_int_equal(profile.flow_count + profile.wait_count + profile.job.recorded, 0);
    for (int repeat = 0; repeat < 2; repeat++)
        assert_true(vmi_profile_add_report(&profile, report.bytes, report.size));
    assert_int_equal(profile.flow_count, 2);
    vmi_writer_free(&report);
    vmi_profile_free(&profile);
}

struct owner {
    uint64_t other;
    struct vmi_counters counters;
};

/* A crashing rank may have written anywhere. */
static void meter_gives_a_report_and_is_safe_to_read_when_damaged(void **state VMI_UNUSED)
{
    enum { HEAD_BYTES = 64 };
    static const uint32_t zeros[4];
    const struct vmi_roster roster = {
        .rank = 3, .size = 4, .host_of_rank = zeros, .site_of_host = zeros};
    const struct vmi_meter_layout layout = {sizeof(struct owner), offsetof(struct owner, counters),
                                            sizeof(struct vmi_peer_meter), 0};
    struct vmi_meter meter;
    struct vmi_writer report = {0};
    struct vmi_profile profile;
    struct owner *owner = vmi_meter_open(&meter, &layout, &roster, false);
    assert_false(vmi_meter_write_report(&meter.memory, false, &report));
    vmi_meter_start(&meter, true);
    owner->counters.sleeps = 5;
    ((struct vmi_peer_meter *) vmi_meter_add_peer(&meter, 1))->traffic.sent[0] =
        (struct vmi_tally){2, 3};
    for (uint32_t i = 0; i < 1000; i++) {
        struct vmi_error call;
        vmi_error_set(&call, "MPI_%u", i);
        vmi_meter_wait_tally(&meter, call.text, 1)->count++;
    }
    assert_true(vmi_meter_write_report(&meter.memory, false, &report));
    start_sample(&profile, 1, 4, "app", "");
    assert_true(vmi_profile_add_report(&profile, report.bytes, report.size));
    assert_true(profile.ranks[3].recorded && !profile.ranks[3].reported);
    assert_int_equal(profile.ranks[3].counters.sleeps, 5);
    assert_int_equal(profile.flows->receiver, 1);
    assert_int_equal(profile.waits[profile.wait_count - 1].tally.count, 1001 - profile.wait_count);
    vmi_profile_free(&profile);

    size_t refused = 0;
    for (size_t bit = 0; bit < 8 * (size_t) HEAD_BYTES; bit++) {
        uint8_t *byte = (uint8_t *) meter.memory.base + bit / 8;
        *byte ^= 1U << bit % 8;
        report.size = 0;
        refused += !vmi_meter_write_report(&meter.memory, false, &report);
        vmi_meter_add_activity(&meter.memory, &roster, &(struct vmi_activity){0});
        *byte ^= 1U << bit % 8;
    }
    assert_true(refused > 200);
    vmi_writer_free(&report);
    vmi_meter_close(meter);
}

static void shares_of_two_sites_make_the_whole(void **state VMI_UNUSED)
{
    struct vmi_profile whole, east, west, received;
    make_sample(&whole, 1, 8, "app", "");
    start_sample(&east, 1, 8, "app", "");
    start_sample(&west, 1, 8, "app", "");
    report_sample_ranks(&east, 0, 4);
    report_sample_ranks(&west, 4, 8);
    struct vmi_writer share = {0};
    vmi_profile_write(&share, &west);
    struct vmi_reader reader = vmi_reader_of(share.bytes, share.size);
    assert_true(vmi_profile_read(&reader, &received));
    for (int repeat = 0; repeat < 2; repeat++)
        assert_true(vmi_profile_merge(&east, &received));
    char *expected = printed(vmi_export_json, &whole);
    assert_prints(vmi_export_json, &east, expected);
    free(expected);
    vmi_writer_free(&share);
    vmi_profile_free(&whole);
    vmi_profile_free(&east);
    vmi_profile_free(&west);
    vmi_profile_free(&received);
}

static void damaged_profile_is_refused_or_safe_to_use(void **state VMI_UNUSED)
{
    struct vmi_profile profile;
    struct vmi_writer encoded = {0};
    make_sample(&profile, 1, 4, "app", "");
    vmi_trunk_gauges_add(&profile.trunks,
                         &(struct vmi_trunk_gauge){0, 1, 1, 1000, 1000, 1000, 1, 0, 0});
    vmi_profile_write(&encoded, &profile);
    vmi_profile_free(&profile);
    size_t refused = 0;
    for (size_t at = 0; at < encoded.size; at++) {
        struct vmi_reader reader = vmi_reader_of(encoded.bytes, at);
        assert_false(vmi_profile_read(&reader, &profile));
        encoded.bytes[at] ^= 0xf0;
        reader = vmi_reader_of(encoded.bytes, encoded.size);
        if (vmi_profile_read(&reader, &profile)) {
            assert_prints(vmi_stats_print, &profile, "stats: job");
            assert_prints(vmi_export_text, &profile, "verdict:");
            assert_prints(vmi_export_html, &profile, "</html>");
        } else {
            refused++;
        }
        vmi_profile_free(&profile);
        encoded.bytes[at] ^= 0xf0;
    }
    assert_true(refused > 100);
    vmi_writer_free(&encoded);
}

static void hostile_names_stay_text_in_every_format(void **state VMI_UNUSED)
{
    struct vmi_profile profile;
    make_sample(&profile, 1, 4, "=cmd\"\n*Arcs\\", "<script>&\xff");
    assert_prints(vmi_export_pajek, &profile,
                  "*Network \"job 1: =cmd' *Arcs/ <script>&\xef\xbf\xbd\"\n*Vertices 4\n");
    assert_prints(vmi_export_csv, &profile, ",\"'=cmd\"\" *Arcs\\\",\"<script>&\xef\xbf\xbd\",0\n");
    assert_prints(vmi_export_json, &profile, "\"program\": \"=cmd\\\"\\n*Arcs\\\\\"");
    assert_prints(vmi_export_html, &profile, "&#60;script&#62;&#38;\xef\xbf\xbd");
    char *page = printed(vmi_export_html, &profile);
    assert_null(strstr(page, "<script"));
    free(page);
    vmi_profile_free(&profile);
}

static void placement_leaves_collectives_out(void **state VMI_UNUSED)
{
    struct vmi_profile profile;
    struct vmi_placement placement;
    make_sample(&profile, 1, 8, "app", "");
    vmi_placement_review(&profile, &placement);
    assert_int_equal(placement.cut, 4000);
    assert_int_equal(placement.best_cut, 0);
    for (uint32_t rank = 0; rank < 8; rank++)
        assert_int_equal(placement.best_site_of_rank[rank], rank % 2);
    vmi_placement_free(&placement);
    vmi_profile_free(&profile);
}

static void assert_advice(const struct vmi_profile *profile, const char *expected)
{
    struct vmi_review review;
    struct vmi_advice advice[VMI_ADVICE_LIMIT];
    struct vmi_error options = {""};
    vmi_review_start(&review, profile);
    size_t count = vmi_advise(&review, advice);
    for (size_t i = 0; i < count; i++)
        vmi_error_set(&options, "%s[%s]", options.text, advice[i].options);
    assert_string_equal(options.text, expected);
    vmi_review_free(&review);
}

static void advice_follows_the_counters(void **state VMI_UNUSED)
{
    struct vmi_profile profile;
    start_sample(&profile, 1, 8, "app", "");
    free(profile.sites[0].tunables);
    profile.sites[0].tunables = vmi_text_copy("specfile=auto eagerunexcount=2048 stats=off");
    assert_advice(&profile, "");
    report_sample_ranks(&profile, 0, 8);
    assert_advice(&profile, "[-allocator-uri mincut]");
    profile.ranks[1].counters.unexpected_copied_out = 500;
    vmi_profile_add_flow(
        &profile,
        &(struct vmi_flow){
            0, 2, VMI_DEVICE_SHM, VMI_ORIGIN_APPLICATION, VMI_PATH_RENDEZVOUS, 7, {500, 10000000}});
    assert_advice(&profile, "[-allocator-uri mincut][-eagerlen 64K][-eagerunexcount 8192]");
    vmi_profile_free(&profile);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(stats_sum_paths_devices_sites_and_counters),
        cmocka_unit_test(cut_report_adds_nothing),
        cmocka_unit_test(meter_gives_a_report_and_is_safe_to_read_when_damaged),
        cmocka_unit_test(shares_of_two_sites_make_the_whole),
        cmocka_unit_test(damaged_profile_is_refused_or_safe_to_use),
        cmocka_unit_test(hostile_names_stay_text_in_every_format),
        cmocka_unit_test(placement_leaves_collectives_out),
        cmocka_unit_test(advice_follows_the_counters),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
