/* Decides which host runs each rank. */
#include "launch/mpirun/launcher.h"

#include "launch/batch.h"
#include "launch/rank_file.h"
#include "util/memory.h"
#include "util/options.h"

#include <inttypes.h>
#include <sched.h>
#include <stdlib.h>

#define reject(...) vmi_usage_error(&(struct vmi_command){.name = launcher->speaker}, __VA_ARGS__)

static struct vmi_hosts *usual_hosts; /* for programs that name none */
static struct vmi_rank_file rank_file;
static uint32_t slots;

uint32_t placement_slots(void)
{
    return launcher->arguments.universe_size ? launcher->arguments.universe_size : slots;
}

static uint32_t part_on(struct job *job, struct daemon *daemon)
{
    for (uint32_t i = job->part_count; i-- > 0;)
        if (job->parts[i].daemon == daemon)
            return i;
    job->parts = vmi_reallocate(job->parts, job->part_count + 1, sizeof *job->parts);
    job->parts[job->part_count] = (struct part){.daemon = daemon};
    return job->part_count++;
}

static void place_ranks(struct job *job, struct vmi_hosts *const *host_lists)
{
    for (uint32_t i = 0; i < job->program_count; i++)
        job->rank_count += job->programs[i].count;
    job->ranks = vmi_allocate_zeroed(job->rank_count, sizeof *job->ranks);
    struct rank *rank = job->ranks;
    for (uint32_t i = 0; i < job->program_count; i++) {
        struct vmi_hosts *hosts = host_lists[i] ? host_lists[i] : usual_hosts;
        for (uint32_t left = job->programs[i].count; left > 0; left--) {
            uint32_t part = part_on(job, daemon_for(vmi_hosts_take(hosts)));
            job->parts[part].rank_count++;
            *rank++ = (struct rank){.job = job, .program = i, .part = part};
        }
    }
    job->state = JOB_PREPARING;
}

static struct job *add_job(struct vmi_program *programs, uint32_t count)
{
    struct job *job = job_add();
    job->programs = programs;
    job->program_count = count;
    return job;
}

struct job *place_job(struct vmi_program *programs, struct vmi_hosts *const *host_lists,
                      uint32_t count)
{
    struct job *job = add_job(programs, count);
    place_ranks(job, host_lists);
    return job;
}

/* Telling cores from their threads takes hwloc, so it is done only if the job's size needs it. */
static uint32_t count_own_slots(void)
{
    const struct vmi_policy *policy = &launcher->arguments.policy;
    bool exactly = launcher->arguments.programs->count == 0 || policy->keeps_to_slots;
    cpu_set_t allowed;
    if (!exactly && sched_getaffinity(0, sizeof allowed, &allowed) == 0)
        return (uint32_t) CPU_COUNT(&allowed);
    hwloc_topology_t topology = vmi_topology_load(false);
    uint32_t cpus = vmi_topology_count(topology, vmi_policy_cpu_level(policy), NULL);
    hwloc_topology_destroy(topology);
    return cpus;
}

static struct vmi_hosts *default_hosts(void)
{
    struct vmi_hosts *hosts = vmi_allocate_zeroed(1, sizeof *hosts);
    struct vmi_error error;
    vmi_status status = vmi_batch_read_hosts(hosts, &error);
    /* As in a container, which has the job's variables and not its files. */
    if (status == VMI_NOT_FOUND)
        say("%s. Only this host is used.", error.text);
    else if (status != VMI_OK)
        reject("%s", error.text);
    if (launcher->arguments.policy.spread != VMI_SPREAD_ENTRIES)
        vmi_hosts_merge(hosts);
    if (hosts->count == 0)
        vmi_hosts_add(hosts, "localhost", count_own_slots());
    return hosts;
}

/* The program's list of hosts, unless it shares that of the one before. */
static struct vmi_hosts *own_hosts_of(uint32_t program)
{
    struct vmi_hosts *const *lists = launcher->arguments.host_lists;
    if (program == 0)
        return usual_hosts;
    return lists[program] != lists[program - 1] ? lists[program] : NULL;
}

/* All programs then take their hosts from it, in turn. */
static void load_rank_file(const char *path)
{
    struct vmi_error error;
    vmi_hosts_merge(usual_hosts);
    if (vmi_rank_file_load(path, usual_hosts, &rank_file, &error) != VMI_OK)
        reject("%s", error.text);
    usual_hosts = &rank_file.hosts;
    for (uint32_t i = 0; i < launcher->arguments.program_count; i++)
        launcher->arguments.host_lists[i] = NULL;
}

