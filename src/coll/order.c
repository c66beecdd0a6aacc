/* The sites' vertices are halved again and again, and then those of each site's hosts. A halving
 * refines several starts, and keeps the best. */
#include "coll/order.h"

#include "util/base.h"
#include "util/graph/refine.h"
#include "util/memory.h"

#include <stdlib.h>
#include <string.h>

/* Work counts vertices and edge ends. A limit on it, not on time, keeps the answer repeatable. */
enum { LEAST_SEEDS = 1, MOST_SEEDS = 16, SEEDS_WORK = 500000 };

struct solver {
    const struct vmi_graph *graph;
    const struct vmi_grid *grid; /* or NULL */
    uint32_t seeds;
    uint32_t *scratch; /* for vmi_graph_subset */
};

/* Parts that follow each other in a line of vertices. */
struct parts {
    const uint32_t *starts; /* with the end of the last */
    uint32_t count;
};

struct halving {
    struct vmi_bisection goal;
    uint32_t *trial, *best;
    uint64_t best_cut;
};

static void try_start(struct halving *halving)
{
    const struct vmi_graph *graph = halving->goal.graph;
    vmi_bisection_refine(&halving->goal, halving->trial);
    uint64_t cut = vmi_graph_cut(graph, halving->trial);
    if (cut < halving->best_cut) {
        halving->best_cut = cut;
        memcpy(halving->best, halving->trial, graph->size * sizeof *halving->best);
    }
}

static int compare_keys(const void *first, const void *second)
{
    uint64_t a = *(const uint64_t *) first, b = *(const uint64_t *) second;
    return (a > b) - (a < b);
}

/* Cuts across a dimension whose neighbours are stride apart. */
static void try_plane(struct halving *halving, const uint32_t *members, uint32_t stride,
                      uint32_t side)
{
    uint32_t size = halving->goal.graph->size;
    uint64_t *keys = vmi_allocate(size * sizeof *keys);
    for (uint32_t i = 0; i < size; i++)
        keys[i] = (uint64_t) (members[i] / stride % side) << 32 | i;
    qsort(keys, size, sizeof *keys, compare_keys);
    for (uint32_t i = 0; i < size; i++)
        halving->trial[(uint32_t) keys[i]] = i >= halving->goal.first_size;
    free(keys);
    try_start(halving);
}

static void try_planes(struct halving *halving, const uint32_t *members,
                       const struct vmi_grid *grid)
{
    uint32_t stride = 1;
    for (int dimension = grid->dimensions - 1; dimension >= 0; dimension--) {
        uint32_t side = (uint32_t) grid->sides[dimension];
        if (side > 1)
            try_plane(halving, members, stride, side);
        stride *= side;
    }
}

/* The smaller side starts as one vertex, and refining grows it. */
static void try_seeds(struct halving *halving, uint32_t seeds)
{
    uint32_t size = halving->goal.graph->size, smaller = 2 * halving->goal.first_size > size;
    seeds = VMI_MIN(seeds, size);
    for (uint32_t seed = 0; seed < seeds && halving->best_cut > 0; seed++) {
        for (uint32_t vertex = 0; vertex < size; vertex++)
            halving->trial[vertex] = !smaller;
        halving->trial[(uint64_t) size * seed / seeds] = smaller;
        try_start(halving);
    }
}

/* Brings the vertices of the first side to the front. Each side keeps its order. */
static void halve(const struct solver *solver, uint32_t *members, uint32_t size,
                  uint32_t first_size)
{
    struct vmi_graph subset;
    vmi_graph_subset(solver->graph, members, size, solver->scratch, &subset);
    struct halving halving = {{&subset, first_size, VMI_UNPINNED},
                              vmi_allocate_zeroed(size, sizeof(uint32_t)),
                              vmi_allocate_zeroed(size, sizeof(uint32_t)),
                              UINT64_MAX};
    for (uint32_t i = first_size; i < size; i++)
        halving.trial[i] = 1;
    try_start(&halving);
    if (solver->grid)
        try_planes(&halving, members, solver->grid);
    else
        try_seeds(&halving, solver->seeds);

    uint32_t next[2] = {0, first_size};
    for (uint32_t i = 0; i < size; i++)
        halving.trial[next[halving.best[i]]++] = members[i];
    memcpy(members, halving.trial, size * sizeof *members);
    free(halving.trial);
    free(halving.best);
    vmi_graph_free(&subset);
}

