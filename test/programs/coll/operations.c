/* Every predefined operation on every predefined number. Those that MPI defines give the right
 * value; any other gives that or an error. 3 ranks. */
#include "coll/forms.h"

#include <complex.h>
#include <limits.h>

enum { RANKS = 3, COUNT = 37, WIDEST = 32 };
enum group {
    SIGNED = 1,
    UNSIGNED = 2,
    FORTRAN = 4,
    REAL = 8,
    COMPLEX = 16,
    LOGICAL = 32,
    BYTE = 64
};
enum { C_INTEGER = SIGNED | UNSIGNED, INTEGER = C_INTEGER | FORTRAN };

typedef long double complex value;
#ifdef __x86_64__
typedef __float128 quadruple;
#else
typedef long double quadruple;
#endif

struct number {
    MPI_Datatype type;
    enum group group;
    void (*store)(void *array, int index, value number);
    value (*load)(const void *array, int index);
};

#define ACCESSORS(name, type)                                                                      \
    static void store_##name(void *array, int index, value number)                                 \
    {                                                                                              \
        ((type *) array)[index] = (type) number;                                                   \
    }                                                                                              \
    static value load_##name(const void *array, int index)                                         \
    {                                                                                              \
        return ((const type *) array)[index];                                                      \
    }
ACCESSORS(i8, int8_t)
ACCESSORS(i16, int16_t)
ACCESSORS(i32, int32_t)
ACCESSORS(i64, int64_t)
ACCESSORS(u8, uint8_t)
ACCESSORS(u16, uint16_t)
ACCESSORS(u32, uint32_t)
ACCESSORS(u64, uint64_t)
ACCESSORS(f32, float)
ACCESSORS(f64, double)
ACCESSORS(f80, long double)
ACCESSORS(f128, quadruple)
ACCESSORS(c32, float complex)
ACCESSORS(c64, double complex)
ACCESSORS(c80, value)
ACCESSORS(flag, bool)
#define AS(name) store_##name, load_##name

static const struct number numbers[] = {
#if CHAR_MIN < 0
    {MPI_CHAR, SIGNED, AS(i8)},
#else
    {MPI_CHAR, UNSIGNED, AS(u8)},
#endif
    {MPI_SIGNED_CHAR, SIGNED, AS(i8)},
    {MPI_SHORT, SIGNED, AS(i16)},
    {MPI_INT, SIGNED, AS(i32)},
    {MPI_LONG, SIGNED, AS(i64)},
    {MPI_LONG_LONG, SIGNED, AS(i64)},
    {MPI_INT8_T, SIGNED, AS(i8)},
    {MPI_INT16_T, SIGNED, AS(i16)},
    {MPI_INT32_T, SIGNED, AS(i32)},
    {MPI_INT64_T, SIGNED, AS(i64)},
    {MPI_UNSIGNED_CHAR, UNSIGNED, AS(u8)},
    {MPI_UNSIGNED_SHORT, UNSIGNED, AS(u16)},
    {MPI_UNSIGNED, UNSIGNED, AS(u32)},
    {MPI_UNSIGNED_LONG, UNSIGNED, AS(u64)},
    {MPI_UNSIGNED_LONG_LONG, UNSIGNED, AS(u64)},
    {MPI_UINT8_T, UNSIGNED, AS(u8)},
    {MPI_UINT16_T, UNSIGNED, AS(u16)},
    {MPI_UINT32_T, UNSIGNED, AS(u32)},
    {MPI_UINT64_T, UNSIGNED, AS(u64)},
    {MPI_AINT, FORTRAN, AS(i64)},
    {MPI_OFFSET, FORTRAN, AS(i64)},
    {MPI_COUNT, FORTRAN, AS(i64)},
    {MPI_INTEGER, FORTRAN, AS(i32)},
    {MPI_INTEGER1, FORTRAN, AS(i8)},
    {MPI_INTEGER2, FORTRAN, AS(i16)},
    {MPI_INTEGER4, FORTRAN, AS(i32)},
    {MPI_INTEGER8, FORTRAN, AS(i64)},
    {MPI_FLOAT, REAL, AS(f32)},
    {MPI_DOUBLE, REAL, AS(f64)},
    {MPI_LONG_DOUBLE, REAL, AS(f80)},
    {MPI_REAL, REAL, AS(f32)},
    {MPI_DOUBLE_PRECISION, REAL, AS(f64)},
    {MPI_REAL4, REAL, AS(f32)},
    {MPI_REAL8, REAL, AS(f64)},
    {MPI_REAL16, REAL, AS(f128)},
    {MPI_C_FLOAT_COMPLEX, COMPLEX, AS(c32)},
    {MPI_C_DOUBLE_COMPLEX, COMPLEX, AS(c64)},
    {MPI_C_LONG_DOUBLE_COMPLEX, COMPLEX, AS(c80)},
    {MPI_CXX_FLOAT_COMPLEX, COMPLEX, AS(c32)},
    {MPI_CXX_DOUBLE_COMPLEX, COMPLEX, AS(c64)},
    {MPI_CXX_LONG_DOUBLE_COMPLEX, COMPLEX, AS(c80)},
    {MPI_COMPLEX, COMPLEX, AS(c32)},
    {MPI_DOUBLE_COMPLEX, COMPLEX, AS(c64)},
    {MPI_COMPLEX8, COMPLEX, AS(c32)},
    {MPI_COMPLEX16, COMPLEX, AS(c64)},
    {MPI_C_BOOL, LOGICAL, AS(flag)},
    {MPI_CXX_BOOL, LOGICAL, AS(flag)},
    {MPI_LOGICAL, LOGICAL, AS(i32)},
    {MPI_BYTE, BYTE, AS(u8)},
};

