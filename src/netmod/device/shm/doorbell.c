#include "netmod/device/shm/doorbell.h"

#include <errno.h>
#include <linux/membarrier.h>
#include <sys/syscall.h>
#include <unistd.h>

vmi_status vmi_doorbell_open(struct vmi_doorbell *bell, bool is_fenced, int *descriptor,
                             struct vmi_error *error)
{
    /* Binding no name makes the kernel pick an abstract one, which leaves no file. */
    int opened = socket(AF_UNIX, SOCK_DGRAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    struct sockaddr *address = (struct sockaddr *) &bell->address;
    bell->address.sun_family = AF_UNIX;
    bell->address_size = sizeof bell->address;
    if (opened < 0 || bind(opened, address, sizeof(sa_family_t)) != 0 ||
        getsockname(opened, address, &bell->address_size) != 0) {
        vmi_error_set(error, "cannot open a socket to sleep on: %s", vmi_cause_of(errno).text);
        if (opened >= 0)
            close(opened);
        return VMI_FAILED;
    }
    bell->has_membarrier =
        !is_fenced && syscall(SYS_membarrier, MEMBARRIER_CMD_REGISTER_GLOBAL_EXPEDITED, 0, 0) == 0;
    *descriptor = opened;
    return VMI_OK;
}

void vmi_doorbell_arm(struct vmi_doorbell *bell)
{
    atomic_store(&bell->armed, true);
    if (bell->has_membarrier)
        syscall(SYS_membarrier, MEMBARRIER_CMD_GLOBAL_EXPEDITED, 0, 0);
    else
        atomic_thread_fence(memory_order_seq_cst);
}

void vmi_doorbell_disarm(struct vmi_doorbell *bell, int descriptor)
{
    enum { MOST_RINGS = 64 }; /* anyone on the host can write to the socket */
    char ring;
    atomic_store_explicit(&bell->armed, false, memory_order_relaxed);
    for (int count = 0; count < MOST_RINGS && recv(descriptor, &ring, 1, 0) >= 0; count++)
        continue;
}

VMI_NOINLINE void vmi_doorbell_sound(struct vmi_doorbell *bell, int descriptor)
{
    if (atomic_exchange(&bell->armed, false))
        sendto(descriptor, "", 1, MSG_NOSIGNAL, (const struct sockaddr *) &bell->address,
               bell->address_size);
}
