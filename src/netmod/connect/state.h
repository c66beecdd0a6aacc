/* What the connection manager's files share. Each calls only those that come before it here. */
#ifndef VMI_NETMOD_CONNECT_STATE_H
#define VMI_NETMOD_CONNECT_STATE_H

#include "net/socket.h"
#include "netmod/connect/manager.h"

/* A way to a peer: one of its IP addresses, or the gateways. */
struct vmi_route {
    bool relayed;
    struct vmi_ip_address address;
};

struct vmi_pairing {
    struct vmi_cm *cm;
    const struct vmi_peer *peer;
    struct vmi_contact contact;
    struct vmi_terms terms;
    struct vmi_pairing_user user;
    vmi_negotiator *negotiate;
    void *negotiator;

    bool leads; /* this end decides which connections count */
    /* Tell this pairing from an earlier or later one of the same two. The peer's is 0 at first. */
    uint32_t own_incarnation, peers_incarnation;
    bool is_negotiating, has_connected, was_direct, is_relayed, has_ended;
    uint32_t epochs[VMI_STREAM_LIMIT]; /* how many connections each stream has had */
    unsigned connected, dialed;        /* a bit for each stream: it has one; we dialed it */
    struct vmi_route route;            /* of the last that we dialed */

    struct vmi_search *search; /* NULL unless we are looking for a route */
    struct vmi_list in_searching;
    struct vmi_list handshakes;
};

enum vmi_audience { VMI_OWN_SITE, VMI_OTHER_SITES, VMI_GUESTS, VMI_AUDIENCES };

struct vmi_cm_listener {
    struct vmi_watch watch;
    struct vmi_cm *cm;
    int descriptors[VMI_IP_ADDRESS_LIMIT];
    unsigned descriptor_count; /* 0: not open, or the audience shares another's */
    struct vmi_listen_rules rules;
    struct vmi_contact contact; /* no addresses until open */
};

struct vmi_cm {
    struct vmi_context context;
    struct vmi_pairing *(*admit)(void *owner, struct vmi_peer *peer);
    void *owner;
    struct vmi_timer timer;

    struct vmi_cm_listener listeners[VMI_AUDIENCES];
    bool listeners_paused;
    struct vmi_list handshakes, strangers; /* the latter have not said who they are */
    unsigned stranger_count, socket_count;
    struct vmi_list searching; /* pairings */

    uint32_t *ports, last_port;
    size_t port_count;
    uint8_t *route_of_host; /* what worked last: 0, or 1 + the place of an address */
    bool has_told_of_delay;
};

/* guests.c */
/* With may_add false, *peer is NULL for a process that is not in the table. */
vmi_status vmi_cm_identify(struct vmi_cm *cm, struct vmi_reader address, bool may_add,
                           struct vmi_peer **peer, struct vmi_error *error);

/* search.c */
void vmi_search_begin(struct vmi_pairing *pairing);
/* Whether it may dial, given those that began before it. *crowd counts them, from 0. */
bool vmi_search_may_run(struct vmi_pairing *pairing, unsigned *crowd, uint64_t now);
/* A route whose turn has come, or NULL. */
const struct vmi_route *vmi_search_take_due(struct vmi_pairing *pairing, uint64_t now);
void vmi_search_reached(struct vmi_pairing *pairing);
/* is_absent: nothing listens there, or another process does. */
void vmi_search_missed(struct vmi_pairing *pairing, const struct vmi_route *route, bool is_absent,
                       const struct vmi_error *why);
/* Whether the peer is absent from all its addresses, and not just for a firewall's moment. */
bool vmi_search_has_found_nobody(const struct vmi_pairing *pairing, uint64_t now);
/* For the next search, of any pairing. */
void vmi_search_remember(struct vmi_pairing *pairing, const struct vmi_route *route, bool dialed);
void vmi_search_end(struct vmi_pairing *pairing);
/* Appends what was tried, and how it went. */
void vmi_search_describe(const struct vmi_pairing *pairing, struct vmi_error *error);

/* handshake.c */
void vmi_handshake_dial(struct vmi_pairing *pairing, const struct vmi_route *route,
                        unsigned stream);
void vmi_handshake_accept(struct vmi_cm *cm, int descriptor);
bool vmi_handshake_is_dialing(const struct vmi_pairing *pairing, unsigned stream);
/* Those that we dialed and that are not chosen; or all. */
void vmi_handshakes_cancel(struct vmi_pairing *pairing, bool all);
/* False if there is none. */
bool vmi_handshake_evict_stranger(struct vmi_cm *cm);
/* Fails those that are overdue. */
void vmi_handshakes_expire(struct vmi_cm *cm, uint64_t now);

/* listener.c */
vmi_status vmi_cm_listen_to(struct vmi_cm *cm, enum vmi_audience audience, struct vmi_error *error);
void vmi_cm_resume_listening(struct vmi_cm *cm);

#endif
