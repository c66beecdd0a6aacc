#include "simulator.h"

#include "coll/plan/execution.h"
#include "util/memory.h"

#include <stdlib.h>

enum { BUCKETS_PER_RANK = 64 };

struct rank {
    struct vmi_execution execution;
    struct vmi_coll_stream input, output;
    struct world *world;
    uint64_t messages;
    bool finished;
};

/* A send or a receive that is waiting for the other. */
struct half {
    struct vmi_list node;
    struct vmi_step_message message;
    uint32_t source, destination;
    char *copy;           /* of a send that has ended already */
    struct half *receive; /* once matched */
};

struct pile {
    struct half **halves;
    size_t count, capacity;
};

struct world {
    const struct scenario *scenario;
    struct symbol_reducer reducer;
    struct rank *ranks;
    struct vmi_list *unmatched; /* a hash table */
    size_t bucket_count;
    struct pile matched, crossing;
    uint64_t *sent, *received; /* by site */
    uint32_t started;
    struct vmi_layout *layout;
    uint64_t random;
    struct outcome outcome;
};

static void pile_add(struct pile *pile, struct half *half)
{
    if (pile->count == pile->capacity) {
        pile->capacity = VMI_MAX(64, 2 * pile->capacity);
        pile->halves = vmi_reallocate(pile->halves, pile->capacity, sizeof(struct half *));
    }
    pile->halves[pile->count++] = half;
}

static void match(struct world *world, struct half *half)
{
    uint64_t key = ((uint64_t) half->source << 20 | half->destination) << 16 | half->message.tag;
    struct vmi_list *bucket = &world->unmatched[random_next(&key) % world->bucket_count];
    vmi_list_for_each (node, bucket) {
        struct half *other = VMI_CONTAINER_OF(node, struct half, node);
        if (other->message.sends != half->message.sends && other->source == half->source &&
            other->destination == half->destination && other->message.tag == half->message.tag) {
            struct half *send = half->message.sends ? half : other;
            send->receive = half->message.sends ? other : half;
            vmi_list_remove(node);
            pile_add(&world->matched, send);
            return;
        }
    }
    vmi_list_append(bucket, &half->node);
}

static char *contents(const struct vmi_step_message *message)
{
    char *copy = vmi_allocate(message->length + 1);
    if (message->length > 0)
        vmi_coll_stream_read(message->stream, message->offset, message->length, copy);
    return copy;
}

static uint32_t site_of(const struct world *world, uint32_t rank)
{
    return world->layout->site_at[world->layout->position_of[rank]];
}

static void count_crossing(struct world *world, const struct half *send)
{
    struct outcome *outcome = &world->outcome;
    uint64_t sent = world->sent[site_of(world, send->source)] += send->message.length;
    uint64_t received = world->received[site_of(world, send->destination)] += send->message.length;
    outcome->most_sent = VMI_MAX(outcome->most_sent, sent);
    outcome->most_received = VMI_MAX(outcome->most_received, received);
    outcome->wan_bytes += send->message.length;
    outcome->wan_messages++;
}

static void carry(const struct vmi_step_message *message)
{
    struct rank *rank = VMI_CONTAINER_OF(message->task.execution, struct rank, execution);
    struct world *world = rank->world;
    uint32_t me = rank->execution.plan.rank;
    struct half *half = vmi_allocate(sizeof *half);
    *half = (struct half){.message = *message,
                          .source = message->sends ? me : message->peer,
                          .destination = message->sends ? message->peer : me};
    rank->messages++;
    world->outcome.most_messages = VMI_MAX(world->outcome.most_messages, rank->messages);
    world->outcome.most_scratch =
        VMI_MAX(world->outcome.most_scratch, rank->execution.scratch_size);
    bool crosses = message->sends && site_of(world, me) != site_of(world, message->peer);
    const struct vmi_place *places = world->scenario->places;
    if (crosses || (message->sends && places[me].host != places[message->peer].host))
        world->outcome.bytes_between_hosts += message->length;
    if (crosses)
        count_crossing(world, half);
    if (crosses && world->scenario->network == NETWORK_TIMED) {
        half->copy = contents(message);
        vmi_execution_arrived(&message->task);
        pile_add(&world->crossing, half);
    } else {
        match(world, half);
    }
}

static void advance(struct world *world, struct rank *rank)
{
    rank->finished = vmi_execution_advance(&rank->execution);
    if (rank->finished && world->scenario->collective == VMI_BARRIER &&
        world->started < world->scenario->ranks)
        world->outcome.fault = "a rank left the barrier before all had entered";
}

