/* A nonblocking collective reads a small input at the call. Our plans see to that themselves;
 * MPICH's schedules are handed a copy.
 *
 * Each function that makes one changes the arguments to describe it, and returns its memory. It
 * returns NULL, and changes nothing, for an input that is in place, empty or not small. */
#ifndef VMI_NETMOD_CH4_COLL_SMALL_INPUT_H
#define VMI_NETMOD_CH4_COLL_SMALL_INPUT_H

#include "netmod/ch4/glue.h"

/* An input is small if none of its blocks is longer than this, which a send would copy too. */
static inline uint64_t vmi_ch4_small_input(void)
{
    const struct vmi_link_config *links = vmi_ch4.config.links;
    return VMI_MAX(
        links[VMI_LINK_HOST].eagerisendcopy,
        VMI_MAX(links[VMI_LINK_SITE].eagerisendcopy, links[VMI_LINK_WAN].eagerisendcopy));
}

/* For reductions, which need their datatype. Each block has count elements, unless there are
 * counts. */
void *vmi_ch4_copy_operands(const void **address, int blocks, MPI_Aint count,
                            const MPI_Aint *counts, MPI_Datatype datatype);
/* The others become packed bytes. */
void *vmi_ch4_copy_even_blocks(const void **address, int blocks, MPI_Aint *count,
                               MPI_Datatype *datatype);
/* One of datatype and datatypes is NULL. */
void *vmi_ch4_copy_blocks(const void **address, int blocks, const MPI_Aint **counts,
                          const MPI_Aint **displacements, MPI_Datatype *datatype,
                          const MPI_Datatype **datatypes);

/* Leaves a copy, or NULL, to the request of a call that returned error. Returns that. */
int vmi_ch4_leave_copy(void *copy, int error, MPIR_Request *const *request);

#endif
