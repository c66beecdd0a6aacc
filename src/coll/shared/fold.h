/* Reduces the pieces of a group's branches to the group's own, as groups.h describes them. */
#ifndef VMI_COLL_SHARED_FOLD_H
#define VMI_COLL_SHARED_FOLD_H

#include "coll/shared/groups.h"
#include "coll/stream.h"

/* Where the first piece's bytes are, and how much further on those of each next one. */
struct vmi_pieces {
    const char *bytes;
    uint64_t stride;
};

/* Reduces length bytes of each piece. The room must hold that many for each of the group's
 * operands. Nothing overlaps. */
void vmi_group_fold(const struct vmi_group *group, const struct vmi_pieces *branches,
                    const struct vmi_reducer *reducer, uint64_t length, char *room, char *results,
                    uint64_t result_stride);

#endif
