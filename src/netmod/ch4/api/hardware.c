/* MPI_Get_hw_resource_info: each kind of resource that the host has, and whether this process is
 * bound within one instance of it. */
#include "netmod/ch4/glue.h"

#include <hwloc.h>

/* The kinds that MPI_Comm_split_type knows. */
static const hwloc_obj_type_t kinds[] = {
    HWLOC_OBJ_MACHINE, HWLOC_OBJ_PACKAGE, HWLOC_OBJ_NUMANODE, HWLOC_OBJ_L3CACHE,
    HWLOC_OBJ_L2CACHE, HWLOC_OBJ_L1CACHE, HWLOC_OBJ_CORE,     HWLOC_OBJ_PU,
};

static int list_resources(hwloc_topology_t topology, hwloc_const_cpuset_t binding, MPIR_Info *info)
{
    int error = MPI_SUCCESS;
    for (size_t i = 0; i < VMI_COUNT_OF(kinds) && !error; i++) {
        hwloc_obj_t instance = NULL;
        unsigned in_use = 0;
        while ((instance = hwloc_get_next_obj_by_type(topology, kinds[i], instance)))
            in_use += hwloc_bitmap_intersects(binding, instance->cpuset);
        char key[32];
        snprintf(key, sizeof key, "hwloc://%s", hwloc_obj_type_string(kinds[i]));
        if (in_use > 0)
            error = MPIR_Info_set_impl(info, key, in_use == 1 ? "true" : "false");
    }
    return error;
}

/* The list is empty where the system does not tell. */
int MPIR_Get_hw_resource_info_impl(MPIR_Info **hw_info_ptr)
{
    hwloc_topology_t topology;
    int error = MPIR_Info_alloc(hw_info_ptr);
    if (error || hwloc_topology_init(&topology) != 0)
        return error;
    hwloc_cpuset_t binding = hwloc_bitmap_alloc();
    if (binding && hwloc_topology_load(topology) == 0 &&
        hwloc_get_cpubind(topology, binding, HWLOC_CPUBIND_THREAD) == 0)
        error = list_resources(topology, binding, *hw_info_ptr);
    hwloc_bitmap_free(binding);
    hwloc_topology_destroy(topology);
    return error;
}
