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

static const void *align(struct vmi_ucx_rail *rail, struct vmi_head head, const void *body,
                         size_t size)
{
    struct vmi_ucx *ucx = rail->device;
    void *place = size > VMI_UCX_SMALL_BODY && ucx->owner.place
                      ? ucx->owner.place(rail->rail.receiver, head, size)
                      : NULL;
    if (!place)
        place = ucx->aligned_body;
    return size > 0 ? memcpy(place, body, size) : place;
}

static void deliver_frame(struct vmi_ucx_rail *rail, uint32_t kind, struct vmi_head head,
                          const void *body, size_t size)
{
    rail->shorts_taken += kind == VMI_UCX_SHORT;
    head = (struct vmi_head){le64toh(head.first), le64toh(head.second)};
    if ((uintptr_t) body % sizeof(uint64_t) != 0)
        body = align(rail, head, body, size);
    rail->device->owner.deliver(rail->rail.receiver, head, body, size);
}

static void deliver_batch(struct vmi_ucx_rail *rail, const uint8_t *batch, size_t left)
{
    while (left > 0 && !rail->ended) {
        struct vmi_ucx_record record;
        memcpy(&record, batch, VMI_MIN(left, sizeof record));
        if (left < sizeof record || le32toh(record.size) > VMI_MODULE_BODY_LIMIT ||
            vmi_ucx_record_size(le32toh(record.size)) > left) {
            vmi_ucx_fail(rail, "the peer sent a malformed batch");
            return;
        }
        size_t size = le32toh(record.size);
        deliver_frame(rail, le32toh(record.kind), record.head, batch + sizeof record, size);
        batch += vmi_ucx_record_size(size);
        left -= vmi_ucx_record_size(size);
    }
}

static void deliver(struct vmi_ucx_rail *rail, const struct vmi_ucx_header *header,
                    const void *body, size_t size)
{
    rail->next_delivered++;
    rail->shorts_returned = le16toh(header->shorts_taken);
    if (header->kind == VMI_UCX_BATCH)
        deliver_batch(rail, body, size);
    else if (header->kind == VMI_UCX_SHORT || header->kind == VMI_UCX_EAGER)
        deliver_frame(rail, header->kind, header->head, body, size);
    uint16_t owed = rail->shorts_taken - rail->shorts_reported;
    if (owed > 0 && 2 * owed >= rail->credits && !rail->ended)
        vmi_ucx_transmit(rail, VMI_UCX_CREDITS, (struct vmi_head){0, 0}, NULL, 0);
}

static struct held_frame *held_frame_of(struct vmi_list *node)
{
    return VMI_CONTAINER_OF(node, struct held_frame, node);
}

static VMI_NOINLINE void hold(struct vmi_ucx_rail *rail, const struct vmi_ucx_header *header,
                              const void *body, size_t size)
{
    struct held_frame *frame = vmi_allocate(sizeof *frame + size);
    frame->header = *header;
    frame->size = size;
    rail->device->held_bytes += sizeof *frame + size;
    if (size > 0)
        memcpy(frame->body, body, size);
    struct vmi_list *later = &rail->held;
    while (later->previous != &rail->held &&
           (int32_t) (le32toh(held_frame_of(later->previous)->header.number) -
                      le32toh(header->number)) > 0)
        later = later->previous;
    vmi_list_append(later, &frame->node);
    if (vmi_list_is_empty(&rail->holding))
        vmi_list_append(&rail->device->holding_rails, &rail->holding);
}

static void free_held(struct vmi_ucx_rail *rail, struct held_frame *frame)
{
    rail->device->held_bytes -= sizeof *frame + frame->size;
    free(frame);
}

static unsigned deliver_held(struct vmi_ucx_rail *rail)
{
    unsigned count = 0;
    vmi_list_for_each (node, &rail->held) {
        struct held_frame *frame = held_frame_of(node);
        if (rail->ended || le32toh(frame->header.number) != rail->next_delivered)
            break;
        vmi_list_remove(node);
        deliver(rail, &frame->header, frame->body, frame->size);
        free_held(rail, frame);
        count++;
    }
    return count;
}

void vmi_ucx_discard_held(struct vmi_ucx_rail *rail)
{
    vmi_list_for_each (node, &rail->held)
        free_held(rail, held_frame_of(node));
    vmi_list_init(&rail->held);
}

unsigned vmi_ucx_deliver_held(struct vmi_ucx *ucx)
{
    unsigned count = 0;
    vmi_list_for_each (node, &ucx->holding_rails) {
        struct vmi_ucx_rail *rail = VMI_CONTAINER_OF(node, struct vmi_ucx_rail, holding);
        count += deliver_held(rail);
        if (rail->ended || vmi_list_is_empty(&rail->held))
            vmi_list_remove(node);
    }
    return count;
}

void vmi_ucx_take(struct vmi_ucx_rail *rail, const struct vmi_ucx_header *header, const void *body,
                  size_t size)
{
    if (VMI_LIKELY(rail->device->polling && le32toh(header->number) == rail->next_delivered))
        deliver(rail, header, body, size);
    else
        hold(rail, header, body, size);
}

static ucs_status_t frame_arrived(void *context, const void *header_bytes, size_t header_size,
                                  void *body, size_t size, const ucp_am_recv_param_t *how)
{
    struct vmi_ucx *ucx = context;
    const struct vmi_ucx_header *header = header_bytes;
    if (header_size != sizeof *header || le32toh(header->source) >= ucx->roster->size)
        return UCS_OK;
    struct vmi_ucx_rail *rail = ucx->rails[le32toh(header->source)];
    if (!rail)
        return UCS_OK;
    bool is_announced = how->recv_attr & UCP_AM_RECV_ATTR_FLAG_RNDV;
    if (is_announced && header->kind == VMI_UCX_HANDOVER)
        return vmi_ucx_handover_arrived(rail, header, body, size);
    size_t limit = header->kind == VMI_UCX_BATCH ? VMI_UCX_BATCH_LIMIT : VMI_MODULE_BODY_LIMIT;
    if (is_announced || header->kind > VMI_UCX_BATCH || size > limit)
        vmi_ucx_fail(rail, "the peer sent a malformed frame");
    else
        vmi_ucx_take(rail, header, body, size);
    return UCS_OK;
}

ucs_status_t vmi_ucx_receiving_start(struct vmi_ucx *ucx)
{
    const ucp_am_handler_param_t handler = {
        .field_mask = UCP_AM_HANDLER_PARAM_FIELD_ID | UCP_AM_HANDLER_PARAM_FIELD_FLAGS |
                      UCP_AM_HANDLER_PARAM_FIELD_CB | UCP_AM_HANDLER_PARAM_FIELD_ARG,
        .id = VMI_UCX_FRAME_MESSAGE,
        .flags = UCP_AM_FLAG_WHOLE_MSG,
        .cb = frame_arrived,
        .arg = ucx,
    };
    return ucp_worker_set_am_recv_handler(ucx->worker, &handler);
}
