/* The libfabric device: one reliable datagram endpoint of a provider, which serves all peers.
 *
 *   short   a packet that is injected if the provider can, under credits
 *   eager   a packet that is sent from one of our buffers into one of the peer's
 *   chunk   a write from one user buffer into another; inside a host, a read too
 *
 * The packets to a peer carry a stream of records, one for each frame. They are numbered, since a
 * provider need not complete them in order. They are also acknowledged, which bounds what a
 * provider holds for a rank that computes, and tells how long it must be driven.
 *
 * From the bottom up: plan.c, memory.c, endpoint.c, rma.c, send.c, receive.c, progress.c, chunks.c,
 * connection.c, ofi.c. */
#ifndef VMI_NETMOD_DEVICE_OFI_STATE_H
#define VMI_NETMOD_DEVICE_OFI_STATE_H

#include "netmod/device/ofi/provider.h"
#include "netmod/device/registration/cache.h"
#include "util/clock.h"
#include "util/id_table.h"
#include "util/shared/distance.h"

#include <rdma/fi_domain.h>
#include <rdma/fi_endpoint.h>
#include <rdma/fi_errno.h>
#include <sys/uio.h>

enum vmi_ofi_kind {
    VMI_OFI_RECORDS,
    VMI_OFI_GREETING, /* the first each way; it is charged, and so acknowledged */
    VMI_OFI_ACKNOWLEDGEMENT,
    VMI_OFI_QUERY, /* asks for one */
};

/* Little-endian. */
struct vmi_ofi_header {
    uint64_t secret; /* these two are the receiver's, from its offer */
    uint32_t token;
    uint32_t number;       /* of the packets with records that went before */
    uint32_t charge_taken; /* these two: from the receiver of this, ever */
    uint16_t shorts_taken;
    uint16_t puts_and_kind; /* the kind in the low bits; above, the marked puts that went before */
};

enum { VMI_OFI_KIND_BITS = 2, VMI_OFI_KIND_MASK = (1 << VMI_OFI_KIND_BITS) - 1 };

/* The completion data of a put: the receiver's token, and as much of its secret as fits. */
enum { VMI_OFI_MARK_SECRET_BITS = 40 };
static inline uint64_t vmi_ofi_mark(uint32_t token, uint64_t secret)
{
    return (uint64_t) token << VMI_OFI_MARK_SECRET_BITS | secret >> (64 - VMI_OFI_MARK_SECRET_BITS);
}

/* Little-endian. The body follows, padded to 8 bytes, and may go on in later packets. */
struct vmi_ofi_record {
    struct vmi_head head;
    uint32_t size, is_short;
};

/* A provider keeps an unexpected packet in a buffer of some KiB, however small it is. */
enum { VMI_OFI_PACKET_CHARGE = 4096, VMI_OFI_WINDOW = 2 << 20 };

#define VMI_OFI_PROBE_PATIENCE (3 * VMI_SECOND)

enum { VMI_OFI_PUTS_TOGETHER = 4, VMI_OFI_BORROWING_PARTS = 3 };

enum vmi_ofi_purpose { VMI_OFI_SENDING, VMI_OFI_RECEIVING, VMI_OFI_COPYING };

/* What the provider has from a call until its completion. */
struct vmi_ofi_operation {
    struct fi_context2 context;
    enum vmi_ofi_purpose purpose;
    struct vmi_ofi_endpoint *endpoint;
    struct vmi_list node;
};

struct vmi_ofi_buffer {
    struct vmi_ofi_operation operation;
    void *descriptor;
    size_t size, room;     /* of its records */
    struct iovec borrowed; /* the body of its last record, if that is not among its bytes */
    bool is_short;
    _Alignas(VMI_CACHE_LINE) uint8_t bytes[]; /* the provider's prefix, a header, and records */
};

struct vmi_ofi_copy {
    struct vmi_ofi_operation operation;
    struct vmi_ofi_copy *next_in_call;
    struct vmi_chunk *chunk; /* NULL once its owner has been told */
    struct vmi_registration *registration;
    uint64_t address, key;
    vmi_status status;
};

/* How long a provider has kept us waiting. Looks are counted, so that the time for which this
 * process was stopped is not. All zeros at first. */
struct vmi_ofi_patience {
    uint64_t looked_at, seconds;
};

/* Registered memory. */
struct vmi_ofi_mapping {
    struct fid_mr *region;
    uint8_t *start;
};

struct vmi_ofi_endpoint {
    struct vmi_endpoint endpoint;
    struct vmi_ofi *device;
    uint32_t peer, peers_token;
    uint64_t secret, peers_secret;
    fi_addr_t address;
    uint64_t joined_at; /* 0 before */
    bool is_heard, is_probed, ended, owes_report;
    char *failure; /* its cause, or NULL */

