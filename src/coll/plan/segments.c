/* Cutting a call's bytes into segments, and finding its blocks. */
#include "coll/plan/planner.h"

/* A segment that is passed on delays the end by its own time, so a stream wants many. */
enum { WAN_SEGMENTS = 64 };

void vmi_plan_choose_segment(struct vmi_plan *plan, uint64_t total)
{
    const struct vmi_plan_limits *limits = plan->limits;
    bool wide = plan->layout->site_count > 1 || plan->other_group;
    uint64_t least = wide ? limits->wan_segment_least : limits->site_segment_least;
    uint64_t most = wide ? limits->wan_segment_most : limits->site_segment_most;
    /* Between two ranks, data that flows one way is passed on by nobody. */
    enum vmi_collective collective = plan->call.collective;
    if (!wide && plan->layout->size == 2 && (collective == VMI_BCAST || collective == VMI_REDUCE))
        least = most;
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
