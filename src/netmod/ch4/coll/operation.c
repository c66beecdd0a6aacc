#include "netmod/ch4/coll/operation.h"

#include "netmod/ch4/coll/hooks.h"
#include "netmod/ch4/coll/shared_board.h"
#include "netmod/ch4/datatype.h"
#include "util/memory.h"

/* Our messages have contexts of their own, above MPICH's. A call's number is spread over
 * what is left of the context and of the tag. */
#define CONTEXT_OURS (UINT32_C(1) << 31)
#define CONTEXT_PERSISTENT (UINT32_C(1) << 30)
enum { NUMBER_BITS_IN_TAG = 29 - VMI_EXECUTION_TAG_BITS };

/* A larger message dwarfs its handshake, and would be a burden to a receiver that is not ready. */
#define LARGEST_WITHOUT_HANDSHAKE (4 * VMI_MIB)

enum { SPARE_TRANSFER_LIMIT = 256 };

struct operation {
    struct vmi_execution execution;
    struct vmi_ch4_arguments *arguments;
    MPIR_Comm *comm;
    uint32_t context;
    int32_t first_tag;
    struct vmi_list stirred;
    bool is_running, free_when_finished;
    int error;
    MPIR_Request *request; /* NULL in a blocking call */
};

/* One that outlives its MPI call. */
struct lasting_operation {
    struct operation operation;
    struct vmi_ch4_arguments arguments;
};

struct transfer {
    union {
        struct vmi_send send;
        struct vmi_receive receive;
        struct transfer *next_spare;
    };
    struct vmi_step_message message;
    void *staging; /* for bytes that are scattered, and not whole elements */
};

/* Callbacks only note what has arrived. Steps run from the progress hook, where a user's operation
 * may safely be called. */
static struct vmi_list stirred_operations = {&stirred_operations, &stirred_operations};
static struct vmi_progress_hook advancer;
static struct transfer *spare_transfers;
static unsigned spare_transfer_count;

static struct operation *operation_of(const struct vmi_step_message *message)
{
    return VMI_CONTAINER_OF(message->task.execution, struct operation, execution);
}

static struct transfer *take_transfer(const struct vmi_step_message *message)
{
    struct transfer *transfer = spare_transfers;
    if (transfer) {
        spare_transfers = transfer->next_spare;
        spare_transfer_count--;
    } else {
        transfer = vmi_allocate(sizeof *transfer);
    }
    transfer->message = *message;
    transfer->staging = NULL;
    return transfer;
}

static void finish_transfer(struct transfer *transfer)
{
    struct operation *operation = operation_of(&transfer->message);
    vmi_execution_arrived(&transfer->message.task);
    if (vmi_list_is_empty(&operation->stirred))
        vmi_list_append(&stirred_operations, &operation->stirred);
    if (transfer->staging)
        free(transfer->staging);
    if (spare_transfer_count == SPARE_TRANSFER_LIMIT) {
        free(transfer);
        return;
    }
    transfer->next_spare = spare_transfers;
    spare_transfers = transfer;
    spare_transfer_count++;
}

static void on_sent(struct vmi_send *send)
{
    vmi_ch4_data_close(&send->data);
    finish_transfer(VMI_CONTAINER_OF(send, struct transfer, send));
}

/* Like MPICH, we let a block be shorter than its receiver said, but not a broadcast or an operand.
 */
static void check_length(struct operation *operation, const struct vmi_receive *receive)
{
    size_t arrived = receive->arrival.size, expected = receive->data.size;
    if (operation->error ||
        (arrived < expected && operation->arguments->call.collective >= VMI_GATHER))
        return;
    char text[128];
    snprintf(text, sizeof text, "rank %d sent %zu bytes where this rank's arguments call for %zu",
             receive->arrival.envelope.source, arrived, expected);
    operation->error = vmi_ch4_error(arrived > expected ? MPI_ERR_TRUNCATE : MPI_ERR_OTHER, text);
}

