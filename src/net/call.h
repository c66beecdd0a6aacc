/* A connection in the making, for any event loop. A call tries all of a listener's addresses, a few
 * milliseconds apart, and keeps the first that answers. It has its own time limits. */
#ifndef VMI_NET_CALL_H
#define VMI_NET_CALL_H

#include "net/address.h"

struct vmi_call;
struct vmi_relay_pass;

struct vmi_call_plan {
    struct vmi_ip_addresses addresses;
    uint64_t reach_nanoseconds;
    /* The rest is for a listener that is a relay; see net/relay_wire.h. Only one that knows the
     * pass counts as an answer. With an empty request the call ends there. */
    const struct vmi_relay_pass *pass;
    uint64_t proof_nanoseconds; /* optional: extends reach_nanoseconds once something accepts */
    struct vmi_reader request;
    uint64_t answer_nanoseconds;
};

/* Copies the plan. Fails only for lack of descriptors. */
vmi_status vmi_call_start(const struct vmi_call_plan *plan, struct vmi_call **call,
                          struct vmi_error *error);
/* Readable whenever vmi_call_step has something to do. It stays the same for the whole call. */
int vmi_call_descriptor(const struct vmi_call *call);
/* VMI_BUSY: not yet. VMI_OK: *descriptor is a connected socket, and the caller's. Anything else is
 * a failure, and the error lists what was tried. After any result but VMI_BUSY, free the call. */
vmi_status vmi_call_step(struct vmi_call *call, int *descriptor, struct vmi_error *error);
/* At any time. Takes NULL. */
void vmi_call_free(struct vmi_call *call);

#endif
