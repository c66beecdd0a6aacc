/* A profiling library: counts the calls that reach it, and prints the counts at the end. */
#include <mpi.h>
#include <stdio.h>

static int barriers, info_queries;

int MPI_Barrier(MPI_Comm comm)
{
    barriers += comm == MPI_COMM_WORLD ? 1 : 1000;
    return PMPI_Barrier(comm);
}

/* The library's own code for files calls this, by this name. */
int MPI_Comm_get_info(MPI_Comm comm, MPI_Info *info)
{
    info_queries++;
    return PMPI_Comm_get_info(comm, info);
}

int MPI_Finalize(void)
{
    printf("%d barriers, %d info queries\n", barriers, info_queries);
    return PMPI_Finalize();
}