static void deliver(struct world *world, struct half *send)
{
    const struct vmi_step_message *receive = &send->receive->message;
    char *bytes = send->copy ? send->copy : contents(&send->message);
    if (receive->length != send->message.length)
        world->outcome.fault = "a message had the wrong length";
    else if (receive->length > 0)
        vmi_coll_stream_write(receive->stream, receive->offset, receive->length, bytes);
    if (!send->copy) {
        vmi_execution_arrived(&send->message.task);
        advance(world, &world->ranks[send->source]);
    }
    vmi_execution_arrived(&receive->task);
    advance(world, &world->ranks[send->destination]);
    free(bytes);
    free(send->receive);
    free(send);
}

static void deliver_matched(struct world *world)
{
    struct pile *matched = &world->matched;
    while (matched->count > 0) {
        size_t chosen = random_next(&world->random) % matched->count;
        struct half *send = matched->halves[chosen];
        matched->halves[chosen] = matched->halves[--matched->count];
        deliver(world, send);
    }
}

static void start_rank(struct world *world, const struct rank_data *data, uint32_t number)
{
    const struct vmi_coll_stream_ops *ops = world->scenario->scattered ? &scattered_ops : NULL;
    struct rank *rank = &world->ranks[number];
    *rank = (struct rank){
        .execution = {.input = &rank->input,
                      .output = &rank->output,
                      .reducer = &world->reducer.base,
                      .carry = carry},
        .input = {(char *) data->input, ops},
        .output = {(char *) data->output, ops},
        .world = world,
    };
    vmi_plan_init(&rank->execution.plan, &data->call, world->layout, world->scenario->limits,
                  number);
    vmi_execution_start(&rank->execution);
    world->started++;
    advance(world, rank);
}

/* Ranks join one at a time, from a random one on, and the others get as far as they can. */
static void run(struct world *world, const struct rank_data *data)
{
    uint32_t ranks = world->scenario->ranks;
    uint32_t first = (uint32_t) (random_next(&world->random) % VMI_MAX(ranks, 1));
    for (uint32_t i = 0; i < ranks; i++) {
        start_rank(world, &data[(first + i) % ranks], (first + i) % ranks);
        if (world->scenario->collective == VMI_BARRIER || random_next(&world->random) % 2)
            deliver_matched(world);
    }
    for (deliver_matched(world); world->crossing.count > 0; deliver_matched(world)) {
        world->outcome.latencies++;
        for (size_t i = 0; i < world->crossing.count; i++)
            match(world, world->crossing.halves[i]);
        world->crossing.count = 0;
    }
}

static void judge(struct world *world, const struct rank_data *data)
{
    const struct scenario *scenario = world->scenario;
    struct outcome *outcome = &world->outcome;
    if (!outcome->fault && !results_are_right(scenario, data))
        outcome->fault = "a result is wrong";
    for (size_t i = 0; i < world->bucket_count; i++)
        if (!vmi_list_is_empty(&world->unmatched[i]))
            outcome->fault = "a message was never matched";
    for (uint32_t rank = 0; rank < scenario->ranks; rank++)
        if (!world->ranks[rank].finished)
            outcome->fault = "deadlock";
    if (world->reducer.divided_an_element)
        outcome->fault = "an element was divided";
    outcome->digest = output_digest(&data[scenario->ranks - 1]);
}

struct outcome simulate(const struct scenario *scenario)
{
    uint32_t ranks = scenario->ranks;
    struct world world = {
        .scenario = scenario,
        .reducer = symbol_reducer(scenario),
        .ranks = vmi_allocate_zeroed(ranks, sizeof(struct rank)),
        .bucket_count = (size_t) ranks * BUCKETS_PER_RANK,
        .sent = vmi_allocate_zeroed(ranks, sizeof(uint64_t)),
        .received = vmi_allocate_zeroed(ranks, sizeof(uint64_t)),
        .layout = vmi_layout_create(scenario->places, ranks),
        .random = scenario->delivery_seed,
    };
    world.unmatched = vmi_allocate_zeroed(world.bucket_count, sizeof *world.unmatched);
    for (size_t i = 0; i < world.bucket_count; i++)
        vmi_list_init(&world.unmatched[i]);
    struct rank_data *data = vmi_allocate_zeroed(ranks, sizeof *data);
    for (uint32_t rank = 0; rank < ranks; rank++)
        rank_data_init(&data[rank], scenario, rank);

    run(&world, data);
    judge(&world, data);

    for (uint32_t rank = 0; rank < ranks; rank++) {
        vmi_plan_free(&world.ranks[rank].execution.plan);
        rank_data_free(&data[rank]);
    }
    vmi_execution_drop_spares();
    vmi_layout_destroy(world.layout);
    void *blocks[] = {data,           world.ranks,          world.unmatched,      world.sent,
                      world.received, world.matched.halves, world.crossing.halves};
    for (size_t i = 0; i < VMI_COUNT_OF(blocks); i++)
        free(blocks[i]);
    return world.outcome;
}
