/* Frames as active messages. */
#include "netmod/device/ucx/ucx.h"

#include "util/memory.h"

#include <endian.h>
#include <stdlib.h>
#include <string.h>

enum { FRAME_MESSAGE = 0, WAITING_SEND_LIMIT = 16, INLINE_GUESS = 256 };

/* UCP reads the body through `body`. That is the caller's own memory during the call, and moves to
 * `copy` only if UCP has not finished by then, so a frame that leaves at once is not copied. */
struct vmi_ucx_send {
    struct vmi_ucx_rail *rail;
    struct vmi_ucx_header header;
    const uint8_t *body;
    size_t size;
    uint8_t *copy;
};

struct held_frame {
    struct vmi_list node;
    struct vmi_ucx_header header;
    size_t size;
    uint64_t body[];
};

static void *start_packing(VMI_UNUSED void *context, const void *send, VMI_UNUSED size_t count)
{
    return (void *) send;
}

static size_t packed_size(void *state)
{
    return ((const struct vmi_ucx_send *) state)->size;
}

static size_t pack(void *state, size_t offset, void *destination, size_t room)
{
    const struct vmi_ucx_send *send = state;
    size_t size = VMI_MIN(room, send->size - offset);
    if (size > 0)
        memcpy(destination, send->body + offset, size);
    return size;
}

static void finish_packing(VMI_UNUSED void *state)
{
}

static void send_finished(void *request, ucs_status_t status, void *context)
{
    struct vmi_ucx_send *send = context;
    send->rail->waiting_sends--;
    send->rail->device->waiting_sends--;
    if (status != UCS_OK)
        vmi_ucx_fail(send->rail, ucs_status_string(status));
    free(send->copy);
    free(send);
    ucp_request_free(request);
}

static void send_in_pieces(struct vmi_ucx_rail *rail, const struct vmi_ucx_header *header,
                           const void *body, size_t size)
{
    struct vmi_ucx *ucx = rail->device;
    if (!ucx->spare_send)
        ucx->spare_send = vmi_allocate(sizeof *ucx->spare_send);
    struct vmi_ucx_send *send = ucx->spare_send;
    *send = (struct vmi_ucx_send){rail, *header, body, size, NULL};
    const ucp_request_param_t how = {
        .op_attr_mask = UCP_OP_ATTR_FIELD_FLAGS | UCP_OP_ATTR_FIELD_DATATYPE |
                        UCP_OP_ATTR_FIELD_CALLBACK | UCP_OP_ATTR_FIELD_USER_DATA,
        .flags = UCP_AM_SEND_FLAG_EAGER,
        .datatype = size > 0 ? ucx->body_type : ucp_dt_make_contig(1),
        .cb.send = send_finished,
        .user_data = send,
    };
    ucs_status_ptr_t request = ucp_am_send_nbx(rail->endpoint, FRAME_MESSAGE, &send->header,
                                               sizeof send->header, send, size > 0, &how);
    if (UCS_PTR_IS_ERR(request)) {
        vmi_ucx_fail(rail, ucs_status_string(UCS_PTR_STATUS(request)));
    } else if (request) {
        if (size > 0)
            send->body = send->copy = vmi_duplicate(body, size);
        ucx->spare_send = NULL;
        rail->waiting_sends++;
        ucx->waiting_sends++;
    }
}

static void transmit(struct vmi_ucx_rail *rail, enum vmi_ucx_kind kind, struct vmi_head head,
                     const void *body, size_t size)
{
    static const ucp_request_param_t at_once = {
        .op_attr_mask = UCP_OP_ATTR_FIELD_FLAGS | UCP_OP_ATTR_FLAG_FORCE_IMM_CMPL,
        .flags = UCP_AM_SEND_FLAG_EAGER,
    };
    const struct vmi_ucx_header header = {
        .head = {htole64(head.first), htole64(head.second)},
        .source = htole32(rail->device->roster->rank),
        .number = htole32(rail->next_sent++),
        .shorts_taken = htole16(rail->shorts_taken),
        .kind = (uint8_t) kind,
    };
    rail->shorts_reported = rail->shorts_taken;
    rail->device->unflushed = true;
    if (size > INLINE_GUESS || ucp_am_send_nbx(rail->endpoint, FRAME_MESSAGE, &header,
                                               sizeof header, body, size, &at_once) != NULL)
        send_in_pieces(rail, &header, body, size);
}

