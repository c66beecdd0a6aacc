/* The UCX device, on UCP, over whatever fabric that finds.
 *
 *   short   an active message, under credits: UCP promises no order of placement for a put
 *   eager   an active message
 *   chunk   a put from one user buffer into another, and a flush; inside a host, a get too
 *
 * UCP does not order active messages either, so frames are numbered, and one that comes early is
 * held. So is any that arrives during advance. */
#ifndef VMI_NETMOD_DEVICE_UCX_H
#define VMI_NETMOD_DEVICE_UCX_H

#include "netmod/device/registration/cache.h"
#include "netmod/device/ucx/settings.h"
#include "util/id_table.h"
#include "util/shared/distance.h"

#include <ucp/api/ucp.h>

enum vmi_ucx_kind {
    VMI_UCX_EAGER,
    VMI_UCX_SHORT,
    VMI_UCX_CREDITS,
    VMI_UCX_BATCH,
    VMI_UCX_HANDOVER
};
enum { VMI_UCX_FRAME_MESSAGE = 0, VMI_UCX_SMALL_BODY = 256 };

/* Little-endian. */
struct vmi_ucx_header {
    struct vmi_head head;
    uint32_t token; /* the receiver's, for the endpoint */
    uint32_t number;
    uint16_t shorts_taken; /* from the receiver of this, ever: the credits that go back */
    uint8_t kind;
} __attribute__((packed));

/* Little-endian, ahead of each body in a batch. */
struct vmi_ucx_record {
    struct vmi_head head;
    uint32_t size, kind;
};

static inline size_t vmi_ucx_record_size(size_t body_size)
{
    return sizeof(struct vmi_ucx_record) + VMI_ROUND_UP(body_size, sizeof(uint64_t));
}

/* Little-endian. For a put, an address, and UCP's packed key follows. For a handover, an id. */
struct vmi_ucx_key {
    uint64_t place, size;
};

/* What lies under an endpoint, which decides how chunks are best moved. */
enum vmi_ucx_medium {
    VMI_UCX_FABRIC,
    VMI_UCX_SOCKETS,
    VMI_UCX_MEMORY,         /* a put or a get is one copy, by the caller's processor */
    VMI_UCX_MEMORY_IMITATED /* an older UCP imitates them with two; see handover.c */
};

struct vmi_ucx_endpoint {
    struct vmi_endpoint endpoint;
    struct vmi_ucx *device;
    ucp_ep_h ep;
    uint32_t peer, peers_token;
    enum vmi_ucx_medium medium;
    bool ended, unflushed;
    unsigned probe_turns; /* 0 unless it is being probed */
    uint64_t probe_deadline;
    char transports[96]; /* "rc_mlx5/mlx5_0:1, ..." */
    uint32_t next_sent, next_delivered;
    uint32_t waiting_sends; /* that UCP has queued */
    uint16_t credits, shorts_sent, shorts_returned, shorts_taken, shorts_reported;
    struct vmi_distance distance;
    struct vmi_list held;    /* frames, by number */
    struct vmi_list holding; /* in the device's list while held has any */
};

struct vmi_ucx {
    struct vmi_device device;
    const struct vmi_roster *roster;
    ucp_context_h context;
    ucp_worker_h worker;
    ucp_worker_attr_t identity; /* its address */
    ucp_datatype_t body_type;
    struct vmi_cache *cache;
    struct vmi_id_table targets; /* of handovers */
    uint16_t credits;
    bool shuns_sockets; /* our TCP device is next in the specfile, and is faster than UCX's */
    bool polling, armed, described;
    bool lacks_events;  /* a transport in use cannot wake a sleeper */
    bool *silent_hosts; /* that have not answered a probe */

    bool sent_lately, polled_lately; /* since the last advance */
    bool unflushed;                  /* something was sent after the last flush began */
    uint32_t flushes, waiting_requests;
    struct vmi_ucx_send *spare_send;

    struct vmi_ucx_endpoint *burst_endpoint; /* took the last frame, and owns the batch */
    uint64_t burst;                          /* frames that it has taken in a row, since a poll */
    size_t batch_size;
    _Alignas(uint64_t) uint8_t batch[VMI_UCX_BATCH_LIMIT];

    int wake, alarm; /* an epoll set of the worker and this timer */
    bool alarm_set;
    uint64_t pause;

    struct vmi_list holding_endpoints, finished_puts;
    size_t held_bytes;
    struct vmi_id_table endpoints; /* by token; none is removed */
    uint64_t aligned_body[VMI_MODULE_BODY_LIMIT / sizeof(uint64_t)];
};

