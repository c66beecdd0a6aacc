/* MPI's predefined arithmetic on arrays of plain numbers, with AVX2 or AVX-512 where the processor
 * has it. Every variant gives the same bits. */
#ifndef VMI_COLL_KERNELS_H
#define VMI_COLL_KERNELS_H

#include "coll/stream.h"

enum vmi_arithmetic {
    VMI_SUM,
    VMI_PRODUCT,
    VMI_MINIMUM,
    VMI_MAXIMUM,
    VMI_BITWISE_AND,
    VMI_BITWISE_OR,
    VMI_BITWISE_XOR,
    VMI_ARITHMETICS
};

enum vmi_number {
    VMI_INT8,
    VMI_INT16,
    VMI_INT32,
    VMI_INT64,
    VMI_UINT8,
    VMI_UINT16,
    VMI_UINT32,
    VMI_UINT64,
    VMI_FLOAT,
    VMI_DOUBLE,
    VMI_NUMBERS
};

/* NULL for bitwise arithmetic on floating point. */
const struct vmi_reducer *vmi_kernel(enum vmi_arithmetic arithmetic, enum vmi_number number);
const struct vmi_reducer *vmi_kernel_portable(enum vmi_arithmetic arithmetic,
                                              enum vmi_number number);

#endif
