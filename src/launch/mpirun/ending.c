/* Signals, time limits and failures, and the steps from the last rank's exit to our own. */
#include "launch/mpirun/launcher.h"

#include <inttypes.h>
#include <signal.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum {
    EXIT_TIMED_OUT = 124, /* as timeout(1) does */
    FORCE_MILLISECONDS = 3000,
    FLUSH_MILLISECONDS = 1000,
    SUSPEND_MILLISECONDS = 100, /* for the daemons' channels to send the signal */
    REASON_SIZE = 8192,
};

static enum { RUNNING, CLOSING_DAEMONS, LEAVING_GRID, FLUSHING } step;
static bool ranks_told_to_stop;
static int ending_signal; /* the first SIGINT, SIGTERM or SIGHUP */
static bool in_a_hurry;   /* a stalled reader of our output is not waited for */

static _Noreturn void leave(void)
{
    profiling_finish();
    if (!launcher.failed)
        parent_spare();
    /* Not exit: a thread of output.c may be in the middle of a write. */
    fflush(NULL);
    _exit(launcher.exit_code);
}

static bool ranks_remain(void)
{
    for (const struct job *job = launcher.jobs; job; job = job->next)
        if (job->running > 0 || (job->state < JOB_STARTED && !launcher.failed))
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
    ending_advance();
}

static void start_flushing(void)
{
    step = FLUSHING;
    if (in_a_hurry)
        vmi_after(launcher.base, FLUSH_MILLISECONDS, leave);
}

static void fail_for_signal(void)
{
    fail(VMI_EXIT_SIGNAL_BASE + ending_signal, "the job was ended by SIG%s",
         sigabbrev_np(ending_signal));
}

void ending_advance(void)
{
    if (launcher.failed && !ranks_told_to_stop && !waits_are_pending()) {
        ranks_told_to_stop = true;
        daemons_send(VMI_CONTROL_STOP, 0);
        vmi_after(launcher.base, FORCE_MILLISECONDS, force_end);
    }
    if (step == RUNNING && !ranks_remain()) {
        if (ending_signal && launcher.exit_code != 0)
            fail_for_signal();
        if (step == RUNNING)
            close_daemons(false);
    }
    if (step == CLOSING_DAEMONS && daemons_are_gone()) {
        step = LEAVING_GRID;
        if (!grid_finish())
            start_flushing();
    }
    if (step == FLUSHING && output_flush())
        leave();
}

void ending_on_grid_ended(int exit_code)
{
    if (launcher.exit_code == 0 && exit_code != 0) {
        say("a rank at another site ended with code %d", exit_code);
        launcher.exit_code = exit_code;
    }
    daemons_finish(true);
    start_flushing();
    ending_advance();
}

static void end_with(int exit_code, const char *reason, bool print)
{
    if (launcher.failed)
        return;
    launcher.failed = true;
    if (launcher.exit_code == 0)
        launcher.exit_code = exit_code;
    if (print) {
        say("%s", reason);
        mpir_announce_abort(reason);
    }
    grid_abort(launcher.exit_code, reason);
    /* From the loop, since the caller may still use what the next steps close. */
    vmi_after(launcher.base, 0, ending_advance);
}

void stop(int exit_code)
{
    end_with(exit_code, "the user ended the job", false);
}

void fail(int exit_code, const char *format, ...)
{
    char reason[REASON_SIZE];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(reason, sizeof reason, format, arguments);
    va_end(arguments);
    end_with(exit_code, reason, true);
}

void fail_for_rank(const struct rank *rank, int exit_code, const char *cause)
{
    struct vmi_error reason;
    vmi_error_set(&reason, "%s %s", rank_name(rank).text, cause);
    if (!ending_signal)
        end_with(exit_code, reason.text, true);
    else if (launcher.exit_code == 0)
        launcher.exit_code = exit_code;
}

static void on_timeout(void)
{
    in_a_hurry = true;
    if (step == FLUSHING) {
        launcher.exit_code = launcher.exit_code ? launcher.exit_code : EXIT_TIMED_OUT;
        start_flushing();
    }
    if (launcher.failed)
        return;
    grid_signal(SIGQUIT);
    fail(EXIT_TIMED_OUT, "the job timed out after %" PRIu64 " s", launcher.arguments.timeout);
    waits_ask();
}

static void end_by_signal(int signal_number)
{
    bool is_repeated = ending_signal != 0;
    if (!is_repeated)
        ending_signal = signal_number;
    in_a_hurry = true;
    if (step == FLUSHING)
        _exit(VMI_EXIT_SIGNAL_BASE + signal_number);
    /* Only a person repeats SIGINT; tools often send the others twice. */
    bool insists = is_repeated && signal_number == SIGINT;
    if (insists || (launcher.jobs->running == 0 && !launcher.jobs->next)) {
        fail_for_signal();
    } else if (!is_repeated) {
        daemons_send(VMI_CONTROL_SIGNAL, (uint32_t) signal_number);
        vmi_after(launcher.base, launcher.arguments.grace * 1000, fail_for_signal);
    }
}

void ending_on_signal(int signal_number)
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
    if (signal_number == SIGTSTP)
        vmi_after(launcher.base, SUSPEND_MILLISECONDS, suspend);
    else if (signal_number != SIGCONT)
        grid_signal(signal_number);
    ending_on_signal(signal_number);
}

void ending_start(void)
{
    static const int signals[] = {SIGINT, SIGTERM, SIGQUIT, SIGUSR1, SIGUSR2, SIGTSTP, SIGCONT};
    for (size_t i = 0; i < VMI_COUNT_OF(signals); i++)
        vmi_on_signal(launcher.base, signals[i], on_signal);
    if (signal(SIGHUP, SIG_IGN) != SIG_IGN) /* as under nohup */
        vmi_on_signal(launcher.base, SIGHUP, on_signal);
    if (launcher.arguments.timeout)
        vmi_after(launcher.base, launcher.arguments.timeout * 1000, on_timeout);
}
