/* Takes a job from its placement up to its start, gathers its fences, and forgets it when it is
 * over. */
#include "launch/mpirun/launcher.h"

#include "launch/rank_sets.h"
#include "net/key.h"
#include "util/memory.h"

#include <inttypes.h>
#include <stdlib.h>

static bool is_grid_job(const struct job *job)
{
    return job == first_job() && launcher->arguments.in_grid;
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
    outcome_changed();
}

static void survey(const struct daemon *daemon)
{
    struct vmi_writer message = {0};
    vmi_policy_write(&message, &launcher->arguments.policy);
    daemon_send(daemon, VMI_CONTROL_SURVEY, &message);
}

/* What a rank file says of the part's ranks. */
static struct vmi_words slots_of(const struct job *job, uint32_t part)
{
    struct vmi_words slots = {0};
    for (uint32_t i = 0; i < job->rank_count; i++)
        if (job->ranks[i].part == part && job->ranks[i].slots)
            vmi_words_add(&slots, job->ranks[i].slots);
    return slots;
}

static void prepare(const struct job *job, uint32_t part)
{
    const struct arguments *arguments = &launcher->arguments;
    const struct daemon *daemon = job->parts[part].daemon;
    struct vmi_launch launch = {
        .environment = launcher->environment,
        .settings = arguments->settings,
        .remote = daemon->method != START_HERE,
        .preload = arguments->preload,
        .inheritance = arguments->inheritance,
        .policy = arguments->policy,
        .ports = {arguments->config.port_low, arguments->config.port_high,
                  vmi_subjob_forwarded_port(&arguments->grid)},
        .programs = vmi_duplicate(job->programs, job->program_count * sizeof *job->programs),
        .program_count = job->program_count,
    };
    struct vmi_words slots = slots_of(job, part);
    /* The first job has shared out the cores already. */
    if (job->requester) {
        launch.policy = (struct vmi_policy){.binding = VMI_BIND_NONE};
    } else if (slots.count > 0 && launch.policy.binding != VMI_BIND_NONE) {
        launch.policy.binding = VMI_BIND_SLOTS;
        launch.policy.lists = slots;
    }
    if (gdb_has_rank(job->ranks))
        launch.debugger = gdb_command();
    for (uint32_t i = 0; i < job->program_count; i++)
        launch.programs[i].count = 0;
    for (uint32_t i = 0; i < job->rank_count; i++)
        launch.programs[job->ranks[i].program].count += job->ranks[i].part == part;
    struct vmi_writer message = {0};
    vmi_write_u32(&message, job->number);
    vmi_launch_write(&message, &launch);
    vmi_write_u8(&message, is_grid_job(job) && part == job->ranks->part);
    vmi_channel_send_writer(daemon->channel, VMI_CONTROL_PREPARE, &message);
    vmi_words_free(&slots);
    vmi_words_free(&launch.debugger);
    free(launch.programs);
}

void jobs_prepare_where_ready(void)
{
    for (struct job *job = first_job(); job; job = job->next)
        for (uint32_t i = 0; job->state < JOB_JOINING && i < job->part_count; i++)
            if (!job->parts[i].asked && job->parts[i].daemon->state == DAEMON_READY) {
                job->parts[i].asked = true;
                if (job->state == JOB_SURVEYING)
                    survey(job->parts[i].daemon);
                else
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
        .site_names = launcher->arguments.grid.site ? &launcher->arguments.grid.site : host_names,
    };
    vmi_random(&roster.job, sizeof roster.job);
    vmi_random(roster.key, sizeof roster.key);
    job_start(job, &roster, 0);
    free(host_names);
    free(site_of_host);
    free(host_of_rank);
}

static void finish_survey(struct job *job)
{
    struct vmi_error error;
    if (place_surveyed_job(job, &error) != VMI_OK) {
        abandon(job, VMI_EXIT_USAGE, error.text);
        return;
    }
    grid_replace_with_check(job);
    jobs_prepare_where_ready();
}

void job_on_answer(struct job *job, struct part *part, int exit_code, const char *reason)
{
    if (job->state >= JOB_JOINING || outcome_failure())
        return;
    if (exit_code != 0) {
        struct vmi_error error;
        vmi_error_set(&error, "host %s: %s", part->daemon->host, reason);
        abandon(job, exit_code, error.text);
        return;
    }
    part->answered = true;
    if (job->state == JOB_PREPARING)
        grid_note_build(reason);
    for (uint32_t i = 0; i < job->part_count; i++)
        if (!job->parts[i].answered)
            return;
    if (job->state == JOB_SURVEYING)
        finish_survey(job);
    else if (is_grid_job(job))
        grid_join(job);
    else
        start_at_one_site(job);
}

void job_on_fence(struct job *job, struct part *part, struct vmi_reader data)
{
    if (part->in_fence || outcome_failure())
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

void jobs_on_daemon_lost(const struct daemon *daemon, const char *reason)
{
    for (struct job *job = first_job(); job; job = job->next) {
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
    while (late->answered)
        late++;
    struct vmi_error error;
    vmi_error_set(&error,
                  "host %s has not answered %s after %" PRIu64 " s.\n"
                  "        Check that you can log in there, or raise -job-sync-timeout.",
                  late->daemon->host, shell_name(late->daemon), launcher->arguments.sync_timeout);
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
         launcher->arguments.sync_timeout, *ranks ? ": " : "", ranks);
    free(ranks);
    free(late);
}

static bool has_jobs(const struct daemon *daemon)
{
    for (const struct job *job = first_job(); job; job = job->next)
        for (uint32_t i = 0; i < job->part_count; i++)
            if (job->parts[i].daemon == daemon || job->requester == daemon)
                return true;
    return false;
}

static void forget_if_over(struct job *job)
{
    bool is_over = job->state == JOB_ABANDONED ||
                   (job->state == JOB_STARTED && job->running == 0 && output_is_done_with(job));
    if (!job->requester || !is_over || waits_are_pending() || !output_files_finish(job))
        return;
    daemons_send(VMI_CONTROL_FORGET, job->number);
    for (uint32_t i = 0; i < job->part_count; i++)
        job->parts[i].daemon->forgotten_ranks += job->parts[i].rank_count;
    job_free(job);
    for (const struct daemon *daemon = first_daemon(); daemon; daemon = daemon->next)
        if (daemon->state == DAEMON_READY && daemon_is_worn_out(daemon) && !has_jobs(daemon))
            daemon_send(daemon, VMI_CONTROL_FINISH, &(struct vmi_writer){0});
}

void jobs_tick(void)
{
    for (struct job *job = first_job(), *next; job && !outcome_failure(); job = next) {
        next = job->next;
        forget_if_over(job);
    }
    uint64_t limit = launcher->arguments.sync_timeout;
    bool debugged = launcher->arguments.debugger != DEBUGGER_NONE || mpir_is_debugged();
    for (struct job *job = first_job(); job && limit && !outcome_failure(); job = job->next) {
        bool initialising = job->running && job->most_joins > 0 && !job->fenced && !debugged;
        if ((job->state >= JOB_JOINING && !initialising) || job->seconds_waited++ != limit)
            continue;
        if (initialising)
            time_out_initialising(job);
        else
            time_out_preparing(job);
    }
}
