/* Splits a graph into two sides of exact sizes. METIS finds the shape, but only comes near the
 * sizes; Fiduccia-Mattheyses moves then make them exact, at the least cost to the cut. */
#ifndef VMI_PROFILE_BISECTION_H
#define VMI_PROFILE_BISECTION_H

#include "profile/graph.h"

enum { VMI_UNPINNED = 2 };

struct vmi_bisection {
    const struct vmi_graph *graph;
    uint32_t first_size; /* vertices on side 0; neither side is empty */
    uint32_t pin;        /* the side that vertex 0 must be on, or VMI_UNPINNED */
};

/* The best of several tries. The same input gives the same answer. */
void vmi_bisect(const struct vmi_bisection *goal, unsigned tries, uint32_t *side_of);
/* Makes any split meet the goal. One that already does never gets worse. */
void vmi_bisection_refine(const struct vmi_bisection *goal, uint32_t *side_of);

#endif
