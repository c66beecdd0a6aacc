/* Alltoall. Every byte must cross once whatever we do, so large blocks go directly. Small ones
 * cross in bundles, each with all that a few ranks of one site have for another site, which spares
 * a message and a connection for every pair of ranks. */
#include "coll/plan/planner.h"

enum { BUNDLE_RANKS = 16 };

/* The blocks of senders for receivers, sender after sender. */
struct bundle {
    struct vmi_span senders, receivers;
    uint32_t packer, unpacker;
};

static bool find_bundle(const struct vmi_draft *draft, uint32_t from_site, uint32_t to_site,
                        uint32_t group, struct bundle *bundle)
{
    struct vmi_span site = vmi_layout_site(draft->layout, from_site);
    uint32_t first = site.first + group * BUNDLE_RANKS;
    if (first >= site.end)
        return false;
    bundle->senders = (struct vmi_span){first, VMI_MIN(first + BUNDLE_RANKS, site.end)};
    bundle->receivers = vmi_layout_site(draft->layout, to_site);
    bundle->packer = vmi_layout_pick(draft->layout, bundle->senders, draft->turn);
    bundle->unpacker = vmi_layout_pick(draft->layout, bundle->receivers, draft->turn);
    return true;
}

static struct vmi_value own_row(const struct vmi_draft *draft, struct vmi_span receivers)
{
    uint64_t block = draft->plan->call.output.size;
    uint64_t stride = draft->plan->call.input.size;
    struct vmi_value row = vmi_round_assembly(draft->round, block * vmi_span_size(receivers));
    for (uint32_t to = receivers.first; to < receivers.end; to++)
        vmi_round_put(draft->round, row, block * (to - receivers.first),
                      vmi_value_at(VMI_INPUT, stride * draft->layout->rank_at[to], block));
    return row;
}

static void pack(const struct vmi_draft *draft, const struct bundle *bundle)
{
    uint32_t me = draft->plan->position;
    if (!vmi_span_holds(bundle->senders, me))
        return;
    struct vmi_value own = own_row(draft, bundle->receivers);
    if (me != bundle->packer) {
        vmi_draft_send(draft, own, bundle->packer, VMI_CHANNEL_UP);
        return;
    }
    uint64_t row = own.region.length;
    struct vmi_value whole = vmi_round_assembly(draft->round, row * vmi_span_size(bundle->senders));
    for (uint32_t from = bundle->senders.first; from < bundle->senders.end; from++)
        vmi_round_put(draft->round, whole, row * (from - bundle->senders.first),
                      from == me ? own : vmi_draft_receive(draft, row, from, VMI_CHANNEL_UP));
    vmi_draft_send(draft, whole, bundle->unpacker, VMI_CHANNEL_ACROSS);
}

static struct vmi_value column_for(const struct vmi_draft *draft, const struct bundle *bundle,
                                   struct vmi_value whole, uint32_t to)
{
    uint64_t block = draft->plan->call.output.size, row = block * vmi_span_size(bundle->receivers);
    uint32_t senders = vmi_span_size(bundle->senders);
    struct vmi_value column = vmi_round_assembly(draft->round, block * senders);
    for (uint32_t i = 0; i < senders; i++)
        vmi_round_put(
            draft->round, column, block * i,
            vmi_value_slice(whole, row * i + block * (to - bundle->receivers.first), block));
    return column;
}

static void unpack(const struct vmi_draft *draft, const struct bundle *bundle)
{
    uint32_t me = draft->plan->position, senders = vmi_span_size(bundle->senders);
    uint64_t block = draft->plan->call.output.size;
    struct vmi_value own;
    if (me == bundle->unpacker) {
        struct vmi_value whole =
            vmi_draft_receive(draft, block * senders * vmi_span_size(bundle->receivers),
                              bundle->packer, VMI_CHANNEL_ACROSS);
        for (uint32_t to = bundle->receivers.first; to < bundle->receivers.end; to++)
            if (to != me)
                vmi_draft_send(draft, column_for(draft, bundle, whole, to), to, VMI_CHANNEL_DOWN);
        own = column_for(draft, bundle, whole, me);
    } else {
        own = vmi_draft_receive(draft, block * senders, bundle->unpacker, VMI_CHANNEL_DOWN);
    }
    for (uint32_t i = 0; i < senders; i++)
        vmi_round_store(draft->round, vmi_value_slice(own, block * i, block),
                        block * draft->layout->rank_at[bundle->senders.first + i]);
}

/* In each round but the last, every site sends one bundle to the site a set distance on. */
static void write_bundles(const struct vmi_plan *plan, uint64_t index, struct vmi_round *round)
{
    uint32_t sites = plan->layout->site_count, site = plan->site;
    if (index + 1 == plan->round_count) {
        vmi_plan_write_direct(plan, vmi_layout_site(plan->layout, site), round);
        return;
    }
    struct vmi_draft draft = vmi_draft(plan, round, index);
    uint32_t distance = 1 + (uint32_t) (index % (sites - 1));
    uint32_t group = (uint32_t) (index / (sites - 1));
    struct bundle bundle;
    if (find_bundle(&draft, site, (site + distance) % sites, group, &bundle))
        pack(&draft, &bundle);
    if (find_bundle(&draft, (site + sites - distance) % sites, site, group, &bundle))
        unpack(&draft, &bundle);
}

/* A rank whose blocks are too long still takes part in the bundles, or the others would wait for
 * it instead of learning of its error. */
void vmi_plan_alltoall(struct vmi_plan *plan)
{
    const struct vmi_layout *layout = plan->layout;
    uint64_t block = plan->call.output.size;
    if (layout->site_count == 1 || layout->largest_site == 1 || plan->call.in_place || block == 0 ||
        block > plan->limits->small_block || plan->call.input.size < block) {
        vmi_plan_direct(plan);
        return;
    }
    plan->round_count =
        vmi_divide_up(layout->largest_site, BUNDLE_RANKS) * (layout->site_count - 1) + 1;
    plan->write = write_bundles;
}
