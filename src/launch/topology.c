#include "launch/topology.h"

#include "util/base.h"
#include "util/log.h"
#include "util/memory.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

hwloc_topology_t vmi_topology_load(bool with_caches)
{
    /* The plugins load X11 and OpenCL, and the x86 component visits every processor in turn. */
    setenv("HWLOC_PLUGINS_PATH", "", 1);
    hwloc_topology_t topology = NULL;
    if (hwloc_topology_init(&topology) != 0)
        vmi_fatal("cannot find this host's processors: %s", strerror(errno));
    hwloc_topology_set_components(topology, HWLOC_TOPOLOGY_COMPONENTS_FLAG_BLACKLIST, "x86");
    if (!with_caches)
        hwloc_topology_set_cache_types_filter(topology, HWLOC_TYPE_FILTER_KEEP_NONE);
    if (hwloc_topology_load(topology) != 0)
        vmi_fatal("cannot find this host's processors: %s", strerror(errno));
    hwloc_cpuset_t allowed = hwloc_bitmap_alloc();
    if (hwloc_get_cpubind(topology, allowed, HWLOC_CPUBIND_THREAD) == 0)
        hwloc_topology_restrict(topology, allowed, 0);
    hwloc_bitmap_free(allowed);
    return topology;
}

static int depth_of(hwloc_topology_t topology, enum vmi_level level)
{
    static const hwloc_obj_type_t types[VMI_LEVELS] = {
        HWLOC_OBJ_MACHINE, HWLOC_OBJ_PACKAGE, HWLOC_OBJ_NUMANODE, HWLOC_OBJ_L3CACHE,
        HWLOC_OBJ_L2CACHE, HWLOC_OBJ_L1CACHE, HWLOC_OBJ_CORE,     HWLOC_OBJ_PU};
    /* Some virtual machines show no cores. */
    return level == VMI_LEVEL_CORE ? hwloc_get_type_or_below_depth(topology, types[level])
                                   : hwloc_get_type_depth(topology, types[level]);
}

struct vmi_cpusets vmi_topology_list(hwloc_topology_t topology, struct vmi_objects objects,
                                     hwloc_const_cpuset_t near)
{
    int depth = depth_of(topology, objects.level);
    unsigned count = hwloc_get_nbobjs_by_depth(topology, depth), members = 0;
    struct vmi_cpusets sets = {vmi_allocate_zeroed(count, sizeof(hwloc_cpuset_t)), 0};
    hwloc_cpuset_t seen = hwloc_bitmap_alloc(), group = hwloc_bitmap_alloc();
    for (unsigned i = 0; i < count; i++) {
        hwloc_const_cpuset_t own = hwloc_get_obj_by_depth(topology, depth, i)->cpuset;
        /* A NUMA node may have no processors, or those of another. */
        if (hwloc_bitmap_isincluded(own, seen) || (near && !hwloc_bitmap_intersects(own, near)))
            continue;
        hwloc_bitmap_or(seen, seen, own);
        hwloc_bitmap_or(group, group, own);
        if (++members < objects.width)
            continue;
        sets.items[sets.count++] = hwloc_bitmap_dup(group);
        hwloc_bitmap_zero(group);
        members = 0;
    }
    hwloc_bitmap_free(group);
    hwloc_bitmap_free(seen);
    return sets;
}

uint32_t vmi_topology_count(hwloc_topology_t topology, enum vmi_level level,
                            hwloc_const_cpuset_t near)
{
    struct vmi_cpusets sets = vmi_topology_list(topology, (struct vmi_objects){level, 1}, near);
    uint32_t count = sets.count;
    vmi_cpusets_free(&sets);
    return count;
}

void vmi_cpusets_free(struct vmi_cpusets *sets)
{
    for (uint32_t i = 0; i < sets->count; i++)
        hwloc_bitmap_free(sets->items[i]);
    free(sets->items);
    *sets = (struct vmi_cpusets){0};
}

static char *list_text(hwloc_const_bitmap_t numbers)
{
    char *text = NULL;
    if (hwloc_bitmap_list_asprintf(&text, numbers) < 0)
        vmi_fatal("out of memory");
    return text;
}

static char *objects_text(hwloc_topology_t topology, enum vmi_level level,
                          hwloc_const_cpuset_t processors)
{
    struct vmi_cpusets sets = vmi_topology_list(topology, (struct vmi_objects){level, 1}, NULL);
    hwloc_bitmap_t numbers = hwloc_bitmap_alloc();
    if (sets.count == 0)
        hwloc_bitmap_set(numbers, 0);
    for (uint32_t i = 0; i < sets.count; i++)
        if (hwloc_bitmap_intersects(sets.items[i], processors))
            hwloc_bitmap_set(numbers, i);
    char *text = list_text(numbers);
    hwloc_bitmap_free(numbers);
    vmi_cpusets_free(&sets);
    return text;
}

char *vmi_topology_describe(hwloc_topology_t topology, hwloc_const_cpuset_t processors)
{
    char *packages = objects_text(topology, VMI_LEVEL_PACKAGE, processors);
    char *cores = objects_text(topology, VMI_LEVEL_CORE, processors);
    char *numbers = list_text(processors);
    char *text = vmi_text_format("package %s, core %s (processors %s)", packages, cores, numbers);
    free(numbers);
    free(cores);
    free(packages);
    return text;
}
