/* The TCP device's own types. It takes its connections from the connection manager, and its
 * endpoints can be used at once: they dial at the first send. An endpoint has one of two manners:
 *
 *   plain    one connection in the clear, inside a site. Bodies go between the socket and the
 *            user's memory. If it breaks, the endpoint has ended.
 *   session  a net/session.h over streams: connections that may be encrypted, and come and go.
 *
 * The rank reads and writes the connections. The link thread stands in when that does not poll.
 * Each file calls only those that come before it here. */
#ifndef VMI_NETMOD_DEVICE_TCP_STATE_H
#define VMI_NETMOD_DEVICE_TCP_STATE_H

#include "net/session.h"
#include "net/socket.h"
#include "netmod/connect/manager.h"
#include "netmod/device/device.h"
#include "netmod/device/tcp/format.h"
#include "netmod/device/tcp/pipe.h"

#include <sys/uio.h>

/* A handshake costs each end a system call more, which takes as long as copying this much. */
enum { VMI_TCP_EAGERLEN = 64 * 1024 };

/* An established connection, and the bytes that its socket has yet to take. */
struct vmi_tcp_connection {
    struct vmi_tcp_endpoint *endpoint;
    int descriptor;  /* -1: there is none */
    uint32_t events; /* as registered in the rank's epoll set */
    bool blocked;    /* the socket is full */
    bool holds_pipe; /* what it has left in the device's pipe is ahead of the outbox */
    int write_error; /* kept for the reader to report, after what had arrived */
    struct vmi_writer outbox;
    size_t written; /* of the outbox */
};

struct vmi_tcp_manner {
    enum vmi_sent (*send)(struct vmi_tcp_endpoint *endpoint, struct vmi_head head, const void *body,
                          size_t size, unsigned flags);
    void (*dial)(struct vmi_tcp_endpoint *endpoint);
    void (*attach)(void *endpoint, const struct vmi_connection *connection);
    /* For the rank: delivers what has arrived. The connection may be NULL. */
    unsigned (*receive)(struct vmi_tcp_endpoint *endpoint, struct vmi_tcp_connection *connection);
    /* Writes what it can, and returns whether anything moved. */
    bool (*flush)(struct vmi_tcp_endpoint *endpoint);
    bool (*has_unsent)(const struct vmi_tcp_endpoint *endpoint);
    /* For the link thread: runs the timers, and returns when the next is due. */
    uint64_t (*tend)(struct vmi_tcp_endpoint *endpoint, uint64_t now);
    /* For the link thread: takes in what has arrived, and returns whether anything had. May be
     * NULL. */
    bool (*listen)(struct vmi_tcp_endpoint *endpoint);
    /* With lingers, says goodbye to a guest and waits until its host has all that we wrote. */
    void (*close)(struct vmi_tcp_endpoint *endpoint, bool lingers);
};

struct vmi_tcp_endpoint {
    struct vmi_endpoint endpoint;
    const struct vmi_tcp_manner *manner;
    struct vmi_tcp *tcp;
    const struct vmi_peer *peer;
    struct vmi_pairing *pairing;
    struct vmi_terms terms;
    bool ended;        /* frames are dropped */
    bool has_gathered; /* frames that wait for others, and not for room */
    /* Two writes with no poll and next to no time between them make a burst. */
    uint64_t written_in_poll, written_at;
    struct vmi_list in_all, in_unflushed, in_undelivered;
};

struct vmi_tcp {
    struct vmi_device device;
    struct vmi_context context;
    struct vmi_timer timer;
    struct vmi_list endpoints, unflushed, undelivered;

    int poller; /* the rank's epoll set */
    uint64_t polls;
    bool armed, is_delivering;
    bool has_answers; /* that this poll's handlers have left unflushed */
    unsigned connection_count, blocked_count;
    struct vmi_tcp_connection *busiest;
    unsigned streak;  /* how often in a row it was the one with news */
    uint8_t *scratch; /* where plain endpoints read */
    struct vmi_tcp_pipe pipe;
    struct vmi_segment_pool segments;
};

static inline struct vmi_tcp *vmi_tcp_of(struct vmi_device *device)
{
    return VMI_CONTAINER_OF(device, struct vmi_tcp, device);
}

static inline uint64_t vmi_tcp_link_timeout(const struct vmi_tcp *tcp)
{
    return tcp->context.config->link_timeout * VMI_SECOND;
}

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
/* Writes the outbox and up to three more parts in one call. What is left joins the outbox. */
void vmi_tcp_connection_write(struct vmi_tcp_connection *connection, const struct iovec *parts,
                              size_t count);
/* For a connection that is not blocked, when the pipe is ready or its own: writes the outbox, and
 * then zero-copy bytes. If more follows, the caller sees to it that the outbox gets it and is
 * flushed. */
void vmi_tcp_connection_splice(struct vmi_tcp_connection *connection, const uint8_t *bytes,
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

/* endpoint.c */
void vmi_tcp_wake(struct vmi_tcp *tcp);
/* Has the next poll call the endpoint's receive. */
void vmi_tcp_deliver_later(struct vmi_tcp_endpoint *endpoint);
/* Whether a frame sent now, with these flags, should wait for others. */
bool vmi_tcp_in_burst(const struct vmi_tcp_endpoint *endpoint, unsigned flags);
void vmi_tcp_record_write(struct vmi_tcp_endpoint *endpoint, unsigned flags);
/* Has the next poll, or else the link thread, flush the endpoint. */
void vmi_tcp_flush_later(struct vmi_tcp_endpoint *endpoint, bool has_new_frame);
/* For the rank. Returns how many endpoints moved. */
unsigned vmi_tcp_flush_gathered(struct vmi_tcp *tcp);
enum vmi_advance vmi_tcp_advance(struct vmi_device *device);
/* As in struct vmi_device_owner. */
void vmi_tcp_end(struct vmi_tcp_endpoint *endpoint, vmi_status how, const struct vmi_error *why);
/* cause is what broke the last connection, or empty. */
void vmi_tcp_time_out(struct vmi_tcp_endpoint *endpoint, const char *cause);
void vmi_tcp_take_goodbye(struct vmi_tcp_endpoint *endpoint);

/* plain.c and resume.c. They take over the part that both manners have. */
struct vmi_tcp_endpoint *vmi_tcp_plain_create(const struct vmi_tcp_endpoint *common);
struct vmi_tcp_endpoint *vmi_tcp_session_create(const struct vmi_tcp_endpoint *common);

/* poll.c */
unsigned vmi_tcp_poll(struct vmi_device *device);
int vmi_tcp_arm(struct vmi_device *device);
void vmi_tcp_disarm(struct vmi_device *device);

#endif
