#include "netmod/ch4/coll/small_input.h"

#include "netmod/ch4/coll/buffer.h"
#include "netmod/ch4/coll/reducer.h"
#include "util/memory.h"

/* With a count of 0, MPI lets the datatype be anything. */
static bool is_small(MPI_Aint count, MPI_Datatype datatype)
{
    MPI_Aint element = 0;
    if (count > 0)
        MPIR_Datatype_get_size_macro(datatype, element);
    return element > 0 && (uint64_t) count <= vmi_ch4_small_input() / (uint64_t) element;
}

void *vmi_ch4_copy_operands(const void **address, int blocks, MPI_Aint count,
                            const MPI_Aint *counts, MPI_Datatype datatype)
{
    MPI_Aint total = blocks * count, largest = count;
    for (int i = 0; counts && i < blocks; i++) {
        total += counts[i];
        largest = VMI_MAX(largest, counts[i]);
    }
    if (*address == MPI_IN_PLACE || !is_small(largest, datatype))
        return NULL;
    void *copy, *memory = vmi_ch4_allocate_operand(total, datatype, &copy);
    MPIR_Localcopy(*address, total, datatype, copy, total, datatype);
    *address = copy;
    return memory;
}

void *vmi_ch4_copy_even_blocks(const void **address, int blocks, MPI_Aint *count,
                               MPI_Datatype *datatype)
{
    if (*address == MPI_IN_PLACE || !is_small(*count, *datatype))
        return NULL;
    struct vmi_ch4_buffer buffer = {0};
    uint64_t size = vmi_ch4_buffer_open(&buffer, *address, blocks * *count, *datatype);
    void *copy = vmi_allocate(size);
    vmi_coll_stream_read(&buffer.stream, 0, size, copy);
    vmi_ch4_buffer_close(&buffer);
    *address = copy;
    *count = (MPI_Aint) size / blocks;
    *datatype = MPI_BYTE;
    return copy;
}

/* The arguments that describe a packed copy, one after the other in the memory that holds it. */
struct packed_blocks {
    MPI_Aint *counts, *displacements;
    MPI_Datatype *datatypes;
    char *bytes;
};

static struct packed_blocks pack_blocks(const struct vmi_ch4_buffer *buffer)
{
    size_t blocks = buffer->block_count, size = buffer->starts[blocks];
    struct packed_blocks packed;
    packed.counts = vmi_allocate(blocks * (2 * sizeof(MPI_Aint) + sizeof(MPI_Datatype)) + size);
    packed.displacements = packed.counts + blocks;
    packed.datatypes = (MPI_Datatype *) (packed.displacements + blocks);
    packed.bytes = (char *) (packed.datatypes + blocks);
    for (size_t i = 0; i < blocks; i++) {
        packed.counts[i] = (MPI_Aint) (buffer->starts[i + 1] - buffer->starts[i]);
        packed.displacements[i] = (MPI_Aint) buffer->starts[i];
        packed.datatypes[i] = MPI_BYTE;
    }
    vmi_coll_stream_read(&buffer->stream, 0, size, packed.bytes);
    return packed;
}

void *vmi_ch4_copy_blocks(const void **address, int blocks, const MPI_Aint **counts,
                          const MPI_Aint **displacements, MPI_Datatype *datatype,
                          const MPI_Datatype **datatypes)
{
    if (*address == MPI_IN_PLACE)
        return NULL;
    struct vmi_ch4_buffer buffer = {0};
    struct vmi_ch4_block_list list = {*counts, *displacements, datatype ? *datatype : MPI_BYTE,
                                      datatypes ? *datatypes : NULL};
    struct vmi_blocks sizes =
        vmi_ch4_buffer_open_blocks(&buffer, *address, (uint32_t) blocks, &list);
    uint64_t largest = vmi_blocks_largest(&sizes, (uint32_t) blocks);
    struct packed_blocks packed = {0};
    if (largest > 0 && largest <= vmi_ch4_small_input()) {
        packed = pack_blocks(&buffer);
        *address = packed.bytes;
        *counts = packed.counts;
        *displacements = packed.displacements;
        if (datatype)
            *datatype = MPI_BYTE;
        if (datatypes)
            *datatypes = packed.datatypes;
    }
    vmi_ch4_buffer_close(&buffer);
    return packed.counts;
}

int vmi_ch4_leave_copy(void *copy, int error, MPIR_Request *const *request)
{
    if (!copy || error || MPIR_Request_is_complete(*request)) {
        free(copy);
        return error;
    }
    /* MPICH's own place for a copy of an input in a GPU, which it frees on completion. */
    MPII_Coll_req_t *held = &(*request)->u.nbc.coll;
    held->host_sendbuf = copy;
    held->count = 0;
    held->datatype = MPI_BYTE;
    return MPI_SUCCESS;
}
