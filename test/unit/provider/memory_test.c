/* RMA and atomics through the provider. Node 0 reaches into node 1, whose memory is `in`. */
#include "rig.h"

#include <complex.h>
#include <string.h>

#define ORIGIN (&nodes[0])
#define TARGET (&nodes[1])
#define BOTH_RIGHTS (FI_REMOTE_READ | FI_REMOTE_WRITE)

enum { KEY = 77, BASIC_MODE = 1 };

static const size_t sizes[] = {1, 8, 4000, 16384, 16385, RIG_LARGEST - 1};
static uint8_t fetched[RIG_LARGEST];
static char done;

static struct fid_mr *expose(size_t size, uint64_t rights, uint64_t key)
{
    struct fid_mr *region;
    OK(fi_mr_reg(TARGET->domain, in, size, rights, 0, key, 0, &region, NULL));
    return region;
}

static void expect_write(size_t size, uint64_t address, uint64_t key, int error)
{
    OK(fi_write(ORIGIN->endpoint, out, size, NULL, 1, address, key, &done));
    assert_int_equal(rig_expect(ORIGIN, &done, error).entry.flags, FI_RMA | FI_WRITE);
}

static void expect_read(size_t size, uint64_t address, uint64_t key, int error)
{
    OK(fi_read(ORIGIN->endpoint, fetched, size, NULL, 1, address, key, &done));
    assert_int_equal(rig_expect(ORIGIN, &done, error).entry.flags, FI_RMA | FI_READ);
}

static void expect_fetch(enum fi_op op, uint64_t address, uint64_t key, int error)
{
    OK(fi_fetch_atomic(ORIGIN->endpoint, out, 1, NULL, fetched, NULL, 1, address, key, FI_UINT64,
                       op, &done));
    rig_expect(ORIGIN, &done, error);
}

static bool is_untouched(size_t from)
{
    return in[from] == 0 && memcmp(in + from, in + from + 1, RIG_LARGEST - from - 1) == 0;
}

static void what_is_written_is_read_back(void **state VMI_UNUSED)
{
    struct fid_mr *region = expose(RIG_LARGEST, BOTH_RIGHTS, KEY);
    for (size_t i = 0; i < VMI_COUNT_OF(sizes); i++) {
        expect_write(sizes[i], 1, KEY, 0);
        assert_int_equal(memcmp(in + 1, out, sizes[i]), 0);
        memset(fetched, 0, sizes[i]);
        expect_read(sizes[i], 1, KEY, 0);
        assert_int_equal(memcmp(fetched, out, sizes[i]), 0);
    }
    assert_int_equal(fi_cntr_read(ORIGIN->counter), 2 * VMI_COUNT_OF(sizes));
    rig_expect_nothing(TARGET);
    OK(fi_close(&region->fid));
}

