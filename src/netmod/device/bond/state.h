/* What the files of the bond share. */
#ifndef VMI_NETMOD_DEVICE_BOND_STATE_H
#define VMI_NETMOD_DEVICE_BOND_STATE_H

#include "netmod/device/bond/bond.h"

#include "util/replay.h"

/* Little-endian, ahead of every body. A frame with nothing else is a notice. */
struct vmi_bond_prefix {
    uint32_t number;    /* of this frame, unless it is a notice */
    uint32_t delivered; /* how many of the receiver's frames the sender has delivered */
    uint16_t puts_sent; /* on this rail */
    uint16_t puts_seen; /* the last puts_sent that came the other way on it */
    uint8_t dead;       /* a bit for each rail that the sender has given up */
    uint8_t is_notice;
    uint8_t unused[2];
};

struct vmi_rail {
    struct vmi_bond_endpoint *bonded;
    struct vmi_endpoint *endpoint; /* NULL if it was never made */
    uint16_t puts_sent, puts_seen;
    bool owes_notice, answered; /* the latter, a probe */
    struct vmi_list unconfirmed_puts;
};

struct vmi_bond_endpoint {
    struct vmi_endpoint endpoint;
    struct vmi_bond *bond;
    uint32_t peer;
    unsigned dead;
    struct vmi_rail rails[VMI_RAIL_LIMIT];

    struct vmi_replay replay; /* unsent: what the current rail has not taken */
    size_t replay_bytes;
    uint32_t delivered;
    size_t unacknowledged_weight; /* of what we have delivered and not said so */

    struct vmi_list owing; /* in the bond's list while it has anything to send */
    struct vmi_bond_endpoint *next;
};

struct vmi_bond_member {
    struct vmi_bond *bond;
    struct vmi_device *device; /* NULL if it did not open */
    bool in_wake_set;
};

struct vmi_bond {
    struct vmi_device device;

    const struct vmi_roster *roster;
    struct vmi_bond_member members[VMI_RAIL_LIMIT];
    int wake; /* an epoll set of the members' descriptors */
    struct vmi_list owing_endpoints, finished_puts;
    struct vmi_bond_endpoint *all_endpoints; /* the latest first */
};

enum { VMI_ALL_RAILS = (1 << VMI_RAIL_LIMIT) - 1 };

static inline struct vmi_bond_endpoint *vmi_bond_endpoint_of(struct vmi_endpoint *endpoint)
{
    return VMI_CONTAINER_OF(endpoint, struct vmi_bond_endpoint, endpoint);
}

static inline bool vmi_rail_is_alive(const struct vmi_rail *rail)
{
    return !(rail->bonded->dead & 1U << (rail - rail->bonded->rails));
}

static inline void vmi_bond_owe_notice(struct vmi_rail *rail)
{
    struct vmi_bond_endpoint *endpoint = rail->bonded;
    rail->owes_notice = true;
    if (vmi_list_is_empty(&endpoint->owing))
        vmi_list_append(&endpoint->bond->owing_endpoints, &endpoint->owing);
}

/* frames.c */
enum vmi_sent vmi_bond_send(struct vmi_endpoint *generic, struct vmi_head head, const void *body,
                            size_t size, unsigned flags);
void vmi_bond_deliver(void *receiver, struct vmi_head head, const void *body, size_t size);
/* Sends the replays and notices that are owed, as far as there is room. */
unsigned vmi_bond_settle(struct vmi_bond *bond);
/* Stops these rails, and starts over on another with what the peer may have missed. */
void vmi_bond_give_up(struct vmi_bond_endpoint *endpoint, unsigned rails);
void vmi_bond_discard_replay(struct vmi_bond_endpoint *endpoint);

/* chunks.c */
vmi_status vmi_bond_expose(struct vmi_endpoint *generic, void *memory, size_t size, bool writable,
                           struct vmi_region *region);
void vmi_bond_withdraw(struct vmi_endpoint *endpoint, struct vmi_region *region);
vmi_status vmi_bond_put(struct vmi_endpoint *endpoint, struct vmi_chunk *chunk);
/* Finishes the puts up to number `seen`; on a dead rail, fails them all. */
void vmi_bond_confirm_puts(struct vmi_rail *rail, uint16_t seen);
unsigned vmi_bond_finish_puts(struct vmi_bond *bond, bool call_done);

#endif
