/* usage: sweep SEED BATCHES [LARGEST_ITEMS]
 * Random collectives, each checked against a model: every operation and form, on split and
 * reordered communicators and between groups, with several under way at once. Arguments that MPI
 * does not need at a rank are useless there, and a small input is overwritten before the wait. */
#include "coll/model.h"

enum { MOST_AT_ONCE = 3, COMMUNICATORS = 6, PERSISTENT_STARTS = 3 };
/* The default of -eagerisendcopy. */
enum { SMALL_ITEMS = 16384 / sizeof(struct item) };

struct communicator {
    MPI_Comm handle;
    struct members group, peers;
};

/* One buffer, as MPI wants it. */
struct arguments {
    void *address;
    int count;
    MPI_Datatype type;
    int *counts, *displacements;
    MPI_Count *counts_c;
    MPI_Aint *displacements_c;
    MPI_Datatype *types;
};

static MPI_Op composition, addition;

static void combine_all(bool adds, char *left, char *right, int count, MPI_Datatype type)
{
    MPI_Aint start, extent, unused;
    MPI_Type_get_extent(type, &unused, &extent);
    MPI_Type_get_true_extent(type, &start, &unused);
    for (MPI_Aint at = start; at < start + count * extent; at += extent) {
        struct item *target = (struct item *) (right + at);
        *target = combine(adds, *(struct item *) (left + at), *target);
    }
}

/* NOLINTBEGIN(readability-non-const-parameter): MPI fixes the signature */
static void compose_all(void *left, void *right, int *count, MPI_Datatype *type)
{
    combine_all(false, left, right, *count, *type);
}

static void add_all(void *left, void *right, int *count, MPI_Datatype *type)
{
    combine_all(true, left, right, *count, *type);
}
/* NOLINTEND(readability-non-const-parameter) */

static MPI_Datatype make_type(enum shape shape, MPI_Aint start)
{
    if (shape == WORDS)
        return MPI_UINT32_T;
    MPI_Datatype pair, item;
    MPI_Type_create_hindexed_block(1, 2, &start, MPI_UINT32_T, &pair);
    MPI_Type_create_resized(pair, start, (MPI_Aint) (stride_of(shape) * sizeof(uint32_t)), &item);
    MPI_Type_free(&pair);
    MPI_Type_commit(&item);
    return item;
}

static struct arguments describe(const struct call *call, const struct buffer *buffer)
{
    MPI_Aint start = buffer->shape == SHIFTED_PAIRS ? -SHIFT_BYTES : 0;
    if (buffer->shape == ABSOLUTE_PAIRS)
        MPI_Get_address(buffer->words, &start);
    int per_item = buffer->shape == WORDS ? 2 : 1;
    int unit =
        call->kind == ALLTOALLW ? (int) (stride_of(buffer->shape) * sizeof(uint32_t)) : per_item;
    struct arguments made = {
        buffer->shape == ABSOLUTE_PAIRS ? MPI_BOTTOM : (char *) buffer->words - start,
        buffer->items[0] * per_item,
        make_type(buffer->shape, start),
        zeroed(MOST_RANKS * sizeof(int)),
        zeroed(MOST_RANKS * sizeof(int)),
        zeroed(MOST_RANKS * sizeof(MPI_Count)),
        zeroed(MOST_RANKS * sizeof(MPI_Aint)),
        zeroed(MOST_RANKS * sizeof(MPI_Datatype)),
    };
    for (int block = 0; block < buffer->block_count; block++) {
        made.counts_c[block] = made.counts[block] = buffer->items[block] * per_item;
        made.displacements_c[block] = made.displacements[block] = buffer->starts[block] * unit;
        made.types[block] = buffer->items[block] > 0 ? made.type : MPI_DATATYPE_NULL;
    }
    return made;
}

/* The arrays must last as long as the call, but the datatype need not. */
static void let_go_of_type(struct arguments *arguments)
{
    if (arguments->type != MPI_UINT32_T)
        MPI_Type_free(&arguments->type);
}