static void a_wrong_key_range_or_right_touches_nothing(void **state VMI_UNUSED)
{
    enum { SIZE = 1 << 20, READABLE = 1, WRITABLE, LOCAL };
    struct fid_mr *regions[] = {
        expose(SIZE, BOTH_RIGHTS, KEY), expose(SIZE, FI_REMOTE_READ, READABLE),
        expose(SIZE, FI_REMOTE_WRITE, WRITABLE), expose(SIZE, FI_READ | FI_WRITE, LOCAL)};
    for (size_t size = 8; size <= SIZE; size *= 1 << 17) {
        expect_write(size, 0, KEY + 1, FI_EKEYREJECTED);
        expect_write(size, 0, LOCAL, FI_EKEYREJECTED);
        expect_write(size, SIZE - size + 1, KEY, FI_EFAULT);
        expect_write(size, -size, KEY, FI_EFAULT);
        expect_write(size, 0, READABLE, FI_EACCES);
        memset(fetched, 1, size);
        expect_read(size, 0, KEY + 1, FI_EKEYREJECTED);
        expect_read(size, SIZE - size + 1, KEY, FI_EFAULT);
        expect_read(size, 0, WRITABLE, FI_EACCES);
        assert_int_equal(fetched[0] & fetched[size - 1], 1);
    }
    expect_fetch(FI_SUM, 0, KEY + 1, FI_EKEYREJECTED);
    expect_fetch(FI_SUM, SIZE - 7, KEY, FI_EFAULT);
    expect_fetch(FI_SUM, 0, READABLE, FI_EACCES);
    expect_fetch(FI_SUM, 0, WRITABLE, FI_EACCES);
    expect_fetch(FI_ATOMIC_READ, SIZE - 8, READABLE, 0);
    const struct fi_rma_iov second_is_bad[] = {{0, 8, KEY}, {SIZE, 8, KEY}};
    const struct fi_msg_rma message = {
        &(struct iovec){out, 16}, NULL, 1, 1, second_is_bad, 2, &done, 0};
    OK(fi_writemsg(ORIGIN->endpoint, &message, 0));
    rig_expect(ORIGIN, &done, FI_EFAULT);
    OK(fi_inject_write(ORIGIN->endpoint, out, 8, 1, 0, READABLE));
    rig_expect(ORIGIN, NULL, FI_EACCES);
    assert_true(is_untouched(0));
    assert_int_equal(fi_cntr_readerr(ORIGIN->counter), 22);
    for (size_t i = 0; i < VMI_COUNT_OF(regions); i++)
        OK(fi_close(&regions[i]->fid));
    expect_write(8, 0, KEY, FI_EKEYREJECTED);
}

static void an_endpoint_without_the_capability_is_not_written_to(void **state VMI_UNUSED)
{
    rig_open_pair((struct wishes){0}, (struct wishes){.capabilities = FI_RMA | FI_REMOTE_READ});
    struct fid_mr *region = expose(8, BOTH_RIGHTS, KEY);
    expect_write(8, 0, KEY, FI_EACCES);
    expect_fetch(FI_ATOMIC_READ, 0, KEY, FI_EACCES);
    expect_read(8, 0, KEY, 0);
    OK(fi_close(&region->fid));
}

static void receive_attributes_withhold_a_right(void **state VMI_UNUSED)
{
    rig_open_pair((struct wishes){0},
                  (struct wishes){FI_RMA, .receive_capabilities = FI_RMA | FI_REMOTE_READ});
    assert_false(TARGET->info->rx_attr->caps & FI_REMOTE_WRITE);
    struct fid_mr *region = expose(8, BOTH_RIGHTS, KEY);
    expect_write(8, 0, KEY, FI_EACCES);
    expect_read(8, 0, KEY, 0);
    OK(fi_close(&region->fid));
}

static void reads_push_back_before_their_answers_fill_the_target(void **state VMI_UNUSED)
{
    enum { SIZE = 16384, TOO_MANY = 1000 };
    struct fid_mr *region = expose(SIZE, BOTH_RIGHTS, KEY);
    ssize_t result = 0;
    int taken = -1;
    for (; result == 0 && taken < TOO_MANY; taken++)
        result = fi_read(ORIGIN->endpoint, fetched, SIZE, NULL, 1, 0, KEY, &done);
    for (; taken > 0; taken--)
        rig_expect(ORIGIN, &done, 0);
    expect_read(SIZE, 0, KEY, 0);
    OK(fi_close(&region->fid));
    assert_int_equal(result, -FI_EAGAIN);
}

static void a_key_names_one_region(void **state VMI_UNUSED)
{
    struct fid_mr *region = expose(8, BOTH_RIGHTS, KEY), *second;
    assert_int_equal(fi_mr_reg(TARGET->domain, out, 8, BOTH_RIGHTS, 0, KEY, 0, &second, NULL),
                     -FI_ENOKEY);
    assert_int_equal(fi_close(&TARGET->domain->fid), -FI_EBUSY);
    OK(fi_close(&region->fid));
}

