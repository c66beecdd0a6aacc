/* Applies a job's policy to this host's processors. */
#include "launch/vmieyes/daemon.h"

#include "util/memory.h"

#include <stdlib.h>

static hwloc_topology_t topology_for(const struct vmi_policy *policy)
{
    static hwloc_topology_t with_caches;
    if (!vmi_binding_needs_caches(policy))
        return host->topology;
    if (!with_caches)
        with_caches = vmi_topology_load(true);
    return with_caches;
}

void processors_survey(struct vmi_reader *message)
{
    struct vmi_policy policy = vmi_policy_read(message);
    if (!message->failed) {
        struct vmi_survey survey;
        struct vmi_error error = {""};
        vmi_status status = vmi_binding_survey(topology_for(&policy), &policy, &survey, &error);
        struct vmi_writer answer = {0};
        vmi_write_u32(&answer, 0);
        vmi_write_u32(&answer, status == VMI_OK ? 0 : VMI_EXIT_USAGE);
        vmi_write_text(&answer, error.text);
        vmi_write_u32(&answer, survey.objects);
        vmi_write_u32(&answer, survey.room);
        vmi_channel_send_writer(host->channel, VMI_CONTROL_SURVEYED, &answer);
    }
    vmi_words_free(&policy.lists);
}

vmi_status processors_choose(struct job *job, struct vmi_error *error)
{
    const struct vmi_policy *policy = &job->launch.policy;
    uint32_t ranks = 0;
    for (uint32_t i = 0; i < job->launch.program_count; i++)
        ranks += job->launch.programs[i].count;
    return vmi_binding_choose(topology_for(policy), policy, ranks, &job->bindings, error);
}

hwloc_const_cpuset_t processors_of(const struct rank *rank)
{
    hwloc_const_cpuset_t processors = rank->job->bindings.items[rank - rank->job->ranks];
    return hwloc_bitmap_iszero(processors) ? NULL : processors;
}

void processors_report(const struct rank *rank)
{
    if (!rank->job->launch.policy.reports)
        return;
    hwloc_const_cpuset_t processors = processors_of(rank);
    char *place = processors ? vmi_topology_describe(host->topology, processors) : NULL;
    char *text = place ? vmi_text_format("is bound to %s", place) : vmi_text_copy("is not bound");
    struct vmi_writer message = rank_message(rank);
    vmi_write_text(&message, text);
    vmi_channel_send_writer(host->channel, VMI_CONTROL_BOUND, &message);
    free(text);
    free(place);
}
