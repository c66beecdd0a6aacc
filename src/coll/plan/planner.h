/* What the files that write plans share. Ranks are named by position here. */
#ifndef VMI_COLL_PLAN_PLANNER_H
#define VMI_COLL_PLAN_PLANNER_H

#include "coll/plan/plan.h"
#include "util/base.h"

/* Each sets the plan's segment, round_count and write. */
void vmi_plan_barrier(struct vmi_plan *plan);
void vmi_plan_bcast(struct vmi_plan *plan);
void vmi_plan_reduce(struct vmi_plan *plan);
void vmi_plan_allreduce(struct vmi_plan *plan);
void vmi_plan_allreduce_between(struct vmi_plan *plan);
void vmi_plan_scan(struct vmi_plan *plan);
void vmi_plan_reduce_scatter(struct vmi_plan *plan);
void vmi_plan_gather(struct vmi_plan *plan);
void vmi_plan_scatter(struct vmi_plan *plan);
void vmi_plan_allgather(struct vmi_plan *plan);
void vmi_plan_alltoall(struct vmi_plan *plan);
/* One message for each block, straight to its rank. */
void vmi_plan_direct(struct vmi_plan *plan);
/* That plan's messages between the planning rank and the others of a span. */
void vmi_plan_write_direct(const struct vmi_plan *plan, struct vmi_span span,
                           struct vmi_round *round);

/* Some bytes of a stream. */
struct vmi_segment {
    uint64_t offset, length;
};

static inline uint64_t vmi_divide_up(uint64_t value, uint64_t unit)
{
    return (value + unit - 1) / unit;
}

/* Chooses the segment size for moving total bytes. */
void vmi_plan_choose_segment(struct vmi_plan *plan, uint64_t total);
/* Makes one round for each segment of the call's size. */
void vmi_plan_cut(struct vmi_plan *plan);

static inline struct vmi_segment vmi_plan_segment(const struct vmi_plan *plan, uint64_t index)
{
    uint64_t offset = index * plan->segment;
    return (struct vmi_segment){offset, VMI_MIN(plan->segment, plan->call.size - offset)};
}

/* A round while it is being written. */
struct vmi_draft {
    const struct vmi_plan *plan;
    const struct vmi_layout *layout;
    struct vmi_round *round;
    uint64_t turn; /* rotates the work among the ranks of a site; 0 gives it to the lowest */
};

static inline struct vmi_draft vmi_draft(const struct vmi_plan *plan, struct vmi_round *round,
                                         uint64_t turn)
{
    return (struct vmi_draft){plan, plan->layout, round, turn};
}

static inline void vmi_draft_send(const struct vmi_draft *draft, struct vmi_value value,
                                  uint32_t position, enum vmi_coll_channel channel)
{
    vmi_round_send(draft->round, value, draft->layout->rank_at[position], channel);
}

static inline struct vmi_value vmi_draft_receive(const struct vmi_draft *draft, uint64_t length,
                                                 uint32_t position, enum vmi_coll_channel channel)
{
    return vmi_round_receive(draft->round, length, draft->layout->rank_at[position], channel);
}

#endif
