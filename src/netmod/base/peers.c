#include "netmod/base/peers.h"

#include "util/id_table.h"
#include "util/memory.h"

#include <stdlib.h>

enum { GUEST_LIMIT = 1 << 20 };

struct vmi_peers {
    const struct vmi_roster *roster;
    vmi_address_fetcher *fetch;
    struct vmi_peer **ranks; /* each made on first use */
    struct vmi_id_table guests;
};

struct vmi_peers *vmi_peers_create(const struct vmi_roster *roster, vmi_address_fetcher *fetch)
{
    const struct vmi_peers peers = {
        roster, fetch, .ranks = vmi_allocate_zeroed(roster->size, sizeof(struct vmi_peer *))};
    return vmi_duplicate(&peers, sizeof peers);
}

static void free_peer(struct vmi_peer *peer)
{
    if (peer)
        vmi_writer_free(&peer->address);
    free(peer);
}

void vmi_peers_destroy(struct vmi_peers *peers)
{
    for (uint32_t rank = 0; rank < peers->roster->size; rank++)
        free_peer(peers->ranks[rank]);
    for (uint32_t number = 1; number <= peers->guests.used; number++)
        free_peer(vmi_id_table_find(&peers->guests, number));
    vmi_id_table_free(&peers->guests);
    free(peers->ranks);
    free(peers);
}

static uint32_t guest_number(const struct vmi_peers *peers, uint32_t id)
{
    return id - peers->roster->size + 1;
}

struct vmi_peer *vmi_peers_get(struct vmi_peers *peers, uint32_t id)
{
    const struct vmi_roster *roster = peers->roster;
    if (id >= roster->size)
        return vmi_id_table_find(&peers->guests, guest_number(peers, id));
    if (!peers->ranks[id])
        peers->ranks[id] =
            vmi_duplicate(&(struct vmi_peer){.id = id,
                                             .job = roster->job,
                                             .rank = id,
                                             .distance = vmi_roster_link_class(roster, id),
                                             .host = roster->host_of_rank[id],
                                             .site = vmi_roster_site(roster, id),
                                             .references = 1},
                          sizeof(struct vmi_peer));
    return peers->ranks[id];
}

struct vmi_peer *vmi_peers_next_guest(const struct vmi_peers *peers, const struct vmi_peer *last)
{
    struct vmi_peer *next = NULL;
    for (uint32_t number = last ? guest_number(peers, last->id) : 0;
         !next && number < peers->guests.used;)
        next = vmi_id_table_find(&peers->guests, ++number);
    return next;
}

struct vmi_peer *vmi_peers_add_guest(struct vmi_peers *peers, uint64_t job, uint32_t rank,
                                     enum vmi_link_class distance)
{
    if (peers->guests.used == GUEST_LIMIT && !peers->guests.first_free)
        return NULL;
    struct vmi_peer *peer = vmi_allocate(sizeof *peer);
    *peer =
        (struct vmi_peer){.id = peers->roster->size - 1 + vmi_id_table_add(&peers->guests, peer),
                          .job = job,
                          .rank = rank,
                          .is_guest = true,
                          .distance = distance};
    return peer;
}

void vmi_peers_unreference(struct vmi_peers *peers, struct vmi_peer *peer)
{
    if (--peer->references > 0)
        return;
    vmi_id_table_remove(&peers->guests, guest_number(peers, peer->id));
    free_peer(peer);
}

vmi_status vmi_peers_address(struct vmi_peers *peers, struct vmi_peer *peer,
                             struct vmi_reader *address, struct vmi_error *error)
{
    vmi_status status =
        peer->address.size ? VMI_OK : peers->fetch(peer->rank, &peer->address, error);
    *address = vmi_reader_of(peer->address.bytes, peer->address.size);
    return status;
}

struct vmi_error vmi_peer_name(const struct vmi_roster *roster, const struct vmi_peer *peer)
{
    struct vmi_error name = {"a process of another job"};
    bool is_far = peer->distance == VMI_LINK_WAN;
    if (roster->is_of_hosts)
        vmi_error_set(&name, "host");
    else if (!peer->is_guest)
        vmi_error_set(&name, "rank %u on", peer->rank);
    if (!peer->is_guest)
        vmi_error_set(&name, "%s %s%s%s", name.text, roster->host_names[peer->host],
                      is_far ? " at site " : "", is_far ? roster->site_names[peer->site] : "");
    return name;
}
