/* MPI's receives and probes. A blocking receive makes no request. */
#include "netmod/ch4/receive.h"

_Static_assert(sizeof(struct vmi_receive) <= sizeof(MPIDI_VMI_request_t),
               "a receive fits a request");

static inline struct vmi_envelope wanted(int rank, int tag, MPIR_Comm *comm, int attributes)
{
    return (struct vmi_envelope){comm->recvcontext_id + vmi_ch4_context_offset(attributes),
                                 rank == MPI_ANY_SOURCE ? VMI_ANY : rank,
                                 tag == MPI_ANY_TAG ? VMI_ANY : tag};
}

VMI_NOINLINE int vmi_ch4_receive_error(const struct vmi_receive *receive)
{
    const struct vmi_arrival *arrival = &receive->arrival;
    if (arrival->size <= receive->data.size)
        return MPIR_Err_create_code(MPI_SUCCESS, MPIR_ERR_RECOVERABLE, __func__, __LINE__,
                                    MPI_ERR_TYPE, "**dtypemismatch", NULL);
    return MPIR_Err_create_code(MPI_SUCCESS, MPIR_ERR_RECOVERABLE, __func__, __LINE__,
                                MPI_ERR_TRUNCATE, "**truncate", "**truncate %d %d %d %d",
                                arrival->envelope.source, arrival->envelope.tag,
                                (int) arrival->size, (int) receive->data.size);
}

VMI_NOINLINE void vmi_ch4_on_received(struct vmi_receive *receive)
{
    MPIR_Request *request = vmi_ch4_request_of(receive);
    request->status.MPI_ERROR = vmi_ch4_receive_finish(receive, &request->status);
    vmi_ch4_request_complete(request);
}

void vmi_ch4_on_blocking_received(struct vmi_receive *receive)
{
    receive->done = NULL;
}

int vmi_ch4_recv(void *buffer, MPI_Aint count, MPI_Datatype datatype, int rank, int tag,
                 MPIR_Comm *comm, int attributes, MPI_Status *status, MPIR_Request **request)
{
    struct vmi_receive receive;
    receive.data = vmi_ch4_data_open(buffer, count, datatype);
    receive.done = vmi_ch4_on_blocking_received;
    int wait_error = MPI_SUCCESS;
    if (vmi_receive_start(vmi_ch4.engine, wanted(rank, tag, comm, attributes), &receive) ==
        VMI_PENDING) {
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
    if (vmi_receive_start(vmi_ch4.engine, wanted(rank, tag, comm, attributes), receive) == VMI_OK)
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
    struct vmi_message *probed = vmi_probe(vmi_ch4.engine, wanted(rank, tag, comm, attributes));
    *found = probed != NULL;
    if (!probed)
        return MPI_SUCCESS;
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
