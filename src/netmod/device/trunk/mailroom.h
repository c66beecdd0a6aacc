/* The memory that a daemon shares with its ranks, for their traffic with other sites. It has a
 * mailbox for each of them, and the host's credit with each rank of the job. */
#ifndef VMI_NETMOD_DEVICE_TRUNK_MAILROOM_H
#define VMI_NETMOD_DEVICE_TRUNK_MAILROOM_H

#include "netmod/device/shm/doorbell.h"
#include "netmod/device/shm/fifo.h"
#include "netmod/device/trunk/packet.h"
#include "util/job/roster.h"

enum {
    VMI_RESERVATION_LIMIT = (1024 + 4) * 1024, /* a message of 1 MiB, in packets */
    /* Of a credit, large frames leave up to this much to small ones. */
    VMI_CREDIT_HEADROOM = 64 * 1024,
    VMI_ASK_LIMIT = VMI_RESERVATION_LIMIT + VMI_CREDIT_HEADROOM,
};

/* What the ranks of this host together may still send to one rank of another site. */
struct vmi_credit {
    _Atomic uint64_t waiters; /* a bit for each rank's place on the host, modulo 64 */
    _Atomic uint32_t bytes;
    uint32_t share; /* what it starts with; more is a loan */
    atomic_bool is_asked_for, is_throttled;
};

struct vmi_mailbox {
    struct vmi_doorbell doorbell;
    uint16_t generation;
    atomic_bool is_attached, is_over_budget;
    atomic_bool awaits_outbox, awaits_window; /* the rank, for room */
    atomic_bool awaits_inbox;                 /* the daemon */
    /* For each site, what the rank has sent that is still on this host. */
    _Atomic uint32_t queued[];
};

struct vmi_mailroom_header {
    struct vmi_doorbell doorbell; /* the daemon's */
    _Atomic uint64_t resumes;     /* that no rank has counted yet */
    struct vmi_credit credits[];
};

/* Where things lie, as each process works it out. */
struct vmi_mailroom {
    struct vmi_mailroom_header *header;
    size_t size, first_mailbox, mailbox_size, fifos_at;
    uint32_t rank_count; /* on this host */
    uint32_t window;     /* the limit on each of a mailbox's `queued` */
};

/* All but the header. */
struct vmi_mailroom vmi_mailroom_plan(const struct vmi_roster *roster, uint32_t host);
/* place counts the host's ranks in order. */
struct vmi_mailbox *vmi_mailroom_mailbox(const struct vmi_mailroom *room, uint32_t place);
/* Both are named as the rank sees them. They go on where their last user stopped. */
struct vmi_fifo vmi_mailroom_outbox(const struct vmi_mailroom *room, uint32_t place);
struct vmi_fifo vmi_mailroom_inbox(const struct vmi_mailroom *room, uint32_t place);

/* For a writer. If there is no room, it raises the flag, which the reader then sees. */
bool vmi_mailroom_has_room(struct vmi_fifo *fifo, size_t size, atomic_bool *awaits_room);
/* Once there is room. The packet's body follows the prefix. */
void vmi_mailroom_write(struct vmi_fifo *fifo, const struct vmi_head *prefix,
                        const struct vmi_packet *packet);
/* For the reader. The body stays in place until vmi_fifo_publish_consumed. */
bool vmi_mailroom_read(struct vmi_fifo *fifo, struct vmi_packet *packet);
/* After making room: whether anybody waits for it. */
bool vmi_mailroom_lower_flag(atomic_bool *awaits_room);

#endif