static void the_basic_mode_has_our_keys_and_virtual_addresses(void **state VMI_UNUSED)
{
    const struct wishes basic = {.mr_mode = BASIC_MODE};
    rig_open_pair(basic, basic);
    assert_int_equal(TARGET->info->domain_attr->mr_mode, BASIC_MODE);
    struct fid_mr *region = expose(16, BOTH_RIGHTS, KEY), *second = expose(16, BOTH_RIGHTS, KEY);
    uint64_t key = fi_mr_key(region);
    assert_true(key != fi_mr_key(second));
    expect_write(8, 8, key, FI_EFAULT);
    expect_write(8, (uintptr_t) in - 1, key, FI_EFAULT);
    expect_write(8, (uintptr_t) in + 8, key, 0);
    assert_int_equal(memcmp(in + 8, out, 8), 0);
    OK(fi_close(&region->fid) | fi_close(&second->fid));
}

static void a_region_that_closes_in_mid_write_is_touched_no_more(void **state VMI_UNUSED)
{
    /* More than a link can hold, so the last is never whole by then. */
    enum { WRITES = 32 };
    struct fid_mr *region = expose(RIG_LARGEST, BOTH_RIGHTS, KEY);
    for (int i = 0; i < WRITES; i++)
        OK(fi_write(ORIGIN->endpoint, out, RIG_LARGEST, NULL, 1, 0, KEY, &done));
    while (in[0] == 0)
        rig_step();
    OK(fi_close(&region->fid));
    memset(in, 0, sizeof in);
    for (int i = 1; i < WRITES; i++)
        rig_next(ORIGIN->queue);
    rig_expect(ORIGIN, &done, FI_EKEYREJECTED);
    assert_true(is_untouched(0));
}

static void a_region_that_closes_in_mid_read_gives_no_more_away(void **state VMI_UNUSED)
{
    enum { READS = 32, SECRET = 0xff };
    struct fid_mr *region = expose(RIG_LARGEST, BOTH_RIGHTS, KEY);
    memcpy(in, out, sizeof in);
    memset(fetched, 0, sizeof fetched);
    for (int i = 0; i < READS; i++)
        OK(fi_read(ORIGIN->endpoint, fetched, RIG_LARGEST, NULL, 1, 0, KEY, &done));
    while (fetched[0] == 0)
        rig_step();
    OK(fi_close(&region->fid));
    memset(in, SECRET, sizeof in);
    for (int i = 1; i < READS; i++)
        rig_next(ORIGIN->queue);
    rig_expect(ORIGIN, &done, FI_EKEYREJECTED);
    assert_null(memchr(fetched, SECRET, sizeof fetched));
}

static void a_write_fills_several_ranges_and_brings_its_data(void **state VMI_UNUSED)
{
    struct fid_mr *region = expose(RIG_LARGEST, BOTH_RIGHTS, KEY);
    const struct iovec pieces[] = {{out, 5}, {out + 5, 99995}};
    const struct fi_rma_iov ranges[] = {{500000, 70000, KEY}, {0, 30000, KEY}};
    OK(fi_writemsg(ORIGIN->endpoint, &(struct fi_msg_rma){pieces, NULL, 2, 1, ranges, 2, &done, 42},
                   FI_REMOTE_CQ_DATA));
    const struct outcome outcome = rig_expect(TARGET, NULL, 0);
    assert_int_equal(outcome.entry.flags, FI_RMA | FI_REMOTE_WRITE | FI_REMOTE_CQ_DATA);
    assert_int_equal(outcome.entry.data, 42);
    assert_int_equal(outcome.source, 0);
    assert_int_equal(memcmp(in + 500000, out, 70000), 0);
    assert_int_equal(memcmp(in, out + 70000, 30000), 0);
    rig_expect(ORIGIN, &done, 0);
    OK(fi_close(&region->fid));
}

