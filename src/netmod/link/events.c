/* What has happened to a link waits for the rank's next poll, whichever thread has seen it. */
#include "netmod/link/state.h"

#include "util/memory.h"

void vmi_link_add_event(struct vmi_link *link)
{
    if (vmi_list_is_empty(&link->in_eventful))
        vmi_list_append(&link->links->eventful, &link->in_eventful);
    /* Without a network, this is the rank's own thread. */
    if (!link->links->cm)
        link->links->has_chores = true;
    if (link->links->is_armed)
        vmi_links_wake(link->links);
}

void vmi_link_record_end(struct vmi_link *link, vmi_status how, const struct vmi_error *why)
{
    struct vmi_links *links = link->links;
    if (link->end != VMI_OK || links->is_closing)
        return;
    link->end = how;
    if (links->alarm && links->alarm(link->peer, how, why))
        return;
    link->why = vmi_duplicate(why, sizeof *why);
    vmi_link_add_event(link);
}

void vmi_link_end(struct vmi_link *link, vmi_status how, const struct vmi_error *why)
{
    vmi_guard_enter(&link->links->guard);
    vmi_link_record_end(link, how, why);
    vmi_guard_leave(&link->links->guard);
}