    struct vmi_list queue, puts; /* the buffers and copies that the provider has not taken yet */
    struct vmi_list in_ready;
    struct vmi_distance distance;
    bool owes_greeting, owes_acknowledgement, owes_query;
    uint32_t next_sent, charge_sent, charge_returned, buffers;
    uint32_t sends, rma_calls; /* whose completions are still to come */
    struct vmi_ofi_patience with_packets, with_puts;
    uint16_t credits, shorts_sent, shorts_returned, puts_marked;
    uint64_t burst_poll, burst; /* how many frames it has taken since that poll */
    bool burst_goes_on;         /* from just before that poll */

    struct vmi_list held; /* packets, by number */
    struct vmi_list in_holding;
    uint32_t next_delivered, packets_arrived, charge_taken, charge_reported;
    uint16_t shorts_taken, shorts_reported, marks_arrived;
    /* The frame whose body is still arriving. */
    struct vmi_ofi_record partial;
    uint8_t *place, *own_place;
    size_t placed;

    struct vmi_list in_unsettled;
    uint64_t queried_at, query_interval; /* the latter is 0 after an acknowledgement */
    uint32_t gap_queries, gap_at;
    uint64_t gap_queried_at;
};

struct vmi_ofi {
    struct vmi_device device;
    struct vmi_context context;
    struct vmi_ofi_provider provider;
    struct fid_domain *domain;
    struct fid_av *addresses;
    struct fid_cq *completions;
    struct fid_ep *ep;
    struct vmi_id_table endpoints; /* by token; none is removed */
    bool *silent_hosts;            /* that have not answered a probe */

    struct vmi_limits limits;
    size_t prefix;
    size_t room, usual_room; /* for the records of one packet */
    size_t inject_below;     /* likewise */
    size_t puts_together;
    uint16_t credits;
    bool registers_local, reads_at_once;

    struct vmi_cache *cache;
    struct vmi_list blocks, free_buffers;
    struct vmi_list spent_buffers, posted_buffers; /* for receiving */
    size_t send_buffers, send_buffer_limit;
    uint64_t random[32];
    unsigned random_left;

    struct vmi_list ready;     /* endpoints with something to send */
    struct vmi_list holding;   /* those with held packets */
    struct vmi_list unsettled; /* those that owe an acknowledgement, or are owed one */
    struct vmi_list copies, finished_copies;
    struct vmi_list abandoned_copies; /* to a peer that has gone; they may never complete */
    size_t held_bytes, regions;
    uint64_t polls, polls_at_advance;
    struct vmi_ofi_patience with_receives;
    bool is_polling, is_watched;
    bool has_unnamed_failure, has_had_unnamed_failure; /* since RMA was last refused; ever */

    int events; /* the provider's descriptor, or -1 */
    int wake, alarm;
    bool is_armed, awaits_events, is_alarm_set;
    uint64_t idle_since;
};

static inline struct vmi_ofi *vmi_ofi_of(struct vmi_device *device)
{
    return VMI_CONTAINER_OF(device, struct vmi_ofi, device);
}

static inline struct vmi_ofi_endpoint *vmi_ofi_endpoint_of(struct vmi_endpoint *endpoint)
{
    return VMI_CONTAINER_OF(endpoint, struct vmi_ofi_endpoint, endpoint);
}

static inline struct vmi_ofi_buffer *vmi_ofi_buffer_at(struct vmi_list *node)
{
    return VMI_CONTAINER_OF(node, struct vmi_ofi_buffer, operation.node);
}

static inline struct vmi_ofi_copy *vmi_ofi_copy_at(struct vmi_list *node)
{
    return VMI_CONTAINER_OF(node, struct vmi_ofi_copy, operation.node);
}

static inline struct vmi_ofi_header *vmi_ofi_header_in(const struct vmi_ofi *ofi,
                                                       struct vmi_ofi_buffer *buffer)
{
    return (void *) (buffer->bytes + ofi->prefix);
}

static inline size_t vmi_ofi_padded(size_t size)
{
    return VMI_ROUND_UP(size, sizeof(uint64_t));
}

static inline void vmi_ofi_enlist(struct vmi_list *list, struct vmi_list *node)
{
    if (vmi_list_is_empty(node))
        vmi_list_append(list, node);
}

/* Has the link thread drive the provider, until nothing is under way. */
static inline void vmi_ofi_watch(struct vmi_ofi *ofi)
{
    if (!ofi->is_watched)
        vmi_device_advance_soon(&ofi->device);
    ofi->is_watched = true;
}

static inline void vmi_ofi_unsettle(struct vmi_ofi_endpoint *endpoint)
{
    vmi_ofi_enlist(&endpoint->device->unsettled, &endpoint->in_unsettled);
    vmi_ofi_watch(endpoint->device);
}

/* For each refusal. True about once a second, which it counts. */
static inline bool vmi_ofi_has_waited_a_second(struct vmi_ofi_patience *patience)
{
    uint64_t now = vmi_clock_now();
    bool is_first = patience->looked_at == 0;
    if (!is_first && now - patience->looked_at < VMI_SECOND)
        return false;
    patience->looked_at = now;
    patience->seconds += !is_first;
    return !is_first;
}

