#include "netmod/job/job.h"

#include "netmod/job/client.h"
#include "util/account.h"
#include "util/base.h"
#include "util/job/address_book.h"
#include "util/log.h"
#include "util/memory.h"
#include "util/thread.h"

#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdio_ext.h>
#include <sys/stat.h>
#include <unistd.h>

static struct {
    enum vmi_launcher launcher;
    pmix_proc_t self;
    struct vmi_writer encoded; /* data points into it */
    struct vmi_job_data data;
    struct vmi_job job;
    struct vmi_writer own_address;
    struct vmi_shared_memory address_book;
    char *(*_Atomic describe)(void);
} state;

enum vmi_launcher vmi_job_launcher(void)
{
    return state.launcher;
}

static long number_in_environment(const char *name)
{
    const char *text = getenv(name);
    return text ? strtol(text, NULL, 10) : 0;
}

/* Several copies that each took themselves for the whole job would give wrong results silently. */
static vmi_status refuse_other_launchers(struct vmi_error *error)
{
    long tasks = number_in_environment("SLURM_STEP_NUM_TASKS");
    if (tasks > 1)
        return vmi_fail(error, VMI_UNSUPPORTED,
                        "srun started %ld tasks without PMIx, so they cannot find each other. "
                        "Use \"srun --mpi=pmix\", or mpirun.",
                        tasks);
    if (number_in_environment("PMI_SIZE") > 1 && (getenv("PMI_FD") || getenv("PMI_PORT")))
        return vmi_fail(error, VMI_UNSUPPORTED,
                        "this program was started by another MPI's launcher, which has no PMIx. "
                        "Use the mpirun of MPICH-VMI.");
    return VMI_OK;
}

static pmix_info_t directive_of(const char *key, const void *bytes, size_t size)
{
    pmix_info_t directive = {.value = {PMIX_BYTE_OBJECT, {.bo = {(char *) bytes, size}}}};
    PMIX_LOAD_KEY(directive.key, key);
    return directive;
}

static void ignore_reply(pmix_status_t status, pmix_info_t *results, size_t count, void *context,
                         pmix_release_cbfunc_t release, void *release_context)
{
    (void) status, (void) results, (void) count, (void) context;
    if (release)
        release(release_context);
}

static void send_waits(void)
{
    char *(*describe)(void) = atomic_load(&state.describe);
    char *waits = describe ? describe() : vmi_text_copy("in MPI_Init");
    const char *text = waits ? waits : "";
    pmix_info_t directive = directive_of(VMI_PMIX_WAITS, text, strlen(text) + 1);
    PMIx_Job_control_nb(&state.self, 1, &directive, 1, ignore_reply, NULL);
    free(waits);
}

static void on_event(size_t handler, pmix_status_t code, const pmix_proc_t *source,
                     pmix_info_t *details, size_t detail_count, pmix_info_t *results,
                     size_t result_count, pmix_event_notification_cbfunc_fn_t done, void *context)
{
    (void) handler, (void) source, (void) details, (void) detail_count;
    (void) results, (void) result_count;
    /* With vmieyes gone, nobody else would end a rank that a script started. */
    if (code == PMIX_ERR_LOST_CONNECTION)
        _exit(1);
    send_waits();
    done(PMIX_EVENT_ACTION_COMPLETE, NULL, 0, NULL, NULL, context);
}

static void ignore_registration(pmix_status_t status, size_t handler, void *context)
{
    (void) status, (void) handler, (void) context;
}

pmix_status_t vmi_job_ask_vmieyes(const char *key, const void *bytes, size_t size)
{
    pmix_info_t directive = directive_of(key, bytes, size), *results = NULL;
    size_t count = 0;
    return PMIx_Job_control(&state.self, 1, &directive, 1, &results, &count);
}

static void attach_to_vmieyes(void)
{
    static pmix_status_t codes[] = {VMI_PMIX_DESCRIBE_WAITS, PMIX_ERR_LOST_CONNECTION};
    PMIx_Register_event_handler(codes, 2, NULL, 0, on_event, ignore_registration, NULL);
    /* An MPI program that this rank runs in turn is a job of its own, and not this rank again. */
    unsetenv("PMIX_NAMESPACE");
    unsetenv("PMI_FD");
    state.launcher = VMI_LAUNCHER_VMIEYES;
    vmi_job_ask_vmieyes(VMI_PMIX_HELLO, "", 1);
}

/* A launcher's pipes stand in for the user's terminal, so make stdio treat them like one: a line
 * leaves at once, and a prompt before its answer is read. */
