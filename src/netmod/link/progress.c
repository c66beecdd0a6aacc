/* Polling the devices, and sleeping on them. */
#include "netmod/link/state.h"

#include <sys/eventfd.h>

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
    const struct vmi_link_handlers *handlers = &links->setup.handlers;
    while (VMI_UNLIKELY(!vmi_list_is_empty(&links->unmet)))
        handlers->meet(handlers->context,
                       VMI_CONTAINER_OF(links->unmet.next, struct vmi_link, in_unmet)->peer);
    unsigned count = device->ops->poll(device);
    vmi_guard_leave(&links->guard);
    return count;
}

static unsigned poll_network(struct vmi_links *links, unsigned count)
{
    bool poll_all = links->armed_kinds || (count == 0 && clock_has_ticked(links));
    for (enum vmi_device_kind kind = VMI_DEVICE_KINDS - 1; kind > VMI_DEVICE_SHM; kind--) {
        struct vmi_open_device *open = &links->devices[kind];
        if (!open->device)
            continue;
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

VMI_NOINLINE static unsigned poll_beyond_shm(struct vmi_links *links, unsigned count)
{
    if (links->has_network)
        count = poll_network(links, count);
    if (links->may_have_backlog) {
        vmi_guard_enter(&links->guard);
        count += vmi_links_flush_backlogs(links);
        links->may_have_backlog = !vmi_list_is_empty(&links->backlogged);
        vmi_guard_leave(&links->guard);
        /* Whoever was refused because of a backlog may now try again. */
        count += !links->may_have_backlog;
    }
    return count;
}

unsigned vmi_links_poll(struct vmi_links *links)
{
    unsigned count = links->poll_shm(links->shm);
    if (VMI_LIKELY(!links->has_network && !links->may_have_backlog))
        return count;
    return poll_beyond_shm(links, count);
}

void vmi_links_arm(struct vmi_links *links)
{
    links->sleep_on[0] = (struct pollfd){.fd = links->wake_descriptor, .events = POLLIN};
    links->sleep_on_count = 1;
    vmi_guard_enter(&links->guard);
    for (enum vmi_device_kind kind = 0; kind < VMI_DEVICE_KINDS; kind++) {
        struct vmi_device *device = links->devices[kind].device;
        if (!device)
            continue;
        links->sleep_on[links->sleep_on_count++] =
            (struct pollfd){.fd = device->ops->arm(device), .events = POLLIN};
        links->armed_kinds |= 1U << kind;
    }
    vmi_guard_leave(&links->guard);
}

void vmi_links_sleep(struct vmi_links *links, uint64_t most_nanoseconds)
{
    struct timespec limit = vmi_clock_timespec(most_nanoseconds);
    eventfd_t wakes;
    if (ppoll(links->sleep_on, links->sleep_on_count, &limit, NULL) > 0 &&
        links->sleep_on[0].revents)
        eventfd_read(links->wake_descriptor, &wakes);
}

void vmi_links_disarm(struct vmi_links *links)
{
    vmi_guard_enter(&links->guard);
    for (enum vmi_device_kind kind = 0; kind < VMI_DEVICE_KINDS; kind++) {
        struct vmi_open_device *open = &links->devices[kind];
        if (links->armed_kinds & 1U << kind)
            open->device->ops->disarm(open->device);
        open->polls_skipped = MOST_POLLS_SKIPPED; /* it may be what woke us */
    }
    links->armed_kinds = 0;
    vmi_guard_leave(&links->guard);
}

void vmi_links_wake(struct vmi_links *links)
{
    eventfd_write(links->wake_descriptor, 1);
}
