/* Where on its host a rank runs: the package, NUMA node and last-level cache that it is bound
 * within. */
#ifndef VMI_COLL_SHARED_SEAT_H
#define VMI_COLL_SHARED_SEAT_H

#include <stddef.h>
#include <stdint.h>

enum vmi_domain { VMI_DOMAIN_PACKAGE, VMI_DOMAIN_NUMA, VMI_DOMAIN_CACHE, VMI_DOMAINS };

/* Equal numbers mean the same domain. 0 is for a rank that may run in several, and where the system
 * does not tell. */
struct vmi_seat {
    uint32_t within[VMI_DOMAINS];
};

/* Of the calling thread. It reads a few files, where hwloc would read thousands in every rank. */
struct vmi_seat vmi_seat_here(void);
/* Of a thread that may run on these processors, which ascend. The folder is laid out like
 * /sys/devices/system/cpu. */
struct vmi_seat vmi_seat_of(const char *folder, const uint32_t *processors, size_t count);

#endif
