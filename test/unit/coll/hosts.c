#include "hosts.h"

#include "coll/shared/calls.h"
#include "coll/shared/stages.h"
#include "util/memory.h"

#include <stdlib.h>
#include <sys/mman.h>
#include <ucontext.h>

/* Few of its pages are touched. Valgrind takes a shorter jump for a deep call. */
#define STACK_BYTES (4 * VMI_MIB)

/* A message that has arrived, or a receive that waits for one. */
struct letter {
    struct vmi_list node;
    struct vmi_step_message message;
    uint32_t source;
    uint64_t call_number;
    char bytes[];
};

struct rank {
    ucontext_t context;
    struct vmi_shm_coll area; /* of size 0 if there is none */
    struct vmi_execution execution;
    struct vmi_list arrived, posted;
    uint64_t call_number;
    uint32_t entered, repeat;
    enum { READY, AWAITS_AREA, AWAITS_MESSAGE, FINISHED } state;
};

static struct world {
    struct hosts *hosts;
    uint32_t size;
    struct vmi_layout *layout;
    struct rank *ranks;
    struct rank_data *data; /* for each call, of each rank */
    ucontext_t scheduler;
    const char *fault;
} world;

static void give_way(struct rank *rank, int state)
{
    rank->state = state;
    rank->repeat = world.hosts->repeat;
    swapcontext(&rank->context, &world.scheduler);
}

static void wait_for_area(struct vmi_shm_coll *area)
{
    give_way(VMI_CONTAINER_OF(area, struct rank, area), AWAITS_AREA);
}

/* Nobody asks to be woken. */
static const struct vmi_shm_coll_ops ops = {wait_for_area, NULL};

static struct letter *take_match(struct vmi_list *list, const struct letter *wanted)
{
    vmi_list_for_each (node, list) {
        struct letter *letter = VMI_CONTAINER_OF(node, struct letter, node);
        if (letter->source == wanted->source && letter->call_number == wanted->call_number &&
            letter->message.tag == wanted->message.tag) {
            vmi_list_remove(node);
            return letter;
        }
    }
    return NULL;
}

static void deliver(struct letter *send, struct letter *receive)
{
    const struct vmi_step_message *message = &receive->message;
    if (message->length != send->message.length)
        world.fault = "a message had the wrong length";
    else if (message->length > 0)
        vmi_coll_stream_write(message->stream, message->offset, message->length, send->bytes);
    vmi_execution_arrived(&message->task);
    free(send);
    free(receive);
}

static void carry(const struct vmi_step_message *message)
{
    uint32_t me = world.hosts->running;
    bool sends = message->sends;
    struct rank *receiver = &world.ranks[sends ? message->peer : me];
    struct letter *letter = vmi_allocate(sizeof *letter + (sends ? message->length : 0));
    *letter = (struct letter){.message = *message,
                              .source = sends ? me : message->peer,
                              .call_number = world.ranks[me].call_number};
    if (sends && message->length > 0)
        vmi_coll_stream_read(message->stream, message->offset, message->length, letter->bytes);
    if (sends && world.hosts->on_send)
        world.hosts->on_send(me, message->peer);
    if (sends)
        vmi_execution_arrived(&message->task);
    struct letter *other = take_match(sends ? &receiver->posted : &receiver->arrived, letter);
    if (!other) {
        vmi_list_append(sends ? &receiver->arrived : &receiver->posted, &letter->node);
        return;
    }
    deliver(sends ? letter : other, sends ? other : letter);
    receiver->state = READY;
}

static void run_plan(struct rank *rank, const struct scenario *scenario,
                     const struct vmi_shm_coll_call *call)
{
    struct vmi_execution *execution = &rank->execution;
    *execution = (struct vmi_execution){
        .input = call->input, .output = call->output, .reducer = call->reducer, .carry = carry};
    vmi_plan_init(&execution->plan, call->call, world.layout, scenario->limits,
                  world.hosts->running);
    vmi_execution_start(execution);
    rank->call_number++;
    struct vmi_stages stages;
    bool is_staged = rank->area.size && vmi_stages_find(&stages, &execution->plan, rank->area.size);
    if (is_staged)
        vmi_stages_begin(&stages, &rank->area, execution);
    while ((!is_staged || stages.leads) && !vmi_execution_advance(execution))
        give_way(rank, AWAITS_MESSAGE);
    if (is_staged)
        vmi_stages_end(&stages);
    world.hosts->staged_calls += is_staged;
    vmi_plan_free(&execution->plan);
}

static void make_call(struct rank *rank, const struct scenario *scenario,
                      const struct rank_data *data)
{
    const struct vmi_coll_stream_ops *scattering = scenario->scattered ? &scattered_ops : NULL;
    struct vmi_coll_stream input = {(char *) data->input, scattering};
    struct vmi_coll_stream output = {(char *) data->output, scattering};
    struct symbol_reducer reducer = symbol_reducer(scenario);
    struct vmi_shm_coll_call call = {&rank->area, &data->call, &input, &output, &reducer.base};
    vmi_shm_coll_method *method =
        rank->area.size == world.size ? vmi_shm_coll_method_for(&data->call, world.size) : NULL;
    if (method)
        method(&call);
    else
        run_plan(rank, scenario, &call);
    world.hosts->whole_calls += method != NULL;
    if (reducer.divided_an_element)
        world.fault = "an element was divided";
    if (rank->area.has_failed)
        world.fault = "a slot had the wrong length";
}

