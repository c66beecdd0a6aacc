/* The table of rails: one for each rank in use and each guest, on terms that both ends work out
 * alike from their two contacts. */
#include "netmod/device/tcp/state.h"

#include "util/memory.h"

#include <inttypes.h>

enum { GUEST_CONTACT_SIZE = 100, GUEST_LIMIT = 1 << 20 };

/* Then whatever they dial is an address of their own host. */
static bool have_same_addresses(const struct vmi_tcp_contact *first,
                                const struct vmi_tcp_contact *second)
{
    for (unsigned i = 0; i < first->addresses.count; i++)
        if (!vmi_addresses_contain(&second->addresses, &first->addresses.items[i]))
            return false;
    return first->addresses.count == second->addresses.count;
}

static struct vmi_tcp_rail *create(struct vmi_tcp *tcp, uint32_t peer,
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
        create(tcp, rank, audience, &contact);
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

static vmi_status welcome_guests(struct vmi_tcp *tcp, struct vmi_error *error)
{
    struct vmi_tcp_contact *own = &tcp->listeners[VMI_TCP_GUESTS].contact;
    if (own->addresses.count > 0)
        return VMI_OK;
    vmi_random(own->guest_key, sizeof own->guest_key);
    vmi_status status = vmi_tcp_listen(tcp, VMI_TCP_GUESTS, error);
    if (status == VMI_OK)
        vmi_tcp_contact_shorten(own, GUEST_CONTACT_SIZE);
    return status;
}

vmi_status vmi_tcp_own_contact(struct vmi_tcp *tcp, struct vmi_writer *contact,
                               struct vmi_error *error)
{
    vmi_status status = welcome_guests(tcp, error);
    if (status == VMI_OK)
        vmi_tcp_contact_write(contact, &tcp->listeners[VMI_TCP_GUESTS].contact);
    return status;
}

/* The key counts too, so that no guest can pass for another whose contact it does not have. */
static bool is_same_process(const struct vmi_tcp_contact *first,
                            const struct vmi_tcp_contact *second)
{
    return first->job == second->job && first->rank == second->rank &&
           memcmp(first->guest_key, second->guest_key, sizeof first->guest_key) == 0;
}

vmi_status vmi_tcp_add_guest(struct vmi_tcp *tcp, struct vmi_reader *contact, uint32_t *peer,
                             struct vmi_error *error)
{
    struct vmi_tcp_contact theirs;
    vmi_status status = vmi_tcp_contact_read(contact, &theirs, error);
    if (status == VMI_OK)
        status = welcome_guests(tcp, error);
    if (status != VMI_OK)
        return status;
    if (theirs.job == tcp->roster->job) {
        if (theirs.rank >= tcp->roster->size)
            return vmi_fail(error, VMI_INVALID, "this job has no rank %u", theirs.rank);
        *peer = theirs.rank;
        return VMI_OK;
    }
    uint32_t found = tcp->roster->size;
    while (found < tcp->rail_count && !is_same_process(&tcp->rails[found]->contact, &theirs))
        found++;
    if (found - tcp->roster->size >= GUEST_LIMIT)
        return vmi_fail(error, VMI_REFUSED, "a rank can know at most %d processes of other jobs",
                        GUEST_LIMIT);
    if (found == tcp->rail_count) {
        tcp->rails = vmi_reallocate(tcp->rails, ++tcp->rail_count, sizeof(struct vmi_tcp_rail *));
        create(tcp, found, VMI_TCP_GUESTS, &theirs);
    }
    *peer = found;
    return VMI_OK;
}

void vmi_tcp_guest_contact(const struct vmi_tcp *tcp, uint32_t peer, struct vmi_writer *contact)
{
    vmi_tcp_contact_write(contact, &tcp->rails[peer]->contact);
}

void vmi_tcp_depend_on_guest(struct vmi_tcp *tcp, uint32_t peer, bool depends)
{
    tcp->rails[peer]->is_needed = depends;
}
