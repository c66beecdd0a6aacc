#include "net/control/numbered.h"

#include "util/memory.h"

#include <stdlib.h>

struct kept {
    struct vmi_list node;
    struct vmi_writer message;
};

void vmi_numbered_init(struct vmi_numbered *numbered)
{
    *numbered = (struct vmi_numbered){0};
    vmi_replay_init(&numbered->replay);
}

static void forget(struct vmi_numbered *numbered, uint64_t arrived)
{
    for (struct vmi_list *node;
         (node = vmi_replay_take_acknowledged(&numbered->replay, arrived));) {
        struct kept *kept = VMI_CONTAINER_OF(node, struct kept, node);
        vmi_writer_free(&kept->message);
        free(kept);
    }
}

void vmi_numbered_free(struct vmi_numbered *numbered)
{
    forget(numbered, numbered->replay.added);
}

static void send_unsent(struct vmi_numbered *numbered)
{
    for (const struct vmi_list *node; (node = vmi_replay_unsent(&numbered->replay));) {
        const struct vmi_writer *message = &VMI_CONTAINER_OF(node, struct kept, node)->message;
        vmi_replay_mark_sent(&numbered->replay);
        vmi_channel_send(numbered->carrier, VMI_NUMBERED_MESSAGE, message->bytes, message->size);
    }
}

void vmi_numbered_send_receipt(const struct vmi_numbered *numbered)
{
    struct vmi_writer receipt = {0};
    vmi_write_u64(&receipt, numbered->received);
    vmi_channel_send_writer(numbered->carrier, VMI_NUMBERED_RECEIPT, &receipt);
}

void vmi_numbered_resume(struct vmi_numbered *numbered, struct vmi_channel *carrier)
{
    numbered->carrier = carrier;
    vmi_numbered_send_receipt(numbered);
    vmi_replay_rewind(&numbered->replay);
    send_unsent(numbered);
}

void vmi_numbered_send(struct vmi_numbered *numbered, uint16_t type, const void *body, size_t size)
{
    struct kept *kept = vmi_allocate_zeroed(1, sizeof *kept);
    vmi_write_u64(&kept->message, vmi_replay_add(&numbered->replay, &kept->node));
    vmi_write_u16(&kept->message, type);
    vmi_write_raw(&kept->message, body, size);
    if (numbered->carrier)
        send_unsent(numbered);
}

bool vmi_numbered_all_arrived(const struct vmi_numbered *numbered)
{
    return vmi_list_is_empty(&numbered->replay.kept);
}

vmi_status vmi_numbered_take(struct vmi_numbered *numbered, uint16_t *type, struct vmi_reader *body)
{
    bool is_receipt = *type != VMI_NUMBERED_MESSAGE;
    uint64_t number = vmi_read_u64(body);
    *type = is_receipt ? 0 : vmi_read_u16(body);
    if (body->failed || number > (is_receipt ? numbered->replay.added : numbered->received))
        return VMI_INVALID;
    if (is_receipt)
        forget(numbered, number);
    if (is_receipt || number < numbered->received)
        return VMI_BUSY;
    numbered->received++;
    vmi_numbered_send_receipt(numbered);
    return VMI_OK;
}