static void reads_and_writes_keep_their_order(void **state VMI_UNUSED)
{
    size_t size = ORIGIN->info->ep_attr->max_order_war_size;
    struct fid_mr *region = expose(RIG_LARGEST, BOTH_RIGHTS, KEY);
    OK(fi_write(ORIGIN->endpoint, out, RIG_LARGEST, NULL, 1, 0, KEY, &done));
    OK(fi_read(ORIGIN->endpoint, fetched + size, RIG_LARGEST - size, NULL, 1, size, KEY, &done));
    OK(fi_read(ORIGIN->endpoint, fetched, size, NULL, 1, 0, KEY, &done));
    OK(fi_write(ORIGIN->endpoint, out + 1, size, NULL, 1, 0, KEY, &done));
    for (int i = 0; i < 4; i++)
        rig_expect(ORIGIN, &done, 0);
    assert_int_equal(memcmp(fetched, out, RIG_LARGEST), 0);
    assert_int_equal(memcmp(in, out + 1, size), 0);
    OK(fi_close(&region->fid));
}

static void atomics_do_what_their_names_say(void **state VMI_UNUSED)
{
    static const struct {
        enum fi_op op;
        int32_t target, operand, compare, result;
    } cases[] = {{FI_MIN, 3, -4, 0, -4},
                 {FI_MAX, 3, -4, 0, 3},
                 {FI_SUM, INT32_MAX, 1, 0, INT32_MIN},
                 {FI_PROD, -3, 4, 0, -12},
                 {FI_LOR, 0, 4, 0, 1},
                 {FI_LAND, 2, 0, 0, 0},
                 {FI_BOR, 5, 3, 0, 7},
                 {FI_BAND, 5, 3, 0, 1},
                 {FI_LXOR, 5, 3, 0, 0},
                 {FI_BXOR, 5, 3, 0, 6},
                 {FI_ATOMIC_READ, 5, 3, 0, 5},
                 {FI_ATOMIC_WRITE, 5, 3, 0, 3},
                 {FI_CSWAP, 5, 3, 5, 3},
                 {FI_CSWAP, 5, 3, 4, 5},
                 {FI_CSWAP_NE, 5, 3, 4, 3},
                 {FI_CSWAP_LE, 5, 3, 5, 3},
                 {FI_CSWAP_LE, 5, 3, 6, 5},
                 {FI_CSWAP_LT, 5, 3, 5, 5},
                 {FI_CSWAP_LT, 5, 3, 4, 3},
                 {FI_CSWAP_GE, 5, 3, 4, 5},
                 {FI_CSWAP_GT, 5, 3, 6, 3},
                 {FI_MSWAP, 0x12, 0x34, 0xf, 0x14}};
    struct fid_mr *region = expose(64, BOTH_RIGHTS, KEY);
    for (size_t i = 0; i < VMI_COUNT_OF(cases); i++) {
        int32_t before = 0;
        memcpy(in + 1, &cases[i].target, sizeof before);
        if (cases[i].op >= FI_CSWAP)
            OK(fi_compare_atomic(ORIGIN->endpoint, &cases[i].operand, 1, NULL, &cases[i].compare,
                                 NULL, &before, NULL, 1, 1, KEY, FI_INT32, cases[i].op, &done));
        else
            OK(fi_fetch_atomic(ORIGIN->endpoint, &cases[i].operand, 1, NULL, &before, NULL, 1, 1,
                               KEY, FI_INT32, cases[i].op, &done));
        assert_int_equal(rig_expect(ORIGIN, &done, 0).entry.flags, FI_ATOMIC | FI_READ);
        assert_int_equal(before, cases[i].target);
        assert_memory_equal(in + 1, &cases[i].result, sizeof before);
    }
    double complex number = 1 + 2 * I;
    memcpy(in, &number, sizeof number);
    OK(fi_atomic(ORIGIN->endpoint, &number, 1, NULL, 1, 0, KEY, FI_DOUBLE_COMPLEX, FI_PROD, &done));
    rig_expect(ORIGIN, &done, 0);
    memcpy(&number, in, sizeof number);
    assert_true(number == -3 + 4 * I);
    OK(fi_close(&region->fid));
}

