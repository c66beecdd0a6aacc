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
        return vmi_fail(error, VMI_FAILED, "cannot make an eventfd: %s", vmi_cause_of(errno).text);
    struct vmi_links *made = vmi_allocate_zeroed(1, sizeof *made);
    made->setup = *setup;
    made->wake_descriptor = wake_descriptor;
    made->guard = VMI_GUARD_INITIALIZER;
    made->thread.planned = made->give_up_at = VMI_NEVER;
    made->peer_count = setup->roster->size;
    made->by_peer = vmi_allocate_zeroed(made->peer_count, sizeof(struct vmi_link *));
    vmi_list_init(&made->backlogged);
    vmi_list_init(&made->unmet);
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

static void describe_failure(const struct vmi_links *links, uint32_t peer,
                             const struct vmi_error *why, struct vmi_error *failure)
{
    const struct vmi_roster *roster = links->setup.roster;
    if (peer >= roster->size) {
        vmi_error_set(failure, "no link to a process of another job: %s", why->text);
        return;
    }
    bool is_far = vmi_roster_link_class(roster, peer) == VMI_LINK_WAN;
    vmi_error_set(failure, "no link from rank %u to rank %u on %s%s%s: %s", roster->rank, peer,
                  roster->host_names[roster->host_of_rank[peer]], is_far ? " at site " : "",
                  is_far ? roster->site_names[vmi_roster_site(roster, peer)] : "", why->text);
}

void vmi_links_fail(void *context, uint32_t peer, const struct vmi_error *why)
{
    struct vmi_links *links = context;
    bool is_guest = peer >= links->setup.roster->size;
    if (links->is_closing || (links->expects_end && is_guest) || links->give_up_at != VMI_NEVER)
        return;
    describe_failure(links, peer, why, &links->failure);
    links->give_up_at = vmi_clock_now() + LAUNCHERS_HEAD_START;
    /* A peer that left has passed the last barrier, and so shall we. If we do not, it is still
     * waiting for what we sent. */
    if (links->expects_end)
        links->give_up_at += links->setup.config->link_timeout * VMI_SECOND;
    else
        vmi_log(VMI_LOG_ERROR, "%s", links->failure.text);
    vmi_links_serve_by(links, links->give_up_at);
}

void vmi_links_time_out(void *context, uint32_t peer, const struct vmi_error *why)
{
    struct vmi_links *links = context;
    /* Even at the end: the peer may be waiting for what we sent. */
    describe_failure(links, peer, why, &links->failure);
    links->give_up_at = 0;
    vmi_links_serve_by(links, 0);
}

static vmi_status connect_shm(struct vmi_link *link, struct vmi_error *error)
{
    struct vmi_reader card;
    vmi_status status =
        vmi_links_device_card(link->links, link->peer, VMI_DEVICE_SHM, &card, error);
    if (status == VMI_OK)
        status =
            link->links->shm->ops->connect(link->links->shm, link->peer, &card, &link->rail, error);
    if (status == VMI_OK)
        link->send_unguarded = link->rail->ops->send;
    return status;
}

static void tell_of_second_choice(const struct vmi_link *link)
{
    const struct vmi_roster *roster = link->links->setup.roster;
    if (link->peer == roster->rank || link->peer >= roster->size)
        return;
    enum vmi_device_kind first =
        link->links->offered[vmi_roster_link_class(roster, link->peer)].bytes[0];
    if (link->device != first)
        vmi_log(VMI_LOG_STARTUP, "the link to rank %u uses %s; %s does not use %s", link->peer,
                vmi_device_kind_name(link->device),
                roster->host_names[roster->host_of_rank[link->peer]], vmi_device_kind_name(first));
}

static vmi_status connect_link(struct vmi_link *link, struct vmi_error *error)
{
    struct vmi_device_choice choice;
    vmi_status status = vmi_links_choose(link->links, link->peer, &choice, error);
    if (status != VMI_OK)
        return status;
    link->device = choice.kinds[0];
    tell_of_second_choice(link);
    if (link->device == VMI_DEVICE_SHM)
        return connect_shm(link, error);
    if (link->device == VMI_DEVICE_TCP)
        return vmi_tcp_connect(link->links->tcp, link->peer, &link->rail, error);
    return vmi_link_offer(link, &choice, error);
}

struct vmi_link *vmi_links_prepare(struct vmi_links *links, uint32_t peer)
{
    if (peer >= links->peer_count)
        links->by_peer = vmi_reallocate(links->by_peer, peer + 1, sizeof(struct vmi_link *));
    while (peer >= links->peer_count)
        links->by_peer[links->peer_count++] = NULL;
    if (links->by_peer[peer])
        return links->by_peer[peer];

    struct vmi_link *link = links->by_peer[peer] = vmi_allocate_zeroed(1, sizeof *link);
    link->links = links;
    link->peer = peer;
    link->body_limit = LEAST_BODY_LIMIT;
    vmi_list_append(&links->unmet, &link->in_unmet);
    struct vmi_error error;
    if (connect_link(link, &error) != VMI_OK)
        vmi_links_fail(links, peer, &error);
    else if (link->rail)
        link->body_limit = link->rail->body_limit;
    return link;
}

struct vmi_link *vmi_link_open(struct vmi_links *links, uint32_t peer, void *receiver)
{
    vmi_guard_enter(&links->guard);
    struct vmi_link *link = vmi_links_prepare(links, peer);
    vmi_list_remove(&link->in_unmet);
    link->receiver = receiver;
    if (link->rail)
        link->rail->receiver = receiver;
    else if (link->fabric_setup)
        vmi_link_await_offer(link);
    vmi_guard_leave(&links->guard);
    return link;
}

bool vmi_links_flushed(struct vmi_links *links)
{
    vmi_guard_enter(&links->guard);
    bool flushed =
        vmi_list_is_empty(&links->backlogged) && (!links->tcp || vmi_tcp_flushed(links->tcp));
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
    links->is_closing = true;
    vmi_links_close_devices(links);
    for (uint32_t peer = 0; peer < links->peer_count; peer++) {
        if (!links->by_peer[peer])
            continue;
        vmi_link_discard_backlog(links->by_peer[peer]);
        vmi_link_free_offer(links->by_peer[peer]);
        free(links->by_peer[peer]);
    }
    if (links->thread.running)
        close(links->thread.timer);
    close(links->wake_descriptor);
    free(links->by_peer);
    free(links);
}
