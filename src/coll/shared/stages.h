/* A blocking collective between hosts, in stages. A host's ranks bring their data to one of them,
 * its leader, through their shared area. The leader runs the plan for them all, and the area takes
 * the result back to them.
 *
 * A leader exchanges the very messages with other hosts that it would without stages. So each host
 * decides for itself, and the result has the same bits either way. */
#ifndef VMI_COLL_SHARED_STAGES_H
#define VMI_COLL_SHARED_STAGES_H

#include "coll/plan/execution.h"
#include "coll/shared/method.h"

struct vmi_stage {
    vmi_shm_coll_method *method; /* NULL if the collective has no such stage */
    struct vmi_coll_call call;
};

struct vmi_stages {
    struct vmi_stage first, last;
    bool leads;

    struct vmi_shm_coll_call whole;
    struct vmi_coll_stream gathered, received; /* the leader's input and output for its host */
};

/* For a rank whose host has this many ranks of the plan's communicator. False where the plan alone
 * serves better. Every rank of a host gets the same answer. */
bool vmi_stages_find(struct vmi_stages *stages, const struct vmi_plan *plan, uint32_t ranks);

/* Runs the first stage, and points the execution, which has yet to be advanced, at its result. Only
 * the leader is to run that. */
void vmi_stages_begin(struct vmi_stages *stages, struct vmi_shm_coll *area,
                      struct vmi_execution *execution);
void vmi_stages_end(const struct vmi_stages *stages);

#endif
