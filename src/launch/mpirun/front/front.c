/* The front's signals and clocks, and its end. */
#include "launch/mpirun/front/front.h"

#include "net/control/loop.h"
#include "util/signal_name.h"

#include <inttypes.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

enum {
    EXIT_TIMED_OUT = 124,
    FAREWELL_MILLISECONDS = 2000,
    SITES_FIRST_MILLISECONDS = 1000,
    SUSPEND_MILLISECONDS = 200, /* for the tunnels to send the signal */
};

static struct event *tick;
static int ending_signal;
static bool is_leaving, has_waited_enough;
static uint64_t joined_at, ended_at;

static _Noreturn void leave(void)
{
    /* vmitune is to time the job, and not the logins and queues. */
    if (getenv("VMITUNE_TIMES_JOB") && ended_at > joined_at)
        printf("\nvmitune-job-seconds %.6f\n", (double) (ended_at - joined_at) / VMI_SECOND);
    profile_store();
    fflush(NULL);
    _exit(outcome_code());
}

/* A stalled reader of our output is then not waited for. */
static bool is_in_a_hurry(void)
{
    return ending_signal || (outcome_failure() && outcome_code() == EXIT_TIMED_OUT);
}

static void stop_waiting(void)
{
    has_waited_enough = true;
    outcome_changed();
}

/* The sites have their own clocks, and report on their ranks. Ours is for what they cannot see: an
 * mpirun that is stuck, or a reader of our output. */
static void on_timeout(void)
{
    bool is_late = is_leaving && !output_flush();
    for_each_site (site)
        is_late |= site->state < SITE_EXITED || !terminal_is_done_with(site);
    if (is_late)
        front_fail(EXIT_TIMED_OUT, "the job timed out after %" PRIu64 " s",
                   launcher->arguments.timeout);
}

static void advance(void)
{
    terminal_advance(is_in_a_hurry());
    bool are_done = sites_advance();
    if (!joined_at && sites_have_joined()) {
        joined_at = vmi_clock_now();
        if (launcher->arguments.timeout)
            vmi_after(launcher->base, launcher->arguments.timeout * 1000 + SITES_FIRST_MILLISECONDS,
                      on_timeout);
    }
    if (joined_at && !ended_at && all_sites_have_reached(SITE_EXITED))
        ended_at = vmi_clock_now();
    if (!are_done)
        return;
    if (!is_leaving) {
        profile_print();
        vmi_after(launcher->base, FAREWELL_MILLISECONDS, stop_waiting);
    }
    is_leaving = true;
    bool is_flushed = output_flush(), has_logins = false;
    for_each_site (site)
        has_logins |= site->login.keeper != 0;
    if (has_waited_enough ? is_flushed || is_in_a_hurry() : is_flushed && !has_logins)
        leave();
}

static void pass_on(int signal_number)
{
    for_each_site (site)
        site_send(site, VMI_CONSOLE_SIGNAL, (uint32_t) signal_number);
}

static void fail_for_signal(int signal_number)
{
    front_fail(VMI_EXIT_SIGNAL_BASE + signal_number, "the job was ended by SIG%s",
               vmi_signal_name(signal_number));
}

/* The first lets the ranks end, the second ends them, and one more gives up on the files. */
static void end_by_signal(int signal_number)
{
    static unsigned interrupts;
    bool is_repeated = ending_signal != 0;
    ending_signal = signal_number;
    if (is_leaving)
        _exit(VMI_EXIT_SIGNAL_BASE + signal_number);
    /* Only a person repeats SIGINT; tools often send the others twice. */
    if (is_repeated && signal_number != SIGINT)
        return;
    bool has_ranks = sites_have_joined() && !all_sites_have_reached(SITE_EXITED);
    if (!has_ranks || is_repeated)
        fail_for_signal(signal_number);
    if (++interrupts > (has_ranks ? 2U : !sites_have_joined()))
        sites_abandon();
    else if (has_ranks)
        pass_on(signal_number);
    outcome_changed();
}

static void suspend(void)
{
    raise(SIGSTOP);
}

static void on_signal(int signal_number, VMI_UNUSED short events, VMI_UNUSED void *context)
{
    if (signal_number == SIGCHLD)
        logins_reap();
    else if (signal_number == SIGINT || signal_number == SIGTERM || signal_number == SIGHUP)
        end_by_signal(signal_number);
    else if (sites_have_joined() || signal_number == SIGTSTP || signal_number == SIGCONT)
        pass_on(signal_number);
    else if (signal_number == SIGQUIT)
        say("the job has not started");
    if (signal_number == SIGTSTP) {
        output_status("", true);
        vmi_after(launcher->base, SUSPEND_MILLISECONDS, suspend);
    }
}

static void on_tick(VMI_UNUSED int descriptor, VMI_UNUSED short events, VMI_UNUSED void *context)
{
    static uint64_t ticks;
    vmi_event_after(tick, VMI_SECOND / VMI_AGENT_TICKS_PER_SECOND);
    logins_tick();
    if (++ticks % VMI_AGENT_TICKS_PER_SECOND != 0)
        return;
    sites_tick();
    waiting_tick();
}

void front_start(void)
{
    static const int signals[] = {SIGCHLD, SIGINT,  SIGTERM, SIGQUIT,
                                  SIGUSR1, SIGUSR2, SIGTSTP, SIGCONT};
    outcome_watch(advance);
    for (size_t i = 0; i < VMI_COUNT_OF(signals); i++)
        vmi_on_signal(launcher->base, signals[i], on_signal);
    if (signal(SIGHUP, SIG_IGN) != SIG_IGN) /* as under nohup */
        vmi_on_signal(launcher->base, SIGHUP, on_signal);
    tick = vmi_event_new(launcher->base, -1, 0, on_tick, NULL);
    vmi_event_after(tick, VMI_SECOND / VMI_AGENT_TICKS_PER_SECOND);
    sites_start();
}
