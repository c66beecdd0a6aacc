#include "../scratch.h"
#include "launch/batch.h"

#include <string.h>

/* Frees the hosts. expected is "name:slots name:slots ...". */
static void assert_hosts(struct vmi_hosts *hosts, const char *expected)
{
    char text[512] = "";
    for (size_t i = 0, used = 0; i < hosts->count; i++, used = strlen(text))
        snprintf(text + used, sizeof text - used, "%s%s:%u", i ? " " : "", hosts->entries[i].name,
                 hosts->entries[i].slots);
    assert_string_equal(text, expected);
    vmi_hosts_free(hosts);
}

static void assert_file_reads(const char *bytes, size_t size)
{
    struct vmi_hosts hosts = {0};
    struct vmi_error error;
    write_file("hosts", bytes, size);
    assert_int_equal(vmi_hosts_load(&hosts, "hosts", &error), VMI_OK);
    assert_hosts(&hosts, "a:2 b:1");
}

static void files_read_alike_however_they_were_saved(void **state VMI_UNUSED)
{
    static const char *const files[] = {
        "a:2\nb\n",
        "a slots=2\nb",
        "\xEF\xBB\xBF# ours\r\n\r\nA\tSLOTS = 2  # big\r\n  B \r\n",
        "a : 2\rb\r",
        "a 2\nb max_slots=1\n",
        "a slots=2 max-slots=8,b\n",
        "a\xC2\xA0slots=2\nb\n",
    };
    for (size_t i = 0; i < VMI_COUNT_OF(files); i++)
        assert_file_reads(files[i], strlen(files[i]));
    static const char utf16[] = "\xFF\xFE"
                                "a\0:\0002\0\r\0\n\0b";
    assert_file_reads(utf16, sizeof utf16);
}

static void bad_file_is_refused_with_its_line(void **state VMI_UNUSED)
{
    static const char *const cases[][2] = {
        {"a\r\nb:0\r\n", "hosts:2: bad number of slots"},
        {"a\n\nb cores=2\n", "hosts:3: unknown setting \"cores=2\""},
        {"-oProxyCommand\n", "hosts:1: \"-oProxyCommand\" is not a host name"},
        {"a;reboot\n", "hosts:1: \"a;reboot\" is not a host name"},
        {"# none\n", "hosts names no host"},
    };
    for (size_t i = 0; i < VMI_COUNT_OF(cases); i++) {
        struct vmi_hosts hosts = {0};
        struct vmi_error error;
        write_file("hosts", cases[i][0], strlen(cases[i][0]));
        assert_int_equal(vmi_hosts_load(&hosts, "hosts", &error), VMI_INVALID);
        assert_memory_equal(error.text, cases[i][1], strlen(cases[i][1]));
        vmi_hosts_free(&hosts);
    }
}

static void lists_take_users_and_addresses(void **state VMI_UNUSED)
{
    struct vmi_hosts hosts = {0};
    struct vmi_error error;
    assert_int_equal(vmi_hosts_parse(&hosts, "Ann@Big:3,10.0.0.1:2,fd00::1,[fd00::2]:4", &error),
                     VMI_OK);
    assert_hosts(&hosts, "Ann@big:3 10.0.0.1:2 fd00::1:1 fd00::2:4");
}

static void slurm_ranges_and_counts_are_expanded(void **state VMI_UNUSED)
{
    struct vmi_hosts hosts = {0};
    struct vmi_error error;
    assert_int_equal(
        vmi_hosts_parse_slurm(&hosts, "n[08-10,7],r[1-2]x[3],m", "2(x4),1,3(x2)", &error), VMI_OK);
    assert_hosts(&hosts, "n08:2 n09:2 n10:2 n7:2 r1x3:1 r2x3:3 m:3");
    static const char *const malformed[] = {"n[", "n[]", "n[3-1]", "n[a]", "a,,b"};
    for (size_t i = 0; i < VMI_COUNT_OF(malformed); i++) {
        assert_int_equal(vmi_hosts_parse_slurm(&hosts, malformed[i], NULL, &error), VMI_INVALID);
        vmi_hosts_free(&hosts);
    }
}

static void ranks_fill_the_slots_and_start_again(void **state VMI_UNUSED)
{
    struct vmi_hosts hosts = {0};
    struct vmi_error error;
    assert_int_equal(vmi_hosts_parse(&hosts, "a:2,b,a", &error), VMI_OK);
    assert_int_equal(vmi_hosts_slots(&hosts), 4);
    for (const char *expected = "aabaaab"; *expected; expected++)
        assert_int_equal(*vmi_hosts_take(&hosts), *expected);
    vmi_hosts_set_slots(&hosts, 3);
    assert_hosts(&hosts, "a:3 b:3");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        scratch_test(files_read_alike_however_they_were_saved),
        scratch_test(bad_file_is_refused_with_its_line),
        cmocka_unit_test(lists_take_users_and_addresses),
        cmocka_unit_test(slurm_ranges_and_counts_are_expanded),
        cmocka_unit_test(ranks_fill_the_slots_and_start_again),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
