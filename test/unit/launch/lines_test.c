#include "../unit.h"
#include "launch/lines.h"
#include "util/base.h"

#include <string.h>

static struct vmi_writer shown;
static struct vmi_lines lines;
static struct vmi_line_source first, second;

static void emit(void *context, const void *bytes, size_t size)
{
    vmi_write_raw(context, bytes, size);
}

static int start(void **state VMI_UNUSED)
{
    vmi_lines_init(&lines, emit, &shown);
    first = second = (struct vmi_line_source){0};
    return 0;
}

static void feed(struct vmi_line_source *source, const char *text)
{
    vmi_lines_feed(&lines, source, text, strlen(text));
}

/* What has been shown since the last call. */
static void assert_shown(const char *expected)
{
    vmi_write_u8(&shown, '\0');
    assert_string_equal((char *) shown.bytes, expected);
    vmi_writer_free(&shown);
}

static void pieces_wait_for_their_newline_and_get_one_label(void **state VMI_UNUSED)
{
    first.label = "[0] ";
    feed(&first, "a");
    feed(&second, "x\ny");
    feed(&first, "b\nc\n");
    feed(&second, "z\n");
    assert_shown("x\n[0] ab\n[0] c\nyz\n");
}

static void last_words_without_a_newline_are_kept_apart(void **state VMI_UNUSED)
{
    feed(&first, "a");
    feed(&second, "b");
    vmi_lines_end(&lines, &first);
    vmi_lines_end(&lines, &second);
    assert_shown("a\nb");
}

static void others_wait_for_a_prompts_line(void **state VMI_UNUSED)
{
    first.prompts = true;
    feed(&first, "size? ");
    vmi_lines_tick(&lines);
    feed(&second, "other\n");
    assert_shown("size? ");
    feed(&first, "7\n");
    assert_shown("7\nother\n");
    assert_false(vmi_lines_need_tick(&lines));
}

static void open_line_is_ended_when_others_have_waited_too_long(void **state VMI_UNUSED)
{
    first.prompts = true;
    feed(&first, "size? ");
    vmi_lines_tick(&lines);
    feed(&second, "other\n");
    for (int tick = 1; tick < VMI_LINES_PATIENCE_TICKS; tick++)
        vmi_lines_tick(&lines);
    assert_shown("size? ");
    vmi_lines_tick(&lines);
    assert_shown("\nother\n");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_setup(pieces_wait_for_their_newline_and_get_one_label, start),
        cmocka_unit_test_setup(last_words_without_a_newline_are_kept_apart, start),
        cmocka_unit_test_setup(others_wait_for_a_prompts_line, start),
        cmocka_unit_test_setup(open_line_is_ended_when_others_have_waited_too_long, start),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
