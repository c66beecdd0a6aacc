#include "profile/graph.h"

#include "util/memory.h"

#include <stdlib.h>

struct vmi_edge *vmi_application_edges(const struct vmi_profile *profile, size_t *count)
{
    struct vmi_edge *edges = vmi_allocate_zeroed(profile->flow_count, sizeof *edges);
    size_t used = 0;
    for (size_t i = 0; i < profile->flow_count; i++) {
        const struct vmi_flow *flow = &profile->flows[i];
        if (flow->origin != VMI_ORIGIN_APPLICATION || flow->sender == flow->receiver)
            continue;
        if (used == 0 || edges[used - 1].sender != flow->sender ||
            edges[used - 1].receiver != flow->receiver)
            edges[used++] = (struct vmi_edge){flow->sender, flow->receiver, 0};
        edges[used - 1].bytes += flow->tally.bytes;
    }
    *count = used;
    return edges;
}

void vmi_graph_of_profile(struct vmi_graph *graph, const struct vmi_profile *profile)
{
    size_t count = 0;
    struct vmi_edge *edges = vmi_application_edges(profile, &count);
    vmi_graph_build(graph, profile->job.size, edges, count);
    free(edges);
}
