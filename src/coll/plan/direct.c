/* Plans in which each block is one message from its source to its destination. They use no size
 * that only other ranks know. Blocks of no bytes are not sent. */
#include "coll/plan/planner.h"

static inline void set_block(struct vmi_coll_region *region, enum vmi_space space,
                             const struct vmi_blocks *blocks, uint32_t rank)
{
    *region = (struct vmi_coll_region){space, vmi_blocks_start(blocks, rank),
                                       vmi_blocks_size(blocks, rank)};
}

static inline bool gathers(const struct vmi_coll_call *call)
{
    return call->collective == VMI_GATHER || call->collective == VMI_GATHERV;
}

static inline bool scatters(const struct vmi_coll_call *call)
{
    return call->collective == VMI_SCATTER || call->collective == VMI_SCATTERV;
}

static inline void find_outgoing(const struct vmi_plan *plan, uint32_t to,
                                 struct vmi_coll_region *region)
{
    const struct vmi_coll_call *call = &plan->call;
    if ((gathers(call) && to != call->root) || (scatters(call) && plan->rank != call->root))
        *region = (struct vmi_coll_region){VMI_INPUT, 0, 0};
    else if (!gathers(call) && call->collective != VMI_ALLGATHER)
        set_block(region, VMI_INPUT, &call->input, to);
    else if (call->in_place)
        set_block(region, VMI_OUTPUT, &call->output, plan->rank);
    else
        *region = (struct vmi_coll_region){VMI_INPUT, 0, call->size};
}

static inline void find_incoming(const struct vmi_plan *plan, uint32_t from,
                                 struct vmi_coll_region *region)
{
    const struct vmi_coll_call *call = &plan->call;
    if (scatters(call))
        *region = (struct vmi_coll_region){VMI_OUTPUT, 0, from == call->root ? call->size : 0};
    else if (gathers(call) && plan->rank != call->root)
        *region = (struct vmi_coll_region){VMI_OUTPUT, 0, 0};
    else
        set_block(region, VMI_OUTPUT, &call->output, from);
}

static void send_block(struct vmi_round *round, struct vmi_value block, uint32_t to)
{
    if (block.region.length > 0)
        vmi_round_send(round, block, to, VMI_CHANNEL_ACROSS);
}

static void receive_block(struct vmi_round *round, struct vmi_coll_region block, uint32_t from)
{
    if (block.length > 0)
        vmi_round_store(round, vmi_round_receive(round, block.length, from, VMI_CHANNEL_ACROSS),
                        block.offset);
}

/* Each rank starts with its neighbour, so that no one is everybody's first. */
static inline void find_turn(const struct vmi_plan *plan, struct vmi_span span, uint32_t distance,
                             struct vmi_direct_turn *turn)
{
    const uint32_t *ranks = plan->layout->rank_at + span.first;
    uint32_t count = vmi_span_size(span), me = plan->position - span.first;
    turn->to = ranks[me + distance < count ? me + distance : me + distance - count];
    turn->from = ranks[me >= distance ? me - distance : me + count - distance];
    find_outgoing(plan, turn->to, &turn->source);
    find_incoming(plan, turn->from, &turn->target);
    if (distance == 0)
        turn->source.length = turn->target.length =
            plan->call.in_place ? 0 : VMI_MIN(turn->source.length, turn->target.length);
}

void vmi_plan_direct_turn(const struct vmi_plan *plan, uint32_t distance,
                          struct vmi_direct_turn *turn)
{
    find_turn(plan, (struct vmi_span){0, plan->layout->size}, distance, turn);
}

struct vmi_span vmi_plan_direct_distances(const struct vmi_plan *plan)
{
    const struct vmi_coll_call *call = &plan->call;
    uint32_t size = plan->layout->size;
    if ((!gathers(call) && !scatters(call)) || plan->rank == call->root)
        return (struct vmi_span){0, size};
    uint32_t root = plan->layout->position_of[call->root];
    uint32_t ahead = root + (root < plan->position ? size : 0) - plan->position;
    uint32_t distance = gathers(call) ? ahead : size - ahead;
    return (struct vmi_span){distance, distance + 1};
}

static struct vmi_value value_in(struct vmi_coll_region region)
{
    return vmi_value_at(region.space, region.offset, region.length);
}

void vmi_plan_write_direct(const struct vmi_plan *plan, struct vmi_span span,
                           struct vmi_round *round)
{
    struct vmi_direct_turn turn;
    for (uint32_t distance = 1; distance < vmi_span_size(span); distance++) {
        find_turn(plan, span, distance, &turn);
        receive_block(round, turn.target, turn.from);
        send_block(round, value_in(turn.source), turn.to);
    }
    find_turn(plan, span, 0, &turn);
    vmi_round_store(round, value_in(turn.source), turn.target.offset);
}

/* The round as steps. An execution knows this function, and starts the turns itself. */
static void write_all(const struct vmi_plan *plan, uint64_t index VMI_UNUSED,
                      struct vmi_round *round)
{
    vmi_plan_write_direct(plan, (struct vmi_span){0, plan->layout->size}, round);
}

/* In place, ranks swap in pairs, so that only the blocks under way need a copy. */
static void write_swap(const struct vmi_plan *plan, uint64_t index, struct vmi_round *round)
{
    uint32_t size = plan->layout->size, partner = (uint32_t) ((index + size - plan->rank) % size);
    struct vmi_coll_region outgoing, incoming;
    find_outgoing(plan, partner, &outgoing);
    find_incoming(plan, partner, &incoming);
    if (partner == plan->rank || outgoing.length == 0)
        return;
    struct vmi_value copy = vmi_round_assembly(round, outgoing.length);
    vmi_round_put(round, copy, 0, value_in(outgoing));
    receive_block(round, incoming, partner);
    send_block(round, copy, partner);
}

void vmi_plan_direct(struct vmi_plan *plan)
{
    enum vmi_collective collective = plan->call.collective;
    bool swaps = plan->call.in_place && (collective == VMI_ALLTOALL || collective == VMI_ALLTOALLV);
    plan->round_count = swaps ? plan->layout->size : 1;
    plan->write = swaps ? write_swap : write_all;
}

bool vmi_plan_is_direct(const struct vmi_plan *plan)
{
    return plan->write == write_all;
}
