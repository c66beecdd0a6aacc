#include "launch/binding.h"

#include "util/log.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

hwloc_topology_t vmi_topology_load(void)
{
    /* The plugins load X11 and OpenCL, and the x86 component visits every processor in turn. */
    setenv("HWLOC_PLUGINS_PATH", "", 1);
    setenv("HWLOC_COMPONENTS", "-x86", 0);
    hwloc_topology_t topology = NULL;
    if (hwloc_topology_init(&topology) != 0 ||
        hwloc_topology_set_cache_types_filter(topology, HWLOC_TYPE_FILTER_KEEP_NONE) != 0 ||
        hwloc_topology_load(topology) != 0)
        vmi_fatal("cannot find this host's processors: %s", strerror(errno));
    hwloc_cpuset_t allowed = hwloc_bitmap_alloc();
    if (hwloc_get_cpubind(topology, allowed, HWLOC_CPUBIND_THREAD) == 0)
        hwloc_topology_restrict(topology, allowed, 0);
    hwloc_bitmap_free(allowed);
    return topology;
}

static int core_depth(hwloc_topology_t topology)
{
    return hwloc_get_type_or_below_depth(topology, HWLOC_OBJ_CORE);
}

uint32_t vmi_topology_cores(hwloc_topology_t topology)
{
    return hwloc_get_nbobjs_by_depth(topology, core_depth(topology));
}

bool vmi_binding_choose(hwloc_topology_t topology, enum vmi_binding binding, uint32_t index,
                        uint32_t count, hwloc_cpuset_t processors)
{
    int depth = core_depth(topology);
    if (binding == VMI_BIND_SHARE && count > vmi_topology_cores(topology))
        depth = hwloc_get_type_depth(topology, HWLOC_OBJ_PU);
    uint64_t units = hwloc_get_nbobjs_by_depth(topology, depth);
    if (binding == VMI_BIND_NONE || count > units)
        return false;
    uint64_t first = binding == VMI_BIND_CORE ? index : index * units / count;
    uint64_t end = binding == VMI_BIND_CORE ? first + 1 : (index + 1) * units / count;
    hwloc_bitmap_zero(processors);
    for (uint64_t unit = first; unit < end; unit++)
        hwloc_bitmap_or(processors, processors,
                        hwloc_get_obj_by_depth(topology, depth, (unsigned) unit)->cpuset);
    return true;
}
