#include "netmod/ch4/io/remote.h"

#include "netmod/ch4/io/background.h"
#include "netmod/ch4/io/names.h"
#include "netmod/ch4/io/pipeline.h"

static bool fits_one_request(const struct vmi_file_access *access)
{
    return access->left <= VMI_FILE_MOST_RUNS ||
           access->left <= VMI_MIN(access->file.left, (uint64_t) VMI_FILE_MOST_DATA);
}

static struct vmi_file_reply run(ADIO_File romio, struct vmi_file_request pattern,
                                 struct vmi_file_access *access)
{
    struct vmi_file_pipeline pipeline = {.server = vmi_file_of(romio)->server, .pattern = pattern};
    vmi_ch4_lock();
    vmi_file_pipeline_wait(&pipeline, access, 0);
    vmi_ch4_unlock();
    return pipeline.total;
}

/* A lone request takes its own lock, which saves two round trips. */
static struct vmi_file_reply run_atomically(ADIO_File romio, struct vmi_file_request pattern,
                                            struct vmi_file_access *access)
{
    pattern.lock = pattern.operation == VMI_FILE_WRITE ? VMI_FILE_WRITE_LOCK : VMI_FILE_READ_LOCK;
    if (fits_one_request(access))
        return run(romio, pattern, access);
    const struct vmi_file_address server = vmi_file_of(romio)->server;
    struct vmi_file_reply reply = vmi_file_ask(
        server, (struct vmi_file_request){VMI_FILE_LOCK, pattern.lock, .range = access->span});
    if (reply.error)
        return reply;
    pattern.lock = VMI_FILE_NO_LOCK;
    reply = run(romio, pattern, access);
    int error =
        vmi_file_ask(server, (struct vmi_file_request){VMI_FILE_UNLOCK, .range = access->span})
            .error;
    reply.error = reply.error ? reply.error : error;
    return reply;
}

/* Returns the bytes that it moved. */
static ADIO_Offset transfer(ADIO_File romio, enum vmi_file_operation operation,
                            struct vmi_file_access *access, MPI_Status *status, int *error)
{
    bool is_atomic = romio->atomicity && !(romio->access_mode & ADIO_RDONLY);
    const struct vmi_file_reply reply =
        (is_atomic ? run_atomically : run)(romio, vmi_file_request_for(romio, operation), access);
    vmi_file_report(romio, operation, reply, status, error);
    return (ADIO_Offset) reply.value;
}

static void read_contiguous(ADIO_File romio, void *buffer, MPI_Aint count, MPI_Datatype type,
                            int from, ADIO_Offset offset, MPI_Status *status, int *error)
{
    struct vmi_file_access access =
        vmi_file_access_contiguous(romio, buffer, count, type, from, offset);
    ADIO_Offset moved = transfer(romio, VMI_FILE_READ, &access, status, error);
    /* As with direct access, the pointer stops at the end of the file. */
    if (from == ADIO_INDIVIDUAL)
        romio->fp_ind = (ADIO_Offset) access.span.offset + moved;
}

static void write_contiguous(ADIO_File romio, const void *buffer, MPI_Aint count, MPI_Datatype type,
                             int from, ADIO_Offset offset, MPI_Status *status, int *error)
{
    struct vmi_file_access access =
        vmi_file_access_contiguous(romio, buffer, count, type, from, offset);
    transfer(romio, VMI_FILE_WRITE, &access, status, error);
    /* And a write that fails leaves it where it was. */
    if (from == ADIO_INDIVIDUAL && *error != MPI_SUCCESS)
        romio->fp_ind = (ADIO_Offset) access.span.offset;
}

static void read_view(ADIO_File romio, void *buffer, MPI_Aint count, MPI_Datatype type, int from,
                      ADIO_Offset offset, MPI_Status *status, int *error)
{
    struct vmi_file_access access =
        vmi_file_access_in_view(romio, buffer, count, type, from, offset);
    transfer(romio, VMI_FILE_READ, &access, status, error);
}

static void write_view(ADIO_File romio, const void *buffer, MPI_Aint count, MPI_Datatype type,
                       int from, ADIO_Offset offset, MPI_Status *status, int *error)
{
    struct vmi_file_access access =
        vmi_file_access_in_view(romio, buffer, count, type, from, offset);
    transfer(romio, VMI_FILE_WRITE, &access, status, error);
}

