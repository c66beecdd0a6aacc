/* What the protocols do with one link. On shared memory each call goes straight to the device. */
#include "netmod/link/state.h"

size_t vmi_link_body_limit(const struct vmi_link *link)
{
    return link->body_limit;
}

size_t vmi_link_backlog(const struct vmi_link *link)
{
    return atomic_load_explicit(&link->kept_bytes, memory_order_relaxed);
}

/* Returns the rail, if it is ready, for the caller to use until it calls leave. */
static struct vmi_rail *enter(const struct vmi_link *link)
{
    if (!link->send_unguarded)
        vmi_guard_enter(&link->links->guard);
    return link->rail;
}

static void leave(const struct vmi_link *link)
{
    if (!link->send_unguarded)
        vmi_guard_leave(&link->links->guard);
}

enum vmi_device_kind vmi_link_device(const struct vmi_link *link)
{
    enter(link);
    enum vmi_device_kind kind = link->device;
    leave(link);
    return kind;
}

bool vmi_link_borrows(const struct vmi_link *link, size_t size)
{
    const struct vmi_rail *rail = enter(link);
    bool borrows = rail && rail->borrows_from > 0 && size >= rail->borrows_from;
    leave(link);
    return borrows;
}

size_t vmi_link_local_piece(const struct vmi_link *link)
{
    const struct vmi_rail *rail = enter(link);
    size_t piece = rail ? rail->local_piece : 0;
    leave(link);
    return piece;
}

bool vmi_link_streams(const struct vmi_link *link, size_t size, bool sender_waits)
{
    const struct vmi_rail *rail = enter(link);
    bool streams = rail && (!rail->ops->expose || size < rail->exposes_from ||
                            (sender_waits && size < rail->blocking_exposes_from));
    leave(link);
    return streams;
}

VMI_NOINLINE static enum vmi_sent send_guarded(struct vmi_link *link, struct vmi_head head,
                                               const void *body, size_t size, unsigned flags)
{
    struct vmi_links *links = link->links;
    vmi_guard_enter(&links->guard);
    enum vmi_sent sent = vmi_link_send_behind_backlog(link, head, body, size, flags);
    links->devices[link->device].polls_to_skip = 0;
    links->may_have_backlog |= link->first_kept != NULL;
    if (link->device == VMI_DEVICE_SHM && link->rail)
        link->send_unguarded = link->first_kept ? NULL : link->rail->ops->send;
    vmi_guard_leave(&links->guard);
    return sent;
}

enum vmi_sent vmi_link_send(struct vmi_link *link, struct vmi_head head, const void *body,
                            size_t size, unsigned flags)
{
    if (VMI_LIKELY(link->send_unguarded)) {
        /* By name where no test has wrapped it, so that the compiler can inline it. */
        enum vmi_sent sent = VMI_LIKELY(link->send_unguarded == vmi_shm_send)
                                 ? vmi_shm_send(link->rail, head, body, size, flags)
                                 : link->send_unguarded(link->rail, head, body, size, flags);
        if (VMI_LIKELY(sent != VMI_SENT_NOTHING) || !(flags & VMI_SEND_KEEP))
            return sent;
    }
    return send_guarded(link, head, body, size, flags);
}

bool vmi_link_watch(struct vmi_link *link, struct vmi_frame *frame)
{
    return link->send_unguarded == vmi_shm_send && vmi_shm_watch(link->rail, frame);
}

void vmi_link_discard(struct vmi_link *link)
{
    vmi_shm_discard(link->rail);
}

void vmi_link_nudge(struct vmi_link *link)
{
    struct vmi_rail *rail = enter(link);
    if (rail && rail->ops->nudge)
        rail->ops->nudge(rail);
    leave(link);
}

vmi_status vmi_link_expose(struct vmi_link *link, void *memory, size_t size, bool writable,
                           struct vmi_region *region)
{
    struct vmi_rail *rail = enter(link);
    vmi_status status = rail && rail->ops->expose
                            ? rail->ops->expose(rail, memory, size, writable, region)
                            : VMI_UNSUPPORTED;
    leave(link);
    return status;
}

void vmi_link_withdraw(struct vmi_link *link, struct vmi_region *region)
{
    struct vmi_rail *rail = enter(link);
    if (rail && rail->ops->withdraw)
        rail->ops->withdraw(rail, region);
    leave(link);
}

vmi_status vmi_link_put(struct vmi_link *link, struct vmi_chunk *chunk)
{
    struct vmi_rail *rail = enter(link);
    vmi_status status = rail && rail->ops->put ? rail->ops->put(rail, chunk) : VMI_UNSUPPORTED;
    link->links->devices[link->device].polls_to_skip = 0;
    leave(link);
    return status;
}

vmi_status vmi_link_get(struct vmi_link *link, struct vmi_chunk *chunk)
{
    struct vmi_rail *rail = enter(link);
    vmi_status status = rail && rail->ops->get ? rail->ops->get(rail, chunk) : VMI_UNSUPPORTED;
    leave(link);
    return status;
}

size_t vmi_link_copy_together(struct vmi_link *link, const struct vmi_chunk *chunks, size_t count,
                              bool puts)
{
    struct vmi_rail *rail = enter(link);
    size_t done =
        rail && rail->ops->copy_together ? rail->ops->copy_together(rail, chunks, count, puts) : 0;
    leave(link);
    return done;
}

bool vmi_link_recall(struct vmi_link *link, struct vmi_region *region)
{
    struct vmi_rail *rail = enter(link);
    bool recalled = rail && rail->ops->recall && rail->ops->recall(rail, region);
    leave(link);
    return recalled;
}
