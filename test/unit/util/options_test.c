#include "util/options.h"

#include "../unit.h"
#include "util/base.h"

#include <string.h>

static const struct vmi_option options[] = {
    {"np n", "N", "Ranks", 1},
    {"env", "NAME VALUE", "A variable", 2},
    {"stats", "", "Statistics", 3},
};
static const struct vmi_command command = {"tool", "", "", options, VMI_COUNT_OF(options)};

static void every_spelling_of_an_option_gives_its_values(void **state VMI_UNUSED)
{
    char *argv[] = {"tool", "-np", "4", "--n=5", "--env=A", "-b", "-stats", "./app", "-np"};
    const struct {
        int id;
        const char *first, *second;
    } expected[] = {{1, "4", NULL}, {1, "5", NULL}, {2, "A", "-b"}, {3, NULL, NULL}};
    struct vmi_option_match match;
    int index = 1;
    for (size_t i = 0; i < VMI_COUNT_OF(expected); i++) {
        assert_true(vmi_options_next(&command, VMI_COUNT_OF(argv), argv, &index, &match));
        assert_int_equal(match.option->id, expected[i].id);
        if (expected[i].first)
            assert_string_equal(match.values[0], expected[i].first);
        if (expected[i].second)
            assert_string_equal(match.values[1], expected[i].second);
    }
    assert_false(vmi_options_next(&command, VMI_COUNT_OF(argv), argv, &index, &match));
    assert_string_equal(argv[index], "./app");
}

static void two_dashes_end_the_options(void **state VMI_UNUSED)
{
    char *argv[] = {"tool", "--", "-np"};
    struct vmi_option_match match;
    int index = 1;
    assert_false(vmi_options_next(&command, VMI_COUNT_OF(argv), argv, &index, &match));
    assert_int_equal(index, 2);
}

static void every_spelling_of_a_size_is_a_power_of_two(void **state VMI_UNUSED)
{
    const char *const spellings[] = {"16384", "16k",    "16K",    "16KB",   "16kb",
                                     "16KiB", "16 KiB", "16384B", " 16k\r", "016k"};
    for (size_t i = 0; i < VMI_COUNT_OF(spellings); i++) {
        uint64_t bytes = 0;
        assert_int_equal(vmi_parse_size(spellings[i], 0, UINT64_MAX, &bytes, NULL), VMI_OK);
        assert_int_equal(bytes, 16384);
    }
}

static void bad_size_is_refused_with_the_range(void **state VMI_UNUSED)
{
    const char *const bad[] = {"",     "k",   "-1", "16q",          "16kk",
                               "1.5M", "0x8", "3k", "17179869184G", "18446744073709555712",
                               "2M"};
    for (size_t i = 0; i < VMI_COUNT_OF(bad); i++) {
        struct vmi_error error;
        uint64_t bytes = 0;
        assert_int_equal(vmi_parse_size(bad[i], 4096, VMI_MIB, &bytes, &error), VMI_INVALID);
        assert_non_null(strstr(error.text, "from 4K to 1M"));
    }
}

static void printed_size_reads_back(void **state VMI_UNUSED)
{
    const uint64_t sizes[] = {0, 1, 1024, 1025, 3 * VMI_MIB, UINT64_C(1) << 62, UINT64_MAX};
    for (size_t i = 0; i < VMI_COUNT_OF(sizes); i++) {
        uint64_t bytes = 7;
        assert_int_equal(vmi_parse_size(vmi_size_text(sizes[i]).text, 0, UINT64_MAX, &bytes, NULL),
                         VMI_OK);
        assert_int_equal(bytes, sizes[i]);
    }
}

static void nearest_name_mends_slips_and_abbreviations(void **state VMI_UNUSED)
{
    const char *const pairs[][2] = {
        {"eagrlen", "eagerlen"}, {"short-rdma", "short-rdma-credits"}, {"RDMA_CHUNK", "rdmachunk"}};
    for (size_t i = 0; i < VMI_COUNT_OF(pairs); i++) {
        struct vmi_nearest nearest = {0};
        vmi_nearest_consider(&nearest, pairs[i][0], "np port-range eagerlen");
        vmi_nearest_consider(&nearest, pairs[i][0], "short-rdma-credits rdmachunk");
        assert_string_equal(nearest.name, pairs[i][1]);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_spelling_of_an_option_gives_its_values),
        cmocka_unit_test(two_dashes_end_the_options),
        cmocka_unit_test(every_spelling_of_a_size_is_a_power_of_two),
        cmocka_unit_test(bad_size_is_refused_with_the_range),
        cmocka_unit_test(printed_size_reads_back),
        cmocka_unit_test(nearest_name_mends_slips_and_abbreviations),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
