/* The protocols' shared state, and what their files call in each other. */
#ifndef VMI_NETMOD_PROTOCOL_ENGINE_H
#define VMI_NETMOD_PROTOCOL_ENGINE_H

#include "netmod/protocol/budget.h"
#include "netmod/protocol/frames.h"
#include "netmod/protocol/posted.h"
#include "netmod/protocol/unexpected.h"
#include "util/id_table.h"

#include <stdatomic.h>

/* A message of several frames, on its way in, to one of the two. With neither, it is dropped. */
struct vmi_inflow {
    struct vmi_receive *receive;
    struct vmi_message *message;
    size_t offset, size;
};

struct vmi_active_inflow {
    struct vmi_active_sink *sink;
    size_t offset, size;
};

struct vmi_peer {
    struct vmi_link *link;
    struct vmi_engine *engine;
    /* vmi_send_now takes sizes below this. 0 while sends are queued or the peer is over budget. */
    uint32_t direct_below;
    /* A sender that never waits must still hear THROTTLE, so it polls when this runs out. */
    int64_t bytes_until_poll;
    unsigned short_flag; /* VMI_SEND_SHORT, or 0 */
    uint32_t rank;
    const struct vmi_link_config *config;
    size_t body_limit;
    bool over_budget; /* as it has told us */
    bool pushing_sends;
    uint8_t offers_until_trusted;         /* that have to find their receive posted, in a row */
    uint32_t open_offers, open_transfers; /* outward, and inward */

    /* What waits for room on the link. The three are independent of each other. */
    struct vmi_list sends, active_sends, chunks;
    struct vmi_list in_backlogged, in_throttled;

    struct vmi_inflow inflow;
    struct vmi_active_inflow active_inflow;
    struct vmi_traffic traffic;
};

/* What a waiting rank has learnt about the others that want its core. */
struct vmi_contention {
    unsigned quick_yields_needed; /* above 0: the core is shared with other waiters */
    uint64_t hogged_until;        /* a yield lost a whole time slice */
    uint64_t last_look;
    unsigned passing_polls;
};

struct vmi_engine {
    struct vmi_links *links;
    bool in_links; /* polling or pushing, which do not nest */
    unsigned sleepers, short_cuts;
    struct vmi_progress_hook *hooks;
    struct vmi_list backlogged; /* peers with something to push */
    struct vmi_list readable;   /* incoming transfers of which we can copy a share ourselves */
    struct vmi_posted posted;
    struct vmi_unexpected unexpected;
    struct vmi_budget budget;

    struct vmi_id_table sends, transfers;
    struct vmi_peer **peers;
    uint32_t peer_capacity;
    uint8_t *scratch; /* VMI_SCRATCH_SIZE bytes, in use only between packing and sending */

    bool link_sleeper;
    atomic_uint wakeups;
    struct vmi_contention contention;

    struct vmi_engine_setup setup;
    struct vmi_links_setup links_setup;
    struct vmi_counters counters;
};

enum { VMI_SCRATCH_SIZE = 256 * 1024 };
/* Up to here, a system call is a good part of the time that a chunk's copy takes. */
enum { VMI_LARGEST_CHUNK_TOGETHER = 64 * 1024 };

/* engine.c */
_Noreturn void vmi_peer_broke_protocol(const struct vmi_peer *peer, const char *how);
/* Has progress push the peer's queues. */
void vmi_peer_backlog(struct vmi_peer *peer);

static inline void vmi_peer_control(struct vmi_peer *peer, struct vmi_head head, const void *body,
                                    size_t size, unsigned flags)
{
    vmi_link_send(peer->link, head, body, size, flags | peer->short_flag | VMI_SEND_KEEP);
}

static inline void vmi_peer_count(struct vmi_peer *peer, unsigned flags, enum vmi_path path,
                                  size_t size)
{
    enum vmi_origin origin =
        flags & VMI_MESSAGE_COLLECTIVE ? VMI_ORIGIN_COLLECTIVE : VMI_ORIGIN_APPLICATION;
    struct vmi_tally *tally =
        &peer->traffic.sent[vmi_traffic_cell(origin, path, vmi_size_bucket(size))];
    tally->messages++;
    tally->bytes += size;
}

