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
void vmi_budget_charge(struct vmi_vc *vc, size_t bytes);
void vmi_budget_refund(struct vmi_budget *budget, size_t bytes);
/* As vmi_fetch_if_stalled, up to the fetching. */
bool vmi_budget_grow_if_stalled(struct vmi_engine *engine, uint64_t now, uint64_t blocked_for);

#endif
