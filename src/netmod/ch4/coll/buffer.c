#include "netmod/ch4/coll/buffer.h"

#include "util/memory.h"

#include <src/mpi/datatype/typerep/dataloop/dataloop_internal.h>

static const struct vmi_ch4_buffer *buffer_of(const struct vmi_coll_stream *stream)
{
    return VMI_CONTAINER_OF(stream, struct vmi_ch4_buffer, stream);
}

static uint32_t block_at(const struct vmi_ch4_buffer *buffer, uint64_t offset)
{
    return vmi_blocks_find(&(struct vmi_blocks){0, buffer->starts}, buffer->block_count, offset);
}

/* NULL for a predefined datatype. */
static MPIR_Datatype *derived(MPI_Datatype datatype)
{
    MPIR_Datatype *type = NULL;
    if (!HANDLE_IS_BUILTIN(datatype))
        MPIR_Datatype_get_ptr(datatype, type);
    return type;
}

static bool is_contiguous(const struct vmi_ch4_block *block, char **bytes)
{
    const MPIR_Datatype *type = derived(block->datatype);
    *bytes = MPIR_get_contig_ptr(block->address, type ? type->true_lb : 0);
    return !type || type->is_contig;
}

/* MPICH moves only whole basic elements. This is where the one that holds a byte begins. */
static MPI_Aint element_start(MPIR_Segment *segment, const MPIR_Datatype *type, MPI_Aint offset)
{
    if (type->builtin_element_size > 0)
        return offset - offset % type->builtin_element_size;
    /* Seeking skips whole blocks, where walking from 0 would make a long stream quadratic. */
    MPII_Segment_manipulate(segment, VMI_MAX(offset, 1) - 1, &offset, NULL, NULL, NULL, NULL, NULL,
                            NULL);
    return offset;
}

struct move {
    char *bytes;
    MPI_Aint offset, end; /* in the packed stream */
    bool writes;
};

static void moved(struct move *move, MPI_Aint up_to)
{
    move->bytes += up_to - move->offset;
    move->offset = up_to;
}

/* For a move that starts or ends inside the element at position. Returns the next position. */
static MPI_Aint move_edge(MPIR_Segment *segment, MPI_Aint position, struct move *move)
{
    char whole[VMI_CH4_LARGEST_ELEMENT];
    MPI_Aint last = position + VMI_CH4_LARGEST_ELEMENT;
    MPIR_Segment_pack(segment, position, &last, whole);
    MPI_Aint up_to = VMI_MIN(last, move->end);
    char *part = whole + (move->offset - position);
    memcpy(move->writes ? part : move->bytes, move->writes ? move->bytes : part,
           (size_t) (up_to - move->offset));
    if (move->writes)
        MPIR_Segment_unpack(segment, position, &last, whole);
    moved(move, up_to);
    return last;
}

/* Where the last move ended. Seeking there anew takes a step for each block of an indexed type. */
struct vmi_ch4_bookmark {
    MPIR_Segment *segment; /* NULL at first */
    const struct vmi_ch4_block *block;
    MPI_Aint start, offset; /* of the segment, and of its position, in the block's stream */
};

static void open_segment(struct vmi_ch4_bookmark *bookmark, const struct vmi_ch4_block *block,
                         MPI_Aint offset)
{
    const MPIR_Datatype *type = derived(block->datatype);
    MPI_Aint skipped = offset / type->size;
    if (bookmark->segment)
        MPIR_Segment_free(bookmark->segment);
    bookmark->segment =
        MPIR_Segment_alloc(MPIR_get_contig_ptr(block->address, skipped * type->extent),
                           block->count - skipped, block->datatype);
    MPIR_Assert(bookmark->segment);
    bookmark->block = block;
    bookmark->start = skipped * type->size;
}

static void move_scattered(struct vmi_ch4_bookmark *bookmark, const struct vmi_ch4_block *block,
                           struct move move)
{
    bool continues = bookmark->block == block && bookmark->offset == move.offset;
    if (!continues)
        open_segment(bookmark, block, move.offset);
    MPIR_Segment *segment = bookmark->segment;
    move.offset -= bookmark->start;
    move.end -= bookmark->start;
    MPI_Aint position =
        continues ? move.offset : element_start(segment, derived(block->datatype), move.offset);
    if (position < move.offset)
        position = move_edge(segment, position, &move);
    if (move.offset < move.end) {
        position = move.end;
        if (move.writes)
            MPIR_Segment_unpack(segment, move.offset, &position, move.bytes);
        else
            MPIR_Segment_pack(segment, move.offset, &position, move.bytes);
        moved(&move, position);
    }
    if (move.offset < move.end)
        position = move_edge(segment, position, &move);
    bookmark->offset = bookmark->start + position;
}

static void move_blocks(const struct vmi_ch4_buffer *buffer, struct move move)
{
    while (move.offset < move.end) {
        uint32_t index = block_at(buffer, (uint64_t) move.offset);
        MPI_Aint start = (MPI_Aint) buffer->starts[index];
        MPI_Aint end = VMI_MIN(move.end, (MPI_Aint) buffer->starts[index + 1]);
        size_t length = (size_t) (end - move.offset);
        char *bytes;
        if (!is_contiguous(&buffer->blocks[index], &bytes))
            move_scattered(
                buffer->bookmark, &buffer->blocks[index],
                (struct move){move.bytes, move.offset - start, end - start, move.writes});
        else if (move.writes)
            memcpy(bytes + (move.offset - start), move.bytes, length);
        else
            memcpy(move.bytes, bytes + (move.offset - start), length);
        moved(&move, end);
    }
}

