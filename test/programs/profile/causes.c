/* usage: causes CAUSE STEPS
 * Each cause loses its time in one way, if the two halves of the ranks are two sites. The work is a
 * sleep, so that a loaded machine changes little. */
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

static int rank, size;

static void work(long milliseconds)
{
    nanosleep(&(struct timespec){milliseconds / 1000, milliseconds % 1000 * 1000000}, NULL);
}

static void agree(void)
{
    int sum = 1;
    MPI_Allreduce(MPI_IN_PLACE, &sum, 1, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
}

static void slow_site(void)
{
    work(rank < size / 2 ? 100 : 400);
    agree();
}

/* As on one core, the second half works one after another. */
static void crowded_site(void)
{
    if (rank > size / 2)
        MPI_Recv(NULL, 0, MPI_INT, rank - 1, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    work(100);
    if (rank >= size / 2 && rank + 1 < size)
        MPI_Send(NULL, 0, MPI_INT, rank + 1, 0, MPI_COMM_WORLD);
    agree();
}

static void slow_rank(void)
{
    work(rank == size - 2 ? 400 : 100);
    agree();
}

static void latency(void)
{
    work(1);
    agree();
}

/* Every rank gives every other the same, so no placement is better. */
static void bandwidth(void)
{
    enum { BYTES_IN_ALL = 8 << 20 };
    static char out[BYTES_IN_ALL], in[BYTES_IN_ALL];
    int each = BYTES_IN_ALL / size / size;
    MPI_Alltoall(out, each, MPI_CHAR, in, each, MPI_CHAR, MPI_COMM_WORLD);
}

static void placement(void)
{
    char out[1000] = {0}, in[sizeof out];
    int peer = (rank + size / 2) % size;
    MPI_Sendrecv(out, sizeof out, MPI_CHAR, peer, 0, in, sizeof in, MPI_CHAR, peer, 0,
                 MPI_COMM_WORLD, MPI_STATUS_IGNORE);
}

static void each_other(void)
{
    for (int turn = 0; turn < size; turn++) {
        if (turn == rank)
            work(200);
        MPI_Barrier(MPI_COMM_WORLD);
    }
}

static void computing(void)
{
    work(1000);
    agree();
}

int main(int argc, char **argv)
{
    static const struct {
        const char *name;
        void (*step)(void);
    } causes[] = {{"slow-site", slow_site},   {"slow-rank", slow_rank},
                  {"latency", latency},       {"bandwidth", bandwidth},
                  {"placement", placement},   {"computing", computing},
                  {"each-other", each_other}, {"crowded-site", crowded_site}};
    size_t cause = 0, count = sizeof causes / sizeof *causes;
    while (argc == 3 && cause < count && strcmp(causes[cause].name, argv[1]) != 0)
        cause++;
    if (argc != 3 || cause == count) {
        fputs("usage: causes CAUSE STEPS\n", stderr);
        return 2;
    }
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    for (long steps = strtol(argv[2], NULL, 10); steps > 0; steps--)
        causes[cause].step();
    MPI_Finalize();
    return 0;
}
