#include "../unit.h"
#include "net/socket.h"
#include "util/base.h"

#include <string.h>
#include <unistd.h>

static void endpoints_are_read_in_every_usual_form(VMI_UNUSED void **state)
{
    const char *const cases[][2] = {
        {"crm", "crm:7777"},    {"crm.example:80", "crm.example:80"},
        {":0", ":0"},           {"10.0.0.1:65535", "10.0.0.1:65535"},
        {"::1", "[::1]:7777"},  {"[fd00::1]", "[fd00::1]:7777"},
        {"[::1]:5", "[::1]:5"}, {"fe80::1%eth0", "[fe80::1%eth0]:7777"},
    };
    for (size_t i = 0; i < VMI_COUNT_OF(cases); i++) {
        struct vmi_host_port host_port;
        assert_int_equal(vmi_host_port_parse(cases[i][0], 7777, &host_port, NULL), VMI_OK);
        assert_string_equal(vmi_host_port_text(&host_port).text, cases[i][1]);
    }
}

static void malformed_endpoints_are_refused(VMI_UNUSED void **state)
{
    char too_long[VMI_HOST_NAME_SIZE + 1] = "";
    memset(too_long, 'a', VMI_HOST_NAME_SIZE);
    const char *const cases[] = {"",     "a:",     "a:65536", "a:-1",       "a: 1",  "a:1x",
                                 "[::1", "[::1]5", "a b",     "tcp://a:80", too_long};
    for (size_t i = 0; i < VMI_COUNT_OF(cases); i++) {
        struct vmi_host_port host_port;
        assert_int_equal(vmi_host_port_parse(cases[i], 1, &host_port, NULL), VMI_INVALID);
    }
}

static struct vmi_ip_addresses list_of(const char *first, const char *second)
{
    struct vmi_ip_addresses list;
    struct vmi_ip_addresses more;
    struct vmi_host_port host_port;
    assert_int_equal(vmi_host_port_parse(first, 0, &host_port, NULL), VMI_OK);
    assert_int_equal(vmi_host_port_resolve(&host_port, &list, NULL), VMI_OK);
    assert_int_equal(vmi_host_port_parse(second, 0, &host_port, NULL), VMI_OK);
    assert_int_equal(vmi_host_port_resolve(&host_port, &more, NULL), VMI_OK);
    vmi_ip_addresses_add(&list, &more.items[0]);
    return list;
}

static void addresses_survive_the_wire_and_a_cut_is_noticed(VMI_UNUSED void **state)
{
    struct vmi_ip_addresses list = list_of("192.0.2.1:80", "[2001:db8::7]:443");
    struct vmi_writer writer = {0};
    vmi_ip_addresses_write(&writer, &list);
    for (size_t size = 0; size <= writer.size; size++) {
        struct vmi_reader reader = vmi_reader_of(writer.bytes, size);
        vmi_ip_addresses_read(&reader, &list);
        assert_int_equal(reader.failed, size < writer.size);
    }
    assert_string_equal(vmi_ip_address_text(&list.items[0]).text, "192.0.2.1:80");
    assert_string_equal(vmi_ip_address_text(&list.items[1]).text, "[2001:db8::7]:443");
    vmi_writer_free(&writer);
}

static void an_address_that_this_host_has_too_is_dropped(VMI_UNUSED void **state)
{
    struct vmi_ip_addresses own;
    assert_int_equal(vmi_host_addresses(NULL, &own, NULL), VMI_OK);
    struct vmi_ip_addresses list =
        list_of(vmi_ip_address_text(&own.items[0]).text, "[2001:db8::7]:1");
    vmi_ip_addresses_drop_own(&list);
    assert_int_equal(list.count, 1);
    assert_string_equal(vmi_ip_address_text(&list.items[0]).text, "[2001:db8::7]:1");
    list = own;
    vmi_ip_addresses_drop_own(&list);
    assert_int_equal(list.count, own.count);
}

static void iface_takes_a_name_or_a_block(VMI_UNUSED void **state)
{
    const char *const loopback[] = {"lo", "127.0.0.0/8", "126.0.0.0/7", "127.0.0.1"};
    struct vmi_ip_addresses list;
    for (size_t i = 0; i < VMI_COUNT_OF(loopback); i++) {
        assert_int_equal(vmi_host_addresses(loopback[i], &list, NULL), VMI_OK);
        assert_true(vmi_ip_address_is_loopback(&list.items[0]));
    }
    assert_int_equal(vmi_host_addresses("127.128.0.0/9", &list, NULL), VMI_NOT_FOUND);
    assert_int_equal(vmi_host_addresses("nosuch0", &list, NULL), VMI_NOT_FOUND);
    assert_int_equal(vmi_host_addresses("127.0.0.0/33", &list, NULL), VMI_INVALID);
    assert_int_equal(vmi_host_addresses("lo/8", &list, NULL), VMI_INVALID);
}

static void a_listener_never_shares_a_port(VMI_UNUSED void **state)
{
    struct vmi_listen_rules rules = {.loopback_only = true};
    struct vmi_listener first;
    struct vmi_listener second;
    struct vmi_error error;
    assert_int_equal(vmi_socket_listen(&rules, &first, &error), VMI_OK);
    rules.port_low = rules.port_high = vmi_ip_address_port(&first.addresses.items[0]);
    assert_int_equal(vmi_socket_listen(&rules, &second, &error), VMI_BUSY);
    assert_non_null(strstr(error.text, "in use"));
    rules.port_high = UINT16_MAX;
    assert_int_equal(vmi_socket_listen(&rules, &second, &error), VMI_OK);
    assert_true(vmi_ip_address_port(&second.addresses.items[0]) > rules.port_low);
    close(first.descriptor);
    close(second.descriptor);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(endpoints_are_read_in_every_usual_form),
        cmocka_unit_test(malformed_endpoints_are_refused),
        cmocka_unit_test(addresses_survive_the_wire_and_a_cut_is_noticed),
        cmocka_unit_test(an_address_that_this_host_has_too_is_dropped),
        cmocka_unit_test(iface_takes_a_name_or_a_block),
        cmocka_unit_test(a_listener_never_shares_a_port),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
