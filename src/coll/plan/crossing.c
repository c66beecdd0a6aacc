#include "coll/plan/crossing.h"

/* Carriers per site. Several share the encryption and the adapters; many would each leave their
 * connection too idle for TCP to learn the link. */
enum { CROSSING_RANKS = 4 };

uint32_t vmi_carrier(const struct vmi_draft *draft, uint32_t site)
{
    /* With more turns than ranks, one connection would carry two, and finish last. */
    uint32_t turns = VMI_MIN(CROSSING_RANKS, draft->layout->largest_site);
    uint64_t turn = draft->layout->site_count > 1 ? draft->turn % turns : draft->turn;
    return vmi_layout_pick(draft->layout, vmi_layout_site(draft->layout, site), turn);
}

struct vmi_crossing vmi_crossing_at(const struct vmi_draft *draft, uint32_t position, bool relayed)
{
    uint32_t sites = draft->layout->site_count, home = draft->layout->site_at[position];
    struct vmi_crossing crossing = {home, draft->turn ? vmi_carrier(draft, home) : position, home};
    if (relayed && sites > 2)
        crossing.relay = (home + 1 + (uint32_t) (draft->turn % (sites - 1))) % sites;
    return crossing;
}

static uint32_t carrier(const struct vmi_draft *draft, const struct vmi_crossing *crossing,
                        uint32_t site)
{
    return site == crossing->home ? crossing->home_carrier : vmi_carrier(draft, site);
}

void vmi_crossing_tree(const struct vmi_draft *draft, const struct vmi_crossing *crossing,
                       struct vmi_tree *tree)
{
    uint32_t site = draft->plan->site;
    vmi_tree_find(draft, vmi_layout_site(draft->layout, site), carrier(draft, crossing, site),
                  tree);
}

static struct vmi_value collect(const struct vmi_draft *draft, const struct vmi_crossing *crossing,
                                struct vmi_value own, uint32_t absent_site)
{
    struct vmi_value total = own;
    bool started = false;
    for (uint32_t site = 0; site < draft->layout->site_count; site++) {
        if (site == absent_site)
            continue;
        struct vmi_value part = own;
        if (site != draft->plan->site)
            part = vmi_draft_receive(draft, own.region.length, carrier(draft, crossing, site),
                                     VMI_CHANNEL_ACROSS);
        total = started ? vmi_round_combine(draft->round, total, part) : part;
        started = true;
    }
    return total;
}

struct vmi_value vmi_crossing_collect(const struct vmi_draft *draft, struct vmi_value own)
{
    struct vmi_crossing here = {draft->plan->site, draft->plan->position, draft->plan->site};
    return collect(draft, &here, own, VMI_NOBODY);
}

struct vmi_value vmi_crossing_fold(const struct vmi_draft *draft,
                                   const struct vmi_crossing *crossing, struct vmi_value own)
{
    uint32_t site = draft->plan->site, relay = carrier(draft, crossing, crossing->relay);
    /* Where order is free, the home site's part need not travel to the relay and back. */
    bool home_adds_last = crossing->relay != crossing->home && draft->plan->call.commutative;
    if (site == crossing->relay) {
        own = collect(draft, crossing, own, home_adds_last ? crossing->home : VMI_NOBODY);
        if (site != crossing->home)
            vmi_draft_send(draft, own, crossing->home_carrier, VMI_CHANNEL_ONWARD);
        return own;
    }
    if (site != crossing->home || !home_adds_last)
        vmi_draft_send(draft, own, relay, VMI_CHANNEL_ACROSS);
    if (site != crossing->home)
        return own;
    struct vmi_value rest = vmi_draft_receive(draft, own.region.length, relay, VMI_CHANNEL_ONWARD);
    return home_adds_last ? vmi_round_combine(draft->round, own, rest) : rest;
}

struct vmi_value vmi_crossing_take(const struct vmi_draft *draft,
                                   const struct vmi_crossing *crossing, const struct vmi_tree *tree,
                                   uint32_t origin, uint64_t length)
{
    uint32_t site = draft->plan->site;
    if (tree->parent != VMI_NOBODY)
        return vmi_draft_receive(draft, length, tree->parent, VMI_CHANNEL_DOWN);
    uint32_t from = carrier(draft, crossing, crossing->relay);
    if (site == crossing->home)
        from = origin;
    else if (site == crossing->relay)
        from = crossing->home_carrier;
    return vmi_draft_receive(draft, length, from, VMI_CHANNEL_ONWARD);
}

static void send_to_other_sites(const struct vmi_draft *draft, const struct vmi_crossing *crossing,
                                struct vmi_value value)
{
    uint32_t sites = draft->layout->site_count;
    for (uint32_t distance = 1; distance < sites; distance++) {
        uint32_t site = (draft->plan->site + distance) % sites;
        if (site != crossing->home)
            vmi_draft_send(draft, value, vmi_carrier(draft, site), VMI_CHANNEL_ONWARD);
    }
}

void vmi_crossing_pass_on(const struct vmi_draft *draft, const struct vmi_crossing *crossing,
                          const struct vmi_tree *tree, uint32_t origin, struct vmi_value value)
{
    uint32_t me = draft->plan->position;
    if (me == origin && me != crossing->home_carrier)
        vmi_draft_send(draft, value, crossing->home_carrier, VMI_CHANNEL_ONWARD);
    if (tree->parent == VMI_NOBODY && draft->plan->site == crossing->relay)
        send_to_other_sites(draft, crossing, value);
    else if (me == crossing->home_carrier)
        vmi_draft_send(draft, value, vmi_carrier(draft, crossing->relay), VMI_CHANNEL_ONWARD);
    vmi_tree_pass_down(draft, tree, value, origin);
}
