/* An endpoint that outlives its connections. Each file calls only those that come before it
 * here. */
#ifndef VMI_NETMOD_DEVICE_TCP_SESSION_H
#define VMI_NETMOD_DEVICE_TCP_SESSION_H

#include "net/bbr.h"
#include "netmod/device/tcp/state.h"

struct vmi_tcp_stream {
    struct vmi_tcp_connection connection;
    struct vmi_watch news; /* fires once, until it is armed again */
    bool is_watched;
    struct vmi_tls *tls;
    bool heard; /* since the last beat */
    uint64_t heard_at;
    struct vmi_bbr bbr;    /* between sites */
    unsigned clear_writes; /* in a row, that the socket took whole */

    /* What is arriving: a header, then the frames of a segment. */
    struct vmi_segment_header header;
    struct vmi_session_segment *segment;
    size_t arrived;
};

struct vmi_tcp_session {
    struct vmi_tcp_endpoint endpoint;
    struct vmi_session *flow;
    bool crosses_sites;

    unsigned streams_wanted, stream_limit, streams_connected, next_stream;
    unsigned large_segments;
    bool must_dial;  /* even with nothing to send */
    char cause[128]; /* of the last break */
    uint64_t beat_at, last_beat, widen_at;
    uint64_t polls_seen; /* the rank's, when the link thread last left the reading to it */
    uint64_t watch_at;   /* when to arm the streams' watches again */
    uint64_t stalled_for;
    struct vmi_session_progress at_beat;
    struct vmi_tcp_stream streams[];
};

static inline struct vmi_tcp_session *vmi_tcp_session_of(const struct vmi_tcp_endpoint *endpoint)
{
    return VMI_CONTAINER_OF(endpoint, struct vmi_tcp_session, endpoint);
}

static inline bool vmi_tcp_stream_is_open(const struct vmi_tcp_stream *stream)
{
    return stream->connection.descriptor >= 0;
}

/* stream.c */
void vmi_tcp_stream_open(struct vmi_tcp_stream *stream, const struct vmi_connection *newcomer,
                         void (*on_news)(struct vmi_watch *watch));
void vmi_tcp_stream_close(struct vmi_tcp_stream *stream);
/* Has the link thread woken by the next thing to arrive, if the stream is open. */
void vmi_tcp_stream_watch(struct vmi_tcp_stream *stream);
/* Takes all the bytes; what the socket does not, waits in the outbox. If more follows, so may
 * the rest, until the caller flushes the connection. */
void vmi_tcp_stream_write(struct vmi_tcp_stream *stream, const void *bytes, size_t size,
                          bool more_follows);
/* VMI_OK: the session has taken another header, which is in stream->header, and its segment. */
vmi_status vmi_tcp_stream_read(struct vmi_tcp_stream *stream, struct vmi_error *error);
/* Whether there are bytes to read that epoll does not know of. */
bool vmi_tcp_stream_has_input(const struct vmi_tcp_stream *stream);

/* session.c; as in struct vmi_tcp_manner where not said */
void vmi_tcp_session_send_header(struct vmi_tcp_session *session, struct vmi_tcp_stream *stream,
                                 enum vmi_tcp_kind kind);
/* Resets it. is_replaced: the connection manager has its successor. */
void vmi_tcp_session_close_stream(struct vmi_tcp_session *session, struct vmi_tcp_stream *stream,
                                  const char *cause, bool is_replaced);
void vmi_tcp_session_dial(struct vmi_tcp_endpoint *endpoint);
enum vmi_sent vmi_tcp_session_send(struct vmi_tcp_endpoint *endpoint, struct vmi_head head,
                                   const void *body, size_t size, unsigned flags);
unsigned vmi_tcp_session_receive(struct vmi_tcp_endpoint *endpoint,
                                 struct vmi_tcp_connection *connection);
bool vmi_tcp_session_flush(struct vmi_tcp_endpoint *endpoint);
bool vmi_tcp_session_has_unsent(const struct vmi_tcp_endpoint *endpoint);
bool vmi_tcp_session_listen(struct vmi_tcp_endpoint *endpoint);

#endif
