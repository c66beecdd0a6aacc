#include "netmod/protocol/table.h"

#include "../unit.h"
#include "util/base.h"
#include "util/config/config.h"

static struct vmi_protocol_table table;

static enum vmi_protocol usual(enum vmi_manner manner, size_t size)
{
    const struct vmi_protocol_row *row = vmi_protocol_row(&table, manner, size);
    return row->is_eager ? row->eager : row->rendezvous;
}

static void each_limit_starts_a_row(void **state VMI_UNUSED)
{
    const struct vmi_limits limits = {4096, .zero_copy_from = 20000, .exposes_from = 30000,
                                      .blocking_exposes_from = 40000};
    vmi_protocol_table_make(&table, &limits, 10000);
    const size_t last_sizes[] = {4096, 10000, 19999, 39999, SIZE_MAX};
    for (enum vmi_protocol protocol = VMI_EAGER; protocol <= VMI_PUT; protocol++) {
        assert_int_equal(usual(VMI_BLOCKING, protocol ? last_sizes[protocol - 1] + 1 : 0),
                         protocol);
        assert_int_equal(usual(VMI_BLOCKING, last_sizes[protocol]), protocol);
    }
    assert_int_equal(usual(VMI_NONBLOCKING, 30000), VMI_PUT);
    assert_int_equal(usual(VMI_SCATTERED, SIZE_MAX), VMI_STREAM);
}

static void small_sizes_have_a_rendezvous_to_fall_back_on(void **state VMI_UNUSED)
{
    vmi_protocol_table_make(&table, &(struct vmi_limits){4096, .exposes_from = 1, .local_piece = 1},
                            100);
    assert_int_equal(vmi_protocol_row(&table, VMI_NONBLOCKING, 0)->rendezvous, VMI_STREAM);
    assert_int_equal(vmi_protocol_row(&table, VMI_NONBLOCKING, 1)->rendezvous, VMI_PUT_AND_GET);
    vmi_protocol_table_make(&table, &(struct vmi_limits){.body_limit = 4096}, 0);
    assert_int_equal(usual(VMI_BLOCKING, 0), VMI_EAGER);
    assert_int_equal(usual(VMI_BLOCKING, 1), VMI_STREAM);
}

static void device_has_its_own_eagerlen_unless_the_user_sets_one(void **state VMI_UNUSED)
{
    const struct vmi_limits limits = {100000, .eagerlen = 30000, .blocking_eagerlen = 50000,
                                      .envelope_ahead_from = 20000};
    vmi_protocol_table_make(&table, &limits, VMI_AUTO_SIZE);
    assert_int_equal(usual(VMI_BLOCKING, 20000), VMI_EAGER);
    assert_int_equal(usual(VMI_BLOCKING, 50000), VMI_EAGER_IN_FRAMES);
    assert_int_equal(usual(VMI_BLOCKING, 50001), VMI_STREAM);
    assert_int_equal(usual(VMI_NONBLOCKING, 30000), VMI_EAGER_IN_FRAMES);
    assert_int_equal(usual(VMI_NONBLOCKING, 30001), VMI_STREAM);
    vmi_protocol_table_make(&table, &limits, 100);
    assert_int_equal(usual(VMI_BLOCKING, 101), VMI_STREAM);
    vmi_protocol_table_make(&table, &(struct vmi_limits){.body_limit = 100000}, VMI_AUTO_SIZE);
    assert_int_equal(usual(VMI_BLOCKING, 16384), VMI_EAGER);
    assert_int_equal(usual(VMI_BLOCKING, 16385), VMI_STREAM);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(each_limit_starts_a_row),
        cmocka_unit_test(small_sizes_have_a_rendezvous_to_fall_back_on),
        cmocka_unit_test(device_has_its_own_eagerlen_unless_the_user_sets_one),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
