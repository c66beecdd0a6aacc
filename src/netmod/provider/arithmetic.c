#include "netmod/provider/arithmetic.h"

#include "util/base.h"

#include <stdbool.h>
#include <string.h>

/* The cases of a switch that works out `result` from `target`, `operand` and `compare`. Those that
 * leave the target alone continue the loop around it. */
#define STORE_IF(op, condition)                                                                    \
    case op:                                                                                       \
        if (!(condition))                                                                          \
            continue;                                                                              \
        break;
#define STORE(op, value)                                                                           \
    case op:                                                                                       \
        result = (value);                                                                          \
        break;
/* clang-format off */
#define CASES_OF_ALL \
    STORE(FI_LOR, target != 0 || operand != 0) \
    STORE(FI_LAND, target != 0 && operand != 0) \
    STORE(FI_LXOR, (target != 0) != (operand != 0)) \
    STORE(FI_ATOMIC_WRITE, operand) \
    STORE_IF(FI_CSWAP, compare == target) \
    STORE_IF(FI_CSWAP_NE, compare != target)
#define CASES_OF_ORDERED \
    STORE_IF(FI_MIN, operand < target) \
    STORE_IF(FI_MAX, operand > target) \
    STORE_IF(FI_CSWAP_LE, compare <= target) \
    STORE_IF(FI_CSWAP_LT, compare < target) \
    STORE_IF(FI_CSWAP_GE, compare >= target) \
    STORE_IF(FI_CSWAP_GT, compare > target)
#define CASES_OF_COMPLEX CASES_OF_ALL \
    STORE(FI_SUM, target + operand) \
    STORE(FI_PROD, target * operand)
#define CASES_OF_REAL CASES_OF_COMPLEX CASES_OF_ORDERED
/* Sums and products wrap around, signed or not. */
#define CASES_OF_INTEGER CASES_OF_ALL CASES_OF_ORDERED \
    STORE(FI_SUM, (widest) target + (widest) operand) \
    STORE(FI_PROD, (widest) target * (widest) operand) \
    STORE(FI_BOR, target | operand) \
    STORE(FI_BAND, target & operand) \
    STORE(FI_BXOR, target ^ operand) \
    STORE(FI_MSWAP, (operand & compare) | (target & ~compare))
/* clang-format on */

/* FI_INT128 and FI_UINT128, which older headers lack. */
enum { INT128 = FI_LONG_DOUBLE_COMPLEX + 1, UINT128 };
typedef unsigned __int128 widest;

#define DATATYPES(X)                                                                               \
    X(FI_INT8, int8_t, INTEGER)                                                                    \
    X(FI_UINT8, uint8_t, INTEGER)                                                                  \
    X(FI_INT16, int16_t, INTEGER)                                                                  \
    X(FI_UINT16, uint16_t, INTEGER)                                                                \
    X(FI_INT32, int32_t, INTEGER)                                                                  \
    X(FI_UINT32, uint32_t, INTEGER)                                                                \
    X(FI_INT64, int64_t, INTEGER)                                                                  \
    X(FI_UINT64, uint64_t, INTEGER)                                                                \
    X(INT128, __int128, INTEGER)                                                                   \
    X(UINT128, widest, INTEGER)                                                                    \
    X(FI_FLOAT, float, REAL)                                                                       \
    X(FI_DOUBLE, double, REAL)                                                                     \
    X(FI_LONG_DOUBLE, long double, REAL)                                                           \
    X(FI_FLOAT_COMPLEX, float _Complex, COMPLEX)                                                   \
    X(FI_DOUBLE_COMPLEX, double _Complex, COMPLEX)                                                 \
    X(FI_LONG_DOUBLE_COMPLEX, long double _Complex, COMPLEX)

/* NOLINTBEGIN(bugprone-macro-parentheses): type is one */
#define DEFINE_APPLY(name, type, family)                                                           \
    static void apply_to_##name(unsigned op, uint8_t *targets, const uint8_t *operands,            \
                                const uint8_t *compares, size_t count)                             \
    {                                                                                              \
        for (size_t at = 0; at < count * sizeof(type); at += sizeof(type)) {                       \
            type target, operand, result, compare = 0;                                             \
            memcpy(&target, targets + at, sizeof target);                                          \
            memcpy(&operand, operands + at, sizeof operand);                                       \
            memcpy(&result, &operand, sizeof result);                                              \
            if (compares)                                                                          \
                memcpy(&compare, compares + at, sizeof compare);                                   \
            switch (op) {                                                                          \
                CASES_OF_##family                                                                  \
            }                                                                                      \
            memcpy(targets + at, &result, sizeof result);                                          \
        }                                                                                          \
    }
/* NOLINTEND(bugprone-macro-parentheses) */
DATATYPES(DEFINE_APPLY)

enum family { COMPLEX, REAL, INTEGER }; /* each has the operations of those before it */

#define ROW(name, type, family) [name] = {sizeof(type), family, apply_to_##name},
static const struct {
    size_t size;
    enum family family;
    void (*apply)(unsigned op, uint8_t *targets, const uint8_t *operands, const uint8_t *compares,
                  size_t count);
} datatypes[] = {DATATYPES(ROW)};

static enum family least_family_with(unsigned op)
{
    if (op == FI_BOR || op == FI_BAND || op == FI_BXOR || op == FI_MSWAP)
        return INTEGER;
    return op == FI_MIN || op == FI_MAX || op >= FI_CSWAP_LE ? REAL : COMPLEX;
}

size_t vmi_fi_element_size(enum vmi_fi_handler kind, unsigned datatype, unsigned op)
{
    if (datatype >= VMI_COUNT_OF(datatypes) || op > FI_MSWAP ||
        (op >= FI_CSWAP) != (kind == VMI_FI_COMPARE) ||
        (op == FI_ATOMIC_READ && kind != VMI_FI_FETCH) ||
        datatypes[datatype].family < least_family_with(op))
        return 0;
    return datatypes[datatype].size;
}

void vmi_fi_apply(unsigned datatype, unsigned op, void *targets, const void *operands,
                  const void *compares, size_t count)
{
    if (op != FI_ATOMIC_READ)
        datatypes[datatype].apply(op, targets, operands, compares, count);
}
