/* Frames that wait in this process: in a device, or, sent with VMI_SEND_KEEP, for room in one.
 * Nothing overtakes them. The link thread pushes them along while the rank computes. */
#include "netmod/link/state.h"

#include "util/memory.h"

#include <stdlib.h>
#include <string.h>

#define FIRST_FLUSH_DELAY VMI_MILLISECOND
#define LONGEST_FLUSH_DELAY (16 * VMI_MILLISECOND)

struct vmi_kept_frame {
    struct vmi_kept_frame *next;
    struct vmi_head head;
    size_t size;
    uint8_t body[];
};

/* A daemon never computes, and needs the timer only for what no event of a socket would bring up.
 */
static uint64_t shortest_delay(const struct vmi_links *links)
{
    return links->context.roster->is_of_hosts ? LONGEST_FLUSH_DELAY : FIRST_FLUSH_DELAY;
}

void vmi_links_flush_soon(void *links)
{
    struct vmi_links *own = links;
    own->flush_delay = shortest_delay(own);
    vmi_timer_run_by(&own->flush_timer, vmi_clock_now() + own->flush_delay);
}

static enum vmi_sent send_on_endpoint(struct vmi_link *link, struct vmi_head head, const void *body,
                                      size_t size, unsigned flags)
{
    if (link->endpoint)
        return link->endpoint->ops->send(link->endpoint, head, body, size, flags);
    return link->has_ended ? VMI_SENT_EAGER : VMI_SENT_NOTHING;
}

static void keep(struct vmi_link *link, struct vmi_head head, const void *body, size_t size)
{
    struct vmi_kept_frame *frame = vmi_allocate(sizeof *frame + size);
    *frame = (struct vmi_kept_frame){.head = head, .size = size};
    if (size > 0)
        memcpy(frame->body, body, size);
    link->kept_bytes += sizeof *frame + size;
    if (link->first_kept) {
        link->last_kept->next = frame;
    } else {
        link->first_kept = frame;
        vmi_list_append(&link->links->backlogged, &link->in_backlogged);
        vmi_links_flush_soon(link->links);
    }
    link->last_kept = frame;
}

static void discard_first(struct vmi_link *link)
{
    struct vmi_kept_frame *frame = link->first_kept;
    link->first_kept = frame->next;
    link->kept_bytes -= sizeof *frame + frame->size;
    free(frame);
    if (!link->first_kept)
        vmi_list_remove(&link->in_backlogged);
}

static unsigned flush(struct vmi_link *link)
{
    unsigned count = 0;
    for (; link->first_kept; count++) {
        const struct vmi_kept_frame *frame = link->first_kept;
        unsigned flags = frame->next ? VMI_SEND_GATHER : 0;
        if (send_on_endpoint(link, frame->head, frame->body, frame->size, flags) ==
            VMI_SENT_NOTHING)
            break;
        discard_first(link);
    }
    return count;
}

enum vmi_sent vmi_link_send_behind_backlog(struct vmi_link *link, struct vmi_head head,
                                           const void *body, size_t size, unsigned flags)
{
    flush(link);
    enum vmi_sent sent =
        link->first_kept ? VMI_SENT_NOTHING : send_on_endpoint(link, head, body, size, flags);
    if (sent != VMI_SENT_NOTHING || !(flags & VMI_SEND_KEEP))
        return sent;
    keep(link, head, body, size);
    return VMI_SENT_EAGER;
}

unsigned vmi_links_flush_backlogs(struct vmi_links *links)
{
    unsigned count = 0;
    vmi_list_for_each (node, &links->backlogged)
        count += flush(VMI_CONTAINER_OF(node, struct vmi_link, in_backlogged));
    return count;
}

void vmi_link_discard_backlog(struct vmi_link *link)
{
    while (link->first_kept)
        discard_first(link);
}

void vmi_links_flush_on_timer(struct vmi_timer *timer, uint64_t now)
{
    struct vmi_links *links = VMI_CONTAINER_OF(timer, struct vmi_links, flush_timer);
    bool moved = vmi_links_flush_backlogs(links) > 0, is_moving = moved;
    bool is_unfinished = !vmi_list_is_empty(&links->backlogged);
    for (unsigned i = 0; i < links->guarded_count; i++) {
        struct vmi_open_device *open = links->guarded[i];
        if (!open->device->awaits_advance && !open->is_advancing)
            continue;
        open->device->awaits_advance = false;
        enum vmi_advance advance = open->device->ops->advance(open->device);
        open->is_advancing = advance != VMI_ADVANCE_DONE;
        moved |= advance == VMI_ADVANCE_DONE;
        is_moving |= advance == VMI_ADVANCE_MOVING;
        is_unfinished |= open->is_advancing;
    }
    if (moved && links->is_armed)
        vmi_links_wake(links);
    links->flush_delay =
        is_moving ? shortest_delay(links) : VMI_MIN(2 * links->flush_delay, LONGEST_FLUSH_DELAY);
    if (is_unfinished)
        vmi_timer_run_by(timer, now + links->flush_delay);
}

bool vmi_links_flushed(struct vmi_links *links)
{
    vmi_guard_enter(&links->guard);
    bool flushed = vmi_list_is_empty(&links->backlogged);
    for (unsigned i = 0; i < links->guarded_count; i++) {
        struct vmi_device *device = links->guarded[i]->device;
        if (device->ops->advance && device->ops->advance(device) != VMI_ADVANCE_DONE)
            flushed = false;
    }
    vmi_guard_leave(&links->guard);
    return flushed;
}
