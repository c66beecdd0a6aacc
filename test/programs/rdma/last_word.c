/* Rank 0 sends one small message, and finalizes at once. */
#include "netmod/check.h"

int main(int argc, char **argv)
{
    MPI_Init(&argc, &argv);
    MPI_Request request;
    if (world_rank() == 0)
        MPI_Isend(NULL, 0, MPI_BYTE, 1, 0, MPI_COMM_WORLD, &request);
    else
        MPI_Irecv(NULL, 0, MPI_BYTE, 0, 0, MPI_COMM_WORLD, &request);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    return MPI_Finalize();
}