static vmi_status check_room(const struct vmi_hosts *hosts, uint64_t ranks, struct vmi_error *error)
{
    const struct vmi_policy *policy = &launcher->arguments.policy;
    uint64_t room = vmi_hosts_slots(hosts);
    if (ranks <= room)
        return VMI_OK;
    if (policy->rank_file)
        return vmi_fail(error, VMI_INVALID, "%s has no line for rank %" PRIu64, policy->rank_file,
                        room);
    if (policy->keeps_to_slots || (policy->ranks_per_object > 0 && !policy->oversubscribes))
        return vmi_fail(error, VMI_INVALID,
                        "the hosts have room for %" PRIu64 " ranks, not %" PRIu64
                        ". Lower -np, add hosts, or use -oversubscribe",
                        room, ranks);
    return VMI_OK;
}

/* Applies the policy to the lists of hosts, and gives each program its number of ranks. */
static vmi_status count_ranks(struct vmi_error *error)
{
    const struct arguments *arguments = &launcher->arguments;
    const struct vmi_hosts *hosts = usual_hosts;
    uint64_t total = 0, on_these_hosts = 0;
    for (uint32_t i = 0; i < arguments->program_count; i++) {
        struct vmi_hosts *own = own_hosts_of(i);
        if (own) {
            mapping_apply(own);
            hosts = own;
            on_these_hosts = 0;
        }
        bool fills_hosts = (own && arguments->host_lists[i]) || arguments->program_count == 1;
        uint64_t count = arguments->programs[i].count;
        if (count == 0)
            count = fills_hosts ? vmi_hosts_slots(hosts) : 1;
        total += count;
        on_these_hosts += count;
        arguments->programs[i].count = (uint32_t) count;
        if (check_room(hosts, on_these_hosts, error) != VMI_OK)
            return VMI_INVALID;
    }
    if (total > VMI_RANK_LIMIT)
        return vmi_fail(error, VMI_INVALID, "%" PRIu64 " ranks are too many; a job has at most %d",
                        total, VMI_RANK_LIMIT);
    if (arguments->in_grid && total > arguments->grid.total_ranks)
        return vmi_fail(error, VMI_INVALID,
                        "this subjob has %" PRIu64 " ranks, more than -grid-procs %" PRIu32
                        ". Lower -np, or raise -grid-procs at every site.",
                        total, arguments->grid.total_ranks);
    return VMI_OK;
}

vmi_status place_surveyed_job(struct job *job, struct vmi_error *error)
{
    if (count_ranks(error) != VMI_OK)
        return VMI_INVALID;
    slots = (uint32_t) VMI_MIN(vmi_hosts_slots(usual_hosts), (uint64_t) VMI_RANK_LIMIT);
    free(job->ranks);
    job->rank_count = job->part_count = 0;
    place_ranks(job, launcher->arguments.host_lists);
    struct rank *ranks = job->ranks;
    for (uint32_t i = 0; i < job->program_count; ranks += job->programs[i++].count)
        mapping_order(job, ranks, job->programs[i].count);
    for (uint32_t i = 0; i < job->rank_count && i < rank_file.slots.count; i++)
        job->ranks[i].slots = rank_file.slots.items[i];
    return VMI_OK;
}

/* With a rank on each, hosts that are lost or slow are dealt with as in any job. */
static void stand_in_on_every_host(struct job *job)
{
    for (uint32_t i = 0; i < job->program_count; i++) {
        const struct vmi_hosts *hosts = own_hosts_of(i);
        for (size_t entry = 0; hosts && entry < hosts->count; entry++)
            part_on(job, daemon_for(hosts->entries[entry].name));
    }
    job->rank_count = job->part_count;
    job->ranks = vmi_allocate_zeroed(job->rank_count, sizeof *job->ranks);
    for (uint32_t part = 0; part < job->part_count; part++) {
        job->parts[part].rank_count = 1;
        job->ranks[part] = (struct rank){.job = job, .part = part};
    }
    job->state = JOB_SURVEYING;
}

struct job *place_first_job(void)
{
    const struct arguments *arguments = &launcher->arguments;
    const struct vmi_policy *policy = &arguments->policy;
    usual_hosts = arguments->host_lists[0] ? arguments->host_lists[0] : default_hosts();
    if (policy->rank_file)
        load_rank_file(policy->rank_file);
    for (uint32_t i = 0; policy->avoids_own_host && i < arguments->program_count; i++) {
        struct vmi_hosts *hosts = own_hosts_of(i);
        if (hosts)
            vmi_hosts_drop_local(hosts);
        if (hosts && hosts->count == 0)
            reject("-nolocal leaves no host; name others with -host");
    }
    struct job *job = add_job(arguments->programs, arguments->program_count);
    struct vmi_error error;
    if (vmi_policy_needs_survey(policy))
        stand_in_on_every_host(job);
    else if (place_surveyed_job(job, &error) != VMI_OK)
        reject("%s", error.text);
    return job;
}
