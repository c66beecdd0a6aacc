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

void vmi_round_rewind(struct vmi_round *round)
{
    for (uint32_t edge = 0; edge < round->edge_count; edge++)
        round->steps[round->edges[edge].step].waits++;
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

/* The caller fills the step in where it lies, which is much faster than a copy. */
static struct vmi_step *add(struct vmi_round *round, enum vmi_step_kind kind)
{
    if (round->step_count == round->step_capacity) {
        round->step_capacity = VMI_MAX(8, 2 * round->step_capacity);
        round->steps = vmi_reallocate(round->steps, round->step_capacity, sizeof *round->steps);
    }
    struct vmi_step *step = &round->steps[round->step_count++];
    step->kind = kind;
    step->channel = 0;
    step->peer = step->waits = 0;
    step->first_edge = VMI_NO_STEP;
    step->source = step->operand = step->target = (struct vmi_coll_region){0};
    return step;
}

static uint32_t latest(const struct vmi_round *round)
{
    return round->step_count - 1;
}

static struct vmi_step *add_message(struct vmi_round *round, enum vmi_step_kind kind, uint32_t peer,
                                    enum vmi_coll_channel channel)
{
    struct vmi_step *step = add(round, kind);
    step->peer = peer;
    step->channel = channel;
    return step;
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
    add_message(round, VMI_STEP_SEND, peer, channel)->source = value.region;
    order(round, value.producer, latest(round));
}

struct vmi_value vmi_round_receive(struct vmi_round *round, uint64_t length, uint32_t peer,
                                   enum vmi_coll_channel channel)
{
    uint64_t offset = take_scratch(round, length).offset;
    add_message(round, VMI_STEP_RECEIVE, peer, channel)->target =
        (struct vmi_coll_region){VMI_SCRATCH, offset, length};
    return (struct vmi_value){{VMI_SCRATCH, offset, length}, latest(round)};
}

struct vmi_value vmi_round_receive_over(struct vmi_round *round, struct vmi_value spent,
                                        uint32_t peer, enum vmi_coll_channel channel)
{
    add_message(round, VMI_STEP_RECEIVE, peer, channel)->target = spent.region;
    order(round, spent.producer, latest(round));
    return (struct vmi_value){spent.region, latest(round)};
}

static VMI_ALWAYS_INLINE struct vmi_value reduce(struct vmi_round *round, struct vmi_value left,
                                                 struct vmi_value right,
                                                 struct vmi_coll_region target)
{
    struct vmi_step *step = add(round, target.length ? VMI_STEP_REDUCE : VMI_STEP_JOIN);
    step->source = left.region;
    step->operand = right.region;
    step->target = target;
    order(round, left.producer, latest(round));
    order(round, right.producer, latest(round));
    return (struct vmi_value){{target.space, target.offset, target.length}, latest(round)};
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
        struct vmi_step *copy = add(round, VMI_STEP_COPY);
        copy->source = value.region;
        copy->target = target;
        order(round, value.producer, latest(round));
        return latest(round);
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
    add(round, VMI_STEP_JOIN);
    return (struct vmi_value){take_scratch(round, length), latest(round)};
}

void vmi_round_put(struct vmi_round *round, struct vmi_value assembly, uint64_t offset,
                   struct vmi_value part)
{
    struct vmi_coll_region target = vmi_value_slice(assembly, offset, part.region.length).region;
    order(round, move(round, part, target), assembly.producer);
}
