/* The life of the links: making them, opening one, giving one up, and ending. */
#include "netmod/link/state.h"

#include "util/log.h"
#include "util/memory.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/eventfd.h>
#include <unistd.h>

/* A link most often breaks because its peer died, and the launcher, which knows why, ends the job
 * within this time. */
#define LAUNCHERS_HEAD_START (6 * VMI_SECOND)

enum { LEAST_BODY_LIMIT = 4096 };

vmi_status vmi_links_create(const struct vmi_links_setup *setup, struct vmi_writer *card,
                            struct vmi_links **links, struct vmi_error *error)
{
    int wake_descriptor = eventfd(0, EFD_NONBLOCK | EFD_CLOEXEC);
    if (wake_descriptor < 0)
        return vmi_fail(error, VMI_FAILED, "cannot make an eventfd: %s", strerror(errno));
    struct vmi_links *made = vmi_allocate_zeroed(1, sizeof *made);
    made->setup = *setup;
    made->wake_descriptor = wake_descriptor;
    made->guard = VMI_GUARD_INITIALIZER;
    made->thread.planned = made->give_up_at = VMI_NEVER;
    made->peer_count = setup->roster->size;
    made->by_peer = vmi_allocate_zeroed(made->peer_count, sizeof(struct vmi_link *));
    vmi_list_init(&made->backlogged);
    vmi_status status = vmi_links_open_devices(made, card, error);
    if (status != VMI_OK) {
        vmi_links_destroy(made);
        return status;
    }
    *links = made;
    return VMI_OK;
}

vmi_status vmi_links_start(struct vmi_links *links, struct vmi_error *error VMI_UNUSED)
{
    if (!links->has_network)
        return VMI_OK;
    vmi_guard_enter(&links->guard);
    vmi_links_serve_by(links, VMI_NEVER);
    vmi_guard_leave(&links->guard);
    return VMI_OK;
}

void vmi_links_fail(void *context, uint32_t peer, const struct vmi_error *why)
{
    struct vmi_links *links = context;
    if (links->expects_end || links->give_up_at != VMI_NEVER)
        return;
    const struct vmi_roster *roster = links->setup.roster;
    vmi_error_set(&links->failure, "no link to rank %u on %s: %s", peer,
                  roster->host_names[roster->host_of_rank[peer]], why->text);
    vmi_log(VMI_LOG_ERROR, "%s", links->failure.text);
    links->give_up_at = vmi_clock_now() + LAUNCHERS_HEAD_START;
    vmi_links_serve_by(links, links->give_up_at);
}

static vmi_status connect_link(struct vmi_link *link, struct vmi_error *error)
{
    struct vmi_links *links = link->links;
    struct vmi_device_choice choice;
    vmi_status status = vmi_links_choose(links, link->peer, &choice, error);
    if (status != VMI_OK)
        return status;
    link->device = choice.kinds[0];
    struct vmi_reader card;
    status = vmi_links_device_card(links, link->peer, link->device, &card, error);
    if (status != VMI_OK)
        return status;
    struct vmi_device *device = links->devices[link->device].device;
    status = device->ops->connect(device, link->peer, &card, &link->rail, error);
    if (status != VMI_OK)
        return status;
    link->rail->receiver = link->receiver;
    link->body_limit = link->rail->body_limit;
    if (link->device == VMI_DEVICE_SHM)
        link->send_unguarded = device->ops->send;
    return VMI_OK;
}

struct vmi_link *vmi_link_open(struct vmi_links *links, uint32_t peer, void *receiver)
{
    struct vmi_link *link = vmi_allocate_zeroed(1, sizeof *link);
    link->links = links;
    link->peer = peer;
    link->receiver = receiver;
    link->body_limit = LEAST_BODY_LIMIT;
    vmi_guard_enter(&links->guard);
    links->by_peer[peer] = link;
    struct vmi_error error;
    if (connect_link(link, &error) != VMI_OK)
        vmi_links_fail(links, peer, &error);
    vmi_guard_leave(&links->guard);
    return link;
}

bool vmi_links_flushed(struct vmi_links *links)
{
    vmi_guard_enter(&links->guard);
    bool flushed = vmi_list_is_empty(&links->backlogged);
    for (enum vmi_device_kind kind = 0; kind < VMI_DEVICE_KINDS; kind++) {
        struct vmi_device *device = links->devices[kind].device;
        if (device && device->ops->advance && device->ops->advance(device))
            flushed = false;
    }
    vmi_guard_leave(&links->guard);
    return flushed;
}

void vmi_links_expect_end(struct vmi_links *links)
{
    vmi_guard_enter(&links->guard);
    links->expects_end = true;
    vmi_guard_leave(&links->guard);
}

void vmi_links_destroy(struct vmi_links *links)
{
    vmi_links_stop_thread(links);
    links->expects_end = true;
    vmi_links_close_devices(links);
    for (uint32_t peer = 0; peer < links->peer_count; peer++) {
        if (links->by_peer[peer])
            vmi_link_discard_backlog(links->by_peer[peer]);
        free(links->by_peer[peer]);
    }
    if (links->thread.running)
        close(links->thread.timer);
    close(links->wake_descriptor);
    free(links->by_peer);
    free(links);
}
