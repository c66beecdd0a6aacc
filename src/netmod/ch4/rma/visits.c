#include "netmod/ch4/rma/visits.h"

#include "util/memory.h"

/* From an origin's lock to its unlock. */
struct vmi_ch4_visit {
    struct vmi_list node; /* in `changed`, or in no list */
    struct vmi_list held;
    struct vmi_ch4_visit **slot;
    uint32_t unserved;
    bool is_granted;
};

struct held {
    struct vmi_list node;
    struct vmi_ch4_visit *visit;
    struct vmi_active_sink sink; /* its bytes are the data */
    bool is_whole;
    vmi_ch4_taker *take;
    unsigned handler;
    size_t size; /* of the data */
    _Alignas(max_align_t) uint8_t header[];
};

/* Visits that may have a message to release. */
static struct vmi_list changed = {&changed, &changed};

static void note_change(struct vmi_ch4_visit *visit)
{
    if (!vmi_list_is_empty(&visit->held) && vmi_list_is_empty(&visit->node))
        vmi_list_append(&changed, &visit->node);
}

/* NULL unless the origin is far. */
static struct vmi_ch4_visit **slot_of(uint64_t window_id, int origin)
{
    const MPIR_Win *win = MPIDIU_map_lookup(MPIDI_global.win_map, window_id);
    struct vmi_ch4_far *far = win ? vmi_ch4_far_of(win->comm_ptr) : NULL;
    return far && vmi_ch4_is_far(win->comm_ptr, origin) ? &far->visits[origin] : NULL;
}

static void begin_visit(struct vmi_ch4_visit **slot)
{
    struct vmi_ch4_visit *visit = *slot = vmi_allocate_zeroed(1, sizeof *visit);
    vmi_list_init(&visit->node);
    vmi_list_init(&visit->held);
    visit->slot = slot;
}

static bool may_pass(const struct vmi_ch4_visit *visit, unsigned handler)
{
    return visit->is_granted && (handler != MPIDIG_WIN_UNLOCK || visit->unserved == 0);
}

static void pass(struct vmi_ch4_visit *visit, unsigned handler)
{
    if (handler != MPIDIG_WIN_UNLOCK) {
        visit->unserved++;
        return;
    }
    vmi_list_remove(&visit->node);
    *visit->slot = NULL;
    free(visit);
}

/* NULL if the message may pass now. */
static struct vmi_ch4_visit *visit_that_holds(unsigned handler, const void *header)
{
    const MPIDIG_win_cntrl_msg_t *control = header;
    struct vmi_ch4_operation_header said;
    if (handler == MPIDIG_WIN_LOCK || handler == MPIDIG_WIN_UNLOCK)
        said =
            (struct vmi_ch4_operation_header){control->win_id, (int) control->origin_rank, false};
    else if (!vmi_ch4_read_operation(handler, header, &said))
        return NULL;
    struct vmi_ch4_visit **slot = slot_of(said.window_id, said.origin);
    if (slot && handler == MPIDIG_WIN_LOCK) {
        begin_visit(slot);
        return NULL;
    }
    struct vmi_ch4_visit *visit = slot ? *slot : NULL;
    if (!visit || !vmi_list_is_empty(&visit->held) || !may_pass(visit, handler))
        return visit;
    pass(visit, handler);
    return NULL;
}

static void on_held_whole(struct vmi_active_sink *sink, vmi_status status)
{
    vmi_ch4_check_link(status);
    struct held *held = VMI_CONTAINER_OF(sink, struct held, sink);
    held->is_whole = true;
    note_change(held->visit);
    vmi_ch4_visits_release();
}

struct vmi_active_sink *vmi_ch4_visits_admit(vmi_ch4_taker *take, unsigned handler,
                                             struct vmi_reader header, const void *data,
                                             size_t size)
{
    if (vmi_ch4.job->roster.site_count == 1)
        return take(handler, header.bytes, data, size);
    struct vmi_ch4_visit *visit = visit_that_holds(handler, header.bytes);
    if (!visit) {
        struct vmi_active_sink *sink = take(handler, header.bytes, data, size);
        vmi_ch4_visits_release();
        return sink;
    }
    size_t padded = VMI_ROUND_UP(header.size, _Alignof(max_align_t));
    struct held *held = vmi_allocate(sizeof *held + padded + size);
    *held = (struct held){.visit = visit, .take = take, .handler = handler, .size = size};
    held->sink = (struct vmi_active_sink){.bytes = held->header + padded, .done = on_held_whole};
    memcpy(held->header, header.bytes, header.size);
    vmi_list_append(&visit->held, &held->node);
    if (!data)
        return &held->sink;
    memcpy(held->sink.bytes, data, size);
    on_held_whole(&held->sink, VMI_OK);
    return NULL;
}

void vmi_ch4_visits_on_grant(struct vmi_ch4_far *far, int origin)
{
    far->visits[origin]->is_granted = true;
    note_change(far->visits[origin]);
}

void vmi_ch4_visits_on_served(struct vmi_ch4_far *far, int origin)
{
    struct vmi_ch4_visit *visit = far->visits[origin];
    far->served++;
    if (visit && --visit->unserved == 0)
        note_change(visit);
}

static struct held *next_to_release(void)
{
    while (!vmi_list_is_empty(&changed)) {
        struct vmi_ch4_visit *visit = VMI_CONTAINER_OF(changed.next, struct vmi_ch4_visit, node);
        struct held *held = vmi_list_is_empty(&visit->held)
                                ? NULL
                                : VMI_CONTAINER_OF(visit->held.next, struct held, node);
        if (held && held->is_whole && may_pass(visit, held->handler)) {
            vmi_list_remove(&held->node);
            pass(visit, held->handler);
            return held;
        }
        vmi_list_remove(&visit->node);
    }
    return NULL;
}

void vmi_ch4_visits_release(void)
{
    for (struct held *held; (held = next_to_release()); free(held))
        held->take(held->handler, held->header, held->sink.bytes, held->size);
}
