/* The datatypes of a stated size that MPICH 5 has, in reductions, accumulates and external32.
 * 2 to 15 ranks, whose sums are exact in the narrowest. */
#include "compatibility/expect.h"

enum { COUNT = 1000, LARGEST = 32 };

enum format { LOGICAL, INTEGER, HALF, BFLOAT, QUADRUPLE };

struct sized_type {
    const char *name;
    MPI_Datatype handle;
    enum format format;
    int part_size, parts;
};

#define NAMED(handle) #handle, handle
static const struct sized_type types[] = {
    {NAMED(MPI_LOGICAL1), LOGICAL, 1, 1},   {NAMED(MPI_LOGICAL2), LOGICAL, 2, 1},
    {NAMED(MPI_LOGICAL4), LOGICAL, 4, 1},   {NAMED(MPI_LOGICAL8), LOGICAL, 8, 1},
    {NAMED(MPI_LOGICAL16), LOGICAL, 16, 1}, {NAMED(MPI_INTEGER16), INTEGER, 16, 1},
    {NAMED(MPI_REAL2), HALF, 2, 1},         {NAMED(MPIX_C_FLOAT16), HALF, 2, 1},
    {NAMED(MPI_COMPLEX4), HALF, 2, 2},      {NAMED(MPIX_BFLOAT16), BFLOAT, 2, 1},
    {NAMED(MPI_REAL16), QUADRUPLE, 16, 1},  {NAMED(MPI_COMPLEX32), QUADRUPLE, 16, 2},
};

static unsigned __int128 floating(unsigned value, int exponent_bits, int fraction_bits)
{
    if (value == 0)
        return 0;
    int exponent = 31 - __builtin_clz(value);
    unsigned __int128 biased = (1U << (exponent_bits - 1)) - 1 + exponent;
    unsigned __int128 fraction = value - (1U << exponent);
    return biased << fraction_bits | fraction << (fraction_bits - exponent);
}

static unsigned __int128 bits_of(enum format format, unsigned value)
{
    switch (format) {
    case LOGICAL:
        return value % 2;
    case INTEGER: /* sums carry into the upper half */
        return (unsigned __int128) value << 63;
    case HALF:
        return floating(value, 5, 10);
    case BFLOAT:
        return floating(value, 8, 7);
    default:
        return floating(value, 15, 112);
    }
}

/* The sum of what the ranks from first up to end give. */
static char *vector_of(const struct sized_type *type, int first, int end)
{
    char *vector = zeroed((size_t) COUNT * LARGEST);
    for (int i = 0; i < COUNT * type->parts; i++) {
        unsigned sum = 0;
        for (int rank = first; rank < end; rank++)
            sum += (i + rank) % 7;
        unsigned __int128 bits = bits_of(type->format, sum);
        memcpy(vector + (size_t) i * type->part_size, &bits, type->part_size);
    }
    return vector;
}

static void is_described(const struct sized_type *type)
{
    char name[MPI_MAX_OBJECT_NAME];
    int length;
    MPI_Aint lower, extent;
    MPI_Type_get_name(type->handle, name, &length);
    CHECK(strcmp(name, type->name) == 0);
    MPI_Datatype record;
    MPI_Aint size = (MPI_Aint) type->part_size * type->parts;
    MPI_Type_create_struct(2, (int[]){1, 1}, (MPI_Aint[]){0, size},
                           (MPI_Datatype[]){type->handle, MPI_CHAR}, &record);
    MPI_Type_get_extent(record, &lower, &extent);
    CHECK(extent == size + type->part_size);
    MPI_Type_free(&record);
}

static void is_summed(const struct sized_type *type)
{
    size_t size = (size_t) COUNT * type->part_size * type->parts;
    MPI_Op sum = type->format == LOGICAL ? MPI_LXOR : MPI_SUM;
    char *own = vector_of(type, world_rank(), world_rank() + 1), *found = zeroed(size);
    char *expected = vector_of(type, 0, world_size());
    MPI_Allreduce(own, found, COUNT, type->handle, sum, MPI_COMM_WORLD);
    CHECK(memcmp(found, expected, size) == 0);

    MPI_Win window;
    memset(found, 0, size);
    MPI_Win_create(found, (MPI_Aint) size, 1, MPI_INFO_NULL, MPI_COMM_WORLD, &window);
    MPI_Win_fence(0, window);
    MPI_Accumulate(own, COUNT, type->handle, 0, 0, COUNT, type->handle, sum, window);
    MPI_Win_fence(0, window);
    CHECK(world_rank() != 0 || memcmp(found, expected, size) == 0);
    MPI_Win_free(&window);
    free(own);
    free(found);
    free(expected);
}

static void is_big_endian_in_external32(const struct sized_type *type)
{
    char *own = vector_of(type, 1, 2), packed[LARGEST];
    MPI_Aint position = 0;
    MPI_Pack_external("external32", own, 1, type->handle, packed, sizeof packed, &position);
    CHECK(position == (MPI_Aint) type->part_size * type->parts);
    for (int i = 0; i < position; i++)
        CHECK(packed[i] == own[i ^ (type->part_size - 1)]);
    free(own);
}

static uint16_t bfloat(MPI_Op op, uint16_t left, uint16_t right)
{
    MPI_Reduce_local(&left, &right, 1, MPIX_BFLOAT16, op);
    return right;
}

static void bfloats_are_rounded_to_even(void)
{
    uint16_t n[20];
    for (unsigned i = 0; i < 20; i++)
        n[i] = (uint16_t) floating(i, 8, 7);
    CHECK(bfloat(MPI_MIN, n[3], n[5]) == n[3] && bfloat(MPI_MAX, n[5], n[3]) == n[5]);
    uint16_t n256 = bfloat(MPI_PROD, n[16], n[16]); /* from here, steps are 2 */
    CHECK(n256 == 0x4380);
    CHECK(bfloat(MPI_SUM, n256, n[1]) == n256 && bfloat(MPI_SUM, n256, n[3]) == n256 + 2);
}

int main(void)
{
    MPI_Init(NULL, NULL);
    for (size_t i = 0; i < sizeof types / sizeof *types; i++) {
        is_described(&types[i]);
        is_summed(&types[i]);
        is_big_endian_in_external32(&types[i]);
    }
    bfloats_are_rounded_to_even();
    return finish();
}
