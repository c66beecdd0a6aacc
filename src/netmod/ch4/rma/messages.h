/* Our own active messages for one-sided operations on contiguous bytes of a target. They keep their
 * order with MPICH's. The first five are orders, from an origin.
 *
 *   handler      header   data                     answered with
 *   PUT          order    the bytes, unless apart  nothing
 *   GET          order                             the bytes; if apart, those alone
 *   ACCUMULATE   order    the operands             nothing
 *   FETCH        order    the same, unless no-op   the old elements
 *   SWAP         order    new, then compared       the old element
 *   ANSWER       an id    as above
 *   WRITES_DONE  a tally                           its key is vmi_ch4_tally_key
 *   LOCK_QUEUED  a lock's                          the grant follows later; see lock_all.h
 *
 * Data that goes apart is a message of its own, whose tag is the order's id. */
#ifndef VMI_NETMOD_CH4_RMA_MESSAGES_H
#define VMI_NETMOD_CH4_RMA_MESSAGES_H

#include "netmod/ch4/dynamic/guests.h"

enum vmi_ch4_handler {
    VMI_CH4_PUT = MPIDI_AM_HANDLERS_MAX,
    VMI_CH4_GET,
    VMI_CH4_ACCUMULATE,
    VMI_CH4_FETCH,
    VMI_CH4_SWAP,
    VMI_CH4_ANSWER,
    VMI_CH4_WRITES_DONE,
    VMI_CH4_LOCK_QUEUED,
};

/* What the origin wants to hear. Only a write may do without an answer of its own. */
enum vmi_ch4_wish { VMI_CH4_WANTS_ANSWER, VMI_CH4_WANTS_TALLY, VMI_CH4_WANTS_NOTHING };

struct vmi_ch4_order {
    uint32_t window, origin;
    int64_t displacement; /* in the target's units */
    int64_t offset;       /* in bytes, from there */
    uint64_t size;
    uint32_t id; /* for the answer */
    int32_t op, element;
    uint16_t wish, way; /* the second is an enum vmi_active_way, for a put or get */
};

/* A longer update is cut into pieces, so that the target computes while the next one arrives. */
enum { VMI_CH4_UPDATE_LIMIT = 128 * 1024 };

static inline bool vmi_ch4_is_order(unsigned handler)
{
    return handler >= VMI_CH4_PUT && handler <= VMI_CH4_SWAP;
}

static inline bool vmi_ch4_only_writes(unsigned handler)
{
    return handler == VMI_CH4_PUT || handler == VMI_CH4_ACCUMULATE;
}

static inline uint64_t vmi_ch4_tally_key(uint32_t window, int target)
{
    return (uint64_t) target << 32 | window;
}

/* A handler runs inside someone else's call, so its failure has nobody to return to. */
static inline void vmi_ch4_must_succeed(int error)
{
    if (VMI_UNLIKELY(error != MPI_SUCCESS))
        MPID_Abort(MPIR_Process.comm_world, error, 1,
                   "a one-sided or partitioned operation failed");
}

static inline void vmi_ch4_check_link(vmi_status status)
{
    if (VMI_UNLIKELY(status != VMI_OK && status != VMI_PENDING))
        vmi_ch4_must_succeed(vmi_ch4_guest_error());
}

/* Each unfinished operation holds 1 KiB or so. */
static inline void vmi_ch4_await_earlier_operations(const MPIR_cc_t *unfinished)
{
    enum { UNFINISHED_LIMIT = 16384 };
    for (MPIDI_VMI_wait_t wait = {{0}}; MPIR_cc_get(*unfinished) > UNFINISHED_LIMIT;)
        vmi_ch4_must_succeed(vmi_ch4_wait_step(&wait));
}

#endif
