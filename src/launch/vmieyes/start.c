/* Starting a rank. */
#include "launch/vmieyes/daemon.h"

#include <errno.h>
#include <fcntl.h>
#include <hwloc/glibc-sched.h>
#include <signal.h>
#include <sys/wait.h>
#include <unistd.h>

enum { PROCESSOR_SETS = 16 }; /* of 1024 each */

struct affinity {
    bool bound;
    cpu_set_t sets[PROCESSOR_SETS];
};

static void choose_affinity(const struct rank *rank, struct affinity *affinity)
{
    hwloc_const_cpuset_t processors = processors_of(rank);
    affinity->bound = processors != NULL;
    if (affinity->bound)
        hwloc_cpuset_to_glibc_sched_affinity(host->topology, processors, affinity->sets,
                                             sizeof affinity->sets);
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
    server_add_variables(environment, rank);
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
    processors_report(rank);
    pid_t process = fork_rank(rank);
    if (process < 0) {
        *rank->start_error = errno;
        rank_report_exit(rank, W_EXITCODE(VMI_EXIT_NOT_EXECUTABLE, 0));
        return;
    }
    setpgid(process, process); /* as the child does, so that it holds whichever runs first */
    rank->process = process;
    struct vmi_writer message = rank_message(rank);
    vmi_write_u32(&message, (uint32_t) process);
    vmi_write_text(&message, rank->job->paths[rank->program]);
    vmi_channel_send_writer(host->channel, VMI_CONTROL_STARTED, &message);
}
