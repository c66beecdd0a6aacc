/* usage: corners CASE
 * Datatypes at the edges of what MPI allows, and past them. */
#include "datatype/cases.h"
#include "datatype/periodic.h"

#include <wchar.h>

static void copy(const void *from, int from_count, MPI_Datatype from_type, void *to, int to_count,
                 MPI_Datatype to_type)
{
    MPI_Sendrecv(from, from_count, from_type, 0, 0, to, to_count, to_type, 0, 0, MPI_COMM_SELF,
                 MPI_STATUS_IGNORE);
}

/* Each window starts one int after the last: 4 bytes, which is also its length in ints. */
static void sliding_windows(void)
{
    int numbers[12] = {0, 1, 2, 3, 4, 5}, got[12];
    MPI_Datatype windows;
    MPI_Type_create_indexed_block(3, 4, (int[]){0, 1, 2}, MPI_INT, &windows);
    copy(numbers, 1, committed(windows), got, 12, MPI_INT);
    for (int i = 0; i < 12; i++)
        CHECK(got[i] == i / 4 + i % 4);
    MPI_Type_free(&windows);
}

static void deep_nesting(void)
{
    enum { DEPTH = 100 };
    int numbers[2 * (DEPTH + 1)], got[2];
    for (int i = 0; i < 2 * (DEPTH + 1); i++)
        numbers[i] = i;
    MPI_Datatype type;
    MPI_Type_dup(MPI_INT, &type);
    for (int level = 0; level < DEPTH; level++) {
        MPI_Datatype inner = type;
        MPI_Type_create_hindexed_block(1, 1, (MPI_Aint[]){sizeof(int)}, inner, &type);
        MPI_Type_free(&inner);
    }
    int position = 0;
    MPI_Pack(numbers, 2, committed(type), got, sizeof got, &position, MPI_COMM_SELF);
    CHECK(got[0] == DEPTH && got[1] == DEPTH + 1);
    MPI_Type_free(&type);
}

/* The other member is empty, and lies before the start. */
static void empty_member(void)
{
    int numbers[3] = {1, 2, 3}, got = 0;
    MPI_Datatype empty, both, type;
    MPI_Type_contiguous(0, MPI_INT, &empty);
    MPI_Type_create_struct(2, (int[]){1, 1}, (MPI_Aint[]){0, -4}, (MPI_Datatype[]){MPI_INT, empty},
                           &both);
    MPI_Type_create_resized(both, 0, sizeof(int), &type);
    copy(&numbers[1], 1, committed(type), &got, 1, MPI_INT);
    CHECK(got == 2);
    MPI_Type_free(&type);
    MPI_Type_free(&both);
    MPI_Type_free(&empty);
}

static void check_extent(MPI_Datatype type, MPI_Aint expected)
{
    MPI_Aint lb, extent;
    MPI_Type_get_extent(type, &lb, &extent);
    CHECK(lb == 0 && extent == expected);
    MPI_Type_free(&type);
}

static void padding(void)
{
    MPI_Datatype type, packed, members[2] = {MPI_DOUBLE, MPI_CHAR};
    MPI_Type_create_struct(2, (int[]){1, 1}, (MPI_Aint[]){0, 8}, members, &type);
    MPI_Type_create_resized(type, 0, 9, &packed);
    check_extent(type, 16);
    MPI_Type_create_struct(1, (int[]){3}, (MPI_Aint[]){0}, &packed, &type);
    check_extent(type, 27);
    MPI_Type_create_struct(2, (int[]){0, 3}, (MPI_Aint[]){0, 0}, members, &type);
    check_extent(type, 3);
    MPI_Type_vector(1, 0, 0, MPI_INT, &type);
    check_extent(type, 0);
    MPI_Type_free(&packed);
}

/* The rank has rows 0 and 1, and columns 0, 1 and 4. */
static void block_cyclic(void)
{
    int matrix[20], got[6];
    for (int i = 0; i < 20; i++)
        matrix[i] = i;
    MPI_Datatype part;
    MPI_Type_create_darray(
        4, 0, 2, (int[]){4, 5}, (int[]){MPI_DISTRIBUTE_BLOCK, MPI_DISTRIBUTE_CYCLIC},
        (int[]){MPI_DISTRIBUTE_DFLT_DARG, 2}, (int[]){2, 2}, MPI_ORDER_FORTRAN, MPI_INT, &part);
    copy(matrix, 1, committed(part), got, 6, MPI_INT);
    CHECK(memcmp(got, (int[]){0, 1, 4, 5, 16, 17}, sizeof got) == 0);
    MPI_Type_free(&part);
}

