/* Polling the devices. */
#include "netmod/link/state.h"

/* A poll of the network costs as much as some dozens of shared memory. */
enum { MOST_POLLS_SKIPPED = 255 };

/* Costs a few loads. It keeps a rank that seldom polls from skipping a device for long. */
static bool clock_has_ticked(struct vmi_links *links)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC_COARSE, &now);
    bool ticked = now.tv_nsec != links->last_tick;
    links->last_tick = now.tv_nsec;
    return ticked;
}

static unsigned poll_guarded(struct vmi_links *links, struct vmi_device *device)
{
    vmi_guard_enter(&links->guard);
    /* First, so that every endpoint has its receiver. */
    unsigned count =
        VMI_LIKELY(vmi_list_is_empty(&links->eventful)) ? 0 : vmi_links_report_events(links);
    count += device->ops->poll(device);
    vmi_guard_leave(&links->guard);
    return count;
}

static unsigned poll_network(struct vmi_links *links, unsigned count)
{
    bool poll_all = links->is_armed || (count == 0 && clock_has_ticked(links));
    for (unsigned i = 0; i < links->guarded_count; i++) {
        struct vmi_open_device *open = links->guarded[i];
        if (count > 0)
            open->polls_to_skip = VMI_MIN(2 * open->polls_to_skip + 1, MOST_POLLS_SKIPPED);
        if (open->polls_skipped++ < open->polls_to_skip && !poll_all)
            continue;
        open->polls_skipped = 0;
        unsigned events = poll_guarded(links, open->device);
        if (events > 0)
            open->polls_to_skip = 0;
        count += events;
    }
    return count;
}

VMI_NOINLINE static unsigned poll_others(struct vmi_links *links, unsigned count)
{
    if (links->has_network)
        count = poll_network(links, count);
    if (links->has_chores) {
        vmi_guard_enter(&links->guard);
        count += vmi_links_report_events(links) + vmi_links_flush_backlogs(links);
        links->has_chores = !vmi_list_is_empty(&links->backlogged);
        vmi_guard_leave(&links->guard);
        /* Whoever was refused because of a backlog may now try again. */
        count += !links->has_chores;
    }
    return count;
}

unsigned vmi_links_poll(struct vmi_links *links)
{
    unsigned count = links->poll_local(links->local);
    if (VMI_LIKELY(!links->has_network && !links->has_chores))
        return count;
    return poll_others(links, count);
}
