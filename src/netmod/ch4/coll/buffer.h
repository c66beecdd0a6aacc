/* A collective's MPI buffer as a stream of packed bytes: one block, or a block for each rank. */
#ifndef VMI_NETMOD_CH4_COLL_BUFFER_H
#define VMI_NETMOD_CH4_COLL_BUFFER_H

#include "netmod/ch4/datatype.h"

#include "coll/plan/plan.h"
#include "coll/stream.h"

struct vmi_ch4_block {
    char *address;
    MPI_Aint count;
    MPI_Datatype datatype;
};

/* All zeros is an empty buffer. It holds the datatypes that it needs until it is closed. */
struct vmi_ch4_buffer {
    struct vmi_coll_stream stream;
    uint32_t block_count;
    struct vmi_ch4_block *blocks; /* NULL, like starts, for one block of a predefined datatype */
    uint64_t *starts;
    struct vmi_ch4_bookmark *bookmark;
};

/* The arguments of a v or w collective. Displacements count elements of datatype, or bytes if there
 * are datatypes; without any, the blocks follow each other. */
struct vmi_ch4_block_list {
    const MPI_Aint *counts, *displacements;
    MPI_Datatype datatype;
    const MPI_Datatype *datatypes;
};

uint64_t vmi_ch4_buffer_open_derived(struct vmi_ch4_buffer *buffer, const void *address,
                                     MPI_Aint count, MPI_Datatype datatype);
struct vmi_blocks vmi_ch4_buffer_open_blocks(struct vmi_ch4_buffer *buffer, const void *address,
                                             uint32_t block_count,
                                             const struct vmi_ch4_block_list *list);
void vmi_ch4_buffer_release(struct vmi_ch4_buffer *buffer);

/* Whether these bytes of a scattered stream are whole elements of one block, and if so which. */
bool vmi_ch4_find_elements(const struct vmi_coll_stream *stream, uint64_t offset, uint64_t length,
                           struct vmi_ch4_block *elements);

/* Returns the size in bytes. */
static inline uint64_t vmi_ch4_buffer_open(struct vmi_ch4_buffer *buffer, const void *address,
                                           MPI_Aint count, MPI_Datatype datatype)
{
    if (VMI_UNLIKELY(!HANDLE_IS_BUILTIN(datatype)))
        return vmi_ch4_buffer_open_derived(buffer, address, count, datatype);
    buffer->stream.base = (char *) address;
    return vmi_ch4_builtin_size(count, datatype);
}

static inline void vmi_ch4_buffer_close(struct vmi_ch4_buffer *buffer)
{
    if (VMI_UNLIKELY(buffer->starts))
        vmi_ch4_buffer_release(buffer);
}

#endif
