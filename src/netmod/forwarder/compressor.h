/* Compresses the bodies of packets without loss, through Blosc, while that pays.
 *
 * It may spend twice the time for which its trunk has waited for room, and a sixteenth of the rest.
 * So on a link that is faster than it is, most packets leave as they are. */
#ifndef VMI_NETMOD_FORWARDER_COMPRESSOR_H
#define VMI_NETMOD_FORWARDER_COMPRESSOR_H

#include "netmod/device/trunk/packet.h"

/* A smaller body gains less than its packet's headers cost. */
enum { VMI_SMALLEST_COMPRESSED = 2048 };

/* Starts as all zeros. */
struct vmi_compressor {
    int64_t spare_time;
    uint64_t updated_at;
    bool trunk_is_full;
    unsigned pause, packets_to_skip; /* after data that did not shrink */
};

/* Whenever the trunk takes or refuses a packet. */
void vmi_compressor_observe(struct vmi_compressor *compressor, bool trunk_is_full, uint64_t now);
/* In place. False if it has left the body as it was. */
bool vmi_compressor_shrink(struct vmi_compressor *compressor, uint8_t *body, uint32_t *size);
/* Returns the size, or 0 if the bytes are damaged or would exceed the limit. */
size_t vmi_decompress(const void *bytes, size_t size, uint8_t body[VMI_PACKET_BODY_LIMIT]);

#endif
