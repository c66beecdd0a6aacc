/* Packs scattered data piece by piece. MPICH moves only whole elements, while frames end anywhere,
 * so an element that straddles two pieces is carried over. */
#include "netmod/ch4/datatype.h"

#include "util/memory.h"

#include <src/mpi/datatype/typerep/dataloop/dataloop.h>

enum { LARGEST_ELEMENT = 32 }; /* a complex of long doubles */

struct packer {
    struct vmi_packer packer;
    MPIR_Segment *segment;
    MPI_Datatype datatype;
    MPI_Aint position; /* of the segment, in the packed stream */
    size_t unsent, unstored;
    uint8_t carry[2 * LARGEST_ELEMENT];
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
        packer->unsent = pack_elements(packer, packer->carry, LARGEST_ELEMENT);
        take_carried(packer, bytes + done, size - done);
    }
}

static void unpack(struct vmi_packer *base, const void *stream, size_t size)
{
    struct packer *packer = packer_of(base);
    const uint8_t *bytes = stream;
    size_t done = 0;
    if (packer->unstored > 0) {
        size_t added = VMI_MIN(size, (size_t) LARGEST_ELEMENT);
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
    MPIR_Assert(packer->unstored < LARGEST_ELEMENT);
    memcpy(packer->carry, bytes + done, packer->unstored);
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
    *packer = (struct packer){.packer = {pack, unpack},
                              .segment = MPIR_Segment_alloc(buffer, count, datatype),
                              .datatype = datatype};
    MPIR_Assert(packer->segment);
    MPIR_Datatype_ptr_add_ref(type);
    return (struct vmi_data){NULL, size, &packer->packer};
}

VMI_NOINLINE bool vmi_ch4_packer_close(struct vmi_packer *packer)
{
    struct packer *closed = packer_of(packer);
    bool is_whole = closed->unstored == 0;
    MPIR_Segment_free(closed->segment);
    MPIR_Datatype_release_if_not_builtin(closed->datatype);
    free(closed);
    return is_whole;
}
