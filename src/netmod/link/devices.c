/* Which devices a rank opens, the card that says so, and which of them a pair of ranks uses.
 *
 * A card is a version, a blob for each link class with the kinds offered, and a blob for each kind
 * with what that device wrote. */
#include "netmod/link/state.h"

#include "netmod/link/fabric.h"
#include "util/log.h"

#include <string.h>

enum { CARD_VERSION = 1 };

static const char *const class_phrases[VMI_LINK_CLASSES] = {"inside a host", "between hosts",
                                                            "between sites"};

static const struct vmi_device_config plain_tcp = {.kind = VMI_DEVICE_TCP};

struct opening {
    struct vmi_links *links;
    struct vmi_writer cards[VMI_DEVICE_KINDS];
};

static void meet(void *context, uint32_t peer)
{
    const struct vmi_link_handlers *handlers = &((struct vmi_links *) context)->setup.handlers;
    handlers->meet(handlers->context, peer);
}

static vmi_status find_tcp_card(void *context, uint32_t rank, struct vmi_reader *card,
                                struct vmi_error *error)
{
    return vmi_links_device_card(context, rank, VMI_DEVICE_TCP, card, error);
}

static void serve_by(void *context, uint64_t deadline)
{
    vmi_links_serve_by(context, deadline);
}

static void wake(void *context)
{
    vmi_links_wake(context);
}

static vmi_status open_tcp(struct vmi_links *links, const struct vmi_device_setup *setup,
                           struct vmi_writer *card, struct vmi_error *error)
{
    static const struct vmi_tcp_hooks hooks = {.find_card = find_tcp_card,
                                               .serve_by = serve_by,
                                               .wake = wake,
                                               .must_confer = vmi_links_must_confer,
                                               .confer = vmi_links_confer,
                                               .timed_out = vmi_links_time_out};
    vmi_status status = vmi_tcp_open(setup, &hooks, card, &links->tcp, error);
    if (status != VMI_OK)
        return status;
    links->devices[VMI_DEVICE_TCP].device = vmi_tcp_device(links->tcp);
    links->has_network = true; /* every other network device needs this one */
    return VMI_OK;
}

static struct vmi_device_setup setup_for(struct vmi_links *links,
                                         const struct vmi_link_config *link,
                                         const struct vmi_device_config *config)
{
    const struct vmi_link_handlers *handlers = &links->setup.handlers;
    return (struct vmi_device_setup){
        .config = links->setup.config,
        .link = link,
        .device = config,
        .roster = links->setup.roster,
        .counters = links->setup.counters,
        .owner = {links, meet, handlers->deliver, handlers->place, vmi_links_fail}};
}

vmi_status vmi_links_open_tcp_for_guests(struct vmi_links *links, struct vmi_error *error)
{
    const struct vmi_device_setup setup = setup_for(links, NULL, &plain_tcp);
    return open_tcp(links, &setup, NULL, error);
}

static vmi_status open_device(struct opening *opening, const struct vmi_link_config *link,
                              const struct vmi_device_config *config, struct vmi_error *error)
{
    struct vmi_links *links = opening->links;
    struct vmi_device **device = &links->devices[config->kind].device;
    if (*device)
        return VMI_OK;
    const struct vmi_device_setup setup = setup_for(links, link, config);
    struct vmi_writer *card = &opening->cards[config->kind];
    bool is_last_choice = config == &link->devices[link->device_count - 1];
    vmi_status status;
    if (config->kind == VMI_DEVICE_SHM)
        status = vmi_shm_ops.open(&setup, card, device, error);
    else if (config->kind == VMI_DEVICE_TCP)
        status = open_tcp(links, &setup, card, error);
    else
        status = vmi_fabric_open(&setup, is_last_choice, device, error);
    if (status == VMI_OK && vmi_wrap_device)
        vmi_wrap_device(*device, &setup);
    return status;
}

static bool is_first_of_site(const struct vmi_roster *roster)
{
    for (uint32_t rank = 0; rank < roster->rank; rank++)
        if (vmi_roster_link_class(roster, rank) != VMI_LINK_WAN)
            return false;
    return true;
}

static bool has_peers_in(const struct vmi_roster *roster, enum vmi_link_class link_class)
{
    for (uint32_t rank = 0; rank < roster->size; rank++)
        if (rank != roster->rank && vmi_roster_link_class(roster, rank) == link_class)
            return true;
    return false;
}

/* Offers the first device that opens. TCP, if it is listed, stays behind it for peers that lack
 * that one. */
