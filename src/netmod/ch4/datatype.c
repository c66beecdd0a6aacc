/* Packs scattered data piece by piece: regular shapes by ourselves, and the rest through MPICH. It
 * moves only whole elements, while frames end anywhere, so an element that straddles two pieces is
 * carried over. */
#include "netmod/ch4/datatype.h"

#include "util/memory.h"
#include "util/strided.h"

#include <src/mpi/datatype/typerep/dataloop/dataloop_internal.h>

struct packer {
    struct vmi_packer packer;
    struct vmi_strided strided;
    size_t element_size;
    MPIR_Segment *segment; /* NULL for a regular shape, which needs only what is above */
    MPI_Datatype datatype;
    MPI_Aint position; /* of the segment, in the packed stream */
    size_t size, unsent, unstored;
    uint8_t carry[2 * VMI_CH4_LARGEST_ELEMENT];
};

static struct packer *packer_of(struct vmi_packer *packer)
{
    return VMI_CONTAINER_OF(packer, struct packer, packer);
}

static size_t advance(struct packer *packer, MPI_Aint position)
{
    size_t moved = (size_t) (position - packer->position);
    packer->position = position;
    return moved;
}

static size_t pack_elements(struct packer *packer, uint8_t *bytes, size_t most)
{
    MPI_Aint last = packer->position + (MPI_Aint) most;
    MPIR_Segment_pack(packer->segment, packer->position, &last, bytes);
    return advance(packer, last);
}

static size_t unpack_elements(struct packer *packer, const uint8_t *bytes, size_t most)
{
    MPI_Aint last = packer->position + (MPI_Aint) most;
    MPIR_Segment_unpack(packer->segment, packer->position, &last, bytes);
    return advance(packer, last);
}

static size_t take_carried(struct packer *packer, uint8_t *bytes, size_t most)
{
    size_t size = VMI_MIN(most, packer->unsent);
    memcpy(bytes, packer->carry, size);
    packer->unsent -= size;
    memmove(packer->carry, packer->carry + size, packer->unsent);
    return size;
}

static void pack(struct vmi_packer *base, void *stream, size_t size)
{
    struct packer *packer = packer_of(base);
    uint8_t *bytes = stream;
    size_t done = packer->unsent ? take_carried(packer, bytes, size) : 0;
    if (done < size)
        done += pack_elements(packer, bytes + done, size - done);
    if (done < size) {
        packer->unsent = pack_elements(packer, packer->carry, VMI_CH4_LARGEST_ELEMENT);
        take_carried(packer, bytes + done, size - done);
    }
    if ((size_t) packer->position == packer->size && packer->unsent == 0)
        packer->position = 0;
}

static void unpack(struct vmi_packer *base, const void *stream, size_t size)
{
    struct packer *packer = packer_of(base);
    const uint8_t *bytes = stream;
    size_t done = 0;
    if (packer->unstored > 0) {
        size_t added = VMI_MIN(size, (size_t) VMI_CH4_LARGEST_ELEMENT);
        memcpy(packer->carry + packer->unstored, bytes, added);
        size_t stored = unpack_elements(packer, packer->carry, packer->unstored + added);
        if (stored == 0) {
            packer->unstored += added;
            return;
        }
        done = stored - packer->unstored;
    }
    if (done < size)
        done += unpack_elements(packer, bytes + done, size - done);
    packer->unstored = size - done;
    MPIR_Assert(packer->unstored < VMI_CH4_LARGEST_ELEMENT);
    memcpy(packer->carry, bytes + done, packer->unstored);
}

static void pack_regular(struct vmi_packer *packer, void *stream, size_t size)
{
    vmi_strided_gather(&packer_of(packer)->strided, stream, size);
}

static void unpack_regular(struct vmi_packer *packer, const void *stream, size_t size)
{
    vmi_strided_scatter(&packer_of(packer)->strided, stream, size);
}

/* False unless the loop, from this address on, is blocks at regular distances. */
static bool find_shape(const MPII_Dataloop *loop, MPI_Aint address, struct vmi_strided *strided,
                       size_t *element_size)
{
    MPI_Aint elements, rows = 1, stride = 0;
    switch (loop->kind & MPII_DATALOOP_KIND_MASK) {
    case MPII_DATALOOP_KIND_CONTIG:
        elements = loop->loop_params.c_t.count;
        break;
    case MPII_DATALOOP_KIND_VECTOR:
        elements = loop->loop_params.v_t.blocksize;
        rows = loop->loop_params.v_t.count;
        stride = loop->loop_params.v_t.stride;
        break;
    case MPII_DATALOOP_KIND_BLOCKINDEXED:
        if (loop->loop_params.bi_t.count != 1)
            return false;
        elements = loop->loop_params.bi_t.blocksize;
        address += loop->loop_params.bi_t.offset_array[0];
        break;
    default:
        return false;
    }
    if (loop->kind & MPII_DATALOOP_FINAL_MASK) {
        if (loop->el_size != loop->el_extent)
            return false;
        *element_size = (size_t) loop->el_size;
        vmi_strided_init(strided, (void *) address, *element_size);
    } else if (!find_shape(loop->loop_params.cm_t.dataloop, address, strided, element_size)) {
        return false;
    }
    return vmi_strided_repeat(strided, (size_t) elements, loop->el_extent) &&
           vmi_strided_repeat(strided, (size_t) rows, stride);
}

VMI_NOINLINE struct vmi_data vmi_ch4_derived_data(const void *buffer, MPI_Aint count,
                                                  MPI_Datatype datatype)
{
    /* With a count of 0, MPI lets the datatype be anything. */
    if (count == 0)
        return (struct vmi_data){0};
    MPIR_Datatype *type;
    MPIR_Datatype_get_ptr(datatype, type);
    size_t size = (size_t) count * (size_t) type->size;
    if (type->is_contig || size == 0)
        return (struct vmi_data){MPIR_get_contig_ptr(buffer, type->true_lb), size, NULL};

    struct packer *packer = vmi_allocate(sizeof *packer);
    if (find_shape(type->typerep.handle, (MPI_Aint) buffer, &packer->strided,
                   &packer->element_size) &&
        vmi_strided_repeat(&packer->strided, (size_t) count, type->extent)) {
        if (packer->strided.level_count == 0) {
            uint8_t *bytes = packer->strided.block;
            free(packer);
            return (struct vmi_data){bytes, size, NULL};
        }
        packer->packer = (struct vmi_packer){pack_regular, unpack_regular};
        packer->segment = NULL;
        return (struct vmi_data){NULL, size, &packer->packer};
    }
    *packer = (struct packer){.packer = {pack, unpack},
                              .segment = MPIR_Segment_alloc(buffer, count, datatype),
                              .datatype = datatype,
                              .size = size};
    MPIR_Assert(packer->segment);
    MPIR_Datatype_ptr_add_ref(type);
    return (struct vmi_data){NULL, size, &packer->packer};
}

VMI_NOINLINE bool vmi_ch4_packer_close(struct vmi_packer *packer)
{
    struct packer *closed = packer_of(packer);
    bool is_whole = closed->segment ? closed->unstored == 0
                                    : closed->strided.done_of_block % closed->element_size == 0;
    if (closed->segment) {
        MPIR_Segment_free(closed->segment);
        MPIR_Datatype_release_if_not_builtin(closed->datatype);
    }
    free(closed);
    return is_whole;
}
