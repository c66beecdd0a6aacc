/* The engine's life, and the hand-over of each frame to the protocol that it is for. */
#include "netmod/protocol/engine.h"

#include "util/memory.h"

#include <stdlib.h>
#include <string.h>

static void deliver(void *receiver, struct vmi_head head, const void *body, size_t size)
{
    static vmi_frame_handler *const handlers[VMI_FRAME_KINDS] = {
        [VMI_FRAME_BEGIN] = vmi_receive_on_begin,
        [VMI_FRAME_MORE] = vmi_receive_on_more,
        [VMI_FRAME_OFFER] = vmi_receive_on_offer,
        [VMI_FRAME_PUBLISH] = vmi_send_on_publish,
        [VMI_FRAME_DATA] = vmi_rendezvous_on_data,
        [VMI_FRAME_WRITTEN] = vmi_rendezvous_on_written,
        [VMI_FRAME_RELEASE] = vmi_send_on_release,
        [VMI_FRAME_CANCEL] = vmi_receive_on_cancel,
        [VMI_FRAME_CANCELLED] = vmi_send_on_cancelled,
        [VMI_FRAME_THROTTLE] = vmi_send_on_throttle,
        [VMI_FRAME_ACTIVE] = vmi_active_on_first,
        [VMI_FRAME_ACTIVE_MORE] = vmi_active_on_more,
        [VMI_FRAME_CLOSE] = vmi_closing_on_close,
        [VMI_FRAME_STAY] = vmi_closing_on_stay,
    };
    if (VMI_LIKELY(vmi_head_kind(head) == VMI_FRAME_MESSAGE))
        vmi_receive_on_message(receiver, head, body, size);
    else if (vmi_head_kind(head) < VMI_FRAME_KINDS)
        handlers[vmi_head_kind(head)](receiver, head, body, size);
    else
        vmi_vc_broke_protocol(receiver, "a frame is of no known kind");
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

static void meet(void *engine, struct vmi_peer *peer)
{
    vmi_engine_vc(engine, peer);
}

static void ready(void *receiver)
{
    vmi_vc_choose_protocols(receiver);
}

static struct vmi_vc *vc_at(struct vmi_list *node)
{
    return VMI_CONTAINER_OF(node, struct vmi_vc, in_all);
}

vmi_status vmi_engine_create(const struct vmi_engine_setup *setup, struct vmi_writer *address,
                             struct vmi_engine **engine, struct vmi_error *error)
{
    static const struct vmi_meter_layout layout = {
        sizeof(struct vmi_engine), offsetof(struct vmi_engine, counters), sizeof(struct vmi_vc),
        offsetof(struct vmi_vc, meter)};
    struct vmi_meter meter;
    struct vmi_engine *made =
        vmi_meter_open(&meter, &layout, setup->links.roster, setup->shares_meter);
    made->meter = meter;
    made->setup = *setup;
    const struct vmi_link_handlers handlers = {made,  meet,  deliver,
                                               place, ready, vmi_closing_on_end};
    vmi_status status = vmi_links_create(&made->setup.links, &handlers, &made->counters, address,
                                         &made->links, error);
    if (status != VMI_OK) {
        vmi_meter_close(meter);
        return status;
    }
    vmi_list_init(&made->vcs);
    vmi_list_init(&made->backlogged);
    vmi_list_init(&made->readable);
    vmi_posted_init(&made->posted);
    vmi_unexpected_init(&made->unexpected);
    vmi_budget_init(made);
    made->scratch = vmi_allocate(VMI_SCRATCH_SIZE);
    *engine = made;
    return VMI_OK;
}

void vmi_engine_destroy(struct vmi_engine *engine)
{
    vmi_links_destroy(engine->links);
    vmi_list_for_each (node, &engine->vcs)
        if (vc_at(node)->id >= engine->setup.links.roster->size)
            free(vc_at(node));
    free(engine->scratch);
    vmi_id_table_free(&engine->sends);
    vmi_id_table_free(&engine->transfers);
    vmi_match_table_free(&engine->posted.table);
    vmi_unexpected_free(&engine->unexpected);
    vmi_meter_close(engine->meter);
}

struct vmi_links *vmi_engine_links(struct vmi_engine *engine)
{
    return engine->links;
}

struct vmi_counters *vmi_engine_counters(struct vmi_engine *engine)
{
    return &engine->counters;
}

struct vmi_meter *vmi_engine_meter(struct vmi_engine *engine)
{
    return &engine->meter;
}

void vmi_engine_totals(const struct vmi_engine *engine, struct vmi_tally totals[VMI_PATHS])
{
    memcpy(totals, engine->sent_on_closed, sizeof engine->sent_on_closed);
    vmi_list_for_each (node, &engine->vcs)
        vmi_vc_add_totals(vc_at(node), totals);
}
