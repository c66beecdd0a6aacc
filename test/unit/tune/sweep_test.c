#include "tune/sweep.h"

#include "../scratch.h"
#include "tune/results.h"

#include <math.h>
#include <string.h>

static unsigned short seed[3] = {4, 5, 6};

static void start(struct vmi_sweep *sweep)
{
    *sweep = (struct vmi_sweep){0};
    assert_int_equal(vmi_sweep_add_axis(sweep, "eagerlen=4k,16k, 64k", NULL), VMI_OK);
    assert_int_equal(vmi_sweep_add_axis(sweep, "rdmapipeline=1,2", NULL), VMI_OK);
    assert_int_equal(vmi_sweep_add_axis(sweep, "rdmapipeline=4", NULL), VMI_OK);
    vmi_sweep_start(sweep);
}

/* Five runs, with normal noise of about this fraction. */
static void time_runs(struct vmi_setting *setting, double seconds, double noise)
{
    for (setting->runs = 0; setting->runs < 5; setting->runs++) {
        double normal = sqrt(-2 * log(1 - erand48(seed)));
        normal *= cos(2 * M_PI * erand48(seed));
        setting->seconds[setting->runs] = seconds * exp(noise * normal);
    }
}

static void settings_are_the_baseline_and_every_combination(void **state VMI_UNUSED)
{
    struct vmi_sweep sweep;
    start(&sweep);
    assert_int_equal(sweep.setting_count, 10);
    assert_string_equal(vmi_sweep_label(&sweep, 0).text, "baseline");
    assert_string_equal(vmi_sweep_label(&sweep, 2).text, "eagerlen=4k rdmapipeline=2");
    assert_string_equal(vmi_sweep_label(&sweep, 9).text, "eagerlen=64k rdmapipeline=4");
    vmi_sweep_free(&sweep);
}

static void setting_repeats_the_baseline_only_if_all_its_values_do(void **state VMI_UNUSED)
{
    struct vmi_sweep sweep;
    start(&sweep);
    assert_int_equal(vmi_sweep_mark_repeats(&sweep, ""), 10);
    assert_int_equal(vmi_sweep_mark_repeats(&sweep, "x=xxxx"), 10);
    assert_int_equal(vmi_sweep_mark_repeats(&sweep, "x=xxx=\n"), 9);
    vmi_sweep_judge(&sweep);
    assert_string_equal(vmi_sweep_label(&sweep, 6).text, "eagerlen=16k rdmapipeline=4");
    assert_int_equal(sweep.settings[6].verdict, VMI_VERDICT_SAME);
    vmi_sweep_free(&sweep);
}

static void noise_alone_rarely_gives_a_winner(void **state VMI_UNUSED)
{
    int winners = 0;
    for (int trial = 0; trial < 200; trial++) {
        struct vmi_sweep sweep;
        start(&sweep);
        for (size_t i = 0; i < sweep.setting_count; i++)
            time_runs(&sweep.settings[i], 1, 0.2);
        vmi_sweep_judge(&sweep);
        winners += sweep.winner != 0;
        vmi_sweep_free(&sweep);
    }
    assert_in_range(winners, 0, 10);
}

static void real_difference_wins_unless_its_setting_failed(void **state VMI_UNUSED)
{
    struct vmi_sweep sweep;
    start(&sweep);
    const double seconds[] = {1, 1.3, 0.8, 0.7, 0.5, 0.99};
    for (size_t i = 0; i < VMI_COUNT_OF(seconds); i++)
        time_runs(&sweep.settings[i], seconds[i], i == 0 || i == 5 ? 0.0001 : 0.02);
    sweep.settings[4].failure[0] = '!';
    vmi_sweep_judge(&sweep);
    const enum vmi_verdict verdicts[] = {
        VMI_VERDICT_BASELINE, VMI_VERDICT_SLOWER, VMI_VERDICT_FASTER,    VMI_VERDICT_FASTER,
        VMI_VERDICT_FAILED,   VMI_VERDICT_NOISE,  VMI_VERDICT_UNMEASURED};
    for (size_t i = 0; i < VMI_COUNT_OF(verdicts); i++)
        assert_int_equal(sweep.settings[i].verdict, verdicts[i]);
    assert_int_equal(sweep.winner, 3);
    vmi_sweep_free(&sweep);
}

static void written_specfile_gives_the_same_configuration(void **state VMI_UNUSED)
{
    static const char given[] =
        "<specfile><tunable name='tls' value='all'/><tunable name='eagerlen' value='2k'/>"
        "<tunable name='wan-eagerlen' value='4k'/><tunable name='port-range' value='7:9'/>"
        "<link class='site'><device type='verbs' adapter='a&amp;b' gid='0'><rail "
        "port='2'/></device>"
        "<device type='tcp' interface='ib0'/><tunable name='disable-short-rdma' value='yes'/>"
        "</link></specfile>";
    struct vmi_config first, second;
    write_file("mine.xml", given, strlen(given));
    setenv("VMI_SPECFILE", "mine.xml", 1);
    assert_int_equal(vmi_config_load(&first, NULL), VMI_OK);
    FILE *file = fopen("mine.xml", "w");
    vmi_results_specfile(file, &first);
    fclose(file);
    assert_int_equal(vmi_config_load(&second, NULL), VMI_OK);
    char *expected = vmi_config_describe(&first), *actual = vmi_config_describe(&second);
    assert_string_equal(actual, expected);
    assert_memory_equal(second.links[VMI_LINK_SITE].devices, first.links[VMI_LINK_SITE].devices,
                        2 * sizeof(struct vmi_device_config));
    free(expected);
    free(actual);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(settings_are_the_baseline_and_every_combination),
        cmocka_unit_test(setting_repeats_the_baseline_only_if_all_its_values_do),
        cmocka_unit_test(noise_alone_rarely_gives_a_winner),
        cmocka_unit_test(real_difference_wins_unless_its_setting_failed),
        scratch_test(written_specfile_gives_the_same_configuration),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
