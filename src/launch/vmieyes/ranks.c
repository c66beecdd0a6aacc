/* The ranks as processes: starting, signalling, reaping, and leaving none behind. */
#include "launch/vmieyes/daemon.h"

#include "util/clock.h"

#include <errno.h>
#include <fcntl.h>
#include <hwloc/glibc-sched.h>
#include <signal.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

enum {
    /* When one rank fails, the others are often about to print why. */
    TERMINATE_MILLISECONDS = 200,
    KILL_MILLISECONDS = 1200,
    SWEEP_SECONDS = 2,
    PROCESSOR_SETS = 16, /* of 1024 each */
};

struct affinity {
    bool bound;
    cpu_set_t sets[PROCESSOR_SETS];
};

struct vmi_writer rank_message(const struct rank *rank)
{
    struct vmi_writer message = {0};
    vmi_write_u32(&message, rank->job->number);
    vmi_write_u32(&message, rank->number);
    return message;
}

void rank_fault(const struct rank *rank, int exit_code, const char *format, ...)
{
    struct vmi_error fault;
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(fault.text, sizeof fault.text, format, arguments);
    va_end(arguments);
    struct vmi_writer message = rank_message(rank);
    vmi_write_u32(&message, (uint32_t) exit_code);
    vmi_write_text(&message, fault.text);
    vmi_channel_send_writer(host.channel, VMI_CONTROL_FAULT, &message);
}

static void report_exit(struct rank *rank, int wait_status)
{
    rank->process = 0;
    streams_drain(rank);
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
    vmi_channel_send_writer(host.channel, VMI_CONTROL_EXITED, &message);
}

static void choose_affinity(const struct rank *rank, struct affinity *affinity)
{
    const struct job *job = rank->job;
    hwloc_cpuset_t processors = hwloc_bitmap_alloc();
    affinity->bound =
        vmi_binding_choose(host.topology, job->launch.binding, (uint32_t) (rank - job->ranks),
                           job->rank_count, processors);
    if (affinity->bound)
        hwloc_cpuset_to_glibc_sched_affinity(host.topology, processors, affinity->sets,
                                             sizeof affinity->sets);
    hwloc_bitmap_free(processors);
}

/* Runs between fork and exec, where PMIx's threads may hold locks: system calls only. */
static _Noreturn void become_rank(const struct rank *rank, const int ends[3], int trap,
                                  const struct affinity *affinity, char *const *environment)
{
    const struct job *job = rank->job;
    setpgid(0, 0);
    for (int descriptor = 0; descriptor < 3; descriptor++)
        dup2(ends[descriptor], descriptor);
    fcntl(trap, F_SETFD, 0);
    if (affinity->bound)
        sched_setaffinity(0, sizeof affinity->sets, affinity->sets);
    if (chdir(job->launch.programs[rank->program].directory) == 0)
        execvpe(job->executables[rank->program], job->commands[rank->program].items, environment);
    *rank->start_error = errno;
    _exit(VMI_EXIT_NOT_EXECUTABLE);
}

/* On failure, errno says why. */
static pid_t fork_rank(struct rank *rank)
{
    int trap = other_mpi_descriptor(), ends[3];
    if (!streams_open(rank, ends))
        return -1;
    struct affinity affinity;
    choose_affinity(rank, &affinity);
    struct vmi_words *environment = &rank->job->environments[rank->program];
    environment_add_rank(environment, rank);
    pid_t process = vmi_process_fork(SIGKILL);
    if (process == 0)
        become_rank(rank, ends, trap, &affinity, environment->items);
    int failure = errno;
    for (int i = 0; i < 3; i++)
        close(ends[i]);
    errno = failure;
    return process;
}

void rank_start(struct rank *rank)
{
    pid_t process = fork_rank(rank);
    if (process < 0) {
        *rank->start_error = errno;
        report_exit(rank, W_EXITCODE(VMI_EXIT_NOT_EXECUTABLE, 0));
        return;
    }
    setpgid(process, process); /* as the child does, so that it holds whichever runs first */
    rank->process = process;
    struct vmi_writer message = rank_message(rank);
    vmi_write_u32(&message, (uint32_t) process);
    vmi_write_text(&message, rank->job->paths[rank->program]);
    vmi_channel_send_writer(host.channel, VMI_CONTROL_STARTED, &message);
}

struct rank *rank_of_process(pid_t process)
{
    for (struct job *job = host.jobs; job; job = job->next)
        for (uint32_t i = 0; i < job->rank_count; i++)
            if (job->ranks[i].process == process)
                return &job->ranks[i];
    return NULL;
}

void ranks_reap(void)
{
    int wait_status = 0;
    pid_t process;
    while ((process = waitpid(-1, &wait_status, WNOHANG)) > 0) {
        struct rank *rank = rank_of_process(process);
        if (rank)
            report_exit(rank, wait_status);
    }
}

void rank_interrupt(const struct rank *rank)
{
    if (rank && rank->process > 0)
        kill(rank->process, SIGINT);
}

void ranks_signal(int signal_number)
{
    for (const struct job *job = host.jobs; job; job = job->next)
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
    vmi_after(host.base, TERMINATE_MILLISECONDS, terminate_ranks);
    vmi_after(host.base, KILL_MILLISECONDS, kill_ranks);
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
