/* Splits a graph into two sides of exact sizes. METIS finds the shape, but only comes near the
 * sizes; Fiduccia-Mattheyses moves then make them exact, at the least cost to the cut. */
#ifndef VMI_PROFILE_BISECTION_H
#define VMI_PROFILE_BISECTION_H

#include "util/graph/refine.h"

/* The best of several tries. The same input gives the same answer. */
void vmi_bisect(const struct vmi_bisection *goal, unsigned tries, uint32_t *side_of);

#endif
