/* The connection manager, beneath all devices. It listens, finds a route to a peer, proves the key,
 * and agrees with the peer on which connections count. A device then has those for its frames, or
 * uses the first to negotiate its own endpoint. All that goes on in the link thread.
 *
 * The caller holds the guard. */
#ifndef VMI_NETMOD_CONNECT_MANAGER_H
#define VMI_NETMOD_CONNECT_MANAGER_H

#include "net/tls.h"
#include "netmod/base/context.h"
#include "netmod/connect/contact.h"

struct vmi_cm;
/* Our connections with one peer. They are numbered as streams, of which most pairings have one. */
struct vmi_pairing;

/* Both ends work them out alike. */
struct vmi_terms {
    bool is_encrypted;
    bool resumes;     /* a connection that breaks may be replaced */
    unsigned streams; /* 0: as many as prove useful, up to stream_limit */
    unsigned stream_limit;
    uint64_t patience;    /* with a silent connection */
    uint8_t guest_device; /* as in a contact, if both have it and share a host */
};

struct vmi_connection {
    int descriptor;
    struct vmi_tls *tls; /* NULL: plain */
    unsigned stream;
    bool is_relayed, is_replacement;
};

struct vmi_pairing_user {
    void *context;
    /* It replaces any that the stream has. */
    void (*attach)(void *context, const struct vmi_connection *connection);
    void (*failed)(void *context, const struct vmi_error *why);
};

/* Each end speaks at turn 0, then answers what it heard, until both have nothing to say. */
typedef void vmi_negotiator(void *context, unsigned turn, struct vmi_reader *heard,
                            struct vmi_writer *said);

/* admit gives the pairing for a peer that has called, or NULL. */
struct vmi_cm *vmi_cm_create(const struct vmi_context *context, uint8_t guest_device,
                             struct vmi_pairing *(*admit)(void *owner, struct vmi_peer *peer),
                             void *owner);
/* After its pairings, and when the link thread has stopped. */
void vmi_cm_destroy(struct vmi_cm *cm);
/* A daemon listens to the other sites, and anyone perhaps to its own. */
vmi_status vmi_cm_listen(struct vmi_cm *cm, bool to_own_site, struct vmi_writer *address,
                         struct vmi_error *error);

/* Guests, as in netmod/link/link.h. Port 0 asks for this process's own address. */
vmi_status vmi_cm_guest_address(struct vmi_cm *cm, uint32_t port, struct vmi_writer *address,
                                struct vmi_error *error);
vmi_status vmi_cm_add_guest(struct vmi_cm *cm, struct vmi_reader address, struct vmi_peer **peer,
                            struct vmi_error *error);
uint32_t vmi_cm_open_port(struct vmi_cm *cm);
bool vmi_cm_has_port(const struct vmi_cm *cm, uint32_t port);
void vmi_cm_close_port(struct vmi_cm *cm, uint32_t port);

/* address is what vmi_cm_listen or vmi_cm_guest_address wrote at the peer. */
vmi_status vmi_pairing_create(struct vmi_cm *cm, const struct vmi_peer *peer,
                              struct vmi_reader address, struct vmi_pairing **pairing,
                              struct vmi_error *error);
void vmi_pairing_destroy(struct vmi_pairing *pairing);
const struct vmi_terms *vmi_pairing_terms(const struct vmi_pairing *pairing);
void vmi_pairing_use(struct vmi_pairing *pairing, const struct vmi_pairing_user *user);
/* On the first connection, before its user gets it. */
void vmi_pairing_negotiate(struct vmi_pairing *pairing, vmi_negotiator *negotiate, void *context);

/* Starts or stops the search for a first connection. It also stops when there is one. */
void vmi_pairing_search(struct vmi_pairing *pairing, bool is_wanted);
/* Dials those of the first streams that lack a connection, by a route that worked for us. False if
 * there is none. */
bool vmi_pairing_widen(struct vmi_pairing *pairing, unsigned streams);
/* The user has closed that stream's connection. */
void vmi_pairing_lose(struct vmi_pairing *pairing, unsigned stream);
/* No connection is made or taken from now on. */
void vmi_pairing_end(struct vmi_pairing *pairing);

bool vmi_pairing_has_connected(const struct vmi_pairing *pairing);
bool vmi_pairing_is_negotiating(const struct vmi_pairing *pairing);
/* Whether its latest connection leads through the gateways. */
bool vmi_pairing_is_relayed(const struct vmi_pairing *pairing);
/* Whether the last search ended with our dialing the peer itself. */
bool vmi_pairing_was_direct(const struct vmi_pairing *pairing);
/* Why the peer is given up at -link-timeout. cause is what broke the last connection, or empty. */
struct vmi_error vmi_pairing_explain(const struct vmi_pairing *pairing, const char *cause);

#endif
