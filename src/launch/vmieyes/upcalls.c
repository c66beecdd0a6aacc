#include "launch/vmieyes/upcalls.h"

#include "launch/vmieyes/daemon.h"
#include "util/job/address_book.h"
#include "util/job/job_data.h"
#include "util/log.h"
#include "util/memory.h"

#include <errno.h>
#include <pthread.h>
#include <sys/eventfd.h>

struct upcall {
    struct vmi_list node;
    enum vmi_control_message type; /* what mpirun is to be sent */
    pmix_proc_t caller;
    struct vmi_writer body; /* the message, after its job, rank or request number */
    uint32_t number;        /* of the job in a fence; else of the request */
    bool by_other_client;   /* a fence that our libmpi did not ask for */
    pmix_key_t key;         /* of a lookup */
    union {
        pmix_op_cbfunc_t plain;
        pmix_modex_cbfunc_t fence;
        pmix_lookup_cbfunc_t lookup;
        pmix_info_cbfunc_t control;
    } done;
    void *context;
};

static pthread_mutex_t queue_lock = PTHREAD_MUTEX_INITIALIZER;
static struct vmi_list queue = {&queue, &queue};
static int doorbell;
/* The loop's own: those that wait for mpirun's answer, oldest first. */
static struct vmi_list unanswered = {&unanswered, &unanswered};

/* On PMIx's thread. */

static struct upcall *upcall_of(enum vmi_control_message type, const pmix_proc_t *caller,
                                void *context)
{
    struct upcall call = {.type = type, .caller = *caller, .context = context};
    return vmi_duplicate(&call, sizeof call);
}

static pmix_status_t post(struct upcall *call)
{
    pthread_mutex_lock(&queue_lock);
    vmi_list_append(&queue, &call->node);
    pthread_mutex_unlock(&queue_lock);
    eventfd_write(doorbell, 1);
    return PMIX_SUCCESS;
}

static const pmix_value_t *find_value(const pmix_info_t *infos, size_t count, const char *key,
                                      pmix_data_type_t type)
{
    for (size_t i = 0; i < count; i++)
        if (PMIX_CHECK_KEY(&infos[i], key) && infos[i].value.type == type)
            return &infos[i].value;
    return NULL;
}

static const char *find_text(const pmix_info_t *infos, size_t count, const char *key)
{
    const pmix_value_t *value = find_value(infos, count, key, PMIX_STRING);
    return value && value->data.string ? value->data.string : "";
}

static struct rank *clients; /* every rank that has connected */

static pmix_status_t on_connected(const pmix_proc_t *caller, void *object,
                                  VMI_UNUSED pmix_op_cbfunc_t done, VMI_UNUSED void *context)
{
    struct rank *rank = object;
    if (!rank)
        return PMIX_OPERATION_SUCCEEDED;
    if (atomic_fetch_add(&rank->joins, 1) == 0) {
        rank->next_client = clients;
        clients = rank;
    }
    post(upcall_of(VMI_CONTROL_JOINED, caller, NULL));
    return PMIX_OPERATION_SUCCEEDED;
}

static struct rank *client_of(const pmix_proc_t *caller)
{
    struct rank *rank = clients;
    while (rank && (rank->number != caller->rank || strcmp(rank->job->name, caller->nspace) != 0))
        rank = rank->next_client;
    return rank;
}

/* Our own client says goodbye and then finalizes, which is one leave. */
static void count_leave(const pmix_proc_t *caller)
{
    struct rank *rank = client_of(caller);
    if (rank)
        atomic_store(&rank->leaves, atomic_load(&rank->joins));
}

/* PMIx 5 breaks a fence when any connection of its job closes. So ranks that start MPI a second
 * time go on only once all on this host have left the first behind. */
