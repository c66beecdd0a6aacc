/* The site's mpirun, and the far ends of transfers. */
#include "launch/agent/agent.h"

#include "launch/control.h"
#include "net/control/loop.h"
#include "util/log.h"
#include "util/memory.h"

#include <errno.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

enum { STANDARD_STREAMS = 3, ESCALATION_SECONDS = 5 };

/* A batch system takes the first as a cancellation, and gives its allocation back on the second. */
static const int stop_signals[] = {SIGTERM, SIGHUP, SIGKILL};

static int standard_ends[STANDARD_STREAMS] = {-1, -1, -1};
static pid_t mpirun;
static struct event *stopper;
static unsigned signals_sent;
static bool is_leaving;

static pid_t run(char *const *command, const int ends[STANDARD_STREAMS], int death_signal)
{
    pid_t child = vmi_process_fork(death_signal);
    if (child < 0)
        vmi_fatal("cannot start %s: %s", command[0], vmi_cause_of(errno).text);
    if (child > 0)
        return child;
    setpgid(0, 0);
    for (int descriptor = 0; descriptor < STANDARD_STREAMS; descriptor++)
        dup2(ends[descriptor], descriptor);
    execvp(command[0], command);
    dprintf(STDERR_FILENO, "cannot run %s: %s\n", command[0], strerror(errno));
    _exit(VMI_EXIT_NOT_FOUND);
}

static void serve_files(int socket)
{
    char *path = vmi_text_format("%s/vmi_agent", vmi_process_folder());
    /* It ends with its input, and so has the time to remove what is unfinished. */
    run((char *[]){path, VMI_AGENT_FILES_ARGUMENT, NULL}, (int[]){socket, socket, STDERR_FILENO},
        0);
    close(socket);
    free(path);
}

int children_accept_stream(enum vmi_agent_stream purpose)
{
    int ends[2];
    if (purpose > VMI_AGENT_FILES || socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) != 0)
        return -1;
    if (purpose == VMI_AGENT_FILES)
        serve_files(ends[1]);
    else
        standard_ends[purpose] = ends[1];
    return ends[0];
}

void children_start_mpirun(struct vmi_words *submit)
{
    char *path = vmi_text_format("%s/mpirun", vmi_process_folder());
    vmi_words_add_all(submit, (char *[]){path, VMI_SITE_JOB_ARGUMENT, NULL});
    free(path);
    /* mpirun notices our end by its console. A batch system has to be told. */
    mpirun = run(submit->items, standard_ends, submit->count > 2 ? SIGHUP : 0);
    setpgid(mpirun, mpirun);
}

static void report_exit(int wait_status)
{
    mpirun = 0;
    event_del(stopper);
    /* Something that it started may still hold these. */
    for (int stream = 0; stream < STANDARD_STREAMS; stream++) {
        shutdown(standard_ends[stream], SHUT_RDWR);
        close(standard_ends[stream]);
    }
    struct vmi_writer body = {0};
    vmi_write_u32(&body, (uint32_t) wait_status);
    if (is_leaving)
        _exit(0);
    vmi_tunnel_send(agent->tunnel, VMI_AGENT_EXITED, &body);
}

static void on_child(VMI_UNUSED int signal_number, VMI_UNUSED short events,
                     VMI_UNUSED void *context)
{
    int wait_status = 0;
    for (pid_t child; (child = waitpid(-1, &wait_status, WNOHANG)) > 0;)
        if (child == mpirun)
            report_exit(wait_status);
}

static void send_stop_signal(VMI_UNUSED void *context)
{
    kill(-mpirun, stop_signals[signals_sent]);
    kill(-mpirun, SIGCONT);
    if (++signals_sent < VMI_COUNT_OF(stop_signals))
        vmi_event_after(stopper, ESCALATION_SECONDS * VMI_SECOND);
}
VMI_EVENT_CALLBACK(send_stop_signal)

void children_stop_mpirun(unsigned seconds)
{
    if (mpirun && signals_sent == 0 && !evtimer_pending(stopper, NULL))
        vmi_event_after(stopper, seconds * VMI_SECOND);
}

void children_leave(void)
{
    is_leaving = true;
    if (!mpirun)
        _exit(0);
}

void children_start(void)
{
    stopper = vmi_event_new(agent->base, -1, 0, send_stop_signal_event, NULL);
    vmi_on_signal(agent->base, SIGCHLD, on_child);
}
