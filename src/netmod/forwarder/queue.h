/* Packets that wait for one hop. Those of a pair of ranks keep their order, except that others pass
 * bulk data. Among pairs, small packets go first, and large ones take turns. */
#ifndef VMI_NETMOD_FORWARDER_QUEUE_H
#define VMI_NETMOD_FORWARDER_QUEUE_H

#include "netmod/device/trunk/packet.h"
#include "util/list.h"

/* Where a packet came from, and may send as much again once it has left this daemon. */
struct vmi_upstream {
    void (*release)(struct vmi_upstream *upstream, uint32_t cost);
};

struct vmi_queued {
    struct vmi_queued *next;
    struct vmi_upstream *upstream; /* NULL for this daemon's own */
    struct vmi_packet_header header;
    uint32_t size, cost;
    bool is_small, has_met_compressor;
    _Alignas(8) uint8_t body[];
};

struct vmi_queue {
    struct vmi_packet_flow *flows; /* NULL until needed */
    struct vmi_list small, large;  /* flows, by their first packet */
    uint32_t small_run;            /* what has passed since a large packet's turn came */
};

/* A copy. Release it with free. */
struct vmi_queued *vmi_queued_create(const struct vmi_packet *packet,
                                     struct vmi_upstream *upstream);

void vmi_queue_init(struct vmi_queue *queue);
void vmi_queue_free(struct vmi_queue *queue);
void vmi_queue_add(struct vmi_queue *queue, struct vmi_queued *packet);
/* The packet whose turn it is, or NULL. */
struct vmi_queued *vmi_queue_first(const struct vmi_queue *queue);
/* The caller frees it. */
void vmi_queue_remove_first(struct vmi_queue *queue);

#endif
