#include "netmod/forwarder/queue.h"

#include "util/memory.h"

#include <stdlib.h>
#include <string.h>

enum {
    /* Pairs share flows by a hash, so memory does not grow with them. */
    HASH_BITS = 8,
    BULK_FLOWS = 1 << HASH_BITS,
    CONTROL_FLOW = 2 << HASH_BITS,
    FLOWS,
    /* Else a flood of small packets would starve the large. */
    SMALL_RUN_LIMIT = 64 * 1024,
};

struct vmi_packet_flow {
    struct vmi_list in_turn;
    struct vmi_queued *first, *last;
};

struct vmi_queued *vmi_queued_create(const struct vmi_packet *packet, struct vmi_upstream *upstream)
{
    struct vmi_queued *queued = vmi_allocate(sizeof *queued + packet->size);
    *queued =
        (struct vmi_queued){NULL,
                            upstream,
                            packet->header,
                            (uint32_t) packet->size,
                            vmi_packet_cost(packet->size),
                            .is_small = vmi_packet_is_small(packet->header.flags, packet->size)};
    if (packet->size > 0)
        memcpy(queued->body, packet->body, packet->size);
    return queued;
}

void vmi_queue_init(struct vmi_queue *queue)
{
    *queue = (struct vmi_queue){0};
    vmi_list_init(&queue->small);
    vmi_list_init(&queue->large);
}

void vmi_queue_free(struct vmi_queue *queue)
{
    for (size_t flow = 0; queue->flows && flow < FLOWS; flow++) {
        for (struct vmi_queued *packet = queue->flows[flow].first, *next; packet; packet = next) {
            next = packet->next;
            free(packet);
        }
    }
    free(queue->flows);
}

static size_t flow_number(const struct vmi_packet_header *header)
{
    if (header->kind != VMI_PACKET_FRAME)
        return CONTROL_FLOW;
    uint32_t hash = (header->source * 0x9e3779b1U + header->destination) * 0x85ebca6bU;
    return (hash >> (32 - HASH_BITS)) + (header->flags & VMI_PACKET_BULK ? BULK_FLOWS : 0);
}

static void line_up(struct vmi_queue *queue, struct vmi_packet_flow *flow)
{
    vmi_list_append(flow->first->is_small ? &queue->small : &queue->large, &flow->in_turn);
}

void vmi_queue_add(struct vmi_queue *queue, struct vmi_queued *packet)
{
    if (!queue->flows)
        queue->flows = vmi_allocate_zeroed(FLOWS, sizeof *queue->flows);
    struct vmi_packet_flow *flow = &queue->flows[flow_number(&packet->header)];
    if (flow->first) {
        flow->last->next = packet;
    } else {
        flow->first = packet;
        line_up(queue, flow);
    }
    flow->last = packet;
}

static struct vmi_packet_flow *first_flow(const struct vmi_queue *queue)
{
    bool is_large = vmi_list_is_empty(&queue->small) || queue->small_run >= SMALL_RUN_LIMIT;
    const struct vmi_list *list = is_large ? &queue->large : &queue->small;
    return vmi_list_is_empty(list) ? NULL
                                   : VMI_CONTAINER_OF(list->next, struct vmi_packet_flow, in_turn);
}

struct vmi_queued *vmi_queue_first(const struct vmi_queue *queue)
{
    const struct vmi_packet_flow *flow = first_flow(queue);
    return flow ? flow->first : NULL;
}

void vmi_queue_remove_first(struct vmi_queue *queue)
{
    struct vmi_packet_flow *flow = first_flow(queue);
    const struct vmi_queued *packet = flow->first;
    bool has_passed = packet->is_small && !vmi_list_is_empty(&queue->large);
    queue->small_run = has_passed ? queue->small_run + packet->cost : 0;
    vmi_list_remove(&flow->in_turn);
    flow->first = packet->next;
    if (flow->first)
        line_up(queue, flow);
}
