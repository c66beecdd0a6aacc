/* The table of rails: one for each rank in use and each guest, on terms that both ends work out
 * alike from their two contacts. */
#include "netmod/device/tcp/state.h"

#include <inttypes.h>

/* Then whatever they dial is an address of their own host. */
static bool have_same_addresses(const struct vmi_tcp_contact *first,
                                const struct vmi_tcp_contact *second)
{
    for (unsigned i = 0; i < first->addresses.count; i++)
        if (!vmi_addresses_contain(&second->addresses, &first->addresses.items[i]))
            return false;
    return first->addresses.count == second->addresses.count;
}

struct vmi_tcp_rail *vmi_tcp_rail_create(struct vmi_tcp *tcp, uint32_t peer,
                                         enum vmi_tcp_audience audience,
                                         const struct vmi_tcp_contact *theirs)
{
    const struct vmi_tcp_contact *ours = &tcp->listeners[audience].contact;
    bool crosses_sites = audience == VMI_TCP_OTHER_SITES, is_guest = audience == VMI_TCP_GUESTS;
    bool encrypted = ours->wants_encryption || theirs->wants_encryption ||
                     (is_guest && !have_same_addresses(ours, theirs));
    bool resumes = crosses_sites || encrypted;
    struct vmi_tcp_rail *rail =
        resumes
            ? vmi_tcp_session_create(crosses_sites ? VMI_MAX(ours->streams, theirs->streams) : 1)
            : vmi_tcp_stream_create();
    rail->rail.ops = &rail->ops->device;
    rail->tcp = tcp;
    rail->peer = peer;
    rail->leads = ours->job != theirs->job ? ours->job < theirs->job : ours->rank < theirs->rank;
    rail->resumes = resumes;
    rail->encrypted = encrypted;
    rail->crosses_sites = crosses_sites;
    rail->is_guest = is_guest;
    rail->is_needed = !is_guest;
    rail->patience = VMI_MIN(ours->patience, theirs->patience) * VMI_SECOND / 10;
    rail->contact = *theirs;
    vmi_list_init(&rail->in_unflushed);
    vmi_list_init(&rail->in_undelivered);
    vmi_list_init(&rail->handshakes);
    vmi_list_append(&tcp->all_rails, &rail->in_all);
    tcp->rails[peer] = rail;
    return rail;
}

static vmi_status create_for_rank(struct vmi_tcp *tcp, uint32_t rank, struct vmi_error *error)
{
    struct vmi_reader card;
    vmi_status status = tcp->hooks.find_card(tcp->owner.context, rank, &card, error);
    if (status != VMI_OK)
        return status;
    enum vmi_tcp_audience audience = vmi_roster_link_class(tcp->roster, rank) == VMI_LINK_WAN
                                         ? VMI_TCP_OTHER_SITES
                                         : VMI_TCP_OWN_SITE;
    struct vmi_reader part = vmi_read_blob(&card);
    if (audience == VMI_TCP_OTHER_SITES)
        part = vmi_read_blob(&card);
    struct vmi_tcp_contact contact;
    status = vmi_tcp_contact_read(&part, &contact, error);
    if (status == VMI_OK)
        vmi_tcp_rail_create(tcp, rank, audience, &contact);
    return status;
}

vmi_status vmi_tcp_find_rail(struct vmi_tcp *tcp, uint32_t rank, struct vmi_tcp_rail **rail,
                             struct vmi_error *error)
{
    if (rank >= tcp->rail_count)
        return vmi_fail(error, VMI_NOT_FOUND, "there is no such process");
    vmi_status status = tcp->rails[rank] ? VMI_OK : create_for_rank(tcp, rank, error);
    if (status == VMI_OK)
        *rail = tcp->rails[rank];
    return status;
}

vmi_status vmi_tcp_connect(struct vmi_tcp *tcp, uint32_t peer, struct vmi_rail **rail,
                           struct vmi_error *error)
{
    struct vmi_tcp_rail *found;
    vmi_status status = vmi_tcp_find_rail(tcp, peer, &found, error);
    if (status != VMI_OK)
        return status;
    found->opened = true;
    *rail = &found->rail;
    return VMI_OK;
}

void vmi_tcp_dial(struct vmi_rail *rail)
{
    vmi_tcp_rail_of(rail)->ops->dial(vmi_tcp_rail_of(rail));
}

static void end(struct vmi_tcp_rail *rail)
{
    rail->ended = true;
    vmi_tcp_search_end(rail, NULL);
    vmi_tcp_wake(rail->tcp);
}

void vmi_tcp_rail_fail(struct vmi_tcp_rail *rail, const struct vmi_error *why)
{
    end(rail);
    if (rail->is_needed)
        rail->tcp->owner.failed(rail->tcp->owner.context, rail->peer, why);
}

void vmi_tcp_rail_time_out(struct vmi_tcp_rail *rail, const char *cause)
{
    struct vmi_tcp *tcp = rail->tcp;
    struct vmi_error why;
    vmi_error_set(&why, "%s for %" PRIu64 " s (-link-timeout)%s%s",
                  rail->conferred ? "it was out of reach" : "there was no route",
                  tcp->config->link_timeout, *cause ? "; the connection broke: " : "", cause);
    vmi_tcp_search_describe(rail, &why);
    if (!rail->conferred)
        vmi_error_set(&why, "%s. Check the firewalls, -iface and -port-range", why.text);
    end(rail);
    if (rail->is_needed)
        tcp->hooks.timed_out(tcp->owner.context, rail->peer, &why);
}

void vmi_tcp_rail_free(struct vmi_tcp_rail *rail)
{
    vmi_tcp_search_end(rail, NULL);
    vmi_tcp_handshakes_cancel(&rail->handshakes);
    rail->ops->close(rail);
}
