/* MPI's receives and probes. A blocking receive makes no request. */
#include "netmod/ch4/datatype.h"

_Static_assert(sizeof(struct vmi_receive) <= sizeof(MPIDI_VMI_request_t),
               "a receive fits a request");

static inline struct vmi_envelope wanted(int rank, int tag, MPIR_Comm *comm, int context_offset)
{
    return (struct vmi_envelope){comm->recvcontext_id + (uint32_t) context_offset,
                                 rank == MPI_ANY_SOURCE ? VMI_ANY : rank,
                                 tag == MPI_ANY_TAG ? VMI_ANY : tag};
}

static inline void fill_status(MPI_Status *status, const struct vmi_arrival *arrival, size_t size)
{
    if (status == MPI_STATUS_IGNORE)
        return;
    MPI_Count count = (MPI_Count) size;
    status->MPI_SOURCE = arrival->envelope.source;
    status->MPI_TAG = arrival->envelope.tag | (int) (arrival->marks << VMI_CH4_MARKS_SHIFT);
    status->count_hi_and_cancelled = 0;
    MPIR_STATUS_SET_COUNT(*status, count);
}

VMI_NOINLINE static int receive_error(const struct vmi_receive *receive)
{
    const struct vmi_arrival *arrival = &receive->arrival;
    if (arrival->size <= receive->data.size)
        return MPIR_Err_create_code(MPI_SUCCESS, MPIR_ERR_RECOVERABLE, __func__, __LINE__,
                                    MPI_ERR_TYPE, "**dtypemismatch", NULL);
    return MPIR_Err_create_code(MPI_SUCCESS, MPIR_ERR_RECOVERABLE, __func__, __LINE__,
                                MPI_ERR_TRUNCATE, "**truncate", "**truncate %d %d %d %d",
                                arrival->envelope.source, arrival->envelope.tag,
                                (int) receive->data.size, (int) arrival->size);
}

static inline int finish(struct vmi_receive *receive, MPI_Status *status)
{
    fill_status(status, &receive->arrival, VMI_MIN(receive->arrival.size, receive->data.size));
    bool is_whole = vmi_ch4_data_close(&receive->data);
    return VMI_LIKELY(is_whole && receive->arrival.size <= receive->data.size)
               ? MPI_SUCCESS
               : receive_error(receive);
}

static void on_received(struct vmi_receive *receive)
{
    MPIR_Request *request = vmi_ch4_request_of(receive);
    request->status.MPI_ERROR = finish(receive, &request->status);
    MPIDIU_request_complete(request);
}

static void on_blocking_received(struct vmi_receive *receive)
{
    receive->done = NULL;
}

int vmi_ch4_recv(void *buffer, MPI_Aint count, MPI_Datatype datatype, int rank, int tag,
                 MPIR_Comm *comm, int context_offset, MPI_Status *status, MPIR_Request **request)
{
    struct vmi_receive receive;
    receive.data = vmi_ch4_data_open(buffer, count, datatype);
    receive.done = on_blocking_received;
    int wait_error = MPI_SUCCESS;
    if (vmi_receive_start(vmi_ch4.engine, wanted(rank, tag, comm, context_offset), &receive) ==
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
    int error = finish(&receive, status);
    /* MPICH's collectives read this field, which a user's MPI_Recv must leave alone. */
    if (context_offset != MPIR_CONTEXT_INTRA_PT2PT && status != MPI_STATUS_IGNORE)
        status->MPI_ERROR = error;
    return error ? error : wait_error;
}

static inline struct vmi_receive *prepare(MPIR_Request *request, void *buffer, MPI_Aint count,
                                          MPI_Datatype datatype)
{
    struct vmi_receive *receive = vmi_ch4_storage(request);
    receive->data = vmi_ch4_data_open(buffer, count, datatype);
    receive->done = on_received;
    return receive;
}

int vmi_ch4_irecv(void *buffer, MPI_Aint count, MPI_Datatype datatype, int rank, int tag,
                  MPIR_Comm *comm, int context_offset, MPIR_Request **request)
{
    *request = vmi_ch4_request_create(MPIR_REQUEST_KIND__RECV, comm);
    struct vmi_receive *receive = prepare(*request, buffer, count, datatype);
    if (vmi_receive_start(vmi_ch4.engine, wanted(rank, tag, comm, context_offset), receive) ==
        VMI_OK)
        on_received(receive);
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
    MPIDIU_request_complete(request);
    vmi_progress_wake(vmi_ch4.engine);
    return MPI_SUCCESS;
}

int vmi_ch4_probe(int rank, int tag, MPIR_Comm *comm, int context_offset, int *found,
                  MPIR_Request **message, MPI_Status *status)
{
    struct vmi_message *probed = vmi_probe(vmi_ch4.engine, wanted(rank, tag, comm, context_offset));
    *found = probed != NULL;
    if (!probed)
        return MPI_SUCCESS;
    const struct vmi_arrival *arrival = vmi_message_arrival(probed);
    fill_status(status, arrival, arrival->size);
    if (message) {
        vmi_message_reserve(probed);
        *message = vmi_ch4_request_create(MPIR_REQUEST_KIND__MPROBE, comm);
        *(struct vmi_message **) vmi_ch4_storage(*message) = probed;
    }
    return MPI_SUCCESS;
}

int vmi_ch4_imrecv(void *buffer, MPI_Aint count, MPI_Datatype datatype, MPIR_Request *message)
{
    struct vmi_message *reserved = *(struct vmi_message **) vmi_ch4_storage(message);
    struct vmi_receive *receive = prepare(message, buffer, count, datatype);
    if (vmi_receive_reserved(reserved, receive) == VMI_OK)
        on_received(receive);
    return MPI_SUCCESS;
}
