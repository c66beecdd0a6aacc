/* The protocols' shared state, and what their files share. Each calls only those that come before
 * it here. */
#ifndef VMI_NETMOD_PROTOCOL_ENGINE_H
#define VMI_NETMOD_PROTOCOL_ENGINE_H

#include "netmod/protocol/budget.h"
#include "netmod/protocol/frames.h"
#include "netmod/protocol/posted.h"
#include "netmod/protocol/table.h"
#include "netmod/protocol/unexpected.h"
#include "util/id_table.h"

#include <stdatomic.h>

/* A message of several frames, on its way in, to one of the two. With neither, it is dropped. */
struct vmi_inflow {
    struct vmi_receive *receive;
    struct vmi_message *message;
    size_t offset, size;
    uint32_t confirmed_send; /* released at the end, unless 0 */
};

struct vmi_active_inflow {
    struct vmi_active_sink *sink;
    size_t offset, size;
};

/* One that has yet to leave, unless its count is 0. */
struct vmi_open_tally {
    struct vmi_active_tally tally;
    struct vmi_vc *vc;
    unsigned handler;
};

/* As in closing.c. */
struct vmi_closing {
    uint32_t unanswered; /* of our CLOSE frames. Nothing is sent meanwhile. */
    uint32_t releases, releases_heard;
    bool is_owed, is_over;
};

/* That of a rank of the job lies in the meter, as does the engine. */
struct vmi_vc {
    struct vmi_link *link;
    struct vmi_engine *engine;
    /* vmi_send_now takes sizes below this. 0 while sends wait, or the peer is over budget. */
    uint32_t direct_below;
    /* A sender that never waits must still hear THROTTLE. So it polls when this runs out, unless
     * it has done so since the last time. */
    int64_t bytes_until_poll;
    unsigned short_flag; /* VMI_SEND_SHORT, or 0 */
    uint32_t id;
    struct vmi_peer *peer;
    const struct vmi_link_config *config;
    size_t body_limit, local_piece, borrows_from;
    struct vmi_protocol_table protocols;
    uint32_t one_frame_below; /* the end of its rows of VMI_EAGER */
    bool has_ended;
    bool over_budget; /* as it has told us */
    bool pushing_sends;
    uint8_t offers_until_trusted;         /* that have to find their receive posted, in a row */
    uint32_t open_offers, open_transfers; /* outward, and inward */
    unsigned after_large_send;            /* the round of progress that follows the last one */
    unsigned rounds_at_refill;            /* of bytes_until_poll */

    /* What waits for room on the link. The three are independent of each other. */
    struct vmi_list sends, active_sends, chunks;
    struct vmi_send *lender; /* whose buffer the link may read after it has taken a frame */
    struct vmi_list in_all, in_backlogged, in_throttled;
    struct vmi_closing closing;

    size_t published_bytes;
    struct vmi_list turns; /* inward transfers that wait until fewer are published */
    struct vmi_inflow inflow;
    struct vmi_active_inflow active_inflow;
    struct vmi_peer_meter meter;
    uint64_t empty_messages_seen; /* by blame.c */
};

/* What a waiting rank has learnt about the others that want its core. */
struct vmi_contention {
    unsigned quick_yields_needed; /* above 0: the core is shared with other waiters */
    uint64_t hogged_until;        /* a yield lost a whole time slice */
    uint64_t last_look;
    unsigned passing_polls;
    uint64_t last_passing_look;
};

/* As in blame.c. */
struct vmi_blame {
    struct vmi_waiting_call (*name_call)(void); /* NULL: waits are only summed */
    uint64_t gathered, delay;
    uint64_t sampled_wait; /* when it began */
    struct vmi_wait_tally *tally;
    uint32_t last_target;
};

struct vmi_engine {
    struct vmi_links *links;
    bool in_links; /* polling or pushing, which do not nest */
    unsigned sleepers, short_cuts;
    unsigned rounds; /* of progress */
    unsigned ended_vcs;
    struct vmi_progress_hook *hooks;
    struct vmi_list backlogged; /* vcs with something to push, or to close */
    struct vmi_list readable;   /* incoming transfers of which we can copy a share ourselves */
    struct vmi_open_tally open_tally;
    struct vmi_posted posted;
    struct vmi_unexpected unexpected;
    struct vmi_budget budget;

