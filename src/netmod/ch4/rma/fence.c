/* A fence between sites. MPICH waits for the answer to every operation, and then at a barrier:
 * three crossings. Here the targets learn how many writes to expect while those are still on their
 * way, and enter the barrier once they have them. The barrier stays, since the next epoch of any
 * origin must find this one's writes done. It is left out when the count shows that none was under
 * way.
 *
 * Assertions change nothing in what is sent, so ranks that disagree on them cannot hang. */
#include "netmod/ch4/rma/window.h"

#include "util/memory.h"

/* What follows the operations for each target, in the sums over all ranks. */
enum { RANKS_AWAITING_ANSWERS, OPERATIONS_NOT_SERVED, TOTALS };

/* Until only so many of this rank's operations are unanswered. The number may fall meanwhile. */
static int await_answers(MPIR_Win *win, const uint32_t *unanswered)
{
    int error = MPID_Progress_test(NULL);
    for (MPIDI_VMI_wait_t wait = {{0}};
         (uint32_t) MPIR_cc_get(MPIDIG_WIN(win, local_cmpl_cnts)) > *unanswered && !error;)
        error = vmi_ch4_wait_step(&wait);
    return error;
}

/* Returns once every far write of every rank is done. */
static int settle_far_writes(const struct vmi_ch4_far *far, MPIR_Comm *comm)
{
    size_t size = (size_t) comm->local_size;
    uint32_t *sums = vmi_allocate_zeroed(size + TOTALS, sizeof *sums), *totals = sums + size;
    for (size_t rank = 0; rank < size; rank++)
        totals[OPERATIONS_NOT_SERVED] += sums[rank] = far->issued[rank];
    totals[OPERATIONS_NOT_SERVED] -= far->served;
    totals[RANKS_AWAITING_ANSWERS] = far->unanswered_writes > 0;
    int error = MPIR_Allreduce(MPI_IN_PLACE, sums, (MPI_Aint) (size + TOTALS), MPI_UINT32_T,
                               MPI_SUM, comm, MPIR_ERR_NONE);
    uint32_t expected = sums[comm->rank];
    bool are_done = totals[RANKS_AWAITING_ANSWERS] == 0 || totals[OPERATIONS_NOT_SERVED] == 0;
    free(sums);
    if (error || are_done)
        return error;
    for (MPIDI_VMI_wait_t wait = {{0}}; far->served != expected && !error;)
        error = vmi_ch4_wait_step(&wait);
    return error ? error : MPIR_Barrier(comm, MPIR_ERR_NONE);
}

int vmi_ch4_win_fence(int assertions, MPIR_Win *win)
{
    const struct vmi_ch4_far *far = vmi_ch4_window_of(win)->far;
    if (!far)
        return MPIDIG_mpi_win_fence(assertions, win);
    int mpi_errno = MPI_SUCCESS;
    MPIDIG_FENCE_EPOCH_CHECK(win, mpi_errno, return mpi_errno);
    /* What a get brings may land in this rank's window, so it must have come before others go on.
     */
    mpi_errno = await_answers(win, &far->unanswered_writes);
    if (!mpi_errno)
        mpi_errno = settle_far_writes(far, win->comm_ptr);
    if (!mpi_errno)
        mpi_errno = await_answers(win, &(uint32_t){0});
    if (!mpi_errno)
        MPIDIG_EPOCH_FENCE_EVENT(win, assertions);
    return mpi_errno;
}