static void on_received(struct vmi_receive *receive)
{
    struct transfer *transfer = VMI_CONTAINER_OF(receive, struct transfer, receive);
    const struct vmi_step_message *message = &transfer->message;
    if (VMI_UNLIKELY(receive->arrival.size != message->length))
        check_length(operation_of(message), receive);
    if (VMI_UNLIKELY(receive->arrival.marks) && !operation_of(message)->error)
        operation_of(message)->error = vmi_ch4_error(
            MPI_ERR_OTHER, "this collective failed at a rank that passed its data on to this one");
    if (transfer->staging)
        vmi_coll_stream_write(message->stream, message->offset,
                              VMI_MIN(message->length, receive->arrival.size), transfer->staging);
    vmi_ch4_data_close(&receive->data);
    finish_transfer(transfer);
}

static struct vmi_data scattered_data(struct transfer *transfer)
{
    const struct vmi_step_message *message = &transfer->message;
    struct vmi_ch4_block elements;
    if (vmi_ch4_find_elements(message->stream, message->offset, message->length, &elements))
        return vmi_ch4_data_open(elements.address, elements.count, elements.datatype);
    transfer->staging = vmi_allocate(message->length);
    if (message->sends)
        vmi_coll_stream_read(message->stream, message->offset, message->length, transfer->staging);
    return (struct vmi_data){transfer->staging, message->length, NULL};
}

static unsigned send_flags(const struct vmi_step_message *message, const struct vmi_peer *peer)
{
    bool crosses = vmi_ch4.job->roster.site_count > 1 &&
                   vmi_roster_link_class(&vmi_ch4.job->roster, vmi_peer_rank(peer)) == VMI_LINK_WAN;
    unsigned spoilt = operation_of(message)->error ? VMI_MESSAGE_MARKS : 0;
    return VMI_MESSAGE_COLLECTIVE | spoilt |
           (crosses && message->length <= LARGEST_WITHOUT_HANDSHAKE ? VMI_MESSAGE_NO_HANDSHAKE : 0);
}

static void start_send(const struct vmi_step_message *message, struct vmi_envelope envelope,
                       struct vmi_data data)
{
    struct operation *operation = operation_of(message);
    struct vmi_peer *peer = vmi_ch4_peer(operation->comm, (int) message->peer);
    unsigned flags = send_flags(message, peer);
    bool is_scattered = !data.bytes && data.size > 0;
    if (!is_scattered && vmi_send_now(peer, envelope, data.bytes, data.size, flags)) {
        vmi_execution_arrived(&message->task);
        return;
    }
    struct transfer *transfer = take_transfer(message);
    transfer->send.envelope = envelope;
    transfer->send.flags = flags;
    transfer->send.data = is_scattered ? scattered_data(transfer) : data;
    transfer->send.done = on_sent;
    if (vmi_send_start(peer, &transfer->send) == VMI_OK)
        on_sent(&transfer->send);
}

static void start_receive(const struct vmi_step_message *message, struct vmi_envelope envelope,
                          struct vmi_data data)
{
    struct transfer *transfer = take_transfer(message);
    transfer->receive.data = !data.bytes && data.size > 0 ? scattered_data(transfer) : data;
    transfer->receive.done = on_received;
    if (vmi_receive_start(vmi_ch4.engine, envelope, &transfer->receive) == VMI_OK)
        on_received(&transfer->receive);
}

static void carry(const struct vmi_step_message *message)
{
    const struct operation *operation = operation_of(message);
    struct vmi_envelope envelope = {
        operation->context, message->sends ? operation->comm->rank : (int32_t) message->peer,
        operation->first_tag + (int32_t) message->tag};
    struct vmi_data data = {NULL, message->length, NULL};
    if (message->length > 0)
        data.bytes =
            (uint8_t *) vmi_coll_stream_locate(message->stream, message->offset, message->length);
    if (message->sends)
        start_send(message, envelope, data);
    else
        start_receive(message, envelope, data);
}

static const struct vmi_coll_stream *input_of(const struct vmi_ch4_arguments *arguments)
{
    return arguments->input_is_output ? &arguments->output.stream : &arguments->input.stream;
}

static const struct vmi_reducer *reducer_of(const struct vmi_ch4_arguments *arguments)
{
    return arguments->kernel ? arguments->kernel : &arguments->reducer.base;
}

