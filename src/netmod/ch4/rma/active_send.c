#include "netmod/ch4/rma/active_send.h"

#include "netmod/ch4/datatype.h"
#include "netmod/ch4/rma/visits.h"
#include "netmod/ch4/rma/window.h"
#include "util/memory.h"

struct outgoing {
    MPIR_Request *request;
    int handler, rank;
    struct vmi_data data;
    struct vmi_ch4_far *far; /* NULL unless the rank is */
};

static void finish_outgoing(struct outgoing *outgoing)
{
    if (outgoing->far && outgoing->handler == MPIDIG_GET_ACK)
        vmi_ch4_visits_on_served(outgoing->far, outgoing->rank);
    vmi_ch4_data_close(&outgoing->data);
    vmi_ch4_must_succeed(MPIDIG_global.origin_cbs[outgoing->handler](outgoing->request));
    free(outgoing);
}

static void on_sent(void *context, vmi_status status)
{
    vmi_ch4_check_link(status);
    finish_outgoing(context);
    vmi_ch4_visits_release();
}

/* The answer to a get reads the window as it leaves, so it counts only once it has left. */
static void watch_far_send(struct vmi_ch4_far *far, int rank, int handler, const void *header,
                           size_t size)
{
    struct vmi_ch4_operation_header operation;
    if (vmi_ch4_read_operation((unsigned) handler, header, &operation))
        vmi_ch4_must_succeed(vmi_ch4_far_issue(far, rank, operation.only_writes, size));
    else if (handler == MPIDIG_WIN_LOCK_ACK)
        vmi_ch4_visits_on_grant(far, rank);
    else if (handler == MPIDIG_PUT_ACK || handler == MPIDIG_ACC_ACK ||
             handler == MPIDIG_GET_ACC_ACK || handler == MPIDIG_CSWAP_ACK)
        vmi_ch4_visits_on_served(far, rank);
}

int vmi_ch4_active_send(MPIR_Comm *comm, int rank, int handler, const void *header,
                        MPI_Aint header_size, const void *data, MPI_Aint count,
                        MPI_Datatype datatype, MPIR_Request *request)
{
    MPIR_Assert(header_size <= VMI_ACTIVE_HEADER_LIMIT);
    if (handler == MPIDIG_WIN_UNLOCKALL && vmi_ch4_window_unlock_in_place(rank, header))
        return MPI_SUCCESS;
    if (request && vmi_ch4_request_window_counter(request) &&
        !vmi_progress_is_running(vmi_ch4.engine))
        vmi_ch4_await_earlier_operations(vmi_ch4_request_window_counter(request));
    struct vmi_data opened = vmi_ch4_data_open(data, count, datatype);
    struct vmi_ch4_far *far = vmi_ch4_is_far(comm, rank) ? vmi_ch4_far_of(comm) : NULL;
    if (far)
        watch_far_send(far, rank, handler, header, (size_t) header_size + opened.size);
    struct outgoing *outgoing =
        request ? vmi_duplicate(&(struct outgoing){request, handler, rank, opened, far},
                                sizeof *outgoing)
                : NULL;
    bool comes_in_bursts =
        opened.size > 0 || handler == MPIDIG_PUT_ACK || handler == MPIDIG_ACC_ACK;
    vmi_status status = vmi_active_send(
        vmi_ch4_vc(comm, rank), comes_in_bursts ? VMI_SEND_GATHER : 0, (unsigned) handler, header,
        (size_t) header_size, opened, outgoing ? on_sent : NULL, outgoing);
    vmi_ch4_check_link(status);
    if (status == VMI_OK && outgoing)
        finish_outgoing(outgoing);
    return MPI_SUCCESS;
}

MPI_Aint vmi_ch4_active_header_limit(void)
{
    return VMI_ACTIVE_HEADER_LIMIT;
}

int vmi_ch4_send_lock_message(int handler, int lock_type, int rank, MPIR_Win *win)
{
    MPIDIG_win_cntrl_msg_t message;
    memset(&message, 0, sizeof message);
    message.win_id = MPIDIG_WIN(win, win_id);
    message.origin_rank = (uint32_t) win->comm_ptr->rank;
    message.lock_type = (int16_t) lock_type;
    return vmi_ch4_active_send(win->comm_ptr, rank, handler, &message, sizeof message, NULL, 0,
                               MPI_BYTE, NULL);
}
