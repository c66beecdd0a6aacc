/* The TCP device's own types. A rail is one of two kinds:
 *
 *   stream   one plain connection, inside a site. Bodies go between the socket and the user's
 *            memory. If it breaks, the rail is lost.
 *   session  numbered segments, kept until they are acknowledged, over lanes: connections that
 *            may be encrypted, and come and go.
 *
 * The rank reads and writes the connections. The link thread makes them, and stands in for the
 * rank when that does not poll. */
#ifndef VMI_NETMOD_DEVICE_TCP_STATE_H
#define VMI_NETMOD_DEVICE_TCP_STATE_H

#include "net/socket.h"
#include "net/tls.h"
#include "netmod/device/tcp/contact.h"
#include "netmod/device/tcp/file_limit.h"
#include "netmod/device/tcp/format.h"
#include "netmod/device/tcp/pipe.h"
#include "netmod/device/tcp/tcp.h"
#include "util/clock.h"
#include "util/list.h"

#include <sys/uio.h>

/* A descriptor in the link thread's epoll set. */
struct vmi_tcp_watch {
    void (*ready)(struct vmi_tcp_watch *watch);
};

/* An established connection, and the bytes that its socket has yet to take. */
struct vmi_tcp_connection {
    struct vmi_tcp_rail *rail;
    int descriptor;  /* -1: there is none */
    uint32_t events; /* as registered in the rank's epoll set */
    bool blocked;    /* the socket is full */
    bool holds_pipe; /* what it has left in the device's pipe is ahead of the outbox */
    int write_error; /* kept for the reader to report, after what had arrived */
    struct vmi_writer outbox;
    size_t written; /* of the outbox */
};

/* A way to a peer: one of its addresses, or the gateways. */
struct vmi_tcp_route {
    bool relayed;
    struct vmi_address address;
};

/* What a handshake hands to a rail. */
struct vmi_tcp_newcomer {
    int descriptor;
    struct vmi_tls *tls; /* NULL: plain */
    unsigned lane;
    uint32_t epoch;             /* counts the connections that the lane has had */
    bool dialed;                /* by us */
    struct vmi_tcp_route route; /* the address, only if we dialed */
};

struct vmi_tcp_rail_ops {
    struct vmi_device_ops device; /* a rail needs only send */
    void (*dial)(struct vmi_tcp_rail *rail);
    void (*attach)(struct vmi_tcp_rail *rail, const struct vmi_tcp_newcomer *newcomer);
    /* UINT32_MAX for a lane that can take no connection. */
    uint32_t (*epoch_of)(const struct vmi_tcp_rail *rail, unsigned lane);
    bool (*is_connected)(const struct vmi_tcp_rail *rail, unsigned lane);
    /* For the rank: delivers what has arrived. The connection may be NULL. */
    unsigned (*receive)(struct vmi_tcp_rail *rail, struct vmi_tcp_connection *connection);
    /* Writes what it can, and returns whether anything moved. */
    bool (*flush)(struct vmi_tcp_rail *rail);
    bool (*has_unsent)(const struct vmi_tcp_rail *rail);
    /* For the link thread: runs the timers, and returns when the next is due. */
    uint64_t (*tend)(struct vmi_tcp_rail *rail, uint64_t now);
    /* For the link thread: takes in what has arrived, and returns whether anything had. May be
     * NULL. */
    bool (*listen)(struct vmi_tcp_rail *rail);
    void (*close)(struct vmi_tcp_rail *rail);
};

struct vmi_tcp_rail {
    struct vmi_rail rail;
    const struct vmi_tcp_rail_ops *ops;
    struct vmi_tcp *tcp;
    uint32_t peer;
    bool opened;       /* by the owner */
    bool ended;        /* it failed, or its guest has left: frames are dropped */
    bool has_gathered; /* frames that wait for others, and not for room */
    /* Two writes with no poll and next to no time between them make a burst. */
    uint64_t written_in_poll, written_at;
    struct vmi_list in_all, in_unflushed, in_undelivered;

    bool leads; /* this end decides which of the pair's connections count */
    bool resumes, encrypted, crosses_sites;
    bool is_guest, is_needed;
    bool conferring, conferred; /* the latter, once it has had a connection */
    uint64_t patience;          /* with a silent connection */
    struct vmi_tcp_contact contact;
    struct vmi_tcp_search *search; /* NULL unless we are looking for a route */
    struct vmi_list handshakes;    /* those that we dialed */
    bool was_direct;               /* the last search ended with our dialing an address */
};

