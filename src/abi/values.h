/* Integers and addresses: vmi_abi_rank_in gives the native value, vmi_abi_rank_out the standard
 * one, and so on. Each pair is a bijection, so a value that is invalid in one ABI is invalid in the
 * other, and one that a program makes up comes back as it was. */
#ifndef VMI_ABI_VALUES_H
#define VMI_ABI_VALUES_H

#include "abi/constants.h"
#include "util/base.h"

#include <limits.h>
#include <mpi.h>
#include <stdint.h>

/* Marks a result that the native library has not given. */
#define VMI_ABI_UNSET ((intptr_t) INT_MIN)

#define VMI_ABI_STANDARD_VALUE(name, value) (value),
#define VMI_ABI_NATIVE_VALUE(name, value) MPI_##name,

static inline int vmi_abi_find(int value, const int *values, int count)
{
#pragma GCC unroll 4
    for (int i = 0; i < count; i++)
        if (values[i] == value)
            return i;
    return -1;
}

static inline int vmi_abi_convert(int value, const int *from, const int *to, int count)
{
    int index = vmi_abi_find(value, from, count);
    if (index >= 0)
        return to[index];
    /* A value that has a meaning only in the other ABI takes one that has none there. */
    while ((index = vmi_abi_find(value, to, count)) >= 0)
        value = from[index];
    return value;
}

static inline int vmi_abi_convert_bits(int value, const int *from, const int *to, int count)
{
    int converted = 0;
    for (int i = 0; i < count; i++) {
        converted |= value & from[i] ? to[i] : 0;
        value &= ~from[i];
    }
    return converted | value;
}

/* is_plain is true of a value that is the same in both. */
#define VMI_ABI_CONVERSIONS(kind, LIST, convert, is_plain)                                         \
    static const int vmi_abi_standard_##kind[] = {VMI_ABI_##LIST(VMI_ABI_STANDARD_VALUE)};         \
    static const int vmi_abi_native_##kind[] = {VMI_ABI_##LIST(VMI_ABI_NATIVE_VALUE)};             \
    static inline int vmi_abi_##kind##_in(int value)                                               \
    {                                                                                              \
        return VMI_LIKELY(is_plain)                                                                \
                   ? value                                                                         \
                   : convert(value, vmi_abi_standard_##kind, vmi_abi_native_##kind,                \
                             VMI_COUNT_OF(vmi_abi_native_##kind));                                 \
    }                                                                                              \
    static inline int vmi_abi_##kind##_out(int value)                                              \
    {                                                                                              \
        return VMI_LIKELY(is_plain)                                                                \
                   ? value                                                                         \
                   : convert(value, vmi_abi_native_##kind, vmi_abi_standard_##kind,                \
                             VMI_COUNT_OF(vmi_abi_native_##kind));                                 \
    }
#define VMI_ABI_CHOICE(kind, LIST) VMI_ABI_CONVERSIONS(kind, LIST, vmi_abi_convert, 0)

/* Out of line, so that the rare error costs the callers no registers. */
int vmi_abi_convert_error(int value, const int *from, const int *to, int count)
    __attribute__((cold));

/* An error code that is more than a class keeps its native value, which leads to its message. */
VMI_ABI_CONVERSIONS(error, ERROR, vmi_abi_convert_error, value == MPI_SUCCESS)
VMI_ABI_CONVERSIONS(rank, RANK, vmi_abi_convert, value >= 0)
VMI_ABI_CONVERSIONS(tag, TAG, vmi_abi_convert, value >= 0)
VMI_ABI_CONVERSIONS(amode, AMODE, vmi_abi_convert_bits, value == 0)
VMI_ABI_CONVERSIONS(assertion, ASSERTION, vmi_abi_convert_bits, value == 0)
VMI_ABI_CHOICE(binding, BINDING)
VMI_ABI_CHOICE(block_size, BLOCK_SIZE)
VMI_ABI_CHOICE(combiner, COMBINER)
VMI_ABI_CHOICE(comparison, COMPARISON)
VMI_ABI_CHOICE(distribution, DISTRIBUTION)
VMI_ABI_CHOICE(flavor, FLAVOR)
VMI_ABI_CHOICE(keyval, KEYVAL)
VMI_ABI_CHOICE(lock_type, LOCK_TYPE)
VMI_ABI_CHOICE(model, MODEL)
VMI_ABI_CHOICE(order, ORDER)
VMI_ABI_CHOICE(ordering, ORDERING)
VMI_ABI_CHOICE(pvar_class, PVAR_CLASS)
VMI_ABI_CHOICE(safety, SAFETY)
VMI_ABI_CHOICE(scope, SCOPE)
VMI_ABI_CHOICE(split_type, SPLIT_TYPE)
VMI_ABI_CHOICE(thread_level, THREAD_LEVEL)
VMI_ABI_CHOICE(topology, TOPOLOGY)
VMI_ABI_CHOICE(typeclass, TYPECLASS)
VMI_ABI_CHOICE(verbosity, VERBOSITY)
VMI_ABI_CHOICE(whence, WHENCE)

static inline void *vmi_abi_buffer_in(const void *buffer)
{
    if ((uintptr_t) buffer == VMI_ABI_MPI_IN_PLACE)
        return MPI_IN_PLACE;
    return (uintptr_t) buffer == VMI_ABI_MPI_BUFFER_AUTOMATIC ? MPI_BUFFER_AUTOMATIC
                                                              : (void *) buffer;
}

static inline int *vmi_abi_weights_in(const int *weights)
{
    if ((uintptr_t) weights == VMI_ABI_MPI_UNWEIGHTED)
        return MPI_UNWEIGHTED;
    return (uintptr_t) weights == VMI_ABI_MPI_WEIGHTS_EMPTY ? MPI_WEIGHTS_EMPTY : (int *) weights;
}

static inline MPI_T_pvar_handle vmi_abi_pvar_handle_in(MPI_T_pvar_handle handle)
{
    return (uintptr_t) handle == VMI_ABI_MPI_T_PVAR_ALL_HANDLES ? MPI_T_PVAR_ALL_HANDLES : handle;
}

static inline MPI_Offset vmi_abi_displacement_in(MPI_Offset displacement)
{
    return displacement == VMI_ABI_MPI_DISPLACEMENT_CURRENT ? MPI_DISPLACEMENT_CURRENT
                                                            : displacement;
}

#endif
