/* A rail that outlives its connections. Frames are packed into numbered segments. The sender keeps
 * each until the peer has received it, and sends it again if its lane is lost; the receiver puts
 * them in order and drops doubles.
 *
 * The sender never has more than VMI_TCP_WINDOW undelivered. That bounds the memory at both ends,
 * and lets the link thread read everything that arrives for a rank that computes, so a silent lane
 * is always a broken one. */
#ifndef VMI_NETMOD_DEVICE_TCP_SESSION_H
#define VMI_NETMOD_DEVICE_TCP_SESSION_H

#include "net/bbr.h"
#include "netmod/device/tcp/allowance.h"
#include "netmod/device/tcp/state.h"

struct vmi_tcp_segment {
    struct vmi_list in_list;
    struct vmi_tcp_lane *lane; /* that has carried it; NULL while it waits for one */
    uint64_t sequence;
    size_t size, capacity;
    uint64_t sealed_at, under_way; /* between sites, for the allowance */
    /* In front of the frames, so that both go into one TLS record. */
    struct vmi_tcp_segment_header header;
    uint8_t frames[];
};

struct vmi_tcp_lane {
    struct vmi_tcp_connection connection;
    struct vmi_tcp_watch news; /* fires once, until it is armed again */
    bool is_watched;
    struct vmi_tls *tls;
    uint32_t epoch;
    bool dialed;
    struct vmi_tcp_route route;
    bool heard; /* since the last beat */
    uint64_t heard_at;
    struct vmi_bbr bbr;    /* between sites */
    unsigned clear_writes; /* in a row, that the socket took whole */
    /* What is arriving: a header, then the frames of a segment. */
    struct vmi_tcp_segment_header header;
    struct vmi_tcp_segment *segment;
    size_t arrived;
};

struct vmi_tcp_session {
    struct vmi_tcp_rail rail;

    struct vmi_tcp_segment *filling; /* has no number yet */
    struct vmi_list unacknowledged;
    struct vmi_list *cursor; /* no segment before this one waits for a lane */
    size_t waiting_bytes;    /* in those that do */
    uint64_t next_sequence, acknowledged;
    uint64_t window_used, window_returned; /* both since the link began */
    bool is_out_of_window;
    uint64_t bytes_under_way; /* sealed, and not acknowledged */
    struct vmi_tcp_allowance allowance;

    struct vmi_list inbox;  /* in order, perhaps with gaps */
    size_t inbox_cost;      /* as the window counts */
    uint64_t received;      /* the first segment that is missing */
    uint64_t consumed;      /* as in the header */
    size_t untold;          /* received or consumed since our last header */
    uint64_t heard_data_at; /* between sites */

    unsigned lanes_wanted, lane_limit, lanes_connected, next_lane;
    bool must_dial;  /* even with nothing to send */
    char cause[128]; /* of the last break */
    uint64_t beat_at, last_beat, widen_at;
    uint64_t polls_seen; /* the rank's, when the link thread last left the reading to it */
    uint64_t watch_at;   /* when to arm the lanes' watches again */
    uint64_t stalled_for, idle_for;
    uint64_t acknowledged_at_beat, traffic_at_beat;
    struct vmi_tcp_lane lanes[];
};

static inline struct vmi_tcp_session *vmi_tcp_session_of(const struct vmi_tcp_rail *rail)
{
    return VMI_CONTAINER_OF(rail, struct vmi_tcp_session, rail);
}

static inline struct vmi_tcp_segment *vmi_tcp_segment_at(const struct vmi_list *node)
{
    return VMI_CONTAINER_OF(node, struct vmi_tcp_segment, in_list);
}

/* segment.c */
struct vmi_tcp_segment *vmi_tcp_segment_create(struct vmi_tcp *tcp, size_t capacity);
/* Takes NULL, and a segment that is in no list. */
void vmi_tcp_segment_free(struct vmi_tcp *tcp, struct vmi_tcp_segment *segment);
/* Whether it is a run of whole frames. */
bool vmi_tcp_segment_is_sound(const struct vmi_tcp_segment *segment);

/* lane.c */
void vmi_tcp_lane_open(struct vmi_tcp_lane *lane, const struct vmi_tcp_newcomer *newcomer);
void vmi_tcp_lane_close(struct vmi_tcp_lane *lane);
/* Has the link thread woken by the next thing to arrive, if the lane is open. */
void vmi_tcp_lane_watch(struct vmi_tcp_lane *lane);
/* Takes all the bytes; what the socket does not, waits in the outbox. If more follows, so may
 * the rest, until the caller flushes the connection. */
void vmi_tcp_lane_write(struct vmi_tcp_lane *lane, const void *bytes, size_t size,
                        bool more_follows);
/* VMI_OK: lane->header is new, in host order, and *segment is the caller's, or NULL. */
vmi_status vmi_tcp_lane_read(struct vmi_tcp_lane *lane, struct vmi_tcp_segment **segment,
                             struct vmi_error *error);
/* Whether there are bytes to read that epoll does not know of. */
bool vmi_tcp_lane_has_input(const struct vmi_tcp_lane *lane);

/* session.c */
void vmi_tcp_session_send_header(struct vmi_tcp_session *session, struct vmi_tcp_lane *lane,
                                 enum vmi_tcp_kind kind);
bool vmi_tcp_session_flush(struct vmi_tcp_rail *rail);
bool vmi_tcp_session_listen(struct vmi_tcp_rail *rail);
/* Makes what the lane carried, and the peer has not acknowledged, wait for another. */
void vmi_tcp_session_take_back(struct vmi_tcp_session *session, const struct vmi_tcp_lane *lane);

/* resume.c */
void vmi_tcp_session_dial(struct vmi_tcp_rail *rail);
void vmi_tcp_session_attach(struct vmi_tcp_rail *rail, const struct vmi_tcp_newcomer *newcomer);
void vmi_tcp_session_lose(struct vmi_tcp_session *session, struct vmi_tcp_lane *lane,
                          const char *cause);
uint64_t vmi_tcp_session_tend(struct vmi_tcp_rail *rail, uint64_t now);

#endif
