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

/* As vmi_active_taker. */
typedef struct vmi_active_sink *vmi_ch4_taker(unsigned handler, const void *header,
                                              const void *data, size_t size);

/* For each message that comes. take gets it now, or whole once it may pass. */
struct vmi_active_sink *vmi_ch4_visits_admit(vmi_ch4_taker *take, unsigned handler,
                                             struct vmi_reader header, const void *data,
                                             size_t size);

/* These two only take note, since they run inside the handlers. */
void vmi_ch4_visits_on_grant(struct vmi_ch4_far *far, int origin);
void vmi_ch4_visits_on_served(struct vmi_ch4_far *far, int origin);

/* After anything that may have granted a lock or ended an operation, outside the handlers. */
void vmi_ch4_visits_release(void);

#endif
