/* The verbs device, for one port of an InfiniBand or RoCE adapter. An endpoint is one reliable
 * connection, which carries all three paths and so keeps them in order:
 *
 *   short   an RDMA write with immediate data into the peer's slots, under credits
 *   eager   a send into the peer's shared receive queue
 *   chunk   an RDMA write from one user buffer into another
 *
 * Arrival is learnt from completions alone, never by polling memory, so nothing depends on the
 * order in which an adapter places bytes, and memory is registered for relaxed ordering. When the
 * shared queue is empty the adapter has the sender try again, for as long as it takes. */
#ifndef VMI_NETMOD_DEVICE_VERBS_H
#define VMI_NETMOD_DEVICE_VERBS_H

#include "netmod/device/device.h"
#include "netmod/device/module.h"
#include "netmod/device/registration/cache.h"
#include "netmod/device/verbs/port.h"
#include "util/id_table.h"

enum vmi_verbs_kind {
    VMI_VERBS_FRAME,
    VMI_VERBS_CREDITS, /* only the header matters */
    VMI_VERBS_GRANT,   /* the body describes slots */
};

/* Little-endian. The immediate data is the receiver's token. */
struct vmi_verbs_header {
    uint32_t kind;
    uint32_t shorts_taken; /* from the receiver of this, ever: the credits that go back */
    struct vmi_head head;
};

enum {
    VMI_VERBS_PACKET_LIMIT = sizeof(struct vmi_verbs_header) + VMI_MODULE_BODY_LIMIT,
    VMI_VERBS_INLINE_WISH = 220,
};

struct vmi_verbs_buffer {
    struct vmi_verbs_buffer *next;
    uint32_t key;
    _Alignas(VMI_CACHE_LINE) uint8_t packet[VMI_VERBS_PACKET_LIMIT];
};

/* Registered memory of our own. */
struct vmi_verbs_block {
    struct vmi_verbs_block *next;
    struct ibv_mr *region;
};

/* A ring of bytes at the receiver. Both sides step through it alike, so no offset is sent. */
struct vmi_verbs_slots {
    uint64_t address;
    uint32_t key, size, credits;
    uint32_t count;    /* of messages, ever */
    uint64_t position; /* in bytes, ever */
};

/* What one entry of a send queue holds until it completes. */
struct vmi_verbs_work {
    struct vmi_verbs_buffer *buffer;
    struct vmi_verbs_put *put;
};

struct vmi_verbs_put {
    struct vmi_list node;
    struct vmi_chunk *chunk;
    struct vmi_registration *registration;
    vmi_status status;
};

struct vmi_verbs_endpoint {
    struct vmi_endpoint endpoint;
    struct vmi_verbs *device;
    struct ibv_qp *queue_pair;
    uint32_t peer, inline_limit;
    uint32_t token, peers_token; /* by which each end knows it */
    uint32_t first_packet;       /* its sequence number */
    bool ended;
    const char *fatal_event; /* its name, if the queue pair has had one */
    uint64_t probe_deadline; /* 0 unless it is being probed */

    struct vmi_verbs_work *works; /* a ring of device->queue_depth */
    uint32_t works_posted, works_done;

    struct vmi_verbs_slots outgoing;
    uint64_t *short_starts; /* position before each short in flight; a ring of short_mask + 1 */
    uint32_t short_mask, shorts_returned;

    struct vmi_verbs_slots incoming;
    uint8_t *slot_memory;
    uint32_t shorts_reported, frames_without_slots;
    uint64_t position_reported;
};

struct vmi_verbs {
    struct vmi_device device;
    const struct vmi_roster *roster;
    struct vmi_verbs_port port;
    struct ibv_pd *domain;
    struct ibv_comp_channel *channel;
    struct ibv_cq *sent, *received;
    struct ibv_srq *receive_queue;
    struct vmi_cache *cache;
    int wake; /* an epoll set of the channel and the adapter's events */

    const char *fatal_event; /* its name, if the whole device has had one */
    bool has_fatal_news;     /* that or an endpoint's, since the last poll */
    bool port_is_down;
    uint32_t polls_until_events;

    uint32_t queue_depth;        /* of each endpoint; a power of two */
    uint32_t works, work_limit;  /* on all endpoints together */
    uint32_t completions_due;    /* also for the work of endpoints that have ended */
    uint32_t credits, slot_size; /* that we grant; no credits: no short path */
    uint32_t slot_grants, send_buffers;
    uint32_t receive_buffers, receive_limit;

    struct vmi_verbs_block *blocks;
    struct vmi_verbs_buffer *free_buffers;
    struct vmi_list finished_puts;
    bool *silent_hosts; /* that have not answered ARP, or a probe */
    /* For ARP. 0 where there is another rail, or a socket. */
    uint64_t patience_without_fallback;
    /* By token. Completions name an endpoint even after its end, so none is removed. */
    struct vmi_id_table endpoints;
};

