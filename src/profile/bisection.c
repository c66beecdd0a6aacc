#include "profile/bisection.h"

#include "util/base.h"
#include "util/memory.h"

#include <metis.h>
#include <stdlib.h>
#include <string.h>

/* METIS adds weights up in 32 bits. */
static idx_t *scaled_weights(const struct vmi_graph *graph)
{
    size_t entries = graph->first[graph->size];
    int64_t total = 0;
    for (size_t entry = 0; entry < entries; entry++)
        total += graph->weights[entry];
    int64_t unit = total / (INT32_MAX / 4) + 1;
    idx_t *weights = vmi_allocate_zeroed(entries, sizeof *weights);
    for (size_t entry = 0; entry < entries; entry++)
        weights[entry] = (idx_t) VMI_MAX(graph->weights[entry] / unit, 1);
    return weights;
}

/* Leaves side_of alone if METIS cannot help. */
static void ask_metis(const struct vmi_bisection *goal, unsigned seed, uint32_t *side_of)
{
    const struct vmi_graph *graph = goal->graph;
    size_t entries = graph->first[graph->size];
    if (entries == 0 || entries > INT32_MAX / 4)
        return;
    idx_t *first = vmi_allocate_zeroed((size_t) graph->size + 1, sizeof *first);
    idx_t *neighbours = vmi_allocate_zeroed(entries, sizeof *neighbours);
    idx_t *sides = vmi_allocate_zeroed(graph->size, sizeof *sides);
    idx_t *weights = scaled_weights(graph);
    for (size_t vertex = 0; vertex <= graph->size; vertex++)
        first[vertex] = (idx_t) graph->first[vertex];
    for (size_t entry = 0; entry < entries; entry++)
        neighbours[entry] = (idx_t) graph->neighbours[entry];

    idx_t size = (idx_t) graph->size, constraints = 1, parts = 2, cut = 0;
    real_t shares[2] = {(real_t) goal->first_size / (real_t) size};
    shares[1] = 1 - shares[0];
    idx_t options[METIS_NOPTIONS];
    METIS_SetDefaultOptions(options);
    options[METIS_OPTION_SEED] = (idx_t) seed;
    if (METIS_PartGraphRecursive(&size, &constraints, first, neighbours, NULL, NULL, weights,
                                 &parts, shares, NULL, options, &cut, sides) == METIS_OK)
        for (uint32_t vertex = 0; vertex < graph->size; vertex++)
            side_of[vertex] = sides[vertex] != 0;
    free(first);
    free(neighbours);
    free(sides);
    free(weights);
}

/* Tries alternate: METIS; then one side with a single vertex, which refining grows. Growing finds
 * the small, tight groups that METIS blurs. */
static void make_start(const struct vmi_bisection *goal, unsigned try, unsigned tries,
                       uint32_t *side_of)
{
    uint32_t size = goal->graph->size;
    for (uint32_t vertex = 0; vertex < size; vertex++)
        side_of[vertex] = vertex >= goal->first_size;
    if (try % 2 == 0) {
        ask_metis(goal, try + 1, side_of);
        if (goal->pin != VMI_UNPINNED && side_of[0] != goal->pin && try % 4 == 0)
            for (uint32_t vertex = 0; vertex < size; vertex++)
                side_of[vertex] ^= 1;
        return;
    }
    uint32_t smaller_side = 2 * goal->first_size > size;
    for (uint32_t vertex = 0; vertex < size; vertex++)
        side_of[vertex] = !smaller_side;
    side_of[(uint64_t) size * (try - 1) / tries] = smaller_side;
}

void vmi_bisect(const struct vmi_bisection *goal, unsigned tries, uint32_t *side_of)
{
    uint32_t *trial = vmi_allocate_zeroed(goal->graph->size, sizeof *trial);
    uint64_t best_cut = UINT64_MAX;
    for (unsigned try = 0; try < tries && best_cut > 0; try++) {
        make_start(goal, try, tries, trial);
        vmi_bisection_refine(goal, trial);
        uint64_t cut = vmi_graph_cut(goal->graph, trial);
        if (cut < best_cut) {
            best_cut = cut;
            memcpy(side_of, trial, goal->graph->size * sizeof *trial);
        }
    }
    free(trial);
}
