/* Wakes a sleeping rank of this host. The sleeper pays for the ordering, with membarrier, so a
 * sender needs no fence between its write and its look at the bell. */
#ifndef VMI_NETMOD_DEVICE_SHM_DOORBELL_H
#define VMI_NETMOD_DEVICE_SHM_DOORBELL_H

#include "util/base.h"
#include "util/status.h"

#include <stdatomic.h>
#include <stdbool.h>
#include <sys/socket.h>
#include <sys/un.h>

/* Lies in its owner's shared memory. */
struct vmi_doorbell {
    atomic_bool armed;
    bool has_membarrier;
    socklen_t address_size;
    struct sockaddr_un address;
};

/* The descriptor is readable once the bell has rung, and also serves to ring others. Where
 * all who ring it are fenced, the sleeper is spared the membarrier. */
vmi_status vmi_doorbell_open(struct vmi_doorbell *bell, bool is_fenced, int *descriptor,
                             struct vmi_error *error);
void vmi_doorbell_arm(struct vmi_doorbell *bell);
void vmi_doorbell_disarm(struct vmi_doorbell *bell, int descriptor);
void vmi_doorbell_sound(struct vmi_doorbell *bell, int descriptor);

/* After a write that the bell's owner polls for. fenced: one of the two lacks membarrier. */
static inline void vmi_doorbell_ring(struct vmi_doorbell *bell, int descriptor, bool fenced)
{
    /* Either fence pairs with vmi_doorbell_arm. */
    if (VMI_UNLIKELY(fenced))
        atomic_thread_fence(memory_order_seq_cst);
    atomic_signal_fence(memory_order_seq_cst);
    if (VMI_UNLIKELY(atomic_load_explicit(&bell->armed, memory_order_relaxed)))
        vmi_doorbell_sound(bell, descriptor);
}

#endif