static void read_stream(const struct vmi_coll_stream *stream, uint64_t offset, uint64_t length,
                        void *to)
{
    move_blocks(buffer_of(stream),
                (struct move){to, (MPI_Aint) offset, (MPI_Aint) (offset + length), false});
}

static void write_stream(const struct vmi_coll_stream *stream, uint64_t offset, uint64_t length,
                         const void *from)
{
    move_blocks(buffer_of(stream), (struct move){(char *) from, (MPI_Aint) offset,
                                                 (MPI_Aint) (offset + length), true});
}

static char *locate(const struct vmi_coll_stream *stream, uint64_t offset, uint64_t length)
{
    const struct vmi_ch4_buffer *buffer = buffer_of(stream);
    uint32_t index = block_at(buffer, offset);
    char *bytes;
    if (offset + length > buffer->starts[index + 1] ||
        !is_contiguous(&buffer->blocks[index], &bytes))
        return NULL;
    return bytes + (offset - buffer->starts[index]);
}

static const struct vmi_coll_stream_ops scattered = {locate, read_stream, write_stream};

bool vmi_ch4_find_elements(const struct vmi_coll_stream *stream, uint64_t offset, uint64_t length,
                           struct vmi_ch4_block *elements)
{
    const struct vmi_ch4_buffer *buffer = buffer_of(stream);
    uint32_t index = block_at(buffer, offset);
    const struct vmi_ch4_block *block = &buffer->blocks[index];
    const MPIR_Datatype *type = derived(block->datatype);
    uint64_t within = offset - buffer->starts[index];
    if (!type || offset + length > buffer->starts[index + 1] || within % (uint64_t) type->size ||
        length % (uint64_t) type->size)
        return false;
    *elements = (struct vmi_ch4_block){
        MPIR_get_contig_ptr(block->address, (MPI_Aint) within / type->size * type->extent),
        (MPI_Aint) length / type->size, block->datatype};
    return true;
}

/* With a count of 0, MPI lets the datatype be anything. */
static struct vmi_ch4_block find_block(const void *address, const struct vmi_ch4_block_list *list,
                                       uint32_t index, MPI_Aint elements_before, uint64_t *size)
{
    struct vmi_ch4_block block = {NULL, list->counts[index], MPI_BYTE};
    *size = 0;
    if (block.count == 0)
        return block;
    block.datatype = list->datatypes ? list->datatypes[index] : list->datatype;
    MPI_Aint element, unit = 1;
    MPIR_Datatype_get_size_macro(block.datatype, element);
    if (!list->datatypes)
        MPIR_Datatype_get_extent_macro(block.datatype, unit);
    MPI_Aint displacement = list->displacements ? list->displacements[index] : elements_before;
    block.address = MPIR_get_contig_ptr(address, displacement * unit);
    *size = (uint64_t) block.count * (uint64_t) element;
    return block;
}

/* Whether the blocks lie one after the other in memory, and if so where. */
static bool is_one_piece(const struct vmi_ch4_buffer *buffer, char **base)
{
    *base = NULL;
    for (uint32_t i = 0; i < buffer->block_count; i++) {
        char *bytes;
        if (buffer->starts[i] == buffer->starts[i + 1])
            continue;
        if (!is_contiguous(&buffer->blocks[i], &bytes))
            return false;
        if (buffer->starts[i] == 0)
            *base = bytes;
        else if (bytes != *base + buffer->starts[i])
            return false;
    }
    return true;
}

struct vmi_blocks vmi_ch4_buffer_open_blocks(struct vmi_ch4_buffer *buffer, const void *address,
                                             uint32_t block_count, struct vmi_ch4_block_list list)
{
    buffer->block_count = block_count;
    buffer->starts = vmi_allocate(((size_t) block_count + 1) * sizeof *buffer->starts +
                                  block_count * sizeof *buffer->blocks);
    buffer->blocks = (struct vmi_ch4_block *) (buffer->starts + block_count + 1);
    buffer->starts[0] = 0;
    MPI_Aint elements = 0;
    for (uint32_t i = 0; i < block_count; elements += list.counts[i++]) {
        uint64_t size;
        buffer->blocks[i] = find_block(address, &list, i, elements, &size);
        buffer->starts[i + 1] = buffer->starts[i] + size;
    }
    if (!is_one_piece(buffer, &buffer->stream.base)) {
        buffer->stream.ops = &scattered;
        buffer->bookmark = vmi_allocate_zeroed(1, sizeof *buffer->bookmark);
        for (uint32_t i = 0; i < block_count; i++)
            MPIR_Datatype_add_ref_if_not_builtin(buffer->blocks[i].datatype);
    }
    return (struct vmi_blocks){0, buffer->starts};
}

uint64_t vmi_ch4_buffer_open_derived(struct vmi_ch4_buffer *buffer, const void *address,
                                     MPI_Aint count, MPI_Datatype datatype)
{
    struct vmi_ch4_block_list list = {.counts = &count, .datatype = datatype};
    return vmi_ch4_buffer_open_blocks(buffer, address, 1, list).starts[1];
}

void vmi_ch4_buffer_release(struct vmi_ch4_buffer *buffer)
{
    if (buffer->bookmark && buffer->bookmark->segment)
        MPIR_Segment_free(buffer->bookmark->segment);
    free(buffer->bookmark);
    for (uint32_t i = 0; buffer->stream.ops && i < buffer->block_count; i++)
        MPIR_Datatype_release_if_not_builtin(buffer->blocks[i].datatype);
    free(buffer->starts);
}
