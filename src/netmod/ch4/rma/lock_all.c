#include "netmod/ch4/rma/lock_all.h"

#include "netmod/ch4/rma/active_send.h"
#include "netmod/ch4/rma/window.h"
#include "util/memory.h"

enum claim { UNASKED, ASKED, QUEUED, HELD };

struct vmi_ch4_claims {
    int ceiling;       /* a lock above this rank is given back */
    int unanswered;    /* how many are ASKED */
    uint8_t of_rank[]; /* each an enum claim */
};

static void send_about_lock(int handler, int rank, MPIR_Win *win)
{
    vmi_ch4_must_succeed(vmi_ch4_send_lock_message(handler, MPI_LOCK_SHARED, rank, win));
}

static void give_back_if_too_high(struct vmi_ch4_claims *claims, int rank, MPIR_Win *win)
{
    if (rank > claims->ceiling && claims->of_rank[rank] == HELD) {
        claims->of_rank[rank] = UNASKED;
        send_about_lock(MPIDIG_WIN_UNLOCKALL, rank, win);
    }
}

static int ask_for_the_missing(struct vmi_ch4_claims *claims, MPIR_Win *win)
{
    int error = MPI_SUCCESS;
    claims->ceiling = win->comm_ptr->local_size;
    for (int rank = 0; rank < win->comm_ptr->local_size; rank++)
        if (claims->of_rank[rank] == UNASKED) {
            claims->of_rank[rank] = ASKED;
            claims->unanswered++;
            send_about_lock(MPIDIG_WIN_LOCKALL, rank, win);
        }
    for (MPIDI_VMI_wait_t wait = {{0}}; claims->unanswered > 0 && !error;)
        error = vmi_ch4_wait_step(&wait);
    return error;
}

static int await_writer(struct vmi_ch4_claims *claims, int target, MPIR_Win *win)
{
    int error = MPI_SUCCESS;
    claims->ceiling = target;
    for (int rank = target + 1; rank < win->comm_ptr->local_size; rank++)
        give_back_if_too_high(claims, rank, win);
    for (MPIDI_VMI_wait_t wait = {{0}}; claims->of_rank[target] != HELD && !error;)
        error = vmi_ch4_wait_step(&wait);
    return error;
}

int vmi_ch4_lock_all_acquire(MPIR_Win *win)
{
    int size = win->comm_ptr->local_size;
    struct vmi_ch4_claims *claims = vmi_allocate_zeroed(1, sizeof *claims + (size_t) size);
    vmi_ch4_window_of(win)->claims = claims;
    int error = ask_for_the_missing(claims, win);
    for (int rank = 0; rank < size && !error; rank++)
        if (claims->of_rank[rank] != HELD) {
            error = await_writer(claims, rank, win);
            error = error ? error : ask_for_the_missing(claims, win);
        }
    vmi_ch4_window_of(win)->claims = NULL;
    free(claims);
    return error;
}

bool vmi_ch4_lock_all_take_answer(unsigned handler, const void *header)
{
    if (handler != MPIDIG_WIN_LOCKALL_ACK && handler != VMI_CH4_LOCK_QUEUED &&
        handler != MPIDIG_WIN_UNLOCK_ACK)
        return false;
    const MPIDIG_win_cntrl_msg_t *answer = header;
    MPIR_Win *win = vmi_ch4_window_named(answer->win_id);
    struct vmi_ch4_claims *claims = vmi_ch4_window_of(win)->claims;
    /* The answer to a lock that we gave back comes before that rank's next grant. */
    if (!claims || handler == MPIDIG_WIN_UNLOCK_ACK)
        return claims != NULL;
    int rank = (int) answer->origin_rank;
    claims->unanswered -= claims->of_rank[rank] == ASKED;
    claims->of_rank[rank] = handler == VMI_CH4_LOCK_QUEUED ? QUEUED : HELD;
    give_back_if_too_high(claims, rank, win);
    return true;
}

/* Those that have the lock may be waiting for the caller, so it passes any writers in the queue. */
static void join_readers(MPIDIG_win_lock_recvd_t *queue, MPIR_Win *win)
{
    queue->tail = NULL;
    for (struct MPIDIG_win_lock **link = &queue->head, *lock; (lock = *link);) {
        if (lock->mtype != MPIDIG_WIN_LOCKALL) {
            queue->tail = lock;
            link = &lock->next;
            continue;
        }
        *link = lock->next;
        queue->count++;
        send_about_lock(MPIDIG_WIN_LOCKALL_ACK, lock->rank, win);
        MPL_free(lock);
    }
}

void vmi_ch4_lock_all_admit(unsigned handler, const void *header)
{
    if (handler != MPIDIG_WIN_LOCKALL && handler != MPIDIG_WIN_UNLOCK &&
        handler != MPIDIG_WIN_UNLOCKALL)
        return;
    const MPIDIG_win_cntrl_msg_t *request = header;
    MPIR_Win *win = vmi_ch4_window_named(request->win_id);
    MPIDIG_win_lock_recvd_t *queue = &MPIDIG_WIN(win, sync).lock_recvd;
    if (queue->count > 0 && queue->type == MPI_LOCK_SHARED)
        join_readers(queue, win);
    else if (handler == MPIDIG_WIN_LOCKALL)
        send_about_lock(VMI_CH4_LOCK_QUEUED, (int) request->origin_rank, win);
}
