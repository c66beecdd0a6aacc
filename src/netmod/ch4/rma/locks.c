/* The locks that are not MPICH's. It is told that these need no check, and so keeps only the
 * epoch's books.
 *
 *   where                          MPI_Win_lock
 *   the window lies on one host    takes the lock in shared memory
 *   the target is at another site  asks for it and returns, so that a whole epoch takes one round
 *                                  trip; visits.h has the target's side
 */
#include "netmod/ch4/rma/window.h"

#include "netmod/ch4/p2p/routes.h"
#include "netmod/ch4/rma/active_send.h"
#include "netmod/ch4/rma/lock_all.h"
#include "util/memory.h"

static void note_lock(MPIR_Win *win, int rank, bool is_locked)
{
    if (vmi_ch4_window_of(win)->neighbours)
        vmi_ch4_window_of(win)->neighbours[rank].is_locked = is_locked;
}

static int lock_in_place(int lock_type, int rank, int assertions, MPIR_Win *win)
{
    int error = MPIDIG_mpi_win_lock(lock_type, rank, assertions | MPI_MODE_NOCHECK, win);
    if (error)
        return error;
    if (!(assertions & MPI_MODE_NOCHECK))
        vmi_ch4_window_acquire(win, rank, lock_type);
    note_lock(win, rank, true);
    return MPI_SUCCESS;
}

int vmi_ch4_win_lock(int lock_type, int rank, int assertions, MPIR_Win *win)
{
    struct vmi_ch4_far *far = vmi_ch4_window_of(win)->far;
    int error = vmi_ch4_await_other_locks(far, rank);
    if (error)
        return error;
    if (vmi_ch4_window_of(win)->held_locks)
        return lock_in_place(lock_type, rank, assertions, win);
    if (!far || !vmi_ch4_is_far(win->comm_ptr, rank) || (assertions & MPI_MODE_NOCHECK))
        return MPIDIG_mpi_win_lock(lock_type, rank, assertions, win);
    error = MPIDIG_mpi_win_lock(lock_type, rank, assertions | MPI_MODE_NOCHECK, win);
    if (error)
        return error;
    struct vmi_ch4_far_lock *lock = far->locks[rank] = vmi_allocate_zeroed(1, sizeof *lock);
    lock->thread = pthread_self();
    vmi_list_append(&vmi_ch4_ungranted_locks, &lock->node);
    vmi_ch4_routes_forget();
    return vmi_ch4_send_lock_message(MPIDIG_WIN_LOCK, lock_type, rank, win);
}

int vmi_ch4_win_lock_all(int assertions, MPIR_Win *win)
{
    int error = vmi_ch4_await_locks();
    if (!error)
        error = MPIDIG_mpi_win_lock_all(assertions | MPI_MODE_NOCHECK, win);
    bool is_in_place = vmi_ch4_window_of(win)->held_locks,
         checks = !(assertions & MPI_MODE_NOCHECK);
    if (error || (!is_in_place && !checks))
        return error;
    /* MPI_Win_unlock_all then sends its messages, by which alone we hear of it. */
    MPIDIG_WIN(win, sync).assert_mode &= ~(uint32_t) MPI_MODE_NOCHECK;
    if (!is_in_place)
        return vmi_ch4_lock_all_acquire(win);
    for (int rank = 0; checks && rank < win->comm_ptr->local_size; rank++)
        vmi_ch4_window_acquire(win, rank, MPI_LOCK_SHARED);
    return MPI_SUCCESS;
}

int vmi_ch4_win_unlock(int rank, MPIR_Win *win)
{
    const struct vmi_ch4_far *far = vmi_ch4_window_of(win)->far;
    /* Hand over hand, one lock must not go before the next has come. */
    int error = vmi_ch4_await_other_locks(far, rank);
    if (!error && far && far->locks[rank]) {
        error = vmi_ch4_send_lock_message(MPIDIG_WIN_UNLOCK, 0, rank, win);
        for (MPIDI_VMI_wait_t wait = {{0}}; far->locks[rank] && !error;)
            error = vmi_ch4_wait_step(&wait);
    }
    if (!error)
        error = MPIDIG_mpi_win_unlock(rank, win);
    if (!error && vmi_ch4_window_of(win)->held_locks) {
        vmi_ch4_window_release(win, rank);
        note_lock(win, rank, false);
    }
    return error;
}

/* Programs flush to learn that they have the lock, even with no operation. */
int vmi_ch4_win_flush(int rank, MPIR_Win *win)
{
    struct vmi_ch4_far *far = vmi_ch4_window_of(win)->far;
    atomic_thread_fence(memory_order_seq_cst); /* after the puts of shortcuts.c */
    int error = far ? vmi_ch4_await_grant(far, rank) : MPI_SUCCESS;
    return error ? error : MPIDIG_mpi_win_flush(rank, win);
}

int vmi_ch4_win_flush_all(MPIR_Win *win)
{
    struct vmi_ch4_far *far = vmi_ch4_window_of(win)->far;
    atomic_thread_fence(memory_order_seq_cst); /* as above */
    int error = MPI_SUCCESS;
    for (int rank = 0;
         far && rank < win->comm_ptr->local_size && !error && vmi_ch4_has_ungranted_locks(); rank++)
        error = vmi_ch4_await_grant(far, rank);
    return error ? error : MPIDIG_mpi_win_flush_all(win);
}
