#include "netmod/ch4/coll/operation.h"

#include "coll/shared/stages.h"
#include "netmod/ch4/coll/hooks.h"
#include "netmod/ch4/coll/shm_coll.h"
#include "netmod/ch4/coll/small_input.h"
#include "netmod/ch4/coll/traffic.h"
#include "netmod/ch4/ungranted.h"
#include "util/memory.h"

/* Our messages have contexts of their own, above MPICH's. Each form has its own, and a
 * call's number is spread over what is left of the context and of the tag. */
#define CONTEXT_OURS (UINT32_C(1) << 31)
#define CONTEXT_FORM (UINT32_C(1) << 29)
enum { NUMBER_BITS_IN_TAG = 29 - VMI_EXECUTION_TAG_BITS };

struct operation {
    struct vmi_ch4_traffic traffic;
    struct vmi_ch4_arguments *arguments;
    struct vmi_coll_stream source_copy; /* of a small input, if its base is set */
    bool is_running, free_when_finished;
    MPIR_Request *request; /* NULL in a blocking call */
};

/* One that outlives its MPI call. */
struct lasting_operation {
    struct operation operation;
    struct vmi_ch4_arguments arguments;
    struct vmi_round kept_round; /* used if it is persistent */
};

static struct vmi_progress_hook advancer;
/* The last that finished. Allocating one can take a tenth of a small call's time. */
static struct lasting_operation *spare;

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
                    MPIR_Comm *comm, enum vmi_ch4_form form)
{
    struct vmi_ch4_collectives *collectives = vmi_ch4_collectives_of(comm);
    uint32_t number = collectives->call_counts[form]++;
    operation->arguments = arguments;
    uint32_t above_context = CONTEXT_OURS | form * CONTEXT_FORM |
                             (number >> NUMBER_BITS_IN_TAG << VMI_CH4_CONTEXT_BITS) % CONTEXT_FORM;
    operation->traffic.comm = comm;
    operation->traffic.between = NULL;
    operation->traffic.context = above_context | comm->recvcontext_id;
    operation->traffic.first_tag =
        (int32_t) (number % (1U << NUMBER_BITS_IN_TAG) << VMI_EXECUTION_TAG_BITS);
    operation->is_running = operation->free_when_finished = false;
    operation->request = NULL;
    operation->source_copy = (struct vmi_coll_stream){NULL, NULL};
    operation->traffic.fleeting = NULL;
    vmi_list_init(&operation->traffic.ready);

    struct vmi_execution *execution = &operation->traffic.execution;
    execution->reducer = reducer_of(arguments);
    execution->carry = vmi_ch4_traffic_carry;
    execution->kept_round = NULL;
    if (VMI_LIKELY(collectives->layout)) {
        vmi_plan_init(&execution->plan, &arguments->call, collectives->layout, &vmi_plan_defaults,
                      (uint32_t) comm->rank);
        return;
    }
    operation->traffic.comm = comm->local_comm;
    operation->traffic.between = comm;
    operation->traffic.other_context = above_context | comm->context_id;
    vmi_plan_init_between(&execution->plan, &arguments->call, collectives->own_group,
                          collectives->other_group, &vmi_plan_defaults, (uint32_t) comm->rank);
}

static void close_operation(struct operation *operation)
{
    vmi_plan_free(&operation->traffic.execution.plan);
    close_arguments(operation->arguments);
}

static void free_operation(struct operation *operation)
{
    close_operation(operation);
    if (operation->traffic.execution.kept_round)
        vmi_round_free(operation->traffic.execution.kept_round);
    free(spare);
    spare = VMI_CONTAINER_OF(operation, struct lasting_operation, operation);
}

static void let_go(struct operation *operation)
{
    if (operation->is_running)
        operation->free_when_finished = true;
    else
        free_operation(operation);
}

static void unstage(const struct vmi_ch4_arguments *arguments)
{
    if (arguments->output_is_staged && arguments->call.size > 0)
        vmi_coll_stream_write(&arguments->input.stream, 0, arguments->call.size,
                              arguments->output.stream.base);
}

