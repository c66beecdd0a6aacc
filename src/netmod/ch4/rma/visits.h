/* The target's side of a lock from another site. The origin sends its lock, its operations and its
 * unlock without waiting, so the target holds back what comes early.
 *
 *   message    is held
 *   operation  until the lock is granted
 *   unlock     until then, and until the operations have stopped using the window
 *
 * An origin's messages keep their order. */
#ifndef VMI_NETMOD_CH4_RMA_VISITS_H
#define VMI_NETMOD_CH4_RMA_VISITS_H

#include "netmod/ch4/rma/far.h"

struct vmi_ch4_held {
    struct vmi_list node;
    struct vmi_ch4_visit *visit;
    struct vmi_active_sink sink; /* its bytes are the data */
    bool is_whole;
    unsigned handler;
    size_t size; /* of the data */
    _Alignas(max_align_t) uint8_t header[];
};

/* For each message that comes, with size bytes of data. NULL if MPICH may have it now. Otherwise
 * the caller writes the data to the result's sink, and then says that it is whole. */
struct vmi_ch4_held *vmi_ch4_visits_hold(unsigned handler, const void *header, size_t size);
void vmi_ch4_held_is_whole(struct vmi_ch4_held *held);

/* These two only take note, since they run inside MPICH's handlers. */
void vmi_ch4_visits_on_grant(struct vmi_ch4_far *far, int origin);
void vmi_ch4_visits_on_served(struct vmi_ch4_far *far, int origin);

/* The next held message that MPICH may have, or NULL. Release with free. */
struct vmi_ch4_held *vmi_ch4_visits_release(void);

#endif
