/* What a rank costs once it has talked to its two neighbours and joined an Allreduce. The cases:
 *
 *   memory   the mean proportional set size, which shares out each page among its users
 *   poll     processor time for one MPI_Iprobe that finds nothing
 *   idle     the mean share of a core that a rank uses while it waits a second for a message */
#include "bench.h"

#include <time.h>
#include <unistd.h>

static double mean_over_ranks(double own)
{
    double total;
    MPI_Allreduce(&own, &total, 1, MPI_DOUBLE, MPI_SUM, MPI_COMM_WORLD);
    return total / bench_size();
}

static double read_clock(clockid_t clock)
{
    struct timespec time;
    clock_gettime(clock, &time);
    return (double) time.tv_sec + (double) time.tv_nsec * 1e-9;
}

static void talk_to_neighbours(void)
{
    static char buffer[65536];
    int rank = bench_rank(), size = bench_size();
    for (int bytes = 8; bytes <= (int) sizeof buffer; bytes *= 16)
        for (int step = 0; step < 2; step++) {
            int distance = step ? size - 1 : 1;
            MPI_Sendrecv_replace(buffer, bytes, MPI_BYTE, (rank + distance) % size, 0,
                                 (rank + size - distance) % size, 0, MPI_COMM_WORLD,
                                 MPI_STATUS_IGNORE);
        }
    mean_over_ranks(0);
}

static double own_mebibytes(void)
{
    FILE *file = fopen("/proc/self/smaps_rollup", "r");
    if (!file)
        bench_fail("memory", "cannot read /proc/self/smaps_rollup");
    char line[256];
    double kibibytes = 0;
    while (fgets(line, sizeof line, file))
        if (strncmp(line, "Pss:", 4) == 0)
            kibibytes = strtod(line + 4, NULL);
    fclose(file);
    return kibibytes / 1024;
}

static double seconds_for_a_poll(void)
{
    enum { POLLS = 2000 };
    int found;
    double start = read_clock(CLOCK_THREAD_CPUTIME_ID);
    for (int i = 0; i < POLLS; i++)
        MPI_Iprobe(MPI_ANY_SOURCE, 1, MPI_COMM_WORLD, &found, MPI_STATUS_IGNORE);
    return (read_clock(CLOCK_THREAD_CPUTIME_ID) - start) / POLLS;
}

/* Rank 0 keeps the others waiting. */
static double share_of_a_core_while_waiting(void)
{
    int size = bench_size();
    if (bench_rank() == 0) {
        sleep(1);
        for (int peer = 1; peer < size; peer++)
            MPI_Send(NULL, 0, MPI_BYTE, peer, 2, MPI_COMM_WORLD);
        return 0;
    }
    double used = read_clock(CLOCK_PROCESS_CPUTIME_ID), start = read_clock(CLOCK_MONOTONIC);
    MPI_Recv(NULL, 0, MPI_BYTE, 0, 2, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    used = read_clock(CLOCK_PROCESS_CPUTIME_ID) - used;
    return used / (read_clock(CLOCK_MONOTONIC) - start) * size / (size - 1);
}

int main(int argc, char **argv)
{
    MPI_Init(&argc, &argv);
    talk_to_neighbours();
    for (int i = 1; i < argc; i++) {
        const char *name = argv[i];
        if (bench_case_is(name, "memory"))
            bench_report(name, mean_over_ranks(own_mebibytes()), "MiB");
        else if (bench_case_is(name, "poll"))
            bench_report(name, mean_over_ranks(seconds_for_a_poll()) * 1e9, "ns");
        else if (bench_case_is(name, "idle"))
            bench_report(name, mean_over_ranks(share_of_a_core_while_waiting()) * 100, "%");
        else
            bench_fail(name, "no such case");
    }
    MPI_Finalize();
    return 0;
}
