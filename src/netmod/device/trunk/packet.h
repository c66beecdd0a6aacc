/* A packet is what ranks hand to their daemon, and daemons to each other: a header in the place of
 * a frame's head, and perhaps a body.
 *
 *   kind     source      destination  amount  body
 *   FRAME    sender      receiver             the frame's head, then its body
 *   ASK      sender      receiver     bytes   none: the sender's host lacks that much credit
 *   CREDIT   receiver    a sender     bytes   none: that sender's host may send so much more
 *   RECALL   receiver    a sender             none: its host is to return what it has on loan
 *   RETURN   a sender    receiver     bytes   none: the answer
 *   PASSED               a site       bytes   none: so much for that site has left this daemon
 *   PROBE                                     none: asks the other end of a trunk for an ECHO
 *   ECHO                                      none
 *
 * The last three go one hop. The others go from host to host. */
#ifndef VMI_NETMOD_DEVICE_TRUNK_PACKET_H
#define VMI_NETMOD_DEVICE_TRUNK_PACKET_H

#include "netmod/device/frame.h"

#include <stdbool.h>

enum vmi_packet_kind {
    VMI_PACKET_FRAME,
    VMI_PACKET_ASK,
    VMI_PACKET_CREDIT,
    VMI_PACKET_RECALL,
    VMI_PACKET_RETURN,
    VMI_PACKET_PASSED,
    VMI_PACKET_PROBE,
    VMI_PACKET_ECHO,
    VMI_PACKET_KINDS
};

enum vmi_packet_flags {
    VMI_PACKET_BULK = 1 << 0,       /* sent with VMI_SEND_BULK */
    VMI_PACKET_RELAYED = 1 << 1,    /* it has come through the gateways */
    VMI_PACKET_COMPRESSED = 1 << 2, /* on a trunk */
    VMI_PACKET_THROTTLED = 1 << 3,  /* a CREDIT from a receiver that is over its budget */
    VMI_PACKET_IN_TRAIN = 1 << 4,   /* on a trunk: only the path parts it from the last */
};

enum {
    /* With all headers, it fills four TLS records. */
    VMI_PACKET_BODY_LIMIT = 64 * 1024 - 64,
    VMI_PACKET_SMALL = 8 * 1024 + sizeof(struct vmi_head),
    VMI_PACKET_OVERHEAD = 80, /* of one that waits in a daemon */
};

struct vmi_packet_header {
    uint32_t source, destination, amount;
    uint16_t generation; /* of a FRAME: how often its sender has started MPI */
    uint8_t kind, flags;
};

struct vmi_packet {
    struct vmi_packet_header header;
    const void *body;
    size_t size;
};

static inline struct vmi_head vmi_packet_head(struct vmi_packet_header header)
{
    return (struct vmi_head){header.source | (uint64_t) header.destination << 32,
                             header.amount | (uint64_t) header.generation << 32 |
                                 (uint64_t) header.kind << 48 | (uint64_t) header.flags << 56};
}

static inline struct vmi_packet_header vmi_packet_header_of(struct vmi_head head)
{
    return (struct vmi_packet_header){(uint32_t) head.first,         (uint32_t) (head.first >> 32),
                                      (uint32_t) head.second,        (uint16_t) (head.second >> 32),
                                      (uint8_t) (head.second >> 48), (uint8_t) (head.second >> 56)};
}

/* What credits and windows count. */
static inline uint32_t vmi_packet_cost(size_t size)
{
    return (uint32_t) size + VMI_PACKET_OVERHEAD;
}

static inline bool vmi_packet_is_small(uint8_t flags, size_t size)
{
    return size <= VMI_PACKET_SMALL && !(flags & VMI_PACKET_BULK);
}

/* Small packets may exceed a window, so that they need not wait for large ones to leave it. */
static inline uint32_t vmi_packet_window(uint32_t window, bool is_small)
{
    return is_small ? window + window / 4 : window;
}

#endif
