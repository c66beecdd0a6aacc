/* Decides which host runs each rank. */
#include "launch/mpirun/launcher.h"

#include "launch/binding.h"
#include "util/memory.h"
#include "util/options.h"

#include <inttypes.h>
#include <sched.h>
#include <stdlib.h>

#define reject(...) vmi_usage_error(&(struct vmi_command){.name = launcher->name}, __VA_ARGS__)

static struct vmi_hosts *usual_hosts; /* for programs that name none */
static uint64_t slots;

uint64_t placement_slots(void)
{
    return slots;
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

struct job *place_job(struct vmi_program *programs, struct vmi_hosts *const *host_lists,
                      uint32_t count)
{
    struct job *job = job_add();
    job->programs = programs;
    job->program_count = count;
    for (uint32_t i = 0; i < count; i++)
        job->rank_count += programs[i].count;
    job->ranks = vmi_allocate_zeroed(job->rank_count, sizeof *job->ranks);
    struct rank *rank = job->ranks;
    for (uint32_t i = 0; i < count; i++) {
        struct vmi_hosts *hosts = host_lists[i] ? host_lists[i] : usual_hosts;
        for (uint32_t left = programs[i].count; left > 0; left--) {
            uint32_t part = part_on(job, daemon_for(vmi_hosts_take(hosts)));
            job->parts[part].rank_count++;
            *rank++ = (struct rank){.job = job, .program = i, .part = part};
        }
    }
    return job;
}

/* Telling cores from their threads takes hwloc, so it is done only if the job's size needs it. */
static uint32_t count_own_slots(bool exactly)
{
    cpu_set_t allowed;
    if (!exactly && sched_getaffinity(0, sizeof allowed, &allowed) == 0)
        return (uint32_t) CPU_COUNT(&allowed);
    hwloc_topology_t topology = vmi_topology_load();
    uint32_t cores = vmi_topology_cores(topology);
    hwloc_topology_destroy(topology);
    return cores;
}

static struct vmi_hosts *default_hosts(bool size_is_given)
{
    struct vmi_hosts *hosts = vmi_allocate_zeroed(1, sizeof *hosts);
    const char *nodes = getenv("SLURM_JOB_NODELIST"), *counts = getenv("SLURM_TASKS_PER_NODE");
    struct vmi_error error;
    if (!nodes || !getenv("SLURM_JOB_ID"))
        vmi_hosts_add(hosts, "localhost", count_own_slots(!size_is_given));
    else if (vmi_hosts_parse_slurm(hosts, nodes,
                                   counts ? counts : getenv("SLURM_JOB_CPUS_PER_NODE"),
                                   &error) != VMI_OK)
        reject("%s", error.text);
    return hosts;
}

static uint64_t universe_size(const struct vmi_hosts *hosts)
{
    const char *text = getenv("MPIEXEC_UNIVERSE_SIZE");
    uint64_t size = VMI_MIN(vmi_hosts_slots(hosts), (uint64_t) VMI_RANK_LIMIT);
    struct vmi_error error;
    if (text && *text && vmi_parse_count(text, 1, VMI_RANK_LIMIT, &size, &error) != VMI_OK)
        reject("MPIEXEC_UNIVERSE_SIZE: %s", error.text);
    return size;
}

struct job *place_first_job(void)
{
    const struct arguments *arguments = &launcher->arguments;
    struct vmi_program *programs = arguments->programs;
    usual_hosts = arguments->host_lists[0];
    if (!usual_hosts)
        usual_hosts = default_hosts(programs->count > 0);
    uint64_t total = 0;
    for (uint32_t i = 0; i < arguments->program_count; i++) {
        bool has_own_hosts = arguments->host_lists[i] &&
                             (i == 0 || arguments->host_lists[i] != arguments->host_lists[i - 1]);
        struct vmi_hosts *hosts = arguments->host_lists[i] ? arguments->host_lists[i] : usual_hosts;
        if (arguments->ranks_per_host)
            vmi_hosts_set_slots(hosts, arguments->ranks_per_host);
        uint64_t count = programs[i].count;
        if (count == 0)
            count = has_own_hosts || arguments->program_count == 1 ? vmi_hosts_slots(hosts) : 1;
        total += count;
        programs[i].count = (uint32_t) count;
    }
    if (total > VMI_RANK_LIMIT)
        reject("%" PRIu64 " ranks are too many; a job has at most %d", total, VMI_RANK_LIMIT);
    if (arguments->in_grid && total > arguments->grid.total_ranks)
        reject("this subjob has %" PRIu64 " ranks, more than -grid-procs %" PRIu32
               ". Lower -np, or raise -grid-procs at every site.",
               total, arguments->grid.total_ranks);
    slots = universe_size(usual_hosts);
    return place_job(programs, arguments->host_lists, arguments->program_count);
}
