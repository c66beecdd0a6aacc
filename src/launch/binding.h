/* Which of this host's processors each rank may use. */
#ifndef VMI_LAUNCH_BINDING_H
#define VMI_LAUNCH_BINDING_H

#include "launch/topology.h"

/* What mpirun must know of a host for vmi_policy_needs_survey. */
struct vmi_survey {
    uint32_t objects; /* of the kind that ranks are mapped to */
    uint32_t room;    /* for ranks that each have CPUs of their own */
};

bool vmi_binding_needs_caches(const struct vmi_policy *policy);
vmi_status vmi_binding_survey(hwloc_topology_t topology, const struct vmi_policy *policy,
                              struct vmi_survey *survey, struct vmi_error *error);

/* Gives a set for each of the host's ranks, from the lowest up. An empty set leaves its rank
 * unbound, as all are when there are too few cores or threads to give each its own. Release the
 * sets, after a failure too. */
vmi_status vmi_binding_choose(hwloc_topology_t topology, const struct vmi_policy *policy,
                              uint32_t ranks, struct vmi_cpusets *sets, struct vmi_error *error);

#endif
