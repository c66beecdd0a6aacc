#include "coll/plan/execution.h"

#include "util/memory.h"

#include <stdlib.h>

/* No new round starts once the window holds this many rounds for each site, or this much scratch,
 * nor while its tags could be mistaken for those of a round under way. */
enum { WINDOW_ROUNDS = 64, ROUND_TAGS = (1 << VMI_EXECUTION_TAG_BITS) / VMI_CHANNELS };
#define WINDOW_SCRATCH (8 * VMI_MIB)

/* Finished rounds are kept, up to this much memory, to spare the next call malloc and page
 * faults. */
#define SPARE_BYTES (4 * VMI_MIB)
#define BOUNCE_BYTES (64 * VMI_KIB)

/* A round under way. */
struct vmi_flight {
    struct vmi_list node, ready_node;
    struct vmi_round *round, own_round;
    uint64_t index;
    struct vmi_coll_stream scratch;
    uint64_t scratch_capacity, memory_size; /* the latter, with what the carrier may stage */
    uint32_t *ready;                        /* a queue; every step joins it once */
    uint32_t ready_capacity, ready_count, run_count, finished_count;
};

static struct vmi_list spares = {&spares, &spares};
static size_t spare_bytes;

static size_t footprint(const struct vmi_flight *flight)
{
    return sizeof *flight + flight->scratch_capacity +
           flight->own_round.step_capacity * sizeof(struct vmi_step);
}

static struct vmi_flight *take_flight(void)
{
    if (vmi_list_is_empty(&spares))
        return vmi_allocate_zeroed(1, sizeof(struct vmi_flight));
    struct vmi_flight *flight = VMI_CONTAINER_OF(spares.previous, struct vmi_flight, node);
    vmi_list_remove(&flight->node);
    spare_bytes -= footprint(flight);
    return flight;
}

static void free_flight(struct vmi_flight *flight)
{
    vmi_round_free(&flight->own_round);
    free(flight->scratch.base);
    free(flight->ready);
    free(flight);
}

static void give_back(struct vmi_flight *flight)
{
    if (spare_bytes + footprint(flight) > SPARE_BYTES) {
        free_flight(flight);
        return;
    }
    spare_bytes += footprint(flight);
    vmi_list_append(&spares, &flight->node);
}

void vmi_execution_drop_spares(void)
{
    vmi_list_for_each (node, &spares)
        free_flight(VMI_CONTAINER_OF(node, struct vmi_flight, node));
    vmi_list_init(&spares);
    spare_bytes = 0;
}

static void make_room(struct vmi_flight *flight)
{
    if (flight->scratch_capacity < flight->round->scratch_size) {
        free(flight->scratch.base);
        flight->scratch_capacity = flight->round->scratch_size;
        flight->scratch.base = vmi_allocate(flight->scratch_capacity);
    }
    if (flight->ready_capacity < flight->round->step_count) {
        flight->ready_capacity = flight->round->step_capacity;
        flight->ready = vmi_reallocate(flight->ready, flight->ready_capacity, sizeof(uint32_t));
    }
}

static uint64_t scattered_bytes(const struct vmi_execution *execution, const struct vmi_step *step)
{
    if (step->kind != VMI_STEP_SEND && step->kind != VMI_STEP_RECEIVE)
        return 0;
    const struct vmi_coll_region *region =
        step->kind == VMI_STEP_SEND ? &step->source : &step->target;
    if (region->space == VMI_SCRATCH)
        return 0;
    return (region->space == VMI_INPUT ? execution->input : execution->output)->ops ? region->length
                                                                                    : 0;
}

static void plan_round(const struct vmi_execution *execution, struct vmi_flight *flight)
{
    bool is_kept = execution->kept_round && execution->plan.round_count == 1;
    flight->round = is_kept ? execution->kept_round : &flight->own_round;
    if (is_kept && flight->round->step_count > 0)
        vmi_round_rewind(flight->round);
    else
        vmi_plan_round(&execution->plan, flight->index, flight->round);
}

static void open_round(struct vmi_execution *execution)
{
    struct vmi_flight *flight = take_flight();
    flight->index = execution->next_round++;
    plan_round(execution, flight);
    if (flight->round->step_count == 0) {
        give_back(flight);
        return;
    }
    make_room(flight);
    flight->ready_count = flight->run_count = flight->finished_count = 0;
    flight->memory_size = flight->round->scratch_size;
    for (uint32_t step = 0; step < flight->round->step_count; step++) {
        flight->memory_size += scattered_bytes(execution, &flight->round->steps[step]);
        if (flight->round->steps[step].waits == 0)
            flight->ready[flight->ready_count++] = step;
    }
    vmi_list_append(&execution->flights, &flight->node);
    vmi_list_append(&execution->ready, &flight->ready_node);
    execution->flight_count++;
    execution->scratch_size += flight->memory_size;
}

