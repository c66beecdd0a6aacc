/* What a message is matched by, and what a receive asks for. */
#ifndef VMI_NETMOD_PROTOCOL_ENVELOPE_H
#define VMI_NETMOD_PROTOCOL_ENVELOPE_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

struct vmi_envelope {
    uint64_t bits;
    uint32_t data; /* reaches the receiver, and takes no part in matching */
};

#define VMI_ANY_PEER UINT32_MAX
/* A receive that ignores just these bits, or none, is matched by hashing. */
#define VMI_LOW_BITS UINT64_C(0xffffffff)

struct vmi_match {
    uint64_t bits, ignore;
    uint32_t source; /* a peer's id, or VMI_ANY_PEER */
    uint32_t data;   /* stands in for the envelope's, if the receive fails before a message comes */
};

/* What is known of a message before its content. */
struct vmi_arrival {
    uint64_t bits;
    uint32_t data, source;
    size_t size;
};

static inline bool vmi_match_accepts(const struct vmi_match *wanted,
                                     const struct vmi_arrival *arrival)
{
    return ((wanted->bits ^ arrival->bits) & ~wanted->ignore) == 0 &&
           (wanted->source == arrival->source || wanted->source == VMI_ANY_PEER);
}

#endif
