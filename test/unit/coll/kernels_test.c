#include "../unit.h"

#include "coll/kernels.h"
#include "simulator.h"
#include "util/base.h"

enum { MOST_BYTES = 400 };

static const size_t widths[VMI_NUMBERS] = {1, 2, 4, 8, 1, 2, 4, 8, 4, 8};

static uint64_t widen(const char *bytes, enum vmi_number number)
{
    uint64_t value = 0, sign = UINT64_C(1) << (8 * widths[number] - 1);
    memcpy(&value, bytes, widths[number]);
    return number <= VMI_INT64 ? (value ^ sign) - sign : value;
}

static uint64_t on_integers(enum vmi_arithmetic arithmetic, bool is_signed, uint64_t a, uint64_t b)
{
    bool less = is_signed ? (int64_t) a < (int64_t) b : a < b;
    const uint64_t results[] = {a + b, a * b, less ? a : b, less ? b : a, a & b, a | b, a ^ b};
    return results[arithmetic];
}

static double on_reals(enum vmi_arithmetic arithmetic, double a, double b)
{
    const double results[] = {a + b, a * b, a < b ? a : b, a < b ? b : a};
    return results[arithmetic];
}

/* Makes up one element of each operand, and their result. */
static void make_case(enum vmi_arithmetic arithmetic, enum vmi_number number, uint64_t *random,
                      char *const places[3])
{
    uint64_t integers[3] = {random_next(random), random_next(random)};
    double reals[3] = {(int16_t) integers[0] / 8.0, (int8_t) integers[1] / 8.0};
    if (number >= VMI_FLOAT)
        reals[2] = on_reals(arithmetic, reals[0], reals[1]);
    else
        integers[2] = on_integers(arithmetic, number <= VMI_INT64, widen((char *) integers, number),
                                  widen((char *) &integers[1], number));
    for (int i = 0; i < 3; i++) {
        float narrow = (float) reals[i];
        const void *real = number == VMI_FLOAT ? (void *) &narrow : (void *) &reals[i];
        memcpy(places[i], number >= VMI_FLOAT ? real : &integers[i], widths[number]);
    }
}

static void check(const struct vmi_reducer *kernel, enum vmi_arithmetic arithmetic,
                  enum vmi_number number)
{
    uint64_t random = 1;
    for (size_t length = 0; length < MOST_BYTES; length += widths[number]) {
        /* Misaligned, and with a byte after the end that must stay. */
        char arrays[3][MOST_BYTES + 2] = {{0}}, expected[MOST_BYTES + 1] = {0};
        for (size_t at = 0; at < length; at += widths[number])
            make_case(arithmetic, number, &random,
                      (char *[]){arrays[0] + 1 + at, arrays[1] + 1 + at, expected + at});
        char *target = arrays[length / widths[number] % 3] + 1;
        kernel->apply(kernel, arrays[0] + 1, arrays[1] + 1, target, length);
        assert_memory_equal(target, expected, length + 1);
    }
}

static void kernels_match_plain_arithmetic_at_every_length(void **state VMI_UNUSED)
{
    for (enum vmi_number number = 0; number < VMI_NUMBERS; number++)
        for (enum vmi_arithmetic arithmetic = 0; arithmetic < VMI_ARITHMETICS; arithmetic++) {
            if (number >= VMI_FLOAT && arithmetic >= VMI_BITWISE_AND) {
                assert_null(vmi_kernel(arithmetic, number));
                continue;
            }
            check(vmi_kernel(arithmetic, number), arithmetic, number);
            check(vmi_kernel_portable(arithmetic, number), arithmetic, number);
        }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(kernels_match_plain_arithmetic_at_every_length),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
