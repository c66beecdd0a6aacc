#include "util/shared/distance.h"

#include "../unit.h"
#include "util/base.h"

#include <string.h>

static bool learn_nothing(void *context VMI_UNUSED)
{
    return false;
}

static void far_copy_changes_only_its_own_bytes_at_any_alignment(void **state VMI_UNUSED)
{
    enum { LONGEST = 4 * VMI_CACHE_LINE, ROOM = LONGEST + 2 * VMI_CACHE_LINE };
    uint8_t body[LONGEST], place[ROOM], expected[ROOM];
    for (size_t i = 0; i < sizeof body; i++)
        body[i] = (uint8_t) (1 + i % 251);
    for (size_t offset = 0; offset < VMI_CACHE_LINE; offset++)
        for (size_t size = 0; size <= LONGEST; size++) {
            memset(place, 0, sizeof place);
            memset(expected, 0, sizeof expected);
            memcpy(expected + offset, body, size);
            vmi_distance_copy(&(struct vmi_distance){.is_far = true}, learn_nothing, NULL,
                              place + offset, body, size);
            assert_memory_equal(place, expected, sizeof place);
        }
}

/* Its probe writes into the buffer. */
static void refill_changes_only_its_own_bytes_near_or_far(void **state VMI_UNUSED)
{
    enum { LONGEST = VMI_DISTANCE_MATTERS_FROM + 2 * VMI_CACHE_LINE, UNTOUCHED = 0xff };
    uint8_t body[LONGEST], place[LONGEST + 1];
    for (size_t i = 0; i < sizeof body; i++)
        body[i] = (uint8_t) (1 + i % 251);
    for (size_t size = 0; size <= LONGEST; size++) {
        memset(place, UNTOUCHED, sizeof place);
        struct vmi_distance distance = {.is_far = size % 2, .far_votes = 2};
        vmi_distance_refill(&distance, place, body, size);
        assert_memory_equal(place, body, size);
        assert_int_equal(place[size], UNTOUCHED);
    }
}

static void take_over_writes_to_each_whole_line_and_to_no_other(void **state VMI_UNUSED)
{
    enum { LINES = 5, ROOM = LINES * VMI_CACHE_LINE, UNTOUCHED = 0xff };
    _Alignas(VMI_CACHE_LINE) uint8_t room[ROOM];
    uint8_t untouched[VMI_CACHE_LINE];
    memset(untouched, UNTOUCHED, sizeof untouched);
    for (size_t start = 0; start <= VMI_CACHE_LINE; start++)
        for (size_t end = start; end <= ROOM; end++) {
            memset(room, UNTOUCHED, sizeof room);
            vmi_distance_take_over(room + start, end - start);
            for (size_t line = 0; line < ROOM; line += VMI_CACHE_LINE)
                assert_int_equal(memcmp(room + line, untouched, sizeof untouched) != 0,
                                 line >= start && line + VMI_CACHE_LINE <= end);
        }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(far_copy_changes_only_its_own_bytes_at_any_alignment),
        cmocka_unit_test(refill_changes_only_its_own_bytes_near_or_far),
        cmocka_unit_test(take_over_writes_to_each_whole_line_and_to_no_other),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
