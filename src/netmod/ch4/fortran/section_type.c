/* Datatypes that reach the elements of an array section where they lie. */
#include "netmod/ch4/fortran/section.h"

#include "util/memory.h"

#include <src/mpi/datatype/typerep/dataloop/dataloop.h>
#include <sys/uio.h>

/* The items of a call, as they would lie in a copy of the section. */
struct items {
    MPI_Datatype datatype;
    MPI_Count count, size, extent;
    MPI_Count first, end; /* the bytes that the first item spans */
};

/* Stretches of adjacent bytes in the section. */
struct pieces {
    MPI_Count *offsets, *lengths;
    size_t count, capacity;
};

static int refuse(int error_class, const char *reason)
{
    char text[MPI_MAX_ERROR_STRING];
    snprintf(text, sizeof text, "the buffer is an array section with gaps, and %s", reason);
    return vmi_ch4_error(error_class, text);
}

static void free_type(MPI_Datatype datatype)
{
    if (datatype != MPI_DATATYPE_NULL)
        PMPI_Type_free(&datatype);
}

static bool items_tile_runs(const struct vmi_section *section, const struct items *items)
{
    return items->first >= 0 && items->end <= items->extent && section->run % items->extent == 0;
}

/* The count is a number with a digit for each dimension, and each digit gives one vector. */
static int describe_by_vectors(const struct vmi_section *section, const struct items *items,
                               MPI_Datatype *out)
{
    MPI_Datatype slices[VMI_FORTRAN_MAX_RANK], parts[VMI_FORTRAN_MAX_RANK + 1];
    MPI_Count offsets[VMI_FORTRAN_MAX_RANK + 1], ones[VMI_FORTRAN_MAX_RANK + 1];
    MPI_Count position = 0, end = items->count * items->extent;
    int part_count = 0;
    for (int i = 0; i < VMI_FORTRAN_MAX_RANK; i++)
        slices[i] = MPI_DATATYPE_NULL;

    int error = PMPI_Type_contiguous_c(section->run / items->extent, items->datatype, &slices[0]);
    for (int i = 1; i < section->rank && !error; i++)
        error =
            PMPI_Type_create_hvector_c(section->dimension[i - 1].extent, 1,
                                       section->dimension[i - 1].stride, slices[i - 1], &slices[i]);
    for (int i = section->rank - 1; i >= -1 && !error; i--) {
        MPI_Count size = i < 0 ? items->extent : vmi_section_slice_size(section, i);
        MPI_Count digit = (end - position) / size;
        if (digit == 0)
            continue;
        error = i < 0 ? PMPI_Type_contiguous_c(digit, items->datatype, &parts[part_count])
                      : PMPI_Type_create_hvector_c(digit, 1, section->dimension[i].stride,
                                                   slices[i], &parts[part_count]);
        ones[part_count] = 1;
        offsets[part_count] = vmi_section_offset(section, position);
        position += digit * size;
        part_count += !error;
    }
    if (!error && part_count == 1)
        *out = parts[--part_count];
    else if (!error)
        error = PMPI_Type_create_struct_c(part_count, ones, offsets, parts, out);

    for (int i = 0; i < part_count; i++)
        free_type(parts[i]);
    for (int i = 0; i < section->rank; i++)
        free_type(slices[i]);
    return error;
}

static void add_pieces(struct pieces *pieces, const struct vmi_section *section, MPI_Aint position,
                       MPI_Aint size)
{
    while (size > 0) {
        if (pieces->count == pieces->capacity) {
            pieces->capacity = 2 * pieces->capacity + 16;
            pieces->offsets = vmi_reallocate(pieces->offsets, pieces->capacity, sizeof(MPI_Count));
            pieces->lengths = vmi_reallocate(pieces->lengths, pieces->capacity, sizeof(MPI_Count));
        }
        MPI_Aint length = VMI_MIN(size, section->run - position % section->run);
        pieces->offsets[pieces->count] = vmi_section_offset(section, position);
        pieces->lengths[pieces->count++] = length;
        position += length;
        size -= length;
    }
}

static struct pieces find_pieces(const struct vmi_section *section, const struct items *items)
{
    struct pieces pieces = {0};
    MPIR_Segment *segment = MPIR_Segment_alloc(NULL, items->count, items->datatype);
    for (MPI_Aint done = 0, size = items->count * items->size; done < size;) {
        struct iovec blocks[64];
        int block_count = VMI_COUNT_OF(blocks);
        MPI_Aint last = size;
        MPIR_Segment_to_iov(segment, done, &last, blocks, &block_count);
        for (int i = 0; i < block_count; i++)
            add_pieces(&pieces, section, (MPI_Aint) blocks[i].iov_base,
                       (MPI_Aint) blocks[i].iov_len);
        done = last;
    }
    MPIR_Segment_free(segment);
    return pieces;
}

