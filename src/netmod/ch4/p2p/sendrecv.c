/* MPI_Isendrecv and MPI_Isendrecv_replace. The request is the receive's, so it has that status and
 * MPI_Cancel withdraws that half. The send only keeps it from completing. */
#include "netmod/ch4/datatype.h"

#include "netmod/ch4/dynamic/guests.h"
#include "netmod/ch4/ungranted.h"
#include "util/memory.h"

struct sending {
    struct vmi_send send;
    MPIR_Request *request;
    uint8_t copy[];
};

static void on_sent(struct vmi_send *send)
{
    struct sending *sending = VMI_CONTAINER_OF(send, struct sending, send);
    vmi_ch4_data_close(&send->data);
    if (send->failed)
        sending->request->status.MPI_ERROR = vmi_ch4_guest_error();
    vmi_ch4_request_complete(sending->request);
    free(sending);
}

static void start_send(struct sending *sending, int rank, int tag, MPIR_Request *request)
{
    MPIR_Comm *comm = request->comm;
    if (MPIR_Request_is_complete(request))
        MPIR_Request_add_ref(request);
    MPIR_cc_inc(request->cc_ptr);
    sending->request = request;
    sending->send.envelope =
        (struct vmi_envelope){vmi_ch4_bits(comm->context_id, tag), (uint32_t) comm->rank};
    sending->send.flags = VMI_MESSAGE_NONBLOCKING;
    sending->send.done = on_sent;
    if (vmi_send_start(vmi_ch4_vc(comm, rank), &sending->send) == VMI_OK)
        on_sent(&sending->send);
}

static int start_receive(void *buffer, MPI_Aint count, MPI_Datatype datatype, int rank, int tag,
                         MPIR_Comm *comm, MPIR_Request **request)
{
    int error = vmi_ch4_await_locks();
    if (error)
        return error;
    if (rank != MPI_PROC_NULL)
        return vmi_ch4_irecv(buffer, count, datatype, rank, tag, comm, 0, request);
    *request = vmi_ch4_request_create(MPIR_REQUEST_KIND__RECV, comm);
    if (!*request)
        return vmi_ch4_out_of_requests();
    /* MPI_Cancel must find that it is not posted. */
    memset(vmi_ch4_storage(*request), 0, sizeof(struct vmi_receive));
    MPIR_Status_set_procnull(&(*request)->status);
    vmi_ch4_request_complete(*request);
    return MPI_SUCCESS;
}

int MPIR_Isendrecv_impl(const void *sendbuf, MPI_Aint sendcount, MPI_Datatype sendtype, int dest,
                        int sendtag, void *recvbuf, MPI_Aint recvcount, MPI_Datatype recvtype,
                        int source, int recvtag, MPIR_Comm *comm_ptr, MPIR_Request **request_ptr)
{
    int error = start_receive(recvbuf, recvcount, recvtype, source, recvtag, comm_ptr, request_ptr);
    if (error || dest == MPI_PROC_NULL)
        return error;
    struct sending *sending = vmi_allocate(sizeof *sending);
    sending->send.data = vmi_ch4_data_open(sendbuf, sendcount, sendtype);
    start_send(sending, dest, sendtag, *request_ptr);
    return MPI_SUCCESS;
}

int MPIR_Isendrecv_replace_impl(void *buf, MPI_Aint count, MPI_Datatype datatype, int dest,
                                int sendtag, int source, int recvtag, MPIR_Comm *comm_ptr,
                                MPIR_Request **request_ptr)
{
    if (count == 0 || dest == MPI_PROC_NULL || source == MPI_PROC_NULL)
        return MPIR_Isendrecv_impl(buf, count, datatype, dest, sendtag, buf, count, datatype,
                                   source, recvtag, comm_ptr, request_ptr);
    MPI_Aint size;
    MPIR_Pack_size(count, datatype, &size);
    struct sending *sending = vmi_allocate(sizeof *sending + (size_t) size);
    vmi_ch4_pack(buf, count, datatype, 0, sending->copy, size);
    sending->send.data = (struct vmi_data){sending->copy, (size_t) size, NULL};
    int error = start_receive(buf, count, datatype, source, recvtag, comm_ptr, request_ptr);
    if (error)
        free(sending);
    else
        start_send(sending, dest, sendtag, *request_ptr);
    return error;
}
