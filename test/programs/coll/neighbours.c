/* Every neighbourhood collective, in every form, where neighbours repeat or are missing. On a grid,
 * a face meets the opposite face of its dimension. In a graph, the edges between two ranks meet in
 * the order of their lists. */
#include "coll/forms.h"

enum { MOST_EDGES = 40, ROOM = 5000, STARTS = 3, UNTOUCHED = -1 };
enum kind { ALLGATHER, ALLGATHERV, ALLTOALL, ALLTOALLV, ALLTOALLW, KINDS };

struct neighbourhood {
    MPI_Comm comm;
    int rank, indegree, outdegree;
    int sources[MOST_EDGES];
    int source_edges[MOST_EDGES]; /* the place of each incoming edge in its source's list */
};

struct blocks {
    int words[MOST_EDGES * ROOM];
    int counts[MOST_EDGES], displacements[MOST_EDGES];
    MPI_Count counts_c[MOST_EDGES];
    MPI_Aint displacements_c[MOST_EDGES], offsets[MOST_EDGES];
    MPI_Datatype types[MOST_EDGES];
};

struct exchange {
    const struct neighbourhood *near;
    enum kind kind;
    int longest, start;
};

static struct blocks out, in;

static int count_of(const struct exchange *exchange, int source, int edge)
{
    if (exchange->kind == ALLGATHER || exchange->kind == ALLTOALL)
        return exchange->longest;
    return exchange->longest * ((source + (exchange->kind == ALLGATHERV ? 1 : edge)) % 4) / 3;
}

static int word_of(const struct exchange *exchange, int source, int edge, int index)
{
    int block = source * MOST_EDGES + (exchange->kind >= ALLTOALL ? edge : 0);
    return (block * ROOM + index) * STARTS + exchange->start;
}

/* Alltoallw is given absolute addresses. */
static void place(const struct exchange *exchange, struct blocks *blocks, int edge, int count)
{
    blocks->counts_c[edge] = blocks->counts[edge] = count;
    blocks->displacements_c[edge] = blocks->displacements[edge] = edge * exchange->longest;
    MPI_Get_address(&blocks->words[blocks->displacements[edge]], &blocks->offsets[edge]);
    blocks->types[edge] = count > 0 ? MPI_INT : MPI_DATATYPE_NULL;
}

static void fill(const struct exchange *exchange)
{
    const struct neighbourhood *near = exchange->near;
    for (int edge = 0; edge < near->outdegree || edge == 0; edge++) {
        place(exchange, &out, edge, count_of(exchange, near->rank, edge));
        for (int i = 0; i < exchange->longest; i++)
            out.words[out.displacements[edge] + i] = word_of(exchange, near->rank, edge, i);
    }
    for (int edge = 0; edge < near->indegree; edge++) {
        int source = near->sources[edge] == MPI_PROC_NULL ? 0 : near->sources[edge];
        place(exchange, &in, edge, count_of(exchange, source, near->source_edges[edge]));
        for (int i = 0; i < exchange->longest; i++)
            in.words[in.displacements[edge] + i] = UNTOUCHED;
    }
}

static void check(const struct exchange *exchange)
{
    const struct neighbourhood *near = exchange->near;
    for (int edge = 0; edge < near->indegree; edge++)
        for (int i = 0, source = near->sources[edge]; i < exchange->longest; i++) {
            bool arrives = source != MPI_PROC_NULL && i < in.counts[edge];
            CHECK(in.words[in.displacements[edge] + i] ==
                  (arrives ? word_of(exchange, source, near->source_edges[edge], i) : UNTOUCHED));
        }
}

#define ONE(blocks, suffix) (blocks).words, (blocks).counts[0], MPI_INT
#define EVEN(blocks, suffix) (blocks).words, exchange->longest, MPI_INT
#define UNEVEN(blocks, suffix)                                                                     \
    (blocks).words, (blocks).counts##suffix, (blocks).displacements##suffix, MPI_INT
#define TYPED(blocks, suffix) MPI_BOTTOM, (blocks).counts##suffix, (blocks).offsets, (blocks).types
#define INVOKE(name, sent, received)                                                               \
    (large ? IN_FORM(form, request, _c, Neighbor_##name, Ineighbor_##name, sent(out, _c),          \
                     received(in, _c), exchange->near->comm)                                       \
           : IN_FORM(form, request, , Neighbor_##name, Ineighbor_##name, sent(out, ),              \
                     received(in, ), exchange->near->comm))

/* NOLINTNEXTLINE(readability-function-cognitive-complexity): one line for each collective */
static int invoke(const struct exchange *exchange, enum form form, bool large, MPI_Request *request)
{
    switch (exchange->kind) {
    case ALLGATHER:
        return INVOKE(allgather, EVEN, EVEN);
    case ALLGATHERV:
        return INVOKE(allgatherv, ONE, UNEVEN);
    case ALLTOALL:
        return INVOKE(alltoall, EVEN, EVEN);
    case ALLTOALLV:
        return INVOKE(alltoallv, UNEVEN, UNEVEN);
    default:
        return INVOKE(alltoallw, TYPED, TYPED);
    }
}

