#include "netmod/ch4/rma/active.h"

#include "netmod/ch4/datatype.h"
#include "netmod/ch4/rma/lock_all.h"
#include "netmod/ch4/rma/origin.h"
#include "netmod/ch4/rma/target.h"
#include "netmod/ch4/rma/visits.h"
#include "netmod/ch4/rma/window.h"
#include "util/log.h"
#include "util/memory.h"

struct incoming {
    struct vmi_active_sink sink;
    MPIR_Request *request;
    struct vmi_data data;
    size_t size;
};

static MPIDIG_am_target_msg_cb handler_named(unsigned handler)
{
    if (handler >= MPIDI_AM_HANDLERS_MAX || !MPIDIG_global.target_msg_cbs[handler])
        vmi_fatal("a peer named the active-message handler %u, which does not exist", handler);
    return MPIDIG_global.target_msg_cbs[handler];
}

static void deliver(unsigned handler, const void *header, const void *data, size_t size)
{
    vmi_ch4_must_succeed(
        handler_named(handler)((void *) header, (void *) data, (MPI_Aint) size, 0, NULL));
}

static void write_by_datatype(struct vmi_active_sink *sink, const void *bytes, size_t size)
{
    struct vmi_packer *packer = VMI_CONTAINER_OF(sink, struct incoming, sink)->data.packer;
    packer->unpack(packer, bytes, size);
}

static void write_by_mpich(struct vmi_active_sink *sink, const void *bytes, size_t size)
{
    MPIDIG_recv_copy_seg((void *) bytes, (MPI_Aint) size,
                         VMI_CONTAINER_OF(sink, struct incoming, sink)->request);
}

static void on_arrived(struct vmi_active_sink *sink, vmi_status status)
{
    vmi_ch4_check_link(status);
    struct incoming *incoming = VMI_CONTAINER_OF(sink, struct incoming, sink);
    MPIR_Request *request = incoming->request;
    if (sink->write != write_by_mpich) {
        MPI_Count count = (MPI_Count) incoming->size;
        MPIR_STATUS_SET_COUNT(request->status, count);
    }
    vmi_ch4_data_close(&incoming->data);
    free(incoming);
    vmi_ch4_must_succeed(MPIDIG_REQUEST(request, req->target_cmpl_cb)(request));
    vmi_ch4_visits_release();
}

static struct vmi_active_sink *begin(unsigned handler, const void *header, size_t size)
{
    MPIR_Request *request = NULL;
    vmi_ch4_must_succeed(handler_named(handler)((void *) header, NULL, (MPI_Aint) size,
                                                MPIDIG_AM_ATTR__IS_ASYNC, &request));
    MPIR_Assert(request);
    MPIDIG_recv_setup(request);

    struct incoming *incoming = vmi_allocate(sizeof *incoming);
    *incoming = (struct incoming){
        .sink = {.write = write_by_mpich, .done = on_arrived}, .request = request, .size = size};
    const MPIDIG_rreq_async_t *target = &MPIDIG_REQUEST(request, req->recv_async);
    if (target->recv_type == MPIDIG_RECV_DATATYPE)
        incoming->data =
            vmi_ch4_data_open(MPIDIG_REQUEST(request, buffer), MPIDIG_REQUEST(request, count),
                              MPIDIG_REQUEST(request, datatype));
    else if (target->recv_type == MPIDIG_RECV_CONTIG)
        incoming->data = (struct vmi_data){target->iov_one.iov_base, target->iov_one.iov_len, NULL};
    /* MPICH's own copy serves lists of blocks, and discards what does not fit. */
    if (incoming->data.size >= size) {
        incoming->sink.bytes = incoming->data.bytes;
        incoming->sink.write = write_by_datatype;
    }
    return &incoming->sink;
}

static struct vmi_active_sink *take_for_mpich(unsigned handler, const void *header,
                                              const void *data, size_t size)
{
    if (!data)
        return begin(handler, header, size);
    if (handler == MPIDIG_WIN_POST)
        vmi_ch4_window_on_post(header);
    else if (!vmi_ch4_far_take_answer(handler, header) &&
             !vmi_ch4_lock_all_take_answer(handler, header))
        deliver(handler, header, data, size);
    vmi_ch4_lock_all_admit(handler, header);
    return NULL;
}

struct vmi_active_sink *vmi_ch4_take_active(struct vmi_peer *sender, unsigned handler,
                                            struct vmi_reader header, const void *data, size_t size)
{
    if (handler == VMI_CH4_ANSWER)
        return vmi_ch4_origin_take_answer(sender, header, data, size);
    if (handler == VMI_CH4_WRITES_DONE) {
        vmi_ch4_origin_take_tally(sender, header, size);
        return NULL;
    }
    vmi_ch4_taker *take = take_for_mpich;
    if (vmi_ch4_is_order(handler)) {
        vmi_ch4_target_check_sender(sender, header);
        take = vmi_ch4_target_take;
    }
    return vmi_ch4_visits_admit(take, handler, header, data, size);
}
