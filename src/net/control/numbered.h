/* Messages that outlive the channels that carry them. Each is numbered, and kept until the other
 * end has sent a receipt for it. The owner makes the channels, and passes their messages on. */
#ifndef VMI_NET_CONTROL_NUMBERED_H
#define VMI_NET_CONTROL_NUMBERED_H

#include "net/control/channel.h"
#include "util/replay.h"

/* The types that it uses on a channel. */
enum {
    VMI_NUMBERED_MESSAGE = 1, /* number, type, body */
    VMI_NUMBERED_RECEIPT,     /* how many have arrived; also serves as a heartbeat */
    VMI_NUMBERED_OWN_TYPE,
};

struct vmi_numbered {
    struct vmi_channel *carrier; /* NULL while there is none; the owner frees it */
    struct vmi_replay replay;
    uint64_t received;
};

void vmi_numbered_init(struct vmi_numbered *numbered);
void vmi_numbered_free(struct vmi_numbered *numbered);

/* Sends all that lacks a receipt over the new carrier. */
void vmi_numbered_resume(struct vmi_numbered *numbered, struct vmi_channel *carrier);
void vmi_numbered_send(struct vmi_numbered *numbered, uint16_t type, const void *body, size_t size);
void vmi_numbered_send_receipt(const struct vmi_numbered *numbered);
bool vmi_numbered_all_arrived(const struct vmi_numbered *numbered);

/* Takes a message of the carrier. VMI_OK: it was the next one, with this *type and the rest of the
 * body. VMI_BUSY: a receipt, or a double. VMI_INVALID: malformed. */
vmi_status vmi_numbered_take(struct vmi_numbered *numbered, uint16_t *type,
                             struct vmi_reader *body);

#endif
