/* Chooses the driver in MPI_File_open and MPI_File_delete. A name means the file that it names at
 * rank 0. If every host has that file, ROMIO goes its own way. */
#include "netmod/ch4/dynamic/guests.h"
#include "netmod/ch4/io/driver.h"
#include "netmod/ch4/io/names.h"
#include "netmod/ch4/io/shared_file.h"
#include "netmod/ch4/io/team.h"
#include "util/log.h"

VMI_WRAP(ADIO_ResolveFileType, romio_resolve, vmi_file_resolve);
VMI_WRAP(ADIO_Open, romio_open, vmi_file_open);

static ADIOI_Fns *own_driver_of_romio(int file_system)
{
    return file_system == ADIO_NFS ? &ADIO_NFS_operations : &ADIO_UFS_operations;
}

/* Whether the name is that of a file that this rank last opened by forwarding. */
static bool is_remote(const char *name, bool has_prefix)
{
    struct vmi_file_address owner;
    const char *colon = has_prefix ? strchr(name, ':') : NULL;
    vmi_ch4_lock();
    bool found = vmi_file_names_find_owner(colon ? colon + 1 : name, &owner);
    vmi_ch4_unlock();
    return found;
}

/* Gives this host's file system, and leaves it to the open to agree on one. The folder need exist
 * only at rank 0. MPI_File_delete passes no communicator. */
int vmi_file_resolve(MPI_Comm comm, const char *name, int *file_system, ADIOI_Fns **driver,
                     int *error)
{
    int has_prefix = romio_resolve(MPI_COMM_NULL, name, file_system, driver, error);
    if (!name || (has_prefix && *error != MPI_SUCCESS))
        return has_prefix;
    if (*error != MPI_SUCCESS)
        *file_system = ADIO_UFS;
    if (comm != MPI_COMM_NULL) {
        *error = vmi_file_error_of_rank_0(comm, *error);
    } else if (is_remote(name, has_prefix)) {
        *driver = vmi_file_driver(false, *file_system);
        *error = MPI_SUCCESS;
    }
    return has_prefix;
}

static const char *last_part(const char *path)
{
    const char *slash = strrchr(path, '/');
    return slash ? slash + 1 : path;
}

/* Collective. Folders differ between sites. Ranks that mean a file each, such as out.0 and out.1,
 * would overwrite each other in rank 0's. */
static int check_names(MPI_Comm comm, int rank, const char *path, bool is_direct)
{
    char first[NAME_MAX + 1] = "";
    snprintf(first, sizeof first, "%s", last_part(path));
    PMPI_Bcast(first, sizeof first, MPI_CHAR, 0, comm);
    int dissenter = is_direct || strncmp(first, last_part(path), NAME_MAX) == 0 ? INT_MAX : rank;
    PMPI_Allreduce(MPI_IN_PLACE, &dissenter, 1, MPI_INT, MPI_MIN, comm);
    if (dissenter == INT_MAX)
        return MPI_SUCCESS;
    struct vmi_error error;
    vmi_error_set(&error, "rank 0 opens %s, and rank %d a file of another name", first, dissenter);
    /* Errors on files are returned by default, and many programs do not look. */
    if (rank == 0)
        vmi_log(VMI_LOG_ALWAYS,
                "MPI_File_open: %s. Give all ranks one name, or open each file on MPI_COMM_SELF.",
                error.text);
    return vmi_ch4_error(MPI_ERR_BAD_FILE, error.text);
}

/* Collective. NFS needs locks from everyone if any host has the file that way. */
static int agree_on_file_system(MPI_Comm comm, int own, bool is_direct)
{
    bool is_nfs = is_direct && own == ADIO_NFS;
    PMPI_Allreduce(MPI_IN_PLACE, &is_nfs, 1, MPI_C_BOOL, MPI_LOR, comm);
    return is_nfs ? ADIO_NFS : ADIO_UFS;
}

MPI_File vmi_file_open(MPI_Comm users_comm, MPI_Comm comm, const char *path, int file_system,
                       ADIOI_Fns *driver VMI_UNUSED, int mode, ADIO_Offset start,
                       MPI_Datatype element, MPI_Datatype tile, MPI_Info info, int permissions,
                       int *error)
{
    MPIR_Comm *object = NULL;
    vmi_ch4_lock();
    MPIR_Comm_get_ptr(comm, object);
    vmi_ch4_guests_are_vital(object);
    vmi_ch4_unlock();
    const struct vmi_file_reach reach = vmi_file_find_reach(comm, path, !(mode & ADIO_RDONLY));
    file_system = agree_on_file_system(comm, file_system, reach.is_direct);
    if (!reach.any_forwards) {
        vmi_ch4_lock();
        vmi_file_names_set_owner(path, NULL);
        vmi_ch4_unlock();
        return romio_open(users_comm, comm, path, file_system, own_driver_of_romio(file_system),
                          mode, start, element, tile, info, permissions, error);
    }

    MPI_Comm team = MPI_COMM_NULL;
    *error = check_names(comm, object->rank, path, reach.is_direct);
    if (*error == MPI_SUCCESS)
        *error = PMPI_Comm_split(comm, 2 * reach.site + reach.is_direct, 0, &team);
    if (*error != MPI_SUCCESS)
        return MPI_FILE_NULL;
    if (!reach.is_direct && reach.leads_host)
        vmi_log(VMI_LOG_STARTUP, "this host does not have rank 0's %s, and forwards to it", path);
    ADIO_File romio = romio_open(users_comm, comm, path, file_system,
                                 vmi_file_driver(reach.is_direct, file_system), mode, start,
                                 element, tile, info, permissions, error);
    if (*error == MPI_SUCCESS)
        vmi_file_of(romio)->team = vmi_file_team_create(romio, team, reach.leads_host);
    else
        PMPI_Comm_free(&team);
    return romio;
}
