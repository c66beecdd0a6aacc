/* Each rank in turn starts an MPI_Iallreduce, a large send and a large receive, and stays out of
 * MPI until all the others have finished theirs. That ends only with -progress thread. */
#include "netmod/check.h"

enum { COUNT = 1 << 18 };

static int terms[COUNT], sums[COUNT], arrived[COUNT];

static const char *flag_of(int absent, int rank)
{
    static char name[32];
    snprintf(name, sizeof name, "done-%d-%d", absent, rank);
    return name;
}

int main(int argc, char **argv)
{
    MPI_Init(&argc, &argv);
    int rank = world_rank(), size = world_size(), level, previous = (rank + size - 1) % size;
    MPI_Query_thread(&level);
    CHECK(level == MPI_THREAD_SINGLE);
    for (int absent = 0; absent < size; absent++) {
        for (int i = 0; i < COUNT; i++)
            terms[i] = i + rank + absent;
        MPI_Request requests[3];
        MPI_Status statuses[3];
        MPI_Iallreduce(terms, sums, COUNT, MPI_INT, MPI_SUM, MPI_COMM_WORLD, &requests[0]);
        MPI_Issend(terms, COUNT, MPI_INT, (rank + 1) % size, 0, MPI_COMM_WORLD, &requests[1]);
        MPI_Irecv(arrived, COUNT, MPI_INT, previous, 0, MPI_COMM_WORLD, &requests[2]);
        for (int other = 0; rank == absent && other < size; other++)
            if (other != rank)
                await_flag(flag_of(absent, other));
        MPI_Waitall(3, requests, statuses);
        raise_flag(flag_of(absent, rank));
        for (int i = 0; i < COUNT; i++)
            CHECK(sums[i] == (i + absent) * size + size * (size - 1) / 2 &&
                  arrived[i] == i + previous + absent);
    }
    return finish();
}
