/* The part of -map-by and -rank-by that concerns hosts. The daemons do the rest. */
#include "launch/mpirun/launcher.h"

#include "util/memory.h"

#include <stdlib.h>

static uint32_t objects_on(const char *host)
{
    if (launcher->arguments.policy.map.level == VMI_LEVEL_HOST)
        return 1;
    return daemon_for(host)->survey.objects;
}

static void count_slots(struct vmi_hosts *hosts)
{
    const struct vmi_policy *policy = &launcher->arguments.policy;
    uint32_t ranks_per_host = launcher->arguments.ranks_per_host;
    if (ranks_per_host > 0) {
        vmi_hosts_set_slots(hosts, ranks_per_host);
        return;
    }
    if (policy->ranks_per_object == 0 && policy->cpus_per_rank == 0)
        return;
    if (policy->spread != VMI_SPREAD_ENTRIES)
        vmi_hosts_merge(hosts);
    for (struct vmi_host_entry *entry = hosts->entries; entry < hosts->entries + hosts->count;
         entry++) {
        uint64_t slots = policy->ranks_per_object;
        if (slots > 0)
            slots *= objects_on(entry->name);
        else
            slots = VMI_MIN(entry->slots, daemon_for(entry->name)->survey.room);
        entry->slots = (uint32_t) VMI_MIN(slots, (uint64_t) VMI_RANK_LIMIT);
    }
}

void mapping_apply(struct vmi_hosts *hosts)
{
    enum vmi_spread spread = launcher->arguments.policy.spread;
    for (size_t i = 0; spread == VMI_SPREAD_ENTRIES && i < hosts->count; i++)
        hosts->entries[i].slots = 1;
    count_slots(hosts);
    if (spread != VMI_SPREAD_HOSTS && spread != VMI_SPREAD_OBJECTS)
        return;
    vmi_hosts_merge(hosts);
    uint32_t *turns = vmi_allocate_zeroed(hosts->count, sizeof *turns);
    for (size_t i = 0; i < hosts->count; i++)
        turns[i] = spread == VMI_SPREAD_HOSTS ? 1 : objects_on(hosts->entries[i].name);
    vmi_hosts_deal(hosts, turns);
    free(turns);
}

/* How many ranks a host numbers before the next has its turn. */
static uint32_t turn_of(const struct part *part)
{
    enum vmi_order order = launcher->arguments.policy.order;
    if (order == VMI_ORDER_SPAN)
        return objects_on(part->daemon->host);
    return order == VMI_ORDER_HOST ? 1 : UINT32_MAX;
}

void mapping_order(const struct job *job, struct rank *ranks, uint32_t count)
{
    if (launcher->arguments.policy.order == VMI_ORDER_MAPPED)
        return;
    uint32_t *left = vmi_allocate_zeroed(job->part_count, sizeof *left);
    for (uint32_t i = 0; i < count; i++)
        left[ranks[i].part]++;
    for (uint32_t next = 0, part = 0; next < count; part = (part + 1) % job->part_count)
        for (uint32_t turn = turn_of(&job->parts[part]); turn > 0 && left[part] > 0; turn--) {
            ranks[next++].part = part;
            left[part]--;
        }
    free(left);
}
