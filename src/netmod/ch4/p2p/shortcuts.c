/* The calls that decide a small message's cost, for their commonest case: one thread, a
 * predefined datatype, valid arguments. They take the place of MPICH's weak MPI_ symbols, and pass
 * every other case, and so every report of a bad argument, to its PMPI_ ones. */
#include "netmod/ch4/p2p/shortcuts.h"

#include "netmod/ch4/p2p/receive.h"
#include "netmod/ch4/p2p/routes.h"

#define SHORTCUT __attribute__((flatten, visibility("default")))

enum {
    MOST_SPARE_REQUESTS = 1024,
    /* Other kinds of request may move only while MPICH polls them, and ours may depend on those. So
     * MPI_Waitall hands over to MPICH after this many steps. */
    WAITALL_PATIENCE = 256,
};

/* Finished receives, kept whole because making and freeing one costs as much as its message. */
static MPIR_Request *spare_requests;
static unsigned spare_count;

static inline bool is_predefined(MPI_Datatype datatype)
{
    return (unsigned) datatype >> HANDLE_MPI_KIND_SHIFT == MPI_BYTE >> HANDLE_MPI_KIND_SHIFT;
}

SHORTCUT int MPI_Type_size(MPI_Datatype datatype, int *size)
{
    if (VMI_UNLIKELY(!vmi_ch4.engine || !is_predefined(datatype) || !size))
        return PMPI_Type_size(datatype, size);
    *size = MPIR_Datatype_get_basic_size(datatype);
    return MPI_SUCCESS;
}

static inline bool are_plain(const void *buffer, int count, MPI_Datatype datatype, int tag,
                             int lowest_tag)
{
    return is_predefined(datatype) && count >= 0 && (buffer || count == 0) && tag >= lowest_tag &&
           tag <= MPIR_Process.attrs.tag_ub;
}

static inline bool send_now(const void *buffer, int count, MPI_Datatype datatype, int rank, int tag,
                            MPI_Comm comm, unsigned flags)
{
    const struct vmi_ch4_route *route = vmi_ch4_route_find(VMI_CH4_OUT, comm, rank);
    return route && are_plain(buffer, count, datatype, tag, 0) &&
           vmi_send_now(route->vc, (struct vmi_envelope){route->bits | (uint32_t) tag, route->rank},
                        buffer, vmi_ch4_builtin_size(count, datatype), flags);
}

VMI_NOINLINE static int send_by_mpich(const void *buffer, int count, MPI_Datatype datatype,
                                      int rank, int tag, MPI_Comm comm)
{
    vmi_ch4_route_learn(VMI_CH4_OUT, comm, rank);
    return PMPI_Send(buffer, count, datatype, rank, tag, comm);
}

SHORTCUT int MPI_Send(const void *buf, int count, MPI_Datatype datatype, int dest, int tag,
                      MPI_Comm comm)
{
    if (VMI_LIKELY(send_now(buf, count, datatype, dest, tag, comm, 0)))
        return MPI_SUCCESS;
    return send_by_mpich(buf, count, datatype, dest, tag, comm);
}

VMI_NOINLINE static int isend_by_mpich(const void *buffer, int count, MPI_Datatype datatype,
                                       int rank, int tag, MPI_Comm comm, MPI_Request *request)
{
    vmi_ch4_route_learn(VMI_CH4_OUT, comm, rank);
    return PMPI_Isend(buffer, count, datatype, rank, tag, comm, request);
}

SHORTCUT int MPI_Isend(const void *buf, int count, MPI_Datatype datatype, int dest, int tag,
                       MPI_Comm comm, MPI_Request *request)
{
    if (VMI_UNLIKELY(!request ||
                     !send_now(buf, count, datatype, dest, tag, comm, VMI_MESSAGE_NONBLOCKING)))
        return isend_by_mpich(buf, count, datatype, dest, tag, comm, request);
    *request = MPIR_REQUEST_COMPLETE_SEND;
    return MPI_SUCCESS;
}

static inline vmi_status start_receive(const struct vmi_ch4_route *route, void *buffer, int count,
                                       MPI_Datatype datatype, int tag, struct vmi_receive *receive)
{
    receive->data = (struct vmi_data){buffer, vmi_ch4_builtin_size(count, datatype), NULL};
    receive->wanted = (struct vmi_match){route->bits | (uint32_t) tag, vmi_ch4_ignored_bits(tag),
                                         route->source, route->rank};
    return vmi_receive_start(vmi_ch4.engine, receive);
}

