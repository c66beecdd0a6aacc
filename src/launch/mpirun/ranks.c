/* Judges what each rank does: whether it ends the job, and in which words. */
#include "launch/mpirun/launcher.h"

#include "util/job_data.h"
#include "util/log.h"
#include "util/memory.h"

#include <inttypes.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/wait.h>

#define ABSENT "exited without calling MPI_Init, in which other ranks wait for it"

struct rank_name rank_name(const struct rank *rank)
{
    struct rank_name name;
    const struct job *job = rank->job;
    char of_job[32] = "";
    if (job->number > 0)
        snprintf(of_job, sizeof of_job, " of spawned job %" PRIu32, job->number);
    snprintf(name.text, sizeof name.text, "rank %" PRIu32 "%s on host %s", rank->number, of_job,
             job->parts[rank->part].daemon->host);
    return name;
}

struct vmi_error describe_exit(int wait_status)
{
    struct vmi_error text;
    int signal_number = WTERMSIG(wait_status);
    if (!WIFSIGNALED(wait_status))
        vmi_error_set(&text, "exited with code %d", WEXITSTATUS(wait_status));
    else if (!sigabbrev_np(signal_number))
        vmi_error_set(&text, "was killed by signal %d", signal_number);
    else
        vmi_error_set(&text, "was killed by signal %d, SIG%s (%s%s)", signal_number,
                      sigabbrev_np(signal_number), strsignal(signal_number),
                      WCOREDUMP(wait_status) ? ", core dumped" : "");
    return text;
}

void rank_on_started(struct rank *rank, pid_t process, const char *path)
{
    struct job *job = rank->job;
    rank->process = process;
    rank->path = vmi_text_copy(path);
    vmi_log(VMI_LOG_DEBUG, "%s is process %d", rank_name(rank).text, (int) process);
    if (++job->started < job->rank_count)
        return;
    if (job->requester)
        daemon_reply(job->requester, job->request, VMI_OK, job->name);
    else if (!launcher.failed)
        mpir_announce(job);
}

/* A job that is no MPI job may end rank by rank, so an early exit is a fault only once some rank
 * has called MPI_Init. The counts allow for scripts that run several MPI programs in turn. */
static void check_absentee(const struct job *job)
{
    if (job->absentee && job->absentee->joins < job->most_joins && !gdb_has_rank(job->absentee))
        fail_for_rank(job->absentee, 1, ABSENT);
}

void rank_on_joined(struct rank *rank)
{
    if (!rank->running)
        return; /* its exit overtook this, and brought the count */
    rank->joins++;
    rank->job->most_joins = VMI_MAX(rank->job->most_joins, rank->joins);
    check_absentee(rank->job);
}

void rank_on_aborted(const struct rank *rank, int exit_code, const char *reason)
{
    int length = (int) strlen(reason);
    while (length > 0 && reason[length - 1] == '\n')
        length--;
    fail(vmi_exit_code_of_abort(exit_code), "%s aborted the job with code %d%s%.*s",
         rank_name(rank).text, exit_code, length ? ": " : "", length, reason);
}

static void on_failed_exit(const struct rank *rank, int wait_status, bool finalized)
{
    int exit_code = WIFSIGNALED(wait_status) ? VMI_EXIT_SIGNAL_BASE + WTERMSIG(wait_status)
                                             : WEXITSTATUS(wait_status);
    if (exit_code == VMI_EXIT_SIGNAL_BASE + SIGPIPE && output_is_broken()) {
        stop(exit_code); /* as quietly as any other program whose reader has had enough */
    } else if (!finalized) {
        fail_for_rank(rank, exit_code, describe_exit(wait_status).text);
    } else if (launcher.exit_code == 0) {
        /* Nobody waits for it any more, and the others may have results to write. */
        say("%s %s", rank_name(rank).text, describe_exit(wait_status).text);
        launcher.exit_code = exit_code;
    }
}

static void on_clean_exit(const struct rank *rank)
{
    struct job *job = rank->job;
    if (!job->absentee || rank->joins < job->absentee->joins)
        job->absentee = rank;
    check_absentee(job);
    if (rank->joins == 0 && job == launcher.jobs)
        grid_report_absence(rank, ABSENT);
    else if (rank->joins == 0)
        fail_for_rank(rank, 1, "exited without calling MPI_Init, for which its parents wait");
}

void rank_on_exited(struct rank *rank, int wait_status, uint32_t joins, uint32_t leaves)
{
    struct job *job = rank->job;
    if (!rank->running)
        return;
    rank->running = false;
    rank->joins = joins;
    job->running--;
    waits_on_answer(rank, "has exited");
    bool is_alone = job->size == 1 && !launcher.jobs->next;
    if (wait_status != 0)
        on_failed_exit(rank, wait_status, joins > 0 && joins == leaves);
    else if (joins <= leaves || gdb_has_rank(rank))
        on_clean_exit(rank);
    else if (is_alone)
        vmi_log(VMI_LOG_WARNING, "%s exited without calling MPI_Finalize", rank_name(rank).text);
    else
        fail_for_rank(rank, 1, "exited without calling MPI_Finalize");
    ending_advance();
}
