#include "netmod/ch4/rma/arithmetic.h"

#include "netmod/ch4/coll/reducer.h"
#include "util/copy.h"
#include "util/memory.h"

/* Small enough that what was just read is still in the first cache. */
enum { BLOCK = 8192 };

VMI_NOINLINE static bool look_up(MPI_Op op, MPI_Datatype element,
                                 struct vmi_ch4_arithmetic *arithmetic)
{
    if (op < MPI_MAX || op > MPI_NO_OP || !vmi_ch4_is_element(element) ||
        MPIR_Datatype_get_basic_size(element) == 0 ||
        MPIR_OP_HDL_TO_DTYPE_FN(op)(element) != MPI_SUCCESS)
        return false;
    *arithmetic = (struct vmi_ch4_arithmetic){op, element, vmi_ch4_kernel(op, element)};
    return true;
}

bool vmi_ch4_arithmetic_find(MPI_Op op, MPI_Datatype element, struct vmi_ch4_arithmetic *arithmetic)
{
    static struct vmi_ch4_arithmetic last = {MPI_NO_OP, MPI_BYTE, NULL};
    if (VMI_UNLIKELY(op != last.op || element != last.element) && !look_up(op, element, &last))
        return false;
    *arithmetic = last;
    return true;
}

/* Frames are aligned to 8 bytes, which is too little for some of MPICH's elements. */
VMI_NOINLINE static void combine_by_mpich(const struct vmi_ch4_arithmetic *arithmetic, void *target,
                                          const void *operands, size_t size)
{
    MPI_Datatype element = arithmetic->element;
    size_t element_size = (size_t) MPIR_Datatype_get_basic_size(element);
    size_t alignment = VMI_MIN(element_size, _Alignof(max_align_t));
    void *copy = (uintptr_t) operands % alignment ? vmi_duplicate(operands, size) : NULL;
    MPI_Aint count = (MPI_Aint) (size / element_size);
    MPIR_OP_HDL_TO_FN(arithmetic->op)(copy ? copy : (void *) operands, target, &count, &element);
    free(copy);
}

static inline void combine(const struct vmi_ch4_arithmetic *arithmetic, void *target,
                           const void *operands, size_t size)
{
    if (arithmetic->kernel)
        arithmetic->kernel->apply(arithmetic->kernel, target, operands, target, size);
    else if (arithmetic->op == MPI_REPLACE)
        vmi_copy(target, operands, size);
    else if (arithmetic->op != MPI_NO_OP)
        combine_by_mpich(arithmetic, target, operands, size);
}

VMI_NOINLINE static void fetch_in_blocks(const struct vmi_ch4_arithmetic *arithmetic, char *target,
                                         const char *operands, char *old, size_t size)
{
    size_t step = BLOCK - BLOCK % (size_t) MPIR_Datatype_get_basic_size(arithmetic->element);
    _Alignas(VMI_CACHE_LINE) char saved[BLOCK];
    for (size_t done = 0; done < size; done += step) {
        size_t length = VMI_MIN(step, size - done);
        if (old == operands)
            memcpy(saved, operands + done, length);
        memcpy(old + done, target + done, length);
        combine(arithmetic, target + done, old == operands ? saved : operands + done, length);
    }
}

void vmi_ch4_arithmetic_apply(const struct vmi_ch4_arithmetic *arithmetic, void *target,
                              const void *operands, void *old, size_t size)
{
    if (old && arithmetic->op != MPI_NO_OP && (old == operands || size > BLOCK)) {
        fetch_in_blocks(arithmetic, target, operands, old, size);
        return;
    }
    if (old)
        vmi_copy(old, target, size);
    combine(arithmetic, target, operands, size);
}

static inline void swap(void *target, const void *replacement, const void *compared, void *old,
                        size_t size)
{
    uint8_t before[VMI_CH4_SWAP_LIMIT];
    memcpy(before, target, size);
    if (memcmp(before, compared, size) == 0)
        memcpy(target, replacement, size);
    memcpy(old, before, size);
}

void vmi_ch4_swap_if_equal(void *target, const void *replacement, const void *compared, void *old,
                           size_t size)
{
    /* With a constant size, it makes no calls. */
    if (size == sizeof(uint64_t))
        swap(target, replacement, compared, old, sizeof(uint64_t));
    else if (size == sizeof(uint32_t))
        swap(target, replacement, compared, old, sizeof(uint32_t));
    else if (size == 1)
        swap(target, replacement, compared, old, 1);
    else
        swap(target, replacement, compared, old, VMI_MIN(size, VMI_CH4_SWAP_LIMIT));
}
