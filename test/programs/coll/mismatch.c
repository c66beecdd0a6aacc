/* A Bcast whose ranks disagree on the length, first with messages and then in shared memory.
 * Ranks print their errors, and the communicator must still work. Last, a rank that gives an
 * Alltoall too much must learn of it, and hold up no other. */
#include "netmod/check.h"

enum { CALLS_BETWEEN = 20 };

int main(int argc, char **argv)
{
    MPI_Init(&argc, &argv);
    MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_RETURN);
    for (int round = 0; round < 2; round++) {
        int values[3] = {0}, length;
        int error = MPI_Bcast(values, world_rank() == 0 ? 3 : 2, MPI_INT, 0, MPI_COMM_WORLD);
        char text[MPI_MAX_ERROR_STRING];
        MPI_Error_string(error, text, &length);
        if (error != MPI_SUCCESS)
            puts(text);
        for (int call = 0; call < CALLS_BETWEEN; call++) {
            values[0] = call + world_rank();
            CHECK(MPI_Bcast(values, 1, MPI_INT, 0, MPI_COMM_WORLD) == MPI_SUCCESS);
            CHECK(values[0] == call);
        }
    }
    int *blocks = zeroed(3 * sizeof(int) * world_size());
    int error = MPI_Alltoall(blocks + world_size(), world_rank() == 0 ? 2 : 1, MPI_INT, blocks, 1,
                             MPI_INT, MPI_COMM_WORLD);
    CHECK(world_rank() != 0 || error != MPI_SUCCESS);
    free(blocks);
    return finish();
}