static void finish(struct operation *operation)
{
    const struct vmi_ch4_arguments *arguments = operation->arguments;
    /* Otherwise the plan has written elsewhere, for a stage that is still to come. */
    if (operation->traffic.execution.output == &arguments->output.stream)
        unstage(arguments);
    vmi_list_remove(&operation->traffic.ready);
    operation->is_running = false;
    if (!operation->traffic.error)
        operation->traffic.error = arguments->reducer.error;
    MPIR_Request *request = operation->request;
    if (!request)
        return;
    free(operation->source_copy.base);
    operation->source_copy.base = NULL;
    request->status.MPI_ERROR = operation->traffic.error;
    if (operation->free_when_finished)
        free_operation(operation);
    MPIR_Request_complete(request);
}

static void advance(struct operation *operation)
{
    if (vmi_execution_advance(&operation->traffic.execution))
        finish(operation);
}

static unsigned advance_ready(struct vmi_progress_hook *hook VMI_UNUSED)
{
    unsigned count = 0;
    for (struct vmi_ch4_traffic *traffic; (traffic = vmi_ch4_traffic_take_ready()); count++)
        advance(VMI_CONTAINER_OF(traffic, struct operation, traffic));
    return count;
}

static void rewind_operation(struct operation *operation)
{
    operation->traffic.execution.input = input_of(operation->arguments);
    operation->traffic.execution.output = &operation->arguments->output.stream;
    operation->is_running = true;
    operation->traffic.error = operation->arguments->error;
    vmi_execution_start(&operation->traffic.execution);
}

static int run_on_area(vmi_shm_coll_method *method, struct vmi_shm_coll *area,
                       struct vmi_ch4_arguments *arguments)
{
    method(&(struct vmi_shm_coll_call){area, &arguments->call, input_of(arguments),
                                       &arguments->output.stream, reducer_of(arguments)});
    unstage(arguments);
    close_arguments(arguments);
    int error = vmi_ch4_shm_coll_end_call(area);
    return arguments->error ? arguments->error : error ? error : arguments->reducer.error;
}

static void run_to_end(struct operation *operation)
{
    advance(operation);
    for (MPIDI_VMI_wait_t wait = {{0}}; operation->is_running;) {
        int error = vmi_ch4_wait_step(&wait);
        operation->traffic.error = operation->traffic.error ? operation->traffic.error : error;
    }
}

/* A failure passes from stage to stage, as it would from message to message. */
static void run_in_stages(struct operation *operation, struct vmi_stages *stages,
                          struct vmi_shm_coll *area)
{
    int *error = &operation->traffic.error;
    area->has_failed = *error != MPI_SUCCESS;
    vmi_stages_begin(stages, area, &operation->traffic.execution);
    if (stages->leads) {
        *error = *error ? *error : vmi_ch4_shm_coll_error(area);
        run_to_end(operation);
        area->has_failed = *error != MPI_SUCCESS;
    }
    vmi_stages_end(stages);
    unstage(operation->arguments);
    int in_area = vmi_ch4_shm_coll_end_call(area);
    *error = *error ? *error : in_area ? in_area : operation->arguments->reducer.error;
}

/* NULL if the call is to have no stages here. */
static struct vmi_shm_coll *area_for_stages(const struct operation *operation, MPIR_Comm *comm,
                                            struct vmi_stages *stages)
{
    const struct vmi_ch4_collectives *collectives = vmi_ch4_collectives_of(comm);
    if (!vmi_stages_find(stages, &operation->traffic.execution.plan, collectives->ranks_here))
        return NULL;
    if (!collectives->area)
        vmi_ch4_shm_coll_count_use(comm, &stages->first.call);
    return collectives->area;
}

int vmi_ch4_run_blocking(struct vmi_ch4_arguments *arguments, MPIR_Comm *comm)
{
    struct vmi_ch4_collectives *collectives = vmi_ch4_collectives_of(comm);
    bool may_share = collectives->area || collectives->use_before_area > 0;
    if (may_share && collectives->ranks_here == (uint32_t) comm->local_size) {
        vmi_shm_coll_method *method =
            vmi_shm_coll_method_for(&arguments->call, (uint32_t) comm->local_size);
        if (method && !collectives->area)
            vmi_ch4_shm_coll_count_use(comm, &arguments->call);
        if (method && collectives->area)
            return run_on_area(method, collectives->area, arguments);
    }
    struct operation operation;
    struct vmi_stages stages;
    prepare(&operation, arguments, comm, VMI_CH4_BLOCKING);
    rewind_operation(&operation);
    struct vmi_shm_coll *area = may_share ? area_for_stages(&operation, comm, &stages) : NULL;
    if (area)
        run_in_stages(&operation, &stages, area);
    else
        run_to_end(&operation);
    close_operation(&operation);
    return operation.traffic.error;
}