static void free_arrays(const struct arguments *arguments)
{
    free(arguments->counts);
    free(arguments->displacements);
    free(arguments->counts_c);
    free(arguments->displacements_c);
    free(arguments->types);
}

static int root_argument(const struct call *call)
{
    if (holds(call->peers, call->root))
        return call->root - call->peers.first;
    return call->me == call->root ? MPI_ROOT : MPI_PROC_NULL;
}

#define SEND(suffix) s.address, s.count, s.type
#define RECEIVE(suffix) r.address, r.count, r.type
#define SEND_V(suffix) s.address, s.counts##suffix, s.displacements##suffix, s.type
#define RECEIVE_V(suffix) r.address, r.counts##suffix, r.displacements##suffix, r.type
#define SEND_W(suffix) s.address, s.counts##suffix, s.displacements##suffix, s.types
#define RECEIVE_W(suffix) r.address, r.counts##suffix, r.displacements##suffix, r.types
#define BUFFERS(suffix) s.address, r.address
#define OPERANDS(suffix) operand->count, operand->type, op
#define OPERANDS_V(suffix) operand->counts##suffix, operand->type, op
#define INVOKE(name, nonblocking_name, first, second, ...)                                         \
    (call->has_large_counts ? IN_FORM(call->form, &call->request, _c, name, nonblocking_name,      \
                                      first(_c), second(_c), __VA_ARGS__)                          \
                            : IN_FORM(call->form, &call->request, , name, nonblocking_name,        \
                                      first(), second(), __VA_ARGS__))
#define WHOLE(suffix) whole->address
#define WHOLE_LENGTH(suffix) whole->count, whole->type

/* NOLINTNEXTLINE(readability-function-cognitive-complexity,readability-function-size): a table */
static int invoke(struct call *call, const struct arguments *send, const struct arguments *receive)
{
    const struct arguments useless = {.count = 7, .type = MPI_DATATYPE_NULL};
    bool needs_receive = takes(call) || call->kind == EXSCAN;
    struct arguments s = gives(call) ? *send : useless, r = needs_receive ? *receive : useless;
    if (works_in_send_buffer(call))
        r = s;
    if (call->in_place && has(call, FROM_ROOT))
        r.address = MPI_IN_PLACE;
    else if (call->in_place)
        s = (struct arguments){MPI_IN_PLACE, useless.count, .type = useless.type};
    const struct arguments *operand = send, *whole = gives(call) ? send : receive;
    MPI_Op op = call->send.shape == WORDS ? MPI_SUM : call->adds ? addition : composition;
    MPI_Comm comm = call->comm;
    int root = root_argument(call);
    switch (call->kind) {
    case BCAST:
        return INVOKE(Bcast, Ibcast, WHOLE, WHOLE_LENGTH, root, comm);
    case REDUCE:
        return INVOKE(Reduce, Ireduce, BUFFERS, OPERANDS, root, comm);
    case ALLREDUCE:
        return INVOKE(Allreduce, Iallreduce, BUFFERS, OPERANDS, comm);
    case SCAN:
        return INVOKE(Scan, Iscan, BUFFERS, OPERANDS, comm);
    case EXSCAN:
        return INVOKE(Exscan, Iexscan, BUFFERS, OPERANDS, comm);
    case REDUCE_SCATTER_BLOCK:
        return INVOKE(Reduce_scatter_block, Ireduce_scatter_block, BUFFERS, OPERANDS, comm);
    case REDUCE_SCATTER:
        return INVOKE(Reduce_scatter, Ireduce_scatter, BUFFERS, OPERANDS_V, comm);
    case GATHER:
        return INVOKE(Gather, Igather, SEND, RECEIVE, root, comm);
    case GATHERV:
        return INVOKE(Gatherv, Igatherv, SEND, RECEIVE_V, root, comm);
    case ALLGATHER:
        return INVOKE(Allgather, Iallgather, SEND, RECEIVE, comm);
    case ALLGATHERV:
        return INVOKE(Allgatherv, Iallgatherv, SEND, RECEIVE_V, comm);
    case SCATTER:
        return INVOKE(Scatter, Iscatter, SEND, RECEIVE, root, comm);
    case SCATTERV:
        return INVOKE(Scatterv, Iscatterv, SEND_V, RECEIVE, root, comm);
    case ALLTOALL:
        return INVOKE(Alltoall, Ialltoall, SEND, RECEIVE, comm);
    case ALLTOALLV:
        return INVOKE(Alltoallv, Ialltoallv, SEND_V, RECEIVE_V, comm);
    case ALLTOALLW:
        return INVOKE(Alltoallw, Ialltoallw, SEND_W, RECEIVE_W, comm);
    default:
        return IN_FORM(call->form, &call->request, , Barrier, Ibarrier, comm);
    }
}