static vmi_status open_class(struct opening *opening, enum vmi_link_class link_class,
                             struct vmi_error *error)
{
    const struct vmi_links_setup *setup = &opening->links->setup;
    const struct vmi_link_config *link = &setup->config->links[link_class];
    struct vmi_writer *offered = &opening->links->offered[link_class];
    struct vmi_error passed_over = {""}, why;
    for (unsigned i = 0; i < link->device_count; i++) {
        enum vmi_device_kind kind = link->devices[i].kind;
        if (offered->size > 0 && (kind != VMI_DEVICE_TCP || offered->bytes[0] == VMI_DEVICE_SHM))
            continue;
        if (open_device(opening, link, &link->devices[i], &why) == VMI_OK)
            vmi_write_u8(offered, kind);
        else
            vmi_error_set(&passed_over, "%s; %s: %s", passed_over.text, vmi_device_kind_name(kind),
                          why.text);
    }
    if (offered->size == 0)
        return vmi_fail(error, VMI_UNSUPPORTED,
                        "specfile %s names no device that works %s on %s%s%s",
                        setup->config->specfile, class_phrases[link_class],
                        setup->roster->host_names[setup->roster->host_of_rank[setup->roster->rank]],
                        passed_over.text,
                        link->devices[link->device_count - 1].kind == VMI_DEVICE_TCP
                            ? ""
                            : ". Choose another -specfile, such as tcp");
    if (vmi_log_enabled(VMI_LOG_STARTUP) && is_first_of_site(setup->roster))
        vmi_log(VMI_LOG_STARTUP, "links %s use %s, the first device of specfile %s that works%s",
                class_phrases[link_class], vmi_device_kind_name(offered->bytes[0]),
                setup->config->specfile, passed_over.text);
    /* Every network device makes its rails over TCP. */
    return offered->bytes[0] == VMI_DEVICE_SHM ? VMI_OK
                                               : open_device(opening, link, &plain_tcp, error);
}

vmi_status vmi_links_open_devices(struct vmi_links *links, struct vmi_writer *card,
                                  struct vmi_error *error)
{
    static const struct vmi_device_config to_self = {.kind = VMI_DEVICE_SHM};
    struct opening opening = {.links = links};
    vmi_status status =
        open_device(&opening, &links->setup.config->links[VMI_LINK_HOST], &to_self, error);
    vmi_write_u8(card, CARD_VERSION);
    for (enum vmi_link_class link_class = 0; link_class < VMI_LINK_CLASSES; link_class++) {
        if (status == VMI_OK && has_peers_in(links->setup.roster, link_class))
            status = open_class(&opening, link_class, error);
        vmi_write_blob(card, links->offered[link_class].bytes, links->offered[link_class].size);
    }
    for (enum vmi_device_kind kind = 0; kind < VMI_DEVICE_KINDS; kind++) {
        vmi_write_blob(card, opening.cards[kind].bytes, opening.cards[kind].size);
        vmi_writer_free(&opening.cards[kind]);
    }
    links->shm = links->devices[VMI_DEVICE_SHM].device;
    links->poll_shm = links->shm ? links->shm->ops->poll : NULL;
    return status;
}

void vmi_links_close_devices(struct vmi_links *links)
{
    for (enum vmi_device_kind kind = 0; kind < VMI_DEVICE_KINDS; kind++)
        if (links->devices[kind].device)
            links->devices[kind].device->ops->close(links->devices[kind].device);
    for (enum vmi_link_class link_class = 0; link_class < VMI_LINK_CLASSES; link_class++)
        vmi_writer_free(&links->offered[link_class]);
}

static vmi_status find_blob(struct vmi_links *links, uint32_t peer, unsigned index,
                            struct vmi_reader *blob, struct vmi_error *error)
{
    struct vmi_reader card;
    vmi_status status = links->setup.find_card(peer, &card, error);
    if (status != VMI_OK)
        return status;
    uint8_t version = vmi_read_u8(&card);
    for (unsigned i = 0; i <= index; i++)
        *blob = vmi_read_blob(&card);
    if (version != CARD_VERSION || card.failed)
        return vmi_fail(error, VMI_INVALID, "it runs another version of the library");
    return VMI_OK;
}

vmi_status vmi_links_device_card(struct vmi_links *links, uint32_t peer, enum vmi_device_kind kind,
                                 struct vmi_reader *card, struct vmi_error *error)
{
    return find_blob(links, peer, VMI_LINK_CLASSES + kind, card, error);
}

vmi_status vmi_links_choose(struct vmi_links *links, uint32_t peer,
                            struct vmi_device_choice *choice, struct vmi_error *error)
{
    const struct vmi_roster *roster = links->setup.roster;
    if (peer == roster->rank || peer >= roster->size) {
        *choice =
            (struct vmi_device_choice){{peer == roster->rank ? VMI_DEVICE_SHM : VMI_DEVICE_TCP}, 1};
        return VMI_OK;
    }
    enum vmi_link_class link_class = vmi_roster_link_class(roster, peer);
    struct vmi_reader theirs;
    vmi_status status = find_blob(links, peer, link_class, &theirs, error);
    if (status != VMI_OK)
        return status;
    struct vmi_reader ours =
        vmi_reader_of(links->offered[link_class].bytes, links->offered[link_class].size);
    /* The lower rank's order counts. */
    const struct vmi_reader *lower = peer < roster->rank ? &theirs : &ours;
    const struct vmi_reader *higher = peer < roster->rank ? &ours : &theirs;
    choice->count = 0;
    for (size_t i = 0; i < VMI_MIN(lower->size, (size_t) VMI_DEVICE_KINDS); i++)
        if (memchr(higher->bytes, lower->bytes[i], higher->size))
            choice->kinds[choice->count++] = lower->bytes[i];
    if (choice->count == 0)
        return vmi_fail(error, VMI_UNSUPPORTED,
                        "the two have no device in common %s. Choose another -specfile",
                        class_phrases[link_class]);
    return VMI_OK;
}