static void run(struct exchange exchange, enum form form, bool large)
{
    MPI_Request request = MPI_REQUEST_NULL;
    fill(&exchange);
    CHECK(invoke(&exchange, form, large, &request) == MPI_SUCCESS);
    /* A small input has been read by now. */
    if (form == NONBLOCKING && exchange.longest < ROOM)
        memset(out.words, 0, (size_t) exchange.longest * MOST_EDGES * sizeof(int));
    for (; exchange.start < (form == PERSISTENT ? STARTS : 1); exchange.start++) {
        if (form == PERSISTENT) {
            fill(&exchange);
            MPI_Start(&request);
        }
        /* NOLINTNEXTLINE(clang-analyzer-optin.mpi.MPI-Checker): the request comes from invoke */
        MPI_Wait(&request, MPI_STATUS_IGNORE);
        check(&exchange);
    }
    if (form == PERSISTENT)
        MPI_Request_free(&request);
}

/* Frees the communicator. The first call is nonblocking, since links may still have to open. */
static void exchange_all(struct neighbourhood *near)
{
    static const enum form forms[] = {NONBLOCKING, BLOCKING, PERSISTENT};
    static const int lengths[] = {3, 0, ROOM};
    MPI_Comm_rank(near->comm, &near->rank);
    for (int length = 0; length < 3; length++)
        for (enum kind kind = 0; kind < KINDS; kind++)
            for (int form = 0; form < FORMS; form++)
                for (int large = 0; large < (length == 0 ? 2 : 1); large++)
                    run((struct exchange){near, kind, lengths[length], 0}, forms[form], large);
    MPI_Comm_free(&near->comm);
}

static void on_grid(int dimensions, const int *sizes, const int *periods)
{
    struct neighbourhood near = {.indegree = 2 * dimensions, .outdegree = 2 * dimensions};
    MPI_Cart_create(MPI_COMM_WORLD, dimensions, sizes, periods, false, &near.comm);
    if (near.comm == MPI_COMM_NULL)
        return;
    for (int face = 0; face < near.indegree; face += 2) {
        MPI_Cart_shift(near.comm, face / 2, 1, &near.sources[face], &near.sources[face + 1]);
        near.source_edges[face] = face + 1;
        near.source_edges[face + 1] = face;
    }
    exchange_all(&near);
}

/* Rank 2 of a distributed graph sends nothing. */
static int neighbour_of(int rank, int edge, bool symmetric)
{
    static const int even_steps[] = {1, 0, -1, 1, -1, 0}, uneven_steps[] = {1, 0, 1, 2, 0, 1};
    if (edge >= 6 || (!symmetric && rank == 2))
        return MPI_UNDEFINED;
    return (rank + (symmetric ? even_steps : uneven_steps)[edge] + world_size()) % world_size();
}

/* Pairs the nth edge from each source with its nth edge to this rank. */
static void match_edges(struct neighbourhood *near, bool symmetric)
{
    for (int edge = 0; edge < near->indegree; edge++) {
        int source = near->sources[edge], match = -1;
        for (int earlier = 0; earlier < edge; earlier++)
            if (near->sources[earlier] == source)
                match = near->source_edges[earlier];
        do
            match++;
        while (neighbour_of(source, match, symmetric) != world_rank());
        near->source_edges[edge] = match;
    }
}

static void on_graph(void)
{
    struct neighbourhood near = {.indegree = 6, .outdegree = 6};
    int *ends = zeroed((size_t) world_size() * sizeof(int));
    int *edges = zeroed((size_t) world_size() * 6 * sizeof(int));
    for (int edge = 0; edge < world_size() * 6; edge++) {
        edges[edge] = neighbour_of(edge / 6, edge % 6, true);
        ends[edge / 6] = edge + 1;
    }
    MPI_Graph_create(MPI_COMM_WORLD, world_size(), ends, edges, false, &near.comm);
    MPI_Graph_neighbors(near.comm, world_rank(), MOST_EDGES, near.sources);
    match_edges(&near, true);
    exchange_all(&near);
    free(ends);
    free(edges);
}

static void on_distributed_graph(void)
{
    struct neighbourhood near = {0};
    int destinations[MOST_EDGES], weights[MOST_EDGES] = {0};
    while (neighbour_of(world_rank(), near.outdegree, false) != MPI_UNDEFINED) {
        destinations[near.outdegree] = neighbour_of(world_rank(), near.outdegree, false);
        near.outdegree++;
    }
    for (int edge = 0; edge < 6; edge++)
        for (int source = 0; source < world_size(); source++)
            if (neighbour_of(source, edge, false) == world_rank())
                near.sources[near.indegree++] = source;
    MPI_Dist_graph_create_adjacent(MPI_COMM_WORLD, near.indegree, near.sources, weights,
                                   near.outdegree, destinations, weights, MPI_INFO_NULL, false,
                                   &near.comm);
    match_edges(&near, false);
    exchange_all(&near);
}

static void without_edges(void)
{
    struct neighbourhood near = {0};
    MPI_Dist_graph_create(MPI_COMM_WORLD, 0, NULL, NULL, NULL, MPI_WEIGHTS_EMPTY, MPI_INFO_NULL,
                          false, &near.comm);
    exchange_all(&near);
}

int main(int argc, char **argv)
{
    MPI_Init(&argc, &argv);
    int size = world_size(), two = size > 1 ? 2 : 1;
    on_grid(3, (int[]){size, 1, 1}, (int[]){true, true, true});
    on_grid(4, (int[]){1, two, 1, size / two}, (int[]){true, true, true, true});
    on_grid(4, (int[]){1, size / two, 1, two}, (int[]){true, false, false, true});
    on_grid(0, NULL, NULL);
    on_graph();
    on_distributed_graph();
    without_edges();
    return finish();
}
