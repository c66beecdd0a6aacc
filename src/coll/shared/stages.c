/*   collective       first stage   last stage
 *   Barrier          arrive        release
 *   Bcast                          Bcast
 *   Reduce           Reduce
 *   Allreduce        Reduce        Bcast
 *   Reduce_scatter   Reduce        Scatter
 *   Gather           Gather
 *   Scatter                        Scatter
 *   Allgather        Gather        Bcast
 */
#include "coll/shared/stages.h"

#include "coll/shared/calls.h"
#include "coll/shared/trees.h"
#include "util/memory.h"

/* The area's staging memory, in parts as long as a slot. */
enum { GATHERED, RECEIVED, OWN_BLOCK, STAGING_PARTS };

/* The host's part of the call. total is the bytes that its leader holds for it. */
static bool set(struct vmi_stage *stage, enum vmi_collective collective, uint64_t total,
                uint32_t ranks)
{
    stage->call.collective = collective;
    stage->method = vmi_shm_coll_method_for(&stage->call, ranks);
    return stage->method && total <= VMI_SHM_COLL_SLOT_BYTES;
}

static bool reduces_first(struct vmi_stages *stages, uint64_t size, uint32_t ranks)
{
    stages->first.call.size = size;
    return set(&stages->first, VMI_REDUCE, size, ranks);
}

static bool gathers_first(struct vmi_stages *stages, uint64_t block, uint32_t ranks)
{
    stages->first.call.size = stages->first.call.output.size = block;
    return set(&stages->first, VMI_GATHER, block * ranks, ranks);
}

/* It goes from the leader's own output. */
static bool broadcasts_last(struct vmi_stages *stages, uint64_t size, uint32_t ranks)
{
    stages->last.call.size = size;
    return set(&stages->last, VMI_BCAST, 0, ranks);
}

static bool scatters_last(struct vmi_stages *stages, const struct vmi_coll_call *call,
                          uint32_t ranks)
{
    stages->last.call.size = call->size;
    stages->last.call.in_place = call->in_place;
    stages->last.call.input.size = call->input.size;
    return set(&stages->last, VMI_SCATTER, call->input.size * ranks, ranks);
}

bool vmi_stages_find(struct vmi_stages *stages, const struct vmi_plan *plan, uint32_t ranks)
{
    const struct vmi_coll_call *call = &plan->call;
    const struct vmi_layout *layout = plan->layout;
    struct vmi_span host = vmi_layout_host(layout, layout->host_at[plan->position]);
    uint32_t leader;
    /* To keep rank order, a plan takes each run of a host's ranks for a host. */
    if (vmi_span_size(host) != ranks || !vmi_plan_find_leader(plan, &leader))
        return false;
    stages->leads = leader == plan->position;
    stages->first = stages->last =
        (struct vmi_stage){NULL, {.root = leader - host.first, .element = call->element}};
    switch (call->collective) {
    case VMI_BARRIER:
        stages->first.method = vmi_shm_tree_arrive;
        stages->last.method = vmi_shm_tree_release;
        return true;
    case VMI_BCAST:
        return broadcasts_last(stages, call->size, ranks);
    case VMI_REDUCE:
        return reduces_first(stages, call->size, ranks);
    case VMI_ALLREDUCE:
        return reduces_first(stages, call->size, ranks) &&
               broadcasts_last(stages, call->size, ranks);
    case VMI_REDUCE_SCATTER:
        return reduces_first(stages, call->input.size * layout->size, ranks) &&
               scatters_last(stages, call, ranks);
    case VMI_GATHER:
        return gathers_first(stages, call->output.size, ranks);
    case VMI_SCATTER:
        return scatters_last(stages, call, ranks);
    case VMI_ALLGATHER:
        return gathers_first(stages, call->output.size, ranks) &&
               broadcasts_last(stages, call->output.size * layout->size, ranks);
    default:
        return false;
    }
}

static struct vmi_coll_stream staging(struct vmi_shm_coll *area, size_t part)
{
    if (!area->staging)
        area->staging = vmi_allocate(STAGING_PARTS * VMI_SHM_COLL_SLOT_BYTES);
    return (struct vmi_coll_stream){area->staging + part * VMI_SHM_COLL_SLOT_BYTES, NULL};
}

/* A copy, since the block may be in the output, or shorter than the room that it is given. */
static struct vmi_coll_stream own_block(const struct vmi_shm_coll_call *whole, uint32_t rank)
{
    const struct vmi_coll_call *call = whole->call;
    uint64_t block = call->output.size, given = VMI_MIN(block, call->size);
    struct vmi_coll_stream copy = staging(whole->area, OWN_BLOCK);
    vmi_coll_stream_read(call->in_place ? whole->output : whole->input,
                         call->in_place ? rank * block : 0, given, copy.base);
    memset(copy.base + given, 0, block - given);
    return copy;
}

void vmi_stages_begin(struct vmi_stages *stages, struct vmi_shm_coll *area,
                      struct vmi_execution *execution)
{
    stages->whole = (struct vmi_shm_coll_call){area, &execution->plan.call, execution->input,
                                               execution->output, execution->reducer};
    stages->gathered = staging(area, GATHERED);
    stages->received = staging(area, RECEIVED);
    if (stages->first.method) {
        struct vmi_coll_stream block;
        const struct vmi_coll_stream *input = execution->input;
        if (stages->first.call.collective == VMI_GATHER) {
            block = own_block(&stages->whole, execution->plan.rank);
            input = &block;
        }
        stages->first.method(&(struct vmi_shm_coll_call){area, &stages->first.call, input,
                                                         &stages->gathered, execution->reducer});
        execution->input = &stages->gathered;
    }
    if (stages->last.call.collective == VMI_SCATTER)
        execution->output = &stages->received;
    vmi_plan_stand_for_host(&execution->plan);
}

void vmi_stages_end(const struct vmi_stages *stages)
{
    if (stages->last.method)
        stages->last.method(&(struct vmi_shm_coll_call){stages->whole.area, &stages->last.call,
                                                        &stages->received, stages->whole.output,
                                                        stages->whole.reducer});
}
