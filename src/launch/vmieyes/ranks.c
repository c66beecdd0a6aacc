/* The ranks as processes: signalling, reaping, and leaving none behind. */
#include "launch/vmieyes/daemon.h"

#include "util/clock.h"

#include <errno.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

enum {
    /* When one rank fails, the others are often about to print why. */
    TERMINATE_MILLISECONDS = 200,
    KILL_MILLISECONDS = 1200,
    SWEEP_SECONDS = 2,

};

void rank_report_exit(struct rank *rank, int wait_status)
{
    rank->process = 0;
    streams_drain(rank);
    meters_on_exit(rank);
    if (*rank->start_error) {
        /* The program itself was there a moment ago. */
        const char *cause = *rank->start_error == ENOENT ? "its interpreter or loader is missing"
                                                         : strerror(*rank->start_error);
        rank_fault(rank, VMI_EXIT_NOT_EXECUTABLE, "cannot run %s: %s",
                   rank->job->executables[rank->program], cause);
    } else if (WIFEXITED(wait_status) && WEXITSTATUS(wait_status) != 0) {
        missing_symbol_report(rank, WEXITSTATUS(wait_status));
    }
    struct vmi_writer message = rank_message(rank);
    vmi_write_u32(&message, (uint32_t) wait_status);
    vmi_write_u32(&message, atomic_load(&rank->joins));
    vmi_write_u32(&message, atomic_load(&rank->leaves));
    vmi_channel_send_writer(host->channel, VMI_CONTROL_EXITED, &message);
}

void ranks_reap(void)
{
    int wait_status = 0;
    pid_t process;
    while ((process = waitpid(-1, &wait_status, WNOHANG)) > 0) {
        struct rank *rank = rank_of_process(process);
        if (rank)
            rank_report_exit(rank, wait_status);
    }
}

void rank_interrupt(const struct rank *rank)
{
    if (rank && rank->process > 0)
        kill(rank->process, SIGINT);
}

void ranks_signal(int signal_number)
{
    for (const struct job *job = newest_job(); job; job = job->next)
        for (uint32_t i = 0; i < job->rank_count; i++) {
            pid_t process = job->ranks[i].process;
            /* A rank may have left its process group. */
            if (process > 0 && (getpgid(process) != process || killpg(process, signal_number) != 0))
                kill(process, signal_number);
        }
}

static void terminate_ranks(void)
{
    ranks_signal(SIGTERM);
    ranks_signal(SIGCONT);
}

static void kill_ranks(void)
{
    ranks_signal(SIGKILL);
}

void ranks_stop(void)
{
    vmi_after(host->base, TERMINATE_MILLISECONDS, terminate_ranks);
    vmi_after(host->base, KILL_MILLISECONDS, kill_ranks);
}

static void kill_children(void)
{
    FILE *list = fopen("/proc/thread-self/children", "re");
    if (!list)
        return;
    char *word = NULL;
    size_t capacity = 0;
    while (getdelim(&word, &capacity, ' ', list) > 0) {
        pid_t child = (pid_t) strtol(word, NULL, 10);
        /* /proc may belong to another PID namespace, so ask the kernel whose child it is. */
        siginfo_t state;
        if (child > 0 && waitid(P_PID, (id_t) child, &state, WEXITED | WNOHANG | WNOWAIT) == 0)
            kill(child, SIGKILL);
    }
    free(word);
    fclose(list);
}

void ranks_kill_all(void)
{
    kill_ranks();
    /* As the subreaper, we inherit the children of each process that dies. */
    uint64_t deadline = vmi_clock_now() + SWEEP_SECONDS * VMI_SECOND;
    pid_t process;
    while ((process = waitpid(-1, NULL, WNOHANG)) >= 0 && vmi_clock_now() < deadline) {
        struct rank *rank = process > 0 ? rank_of_process(process) : NULL;
        if (rank)
            rank->process = 0;
        if (process == 0) {
            kill_children();
            nanosleep(&(struct timespec){.tv_nsec = VMI_MILLISECOND}, NULL);
        }
    }
}
