/* vmitune's own benchmark. Each rank of the first half streams messages of many sizes to one of the
 * second half, so in a job of two equal sites or hosts every pair crosses between them. The figure
 * is the geometric mean of the seconds per message, in which every size counts alike. */
#include <math.h>
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { SMALLEST = 128, LARGEST = 8 << 20, WINDOW_BYTES = 1 << 20, WINDOW_LIMIT = 16 };
enum { TAG_DATA, TAG_AGAIN };
static const double seconds_per_size = 0.015;

struct pair {
    int peer, sends;
    char *buffer;
};

/* The receiver keeps the time, and says after each window whether to go on. */
static double time_per_message(const struct pair *pair, int size, double least_seconds)
{
    MPI_Request requests[WINDOW_LIMIT];
    MPI_Status statuses[WINDOW_LIMIT];
    int window = WINDOW_BYTES / size + 1, messages = 0, again = 1;
    window = window < WINDOW_LIMIT ? window : WINDOW_LIMIT;
    double start = MPI_Wtime();
    for (; again; messages += window) {
        for (int i = 0; i < window; i++) {
            char *message = pair->buffer + (size_t) i * (size_t) size;
            if (pair->sends)
                MPI_Isend(message, size, MPI_BYTE, pair->peer, TAG_DATA, MPI_COMM_WORLD,
                          &requests[i]);
            else
                MPI_Irecv(message, size, MPI_BYTE, pair->peer, TAG_DATA, MPI_COMM_WORLD,
                          &requests[i]);
        }
        MPI_Waitall(window, requests, statuses);
        again = MPI_Wtime() - start < least_seconds;
        if (pair->sends)
            MPI_Recv(&again, 1, MPI_INT, pair->peer, TAG_AGAIN, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
        else
            MPI_Send(&again, 1, MPI_INT, pair->peer, TAG_AGAIN, MPI_COMM_WORLD);
    }
    return (MPI_Wtime() - start) / messages;
}

static double measure(int peer, int sends)
{
    struct pair pair = {peer, sends, malloc(LARGEST)};
    if (!pair.buffer) {
        MPI_Abort(MPI_COMM_WORLD, 1);
        return 0;
    }
    memset(pair.buffer, 1, LARGEST);
    time_per_message(&pair, LARGEST, 0); /* opens the link, and widens TCP's window */
    double logarithms = 0;
    int sizes = 0;
    for (int size = SMALLEST; size <= LARGEST; size *= 4, sizes++)
        logarithms += log(time_per_message(&pair, size, seconds_per_size));
    free(pair.buffer);
    return sends ? exp(logarithms / sizes) : 0;
}

int main(int argc, char **argv)
{
    int rank = 0, ranks = 0;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &ranks);
    int half = ranks / 2;
    if (half == 0) {
        fputs("The built-in benchmark needs at least two ranks; give -np 2.\n", stderr);
        MPI_Finalize();
        return 1;
    }
    double own = 0, slowest = 0;
    if (rank < half)
        own = measure(rank + ranks - half, 1);
    else if (rank >= ranks - half)
        own = measure(rank - (ranks - half), 0);
    MPI_Allreduce(&own, &slowest, 1, MPI_DOUBLE, MPI_MAX, MPI_COMM_WORLD);
    /* From every rank, so that the vmitune at each site reads the same figure. */
    printf("vmitune-seconds %.6e\n", slowest);
    MPI_Finalize();
    return 0;
}
