#include "util/wire.h"

#include "../unit.h"
#include "util/base.h"

static void numbers_are_little_endian(void **state VMI_UNUSED)
{
    struct vmi_writer writer = {0};
    vmi_write_u16(&writer, 0x0102);
    vmi_write_u32(&writer, 0x03040506);
    assert_int_equal(writer.size, 6);
    assert_memory_equal(writer.bytes, "\2\1\6\5\4\3", 6);
    vmi_writer_free(&writer);
}

static void only_the_whole_message_reads_without_failure(void **state VMI_UNUSED)
{
    struct vmi_writer writer = {0};
    vmi_write_text(&writer, "site");
    vmi_write_u64(&writer, UINT64_MAX - 1);
    for (size_t size = 0; size <= writer.size; size++) {
        struct vmi_reader reader = vmi_reader_of(writer.bytes, size);
        assert_string_equal(vmi_read_text(&reader), size >= 9 ? "site" : "");
        assert_true(vmi_read_u64(&reader) == (size == writer.size ? UINT64_MAX - 1 : 0));
        assert_int_equal(reader.failed, size < writer.size);
    }
    vmi_writer_free(&writer);
}

static void text_without_its_end_is_refused(void **state VMI_UNUSED)
{
    struct vmi_reader reader = vmi_reader_of("\2\0\0\0ab", 6);
    assert_string_equal(vmi_read_text(&reader), "");
    assert_true(reader.failed);
}

static void count_beyond_the_message_is_refused(void **state VMI_UNUSED)
{
    struct vmi_reader reader = vmi_reader_of("\3\0\0\0abcde", 9);
    assert_int_equal(vmi_read_count(&reader, 2), 0);
    assert_true(reader.failed);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(numbers_are_little_endian),
        cmocka_unit_test(only_the_whole_message_reads_without_failure),
        cmocka_unit_test(text_without_its_end_is_refused),
        cmocka_unit_test(count_beyond_the_message_is_refused),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
