/* A window's life, its locks in shared memory, and its posts. */
#include "netmod/ch4/rma/window.h"

#include "netmod/ch4/dynamic/guests.h"
#include "netmod/ch4/host_memory.h"
#include "util/log.h"
#include "util/memory.h"

static MPIR_Win *last_named;

MPIR_Win *vmi_ch4_window_named(uint64_t id)
{
    if (VMI_UNLIKELY(!last_named || MPIDIG_WIN(last_named, win_id) != id)) {
        MPIR_Win *win = MPIDIU_map_lookup(MPIDI_global.win_map, id);
        last_named = win == MPIDIU_MAP_NOT_FOUND ? NULL : win;
    }
    return last_named;
}

static void share_locks(struct vmi_ch4_window *window, MPIR_Comm *comm)
{
    if (!comm->node_comm || comm->node_comm->local_size != comm->local_size)
        return;
    struct vmi_vc *other = vmi_ch4_vc(comm, comm->rank == 0 ? 1 : 0);
    bool is_willing = vmi_device_has(vmi_link_device(vmi_vc_link(other)), VMI_DEVICE_IS_LOCAL);
    size_t count = (size_t) comm->local_size;
    struct vmi_error error;
    if (vmi_ch4_host_memory_open(comm, count * sizeof(struct vmi_ch4_target_lock), is_willing, NULL,
                                 &window->locks, &error))
        window->held_locks = vmi_allocate_zeroed(count, sizeof *window->held_locks);
    else if (error.text[0])
        vmi_log(VMI_LOG_WARNING, "locks and accumulates will use messages: %s", error.text);
}

static struct vmi_ch4_window *open_window(MPIR_Win *win)
{
    MPIR_Assert(MPIDIG_WIN(win, win_id) <= UINT32_MAX);
    vmi_ch4_guests_are_vital(win->comm_ptr);
    MPIDI_WIN(win, netmod).vmi.window = vmi_allocate_zeroed(1, sizeof(struct vmi_ch4_window));
    vmi_ch4_window_of(win)->far = vmi_ch4_far_open(win->comm_ptr);
    share_locks(vmi_ch4_window_of(win), win->comm_ptr);
    return vmi_ch4_window_of(win);
}

int MPIDI_VMI_mpi_win_create_dynamic_hook(MPIR_Win *win)
{
    open_window(win);
    return MPI_SUCCESS;
}

int MPIDI_VMI_mpi_win_attach_hook(MPIR_Win *win, void *base, MPI_Aint size)
{
    vmi_ch4_attached_add(&vmi_ch4_window_of(win)->attached, (uintptr_t) base, (size_t) size);
    return MPI_SUCCESS;
}

int MPIDI_VMI_mpi_win_detach_hook(MPIR_Win *win, const void *base)
{
    vmi_ch4_attached_remove(&vmi_ch4_window_of(win)->attached, (uintptr_t) base);
    return MPI_SUCCESS;
}

int MPIDI_VMI_mpi_win_create_hook(MPIR_Win *win)
{
    struct vmi_ch4_window *window = open_window(win);
    MPIR_Comm *host = win->comm_ptr->node_comm;
    if (!host)
        return MPI_SUCCESS;
    window->exposures = vmi_allocate_zeroed((size_t) host->local_size, sizeof *window->exposures);
    struct vmi_ch4_exposure *own = &window->exposures[host->rank];

    /* Shared memory's key to a region that it need not recall serves any rank, again and again. */
    struct vmi_link *own_link = vmi_vc_link(vmi_ch4_vc(host, host->rank));
    struct vmi_region region;
    if (vmi_link_expose(own_link, win->base, (size_t) win->size, false, &region) == VMI_OK) {
        MPIR_Assert(region.key_size <= VMI_CH4_KEY_LIMIT);
        own->displacement_unit = (uint32_t) win->disp_unit;
        own->key_size = region.key_size;
        memcpy(own->key, region.key, region.key_size);
        vmi_link_withdraw(own_link, &region);
    }
    return MPIR_Allgather(MPI_IN_PLACE, 0, MPI_DATATYPE_NULL, window->exposures, sizeof *own,
                          MPI_BYTE, host, MPIR_ERR_NONE);
}

static struct vmi_ch4_neighbour *list_neighbours(MPIR_Win *win)
{
    int count = win->comm_ptr->local_size;
    struct vmi_ch4_neighbour *neighbours = vmi_allocate_zeroed((size_t) count, sizeof *neighbours);
    for (int rank = 0; rank < count; rank++) {
        const MPIDIG_win_shared_info_t *part =
            &MPIDIG_WIN(win, shared_table)[win->comm_ptr->intranode_table[rank]];
        neighbours[rank].base = part->shm_base_addr;
        neighbours[rank].displacement_unit = part->disp_unit;
    }
    return neighbours;
}

int MPIDI_VMI_mpi_win_allocate_hook(MPIR_Win *win)
{
    struct vmi_ch4_window *window = open_window(win);
    if (window->held_locks && MPIDIG_WIN(win, shared_table))
        window->neighbours = list_neighbours(win);
    return MPI_SUCCESS;
}

int MPIDI_VMI_mpi_win_allocate_shared_hook(MPIR_Win *win)
{
    return MPIDI_VMI_mpi_win_allocate_hook(win);
}

