/* Scan and Exscan. Totals climb each site's tree, the sites learn what precedes them, and prefixes
 * come down the same tree. Its top is always its lowest rank, so every child lies to the right. */
#include "coll/plan/tree.h"

/* The reduction of some ranks, which may be none. */
struct prefix {
    bool exists;
    struct vmi_value value;
};

static struct vmi_value extend(const struct vmi_draft *draft, struct prefix prefix,
                               struct vmi_value next)
{
    return prefix.exists ? vmi_round_combine_keeping(draft->round, prefix.value, next) : next;
}

/* One latency, but the first site sends a copy for every other. */
static struct prefix cross_directly(const struct vmi_draft *draft, struct vmi_value total)
{
    const uint32_t *tops = draft->layout->site_starts;
    struct prefix prefix = {0};
    for (uint32_t site = draft->plan->site + 1; site < draft->layout->site_count; site++)
        vmi_draft_send(draft, total, tops[site], VMI_CHANNEL_ACROSS);
    for (uint32_t site = 0; site < draft->plan->site; site++) {
        struct vmi_value part =
            vmi_draft_receive(draft, total.region.length, tops[site], VMI_CHANNEL_ACROSS);
        prefix.value = prefix.exists ? vmi_round_combine(draft->round, prefix.value, part) : part;
        prefix.exists = true;
    }
    return prefix;
}

/* A latency for each site, but every link carries the data once. */
static struct prefix cross_in_a_chain(const struct vmi_draft *draft, struct vmi_value total)
{
    const uint32_t *tops = draft->layout->site_starts;
    uint32_t site = draft->plan->site;
    struct prefix prefix = {.exists = site > 0};
    if (prefix.exists)
        prefix.value =
            vmi_draft_receive(draft, total.region.length, tops[site - 1], VMI_CHANNEL_ACROSS);
    if (site + 1 < draft->layout->site_count)
        vmi_draft_send(draft, extend(draft, prefix, total), tops[site + 1], VMI_CHANNEL_ACROSS);
    return prefix;
}

/* Nobody needs the total of ranks that none follow. */
static bool is_last(const struct vmi_draft *draft, struct vmi_span span)
{
    return span.end == draft->layout->size;
}

static struct prefix learn_prefix(const struct vmi_draft *draft, const struct vmi_tree *tree,
                                  struct vmi_value total)
{
    if (tree->parent == VMI_NOBODY)
        return draft->plan->call.size > draft->plan->limits->wan_latency
                   ? cross_in_a_chain(draft, total)
                   : cross_directly(draft, total);
    if (!is_last(draft, tree->span))
        vmi_draft_send(draft, total, tree->parent, VMI_CHANNEL_UP);
    return (struct prefix){
        true, vmi_draft_receive(draft, total.region.length, tree->parent, VMI_CHANNEL_DOWN)};
}

static void write_scan(const struct vmi_plan *plan, uint64_t index, struct vmi_round *round)
{
    struct vmi_draft draft = vmi_draft(plan, round, 0);
    struct vmi_segment segment = vmi_plan_segment(plan, index);
    struct vmi_span site = vmi_layout_site(plan->layout, plan->site);
    struct vmi_tree tree;
    vmi_tree_find(&draft, site, site.first, &tree);

    struct vmi_value own = vmi_value_at(VMI_INPUT, segment.offset, segment.length);
    struct vmi_value total = own, before_child[VMI_TREE_DEPTH];
    for (uint32_t i = tree.child_count; i-- > 0;) {
        before_child[i] = total;
        if (is_last(&draft, tree.children[i].span))
            break;
        struct vmi_value part =
            vmi_draft_receive(&draft, segment.length, tree.children[i].top, VMI_CHANNEL_UP);
        total = vmi_round_combine(round, total, part);
    }
    struct prefix prefix = learn_prefix(&draft, &tree, total);
    for (uint32_t i = 0; i < tree.child_count; i++)
        vmi_draft_send(&draft, extend(&draft, prefix, before_child[i]), tree.children[i].top,
                       VMI_CHANNEL_DOWN);

    if (plan->call.collective == VMI_SCAN)
        vmi_round_store(round, extend(&draft, prefix, own), segment.offset);
    else if (prefix.exists)
        vmi_round_store(round, prefix.value, segment.offset);
}

void vmi_plan_scan(struct vmi_plan *plan)
{
    vmi_plan_cut(plan);
    plan->write = write_scan;
}
