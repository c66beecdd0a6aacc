#include "util/config/config.h"

#include "../scratch.h"
#include "util/config/specfile.h"
#include "util/config/tunables.h"

#include <string.h>

static struct vmi_config config;
static struct vmi_error error;

static int start(void **state)
{
    for (size_t i = 0; i < VMI_TUNABLES; i++)
        unsetenv(vmi_tunable_variable(&vmi_tunables[i]).text);
    unsetenv("VMI_SPECFILE_BYTES");
    return enter_scratch(state);
}

static void give_flag(const char *name, const char *value)
{
    assert_int_equal(vmi_tunable_export(vmi_tunable_find(name, NULL), value, &error), VMI_OK);
}

static vmi_status load_bytes(const void *bytes, size_t size)
{
    write_file("mine.xml", bytes, size);
    give_flag("specfile", "mine.xml");
    return vmi_config_load(&config, &error);
}

static void load_text(const char *text)
{
    if (load_bytes(text, strlen(text)) != VMI_OK)
        fail_msg("%s", error.text);
}

static void assert_setting(const char *name, const char *value)
{
    assert_string_equal(vmi_tunable_summary(vmi_tunable_find(name, NULL), &config).text, value);
}

static void defaults_need_no_file(void **state VMI_UNUSED)
{
    assert_int_equal(vmi_config_load(&config, &error), VMI_OK);
    assert_setting("eagerlen", "auto/auto/1M");
    assert_setting("rdmapipeline", "4/16/256");
    assert_int_equal(config.links[VMI_LINK_SITE].device_count, 4);
    assert_int_equal(config.eagerunexcount, 1024);
    assert_int_equal(config.link_timeout, 60);
    assert_false(config.progress_thread);
}

static void every_tunable_reads_back_its_own_text(void **state VMI_UNUSED)
{
    struct vmi_config defaults;
    vmi_tunables_reset(&defaults);
    vmi_tunables_reset(&config);
    for (const struct vmi_tunable *row = vmi_tunables; row < vmi_tunables + VMI_TUNABLES; row++) {
        struct vmi_tunable_text value = vmi_tunable_text(row, &defaults, VMI_LINK_SITE);
        assert_int_equal(vmi_tunable_assign(row, value.text, VMI_ALL_CLASSES, &config, &error),
                         VMI_OK);
        assert_string_equal(vmi_tunable_text(row, &config, VMI_LINK_HOST).text, value.text);
    }
}

static void flags_reach_their_fields(void **state VMI_UNUSED)
{
    give_flag("disable-rdma-short", NULL);
    give_flag("tls", "OFF");
    give_flag("progress", "thread");
    give_flag("port-range", "5000:5010");
    give_flag("iface", "fd00::/8");
    give_flag("verbose", "3");
    assert_string_equal(getenv("VMI_DISABLE_SHORT_RDMA"), "1");
    assert_int_equal(vmi_config_load(&config, &error), VMI_OK);
    assert_true(config.links[VMI_LINK_HOST].disable_short_rdma && config.progress_thread);
    assert_int_equal(config.tls, VMI_TLS_OFF);
    assert_int_equal(config.port_high - config.port_low, 10);
    assert_string_equal(config.iface, "fd00::/8");
    assert_int_equal(config.verbosity, 3);
}

static void bad_value_names_the_flag_or_the_variable(void **state VMI_UNUSED)
{
    const char *const bad[][2] = {{"eagerlen", "65M"},     {"short-rdma-credits", "0"},
                                  {"rdmachunk", "4095"},   {"rdmapipeline", "4097"},
                                  {"tls", "wan all"},      {"port-range", "9:8"},
                                  {"iface", "10.0.0/33"},  {"stats", "maybe"},
                                  {"wan-streams", "many"}, {"port-range", "80"}};
    for (size_t i = 0; i < VMI_COUNT_OF(bad); i++) {
        const struct vmi_tunable *row = vmi_tunable_find(bad[i][0], NULL);
        struct vmi_tunable_text variable = vmi_tunable_variable(row);
        assert_int_equal(vmi_tunable_export(row, bad[i][1], &error), VMI_INVALID);
        assert_non_null(strstr(error.text, bad[i][0]));
        setenv(variable.text, bad[i][1], 1);
        assert_int_equal(vmi_config_load(&config, &error), VMI_INVALID);
        assert_non_null(strstr(error.text, variable.text));
        unsetenv(variable.text);
    }
}