static void answer_hello(const pmix_proc_t *caller, pmix_info_cbfunc_t done, void *context)
{
    struct rank *rank = client_of(caller);
    if (!rank || atomic_load(&rank->joins) == 1) {
        done(PMIX_SUCCESS, NULL, 0, context, NULL, NULL);
        return;
    }
    free(rank->hello);
    rank->hello = upcall_of(VMI_CONTROL_JOINED, caller, context);
    rank->hello->done.control = done;
    struct rank *first = rank->job->ranks, *end = first + rank->job->rank_count;
    for (const struct rank *other = first; other < end; other++)
        if (!other->hello)
            return;
    for (rank = first; rank < end; rank++) {
        rank->hello->done.control(PMIX_SUCCESS, NULL, 0, rank->hello->context, NULL, NULL);
        free(rank->hello);
        rank->hello = NULL;
    }
}

static pmix_status_t on_finalized(const pmix_proc_t *caller, VMI_UNUSED void *rank,
                                  VMI_UNUSED pmix_op_cbfunc_t done, VMI_UNUSED void *context)
{
    count_leave(caller);
    return PMIX_OPERATION_SUCCEEDED;
}

static pmix_status_t on_abort(const pmix_proc_t *caller, VMI_UNUSED void *rank, int exit_code,
                              const char *reason, VMI_UNUSED pmix_proc_t *victims,
                              VMI_UNUSED size_t victim_count, pmix_op_cbfunc_t done, void *context)
{
    struct upcall *call = upcall_of(VMI_CONTROL_ABORTED, caller, context);
    call->done.plain = done;
    vmi_write_u32(&call->body, (uint32_t) exit_code);
    vmi_write_text(&call->body, reason ? reason : "");
    return post(call);
}

static pmix_status_t on_fence(const pmix_proc_t *members, size_t member_count,
                              const pmix_info_t *infos, size_t info_count, char *data, size_t size,
                              pmix_modex_cbfunc_t done, void *context)
{
    if (member_count != 1 || members->rank != PMIX_RANK_WILDCARD)
        return PMIX_ERR_NOT_SUPPORTED;
    struct upcall *call = upcall_of(VMI_CONTROL_FENCE, members, context);
    call->done.fence = done;
    call->by_other_client = !find_value(infos, info_count, VMI_PMIX_OWN_CLIENT, PMIX_BOOL);
    vmi_write_raw(&call->body, data, size);
    return post(call);
}

static pmix_status_t on_control(const pmix_proc_t *caller, VMI_UNUSED const pmix_proc_t *targets,
                                VMI_UNUSED size_t target_count, const pmix_info_t *directives,
                                size_t count, pmix_info_cbfunc_t done, void *context)
{
    if (find_value(directives, count, VMI_PMIX_HELLO, PMIX_BYTE_OBJECT)) {
        answer_hello(caller, done, context);
        return PMIX_SUCCESS;
    }
    if (find_value(directives, count, VMI_PMIX_GOODBYE, PMIX_BYTE_OBJECT)) {
        count_leave(caller);
        done(PMIX_SUCCESS, NULL, 0, context, NULL, NULL);
        return PMIX_SUCCESS;
    }
    const pmix_value_t *spawn = find_value(directives, count, VMI_PMIX_SPAWN, PMIX_BYTE_OBJECT);
    const pmix_value_t *address = find_value(directives, count, VMI_PMIX_ADDRESS, PMIX_BYTE_OBJECT);
    if (spawn || address) {
        struct upcall *call =
            upcall_of(spawn ? VMI_CONTROL_SPAWN : VMI_CONTROL_ADDRESS, caller, context);
        const pmix_byte_object_t *bytes = &(spawn ? spawn : address)->data.bo;
        call->done.control = done;
        vmi_write_raw(&call->body, bytes->bytes, bytes->size);
        return post(call);
    }
    static const struct {
        const char *key;
        enum vmi_control_message type;
    } notices[] = {{VMI_PMIX_METER, VMI_CONTROL_METER},
                   {VMI_PMIX_REPORT, VMI_CONTROL_REPORT},
                   {VMI_PMIX_WAITS, VMI_CONTROL_WAITS}};
    for (size_t i = 0; i < VMI_COUNT_OF(notices); i++) {
        const pmix_value_t *value = find_value(directives, count, notices[i].key, PMIX_BYTE_OBJECT);
        if (!value)
            continue;
        struct upcall *call = upcall_of(notices[i].type, caller, NULL);
        if (call->type == VMI_CONTROL_WAITS)
            vmi_write_blob(&call->body, value->data.bo.bytes, value->data.bo.size);
        else
            vmi_write_raw(&call->body, value->data.bo.bytes, value->data.bo.size);
        post(call);
        done(PMIX_SUCCESS, NULL, 0, context, NULL, NULL);
        return PMIX_SUCCESS;
    }
    return PMIX_ERR_NOT_SUPPORTED;
}

