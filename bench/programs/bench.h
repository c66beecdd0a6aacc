/* What the benchmark programs share. Each takes cases such as "latency/8" as its arguments, and
 * rank 0 prints a line "result CASE VALUE UNIT" for each. */
#ifndef BENCH_H
#define BENCH_H

#include "distance.h"

#include <mpi.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

static inline int bench_rank(void)
{
    int rank;
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    return rank;
}

static inline int bench_size(void)
{
    int size;
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    return size;
}

_Noreturn static inline void bench_fail(const char *name, const char *reason)
{
    fprintf(stderr, "%s: %s\n", name, reason);
    MPI_Abort(MPI_COMM_WORLD, 1);
    exit(1);
}

/* A unit that ends in "/s" marks a figure where more is better. */
static inline void bench_report(const char *name, double value, const char *unit)
{
    if (bench_rank() != 0)
        return;
    printf("result %s %.6g %s\n", name, value, unit);
    fflush(stdout);
}

/* True of the case KIND and of every KIND/SIZE. */
static inline bool bench_case_is(const char *name, const char *kind)
{
    size_t length = strlen(kind);
    return strncmp(name, kind, length) == 0 && (name[length] == '/' || name[length] == '\0');
}

/* The bytes that a case's last part names: 8, 64k or 4M. */
static inline size_t bench_case_size(const char *name)
{
    const char *slash = strrchr(name, '/');
    if (!slash)
        return 0;
    char *unit;
    size_t number = strtoul(slash + 1, &unit, 10);
    return *unit == 'M' ? number << 20 : *unit == 'k' ? number << 10 : number;
}

/* Page-aligned and already touched. */
static inline void *bench_allocate(size_t size, int fill)
{
    void *memory = aligned_alloc(4096, (size / 4096 + 1) * 4096);
    if (!memory)
        bench_fail("bench", "out of memory");
    return memset(memory, fill, size);
}

static inline int bench_compare(const void *a, const void *b)
{
    double left = *(const double *) a, right = *(const double *) b;
    return (left > right) - (left < right);
}

static inline double bench_median(double *values, int count)
{
    qsort(values, (size_t) count, sizeof *values, bench_compare);
    return (values[(count - 1) / 2] + values[count / 2]) / 2;
}

/* One clock for all ranks, as in the lab. */
static inline double bench_now(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double) now.tv_sec + (double) now.tv_nsec * 1e-9;
}

/* Collective: all ranks return at the time that it gives, if they hear of it within the notice. */
static inline double bench_start_together(MPI_Comm comm, double notice_seconds)
{
    double start = bench_now() + notice_seconds;
    MPI_Bcast(&start, 1, MPI_DOUBLE, 0, comm);
    struct timespec due = {(time_t) start, (long) ((start - (double) (time_t) start) * 1e9)};
    clock_nanosleep(CLOCK_MONOTONIC, TIMER_ABSTIME, &due, NULL);
    return start;
}

/* Collective: the seconds until the last rank made this call. */
static inline double bench_latest_since(MPI_Comm comm, double start)
{
    double own = bench_now() - start, latest;
    MPI_Allreduce(&own, &latest, 1, MPI_DOUBLE, MPI_MAX, comm);
    return latest;
}

typedef void bench_loop(void *context, long iterations);

/* The slowest rank's time. */
static inline double bench_time_batch(bench_loop *loop, void *context, long iterations)
{
    MPI_Barrier(MPI_COMM_WORLD);
    double start = MPI_Wtime();
    loop(context, iterations);
    double own = MPI_Wtime() - start, slowest;
    MPI_Allreduce(&own, &slowest, 1, MPI_DOUBLE, MPI_MAX, MPI_COMM_WORLD);
    return slowest;
}

/* Seconds for one iteration: the median of several batches that together last about
 * $BENCH_SECONDS. The batches that find the right length also warm the path up. Collective. */
static inline double bench_time(bench_loop *loop, void *context)
{
    enum { FEWEST = 3, USUAL = 15, MOST = 64 };
    const char *setting = getenv("BENCH_SECONDS");
    double budget = setting ? strtod(setting, NULL) : 0.2;
    MPI_Bcast(&budget, 1, MPI_DOUBLE, 0, MPI_COMM_WORLD);

    long iterations = 1;
    bench_time_batch(loop, context, iterations);
    while (bench_time_batch(loop, context, iterations) < budget / USUAL / 2)
        iterations *= 2;

    double times[MOST], total = 0;
    int count = 0;
    while (count < FEWEST || (count < MOST && total < budget)) {
        if (!bench_await_distance(bench_rank(), bench_size()))
            bench_fail("bench", "the cores never came to the distance that was asked for");
        times[count] = bench_time_batch(loop, context, iterations);
        if (bench_distance_is_right(bench_rank(), bench_size()))
            total += times[count++];
    }
    return bench_median(times, count) / (double) iterations;
}

#endif
