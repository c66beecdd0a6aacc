/* Processes of other jobs, and the ports by which they first call. */
#include "netmod/connect/state.h"

#include "util/memory.h"

#include <string.h>

enum { HIGHEST_PORT = (1 << 27) - 1 };

static size_t place_of_port(const struct vmi_cm *cm, uint32_t port)
{
    size_t place = 0;
    while (place < cm->port_count && cm->ports[place] != port)
        place++;
    return place;
}

bool vmi_cm_has_port(const struct vmi_cm *cm, uint32_t port)
{
    return place_of_port(cm, port) < cm->port_count;
}

uint32_t vmi_cm_open_port(struct vmi_cm *cm)
{
    do
        cm->last_port = cm->last_port % HIGHEST_PORT + 1;
    while (vmi_cm_has_port(cm, cm->last_port));
    cm->ports = vmi_reallocate(cm->ports, cm->port_count + 1, sizeof *cm->ports);
    return cm->ports[cm->port_count++] = cm->last_port;
}

void vmi_cm_close_port(struct vmi_cm *cm, uint32_t port)
{
    size_t place = place_of_port(cm, port);
    if (place < cm->port_count)
        cm->ports[place] = cm->ports[--cm->port_count];
}

/* The key counts too, so that no guest can pass for another whose contact it does not have. */
static bool is_same_process(struct vmi_contact first, struct vmi_contact second)
{

    if (first.port && second.port)
        return true;
    if (first.port)
        second = vmi_contact_for_port(&second, first.port);
    else if (second.port)
        first = vmi_contact_for_port(&first, second.port);
    return memcmp(first.guest_key, second.guest_key, sizeof first.guest_key) == 0;
}

static struct vmi_contact contact_of(const struct vmi_peer *guest)
{
    struct vmi_reader address = vmi_reader_of(guest->address.bytes, guest->address.size);
    struct vmi_contact contact = {0};
    vmi_contact_read(&address, &contact, NULL);
    return contact;
}

static struct vmi_peer *find_guest(const struct vmi_cm *cm, const struct vmi_contact *theirs)
{
    struct vmi_peer *guest = NULL;
    while ((guest = vmi_peers_next_guest(cm->context.peers, guest)))
        if (guest->job == theirs->job && guest->rank == theirs->rank &&
            (guest->state == VMI_PEER_ALIVE || cm->context.standalone) &&
            is_same_process(contact_of(guest), *theirs))
            break;
    return guest;
}

/* Then whatever they dial is an address of their own host. */
static bool have_same_addresses(const struct vmi_contact *first, const struct vmi_contact *second)
{
    for (unsigned i = 0; i < first->addresses.count; i++)
        if (!vmi_ip_addresses_contain(&second->addresses, &first->addresses.items[i]))
            return false;
    return first->addresses.count == second->addresses.count;
}

vmi_status vmi_cm_identify(struct vmi_cm *cm, struct vmi_reader address, bool may_add,
                           struct vmi_peer **peer, struct vmi_error *error)
{
    struct vmi_contact theirs;
    if (vmi_contact_read(&address, &theirs, error) != VMI_OK)
        return VMI_INVALID;
    if (theirs.job == cm->context.roster->job) {
        if (theirs.rank >= cm->context.roster->size)
            return vmi_fail(error, VMI_INVALID, "this job has no rank %u", theirs.rank);
        *peer = vmi_peers_get(cm->context.peers, theirs.rank);
        return VMI_OK;
    }
    *peer = find_guest(cm, &theirs);
    if (!*peer && may_add) {
        bool is_near = have_same_addresses(&cm->listeners[VMI_GUESTS].contact, &theirs);
        *peer = vmi_peers_add_guest(cm->context.peers, theirs.job, theirs.rank,
                                    is_near ? VMI_LINK_HOST : VMI_LINK_SITE);
        if (!*peer)
            return vmi_fail(error, VMI_REFUSED,
                            "a rank can know at most 2^20 processes of other jobs");
        if (cm->context.standalone) {
            (*peer)->front_end = cm->context.standalone->front_end;
            (*peer)->holds = 1;
        }
    }
    /* A port may close, and the process's own key then still holds. */
    if (*peer && ((*peer)->address.size == 0 || contact_of(*peer).port)) {
        (*peer)->address.size = 0;
        vmi_contact_write(&(*peer)->address, &theirs);
        vmi_list_for_each (node, &cm->searching) {
            struct vmi_pairing *pairing = VMI_CONTAINER_OF(node, struct vmi_pairing, in_searching);
            if (pairing->peer == *peer)
                pairing->contact = theirs;
        }
    }
    return VMI_OK;
}
