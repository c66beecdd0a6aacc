/* The CRM's side of a module's process: starts it, limits its time, and checks its answer. */
#include "grid/allocator/module.h"
#include "util/base.h"
#include "util/clock.h"
#include "util/descriptors.h"
#include "util/memory.h"

#include <errno.h>
#include <event2/event.h>
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

enum { USUAL_SECONDS = 30, ANSWER_DESCRIPTOR = 3 };

struct vmi_allocator_run {
    char *name;
    pid_t process; /* 0 once reaped */
    int pipe;
    struct event *readable, *deadline;
    uint64_t time_limit;
    uint32_t size, root_size; /* 0 when the module is only asked its name */
    struct vmi_writer received;
    vmi_allocator_done *done;
    void *context;
};

/* The child must not keep the CRM's sockets open, or run its signal handlers. */
static void leave_the_parent(int output)
{
    setpgid(0, 0);
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    for (int number = 1; number < NSIG; number++)
        signal(number, number == SIGPIPE || number == SIGTTOU ? SIG_IGN : SIG_DFL);
    if (dup2(output, ANSWER_DESCRIPTOR) < 0)
        _exit(1);
    vmi_descriptors_close_from(ANSWER_DESCRIPTOR + 1);
}

static _Noreturn void run_child(const struct vmi_allocator_module *module,
                                const struct vmi_allocator_request *request, int output)
{
    leave_the_parent(output);
    struct vmi_writer answer = {0}, framed = {0};
    vmi_allocator_answer(module, request, &answer);
    vmi_write_blob(&framed, answer.bytes, answer.size);
    fflush(NULL);
    FILE *stream = fdopen(ANSWER_DESCRIPTOR, "w");
    bool written = stream && fwrite(framed.bytes, framed.size, 1, stream) == 1;
    _exit(written && fclose(stream) == 0 ? 0 : 1);
}

/* Returns the status of waitpid. */
static int reap(struct vmi_allocator_run *run)
{
    int status = 0;
    if (run->process > 0) {
        kill(-run->process, SIGKILL);
        kill(run->process, SIGKILL);
        while (waitpid(run->process, &status, 0) < 0 && errno == EINTR)
            continue;
    }
    run->process = 0;
    return status;
}

void vmi_allocator_cancel(struct vmi_allocator_run *run)
{
    reap(run);
    if (run->readable)
        event_free(run->readable);
    if (run->deadline)
        event_free(run->deadline);
    close(run->pipe);
    vmi_writer_free(&run->received);
    free(run->name);
    free(run);
}

static void conclude(struct vmi_allocator_run *run, const uint32_t *ranks, const char *text)
{
    struct vmi_error message = {""};
    if (!ranks)
        vmi_error_set(&message, "allocator \"%s\" failed: %s", run->name, text);
    else if (run->size == 0)
        vmi_error_set(&message, "%s", text);
    else if (*text)
        vmi_error_set(&message, "allocator \"%s\": %s", run->name, text);
    vmi_allocator_done *done = run->done;
    void *context = run->context;
    vmi_allocator_cancel(run);
    done(context, ranks, message.text);
}

static vmi_status check_permutation(const uint32_t *ranks, uint32_t size, struct vmi_error *error)
{
    bool *given = vmi_allocate_zeroed(size, sizeof *given);
    vmi_status status = VMI_OK;
    for (uint32_t slot = 0; slot < size && status == VMI_OK; slot++)
        if (ranks[slot] >= size)
            status = vmi_fail(error, VMI_INVALID,
                              "its answer is not a permutation: slot %u has rank %d, of 0 to %u",
                              slot, (int) ranks[slot], size - 1);
        else if (given[ranks[slot]])
            status = vmi_fail(error, VMI_INVALID,
                              "its answer is not a permutation: rank %u comes twice", ranks[slot]);
        else
            given[ranks[slot]] = true;
    free(given);
    return status;
}

