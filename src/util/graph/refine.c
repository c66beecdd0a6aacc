#include "util/graph/refine.h"

#include "util/memory.h"

#include <stdbool.h>
#include <stdlib.h>

enum { PASS_LIMIT = 6, LEAST_PATIENCE = 50 };

struct candidate {
    int64_t gain;
    uint32_t vertex;
};

/* A vertex is pushed again when its gain changes; the outdated entry is skipped when it is met. */
struct heap {
    struct candidate *items;
    size_t count, capacity;
};

static void heap_push(struct heap *heap, struct candidate candidate)
{
    if (heap->count == heap->capacity) {
        heap->capacity = 2 * heap->capacity + 64;
        heap->items = vmi_reallocate(heap->items, heap->capacity, sizeof candidate);
    }
    size_t at = heap->count++;
    for (; at > 0 && heap->items[(at - 1) / 2].gain <= candidate.gain; at = (at - 1) / 2)
        heap->items[at] = heap->items[(at - 1) / 2];
    heap->items[at] = candidate;
}

static void heap_pop(struct heap *heap)
{
    struct candidate last = heap->items[--heap->count];
    size_t at = 0;
    for (size_t child = 1; child < heap->count; at = child, child = 2 * at + 1) {
        child += child + 1 < heap->count && heap->items[child + 1].gain > heap->items[child].gain;
        if (heap->items[child].gain <= last.gain)
            break;
        heap->items[at] = heap->items[child];
    }
    heap->items[at] = last;
}

struct refiner {
    const struct vmi_bisection *goal;
    uint32_t *side_of;
    uint32_t first_size;
    int64_t *gains; /* how much the cut falls if the vertex changes sides */
    bool *locked;
    uint32_t *moves;
    struct heap heaps[2];
};

static void start_pass(struct refiner *refiner)
{
    const struct vmi_graph *graph = refiner->goal->graph;
    refiner->heaps[0].count = refiner->heaps[1].count = 0;
    refiner->first_size = 0;
    for (uint32_t vertex = 0; vertex < graph->size; vertex++) {
        uint32_t side = refiner->side_of[vertex];
        int64_t gain = 0;
        for (size_t entry = graph->first[vertex]; entry < graph->first[vertex + 1]; entry++)
            gain += refiner->side_of[graph->neighbours[entry]] == side ? -graph->weights[entry]
                                                                       : graph->weights[entry];
        refiner->gains[vertex] = gain;
        refiner->locked[vertex] = vertex == 0 && refiner->goal->pin != VMI_UNPINNED;
        refiner->first_size += side == 0;
        heap_push(&refiner->heaps[side], (struct candidate){gain, vertex});
    }
}

static const struct candidate *best_of_side(struct refiner *refiner, unsigned side)
{
    struct heap *heap = &refiner->heaps[side];
    while (heap->count && (refiner->locked[heap->items[0].vertex] ||
                           refiner->gains[heap->items[0].vertex] != heap->items[0].gain))
        heap_pop(heap);
    return heap->count ? &heap->items[0] : NULL;
}

static const struct candidate *next_move(struct refiner *refiner)
{
    if (refiner->first_size != refiner->goal->first_size)
        return best_of_side(refiner, refiner->first_size < refiner->goal->first_size);
    const struct candidate *first = best_of_side(refiner, 0), *second = best_of_side(refiner, 1);
    if (!first || !second)
        return NULL;
    return first->gain >= second->gain ? first : second;
}

static void move(struct refiner *refiner, uint32_t vertex)
{
    const struct vmi_graph *graph = refiner->goal->graph;
    uint32_t side = refiner->side_of[vertex] ^= 1;
    refiner->first_size = side == 0 ? refiner->first_size + 1 : refiner->first_size - 1;
    refiner->locked[vertex] = true;
    for (size_t entry = graph->first[vertex]; entry < graph->first[vertex + 1]; entry++) {
        uint32_t neighbour = graph->neighbours[entry], its_side = refiner->side_of[neighbour];
        if (refiner->locked[neighbour])
            continue;
        refiner->gains[neighbour] += (its_side == side ? -2 : 2) * graph->weights[entry];
        heap_push(&refiner->heaps[its_side],
                  (struct candidate){refiner->gains[neighbour], neighbour});
    }
}

/* Moves vertices, even uphill, then goes back to the best exact split seen. True if it moved. */
static bool run_pass(struct refiner *refiner)
{
    start_pass(refiner);
    uint32_t patience = LEAST_PATIENCE + refiner->goal->graph->size / 64;
    uint32_t moved = 0, best_moved = 0;
    bool have_best = refiner->first_size == refiner->goal->first_size;
    int64_t gained = 0, best_gained = 0;
    const struct candidate *next = NULL;
    while ((!have_best || moved - best_moved < patience) && (next = next_move(refiner))) {
        gained += next->gain;
        refiner->moves[moved++] = next->vertex;
        move(refiner, next->vertex);
        if (refiner->first_size == refiner->goal->first_size &&
            (!have_best || gained > best_gained)) {
            have_best = true;
            best_gained = gained;
            best_moved = moved;
        }
    }
    while (moved > best_moved)
        refiner->side_of[refiner->moves[--moved]] ^= 1;
    return best_moved > 0;
}

void vmi_bisection_refine(const struct vmi_bisection *goal, uint32_t *side_of)
{
    uint32_t size = goal->graph->size;
    struct refiner refiner = {
        .goal = goal,
        .side_of = side_of,
        .gains = vmi_allocate_zeroed(size, sizeof *refiner.gains),
        .locked = vmi_allocate_zeroed(size, sizeof *refiner.locked),
        .moves = vmi_allocate_zeroed(size, sizeof *refiner.moves),
    };
    if (goal->pin != VMI_UNPINNED)
        side_of[0] = goal->pin;
    for (unsigned pass = 0; pass < PASS_LIMIT && run_pass(&refiner); pass++)
        continue;
    free(refiner.gains);
    free(refiner.locked);
    free(refiner.moves);
    free(refiner.heaps[0].items);
    free(refiner.heaps[1].items);
}
