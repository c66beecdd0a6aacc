/* Allreduce, and Barrier as an Allreduce of no bytes. Ranks that compute the same total do so from
 * the same parts in the same order, which gives them the same bits. */
#include "coll/plan/crossing.h"

static struct vmi_value input_of(struct vmi_segment segment)
{
    return vmi_value_at(VMI_INPUT, segment.offset, segment.length);
}

/* The top of the tree has the total; it goes to everyone below. */
static void hand_down(const struct vmi_draft *draft, const struct vmi_tree *tree,
                      struct vmi_value total, struct vmi_segment segment)
{
    if (tree->parent != VMI_NOBODY)
        total = vmi_draft_receive(draft, segment.length, tree->parent, VMI_CHANNEL_DOWN);
    total = vmi_round_store(draft->round, total, segment.offset);
    vmi_tree_pass_down(draft, tree, total, VMI_NOBODY);
}

/* The lowest rank of a host stands for it. On a single host, each rank stands for itself. */
static uint32_t leader(const struct vmi_layout *layout, uint32_t member)
{
    return layout->host_count > 1 ? layout->host_starts[member] : member;
}

/* Each half knows its own total, and learns the other's. Halves may differ by one member. */
static struct vmi_value swap_halves(const struct vmi_draft *draft, struct vmi_span members,
                                    uint32_t me, struct vmi_value own)
{
    uint32_t middle = members.first + vmi_span_size(members) / 2;
    struct vmi_span low = {members.first, middle}, high = {middle, members.end};
    struct vmi_span near = me < middle ? low : high, far = me < middle ? high : low;
    uint32_t index = me - near.first;
    for (uint32_t to = far.first + index; to < far.end; to += vmi_span_size(near))
        vmi_draft_send(draft, own, leader(draft->layout, to), VMI_CHANNEL_ACROSS);
    uint32_t from = leader(draft->layout, far.first + (index < vmi_span_size(far) ? index : 0));
    struct vmi_value other = vmi_draft_receive(draft, own.region.length, from, VMI_CHANNEL_ACROSS);
    return me < middle ? vmi_round_combine(draft->round, own, other)
                       : vmi_round_combine(draft->round, other, own);
}

static struct vmi_value double_up(const struct vmi_draft *draft, uint32_t count, uint32_t me,
                                  struct vmi_value own)
{
    struct vmi_span levels[VMI_TREE_DEPTH];
    uint32_t depth = 0;
    for (struct vmi_span span = {0, count}; vmi_span_size(span) > 1;) {
        uint32_t middle = span.first + vmi_span_size(span) / 2;
        levels[depth++] = span;
        *(me < middle ? &span.end : &span.first) = middle;
    }
    while (depth > 0)
        own = swap_halves(draft, levels[--depth], me, own);
    return own;
}

/* Small, in one site: half the hops of going up a tree and down again. */
static void write_doubling(const struct vmi_plan *plan, uint64_t index, struct vmi_round *round)
{
    const struct vmi_layout *layout = plan->layout;
    struct vmi_draft draft = vmi_draft(plan, round, index);
    struct vmi_segment whole = {0, plan->call.size};
    if (layout->host_count == 1) {
        vmi_round_store(round, double_up(&draft, layout->size, plan->position, input_of(whole)), 0);
        return;
    }
    uint32_t host = layout->host_at[plan->position];
    struct vmi_tree tree;
    vmi_tree_find(&draft, vmi_layout_host(layout, host), leader(layout, host), &tree);
    struct vmi_value value = vmi_tree_fold(&draft, &tree, input_of(whole));
    if (tree.parent == VMI_NOBODY)
        value = double_up(&draft, layout->host_count, host, value);
    hand_down(&draft, &tree, value, whole);
}