enum vmi_tcp_audience { VMI_TCP_OWN_SITE, VMI_TCP_OTHER_SITES, VMI_TCP_GUESTS, VMI_TCP_AUDIENCES };

struct vmi_tcp_listener {
    struct vmi_tcp_watch watch;
    struct vmi_tcp *tcp;
    int descriptor; /* -1: not open, or the audience shares another's */
    struct vmi_listen_rules rules;
    struct vmi_tcp_contact contact; /* no addresses until open */
};

struct vmi_tcp {
    struct vmi_device device;
    struct vmi_device_owner owner;
    struct vmi_tcp_hooks hooks;
    const struct vmi_config *config;
    const struct vmi_roster *roster;
    struct vmi_counters *counters;
    struct vmi_tcp_rail **rails; /* the job's ranks, then guests */
    uint32_t rail_count;
    struct vmi_list all_rails;
    struct vmi_tcp_file_limit file_limit;

    /* The rank's side. */
    int poller;
    uint64_t polls;
    bool armed, is_delivering;
    unsigned connection_count, blocked_count;
    struct vmi_tcp_connection *busiest;
    unsigned streak; /* how often in a row it was the one with news */
    struct vmi_list unflushed, undelivered;
    uint8_t *scratch; /* where streams read */
    struct vmi_tcp_pipe pipe;
    struct vmi_list spare_segments;
    unsigned spare_count;

    /* The link thread's side. */
    int service_poller;
    uint64_t tend_at, flush_at, flush_delay;
    int flush_timer; /* set while any rail is unflushed */
    struct vmi_tcp_watch flush_watch;
    struct vmi_tcp_listener listeners[VMI_TCP_AUDIENCES];
    bool listeners_paused;
    struct vmi_list strangers, callers; /* accepted handshakes, before and after they say who */
    unsigned stranger_count, handshake_count;
    uint32_t *ports, last_port; /* those of MPI_Open_port */
    size_t port_count;
    uint8_t *route_of_host; /* what worked last: 0, or 1 + the place of an address */
    bool *site_is_relayed;
    bool has_told_of_delay;
};

static inline struct vmi_tcp_rail *vmi_tcp_rail_of(struct vmi_rail *rail)
{
    return VMI_CONTAINER_OF(rail, struct vmi_tcp_rail, rail);
}

static inline uint64_t vmi_tcp_link_timeout(const struct vmi_tcp *tcp)
{
    return tcp->config->link_timeout * VMI_SECOND;
}

/* tcp.c */
void vmi_tcp_tend_by(struct vmi_tcp *tcp, uint64_t deadline);
void vmi_tcp_watch(struct vmi_tcp *tcp, int operation, int descriptor, uint32_t events,
                   struct vmi_tcp_watch *watch);

/* rails.c */
struct vmi_tcp_rail *vmi_tcp_rail_create(struct vmi_tcp *tcp, uint32_t peer,
                                         enum vmi_tcp_audience audience,
                                         const struct vmi_tcp_contact *theirs);
vmi_status vmi_tcp_find_rail(struct vmi_tcp *tcp, uint32_t rank, struct vmi_tcp_rail **rail,
                             struct vmi_error *error);
void vmi_tcp_rail_fail(struct vmi_tcp_rail *rail, const struct vmi_error *why);
/* cause is what broke the last connection, or empty. */
void vmi_tcp_rail_time_out(struct vmi_tcp_rail *rail, const char *cause);
void vmi_tcp_rail_free(struct vmi_tcp_rail *rail);

/* poll.c */
unsigned vmi_tcp_poll(struct vmi_device *device);
int vmi_tcp_arm(struct vmi_device *device);
void vmi_tcp_disarm(struct vmi_device *device);
/* Has the next poll call the rail's receive. */
void vmi_tcp_deliver_later(struct vmi_tcp_rail *rail);
void vmi_tcp_wake(struct vmi_tcp *tcp);

/* flush.c */
/* Sets errno if it fails. */
bool vmi_tcp_flush_open(struct vmi_tcp *tcp);
/* Whether a frame sent now, with these flags, should wait for others. */
bool vmi_tcp_in_burst(const struct vmi_tcp_rail *rail, unsigned flags);
void vmi_tcp_note_write(struct vmi_tcp_rail *rail, unsigned flags);
/* Has the next poll, or else the link thread, flush the rail. */
void vmi_tcp_flush_later(struct vmi_tcp_rail *rail, bool has_new_frame);
/* For the rank. Returns how many rails moved. */
unsigned vmi_tcp_flush_gathered(struct vmi_tcp *tcp);

