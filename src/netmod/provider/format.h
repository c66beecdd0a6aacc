/* How libfabric's operations travel on the core.
 *
 * A message's 64 match bits are, from the top: whether it is untagged, whether a tagged one has
 * completion data, the receive context (4), and the tag (58). An untagged one says in its lowest
 * bit whether it has such data, where the core can ignore it and still match by hashing.
 *
 * RMA and atomics are active messages. The target answers each, in order.
 *
 *   handler   header    data
 *   WRITE     request   the bytes
 *   READ      request
 *   ATOMIC    request   the operands
 *   FETCH     request   the operands, unless it only reads
 *   COMPARE   request   the operands, then what to compare with
 *   ANSWER              what was read or fetched, unless refused; then 0 or an error, in 32 bits
 */
#ifndef VMI_NETMOD_PROVIDER_FORMAT_H
#define VMI_NETMOD_PROVIDER_FORMAT_H

#include "netmod/provider/limits.h"

#include <rdma/fi_rma.h>

#define VMI_FI_UNTAGGED (UINT64_C(1) << 63)
#define VMI_FI_TAGGED_HAS_DATA (UINT64_C(1) << 62)
#define VMI_FI_UNTAGGED_HAS_DATA UINT64_C(1)
#define VMI_FI_TAG_MASK ((UINT64_C(1) << VMI_FI_TAG_BITS) - 1)

static inline uint64_t vmi_fi_context_bits(unsigned index)
{
    return (uint64_t) index << VMI_FI_TAG_BITS;
}

enum vmi_fi_handler {
    VMI_FI_WRITE,
    VMI_FI_READ,
    VMI_FI_ATOMIC,
    VMI_FI_FETCH,
    VMI_FI_COMPARE,
    VMI_FI_ANSWER,
    VMI_FI_WITH_DATA = 1 << 8, /* beside one of those: the request has completion data */
};

/* Only the ranges in use are sent. */
struct vmi_fi_request {
    uint32_t data;
    uint8_t receiver; /* the index of a context */
    uint8_t datatype, op, long_double_digits;
    struct fi_rma_iov ranges[VMI_FI_IOV_LIMIT];
};

#endif
