/* Bcast and Reduce: one round for each segment. */
#include "coll/plan/crossing.h"

/* Without a relay, the root's link carries a copy for every site. That is still the faster way for
 * as many bytes as it can move while relayed segments make their second hop. */
static bool worth_a_relay(const struct vmi_plan *plan, uint64_t bytes)
{
    uint32_t sites = plan->layout->site_count;
    return sites > 2 && bytes > plan->limits->wan_latency / (sites - 2);
}

static void write_bcast(const struct vmi_plan *plan, uint64_t index, struct vmi_round *round)
{
    struct vmi_draft draft = vmi_draft(plan, round, index);
    struct vmi_segment segment = vmi_plan_segment(plan, index);
    uint32_t root = plan->layout->position_of[plan->call.root];
    struct vmi_crossing crossing =
        vmi_crossing_at(&draft, root, worth_a_relay(plan, plan->call.size - segment.offset));
    struct vmi_tree tree;
    vmi_crossing_tree(&draft, &crossing, &tree);

    struct vmi_value value = vmi_value_at(VMI_OUTPUT, segment.offset, segment.length);
    if (plan->position != root) {
        value = vmi_crossing_take(&draft, &crossing, &tree, root, segment.length);
        value = vmi_round_store(round, value, segment.offset);
    }
    vmi_crossing_pass_on(&draft, &crossing, &tree, root, value);
}

void vmi_plan_bcast(struct vmi_plan *plan)
{
    vmi_plan_cut(plan);
    plan->write = write_bcast;
}

/* Where ranks are in two places, a segment that was totalled at the other would have to come back.
 */
static uint32_t keep_near_root(const struct vmi_draft *draft, uint32_t root, uint32_t carrier)
{
    const struct vmi_layout *layout = draft->layout;
    if (layout->size == 2)
        return root;
    if (layout->site_count > 1 || layout->host_count != 2 || draft->turn == 0)
        return carrier;
    return vmi_layout_pick(layout, vmi_layout_host(layout, layout->host_at[root]), draft->turn);
}

static void write_reduce(const struct vmi_plan *plan, uint64_t index, struct vmi_round *round)
{
    struct vmi_draft draft = vmi_draft(plan, round, index);
    struct vmi_segment segment = vmi_plan_segment(plan, index);
    uint32_t me = plan->position, root = plan->layout->position_of[plan->call.root];
    /* A lone segment would load its relay's link as much as the root's. */
    bool relayed = plan->round_count > 1 && worth_a_relay(plan, segment.offset + segment.length);
    struct vmi_crossing crossing = vmi_crossing_at(&draft, root, relayed);
    crossing.home_carrier = keep_near_root(&draft, root, crossing.home_carrier);
    struct vmi_tree tree;
    vmi_crossing_tree(&draft, &crossing, &tree);

    struct vmi_value value =
        vmi_tree_fold(&draft, &tree, vmi_value_at(VMI_INPUT, segment.offset, segment.length));
    if (tree.parent == VMI_NOBODY)
        value = vmi_crossing_fold(&draft, &crossing, value);
    if (me == crossing.home_carrier && me != root)
        vmi_draft_send(&draft, value, root, VMI_CHANNEL_DOWN);
    if (me == root && me != crossing.home_carrier)
        value = vmi_draft_receive(&draft, segment.length, crossing.home_carrier, VMI_CHANNEL_DOWN);
    if (me == root)
        vmi_round_store(round, value, segment.offset);
}

void vmi_plan_reduce(struct vmi_plan *plan)
{
    vmi_plan_cut(plan);
    plan->write = write_reduce;
}