static const struct {
    MPI_Op op;
    unsigned groups;
} operations[] = {
    {MPI_MAX, INTEGER | REAL},           {MPI_MIN, INTEGER | REAL},
    {MPI_SUM, INTEGER | REAL | COMPLEX}, {MPI_PROD, INTEGER | REAL | COMPLEX},
    {MPI_LAND, C_INTEGER | LOGICAL},     {MPI_LOR, C_INTEGER | LOGICAL},
    {MPI_LXOR, C_INTEGER | LOGICAL},     {MPI_BAND, INTEGER | BYTE},
    {MPI_BOR, INTEGER | BYTE},           {MPI_BXOR, INTEGER | BYTE},
};

static value operand(const struct number *number, MPI_Op op, int rank, int index)
{
    int small = (index * (rank + 2) + index / 5 * rank) % 5;
    if (number->group == LOGICAL)
        return small % 2;
    if (number->group == COMPLEX)
        return small - 2 + (rank - 1) * I;
    if (number->group & (SIGNED | FORTRAN | REAL))
        return small - 2;
    /* The highest bit is no sign. */
    int bytes;
    MPI_Type_size(number->type, &bytes);
    bool compares = op == MPI_MAX || op == MPI_MIN;
    return compares && small == 3 ? (long double) (UINT64_C(1) << (8 * bytes - 1)) : small;
}

static value apply(MPI_Op op, value left, value right)
{
    if (op == MPI_MAX || op == MPI_MIN)
        return (creall(left) < creall(right)) == (op == MPI_MIN) ? left : right;
    if (op == MPI_SUM || op == MPI_PROD)
        return op == MPI_SUM ? left + right : left * right;
    long a = (long) creall(left), b = (long) creall(right);
    if (op == MPI_LAND || op == MPI_LOR || op == MPI_LXOR)
        return op == MPI_LAND ? a && b : op == MPI_LOR ? a || b : !a != !b;
    return op == MPI_BAND ? a & b : op == MPI_BOR ? a | b : a ^ b;
}

static void expect(const struct number *number, MPI_Op op, int ranks, const void *result)
{
    for (int i = 0; i < COUNT; i++) {
        value total = operand(number, op, 0, i);
        for (int rank = 1; rank < ranks; rank++)
            total = apply(op, total, operand(number, op, rank, i));
        CHECK(number->load(result, i) == total);
    }
}

static void try_pairing(const struct number *number, MPI_Op op, bool is_defined)
{
    _Alignas(WIDEST) char own[COUNT * WIDEST], first[COUNT * WIDEST], result[COUNT * WIDEST];
    for (int i = 0; i < COUNT; i++) {
        number->store(own, i, operand(number, op, world_rank(), i));
        number->store(first, i, operand(number, op, 0, i));
        number->store(result, i, operand(number, op, 1, i));
    }
    int error = MPI_Reduce_local(first, result, COUNT, number->type, op);
    CHECK(error == MPI_SUCCESS || (!is_defined && error_class(error) == MPI_ERR_OP));
    if (!error)
        expect(number, op, 2, result);
    CHECK(error_class(MPI_Allreduce(own, result, COUNT, number->type, op, MPI_COMM_WORLD)) ==
          error_class(error));
    if (!error)
        expect(number, op, RANKS, result);
}

/* Ranks 1 and 2 tie for the greatest value, and the later has the lower index. */
#define TRY_PAIR(datatype, value_type, index_type)                                                 \
    do {                                                                                           \
        struct {                                                                                   \
            value_type value;                                                                      \
            index_type index;                                                                      \
        } own[COUNT], most[COUNT], least[COUNT];                                                   \
        for (int i = 0; i < COUNT; i++) {                                                          \
            own[i].value = (value_type) (i - 9 + (world_rank() > 0));                              \
            own[i].index = (index_type) (i - world_rank());                                        \
        }                                                                                          \
        CHECK(!MPI_Allreduce(own, most, COUNT, datatype, MPI_MAXLOC, MPI_COMM_WORLD));             \
        CHECK(!MPI_Scan(own, least, COUNT, datatype, MPI_MINLOC, MPI_COMM_WORLD));                 \
        for (int i = 0; i < COUNT; i++) {                                                          \
            CHECK((int) most[i].value == i - 8 && (int) most[i].index == i - 2);                   \
            CHECK((int) least[i].value == i - 9 && (int) least[i].index == i);                     \
        }                                                                                          \
    } while (0)

/* NOLINTNEXTLINE(readability-function-cognitive-complexity,readability-function-size): a table */
static void try_pairs(void)
{
    TRY_PAIR(MPI_FLOAT_INT, float, int);
    TRY_PAIR(MPI_DOUBLE_INT, double, int);
    TRY_PAIR(MPI_LONG_DOUBLE_INT, long double, int);
    TRY_PAIR(MPI_SHORT_INT, short, int);
    TRY_PAIR(MPI_2INT, int, int);
    TRY_PAIR(MPI_LONG_INT, long, int);
    TRY_PAIR(MPI_2INTEGER, int, int);
    TRY_PAIR(MPI_2REAL, float, float);
    TRY_PAIR(MPI_2DOUBLE_PRECISION, double, double);
}

int main(int argc, char **argv)
{
    MPI_Init(&argc, &argv);
    CHECK(world_size() == RANKS);
    MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_RETURN);
    MPI_Comm_set_errhandler(MPI_COMM_SELF, MPI_ERRORS_RETURN);
    for (size_t op = 0; op < sizeof operations / sizeof *operations; op++)
        for (size_t i = 0; i < sizeof numbers / sizeof *numbers; i++)
            try_pairing(&numbers[i], operations[op].op, operations[op].groups & numbers[i].group);
    try_pairs();
    return finish();
}
