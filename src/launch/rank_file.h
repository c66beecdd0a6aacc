/* Open MPI's rank files, whose lines are "rank 0=HOST slot=SLOTS". */
#ifndef VMI_LAUNCH_RANK_FILE_H
#define VMI_LAUNCH_RANK_FILE_H

#include "launch/hosts.h"
#include "launch/topology.h"

/* An item of each for each rank, from 0 up. */
struct vmi_rank_file {
    struct vmi_hosts hosts;
    struct vmi_words slots;
};

/* The host "+n2" is entry 2 of known. The error names the file and the line. */
vmi_status vmi_rank_file_load(const char *path, const struct vmi_hosts *known,
                              struct vmi_rank_file *file, struct vmi_error *error);

/* Finds slots such as "0-3", "1:0,2", "1:*" or "0:0;1:0": CPUs of the host, or of the packages
 * before the colon. With no topology it only checks their form. */
vmi_status vmi_slots_find(hwloc_topology_t topology, enum vmi_level cpu_level, const char *slots,
                          hwloc_cpuset_t processors, struct vmi_error *error);

#endif
