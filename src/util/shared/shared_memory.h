/* Memory shared between the processes of a host. It comes from memfd, so /dev/shm does not limit
 * it and it goes with the last process that uses it. Pages cost nothing until touched. */
#ifndef VMI_UTIL_SHARED_SHARED_MEMORY_H
#define VMI_UTIL_SHARED_SHARED_MEMORY_H

#include "util/shared/descriptor_service.h"

#include <stddef.h>
#include <stdint.h>

/* Valid until the creator calls vmi_shared_memory_unname or _close. */
struct vmi_shared_name {
    uint32_t process, descriptor;
    uint64_t pid_namespace; /* in which process means the creator; 0 if unknown */
    uint64_t device, inode;
    struct vmi_descriptor_ticket ticket;
};

struct vmi_shared_memory {
    void *base;
    size_t size;
    int descriptor; /* -1 unless we made it and it still has its name */
    pid_t creator;  /* in our PID namespace; 0 if it has no id there */
};

/* The memory starts as zeros. */
vmi_status vmi_shared_memory_create(size_t size, struct vmi_shared_memory *memory,
                                    struct vmi_shared_name *name, struct vmi_error *error);
vmi_status vmi_shared_memory_attach(const struct vmi_shared_name *name,
                                    struct vmi_shared_memory *memory, struct vmi_error *error);
/* Gives the descriptor back once everyone has attached. */
void vmi_shared_memory_unname(struct vmi_shared_memory *memory);
void vmi_shared_memory_close(struct vmi_shared_memory *memory);

#endif
