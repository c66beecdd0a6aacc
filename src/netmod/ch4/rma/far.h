/* What a window keeps about its ranks at other sites, so that fences and locks need not wait for
 * each answer from there. It watches active messages go and come. */
#ifndef VMI_NETMOD_CH4_RMA_FAR_H
#define VMI_NETMOD_CH4_RMA_FAR_H

#include "netmod/ch4/rma/messages.h"
#include "netmod/ch4/ungranted.h"

/* The counts run over the window's life, and wrap. */
struct vmi_ch4_far {
    uint32_t *issued;                /* operations, for each target */
    uint32_t served;                 /* operations of far origins that are over here */
    uint32_t unanswered_writes;      /* puts and accumulates, which bring nothing back */
    struct vmi_ch4_far_lock **locks; /* for each target, until it answers the unlock */
    struct vmi_ch4_visit **visits;   /* for each origin that has asked for our lock */
};

/* NULL unless the window spans sites. comm is the window's own. */
struct vmi_ch4_far *vmi_ch4_far_open(MPIR_Comm *comm);
void vmi_ch4_far_close(struct vmi_ch4_far *far);

static inline bool vmi_ch4_is_far(MPIR_Comm *comm, int rank)
{
    return vmi_ch4_peer(comm, rank)->distance == VMI_LINK_WAN;
}

/* NULL unless this is a window's own communicator, and the window spans sites. */
struct vmi_ch4_far *vmi_ch4_far_of(MPIR_Comm *comm);

/* What an operation's first message says. */
struct vmi_ch4_operation_header {
    uint64_t window_id;
    int origin;
    bool only_writes;
};
/* False for any other message. */
bool vmi_ch4_read_operation(unsigned handler, const void *header,
                            struct vmi_ch4_operation_header *operation);

/* Before an operation leaves for a far target, in so many bytes. It may wait for the lock. */
int vmi_ch4_far_issue(struct vmi_ch4_far *far, int target, bool only_writes, size_t size);
/* For each message that comes. True if it was about one of these locks, and is not for MPICH. */
bool vmi_ch4_far_take_answer(unsigned handler, const void *header);

int vmi_ch4_await_grant(struct vmi_ch4_far *far, int target);

/* Before anything is done to a target, near or far. far may be NULL. */
static inline int vmi_ch4_await_other_locks(const struct vmi_ch4_far *far, int target)
{
    return vmi_ch4_has_ungranted_locks() ? vmi_ch4_await_locks_but(far ? far->locks[target] : NULL)
                                         : MPI_SUCCESS;
}

#endif
