/* MPI_Win_lock_all on a window whose locks are not in shared memory. It asks all ranks at once, and
 * so takes one round trip if no writer is in the way. A target that has a writer says so. While the
 * origin waits for it, it holds no lock of a higher rank, which that writer may want next. */
#ifndef VMI_NETMOD_CH4_RMA_LOCK_ALL_H
#define VMI_NETMOD_CH4_RMA_LOCK_ALL_H

#include "netmod/ch4/rma/messages.h"

/* Returns once we hold every rank's shared lock. */
int vmi_ch4_lock_all_acquire(MPIR_Win *win);
/* For each message to the origin. True if it answers the above, and so is not for MPICH. */
bool vmi_ch4_lock_all_take_answer(unsigned handler, const void *header);
/* For each message to the target, after MPICH has had it. */
void vmi_ch4_lock_all_admit(unsigned handler, const void *header);

#endif
