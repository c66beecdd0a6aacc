/* What the provider offers. fi_getinfo reports these, and the operations enforce them. */
#ifndef VMI_NETMOD_PROVIDER_LIMITS_H
#define VMI_NETMOD_PROVIDER_LIMITS_H

#include <rdma/fabric.h>

#define VMI_FI_NAME "vmi"

enum {
    VMI_FI_ADDRESS_SIZE = FI_NAME_MAX,
    VMI_FI_IOV_LIMIT = 4,
    VMI_FI_INJECT_LIMIT = 16 * 1024,
    /* Of an atomic's operands, and of a read that no later write can change. */
    VMI_FI_INDIVISIBLE_LIMIT = 16 * 1024,
    VMI_FI_TAG_BITS = 58,
    VMI_FI_CONTEXT_LIMIT = 16,
    VMI_FI_ERROR_TEXT_SIZE = 1024,
};

#define VMI_FI_MESSAGE_LIMIT (SIZE_MAX / 2)

#define VMI_FI_COMPLETION_LEVELS                                                                   \
    (FI_INJECT_COMPLETE | FI_TRANSMIT_COMPLETE | FI_DELIVERY_COMPLETE | FI_MATCH_COMPLETE)
/* Those that may be an endpoint's defaults. */
#define VMI_FI_TRANSMIT_FLAGS (FI_COMPLETION | FI_INJECT | VMI_FI_COMPLETION_LEVELS)
#define VMI_FI_RECEIVE_FLAGS (FI_COMPLETION | FI_MULTI_RECV)

#define VMI_FI_REMOTE_RIGHTS (FI_REMOTE_READ | FI_REMOTE_WRITE)

/* FI_MR_BASIC and FI_MR_SCALABLE, whose names libfabric 2 warns of. */
enum { VMI_FI_MR_BASIC = 1, VMI_FI_MR_SCALABLE = 2 };

#endif
