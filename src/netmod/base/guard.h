/* The lock between the rank and its link thread. The rank's side nests, since its handlers send.
 * A rank that polls in a loop would always win a plain mutex back, so a link thread that waits
 * holds a turnstile, at which the rank stops. */
#ifndef VMI_NETMOD_BASE_GUARD_H
#define VMI_NETMOD_BASE_GUARD_H

#include "util/base.h"

#include <pthread.h>
#include <stdatomic.h>
#include <stdbool.h>

struct vmi_guard {
    pthread_mutex_t lock, turnstile;
    atomic_bool wanted;
    unsigned depth; /* the rank's alone */
};

#define VMI_GUARD_INITIALIZER                                                                      \
    ((struct vmi_guard){.lock = PTHREAD_MUTEX_INITIALIZER, .turnstile = PTHREAD_MUTEX_INITIALIZER})

static inline void vmi_guard_enter(struct vmi_guard *guard)
{
    if (guard->depth++ > 0)
        return;
    if (VMI_UNLIKELY(atomic_load_explicit(&guard->wanted, memory_order_relaxed))) {
        pthread_mutex_lock(&guard->turnstile);
        pthread_mutex_unlock(&guard->turnstile);
    }
    pthread_mutex_lock(&guard->lock);
}

static inline void vmi_guard_leave(struct vmi_guard *guard)
{
    if (--guard->depth == 0)
        pthread_mutex_unlock(&guard->lock);
}

/* These two are the link thread's. */
static inline void vmi_guard_seize(struct vmi_guard *guard)
{
    pthread_mutex_lock(&guard->turnstile);
    atomic_store_explicit(&guard->wanted, true, memory_order_relaxed);
    pthread_mutex_lock(&guard->lock);
    atomic_store_explicit(&guard->wanted, false, memory_order_relaxed);
    pthread_mutex_unlock(&guard->turnstile);
}

static inline void vmi_guard_release(struct vmi_guard *guard)
{
    pthread_mutex_unlock(&guard->lock);
}

#endif
