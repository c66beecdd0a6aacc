/* The tree of a host's ranks, as nested groups. Ranks are lined up by their seats, so that every
 * package, NUMA node and cache is one span of places. A group is a span, cut into a few branches,
 * and each branch of several ranks is a group in turn. Cuts fall between the largest domains first.
 *
 * A reduction must group its operands as the plans do, by halving the ranks again and again,
 * wherever they sit. So a group passes on one partial result for each of its pieces: the largest
 * such halves that lie wholly in it. That is one piece where the domains hold a power of two of
 * consecutive ranks, and one for each rank where ranks are dealt out to them in turn. */
#ifndef VMI_COLL_SHARED_GROUPS_H
#define VMI_COLL_SHARED_GROUPS_H

#include "coll/plan/layout.h"
#include "coll/shared/seat.h"

/* A core fetches about this many cache lines at once. So few ranks are one group, wherever they
 * sit, since another level would only add a hop. */
enum { VMI_GROUP_BRANCHES = 8 };

/* A piece of a branch: how many ranks it sums, and which of that branch's pieces it is. */
struct vmi_group_operand {
    uint32_t ranks, branch, index;
};

struct vmi_group {
    uint32_t branch_count, own_branch;
    uint32_t starts[VMI_GROUP_BRANCHES + 1]; /* places, with the group's end as the last */
    uint32_t pieces_of_branch[VMI_GROUP_BRANCHES];
    uint32_t piece_count;
    uint32_t *piece_ranks;              /* in rank order */
    struct vmi_group_operand *operands; /* the same */
};

/* As one rank sees it. */
struct vmi_groups {
    uint32_t *rank_at, *place_of;
    uint32_t depth;
    struct vmi_group *levels; /* those that hold the rank, from the whole host down */
    /* The rest is the same at every rank. */
    bool spans_domains;
    uint32_t greatest_depth, most_operands; /* on any way from a rank to the top */
};

/* For two or more ranks. Without seats, all are alike. */
void vmi_groups_init(struct vmi_groups *groups, const struct vmi_seat *seats, uint32_t rank,
                     uint32_t size);
void vmi_groups_free(struct vmi_groups *groups);

static inline struct vmi_span vmi_group_span(const struct vmi_group *group)
{
    return (struct vmi_span){group->starts[0], group->starts[group->branch_count]};
}

static inline struct vmi_span vmi_group_branch(const struct vmi_group *group, uint32_t branch)
{
    return (struct vmi_span){group->starts[branch], group->starts[branch + 1]};
}

#endif