static void close_arguments(struct vmi_ch4_arguments *arguments)
{
    if (arguments->output_is_staged)
        free(arguments->output.stream.base);
    if (arguments->reducer.base.apply)
        vmi_ch4_reducer_close(&arguments->reducer);
    vmi_ch4_buffer_close(&arguments->input);
    vmi_ch4_buffer_close(&arguments->output);
}

static void prepare(struct operation *operation, struct vmi_ch4_arguments *arguments,
                    MPIR_Comm *comm, bool persistent)
{
    struct vmi_ch4_collectives *collectives = vmi_ch4_collectives_of(comm);
    uint32_t number = persistent ? collectives->persistent_count++ : collectives->call_count++;
    operation->arguments = arguments;
    operation->comm = comm;
    operation->context =
        CONTEXT_OURS | (persistent ? CONTEXT_PERSISTENT : 0) |
        (number >> NUMBER_BITS_IN_TAG << VMI_CH4_CONTEXT_BITS) % CONTEXT_PERSISTENT |
        comm->context_id;
    operation->first_tag =
        (int32_t) (number % (1U << NUMBER_BITS_IN_TAG) << VMI_EXECUTION_TAG_BITS);
    operation->is_running = operation->free_when_finished = false;
    operation->request = NULL;
    vmi_list_init(&operation->stirred);

    struct vmi_execution *execution = &operation->execution;
    execution->input = input_of(arguments);
    execution->output = &arguments->output.stream;
    execution->reducer = reducer_of(arguments);
    execution->carry = carry;
    vmi_plan_init(&execution->plan, &arguments->call, collectives->layout, &vmi_plan_defaults,
                  (uint32_t) comm->rank);
}

static void close_operation(struct operation *operation)
{
    vmi_plan_free(&operation->execution.plan);
    close_arguments(operation->arguments);
}

static void free_operation(struct operation *operation)
{
    close_operation(operation);
    /* NOLINTNEXTLINE(clang-analyzer-unix.Malloc): a blocking call never gets here */
    free(VMI_CONTAINER_OF(operation, struct lasting_operation, operation));
}

/* MPICH leaves a copy of the result in the rank's own block too, where some programs read it. */
static void unstage(const struct vmi_ch4_arguments *arguments, uint32_t rank)
{
    const struct vmi_coll_call *call = &arguments->call;
    if (!arguments->output_is_staged || call->size == 0)
        return;
    const char *result = arguments->output.stream.base;
    if (rank > 0 && !call->input.starts)
        vmi_coll_stream_write(&arguments->input.stream, rank * call->size, call->size, result);
    vmi_coll_stream_write(&arguments->input.stream, 0, call->size, result);
}

static void finish(struct operation *operation)
{
    const struct vmi_ch4_arguments *arguments = operation->arguments;
    unstage(arguments, (uint32_t) operation->comm->rank);
    vmi_list_remove(&operation->stirred);
    operation->is_running = false;
    if (!operation->error)
        operation->error = arguments->reducer.error;
    MPIR_Request *request = operation->request;
    if (!request)
        return;
    request->status.MPI_ERROR = operation->error;
    if (operation->free_when_finished)
        free_operation(operation);
    MPIR_Request_complete(request);
}

static void advance(struct operation *operation)
{
    if (vmi_execution_advance(&operation->execution))
        finish(operation);
}

static unsigned advance_stirred(struct vmi_progress_hook *hook VMI_UNUSED)
{
    unsigned count = 0;
    for (; !vmi_list_is_empty(&stirred_operations); count++) {
        struct operation *operation =
            VMI_CONTAINER_OF(stirred_operations.next, struct operation, stirred);
        vmi_list_remove(&operation->stirred);
        advance(operation);
    }
    return count;
}

static void start(struct operation *operation)
{
    operation->is_running = true;
    operation->error = operation->arguments->error;
    vmi_execution_start(&operation->execution);
    advance(operation);
}