static void environment_beats_link_which_beats_top_level(void **state VMI_UNUSED)
{
    const char *text = "<specfile><link class='site'><tunable name='rdmachunk' value='8k'/></link>"
                       "<tunable name='rdmachunk' value='64k'/></specfile>";
    load_text(text);
    assert_setting("rdmachunk", "64K/8K/64K");
    give_flag("rdmachunk", "1M");
    load_text(text);
    assert_setting("rdmachunk", "1M");
}

static void eagerlen_between_sites_is_the_larger_one(void **state VMI_UNUSED)
{
    const char *text = "<specfile><link class='wan'><tunable name='eagerlen' value='64k'/></link>"
                       "</specfile>";
    load_text(text);
    assert_setting("eagerlen", "auto/auto/64K");
    give_flag("eagerlen", "0");
    load_text(text);
    assert_setting("eagerlen", "0/0/64K");
    give_flag("eagerlen", "2M");
    load_text(text);
    assert_setting("eagerlen", "2M");
}

static void named_specfiles_choose_their_devices(void **state VMI_UNUSED)
{
    const char *const rows[][3] = {{"auto", "shm", "ofi"},
                                   {"TCP", "shm", "tcp"},
                                   {"mst", "shm", "verbs"},
                                   {"InfiniBand", "shm", "verbs"},
                                   {"myrinet", "shm", "ucx"},
                                   {"ucx", "shm", "ucx"},
                                   {"xsite-mst-tcp", "shm", "verbs"},
                                   {"xsite-myrinet-tcp", "shm", "ucx"},
                                   {"tcp-only", "tcp", "tcp"},
                                   {"verbs-only", "verbs", "verbs"},
                                   {"ucx-only", "ucx", "ucx"},
                                   {"ofi", "shm", "ofi"},
                                   {"ofi-only", "ofi", "ofi"}};
    assert_null(vmi_named_specfiles[VMI_COUNT_OF(rows)].name);
    for (size_t i = 0; i < VMI_COUNT_OF(rows); i++) {
        give_flag("specfile", rows[i][0]);
        assert_int_equal(vmi_config_load(&config, &error), VMI_OK);
        for (size_t link = VMI_LINK_HOST; link <= VMI_LINK_SITE; link++)
            assert_string_equal(vmi_device_kind_name(config.links[link].devices[0].kind),
                                rows[i][1 + link]);
        assert_int_equal(config.links[VMI_LINK_WAN].devices[0].kind, VMI_DEVICE_TCP);
    }
    give_flag("specfile", "mirinet");
    assert_int_equal(vmi_config_load(&config, &error), VMI_NOT_FOUND);
    assert_non_null(strstr(error.text, "the nearest is myrinet"));
}

static void devices_keep_their_order_and_rails(void **state VMI_UNUSED)
{
    load_text("<specfile><link class='site'><device type='verbs' adapter='mlx5_0' gid='3' "
              "traffic-class='160' service-level='5'>"
              "<rail adapter='mlx5_1' port='2'/></device><device type='tcp' interface='ib0'/>"
              "</link></specfile>");
    const struct vmi_link_config *link = &config.links[VMI_LINK_SITE];
    const struct vmi_rail_config *rails = link->devices[0].rails;
    assert_int_equal(link->device_count, 2);
    assert_int_equal(link->devices[0].rail_count, 2);
    assert_true(rails[0].gid == 3 && rails[0].port == -1 && rails[1].port == 2);
    assert_string_equal(rails[1].adapter, "mlx5_1");
    assert_true(link->devices[0].has_traffic_class && link->devices[0].traffic_class == 160 &&
                link->devices[0].service_level == 5);
    assert_string_equal(link->devices[1].interface, "ib0");
    assert_int_equal(config.links[VMI_LINK_HOST].devices[0].kind, VMI_DEVICE_SHM);
}

