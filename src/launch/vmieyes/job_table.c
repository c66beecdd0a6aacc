/* The jobs of this host, and finding and naming their ranks. */
#include "launch/vmieyes/daemon.h"

#include "util/memory.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>

static struct job *jobs;

struct job *newest_job(void)
{
    return jobs;
}

struct job *job_add(uint32_t number)
{
    return jobs = vmi_duplicate(&(struct job){jobs, .number = number}, sizeof *jobs);
}

void job_remove(const struct job *job)
{
    struct job **place = &jobs;
    while (*place != job)
        place = &(*place)->next;
    *place = job->next;
}

void job_free(struct job *job)
{
    for (uint32_t i = 0; i < job->launch.program_count; i++) {
        vmi_words_free(&job->environments[i]);
        vmi_words_free(&job->commands[i]);
        if (job->executables[i] != job->paths[i])
            free(job->executables[i]);
        free(job->paths[i]);
    }
    for (uint32_t i = 0; i < job->rank_count; i++)
        free(job->ranks[i].missing);
    if (job->rank_count > 0)
        munmap(job->ranks->start_error, (job->rank_count + 1) * sizeof(int));
    if (job->address_book.base)
        vmi_shared_memory_close(&job->address_book);
    vmi_cpusets_free(&job->bindings);
    vmi_launch_free(&job->launch);
    free(job->environments);
    free(job->commands);
    free(job->paths);
    free(job->executables);
    free(job->ranks);
    free(job->name);
    free(job);
}

struct job *job_numbered(uint32_t number)
{
    struct job *job = jobs;
    while (job && job->number != number)
        job = job->next;
    return job;
}

struct rank *job_rank(struct job *job, uint32_t number)
{
    for (uint32_t i = 0; job && i < job->rank_count; i++)
        if (job->ranks[i].number == number)
            return &job->ranks[i];
    return NULL;
}

struct rank *rank_of_process(pid_t process)
{
    for (struct job *job = jobs; job; job = job->next)
        for (uint32_t i = 0; i < job->rank_count; i++)
            if (job->ranks[i].process == process)
                return &job->ranks[i];
    return NULL;
}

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
    vmi_channel_send_writer(host->channel, VMI_CONTROL_FAULT, &message);
}

void host_fault(int exit_code, const char *reason)
{
    struct vmi_writer message = {0};
    vmi_write_u32(&message, (uint32_t) exit_code);
    vmi_write_text(&message, reason);
    vmi_channel_send_writer(host->channel, VMI_CONTROL_FAILURE, &message);
}
