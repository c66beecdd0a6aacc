/* cmocka's set-up and tear-down for a test that runs in an empty folder of its own. */
#ifndef VMI_TEST_SCRATCH_H
#define VMI_TEST_SCRATCH_H

#include "unit.h"
#include "util/base.h"
#include "util/memory.h"

#include <ftw.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

static inline int enter_scratch(void **state)
{
    char *folder =
        vmi_text_format("%s/vmi-test.XXXXXX", getenv("TMPDIR") ? getenv("TMPDIR") : "/tmp");
    *state = folder;
    return mkdtemp(folder) && chdir(folder) == 0 ? setenv("VMI_PROFILE_DB", "profile.db", 1) : -1;
}

static inline int remove_entry(const char *path, const struct stat *status VMI_UNUSED,
                               int type VMI_UNUSED, struct FTW *place VMI_UNUSED)
{
    return remove(path);
}

static inline int leave_scratch(void **state)
{
    int result = chdir("/") | nftw(*state, remove_entry, 8, FTW_DEPTH | FTW_PHYS);
    free(*state);
    return result;
}

#define scratch_test(test) cmocka_unit_test_setup_teardown(test, enter_scratch, leave_scratch)

static inline void write_file(const char *name, const void *bytes, size_t size)
{
    FILE *file = fopen(name, "wb");
    assert_non_null(file);
    assert_int_equal(fwrite(bytes, 1, size, file), size);
    assert_int_equal(fclose(file), 0);
}

#endif