static void take_answer(struct vmi_allocator_run *run, struct vmi_reader answer)
{
    bool succeeded = vmi_read_u8(&answer);
    struct vmi_error message;
    vmi_error_set(&message, "%s", vmi_read_text(&answer));
    uint32_t *ranks = vmi_allocate_zeroed(run->size, sizeof *ranks);
    for (uint32_t slot = 0; succeeded && slot < run->size; slot++)
        ranks[slot] = vmi_read_u32(&answer);
    if (answer.failed)
        vmi_error_set(&message, "its answer is malformed");
    succeeded =
        succeeded && !answer.failed && check_permutation(ranks, run->size, &message) == VMI_OK;
    for (uint32_t slot = run->root_size; succeeded && slot < run->size; slot++)
        if (ranks[slot] == 0) {
            ranks[slot] = ranks[0];
            ranks[0] = 0;
        }
    conclude(run, succeeded ? ranks : NULL, message.text);
    free(ranks);
}

static void explain_silence(struct vmi_allocator_run *run)
{
    int status = reap(run);
    struct vmi_error cause;
    if (WIFSIGNALED(status))
        vmi_error_set(&cause, "it died of signal %d (%s)", WTERMSIG(status),
                      strsignal(WTERMSIG(status)));
    else
        vmi_error_set(&cause, "it exited with %d, without an answer", WEXITSTATUS(status));
    conclude(run, NULL, cause.text);
}

static void on_readable(evutil_socket_t descriptor, short what VMI_UNUSED, void *context)
{
    struct vmi_allocator_run *run = context;
    char bytes[16384];
    ssize_t count = read(descriptor, bytes, sizeof bytes);
    if (count < 0 && errno == EINTR)
        return;
    if (count <= 0) {
        explain_silence(run);
        return;
    }
    vmi_write_raw(&run->received, bytes, (size_t) count);
    struct vmi_reader received = vmi_reader_of(run->received.bytes, run->received.size);
    struct vmi_reader answer = vmi_read_blob(&received);
    if (!received.failed)
        take_answer(run, answer);
    else if (run->received.size > run->size * sizeof(uint32_t) + sizeof bytes)
        conclude(run, NULL, "its answer is malformed");
}

static void on_deadline(evutil_socket_t descriptor VMI_UNUSED, short what VMI_UNUSED, void *context)
{
    struct vmi_allocator_run *run = context;
    struct vmi_error cause;
    vmi_error_set(&cause, "it gave no answer in %g s", (double) run->time_limit / VMI_SECOND);
    conclude(run, NULL, cause.text);
}

static void count_slots(const struct vmi_allocator_request *request, struct vmi_allocator_run *run)
{
    for (uint32_t i = 0; i < request->subjob_count; i++) {
        for (uint32_t host = 0; host < request->subjobs[i].host_count; host++)
            run->size += request->subjobs[i].host_sizes[host];
        if (i == 0)
            run->root_size = run->size;
    }
}

static bool watch(struct vmi_allocator_run *run, struct event_base *events)
{
    const struct timeval limit = {(time_t) (run->time_limit / VMI_SECOND),
                                  (suseconds_t) (run->time_limit % VMI_SECOND / VMI_MICROSECOND)};
    run->readable = event_new(events, run->pipe, EV_READ | EV_PERSIST, on_readable, run);
    run->deadline = evtimer_new(events, on_deadline, run);
    return run->readable && run->deadline && event_add(run->readable, NULL) == 0 &&
           event_add(run->deadline, &limit) == 0;
}

vmi_status vmi_allocator_spawn(const struct vmi_allocator_module *module,
                               const struct vmi_allocator_request *request,
                               struct event_base *events, vmi_allocator_done *done, void *context,
                               struct vmi_allocator_run **run, struct vmi_error *error)
{
    int ends[2];
    if (pipe2(ends, O_CLOEXEC) != 0)
        return vmi_fail(error, VMI_FAILED, "cannot start the allocator: %s", strerror(errno));
    struct vmi_allocator_run *started = vmi_allocate(sizeof *started);
    *started = (struct vmi_allocator_run){
        .name = vmi_text_copy(module->arguments.items[0]),
        .pipe = ends[0],
        .time_limit =
            request && request->time_limit ? request->time_limit : USUAL_SECONDS * VMI_SECOND,
        .done = done,
        .context = context,
    };
    if (request)
        count_slots(request, started);
    fflush(NULL);
    started->process = fork();
    if (started->process == 0)
        run_child(module, request, ends[1]);
    vmi_status status = VMI_OK;
    if (started->process < 0 || !watch(started, events)) {
        status = vmi_fail(error, VMI_FAILED, "cannot start the allocator: %s", strerror(errno));
        vmi_allocator_cancel(started);
    } else {
        *run = started;
    }
    close(ends[1]);
    return status;
}
