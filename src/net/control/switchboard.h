/* The relay's side of net/relay_wire.h: the passes that it honours, and the check of a caller. */
#ifndef VMI_NET_CONTROL_SWITCHBOARD_H
#define VMI_NET_CONTROL_SWITCHBOARD_H

#include "net/relay_wire.h"

struct vmi_relay_account {
    struct vmi_relay_pass pass;
    void *context;
    /* A caller has proven the pass. The socket is the handler's, which owes it an answer. */
    void (*serve)(void *context, int descriptor, struct vmi_reader *request);
};

/* Starts as all zeros, and must be empty at its end. */
struct vmi_switchboard {
    void *accounts;
};

/* The account stays where it is until it is removed. False if its id is taken. */
bool vmi_switchboard_add(struct vmi_switchboard *switchboard, struct vmi_relay_account *account);
/* Does nothing unless this very account was added. */
void vmi_switchboard_remove(struct vmi_switchboard *switchboard,
                            const struct vmi_relay_account *account);
/* NULL if there is none. */
struct vmi_relay_account *vmi_switchboard_find(const struct vmi_switchboard *switchboard,
                                               uint64_t id);

/* One caller's progress. Starts as all zeros. */
struct vmi_relay_caller {
    bool challenged;
    uint64_t id;
    uint8_t nonce[VMI_RELAY_NONCE_SIZE];
    struct vmi_relay_inbox inbox;
};

/* Call when the socket is readable. VMI_OK: the request, which points into the caller, is proven.
 * VMI_BUSY: more is to come. Anything else: hang up. */
vmi_status vmi_switchboard_check(const struct vmi_switchboard *switchboard,
                                 struct vmi_relay_caller *caller, int descriptor,
                                 struct vmi_relay_account **account, struct vmi_reader *request);

#endif
