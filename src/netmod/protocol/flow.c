/* Moving data into and out of frames, whether it is contiguous or needs a packer. */
#include "netmod/protocol/engine.h"

#include "util/memory.h"

#include <stdlib.h>
#include <string.h>

enum vmi_sent vmi_flow_send_frame(struct vmi_vc *vc, struct vmi_outflow *flow, struct vmi_head head,
                                  size_t size, unsigned flags)
{
    const uint8_t *body = flow->refused;
    if (!body && flow->data.packer) {
        flow->data.packer->pack(flow->data.packer, vc->engine->scratch, size);
        body = vc->engine->scratch;
    } else if (!body && size > 0) {
        body = flow->data.bytes + flow->offset;
    }
    enum vmi_sent sent = vmi_link_send(vc->link, head, body, size, flags);
    if (sent != VMI_SENT_NOTHING) {
        flow->offset += size;
        free(flow->refused);
        flow->refused = NULL;
    } else if (flow->data.packer && !flow->refused) {
        flow->refused = vmi_duplicate(body, size);
    }
    return sent;
}

bool vmi_flow_send_until(struct vmi_vc *vc, struct vmi_outflow *flow, enum vmi_frame_kind kind,
                         uint32_t id, size_t end, unsigned flags)
{
    size_t limit = VMI_MIN(vc->body_limit, flow->data.packer ? VMI_SCRATCH_SIZE : SIZE_MAX);
    if (flags & VMI_SEND_ZERO_COPY)
        limit = VMI_MIN(limit, (size_t) VMI_LARGEST_ZERO_COPY_BODY);
    while (flow->offset < end) {
        struct vmi_head head = vmi_head_of(kind, id, flow->offset);
        size_t size = VMI_MIN(limit, end - flow->offset);
        unsigned joined = flow->offset + size < end ? VMI_SEND_JOINED : 0;
        if (vmi_flow_send_frame(vc, flow, head, size, flags | joined) == VMI_SENT_NOTHING)
            return false;
    }
    return true;
}

void vmi_data_store(const struct vmi_data *data, size_t offset, const void *bytes, size_t size)
{
    if (offset >= data->size || size == 0)
        return;
    size = VMI_MIN(size, data->size - offset);
    if (VMI_UNLIKELY(data->packer))
        data->packer->unpack(data->packer, bytes, size);
    else if (bytes != data->bytes + offset)
        memcpy(data->bytes + offset, bytes, size);
}

void *vmi_data_place(const struct vmi_data *data, size_t offset, size_t size)
{
    bool fits = offset < data->size && size <= data->size - offset;
    return fits && !data->packer ? data->bytes + offset : NULL;
}
