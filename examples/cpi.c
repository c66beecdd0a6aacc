/* Computes pi as the area under 4 / (1 + x * x) between 0 and 1, each rank taking some of the
 * strips.
 *
 *     mpicc cpi.c -o cpi
 *     mpirun -np 4 ./cpi [STRIPS]
 */
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>

static const double true_pi = 3.14159265358979323846;

static double area_of_share(long strips, int rank, int size)
{
    double width = 1.0 / (double) strips, heights = 0;
    for (long strip = rank; strip < strips; strip += size) {
        double middle = ((double) strip + 0.5) * width;
        heights += 4 / (1 + middle * middle);
    }
    return heights * width;
}

int main(int argc, char **argv)
{
    int rank, size, length;
    char host[MPI_MAX_PROCESSOR_NAME];
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    MPI_Get_processor_name(host, &length);
    printf("rank %d of %d is on %s\n", rank, size, host);
    fflush(stdout);

    /* Rank 0 decides, since the sites of a grid job each have their own command line. */
    long strips = argc > 1 ? strtol(argv[1], NULL, 10) : 10000000;
    if (rank == 0 && strips < 1) {
        fprintf(stderr, "cpi: STRIPS must be a number from 1 up\n");
        MPI_Abort(MPI_COMM_WORLD, 2);
    }
    double start = MPI_Wtime();
    MPI_Bcast(&strips, 1, MPI_LONG, 0, MPI_COMM_WORLD);
    double share = area_of_share(strips, rank, size), pi = 0;
    MPI_Reduce(&share, &pi, 1, MPI_DOUBLE, MPI_SUM, 0, MPI_COMM_WORLD);
    if (rank == 0)
        printf("pi is about %.12f (error %.1e), in %.3f s\n", pi, pi - true_pi,
               MPI_Wtime() - start);
    MPI_Finalize();
    return 0;
}
