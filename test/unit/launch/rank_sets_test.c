#include "../unit.h"
#include "launch/rank_sets.h"
#include "util/base.h"

#include <stdlib.h>

enum { SIZE = 8 };

static void assert_text(char *text, const char *expected)
{
    assert_string_equal(text, expected);
    free(text);
}

static void sets_are_read_and_written_in_their_shortest_form(void **state VMI_UNUSED)
{
    static const char *const cases[][2] = {
        {"all", "0-7"}, {"7, 0,1,2 4-5", "0-2,4-5,7"}, {"3-3", "3"}};
    for (size_t i = 0; i < VMI_COUNT_OF(cases); i++) {
        bool members[SIZE];
        struct vmi_error error;
        assert_int_equal(vmi_rank_set_parse(cases[i][0], SIZE, members, &error), VMI_OK);
        assert_text(vmi_rank_set_text(members, SIZE), cases[i][1]);
    }
}

static void bad_set_changes_nothing(void **state VMI_UNUSED)
{
    static const char *const cases[] = {"", "8", "0,x", "3-1", "-1", "0-99999999999999999999"};
    for (size_t i = 0; i < VMI_COUNT_OF(cases); i++) {
        bool members[SIZE] = {[5] = true};
        struct vmi_error error;
        assert_int_equal(vmi_rank_set_parse(cases[i], SIZE, members, &error), VMI_INVALID);
        assert_text(vmi_rank_set_text(members, SIZE), "5");
    }
}

static void equal_texts_and_common_outer_lines_are_shown_once(void **state VMI_UNUSED)
{
    char *texts[] = {"hit\nx = 1\nend\n", "hit\nx = 21\nend\n", NULL, "hit\nx = 1\nend\n"};
    assert_text(vmi_rank_texts_merge(texts, VMI_COUNT_OF(texts)),
                "[0-1,3] hit\n[0,3] x = 1\n[1] x = 21\n[0-1,3] end\n");
    char *nested[] = {"a\na\n", "a\n", "ba\n"};
    assert_text(vmi_rank_texts_merge(nested, 2), "[0-1] a\n[0] a\n");
    assert_text(vmi_rank_texts_merge(nested + 1, 2), "[0] a\n[1] ba\n");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(sets_are_read_and_written_in_their_shortest_form),
        cmocka_unit_test(bad_set_changes_nothing),
        cmocka_unit_test(equal_texts_and_common_outer_lines_are_shown_once),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
