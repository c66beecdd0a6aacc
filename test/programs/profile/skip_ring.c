/* Each rank sends 10 messages of 1000 bytes two ranks on, so evens and odds keep to themselves.
 * It prints its rank and host. Arguments are ignored. */
#include <mpi.h>
#include <stdio.h>

int main(int argc, char **argv)
{
    int rank = 0, size = 0, length = 0;
    char out[1000] = {0}, in[sizeof out], host[MPI_MAX_PROCESSOR_NAME];
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    for (int i = 0; i < 10; i++) {
        MPI_Sendrecv(out, sizeof out, MPI_CHAR, (rank + 2) % size, 0, in, sizeof in, MPI_CHAR,
                     (rank + 2 * size - 2) % size, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
        MPI_Bcast(out, sizeof out, MPI_CHAR, 0, MPI_COMM_WORLD);
    }
    MPI_Get_processor_name(host, &length);
    printf("%d %s\n", rank, host);
    MPI_Finalize();
    return 0;
}
