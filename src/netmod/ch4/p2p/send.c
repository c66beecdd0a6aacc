/* MPI's sends. One that blocks, or finishes at once, makes no request. */
#include "netmod/ch4/datatype.h"
#include "netmod/ch4/dynamic/guests.h"
#include "netmod/ch4/ungranted.h"

_Static_assert(sizeof(struct vmi_send) <= sizeof(MPIDI_VMI_request_t), "a send fits a request");

static void on_sent(struct vmi_send *send)
{
    MPIR_Request *request = vmi_ch4_request_of(send);
    vmi_ch4_data_close(&send->data);
    MPIR_STATUS_SET_CANCEL_BIT(request->status, send->cancelled);
    if (VMI_UNLIKELY(send->failed))
        request->status.MPI_ERROR = vmi_ch4_guest_error();
    vmi_ch4_request_complete(request);
}

VMI_NOINLINE static int start_request(struct vmi_vc *vc, struct vmi_envelope envelope,
                                      struct vmi_data data, unsigned flags, MPIR_Comm *comm,
                                      MPIR_Request **request)
{
    *request = vmi_ch4_request_create(MPIR_REQUEST_KIND__SEND, comm);
    if (VMI_UNLIKELY(!*request)) {
        vmi_ch4_data_close(&data);
        return vmi_ch4_out_of_requests();
    }
    struct vmi_send *send = vmi_ch4_storage(*request);
    send->envelope = envelope;
    send->flags = flags;
    send->data = data;
    send->done = on_sent;
    if (vmi_send_start(vc, send) == VMI_OK)
        on_sent(send);
    return MPI_SUCCESS;
}

static inline unsigned flags_of(int attributes)
{
    return (vmi_ch4_context_offset(attributes) ? VMI_MESSAGE_COLLECTIVE : 0) |
           (vmi_ch4_is_synchronous(attributes) ? VMI_MESSAGE_SYNCHRONOUS : 0);
}

static inline struct vmi_envelope envelope_of(MPIR_Comm *comm, int attributes, int tag)
{
    return (struct vmi_envelope){
        vmi_ch4_bits(comm->context_id + vmi_ch4_context_offset(attributes), tag),
        (uint32_t) comm->rank | (vmi_ch4_reports_failure(attributes) ? VMI_CH4_MARK_FAILED : 0)};
}

static void on_blocking_sent(struct vmi_send *send)
{
    send->done = NULL;
}

VMI_NOINLINE static int send_and_wait(struct vmi_vc *vc, struct vmi_envelope envelope,
                                      struct vmi_data data)
{
    struct vmi_send send;
    send.envelope = envelope;
    send.flags = 0;
    send.data = data;
    send.done = on_blocking_sent;
    int error = MPI_SUCCESS;
    if (vmi_send_start(vc, &send) == VMI_PENDING)
        for (MPIDI_VMI_wait_t wait = {{0}}; send.done;) {
            int step_error = vmi_ch4_wait_step(&wait);
            error = error ? error : step_error;
        }
    vmi_ch4_data_close(&send.data);
    return send.failed ? vmi_ch4_guest_error() : error;
}

/* Only a standard send of the application's comes here. */
__attribute__((flatten)) int vmi_ch4_send(const void *buffer, MPI_Aint count, MPI_Datatype datatype,
                                          int rank, int tag, MPIR_Comm *comm, int attributes,
                                          MPIR_Request **request)
{
    *request = NULL;
    int error = vmi_ch4_await_locks();
    if (error)
        return error;
    struct vmi_vc *vc = vmi_ch4_vc(comm, rank);
    struct vmi_envelope envelope = envelope_of(comm, attributes, tag);
    struct vmi_data data = vmi_ch4_data_open(buffer, count, datatype);
    if (VMI_LIKELY(!data.packer && vmi_send_now(vc, envelope, data.bytes, data.size, 0)))
        return MPI_SUCCESS;
    return send_and_wait(vc, envelope, data);
}

__attribute__((flatten)) int vmi_ch4_isend(const void *buffer, MPI_Aint count,
                                           MPI_Datatype datatype, int tag, MPIR_Comm *comm,
                                           int attributes, MPIDI_av_entry_t *address,
                                           MPIR_Request **request)
{
    /* A schedule sends from within progress, where nothing may wait. */
    int error = vmi_ch4_context_offset(attributes) ? MPI_SUCCESS : vmi_ch4_await_locks();
    if (error)
        return error;
    struct vmi_vc *vc = vmi_engine_vc(vmi_ch4.engine, vmi_ch4_peer_at(address));
    struct vmi_envelope envelope = envelope_of(comm, attributes, tag);
    if (VMI_UNLIKELY(vmi_ch4.has_lost_guests) && vmi_ch4_context_offset(attributes) &&
        vmi_ch4_guests_are_spoilt(comm))
        envelope.data |= VMI_CH4_MARK_LOST;
    unsigned flags = VMI_LIKELY(attributes == 0) ? VMI_MESSAGE_NONBLOCKING : flags_of(attributes);
    struct vmi_data data = vmi_ch4_data_open(buffer, count, datatype);
    if (VMI_UNLIKELY(flags & VMI_MESSAGE_SYNCHRONOUS || data.packer ||
                     !vmi_send_now(vc, envelope, data.bytes, data.size, flags)))
        return start_request(vc, envelope, data, flags, comm, request);
    *request = MPIR_Request_create_complete(MPIR_REQUEST_KIND__SEND);
    return MPI_SUCCESS;
}

int vmi_ch4_cancel_send(MPIR_Request *request)
{
    if (!MPIR_Request_is_complete(request)) {
        vmi_send_cancel(vmi_ch4_storage(request));
        vmi_progress_wake(vmi_ch4.engine);
    }
    return MPI_SUCCESS;
}