static pmix_status_t on_publish(const pmix_proc_t *caller, const pmix_info_t *infos, size_t count,
                                pmix_op_cbfunc_t done, void *context)
{
    if (count == 0 || infos->value.type != PMIX_STRING)
        return PMIX_ERR_NOT_SUPPORTED;
    struct upcall *call = upcall_of(VMI_CONTROL_PUBLISH, caller, context);
    call->done.plain = done;
    vmi_write_text(&call->body, infos->key);
    vmi_write_text(&call->body, find_text(infos, 1, infos->key));
    return post(call);
}

static bool is_one_key(char *const *keys)
{
    return keys && keys[0] && !keys[1];
}

static pmix_status_t on_lookup(const pmix_proc_t *caller, char **keys,
                               VMI_UNUSED const pmix_info_t *infos, VMI_UNUSED size_t count,
                               pmix_lookup_cbfunc_t done, void *context)
{
    if (!is_one_key(keys))
        return PMIX_ERR_NOT_SUPPORTED;
    struct upcall *call = upcall_of(VMI_CONTROL_LOOKUP, caller, context);
    call->done.lookup = done;
    PMIX_LOAD_KEY(call->key, keys[0]);
    vmi_write_text(&call->body, keys[0]);
    return post(call);
}

static pmix_status_t on_unpublish(const pmix_proc_t *caller, char **keys,
                                  VMI_UNUSED const pmix_info_t *infos, VMI_UNUSED size_t count,
                                  pmix_op_cbfunc_t done, void *context)
{
    if (!is_one_key(keys))
        return PMIX_ERR_NOT_SUPPORTED;
    struct upcall *call = upcall_of(VMI_CONTROL_UNPUBLISH, caller, context);
    call->done.plain = done;
    vmi_write_text(&call->body, keys[0]);
    return post(call);
}

void upcalls_on_lost_client(VMI_UNUSED size_t handler, VMI_UNUSED pmix_status_t code,
                            const pmix_proc_t *source, pmix_info_t *details, size_t detail_count,
                            VMI_UNUSED pmix_info_t *results, VMI_UNUSED size_t result_count,
                            pmix_event_notification_cbfunc_fn_t done, void *context)
{
    /* PMIx gathers the losses of about a second into one event. */
    post(upcall_of(VMI_CONTROL_FAULT, source, NULL));
    for (size_t i = 0; i < detail_count; i++)
        if (find_value(&details[i], 1, PMIX_PROCID, PMIX_PROC))
            post(upcall_of(VMI_CONTROL_FAULT, details[i].value.data.proc, NULL));
    done(PMIX_EVENT_ACTION_COMPLETE, NULL, 0, NULL, NULL, context);
}

static void on_deregistered(VMI_UNUSED pmix_status_t status, void *job)
{
    for (struct rank **place = &clients; *place;)
        if ((*place)->job == job)
            *place = (*place)->next_client;
        else
            place = &(*place)->next_client;
    job_free(job);
}

/* On the event loop. */

void upcalls_forget(struct job *job)
{
    pmix_nspace_t name;
    PMIX_LOAD_NSPACE(name, job->name);
    PMIx_server_deregister_nspace(name, on_deregistered, job);
}

