#include "launch/vmieyes/daemon.h"

#include "util/log.h"
#include "util/options.h"
#include "util/signal_name.h"

#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/prctl.h>
#include <unistd.h>

static struct host own;
const struct host *const host = &own;

static const struct vmi_command command = {
    .name = "vmieyes",
    .usage = "",
    .summary = "Starts and watches the ranks of one host. mpirun runs it on each host of a job, "
               "and talks to it through its standard input and output.",
};

static _Noreturn void leave(void)
{
    ranks_kill_all();
    /* PMIx keeps no files here, so there is no need to wait for its threads. */
    _exit(0);
}

static void report_finished(void)
{
    ranks_kill_all();
    vmi_channel_send(own.channel, VMI_CONTROL_FINISHED, NULL, 0);
}

static void on_message(VMI_UNUSED void *context, uint16_t type, struct vmi_reader *body)
{
    switch (type) {
    case VMI_CONTROL_SURVEY:
        processors_survey(body);
        break;
    case VMI_CONTROL_PREPARE:
        jobs_prepare(body);
        break;
    case VMI_CONTROL_START:
        jobs_start(body);
        break;
    case VMI_CONTROL_ADDRESSES:
        trunks_open(body);
        break;
    case VMI_CONTROL_FENCE_DONE:
        upcalls_fence_done(body);
        break;
    case VMI_CONTROL_INPUT:
        streams_give_input(body);
        break;
    case VMI_CONTROL_OUTPUT_TAKEN:
        streams_grant(vmi_read_u32(body));
        break;
    case VMI_CONTROL_CLOSE_STREAM:
        streams_close(vmi_read_u32(body));
        break;
    case VMI_CONTROL_SIGNAL:
        ranks_signal((int) vmi_read_u32(body));
        break;
    case VMI_CONTROL_INTERRUPT:
        rank_interrupt(job_rank(job_numbered(0), vmi_read_u32(body)));
        break;
    case VMI_CONTROL_DESCRIBE:
        server_ask_for_waits();
        break;
    case VMI_CONTROL_TAKE_PULSE:
        meters_send_pulse();
        break;
    case VMI_CONTROL_REPLY:
        upcalls_reply(body);
        break;
    case VMI_CONTROL_FORGET:
        jobs_forget(body);
        break;
    case VMI_CONTROL_STOP:
        ranks_stop();
        break;
    case VMI_CONTROL_FINISH:
        upcalls_serve();
        streams_finish(report_finished);
        break;
    default:
        body->failed = true;
    }
    if (body->failed)
        vmi_fatal("message %u from mpirun is damaged", type);
}

static void on_closed(VMI_UNUSED void *context, vmi_status status, const char *reason)
{
    if (status == VMI_INVALID)
        vmi_fatal("cannot talk to mpirun: %s", reason);
    leave();
}

static void on_fatal(const char *message)
{
    ranks_kill_all();
    vmi_log(VMI_LOG_ALWAYS, "%s", message);
}

static void on_child(VMI_UNUSED int signal_number, VMI_UNUSED short events,
                     VMI_UNUSED void *context)
{
    ranks_reap();
}

/* From a batch system, or a host that is shutting down. */
static void on_termination(int signal_number, VMI_UNUSED short events, VMI_UNUSED void *context)
{
    char reason[64];
    snprintf(reason, sizeof reason, "vmieyes got SIG%s", vmi_signal_name(signal_number));
    host_fault(VMI_EXIT_SIGNAL_BASE + signal_number, reason);
    ranks_stop();
}

static void on_heartbeat(VMI_UNUSED int descriptor, VMI_UNUSED short events,
                         VMI_UNUSED void *context)
{
    if (vmi_channel_backlog(own.channel) == 0)
        vmi_channel_send(own.channel, VMI_CONTROL_HEARTBEAT, NULL, 0);
}

/* Has the kernel continue us, should we be stopped, when mpirun speaks or is gone. Only we can end
 * our ranks. */
static void continue_on_input(int input)
{
    fcntl(input, F_SETSIG, SIGCONT);
    fcntl(input, F_SETOWN, getpid());
    fcntl(input, F_SETFL, fcntl(input, F_GETFL) | O_ASYNC);
}

/* Moves the channel off the standard descriptors, where a library's printf would damage it. */
static void open_channel(void)
{
    int input = fcntl(STDIN_FILENO, F_DUPFD_CLOEXEC, 0);
    int output = fcntl(STDOUT_FILENO, F_DUPFD_CLOEXEC, 0);
    if (input < 0 || output < 0 || !freopen("/dev/null", "r", stdin) ||
        dup2(STDERR_FILENO, STDOUT_FILENO) < 0)
        vmi_fatal("cannot take over the standard input and output");
    continue_on_input(input);
    const struct vmi_channel_handlers handlers = {.message = on_message, .closed = on_closed};
    own.channel = vmi_channel_open(own.base, input, output, &vmi_control_protocol, &handlers);
}

int main(int argc, char **argv)
{
    int index = 1;
    struct vmi_option_match match;
    if (vmi_options_next(&command, argc, argv, &index, &match) || index < argc ||
        isatty(STDIN_FILENO))
        vmi_usage_error(&command, "mpirun starts this program; run mpirun instead");
    vmi_log_start(command.name, 0);
    vmi_log_on_fatal(on_fatal);
    vmi_words_add_all(&own.environment, environ);
    own.base = vmi_process_start();

    /* Outlive mpirun and its process group, in order to clean up after them. */
    prctl(PR_SET_PDEATHSIG, 0);
    setpgid(0, 0);
    prctl(PR_SET_CHILD_SUBREAPER, 1);
    vmi_on_signal(own.base, SIGCHLD, on_child);
    vmi_on_signal(own.base, SIGTERM, on_termination);
    vmi_on_signal(own.base, SIGINT, on_termination);
    vmi_on_signal(own.base, SIGHUP, on_termination);
    /* A batch system sends these to every process; the ranks get theirs from it, or from mpirun. */
    signal(SIGUSR1, SIG_IGN);
    signal(SIGUSR2, SIG_IGN);

    open_channel();
    vmi_every(own.base, VMI_HEARTBEAT_SECONDS, on_heartbeat);
    own.topology = vmi_topology_load(false);
    event_base_dispatch(own.base);
    leave();
}
