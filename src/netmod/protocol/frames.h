/* The protocols' frames. A head is: kind (8 bits), unused (8), extra (16), id (32), value (64).
 * An envelope's data is the id, and its bits are the value.
 *
 *   kind         id        value     body
 *   MESSAGE      envelope            a whole eager message
 *   BEGIN        envelope            struct vmi_begin_body; its send is 0 unless synchronous,
 *                                    or confirmed, for which `extra` is 1
 *   MORE                   offset    the next bytes of that message, or of an offered one
 *   OFFER        envelope            struct vmi_offer_body, then a key if it may be read
 *   PUBLISH      send      offset    struct vmi_publish_body, then a key if it may be written;
 *                                    `extra` is 1 if the offer had to wait
 *   DATA         transfer  offset    bytes of a published chunk
 *   WRITTEN      transfer  offset    none: that chunk was put
 *   RELEASE      send                none: matched, if the data came unasked; or else read
 *   CANCEL       send
 *   CANCELLED    send
 *   THROTTLE               1 or 0    none: use rendezvous, or stop doing so
 *   ACTIVE       handler   size      `extra` bytes of header, padded to 8; the data if it fits
 *   ACTIVE_MORE            offset    the next bytes of that data
 *   CLOSE        releases  heard of  none: see closing.c
 *   STAY
 */
#ifndef VMI_NETMOD_PROTOCOL_FRAMES_H
#define VMI_NETMOD_PROTOCOL_FRAMES_H

#include "netmod/protocol/protocol.h"

/* Bodies go out as they lie in memory, and so do the application's own data. */
_Static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "frames are little-endian");

enum vmi_frame_kind {
    VMI_FRAME_MESSAGE,
    VMI_FRAME_BEGIN,
    VMI_FRAME_MORE,
    VMI_FRAME_OFFER,
    VMI_FRAME_PUBLISH,
    VMI_FRAME_DATA,
    VMI_FRAME_WRITTEN,
    VMI_FRAME_RELEASE,
    VMI_FRAME_CANCEL,
    VMI_FRAME_CANCELLED,
    VMI_FRAME_THROTTLE,
    VMI_FRAME_ACTIVE,
    VMI_FRAME_ACTIVE_MORE,
    VMI_FRAME_CLOSE,
    VMI_FRAME_STAY,
    VMI_FRAME_KINDS
};

struct vmi_begin_body {
    uint64_t size, send;
};

struct vmi_offer_body {
    uint64_t size;
    uint32_t send, chunk_size, pipeline;
    uint8_t is_direct, awaits_release;
    uint8_t data_follows; /* as MORE, which a receiver that is not ready drops */
    uint8_t is_held_back; /* it would have been eager, so it may be fetched before its receive */
};

struct vmi_publish_body {
    uint64_t accepted; /* of the whole message */
    uint32_t transfer, size;
};

static inline struct vmi_head vmi_head_of(enum vmi_frame_kind kind, uint32_t id, uint64_t value)
{
    return (struct vmi_head){(uint64_t) id << 32 | kind, value};
}

static inline struct vmi_head vmi_head_of_envelope(enum vmi_frame_kind kind,
                                                   struct vmi_envelope envelope)
{
    return vmi_head_of(kind, envelope.data, envelope.bits);
}

static inline struct vmi_head vmi_head_with_extra(struct vmi_head head, uint16_t extra)
{
    return (struct vmi_head){head.first | (uint64_t) extra << 16, head.second};
}

static inline unsigned vmi_head_kind(struct vmi_head head)
{
    return (uint8_t) head.first;
}

static inline uint16_t vmi_head_extra(struct vmi_head head)
{
    return (uint16_t) (head.first >> 16);
}

static inline uint32_t vmi_head_id(struct vmi_head head)
{
    return (uint32_t) (head.first >> 32);
}

static inline uint64_t vmi_head_value(struct vmi_head head)
{
    return head.second;
}

#endif
