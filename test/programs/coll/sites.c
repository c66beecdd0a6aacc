/* Splits the world by site, in reverse order and without the last rank. */
#include "netmod/check.h"

int main(int argc, char **argv)
{
    MPI_Init(&argc, &argv);
    MPI_Info info;
    MPI_Info_create(&info);
    MPI_Info_set(info, "mpi_hw_resource_type", "site");
    int type = world_rank() == world_size() - 1 ? MPI_UNDEFINED : MPI_COMM_TYPE_HW_GUIDED;
    MPI_Comm site;
    MPI_Comm_split_type(MPI_COMM_WORLD, type, -world_rank(), info, &site);
    MPI_Info_free(&info);
    CHECK((site == MPI_COMM_NULL) == (type == MPI_UNDEFINED));
    if (site != MPI_COMM_NULL) {
        char name[MPI_MAX_OBJECT_NAME];
        int length, rank, size;
        MPI_Comm_get_name(site, name, &length);
        MPI_Comm_rank(site, &rank);
        MPI_Comm_size(site, &size);
        printf("%d is %d of %d at %s\n", world_rank(), rank, size, name);
        MPI_Comm_free(&site);
    }
    return finish();
}
