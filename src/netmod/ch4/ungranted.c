#include "netmod/ch4/ungranted.h"

struct vmi_list vmi_ch4_ungranted_locks = {&vmi_ch4_ungranted_locks, &vmi_ch4_ungranted_locks};

static bool awaits_a_lock(const struct vmi_ch4_far_lock *except)
{
    vmi_list_for_each (node, &vmi_ch4_ungranted_locks) {
        const struct vmi_ch4_far_lock *lock = VMI_CONTAINER_OF(node, struct vmi_ch4_far_lock, node);
        /* Threads that take turns in MPI may hand an epoch on. */
        if (lock != except &&
            (!MPIR_ThreadInfo.isThreaded || pthread_equal(lock->thread, pthread_self())))
            return true;
    }
    return false;
}

VMI_NOINLINE int vmi_ch4_await_locks_but(const struct vmi_ch4_far_lock *except)
{
    int error = MPI_SUCCESS;
    for (MPIDI_VMI_wait_t wait = {{0}}; awaits_a_lock(except) && !error;)
        error = vmi_ch4_wait_step(&wait);
    return error;
}
