/* A flow of bytes that outlives its connections. It has no socket: its owner carries its segments,
 * over as many connections as it likes. The sender keeps each segment until the peer has received
 * it; the receiver puts them in order and drops doubles.
 *
 * The sender never has more than VMI_SESSION_WINDOW undelivered. That bounds the memory at both
 * ends, and lets a receiver read everything that arrives, so a silent connection is always a broken
 * one. */
#ifndef VMI_NET_SESSION_H
#define VMI_NET_SESSION_H

#include "util/list.h"
#include "util/status.h"

#include <stdint.h>

enum {
    VMI_SEGMENT_LIMIT = 64 * 1024 + 24,
    VMI_SESSION_WINDOW = 32 * 1024 * 1024,
    VMI_SESSION_SMALL = 16 * 1024 + 24,
};

struct vmi_session;

/* Little-endian. */
struct vmi_segment_header {
    uint32_t size; /* 0: the header travels alone, and has no sequence number */
    uint32_t word; /* the owner's */
    uint64_t sequence;
    uint64_t received; /* the sender has every segment before this one */
    uint64_t consumed; /* how much of the window it has given back, since the session began */
};

struct vmi_session_segment {
    struct vmi_list in_list;
    const void *carrier; /* NULL while it waits for one */
    uint64_t sequence;
    size_t size, capacity;
    uint64_t sealed_at, in_flight; /* on a long path, for the in-flight limit */
    /* In front of the bytes, so that both go into one TLS record. */
    struct vmi_segment_header header;
    uint8_t bytes[];
};

/* Full-sized segments are reused, since a transfer turns over thousands. Starts as all zeros. */
struct vmi_segment_pool {
    struct vmi_session_segment *spares[32];
    unsigned count;
};
void vmi_segment_pool_empty(struct vmi_segment_pool *pool);

/* On a long path it keeps the queue in the network short. */
struct vmi_session *vmi_session_create(struct vmi_segment_pool *pool, bool is_long_path);
void vmi_session_destroy(struct vmi_session *session);

/* Sending. Small writes may pass where large ones have to wait. */
bool vmi_session_has_room(struct vmi_session *session, size_t size);
/* Returns where so many more bytes go, which stay in one segment. It may seal the one before. */
uint8_t *vmi_session_extend(struct vmi_session *session, size_t size, bool more_follows);
void vmi_session_seal(struct vmi_session *session);
/* Whether a sealed segment waits for a carrier. */
bool vmi_session_has_waiting(const struct vmi_session *session);
/* Hands over the first of those, with its header. */
const struct vmi_session_segment *vmi_session_carry(struct vmi_session *session,
                                                    const void *carrier, uint32_t word);
/* Makes what it carried, and the peer has not acknowledged, wait for another. */
void vmi_session_lose_carrier(struct vmi_session *session, const void *carrier);
/* An acknowledgement, to travel alone. */
struct vmi_segment_header vmi_session_header(struct vmi_session *session, uint32_t word);
bool vmi_session_owes_acknowledgement(const struct vmi_session *session);

/* Receiving. *segment is where the bytes after this header go, or NULL if there are none. */
vmi_status vmi_session_take_header(struct vmi_session *session,
                                   const struct vmi_segment_header *header,
                                   struct vmi_session_segment **segment, struct vmi_error *error);
/* These two take such a segment back: filled, or unused. The second takes NULL. */
vmi_status vmi_session_take_segment(struct vmi_session *session,
                                    struct vmi_session_segment *segment, struct vmi_error *error);
void vmi_session_discard(struct vmi_session *session, struct vmi_session_segment *segment);
/* The next in order, or NULL. It lasts until it is consumed. */
const struct vmi_session_segment *vmi_session_peek(const struct vmi_session *session);
void vmi_session_consume(struct vmi_session *session);

/* By which the owner judges whether the session is idle or stuck. */
struct vmi_session_progress {
    bool has_unsent, awaits_acknowledgement, awaits_window;
    uint64_t acknowledged; /* only grows */
};
struct vmi_session_progress vmi_session_progress(const struct vmi_session *session);

#endif
