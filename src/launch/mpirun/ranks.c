/* Judges what each rank does: whether it ends the job, and in which words. */
#include "launch/mpirun/launcher.h"

#include "util/job/job_data.h"
#include "util/log.h"
#include "util/memory.h"

#include <inttypes.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>

#define ABSENT "exited without calling MPI_Init, in which other ranks wait for it"

void rank_on_started(struct rank *rank, pid_t process, const char *path)
{
    struct job *job = rank->job;
    rank->process = process;
    rank->path = vmi_text_copy(path);
    vmi_log(VMI_LOG_DEBUG, "%s is process %d", rank_name(rank).text, (int) process);
    if (++job->started < job->rank_count)
        return;
    if (job->requester)
        daemon_reply(job->requester, job->request, VMI_OK, "");
    else if (!outcome_failure())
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
        /* As quietly as any other program whose reader has had enough. */
        outcome_set(exit_code, "the user ended the job");
    } else if (!finalized) {
        fail_for_rank(rank, exit_code, describe_exit(wait_status).text);
    } else if (outcome_code() == 0) {
        /* Nobody waits for it any more, and the others may have results to write. */
        say("%s %s", rank_name(rank).text, describe_exit(wait_status).text);
        outcome_set(exit_code, NULL);
    }
}

static void on_clean_exit(const struct rank *rank)
{
    struct job *job = rank->job;
    if (!job->absentee || rank->joins < job->absentee->joins)
        job->absentee = rank;
    check_absentee(job);
    if (rank->joins == 0 && job == first_job())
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
    rank->has_exited = true;
    rank->wait_status = wait_status;
    job->running--;
    waits_on_answer(rank, "has exited");
    /* It may have reported at the end of an earlier session. */
    if (joins > leaves && job == first_job())
        profiling_mark_partial();
    bool is_alone = job->size == 1 && jobs_ever_made() == 1;
    if (wait_status != 0)
        on_failed_exit(rank, wait_status, joins > 0 && joins == leaves);
    else if (joins <= leaves || gdb_has_rank(rank))
        on_clean_exit(rank);
    else if (is_alone)
        vmi_log(VMI_LOG_WARNING, "%s exited without calling MPI_Finalize", rank_name(rank).text);
    else
        fail_for_rank(rank, 1, "exited without calling MPI_Finalize");
    outcome_changed();
}

static void list_piece(char *text)
{
    output_text(VMI_STDOUT, text);
    free(text);
}

/* In the words of MPICH's launcher, which scripts read. */
void ranks_list_exit_codes(void)
{
    const struct job *job = first_job();
    if (!launcher->arguments.output.lists_exit_codes || job->state != JOB_STARTED)
        return;
    list_piece(vmi_text_format("[%s@%s] Exit codes:", launcher->name, vmi_host_own_name()));
    for (uint32_t part = 0; part < job->part_count; part++) {
        list_piece(vmi_text_format(" [%s]", job->parts[part].daemon->host));
        char separator = ' ';
        for (const struct rank *rank = job->ranks; rank < job->ranks + job->rank_count; rank++)
            if (rank->part == part) {
                list_piece(
                    vmi_text_format("%c%d", separator, rank->has_exited ? rank->wait_status : -1));
                separator = ',';
            }
    }
    output_text(VMI_STDOUT, "\n");
}
