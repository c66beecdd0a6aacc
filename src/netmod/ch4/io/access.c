#include "netmod/ch4/io/access.h"

/* Never leaves the cursor in an empty block. */
static void advance(struct vmi_block_cursor *cursor, uint64_t size)
{
    cursor->at += size;
    for (cursor->left -= size; cursor->left == 0 && cursor->blocks;) {
        if (++cursor->index == cursor->blocks->count) {
            cursor->index = 0;
            cursor->origin += cursor->extent;
        }
        cursor->at = cursor->origin + (uint64_t) cursor->blocks->indices[cursor->index];
        cursor->left = (uint64_t) cursor->blocks->blocklens[cursor->index];
    }
}

static uint64_t size_of(MPI_Aint count, MPI_Datatype type)
{
    MPI_Count size = 0;
    PMPI_Type_size_x(type, &size);
    return (uint64_t) count * (uint64_t) size;
}

static bool is_contiguous(MPI_Datatype type)
{
    int answer = 0;
    ADIOI_Datatype_iscontig(type, &answer);
    return answer;
}

/* At a position in the data of items of a type that is not empty. */
static struct vmi_block_cursor cursor_at(MPI_Datatype type, uint64_t origin, uint64_t position)
{
    if (is_contiguous(type))
        return vmi_block_cursor_endless(origin + position);
    MPI_Aint lower_bound = 0;
    MPI_Aint extent = 0;
    PMPI_Type_get_extent(type, &lower_bound, &extent);
    uint64_t size = size_of(1, type);
    struct vmi_block_cursor cursor = {ADIOI_Flatten_and_find(type), .index = -1,
                                      .origin = origin + position / size * (uint64_t) extent,
                                      .extent = (uint64_t) extent};
    for (position %= size; position >= cursor.left; advance(&cursor, cursor.left))
        position -= cursor.left;
    advance(&cursor, position);
    return cursor;
}

struct vmi_file_access vmi_file_access_contiguous(ADIO_File romio, const void *buffer,
                                                  MPI_Aint count, MPI_Datatype type, int from,
                                                  ADIO_Offset offset)
{
    const struct vmi_piece span = {(uint64_t) (from == ADIO_INDIVIDUAL ? romio->fp_ind : offset),
                                   size_of(count, type)};
    if (from == ADIO_INDIVIDUAL)
        romio->fp_ind += (ADIO_Offset) span.size;
    return (struct vmi_file_access){vmi_block_cursor_endless(span.offset),
                                    vmi_block_cursor_endless((uintptr_t) buffer), span.size, span};
}

struct vmi_file_access vmi_file_access_in_view(ADIO_File romio, const void *buffer, MPI_Aint count,
                                               MPI_Datatype type, int from, ADIO_Offset offset)
{
    MPI_Datatype tile = romio->filetype;
    uint64_t size = size_of(count, type);
    if (size == 0 || size_of(1, tile) == 0)
        return (struct vmi_file_access){0};
    uint64_t origin = (uint64_t) romio->disp;
    uint64_t position = (uint64_t) offset * (uint64_t) romio->etype_size;
    if (from == ADIO_INDIVIDUAL) {
        position = is_contiguous(tile) ? (uint64_t) romio->fp_ind - origin
                                       : (uint64_t) romio->view_position;
        romio->view_position = (ADIO_Offset) position + (ADIO_Offset) size;
        romio->fp_ind = (ADIO_Offset) cursor_at(tile, origin, position + size).at;
    }
    struct vmi_file_access access = {cursor_at(tile, origin, position),
                                     cursor_at(type, (uintptr_t) buffer, 0),
                                     size,
                                     {0, INT64_MAX}};
    if (!romio->view_overlaps)
        access.span = (struct vmi_piece){
            access.file.at, cursor_at(tile, origin, position + size - 1).at + 1 - access.file.at};
    return access;
}

struct vmi_piece vmi_file_access_take(struct vmi_file_access *access, uint64_t most)
{
    uint64_t size = VMI_MIN(access->file.left, access->left);
    const struct vmi_piece piece = {access->file.at, VMI_MIN(size, most)};
    advance(&access->file, piece.size);
    access->left -= piece.size;
    return piece;
}

static void copy(struct vmi_block_cursor *memory, uint8_t *bytes, size_t size, bool to_memory)
{
    for (size_t done = 0, part; done < size; done += part) {
        /* NOLINTNEXTLINE(performance-no-int-to-ptr): datatypes may hold absolute addresses */
        uint8_t *place = (uint8_t *) (uintptr_t) memory->at;
        part = VMI_MIN(size - done, memory->left);
        memcpy(to_memory ? place : bytes + done, to_memory ? bytes + done : place, part);
        advance(memory, part);
    }
}

struct vmi_writer vmi_file_access_pack(struct vmi_file_access *access, size_t size)
{
    struct vmi_writer message = vmi_file_message_create(size);
    copy(&access->memory, message.bytes, size, false);
    return message;
}

void vmi_file_access_unpack(struct vmi_file_access *access, uint8_t *bytes, size_t size)
{
    copy(&access->memory, bytes, size, true);
}

/* A sieving write rewrites the holes, so it may be used only while every write takes a lock. On
 * NFS, a lock also keeps the client's cache fresh. */
struct vmi_file_request vmi_file_request_for(ADIO_File romio, enum vmi_file_operation operation)
{
    bool has_locks = vmi_file_of(romio)->has_locks;
    bool always_locks = has_locks && romio->file_system == ADIO_NFS;
    struct vmi_file_request request = {.operation = operation};
    if (operation == VMI_FILE_WRITE) {
        request.sieves =
            has_locks && romio->any_view_has_holes && romio->hints->ds_write != ADIOI_HINT_DISABLE;
        request.lock = request.sieves || always_locks ? VMI_FILE_WRITE_LOCK : VMI_FILE_NO_LOCK;
    } else {
        request.sieves = romio->hints->ds_read != ADIOI_HINT_DISABLE;
        request.lock = always_locks ? VMI_FILE_READ_LOCK : VMI_FILE_NO_LOCK;
    }
    return request;
}

void vmi_file_report(ADIO_File romio, enum vmi_file_operation operation,
                     struct vmi_file_reply total, MPI_Status *status, int *error)
{
    romio->dirty_write |= operation == VMI_FILE_WRITE;
    MPIR_Status_set_bytes(status, MPI_BYTE, (MPI_Count) total.value);
    *error = ADIOI_Err_create_code(__func__, romio->filename, total.error);
}
