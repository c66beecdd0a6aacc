/* What grid jobs meet at their real size. Times run from a common start to the last rank's finish,
 * so the ranks must share a clock, as they do in the lab. The cases:
 *
 *   first-exchange         the job's first 8 bytes between all pairs
 *   sixth/SIZE             the sixth message in a row, from the first rank to the last
 *   zeros/SIZE, smooth/SIZE, random/SIZE
 *                          the same with doubles that are nine tenths zeros, a smooth 3-D field, or
 *                          random bits
 *   latency/SIZE           half the round trip between those two
 *   receiver-growth        what rank 0 grows by while it computes, and all others send it 48 MiB
 *   peer-memory            what rank 0's heap grows by, for each peer, in a first exchange
 *   parent-memory          the most that any rank's parent process has had in memory so far
 */
#include "bench.h"

#include <malloc.h>
#include <math.h>
#include <sys/resource.h>
#include <unistd.h>

/* Returns the seconds. */
static double exchange_first(const char *name)
{
    int size = bench_size(), rank = bench_rank();
    long *in = bench_allocate(size * sizeof *in, 0), out = rank + 1;
    MPI_Request *requests = bench_allocate(2 * (size_t) size * sizeof *requests, 0);
    MPI_Status *statuses = bench_allocate(2 * (size_t) size * sizeof *statuses, 0);
    MPI_Barrier(MPI_COMM_WORLD);
    double start = bench_start_together(MPI_COMM_WORLD, 0.1 + size * 0.005);
    for (int peer = 0; peer < size; peer++)
        MPI_Irecv(&in[peer], 1, MPI_LONG, peer, 0, MPI_COMM_WORLD, &requests[peer]);
    for (int step = 0; step < size; step++)
        MPI_Isend(&out, 1, MPI_LONG, (rank + step) % size, 0, MPI_COMM_WORLD,
                  &requests[size + step]);
    MPI_Waitall(2 * size, requests, statuses);
    double seconds = bench_latest_since(MPI_COMM_WORLD, start);
    for (int peer = 0; peer < size; peer++)
        if (in[peer] != peer + 1)
            bench_fail(name, "wrong data arrived");
    free(statuses);
    free(requests);
    free(in);
    return seconds;
}

static void report_heap_for_a_peer(const char *name)
{
    MPI_Barrier(MPI_COMM_WORLD);
    double before = (double) mallinfo2().uordblks;
    exchange_first(name);
    bench_report(name, ((double) mallinfo2().uordblks - before) / (bench_size() - 1) / 1024, "KiB");
}

static void fill(const char *name, double *values, size_t count)
{
    enum { SIDE = 128 };
    srand48(1);
    for (size_t i = 0; i < count; i++) {
        size_t x = i % SIDE, y = i / SIDE % SIDE, z = i / SIDE / SIDE;
        if (bench_case_is(name, "zeros")) {
            values[i] = drand48() < 0.9 ? 0 : drand48();
        } else if (bench_case_is(name, "smooth")) {
            values[i] = sin(0.049 * (double) x + 0.3) * cos(0.037 * (double) y + 0.2) *
                        sin(0.041 * (double) z + 0.1);
        } else {
            const int halves[] = {(int) mrand48(), (int) mrand48()};
            memcpy(&values[i], halves, sizeof halves);
        }
    }
}

