#include "coll/plan/round.h"

#include "util/base.h"
#include "util/memory.h"

#include <stdlib.h>

void vmi_round_reset(struct vmi_round *round, bool output_overwrites_input)
{
    round->step_count = round->edge_count = 0;
    round->scratch_size = 0;
    round->output_overwrites_input = output_overwrites_input;
}

void vmi_round_free(struct vmi_round *round)
{
    free(round->steps);
    free(round->edges);
    *round = (struct vmi_round){0};
}

static void order(struct vmi_round *round, uint32_t earlier, uint32_t later)
{
    if (earlier == VMI_NO_STEP)
        return;
    if (round->edge_count == round->edge_capacity) {
        round->edge_capacity = VMI_MAX(8, 2 * round->edge_capacity);
        round->edges = vmi_reallocate(round->edges, round->edge_capacity, sizeof *round->edges);
    }
    round->edges[round->edge_count] =
        (struct vmi_step_edge){later, round->steps[earlier].first_edge};
    round->steps[earlier].first_edge = round->edge_count++;
    round->steps[later].waits++;
}

static uint32_t add(struct vmi_round *round, struct vmi_step step)
{
    if (round->step_count == round->step_capacity) {
        round->step_capacity = VMI_MAX(8, 2 * round->step_capacity);
        round->steps = vmi_reallocate(round->steps, round->step_capacity, sizeof *round->steps);
    }
    step.first_edge = VMI_NO_STEP;
    round->steps[round->step_count] = step;
    return round->step_count++;
}

static uint64_t padded(uint64_t length)
{
    return VMI_ROUND_UP(length, VMI_CACHE_LINE);
}

static struct vmi_coll_region take_scratch(struct vmi_round *round, uint64_t length)
{
    struct vmi_coll_region region = {VMI_SCRATCH, round->scratch_size, length};
    round->scratch_size += padded(length);
    return region;
}

/* Whether the value is the whole result of one step, in scratch, and nobody reads it yet. */
static bool is_spare(const struct vmi_round *round, struct vmi_value value)
{
    if (value.region.space != VMI_SCRATCH || value.producer == VMI_NO_STEP)
        return false;
    const struct vmi_step *producer = &round->steps[value.producer];
    return producer->kind != VMI_STEP_JOIN && producer->first_edge == VMI_NO_STEP &&
           producer->target.length == value.region.length;
}

void vmi_round_send(struct vmi_round *round, struct vmi_value value, uint32_t peer,
                    enum vmi_coll_channel channel)
{
    struct vmi_step send = {VMI_STEP_SEND, channel, peer, .source = value.region};
    order(round, value.producer, add(round, send));
}

struct vmi_value vmi_round_receive(struct vmi_round *round, uint64_t length, uint32_t peer,
                                   enum vmi_coll_channel channel)
{
    struct vmi_step receive = {VMI_STEP_RECEIVE, channel, peer,
                               .target = take_scratch(round, length)};
    return (struct vmi_value){receive.target, add(round, receive)};
}

struct vmi_value vmi_round_receive_over(struct vmi_round *round, struct vmi_value spent,
                                        uint32_t peer, enum vmi_coll_channel channel)
{
    uint32_t receive =
        add(round, (struct vmi_step){VMI_STEP_RECEIVE, channel, peer, .target = spent.region});
    order(round, spent.producer, receive);
    return (struct vmi_value){spent.region, receive};
}

static struct vmi_value reduce(struct vmi_round *round, struct vmi_value left,
                               struct vmi_value right, struct vmi_coll_region target)
{
    uint32_t step = add(round, (struct vmi_step){
                                   .kind = target.length ? VMI_STEP_REDUCE : VMI_STEP_JOIN,
                                   .source = left.region,
                                   .operand = right.region,
                                   .target = target,
                               });
    order(round, left.producer, step);
    order(round, right.producer, step);
    return (struct vmi_value){target, step};
}

struct vmi_value vmi_round_combine_keeping(struct vmi_round *round, struct vmi_value left,
                                           struct vmi_value right)
{
    return reduce(round, left, right, take_scratch(round, left.region.length));
}

struct vmi_value vmi_round_combine(struct vmi_round *round, struct vmi_value left,
                                   struct vmi_value right)
{
    if (is_spare(round, right))
        return reduce(round, left, right, right.region);
    if (is_spare(round, left))
        return reduce(round, left, right, left.region);
    return vmi_round_combine_keeping(round, left, right);
}

/* Returns the step after which the value is in target. */
static uint32_t move(struct vmi_round *round, struct vmi_value value, struct vmi_coll_region target)
{
    if (!is_spare(round, value)) {
        uint32_t copy =
            add(round, (struct vmi_step){VMI_STEP_COPY, .source = value.region, .target = target});
        order(round, value.producer, copy);
        return copy;
    }
    struct vmi_step *producer = &round->steps[value.producer];
    if (producer->kind == VMI_STEP_RECEIVE &&
        value.region.offset + padded(value.region.length) == round->scratch_size)
        round->scratch_size = value.region.offset;
    producer->target = target;
    return value.producer;
}

static bool reads_input(const struct vmi_step *step, struct vmi_coll_region region)
{
    const struct vmi_coll_region *read[] = {&step->source, &step->operand};
    for (size_t i = 0; i < VMI_COUNT_OF(read); i++)
        if (read[i]->space == VMI_INPUT && read[i]->offset < region.offset + region.length &&
            region.offset < read[i]->offset + read[i]->length)
            return true;
    return false;
}

struct vmi_value vmi_round_store(struct vmi_round *round, struct vmi_value value, uint64_t offset)
{
    struct vmi_coll_region target = {VMI_OUTPUT, offset, value.region.length};
    bool in_output = value.region.space == VMI_OUTPUT ||
                     (value.region.space == VMI_INPUT && round->output_overwrites_input);
    if (target.length == 0 || (in_output && value.region.offset == offset))
        return value;
    uint32_t writer = move(round, value, target);
    if (round->output_overwrites_input)
        for (uint32_t step = 0; step < round->step_count; step++)
            if (step != writer && reads_input(&round->steps[step], target))
                order(round, step, writer);
    return (struct vmi_value){target, writer};
}

struct vmi_value vmi_round_assembly(struct vmi_round *round, uint64_t length)
{
    return (struct vmi_value){take_scratch(round, length),
                              add(round, (struct vmi_step){.kind = VMI_STEP_JOIN})};
}

void vmi_round_put(struct vmi_round *round, struct vmi_value assembly, uint64_t offset,
                   struct vmi_value part)
{
    struct vmi_coll_region target = vmi_value_slice(assembly, offset, part.region.length).region;
    order(round, move(round, part, target), assembly.producer);
}