VMI_NOINLINE static int recv_by_mpich(void *buffer, int count, MPI_Datatype datatype, int rank,
                                      int tag, MPI_Comm comm, MPI_Status *status)
{
    vmi_ch4_route_learn(VMI_CH4_IN, comm, rank);
    return PMPI_Recv(buffer, count, datatype, rank, tag, comm, status);
}

VMI_NOINLINE __attribute__((flatten)) int vmi_ch4_post_and_wait(const struct vmi_ch4_route *route,
                                                                void *buffer, int count,
                                                                MPI_Datatype datatype, int tag,
                                                                MPI_Status *status)
{
    MPIR_Comm *object = route->comm;
    struct vmi_receive receive;
    receive.done = vmi_ch4_on_blocking_received;
    int wait_error = MPI_SUCCESS;
    if (start_receive(route, buffer, count, datatype, tag, &receive) == VMI_PENDING)
        for (MPIDI_VMI_wait_t wait = {{0}}; receive.done;) {
            int step_error = vmi_ch4_await_frames(&wait);
            wait_error = wait_error ? wait_error : step_error;
        }
    int error = vmi_ch4_receive_finish(&receive, status);
    if (VMI_UNLIKELY(error || wait_error))
        return MPIR_Err_return_comm(object, "MPI_Recv", error ? error : wait_error);
    return MPI_SUCCESS;
}

SHORTCUT int MPI_Recv(void *buf, int count, MPI_Datatype datatype, int source, int tag,
                      MPI_Comm comm, MPI_Status *status)
{
    const struct vmi_ch4_route *route = vmi_ch4_route_find(VMI_CH4_IN, comm, source);
    if (VMI_UNLIKELY(!route || !status || !are_plain(buf, count, datatype, tag, MPI_ANY_TAG)))
        return recv_by_mpich(buf, count, datatype, source, tag, comm, status);
    struct vmi_arrival arrival;
    if (!route->vc ||
        !vmi_receive_now(route->vc, route->bits | (uint32_t) tag, vmi_ch4_ignored_bits(tag), buf,
                         vmi_ch4_builtin_size(count, datatype), &arrival))
        return vmi_ch4_post_and_wait(route, buf, count, datatype, tag, status);
    vmi_ch4_fill_status(status, &arrival, arrival.size);
    return MPI_SUCCESS;
}

static void on_plain_received(struct vmi_receive *receive)
{
    MPIR_Request *request = vmi_ch4_request_of(receive);
    if (VMI_UNLIKELY(receive->arrival.size > receive->data.size ||
                     MPIR_Object_get_ref(request) != 2)) {
        vmi_ch4_on_received(receive);
        return;
    }
    vmi_ch4_fill_status(&request->status, &receive->arrival, receive->arrival.size);
    MPIR_Object_set_ref(request, 1);
    MPIR_cc_set(&request->cc, 0);
}

VMI_NOINLINE static int irecv_by_mpich(void *buffer, int count, MPI_Datatype datatype, int rank,
                                       int tag, MPI_Comm comm, MPI_Request *request)
{
    vmi_ch4_route_learn(VMI_CH4_IN, comm, rank);
    return PMPI_Irecv(buffer, count, datatype, rank, tag, comm, request);
}

/* NULL if it is for MPICH to start. */
static inline MPIR_Request *receive_in_spare(void *buffer, int count, MPI_Datatype datatype,
                                             int rank, int tag, MPI_Comm comm)
{
    const struct vmi_ch4_route *route = vmi_ch4_route_find(VMI_CH4_IN, comm, rank);
    MPIR_Request *spare = spare_requests;
    if (VMI_UNLIKELY(!route || !spare || !are_plain(buffer, count, datatype, tag, MPI_ANY_TAG)))
        return NULL;
    spare_requests = spare->next;
    spare_count--;
    MPIR_Object_set_ref(spare, 2);
    MPIR_cc_set(&spare->cc, 1);
    spare->comm = route->comm;
    MPIR_Comm_add_ref(spare->comm);

    struct vmi_receive *receive = vmi_ch4_storage(spare);
    receive->done = on_plain_received;
    if (start_receive(route, buffer, count, datatype, tag, receive) == VMI_OK)
        on_plain_received(receive);
    return spare;
}

