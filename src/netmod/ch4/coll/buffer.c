#include "netmod/ch4/coll/buffer.h"

#include "netmod/ch4/cursor.h"
#include "util/memory.h"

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

/* Where the last move ended. Seeking there anew takes a step for each block of an indexed type. */
struct vmi_ch4_bookmark {
    const struct vmi_ch4_block *block; /* NULL at first */
    struct vmi_ch4_cursor cursor;
};

static struct vmi_ch4_cursor *seek(struct vmi_ch4_bookmark *bookmark,
                                   const struct vmi_ch4_block *block, MPI_Aint offset)
{
    if (bookmark->block != block || vmi_ch4_cursor_offset(&bookmark->cursor) != offset) {
        vmi_ch4_cursor_close(&bookmark->cursor);
        vmi_ch4_cursor_open(&bookmark->cursor, block->address, block->count, block->datatype,
                            offset);
        bookmark->block = block;
    }
    return &bookmark->cursor;
}

static void move_blocks(const struct vmi_ch4_buffer *buffer, uint64_t offset, uint64_t end,
                        char *bytes, bool writes)
{
    for (size_t length; offset < end; offset += length, bytes += length) {
        uint32_t index = block_at(buffer, offset);
        uint64_t within = offset - buffer->starts[index];
        length = VMI_MIN(end, buffer->starts[index + 1]) - offset;
        char *base;
        if (!is_contiguous(&buffer->blocks[index], &base))
            vmi_ch4_cursor_move(seek(buffer->bookmark, &buffer->blocks[index], (MPI_Aint) within),
                                bytes, length, writes);
        else
            memcpy(writes ? base + within : bytes, writes ? bytes : base + within, length);
    }
}

static void read_stream(const struct vmi_coll_stream *stream, uint64_t offset, uint64_t length,
                        void *to)
{
    move_blocks(buffer_of(stream), offset, offset + length, to, false);
}

static void write_stream(const struct vmi_coll_stream *stream, uint64_t offset, uint64_t length,
                         const void *from)
{
    move_blocks(buffer_of(stream), offset, offset + length, (char *) from, true);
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
                                             uint32_t block_count,
                                             const struct vmi_ch4_block_list *list)
{
    buffer->block_count = block_count;
    buffer->starts = vmi_allocate(((size_t) block_count + 1) * sizeof *buffer->starts +
                                  block_count * sizeof *buffer->blocks);
    buffer->blocks = (struct vmi_ch4_block *) (buffer->starts + block_count + 1);
    buffer->starts[0] = 0;
    MPI_Aint elements = 0;
    for (uint32_t i = 0; i < block_count; elements += list->counts[i++]) {
        uint64_t size;
        buffer->blocks[i] = find_block(address, list, i, elements, &size);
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
    return vmi_ch4_buffer_open_blocks(buffer, address, 1, &list).starts[1];
}

void vmi_ch4_buffer_release(struct vmi_ch4_buffer *buffer)
{
    if (buffer->bookmark)
        vmi_ch4_cursor_close(&buffer->bookmark->cursor);
    free(buffer->bookmark);
    for (uint32_t i = 0; buffer->stream.ops && i < buffer->block_count; i++)
        MPIR_Datatype_release_if_not_builtin(buffer->blocks[i].datatype);
    free(buffer->starts);
}
