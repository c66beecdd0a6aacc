#include "netmod/ch4/io/driver.h"

#include "netmod/ch4/io/background.h"
#include "netmod/ch4/io/gather.h"
#include "netmod/ch4/io/names.h"
#include "netmod/ch4/io/remote.h"
#include "netmod/ch4/io/server.h"
#include "util/memory.h"

#include <unistd.h>

static ADIOI_Fns direct_ufs, direct_nfs, forwarding;

/* What rank 0 tells the others of a file that it has opened. */
struct invitation {
    uint64_t file_key, name_key, has_locks;
    int64_t position; /* of the file pointers */
};

/* Data sieving reads, even in a file that is only to be written. */
static int open_directly(ADIO_File romio, int mode)
{
    int error = MPI_SUCCESS;
    romio->access_mode = mode & ADIO_WRONLY ? (mode & ~ADIO_WRONLY) | ADIO_RDWR : mode;
    romio->fns->ADIOI_xxx_Open(romio, &error);
    if (error != MPI_SUCCESS && romio->access_mode != mode) {
        romio->access_mode = mode;
        romio->fns->ADIOI_xxx_Open(romio, &error);
    }
    return error;
}

static int open_and_serve(ADIO_File romio, int mode, struct vmi_file *file,
                          struct invitation *invitation)
{
    /* Even if the open fails, since any rank may then delete the file in order to try again. */
    vmi_file_require_progress_thread();
    vmi_ch4_lock();
    vmi_file_server_start();
    invitation->name_key = vmi_file_names_offer(romio->filename);
    vmi_ch4_unlock();
    int error = open_directly(romio, mode);
    if (error != MPI_SUCCESS)
        return error;
    int failure = vmi_file_server_open(romio->filename, fcntl(romio->fd_sys, F_GETFL) & O_ACCMODE,
                                       &file->served, &invitation->file_key);
    if (failure) {
        close(romio->fd_sys);
        return ADIOI_Err_create_code(__func__, romio->filename, failure);
    }
    struct flock trial = {.l_type = F_RDLCK, .l_whence = SEEK_SET};
    invitation->has_locks = fcntl(romio->fd_sys, F_OFD_GETLK, &trial) == 0;
    invitation->position = romio->fp_ind;
    return MPI_SUCCESS;
}

static void open_file(ADIO_File romio, int rank, int mode, int *error)
{
    struct vmi_file file = {.is_direct = romio->fns != &forwarding};
    struct invitation invitation = {0};
    romio->fd_sys = romio->fd_direct = -1;
    *error = vmi_file_error_of_rank_0(
        romio->comm, rank == 0 ? open_and_serve(romio, mode, &file, &invitation) : MPI_SUCCESS);
    PMPI_Bcast(&invitation, sizeof invitation, MPI_BYTE, 0, romio->comm);
    if (*error == MPI_SUCCESS && rank > 0 && file.is_direct)
        *error = open_directly(romio, mode & ~(ADIO_CREATE | ADIO_EXCL));
    romio->access_mode = mode;

    MPIR_Comm *comm = NULL;
    vmi_ch4_lock();
    MPIR_Comm_get_ptr(romio->comm, comm);
    file.server = (struct vmi_file_address){vmi_ch4_peer(comm, 0), invitation.file_key};
    const struct vmi_file_address owner = {file.server.peer, invitation.name_key};
    vmi_file_names_set_owner(romio->filename, file.is_direct ? NULL : &owner);
    vmi_ch4_unlock();
    if (*error != MPI_SUCCESS)
        return;
    file.has_locks = invitation.has_locks;
    romio->fs_ptr = vmi_duplicate(&file, sizeof file);
    romio->fp_ind = invitation.position;
    romio->is_open = true;
    romio->dirty_write = false;
    /* It deletes the file for MPI_MODE_DELETE_ON_CLOSE. */
    romio->hints->ranklist[0] = 0;
}

/* ROMIO also calls this after an open that failed elsewhere, and then not at every rank. */
static void close_file(ADIO_File romio, int *error)
{
    struct vmi_file *file = vmi_file_of(romio);
    *error = MPI_SUCCESS;
    if (file->team) {
        vmi_file_background_wait(romio);
        PMPI_Barrier(romio->comm);
    }
    if (file->served && (romio->access_mode & ADIO_DELETE_ON_CLOSE)) {
        vmi_ch4_lock();
        vmi_file_names_withdraw(romio->filename);
        vmi_ch4_unlock();
    }
    /* NFS may report a full disk only now. */
    int failure = file->served ? vmi_file_server_close(file->served) : 0;
    if (file->is_direct)
        ADIOI_GEN_Close(romio, error);
    if (file->team) {
        PMPI_Bcast(&failure, 1, MPI_INT, 0, romio->comm);
        vmi_file_team_free(file->team);
    }
    if (failure)
        *error = ADIOI_Err_create_code(__func__, romio->filename, failure);
    free(file);
    romio->fs_ptr = NULL;
    /* With this hint, ROMIO would free what only its own collectives make. */
    romio->hints->cb_pfr = ADIOI_HINT_DISABLE;
}