static inline bool vmi_send_is_eager_size(const struct vmi_send *send)
{
    return send->data.size <= send->peer->config->eagerlen ||
           send->flags & VMI_MESSAGE_NO_HANDSHAKE;
}

static inline enum vmi_path vmi_path_of(enum vmi_sent sent)
{
    _Static_assert((int) VMI_SENT_SHORT == VMI_PATH_SHORT && (int) VMI_SENT_EAGER == VMI_PATH_EAGER,
                   "a successful send names its path");
    return (enum vmi_path) sent;
}

/* progress.c */
/* Progress without the hooks. Returns how many things happened. */
unsigned vmi_progress_links(struct vmi_engine *engine);
/* Before sending this many bytes: polls the links if the peer has not been listened to lately. */
void vmi_progress_before_send(struct vmi_peer *peer, size_t size);
/* What a message costs its receiver beyond its bytes, roughly. */
enum { VMI_MESSAGE_OVERHEAD = 256 };

/* flow.c */
/* The most that one frame takes of this data. */
size_t vmi_flow_frame_limit(const struct vmi_peer *peer, const struct vmi_data *data);
/* Sends the next size bytes in one frame. After a refusal, ask for the same size again. */
enum vmi_sent vmi_flow_send_frame(struct vmi_peer *peer, struct vmi_outflow *flow,
                                  struct vmi_head head, size_t size, unsigned flags);
/* Sends frames that carry their offset, up to end or until the link refuses. True at the end. */
bool vmi_flow_send_until(struct vmi_peer *peer, struct vmi_outflow *flow, enum vmi_frame_kind kind,
                         uint32_t id, size_t end, unsigned flags);
/* Stores bytes of a message at their offset, dropping what lies past the data's end. */
void vmi_data_store(const struct vmi_data *data, size_t offset, const void *bytes, size_t size);
/* Where a device may put those bytes itself, or NULL. */
void *vmi_data_place(const struct vmi_data *data, size_t offset, size_t size);

/* Each takes one kind of frame. Each push function returns how many things it did. */
typedef void vmi_frame_handler(struct vmi_peer *peer, struct vmi_head head, const uint8_t *body,
                               size_t size);

/* send.c */
vmi_frame_handler vmi_send_on_release, vmi_send_on_cancelled, vmi_send_on_throttle;
unsigned vmi_send_push(struct vmi_peer *peer);
void vmi_send_update_direct(struct vmi_peer *peer);
/* For a send that has begun: the link takes the rest, whether or not it has room. */
void vmi_send_hand_over(struct vmi_send *send);
struct vmi_send *vmi_send_named(struct vmi_peer *peer, struct vmi_head head);
void vmi_send_finish(struct vmi_send *send);

/* receive.c */
vmi_frame_handler vmi_receive_on_message, vmi_receive_on_begin, vmi_receive_on_more,
    vmi_receive_on_offer, vmi_receive_on_cancel;
void *vmi_receive_place_more(struct vmi_peer *peer, struct vmi_head head, size_t size);

/* rendezvous_send.c */
vmi_frame_handler vmi_rendezvous_on_publish;
/* False if the link has no room for the offer. */
bool vmi_rendezvous_offer(struct vmi_send *send, unsigned flags);
/* After the offer: false while data that is to follow it waits for room. */
bool vmi_rendezvous_follow_offer(struct vmi_send *send, unsigned flags);
unsigned vmi_rendezvous_push(struct vmi_peer *peer);
void vmi_rendezvous_end(struct vmi_send *send);

/* rendezvous_receive.c */
vmi_frame_handler vmi_rendezvous_on_data, vmi_rendezvous_on_written;
vmi_status vmi_rendezvous_accept(struct vmi_peer *peer, struct vmi_receive *receive,
                                 const uint8_t *offer, size_t offer_size, bool has_waited);
void *vmi_rendezvous_place_data(struct vmi_peer *peer, struct vmi_head head, size_t size);
/* Copies one chunk of the first readable transfer. */
void vmi_rendezvous_read(struct vmi_engine *engine);

/* active.c */
vmi_frame_handler vmi_active_on_first, vmi_active_on_more;
void *vmi_active_place_more(struct vmi_peer *peer, struct vmi_head head, size_t size);
unsigned vmi_active_push(struct vmi_peer *peer);

#endif
