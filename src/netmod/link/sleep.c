/* Sleeping on the devices. */
#include "netmod/link/state.h"

#include <limits.h>
#include <sys/eventfd.h>

void vmi_links_arm(struct vmi_links *links)
{
    links->sleep_on[0] = (struct pollfd){.fd = links->wake_descriptor, .events = POLLIN};
    links->sleep_on_count = 1;
    vmi_guard_enter(&links->guard);
    links->is_armed = true;
    for (struct vmi_open_device *open = links->devices; open < links->devices + VMI_OPEN_DEVICES;
         open++) {
        open->is_armed = open->device != NULL;
        if (open->device)
            links->sleep_on[links->sleep_on_count++] =
                (struct pollfd){.fd = open->device->ops->arm(open->device), .events = POLLIN};
    }
    vmi_guard_leave(&links->guard);
}

void vmi_links_sleep_also_on(struct vmi_links *links, int descriptor)
{
    links->sleep_on[links->sleep_on_count++] = (struct pollfd){.fd = descriptor, .events = POLLIN};
}

const struct pollfd *vmi_links_descriptors(const struct vmi_links *links, size_t *count)
{
    *count = links->sleep_on_count;
    return links->sleep_on;
}

void vmi_links_forget_wakes(struct vmi_links *links)
{
    eventfd_t wakes;
    eventfd_read(links->wake_descriptor, &wakes);
}

void vmi_links_disarm(struct vmi_links *links)
{
    vmi_guard_enter(&links->guard);
    for (struct vmi_open_device *open = links->devices; open < links->devices + VMI_OPEN_DEVICES;
         open++) {
        if (open->is_armed)
            open->device->ops->disarm(open->device);
        open->polls_skipped = INT_MAX; /* it may be what woke us */
    }
    links->is_armed = false;
    vmi_guard_leave(&links->guard);
}

void vmi_links_sleep(struct vmi_links *links, uint64_t most_nanoseconds)
{
    struct timespec limit = vmi_clock_timespec(most_nanoseconds);
    if (ppoll(links->sleep_on, links->sleep_on_count, &limit, NULL) > 0 &&
        links->sleep_on[0].revents)
        vmi_links_forget_wakes(links);
}

void vmi_links_wake(struct vmi_links *links)
{
    eventfd_write(links->wake_descriptor, 1);
}