static void send_body(struct upcall *call, struct vmi_writer head)
{
    vmi_write_raw(&head, call->body.bytes, call->body.size);
    vmi_channel_send_writer(host->channel, call->type, &head);
}

static void await_answer(struct upcall *call, uint32_t number)
{
    call->number = number;
    vmi_control_send(host->channel, call->type, number, call->body.bytes, call->body.size);
    vmi_writer_free(&call->body);
    vmi_list_append(&unanswered, &call->node);
}

static void tell_about_rank(struct upcall *call, struct rank *rank)
{
    if (call->type == VMI_CONTROL_ABORTED || call->type == VMI_CONTROL_FAULT) {
        /* If another rank's death caused this, mpirun must hear of that first. */
        ranks_reap();
        streams_drain(rank);
    }
    rank->has_reported |= call->type == VMI_CONTROL_REPORT;
    if (call->type == VMI_CONTROL_METER)
        meters_attach(rank, vmi_reader_of(call->body.bytes, call->body.size));
    else if (call->type != VMI_CONTROL_FAULT)
        send_body(call, rank_message(rank));
    else if (rank->process && !rank->job->launch.debugger.count &&
             atomic_load(&rank->joins) > atomic_load(&rank->leaves))
        rank_fault(rank, 1, "ran an MPI program that ended without calling MPI_Finalize");
}

/* To mpirun, it is a fence like any other. */
static void take_address(struct upcall *call, struct rank *rank)
{
    const struct job *job = rank->job;
    const struct rank *end = job->ranks + job->rank_count;
    if (rank->address) {
        rank_fault(rank, 1, "ran two MPI programs at once");
        return;
    }
    rank->address = call;
    for (const struct rank *other = job->ranks; other < end; other++)
        if (!other->address)
            return;
    struct vmi_writer entries = {0};
    for (const struct rank *each = job->ranks; each < end; each++)
        vmi_address_book_add(&entries, each->number, each->address->body.bytes,
                             each->address->body.size);
    vmi_control_send(host->channel, VMI_CONTROL_FENCE, job->number, entries.bytes, entries.size);
    vmi_writer_free(&entries);
}

static void answer_address(struct upcall *call, const struct vmi_shared_name *book)
{
    struct answer {
        pmix_info_t info;
        struct vmi_shared_name book;
    } *answer = vmi_duplicate(&(struct answer){{.key = VMI_PMIX_ADDRESS}, *book}, sizeof *answer);
    answer->info.value =
        (pmix_value_t){PMIX_BYTE_OBJECT, {.bo = {(char *) &answer->book, sizeof *book}}};
    call->done.control(PMIX_SUCCESS, &answer->info, 1, call->context, free, answer);
    vmi_writer_free(&call->body);
    free(call);
}

static void give_address_book(struct job *job, struct vmi_reader entries)
{
    struct vmi_shared_name name;
    struct vmi_error error;
    if (job->address_book.base)
        vmi_shared_memory_close(&job->address_book);
    if (vmi_address_book_create(entries, job->size, &job->address_book, &name, &error) != VMI_OK) {
        host_fault(1, error.text);
        return;
    }
    for (struct rank *rank = job->ranks; rank < job->ranks + job->rank_count; rank++) {
        if (rank->address)
            answer_address(rank->address, &name);
        rank->address = NULL;
    }
}

static void serve(struct upcall *call)
{
    static uint32_t requests;
    struct job *job = newest_job();
    while (job && !(job->name && strcmp(job->name, call->caller.nspace) == 0))
        job = job->next;
    struct rank *rank = job_rank(job, call->caller.rank);
    if (job && call->type == VMI_CONTROL_FENCE) {
        if (call->by_other_client)
            other_mpi_check(job->ranks);
        await_answer(call, job->number);
    } else if (rank && call->type == VMI_CONTROL_ADDRESS) {
        take_address(call, rank);
    } else if (call->type >= VMI_CONTROL_SPAWN && call->type <= VMI_CONTROL_UNPUBLISH) {
        await_answer(call, requests++);
    } else {
        if (rank)
            tell_about_rank(call, rank);
        if (call->type == VMI_CONTROL_ABORTED)
            call->done.plain(PMIX_SUCCESS, call->context);
        vmi_writer_free(&call->body);
        free(call);
    }
}

