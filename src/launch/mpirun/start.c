/* Starts a job that has its roster, and lets it through its fences. */
#include "launch/mpirun/launcher.h"

#include "net/key.h"
#include "util/job/job_data.h"
#include "util/log.h"
#include "util/memory.h"
#include "util/text.h"

#include <stdlib.h>
#include <string.h>

enum { NAME_BYTES = 16, NAME_SIZE = sizeof "vmi-" + 2 * (size_t) NAME_BYTES };

/* Each host's ranks take its numbers in order, however the roster has scattered them. */
static void number_ranks(struct job *job, const struct vmi_roster *roster, uint32_t first_host)
{
    job->size = roster->size;
    job->rank_numbered = vmi_allocate_zeroed(job->size, sizeof(struct rank *));
    uint32_t *next = vmi_allocate_zeroed(job->part_count, sizeof *next);
    for (uint32_t i = 0; i < job->rank_count; i++) {
        struct rank *rank = &job->ranks[i];
        uint32_t *number = &next[rank->part];
        while (*number < job->size && roster->host_of_rank[*number] != first_host + rank->part)
            ++*number;
        if (*number == job->size)
            vmi_fatal("the CRM gave host %s too few ranks", job->parts[rank->part].daemon->host);
        rank->number = (*number)++;
        job->rank_numbered[rank->number] = rank;
    }
    free(next);
}

/* PMIx admits any local process that knows the namespace, so it must be as hard to guess as the
 * key. It is also the same at every site. */
static void name_namespace(const struct vmi_roster *roster, char name[NAME_SIZE])
{
    uint8_t bytes[VMI_KEY_SIZE];
    if (roster->site_count > 1)
        vmi_key_derive(roster->key, "PMIx namespace", "", 0, bytes);
    else
        vmi_random(bytes, NAME_BYTES); /* spares the start-up of OpenSSL */
    vmi_hex(bytes, NAME_BYTES, stpcpy(name, "vmi-"));
}

static void start_part(const struct job *job, uint32_t part, const struct vmi_writer *job_data)
{
    struct vmi_writer message = {0};
    vmi_write_u32(&message, job->number);
    vmi_write_text(&message, job->name);
    vmi_write_blob(&message, job_data->bytes, job_data->size);
    vmi_write_u32(&message, job->parts[part].rank_count);
    for (uint32_t i = 0; i < job->rank_count; i++)
        if (job->ranks[i].part == part) {
            vmi_write_u32(&message, job->ranks[i].number);
            vmi_write_u32(&message, job->ranks[i].program);
        }
    daemon_send(job->parts[part].daemon, VMI_CONTROL_START, &message);
}

/* The slots, or all the ranks that run if they are more. */
static uint32_t universe_size(const struct job *starting)
{
    uint64_t ranks = starting->size;
    for (const struct job *job = first_job(); job; job = job->next)
        ranks += job->running;
    return (uint32_t) VMI_MAX((uint64_t) placement_slots(), ranks);
}

void job_start(struct job *job, const struct vmi_roster *roster, uint32_t first_host)
{
    job->state = JOB_STARTED;
    job->seconds_waited = 0;
    number_ranks(job, roster, first_host);
    struct vmi_error error;
    if (output_files_open(job, &error) != VMI_OK) {
        fail(1, "%s", error.text);
        return;
    }
    job->name = vmi_allocate(NAME_SIZE);
    name_namespace(roster, job->name);
    struct vmi_job_data data = {
        .roster = *roster,
        .universe_size = universe_size(job),
        .parent_port = job->parent_port ? job->parent_port : "",
    };
    struct vmi_writer encoded = {0};
    vmi_job_data_write(&encoded, &data);
    for (uint32_t i = 0; i < job->part_count; i++)
        start_part(job, i, &encoded);
    vmi_writer_free(&encoded);
    job->running = job->rank_count;
    for (uint32_t i = 0; i < job->rank_count; i++) {
        job->ranks[i].running = true;
        output_add_rank(&job->ranks[i]);
    }
    if (job->requester)
        return;
    profiling_start(roster, roster->site_of_host[first_host]);
    struct vmi_writer started = {0};
    vmi_write_u8(&started, job->rank_numbered[0] != NULL);
    console_send(VMI_CONSOLE_STARTED, &started);
    if (gdb_has_rank(job->ranks))
        gdb_start(job);
    else if (job->rank_numbered[0])
        input_forward_to(job->rank_numbered[0]);
}

void job_finish_fence(struct job *job, const struct vmi_writer *data)
{
    job->fenced = true;
    parent_release();
    job->parts_in_fence = 0;
    for (uint32_t i = 0; i < job->part_count; i++) {
        job->parts[i].in_fence = false;
        struct vmi_writer message = {0};
        vmi_write_u32(&message, job->number);
        vmi_write_raw(&message, data->bytes, data->size);
        daemon_send(job->parts[i].daemon, VMI_CONTROL_FENCE_DONE, &message);
    }
}
