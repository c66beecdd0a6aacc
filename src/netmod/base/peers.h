/* The one table of the processes that this one knows. The job's ranks have the first ids, and stay.
 * A guest, which is a process of another job, has an id until its last reference is dropped.
 *
 * The caller holds the guard. */
#ifndef VMI_NETMOD_BASE_PEERS_H
#define VMI_NETMOD_BASE_PEERS_H

#include "util/job/roster.h"

struct vmi_peers;

enum vmi_peer_state { VMI_PEER_ALIVE, VMI_PEER_LEFT, VMI_PEER_FAILED };

struct vmi_peer {
    struct vmi_vc *vc;     /* the protocols' share, or NULL */
    struct vmi_link *link; /* or NULL */
    uint32_t id;
    enum vmi_peer_state state;

    uint64_t job;
    uint32_t rank;
    bool is_guest;
    enum vmi_link_class distance;
    uint32_t host, site; /* in the roster, so not of a guest */
    struct vmi_writer address;
    unsigned references;
    unsigned holds;           /* the protocols' */
    _Atomic uint64_t resumes; /* of its connections; needs no guard */
    /* Of a standalone front end: that itself, and its share or NULL. */
    void *front_end, *front_share;
};

/* Appends to address what that rank has published. */
typedef vmi_status vmi_address_fetcher(uint32_t rank, struct vmi_writer *address,
                                       struct vmi_error *error);

struct vmi_peers *vmi_peers_create(const struct vmi_roster *roster, vmi_address_fetcher *fetch);
void vmi_peers_destroy(struct vmi_peers *peers);
/* NULL if no peer has that id. */
struct vmi_peer *vmi_peers_get(struct vmi_peers *peers, uint32_t id);
/* In the order of their ids, from NULL to NULL. */
struct vmi_peer *vmi_peers_next_guest(const struct vmi_peers *peers, const struct vmi_peer *last);
/* It has no address and no reference yet. NULL if the table is full. */
struct vmi_peer *vmi_peers_add_guest(struct vmi_peers *peers, uint64_t job, uint32_t rank,
                                     enum vmi_link_class distance);
void vmi_peers_unreference(struct vmi_peers *peers, struct vmi_peer *peer);
vmi_status vmi_peers_address(struct vmi_peers *peers, struct vmi_peer *peer,
                             struct vmi_reader *address, struct vmi_error *error);

/* "rank 3 on b at site east", "host b", or "a process of another job". Needs no guard. */
struct vmi_error vmi_peer_name(const struct vmi_roster *roster, const struct vmi_peer *peer);

#endif
