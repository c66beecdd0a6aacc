#include "../unit.h"

#include "netmod/forwarder/compressor.h"
#include "util/base.h"
#include "util/clock.h"

#include <blosc.h>
#include <stdlib.h>
#include <string.h>

enum { COUNT = VMI_PACKET_BODY_LIMIT / sizeof(double) };
enum data { SPARSE, SMOOTH, NOISE };

static double original[COUNT];
static uint8_t body[VMI_PACKET_BODY_LIMIT], restored[VMI_PACKET_BODY_LIMIT];

static void fill(enum data data)
{
    srand48(1);
    for (size_t i = 0; i < COUNT; i++) {
        const int noise[] = {(int) mrand48(), (int) mrand48()};
        original[i] = data == SMOOTH ? 1 / (1e3 + (double) i) : drand48() < 0.9 ? 0 : drand48();
        if (data == NOISE)
            memcpy(&original[i], noise, sizeof noise);
    }
}

/* Returns the size on the trunk, having checked that nothing is lost. */
static uint32_t pass(struct vmi_compressor *compressor, uint32_t size)
{
    uint32_t sent = size;
    memcpy(body, original, size);
    bool has_shrunk = vmi_compressor_shrink(compressor, body, &sent);
    assert_int_equal(has_shrunk ? vmi_decompress(body, sent, restored) : sent, size);
    assert_memory_equal(has_shrunk ? restored : body, original, size);
    return sent;
}

static void numbers_shrink_at_any_size_and_noise_stays_as_it_is(void **state VMI_UNUSED)
{
    const unsigned most_percent[] = {[SPARSE] = 25, [SMOOTH] = 90, [NOISE] = 100};
    for (enum data data = SPARSE; data <= NOISE; data++) {
        fill(data);
        for (uint32_t size = sizeof body; size >= VMI_SMALLEST_COMPRESSED; size -= 997)
            assert_true(pass(&(struct vmi_compressor){0}, size) <= size * most_percent[data] / 100);
    }
}

static void noise_is_seldom_tried_and_numbers_are_found_again(void **state VMI_UNUSED)
{
    struct vmi_compressor compressor = {0};
    unsigned tries = 0, skipped = 0;
    fill(NOISE);
    for (int i = 0; i < 200; i++) {
        compressor.spare_time = (int64_t) VMI_SECOND;
        tries += compressor.packets_to_skip == 0;
        pass(&compressor, sizeof body);
    }
    assert_in_range(tries, 10, 20);
    fill(SPARSE);
    do
        compressor.spare_time = (int64_t) VMI_SECOND;
    while (pass(&compressor, sizeof body) == sizeof body && ++skipped < 100);
    assert_true(skipped < 16);
}

static void it_steps_aside_until_the_trunk_has_to_wait(void **state VMI_UNUSED)
{
    uint64_t now = vmi_clock_now();
    struct vmi_compressor compressor = {-(int64_t) VMI_SECOND, .updated_at = now - VMI_SECOND};
    fill(SPARSE);
    assert_int_equal(pass(&compressor, sizeof body), sizeof body);
    compressor.updated_at = now - VMI_SECOND;
    compressor.trunk_is_full = true;
    assert_true(pass(&compressor, sizeof body) < sizeof body);
}

static void body_past_the_limit_or_cut_short_is_refused(void **state VMI_UNUSED)
{
    static const uint8_t zeros[VMI_PACKET_BODY_LIMIT + 1];
    for (size_t size = sizeof zeros - 1; size <= sizeof zeros; size++) {
        size_t sent =
            (size_t) blosc_compress_ctx(9, 0, 1, size, zeros, body, sizeof body, "lz4", 0, 1);
        assert_int_equal(vmi_decompress(body, sent, restored), size < sizeof zeros ? size : 0);
        assert_int_equal(vmi_decompress(body, sent - 1, restored), 0);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(numbers_shrink_at_any_size_and_noise_stays_as_it_is),
        cmocka_unit_test(noise_is_seldom_tried_and_numbers_are_found_again),
        cmocka_unit_test(it_steps_aside_until_the_trunk_has_to_wait),
        cmocka_unit_test(body_past_the_limit_or_cut_short_is_refused),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
