/* Cuts a graph into parts of exact sizes, with few bytes between them. */
#ifndef VMI_PROFILE_PARTITION_H
#define VMI_PROFILE_PARTITION_H

#include "profile/graph.h"

/* Each size is at least 1, and together they are the graph's. */
struct vmi_parts {
    const uint32_t *sizes;
    uint32_t count;
    bool first_holds_zero; /* vertex 0 must be in part 0 */
};

/* Vertices fill the parts in order. */
void vmi_partition_in_blocks(const struct vmi_parts *parts, uint32_t *part_of);
/* Returns the cut, which is never more than that of blocks. The same input gives the same answer.
 */
uint64_t vmi_partition(const struct vmi_graph *graph, const struct vmi_parts *parts,
                       uint32_t *part_of);
/* The vertices part by part, each part in ascending order. Release with free. */
uint32_t *vmi_partition_order(const uint32_t *part_of, uint32_t size, uint32_t part_count);

/* A finished job's sites, as it ran and at best. */
struct vmi_placement {
    uint32_t *site_of_rank, *best_site_of_rank;
    uint64_t cut, best_cut;
};
void vmi_placement_review(const struct vmi_profile *profile, struct vmi_placement *placement);
void vmi_placement_free(struct vmi_placement *placement);

#endif
