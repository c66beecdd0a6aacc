/* Packs scattered data piece by piece: regular shapes by ourselves, and the rest through MPICH. */
#include "netmod/ch4/datatype.h"

#include "netmod/ch4/cursor.h"
#include "util/memory.h"
#include "util/strided.h"

struct packer {
    struct vmi_packer packer;
    struct vmi_strided strided;
    size_t element_size;
    MPI_Datatype
        datatype; /* MPI_DATATYPE_NULL for a regular shape, which needs only what is above */
    MPI_Aint size;
    struct vmi_ch4_cursor cursor;
};

static struct packer *packer_of(struct vmi_packer *packer)
{
    return VMI_CONTAINER_OF(packer, struct packer, packer);
}

static void pack(struct vmi_packer *packer, void *stream, size_t size)
{
    struct vmi_ch4_cursor *cursor = &packer_of(packer)->cursor;
    vmi_ch4_cursor_move(cursor, stream, size, false);
    if (vmi_ch4_cursor_offset(cursor) == packer_of(packer)->size)
        cursor->position = 0;
}

static void unpack(struct vmi_packer *packer, const void *stream, size_t size)
{
    vmi_ch4_cursor_move(&packer_of(packer)->cursor, (char *) stream, size, true);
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
        packer->datatype = MPI_DATATYPE_NULL;
        return (struct vmi_data){NULL, size, &packer->packer};
    }
    *packer = (struct packer){{pack, unpack}, .datatype = datatype, .size = (MPI_Aint) size};
    vmi_ch4_cursor_open(&packer->cursor, buffer, count, datatype, 0);
    MPIR_Datatype_ptr_add_ref(type);
    return (struct vmi_data){NULL, size, &packer->packer};
}

VMI_NOINLINE bool vmi_ch4_packer_close(struct vmi_packer *packer)
{
    struct packer *closed = packer_of(packer);
    bool is_regular = closed->datatype == MPI_DATATYPE_NULL;
    bool is_whole = is_regular ? closed->strided.done_of_block % closed->element_size == 0
                               : closed->cursor.edge_size == 0;
    if (!is_regular) {
        vmi_ch4_cursor_close(&closed->cursor);
        MPIR_Datatype_release_if_not_builtin(closed->datatype);
    }
    free(closed);
    return is_whole;
}
