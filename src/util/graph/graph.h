/* Who talks to whom: an undirected graph of ranks, weighted by the bytes sent either way. */
#ifndef VMI_UTIL_GRAPH_GRAPH_H
#define VMI_UTIL_GRAPH_GRAPH_H

#include <stddef.h>
#include <stdint.h>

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

/* Every rank in edges must be below size. */
void vmi_graph_build(struct vmi_graph *graph, uint32_t size, const struct vmi_edge *edges,
                     size_t count);
/* Vertex i of subset is members[i]. scratch has a zero for each vertex, and is left that way. */
void vmi_graph_subset(const struct vmi_graph *graph, const uint32_t *members, uint32_t count,
                      uint32_t *scratch, struct vmi_graph *subset);
void vmi_graph_free(struct vmi_graph *graph);

/* The weight of the edges between different parts. */
uint64_t vmi_graph_cut(const struct vmi_graph *graph, const uint32_t *part_of);

#endif
