/* A device moves frames to a peer over a rail, in order. It knows nothing of matching or MPI.
 *
 * Calls on one device never overlap, though the link thread makes some of them. The exception is
 * shared memory, whose send may overlap any call but another send on the same rail. */
#ifndef VMI_NETMOD_DEVICE_H
#define VMI_NETMOD_DEVICE_H

#include "netmod/device/frame.h"
#include "util/counters.h"
#include "util/roster.h"

struct vmi_device {
    const struct vmi_device_ops *ops;
};

/* A device's own type starts with this. */
struct vmi_rail {
    const struct vmi_device_ops *ops;
    size_t body_limit;   /* at least 4 KiB */
    size_t borrows_from; /* the smallest message that gains from VMI_SEND_LENT; 0: none does */
    size_t exposes_from; /* a smaller chunk arrives sooner in frames */
    size_t blocking_exposes_from; /* the same, where the sender waits; it may be larger */
    /* Not 0 on a local rail, where a put or a get is a copy by the caller's processor. The receiver
     * copies one such piece of a stream out while the next goes in. */
    size_t local_piece;
    void *receiver; /* set by the owner; handed to deliver and place */
};

/* What a device calls, from its poll. deliver and place may send, but never poll. */
struct vmi_device_owner {
    void *context;
    /* A peer has sent on a rail that we have not opened: the owner calls connect. */
    void (*meet)(void *context, uint32_t peer);
    /* body is 8-byte aligned unless placed, and lasts for the call. */
    void (*deliver)(void *receiver, struct vmi_head head, const void *body, size_t size);
    /* Optional to call, for the next frame to be delivered: where its body belongs, or NULL. */
    void *(*place)(void *receiver, struct vmi_head head, size_t size);
    /* The rail to peer is lost for good. From any call on the device, which must then refuse or
     * drop frames for it. The owner gives the launcher time to name a dead peer, then ends the
     * job. */
    void (*failed)(void *context, uint32_t peer, const struct vmi_error *why);
};

struct vmi_device_setup {
    const struct vmi_config *config;
    const struct vmi_link_config *link; /* of the class that the device serves */
    const struct vmi_device_config *device;
    const struct vmi_roster *roster;
    struct vmi_counters *counters;
    struct vmi_device_owner owner;
};

struct vmi_device_ops {
    enum vmi_device_kind kind;
    /* Writes to card what a peer needs to connect. */
    vmi_status (*open)(const struct vmi_device_setup *setup, struct vmi_writer *card,
                       struct vmi_device **device, struct vmi_error *error);
    /* Also closes its rails. */
    void (*close)(struct vmi_device *device);
    /* NULL where the device has offer and join. */
    vmi_status (*connect)(struct vmi_device *device, uint32_t peer, struct vmi_reader *card,
                          struct vmi_rail **rail, struct vmi_error *error);

    /* For a device whose rails need a word from the other end. Both ends call offer, swap what it
     * wrote over their TCP connection, and call join. Neither sends until both have joined, and the
     * rail has its receiver before the next poll. If either end fails, both drop the rail. */
    vmi_status (*offer)(struct vmi_device *device, uint32_t peer, struct vmi_writer *offer,
                        struct vmi_rail **rail, struct vmi_error *error);
    vmi_status (*join)(struct vmi_rail *rail, struct vmi_reader *offer, struct vmi_error *error);
    /* After both have joined: whether the peer answers on the rail. VMI_PENDING: ask again; it has
     * waited a millisecond or so, and gives up after some seconds. May be NULL. */
    vmi_status (*probe)(struct vmi_rail *rail, struct vmi_error *error);
    void (*drop)(struct vmi_rail *rail);

    /* Never blocks. After VMI_SENT_NOTHING, room on the rail wakes an armed device. */
    enum vmi_sent (*send)(struct vmi_rail *rail, struct vmi_head head, const void *body,
                          size_t size, unsigned flags);
    /* Returns how many things happened. */
    unsigned (*poll)(struct vmi_device *device);

    /* Pushes taken frames along, and delivers none. True while some still wait in this process.
     * The link thread calls it about every millisecond after a send, until false. May be NULL. */
    bool (*advance)(struct vmi_device *device);

    /* From arm until disarm, anything for poll to do makes the returned descriptor readable.
     * The caller polls once more in between, before it sleeps. */
    int (*arm)(struct vmi_device *device);
    void (*disarm)(struct vmi_device *device);
    /* Wakes the peer if it is armed, for news that reached it some other way. May be NULL. */
    void (*nudge)(struct vmi_rail *rail);

    /* The rest are NULL where a device cannot reach a peer's memory. After any failure of theirs
     * the protocol streams the chunk in frames. */
    vmi_status (*expose)(struct vmi_rail *rail, void *memory, size_t size, bool writable,
                         struct vmi_region *region);
    void (*withdraw)(struct vmi_rail *rail, struct vmi_region *region);
    /* VMI_OK: done. VMI_PENDING: chunk->done follows. VMI_BUSY: try again after a poll.
     * VMI_REFUSED: the peer has recalled the region. */
    vmi_status (*put)(struct vmi_rail *rail, struct vmi_chunk *chunk);
    /* On a local rail, these two let both ranks share the work. get finishes before it returns.
     * recall is true if the peer's put has not begun, and never will. */
    vmi_status (*get)(struct vmi_rail *rail, struct vmi_chunk *chunk);
    bool (*recall)(struct vmi_rail *rail, struct vmi_region *region);
    /* Puts, or gets, up to VMI_CHUNKS_TOGETHER at the price of one call. Returns how many of the
     * first are done; the others are still to be tried alone. */
    size_t (*copy_together)(struct vmi_rail *rail, const struct vmi_chunk *chunks, size_t count,
                            bool puts);
};

extern const struct vmi_device_ops vmi_shm_ops;
enum vmi_sent vmi_shm_send(struct vmi_rail *rail, struct vmi_head head, const void *body,
                           size_t size, unsigned flags);

/* In place of polls: watches for the rail's next frame for a moment. False unless that is a tiny
 * one, and nothing else has come first. It stays in place, for a poll or for vmi_shm_discard. */
bool vmi_shm_watch(struct vmi_rail *rail, struct vmi_frame *frame);
void vmi_shm_discard(struct vmi_rail *rail);

/* Where a test or a preloaded library defines this, it may replace the ops of each new device. */
void vmi_wrap_device(struct vmi_device *device, const struct vmi_device_setup *setup)
    __attribute__((weak, visibility("default")));

#endif
