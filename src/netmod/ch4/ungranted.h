/* Locks at other sites that MPI_Win_lock has asked for and not waited for. In MPICH it does wait,
 * and programs count on that: they take locks in one order, or tell another rank that they have
 * one. So a thread waits for its lock before it does anything else that another rank could see. */
#ifndef VMI_NETMOD_CH4_UNGRANTED_H
#define VMI_NETMOD_CH4_UNGRANTED_H

#include "netmod/ch4/glue.h"
#include "util/list.h"

#include <pthread.h>

struct vmi_ch4_far_lock {
    struct vmi_list node; /* in vmi_ch4_ungranted_locks, until it is granted */
    pthread_t thread;
    size_t bytes_ahead; /* sent before the grant */
    bool is_granted;
};

extern struct vmi_list vmi_ch4_ungranted_locks __attribute__((visibility("hidden")));

static inline bool vmi_ch4_has_ungranted_locks(void)
{
    return VMI_UNLIKELY(!vmi_list_is_empty(&vmi_ch4_ungranted_locks));
}

/* Waits for all of this thread's but one, which may be NULL. */
int vmi_ch4_await_locks_but(const struct vmi_ch4_far_lock *except);

static inline int vmi_ch4_await_locks(void)
{
    return vmi_ch4_has_ungranted_locks() ? vmi_ch4_await_locks_but(NULL) : MPI_SUCCESS;
}

#endif