static void choose_shapes(struct call *call)
{
    if (has(call, REDUCES)) {
        uint64_t common = call->seed;
        call->send.shape = call->receive.shape = next_random(&common) % ABSOLUTE_PAIRS;
        call->adds = call->send.shape == WORDS || next_random(&common) % 3 == 0;
        return;
    }
    uint64_t own = call->seed + (uint64_t) call->me;
    call->send.shape = next_random(&own) % SHAPES;
    call->receive.shape = next_random(&own) % SHAPES;
}

static void choose(struct call *call, uint64_t *random, const struct communicator *comms,
                   long largest)
{
    const struct communicator *comm = &comms[next_random(random) % COMMUNICATORS];
    *call = (struct call){.comm = comm->handle,
                          .group = comm->group,
                          .peers = comm->peers,
                          .request = MPI_REQUEST_NULL};
    MPI_Comm_rank(call->comm, &call->me);
    call->me += call->group.first;
    do
        call->kind = next_random(random) % KIND_COUNT;
    while (has(call, SCANS) && is_between_groups(call));
    call->form = next_random(random) % 2 ? BLOCKING : NONBLOCKING + next_random(random) % 2;
    call->has_large_counts = next_random(random) % 3 == 0;
    int members = call->group.count + (is_between_groups(call) ? call->peers.count : 0);
    call->root = (int) (next_random(random) % (uint64_t) members);
    long limit = largest >> next_random(random) % (uint64_t) (64 - __builtin_clzl(largest));
    call->items = (int) (next_random(random) % (uint64_t) (limit + 1));
    call->in_place = next_random(random) % 3 == 0 && call->kind != BCAST &&
                     !is_between_groups(call) &&
                     (!has(call, FROM_ROOT | TO_ROOT) || call->me == call->root);
    call->data_seed = call->seed = next_random(random);
    choose_shapes(call);
    lay_out(call, &call->send, true);
    lay_out(call, &call->receive, false);
}

static bool overwrites_input(const struct call *call)
{
    bool input_is_apart = !call->in_place || has(call, FROM_ROOT);
    return call->form == NONBLOCKING && input_is_apart && call->send.largest_block <= SMALL_ITEMS;
}

static void require(const struct call *call, bool condition, const char *fault)
{
    if (condition)
        return;
    fprintf(stderr, "%s %s at %d of %d%s: form %d, root %d, %d items, shapes %d %d%s%s\n", fault,
            kinds[call->kind].name, call->me, call->group.count,
            is_between_groups(call) ? " between groups" : "", call->form, call->root, call->items,
            call->send.shape, call->receive.shape, call->in_place ? ", in place" : "",
            call->has_large_counts ? ", large counts" : "");
    MPI_Abort(MPI_COMM_WORLD, 1);
}

struct running {
    struct call call;
    struct arguments send, receive;
};

static void start_again(struct call *call)
{
    call->data_seed++;
    fill(call, &call->send, &call->receive);
    require(call, MPI_Start(&call->request) == MPI_SUCCESS, "could not start");
}