SHORTCUT int MPI_Irecv(void *buf, int count, MPI_Datatype datatype, int source, int tag,
                       MPI_Comm comm, MPI_Request *request)
{
    const MPIR_Request *started =
        VMI_LIKELY(request) ? receive_in_spare(buf, count, datatype, source, tag, comm) : NULL;
    if (VMI_UNLIKELY(!started))
        return irecv_by_mpich(buf, count, datatype, source, tag, comm, request);
    *request = started->handle;
    return MPI_SUCCESS;
}

/* NULL unless the handle is that of a request from MPICH's first pool. */
static inline MPIR_Request *find_request(MPI_Request handle)
{
    const unsigned of_requests = MPIR_REQUEST << HANDLE_MPI_KIND_SHIFT;
    unsigned kinds = (unsigned) handle & ~(REQUEST_BLOCK_MASK | REQUEST_OBJECT_MASK);
    unsigned block = ((unsigned) handle & REQUEST_BLOCK_MASK) >> REQUEST_BLOCK_SHIFT;
    MPIR_Request *first = MPIR_Request_direct;
    if (VMI_LIKELY(kinds == ((unsigned) HANDLE_KIND_INDIRECT << HANDLE_KIND_SHIFT | of_requests)))
        first = MPIR_Request_mem[0].indirect[block];
    else if (kinds != ((unsigned) HANDLE_KIND_DIRECT << HANDLE_KIND_SHIFT | of_requests))
        return NULL;
    return first + (handle & REQUEST_OBJECT_MASK);
}

static inline bool is_persistent_message(const MPIR_Request *request)
{
    return request->kind == MPIR_REQUEST_KIND__PREQUEST_RECV ||
           request->kind == MPIR_REQUEST_KIND__PREQUEST_SEND;
}

/* NULL unless the handle is that of an inactive persistent send or receive. */
static inline MPIR_Request *find_startable(MPI_Request handle)
{
    MPIR_Request *request = find_request(handle);
    return request && is_persistent_message(request) && !request->u.persist.real_request ? request
                                                                                         : NULL;
}

/* False, with the request as it was, if it is for MPICH to start. */
static inline bool start_persistent(MPI_Request handle)
{
    MPIR_Request *request = find_startable(handle), *message = NULL;
    if (VMI_UNLIKELY(!request || MPIDI_PREQUEST(request, count) > INT_MAX))
        return false;
    void *buffer = MPIDI_PREQUEST(request, buffer);
    int count = (int) MPIDI_PREQUEST(request, count);
    MPI_Datatype datatype = MPIDI_PREQUEST(request, datatype);
    int rank = MPIDI_PREQUEST(request, rank), tag = MPIDI_PREQUEST(request, tag);
    MPI_Comm comm = request->comm->handle;
    bool receives = MPIDI_PREQUEST(request, p_type) == MPIDI_PTYPE_RECV;
    if (receives)
        message = receive_in_spare(buffer, count, datatype, rank, tag, comm);
    else if (MPIDI_PREQUEST(request, p_type) == MPIDI_PTYPE_SEND &&
             send_now(buffer, count, datatype, rank, tag, comm, VMI_MESSAGE_NONBLOCKING))
        message = MPIR_Request_create_complete(MPIR_REQUEST_KIND__SEND);
    if (VMI_UNLIKELY(!message)) {
        vmi_ch4_route_learn(receives ? VMI_CH4_IN : VMI_CH4_OUT, comm, rank);
        return false;
    }
    request->u.persist.real_request = message;
    request->status.MPI_ERROR = MPI_SUCCESS;
    request->cc_ptr = &message->cc;
    return true;
}

SHORTCUT int MPI_Start(MPI_Request *request)
{
    if (VMI_LIKELY(vmi_ch4_is_single_threaded() && request && start_persistent(*request)))
        return MPI_SUCCESS;
    return PMPI_Start(request);
}

SHORTCUT int MPI_Startall(int count, MPI_Request array_of_requests[])
{
    MPI_Request *request = array_of_requests;
    if (VMI_UNLIKELY(!vmi_ch4_is_single_threaded() || count < 0 || !request))
        return PMPI_Startall(count, request);
    /* As in MPICH, a bad request among them starts none. */
    for (int i = 0; i < count; i++)
        if (!find_startable(request[i]))
            return PMPI_Startall(count, request);
    while (count > 0 && start_persistent(*request))
        count--, request++;
    return count > 0 ? PMPI_Startall(count, request) : MPI_SUCCESS;
}

