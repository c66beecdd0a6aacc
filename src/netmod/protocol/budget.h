/* Bounds the memory that unexpected messages take, without making a program wait for ever. */
#ifndef VMI_NETMOD_PROTOCOL_BUDGET_H
#define VMI_NETMOD_PROTOCOL_BUDGET_H

#include "netmod/protocol/protocol.h"

struct vmi_budget {
    size_t used, size, first_size;
    struct vmi_list throttled; /* peers */
    size_t held_back;          /* queued offers that would have been eager within the budget */
    uint64_t stalled_since;    /* 0 whenever an unexpected message has been taken */
};

/* The content of a message that was held back, and that no receive had asked for. */
struct vmi_fetch {
    struct vmi_receive receive;
    struct vmi_message *message;
    struct vmi_receive *matched; /* NULL while the message is queued */
    bool is_over;
    uint8_t bytes[];
};

void vmi_budget_init(struct vmi_engine *engine);
void vmi_budget_charge(struct vmi_peer *peer, size_t bytes);
void vmi_budget_refund(struct vmi_budget *budget, size_t bytes);
/* For a rank that has found nothing to do while messages are held back. blocked_for is 0 unless it
 * waits. True if it has begun to fetch some. */
bool vmi_budget_relieve(struct vmi_engine *engine, uint64_t now, uint64_t blocked_for);
/* vmi_receive_reserved, for a message that has a fetch. */
vmi_status vmi_budget_take_fetched(struct vmi_message *message, struct vmi_receive *receive);

#endif
