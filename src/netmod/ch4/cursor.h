/* A place in the packed bytes of any datatype. MPICH moves only whole basic elements, while frames
 * and segments end anywhere, so the cursor copies the element at an edge itself. */
#ifndef VMI_NETMOD_CH4_CURSOR_H
#define VMI_NETMOD_CH4_CURSOR_H

#include "netmod/ch4/mpich_release.h"

#include <src/mpi/datatype/typerep/dataloop/dataloop_internal.h>

struct vmi_ch4_cursor {
    MPIR_Segment *segment;
    MPI_Aint start, position; /* of the segment in the stream, and within the segment */
    char *edge;               /* what is left of the element before that position */
    size_t edge_size;
};

/* The datatype is a derived one, and outlives the cursor. */
void vmi_ch4_cursor_open(struct vmi_ch4_cursor *cursor, const void *elements, MPI_Aint count,
                         MPI_Datatype datatype, MPI_Aint offset);
/* With unpacks, from the bytes to the elements. */
void vmi_ch4_cursor_move(struct vmi_ch4_cursor *cursor, char *bytes, size_t size, bool unpacks);

static inline MPI_Aint vmi_ch4_cursor_offset(const struct vmi_ch4_cursor *cursor)
{
    return cursor->start + cursor->position - (MPI_Aint) cursor->edge_size;
}

/* Takes one that is all zeros. */
static inline void vmi_ch4_cursor_close(struct vmi_ch4_cursor *cursor)
{
    if (cursor->segment)
        MPIR_Segment_free(cursor->segment);
}

#endif
