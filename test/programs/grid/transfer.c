/* transfer MEBIBYTES: each rank of the lower half sends that many Z's to one of the upper half.
 * Rank 0 prints the rate of them all. */
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

int main(int argc, char **argv)
{
    int rank = 0;
    int size = 0;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    int bytes = argc > 1 ? (int) strtol(argv[1], NULL, 10) << 20 : 1;
    int pairs = size / 2;
    int partner = (rank + pairs) % size;
    char *buffer = malloc((size_t) bytes);
    if (!buffer)
        return MPI_Abort(MPI_COMM_WORLD, 1);
    memset(buffer, rank < pairs ? 'Z' : 0, (size_t) bytes);
    MPI_Sendrecv(NULL, 0, MPI_BYTE, partner, 0, NULL, 0, MPI_BYTE, partner, 0, MPI_COMM_WORLD,
                 MPI_STATUS_IGNORE);
    double start = MPI_Wtime();
    MPI_Barrier(MPI_COMM_WORLD);
    if (rank < pairs)
        MPI_Send(buffer, bytes, MPI_BYTE, partner, 0, MPI_COMM_WORLD);
    else
        MPI_Recv(buffer, bytes, MPI_BYTE, partner, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    MPI_Barrier(MPI_COMM_WORLD);
    double seconds = MPI_Wtime() - start;
    for (int i = 0; i < bytes; i++)
        if (buffer[i] != 'Z')
            MPI_Abort(MPI_COMM_WORLD, 1);
    if (rank == 0)
        printf("%.0f Mbit/s\n", 8e-6 * bytes * pairs / seconds);
    free(buffer);
    return MPI_Finalize();
}