/* Not in MPICH's hook, which it also calls for a window that failed before we had a share in it. */
int MPIDI_VMI_mpi_win_free(MPIR_Win **win_p)
{
    MPIR_Win *win = *win_p;
    struct vmi_ch4_window *window = vmi_ch4_window_of(win);
    int error = MPIDIG_mpi_win_free(win_p);
    if (error != MPI_SUCCESS)
        return error;
    /* The object stays in MPICH's pool, where a stale handle finds it. */
    MPIDI_WIN(win, netmod).vmi.window = NULL;
    last_named = NULL;
    if (window->locks.base)
        vmi_shared_memory_close(&window->locks);
    if (window->far)
        vmi_ch4_far_close(window->far);
    free(window->exposures);
    free(window->held_locks);
    free(window->neighbours);
    free(window->posts);
    free(window->attached.regions);
    free(window);
    return MPI_SUCCESS;
}

char *vmi_ch4_window_address(MPIR_Win *win, int rank, MPI_Aint displacement)
{
    const MPIDIG_win_shared_info_t *table = MPIDIG_WIN(win, shared_table);
    int index = table && win->comm_ptr->node_comm ? win->comm_ptr->intranode_table[rank] : -1;
    if (index < 0 || !table[index].shm_base_addr)
        return NULL;
    return (char *) table[index].shm_base_addr + displacement * table[index].disp_unit;
}

int vmi_ch4_window_check_epoch(int target_rank, MPIR_Win *win)
{
    int mpi_errno = MPI_SUCCESS;
    MPIDIG_RMA_OP_CHECK_SYNC(target_rank, win);
fn_fail:
    return mpi_errno;
}

void vmi_ch4_window_count(MPIR_Win *win, int rank, MPI_Aint count, MPI_Datatype type)
{
    MPI_Aint element_size;
    MPIR_Datatype_get_size_macro(type, element_size);
    vmi_vc_count_direct(vmi_ch4_vc(win->comm_ptr, rank), (size_t) element_size * (size_t) count);
}

int vmi_ch4_window_finished(int error, MPIR_Request **request)
{
    if (error != MPI_SUCCESS)
        return error;
    *request = MPIR_Request_create_complete(MPIR_REQUEST_KIND__RMA);
    /* Waiting for it makes no progress, which a rank that polls a window in this way still owes. */
    return MPID_Progress_test(NULL);
}

static struct vmi_ch4_tickets *tickets_of(MPIR_Win *win, int rank)
{
    return &((struct vmi_ch4_target_lock *) vmi_ch4_window_of(win)->locks.base)[rank].tickets;
}

void vmi_ch4_window_acquire(MPIR_Win *win, int rank, int lock_type)
{
    vmi_ch4_tickets_acquire(tickets_of(win, rank), lock_type, win->comm_ptr);
    vmi_ch4_window_of(win)->held_locks[rank] = lock_type;
}

void vmi_ch4_window_release(MPIR_Win *win, int rank)
{
    int *held = &vmi_ch4_window_of(win)->held_locks[rank];
    if (*held)
        vmi_ch4_tickets_release(tickets_of(win, rank), *held, win->comm_ptr);
    else
        atomic_thread_fence(memory_order_seq_cst); /* as a release would, after direct puts */
    *held = 0;
}

bool vmi_ch4_window_unlock_in_place(int rank, const void *header)
{
    MPIR_Win *win = vmi_ch4_window_named(((const MPIDIG_win_cntrl_msg_t *) header)->win_id);
    if (!vmi_ch4_window_of(win)->held_locks)
        return false;
    vmi_ch4_window_release(win, rank);
    MPIDIG_WIN(win, sync).lockall.allLocked--;
    return true;
}

static unsigned *posts_of(MPIR_Win *win)
{
    struct vmi_ch4_window *window = vmi_ch4_window_of(win);
    if (!window->posts)
        window->posts = vmi_allocate_zeroed((size_t) win->comm_ptr->local_size, sizeof(unsigned));
    return window->posts;
}

void vmi_ch4_window_on_post(const void *header)
{
    const MPIDIG_win_cntrl_msg_t *message = header;
    MPIR_Win *win = MPIDIU_map_lookup(MPIDI_global.win_map, message->win_id);
    posts_of(win)[message->origin_rank]++;
}

/* MPICH only counts posts, so one for a later epoch, from outside the group, would pass for a
 * member's or make the count overshoot. */
static int await_post(MPIR_Win *win, int rank)
{
    unsigned *posts = &posts_of(win)[rank];
    int error = MPI_SUCCESS;
    for (MPIDI_VMI_wait_t wait = {{0}}; *posts == 0 && !error;)
        error = vmi_ch4_wait_step(&wait);
    *posts -= *posts > 0;
    return error;
}

static int meet_group(MPIR_Group *group, bool awaits_posts, MPIR_Win *win)
{
    struct vmi_ch4_window *window = vmi_ch4_window_of(win);
    window->starts++;
    if (group->size == 0 || (!awaits_posts && !window->neighbours))
        return MPI_SUCCESS;
    int *ranks = vmi_allocate_zeroed((size_t) group->size, sizeof *ranks);
    int error = MPIDIG_fill_ranks_in_win_grp(win, group, ranks);
    for (int member = 0; member < group->size && !error; member++) {
        if (window->neighbours)
            window->neighbours[ranks[member]].last_start = window->starts;
        if (awaits_posts)
            error = await_post(win, ranks[member]);
    }
    free(ranks);
    return error;
}

int vmi_ch4_win_start(MPIR_Group *group, int assertions, MPIR_Win *win)
{
    int epoch = MPIDIG_WIN(win, sync).access_epoch_type, error = MPI_SUCCESS;
    if (epoch == MPIDIG_EPOTYPE_NONE || epoch == MPIDIG_EPOTYPE_REFENCE)
        error = meet_group(group, !(assertions & MPI_MODE_NOCHECK), win);
    return error ? error : MPIDIG_mpi_win_start(group, assertions | MPI_MODE_NOCHECK, win);
}
