/* Puts and gets that go straight to the memory of a target on this host: by load and store where
 * MPI allocated the window, and by a single-copy transfer where the application did. The rest, and
 * all accumulates, travel as MPICH's active messages. */
#include "netmod/ch4/datatype.h"

#include "netmod/link/link.h"
#include "util/memory.h"

#include <stdatomic.h>

enum { KEY_LIMIT = 56 };

/* One for each rank of the window on this host. */
struct vmi_ch4_window {
    uint32_t displacement_unit, key_size;
    uint8_t key[KEY_LIMIT];
};

struct access {
    void *origin;
    int origin_count;
    MPI_Datatype origin_type;
    int target_rank;
    MPI_Aint displacement;
    int target_count;
    MPI_Datatype target_type;
    bool is_put;
};

static struct vmi_ch4_window **exposures(MPIR_Win *win)
{
    return &MPIDI_WIN(win, netmod).vmi.direct;
}

int MPIDI_VMI_mpi_win_create_hook(MPIR_Win *win)
{
    MPIR_Comm *host = win->comm_ptr->node_comm;
    *exposures(win) = NULL;
    if (!host)
        return MPI_SUCCESS;
    struct vmi_ch4_window *all = vmi_allocate_zeroed((size_t) host->local_size, sizeof *all);
    *exposures(win) = all;

    /* Shared memory's key to a region that it need not recall serves any rank, any number of times.
     */
    struct vmi_link *own_link = vmi_peer_link(vmi_ch4_peer(host, host->rank));
    struct vmi_region region;
    if (vmi_link_expose(own_link, win->base, (size_t) win->size, false, &region) == VMI_OK) {
        MPIR_Assert(region.key_size <= KEY_LIMIT);
        all[host->rank].displacement_unit = (uint32_t) win->disp_unit;
        all[host->rank].key_size = region.key_size;
        memcpy(all[host->rank].key, region.key, region.key_size);
        vmi_link_withdraw(own_link, &region);
    }
    MPIR_Errflag_t failed = MPIR_ERR_NONE;
    return MPIR_Allgather(MPI_IN_PLACE, 0, MPI_DATATYPE_NULL, all, sizeof *all, MPI_BYTE, host,
                          &failed);
}

int MPIDI_VMI_mpi_win_free_hook(MPIR_Win *win)
{
    if (win->create_flavor == MPI_WIN_FLAVOR_CREATE)
        free(*exposures(win));
    return MPI_SUCCESS;
}

static bool copy_mapped(const struct access *access, const MPIDIG_win_shared_info_t *shared,
                        int *error)
{
    if (!shared->shm_base_addr)
        return false;
    char *target = (char *) shared->shm_base_addr + access->displacement * shared->disp_unit;
    *error = access->is_put
                 ? MPIR_Localcopy(access->origin, access->origin_count, access->origin_type, target,
                                  access->target_count, access->target_type)
                 : MPIR_Localcopy(target, access->target_count, access->target_type, access->origin,
                                  access->origin_count, access->origin_type);
    /* MPICH's flush has nothing to wait for, so the put is made visible here. */
    atomic_thread_fence(memory_order_seq_cst);
    return true;
}

static bool copy_exposed(const struct access *access, const struct vmi_ch4_window *exposure,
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

static int check_epoch(int target_rank, MPIR_Win *win)
{
    int mpi_errno = MPI_SUCCESS;
    MPIDIG_RMA_OP_CHECK_SYNC(target_rank, win);
fn_fail:
    return mpi_errno;
}

/* True if the access is over, well or badly. */
static bool access_directly(const struct access *access, MPIR_Win *win, int *error)
{
    MPIR_Comm *comm = win->comm_ptr;
    if (!comm->node_comm || access->target_rank == comm->rank || access->origin_count == 0 ||
        comm->intranode_table[access->target_rank] < 0)
        return false;
    int index = comm->intranode_table[access->target_rank];
    struct vmi_peer *peer = vmi_ch4_peer(comm, access->target_rank);
    if (vmi_link_device(vmi_peer_link(peer)) != VMI_DEVICE_SHM)
        return false;
    *error = check_epoch(access->target_rank, win);
    if (*error != MPI_SUCCESS)
        return true;

    const MPIDIG_win_shared_info_t *shared = MPIDIG_WIN(win, shared_table);
    if (win->create_flavor == MPI_WIN_FLAVOR_CREATE
            ? !copy_exposed(access, &(*exposures(win))[index], vmi_peer_link(peer))
            : !shared || !copy_mapped(access, &shared[index], error))
        return false;
    MPI_Aint element_size;
    MPIR_Datatype_get_size_macro(access->origin_type, element_size);
    vmi_peer_count_direct(peer, (size_t) element_size * (size_t) access->origin_count);
    return true;
}

int vmi_ch4_put(const void *origin, int origin_count, MPI_Datatype origin_type, int target_rank,
                MPI_Aint displacement, int target_count, MPI_Datatype target_type, MPIR_Win *win)
{
    const struct access access = {(void *) origin, origin_count, origin_type, target_rank,
                                  displacement,    target_count, target_type, true};
    int error = MPI_SUCCESS;
    if (access_directly(&access, win, &error))
        return error;
    return MPIDIG_mpi_put(origin, origin_count, origin_type, target_rank, displacement,
                          target_count, target_type, win);
}

int vmi_ch4_get(void *origin, int origin_count, MPI_Datatype origin_type, int target_rank,
                MPI_Aint displacement, int target_count, MPI_Datatype target_type, MPIR_Win *win)
{
    const struct access access = {origin,       origin_count, origin_type, target_rank,
                                  displacement, target_count, target_type, false};
    int error = MPI_SUCCESS;
    if (access_directly(&access, win, &error))
        return error;
    return MPIDIG_mpi_get(origin, origin_count, origin_type, target_rank, displacement,
                          target_count, target_type, win);
}