/* connection.c */
void vmi_tcp_connection_open(struct vmi_tcp_connection *connection, int descriptor);
/* Discards the outbox. */
void vmi_tcp_connection_close(struct vmi_tcp_connection *connection);
void vmi_tcp_connection_register(struct vmi_tcp_connection *connection);
static inline size_t vmi_tcp_connection_unsent(const struct vmi_tcp_connection *connection)
{
    return connection->outbox.size - connection->written;
}
/* Makes the outbox that much longer, and returns the new part. */
uint8_t *vmi_tcp_connection_extend(struct vmi_tcp_connection *connection, size_t size);
/* Frees an outbox that is large and empty. */
void vmi_tcp_connection_trim(struct vmi_tcp_connection *connection);
/* Writes the outbox. Returns whether bytes left or room appeared. */
bool vmi_tcp_connection_flush(struct vmi_tcp_connection *connection);
/* Writes the outbox and up to three more parts in one call. What is left joins the outbox.
 * more_follows is as for lending, below. */
void vmi_tcp_connection_write(struct vmi_tcp_connection *connection, const struct iovec *parts,
                              size_t count, bool more_follows);
/* For a connection that is not blocked, when the pipe is ready or its own: writes the outbox, and
 * then lent bytes. If more follows, the caller sees to it that the outbox gets it and is flushed.
 */
void vmi_tcp_connection_lend(struct vmi_tcp_connection *connection, const uint8_t *bytes,
                             size_t size, bool more_follows);
/* Asks the kernel whether much can be written. If not, the connection counts as blocked. */
bool vmi_tcp_connection_has_room(struct vmi_tcp_connection *connection);
/* Whether the kernel's buffers, and not the network, are what limits it. */
bool vmi_tcp_connection_is_at_buffer_limit(const struct vmi_tcp_connection *connection);
/* Whether the kernel is sending data again, and has heard nothing for so long. A peer that only
 * does not read still answers. */
bool vmi_tcp_connection_is_unanswered(const struct vmi_tcp_connection *connection,
                                      uint64_t nanoseconds);
/* Waits until the peer's host has all that we wrote, or the connection fails. */
void vmi_tcp_connection_linger(struct vmi_tcp_connection *connection);
/* With the results of vmi_tls_read. */
vmi_status vmi_tcp_read(int descriptor, struct vmi_tls *tls, void *bytes, size_t size,
                        size_t *taken, struct vmi_error *error);

/* stream.c, session.c and segment.c */
struct vmi_tcp_rail *vmi_tcp_stream_create(void);
void vmi_tcp_free_spare_segments(struct vmi_tcp *tcp);
/* 0 lanes: as many as prove useful. */
struct vmi_tcp_rail *vmi_tcp_session_create(unsigned lanes);

/* listener.c */
vmi_status vmi_tcp_listen(struct vmi_tcp *tcp, enum vmi_tcp_audience audience,
                          struct vmi_error *error);
void vmi_tcp_resume_listening(struct vmi_tcp *tcp);

/* search.c */
/* Starts or continues the search for a first connection. Returns when to call it again. */
uint64_t vmi_tcp_search(struct vmi_tcp_rail *rail, uint64_t now);
void vmi_tcp_search_reached(struct vmi_tcp_rail *rail);
void vmi_tcp_search_missed(struct vmi_tcp_rail *rail, const struct vmi_tcp_route *route,
                           const struct vmi_error *why);
/* winner may be NULL. */
void vmi_tcp_search_end(struct vmi_tcp_rail *rail, const struct vmi_tcp_newcomer *winner);
/* Appends what was tried, and how it went. */
void vmi_tcp_search_describe(const struct vmi_tcp_rail *rail, struct vmi_error *error);

/* handshake.c */
void vmi_tcp_handshake_dial(struct vmi_tcp_rail *rail, const struct vmi_tcp_route *route,
                            unsigned lane);
void vmi_tcp_handshake_accept(struct vmi_tcp *tcp, int descriptor);
bool vmi_tcp_is_dialing(const struct vmi_tcp_rail *rail, unsigned lane);
/* False if there is none. */
bool vmi_tcp_evict_stranger(struct vmi_tcp *tcp);
/* Fails those that are overdue, and returns the next deadline. */
uint64_t vmi_tcp_handshakes_expire(struct vmi_list *handshakes, uint64_t now);
void vmi_tcp_handshakes_cancel(struct vmi_list *handshakes);

#endif
