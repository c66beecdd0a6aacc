#include "coll/kernels.h"

#include "util/base.h"

/* Integers are added and multiplied unsigned, which wraps; 1U keeps narrow ones from becoming int.
 */
#define ADD(a, b) ((a) + (b))
#define MULTIPLY(a, b) (1U * (a) * (b))
#define LESSER(a, b) ((b) < (a) ? (b) : (a))
#define GREATER(a, b) ((b) > (a) ? (b) : (a))
#define AND(a, b) ((a) & (b))
#define OR(a, b) ((a) | (b))
#define XOR(a, b) ((a) ^ (b))

/* Each names its row and column in the table, the type it computes in, and its operation. */
#define FOR_INTEGERS(X, number, type, unsigned_type)                                               \
    X(VMI_SUM, number, unsigned_type, ADD)                                                         \
    X(VMI_PRODUCT, number, unsigned_type, MULTIPLY)                                                \
    X(VMI_MINIMUM, number, type, LESSER)                                                           \
    X(VMI_MAXIMUM, number, type, GREATER)                                                          \
    X(VMI_BITWISE_AND, number, unsigned_type, AND)                                                 \
    X(VMI_BITWISE_OR, number, unsigned_type, OR)                                                   \
    X(VMI_BITWISE_XOR, number, unsigned_type, XOR)
#define FOR_REALS(X, number, type)                                                                 \
    X(VMI_SUM, number, type, ADD)                                                                  \
    X(VMI_PRODUCT, number, type, MULTIPLY)                                                         \
    X(VMI_MINIMUM, number, type, LESSER)                                                           \
    X(VMI_MAXIMUM, number, type, GREATER)
#define KERNELS(X)                                                                                 \
    FOR_INTEGERS(X, VMI_INT8, int8_t, uint8_t)                                                     \
    FOR_INTEGERS(X, VMI_INT16, int16_t, uint16_t)                                                  \
    FOR_INTEGERS(X, VMI_INT32, int32_t, uint32_t)                                                  \
    FOR_INTEGERS(X, VMI_INT64, int64_t, uint64_t)                                                  \
    FOR_INTEGERS(X, VMI_UINT8, uint8_t, uint8_t)                                                   \
    FOR_INTEGERS(X, VMI_UINT16, uint16_t, uint16_t)                                                \
    FOR_INTEGERS(X, VMI_UINT32, uint32_t, uint32_t)                                                \
    FOR_INTEGERS(X, VMI_UINT64, uint64_t, uint64_t)                                                \
    FOR_REALS(X, VMI_FLOAT, float)                                                                 \
    FOR_REALS(X, VMI_DOUBLE, double)

#define UNROLLED _Pragma("GCC unroll 32")

/* A whole vector is computed before any of it is stored. The compiler then needs no promise about
 * overlap to use vector instructions. */
#define DEFINE_KERNEL(name, type, operation, vector_bytes)                                         \
    static void name(const struct vmi_reducer *reducer VMI_UNUSED, const void *left,               \
                     const void *right, void *target, uint64_t length)                             \
    {                                                                                              \
        typedef __typeof__(type) __attribute__((aligned(1), may_alias)) loose;                     \
        enum { LANES = (vector_bytes) / sizeof(type) };                                            \
        const loose *a = left, *b = right;                                                         \
        loose *out = target;                                                                       \
        size_t count = length / sizeof(type), i = 0;                                               \
        for (; i + LANES <= count; i += LANES) {                                                   \
            type vector[LANES];                                                                    \
            UNROLLED for (size_t lane = 0; lane < LANES; lane++) vector[lane] =                    \
                (type) operation(a[i + lane], b[i + lane]);                                        \
            UNROLLED for (size_t lane = 0; lane < LANES; lane++) out[i + lane] = vector[lane];     \
        }                                                                                          \
        for (; i < count; i++)                                                                     \
            out[i] = (type) operation(a[i], b[i]);                                                 \
    }

#define DEFINE_PORTABLE(arithmetic, number, type, operation)                                       \
    DEFINE_KERNEL(portable_##arithmetic##_##number, type, operation, 16)
#define LIST_PORTABLE(arithmetic, number, type, operation)                                         \
    [arithmetic][number] = {portable_##arithmetic##_##number},
KERNELS(DEFINE_PORTABLE)
static const struct vmi_reducer portable[VMI_ARITHMETICS][VMI_NUMBERS] = {KERNELS(LIST_PORTABLE)};

#ifdef __x86_64__
#define DEFINE_AVX2(arithmetic, number, type, operation)                                           \
    __attribute__((target("avx2"))) DEFINE_KERNEL(avx2_##arithmetic##_##number, type, operation, 32)
#define LIST_AVX2(arithmetic, number, type, operation)                                             \
    [arithmetic][number] = {avx2_##arithmetic##_##number},
KERNELS(DEFINE_AVX2)
static const struct vmi_reducer avx2[VMI_ARITHMETICS][VMI_NUMBERS] = {KERNELS(LIST_AVX2)};

/* What does not fill a wide vector is left to the narrower kernel. */
#define DEFINE_AVX512(arithmetic, number, type, operation)                                         \
    __attribute__((target("avx512f,avx512bw,avx512dq"))) DEFINE_KERNEL(                            \
        wide_##arithmetic##_##number, type, operation,                                             \
        64) static void avx512_##arithmetic##_##number(const struct vmi_reducer *reducer,          \
                                                       const void *left, const void *right,        \
                                                       void *target, uint64_t length)              \
    {                                                                                              \
        uint64_t wide = length < 256 ? 0 : length - length % 64;                                   \
        if (wide > 0)                                                                              \
            wide_##arithmetic##_##number(reducer, left, right, target, wide);                      \
        avx2_##arithmetic##_##number(reducer, (const char *) left + wide,                          \
                                     (const char *) right + wide, (char *) target + wide,          \
                                     length - wide);                                               \
    }
#define LIST_AVX512(arithmetic, number, type, operation)                                           \
    [arithmetic][number] = {avx512_##arithmetic##_##number},
KERNELS(DEFINE_AVX512)
static const struct vmi_reducer avx512[VMI_ARITHMETICS][VMI_NUMBERS] = {KERNELS(LIST_AVX512)};
#endif

static const struct vmi_reducer *if_defined(const struct vmi_reducer *kernel)
{
    return kernel->apply ? kernel : NULL;
}

const struct vmi_reducer *vmi_kernel_portable(enum vmi_arithmetic arithmetic,
                                              enum vmi_number number)
{
    return if_defined(&portable[arithmetic][number]);
}

const struct vmi_reducer *vmi_kernel(enum vmi_arithmetic arithmetic, enum vmi_number number)
{
#ifdef __x86_64__
    /* Processors from before VBMI2 lower their clock for wide vectors. */
    if (__builtin_cpu_supports("avx512vbmi2") && __builtin_cpu_supports("avx512dq"))
        return if_defined(&avx512[arithmetic][number]);
    if (__builtin_cpu_supports("avx2"))
        return if_defined(&avx2[arithmetic][number]);
#endif
    return vmi_kernel_portable(arithmetic, number);
}
