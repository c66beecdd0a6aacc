/* MPI's sends. One that finishes at once makes no request. */
#include "netmod/ch4/datatype.h"

_Static_assert(sizeof(struct vmi_send) <= sizeof(MPIDI_VMI_request_t), "a send fits a request");

static void on_sent(struct vmi_send *send)
{
    MPIR_Request *request = vmi_ch4_request_of(send);
    vmi_ch4_data_close(&send->data);
    MPIR_STATUS_SET_CANCEL_BIT(request->status, send->cancelled);
    MPIDIU_request_complete(request);
}

VMI_NOINLINE static MPIR_Request *start_request(struct vmi_peer *peer, struct vmi_envelope envelope,
                                                struct vmi_data data, unsigned flags,
                                                MPIR_Comm *comm)
{
    MPIR_Request *request = vmi_ch4_request_create(MPIR_REQUEST_KIND__SEND, comm);
    struct vmi_send *send = vmi_ch4_storage(request);
    send->envelope = envelope;
    send->flags = flags;
    send->data = data;
    send->done = on_sent;
    if (vmi_send_start(peer, send) == VMI_OK)
        on_sent(send);
    return request;
}

static inline __attribute__((always_inline)) int
start(const void *buffer, MPI_Aint count, MPI_Datatype datatype, int tag, MPIR_Comm *comm,
      int context_offset, struct vmi_peer *peer, unsigned flags, MPIR_Request **request)
{
    const struct vmi_envelope envelope = {comm->context_id + (uint32_t) context_offset, comm->rank,
                                          tag};
    if (context_offset != MPIR_CONTEXT_INTRA_PT2PT)
        flags |= VMI_MESSAGE_COLLECTIVE;
    struct vmi_data data = vmi_ch4_data_open(buffer, count, datatype);
    if (VMI_LIKELY(!(flags & VMI_MESSAGE_SYNCHRONOUS) && !data.packer &&
                   vmi_send_now(peer, envelope, data.bytes, data.size, flags)))
        *request = MPIR_Request_create_complete(MPIR_REQUEST_KIND__SEND);
    else
        *request = start_request(peer, envelope, data, flags, comm);
    return MPI_SUCCESS;
}

__attribute__((flatten)) int vmi_ch4_send(const void *buffer, MPI_Aint count, MPI_Datatype datatype,
                                          int rank, int tag, MPIR_Comm *comm, int context_offset,
                                          MPIR_Request **request)
{
    return start(buffer, count, datatype, tag, comm, context_offset, vmi_ch4_peer(comm, rank), 0,
                 request);
}

__attribute__((flatten)) int vmi_ch4_isend(const void *buffer, MPI_Aint count,
                                           MPI_Datatype datatype, int tag, MPIR_Comm *comm,
                                           int context_offset, MPIDI_av_entry_t *address,
                                           MPIR_Request **request)
{
    return start(buffer, count, datatype, tag, comm, context_offset, vmi_ch4_peer_at(address),
                 VMI_MESSAGE_NONBLOCKING, request);
}

int vmi_ch4_issend(const void *buffer, MPI_Aint count, MPI_Datatype datatype, int tag,
                   MPIR_Comm *comm, int context_offset, MPIDI_av_entry_t *address,
                   MPIR_Request **request)
{
    return start(buffer, count, datatype, tag, comm, context_offset, vmi_ch4_peer_at(address),
                 VMI_MESSAGE_SYNCHRONOUS, request);
}

int vmi_ch4_isend_coll(const void *buffer, MPI_Aint count, MPI_Datatype datatype, int tag,
                       MPIR_Comm *comm, int context_offset, MPIDI_av_entry_t *address,
                       MPIR_Request **request, MPIR_Errflag_t error)
{
    if (error == MPIR_ERR_PROC_FAILED)
        MPIR_TAG_SET_PROC_FAILURE_BIT(tag);
    else if (error != MPIR_ERR_NONE)
        MPIR_TAG_SET_ERROR_BIT(tag);
    unsigned marks = (unsigned) tag >> VMI_CH4_MARKS_SHIFT & VMI_MESSAGE_MARKS;
    return start(buffer, count, datatype, tag & VMI_CH4_TAG_MASK, comm, context_offset,
                 vmi_ch4_peer_at(address), marks, request);
}

int vmi_ch4_cancel_send(MPIR_Request *request)
{
    if (!MPIR_Request_is_complete(request)) {
        vmi_send_cancel(vmi_ch4_storage(request));
        vmi_progress_wake(vmi_ch4.engine);
    }
    return MPI_SUCCESS;
}
