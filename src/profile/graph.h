/* Who talked to whom in a finished job. */
#ifndef VMI_PROFILE_GRAPH_H
#define VMI_PROFILE_GRAPH_H

#include "profile/profile.h"
#include "util/graph/graph.h"

/* The application's own traffic. What collectives sent depends on the placement, so it is left
 * out. A pair may appear more than once. Release with free. */
struct vmi_edge *vmi_application_edges(const struct vmi_profile *profile, size_t *count);
void vmi_graph_of_profile(struct vmi_graph *graph, const struct vmi_profile *profile);

#endif
