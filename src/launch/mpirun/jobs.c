/* Takes a job from its placement to its start, and carries its fences. */
#include "launch/mpirun/launcher.h"

#include "launch/rank_sets.h"
#include "net/key.h"
#include "util/job_data.h"
#include "util/log.h"
#include "util/memory.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

enum { NAME_BYTES = 16, NAME_SIZE = sizeof "vmi-" + 2 * (size_t) NAME_BYTES };

struct job *job_numbered(uint32_t number)
{
    struct job *job = launcher.jobs;
    while (job && job->number != number)
        job = job->next;
    return job;
}

static bool is_grid_job(const struct job *job)
{
    return job == launcher.jobs && launcher.arguments.in_grid;
}

/* A spawn that fails is an error for its caller, and no more. */
static void abandon(struct job *job, int exit_code, const char *reason)
{
    if (!job->requester) {
        fail(exit_code, "%s", reason);
        grid_report_failure(reason);
        return;
    }
    say("a spawn failed: %s", reason);
    job->state = JOB_ABANDONED;
    daemon_reply(job->requester, job->request, VMI_FAILED, "");
    ending_advance();
}

static void prepare(const struct job *job, uint32_t part)
{
    const struct arguments *arguments = &launcher.arguments;
    const struct daemon *daemon = job->parts[part].daemon;
    struct vmi_launch launch = {
        .environment = launcher.environment,
        .settings = arguments->settings,
        .remote = daemon->method != START_HERE,
        .preload = arguments->preload,
        /* The first job has shared out the cores already. */
        .binding = job->requester ? VMI_BIND_NONE : arguments->binding,
        .ports = {arguments->config.port_low, arguments->config.port_high,
                  vmi_subjob_forwarded_port(&arguments->grid)},
        .programs = vmi_duplicate(job->programs, job->program_count * sizeof *job->programs),
        .program_count = job->program_count,
    };
    if (gdb_has_rank(job->ranks))
        launch.debugger = gdb_command();
    for (uint32_t i = 0; i < job->program_count; i++)
        launch.programs[i].count = 0;
    for (uint32_t i = 0; i < job->rank_count; i++)
        launch.programs[job->ranks[i].program].count += job->ranks[i].part == part;
    struct vmi_writer message = {0};
    vmi_write_u32(&message, job->number);
    vmi_launch_write(&message, &launch);
    vmi_channel_send_writer(daemon->channel, VMI_CONTROL_PREPARE, &message);
    vmi_words_free(&launch.debugger);
    free(launch.programs);
}

void jobs_prepare_where_ready(void)
{
    for (struct job *job = launcher.jobs; job; job = job->next)
        for (uint32_t i = 0; job->state == JOB_PREPARING && i < job->part_count; i++)
            if (!job->parts[i].asked_to_prepare && job->parts[i].daemon->state == DAEMON_READY) {
                job->parts[i].asked_to_prepare = true;
                prepare(job, i);
            }
}

static void start_at_one_site(struct job *job)
{
    uint32_t *host_of_rank = vmi_allocate_zeroed(job->rank_count, sizeof *host_of_rank);
    uint32_t *site_of_host = vmi_allocate_zeroed(job->part_count, sizeof *site_of_host);
    const char **host_names = vmi_allocate_zeroed(job->part_count, sizeof *host_names);
    for (uint32_t i = 0; i < job->rank_count; i++)
        host_of_rank[i] = job->ranks[i].part;
    for (uint32_t i = 0; i < job->part_count; i++)
        host_names[i] = job->parts[i].daemon->host;
    struct vmi_roster roster = {
        .size = job->rank_count,
        .host_count = job->part_count,
        .site_count = 1,
        .host_of_rank = host_of_rank,
        .site_of_host = site_of_host,
        .host_names = host_names,
        .site_names = launcher.arguments.grid.site ? &launcher.arguments.grid.site : host_names,
    };
    vmi_random(&roster.job, sizeof roster.job);
    vmi_random(roster.key, sizeof roster.key);
    job_start(job, &roster, 0);
    free(host_names);
    free(site_of_host);
    free(host_of_rank);
}

