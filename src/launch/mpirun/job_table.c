/* The jobs, and words for their ranks. */
#include "launch/mpirun/launcher.h"

#include "util/memory.h"
#include "util/signal_name.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>

static struct job *jobs;
static uint32_t numbers_given;

struct job *first_job(void)
{
    return jobs;
}

uint32_t jobs_ever_made(void)
{
    return numbers_given;
}

struct job *job_add(void)
{
    struct job **last = &jobs;
    while (*last)
        last = &(*last)->next;
    return *last = vmi_duplicate(&(struct job){.number = numbers_given++}, sizeof **last);
}

void job_free(struct job *job)
{
    struct job **place = &jobs;
    while (*place != job)
        place = &(*place)->next;
    *place = job->next;
    for (uint32_t i = 0; i < job->program_count; i++)
        vmi_program_free(&job->programs[i]);
    for (struct rank *rank = job->ranks; rank < job->ranks + job->rank_count; rank++) {
        for (int stream = 0; stream < VMI_STREAMS; stream++) {
            vmi_writer_free(&rank->outputs[stream].held);
            free(rank->outputs[stream].label);
            free(rank->files[stream].source.label);
        }
        free(rank->path);
        free(rank->waits);
    }
    free(job->name);
    free(job->programs);
    free(job->parts);
    free(job->ranks);
    free(job->rank_numbered);
    free((char *) job->parent_port);
    free(job);
}

struct job *job_numbered(uint32_t number)
{
    struct job *job = jobs;
    while (job && job->number != number)
        job = job->next;
    return job;
}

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

struct vmi_pattern_facts rank_facts(const struct rank *rank)
{
    const struct job *job = rank->job;
    return (struct vmi_pattern_facts){rank->number, job->size, job->number, rank->part,
                                      job->parts[rank->part].daemon->host};
}

struct vmi_error describe_exit(int wait_status)
{
    struct vmi_error text;
    int signal_number = WTERMSIG(wait_status);
    if (!WIFSIGNALED(wait_status))
        vmi_error_set(&text, "exited with code %d", WEXITSTATUS(wait_status));
    else if (!vmi_signal_name(signal_number))
        vmi_error_set(&text, "was killed by signal %d", signal_number);
    else
        vmi_error_set(&text, "was killed by signal %d, SIG%s (%s%s)", signal_number,
                      vmi_signal_name(signal_number), strsignal(signal_number),
                      WCOREDUMP(wait_status) ? ", core dumped" : "");
    return text;
}
