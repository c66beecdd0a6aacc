/* MPI's receives and probes. A blocking receive makes no request. */
#include "netmod/ch4/p2p/receive.h"
#include "netmod/ch4/dynamic/guests.h"

_Static_assert(sizeof(struct vmi_receive) <= sizeof(MPIDI_VMI_request_t),
               "a receive fits a request");

static inline struct vmi_match wanted(int rank, int tag, MPIR_Comm *comm, int attributes)
{
    return vmi_ch4_match(comm, comm->recvcontext_id + vmi_ch4_context_offset(attributes), rank,
                         tag);
}

/* True if it is over. */
static inline bool start(struct vmi_receive *receive)
{
    return vmi_receive_start(vmi_ch4.engine, receive) == VMI_OK ||
           (VMI_UNLIKELY(vmi_ch4.has_lost_guests) && vmi_ch4_guests_fail_if_doomed(receive));
}

VMI_NOINLINE int vmi_ch4_receive_error(const struct vmi_receive *receive, MPI_Status *status)
{
    const struct vmi_arrival *arrival = &receive->arrival;
    if (arrival->size == VMI_RECEIVE_FAILED || arrival->data & VMI_CH4_MARK_LOST) {
        uint32_t context = (uint32_t) (arrival->bits >> 32);
        if (context & MPIR_CONTEXT_COLL_OFFSET)
            vmi_ch4_guests_spoil(context);
        vmi_ch4_fill_status(status, arrival, 0);
        return vmi_ch4_guest_error();
    }
    if (arrival->size <= receive->data.size)
        return MPIR_Err_create_code(MPI_SUCCESS, MPIR_ERR_RECOVERABLE, __func__, __LINE__,
                                    MPI_ERR_TYPE, "**dtypemismatch", NULL);
    return MPIR_Err_create_code(MPI_SUCCESS, MPIR_ERR_RECOVERABLE, __func__, __LINE__,
                                MPI_ERR_TRUNCATE, "**truncate", "**truncate %d %d %d %d",
                                vmi_ch4_sender(arrival), (int) arrival->bits, (int) arrival->size,
                                (int) receive->data.size);
}

VMI_NOINLINE void vmi_ch4_on_received(struct vmi_receive *receive)
{
    MPIR_Request *request = vmi_ch4_request_of(receive);
    int error = vmi_ch4_receive_finish(receive, &request->status);
    /* The other half of an exchange may have failed. */
    if (error != MPI_SUCCESS)
        request->status.MPI_ERROR = error;
    vmi_ch4_request_complete(request);
}

int vmi_ch4_recv(void *buffer, MPI_Aint count, MPI_Datatype datatype, int rank, int tag,
                 MPIR_Comm *comm, int attributes, MPI_Status *status, MPIR_Request **request)
{
    struct vmi_receive receive;
    receive.data = vmi_ch4_data_open(buffer, count, datatype);
    receive.done = vmi_ch4_on_blocking_received;
    int wait_error = MPI_SUCCESS;
    receive.wanted = wanted(rank, tag, comm, attributes);
    if (!start(&receive)) {
        /* Another thread may free the communicator, whose context must not be used again yet. */
        MPIR_Comm_add_ref(comm);
        for (MPIDI_VMI_wait_t wait = {{0}}; receive.done;) {
            int step_error = vmi_ch4_wait_step(&wait);
            wait_error = wait_error ? wait_error : step_error;
        }
        MPIR_Comm_release(comm);
    }
    *request = NULL;
    int error = vmi_ch4_receive_finish(&receive, status);
    return error ? error : wait_error;
}

static inline struct vmi_receive *prepare(MPIR_Request *request, void *buffer, MPI_Aint count,
                                          MPI_Datatype datatype)
{
    struct vmi_receive *receive = vmi_ch4_storage(request);
    receive->data = vmi_ch4_data_open(buffer, count, datatype);
    receive->done = vmi_ch4_on_received;
    return receive;
}

int vmi_ch4_irecv(void *buffer, MPI_Aint count, MPI_Datatype datatype, int rank, int tag,
                  MPIR_Comm *comm, int attributes, MPIR_Request **request)
{
    *request = vmi_ch4_request_create(MPIR_REQUEST_KIND__RECV, comm);
    if (VMI_UNLIKELY(!*request))
        return vmi_ch4_out_of_requests();
    struct vmi_receive *receive = prepare(*request, buffer, count, datatype);
    receive->wanted = wanted(rank, tag, comm, attributes);
    if (start(receive))
        vmi_ch4_on_received(receive);
    return MPI_SUCCESS;
}

int vmi_ch4_cancel_recv(MPIR_Request *request)
{
    struct vmi_receive *receive = vmi_ch4_storage(request);
    if (MPIR_Request_is_complete(request) || !vmi_receive_cancel(vmi_ch4.engine, receive))
        return MPI_SUCCESS;
    vmi_ch4_data_close(&receive->data);
    MPIR_STATUS_SET_COUNT(request->status, 0);
    MPIR_STATUS_SET_CANCEL_BIT(request->status, TRUE);
    vmi_ch4_request_complete(request);
    vmi_progress_wake(vmi_ch4.engine);
    return MPI_SUCCESS;
}

int vmi_ch4_probe(int rank, int tag, MPIR_Comm *comm, int attributes, int *found,
                  MPIR_Request **message, MPI_Status *status)
{
    const struct vmi_match match = wanted(rank, tag, comm, attributes);
    struct vmi_message *probed = vmi_probe(vmi_ch4.engine, &match);
    *found = probed != NULL;
    if (!probed)
        return VMI_UNLIKELY(vmi_ch4.has_lost_guests) && vmi_ch4_guest_is_lost(comm, rank)
                   ? vmi_ch4_guest_error()
                   : MPI_SUCCESS;
    const struct vmi_arrival *arrival = vmi_message_arrival(probed);
    vmi_ch4_fill_status(status, arrival, arrival->size);
    if (message) {
        *message = vmi_ch4_request_create(MPIR_REQUEST_KIND__MPROBE, comm);
        if (!*message)
            return vmi_ch4_out_of_requests();
        vmi_message_reserve(probed);
        *(struct vmi_message **) vmi_ch4_storage(*message) = probed;
    }
    return MPI_SUCCESS;
}

int vmi_ch4_imrecv(void *buffer, MPI_Aint count, MPI_Datatype datatype, MPIR_Request *message)
{
    struct vmi_message *reserved = *(struct vmi_message **) vmi_ch4_storage(message);
    struct vmi_receive *receive = prepare(message, buffer, count, datatype);
    if (vmi_receive_reserved(reserved, receive) == VMI_OK)
        vmi_ch4_on_received(receive);
    return MPI_SUCCESS;
}