static void start_read(ADIO_File romio, void *buffer, MPI_Aint count, MPI_Datatype type, int from,
                       ADIO_Offset offset, MPI_Request *request, int *error)
{
    const struct vmi_file_access access =
        vmi_file_access_contiguous(romio, buffer, count, type, from, offset);
    *error = vmi_file_background_start(romio, VMI_FILE_READ, &access, request);
}

static void start_write(ADIO_File romio, const void *buffer, MPI_Aint count, MPI_Datatype type,
                        int from, ADIO_Offset offset, MPI_Request *request, int *error)
{
    const struct vmi_file_access access =
        vmi_file_access_contiguous(romio, buffer, count, type, from, offset);
    romio->dirty_write = true;
    *error = vmi_file_background_start(romio, VMI_FILE_WRITE, &access, request);
}

/* Only rank 0 preallocates, and it has the file. */
static void control(ADIO_File romio, int what, ADIO_Fcntl_t *values, int *error)
{
    if (what != ADIO_FCNTL_GET_FSIZE) {
        ADIOI_GEN_Fcntl(romio, what, values, error);
        return;
    }
    /* On NFS the size, too, is fresh only under a lock, which the descriptor's mode must allow. */
    struct vmi_file_request request = {
        VMI_FILE_GET_SIZE, vmi_file_request_for(romio, VMI_FILE_READ).lock, .range = {0, 1}};
    if (request.lock && romio->access_mode & ADIO_WRONLY)
        request.lock = VMI_FILE_WRITE_LOCK;
    const struct vmi_file_reply reply = vmi_file_ask(vmi_file_of(romio)->server, request);
    values->fsize = (ADIO_Offset) reply.value;
    *error = ADIOI_Err_create_code(__func__, romio->filename, reply.error);
}

static void flush(ADIO_File romio, int *error)
{
    struct vmi_file_reply reply = {0};
    vmi_file_background_wait(romio);
    if (romio->dirty_write)
        reply = vmi_file_ask(vmi_file_of(romio)->server,
                             (struct vmi_file_request){.operation = VMI_FILE_SYNC});
    romio->dirty_write = reply.error != 0;
    *error = ADIOI_Err_create_code(__func__, romio->filename, reply.error);
    if (romio->hints->synchronizing_flush > 0)
        PMPI_Barrier(romio->comm);
}

static void delete_file(const char *path, int *error)
{
    struct vmi_file_address owner;
    struct vmi_file_reply reply = {.error = ESTALE};
    vmi_ch4_lock();
    if (vmi_file_names_find_owner(path, &owner))
        reply = vmi_file_ask(owner, (struct vmi_file_request){.operation = VMI_FILE_DELETE});
    vmi_ch4_unlock();
    *error = ADIOI_Err_create_code(__func__, path, reply.error);
}

/* ROMIO locks around a contiguous access in atomic mode, which transfer sees to by itself. */
static int leave_lock_to_transfer(ADIO_File romio VMI_UNUSED, int command VMI_UNUSED,
                                  int type VMI_UNUSED, ADIO_Offset offset VMI_UNUSED,
                                  int whence VMI_UNUSED, ADIO_Offset size VMI_UNUSED)
{
    return MPI_SUCCESS;
}

const ADIOI_Fns vmi_file_remote_operations = {
    .fsname = "FORWARDED: to rank 0",
    .ADIOI_xxx_ReadContig = read_contiguous,
    .ADIOI_xxx_WriteContig = write_contiguous,
    .ADIOI_xxx_ReadStrided = read_view,
    .ADIOI_xxx_WriteStrided = write_view,
    .ADIOI_xxx_IreadContig = start_read,
    .ADIOI_xxx_IwriteContig = start_write,
    .ADIOI_xxx_IreadStrided = ADIOI_GEN_IreadStrided,
    .ADIOI_xxx_IwriteStrided = ADIOI_GEN_IwriteStrided,
    .ADIOI_xxx_SeekIndividual = ADIOI_GEN_SeekIndividual,
    .ADIOI_xxx_SetInfo = ADIOI_GEN_SetInfo,
    .ADIOI_xxx_Fcntl = control,
    .ADIOI_xxx_Flush = flush,
    .ADIOI_xxx_Delete = delete_file,
    .ADIOI_xxx_SetLock = leave_lock_to_transfer,
};
