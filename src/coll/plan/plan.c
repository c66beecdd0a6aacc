#include "coll/plan/planner.h"

#include <stdlib.h>

const struct vmi_plan_limits vmi_plan_defaults = {
    .wan_segment_least = 32 * VMI_KIB,
    .wan_segment_most = 256 * VMI_KIB,
    .site_segment_least = 32 * VMI_KIB,
    .site_segment_most = 512 * VMI_KIB,
    .wan_latency = 256 * VMI_KIB,
    .small = 8 * VMI_KIB,
    .small_block = 512,
};

static const struct {
    void (*plan)(struct vmi_plan *plan);
    bool reduces;
} collectives[VMI_COLLECTIVES] = {
    [VMI_BARRIER] = {vmi_plan_barrier, false},
    [VMI_BCAST] = {vmi_plan_bcast, false},
    [VMI_REDUCE] = {vmi_plan_reduce, true},
    [VMI_ALLREDUCE] = {vmi_plan_allreduce, true},
    [VMI_SCAN] = {vmi_plan_scan, true},
    [VMI_EXSCAN] = {vmi_plan_scan, true},
    [VMI_REDUCE_SCATTER] = {vmi_plan_reduce_scatter, true},
    [VMI_GATHER] = {vmi_plan_gather, false},
    [VMI_SCATTER] = {vmi_plan_scatter, false},
    [VMI_ALLGATHER] = {vmi_plan_allgather, false},
    [VMI_ALLTOALL] = {vmi_plan_alltoall, false},
    [VMI_GATHERV] = {vmi_plan_direct, false},
    [VMI_SCATTERV] = {vmi_plan_direct, false},
    [VMI_ALLTOALLV] = {vmi_plan_direct, false},
};

static bool needs_rank_order(const struct vmi_coll_call *call)
{
    return call->collective == VMI_SCAN || call->collective == VMI_EXSCAN ||
           (collectives[call->collective].reduces && !call->commutative);
}

static inline void place_rank(struct vmi_plan *plan, const struct vmi_coll_call *call,
                              const struct vmi_layout *layout, const struct vmi_plan_limits *limits,
                              uint32_t rank)
{
    plan->call = *call;
    plan->layout = needs_rank_order(call) ? layout->in_rank_order : layout;
    plan->limits = limits;
    plan->rank = rank;
    plan->position = plan->layout->position_of[rank];
    plan->site = plan->layout->site_at[plan->position];
    plan->stands_for = (struct vmi_span){plan->position, plan->position + 1};
    plan->by_position = (struct vmi_blocks){0, NULL};
}

void vmi_plan_init(struct vmi_plan *plan, const struct vmi_coll_call *call,
                   const struct vmi_layout *layout, const struct vmi_plan_limits *limits,
                   uint32_t rank)
{
    place_rank(plan, call, layout, limits, rank);
    plan->other_group = NULL;
    collectives[call->collective].plan(plan);
}

void vmi_plan_init_between(struct vmi_plan *plan, const struct vmi_coll_call *call,
                           const struct vmi_layout *layout, const struct vmi_layout *other_group,
                           const struct vmi_plan_limits *limits, uint32_t rank)
{
    place_rank(plan, call, layout, limits, rank);
    plan->other_group = needs_rank_order(call) ? other_group->in_rank_order : other_group;
    vmi_plan_allreduce_between(plan);
}

void vmi_plan_round(const struct vmi_plan *plan, uint64_t index, struct vmi_round *round)
{
    enum vmi_collective collective = plan->call.collective;
    bool shares_buffer = collectives[collective].reduces || collective == VMI_ALLTOALL ||
                         collective == VMI_ALLTOALLV;
    vmi_round_reset(round, plan->call.in_place && shares_buffer);
    plan->write(plan, index, round);
}

void vmi_plan_free(struct vmi_plan *plan)
{
    free((void *) plan->by_position.starts);
    plan->by_position.starts = NULL;
}

static struct vmi_span own_host(const struct vmi_plan *plan)
{
    return vmi_layout_host(plan->layout, plan->layout->host_at[plan->position]);
}

/* In later rounds, other ranks take their turns at the top. */
static bool has_only_first_turn(const struct vmi_plan *plan)
{
    if (plan->call.collective <= VMI_ALLREDUCE)
        return plan->round_count == 1;
    bool has_even_parcels = plan->by_position.size > 0 && !plan->by_position.starts;
    return has_even_parcels && plan->round_count == plan->layout->site_count;
}

bool vmi_plan_find_leader(const struct vmi_plan *plan, uint32_t *leader)
{
    enum vmi_collective collective = plan->call.collective;
    if (plan->layout->host_count == 1 || plan->other_group || !has_only_first_turn(plan))
        return false;
    *leader = own_host(plan).first;
    if (collective == VMI_BCAST || collective == VMI_REDUCE || collective == VMI_GATHER ||
        collective == VMI_SCATTER) {
        uint32_t root = plan->layout->position_of[plan->call.root];
        if (vmi_span_holds(own_host(plan), root))
            *leader = root;
    }
    return true;
}

void vmi_plan_stand_for_host(struct vmi_plan *plan)
{
    plan->stands_for = own_host(plan);
    plan->call.in_place = false;
}

struct vmi_plan_source vmi_plan_source(const struct vmi_plan *plan)
{
    const struct vmi_coll_call *call = &plan->call;
    const struct vmi_plan_source none = {VMI_INPUT, 0, 0};
    bool is_root = plan->rank == call->root, gives;
    switch (call->collective) {
    case VMI_BCAST:
        return is_root ? (struct vmi_plan_source){VMI_OUTPUT, call->size, call->size} : none;
    case VMI_SCATTER:
    case VMI_SCATTERV:
        gives = is_root;
        break;
    case VMI_REDUCE_SCATTER:
    case VMI_ALLTOALL:
    case VMI_ALLTOALLV:
        gives = !call->in_place;
        break;
    default:
        return call->in_place ? none : (struct vmi_plan_source){VMI_INPUT, call->size, call->size};
    }
    if (!gives)
        return none;
    return (struct vmi_plan_source){VMI_INPUT, vmi_blocks_start(&call->input, plan->layout->size),
                                    vmi_blocks_largest(&call->input, plan->layout->size)};
}
