/* Who talks to whom: an undirected graph of ranks, weighted by the bytes sent either way. */
#ifndef VMI_PROFILE_GRAPH_H
#define VMI_PROFILE_GRAPH_H

#include "profile/profile.h"

struct vmi_edge {
    uint32_t sender, receiver;
    uint64_t bytes;
};

/* Vertex v's edges are those from first[v] up to first[v + 1]. The weights sum to under 2^62. */
struct vmi_graph {
    uint32_t size;
    size_t *first;
    uint32_t *neighbours;
    int64_t *weights;
};

/* The application's own traffic. What collectives sent depends on the placement, so it is left
 * out. A pair may appear more than once. Release with free. */
struct vmi_edge *vmi_application_edges(const struct vmi_profile *profile, size_t *count);

/* Every rank in edges must be below size. */
void vmi_graph_build(struct vmi_graph *graph, uint32_t size, const struct vmi_edge *edges,
                     size_t count);
void vmi_graph_of_profile(struct vmi_graph *graph, const struct vmi_profile *profile);
/* Vertex i of subset is members[i]. scratch has a zero for each vertex, and is left that way. */
void vmi_graph_subset(const struct vmi_graph *graph, const uint32_t *members, uint32_t count,
                      uint32_t *scratch, struct vmi_graph *subset);
void vmi_graph_free(struct vmi_graph *graph);

/* The weight of the edges between different parts. */
uint64_t vmi_graph_cut(const struct vmi_graph *graph, const uint32_t *part_of);

#endif
