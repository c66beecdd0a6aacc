/* This host's processors, as far as this process may use them. */
#ifndef VMI_LAUNCH_TOPOLOGY_H
#define VMI_LAUNCH_TOPOLOGY_H

#include "launch/policy.h"

#include <hwloc.h>

/* It has no devices, and caches only if asked, since both are slow to find. It changes hwloc's
 * variables in the environment. */
hwloc_topology_t vmi_topology_load(bool with_caches);

/* Sets of processors, which it owns. Starts as all zeros. */
struct vmi_cpusets {
    hwloc_cpuset_t *items;
    uint32_t count;
};

/* Those of each object that has any of `near`, in hwloc's order; NULL is near all. Objects that do
 * not make up a whole `width` are left out. */
struct vmi_cpusets vmi_topology_list(hwloc_topology_t topology, struct vmi_objects objects,
                                     hwloc_const_cpuset_t near);
uint32_t vmi_topology_count(hwloc_topology_t topology, enum vmi_level level,
                            hwloc_const_cpuset_t near);
void vmi_cpusets_free(struct vmi_cpusets *sets);

/* "package 1, core 4-5 (processors 4-5,12-13)", for free. */
char *vmi_topology_describe(hwloc_topology_t topology, hwloc_const_cpuset_t processors);

#endif
