/* Micro-benchmarks, in the manner of OSU's. The cases:
 *
 *   latency/SIZE     half a round trip of MPI_Send and MPI_Recv, between the first and last ranks
 *   rewritten/SIZE   the same, where each rank fills its buffer anew before it sends
 *   strided/SIZE     latency, for 64-byte blocks that lie 128 bytes apart
 *   rate/SIZE        messages a second, in windows of 64 nonblocking sends from one buffer
 *   bandwidth/SIZE   the same, in bytes
 *   buffers/SIZE     bandwidth, with a separate buffer for each message of the window
 *   first/SIZE       latency of the first 300 round trips of that size; give a job one such case
 *   allreduce/SIZE   a sum of doubles over all ranks
 *
 * What arrived is checked after the timing. */
#include "bench.h"

enum { WINDOW = 64, BLOCK = 64, STRIDE = 128, FIRST_TRIPS = 300, SENT = 0x5a };

struct exchange {
    unsigned char *out, *in;
    size_t spacing; /* between the buffers of a window */
    int count;
    MPI_Datatype type;
    int peer; /* MPI_PROC_NULL in the ranks between */
    bool leads;
};

static void ping_pong(void *context, long iterations)
{
    const struct exchange *x = context;
    for (long i = 0; i < iterations; i++) {
        if (x->leads)
            MPI_Send(x->out, x->count, x->type, x->peer, 0, MPI_COMM_WORLD);
        MPI_Recv(x->in, x->count, x->type, x->peer, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
        if (!x->leads)
            MPI_Send(x->out, x->count, x->type, x->peer, 0, MPI_COMM_WORLD);
    }
}

static void ping_pong_rewritten(void *context, long iterations)
{
    const struct exchange *x = context;
    for (long i = 0; i < 2 * iterations; i++)
        if (x->leads == (i % 2 == 0)) {
            memset(x->out, SENT, (size_t) x->count);
            MPI_Send(x->out, x->count, x->type, x->peer, 0, MPI_COMM_WORLD);
        } else {
            MPI_Recv(x->in, x->count, x->type, x->peer, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
        }
}

static void stream(void *context, long iterations)
{
    const struct exchange *x = context;
    MPI_Request requests[WINDOW];
    MPI_Status statuses[WINDOW];
    for (long i = 0; i < iterations; i++) {
        for (int slot = 0; slot < WINDOW; slot++) {
            size_t at = slot * x->spacing;
            if (x->leads)
                MPI_Isend(x->out + at, x->count, x->type, x->peer, 0, MPI_COMM_WORLD,
                          &requests[slot]);
            else
                MPI_Irecv(x->in + at, x->count, x->type, x->peer, 0, MPI_COMM_WORLD,
                          &requests[slot]);
        }
        MPI_Waitall(WINDOW, requests, statuses);
        if (x->leads)
            MPI_Recv(NULL, 0, MPI_BYTE, x->peer, 1, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
        else
            MPI_Send(NULL, 0, MPI_BYTE, x->peer, 1, MPI_COMM_WORLD);
    }
}

static void check_arrival(const char *name, const unsigned char *in, size_t span, bool strided)
{
    for (size_t i = 0; i < span; i++)
        if (in[i] != (strided && i % STRIDE >= BLOCK ? 0 : SENT))
            bench_fail(name, "wrong data arrived");
}

/* The link is open by then, so this is not the time to connect. */
static double time_first_trips(bench_loop *loop, struct exchange *x)
{
    struct exchange empty = *x;
    empty.count = 0;
    bench_time_batch(loop, &empty, FIRST_TRIPS);
    if (!bench_await_distance(bench_rank(), bench_size()))
        bench_fail("bench", "the cores never came to the distance that was asked for");
    return bench_time_batch(loop, x, FIRST_TRIPS) / FIRST_TRIPS;
}

static double time_exchange(const char *name, bench_loop *loop)
{
    size_t size = bench_case_size(name), spacing = bench_case_is(name, "buffers") ? size : 0;
    bool strided = bench_case_is(name, "strided") && size >= BLOCK;
    size_t span = strided ? size / BLOCK * STRIDE : size + (WINDOW - 1) * spacing;
    int rank = bench_rank(), last = bench_size() - 1;
    if (last == 0)
        bench_fail(name, "needs two ranks");
    struct exchange x = {.out = bench_allocate(span, SENT),
                         .in = bench_allocate(span, 0),
                         .spacing = spacing,
                         .count = (int) size,
                         .type = MPI_BYTE,
                         .peer = rank == 0 || rank == last ? last - rank : MPI_PROC_NULL,
                         .leads = rank == 0};
    if (strided) {
        MPI_Type_vector((int) (size / BLOCK), BLOCK, STRIDE, MPI_BYTE, &x.type);
        MPI_Type_commit(&x.type);
        x.count = 1;
    }
    double seconds =
        bench_case_is(name, "first") ? time_first_trips(loop, &x) : bench_time(loop, &x);
    if (rank == last)
        check_arrival(name, x.in, span, strided);
    if (strided)
        MPI_Type_free(&x.type);
    free(x.out);
    free(x.in);
    return seconds;
}

static void sum(void *context, long iterations)
{
    const struct exchange *x = context;
    for (long i = 0; i < iterations; i++)
        MPI_Allreduce(x->out, x->in, x->count, MPI_DOUBLE, MPI_SUM, MPI_COMM_WORLD);
}

static double time_allreduce(const char *name)
{
    size_t size = bench_case_size(name);
    double *out = bench_allocate(size, 0), *in = bench_allocate(size, 0);
    struct exchange x = {
        .out = (void *) out, .in = (void *) in, .count = (int) (size / sizeof *out)};
    for (int i = 0; i < x.count; i++)
        out[i] = i;
    double seconds = bench_time(sum, &x), ranks = bench_size();
    for (int i = 0; i < x.count; i++)
        if (in[i] != i * ranks)
            bench_fail(name, "wrong sum");
    free(out);
    free(in);
    return seconds;
}

static void run_case(const char *name)
{
    double bytes = (double) bench_case_size(name);
    if (bench_case_is(name, "latency") || bench_case_is(name, "strided") ||
        bench_case_is(name, "first"))
        bench_report(name, time_exchange(name, ping_pong) / 2 * 1e6, "us");
    else if (bench_case_is(name, "rewritten"))
        bench_report(name, time_exchange(name, ping_pong_rewritten) / 2 * 1e6, "us");
    else if (bench_case_is(name, "rate"))
        bench_report(name, WINDOW / time_exchange(name, stream) / 1e6, "M/s");
    else if (bench_case_is(name, "bandwidth") || bench_case_is(name, "buffers"))
        bench_report(name, WINDOW * bytes / time_exchange(name, stream) / 1e9, "GB/s");
    else if (bench_case_is(name, "allreduce"))
        bench_report(name, time_allreduce(name) * 1e6, "us");
    else
        bench_fail(name, "no such case");
}

int main(int argc, char **argv)
{
    MPI_Init(&argc, &argv);
    for (int i = 1; i < argc; i++)
        run_case(argv[i]);
    MPI_Finalize();
    return 0;
}