    struct vmi_id_table sends, transfers;
    struct vmi_list vcs;
    struct vmi_tally sent_on_closed[VMI_PATHS];
    uint32_t logged_tables[VMI_LINK_CLASSES]; /* a bit for each kind of device */
    uint8_t *scratch; /* VMI_SCRATCH_SIZE bytes, in use only between packing and sending */

    bool link_sleeper;
    atomic_uint wakeups;
    struct vmi_contention contention;

    struct vmi_engine_setup setup;

    struct vmi_counters counters;
    struct vmi_blame blame;
    struct vmi_meter meter;
};

/* Up to here, a system call is a good part of the time that a chunk's copy takes. */
enum { VMI_LARGEST_CHUNK_TOGETHER = 64 * 1024 };

/* A run of messages gains from zero copy as one message would that is as long as this many. */
enum { VMI_LONGEST_COUNTED_RUN = 16 };

/* wake.c */
void vmi_wake_followers(struct vmi_engine *engine);

/* blame.c */
/* Counts more time of the wait that began then. */
void vmi_blame_charge(struct vmi_engine *engine, uint64_t wait_began, uint64_t nanoseconds);

/* vc.c */
void vmi_vc_open_link(struct vmi_vc *vc);
void vmi_vc_choose_protocols(struct vmi_vc *vc);
void vmi_vc_update_direct(struct vmi_vc *vc);
void vmi_vc_add_totals(const struct vmi_vc *vc, struct vmi_tally totals[VMI_PATHS]);
/* Ends the link. The caller drops the frame. */
void vmi_vc_broke_protocol(const struct vmi_vc *vc, const char *how) __attribute__((cold));
/* For a send that has no transfer any more. */
void vmi_send_forget(struct vmi_send *send);
/* Has progress push the peer's queues. */
void vmi_vc_backlog(struct vmi_vc *vc);

static inline void vmi_vc_control(struct vmi_vc *vc, struct vmi_head head, const void *body,
                                  size_t size, unsigned flags)
{
    vmi_link_send(vc->link, head, body, size, flags | vc->short_flag | VMI_SEND_KEEP);
}

static inline void vmi_vc_count(struct vmi_vc *vc, unsigned flags, enum vmi_path path, size_t size)
{
    enum vmi_origin origin =
        flags & VMI_MESSAGE_COLLECTIVE ? VMI_ORIGIN_COLLECTIVE : VMI_ORIGIN_APPLICATION;
    struct vmi_tally *tally =
        &vc->meter.traffic.sent[vmi_traffic_cell(origin, path, vmi_size_bucket(size))];
    tally->messages++;
    tally->bytes += size;
}

static inline void vmi_vc_release_sender(struct vmi_vc *vc, uint32_t send)
{
    vmi_vc_control(vc, vmi_head_of(VMI_FRAME_RELEASE, send, 0), NULL, 0, 0);
}

static inline struct vmi_arrival vmi_vc_arrival(const struct vmi_vc *vc, struct vmi_head head,
                                                size_t size)
{
    return (struct vmi_arrival){vmi_head_value(head), vmi_head_id(head), vc->id, size};
}

static inline const struct vmi_protocol_row *vmi_send_row(const struct vmi_send *send, size_t size)
{
    enum vmi_manner manner = send->data.packer                       ? VMI_SCATTERED
                             : send->flags & VMI_MESSAGE_NONBLOCKING ? VMI_NONBLOCKING
                                                                     : VMI_BLOCKING;
    return vmi_protocol_row(&send->vc->protocols, manner, size);
}

static inline enum vmi_path vmi_path_of(enum vmi_sent sent)
{
    _Static_assert((int) VMI_SENT_SHORT == VMI_PATH_SHORT && (int) VMI_SENT_EAGER == VMI_PATH_EAGER,
                   "a successful send names its path");
    return (enum vmi_path) sent;
}

/* What a message costs its receiver beyond its bytes, roughly. */
enum { VMI_MESSAGE_OVERHEAD = 256 };

/* flow.c */
/* Sends the next size bytes in one frame. After a refusal, ask for the same size again. */
enum vmi_sent vmi_flow_send_frame(struct vmi_vc *vc, struct vmi_outflow *flow, struct vmi_head head,
                                  size_t size, unsigned flags);
