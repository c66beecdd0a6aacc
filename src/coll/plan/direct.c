/* Plans in which each block is one message from its source to its destination. They use no size
 * that only other ranks know. Blocks of no bytes are not sent. */
#include "coll/plan/planner.h"

static struct vmi_value block_of(enum vmi_space space, const struct vmi_blocks *blocks,
                                 uint32_t rank)
{
    return vmi_value_at(space, vmi_blocks_start(blocks, rank), vmi_blocks_size(blocks, rank));
}

static struct vmi_value outgoing(const struct vmi_plan *plan, uint32_t to)
{
    const struct vmi_coll_call *call = &plan->call;
    struct vmi_value nothing = vmi_value_at(VMI_INPUT, 0, 0);
    switch (call->collective) {
    case VMI_GATHER:
    case VMI_GATHERV:
    case VMI_ALLGATHER:
        if (call->collective != VMI_ALLGATHER && to != call->root)
            return nothing;
        return call->in_place ? block_of(VMI_OUTPUT, &call->output, plan->rank)
                              : vmi_value_at(VMI_INPUT, 0, call->size);
    case VMI_SCATTER:
    case VMI_SCATTERV:
        return plan->rank == call->root ? block_of(VMI_INPUT, &call->input, to) : nothing;
    default:
        return block_of(VMI_INPUT, &call->input, to);
    }
}

static struct vmi_coll_region incoming(const struct vmi_plan *plan, uint32_t from)
{
    const struct vmi_coll_call *call = &plan->call;
    bool gathers = call->collective == VMI_GATHER || call->collective == VMI_GATHERV;
    if (call->collective == VMI_SCATTER || call->collective == VMI_SCATTERV)
        return (struct vmi_coll_region){VMI_OUTPUT, 0, from == call->root ? call->size : 0};
    if (gathers && plan->rank != call->root)
        return (struct vmi_coll_region){VMI_OUTPUT, 0, 0};
    return block_of(VMI_OUTPUT, &call->output, from).region;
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
static inline struct vmi_direct_turn turn_in(const struct vmi_plan *plan, struct vmi_span span,
                                             uint32_t distance)
{
    const uint32_t *ranks = plan->layout->rank_at + span.first;
    uint32_t count = vmi_span_size(span), me = plan->position - span.first;
    uint32_t to = ranks[me + distance < count ? me + distance : me + distance - count];
    uint32_t from = ranks[me >= distance ? me - distance : me + count - distance];
    struct vmi_direct_turn turn = {to, from, outgoing(plan, to).region, incoming(plan, from)};
    if (distance == 0)
        turn.source.length = turn.target.length =
            plan->call.in_place ? 0 : VMI_MIN(turn.source.length, turn.target.length);
    return turn;
}

struct vmi_direct_turn vmi_plan_direct_turn(const struct vmi_plan *plan, uint32_t distance)
{
    return turn_in(plan, (struct vmi_span){0, plan->layout->size}, distance);
}

static struct vmi_value value_in(struct vmi_coll_region region)
{
    return vmi_value_at(region.space, region.offset, region.length);
}

void vmi_plan_write_direct(const struct vmi_plan *plan, struct vmi_span span,
                           struct vmi_round *round)
{
    for (uint32_t distance = 1; distance < vmi_span_size(span); distance++) {
        struct vmi_direct_turn turn = turn_in(plan, span, distance);
        receive_block(round, turn.target, turn.from);
        send_block(round, value_in(turn.source), turn.to);
    }
    struct vmi_direct_turn own = turn_in(plan, span, 0);
    vmi_round_store(round, value_in(own.source), own.target.offset);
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
    struct vmi_value block = outgoing(plan, partner);
    if (partner == plan->rank || block.region.length == 0)
        return;
    struct vmi_value copy = vmi_round_assembly(round, block.region.length);
    vmi_round_put(round, copy, 0, block);
    receive_block(round, incoming(plan, partner), partner);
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
