/* The posted queue, against a plain list searched from its start. */
#include "netmod/protocol/posted.h"

#include "../unit.h"

#include <stdlib.h>

enum { RECEIVES = 3000, STEPS = 6000 };

static struct vmi_arrival random_arrival(unsigned *seed, unsigned spread)
{
    uint64_t high = (uint64_t) (rand_r(seed) % 2) << 63;
    return (struct vmi_arrival){high | (unsigned) rand_r(seed) % spread,
                                .source = (uint32_t) rand_r(seed) % 3};
}

static struct vmi_match widen(struct vmi_arrival arrival, unsigned *seed)
{
    static const uint64_t masks[] = {0, VMI_LOW_BITS, 1, UINT64_MAX << 32, UINT64_MAX};
    if (rand_r(seed) % 4)
        return (struct vmi_match){arrival.bits, .source = arrival.source};
    uint64_t ignore = masks[(size_t) rand_r(seed) % VMI_COUNT_OF(masks)];
    return (struct vmi_match){arrival.bits ^ ignore, ignore,
                              .source = rand_r(seed) % 2 ? arrival.source : VMI_ANY_PEER};
}

static void compare_with_a_list(unsigned seed, unsigned spread)
{
    static struct vmi_receive receives[RECEIVES];
    struct vmi_posted posted = {0};
    vmi_posted_init(&posted);
    size_t count = 0, matches = 0;
    for (int step = 0; step < STEPS; step++) {
        const struct vmi_arrival arrival = random_arrival(&seed, spread);
        int choice = rand_r(&seed) % 20;
        if (choice < 11 && count < RECEIVES) {
            receives[count].wanted = widen(arrival, &seed);
            vmi_posted_add(&posted, &receives[count++]);
            continue;
        }
        struct vmi_receive *expected = NULL;
        for (size_t index = 0; index < count && !expected; index++)
            if (receives[index].posted && vmi_match_accepts(&receives[index].wanted, &arrival))
                expected = &receives[index];
        struct vmi_receive *next = vmi_posted_next(&posted, &arrival);
        assert_true(!next || next == expected);
        assert_ptr_equal(vmi_posted_take(&posted, &arrival), expected);
        matches += expected != NULL;
        struct vmi_receive *cancelled = &receives[(size_t) rand_r(&seed) % RECEIVES];
        if (choice == 19 && cancelled < receives + count && cancelled->posted)
            vmi_posted_remove(&posted, cancelled);
    }
    assert_true(matches > STEPS / 20);
    vmi_match_table_free(&posted.table);
}

static void oldest_match_wins_among_few_tags(void **state VMI_UNUSED)
{
    compare_with_a_list(1, 3);
}

static void oldest_match_wins_while_the_table_grows(void **state VMI_UNUSED)
{
    compare_with_a_list(2, 500);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(oldest_match_wins_among_few_tags),
        cmocka_unit_test(oldest_match_wins_while_the_table_grows),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