static inline bool vmi_ofi_has_waited_too_long(const struct vmi_ofi *ofi,
                                               struct vmi_ofi_patience *patience)
{
    return vmi_ofi_has_waited_a_second(patience) &&
           patience->seconds >= ofi->context.config->link_timeout;
}

/* plan.c */
vmi_status vmi_ofi_plan(struct vmi_ofi *ofi, struct vmi_error *error);

/* memory.c */
uint64_t vmi_ofi_random(struct vmi_ofi *ofi);
/* NULL, with errno set, if it cannot be registered. */
struct vmi_ofi_mapping *vmi_ofi_map(struct vmi_ofi *ofi, void *memory, size_t size,
                                    uint64_t access);
void vmi_ofi_unmap(struct vmi_ofi_mapping *mapping);
/* Makes the cache, the receive buffers and the first send buffers. Rails share ulimit -l. */
vmi_status vmi_ofi_memory_start(struct vmi_ofi *ofi, unsigned rails, struct vmi_error *error);
bool vmi_ofi_add_send_buffers(struct vmi_ofi *ofi);
/* Once nothing is being copied. The buffers stay, for the second. */
void vmi_ofi_memory_unregister(struct vmi_ofi *ofi);
void vmi_ofi_memory_free(struct vmi_ofi *ofi);

/* endpoint.c */
void vmi_ofi_release_buffer(struct vmi_ofi_endpoint *endpoint, struct vmi_ofi_buffer *buffer);
/* Ends the endpoint. Until the peer has been heard, it only keeps the cause, for a probe. */
void vmi_ofi_fail(struct vmi_ofi_endpoint *endpoint, const char *cause);
/* The provider has asked to be tried again. Ends the endpoint if it keeps that up with no cause. */
void vmi_ofi_note_refusal(struct vmi_ofi_endpoint *endpoint);
/* Tells the owner, if that is still to be done. The owner may disconnect it at once. */
void vmi_ofi_report_end(struct vmi_ofi_endpoint *endpoint);
/* Acknowledges what is owed, asks for what is late, and gives up on a peer that never answered.
 * Returns whether a first answer is still to be expected at any moment. */
bool vmi_ofi_review_endpoints(struct vmi_ofi *ofi);

/* rma.c */
/* In one call, with those that are chained to it. VMI_PENDING: they are in the device's copies. */
vmi_status vmi_ofi_start_copies(struct vmi_ofi_copy *first, bool puts);
void vmi_ofi_move_copies(struct vmi_ofi_copy *first, vmi_status status, struct vmi_list *list);
/* True if the queue is empty, or a completion will bring the next push. */
bool vmi_ofi_push_puts(struct vmi_ofi_endpoint *endpoint, bool expects_more);

/* send.c */
enum vmi_sent vmi_ofi_send(struct vmi_endpoint *generic, struct vmi_head head, const void *body,
                           size_t size, unsigned flags);
/* Gives the provider what the ready endpoints have. Returns how many packets it took. */
unsigned vmi_ofi_push_ready(struct vmi_ofi *ofi);

/* receive.c */
/* Delivers its frames if it is next and this is a poll, or else holds a copy. */
void vmi_ofi_take_packet(struct vmi_ofi *ofi, const struct vmi_ofi_header *header, size_t size);
void vmi_ofi_take_mark(struct vmi_ofi *ofi, uint64_t mark);
unsigned vmi_ofi_deliver_held(struct vmi_ofi *ofi);
void vmi_ofi_discard_arrivals(struct vmi_ofi_endpoint *endpoint);

/* progress.c */
/* Posts the spent buffers, and takes some completions. Returns how many. */
unsigned vmi_ofi_progress(struct vmi_ofi *ofi);
void vmi_ofi_post_receives(struct vmi_ofi *ofi);

/* chunks.c */
vmi_status vmi_ofi_expose(struct vmi_endpoint *generic, void *memory, size_t size, bool writable,
                          struct vmi_region *region);
void vmi_ofi_withdraw(struct vmi_endpoint *generic, struct vmi_region *region);
vmi_status vmi_ofi_put(struct vmi_endpoint *generic, struct vmi_chunk *chunk);
vmi_status vmi_ofi_get(struct vmi_endpoint *generic, struct vmi_chunk *chunk);
/* From a poll. Any that is still pending is given up. */
unsigned vmi_ofi_finish_copies(struct vmi_ofi *ofi);
void vmi_ofi_release_copy(struct vmi_ofi *ofi, struct vmi_ofi_copy *copy);

/* connection.c */
vmi_status vmi_ofi_offer(struct vmi_device *device, uint32_t peer, struct vmi_writer *offer,
                         struct vmi_endpoint **endpoint, struct vmi_error *error);
vmi_status vmi_ofi_join(struct vmi_endpoint *generic, struct vmi_reader *offer,
                        struct vmi_error *error);
vmi_status vmi_ofi_probe(struct vmi_endpoint *generic, struct vmi_error *error);
void vmi_ofi_disconnect(struct vmi_endpoint *generic);

#endif
