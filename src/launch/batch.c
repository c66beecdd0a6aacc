#include "launch/batch.h"

#include "launch/text_file.h"
#include "util/base.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* Adds prefix followed by each name that the first item of pattern stands for. Returns the end of
 * that item, or NULL if it is malformed. */
static const char *expand_nodes(struct vmi_hosts *hosts, const char *prefix, const char *pattern)
{
    int length = (int) strcspn(pattern, "[,");
    const char *range = pattern + length, *end = NULL;
    char name[VMI_HOST_NAME_LIMIT + 1];
    if (*range != '[') {
        snprintf(name, sizeof name, "%s%.*s", prefix, length, pattern);
        vmi_hosts_add(hosts, name, 1);
        return vmi_host_name_is_valid(name) && hosts->count <= VMI_RANK_LIMIT ? range : NULL;
    }
    const char *bracket = strchr(range, ']');
    while (bracket && range != bracket) {
        char *after = NULL;
        unsigned long first = strtoul(range + 1, &after, 10), last = first;
        int width = (int) (after - range - 1);
        if (*after == '-')
            last = strtoul(after + 1, &after, 10);
        if (width == 0 || last < first || last > UINT32_MAX || (*after != ',' && after != bracket))
            return NULL;
        for (unsigned long number = first; number <= last; number++) {
            snprintf(name, sizeof name, "%s%.*s%0*lu", prefix, length, pattern, width, number);
            end = expand_nodes(hosts, name, bracket + 1);
            if (!end)
                return NULL;
        }
        range = after;
    }
    return end;
}

static bool apply_counts(struct vmi_hosts *hosts, size_t next, const char *counts)
{
    while (*counts) {
        char *after = NULL;
        unsigned long slots = strtoul(counts, &after, 10), repeats = 1;
        if (strncmp(after, "(x", 2) == 0) {
            repeats = strtoul(after + 2, &after, 10);
            after += *after == ')';
        }
        if (slots == 0 || slots > VMI_RANK_LIMIT || (*after && *after != ','))
            return false;
        for (; repeats > 0 && next < hosts->count; repeats--)
            hosts->entries[next++].slots = (uint32_t) slots;
        counts = after + (*after == ',');
    }
    return true;
}

vmi_status vmi_hosts_parse_slurm(struct vmi_hosts *hosts, const char *nodes, const char *counts,
                                 struct vmi_error *error)
{
    size_t first = hosts->count;
    const char *rest = expand_nodes(hosts, "", nodes);
    while (rest && *rest)
        rest = expand_nodes(hosts, "", rest + 1);
    if (!rest)
        return vmi_fail(error, VMI_INVALID, "cannot read Slurm's list of nodes \"%s\"", nodes);
    if (counts && !apply_counts(hosts, first, counts))
        return vmi_fail(error, VMI_INVALID, "cannot read Slurm's tasks per node \"%s\"", counts);
    return VMI_OK;
}

static vmi_status read_slurm(struct vmi_hosts *hosts, const char *nodes, struct vmi_error *error)
{
    const char *counts = getenv("SLURM_TASKS_PER_NODE");
    return vmi_hosts_parse_slurm(hosts, nodes, counts ? counts : getenv("SLURM_JOB_CPUS_PER_NODE"),
                                 error);
}

/* "HOST SLOTS", and then a queue and processors, which are not ours to use. */
static vmi_status read_grid_engine_line(void *hosts, char *line, VMI_UNUSED unsigned number,
                                        struct vmi_error *error)
{
    line[strcspn(line, "#")] = '\0';
    char *rest = NULL, *name = strtok_r(line, VMI_BLANKS, &rest);
    if (!name)
        return VMI_OK;
    const char *slots = strtok_r(NULL, VMI_BLANKS, &rest);
    return vmi_hosts_add_checked(hosts, name, slots ? slots : "", error);
}

static vmi_status read_grid_engine(struct vmi_hosts *hosts, const char *path,
                                   struct vmi_error *error)
{
    vmi_status status = vmi_text_file_read(path, "hosts", read_grid_engine_line, hosts, error);
    if (status == VMI_OK && hosts->count == 0)
        return vmi_fail(error, VMI_INVALID, "%s names no host", path);
    return status;
}

static const struct {
    const char *job, *hosts; /* variables; the first tells a job from a leftover setting */
    vmi_status (*read)(struct vmi_hosts *hosts, const char *value, struct vmi_error *error);
} systems[] = {
    {"SLURM_JOB_ID", "SLURM_JOB_NODELIST", read_slurm},
    {"PBS_JOBID", "PBS_NODEFILE", vmi_hosts_load},
    {"LSB_JOBID", "LSB_MCPU_HOSTS", vmi_hosts_parse},
    {"LSB_JOBID", "LSB_DJOB_HOSTFILE", vmi_hosts_load},
    {"LSB_JOBID", "LSB_HOSTS", vmi_hosts_parse},
    {"JOB_ID", "PE_HOSTFILE", read_grid_engine},
};

vmi_status vmi_batch_read_hosts(struct vmi_hosts *hosts, struct vmi_error *error)
{
    for (size_t i = 0; i < VMI_COUNT_OF(systems); i++) {
        const char *value = getenv(systems[i].hosts);
        if (!value || !*value || !getenv(systems[i].job))
            continue;
        vmi_status status = systems[i].read(hosts, value, error);
        return status == VMI_OK ? VMI_OK
                                : vmi_fail(error, status, "%s: %s", systems[i].hosts, error->text);
    }
    return VMI_OK;
}
