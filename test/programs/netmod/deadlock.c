/* Never ends: rank 0 sends with one tag, rank 1 receives with another, rank 2 waits in a barrier.
 */
#include "check.h"

int main(int argc, char **argv)
{
    int value = 0;
    MPI_Init(&argc, &argv);
    if (world_rank() == 0)
        MPI_Ssend(&value, 1, MPI_INT, 1, 7, MPI_COMM_WORLD);
    if (world_rank() == 1)
        MPI_Recv(&value, 1, MPI_INT, 0, 8, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    return finish();
}