/* Every site sends its part to every other: one latency. */
static void write_exchange(const struct vmi_plan *plan, uint64_t index, struct vmi_round *round)
{
    struct vmi_draft draft = vmi_draft(plan, round, index);
    struct vmi_segment segment = vmi_plan_segment(plan, index);
    uint32_t sites = plan->layout->site_count;
    struct vmi_tree tree;
    vmi_tree_find(&draft, vmi_layout_site(plan->layout, plan->site),
                  vmi_carrier(&draft, plan->site), &tree);
    struct vmi_value value = vmi_tree_fold(&draft, &tree, input_of(segment));
    if (tree.parent == VMI_NOBODY) {
        for (uint32_t distance = 1; distance < sites; distance++)
            vmi_draft_send(&draft, value, vmi_carrier(&draft, (plan->site + distance) % sites),
                           VMI_CHANNEL_ACROSS);
        value = vmi_crossing_collect(&draft, value);
    }
    hand_down(&draft, &tree, value, segment);
}

/* Sites take turns to total a segment and send it back: two latencies, but no link carries as much
 * as twice the data. */
static void write_shares(const struct vmi_plan *plan, uint64_t index, struct vmi_round *round)
{
    uint32_t sites = plan->layout->site_count, home = (uint32_t) (index % sites);
    struct vmi_draft draft = vmi_draft(plan, round, index / sites);
    struct vmi_segment segment = vmi_plan_segment(plan, index);
    struct vmi_crossing crossing = {home, vmi_carrier(&draft, home), home};
    struct vmi_tree tree;
    vmi_crossing_tree(&draft, &crossing, &tree);

    struct vmi_value value = vmi_tree_fold(&draft, &tree, input_of(segment));
    if (tree.parent == VMI_NOBODY)
        value = vmi_crossing_fold(&draft, &crossing, value);
    if (plan->position != crossing.home_carrier)
        value = vmi_crossing_take(&draft, &crossing, &tree, crossing.home_carrier, segment.length);
    value = vmi_round_store(round, value, segment.offset);
    vmi_crossing_pass_on(&draft, &crossing, &tree, crossing.home_carrier, value);
}

static uint32_t carrier_of_other_group(const struct vmi_draft *draft, uint32_t site)
{
    struct vmi_draft other = *draft;
    other.layout = draft->plan->other_group;
    return draft->layout->size + other.layout->rank_at[vmi_carrier(&other, site)];
}

/* Each site of a group sends its part to every site of the other group: one latency. */
static void write_between(const struct vmi_plan *plan, uint64_t index, struct vmi_round *round)
{
    struct vmi_draft draft = vmi_draft(plan, round, index);
    struct vmi_segment segment = vmi_plan_segment(plan, index);
    struct vmi_tree tree;
    vmi_tree_find(&draft, vmi_layout_site(plan->layout, plan->site),
                  vmi_carrier(&draft, plan->site), &tree);
    struct vmi_value own = vmi_tree_fold(&draft, &tree, input_of(segment)), total = own;
    for (uint32_t site = 0; tree.parent == VMI_NOBODY && site < plan->other_group->site_count;
         site++) {
        uint32_t carrier = carrier_of_other_group(&draft, site);
        vmi_round_send(round, own, carrier, VMI_CHANNEL_ACROSS);
        struct vmi_value part =
            vmi_round_receive(round, segment.length, carrier, VMI_CHANNEL_ACROSS);
        total = site == 0 ? part : vmi_round_combine(round, total, part);
    }
    hand_down(&draft, &tree, total, segment);
}

void vmi_plan_allreduce_between(struct vmi_plan *plan)
{
    vmi_plan_cut(plan);
    plan->write = write_between;
}

void vmi_plan_allreduce(struct vmi_plan *plan)
{
    uint64_t size = plan->call.size, sites = plan->layout->site_count;
    vmi_plan_cut(plan);
    if (sites == 1 && size <= plan->limits->small) {
        plan->round_count = size > 0;
        plan->write = write_doubling;
        return;
    }
    bool can_share = sites > 2 && plan->round_count > 1;
    uint64_t saved_by_shares = can_share ? size / sites * (sites - 1) * (sites - 2) : 0;
    plan->write = saved_by_shares > plan->limits->wan_latency ? write_shares : write_exchange;
}

void vmi_plan_barrier(struct vmi_plan *plan)
{
    plan->call.size = 0;
    vmi_plan_allreduce(plan);
    plan->round_count = 1;
}
