/* An SVG picture of the bytes between ranks, with each site's ranks side by side. */
#ifndef VMI_PROFILE_HEAT_MAP_H
#define VMI_PROFILE_HEAT_MAP_H

#include "profile/graph.h"

#include <stdio.h>

/* site_of_rank need not be where the ranks ran. In a large job a cell covers several ranks. */
void vmi_heat_map_print(FILE *output, const struct vmi_profile *profile,
                        const uint32_t *site_of_rank, const struct vmi_edge *edges, size_t count);

#endif
