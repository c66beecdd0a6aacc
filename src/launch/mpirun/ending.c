/* Signals, time limits and failures, and the steps from the last rank's exit to our own. */
#include "launch/mpirun/launcher.h"

#include "util/signal_name.h"

#include <inttypes.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum {
    EXIT_TIMED_OUT = 124, /* as timeout(1) does */
    FORCE_MILLISECONDS = 3000,
    FLUSH_MILLISECONDS = 1000,
    SUSPEND_MILLISECONDS = 100, /* for the daemons' channels to send the signal */
};

static enum { RUNNING, CLOSING_DAEMONS, LEAVING_GRID, COLLECTING, FLUSHING, CLOSING_CONSOLE } step;
static bool ranks_told_to_stop, gave_up_files;
static int ending_signal; /* the first SIGINT, SIGTERM or SIGHUP */
static bool in_a_hurry;   /* a stalled reader of our output is not waited for */

static _Noreturn void exit_now(void)
{
    /* Not exit: a thread of output.c may be in the middle of a write. */
    fflush(NULL);
    _exit(outcome_code());
}

static void leave(void)
{
    if (step == CLOSING_CONSOLE)
        return;
    step = CLOSING_CONSOLE;
    profiling_finish();
    if (!outcome_failure())
        parent_spare();
    if (!console_is_open())
        exit_now();
    console_close(outcome_code());
}

static bool ranks_remain(void)
{
    for (const struct job *job = first_job(); job; job = job->next)
        if (job->running > 0 || (job->state < JOB_STARTED && !outcome_failure()))
            return true;
    return false;
}

static void close_daemons(bool force)
{
    step = CLOSING_DAEMONS;
    input_resume(false);
    daemons_finish(force);
}

static void force_end(void)
{
    if (step <= CLOSING_DAEMONS)
        close_daemons(true);
    outcome_changed();
}

static void start_flushing(void)
{
    if (step != FLUSHING)
        profiling_report();
    step = FLUSHING;
    if (in_a_hurry)
        vmi_after(launcher->base, FLUSH_MILLISECONDS, leave);
    outcome_changed();
}

static void start_collecting(void)
{
    watch_stop();
    for (struct job *job = first_job(); job; job = job->next)
        output_files_finish(job);
    ranks_list_exit_codes();
    step = COLLECTING;
    if (console_job() && !console_is_open())
        start_flushing();
    else
        host_files_collect(start_flushing);
}

static void fail_for_signal(void)
{
    struct vmi_error reason;
    vmi_error_set(&reason, "the job was ended by SIG%s", vmi_signal_name(ending_signal));
    fail_at_large(VMI_EXIT_SIGNAL_BASE + ending_signal, reason.text);
}

static void advance(void)
{
    grid_abort_if_failed();
    if (outcome_failure() && !ranks_told_to_stop && !waits_are_pending()) {
        ranks_told_to_stop = true;
        profiling_cut_short();
        daemons_send(VMI_CONTROL_STOP, 0);
        vmi_after(launcher->base, FORCE_MILLISECONDS, force_end);
    }
    if (step == RUNNING && !ranks_remain()) {
        if (ending_signal && outcome_code() != 0)
            fail_for_signal();
        close_daemons(false);
    }
    if (step == CLOSING_DAEMONS && daemons_are_gone()) {
        step = LEAVING_GRID;
        grid_abort_if_failed();
        if (!grid_finish())
            start_collecting();
    }
    if (step == FLUSHING && output_flush())
        leave();
}

static void on_grid_ended(int exit_code)
{
    if (outcome_code() == 0 && exit_code != 0) {
        if (!console_job())
            say("a rank at another site ended with code %d", exit_code);
        outcome_set(exit_code, NULL);
    }
    daemons_finish(true);
    start_collecting();
}

static void on_timeout(void)
{
    in_a_hurry = true;
    if (step == FLUSHING) {
        outcome_set(EXIT_TIMED_OUT, NULL);
        start_flushing();
    }
    if (outcome_failure() || step == COLLECTING || step == CLOSING_CONSOLE)
        return;
    grid_signal(SIGQUIT);
    struct vmi_error reason;
    vmi_error_set(&reason, "the job timed out after %" PRIu64 " s", launcher->arguments.timeout);
    fail_at_large(EXIT_TIMED_OUT, reason.text);
    waits_ask();
}