VMI_NOINLINE static bool await(MPIR_Request *request, unsigned patience)
{
    for (MPIDI_VMI_wait_t wait = {{0}}; !MPIR_Request_is_complete(request);)
        if (patience-- == 0 || vmi_ch4_await_frames(&wait) != MPI_SUCCESS)
            return false;
    return true;
}

VMI_NOINLINE static void free_request(MPIR_Request *request)
{
    MPIR_Request_free(request);
}

static inline void retire_receive(MPIR_Request *request)
{
    if (VMI_UNLIKELY(spare_count == MOST_SPARE_REQUESTS || MPIR_Object_get_ref(request) != 1 ||
                     !request->comm || MPIR_Object_get_ref(request->comm) <= 1)) {
        free_request(request);
        return;
    }
    MPIR_Comm_release(request->comm);
    request->next = spare_requests;
    spare_requests = request;
    spare_count++;
}

void vmi_ch4_shortcuts_stop(void)
{
    for (; spare_requests; spare_count--) {
        MPIR_Request *spare = spare_requests;
        spare_requests = spare->next;
        spare->comm = NULL;
        free_request(spare);
    }
    vmi_ch4_routes_forget();
}

/* These three return false, with the request as it was, if it is for MPICH to finish. */
static inline bool finish_message(MPIR_Request *request, MPI_Status *status, unsigned patience)
{
    bool receives = request->kind == MPIR_REQUEST_KIND__RECV;
    if (VMI_UNLIKELY((!receives && request->kind != MPIR_REQUEST_KIND__SEND) ||
                     (!MPIR_Request_is_complete(request) && !await(request, patience)) ||
                     request->status.MPI_ERROR != MPI_SUCCESS))
        return false;
    if (VMI_LIKELY(receives)) {
        MPIR_Request_extract_status(request, status);
        retire_receive(request);
    } else {
        MPIR_Status_set_cancel_bit(status, MPIR_STATUS_GET_CANCEL_BIT(request->status));
        if (request->handle != MPIR_REQUEST_COMPLETE_SEND)
            free_request(request);
    }
    return true;
}

/* A buffered send, and a request for MPI_PROC_NULL, do not complete with their message. */
static inline bool finish_persistent(MPIR_Request *request, MPI_Status *status, unsigned patience)
{
    MPIR_Request *message = request->u.persist.real_request;
    if (!message || request->cc_ptr != &message->cc || !finish_message(message, status, patience))
        return false;
    request->u.persist.real_request = NULL;
    request->cc_ptr = &request->cc;
    MPIR_cc_set(&request->cc, 0);
    return true;
}

static inline bool finish(MPI_Request *handle, MPI_Status *status, unsigned patience)
{
    if (*handle == MPIR_REQUEST_COMPLETE_SEND) {
        MPIR_Status_set_cancel_bit(status, FALSE);
    } else {
        MPIR_Request *request = find_request(*handle);
        if (VMI_UNLIKELY(request && is_persistent_message(request)))
            return finish_persistent(request, status, patience);
        if (VMI_UNLIKELY(!request || !finish_message(request, status, patience)))
            return false;
    }
    *handle = MPI_REQUEST_NULL;
    return true;
}

SHORTCUT int MPI_Wait(MPI_Request *request, MPI_Status *status)
{
    if (VMI_LIKELY(vmi_ch4_is_single_threaded() && request && status &&
                   finish(request, status, UINT_MAX)))
        return MPI_SUCCESS;
    return PMPI_Wait(request, status);
}

SHORTCUT int MPI_Waitall(int count, MPI_Request array_of_requests[], MPI_Status array_of_statuses[])
{
    MPI_Request *request = array_of_requests;
    MPI_Status *status = array_of_statuses;
    if (VMI_UNLIKELY(!vmi_ch4_is_single_threaded() || count < 0 || !request || !status))
        return PMPI_Waitall(count, request, status);
    if (status == MPI_STATUSES_IGNORE)
        while (count > 0 && finish(request, MPI_STATUS_IGNORE, WAITALL_PATIENCE))
            count--, request++;
    else
        for (; count > 0 && finish(request, status, WAITALL_PATIENCE); count--, request++)
            status++->MPI_ERROR = MPI_SUCCESS;
    return count > 0 ? PMPI_Waitall(count, request, status) : MPI_SUCCESS;
}
