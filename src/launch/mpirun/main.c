#include "launch/mpirun/launcher.h"

#include "util/log.h"

#include <errno.h>
#include <signal.h>
#include <string.h>
#include <unistd.h>

static struct launcher own;
const struct launcher *const launcher = &own;

static void on_child(VMI_UNUSED int signal_number, VMI_UNUSED short events,
                     VMI_UNUSED void *context)
{
    daemons_reap();
}

/* Waits for daemons and jobs count these ticks, and so not time spent suspended or in a
 * debugger. */
static void on_second(VMI_UNUSED int descriptor, VMI_UNUSED short events, VMI_UNUSED void *context)
{
    daemons_tick();
    jobs_tick();
}

int main(int argc, char **argv)
{
    own.name = strstr(program_invocation_short_name, "mpiexec") ? "mpiexec" : "mpirun";
    vmi_log_start(own.name, 0);
    arguments_parse(own.name, argc, argv, &own.arguments);
    if (own.arguments.debugger == DEBUGGER_TOTALVIEW)
        mpir_run_totalview(argv);
    vmi_log_start(own.name, own.arguments.config.verbosity);
    vmi_config_log(&own.arguments.config);

    const char *parent_port = parent_adopt();
    vmi_words_add_all(&own.environment, environ);
    own.base = vmi_process_start();
    vmi_on_signal(own.base, SIGCHLD, on_child);
    vmi_every(own.base, 1, on_second);
    output_start();
    ending_start();
    struct job *job = place_first_job();
    job->parent_port = parent_port;
    own.arguments.config.disable_profiling |= own.arguments.grid.check;
    if (job->state == JOB_PREPARING)
        grid_replace_with_check(job);
    daemons_start_queued();
    event_base_dispatch(own.base);
    vmi_fatal("the event loop failed: %s", strerror(errno));
}
