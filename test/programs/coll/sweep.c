/* usage: sweep SEED BATCHES [LARGEST_ITEMS]
 * Random collectives, each checked against a model: every operation and form, on split and
 * reordered communicators, with several under way at once. The data are items of two words, which
 * each rank lays out in its own way. */
#include "netmod/check.h"

#include <stdbool.h>

enum { MOST_RANKS = 64, MOST_AT_ONCE = 3, COMMUNICATORS = 4, UNTOUCHED = 0xee };

enum trait {
    SENDS_BLOCKS = 1,
    RECEIVES_BLOCKS = 2,
    UNEVEN = 4,
    REDUCES = 8,
    FROM_ROOT = 16,
    TO_ROOT = 32,
};

#define KINDS(X)                                                                                   \
    X(BARRIER, 0)                                                                                  \
    X(BCAST, FROM_ROOT)                                                                            \
    X(REDUCE, REDUCES | TO_ROOT)                                                                   \
    X(ALLREDUCE, REDUCES)                                                                          \
    X(SCAN, REDUCES)                                                                               \
    X(EXSCAN, REDUCES)                                                                             \
    X(REDUCE_SCATTER_BLOCK, REDUCES | SENDS_BLOCKS)                                                \
    X(REDUCE_SCATTER, REDUCES | SENDS_BLOCKS | UNEVEN)                                             \
    X(GATHER, RECEIVES_BLOCKS | TO_ROOT)                                                           \
    X(GATHERV, RECEIVES_BLOCKS | TO_ROOT | UNEVEN)                                                 \
    X(ALLGATHER, RECEIVES_BLOCKS)                                                                  \
    X(ALLGATHERV, RECEIVES_BLOCKS | UNEVEN)                                                        \
    X(SCATTER, SENDS_BLOCKS | FROM_ROOT)                                                           \
    X(SCATTERV, SENDS_BLOCKS | FROM_ROOT | UNEVEN)                                                 \
    X(ALLTOALL, SENDS_BLOCKS | RECEIVES_BLOCKS)                                                    \
    X(ALLTOALLV, SENDS_BLOCKS | RECEIVES_BLOCKS | UNEVEN)                                          \
    X(ALLTOALLW, SENDS_BLOCKS | RECEIVES_BLOCKS | UNEVEN)
#define NAME(name, traits) name,
#define ROW(name, traits) {#name, traits},
enum kind { KINDS(NAME) KIND_COUNT };
static const struct {
    const char *name;
    unsigned traits;
} kinds[] = {KINDS(ROW)};

enum form { BLOCKING, NONBLOCKING, PERSISTENT };
enum shape { WORDS, PAIRS, SPACED_PAIRS, SHAPES };

/* As an operand, the map x -> scale * x + shift. Composing maps does not commute. */
struct item {
    uint32_t scale, shift;
};

struct buffer {
    enum shape shape;
    uint32_t *words;
    size_t bytes;
    int starts[MOST_RANKS];                            /* in items */
    int counts[MOST_RANKS], displacements[MOST_RANKS]; /* as MPI wants them */
    MPI_Datatype types[MOST_RANKS];
};

struct call {
    enum kind kind;
    enum form form;
    MPI_Comm comm;
    int rank, size, root, items;
    bool in_place;
    uint64_t seed;
    MPI_Op op;
    struct buffer send, receive, expected;
    MPI_Request request;
};

static MPI_Datatype type_of[SHAPES];
static MPI_Op composition;

static size_t stride_of(enum shape shape)
{
    return shape == SPACED_PAIRS ? 3 : 2;
}

static struct item compose(struct item left, struct item right)
{
    return (struct item){left.scale * right.scale, left.shift * right.scale + right.shift};
}

/* NOLINTNEXTLINE(readability-non-const-parameter): MPI fixes the signature */
static void compose_all(void *left, void *right, int *count, MPI_Datatype *type)
{
    size_t stride = stride_of(*type == type_of[PAIRS] ? PAIRS : SPACED_PAIRS);
    for (size_t i = 0; i < (size_t) *count; i++) {
        struct item *target = (struct item *) ((uint32_t *) right + i * stride);
        *target = compose(*(struct item *) ((uint32_t *) left + i * stride), *target);
    }
}

static bool has(const struct call *call, unsigned traits)
{
    return (kinds[call->kind].traits & traits) != 0;
}