static void close_round(struct vmi_execution *execution, struct vmi_flight *flight)
{
    vmi_list_remove(&flight->node);
    execution->flight_count--;
    execution->scratch_size -= flight->memory_size;
    give_back(flight);
}

static bool may_open_round(const struct vmi_execution *execution)
{
    if (execution->next_round == execution->plan.round_count)
        return false;
    if (execution->flight_count == 0)
        return true;
    const struct vmi_flight *oldest =
        VMI_CONTAINER_OF(execution->flights.next, struct vmi_flight, node);
    return execution->flight_count <
               (uint64_t) WINDOW_ROUNDS * execution->plan.layout->site_count &&
           execution->scratch_size < WINDOW_SCRATCH &&
           execution->next_round - oldest->index < ROUND_TAGS;
}

static void finish_step(struct vmi_flight *flight, uint32_t step)
{
    struct vmi_round *round = flight->round;
    flight->finished_count++;
    for (uint32_t edge = round->steps[step].first_edge; edge != VMI_NO_STEP;
         edge = round->edges[edge].next)
        if (--round->steps[round->edges[edge].step].waits == 0)
            flight->ready[flight->ready_count++] = round->edges[edge].step;
}

void vmi_execution_arrived(const struct vmi_task *task)
{
    if (!task->flight) {
        task->execution->direct_messages--;
        return;
    }
    finish_step(task->flight, task->step);
    if (vmi_list_is_empty(&task->flight->ready_node))
        vmi_list_append(&task->execution->ready, &task->flight->ready_node);
}

/* A region, found. These and the like are passed by address, or to what is inlined: copying a
 * struct that was just written waits for all earlier stores, a message's to its peer among them. */
struct bytes {
    const struct vmi_coll_stream *stream;
    uint64_t offset, length;
    char *memory; /* NULL if they are not in one piece */
};

static const struct vmi_coll_stream *stream_of(const struct vmi_task *task, enum vmi_space space)
{
    if (space == VMI_SCRATCH)
        return &task->flight->scratch;
    return space == VMI_INPUT ? task->execution->input : task->execution->output;
}

static VMI_ALWAYS_INLINE struct bytes find(const struct vmi_task *task,
                                           const struct vmi_coll_region *region)
{
    const struct vmi_coll_stream *stream = stream_of(task, region->space);
    return (struct bytes){stream, region->offset, region->length,
                          vmi_coll_stream_locate(stream, region->offset, region->length)};
}

static void copy(const struct vmi_task *task, const struct vmi_coll_region *source,
                 const struct vmi_coll_region *destination)
{
    const struct bytes from = find(task, source), to = find(task, destination);
    if (from.memory) {
        vmi_coll_stream_write(to.stream, to.offset, to.length, from.memory);
    } else if (to.memory) {
        vmi_coll_stream_read(from.stream, from.offset, from.length, to.memory);
    } else {
        char *bounce = vmi_allocate(VMI_MIN(from.length, BOUNCE_BYTES));
        for (uint64_t done = 0; done < from.length; done += BOUNCE_BYTES) {
            uint64_t length = VMI_MIN(from.length - done, BOUNCE_BYTES);
            vmi_coll_stream_read(from.stream, from.offset + done, length, bounce);
            vmi_coll_stream_write(to.stream, to.offset + done, length, bounce);
        }
        free(bounce);
    }
}

static VMI_ALWAYS_INLINE const char *in_one_piece(struct bytes bytes, char *room)
{
    if (bytes.memory)
        return bytes.memory;
    vmi_coll_stream_read(bytes.stream, bytes.offset, bytes.length, room);
    return room;
}

static void reduce(const struct vmi_task *task, const struct vmi_step *step)
{
    const struct vmi_reducer *reducer = task->execution->reducer;
    const struct bytes left = find(task, &step->source), right = find(task, &step->operand),
                       target = find(task, &step->target);
    if (left.memory && right.memory && target.memory) {
        reducer->apply(reducer, left.memory, right.memory, target.memory, target.length);
        return;
    }
    char *room = vmi_allocate(2 * target.length), *result = room + target.length;
    reducer->apply(reducer, in_one_piece(left, room), in_one_piece(right, result), result,
                   target.length);
    vmi_coll_stream_write(target.stream, target.offset, target.length, result);
    free(room);
}