static void live(void)
{
    struct hosts *hosts = world.hosts;
    uint32_t me = hosts->running;
    for (uint32_t call = 0; call < hosts->call_count; call++) {
        world.ranks[me].entered = call + 1;
        for (hosts->repeat = 0; hosts->repeat <= hosts->repeats; hosts->repeat++)
            make_call(&world.ranks[me], &hosts->calls[call], &world.data[call * world.size + me]);
        for (uint32_t other = 0; other < world.size; other++)
            if (hosts->calls[call].collective == VMI_BARRIER && world.ranks[other].entered <= call)
                world.fault = "a rank left the barrier before all had entered";
    }
    world.ranks[me].state = FINISHED;
}

static bool can_run(const struct rank *rank)
{
    return rank->state == READY ||
           (rank->state == AWAITS_AREA && vmi_shm_coll_has_news(&rank->area));
}

static void schedule(void)
{
    struct hosts *hosts = world.hosts;
    uint64_t random = hosts->seed;
    for (uint32_t next = 0, passed = 0; passed < world.size; next = (next + 1) % world.size) {
        if (!can_run(&world.ranks[next])) {
            passed++;
            continue;
        }
        hosts->running = next;
        hosts->repeat = world.ranks[next].repeat;
        swapcontext(&world.scheduler, &world.ranks[next].context);
        hosts->running = world.size;
        passed = 0;
        if (hosts->seed)
            next = (uint32_t) (random_next(&random) % world.size);
    }
}

static char *map(size_t size)
{
    char *memory = mmap(NULL, size, PROT_READ | PROT_WRITE,
                        MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    if (memory == MAP_FAILED)
        abort();
    return memory;
}

static void open_areas(char *memory)
{
    const struct vmi_layout *layout = world.layout;
    struct vmi_seat *seats = vmi_allocate_zeroed(world.size, sizeof *seats);
    for (uint32_t at = 0; world.hosts->seats && at < world.size; at++)
        seats[at] = world.hosts->seats[layout->rank_at[at]];
    for (uint32_t number = 0; number < layout->host_count; number++) {
        struct vmi_span host = vmi_layout_host(layout, number);
        uint32_t ranks = vmi_span_size(host);
        if (ranks > 1 && !(world.hosts->without_area >> number % 64 & 1))
            for (uint32_t at = host.first; at < host.end; at++)
                vmi_shm_coll_init(&world.ranks[layout->rank_at[at]].area, &ops, memory,
                                  seats + host.first, at - host.first, ranks);
        memory += vmi_shm_coll_memory_size(ranks);
    }
    free(seats);
}

static void create_rank(struct rank *rank, char *stack)
{
    vmi_list_init(&rank->arrived);
    vmi_list_init(&rank->posted);
    getcontext(&rank->context);
    rank->context.uc_stack = (stack_t){.ss_sp = stack, .ss_size = STACK_BYTES};
    rank->context.uc_link = &world.scheduler;
    makecontext(&rank->context, live, 0);
}

static void judge(void)
{
    struct hosts *hosts = world.hosts;
    hosts->digest = 0;
    for (uint32_t call = 0; call < hosts->call_count; call++) {
        struct rank_data *data = &world.data[call * world.size];
        if (!world.fault && !results_are_right(&hosts->calls[call], data))
            world.fault = "a result is wrong";
        for (uint32_t rank = 0; rank < world.size; rank++)
            hosts->digest = hosts->digest * 31 + output_digest(&data[rank]);
    }
    for (uint32_t rank = 0; rank < world.size; rank++)
        if (world.ranks[rank].state != FINISHED)
            world.fault = "deadlock";
        else if (!vmi_list_is_empty(&world.ranks[rank].arrived))
            world.fault = "a message was never matched";
}

const char *hosts_run(struct hosts *hosts)
{
    uint32_t size = hosts->calls[0].ranks, data_count = hosts->call_count * size;
    world = (struct world){hosts, size, vmi_layout_create(hosts->calls[0].places, size),
                           vmi_allocate_zeroed(size, sizeof(struct rank)),
                           .data = vmi_allocate_zeroed(data_count, sizeof(struct rank_data))};
    hosts->running = size;
    hosts->whole_calls = hosts->staged_calls = hosts->areas_size = 0;
    for (uint32_t host = 0; host < world.layout->host_count; host++)
        hosts->areas_size +=
            vmi_shm_coll_memory_size(vmi_span_size(vmi_layout_host(world.layout, host)));
    char *areas = map(hosts->areas_size), *stacks = map(size * STACK_BYTES);
    hosts->areas = areas;
    open_areas(areas);
    for (uint32_t i = 0; i < data_count; i++)
        rank_data_init(&world.data[i], &hosts->calls[i / size], i % size);
    for (uint32_t rank = 0; rank < size; rank++)
        create_rank(&world.ranks[rank], stacks + rank * STACK_BYTES);

    schedule();
    judge();

    for (uint32_t i = 0; i < data_count; i++)
        rank_data_free(&world.data[i]);
    for (uint32_t rank = 0; rank < size; rank++)
        vmi_shm_coll_free(&world.ranks[rank].area);
    vmi_execution_drop_spares();
    vmi_layout_destroy(world.layout);
    munmap(areas, hosts->areas_size);
    munmap(stacks, size * STACK_BYTES);
    free(world.ranks);
    free(world.data);
    return world.fault;
}
