/* usage: crossings RANKS_PER_SITE copies|DELAY_MS
 * In the lab, with ranks interleaved over the sites: prints how many copies of its data each large
 * collective sends between sites, or how many whole latencies each small one takes at best. */
#include "netmod/check.h"

#include <stdbool.h>
#include <time.h>

enum call { BCAST, REDUCE, ALLREDUCE, ALLGATHER, BARRIER, DUP, SPLIT, CALLS };
static const char *const names[CALLS] = {"bcast",   "reduce", "allreduce", "allgather",
                                         "barrier", "dup",    "split"};
enum { LARGE = 1 << 18, TRIES = 4 };

static void run(enum call call, int count, MPI_Comm comm)
{
    int *input = zeroed(count * sizeof(int)), *output = zeroed(count * sizeof(int) * world_size());
    MPI_Comm made = MPI_COMM_NULL;
    if (call == BCAST)
        MPI_Bcast(input, count, MPI_INT, 1, comm);
    else if (call == REDUCE)
        MPI_Reduce(input, output, count, MPI_INT, MPI_SUM, 1, comm);
    else if (call == ALLREDUCE)
        MPI_Allreduce(input, output, count, MPI_INT, MPI_SUM, comm);
    else if (call == ALLGATHER)
        MPI_Allgather(input, count, MPI_INT, output, count, MPI_INT, comm);
    else if (call == DUP)
        MPI_Comm_dup(comm, &made);
    else if (call == SPLIT)
        MPI_Comm_split(comm, 0, 0, &made);
    else
        MPI_Barrier(comm);
    if (made != MPI_COMM_NULL)
        MPI_Comm_free(&made);
    free(input);
    free(output);
}

static double bytes_crossed(MPI_Comm comm)
{
    char path[256], text[32];
    snprintf(path, sizeof path, "%s/bytes", getenv("LAB"));
    MPI_Barrier(comm);
    FILE *file = fopen(path, "r");
    CHECK(file && fgets(text, sizeof text, file));
    fclose(file);
    MPI_Barrier(comm);
    return (double) number(text);
}

static int copies_sent(enum call call, MPI_Comm comm)
{
    double before = bytes_crossed(comm);
    run(call, LARGE, comm);
    return (int) ((bytes_crossed(comm) - before) / (LARGE * sizeof(int)));
}

/* From the last rank's start to the last one's finish. The lab's hosts share a clock. */
static int latencies_taken(enum call call, MPI_Comm comm, double delay)
{
    double best = 1e9;
    for (int try = 0; try < TRIES && best >= 2; try++) {
        struct timespec start, end;
        clock_gettime(CLOCK_MONOTONIC, &start);
        run(call, 1, comm);
        clock_gettime(CLOCK_MONOTONIC, &end);
        double times[] = {(double) start.tv_sec + (double) start.tv_nsec / 1e9,
                          (double) end.tv_sec + (double) end.tv_nsec / 1e9};
        MPI_Allreduce(MPI_IN_PLACE, times, 2, MPI_DOUBLE, MPI_MAX, comm);
        if ((times[1] - times[0]) / delay < best)
            best = (times[1] - times[0]) / delay;
    }
    return (int) best;
}

int main(int argc, char **argv)
{
    MPI_Init(&argc, &argv);
    CHECK(argc == 3);
    MPI_Comm comm;
    MPI_Comm_split(MPI_COMM_WORLD, 0, world_rank() % (int) number(argv[1]), &comm);
    bool counts_copies = strcmp(argv[2], "copies") == 0;
    for (enum call call = counts_copies ? BCAST : ALLREDUCE;
         call <= (counts_copies ? ALLGATHER : SPLIT); call++) {
        int count = counts_copies ? copies_sent(call, comm)
                                  : latencies_taken(call, comm, (double) number(argv[2]) / 1e3);
        if (world_rank() == 0)
            printf("%s %d\n", names[call], count);
    }
    MPI_Comm_free(&comm);
    return finish();
}