static int run_on_board(vmi_board_method *method, struct vmi_board *board,
                        struct vmi_ch4_arguments *arguments)
{
    method(&(struct vmi_board_call){board, &arguments->call, input_of(arguments),
                                    &arguments->output.stream, reducer_of(arguments)});
    unstage(arguments, board->rank);
    close_arguments(arguments);
    int error = vmi_ch4_board_end_call(board);
    return arguments->error ? arguments->error : error ? error : arguments->reducer.error;
}

int vmi_ch4_run_blocking(struct vmi_ch4_arguments *arguments, MPIR_Comm *comm)
{
    struct vmi_ch4_collectives *collectives = vmi_ch4_collectives_of(comm);
    if (collectives->board || collectives->use_before_board > 0) {
        vmi_board_method *method =
            vmi_board_method_for(&arguments->call, (uint32_t) comm->local_size);
        if (method && !collectives->board)
            vmi_ch4_board_note_use(comm, &arguments->call);
        if (method && collectives->board)
            return run_on_board(method, collectives->board, arguments);
    }
    struct operation operation;
    prepare(&operation, arguments, comm, false);
    start(&operation);
    for (MPIDI_VMI_wait_t wait = {{0}}; operation.is_running;) {
        int error = vmi_ch4_wait_step(&wait);
        operation.error = operation.error ? operation.error : error;
    }
    close_operation(&operation);
    return operation.error;
}

static struct operation *prepare_lasting(const struct vmi_ch4_arguments *arguments, MPIR_Comm *comm,
                                         bool persistent)
{
    struct lasting_operation *lasting = vmi_allocate(sizeof *lasting);
    lasting->arguments = *arguments;
    prepare(&lasting->operation, &lasting->arguments, comm, persistent);
    return &lasting->operation;
}

int vmi_ch4_run_nonblocking(struct vmi_ch4_arguments *arguments, MPIR_Comm *comm,
                            MPIR_Request **request)
{
    *request = vmi_ch4_request_create(MPIR_REQUEST_KIND__COLL, comm);
    if (!*request) {
        close_arguments(arguments);
        return vmi_ch4_out_of_requests();
    }
    struct operation *operation = prepare_lasting(arguments, comm, false);
    operation->free_when_finished = true;
    operation->request = *request;
    start(operation);
    return MPI_SUCCESS;
}

int vmi_ch4_run_persistent(struct vmi_ch4_arguments *arguments, MPIR_Comm *comm,
                           MPIR_Request **request)
{
    MPIR_Request *made = vmi_ch4_request_allocate(MPIR_REQUEST_KIND__PREQUEST_COLL, 1);
    if (!made) {
        close_arguments(arguments);
        return vmi_ch4_out_of_requests();
    }
    MPIR_Comm_add_ref(comm);
    made->comm = comm;
    MPIR_Comm_save_inactive_request(comm, made);
    made->u.persist_coll.sched_type = MPIR_SCHED_INVALID;
    made->u.persist_coll.sched = prepare_lasting(arguments, comm, true);
    made->u.persist_coll.real_request = NULL;
    MPIR_cc_set(&made->cc, 0);
    *request = made;
    return MPI_SUCCESS;
}

int vmi_ch4_persistent_start(void *operation, MPIR_Request **request)
{
    struct operation *persistent = operation;
    *request = vmi_ch4_request_create(MPIR_REQUEST_KIND__COLL, persistent->comm);
    if (!*request)
        return vmi_ch4_out_of_requests();
    vmi_engine_counters(vmi_ch4.engine)->collective_calls++;
    persistent->request = *request;
    start(persistent);
    return MPI_SUCCESS;
}

void vmi_ch4_persistent_free(void *operation)
{
    struct operation *persistent = operation;
    if (persistent->is_running)
        persistent->free_when_finished = true;
    else
        free_operation(persistent);
}

void vmi_ch4_operations_start(void)
{
    advancer.run = advance_stirred;
    vmi_progress_add_hook(vmi_ch4.engine, &advancer);
}

void vmi_ch4_operations_stop(void)
{
    while (spare_transfers) {
        struct transfer *transfer = spare_transfers;
        spare_transfers = transfer->next_spare;
        free(transfer);
    }
    spare_transfer_count = 0;
    vmi_execution_drop_spares();
}
