/* Puts and gets that go straight to the memory of a target on this host: by load and store where
 * MPI allocated the window, and by a single-copy transfer where the application did. */
#include "netmod/ch4/rma/window.h"

#include "netmod/ch4/datatype.h"

#include <stdatomic.h>

struct access {
    void *origin;
    MPI_Aint origin_count;
    MPI_Datatype origin_type;
    int target_rank;
    MPI_Aint displacement;
    MPI_Aint target_count;
    MPI_Datatype target_type;
    bool is_put;
};

static bool copy_mapped(const struct access *access, MPIR_Win *win, int *error)
{
    char *target = vmi_ch4_window_address(win, access->target_rank, access->displacement);
    if (!target)
        return false;
    *error = access->is_put
                 ? MPIR_Localcopy(access->origin, access->origin_count, access->origin_type, target,
                                  access->target_count, access->target_type)
                 : MPIR_Localcopy(target, access->target_count, access->target_type, access->origin,
                                  access->origin_count, access->origin_type);
    return true;
}

static bool copy_exposed(const struct access *access, const struct vmi_ch4_exposure *exposure,
                         struct vmi_link *link)
{
    struct vmi_data origin =
        vmi_ch4_data_open(access->origin, access->origin_count, access->origin_type);
    struct vmi_data target = vmi_ch4_data_open(NULL, access->target_count, access->target_type);
    bool copied = false;
    if (exposure->key_size > 0 && !origin.packer && !target.packer && origin.size == target.size) {
        struct vmi_chunk chunk = {.local = origin.bytes,
                                  .size = origin.size,
                                  .offset =
                                      (size_t) access->displacement * exposure->displacement_unit +
                                      (uintptr_t) target.bytes,
                                  .key = exposure->key,
                                  .key_size = exposure->key_size};
        copied =
            (access->is_put ? vmi_link_put(link, &chunk) : vmi_link_get(link, &chunk)) == VMI_OK;
    }
    vmi_ch4_data_close(&origin);
    vmi_ch4_data_close(&target);
    return copied;
}

/* True if the access is over, well or badly. */
static bool access_directly(const struct access *access, MPIR_Win *win, int *error)
{
    MPIR_Comm *comm = win->comm_ptr;
    *error = vmi_ch4_await_other_locks(vmi_ch4_window_of(win)->far, access->target_rank);
    if (*error != MPI_SUCCESS)
        return true;
    if (!comm->node_comm || access->target_rank == comm->rank || access->origin_count == 0 ||
        comm->intranode_table[access->target_rank] < 0)
        return false;
    int index = comm->intranode_table[access->target_rank];
    struct vmi_vc *vc = vmi_ch4_vc(comm, access->target_rank);
    if (!vmi_device_has(vmi_link_device(vmi_vc_link(vc)), VMI_DEVICE_IS_LOCAL))
        return false;
    *error = vmi_ch4_window_check_epoch(access->target_rank, win);
    if (*error != MPI_SUCCESS)
        return true;

    const struct vmi_ch4_exposure *exposures = vmi_ch4_window_of(win)->exposures;
    if (exposures ? !copy_exposed(access, &exposures[index], vmi_vc_link(vc))
                  : !copy_mapped(access, win, error))
        return false;
    /* MPICH's flush has nothing to wait for, so the access is ordered here. */
    atomic_thread_fence(memory_order_seq_cst);
    vmi_ch4_window_count(win, access->target_rank, access->origin_count, access->origin_type);
    return true;
}

int vmi_ch4_put(const void *origin, MPI_Aint origin_count, MPI_Datatype origin_type,
                int target_rank, MPI_Aint displacement, MPI_Aint target_count,
                MPI_Datatype target_type, MPIR_Win *win)
{
    const struct access access = {(void *) origin, origin_count, origin_type, target_rank,
                                  displacement,    target_count, target_type, true};
    int error = MPI_SUCCESS;
    if (access_directly(&access, win, &error))
        return error;
    return MPIDIG_mpi_put(origin, origin_count, origin_type, target_rank, displacement,
                          target_count, target_type, win);
}

int vmi_ch4_get(void *origin, MPI_Aint origin_count, MPI_Datatype origin_type, int target_rank,
                MPI_Aint displacement, MPI_Aint target_count, MPI_Datatype target_type,
                MPIR_Win *win)
{
    const struct access access = {origin,       origin_count, origin_type, target_rank,
                                  displacement, target_count, target_type, false};
    int error = MPI_SUCCESS;
    if (access_directly(&access, win, &error))
        return error;
    return MPIDIG_mpi_get(origin, origin_count, origin_type, target_rank, displacement,
                          target_count, target_type, win);
}

int vmi_ch4_rput(const void *origin, MPI_Aint origin_count, MPI_Datatype origin_type,
                 int target_rank, MPI_Aint displacement, MPI_Aint target_count,
                 MPI_Datatype target_type, MPIR_Win *win, MPIR_Request **request)
{
    const struct access access = {(void *) origin, origin_count, origin_type, target_rank,
                                  displacement,    target_count, target_type, true};
    int error = MPI_SUCCESS;
    if (access_directly(&access, win, &error))
        return vmi_ch4_window_finished(error, request);
    return MPIDIG_mpi_rput(origin, origin_count, origin_type, target_rank, displacement,
                           target_count, target_type, win, request);
}

int vmi_ch4_rget(void *origin, MPI_Aint origin_count, MPI_Datatype origin_type, int target_rank,
                 MPI_Aint displacement, MPI_Aint target_count, MPI_Datatype target_type,
                 MPIR_Win *win, MPIR_Request **request)
{
    const struct access access = {origin,       origin_count, origin_type, target_rank,
                                  displacement, target_count, target_type, false};
    int error = MPI_SUCCESS;
    if (access_directly(&access, win, &error))
        return vmi_ch4_window_finished(error, request);
    return MPIDIG_mpi_rget(origin, origin_count, origin_type, target_rank, displacement,
                           target_count, target_type, win, request);
}