void job_on_prepared(struct job *job, struct part *part, int exit_code, const char *reason)
{
    if (job->state != JOB_PREPARING || launcher.failed)
        return;
    if (exit_code != 0) {
        struct vmi_error error;
        vmi_error_set(&error, "host %s: %s", part->daemon->host, reason);
        abandon(job, exit_code, error.text);
        return;
    }
    part->prepared = true;
    for (uint32_t i = 0; i < job->part_count; i++)
        if (!job->parts[i].prepared)
            return;
    if (is_grid_job(job))
        grid_join(job);
    else
        start_at_one_site(job);
}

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
    name += sprintf(name, "vmi-");
    for (size_t i = 0; i < NAME_BYTES; i++)
        name += sprintf(name, "%02x", bytes[i]);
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
    for (const struct job *job = launcher.jobs; job; job = job->next)
        ranks += job->running;
    return (uint32_t) VMI_MAX(launcher.universe_size, ranks);
}

void job_start(struct job *job, const struct vmi_roster *roster, uint32_t first_host)
{
    job->state = JOB_STARTED;
    job->seconds_waited = 0;
    number_ranks(job, roster, first_host);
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
    if (gdb_has_rank(job->ranks))
        gdb_start(job);
    else if (job->rank_numbered[0])
        input_forward_to(job->rank_numbered[0]);
}

void job_on_fence(struct job *job, struct part *part, struct vmi_reader data)
{
    if (part->in_fence || launcher.failed)
        return;
    part->in_fence = true;
    vmi_write_raw(&job->fence_data, data.bytes, data.size);
    if (++job->parts_in_fence < job->part_count)
        return;
    if (is_grid_job(job))
        grid_fence(&job->fence_data);
    else
        job_finish_fence(job, &job->fence_data);
    vmi_writer_free(&job->fence_data);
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

void jobs_on_daemon_lost(const struct daemon *daemon, const char *reason)
{
    for (struct job *job = launcher.jobs; job; job = job->next) {
        bool needed = false;
        for (uint32_t i = 0; i < job->rank_count; i++) {
            struct rank *rank = &job->ranks[i];
            if (job->parts[rank->part].daemon != daemon)
                continue;
            needed |= rank->running || job->state < JOB_STARTED;
            job->running -= rank->running;
            rank->running = false;
        }
        if (needed && job->state == JOB_STARTED)
            fail(1, "%s", reason);
        else if (needed)
            abandon(job, 1, reason);
    }
}

static void time_out_preparing(struct job *job)
{
    const struct part *late = job->parts;
    while (late->prepared)
        late++;
    struct vmi_error error;
    vmi_error_set(&error,
                  "host %s has not answered %s after %" PRIu64 " s.\n"
                  "        Check that you can log in there, or raise -job-sync-timeout.",
                  late->daemon->host, shell_name(late->daemon), launcher.arguments.sync_timeout);
    abandon(job, 1, error.text);
}

static void time_out_initialising(const struct job *job)
{
    bool *late = vmi_allocate_zeroed(job->size, sizeof *late);
    for (uint32_t i = 0; i < job->rank_count; i++)
        late[job->ranks[i].number] = job->ranks[i].joins == 0;
    char *ranks = vmi_rank_set_text(late, job->size);
    fail(1,
         "some ranks have waited %" PRIu64 " s in MPI_Init for others%s%s.\n"
         "        If those need longer to start, raise -job-sync-timeout.",
         launcher.arguments.sync_timeout, *ranks ? ": " : "", ranks);
    free(ranks);
    free(late);
}

void jobs_tick(void)
{
    uint64_t limit = launcher.arguments.sync_timeout;
    bool debugged = launcher.arguments.debugger != DEBUGGER_NONE || mpir_is_debugged();
    for (struct job *job = launcher.jobs; job && limit && !launcher.failed; job = job->next) {
        bool initialising = job->running && job->most_joins > 0 && !job->fenced && !debugged;
        if ((job->state != JOB_PREPARING && !initialising) || job->seconds_waited++ != limit)
            continue;
        if (initialising)
            time_out_initialising(job);
        else
            time_out_preparing(job);
    }
}
