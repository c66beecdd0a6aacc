/* Fiduccia-Mattheyses moves, which give the two sides of a graph exact sizes at the least cost to
 * the cut. They use only integers, so every processor finds the same ones. */
#ifndef VMI_UTIL_GRAPH_REFINE_H
#define VMI_UTIL_GRAPH_REFINE_H

#include "util/graph/graph.h"

enum { VMI_UNPINNED = 2 };

struct vmi_bisection {
    const struct vmi_graph *graph;
    uint32_t first_size; /* vertices on side 0; neither side is empty */
    uint32_t pin;        /* the side that vertex 0 must be on, or VMI_UNPINNED */
};

/* Makes any split meet the goal. One that already does never gets worse. */
void vmi_bisection_refine(const struct vmi_bisection *goal, uint32_t *side_of);

#endif
