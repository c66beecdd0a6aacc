#include "coll/planner.h"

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

/* A segment that is passed on delays the end by its own time, so a stream wants many. */
enum { WAN_SEGMENTS = 64 };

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

void vmi_plan_init(struct vmi_plan *plan, const struct vmi_coll_call *call,
                   const struct vmi_layout *layout, const struct vmi_plan_limits *limits,
                   uint32_t rank)
{
    plan->call = *call;
    plan->layout = needs_rank_order(call) ? layout->in_rank_order : layout;
    plan->limits = limits;
    plan->rank = rank;
    plan->position = plan->layout->position_of[rank];
    plan->site = plan->layout->site_at[plan->position];
    plan->by_position = (struct vmi_blocks){0, NULL};
    collectives[call->collective].plan(plan);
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

void vmi_plan_choose_segment(struct vmi_plan *plan, uint64_t total)
{
    const struct vmi_plan_limits *limits = plan->limits;
    bool wide = plan->layout->site_count > 1;
    uint64_t least = wide ? limits->wan_segment_least : limits->site_segment_least;
    uint64_t most = wide ? limits->wan_segment_most : limits->site_segment_most;
    uint64_t element = VMI_MAX(plan->call.element, 1);
    if (total <= least) {
        plan->segment = VMI_MAX(total, element);
        return;
    }
    uint64_t even = vmi_divide_up(total, wide ? WAN_SEGMENTS : plan->layout->size);
    uint64_t wanted = VMI_MIN(VMI_MAX(even, least), most);
    plan->segment = VMI_ROUND_UP(wanted, element);
}

void vmi_plan_cut(struct vmi_plan *plan)
{
    vmi_plan_choose_segment(plan, plan->call.size);
    plan->round_count = vmi_divide_up(plan->call.size, plan->segment);
}

uint64_t vmi_blocks_largest(const struct vmi_blocks *blocks, uint32_t count)
{
    uint64_t largest = blocks->size;
    for (uint32_t block = 0; blocks->starts && block < count; block++)
        largest = VMI_MAX(largest, vmi_blocks_size(blocks, block));
    return largest;
}

uint32_t vmi_blocks_find(const struct vmi_blocks *blocks, uint32_t count, uint64_t offset)
{
    if (!blocks->starts)
        return (uint32_t) (offset / blocks->size);
    uint32_t low = 0, high = count - 1;
    while (low < high) {
        uint32_t middle = low + (high - low) / 2;
        if (blocks->starts[middle + 1] <= offset)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}