static void send_in_a_row(const char *name)
{
    int size = (int) bench_case_size(name), last = bench_size() - 1;
    double *out = bench_allocate((size_t) size, 0), *in = bench_allocate((size_t) size, 0);
    double seconds = 0;
    fill(name, out, (size_t) size / sizeof *out);
    for (int message = 0; message < 6; message++) {
        double start = bench_start_together(MPI_COMM_WORLD, 0.05);
        if (bench_rank() == 0)
            MPI_Send(out, size, MPI_BYTE, last, 0, MPI_COMM_WORLD);
        if (bench_rank() == last)
            MPI_Recv(in, size, MPI_BYTE, 0, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
        seconds = bench_latest_since(MPI_COMM_WORLD, start);
    }
    if (bench_rank() == last && memcmp((char *) in, (char *) out, (size_t) size) != 0)
        bench_fail(name, "wrong data arrived");
    bench_report(name, 1e3 * seconds, "ms");
    free(in);
    free(out);
}

static void time_round_trips(const char *name)
{
    enum { TRIPS = 51 };
    int size = (int) bench_case_size(name), rank = bench_rank(), last = bench_size() - 1;
    void *bytes = bench_allocate((size_t) size, 0);
    double times[TRIPS];
    for (int trip = 0; trip < TRIPS; trip++) {
        double start = bench_now();
        if (rank == 0)
            MPI_Send(bytes, size, MPI_BYTE, last, 0, MPI_COMM_WORLD);
        if (rank == 0 || rank == last)
            MPI_Recv(bytes, size, MPI_BYTE, last - rank, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
        if (rank == last)
            MPI_Send(bytes, size, MPI_BYTE, 0, 0, MPI_COMM_WORLD);
        times[trip] = bench_now() - start;
    }
    bench_report(name, 1e3 * bench_median(times, TRIPS) / 2, "ms");
    free(bytes);
}

static double own_peak_mebibytes(void)
{
    struct rusage usage;
    getrusage(RUSAGE_SELF, &usage);
    return (double) usage.ru_maxrss / 1024;
}

static void flood_first_rank(const char *name)
{
    enum { COUNT = 48, SIZE = 1 << 20, COMPUTING_SECONDS = 4 };
    void *bytes = bench_allocate(SIZE, 1);
    MPI_Barrier(MPI_COMM_WORLD);
    double before = own_peak_mebibytes();
    for (int i = 0; bench_rank() > 0 && i < COUNT; i++)
        MPI_Send(bytes, SIZE, MPI_BYTE, 0, 0, MPI_COMM_WORLD);
    if (bench_rank() == 0)
        sleep(COMPUTING_SECONDS);
    for (int i = 0; bench_rank() == 0 && i < COUNT * (bench_size() - 1); i++)
        MPI_Recv(bytes, SIZE, MPI_BYTE, 1 + i / COUNT, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    bench_report(name, own_peak_mebibytes() - before, "MiB");
    free(bytes);
}

static void report_parents(const char *name)
{
    char line[128];
    double own = 0, most = 0;
    MPI_Barrier(MPI_COMM_WORLD);
    snprintf(line, sizeof line, "/proc/%d/status", getppid());
    FILE *status = fopen(line, "r");
    if (!status)
        bench_fail(name, "cannot read the parent's status");
    while (fgets(line, sizeof line, status))
        if (strncmp(line, "VmHWM:", strlen("VmHWM:")) == 0)
            own = strtod(line + strlen("VmHWM:"), NULL) / 1024;
    fclose(status);
    MPI_Reduce(&own, &most, 1, MPI_DOUBLE, MPI_MAX, 0, MPI_COMM_WORLD);
    bench_report(name, most, "MiB");
}

int main(int argc, char **argv)
{
    MPI_Init(&argc, &argv);
    for (int i = 1; i < argc; i++) {
        const char *name = argv[i];
        if (bench_case_is(name, "first-exchange"))
            bench_report(name, 1e3 * exchange_first(name), "ms");
        else if (bench_case_is(name, "peer-memory"))
            report_heap_for_a_peer(name);
        else if (bench_case_is(name, "latency"))
            time_round_trips(name);
        else if (bench_case_is(name, "receiver-growth"))
            flood_first_rank(name);
        else if (bench_case_is(name, "parent-memory"))
            report_parents(name);
        else if (bench_case_is(name, "sixth") || bench_case_is(name, "zeros") ||
                 bench_case_is(name, "smooth") || bench_case_is(name, "random"))
            send_in_a_row(name);
        else
            bench_fail(name, "no such case");
    }
    MPI_Finalize();
    return 0;
}
