/* Array sections, for MPICH's mpi_f08 wrappers. MPI treats a section as if its elements had been
 * copied into one buffer: counts, displacements and datatypes all refer to that copy. A call either
 * gets a datatype that finds the same bytes in place, or is given a real copy.
 * libmpifort calls the MPIR_ functions, so libmpi exports them. */
#ifndef VMI_FORTRAN_H_INCLUDED
#define VMI_FORTRAN_H_INCLUDED

#include <mpi.h>

#include <stdbool.h>

#define VMI_FORTRAN_EXPORT __attribute__((visibility("default")))
#define VMI_FORTRAN_MAX_RANK 15

/* Runs of adjacent bytes, repeated along each dimension, the innermost first. */
struct vmi_section {
    char *base;
    MPI_Aint run;
    int rank;
    struct {
        MPI_Aint extent, stride;
    } dimension[VMI_FORTRAN_MAX_RANK];
};

/* Replaces the count and datatype of each partition; other calls have one. A new datatype is the
 * caller's to free. With is_typed, the call looks at the basic types, so bytes will not do. */
VMI_FORTRAN_EXPORT int MPIR_Section_describe(const struct vmi_section *section, int partitions,
                                             bool is_typed, MPI_Count *count,
                                             MPI_Datatype *datatype);

/* For a call that keeps the address of so many bytes. */
VMI_FORTRAN_EXPORT int MPIR_Section_require_adjacent(const struct vmi_section *section,
                                                     MPI_Count size);

/* The copies of one call's sections. NULL is the empty list. */
struct vmi_section_copy;

/* Adds a copy to the list, and returns its bytes. */
VMI_FORTRAN_EXPORT void *MPIR_Section_copy(const struct vmi_section *section, bool is_written,
                                           struct vmi_section_copy **copies);

/* Writes back and frees the copies: now for MPI_REQUEST_NULL, or else with the request. */
VMI_FORTRAN_EXPORT void MPIR_Section_settle(struct vmi_section_copy *copies, MPI_Request request);

/* What MPICH tells us about the request of each collective. */
void vmi_ch4_sections_start(MPI_Request request);
void vmi_ch4_sections_complete(MPI_Request request);
void vmi_ch4_sections_free(MPI_Request request);

#endif