static inline struct vmi_verbs *vmi_verbs_of(struct vmi_device *device)
{
    return VMI_CONTAINER_OF(device, struct vmi_verbs, device);
}

static inline struct vmi_verbs_endpoint *vmi_verbs_endpoint_of(struct vmi_endpoint *endpoint)
{
    return VMI_CONTAINER_OF(endpoint, struct vmi_verbs_endpoint, endpoint);
}

/* buffers.c */
/* For a call that has just set errno. Names ulimit -l where that may be the cause. */
vmi_status vmi_verbs_explain(const struct vmi_verbs *verbs, const char *action,
                             struct vmi_error *error);
struct ibv_mr *vmi_verbs_register(const struct vmi_verbs *verbs, void *memory, size_t size,
                                  int access);
/* Lasts until the device closes. NULL, with errno set, if it cannot be registered. */
struct ibv_mr *vmi_verbs_block_create(struct vmi_verbs *verbs, size_t size, int access);
void vmi_verbs_blocks_destroy(struct vmi_verbs *verbs);
/* How many buffers, up to wish, fit in their share of ulimit -l. */
uint32_t vmi_verbs_buffers_allowed(uint32_t wish);
vmi_status vmi_verbs_buffers_start(struct vmi_verbs *verbs, struct vmi_error *error);
/* Keeps a receive buffer for each credit that has been granted, as far as it can. */
bool vmi_verbs_buffers_cover_credits(struct vmi_verbs *verbs);
bool vmi_verbs_buffers_grow(struct vmi_verbs *verbs);
void vmi_verbs_receive_into(struct vmi_verbs *verbs, struct vmi_verbs_buffer *buffer);

/* connection.c */
vmi_status vmi_verbs_offer(struct vmi_device *device, uint32_t peer, struct vmi_writer *offer,
                           struct vmi_endpoint **endpoint, struct vmi_error *error);
vmi_status vmi_verbs_join(struct vmi_endpoint *generic, struct vmi_reader *offer,
                          struct vmi_error *error);
vmi_status vmi_verbs_probe(struct vmi_endpoint *generic, struct vmi_error *error);
void vmi_verbs_endpoints_destroy(struct vmi_verbs *verbs);

/* events.c */
/* Notes in the device and its endpoints what the adapter has reported. The next poll acts on it. */
void vmi_verbs_events_read(struct vmi_verbs *verbs);

/* slots.c */
/* Makes slots for the peer if it has earned them, and writes their description in any case. */
void vmi_verbs_slots_grant(struct vmi_verbs_endpoint *endpoint, struct vmi_writer *grant);
bool vmi_verbs_slots_accept(struct vmi_verbs_endpoint *endpoint, struct vmi_reader *grant);
/* Counts a frame that came without slots. Whether it is time for a grant. */
bool vmi_verbs_slots_earned(struct vmi_verbs_endpoint *endpoint);

/* Where the next packet starts: each is in one piece, and on its own cache lines. */
static inline uint64_t vmi_verbs_slots_place(const struct vmi_verbs_slots *slots, size_t size)
{
    uint64_t start = VMI_ROUND_UP(slots->position, VMI_CACHE_LINE);
    uint64_t left = slots->size - (start & (slots->size - 1));
    return size <= left ? start : start + left;
}

/* send.c */
enum vmi_sent vmi_verbs_send(struct vmi_endpoint *generic, struct vmi_head head, const void *body,
                             size_t size, unsigned flags);
/* Whether this many more work requests, and a buffer, can be had now. */
bool vmi_verbs_has_room(struct vmi_verbs_endpoint *endpoint, uint32_t works);
/* After vmi_verbs_has_room. */
void vmi_verbs_send_control(struct vmi_verbs_endpoint *endpoint, enum vmi_verbs_kind kind,
                            const void *body, size_t size);
/* Writes no bytes, which the peer's adapter acknowledges by itself. After vmi_verbs_has_room. */
void vmi_verbs_send_nothing(struct vmi_verbs_endpoint *endpoint);
vmi_status vmi_verbs_put(struct vmi_endpoint *generic, struct vmi_chunk *chunk);
vmi_status vmi_verbs_expose(struct vmi_endpoint *endpoint, void *memory, size_t size, bool writable,
                            struct vmi_region *region);
void vmi_verbs_withdraw(struct vmi_endpoint *endpoint, struct vmi_region *region);
void vmi_verbs_disconnect(struct vmi_endpoint *generic);
/* Drops the endpoint, and tells the owner unless a probe will. An event is the better cause. */
void vmi_verbs_fail(struct vmi_verbs_endpoint *endpoint, const char *cause);
/* Takes the completions of sends. */
unsigned vmi_verbs_reap(struct vmi_verbs *verbs);

/* receive.c */
unsigned vmi_verbs_poll(struct vmi_device *device);

#endif
