/* Frames leave as active messages: alone, or in a burst several small ones together. */
#include "netmod/device/ucx/ucx.h"

#include "util/memory.h"

#include <endian.h>
#include <stdlib.h>
#include <string.h>

enum {
    WAITING_SEND_LIMIT = 16,
    BATCH_BYTES = 8000,    /* one segment, on every transport */
    BODIES_IN_A_BATCH = 4, /* at least */
    /* A frame may wait a millisecond to be gathered, so the few of a halo exchange never do. */
    BURST_BEFORE_GATHERING = 8,
};

/* UCP reads the body through `body`. That is the caller's own memory during the call, and moves to
 * `copy` only if UCP has not finished by then, so a frame that leaves at once is not copied. */
struct vmi_ucx_send {
    struct vmi_ucx_endpoint *endpoint;
    struct vmi_ucx_header header;
    const uint8_t *body;
    size_t size;
    uint8_t *copy;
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
    if (send->endpoint->endpoint.limits.local_piece > 0)
        vmi_distance_refill(&send->endpoint->distance, destination, send->body + offset, size);
    else if (size > 0)
        memcpy(destination, send->body + offset, size);
    return size;
}

static void finish_packing(VMI_UNUSED void *state)
{
}

static void send_finished(void *request, ucs_status_t status, void *context)
{
    struct vmi_ucx_send *send = context;
    send->endpoint->waiting_sends--;
    send->endpoint->device->waiting_requests--;
    if (status != UCS_OK)
        vmi_ucx_fail(send->endpoint, ucs_status_string(status));
    free(send->copy);
    free(send);
    ucp_request_free(request);
}

static void send_in_pieces(struct vmi_ucx_endpoint *endpoint, const struct vmi_ucx_header *header,
                           const void *body, size_t size)
{
    struct vmi_ucx *ucx = endpoint->device;
    if (!ucx->spare_send)
        ucx->spare_send = vmi_allocate(sizeof *ucx->spare_send);
    struct vmi_ucx_send *send = ucx->spare_send;
    *send = (struct vmi_ucx_send){endpoint, *header, body, size, NULL};
    bool packs = size > 0;
    const ucp_request_param_t how = {
        VMI_UCX_HOST_MEMORY(UCP_OP_ATTR_FIELD_FLAGS | UCP_OP_ATTR_FIELD_DATATYPE |
                            UCP_OP_ATTR_FIELD_CALLBACK | UCP_OP_ATTR_FIELD_USER_DATA),
        .flags = UCP_AM_SEND_FLAG_EAGER,
        .datatype = packs ? ucx->body_type : ucp_dt_make_contig(1),
        .cb.send = send_finished,
        .user_data = send,
    };
    ucs_status_ptr_t request = ucp_am_send_nbx(endpoint->ep, VMI_UCX_FRAME_MESSAGE, &send->header,
                                               sizeof send->header, send, packs, &how);
    if (UCS_PTR_IS_PTR(request)) {
        if (packs)
            send->body = send->copy = vmi_duplicate(body, size);
        ucx->spare_send = NULL;
        endpoint->waiting_sends++;
        ucx->waiting_requests++;
        return;
    }
    if (UCS_PTR_IS_ERR(request))
        vmi_ucx_fail(endpoint, ucs_status_string(UCS_PTR_STATUS(request)));
}

struct vmi_ucx_header vmi_ucx_next_header(struct vmi_ucx_endpoint *endpoint, enum vmi_ucx_kind kind,
                                          struct vmi_head head)
{
    const struct vmi_ucx_header header = {
        .head = {htole64(head.first), htole64(head.second)},
        .token = htole32(endpoint->peers_token),
        .number = htole32(endpoint->next_sent++),
        .shorts_taken = htole16(endpoint->shorts_taken),
        .kind = (uint8_t) kind,
    };
    endpoint->shorts_reported = endpoint->shorts_taken;
    endpoint->unflushed = endpoint->device->unflushed = endpoint->device->sent_lately = true;
    return header;
}