static void absolute_addresses(void)
{
    int numbers[3] = {1, 2, 3}, packed[3], position = 0;
    MPI_Aint address, external = 0;
    MPI_Datatype type;
    MPI_Get_address(numbers, &address);
    MPI_Type_create_hindexed_block(1, 1, &address, MPI_INT, &type);
    MPI_Pack(MPI_BOTTOM, 3, committed(type), packed, sizeof packed, &position, MPI_COMM_SELF);
    CHECK(memcmp(packed, numbers, sizeof packed) == 0);
    packed[2] = 7;
    position = 0;
    MPI_Unpack(packed, sizeof packed, &position, MPI_BOTTOM, 3, type, MPI_COMM_SELF);
    CHECK(numbers[2] == 7);
    MPI_Pack_external("external32", MPI_BOTTOM, 3, type, packed, sizeof packed, &external);
    numbers[2] = external = 0;
    MPI_Unpack_external("external32", packed, sizeof packed, &external, MPI_BOTTOM, 3, type);
    CHECK(numbers[2] == 7);
    MPI_Type_free(&type);
}

static void check_external(const void *value, MPI_Datatype type, const char *expected, int size)
{
    char packed[32];
    long double back[2] = {0};
    MPI_Aint position = 0;
    int native_size;
    MPI_Pack_external("external32", value, 1, type, packed, sizeof packed, &position);
    CHECK(position == size && memcmp(packed, expected, size) == 0);
    position = 0;
    MPI_Unpack_external("external32", expected, size, &position, back, 1, type);
    MPI_Type_size(type, &native_size);
    CHECK(type == MPI_LONG_DOUBLE ? back[0] == *(const long double *) value
                                  : memcmp(back, value, native_size) == 0);
}

static void external_numbers(void)
{
    check_external(&(long){-2}, MPI_LONG, "\xff\xff\xff\xfe", 4);
    check_external(&(unsigned long){0xfffffffe}, MPI_UNSIGNED_LONG, "\xff\xff\xff\xfe", 4);
    check_external(&(wchar_t){0xac01}, MPI_WCHAR, "\xac\x01", 2);
    check_external(&(long double){-1.5L}, MPI_LONG_DOUBLE, (char[16]){"\xbf\xff\x80"}, 16);
    check_external((float[]){1, -2}, MPI_COMPLEX, "\x3f\x80\0\0\xc0\0\0", 8);
    check_external((float[]){1, -2}, MPI_2REAL, "\x3f\x80\0\0\xc0\0\0", 8);
    check_external("abcdefghijklmnop", MPI_REAL16, "ponmlkjihgfedcba", 16);
    MPI_Datatype real;
    MPI_Type_create_f90_real(6, MPI_UNDEFINED, &real);
    check_external(&(float){-2}, real, "\xc0\0\0", 4);
}

static void bad_arguments(void)
{
    MPI_Comm_set_errhandler(MPI_COMM_SELF, MPI_ERRORS_RETURN);
    MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_RETURN);
    int numbers[4] = {1, 2, 3, 4}, packed[8] = {0};
    for (int start = 0; start <= 8; start += 8) {
        int position = start;
        MPI_Aint external = start;
        CHECK(class_of(MPI_Pack(numbers, 4, MPI_INT, packed, start + 12, &position,
                                MPI_COMM_SELF)) == MPI_ERR_TRUNCATE);
        CHECK(class_of(MPI_Pack_external("external32", numbers, 4, MPI_INT, packed, start + 12,
                                         &external)) == MPI_ERR_TRUNCATE);
        CHECK(class_of(MPI_Unpack_external("external32", packed, start + 12, &external, numbers, 4,
                                           MPI_INT)) == MPI_ERR_TRUNCATE);
        CHECK(position == start && external == start && packed[5] == 0 && numbers[3] == 4);
    }
    MPI_Datatype type;
    int size = 4, part = 3, start = 2;
    for (int dimensions = 0; dimensions < 2; dimensions++)
        CHECK(class_of(MPI_Type_create_subarray(dimensions, &size, &part, &start, MPI_ORDER_C,
                                                MPI_INT, &type)) == MPI_ERR_ARG);
    const int block = MPI_DISTRIBUTE_BLOCK, any = MPI_DISTRIBUTE_DFLT_DARG;
    for (int columns = 0; columns <= 2; columns += 2)
        CHECK(class_of(MPI_Type_create_darray(2, 0, 2, (int[]){4, 4}, (int[]){block, block},
                                              (int[]){any, any}, (int[]){2, columns}, MPI_ORDER_C,
                                              MPI_INT, &type)) == MPI_ERR_ARG);
}

