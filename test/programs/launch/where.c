/* Prints where each rank runs, once a sum over all ranks has come out right. */
#include <mpi.h>
#include <stdio.h>
#include <unistd.h>

static int attribute(int key)
{
    int *value = NULL, found = 0;
    MPI_Comm_get_attr(MPI_COMM_WORLD, key, &value, &found);
    return found ? *value : -1;
}

int main(int argc, char **argv)
{
    MPI_Init(&argc, &argv);
    int rank = 0, size = 0, sum = 0, neighbours = 0;
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    MPI_Allreduce(&rank, &sum, 1, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
    if (sum != size * (size - 1) / 2)
        MPI_Abort(MPI_COMM_WORLD, 1);
    MPI_Comm node;
    MPI_Comm_split_type(MPI_COMM_WORLD, MPI_COMM_TYPE_SHARED, 0, MPI_INFO_NULL, &node);
    MPI_Comm_size(node, &neighbours);
    MPI_Comm_free(&node);
    char host[256] = "";
    gethostname(host, sizeof host - 1);
    printf("rank %d of %d on %s with %d, program %d, universe %d\n", rank, size, host, neighbours,
           attribute(MPI_APPNUM), attribute(MPI_UNIVERSE_SIZE));
    MPI_Finalize();
    return 0;
}
