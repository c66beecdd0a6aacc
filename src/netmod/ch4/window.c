/* Puts and gets. */
#include "netmod/ch4/datatype.h"

int vmi_ch4_put(const void *origin, int origin_count, MPI_Datatype origin_type, int target_rank,
                MPI_Aint displacement, int target_count, MPI_Datatype target_type, MPIR_Win *win)
{
    return MPIDIG_mpi_put(origin, origin_count, origin_type, target_rank, displacement,
                          target_count, target_type, win);
}

int vmi_ch4_get(void *origin, int origin_count, MPI_Datatype origin_type, int target_rank,
                MPI_Aint displacement, int target_count, MPI_Datatype target_type, MPIR_Win *win)
{
    return MPIDIG_mpi_get(origin, origin_count, origin_type, target_rank, displacement,
                          target_count, target_type, win);
}
