/* The posted queue, against a plain list searched from its start. */
#include "netmod/protocol/posted.h"

#include "../unit.h"

#include <stdlib.h>

enum { RECEIVES = 3000, STEPS = 6000 };

static struct vmi_envelope random_envelope(unsigned *seed, unsigned spread)
{
    return (struct vmi_envelope){(uint32_t) rand_r(seed) % 2, rand_r(seed) % 3,
                                 (int32_t) ((unsigned) rand_r(seed) % spread)};
}

static void compare_with_a_list(unsigned seed, unsigned spread)
{
    static struct vmi_receive receives[RECEIVES];
    struct vmi_posted posted = {0};
    vmi_posted_init(&posted);
    size_t count = 0, matches = 0;
    for (int step = 0; step < STEPS; step++) {
        struct vmi_envelope envelope = random_envelope(&seed, spread);
        int choice = rand_r(&seed) % 20;
        if (choice < 11 && count < RECEIVES) {
            unsigned pattern = rand_r(&seed) % 4 ? 0 : (unsigned) rand_r(&seed) % VMI_PATTERNS;
            receives[count].node.key = vmi_envelope_widen(envelope, pattern);
            vmi_posted_add(&posted, &receives[count++]);
            continue;
        }
        struct vmi_receive *expected = NULL;
        for (size_t index = 0; index < count && !expected; index++)
            if (receives[index].posted && vmi_envelope_matches(receives[index].node.key, envelope))
                expected = &receives[index];
        struct vmi_receive *next = vmi_posted_next(&posted, envelope);
        assert_true(!next || next == expected);
        assert_ptr_equal(vmi_posted_take(&posted, envelope), expected);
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
