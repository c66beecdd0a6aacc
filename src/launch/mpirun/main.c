#include "launch/mpirun/launcher.h"

#include "util/log.h"
#include "util/memory.h"

#include <errno.h>
#include <signal.h>
#include <stdlib.h>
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
    if (!host_files_are_being_staged())
        jobs_tick();
}

static void read_command_line(int argc, char **argv)
{
    own.speaker = own.name =
        strstr(program_invocation_short_name, "mpiexec") ? "mpiexec" : "mpirun";
    vmi_log_start(own.name, 0);
    if (argc != 2 || strcmp(argv[1], VMI_SITE_JOB_ARGUMENT) != 0) {
        arguments_parse(own.name, argc, argv, false, &own.arguments);
        return;
    }
    static struct vmi_words words; /* the arguments point to them */
    words = console_adopt();
    own.speaker = vmi_text_format("%s: site \"%s\"", own.name, console_job()->site);
    char *place = vmi_text_format("%s (%s)", own.speaker, console_job()->place);
    arguments_parse(place, (int) words.count, words.items, true, &own.arguments);
    free(place);
}

static void start_first_job(const char *parent_port)
{
    vmi_config_log(&own.arguments.config);
    vmi_on_signal(own.base, SIGCHLD, on_child);
    vmi_every(own.base, 1, on_second);
    ending_start();
    struct job *job = place_first_job();
    job->parent_port = parent_port;
    own.arguments.config.disable_profiling |= own.arguments.grid.check;
    if (job->state == JOB_PREPARING)
        grid_replace_with_check(job);
    host_files_stage(daemons_start_queued);
}

int main(int argc, char **argv)
{
    read_command_line(argc, argv);
    if (own.arguments.debugger == DEBUGGER_TOTALVIEW)
        mpir_run_totalview(argv);
    vmi_log_start(own.speaker, own.arguments.config.verbosity);
    const char *parent_port = parent_adopt();
    vmi_words_add_all(&own.environment, environ);
    own.base = vmi_process_start();
    output_start();
    if (own.arguments.plan)
        front_start();
    else
        start_first_job(parent_port);
    event_base_dispatch(own.base);
    vmi_fatal("the event loop failed: %s", strerror(errno));
}
