/* The soft limit on open files is the application's. A few connections fit in it unnoticed. For
 * more it is raised, so that the application keeps its room. */
#ifndef VMI_NETMOD_DEVICE_TCP_FILE_LIMIT_H
#define VMI_NETMOD_DEVICE_TCP_FILE_LIMIT_H

#include <stdint.h>
#include <sys/resource.h>

/* Starts as all zeros. */
struct vmi_tcp_file_limit {
    rlim_t covered; /* the connections for which there is room */
    rlim_t added, raised_to;
    uint64_t exhausted_since, exhausted_at;
};

void vmi_tcp_file_limit_cover(struct vmi_tcp_file_limit *limit, unsigned connections);
/* After a socket could not be made. If that is for the limit, this raises it, or else soon ends the
 * job: a caller would hear only silence. */
void vmi_tcp_file_limit_check(struct vmi_tcp_file_limit *limit);
/* Unless the application has set the limit since. */
void vmi_tcp_file_limit_restore(const struct vmi_tcp_file_limit *limit);

#endif
