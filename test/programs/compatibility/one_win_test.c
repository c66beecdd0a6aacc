/* A single MPI_Win_test sees an epoch that ended while its rank was outside MPI. 2 ranks, one host.
 */
#include "netmod/check.h"

int main(void)
{
    MPI_Init(NULL, NULL);
    MPI_Win window;
    MPI_Group world, other;
    MPI_Win_create_dynamic(MPI_INFO_NULL, MPI_COMM_WORLD, &window);
    MPI_Comm_group(MPI_COMM_WORLD, &world);
    MPI_Group_excl(world, 1, &(int){world_rank()}, &other);
    if (world_rank() == 0) {
        MPI_Win_start(other, 0, window);
        await_flag("posted");
        MPI_Win_complete(window);
        raise_flag("completed");
    } else {
        int has_ended;
        MPI_Win_post(other, 0, window);
        MPI_Win_test(window, &has_ended);
        CHECK(!has_ended);
        raise_flag("posted");
        await_flag("completed");
        MPI_Win_test(window, &has_ended);
        CHECK(has_ended);
    }
    MPI_Group_free(&other);
    MPI_Group_free(&world);
    MPI_Win_free(&window);
    return finish();
}
