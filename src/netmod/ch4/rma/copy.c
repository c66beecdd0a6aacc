/* Puts and gets. They go straight to the memory of a target on this host: by load and store where
 * MPI allocated the window, and by a single-copy transfer where the application did. Otherwise they
 * travel as our own messages if the target's bytes are contiguous, and as MPICH's if not. */
#include "netmod/ch4/rma/window.h"

#include "netmod/ch4/datatype.h"
#include "netmod/ch4/rma/origin.h"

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
    if (!comm->node_comm || access->target_rank == comm->rank || access->origin_count == 0 ||
        comm->intranode_table[access->target_rank] < 0)
        return false;
    int index = comm->intranode_table[access->target_rank];
    struct vmi_vc *vc = vmi_ch4_vc(comm, access->target_rank);
    if (!vmi_device_has(vmi_link_device(vmi_vc_link(vc)), VMI_DEVICE_IS_LOCAL))
        return false;

    const struct vmi_ch4_exposure *exposures = vmi_ch4_window_of(win)->exposures;
    if (exposures ? !copy_exposed(access, &exposures[index], vmi_vc_link(vc))
                  : !copy_mapped(access, win, error))
        return false;
    /* MPICH's flush has nothing to wait for, so the access is ordered here. */
    atomic_thread_fence(memory_order_seq_cst);
    vmi_ch4_window_count(win, access->target_rank, access->origin_count, access->origin_type);
    return true;
}

/* False if it is for MPICH. */
static bool access_by_order(const struct access *access, MPIR_Win *win, MPIR_Request **request,
                            int *error)
{
    if (access->target_rank == win->comm_ptr->rank)
        return false;
    struct vmi_data target = vmi_ch4_data_open(NULL, access->target_count, access->target_type);
    if (target.packer) {
        vmi_ch4_data_close(&target);
        return false;
    }
    struct vmi_data origin =
        vmi_ch4_data_open(access->origin, access->origin_count, access->origin_type);
    if (origin.size == 0 || origin.size != target.size) {
        vmi_ch4_data_close(&origin);
        return false;
    }
    const struct vmi_ch4_place place = {win, access->target_rank, access->displacement,
                                        (MPI_Aint) target.bytes, target.size};
    *error = access->is_put ? vmi_ch4_origin_put(&place, origin, request)
                            : vmi_ch4_origin_get(&place, origin, request);
    return true;
}

/* `request` is NULL for a call that gives none. */
static int start(const struct access *access, MPIR_Win *win, MPIR_Request **request)
{
    int error = vmi_ch4_await_other_locks(vmi_ch4_window_of(win)->far, access->target_rank);
    if (!error)
        error = vmi_ch4_window_check_epoch(access->target_rank, win);
    if (error || access_directly(access, win, &error))
        return request ? vmi_ch4_window_finished(error, request) : error;
    if (access_by_order(access, win, request, &error))
        return error;
    if (access->is_put)
        return MPIDIG_do_put(access->origin, access->origin_count, access->origin_type,
                             access->target_rank, access->displacement, access->target_count,
                             access->target_type, win, 0, request);
    return MPIDIG_do_get(access->origin, access->origin_count, access->origin_type,
                         access->target_rank, access->displacement, access->target_count,
                         access->target_type, win, 0, request);
}

int vmi_ch4_rput(const void *origin, MPI_Aint origin_count, MPI_Datatype origin_type,
                 int target_rank, MPI_Aint displacement, MPI_Aint target_count,
                 MPI_Datatype target_type, MPIR_Win *win, MPIR_Request **request)
{
    const struct access access = {(void *) origin, origin_count, origin_type, target_rank,
                                  displacement,    target_count, target_type, true};
    return start(&access, win, request);
}

int vmi_ch4_put(const void *origin, MPI_Aint origin_count, MPI_Datatype origin_type,
                int target_rank, MPI_Aint displacement, MPI_Aint target_count,
                MPI_Datatype target_type, MPIR_Win *win)
{
    return vmi_ch4_rput(origin, origin_count, origin_type, target_rank, displacement, target_count,
                        target_type, win, NULL);
}

int vmi_ch4_rget(void *origin, MPI_Aint origin_count, MPI_Datatype origin_type, int target_rank,
                 MPI_Aint displacement, MPI_Aint target_count, MPI_Datatype target_type,
                 MPIR_Win *win, MPIR_Request **request)
{
    const struct access access = {origin,       origin_count, origin_type, target_rank,
                                  displacement, target_count, target_type, false};
    return start(&access, win, request);
}

int vmi_ch4_get(void *origin, MPI_Aint origin_count, MPI_Datatype origin_type, int target_rank,
                MPI_Aint displacement, MPI_Aint target_count, MPI_Datatype target_type,
                MPIR_Win *win)
{
    return vmi_ch4_rget(origin, origin_count, origin_type, target_rank, displacement, target_count,
                        target_type, win, NULL);
}