static void buffer_by_lines(void)
{
    struct stat output;
    bool is_unbuffered = __fbufsize(stdout) == 1;
    if (is_unbuffered || fstat(STDOUT_FILENO, &output) != 0 || S_ISREG(output.st_mode))
        return;
    fflush(stdout);
    setvbuf(stdout, NULL, _IOLBF, 0);
    if (__fbufsize(stdin) != 1)
        setvbuf(stdin, NULL, _IOLBF, 0);
}

static vmi_status connect_to_launcher(struct vmi_error *error)
{
    buffer_by_lines();
    /* PMIx's thread inherits the mask, which leaves the application's signals to its own. */
    sigset_t all, previous;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &previous);
    bool has_lent_home = vmi_user_lend_home();
    pmix_status_t status = PMIx_Init(&state.self, NULL, 0);
    if (has_lent_home)
        unsetenv("HOME");
    pthread_sigmask(SIG_SETMASK, &previous, NULL);
    if (status != PMIX_SUCCESS)
        return vmi_pmix_failure(status, "reach the launcher that PMIX_NAMESPACE names", error);
    if (vmi_pmix_fetch(&state.self, PMIX_RANK_WILDCARD, VMI_PMIX_JOB_DATA, true, &state.encoded) ==
        PMIX_SUCCESS) {
        attach_to_vmieyes();
        return VMI_OK;
    }
    state.launcher = VMI_LAUNCHER_FOREIGN;
    return vmi_job_data_foreign(&state.self, &state.encoded, error);
}

static vmi_status stand_alone(struct vmi_error *error)
{
    vmi_status status = refuse_other_launchers(error);
    return status == VMI_OK ? vmi_job_data_alone(&state.encoded, error) : status;
}

vmi_status vmi_job_join(const struct vmi_job **job, struct vmi_error *error)
{
    if (state.self.nspace[0])
        setenv("PMIX_NAMESPACE", state.self.nspace, 1); /* joining again, for a new session */
    vmi_status status = getenv("PMIX_NAMESPACE") ? connect_to_launcher(error) : stand_alone(error);
    if (status == VMI_OK)
        status = vmi_job_data_read(vmi_reader_of(state.encoded.bytes, state.encoded.size),
                                   &state.data, error);
    if (status != VMI_OK)
        return status;
    state.job = (struct vmi_job){state.data.roster,
                                 state.self.nspace,
                                 state.data.universe_size,
                                 0,
                                 state.launcher == VMI_LAUNCHER_FOREIGN,
                                 state.launcher == VMI_LAUNCHER_VMIEYES};
    state.job.roster.rank = state.self.rank;
    if (state.launcher == VMI_LAUNCHER_NONE)
        state.job.name = "alone";
    else
        state.job.application = vmi_pmix_number(&state.self, state.self.rank, PMIX_APPNUM, 0);

    *job = &state.job;
    return VMI_OK;
}

static vmi_status exchange_through_vmieyes(const void *address, size_t size,
                                           struct vmi_error *error)
{
    pmix_info_t directive = directive_of(VMI_PMIX_ADDRESS, address, size), *answer = NULL;
    size_t count = 0;
    struct vmi_shared_name name;
    pmix_status_t status = PMIx_Job_control(&state.self, 1, &directive, 1, &answer, &count);
    if (status != PMIX_SUCCESS || count != 1 || answer->value.data.bo.size != sizeof name)
        return vmi_pmix_failure(status, "exchange addresses with the other ranks", error);
    memcpy(&name, answer->value.data.bo.bytes, sizeof name);
    PMIX_INFO_FREE(answer, count);
    return vmi_shared_memory_attach(&name, &state.address_book, error);
}

vmi_status vmi_job_exchange_addresses(const void *address, size_t size, struct vmi_error *error)
{
    vmi_write_raw(&state.own_address, address, size);
    if (state.launcher == VMI_LAUNCHER_NONE)
        return VMI_OK;
    if (state.launcher == VMI_LAUNCHER_VMIEYES)
        return exchange_through_vmieyes(address, size, error);
    return vmi_pmix_share(VMI_PMIX_ADDRESS, address, size, error);
}

