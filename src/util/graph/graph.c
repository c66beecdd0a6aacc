#include "util/graph/graph.h"

#include "util/memory.h"

#include <stdlib.h>

static void allocate(struct vmi_graph *graph, uint32_t size, size_t entries)
{
    graph->size = size;
    graph->first = vmi_allocate_zeroed((size_t) size + 1, sizeof *graph->first);
    graph->neighbours = vmi_allocate_zeroed(entries, sizeof *graph->neighbours);
    graph->weights = vmi_allocate_zeroed(entries, sizeof *graph->weights);
}

static unsigned shift_that_fits(const struct vmi_edge *edges, size_t count)
{
    double total = 0;
    for (size_t i = 0; i < count; i++)
        total += (double) edges[i].bytes;
    unsigned shift = 0;
    while (total > 0x1p60 * (double) (UINT64_C(1) << shift))
        shift++;
    return shift;
}

/* Also drops loops and edges of no weight. */
static void merge_repeated_edges(struct vmi_graph *graph)
{
    size_t *after_entry = vmi_allocate_zeroed(graph->size, sizeof *after_entry);
    size_t kept = 0, entry = 0;
    for (uint32_t vertex = 0; vertex < graph->size; vertex++) {
        graph->first[vertex] = kept;
        for (; entry < graph->first[vertex + 1]; entry++) {
            uint32_t neighbour = graph->neighbours[entry];
            if (after_entry[neighbour] > graph->first[vertex]) {
                graph->weights[after_entry[neighbour] - 1] += graph->weights[entry];
            } else if (neighbour != vertex && graph->weights[entry] > 0) {
                graph->neighbours[kept] = neighbour;
                graph->weights[kept] = graph->weights[entry];
                after_entry[neighbour] = ++kept;
            }
        }
    }
    graph->first[graph->size] = kept;
    free(after_entry);
}

void vmi_graph_build(struct vmi_graph *graph, uint32_t size, const struct vmi_edge *edges,
                     size_t count)
{
    allocate(graph, size, 2 * count);
    for (size_t i = 0; i < count; i++) {
        graph->first[edges[i].sender]++;
        graph->first[edges[i].receiver]++;
    }
    for (uint32_t vertex = 0; vertex < size; vertex++)
        graph->first[vertex + 1] += graph->first[vertex];
    /* first now holds each list's end, and moves down to its start as the list fills. */
    unsigned shift = shift_that_fits(edges, count);
    for (size_t i = 0; i < count; i++) {
        size_t out = --graph->first[edges[i].sender], back = --graph->first[edges[i].receiver];
        graph->neighbours[out] = edges[i].receiver;
        graph->neighbours[back] = edges[i].sender;
        graph->weights[out] = graph->weights[back] = (int64_t) (edges[i].bytes >> shift);
    }
    merge_repeated_edges(graph);
}

void vmi_graph_subset(const struct vmi_graph *graph, const uint32_t *members, uint32_t count,
                      uint32_t *scratch, struct vmi_graph *subset)
{
    size_t entries = 0, kept = 0;
    for (uint32_t i = 0; i < count; i++) {
        scratch[members[i]] = i + 1;
        entries += graph->first[members[i] + 1] - graph->first[members[i]];
    }
    allocate(subset, count, entries);
    for (uint32_t i = 0; i < count; i++) {
        for (size_t entry = graph->first[members[i]]; entry < graph->first[members[i] + 1]; entry++)
            if (scratch[graph->neighbours[entry]]) {
                subset->neighbours[kept] = scratch[graph->neighbours[entry]] - 1;
                subset->weights[kept++] = graph->weights[entry];
            }
        subset->first[i + 1] = kept;
    }
    for (uint32_t i = 0; i < count; i++)
        scratch[members[i]] = 0;
}

void vmi_graph_free(struct vmi_graph *graph)
{
    free(graph->first);
    free(graph->neighbours);
    free(graph->weights);
    *graph = (struct vmi_graph){0};
}

uint64_t vmi_graph_cut(const struct vmi_graph *graph, const uint32_t *part_of)
{
    uint64_t twice = 0;
    for (uint32_t vertex = 0; vertex < graph->size; vertex++)
        for (size_t entry = graph->first[vertex]; entry < graph->first[vertex + 1]; entry++)
            if (part_of[vertex] != part_of[graph->neighbours[entry]])
                twice += (uint64_t) graph->weights[entry];
    return twice / 2;
}
