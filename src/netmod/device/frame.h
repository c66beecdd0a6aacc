/* A frame is the unit that devices and links move: a fixed head, which only the protocols read,
 * and a body of bounded size. */
#ifndef VMI_NETMOD_DEVICE_FRAME_H
#define VMI_NETMOD_DEVICE_FRAME_H

#include "util/status.h"

#include <stddef.h>
#include <stdint.h>

/* Two words, so that it travels in registers. Little-endian on a wire. */
struct vmi_head {
    uint64_t first, second;
};

enum vmi_send_flags {
    /* May be written into the receiver's polled slots, if a credit is free. */
    VMI_SEND_SHORT = 1 << 0,
    /* The caller does not wait, and more may follow, so the frame may be gathered with them. It
     * still leaves within a millisecond or so, whatever the application does. */
    VMI_SEND_GATHER = 1 << 1,
    /* For links only: never refuse; keep a copy, and send it when there is room. */
    VMI_SEND_KEEP = 1 << 2,
    /* The body stays unchanged until the peer has delivered the frame, so it need not be copied. */
    VMI_SEND_ZERO_COPY = 1 << 3,
    /* The caller's next act is to send another frame on this endpoint, so this one may wait for
     * it. */
    VMI_SEND_JOINED = 1 << 4,
    /* It need keep its order only among the frames that have this flag. */
    VMI_SEND_BULK = 1 << 5,
    /* The body stays unchanged for as long as the endpoint has borrowed any. That ends when the
     * kernel has taken them, without a word from the peer. Once the endpoint has ended, what it
     * still reads is lost. */
    VMI_SEND_BORROW = 1 << 6,
};

/* Past this, part of a body with VMI_SEND_ZERO_COPY may be copied after all. */
enum { VMI_LARGEST_ZERO_COPY_BODY = 256 * 1024 };

/* In both successes the body may be reused at once, unless it is zero-copy or borrowed. */
enum vmi_sent { VMI_SENT_SHORT, VMI_SENT_EAGER, VMI_SENT_NOTHING };

/* A frame where it has arrived. */
struct vmi_frame {
    struct vmi_head head;
    const void *body;
    size_t size;
};

enum { VMI_REGION_KEY_LIMIT = 496 };

/* Memory that one peer may reach. The key travels to that peer in a frame. */
struct vmi_region {
    void *handle; /* the device's */
    uint32_t key_size;
    uint8_t key[VMI_REGION_KEY_LIMIT];
};

/* A copy between our memory and the start of a peer's region, plus offset. */
struct vmi_chunk {
    void *local;
    size_t size, offset;
    const uint8_t *key; /* lasts as long as the chunk */
    uint32_t key_size;
    /* After VMI_PENDING, from a poll. VMI_OK: the bytes are in place, and a frame sent now arrives
     * after them. Otherwise the device touches the memory no more, and the protocol streams it. */
    void (*done)(struct vmi_chunk *chunk, vmi_status status);
};

enum { VMI_CHUNKS_TOGETHER = 8 };

/* What an endpoint can do, and from which size that pays. */
struct vmi_limits {
    size_t body_limit; /* at least 4 KiB */
    /* These two apply unless the user has set eagerlen. 0 stands for the usual, and for the
     * first. */
    size_t eagerlen, blocking_eagerlen;
    /* A larger eager message sends its envelope ahead, so that it can be read into place. 0: none
     */
    size_t envelope_ahead_from;
    /* The smallest messages that gain from VMI_SEND_ZERO_COPY and VMI_SEND_BORROW. 0: none does. */
    size_t zero_copy_from, borrows_from;
    size_t exposes_from; /* a smaller chunk arrives sooner in frames; 0: it cannot expose */
    size_t blocking_exposes_from; /* the same, where the sender waits; it may be larger */
    /* Not 0 inside a host, where a put or a get is a copy by the caller's processor. The receiver
     * copies one such piece of streamed data out while the next goes in. */
    size_t local_piece;
};

#endif
