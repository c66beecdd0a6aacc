/* The engine's life, its peers, and the hand-over of each frame to the protocol that it is for. */
#include "netmod/protocol/engine.h"

#include "util/log.h"
#include "util/memory.h"

#include <stdlib.h>
#include <string.h>

void vmi_peer_broke_protocol(const struct vmi_peer *peer, const char *how)
{
    vmi_fatal("rank %u broke the protocol: %s", peer->rank, how);
}

static void deliver(void *receiver, struct vmi_head head, const void *body, size_t size)
{
    static vmi_frame_handler *const handlers[VMI_FRAME_KINDS] = {
        [VMI_FRAME_BEGIN] = vmi_receive_on_begin,
        [VMI_FRAME_MORE] = vmi_receive_on_more,
        [VMI_FRAME_OFFER] = vmi_receive_on_offer,
        [VMI_FRAME_PUBLISH] = vmi_rendezvous_on_publish,
        [VMI_FRAME_DATA] = vmi_rendezvous_on_data,
        [VMI_FRAME_WRITTEN] = vmi_rendezvous_on_written,
        [VMI_FRAME_RELEASE] = vmi_send_on_release,
        [VMI_FRAME_CANCEL] = vmi_receive_on_cancel,
        [VMI_FRAME_CANCELLED] = vmi_send_on_cancelled,
        [VMI_FRAME_THROTTLE] = vmi_send_on_throttle,
        [VMI_FRAME_ACTIVE] = vmi_active_on_first,
        [VMI_FRAME_ACTIVE_MORE] = vmi_active_on_more,
    };
    if (VMI_LIKELY(vmi_head_kind(head) == VMI_FRAME_MESSAGE))
        vmi_receive_on_message(receiver, head, body, size);
    else if (vmi_head_kind(head) < VMI_FRAME_KINDS)
        handlers[vmi_head_kind(head)](receiver, head, body, size);
    else
        vmi_peer_broke_protocol(receiver, "a frame is of no known kind");
}

static void *place(void *receiver, struct vmi_head head, size_t size)
{
    switch (vmi_head_kind(head)) {
    case VMI_FRAME_MORE:
        return vmi_receive_place_more(receiver, head, size);
    case VMI_FRAME_DATA:
        return vmi_rendezvous_place_data(receiver, head, size);
    case VMI_FRAME_ACTIVE_MORE:
        return vmi_active_place_more(receiver, head, size);
    default:
        return NULL;
    }
}

static void meet(void *context, uint32_t rank)
{
    vmi_engine_peer(context, rank);
}

VMI_NOINLINE static struct vmi_peer *open_peer(struct vmi_engine *engine, uint32_t rank)
{
    const struct vmi_roster *roster = engine->setup.roster;
    if (rank >= engine->peer_capacity) {
        uint32_t capacity = VMI_MAX(roster->size, rank + 1);
        engine->peers = vmi_reallocate(engine->peers, capacity, sizeof(struct vmi_peer *));
        while (engine->peer_capacity < capacity)
            engine->peers[engine->peer_capacity++] = NULL;
    }
    /* Past the job's own ranks come processes of other jobs. */
    enum vmi_link_class link_class =
        rank < roster->size ? vmi_roster_link_class(roster, rank) : VMI_LINK_SITE;

    struct vmi_peer *peer = vmi_allocate_zeroed(1, sizeof *peer);
    engine->peers[rank] = peer;
    peer->engine = engine;
    peer->rank = rank;
    peer->config = &engine->setup.config->links[link_class];
    peer->short_flag = peer->config->disable_short_rdma ? 0 : VMI_SEND_SHORT;
    vmi_list_init(&peer->sends);
    vmi_list_init(&peer->active_sends);
    vmi_list_init(&peer->chunks);
    vmi_list_init(&peer->in_backlogged);
    vmi_list_init(&peer->in_throttled);
    peer->link = vmi_link_open(engine->links, rank, peer);
    peer->body_limit = vmi_link_body_limit(peer->link);
    vmi_send_update_direct(peer);
    return peer;
}

struct vmi_peer *vmi_engine_peer(struct vmi_engine *engine, uint32_t rank)
{
    return rank < engine->peer_capacity && engine->peers[rank] ? engine->peers[rank]
                                                               : open_peer(engine, rank);
}