/* No data of this size is needed. */
static void large_counts(void)
{
    const MPI_Count items = 3LL << 31;
    MPI_Datatype record, records;
    MPI_Type_create_struct(2, (int[]){1, 2}, (MPI_Aint[]){0, 8},
                           (MPI_Datatype[]){MPI_LONG, MPI_SHORT}, &record);
    MPI_Type_vector_c(items / 2, 2, 3, record, &records);
    MPI_Count size, count;
    MPI_Type_size_c(committed(records), &size);
    CHECK(size == items * 12);
    MPI_Pack_external_size_c("external32", 2, records, &size);
    CHECK(size == 2 * items * 8);

    MPI_Status status;
    int small;
    MPI_Status_set_elements_x(&status, records, items * 3);
    MPI_Get_count(&status, records, &small);
    CHECK(small == 1);
    MPI_Get_count_c(&status, committed(record), &count);
    CHECK(count == items);
    MPI_Get_count(&status, record, &small);
    CHECK(small == MPI_UNDEFINED);
    MPI_Get_elements(&status, records, &small);
    CHECK(small == MPI_UNDEFINED);
    MPI_Status_set_elements_x(&status, records, items * 6 - 1);
    MPI_Get_elements_c(&status, records, &count);
    CHECK(count == items * 6 - 1);
    MPI_Type_free(&records);
    MPI_Type_free(&record);

    /* A list of its rows would take 64 GiB. */
    MPI_Datatype face;
    MPI_Type_create_subarray(3, (int[]){1 << 16, 1 << 16, 4}, (int[]){1 << 16, 1 << 16, 1},
                             (int[]){0, 0, 3}, MPI_ORDER_C, MPI_CHAR, &face);
    MPI_Type_size_c(committed(face), &size);
    CHECK(size == 1LL << 32);
    MPI_Type_free(&face);
}

static void long_block(void)
{
    const MPI_Count length = (1LL << 31) + 16;
    uint8_t *source = map_periodic(2 * length + PERIOD, false);
    uint8_t *packed = map_periodic(2 * length, true);
    MPI_Datatype type;
    MPI_Count position = 0;
    MPI_Type_create_hindexed_block_c(1, length, (MPI_Count[]){PERIOD}, MPI_SHORT, &type);
    MPI_Pack_c(source, 1, committed(type), packed, 2 * length, &position, MPI_COMM_SELF);
    CHECK(position == 2 * length && memcmp(packed, source, PERIOD) == 0);
    MPI_Type_free(&type);
}

static void long_stride(void)
{
    const MPI_Aint stride = 3000L * PERIOD + 4;
    uint8_t *source = map_periodic(stride + 4, false), packed[8];
    MPI_Datatype type;
    int position = 0;
    MPI_Type_create_hvector(2, 1, stride, MPI_INT, &type);
    MPI_Pack(source, 1, committed(type), packed, sizeof packed, &position, MPI_COMM_SELF);
    CHECK(memcmp(packed, source, sizeof packed) == 0);
    position = 0;
    MPI_Unpack("abcdefgh", 8, &position, source, 1, type, MPI_COMM_SELF);
    CHECK(memcmp(source, "abcdefgh", 8) == 0);
    MPI_Type_free(&type);
}

int main(int argc, char **argv)
{
    const struct test_case cases[] = {
        TEST_CASE(padding),       TEST_CASE(long_stride),        TEST_CASE(long_block),
        TEST_CASE(block_cyclic),  TEST_CASE(sliding_windows),    TEST_CASE(deep_nesting),
        TEST_CASE(empty_member),  TEST_CASE(absolute_addresses), TEST_CASE(external_numbers),
        TEST_CASE(bad_arguments), TEST_CASE(large_counts),       {NULL, NULL}};
    return run_case(argc, argv, cases);
}
