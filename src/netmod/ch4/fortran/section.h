/* Where the bytes of an array section lie. */
#ifndef VMI_NETMOD_CH4_FORTRAN_SECTION_H
#define VMI_NETMOD_CH4_FORTRAN_SECTION_H

#include "netmod/ch4/glue.h"
#include "netmod/ch4/mpich/vmi_fortran.h"

/* The bytes in the innermost dimensions, so many of them. */
static inline MPI_Aint vmi_section_slice_size(const struct vmi_section *section, int dimensions)
{
    MPI_Aint size = section->run;
    for (int i = 0; i < dimensions; i++)
        size *= section->dimension[i].extent;
    return size;
}

static inline MPI_Aint vmi_section_size(const struct vmi_section *section)
{
    return vmi_section_slice_size(section, section->rank);
}

/* How far from the base is the byte that has this position in a copy. */
static inline MPI_Aint vmi_section_offset(const struct vmi_section *section, MPI_Aint position)
{
    MPI_Aint offset = position % section->run, runs = position / section->run;
    for (int i = 0; i < section->rank; i++) {
        offset += runs % section->dimension[i].extent * section->dimension[i].stride;
        runs /= section->dimension[i].extent;
    }
    return offset;
}

#endif
