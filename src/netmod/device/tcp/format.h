/* The bytes on a connection, once its handshake is over. All numbers are little-endian.
 *
 * A plain endpoint carries frames: a header, the body, and zeros up to a multiple of 8 bytes.
 * A session's streams carry the segments of net/session.h, which hold whole frames. */
#ifndef VMI_NETMOD_DEVICE_TCP_FORMAT_H
#define VMI_NETMOD_DEVICE_TCP_FORMAT_H

#include "netmod/device/frame.h"
#include "util/base.h"

#include <endian.h>
#include <string.h>

enum vmi_tcp_kind { VMI_TCP_DATA, VMI_TCP_GOODBYE };

struct vmi_tcp_frame_header {
    uint32_t size, kind;
    struct vmi_head head;
};

/* A plain frame holds the longest eager message, since a second write would add a third to its
 * time. */
enum { VMI_TCP_PLAIN_BODY_LIMIT = 512 * 1024, VMI_TCP_SESSION_BODY_LIMIT = 64 * 1024 };

static inline size_t vmi_tcp_frame_size(size_t body_size)
{
    return sizeof(struct vmi_tcp_frame_header) + VMI_ROUND_UP(body_size, 8);
}

static inline struct vmi_tcp_frame_header vmi_tcp_frame_header(enum vmi_tcp_kind kind,
                                                               struct vmi_head head, size_t size)
{
    return (struct vmi_tcp_frame_header){
        htole32((uint32_t) size), htole32(kind), {htole64(head.first), htole64(head.second)}};
}

static inline struct vmi_tcp_frame_header vmi_tcp_frame_header_at(const uint8_t *bytes)
{
    struct vmi_tcp_frame_header wire;
    memcpy(&wire, bytes, sizeof wire);
    return (struct vmi_tcp_frame_header){le32toh(wire.size),
                                         le32toh(wire.kind),
                                         {le64toh(wire.head.first), le64toh(wire.head.second)}};
}

/* Writes vmi_tcp_frame_size(size) bytes. */
static inline void vmi_tcp_frame_write(uint8_t *to, struct vmi_head head, const void *body,
                                       size_t size)
{
    const struct vmi_tcp_frame_header header = vmi_tcp_frame_header(VMI_TCP_DATA, head, size);
    memset(to + vmi_tcp_frame_size(size) - 8, 0, 8);
    memcpy(to, &header, sizeof header);
    if (size > 0)
        memcpy(to + sizeof header, body, size);
}

#endif