/* NOLINTNEXTLINE(misc-no-recursion): as deep as the logarithm of the parts */
static void divide(const struct solver *solver, uint32_t *members, struct parts parts)
{
    if (parts.count == 1)
        return;
    uint32_t half = parts.count / 2, first_size = parts.starts[half] - parts.starts[0];
    halve(solver, members, parts.starts[parts.count] - parts.starts[0], first_size);
    divide(solver, members, (struct parts){parts.starts, half});
    divide(solver, members + first_size, (struct parts){parts.starts + half, parts.count - half});
}

static uint64_t cut_between(const struct solver *solver, const uint32_t *members,
                            struct parts parts)
{
    uint32_t first = parts.starts[0], size = parts.starts[parts.count] - first;
    uint32_t *part_of = vmi_allocate_zeroed(size, sizeof *part_of);
    for (uint32_t part = 0; part < parts.count; part++)
        for (uint32_t position = parts.starts[part]; position < parts.starts[part + 1]; position++)
            part_of[position - first] = part;
    struct vmi_graph subset;
    vmi_graph_subset(solver->graph, members, size, solver->scratch, &subset);
    uint64_t cut = vmi_graph_cut(&subset, part_of);
    vmi_graph_free(&subset);
    free(part_of);
    return cut;
}

/* Changes the vertices of these parts only if that lowers the cut between them. */
static void improve(const struct solver *solver, uint32_t *vertex_at, struct parts parts)
{
    if (parts.count == 1)
        return;
    uint32_t *members = vertex_at + parts.starts[0];
    size_t bytes = (parts.starts[parts.count] - parts.starts[0]) * sizeof *members;
    uint32_t *trial = vmi_duplicate(members, bytes);
    divide(solver, trial, parts);
    if (cut_between(solver, trial, parts) < cut_between(solver, members, parts))
        memcpy(members, trial, bytes);
    free(trial);
}

static uint32_t *order(const struct vmi_graph *graph, const struct vmi_grid *grid,
                       const struct vmi_place *places)
{
    uint32_t size = graph->size;
    size_t seeds = SEEDS_WORK / (size + graph->first[size]);
    const struct solver solver = {graph, grid,
                                  (uint32_t) VMI_MIN(VMI_MAX(seeds, LEAST_SEEDS), MOST_SEEDS),
                                  vmi_allocate_zeroed(size, sizeof(uint32_t))};
    struct vmi_layout *layout = vmi_layout_create(places, size);
    uint32_t *vertex_at = vmi_duplicate(layout->rank_at, size * sizeof *vertex_at);
    improve(&solver, vertex_at, (struct parts){layout->site_starts, layout->site_count});
    for (uint32_t site = 0; site < layout->site_count; site++) {
        struct vmi_span span = vmi_layout_site(layout, site);
        uint32_t first = layout->host_at[span.first], last = layout->host_at[span.end - 1];
        improve(&solver, vertex_at, (struct parts){layout->host_starts + first, last - first + 1});
    }
    uint32_t *vertex_of = vmi_allocate(size * sizeof *vertex_of);
    for (uint32_t position = 0; position < size; position++)
        vertex_of[layout->rank_at[position]] = vertex_at[position];
    free(vertex_at);
    free(solver.scratch);
    vmi_layout_destroy(layout);
    return vertex_of;
}

uint32_t *vmi_order_graph(const struct vmi_graph *graph, const struct vmi_place *places)
{
    return order(graph, NULL, places);
}

void vmi_grid_graph(const struct vmi_grid *grid, struct vmi_graph *graph)
{
    uint32_t size = 1, long_sides = 0;
    for (int dimension = 0; dimension < grid->dimensions; dimension++) {
        size *= (uint32_t) grid->sides[dimension];
        long_sides += grid->sides[dimension] > 1;
    }
    struct vmi_edge *edges = vmi_allocate_zeroed((size_t) size * long_sides, sizeof *edges);
    size_t count = 0;
    uint32_t stride = size;
    for (int dimension = 0; dimension < grid->dimensions; dimension++) {
        uint32_t side = (uint32_t) grid->sides[dimension];
        stride /= side;
        for (uint32_t vertex = 0; side > 1 && vertex < size; vertex++) {
            if (vertex / stride % side < side - 1)
                edges[count++] = (struct vmi_edge){vertex, vertex + stride, 1};
            else if (grid->periods[dimension])
                edges[count++] = (struct vmi_edge){vertex, vertex - (side - 1) * stride, 1};
        }
    }
    vmi_graph_build(graph, size, edges, count);
    free(edges);
}

uint32_t *vmi_order_grid(const struct vmi_grid *grid, const struct vmi_place *places)
{
    struct vmi_graph graph;
    vmi_grid_graph(grid, &graph);
    uint32_t *vertex_of = order(&graph, grid, places);
    vmi_graph_free(&graph);
    return vertex_of;
}