static struct operation *prepare_lasting(const struct vmi_ch4_arguments *arguments, MPIR_Comm *comm,
                                         enum vmi_ch4_form form)
{
    struct lasting_operation *lasting = spare ? spare : vmi_allocate(sizeof *lasting);
    spare = NULL;
    lasting->arguments = *arguments;
    prepare(&lasting->operation, &lasting->arguments, comm, form);
    if (form == VMI_CH4_PERSISTENT) {
        lasting->kept_round = (struct vmi_round){0};
        lasting->operation.traffic.execution.kept_round = &lasting->kept_round;
    }
    return &lasting->operation;
}

/* MPI forbids changing an input before the wait, but some programs do, since MPICH has by then sent
 * or copied a small one. Whatever the first steps leave unread of it is copied. */
static void start_with_request(struct operation *operation, MPIR_Request *request)
{
    struct vmi_ch4_traffic *traffic = &operation->traffic;
    struct vmi_execution *execution = &traffic->execution;
    operation->request = request;
    rewind_operation(operation);

    struct vmi_plan_source source = vmi_plan_source(&execution->plan);
    const struct vmi_coll_stream **stream =
        source.space == VMI_INPUT ? &execution->input : &execution->output;
    bool is_small = source.largest_block <= vmi_ch4_small_input();
    traffic->fleeting = source.size > 0 ? *stream : NULL;
    traffic->longest_copy = is_small ? source.size : vmi_ch4_small_input();
    advance(operation);
    /* NOLINTNEXTLINE(clang-analyzer-unix.Malloc): it is not let go of until this returns */
    traffic->fleeting = NULL;
    if (source.size > 0 && is_small && vmi_execution_will_read(execution, source.space)) {
        operation->source_copy.base = vmi_allocate(source.size);
        vmi_coll_stream_read(*stream, 0, source.size, operation->source_copy.base);
        *stream = &operation->source_copy;
    }
}

static int start_as(enum vmi_ch4_form form, struct vmi_ch4_arguments *arguments, MPIR_Comm *comm,
                    MPIR_Request **request)
{
    *request = vmi_ch4_request_create(MPIR_REQUEST_KIND__COLL, comm);
    if (!*request) {
        close_arguments(arguments);
        return vmi_ch4_out_of_requests();
    }
    struct operation *operation = prepare_lasting(arguments, comm, form);
    start_with_request(operation, *request);
    let_go(operation);
    return MPI_SUCCESS;
}

int vmi_ch4_run_nonblocking(struct vmi_ch4_arguments *arguments, MPIR_Comm *comm,
                            MPIR_Request **request)
{
    return start_as(VMI_CH4_NONBLOCKING, arguments, comm, request);
}

int vmi_ch4_start_within_blocking(struct vmi_ch4_arguments *arguments, MPIR_Comm *comm,
                                  MPIR_Request **request)
{
    return start_as(VMI_CH4_BLOCKING, arguments, comm, request);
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
    made->u.persist_coll.sched = prepare_lasting(arguments, comm, VMI_CH4_PERSISTENT);
    made->u.persist_coll.real_request = NULL;
    MPIR_cc_set(&made->cc, 0);
    *request = made;
    return MPI_SUCCESS;
}

int vmi_ch4_persistent_start(void *operation, MPIR_Request **request)
{
    int error = vmi_ch4_await_locks();
    if (error)
        return error;
    struct operation *persistent = operation;
    const struct vmi_ch4_traffic *traffic = &persistent->traffic;
    *request = vmi_ch4_request_create(MPIR_REQUEST_KIND__COLL,
                                      traffic->between ? traffic->between : traffic->comm);
    if (!*request)
        return vmi_ch4_out_of_requests();
    vmi_engine_counters(vmi_ch4.engine)->collective_calls++;
    start_with_request(persistent, *request);
    return MPI_SUCCESS;
}

void vmi_ch4_persistent_free(void *operation)
{
    let_go(operation);
}

void vmi_ch4_operations_start(void)
{
    advancer.run = advance_ready;
    vmi_progress_add_hook(vmi_ch4.engine, &advancer);
}

void vmi_ch4_operations_stop(void)
{
    vmi_execution_drop_spares();
    free(spare);
    spare = NULL;
}