/* The same in both directions, as Alltoallv in place requires. */
static int items_between(const struct call *call, int from, int to)
{
    if (!has(call, UNEVEN))
        return call->items;
    uint64_t a = has(call, RECEIVES_BLOCKS) ? from : 0, b = has(call, SENDS_BLOCKS) ? to : 0;
    uint64_t state = call->seed + (a + b) * MOST_RANKS * MOST_RANKS + a * b;
    next_random(&state);
    return next_random(&state) % 4 == 0 ? 0 : (int) (next_random(&state) % (call->items + 1U));
}

static struct item item_of(const struct call *call, int from, int to, int index)
{
    uint32_t block = (uint32_t) (from * MOST_RANKS + (has(call, SENDS_BLOCKS) ? to : 0));
    uint32_t mixed = ((uint32_t) call->seed + block * 7919 + (uint32_t) index) * 2654435761U;
    return (struct item){mixed | 1, mixed >> 7 ^ block};
}

static struct item *slot(const struct buffer *buffer, int block, int index)
{
    size_t item = (size_t) buffer->starts[block] + (size_t) index;
    return (struct item *) (buffer->words + item * stride_of(buffer->shape));
}

/* Uneven blocks lie in reverse order, with gaps, wherever MPI lets them. */
static void lay_out(const struct call *call, struct buffer *buffer, bool sends)
{
    int blocks = has(call, sends ? SENDS_BLOCKS : RECEIVES_BLOCKS) ? call->size : 1;
    int per_item = buffer->shape == WORDS ? 2 : 1, total = 0;
    int item_bytes = (int) (stride_of(buffer->shape) * sizeof(uint32_t));
    bool scattered = blocks > 1 && has(call, UNEVEN) && !has(call, REDUCES) && call->seed % 2;
    for (int i = 0; i < blocks; i++) {
        int block = scattered ? blocks - 1 - i : i;
        int items =
            sends ? items_between(call, call->rank, block) : items_between(call, block, call->rank);
        buffer->starts[block] = total;
        buffer->counts[block] = items * per_item;
        buffer->displacements[block] = total * (call->kind == ALLTOALLW ? item_bytes : per_item);
        buffer->types[block] = type_of[buffer->shape];
        total += items + scattered;
    }
    buffer->bytes = (size_t) (total + 1) * (size_t) item_bytes;
    buffer->words = zeroed(buffer->bytes);
}

static void fill_block(const struct call *call, struct buffer *buffer, int block, int from, int to)
{
    for (int i = 0, items = items_between(call, from, to); i < items; i++)
        *slot(buffer, block, i) = item_of(call, from, to, i);
}

static bool works_in_send_buffer(const struct call *call)
{
    return call->in_place && has(call, REDUCES);
}

static void fill(struct call *call)
{
    memset(call->send.words, UNTOUCHED, call->send.bytes);
    memset(call->receive.words, UNTOUCHED, call->receive.bytes);
    for (int to = 0; to < (has(call, SENDS_BLOCKS) ? call->size : 1); to++) {
        fill_block(call, &call->send, to, call->rank, to);
        if (call->in_place && has(call, RECEIVES_BLOCKS))
            fill_block(call, &call->receive, has(call, SENDS_BLOCKS) ? to : call->rank, call->rank,
                       to);
    }
    if (call->kind == BCAST && call->rank == call->root)
        fill_block(call, &call->receive, 0, call->root, 0);
}

static void expect_reduction(struct call *call)
{
    int ranks = call->kind == SCAN     ? call->rank + 1
                : call->kind == EXSCAN ? call->rank
                                       : call->size;
    for (int i = 0, items = items_between(call, 0, call->rank); i < items; i++) {
        struct item total = item_of(call, 0, call->rank, i);
        for (int from = 1; from < ranks; from++) {
            struct item next = item_of(call, from, call->rank, i);
            total = call->op == MPI_SUM
                        ? (struct item){total.scale + next.scale, total.shift + next.shift}
                        : compose(total, next);
        }
        *slot(&call->expected, 0, i) = total;
    }
}

static bool has_result(const struct call *call)
{
    if (has(call, TO_ROOT))
        return call->rank == call->root;
    if (has(call, FROM_ROOT))
        return !call->in_place;
    return call->kind != BARRIER && (call->kind != EXSCAN || call->rank > 0);
}

