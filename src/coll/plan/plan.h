/* Plans: pure functions from a call and a layout to the steps of one rank.
 *
 * A collective is cut into rounds, most often one for each segment of its data. Rounds share no
 * scratch and do not wait for each other, so any number may run at once, as long as each rank
 * starts them in order. A round is planned only when it is about to run. */
#ifndef VMI_COLL_PLAN_PLAN_H
#define VMI_COLL_PLAN_PLAN_H

#include "coll/plan/layout.h"
#include "coll/plan/round.h"

enum vmi_collective {
    VMI_BARRIER,
    VMI_BCAST, /* the root's data is in its output */
    VMI_REDUCE,
    VMI_ALLREDUCE,
    VMI_SCAN,
    VMI_EXSCAN,
    VMI_REDUCE_SCATTER, /* never in place */
    VMI_GATHER,
    VMI_SCATTER,
    VMI_ALLGATHER,
    VMI_ALLTOALL,
    /* In these three, a rank knows only the sizes that it sends and receives. */
    VMI_GATHERV,
    VMI_SCATTERV,
    VMI_ALLTOALLV,
    VMI_COLLECTIVES
};

/* A buffer with a block for each rank, in rank order. */
struct vmi_blocks {
    uint64_t size;          /* of each, if starts is NULL */
    const uint64_t *starts; /* with the total as the last entry */
};

struct vmi_coll_call {
    enum vmi_collective collective;
    uint32_t root;
    /* A reduction, or Alltoall: the input is the output. Otherwise: the rank's own block is
     * already where it belongs. */
    bool in_place;
    bool commutative;
    uint64_t element; /* bytes that a reduction cannot divide */
    uint64_t size;    /* of a buffer that has no blocks */
    struct vmi_blocks input, output;
};

/* The sizes, in bytes, at which plans change. Every rank must use the same ones. */
struct vmi_plan_limits {
    uint64_t wan_segment_least, wan_segment_most;
    uint64_t site_segment_least, site_segment_most;
    uint64_t wan_latency; /* what could have crossed in the time of one more wide-area hop */
    uint64_t small;       /* within a site, latency matters more than bytes up to here */
    uint64_t small_block; /* Alltoall sends blocks up to here across in bundles */
};

extern const struct vmi_plan_limits vmi_plan_defaults;

struct vmi_plan {
    struct vmi_coll_call call;
    const struct vmi_layout *layout, *other_group;
    const struct vmi_plan_limits *limits;
    uint32_t rank, position, site;
    struct vmi_span stands_for; /* the positions whose part this rank plays: its own, at first */
    uint64_t segment, round_count;
    struct vmi_blocks by_position; /* the call's blocks, lined up as their ranks are */
    void (*write)(const struct vmi_plan *plan, uint64_t index, struct vmi_round *round);
};

/* The layout, the limits and the call's starts must outlive the plan. */
void vmi_plan_init(struct vmi_plan *plan, const struct vmi_coll_call *call,
                   const struct vmi_layout *layout, const struct vmi_plan_limits *limits,
                   uint32_t rank);
/* An Allreduce that gives each group the total of the other. In the steps, the other group's ranks
 * are numbered after the layout's own. */
void vmi_plan_init_between(struct vmi_plan *plan, const struct vmi_coll_call *call,
                           const struct vmi_layout *layout, const struct vmi_layout *other_group,
                           const struct vmi_plan_limits *limits, uint32_t rank);
void vmi_plan_round(const struct vmi_plan *plan, uint64_t index, struct vmi_round *round);
void vmi_plan_free(struct vmi_plan *plan);

/* Whether all that the plan passes in and out of this rank's host goes through one rank, at the top
 * of a tree of the host's ranks. If so, gives that leader's position. */
bool vmi_plan_find_leader(const struct vmi_plan *plan, uint32_t *leader);
/* For that leader, whose steps then leave the rest of its host out. Its operand is the host's
 * total, its own block is the host's blocks side by side, and neither is in place. */
void vmi_plan_stand_for_host(struct vmi_plan *plan);

/* The data that the planning rank gives, where the call only reads it. */
struct vmi_plan_source {
    enum vmi_space space;
    uint64_t size, largest_block; /* 0 if there is none */
};

struct vmi_plan_source vmi_plan_source(const struct vmi_plan *plan);

static inline uint64_t vmi_blocks_start(const struct vmi_blocks *blocks, uint32_t block)
{
    return blocks->starts ? blocks->starts[block] : block * blocks->size;
}

static inline uint64_t vmi_blocks_size(const struct vmi_blocks *blocks, uint32_t block)
{
    return blocks->starts ? blocks->starts[block + 1] - blocks->starts[block] : blocks->size;
}

uint64_t vmi_blocks_largest(const struct vmi_blocks *blocks, uint32_t count);
/* The block, among count, that holds a byte. */
uint32_t vmi_blocks_find(const struct vmi_blocks *blocks, uint32_t count, uint64_t offset);

/* A direct plan has one round, in which no step waits for another: a turn at each distance from
 * this rank. Its messages go on VMI_CHANNEL_ACROSS, if they have bytes. At 0 the turn is a copy. */
struct vmi_direct_turn {
    uint32_t to, from;
    struct vmi_coll_region source, target;
};

bool vmi_plan_is_direct(const struct vmi_plan *plan);
/* The turns at other distances are empty. */
struct vmi_span vmi_plan_direct_distances(const struct vmi_plan *plan);
void vmi_plan_direct_turn(const struct vmi_plan *plan, uint32_t distance,
                          struct vmi_direct_turn *turn);

#endif