/* The one basic type that fills every piece exactly, or else MPI_DATATYPE_NULL. */
static MPI_Datatype unit_of(const struct pieces *pieces, MPI_Datatype datatype)
{
    MPI_Datatype unit;
    MPIR_Datatype_get_basic_type(datatype, unit);
    if (!HANDLE_IS_BUILTIN(unit))
        return MPI_DATATYPE_NULL;
    for (size_t i = 0; i < pieces->count; i++)
        if (pieces->lengths[i] % MPIR_Datatype_get_basic_size(unit) != 0)
            return MPI_DATATYPE_NULL;
    return unit;
}

/* For items that reach across the gaps. */
static int describe_by_pieces(const struct vmi_section *section, const struct items *items,
                              bool is_typed, MPI_Datatype *out)
{
    struct pieces pieces = find_pieces(section, items);
    MPI_Datatype unit = unit_of(&pieces, items->datatype);
    int error;
    if (unit == MPI_DATATYPE_NULL && is_typed) {
        error = refuse(MPI_ERR_TYPE, "a gap splits a number, or an item of mixed types");
    } else {
        if (unit == MPI_DATATYPE_NULL)
            unit = MPI_BYTE;
        for (size_t i = 0; i < pieces.count; i++)
            pieces.lengths[i] /= MPIR_Datatype_get_basic_size(unit);
        error = PMPI_Type_create_hindexed_c((MPI_Count) pieces.count, pieces.lengths,
                                            pieces.offsets, unit, out);
    }
    free(pieces.offsets);
    free(pieces.lengths);
    return error;
}

/* Partitions must all have one shape, and lie at equal distances. */
static int space_partitions(const struct vmi_section *section, const struct items *items,
                            MPI_Datatype *datatype)
{
    MPI_Datatype partition = *datatype;
    MPI_Aint size = items->count * items->extent;
    int error =
        size % vmi_section_slice_size(section, section->rank - 1) != 0
            ? refuse(MPI_ERR_BUFFER, "a partition ends within its last dimension")
            : PMPI_Type_create_resized(partition, 0, vmi_section_offset(section, size), datatype);
    free_type(partition);
    return error;
}

static int measure(struct items *items)
{
    MPI_Count lower_bound, true_extent = 0;
    int error = PMPI_Type_size_c(items->datatype, &items->size);
    if (!error)
        error = PMPI_Type_get_extent_c(items->datatype, &lower_bound, &items->extent);
    if (!error)
        error = PMPI_Type_get_true_extent_c(items->datatype, &items->first, &true_extent);
    items->end = items->first + true_extent;
    return error;
}

int MPIR_Section_describe(const struct vmi_section *section, int partitions, bool is_typed,
                          MPI_Count *count, MPI_Datatype *datatype)
{
    /* The call itself will refuse these arguments, or ignore them. */
    if (*count <= 0 || partitions <= 0 || *datatype == MPI_DATATYPE_NULL)
        return MPI_SUCCESS;
    struct items items = {.datatype = *datatype, .count = *count};
    int error = measure(&items);
    if (error || items.size == 0)
        return error;

    MPI_Count last_item = (items.count * partitions - 1) * items.extent;
    MPI_Count end = items.end + VMI_MAX(last_item, 0);
    if (items.first + VMI_MIN(last_item, 0) < 0 || end > vmi_section_size(section))
        return refuse(MPI_ERR_COUNT, "the count and datatype reach outside it");
    if (end <= section->run)
        return MPI_SUCCESS;

    MPI_Datatype described = MPI_DATATYPE_NULL;
    error = items_tile_runs(section, &items)
                ? describe_by_vectors(section, &items, &described)
                : describe_by_pieces(section, &items, is_typed, &described);
    if (!error && partitions > 1)
        error = space_partitions(section, &items, &described);
    if (error)
        return error;
    *count = 1;
    *datatype = described;
    return PMPI_Type_commit(datatype);
}

int MPIR_Section_require_adjacent(const struct vmi_section *section, MPI_Count size)
{
    return size <= section->run ? MPI_SUCCESS
                                : refuse(MPI_ERR_BUFFER, "this call needs contiguous memory");
}