static void start(struct running *running)
{
    struct call *call = &running->call;
    running->send = describe(call, &call->send);
    running->receive = describe(call, &call->receive);
    fill(call, &call->send, &call->receive);
    require(call, invoke(call, &running->send, &running->receive) == MPI_SUCCESS, "failed");
    let_go_of_type(&running->send);
    let_go_of_type(&running->receive);
    if (overwrites_input(call))
        memset(call->send.words, 0, call->send.bytes);
    if (call->form == PERSISTENT)
        start_again(call);
}

static void complete(struct running *running)
{
    struct call *call = &running->call;
    for (int run = 0; run < (call->form == PERSISTENT ? PERSISTENT_STARTS : 1); run++) {
        if (run > 0)
            start_again(call);
        /* NOLINTNEXTLINE(clang-analyzer-optin.mpi.MPI-Checker): the request comes from invoke */
        require(call, MPI_Wait(&call->request, MPI_STATUS_IGNORE) == MPI_SUCCESS, "failed");
        require(call, is_right(call, overwrites_input(call)), "wrong");
    }
    if (call->form == PERSISTENT)
        MPI_Request_free(&call->request);
    free_arrays(&running->send);
    free_arrays(&running->receive);
    free(call->send.words);
    free(call->receive.words);
}

static struct communicator within_group(MPI_Comm handle)
{
    struct members all = {0, 0};
    MPI_Comm_size(handle, &all.count);
    return (struct communicator){handle, all, all};
}

static struct communicator between_groups(int first_high)
{
    if (first_high == 0) {
        MPI_Comm alone;
        MPI_Comm_dup(MPI_COMM_SELF, &alone);
        return within_group(alone);
    }
    struct members low = {0, first_high}, high = {first_high, world_size() - first_high};
    bool is_low = holds(low, world_rank());
    return (struct communicator){join_groups(first_high), is_low ? low : high, is_low ? high : low};
}

static void make_communicators(struct communicator *comms, uint64_t seed)
{
    uint64_t own = seed * MOST_RANKS + (uint64_t) world_rank();
    MPI_Comm made[4];
    MPI_Comm_dup(MPI_COMM_WORLD, &made[0]);
    MPI_Comm_split(MPI_COMM_WORLD, 0, (int) (next_random(&own) % 1000), &made[1]);
    MPI_Comm_split(MPI_COMM_WORLD, next_random(&own) % 3 == 0, -world_rank(), &made[2]);
    MPI_Comm_split_type(MPI_COMM_WORLD, MPI_COMM_TYPE_SHARED, 0, MPI_INFO_NULL, &made[3]);
    for (int i = 0; i < 4; i++)
        comms[i] = within_group(made[i]);
    comms[4] = between_groups(world_size() / 2);
    comms[5] = between_groups(world_size() - 1);
    for (int i = 0; i < COMMUNICATORS; i++)
        MPI_Comm_set_errhandler(comms[i].handle, MPI_ERRORS_RETURN);
}

int main(int argc, char **argv)
{
    MPI_Init(&argc, &argv);
    CHECK(argc >= 3 && world_size() <= MOST_RANKS);
    uint64_t random = (uint64_t) number(argv[1]);
    MPI_Op_create(compose_all, false, &composition);
    MPI_Op_create(add_all, true, &addition);
    struct communicator comms[COMMUNICATORS];
    make_communicators(comms, random);

    static struct running calls[MOST_AT_ONCE];
    for (long batch = number(argv[2]); batch > 0; batch--) {
        int count = 1 + (int) (next_random(&random) % MOST_AT_ONCE);
        for (int i = 0; i < count; i++) {
            choose(&calls[i].call, &random, comms, argc > 3 ? number(argv[3]) : 1 << 17);
            start(&calls[i]);
        }
        while (count-- > 0)
            complete(&calls[count]);
    }

    for (int i = 0; i < COMMUNICATORS; i++)
        MPI_Comm_free(&comms[i].handle);
    MPI_Op_free(&composition);
    MPI_Op_free(&addition);
    return finish();
}
