#include "../unit.h"
#include "net/key.h"
#include "util/base.h"

#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#define SECRET "0123456789abcdef"

static vmi_status load_bytes(const void *bytes, size_t size, mode_t mode, struct vmi_secret *secret)
{
    char path[] = "/tmp/vmi-secret.XXXXXX";
    int descriptor = mkstemp(path);
    assert_int_equal(write(descriptor, bytes, size), size);
    assert_int_equal(fchmod(descriptor, mode), 0);
    close(descriptor);
    vmi_status status = vmi_secret_load(path, secret, NULL);
    unlink(path);
    return status;
}

static vmi_status load(const char *text, mode_t mode, struct vmi_secret *secret)
{
    return load_bytes(text, strlen(text), mode, secret);
}

static void what_copying_adds_does_not_change_a_secret(VMI_UNUSED void **state)
{
    const char *const copies[] = {(SECRET "\n"), (SECRET "\r\n"), (" " SECRET " \n\n"),
                                  ("\xEF\xBB\xBF" SECRET "\r\n")};
    struct vmi_secret original;
    struct vmi_secret copy;
    assert_int_equal(load(SECRET, 0600, &original), VMI_OK);
    for (size_t i = 0; i < VMI_COUNT_OF(copies); i++) {
        assert_int_equal(load(copies[i], 0400, &copy), VMI_OK);
        assert_memory_equal(&copy, &original, sizeof copy);
    }
    const uint16_t wide[] = u"\uFEFF" SECRET "\r\n";
    assert_int_equal(load_bytes(wide, sizeof wide - sizeof *wide, 0600, &copy), VMI_OK);
    assert_memory_equal(&copy, &original, sizeof copy);
    assert_int_equal(load(SECRET "0", 0600, &copy), VMI_OK);
    assert_false(vmi_key_equal(copy.key, original.key));
}

static void a_secret_that_is_open_or_short_is_refused(VMI_UNUSED void **state)
{
    struct vmi_secret secret;
    assert_int_equal(load(SECRET, 0640, &secret), VMI_INVALID);
    assert_int_equal(load(SECRET, 0602, &secret), VMI_INVALID);
    assert_int_equal(load("", 0600, &secret), VMI_INVALID);
    assert_int_equal(load("password               \n", 0600, &secret), VMI_INVALID);
    assert_int_equal(vmi_secret_load("/nonexistent/secret", &secret, NULL), VMI_NOT_FOUND);
}

static void keys_for_different_purposes_differ(VMI_UNUSED void **state)
{
    uint8_t key[VMI_KEY_SIZE] = {1};
    uint8_t first[VMI_KEY_SIZE];
    uint8_t second[VMI_KEY_SIZE];
    vmi_key_derive(key, "ab", "c", 1, first);
    vmi_key_derive(key, "a", "bc", 2, second);
    assert_false(vmi_key_equal(first, second));
    vmi_key_derive(key, "ab", "c", 1, second);
    assert_true(vmi_key_equal(first, second));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(what_copying_adds_does_not_change_a_secret),
        cmocka_unit_test(a_secret_that_is_open_or_short_is_refused),
        cmocka_unit_test(keys_for_different_purposes_differ),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
