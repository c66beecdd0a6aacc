/* Frames sent with VMI_SEND_KEEP that a rail could not take yet. Nothing overtakes them. */
#include "netmod/link/state.h"

#include "util/memory.h"

#include <stdlib.h>
#include <string.h>

struct vmi_kept_frame {
    struct vmi_kept_frame *next;
    struct vmi_head head;
    size_t size;
    uint8_t body[];
};

static enum vmi_sent send_on_rail(struct vmi_link *link, struct vmi_head head, const void *body,
                                  size_t size, unsigned flags)
{
    if (!link->rail)
        return VMI_SENT_NOTHING;
    enum vmi_sent sent = link->rail->ops->send(link->rail, head, body, size, flags);
    struct vmi_open_device *open = &link->links->devices[link->device];
    if (link->rail->ops->advance && !open->must_advance) {
        open->must_advance = true;
        vmi_links_flush_soon(link->links);
    }
    return sent;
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
        if (send_on_rail(link, frame->head, frame->body, frame->size, flags) == VMI_SENT_NOTHING)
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
        link->first_kept ? VMI_SENT_NOTHING : send_on_rail(link, head, body, size, flags);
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
