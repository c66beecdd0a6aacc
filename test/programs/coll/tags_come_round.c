/* One communicator runs through all the tags of MPICH's schedules, while another has one under way.
 * 2 ranks. */
#include "coll/forms.h"

int main(int argc, char **argv)
{
    MPI_Init(&argc, &argv);
    MPI_Comm both = join_groups(1), point;
    MPI_Cart_create(MPI_COMM_SELF, 0, NULL, NULL, false, &point);
    int *largest_tag, found;
    MPI_Comm_get_attr(MPI_COMM_WORLD, MPI_TAG_UB, (void *) &largest_tag, &found);
    if (world_rank() == 1)
        await_flag("round");
    MPI_Request barrier;
    MPI_Ibarrier(both, &barrier);
    for (long call = 0; world_rank() == 0 && call <= *largest_tag; call++)
        MPI_Neighbor_allgather(NULL, 0, MPI_INT, NULL, 0, MPI_INT, point);
    raise_flag("round");
    /* NOLINTNEXTLINE(clang-analyzer-optin.mpi.MPI-Checker): it does not know MPI_Ibarrier */
    MPI_Wait(&barrier, MPI_STATUS_IGNORE);
    MPI_Comm_free(&point);
    MPI_Comm_free(&both);
    return finish();
}
