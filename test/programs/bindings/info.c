/* Info objects at the limits of their keys and values. */
#include "bindings/cases.h"

static void cut_values(void)
{
    MPI_Info info;
    char value[8] = "#######";
    int found, length = 3;
    MPI_Info_create(&info);
    MPI_Info_set(info, "key", "abcdef");
    CHECK(MPI_Info_get(info, "key", 3, value, &found) == MPI_SUCCESS);
    CHECK(found && memcmp(value, "abc\0###", 8) == 0);
    CHECK(MPI_Info_get_string(info, "key", &length, value, &found) == MPI_SUCCESS);
    CHECK(found && length == 7 && strcmp(value, "ab") == 0);
    length = 0;
    CHECK(MPI_Info_get_string(info, "key", &length, NULL, &found) == MPI_SUCCESS && length == 7);
    CHECK(MPI_Info_get(info, "other", 7, value, &found) == MPI_SUCCESS);
    CHECK(!found && strcmp(value, "ab") == 0);
    MPI_Info_free(&info);
}

static void wrong_keys(void)
{
    MPI_Info info;
    char text[2 * MPI_MAX_INFO_VAL] = "";
    memset(text, 'x', sizeof text - 1);
    MPI_Info_create(&info);
    MPI_Info_set(info, "key", "value");
    CHECK(class_of(MPI_Info_set(info, text, "value")) == MPI_ERR_INFO_KEY);
    CHECK(class_of(MPI_Info_set(info, "", "value")) == MPI_ERR_INFO_KEY);
    CHECK(class_of(MPI_Info_set(info, "key", text)) == MPI_ERR_INFO_VALUE);
    CHECK(class_of(MPI_Info_delete(info, "other")) == MPI_ERR_INFO_NOKEY);
    CHECK(MPI_Info_get_nthkey(info, 1, text) != MPI_SUCCESS);
    CHECK(MPI_Info_get_nthkey(info, -1, text) != MPI_SUCCESS);
    MPI_Info_free(&info);
}

static void long_binary_value(void)
{
    MPI_Info info;
    const char bytes[MPI_MAX_INFO_VAL] = "";
    MPI_Info_create(&info);
    CHECK(class_of(MPIX_Info_set_hex(info, "key", bytes, sizeof bytes)) == MPI_ERR_INFO_VALUE);
    MPI_Info_free(&info);
}

static void environment(void)
{
    MPI_Info info = MPI_INFO_ENV, copy;
    CHECK(class_of(MPI_Info_set(info, "key", "value")) == MPI_ERR_INFO);
    CHECK(class_of(MPI_Info_delete(info, "key")) == MPI_ERR_INFO);
    CHECK(class_of(MPI_Info_free(&info)) == MPI_ERR_INFO && info == MPI_INFO_ENV);
    CHECK(MPI_Info_dup(info, &copy) == MPI_SUCCESS);
    CHECK(MPI_Info_set(copy, "key", "value") == MPI_SUCCESS);
    CHECK(MPI_Info_free(&copy) == MPI_SUCCESS);
}

int main(int argc, char **argv)
{
    MPI_Init(&argc, &argv);
    return_errors();
    RUN(cut_values);
    RUN(wrong_keys);
    RUN(long_binary_value);
    RUN(environment);
    return finish();
}
