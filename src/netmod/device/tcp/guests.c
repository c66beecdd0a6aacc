/* Processes of other jobs, and the ports by which they first call. */
#include "netmod/device/tcp/state.h"

#include "util/memory.h"

enum { GUEST_CONTACT_SIZE = 100, GUEST_LIMIT = 1 << 20 };

static vmi_status welcome_guests(struct vmi_tcp *tcp, struct vmi_error *error)
{
    struct vmi_tcp_contact *own = &tcp->listeners[VMI_TCP_GUESTS].contact;
    if (own->addresses.count > 0)
        return VMI_OK;
    vmi_random(own->guest_key, sizeof own->guest_key);
    /* So that the number of another process's port is not taken for one of ours. */
    vmi_random(&tcp->last_port, sizeof tcp->last_port);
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

static size_t place_of_port(const struct vmi_tcp *tcp, uint32_t port)
{
    size_t place = 0;
    while (place < tcp->port_count && tcp->ports[place] != port)
        place++;
    return place;
}

bool vmi_tcp_has_port(const struct vmi_tcp *tcp, uint32_t port)
{
    return place_of_port(tcp, port) < tcp->port_count;
}

vmi_status vmi_tcp_open_port(struct vmi_tcp *tcp, uint32_t *port, struct vmi_writer *contact,
                             struct vmi_error *error)
{
    vmi_status status = welcome_guests(tcp, error);
    if (status != VMI_OK)
        return status;
    do
        *port = tcp->last_port = tcp->last_port % VMI_TCP_HIGHEST_PORT + 1;
    while (vmi_tcp_has_port(tcp, *port));
    tcp->ports = vmi_reallocate(tcp->ports, tcp->port_count + 1, sizeof *tcp->ports);
    tcp->ports[tcp->port_count++] = *port;
    const struct vmi_tcp_contact limited =
        vmi_tcp_contact_for_port(&tcp->listeners[VMI_TCP_GUESTS].contact, *port);
    vmi_tcp_contact_write(contact, &limited);
    return VMI_OK;
}

void vmi_tcp_close_port(struct vmi_tcp *tcp, uint32_t port)
{
    size_t place = place_of_port(tcp, port);
    if (place < tcp->port_count)
        tcp->ports[place] = tcp->ports[--tcp->port_count];
}

/* The key counts too, so that no guest can pass for another whose contact it does not have. */
static bool is_same_process(struct vmi_tcp_contact first, struct vmi_tcp_contact second)
{
    if (first.job != second.job || first.rank != second.rank)
        return false;
    if (first.port && second.port)
        return true;
    if (first.port)
        second = vmi_tcp_contact_for_port(&second, first.port);
    else if (second.port)
        first = vmi_tcp_contact_for_port(&first, second.port);
    return memcmp(first.guest_key, second.guest_key, sizeof first.guest_key) == 0;
}

/* A call to a closed port says nothing of the next port of that process. */
static bool leads_to(const struct vmi_tcp_rail *rail, const struct vmi_tcp_contact *contact)
{
    return !(rail->ended && rail->contact.port) && is_same_process(rail->contact, *contact);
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
    while (found < tcp->rail_count && !leads_to(tcp->rails[found], &theirs))
        found++;
    if (found - tcp->roster->size >= GUEST_LIMIT)
        return vmi_fail(error, VMI_REFUSED, "a rank can know at most %d processes of other jobs",
                        GUEST_LIMIT);
    if (found == tcp->rail_count) {
        tcp->rails = vmi_reallocate(tcp->rails, ++tcp->rail_count, sizeof(struct vmi_tcp_rail *));
        vmi_tcp_rail_create(tcp, found, VMI_TCP_GUESTS, &theirs);
    } else if (tcp->rails[found]->contact.port) {
        tcp->rails[found]->contact = theirs;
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
