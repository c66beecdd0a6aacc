/* Which of this host's processors each rank may use. */
#ifndef VMI_LAUNCH_BINDING_H
#define VMI_LAUNCH_BINDING_H

#include "launch/control.h"

#include <hwloc.h>

/* The processors that this process may use, without the devices, which are slow to find. It changes
 * hwloc's variables in the environment. */
hwloc_topology_t vmi_topology_load(void);
uint32_t vmi_topology_cores(hwloc_topology_t topology);

/* The processors of the index-th of count ranks. False if it is to stay unbound, as all are when
 * there are too few processors to give each its own. */
bool vmi_binding_choose(hwloc_topology_t topology, enum vmi_binding binding, uint32_t index,
                        uint32_t count, hwloc_cpuset_t processors);

#endif
