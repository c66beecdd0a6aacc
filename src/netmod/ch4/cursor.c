#include "netmod/ch4/cursor.h"

#include "util/base.h"

enum { LARGEST_ELEMENT = 32 }; /* a complex of long doubles */

/* Steps over the next element, which is longer than size. */
static void find_edge(struct vmi_ch4_cursor *cursor, MPI_Aint size)
{
    struct iovec places[2] = {0};
    MPI_Aint end = cursor->position;
    while (end == cursor->position) {
        MPIR_Assert(size < LARGEST_ELEMENT);
        end = cursor->position + ++size;
        MPIR_Segment_to_iov(cursor->segment, cursor->position, &end, places,
                            &(int){VMI_COUNT_OF(places)});
    }
    cursor->edge = places->iov_base;
    cursor->edge_size = (size_t) (end - cursor->position);
    cursor->position = end;
}

void vmi_ch4_cursor_open(struct vmi_ch4_cursor *cursor, const void *elements, MPI_Aint count,
                         MPI_Datatype datatype, MPI_Aint offset)
{
    MPIR_Datatype *type;
    MPIR_Datatype_get_ptr(datatype, type);
    MPI_Aint skipped = offset / type->size, within = offset % type->size;
    *cursor = (struct vmi_ch4_cursor){
        MPIR_Segment_alloc(MPIR_get_contig_ptr(elements, skipped * type->extent), count - skipped,
                           datatype),
        offset - within, .position = within};
    MPIR_Assert(cursor->segment);
    if (type->builtin_element_size > 0)
        cursor->position -= within % type->builtin_element_size;
    else if (within > 0) /* seeking skips whole blocks, and stops where an element begins */
        MPII_Segment_manipulate(cursor->segment, within - 1, &cursor->position, NULL, NULL, NULL,
                                NULL, NULL, NULL);
    MPI_Aint passed = within - cursor->position;
    if (passed > 0) {
        find_edge(cursor, passed);
        cursor->edge += passed;
        cursor->edge_size -= (size_t) passed;
    }
}

static size_t move_edge(struct vmi_ch4_cursor *cursor, char *bytes, size_t most, bool unpacks)
{
    size_t size = VMI_MIN(most, cursor->edge_size);
    memcpy(unpacks ? cursor->edge : bytes, unpacks ? bytes : cursor->edge, size);
    cursor->edge += size;
    cursor->edge_size -= size;
    return size;
}

void vmi_ch4_cursor_move(struct vmi_ch4_cursor *cursor, char *bytes, size_t size, bool unpacks)
{
    size_t done = cursor->edge_size > 0 ? move_edge(cursor, bytes, size, unpacks) : 0;
    if (done == size)
        return;
    MPI_Aint end = cursor->position + (MPI_Aint) (size - done);
    if (unpacks)
        MPIR_Segment_unpack(cursor->segment, cursor->position, &end, bytes + done);
    else
        MPIR_Segment_pack(cursor->segment, cursor->position, &end, bytes + done);
    done += (size_t) (end - cursor->position);
    cursor->position = end;
    if (done < size) {
        find_edge(cursor, (MPI_Aint) (size - done));
        move_edge(cursor, bytes + done, size - done, unpacks);
    }
}