static inline struct vmi_ucx *vmi_ucx_of(struct vmi_device *device)
{
    return VMI_CONTAINER_OF(device, struct vmi_ucx, device);
}

static inline struct vmi_ucx_endpoint *vmi_ucx_endpoint_of(struct vmi_endpoint *endpoint)
{
    return VMI_CONTAINER_OF(endpoint, struct vmi_ucx_endpoint, endpoint);
}

static inline bool vmi_ucx_is_remote(const struct vmi_ucx_endpoint *endpoint)
{
    return vmi_roster_link_class(endpoint->device->roster, endpoint->peer) != VMI_LINK_HOST;
}

/* For a ucp_request_param_t. A UCX built for GPUs otherwise asks their driver about each buffer,
 * and sends nothing inline, as we have turned its memory events off. */
#define VMI_UCX_HOST_MEMORY(other_fields)                                                          \
    .op_attr_mask = UCP_OP_ATTR_FIELD_MEMORY_TYPE | (other_fields),                                \
    .memory_type = UCS_MEMORY_TYPE_HOST

/* endpoint.c */
vmi_status vmi_ucx_offer(struct vmi_device *device, uint32_t peer, struct vmi_writer *offer,
                         struct vmi_endpoint **endpoint, struct vmi_error *error);
vmi_status vmi_ucx_join(struct vmi_endpoint *generic, struct vmi_reader *offer,
                        struct vmi_error *error);
void vmi_ucx_disconnect(struct vmi_endpoint *generic);
/* Ends the endpoint and tells the owner, once, unless a probe will. */
void vmi_ucx_fail(struct vmi_ucx_endpoint *endpoint, const char *cause);

/* send.c */
ucs_status_t vmi_ucx_sending_start(struct vmi_ucx *ucx);
enum vmi_sent vmi_ucx_send(struct vmi_endpoint *generic, struct vmi_head head, const void *body,
                           size_t size, unsigned flags);
/* Takes the endpoint's next number. */
struct vmi_ucx_header vmi_ucx_next_header(struct vmi_ucx_endpoint *endpoint, enum vmi_ucx_kind kind,
                                          struct vmi_head head);
/* At once, ahead of any batch. */
void vmi_ucx_transmit(struct vmi_ucx_endpoint *endpoint, enum vmi_ucx_kind kind,
                      struct vmi_head head, const void *body, size_t size);
/* When batch_size is not 0. */
void vmi_ucx_send_batch(struct vmi_ucx *ucx);

static inline void vmi_ucx_end_burst(struct vmi_ucx *ucx)
{
    if (ucx->batch_size > 0)
        vmi_ucx_send_batch(ucx);
    ucx->burst = 0;
}

/* probe.c */
/* The caller runs the worker between turns. */
vmi_status vmi_ucx_probe(struct vmi_ucx_endpoint *endpoint, struct vmi_error *error);

/* receive.c */
/* Delivers it if it is next and this is a poll, or else holds it. */
void vmi_ucx_take(struct vmi_ucx_endpoint *endpoint, const struct vmi_ucx_header *header,
                  const void *body, size_t size);
unsigned vmi_ucx_deliver_held(struct vmi_ucx *ucx);
void vmi_ucx_discard_held(struct vmi_ucx_endpoint *endpoint);

/* chunks.c */
struct vmi_registrar vmi_ucx_registrar(struct vmi_ucx *ucx);
vmi_status vmi_ucx_expose(struct vmi_endpoint *generic, void *memory, size_t size, bool writable,
                          struct vmi_region *region);
void vmi_ucx_withdraw(struct vmi_endpoint *endpoint, struct vmi_region *region);
vmi_status vmi_ucx_put(struct vmi_endpoint *generic, struct vmi_chunk *chunk);
vmi_status vmi_ucx_get(struct vmi_endpoint *generic, struct vmi_chunk *chunk);
/* Releases the puts that have finished. Calls each one's done only from a poll. */
unsigned vmi_ucx_finish_puts(struct vmi_ucx *ucx);

/* handover.c */
void vmi_ucx_handover_expose(struct vmi_ucx *ucx, void *memory, size_t size,
                             struct vmi_region *region);
void vmi_ucx_handover_withdraw(struct vmi_ucx *ucx, struct vmi_region *region);
ucs_status_t vmi_ucx_handover_arrived(struct vmi_ucx_endpoint *endpoint,
                                      const struct vmi_ucx_header *header, void *descriptor,
                                      size_t size);

#endif
