/* Messages that arrived before their receive: where they are kept, and how they are found. */
#ifndef VMI_NETMOD_PROTOCOL_UNEXPECTED_H
#define VMI_NETMOD_PROTOCOL_UNEXPECTED_H

#include "netmod/protocol/protocol.h"

struct vmi_message {
    struct vmi_arrival arrival;
    struct vmi_vc *vc;
    uint32_t send;     /* the sender's id for it, or 0 */
    bool is_offer;     /* bytes holds the offer, not the content */
    bool is_held_back; /* an offer, only because we were over budget */
    bool is_pooled;
    struct vmi_fetch *fetch; /* NULL unless it was held back, and we have asked for it */
    size_t kept, capacity;
    struct vmi_list in_order; /* or in its pool */
    struct vmi_match_node nodes[VMI_PATTERNS];
    uint8_t bytes[];
};

/* Pools hold buffers of 64 bytes, 128 bytes and so on. */
enum { VMI_POOL_SMALLEST_BITS = 6, VMI_POOLS = 15 };

struct vmi_unexpected {
    struct vmi_list in_order;
    /* A bit for each pattern that the table holds. One is added when a receive first asks for
     * it. */
    unsigned indexed;
    struct vmi_match_table table;
    uint64_t pooled_in_use;
    size_t pooled_idle_bytes;
    struct vmi_list pools[VMI_POOLS];
};

void vmi_unexpected_init(struct vmi_unexpected *unexpected);
void vmi_unexpected_free(struct vmi_unexpected *unexpected);

/* Queues a message with room for `kept` bytes, which the caller fills. */
struct vmi_message *vmi_unexpected_add(struct vmi_vc *vc, struct vmi_arrival arrival, size_t kept,
                                       bool is_offer);
/* Of a message that has been reserved. */
void vmi_unexpected_release(struct vmi_message *message);
/* Of one that is queued. */
void vmi_unexpected_drop(struct vmi_message *message);
void vmi_unexpected_drop_from(struct vmi_vc *vc);
/* Those of which more was to come stay queued, and fail their receives. partial may be NULL. */
void vmi_unexpected_lose_link(struct vmi_vc *vc, struct vmi_message *partial);
/* The queued message that its sender knows by this id, or NULL. */
struct vmi_message *vmi_unexpected_find_send(struct vmi_vc *vc, uint32_t send);

#endif
