/* usage: collectives [-single CALLS] [-deal RANKS_PER_SITE] CASE...
 *
 * A case is barrier, or OPERATION/SIZE with the bytes for each rank (for each pair in alltoall).
 * overlap/SIZE is the share of an MPI_Iallreduce that stays visible behind a computation as long.
 *
 *   -single   times that many calls one at a time, from a common start to the last rank's finish,
 *             instead of a loop of calls. The ranks must share a clock, as they do in the lab.
 *   -deal     renumbers ranks that are in blocks of this size, so that the blocks take turns.
 *
 * What arrived is checked after the timing. */
#include "bench.h"

enum { WARM_UPS = 4, OVERLAP_CALLS = 7, MOST_CALLS = 1000 };
/* Enough to tell every rank when to start, but too short for TCP to take a link for idle. */
static const double notice_seconds = 0.1;

enum kind {
    BARRIER,
    BCAST,
    REDUCE,
    ALLREDUCE,
    SCAN,
    REDUCE_SCATTER,
    GATHER,
    SCATTER,
    ALLGATHER,
    ALLTOALL,
    OVERLAP,
    KINDS
};
static const char *const kind_names[KINDS] = {"barrier",   "bcast",          "reduce", "allreduce",
                                              "scan",      "reduce-scatter", "gather", "scatter",
                                              "allgather", "alltoall",       "overlap"};

struct call {
    enum kind kind;
    MPI_Comm comm;
    int rank, size, count;
    double *out, *in;
    double compute_seconds;
};

static void overlap(const struct call *c)
{
    MPI_Request request;
    MPI_Iallreduce(c->out, c->in, c->count, MPI_DOUBLE, MPI_SUM, c->comm, &request);
    for (double end = bench_now() + c->compute_seconds; bench_now() < end;)
        continue;
    MPI_Wait(&request, MPI_STATUS_IGNORE);
}

static void call_once(const struct call *c)
{
    int n = c->count;
    switch (c->kind) {
    case BCAST:
        MPI_Bcast(c->rank == 0 ? c->out : c->in, n, MPI_DOUBLE, 0, c->comm);
        break;
    case REDUCE:
        MPI_Reduce(c->out, c->in, n, MPI_DOUBLE, MPI_SUM, 0, c->comm);
        break;
    case ALLREDUCE:
        MPI_Allreduce(c->out, c->in, n, MPI_DOUBLE, MPI_SUM, c->comm);
        break;
    case SCAN:
        MPI_Scan(c->out, c->in, n, MPI_DOUBLE, MPI_SUM, c->comm);
        break;
    case REDUCE_SCATTER:
        MPI_Reduce_scatter_block(c->out, c->in, n, MPI_DOUBLE, MPI_SUM, c->comm);
        break;
    case GATHER:
        MPI_Gather(c->out, n, MPI_DOUBLE, c->in, n, MPI_DOUBLE, 0, c->comm);
        break;
    case SCATTER:
        MPI_Scatter(c->out, n, MPI_DOUBLE, c->in, n, MPI_DOUBLE, 0, c->comm);
        break;
    case ALLGATHER:
        MPI_Allgather(c->out, n, MPI_DOUBLE, c->in, n, MPI_DOUBLE, c->comm);
        break;
    case ALLTOALL:
        MPI_Alltoall(c->out, n, MPI_DOUBLE, c->in, n, MPI_DOUBLE, c->comm);
        break;
    case OVERLAP:
        overlap(c);
        break;
    default:
        MPI_Barrier(c->comm);
    }
}

static void call_often(void *context, long iterations)
{
    for (long i = 0; i < iterations; i++)
        call_once(context);
}

static double time_single_calls(const struct call *c, int calls)
{
    double times[WARM_UPS + MOST_CALLS];
    for (int i = 0; i < WARM_UPS + calls; i++) {
        double start = bench_start_together(c->comm, notice_seconds);
        call_once(c);
        times[i] = bench_latest_since(c->comm, start);
    }
    return bench_median(times + WARM_UPS, calls);
}

/* Rank r's operands are r + 1, r + 2, and so on. */
static void check(const char *name, const struct call *c)
{
    bool gathers = c->kind == GATHER || c->kind == ALLGATHER || c->kind == ALLTOALL;
    bool scatters = c->kind == SCATTER || c->kind == REDUCE_SCATTER || c->kind == ALLTOALL;
    bool copies = gathers || c->kind == BCAST || c->kind == SCATTER;
    if (c->rank == 0 ? c->kind == BCAST : c->kind == REDUCE || c->kind == GATHER)
        return;
    double terms = copies ? 1 : c->kind == SCAN ? c->rank + 1 : c->size;
    for (int block = 0; block < (gathers ? c->size : 1); block++)
        for (int i = 0; i < c->count; i++) {
            double first = block + 1 + i + (scatters ? c->rank * c->count : 0);
            if (c->in[block * c->count + i] != terms * first + terms * (terms - 1) / 2)
                bench_fail(name, "wrong result");
        }
}

static void run_case(const char *name, MPI_Comm comm, int single_calls)
{
    size_t bytes = bench_case_size(name);
    struct call c = {.comm = comm, .size = bench_size(), .count = (int) (bytes / sizeof(double))};
    while (!bench_case_is(name, kind_names[c.kind]))
        if (++c.kind == KINDS)
            bench_fail(name, "no such case");
    MPI_Comm_rank(comm, &c.rank);
    c.out = bench_allocate(bytes * (size_t) c.size, 0);
    c.in = bench_allocate(bytes * (size_t) c.size, 0);
    for (int i = 0; i < c.count * c.size; i++)
        c.out[i] = c.rank + 1 + i;

    if (c.kind == OVERLAP) {
        c.compute_seconds = time_single_calls(&c, OVERLAP_CALLS);
        double seconds = time_single_calls(&c, OVERLAP_CALLS);
        bench_report(name, 100 * (seconds / c.compute_seconds - 1), "%");
    } else if (single_calls > 0) {
        bench_report(name, time_single_calls(&c, single_calls) * 1e3, "ms");
    } else {
        bench_report(name, bench_time(call_often, &c) * 1e6, "us");
    }
    check(name, &c);
    free(c.out);
    free(c.in);
}

int main(int argc, char **argv)
{
    MPI_Init(&argc, &argv);
    MPI_Comm comm = MPI_COMM_WORLD;
    long single_calls = 0;
    for (int i = 1; i < argc; i++) {
        if (strcmp(argv[i], "-single") == 0) {
            single_calls = i + 1 < argc ? strtol(argv[++i], NULL, 10) : 0;
            if (single_calls < 1 || single_calls > MOST_CALLS)
                bench_fail("-single", "needs a number of calls, from 1 to 1000");
        } else if (strcmp(argv[i], "-deal") == 0) {
            long block = i + 1 < argc ? strtol(argv[++i], NULL, 10) : 0;
            if (block < 1)
                bench_fail("-deal", "needs the number of ranks at a site");
            MPI_Comm_split(MPI_COMM_WORLD, 0, (int) (bench_rank() % block), &comm);
        } else {
            run_case(argv[i], comm, (int) single_calls);
        }
    }
    MPI_Finalize();
    return 0;
}