/* Sends frames that carry their offset, up to end or until the link refuses. True at the end. */
bool vmi_flow_send_until(struct vmi_vc *vc, struct vmi_outflow *flow, enum vmi_frame_kind kind,
                         uint32_t id, size_t end, unsigned flags);
/* Stores bytes of a message at their offset, dropping what lies past the data's end. */
void vmi_data_store(const struct vmi_data *data, size_t offset, const void *bytes, size_t size);
/* Where a device may put those bytes itself, or NULL. */
void *vmi_data_place(const struct vmi_data *data, size_t offset, size_t size);

/* Each takes one kind of frame. Each push function returns how many things it did. */
typedef void vmi_frame_handler(struct vmi_vc *vc, struct vmi_head head, const uint8_t *body,
                               size_t size);

/* rendezvous_receive.c */
vmi_frame_handler vmi_rendezvous_on_data, vmi_rendezvous_on_written;
/* An offer of size 0 is one whose link has ended. */
vmi_status vmi_rendezvous_accept(struct vmi_vc *vc, struct vmi_receive *receive,
                                 const uint8_t *offer, size_t offer_size, bool has_waited);
void *vmi_rendezvous_place_data(struct vmi_vc *vc, struct vmi_head head, size_t size);
/* Copies one chunk of the first readable transfer. */
void vmi_rendezvous_read(struct vmi_engine *engine);
void vmi_rendezvous_fail_receives(struct vmi_vc *vc);

/* fetch.c */
/* For a rank that has found nothing to do while messages are held back. blocked_for is 0 unless it
 * waits. True if it has begun to fetch some. */
bool vmi_fetch_if_stalled(struct vmi_engine *engine, uint64_t now, uint64_t blocked_for);
/* vmi_receive_reserved, for a message that has a fetch. */
vmi_status vmi_fetch_take(struct vmi_message *message, struct vmi_receive *receive);

/* receive.c */
vmi_frame_handler vmi_receive_on_message, vmi_receive_on_begin, vmi_receive_on_more,
    vmi_receive_on_offer, vmi_receive_on_cancel;
void *vmi_receive_place_more(struct vmi_vc *vc, struct vmi_head head, size_t size);
/* Gives up the messages that have arrived only in part. */
void vmi_receive_lose_link(struct vmi_vc *vc);

/* rendezvous_send.c */
/* False if the link has no room for the offer. */
bool vmi_rendezvous_offer(struct vmi_send *send, unsigned flags);
/* After the offer: false while data that is to follow it waits for room. */
bool vmi_rendezvous_follow_offer(struct vmi_send *send, unsigned flags);
void vmi_rendezvous_publish(struct vmi_send *send, struct vmi_head head, const uint8_t *body,
                            size_t size);
unsigned vmi_rendezvous_push(struct vmi_vc *vc);
bool vmi_rendezvous_is_writing(const struct vmi_send *send);
/* The send is over at once or, if it is being written, with the last put. */
void vmi_rendezvous_finish(struct vmi_send *send);

/* send.c */
vmi_frame_handler vmi_send_on_publish, vmi_send_on_release, vmi_send_on_cancelled,
    vmi_send_on_throttle;
/* vmi_send_start, without the poll. */
vmi_status vmi_send_enqueue(struct vmi_vc *vc, struct vmi_send *send);
unsigned vmi_send_push(struct vmi_vc *vc);
void vmi_send_fail_all(struct vmi_vc *vc);

/* active.c */
vmi_frame_handler vmi_active_on_first, vmi_active_on_more;
void *vmi_active_place_more(struct vmi_vc *vc, struct vmi_head head, size_t size);
unsigned vmi_active_push(struct vmi_vc *vc);
void vmi_active_close_tally(struct vmi_engine *engine);
void vmi_active_lose_link(struct vmi_vc *vc);

/* closing.c */
vmi_frame_handler vmi_closing_on_close, vmi_closing_on_stay;
void vmi_closing_on_end(void *receiver, vmi_status how, const struct vmi_error *why);
/* For a vc that is backlogged, and outside a poll. It may free it. */
void vmi_closing_advance(struct vmi_vc *vc);

/* progress.c */
/* Progress without the hooks. Returns how many things happened. */
unsigned vmi_progress_links(struct vmi_engine *engine);

#endif