static void check(struct call *call)
{
    if (!has_result(call))
        return;
    memset(call->expected.words, UNTOUCHED, call->expected.bytes);
    if (has(call, REDUCES))
        expect_reduction(call);
    else if (has(call, FROM_ROOT))
        fill_block(call, &call->expected, 0, call->root, call->rank);
    else
        for (int from = 0; from < call->size; from++)
            fill_block(call, &call->expected, from, from, call->rank);
    /* In place, other ranks' operands follow the result. */
    bool in_send = works_in_send_buffer(call);
    size_t ignored = in_send ? stride_of(call->send.shape) * sizeof(uint32_t) : 0;
    if (memcmp(in_send ? call->send.words : call->receive.words, call->expected.words,
               call->expected.bytes - ignored) == 0)
        return;
    fprintf(stderr, "wrong %s at rank %d of %d: form %d, root %d, %d items, shapes %d %d%s\n",
            kinds[call->kind].name, call->rank, call->size, call->form, call->root, call->items,
            call->send.shape, call->receive.shape, call->in_place ? ", in place" : "");
    MPI_Abort(MPI_COMM_WORLD, 1);
}

#define IN_ANY_FORM(name, nonblocking_name, ...)                                                   \
    (call->form == BLOCKING      ? MPI_##name(__VA_ARGS__)                                         \
     : call->form == NONBLOCKING ? MPI_##nonblocking_name(__VA_ARGS__, &call->request)             \
                                 : MPI_##name##_init(__VA_ARGS__, MPI_INFO_NULL, &call->request))

/* NOLINTNEXTLINE(readability-function-cognitive-complexity): one line for each collective */
static int invoke(struct call *call)
{
    const struct buffer *s = &call->send, *r = &call->receive;
    const void *from = call->in_place && !has(call, FROM_ROOT) ? MPI_IN_PLACE : s->words;
    void *to = works_in_send_buffer(call) ? s->words : r->words;
    if (call->in_place && has(call, FROM_ROOT))
        to = MPI_IN_PLACE;
    MPI_Comm comm = call->comm;
    int root = call->root;
#define SEND from, s->counts[0], s->types[0]
#define RECEIVE to, r->counts[0], r->types[0]
#define SEND_V from, s->counts, s->displacements
#define RECEIVE_V to, r->counts, r->displacements
#define REDUCTION from, RECEIVE, call->op
    switch (call->kind) {
    case BCAST:
        return IN_ANY_FORM(Bcast, Ibcast, RECEIVE, root, comm);
    case REDUCE:
        return IN_ANY_FORM(Reduce, Ireduce, REDUCTION, root, comm);
    case ALLREDUCE:
        return IN_ANY_FORM(Allreduce, Iallreduce, REDUCTION, comm);
    case SCAN:
        return IN_ANY_FORM(Scan, Iscan, REDUCTION, comm);
    case EXSCAN:
        return IN_ANY_FORM(Exscan, Iexscan, REDUCTION, comm);
    case REDUCE_SCATTER_BLOCK:
        return IN_ANY_FORM(Reduce_scatter_block, Ireduce_scatter_block, REDUCTION, comm);
    case REDUCE_SCATTER:
        return IN_ANY_FORM(Reduce_scatter, Ireduce_scatter, from, to, s->counts, s->types[0],
                           call->op, comm);
    case GATHER:
        return IN_ANY_FORM(Gather, Igather, SEND, RECEIVE, root, comm);
    case GATHERV:
        return IN_ANY_FORM(Gatherv, Igatherv, SEND, RECEIVE_V, r->types[0], root, comm);
    case ALLGATHER:
        return IN_ANY_FORM(Allgather, Iallgather, SEND, RECEIVE, comm);
    case ALLGATHERV:
        return IN_ANY_FORM(Allgatherv, Iallgatherv, SEND, RECEIVE_V, r->types[0], comm);
    case SCATTER:
        return IN_ANY_FORM(Scatter, Iscatter, SEND, RECEIVE, root, comm);
    case SCATTERV:
        return IN_ANY_FORM(Scatterv, Iscatterv, SEND_V, s->types[0], RECEIVE, root, comm);
    case ALLTOALL:
        return IN_ANY_FORM(Alltoall, Ialltoall, SEND, RECEIVE, comm);
    case ALLTOALLV:
        return IN_ANY_FORM(Alltoallv, Ialltoallv, SEND_V, s->types[0], RECEIVE_V, r->types[0],
                           comm);
    case ALLTOALLW:
        return IN_ANY_FORM(Alltoallw, Ialltoallw, SEND_V, s->types, RECEIVE_V, r->types, comm);
    default:
        return IN_ANY_FORM(Barrier, Ibarrier, comm);
    }
}

static void choose(struct call *call, uint64_t *random, const MPI_Comm *comms, long largest)
{
    *call = (struct call){.request = MPI_REQUEST_NULL};
    call->kind = next_random(random) % KIND_COUNT;
    call->form = next_random(random) % 2 ? BLOCKING : NONBLOCKING + next_random(random) % 2;
    call->comm = comms[next_random(random) % COMMUNICATORS];
    MPI_Comm_rank(call->comm, &call->rank);
    MPI_Comm_size(call->comm, &call->size);
    call->root = (int) (next_random(random) % (uint64_t) call->size);
    long limit = largest >> next_random(random) % (uint64_t) (64 - __builtin_clzl(largest));
    call->items = (int) (next_random(random) % (uint64_t) (limit + 1));
    call->in_place = next_random(random) % 3 == 0 && call->kind != BCAST &&
                     (!has(call, FROM_ROOT | TO_ROOT) || call->rank == call->root);
    call->seed = next_random(random);

    uint64_t own = call->seed + (has(call, REDUCES) ? 0 : (uint64_t) call->rank);
    call->send.shape = next_random(&own) % SHAPES;
    call->receive.shape = has(call, REDUCES) ? call->send.shape : next_random(&own) % SHAPES;
    call->expected.shape = call->receive.shape;
    call->op = call->send.shape == WORDS ? MPI_SUM : composition;
    lay_out(call, &call->send, true);
    lay_out(call, &call->receive, false);
    lay_out(call, &call->expected, false);
}

static void start(struct call *call)
{
    fill(call);
    CHECK(invoke(call) == MPI_SUCCESS);
    if (call->form == PERSISTENT)
        MPI_Start(&call->request);
}

/* NOLINTBEGIN(clang-analyzer-optin.mpi.MPI-Checker): the request comes from invoke */
static void complete(struct call *call)
{
    MPI_Wait(&call->request, MPI_STATUS_IGNORE);
    check(call);
    if (call->form == PERSISTENT) {
        fill(call);
        MPI_Start(&call->request);
        MPI_Wait(&call->request, MPI_STATUS_IGNORE);
        check(call);
        MPI_Request_free(&call->request);
    }
    free(call->send.words);
    free(call->receive.words);
    free(call->expected.words);
}
/* NOLINTEND(clang-analyzer-optin.mpi.MPI-Checker) */

static void make_communicators(MPI_Comm *comms, uint64_t seed)
{
    uint64_t own = seed * MOST_RANKS + (uint64_t) world_rank();
    MPI_Comm_dup(MPI_COMM_WORLD, &comms[0]);
    MPI_Comm_split(MPI_COMM_WORLD, 0, (int) (next_random(&own) % 1000), &comms[1]);
    MPI_Comm_split(MPI_COMM_WORLD, next_random(&own) % 3 == 0, -world_rank(), &comms[2]);
    MPI_Comm_split_type(MPI_COMM_WORLD, MPI_COMM_TYPE_SHARED, 0, MPI_INFO_NULL, &comms[3]);
}

int main(int argc, char **argv)
{
    MPI_Init(&argc, &argv);
    CHECK(argc >= 3 && world_size() <= MOST_RANKS);
    uint64_t random = (uint64_t) number(argv[1]);
    type_of[WORDS] = MPI_UINT32_T;
    MPI_Type_contiguous(2, MPI_UINT32_T, &type_of[PAIRS]);
    MPI_Type_create_resized(type_of[PAIRS], 0, 3 * sizeof(uint32_t), &type_of[SPACED_PAIRS]);
    MPI_Type_commit(&type_of[PAIRS]);
    MPI_Type_commit(&type_of[SPACED_PAIRS]);
    MPI_Op_create(compose_all, 0, &composition);
    MPI_Comm comms[COMMUNICATORS];
    make_communicators(comms, random);

    static struct call calls[MOST_AT_ONCE];
    for (long batch = number(argv[2]); batch > 0; batch--) {
        int count = 1 + (int) (next_random(&random) % MOST_AT_ONCE);
        for (int i = 0; i < count; i++) {
            choose(&calls[i], &random, comms, argc > 3 ? number(argv[3]) : 1 << 17);
            start(&calls[i]);
        }
        while (count-- > 0)
            complete(&calls[count]);
    }

    for (int i = 0; i < COMMUNICATORS; i++)
        MPI_Comm_free(&comms[i]);
    MPI_Op_free(&composition);
    MPI_Type_free(&type_of[PAIRS]);
    MPI_Type_free(&type_of[SPACED_PAIRS]);
    return finish();
}
