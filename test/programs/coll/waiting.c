/* Each rank but 0 waits 3 s for rank 0 in a collective of its own, and prints how much of a core
 * that took. Rank 0 joins only after a synchronous send, which the waiting rank has to take in. */
#include "netmod/check.h"

#include <time.h>

enum wait { BARRIER, BCAST, SMALL_SUM, LARGE_SUM, SCAN, ALLGATHER, ALLTOALL, NONBLOCKING, WAITS };
enum { LATE_MICROSECONDS = 3000000, COUNT = 1 << 15, WARM_UPS = 20 };

static int input[2 * COUNT], output[2 * COUNT], message[COUNT];

static void call(enum wait wait, MPI_Comm pair)
{
    MPI_Request request;
    if (wait == BARRIER)
        MPI_Barrier(pair);
    else if (wait == BCAST)
        MPI_Bcast(output, COUNT, MPI_INT, 0, pair);
    else if (wait == SMALL_SUM || wait == LARGE_SUM)
        MPI_Allreduce(input, output, wait == SMALL_SUM ? 1 : COUNT, MPI_INT, MPI_SUM, pair);
    else if (wait == SCAN)
        MPI_Scan(input, output, 1, MPI_INT, MPI_SUM, pair);
    else if (wait == ALLGATHER)
        MPI_Allgather(input, 1, MPI_INT, output, 1, MPI_INT, pair);
    else if (wait == ALLTOALL)
        MPI_Alltoall(input, COUNT, MPI_INT, output, COUNT, MPI_INT, pair);
    else if (MPI_Iallreduce(input, output, COUNT, MPI_INT, MPI_SUM, pair, &request) == MPI_SUCCESS)
        MPI_Wait(&request, MPI_STATUS_IGNORE);
}

static void wait_for_rank_0(enum wait wait, MPI_Comm pair)
{
    MPI_Request request;
    MPI_Irecv(message, COUNT, MPI_INT, 0, 0, pair, &request);
    double start = MPI_Wtime();
    clock_t used = clock();
    call(wait, pair);
    double share = (double) (clock() - used) / CLOCKS_PER_SEC / (MPI_Wtime() - start);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    printf("wait %d: %s %.2f%%\n", wait, share < 0.05 ? "idle" : "busy", 100 * share);
}

int main(int argc, char **argv)
{
    MPI_Init(&argc, &argv);
    CHECK(world_size() == WAITS + 1);
    int rank = world_rank();
    MPI_Comm pairs[WAITS];
    for (int wait = 0; wait < WAITS; wait++) {
        int colour = rank == 0 || rank == wait + 1 ? 0 : MPI_UNDEFINED;
        MPI_Comm_split(MPI_COMM_WORLD, colour, 0, &pairs[wait]);
        for (int i = 0; colour == 0 && i < WARM_UPS; i++)
            call(wait, pairs[wait]);
    }
    MPI_Barrier(MPI_COMM_WORLD);
    if (rank == 0) {
        usleep(LATE_MICROSECONDS);
        for (int wait = 0; wait < WAITS; wait++) {
            MPI_Ssend(message, COUNT, MPI_INT, 1, 0, pairs[wait]);
            call(wait, pairs[wait]);
        }
    } else {
        wait_for_rank_0(rank - 1, pairs[rank - 1]);
    }
    return finish();
}
