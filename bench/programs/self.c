/* The whole cost of a message of 8 bytes, from one rank to itself, so without another core's noise.
 *
 *   blocking   MPI_Send, and MPI_Recv with a status
 *   window     64 of MPI_Irecv and of MPI_Isend, and MPI_Waitall with statuses
 *   ignored    the same, with MPI_STATUSES_IGNORE
 *
 * With $BENCH_MESSAGES it sends that many and times nothing, for counting instructions. */
#include "bench.h"

enum { WINDOW = 64, BATCHES = 4000, BATCH_WINDOWS = 10 };

static double sent, received[WINDOW];

static void blocking(void *context, long iterations)
{
    for (long i = 0; i < iterations * WINDOW; i++) {
        MPI_Send(&sent, 1, MPI_DOUBLE, 0, 0, MPI_COMM_WORLD);
        MPI_Recv(received, 1, MPI_DOUBLE, 0, 0, MPI_COMM_WORLD, context);
    }
}

static void window(void *context, long iterations)
{
    MPI_Request requests[2 * WINDOW];
    for (long i = 0; i < iterations; i++) {
        for (int slot = 0; slot < WINDOW; slot++)
            MPI_Irecv(&received[slot], 1, MPI_DOUBLE, 0, 0, MPI_COMM_WORLD, &requests[slot]);
        for (int slot = 0; slot < WINDOW; slot++)
            MPI_Isend(&sent, 1, MPI_DOUBLE, 0, 0, MPI_COMM_WORLD, &requests[WINDOW + slot]);
        MPI_Waitall(2 * WINDOW, requests, context);
    }
}

/* Seconds for one message. The fastest of many short batches is steady even on a busy host. */
static double time_message(bench_loop *loop, void *context)
{
    double fastest = 1;
    for (int batch = 0; batch < BATCHES; batch++) {
        double start = bench_now();
        loop(context, BATCH_WINDOWS);
        double seconds = bench_now() - start;
        fastest = seconds < fastest ? seconds : fastest;
    }
    return fastest / BATCH_WINDOWS / WINDOW;
}

int main(int argc, char **argv)
{
    MPI_Init(&argc, &argv);
    const char *messages = getenv("BENCH_MESSAGES");
    MPI_Status statuses[2 * WINDOW];
    for (int i = 1; i < argc; i++) {
        bench_loop *loop = bench_case_is(argv[i], "blocking") ? blocking : window;
        void *context = bench_case_is(argv[i], "ignored") ? MPI_STATUSES_IGNORE : statuses;
        sent = i;
        if (messages)
            loop(context, strtol(messages, NULL, 10) / WINDOW);
        else
            bench_report(argv[i], time_message(loop, context) * 1e9, "ns");
        if (received[0] != sent)
            bench_fail(argv[i], "wrong data arrived");
    }
    return MPI_Finalize();
}
