/* What accumulates and their relatives do to an array of one predefined element. The caller sees to
 * it that no other does so at the same time. */
#ifndef VMI_NETMOD_CH4_RMA_ARITHMETIC_H
#define VMI_NETMOD_CH4_RMA_ARITHMETIC_H

#include "netmod/ch4/glue.h"

#include "coll/stream.h"

struct vmi_ch4_arithmetic {
    MPI_Op op;
    MPI_Datatype element;
    const struct vmi_reducer *kernel; /* NULL: MPICH computes it, or there is nothing to compute */
};

/* Takes any handles. False unless both are predefined, and the one applies to the other. */
bool vmi_ch4_arithmetic_find(MPI_Op op, MPI_Datatype element,
                             struct vmi_ch4_arithmetic *arithmetic);
/* old, which gets what the target held, may be NULL or the operands. size is in bytes. */
void vmi_ch4_arithmetic_apply(const struct vmi_ch4_arithmetic *arithmetic, void *target,
                              const void *operands, void *old, size_t size);

enum { VMI_CH4_SWAP_LIMIT = 16 };
/* For integers, logicals and bytes, up to that size. old may be either of the two before it. */
void vmi_ch4_swap_if_equal(void *target, const void *replacement, const void *compared, void *old,
                           size_t size);

static inline bool vmi_ch4_is_element(MPI_Datatype datatype)
{
    return (unsigned) datatype >> HANDLE_MPI_KIND_SHIFT == MPI_BYTE >> HANDLE_MPI_KIND_SHIFT;
}

#endif