static void error_names_file_line_and_cause(void **state VMI_UNUSED)
{
    const char *const cases[][2] = {
        {"<tunable name='eagrlen' value='1'/>", "the nearest is eagerlen"},
        {"<tunable name='eagerlen' value='big'/>", "\"big\" is not a size"},
        {"<tunable name='eagerlen'/>", "needs a name and a value"},
        {"<tunable name='tls' value='all'/><tunable name='tls' value='all'/>", "set twice"},
        {"<tunable name='specfile' value='tcp'/>", "cannot name another"},
        {"<link class='lan'/>", "host site wan"},
        {"<link/>", "class is missing"},
        {"<link class='wan'/><link class='wan'/>", "a second <link>"},
        {"<link class='host' speed='1'/>", "no attribute \"speed\""},
        {"<link class='host'><tunable name='tls' value='all'/></link>", "whole job"},
        {"<link class='site'><device type='shm'/></link>", "one host"},
        {"<link class='wan'><device type='ucx'/></link>", "only tcp"},
        {"<link class='site'><device type='tcp' port='1'/></link>", "has no rail"},
        {"<link class='site'><device type='verbs' mtu='1500'/></link>", "mtu 1500"},
        {"<link class='site'><device type='verbs' service-level='16'/></link>", "service-level: "},
        {"<link class='site'><device type='tcp' traffic-class='0'/></link>", "only a verbs or ucx"},
        {"<link class='site'><device type='verbs'><rail/><rail/><rail/><rail/><rail/>", "at most"},
        {"<device type='tcp'/>", "cannot stand inside <specfile>"},
        {"<link class='host'><device type='ucx' transports='sm'/></link>"
         "<link class='site'><device type='ucx'/></link>",
         "the same settings"},
        {"<link class='site'><device type='ofi' gid='1'/></link>", "no port, gid or mtu"},
        {"<link class='site'><device type='ucx' provider='efa'/></link>", "only an ofi device"},
        {"16k", "stray text"},
        {"<link class=host/>", "not well-formed"},
    };
    for (size_t i = 0; i < VMI_COUNT_OF(cases); i++) {
        char *text = vmi_text_format("<specfile>\r\n\r\n%s\r\n</specfile>", cases[i][0]);
        assert_int_equal(load_bytes(text, strlen(text)), VMI_INVALID);
        free(text);
        if (strstr(error.text, "mine.xml:3: ") != error.text || !strstr(error.text, cases[i][1]))
            fail_msg("%s gave: %s", cases[i][0], error.text);
    }
}

static const char edited[] = "<?xml version='1.0' encoding='UTF-8'?>\r\n<!-- caf\xe9 -->\r\n"
                             "<SpecFile><Tunable Name='RDMAChunk' VALUE='32 KB'/></SpecFile>\r\n";

static size_t widen(bool big_endian, bool marked, uint8_t bytes[2 * sizeof edited])
{
    size_t size = 0;
    for (size_t i = !marked; i < sizeof edited; i++, size += 2) {
        unsigned letter = i ? (unsigned char) edited[i - 1] : 0xfeff;
        bytes[size + big_endian] = (uint8_t) letter;
        bytes[size + !big_endian] = (uint8_t) (letter >> 8);
    }
    return size;
}

static void file_is_read_as_editors_save_it(void **state VMI_UNUSED)
{
    load_text(edited);
    assert_setting("rdmachunk", "32K");
    load_text("\xef\xbb\xbf<specfile><tunable name='short_rdma_credits' value='7'/></specfile>");
    assert_setting("short-rdma-credits", "7");
    for (unsigned form = 0; form < 4; form++) {
        uint8_t bytes[2 * sizeof edited];
        assert_int_equal(load_bytes(bytes, widen(form & 1, form & 2, bytes)), VMI_OK);
        assert_setting("rdmachunk", "32K");
    }
}

static void carried_file_serves_a_host_that_lacks_it(void **state VMI_UNUSED)
{
    uint8_t bytes[2 * sizeof edited];
    assert_int_equal(load_bytes(bytes, widen(false, true, bytes)), VMI_OK);
    assert_int_equal(vmi_config_load_and_carry(&config, &error), VMI_OK);
    assert_int_equal(remove("mine.xml"), 0);
    assert_int_equal(vmi_config_load(&config, &error), VMI_OK);
    assert_setting("rdmachunk", "32K");
    give_flag("specfile", "other.xml");
    assert_int_equal(vmi_config_load(&config, &error), VMI_NOT_FOUND);
}

#define config_test(test) cmocka_unit_test_setup_teardown(test, start, leave_scratch)

int main(void)
{
    const struct CMUnitTest tests[] = {
        config_test(defaults_need_no_file),
        config_test(every_tunable_reads_back_its_own_text),
        config_test(flags_reach_their_fields),
        config_test(bad_value_names_the_flag_or_the_variable),
        config_test(environment_beats_link_which_beats_top_level),
        config_test(eagerlen_between_sites_is_the_larger_one),
        config_test(named_specfiles_choose_their_devices),
        config_test(devices_keep_their_order_and_rails),
        config_test(error_names_file_line_and_cause),
        config_test(file_is_read_as_editors_save_it),
        config_test(carried_file_serves_a_host_that_lacks_it),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
