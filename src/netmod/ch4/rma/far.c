#include "netmod/ch4/rma/far.h"

#include "netmod/ch4/coll/communicator.h"
#include "util/memory.h"

/* A target holds up to this much for each origin that waits for its lock. */
enum { AHEAD_LIMIT = 64 * VMI_KIB };

struct vmi_ch4_far *vmi_ch4_far_open(MPIR_Comm *comm)
{
    if (!vmi_ch4_spans_sites(comm))
        return NULL;
    size_t size = (size_t) comm->local_size;
    const struct vmi_ch4_far far = {
        .issued = vmi_allocate_zeroed(size, sizeof(uint32_t)),
        .locks = vmi_allocate_zeroed(size, sizeof(struct vmi_ch4_far_lock *)),
        .visits = vmi_allocate_zeroed(size, sizeof(struct vmi_ch4_visit *))};
    return vmi_ch4_collectives_of(comm)->far = vmi_duplicate(&far, sizeof far);
}

void vmi_ch4_far_close(struct vmi_ch4_far *far)
{
    free(far->issued);
    free((void *) far->locks);
    free((void *) far->visits);
    free(far);
}

struct vmi_ch4_far *vmi_ch4_far_of(MPIR_Comm *comm)
{
    const struct vmi_ch4_collectives *collectives = comm->dev.ch4.netmod.vmi.collectives;
    return collectives ? collectives->far : NULL;
}

bool vmi_ch4_read_operation(unsigned handler, const void *header,
                            struct vmi_ch4_operation_header *operation)
{
    const MPIDIG_put_msg_t *put = header;
    const MPIDIG_get_msg_t *get = header;
    const MPIDIG_cswap_req_msg_t *swap = header;
    const MPIDIG_acc_req_msg_t *update = header;
    const struct vmi_ch4_order *order = header;
    if (vmi_ch4_is_order(handler)) {
        *operation = (struct vmi_ch4_operation_header){order->window, (int) order->origin,
                                                       vmi_ch4_only_writes(handler)};
        return true;
    }
    switch (handler) {
    case MPIDIG_PUT_REQ:
    case MPIDIG_PUT_DT_REQ:
        *operation = (struct vmi_ch4_operation_header){put->win_id, put->src_rank, true};
        return true;
    case MPIDIG_ACC_REQ:
    case MPIDIG_ACC_DT_REQ:
        *operation = (struct vmi_ch4_operation_header){update->win_id, update->src_rank, true};
        return true;
    case MPIDIG_GET_ACC_REQ:
    case MPIDIG_GET_ACC_DT_REQ:
        *operation = (struct vmi_ch4_operation_header){update->win_id, update->src_rank, false};
        return true;
    case MPIDIG_GET_REQ:
        *operation = (struct vmi_ch4_operation_header){get->win_id, get->src_rank, false};
        return true;
    case MPIDIG_CSWAP_REQ:
        *operation = (struct vmi_ch4_operation_header){swap->win_id, swap->src_rank, false};
        return true;
    default:
        return false;
    }
}

int vmi_ch4_await_grant(struct vmi_ch4_far *far, int target)
{
    int error = MPI_SUCCESS;
    for (MPIDI_VMI_wait_t wait = {{0}};
         far->locks[target] && !far->locks[target]->is_granted && !error;)
        error = vmi_ch4_wait_step(&wait);
    return error;
}

int vmi_ch4_far_issue(struct vmi_ch4_far *far, int target, bool only_writes, size_t size)
{
    far->issued[target]++;
    far->unanswered_writes += only_writes;
    struct vmi_ch4_far_lock *lock = far->locks[target];
    if (!lock || lock->is_granted)
        return MPI_SUCCESS;
    lock->bytes_ahead += size;
    return lock->bytes_ahead > AHEAD_LIMIT ? vmi_ch4_await_grant(far, target) : MPI_SUCCESS;
}

static void on_write_answered(MPIR_Request *request)
{
    MPIR_Comm *comm = request->u.rma.win->comm_ptr;
    struct vmi_ch4_far *far = vmi_ch4_far_of(comm);
    if (far && vmi_ch4_is_far(comm, MPIDIG_REQUEST(request, u.origin.target_rank)))
        far->unanswered_writes--;
}

static bool on_lock_answered(const MPIDIG_win_cntrl_msg_t *message, bool is_grant)
{
    const MPIR_Win *win = MPIDIU_map_lookup(MPIDI_global.win_map, message->win_id);
    struct vmi_ch4_far *far = vmi_ch4_far_of(win->comm_ptr);
    struct vmi_ch4_far_lock *lock = far ? far->locks[message->origin_rank] : NULL;
    if (!lock)
        return false;
    if (is_grant) {
        lock->is_granted = true;
        vmi_list_remove(&lock->node);
    } else {
        far->locks[message->origin_rank] = NULL;
        free(lock);
    }
    return true;
}

bool vmi_ch4_far_take_answer(unsigned handler, const void *header)
{
    if (handler == MPIDIG_PUT_ACK)
        on_write_answered(((const MPIDIG_put_ack_msg_t *) header)->preq_ptr);
    if (handler == MPIDIG_ACC_ACK)
        on_write_answered(((const MPIDIG_acc_ack_msg_t *) header)->req_ptr);
    return (handler == MPIDIG_WIN_LOCK_ACK || handler == MPIDIG_WIN_UNLOCK_ACK) &&
           on_lock_answered(header, handler == MPIDIG_WIN_LOCK_ACK);
}