static void start_message(const struct vmi_task *task, const struct vmi_step *step)
{
    bool sends = step->kind == VMI_STEP_SEND;
    const struct vmi_coll_region *region = sends ? &step->source : &step->target;
    task->execution->carry(&(struct vmi_step_message){
        .sends = sends,
        .peer = step->peer,
        .tag = (uint32_t) (task->flight->index % ROUND_TAGS) * VMI_CHANNELS + step->channel,
        .stream = stream_of(task, region->space),
        .offset = region->offset,
        .length = region->length,
        .task = {task->execution, task->flight, task->step},
    });
}

static void run_step(const struct vmi_task *task)
{
    const struct vmi_step *step = &task->flight->round->steps[task->step];
    switch (step->kind) {
    case VMI_STEP_SEND:
    case VMI_STEP_RECEIVE:
        start_message(task, step);
        return;
    case VMI_STEP_COPY:
        copy(task, &step->source, &step->target);
        break;
    case VMI_STEP_REDUCE:
        reduce(task, step);
        break;
    case VMI_STEP_JOIN:
        break;
    }
    finish_step(task->flight, task->step);
}

static void run_ready_steps(struct vmi_execution *execution, struct vmi_flight *flight)
{
    /* NOLINTNEXTLINE(clang-analyzer-unix.Malloc): a flight that was freed has left the list */
    while (flight->run_count < flight->ready_count)
        run_step(&(struct vmi_task){execution, flight, flight->ready[flight->run_count++]});
    vmi_list_remove(&flight->ready_node);
    if (flight->finished_count == flight->round->step_count)
        close_round(execution, flight);
}

static void start_direct_message(const struct vmi_task *task, bool sends, uint32_t peer,
                                 const struct vmi_coll_region *region)
{
    if (region->length == 0)
        return;
    task->execution->direct_messages++;
    task->execution->carry(&(struct vmi_step_message){
        sends, peer, VMI_CHANNEL_ACROSS, stream_of(task, region->space), region->offset,
        region->length, .task.execution = task->execution});
}

/* Its steps need not be written down, since none waits for another. */
static void start_direct_round(struct vmi_execution *execution)
{
    const struct vmi_task task = {execution, NULL, 0};
    execution->next_round++;
    struct vmi_span distances = vmi_plan_direct_distances(&execution->plan);
    struct vmi_direct_turn turn;
    for (uint32_t distance = VMI_MAX(distances.first, 1); distance < distances.end; distance++) {
        vmi_plan_direct_turn(&execution->plan, distance, &turn);
        start_direct_message(&task, true, turn.to, &turn.source);
        start_direct_message(&task, false, turn.from, &turn.target);
    }
    if (distances.first > 0)
        return;
    vmi_plan_direct_turn(&execution->plan, 0, &turn);
    if (turn.source.length > 0)
        copy(&task, &turn.source, &turn.target);
}

void vmi_execution_start(struct vmi_execution *execution)
{
    vmi_list_init(&execution->flights);
    vmi_list_init(&execution->ready);
    execution->next_round = execution->scratch_size = 0;
    execution->flight_count = execution->direct_messages = 0;
    execution->advancing = false;
}

bool vmi_execution_advance(struct vmi_execution *execution)
{
    if (execution->advancing)
        return false;
    execution->advancing = true;
    if (execution->next_round == 0 && vmi_plan_is_direct(&execution->plan))
        start_direct_round(execution);
    for (;;) {
        if (!vmi_list_is_empty(&execution->ready))
            run_ready_steps(execution,
                            VMI_CONTAINER_OF(execution->ready.next, struct vmi_flight, ready_node));
        else if (may_open_round(execution))
            open_round(execution);
        else
            break;
    }
    execution->advancing = false;
    return execution->flight_count == 0 && execution->direct_messages == 0;
}

static bool reads(const struct vmi_coll_region *region, enum vmi_space space)
{
    return region->space == space && region->length > 0;
}

bool vmi_execution_will_read(const struct vmi_execution *execution, enum vmi_space space)
{
    if (execution->next_round < execution->plan.round_count)
        return true;
    vmi_list_for_each (node, &execution->flights) {
        const struct vmi_round *round = VMI_CONTAINER_OF(node, struct vmi_flight, node)->round;
        for (uint32_t i = 0; i < round->step_count; i++) {
            const struct vmi_step *step = &round->steps[i];
            if (step->waits > 0 && (reads(&step->source, space) || reads(&step->operand, space)))
                return true;
        }
    }
    return false;
}
