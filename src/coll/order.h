/* Which rank plays which vertex of a topology, so that little traffic passes between sites and,
 * after that, between hosts.
 *
 * Every rank works the order out for itself, and must find the same one. That rules out METIS: its
 * answer depends on its build and on rand(), which it seeds, and the application may have brought
 * another METIS under the same names. */
#ifndef VMI_COLL_ORDER_H
#define VMI_COLL_ORDER_H

#include "coll/plan/layout.h"
#include "util/graph/graph.h"

/* A Cartesian topology, in MPI's terms. The last dimension varies fastest. */
struct vmi_grid {
    int dimensions;
    const int *sides, *periods;
};

/* Each gives every rank's vertex, which is the rank itself unless another order is better. There is
 * a place for each vertex. Release with free. */
uint32_t *vmi_order_graph(const struct vmi_graph *graph, const struct vmi_place *places);
uint32_t *vmi_order_grid(const struct vmi_grid *grid, const struct vmi_place *places);

/* Its edges weigh what a halo exchange sends along them. */
void vmi_grid_graph(const struct vmi_grid *grid, struct vmi_graph *graph);

#endif
