/* Charges the time spent waiting to a call and a site, by sampling: once a millisecond of it has
 * gathered, all of that goes to the wait that is then under way. A long wait is looked at once. */
#include "netmod/protocol/engine.h"

#include "util/clock.h"

/* So that sampling stays under a hundredth of the waiting, however much there is to look at. */
#define DELAY_FOR_EACH_ITEM (8 * VMI_MICROSECOND)

struct search {
    const struct vmi_receive *newest;
    uint64_t items;
};

static void keep_newest(struct vmi_match_node *node, void *context)
{
    struct search *search = context;
    const struct vmi_receive *receive = VMI_CONTAINER_OF(node, struct vmi_receive, node);
    if (!search->newest || receive->order > search->newest->order)
        search->newest = receive;
    search->items++;
}

/* The oldest receives are often ones that a program keeps posted, and does not wait for. */
static const struct vmi_receive *newest_receive(struct vmi_posted *posted, struct search *search)
{
    if (!vmi_list_is_empty(&posted->recent))
        return VMI_CONTAINER_OF(posted->recent.previous, struct vmi_receive, node.queue);
    if (posted->passed > 0)
        vmi_posted_visit(posted, keep_newest, search);
    return search->newest;
}

static uint32_t site_of(const struct vmi_roster *roster, uint32_t peer)
{
    return peer < roster->size ? vmi_roster_site(roster, peer) : VMI_ANY_SITE;
}

static const struct vmi_vc *farther(const struct vmi_vc *so_far, const struct vmi_vc *vc)
{
    return so_far && so_far->peer->distance >= vc->peer->distance ? so_far : vc;
}

/* An origin asks for the answer that it waits for in a message without data. */
static uint32_t find_target(struct vmi_engine *engine)
{
    const struct vmi_vc *target = NULL;
    vmi_list_for_each (node, &engine->vcs) {
        struct vmi_vc *vc = VMI_CONTAINER_OF(node, struct vmi_vc, in_all);
        uint64_t count = 0;
        for (enum vmi_path path = 0; path < VMI_PATHS; path++)
            count +=
                vc->meter.traffic.sent[vmi_traffic_cell(VMI_ORIGIN_APPLICATION, path, 0)].messages;
        if (count != vc->empty_messages_seen)
            target = farther(target, vc);
        vc->empty_messages_seen = count;
    }
    if (target)
        engine->blame.last_target = target->id;
    return engine->blame.last_target;
}

static uint32_t awaited_site(struct vmi_engine *engine, enum vmi_awaited awaited,
                             struct search *search)
{
    const struct vmi_roster *roster = engine->setup.links.roster;
    if (roster->site_count == 1)
        return 0;
    const struct vmi_vc *arriving = NULL, *leaving = NULL;
    vmi_list_for_each (node, &engine->vcs) {
        const struct vmi_vc *vc = VMI_CONTAINER_OF(node, struct vmi_vc, in_all);
        if (vc->open_transfers > 0 || vc->inflow.size > 0 || vc->active_inflow.sink)
            arriving = farther(arriving, vc);
        if (!vmi_list_is_empty(&vc->in_backlogged))
            leaving = farther(leaving, vc);
        search->items++;
    }
    search->items += engine->sends.used / 8; /* most are free, and cost little */
    for (uint32_t id = 1; id <= engine->sends.used; id++) {
        const struct vmi_send *send = vmi_id_table_find(&engine->sends, id);
        leaving = send ? farther(leaving, send->vc) : leaving;
    }
    if (awaited == VMI_AWAITS_SEND && leaving)
        return site_of(roster, leaving->id);
    if (arriving)
        return site_of(roster, arriving->id);
    if (awaited == VMI_AWAITS_PROBE)
        return VMI_ANY_SITE;
    if (awaited == VMI_AWAITS_TARGET)
        return site_of(roster, find_target(engine));
    const struct vmi_receive *receive = newest_receive(&engine->posted, search);
    if (receive)
        return site_of(roster, receive->wanted.source);
    /* With nothing under way, it is in a collective on shared memory. */
    return site_of(roster, leaving ? leaving->id : roster->rank);
}

void vmi_blame_charge(struct vmi_engine *engine, uint64_t wait_began, uint64_t nanoseconds)
{
    struct vmi_blame *blame = &engine->blame;
    engine->counters.wait_nanoseconds += nanoseconds;
    if (!blame->name_call)
        return;
    if (wait_began == blame->sampled_wait) {
        blame->tally->nanoseconds += nanoseconds;
        return;
    }
    blame->gathered += nanoseconds;
    if (blame->gathered < VMI_WAIT_GRAIN + blame->delay)
        return;
    const struct vmi_waiting_call call = blame->name_call();
    struct search search = {0};
    blame->tally = vmi_meter_wait_tally(&engine->meter, call.name,
                                        awaited_site(engine, call.awaited, &search));
    blame->tally->nanoseconds += blame->gathered;
    blame->tally->count += VMI_MAX((blame->gathered - nanoseconds) / VMI_WAIT_GRAIN, 1);
    blame->sampled_wait = wait_began;
    blame->gathered = 0;
    blame->delay = search.items * DELAY_FOR_EACH_ITEM;
}

void vmi_engine_blame_waits(struct vmi_engine *engine, struct vmi_waiting_call (*name_call)(void))
{
    engine->blame = (struct vmi_blame){.name_call = name_call, .last_target = VMI_ANY_PEER};
}