static void start_clock(void)
{
    if (launcher->arguments.timeout)
        vmi_after(launcher->base, launcher->arguments.timeout * 1000, on_timeout);
}

static void end_by_signal(int signal_number)
{
    bool is_repeated = ending_signal != 0;
    if (!is_repeated)
        ending_signal = signal_number;
    spare_ranks();
    profiling_cut_short();
    in_a_hurry = true;
    if (step >= COLLECTING && console_is_open() && !is_repeated)
        return; /* the other sites still have ranks, and the front wants our files */
    if (step == COLLECTING && !gave_up_files) {
        gave_up_files = true;
        fail_for_signal();
        host_files_cancel();
        return;
    }
    if (step >= COLLECTING)
        _exit(VMI_EXIT_SIGNAL_BASE + signal_number);
    /* Only a person repeats SIGINT; tools often send the others twice. */
    bool insists = is_repeated && signal_number == SIGINT;
    if (insists || (first_job()->running == 0 && jobs_ever_made() == 1)) {
        fail_for_signal();
    } else if (!is_repeated) {
        daemons_send(VMI_CONTROL_SIGNAL, (uint32_t) signal_number);
        vmi_after(launcher->base, launcher->arguments.grace * 1000, fail_for_signal);
    }
}

static void act_on_signal(int signal_number)
{
    if (signal_number == SIGQUIT)
        waits_ask();
    else if (signal_number == SIGINT || signal_number == SIGTERM || signal_number == SIGHUP)
        end_by_signal(signal_number);
    else
        daemons_send(VMI_CONTROL_SIGNAL, (uint32_t) signal_number);
}

static void suspend(void)
{
    raise(SIGSTOP);
}

static void on_signal(int signal_number, VMI_UNUSED short events, VMI_UNUSED void *context)
{
    if (signal_number == SIGINT && gdb_interrupt())
        return;
    if (signal_number == SIGTSTP) {
        output_status("", true);
        vmi_after(launcher->base, SUSPEND_MILLISECONDS, suspend);
    } else if (signal_number != SIGCONT) {
        grid_signal(signal_number);
    }
    act_on_signal(signal_number);
}

static void on_told(struct vmi_reader message)
{
    struct vmi_reader body = message;
    uint32_t type = vmi_read_u32(&body);
    if (type == VMI_CONTROL_ADDRESSES)
        trunks_on_told(body);
    else if (type == VMI_CONTROL_TAKE_PULSE)
        pulses_on_asked();
    else if (type == VMI_CONTROL_PULSE)
        watch_add_pulse(body);
    else if (type == VMI_CONTROL_REPORT)
        profiling_add_share(body);
    else
        names_on_told(message);
}

static void on_console_message(uint16_t type, struct vmi_reader *body)
{
    if (type == VMI_CONSOLE_JOIN) {
        start_clock();
        grid_on_join_message(body);
    } else if (type == VMI_CONSOLE_SIGNAL) {
        act_on_signal((int) vmi_read_u32(body));
    } else if (type == VMI_CONSOLE_STOP && step == RUNNING) {
        fail_at_large(1, "the job was ended by its front");
    }
}

static void on_console_closed(const char *reason)
{
    if (step > COLLECTING)
        exit_now();
    in_a_hurry = true;
    host_files_cancel();
    fail(1, "lost the mpirun -grid that started this site: %s", reason);
}

void ending_start(void)
{
    outcome_watch(advance);
    grid_listen(&(struct grid_listeners){act_on_signal, on_told, on_grid_ended});
    static const int signals[] = {SIGINT, SIGTERM, SIGQUIT, SIGUSR1, SIGUSR2, SIGTSTP, SIGCONT};
    for (size_t i = 0; i < VMI_COUNT_OF(signals); i++)
        vmi_on_signal(launcher->base, signals[i], on_signal);
    if (signal(SIGHUP, SIG_IGN) != SIG_IGN) /* as under nohup */
        vmi_on_signal(launcher->base, SIGHUP, on_signal);
    if (console_job())
        console_open(&(struct console_listeners){on_console_message, on_console_closed});
    else
        start_clock();
}
