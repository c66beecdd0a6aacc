/* Rank 1 has used up its open files when rank 0 first sends to it. */
#include "netmod/check.h"

#include <sys/resource.h>

int main(int argc, char **argv)
{
    MPI_Init(&argc, &argv);
    int value = 0;
    if (world_rank() == 0) {
        MPI_Send(&value, 1, MPI_INT, 1, 0, MPI_COMM_WORLD);
    } else {
        CHECK(setrlimit(RLIMIT_NOFILE, &(struct rlimit){64, 64}) == 0);
        while (dup(STDERR_FILENO) >= 0)
            continue;
        MPI_Recv(&value, 1, MPI_INT, MPI_ANY_SOURCE, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    }
    return finish();
}