vmi_status vmi_job_fetch_address(uint32_t rank, struct vmi_writer *address, struct vmi_error *error)
{
    if (rank == state.self.rank) {
        vmi_write_raw(address, state.own_address.bytes, state.own_address.size);
        return VMI_OK;
    }
    if (state.address_book.base) {
        struct vmi_reader found = vmi_address_book_find(&state.address_book, rank);
        vmi_write_raw(address, found.bytes, found.size);
        return found.failed ? vmi_fail(error, VMI_NOT_FOUND, "rank %u gave no address", rank)
                            : VMI_OK;
    }
    pmix_status_t status = vmi_pmix_fetch(&state.self, rank, VMI_PMIX_ADDRESS, false, address);
    return status == PMIX_SUCCESS
               ? VMI_OK
               : vmi_pmix_failure(status, "get the address of another rank", error);
}

struct fence {
    void (*done)(void *context);
    void *context;
};

static void on_fence(pmix_status_t status, void *context)
{
    struct fence fence = *(struct fence *) context;
    free(context);
    /* The launcher is ending the job, and the rank has nothing left to wait for. */
    if (status != PMIX_SUCCESS)
        vmi_log(VMI_LOG_ERROR, "a barrier of the job failed: %s", PMIx_Error_string(status));
    fence.done(fence.context);
}

vmi_status vmi_job_fence(void (*done)(void *context), void *context, struct vmi_error *error)
{
    if (state.launcher == VMI_LAUNCHER_NONE) {
        done(context);
        return VMI_OK;
    }
    struct fence *fence = vmi_duplicate(&(struct fence){done, context}, sizeof *fence);
    pmix_status_t status = PMIx_Fence_nb(NULL, 0, vmi_pmix_fence_settings, 1, on_fence, fence);
    if (status == PMIX_OPERATION_SUCCEEDED) {
        on_fence(PMIX_SUCCESS, fence);
    } else if (status != PMIX_SUCCESS) {
        free(fence);
        return vmi_pmix_failure(status, "wait for the other ranks", error);
    }
    return VMI_OK;
}

static void tell_vmieyes(const char *key, const void *bytes, size_t size)
{
    if (state.launcher != VMI_LAUNCHER_VMIEYES)
        return;
    /* No need to wait: a request that does wait follows it on the same connection. */
    pmix_info_t directive = directive_of(key, bytes, size);
    PMIx_Job_control_nb(&state.self, 1, &directive, 1, ignore_reply, NULL);
}

void vmi_job_offer_meter(const struct vmi_meter *meter)
{
    if (meter->is_shared)
        tell_vmieyes(VMI_PMIX_METER, &meter->name, sizeof meter->name);
}

void vmi_job_report(const struct vmi_meter *meter)
{
    struct vmi_writer report = {0};
    if (vmi_meter_write_report(&meter->memory, true, &report))
        tell_vmieyes(VMI_PMIX_REPORT, report.bytes, report.size);
    vmi_writer_free(&report);
}

void vmi_job_on_describe(char *(*describe)(void) )
{
    atomic_store(&state.describe, describe);
}

const char *vmi_job_parent_port(void)
{
    const char *port = state.data.parent_port;
    return port && *port ? port : NULL;
}

static void *flush_files(void *unused VMI_UNUSED)
{
    fflush(NULL);
    return NULL;
}

/* A thread that waits to read a stream holds its lock, for which fflush(NULL) would wait. */
static void flush_before_abort(void)
{
    enum { FLUSH_SECONDS = 2 };
    __fsetlocking(stdin, FSETLOCKING_BYCALLER);
    vmi_thread_run_within(FLUSH_SECONDS, flush_files, NULL, NULL);
}

void vmi_job_abort(int exit_code, const char *reason)
{
    flush_before_abort();
    if (state.launcher != VMI_LAUNCHER_VMIEYES)
        vmi_log(VMI_LOG_ALWAYS, "%s", reason);
    if (state.launcher != VMI_LAUNCHER_NONE)
        PMIx_Abort(exit_code, reason, NULL, 0);
    _exit(vmi_exit_code_of_abort(exit_code));
}

void vmi_job_leave(void)
{
    /* PMIx_Finalize waits only 2 s for a busy server, which would then think that we skipped it. */
    if (state.launcher == VMI_LAUNCHER_VMIEYES)
        vmi_job_ask_vmieyes(VMI_PMIX_GOODBYE, "", 1);
    if (state.launcher != VMI_LAUNCHER_NONE)
        PMIx_Finalize(NULL, 0);
    state.launcher = VMI_LAUNCHER_NONE;
    vmi_own_mpiruns_await_at_exit();
    vmi_writer_free(&state.own_address);
    if (state.address_book.base)
        vmi_shared_memory_close(&state.address_book);
    state.job = (struct vmi_job){0};
    vmi_job_data_free(&state.data);
    vmi_writer_free(&state.encoded);
}