/* Collective. The error for an errno that any rank has met. */
static int share_failure(ADIO_File romio, int failure)
{
    PMPI_Allreduce(MPI_IN_PLACE, &failure, 1, MPI_INT, MPI_MAX, romio->comm);
    return ADIOI_Err_create_code(__func__, romio->filename, failure);
}

/* Each client of NFS keeps its own idea of the size. */
static void resize(ADIO_File romio, ADIO_Offset size, int *error)
{
    const struct vmi_file *file = vmi_file_of(romio);
    bool truncates = file->served || (file->is_direct && romio->file_system == ADIO_NFS);
    *error = share_failure(romio, truncates && ftruncate(romio->fd_sys, size) != 0 ? errno : 0);
}

/* Collective over the team. False if it has done nothing, and each rank is to go its own way. */
static bool try_to_gather(ADIO_File romio, enum vmi_file_operation operation, const void *buffer,
                          MPI_Aint count, MPI_Datatype type, int from, ADIO_Offset offset,
                          MPI_Status *status, int *error)
{
    ADIO_Offset pointer = romio->fp_ind;
    ADIO_Offset position = romio->view_position;
    struct vmi_file_access access =
        vmi_file_access_in_view(romio, buffer, count, type, from, offset);
    uint64_t *plan = vmi_file_team_plan(romio, operation, &access);
    if (!plan) {
        romio->fp_ind = pointer;
        romio->view_position = position;
        return false;
    }
    vmi_file_report(romio, operation, vmi_file_gather(romio, operation, &access, plan), status,
                    error);
    free(plan);
    return true;
}

static void read_together(ADIO_File romio, void *buffer, MPI_Aint count, MPI_Datatype type,
                          int from, ADIO_Offset offset, MPI_Status *status, int *error)
{
    if (!try_to_gather(romio, VMI_FILE_READ, buffer, count, type, from, offset, status, error))
        ADIO_ReadStrided(romio, buffer, count, type, from, offset, status, error);
}

/* No rank returns before all data is written, and all fail if any does. */
static void write_together(ADIO_File romio, const void *buffer, MPI_Aint count, MPI_Datatype type,
                           int from, ADIO_Offset offset, MPI_Status *status, int *error)
{
    if (!try_to_gather(romio, VMI_FILE_WRITE, buffer, count, type, from, offset, status, error))
        ADIO_WriteStrided(romio, buffer, count, type, from, offset, status, error);
    int error_class = MPI_SUCCESS;
    PMPI_Error_class(*error, &error_class);
    PMPI_Allreduce(MPI_IN_PLACE, &error_class, 1, MPI_INT, MPI_MAX, romio->comm);
    if (error_class == MPI_SUCCESS)
        return;
    MPIR_Status_set_bytes(status, MPI_BYTE, 0);
    if (*error == MPI_SUCCESS)
        *error = vmi_ch4_error(error_class, "another rank's part of the collective write failed");
}

/* Inside MPI_Finalize, rank 0 has no other thread to serve the rank that holds the lock. */
static int lock_directly(ADIO_File romio, int command, int type, ADIO_Offset offset, int whence,
                         ADIO_Offset size)
{
    struct flock lock = {
        .l_type = (short) type, .l_whence = (short) whence, .l_start = offset, .l_len = size};
    if (vmi_file_of(romio)->served && !vmi_ch4_progress_thread_runs() && size > 0)
        for (MPIDI_VMI_wait_t wait = {{0}};
             fcntl(romio->fd_sys, F_SETLK, &lock) != 0 && (errno == EAGAIN || errno == EACCES);)
            vmi_ch4_wait_step(&wait);
    return ADIOI_GEN_SetLock(romio, command, type, offset, whence, size);
}

/* A scalable open is one that ROMIO does not defer. */
static int has_feature(ADIO_File romio, int feature)
{
    return feature == ADIO_SCALABLE_OPEN || ADIOI_GEN_Feature(romio, feature);
}

ADIOI_Fns *vmi_file_driver(bool is_direct, int file_system)
{
    bool is_nfs = file_system == ADIO_NFS;
    ADIOI_Fns *driver = is_nfs ? &direct_nfs : &direct_ufs;
    if (!is_direct)
        driver = &forwarding;
    if (driver->fsname)
        return driver;
    if (is_direct) {
        *driver = is_nfs ? ADIO_NFS_operations : ADIO_UFS_operations;
        driver->ADIOI_xxx_SetLock = lock_directly;
    } else {
        *driver = vmi_file_remote_operations;
    }
    driver->ADIOI_xxx_OpenColl = open_file;
    driver->ADIOI_xxx_Close = close_file;
    driver->ADIOI_xxx_Resize = resize;
    driver->ADIOI_xxx_ReadStridedColl = read_together;
    driver->ADIOI_xxx_WriteStridedColl = write_together;
    driver->ADIOI_xxx_Feature = has_feature;
    return driver;
}