static void an_atomic_spans_several_arrays_and_ranges(void **state VMI_UNUSED)
{
    uint8_t operands[] = {10, 20, 30}, compares[] = {1, 0, 3}, before[3] = {0};
    struct fid_mr *region = expose(64, BOTH_RIGHTS, KEY);
    OK(fi_inject_atomic(ORIGIN->endpoint, (uint8_t[]){2, 3}, 2, 1, 0, KEY, FI_UINT8, FI_SUM));
    in[40] = 1;
    const struct fi_ioc given[] = {{operands, 2}, {operands + 2, 1}}, compared = {compares, 3};
    struct fi_ioc results[] = {{before + 2, 1}, {before, 2}};
    const struct fi_rma_ioc ranges[] = {{40, 1, KEY}, {0, 2, KEY}};
    const struct fi_msg_atomic message = {given, NULL,     2,        1,     ranges,
                                          2,     FI_UINT8, FI_CSWAP, &done, 0};
    assert_int_equal(
        fi_compare_atomicmsg(ORIGIN->endpoint, &message, &compared, NULL, 1, results, NULL, 1, 0),
        -FI_EINVAL);
    OK(fi_compare_atomicmsg(ORIGIN->endpoint, &message, &compared, NULL, 1, results, NULL, 2, 0));
    rig_expect(ORIGIN, &done, 0);
    assert_true(in[40] == 10 && in[0] == 2 && in[1] == 30);
    assert_true(before[2] == 1 && before[0] == 2 && before[1] == 3);
    OK(fi_close(&region->fid));
}

static void atomics_are_offered_only_where_they_work(void **state VMI_UNUSED)
{
    struct fid_ep *endpoint = ORIGIN->endpoint;
    size_t most;
    assert_int_equal(fi_atomicvalid(endpoint, FI_DOUBLE, FI_BOR, &most), -FI_EOPNOTSUPP);
    assert_int_equal(fi_atomicvalid(endpoint, FI_FLOAT_COMPLEX, FI_MAX, &most), -FI_EOPNOTSUPP);
    assert_int_equal(fi_atomicvalid(endpoint, FI_INT8, FI_CSWAP, &most), -FI_EOPNOTSUPP);
    assert_int_equal(fi_atomic(endpoint, out, 1, NULL, 1, 0, KEY, FI_DOUBLE, FI_BOR, NULL),
                     -FI_EOPNOTSUPP);
    OK(fi_compare_atomicvalid(endpoint, FI_UINT8, FI_CSWAP, &most));
    assert_int_equal(fi_atomic(endpoint, out, most + 1, NULL, 1, 0, KEY, FI_UINT8, FI_SUM, NULL),
                     -FI_EMSGSIZE);
    struct fid_mr *region = expose(most, BOTH_RIGHTS, KEY);
    memcpy(in, out + 1, most);
    OK(fi_compare_atomic(endpoint, out, most, NULL, out + 1, NULL, fetched, NULL, 1, 0, KEY,
                         FI_UINT8, FI_CSWAP, &done));
    rig_expect(ORIGIN, &done, 0);
    assert_int_equal(memcmp(in, out, most), 0);
    assert_int_equal(memcmp(fetched, out + 1, most), 0);
    assert_true(is_untouched(most));
    OK(fi_close(&region->fid));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        WITH_NODES(what_is_written_is_read_back),
        WITH_NODES(a_wrong_key_range_or_right_touches_nothing),
        WITHOUT_NODES(an_endpoint_without_the_capability_is_not_written_to),
        WITHOUT_NODES(receive_attributes_withhold_a_right),
        WITH_NODES(reads_push_back_before_their_answers_fill_the_target),
        WITH_NODES(a_key_names_one_region),
        WITHOUT_NODES(the_basic_mode_has_our_keys_and_virtual_addresses),
        WITH_NODES(a_region_that_closes_in_mid_write_is_touched_no_more),
        WITH_NODES(a_region_that_closes_in_mid_read_gives_no_more_away),
        WITH_NODES(a_write_fills_several_ranges_and_brings_its_data),
        WITH_NODES(reads_and_writes_keep_their_order),
        WITH_NODES(atomics_do_what_their_names_say),
        WITH_NODES(an_atomic_spans_several_arrays_and_ranges),
        WITH_NODES(atomics_are_offered_only_where_they_work),
    };
    rig_find_provider();
    return rig_run_over_each_link(tests, VMI_COUNT_OF(tests)) > 0;
}
