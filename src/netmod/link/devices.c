/* Which devices a rank opens, the address that says so, and which of them a pair of ranks uses.
 *
 * An address is a version, a blob for each link class with the kinds offered, and two more: what
 * the local device wrote, and what the connection manager did. */
#include "netmod/link/state.h"

#include "util/log.h"

#include <string.h>

enum { ADDRESS_VERSION = 3 };
enum { LOCAL_BLOB = VMI_LINK_CLASSES, CM_BLOB, BLOBS };

static const char *const class_phrases[VMI_LINK_CLASSES] = {"inside a host", "between hosts",
                                                            "between sites"};

static bool uses_sockets(enum vmi_device_kind kind)
{
    return vmi_device_has(kind, VMI_DEVICE_USES_SOCKETS);
}

static bool is_local(enum vmi_device_kind kind)
{
    return vmi_device_has(kind, VMI_DEVICE_IS_LOCAL);
}

static void add_guarded(struct vmi_links *links, struct vmi_open_device *open)
{
    links->guarded[links->guarded_count++] = open;
    links->has_network = true;
}

static vmi_status open_device(struct vmi_links *links, const struct vmi_link_config *link,
                              const struct vmi_device_config *config, struct vmi_writer *address,
                              struct vmi_error *error)
{
    struct vmi_open_device *open = &links->devices[config->kind];
    if (open->device)
        return VMI_OK;
    const struct vmi_device_setup setup = {links->context, link, config, links->owner};
    bool is_last_choice = config == &link->devices[link->device_count - 1];
    vmi_status status = vmi_device_open(&setup, is_last_choice, address, &open->device, error);
    if (status == VMI_OK && !is_local(config->kind))
        add_guarded(links, open);
    return status;
}

/* Guests on this host get what its ranks would, where that device can serve them. */
static uint8_t guest_device_of(const struct vmi_config *config)
{
    enum vmi_device_kind kind = config->links[VMI_LINK_HOST].devices[0].kind;
    return is_local(kind) ? 1 + kind : 0;
}

/* Every device but the local one needs these two. */
static vmi_status open_sockets(struct vmi_links *links, const struct vmi_link_config *link,
                               vmi_links_admitter *admit, struct vmi_error *error)
{
    const struct vmi_device_config sockets = {.kind = vmi_device_with(VMI_DEVICE_USES_SOCKETS)};
    if (!links->cm)
        links->cm =
            vmi_cm_create(&links->context, guest_device_of(links->context.config), admit, links);
    return open_device(links, link, &sockets, NULL, error);
}

vmi_status vmi_links_open_for_guests(struct vmi_links *links, vmi_links_admitter *admit,
                                     struct vmi_error *error)
{
    const struct vmi_link_config *link = &links->context.config->links[VMI_LINK_HOST];
    struct vmi_open_device *open = &links->devices[VMI_GUESTS_DEVICE];
    unsigned count_before = links->guarded_count;
    vmi_status status = VMI_OK;
    if (!open->device && guest_device_of(links->context.config)) {
        open->kind = link->devices[0].kind;
        status = vmi_device_open_for_guests(
            &(struct vmi_device_setup){links->context, link, link->devices, links->owner},
            &open->device, error);
        if (status == VMI_OK)
            add_guarded(links, open);
    }
    if (status == VMI_OK)
        status = open_sockets(links, link, admit, error);
    /* A thread that sleeps does not have them among what it waits on. */
    if (links->guarded_count > count_before)
        vmi_links_wake(links);
    return status;
}

/* Offers the first device that opens. The one that uses sockets, if it is listed, stays behind it
 * for peers that lack that one. */
static vmi_status open_class(struct vmi_links *links, enum vmi_link_class link_class,
                             struct vmi_error *error)
{
    const struct vmi_config *config = links->context.config;
    const struct vmi_roster *roster = links->context.roster;
    const struct vmi_link_config *link = &config->links[link_class];
    struct vmi_writer *offered = &links->offered[link_class];
    struct vmi_error passed_over = {""}, why;
    for (unsigned i = 0; i < link->device_count; i++) {
        enum vmi_device_kind kind = link->devices[i].kind;
        if (offered->size > 0 && (!uses_sockets(kind) || is_local(offered->bytes[0])))
            continue;
        if (open_device(links, link, &link->devices[i], NULL, &why) == VMI_OK)
            vmi_write_u8(offered, kind);
        else
            vmi_error_set(&passed_over, "%s; %s: %s", passed_over.text, vmi_device_kind_name(kind),
                          why.text);
    }
    if (offered->size == 0)
        return vmi_fail(error, VMI_UNSUPPORTED,
                        "specfile %s names no device that works %s on %s%s%s", config->specfile,
                        class_phrases[link_class],
                        roster->host_names[roster->host_of_rank[roster->rank]], passed_over.text,
                        uses_sockets(link->devices[link->device_count - 1].kind)
                            ? ""
                            : ". Choose another -specfile, such as tcp");
    if (vmi_log_enabled(VMI_LOG_STARTUP) && vmi_roster_is_first_in(roster, VMI_LINK_SITE) &&
        roster->is_of_hosts == (link_class == VMI_LINK_WAN))
        vmi_log(VMI_LOG_STARTUP, "links %s use %s, the first device of specfile %s that works%s",
                class_phrases[link_class], vmi_device_kind_name(offered->bytes[0]),
                config->specfile, passed_over.text);
    return VMI_OK;
}

