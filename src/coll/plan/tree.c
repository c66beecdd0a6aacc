#include "coll/plan/tree.h"

void vmi_tree_find(const struct vmi_draft *draft, struct vmi_span span, uint32_t top,
                   struct vmi_tree *tree)
{
    uint32_t me = draft->plan->position;
    tree->parent = VMI_NOBODY;
    tree->span = span;
    tree->child_count = 0;
    while (vmi_span_size(span) > 1) {
        uint32_t middle = vmi_layout_middle(draft->layout, span);
        struct vmi_span low = {span.first, middle}, high = {middle, span.end};
        struct vmi_span far = top < middle ? high : low;
        struct vmi_branch branch = {vmi_layout_pick(draft->layout, far, draft->turn), far};
        if (top == me && !vmi_span_holds(draft->plan->stands_for, far.first))
            tree->children[tree->child_count++] = branch;
        if (branch.top == me) {
            tree->parent = top;
            tree->span = far;
        }
        if (vmi_span_holds(far, me))
            top = branch.top;
        span = me < middle ? low : high;
    }
}

struct vmi_value vmi_tree_fold(const struct vmi_draft *draft, const struct vmi_tree *tree,
                               struct vmi_value own)
{
    /* Parts too long for a segment cannot be cut, so they take turns in two buffers. */
    bool takes_turns = own.region.length > draft->plan->limits->site_segment_most;
    struct vmi_value spent = vmi_value_at(VMI_INPUT, 0, 0);
    for (uint32_t i = tree->child_count; i-- > 0;) {
        uint32_t child = tree->children[i].top, rank = draft->layout->rank_at[child];
        struct vmi_value part =
            takes_turns && spent.region.space == VMI_SCRATCH
                ? vmi_round_receive_over(draft->round, spent, rank, VMI_CHANNEL_UP)
                : vmi_round_receive(draft->round, own.region.length, rank, VMI_CHANNEL_UP);
        struct vmi_value total = child < draft->plan->position
                                     ? vmi_round_combine(draft->round, part, own)
                                     : vmi_round_combine(draft->round, own, part);
        spent.region = total.region.offset == part.region.offset ? own.region : part.region;
        spent.producer = total.producer;
        own = total;
    }
    if (tree->parent != VMI_NOBODY)
        vmi_draft_send(draft, own, tree->parent, VMI_CHANNEL_UP);
    return own;
}

void vmi_tree_pass_down(const struct vmi_draft *draft, const struct vmi_tree *tree,
                        struct vmi_value value, uint32_t has_it)
{
    for (uint32_t i = 0; i < tree->child_count; i++)
        if (tree->children[i].top != has_it)
            vmi_draft_send(draft, value, tree->children[i].top, VMI_CHANNEL_DOWN);
}