uint32_t vmi_peer_rank(const struct vmi_peer *peer)
{
    return peer->rank;
}

struct vmi_link *vmi_peer_link(const struct vmi_peer *peer)
{
    return peer->link;
}

void vmi_peer_count_direct(struct vmi_peer *peer, size_t size)
{
    vmi_peer_count(peer, 0, VMI_PATH_SHORT, size);
}

void vmi_peer_nudge(struct vmi_peer *peer)
{
    vmi_link_nudge(peer->link);
}

void vmi_peer_backlog(struct vmi_peer *peer)
{
    if (!vmi_list_is_empty(&peer->in_backlogged))
        return;
    vmi_list_append(&peer->engine->backlogged, &peer->in_backlogged);
    /* A thread that is asleep did not ask to be woken when there is room. */
    vmi_progress_wake(peer->engine);
}

vmi_status vmi_engine_create(const struct vmi_engine_setup *setup, struct vmi_writer *card,
                             struct vmi_engine **engine, struct vmi_error *error)
{
    struct vmi_engine *made = vmi_allocate_zeroed(1, sizeof *made);
    made->setup = *setup;
    made->links_setup = (struct vmi_links_setup){
        .config = setup->config,
        .roster = setup->roster,
        .counters = &made->counters,
        .handlers = {.context = made, .meet = meet, .deliver = deliver, .place = place},
        .find_card = setup->find_card,
    };
    vmi_status status = vmi_links_create(&made->links_setup, card, &made->links, error);
    if (status != VMI_OK) {
        free(made);
        return status;
    }
    vmi_list_init(&made->backlogged);
    vmi_list_init(&made->readable);
    vmi_posted_init(&made->posted);
    vmi_unexpected_init(&made->unexpected);
    vmi_budget_init(made);
    made->scratch = vmi_allocate(VMI_SCRATCH_SIZE);
    *engine = made;
    return VMI_OK;
}

vmi_status vmi_engine_start(struct vmi_engine *engine, struct vmi_error *error)
{
    return vmi_links_start(engine->links, error);
}

void vmi_engine_destroy(struct vmi_engine *engine)
{
    vmi_links_destroy(engine->links);
    for (uint32_t rank = 0; rank < engine->peer_capacity; rank++)
        free(engine->peers[rank]);
    free(engine->peers);
    free(engine->scratch);
    vmi_id_table_free(&engine->sends);
    vmi_id_table_free(&engine->transfers);
    vmi_match_table_free(&engine->posted.table);
    vmi_unexpected_free(&engine->unexpected);
    free(engine);
}

struct vmi_links *vmi_engine_links(struct vmi_engine *engine)
{
    return engine->links;
}

struct vmi_counters *vmi_engine_counters(struct vmi_engine *engine)
{
    return &engine->counters;
}

void vmi_engine_report(struct vmi_engine *engine, struct vmi_writer *report)
{
    const struct vmi_roster *roster = engine->setup.roster;
    vmi_report_write_head(report, roster->rank, &engine->counters);
    for (uint32_t rank = 0; rank < VMI_MIN(engine->peer_capacity, roster->size); rank++) {
        const struct vmi_peer *peer = engine->peers[rank];
        if (peer)
            vmi_report_write_peer(report, rank, vmi_link_device(peer->link), &peer->traffic);
    }
}

void vmi_engine_totals(const struct vmi_engine *engine, struct vmi_tally totals[VMI_PATHS])
{
    memset(totals, 0, VMI_PATHS * sizeof *totals);
    for (uint32_t rank = 0; rank < engine->peer_capacity; rank++)
        for (unsigned origin = 0; engine->peers[rank] && origin < VMI_ORIGINS; origin++)
            for (unsigned path = 0; path < VMI_PATHS; path++)
                for (unsigned bucket = 0; bucket < VMI_SIZE_BUCKETS; bucket++) {
                    struct vmi_tally tally =
                        engine->peers[rank]->traffic.sent[vmi_traffic_cell(origin, path, bucket)];
                    totals[path].messages += tally.messages;
                    totals[path].bytes += tally.bytes;
                }
}