void upcalls_serve(void)
{
    for (;;) {
        pthread_mutex_lock(&queue_lock);
        struct vmi_list *node = queue.next;
        if (node != &queue)
            vmi_list_remove(node);
        pthread_mutex_unlock(&queue_lock);
        if (node == &queue)
            return;
        serve(VMI_CONTAINER_OF(node, struct upcall, node));
    }
}

static void on_doorbell(VMI_UNUSED int descriptor, VMI_UNUSED short events,
                        VMI_UNUSED void *context)
{
    eventfd_read(doorbell, &(eventfd_t){0});
    upcalls_serve();
}

static struct upcall *take_answered(struct vmi_reader *message, bool fence)
{
    uint32_t number = vmi_read_u32(message);
    vmi_list_for_each (node, &unanswered) {
        struct upcall *call = VMI_CONTAINER_OF(node, struct upcall, node);
        if (call->number == number && (call->type == VMI_CONTROL_FENCE) == fence) {
            vmi_list_remove(node);
            return call;
        }
    }
    message->failed = true;
    return NULL;
}

void upcalls_fence_done(struct vmi_reader *message)
{
    struct vmi_reader entries = *message;
    struct job *job = job_numbered(vmi_read_u32(&entries));
    if (job && job->rank_count > 0 && job->ranks->address) {
        give_address_book(job, entries);
        return;
    }
    struct upcall *call = take_answered(message, true);
    if (!call)
        return;
    char *data = message->size ? vmi_duplicate(message->bytes, message->size) : NULL;
    call->done.fence(PMIX_SUCCESS, data, message->size, call->context, data ? free : NULL, data);
    free(call);
}

static pmix_status_t pmix_status_of(vmi_status status)
{
    switch (status) {
    case VMI_OK:
        return PMIX_SUCCESS;
    case VMI_REFUSED:
        return PMIX_ERR_DUPLICATE_KEY;
    case VMI_NOT_FOUND:
        return PMIX_ERR_NOT_FOUND;
    default:
        return PMIX_ERR_JOB_FAILED_TO_LAUNCH;
    }
}

void upcalls_reply(struct vmi_reader *message)
{
    struct upcall *call = take_answered(message, false);
    if (!call)
        return;
    pmix_status_t status = pmix_status_of(vmi_read_u32(message));
    char *text = (char *) vmi_read_text(message);
    if (call->type == VMI_CONTROL_LOOKUP) {
        pmix_pdata_t entry = {.proc = call->caller, .value = {PMIX_STRING, {.string = text}}};
        PMIX_LOAD_KEY(entry.key, call->key);
        call->done.lookup(status, &entry, status == PMIX_SUCCESS, call->context);
    } else if (call->type == VMI_CONTROL_SPAWN) {
        call->done.control(status, NULL, 0, call->context, NULL, NULL);
    } else {
        call->done.plain(status, call->context);
    }
    free(call);
}

pmix_server_module_t *upcalls_start(void)
{
    static pmix_server_module_t module = {
        .client_connected = on_connected,
        .client_finalized = on_finalized,
        .abort = on_abort,
        .fence_nb = on_fence,
        .job_control = on_control,
        .publish = on_publish,
        .lookup = on_lookup,
        .unpublish = on_unpublish,
    };
    doorbell = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
    if (doorbell < 0)
        vmi_fatal("cannot make an event descriptor: %s", vmi_cause_of(errno).text);
    vmi_on_readable(host->base, doorbell, on_doorbell, NULL);
    return &module;
}