/* To counters and profiles, it is the device that the daemons use. */
static vmi_status open_trunks(struct vmi_links *links, struct vmi_error *error)
{
    const struct vmi_link_config *link = &links->context.config->links[VMI_LINK_WAN];
    struct vmi_open_device *open = &links->devices[VMI_TRUNK_DEVICE];
    open->kind = link->devices[0].kind;
    vmi_status status = vmi_device_open_for_other_sites(
        &(struct vmi_device_setup){links->context, link, link->devices, links->owner},
        &open->device, error);
    if (status == VMI_OK)
        add_guarded(links, open);
    return status;
}

static unsigned poll_nothing(struct vmi_device *device VMI_UNUSED)
{
    return 0;
}

vmi_status vmi_links_open_devices(struct vmi_links *links, vmi_links_admitter *admit,
                                  struct vmi_writer *address, struct vmi_error *error)
{
    const struct vmi_link_config *classes = links->context.config->links;
    const struct vmi_roster *roster = links->context.roster;
    const struct vmi_device_config to_self = {.kind = vmi_device_with(VMI_DEVICE_IS_LOCAL)};
    struct vmi_writer local = {0}, contacts = {0};
    for (enum vmi_device_kind kind = 0; kind < VMI_DEVICE_KINDS; kind++)
        links->devices[kind].kind = kind;
    vmi_status status = roster->is_of_hosts
                            ? VMI_OK
                            : open_device(links, &classes[VMI_LINK_HOST], &to_self, &local, error);
    links->local = links->devices[to_self.kind].device;
    links->poll_local = links->local ? links->local->ops->poll : poll_nothing;

    vmi_write_u8(address, ADDRESS_VERSION);
    for (enum vmi_link_class link_class = 0; link_class < VMI_LINK_CLASSES; link_class++) {
        const struct vmi_writer *offered = &links->offered[link_class];
        if (status == VMI_OK && vmi_roster_has_peers_in(roster, link_class))
            status = link_class == VMI_LINK_WAN && !roster->is_of_hosts
                         ? open_trunks(links, error)
                         : open_class(links, link_class, error);
        /* Classes open nearest first, so if the farthest is the first to ask, the site has no
         * need. */
        if (status == VMI_OK && offered->size > 0 && !is_local(offered->bytes[0]) && !links->cm &&
            (status = open_sockets(links, &classes[link_class], admit, error)) == VMI_OK)
            status = vmi_cm_listen(links->cm, link_class != VMI_LINK_WAN, &contacts, error);
        vmi_write_blob(address, offered->bytes, offered->size);
    }
    vmi_write_blob(address, local.bytes, local.size);
    vmi_write_blob(address, contacts.bytes, contacts.size);
    vmi_writer_free(&local);
    vmi_writer_free(&contacts);
    return status;
}

void vmi_links_close_devices(struct vmi_links *links)
{
    for (struct vmi_open_device *open = links->devices; open < links->devices + VMI_OPEN_DEVICES;
         open++)
        if (open->device)
            open->device->ops->close(open->device);
    for (enum vmi_link_class link_class = 0; link_class < VMI_LINK_CLASSES; link_class++)
        vmi_writer_free(&links->offered[link_class]);
}

static void choose_among(struct vmi_links *links, struct vmi_reader preferred,
                         struct vmi_reader other, struct vmi_device_choice *choice)
{
    for (size_t i = 0; i < preferred.size; i++) {
        uint8_t kind = preferred.bytes[i];
        if (!memchr(other.bytes, kind, other.size))
            continue;
        choice->may_use_sockets = uses_sockets(kind);
        if (!choice->device)
            choice->device = &links->devices[kind];
    }
}

vmi_status vmi_links_choose(struct vmi_links *links, struct vmi_peer *peer,
                            struct vmi_device_choice *choice, struct vmi_error *error)
{
    struct vmi_reader address, blobs[BLOBS];
    *choice = (struct vmi_device_choice){0};
    if (peer->id == links->context.roster->rank) {
        choice->device = &links->devices[vmi_device_with(VMI_DEVICE_IS_LOCAL)];
        return VMI_OK;
    }
    if (peer->distance == VMI_LINK_WAN && links->devices[VMI_TRUNK_DEVICE].device) {
        choice->device = &links->devices[VMI_TRUNK_DEVICE];
        return VMI_OK;
    }
    vmi_status status = vmi_peers_address(links->context.peers, peer, &address, error);
    if (peer->is_guest)
        *choice = (struct vmi_device_choice){vmi_links_socket_device(links), true, address};
    if (status != VMI_OK || peer->is_guest)
        return status;
    uint8_t version = vmi_read_u8(&address);
    for (unsigned i = 0; i < BLOBS; i++)
        blobs[i] = vmi_read_blob(&address);
    if (version != ADDRESS_VERSION || address.failed)
        return vmi_fail(error, VMI_INVALID, "it runs another version of the library");

    const struct vmi_writer *offered = &links->offered[peer->distance];
    struct vmi_reader ours = vmi_reader_of(offered->bytes, offered->size),
                      theirs = blobs[peer->distance];
    bool is_lower = peer->id < links->context.roster->rank; /* the lower rank's order counts */
    choose_among(links, is_lower ? theirs : ours, is_lower ? ours : theirs, choice);
    if (!choice->device)
        return vmi_fail(error, VMI_UNSUPPORTED,
                        "the two have no device in common %s. Choose another -specfile",
                        class_phrases[peer->distance]);
    choice->address = blobs[is_local(choice->device->kind) ? LOCAL_BLOB : CM_BLOB];
    if (choice->device->kind != offered->bytes[0])
        vmi_log(VMI_LOG_STARTUP, "the link to rank %u uses %s; %s does not use %s", peer->rank,
                vmi_device_kind_name(choice->device->kind),
                links->context.roster->host_names[peer->host],
                vmi_device_kind_name(offered->bytes[0]));
    return VMI_OK;
}
