/* The tree inside a site. A span is halved again and again, first between hosts and then within
 * them, so data enters a host once. Every subtree is a span, which keeps reductions in order and
 * gathered blocks side by side, whichever rank is at the top. */
#ifndef VMI_COLL_PLAN_TREE_H
#define VMI_COLL_PLAN_TREE_H

#include "coll/plan/planner.h"

#define VMI_NOBODY UINT32_MAX

/* Hosts and the ranks of a host each halve at most 32 times. */
enum { VMI_TREE_DEPTH = 64 };

struct vmi_branch {
    uint32_t top;
    struct vmi_span span;
};

/* The planning rank's place in a tree. */
struct vmi_tree {
    uint32_t parent;      /* VMI_NOBODY at the top */
    struct vmi_span span; /* the rank and all below it */
    uint32_t child_count;
    struct vmi_branch children[VMI_TREE_DEPTH]; /* the largest first */
};

/* The planning rank must be in the span. Ranks that it stands for are not among its children. */
void vmi_tree_find(const struct vmi_draft *draft, struct vmi_span span, uint32_t top,
                   struct vmi_tree *tree);

/* Reduces towards the top, where the result is the whole span's. */
struct vmi_value vmi_tree_fold(const struct vmi_draft *draft, const struct vmi_tree *tree,
                               struct vmi_value own);

/* Sends a value on to the children, apart from one that has it already, or VMI_NOBODY. */
void vmi_tree_pass_down(const struct vmi_draft *draft, const struct vmi_tree *tree,
                        struct vmi_value value, uint32_t has_it);

#endif
