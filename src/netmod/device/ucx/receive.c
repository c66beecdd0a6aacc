/* Frames that arrive, put back in order. */
#include "netmod/device/ucx/ucx.h"

#include "util/memory.h"

#include <endian.h>
#include <stdlib.h>
#include <string.h>

struct held_frame {
    struct vmi_list node;
    struct vmi_ucx_header header;
    size_t size;
    uint64_t body[];
};

static const void *align(struct vmi_ucx_endpoint *endpoint, struct vmi_head head, const void *body,
                         size_t size)
{
    struct vmi_ucx *ucx = endpoint->device;
    void *place = size > VMI_UCX_SMALL_BODY && ucx->device.owner.place
                      ? ucx->device.owner.place(endpoint->endpoint.receiver, head, size)
                      : NULL;
    if (!place)
        place = ucx->aligned_body;
    return size > 0 ? memcpy(place, body, size) : place;
}

static void deliver_frame(struct vmi_ucx_endpoint *endpoint, uint32_t kind, struct vmi_head head,
                          const void *body, size_t size)
{
    endpoint->shorts_taken += kind == VMI_UCX_SHORT;
    head = (struct vmi_head){le64toh(head.first), le64toh(head.second)};
    if ((uintptr_t) body % sizeof(uint64_t) != 0)
        body = align(endpoint, head, body, size);
    endpoint->device->device.owner.deliver(endpoint->endpoint.receiver, head, body, size);
}

static void deliver_batch(struct vmi_ucx_endpoint *endpoint, const uint8_t *batch, size_t left)
{
    while (left > 0 && !endpoint->ended) {
        struct vmi_ucx_record record;
        memcpy(&record, batch, VMI_MIN(left, sizeof record));
        if (left < sizeof record || le32toh(record.size) > VMI_MODULE_BODY_LIMIT ||
            vmi_ucx_record_size(le32toh(record.size)) > left) {
            vmi_ucx_fail(endpoint, "the peer sent a malformed batch");
            return;
        }
        size_t size = le32toh(record.size);
        deliver_frame(endpoint, le32toh(record.kind), record.head, batch + sizeof record, size);
        batch += vmi_ucx_record_size(size);
        left -= vmi_ucx_record_size(size);
    }
}

static void deliver(struct vmi_ucx_endpoint *endpoint, const struct vmi_ucx_header *header,
                    const void *body, size_t size)
{
    endpoint->next_delivered++;
    endpoint->shorts_returned = le16toh(header->shorts_taken);
    if (header->kind == VMI_UCX_BATCH)
        deliver_batch(endpoint, body, size);
    else if (header->kind == VMI_UCX_SHORT || header->kind == VMI_UCX_EAGER)
        deliver_frame(endpoint, header->kind, header->head, body, size);
    uint16_t owed = endpoint->shorts_taken - endpoint->shorts_reported;
    if (owed > 0 && 2 * owed >= endpoint->credits && !endpoint->ended)
        vmi_ucx_transmit(endpoint, VMI_UCX_CREDITS, (struct vmi_head){0, 0}, NULL, 0);
}

static struct held_frame *held_frame_of(struct vmi_list *node)
{
    return VMI_CONTAINER_OF(node, struct held_frame, node);
}

static VMI_NOINLINE void hold(struct vmi_ucx_endpoint *endpoint,
                              const struct vmi_ucx_header *header, const void *body, size_t size)
{
    struct held_frame *frame = vmi_allocate(sizeof *frame + size);
    frame->header = *header;
    frame->size = size;
    endpoint->device->held_bytes += sizeof *frame + size;
    if (size > 0)
        memcpy(frame->body, body, size);
    struct vmi_list *later = &endpoint->held;
    while (later->previous != &endpoint->held &&
           (int32_t) (le32toh(held_frame_of(later->previous)->header.number) -
                      le32toh(header->number)) > 0)
        later = later->previous;
    vmi_list_append(later, &frame->node);
    if (vmi_list_is_empty(&endpoint->holding))
        vmi_list_append(&endpoint->device->holding_endpoints, &endpoint->holding);
}

static void free_held(struct vmi_ucx_endpoint *endpoint, struct held_frame *frame)
{
    endpoint->device->held_bytes -= sizeof *frame + frame->size;
    free(frame);
}

static unsigned deliver_held(struct vmi_ucx_endpoint *endpoint)
{
    unsigned count = 0;
    vmi_list_for_each (node, &endpoint->held) {
        struct held_frame *frame = held_frame_of(node);
        if (endpoint->ended || le32toh(frame->header.number) != endpoint->next_delivered)
            break;
        vmi_list_remove(node);
        deliver(endpoint, &frame->header, frame->body, frame->size);
        free_held(endpoint, frame);
        count++;
    }
    return count;
}

void vmi_ucx_discard_held(struct vmi_ucx_endpoint *endpoint)
{
    vmi_list_for_each (node, &endpoint->held)
        free_held(endpoint, held_frame_of(node));
    vmi_list_init(&endpoint->held);
}

unsigned vmi_ucx_deliver_held(struct vmi_ucx *ucx)
{
    unsigned count = 0;
    vmi_list_for_each (node, &ucx->holding_endpoints) {
        struct vmi_ucx_endpoint *endpoint =
            VMI_CONTAINER_OF(node, struct vmi_ucx_endpoint, holding);
        count += deliver_held(endpoint);
        if (endpoint->ended || vmi_list_is_empty(&endpoint->held))
            vmi_list_remove(node);
    }
    return count;
}

void vmi_ucx_take(struct vmi_ucx_endpoint *endpoint, const struct vmi_ucx_header *header,
                  const void *body, size_t size)
{
    if (VMI_LIKELY(endpoint->device->polling &&
                   le32toh(header->number) == endpoint->next_delivered))
        deliver(endpoint, header, body, size);
    else
        hold(endpoint, header, body, size);
}
