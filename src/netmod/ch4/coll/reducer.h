/* An MPI operation on a datatype, applied to packed elements. */
#ifndef VMI_NETMOD_CH4_COLL_REDUCER_H
#define VMI_NETMOD_CH4_COLL_REDUCER_H

#include "netmod/ch4/glue.h"

#include "coll/stream.h"

/* For what has no kernel: MPICH's own arithmetic, or the user's. */
struct vmi_ch4_reducer {
    struct vmi_reducer base;
    MPI_Datatype datatype;
    MPI_Op op;
    int error;
};

/* The kernel of coll/kernels.h that does this, or NULL. */
const struct vmi_reducer *vmi_ch4_kernel(MPI_Op op, MPI_Datatype datatype);

/* Room for elements that an operation will see, laid out from *address. Returns what to free. */
void *vmi_ch4_allocate_operand(MPI_Aint count, MPI_Datatype datatype, void **address);

/* Holds the operation and the datatype until it is closed. */
void vmi_ch4_reducer_open(struct vmi_ch4_reducer *reducer, MPI_Op op, MPI_Datatype datatype);
void vmi_ch4_reducer_close(struct vmi_ch4_reducer *reducer);

#endif