enum vmi_sent vmi_ucx_send(struct vmi_rail *generic, struct vmi_head head, const void *body,
                           size_t size, unsigned flags)
{
    struct vmi_ucx_rail *rail = vmi_ucx_rail_of(generic);
    if (VMI_UNLIKELY(rail->ended || rail->waiting_sends >= WAITING_SEND_LIMIT))
        return VMI_SENT_NOTHING;
    bool is_short = (flags & VMI_SEND_SHORT) &&
                    (uint16_t) (rail->shorts_sent - rail->shorts_returned) < rail->credits;
    rail->shorts_sent += is_short;
    transmit(rail, is_short ? VMI_UCX_SHORT : VMI_UCX_EAGER, head, body, size);
    return is_short ? VMI_SENT_SHORT : VMI_SENT_EAGER;
}

static const void *align(struct vmi_ucx_rail *rail, struct vmi_head head, const void *body,
                         size_t size)
{
    struct vmi_ucx *ucx = rail->device;
    void *place = size > INLINE_GUESS && ucx->owner.place
                      ? ucx->owner.place(rail->rail.receiver, head, size)
                      : NULL;
    if (!place)
        place = ucx->aligned_body;
    return size > 0 ? memcpy(place, body, size) : place;
}

static void deliver(struct vmi_ucx_rail *rail, const struct vmi_ucx_header *header,
                    const void *body, size_t size)
{
    rail->next_delivered++;
    rail->shorts_returned = le16toh(header->shorts_taken);
    if (header->kind == VMI_UCX_CREDITS)
        return;
    rail->shorts_taken += header->kind == VMI_UCX_SHORT;
    struct vmi_head head = {le64toh(header->head.first), le64toh(header->head.second)};
    if ((uintptr_t) body % sizeof(uint64_t) != 0)
        body = align(rail, head, body, size);
    rail->device->owner.deliver(rail->rail.receiver, head, body, size);
    uint16_t owed = rail->shorts_taken - rail->shorts_reported;
    if (owed > 0 && 2 * owed >= rail->credits && !rail->ended)
        transmit(rail, VMI_UCX_CREDITS, (struct vmi_head){0, 0}, NULL, 0);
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

static unsigned deliver_held(struct vmi_ucx_rail *rail)
{
    unsigned count = 0;
    vmi_list_for_each (node, &rail->held) {
        struct held_frame *frame = held_frame_of(node);
        if (rail->ended || le32toh(frame->header.number) != rail->next_delivered)
            break;
        vmi_list_remove(node);
        deliver(rail, &frame->header, frame->body, frame->size);
        free(frame);
        count++;
    }
    return count;
}

void vmi_ucx_discard_held(struct vmi_ucx_rail *rail)
{
    vmi_list_for_each (node, &rail->held)
        free(held_frame_of(node));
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
    if (size > VMI_MODULE_BODY_LIMIT || (how->recv_attr & UCP_AM_RECV_ATTR_FLAG_RNDV))
        vmi_ucx_fail(rail, "the peer sent a malformed frame");
    else if (VMI_LIKELY(ucx->polling && le32toh(header->number) == rail->next_delivered))
        deliver(rail, header, body, size);
    else
        hold(rail, header, body, size);
    return UCS_OK;
}

ucs_status_t vmi_ucx_frames_start(struct vmi_ucx *ucx)
{
    static const ucp_generic_dt_ops_t body_ops = {.start_pack = start_packing,
                                                  .packed_size = packed_size,
                                                  .pack = pack,
                                                  .finish = finish_packing};
    ucs_status_t status = ucp_dt_create_generic(&body_ops, NULL, &ucx->body_type);
    if (status != UCS_OK)
        return status;
    const ucp_am_handler_param_t handler = {
        .field_mask = UCP_AM_HANDLER_PARAM_FIELD_ID | UCP_AM_HANDLER_PARAM_FIELD_FLAGS |
                      UCP_AM_HANDLER_PARAM_FIELD_CB | UCP_AM_HANDLER_PARAM_FIELD_ARG,
        .id = FRAME_MESSAGE,
        .flags = UCP_AM_FLAG_WHOLE_MSG,
        .cb = frame_arrived,
        .arg = ucx,
    };
    return ucp_worker_set_am_recv_handler(ucx->worker, &handler);
}