void vmi_ucx_transmit(struct vmi_ucx_endpoint *endpoint, enum vmi_ucx_kind kind,
                      struct vmi_head head, const void *body, size_t size)
{
    static const ucp_request_param_t at_once = {
        VMI_UCX_HOST_MEMORY(UCP_OP_ATTR_FIELD_FLAGS | UCP_OP_ATTR_FLAG_FORCE_IMM_CMPL),
        .flags = UCP_AM_SEND_FLAG_EAGER,
    };
    const struct vmi_ucx_header header = vmi_ucx_next_header(endpoint, kind, head);
    if (size > VMI_UCX_SMALL_BODY || ucp_am_send_nbx(endpoint->ep, VMI_UCX_FRAME_MESSAGE, &header,
                                                     sizeof header, body, size, &at_once) != NULL)
        send_in_pieces(endpoint, &header, body, size);
}

void vmi_ucx_send_batch(struct vmi_ucx *ucx)
{
    size_t size = ucx->batch_size;
    ucx->batch_size = 0;
    if (!ucx->burst_endpoint->ended)
        vmi_ucx_transmit(ucx->burst_endpoint, VMI_UCX_BATCH, (struct vmi_head){0, 0}, ucx->batch,
                         size);
}

static void gather(struct vmi_ucx *ucx, enum vmi_ucx_kind kind, struct vmi_head head,
                   const void *body, size_t size)
{
    struct vmi_ucx_record *record = (void *) (ucx->batch + ucx->batch_size);
    *record = (struct vmi_ucx_record){
        {htole64(head.first), htole64(head.second)}, htole32((uint32_t) size), htole32(kind)};
    if (size > 0)
        memcpy(record + 1, body, size);
    ucx->batch_size += vmi_ucx_record_size(size);
}

enum vmi_sent vmi_ucx_send(struct vmi_endpoint *generic, struct vmi_head head, const void *body,
                           size_t size, unsigned flags)
{
    struct vmi_ucx_endpoint *endpoint = vmi_ucx_endpoint_of(generic);
    struct vmi_ucx *ucx = endpoint->device;
    vmi_device_advance_soon(&ucx->device);
    if (VMI_UNLIKELY(endpoint->ended || endpoint->waiting_sends >= WAITING_SEND_LIMIT))
        return VMI_SENT_NOTHING;
    bool is_short =
        (flags & VMI_SEND_SHORT) &&
        (uint16_t) (endpoint->shorts_sent - endpoint->shorts_returned) < endpoint->credits;
    endpoint->shorts_sent += is_short;
    enum vmi_ucx_kind kind = is_short ? VMI_UCX_SHORT : VMI_UCX_EAGER;

    size_t batch_limit = endpoint->medium == VMI_UCX_SOCKETS ? VMI_UCX_BATCH_LIMIT : BATCH_BYTES;
    bool is_small = size <= batch_limit / BODIES_IN_A_BATCH;
    if (ucx->batch_size > 0 && (ucx->burst_endpoint != endpoint || !is_small ||
                                ucx->batch_size + vmi_ucx_record_size(size) > batch_limit))
        vmi_ucx_send_batch(ucx);
    ucx->burst = ucx->burst_endpoint == endpoint ? ucx->burst + 1 : 1;
    ucx->burst_endpoint = endpoint;
    /* What is sent from a poll waits only for its end. */
    bool may_wait = ucx->polling ? ucx->burst > 1
                                 : (flags & VMI_SEND_GATHER) && ucx->burst > BURST_BEFORE_GATHERING;
    may_wait |= flags & VMI_SEND_JOINED && endpoint->medium == VMI_UCX_SOCKETS;
    if (is_small && (may_wait || ucx->batch_size > 0)) {
        gather(ucx, kind, head, body, size);
        if (!may_wait)
            vmi_ucx_send_batch(ucx);
    } else {
        vmi_ucx_transmit(endpoint, kind, head, body, size);
    }
    return is_short ? VMI_SENT_SHORT : VMI_SENT_EAGER;
}

ucs_status_t vmi_ucx_sending_start(struct vmi_ucx *ucx)
{
    static const ucp_generic_dt_ops_t body_ops = {.start_pack = start_packing,
                                                  .packed_size = packed_size,
                                                  .pack = pack,
                                                  .finish = finish_packing};
    return ucp_dt_create_generic(&body_ops, NULL, &ucx->body_type);
}
