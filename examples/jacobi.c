/* Heat in a long, flat duct, by Jacobi's method on a 3-D grid:
 *
 *     mpicc -O2 jacobi.c -o jacobi -lm
 *     mpirun -np 8 ./jacobi [LENGTH HEIGHT DEPTH [ITERATIONS]]
 *
 * Like many programs, it takes its rank order from MPI_Dims_create. Consecutive ranks then lie
 * along the duct, so two sites that take the ranks in order meet across its widest face. Run it
 * again with -allocator-uri mincut, and they meet across the narrowest. */
#include <math.h>
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>

enum { HEIGHT, LENGTH, DEPTH, AXES, SPLIT_AXES = 2 };

/* One rank's part of the grid, with a border of one cell. The duct's walls stay at zero. */
struct block {
    int total[AXES], size[AXES], start[AXES];
    size_t stride[AXES], cells;
    MPI_Comm grid;
    MPI_Datatype faces[SPLIT_AXES];
};

static void divide(struct block *block, const int ranks_along[SPLIT_AXES])
{
    const int periodic[SPLIT_AXES] = {0};
    int rank = 0, place[SPLIT_AXES];
    MPI_Cart_create(MPI_COMM_WORLD, SPLIT_AXES, ranks_along, periodic, 0, &block->grid);
    MPI_Comm_rank(block->grid, &rank);
    MPI_Cart_coords(block->grid, rank, SPLIT_AXES, place);
    block->cells = 1;
    for (int axis = AXES - 1; axis >= 0; axis--) {
        long parts = axis < SPLIT_AXES ? ranks_along[axis] : 1;
        long part = axis < SPLIT_AXES ? place[axis] : 0;
        block->start[axis] = (int) (block->total[axis] * part / parts);
        block->size[axis] = (int) (block->total[axis] * (part + 1) / parts) - block->start[axis];
        block->stride[axis] = block->cells;
        block->cells *= (size_t) block->size[axis] + 2;
    }
    int line = block->size[DEPTH] + 2;
    MPI_Type_contiguous((block->size[LENGTH] + 2) * line, MPI_DOUBLE, &block->faces[HEIGHT]);
    MPI_Type_vector(block->size[HEIGHT], line, (int) block->stride[HEIGHT], MPI_DOUBLE,
                    &block->faces[LENGTH]);
    for (int axis = 0; axis < SPLIT_AXES; axis++)
        MPI_Type_commit(&block->faces[axis]);
}

static void exchange_borders(const struct block *block, double *heat)
{
    MPI_Request requests[4 * SPLIT_AXES], *next = requests;
    MPI_Status statuses[4 * SPLIT_AXES];
    for (int axis = 0; axis < SPLIT_AXES; axis++) {
        int below = 0, above = 0;
        MPI_Cart_shift(block->grid, axis, 1, &below, &above);
        MPI_Datatype face = block->faces[axis];
        size_t step = block->stride[axis];
        double *first = heat + step + (axis == LENGTH ? block->stride[HEIGHT] : 0);
        double *last = first + (size_t) (block->size[axis] - 1) * step;
        MPI_Irecv(first - step, 1, face, below, axis, block->grid, next++);
        MPI_Irecv(last + step, 1, face, above, axis, block->grid, next++);
        MPI_Isend(first, 1, face, below, axis, block->grid, next++);
        MPI_Isend(last, 1, face, above, axis, block->grid, next++);
    }
    MPI_Waitall(4 * SPLIT_AXES, requests, statuses);
}

/* One step. sums gets the heat, and the square of its change. */
static void relax(const struct block *block, const double *old, double *heat, double sums[2])
{
    size_t up = block->stride[HEIGHT], along = block->stride[LENGTH];
    double total = 0, change = 0;
    for (size_t y = 1; y <= (size_t) block->size[HEIGHT]; y++)
        for (size_t x = 1; x <= (size_t) block->size[LENGTH]; x++) {
            /* The heating grows along the duct. */
            double source = ((double) x + block->start[LENGTH]) / block->total[LENGTH];
            size_t line = y * up + x * along;
            for (size_t at = line + 1; at <= line + (size_t) block->size[DEPTH]; at++) {
                double around = old[at - up] + old[at + up] + old[at - along] + old[at + along] +
                                old[at - 1] + old[at + 1];
                heat[at] = (around + source) * (1.0 / 6);
                total += heat[at];
                change += (heat[at] - old[at]) * (heat[at] - old[at]);
            }
        }
    sums[0] = total;
    sums[1] = change;
}

static void solve(const struct block *block, int iterations, double sums[2])
{
    double *both = calloc(2 * block->cells, sizeof *both);
    if (!both) {
        fputs("jacobi: out of memory\n", stderr);
        MPI_Abort(MPI_COMM_WORLD, 1);
        return;
    }
    double *old = both, *heat = both + block->cells, own[2] = {0, 0};
    for (int i = 0; i < iterations; i++) {
        exchange_borders(block, old);
        relax(block, old, heat, own);
        double *newest = heat;
        heat = old;
        old = newest;
    }
    MPI_Reduce(own, sums, 2, MPI_DOUBLE, MPI_SUM, 0, block->grid);
    free(both);
}

/* 0 for anything but a sensible number. */
static int argument(int argc, char **argv, int index, int usual)
{
    if (index >= argc)
        return usual;
    char *end = NULL;
    long value = strtol(argv[index], &end, 10);
    return *end || value < 1 || value > 30000 ? 0 : (int) value;
}

int main(int argc, char **argv)
{
    int rank = 0, ranks = 0, ranks_along[SPLIT_AXES] = {0};
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &ranks);
    MPI_Dims_create(ranks, SPLIT_AXES, ranks_along);
    struct block block = {.total = {[LENGTH] = argument(argc, argv, 1, 2048),
                                    [HEIGHT] = argument(argc, argv, 2, 16),
                                    [DEPTH] = argument(argc, argv, 3, 96)}};
    int iterations = argument(argc, argv, 4, 100);
    if (argc > 5 || !iterations || !block.total[DEPTH] ||
        block.total[HEIGHT] < ranks_along[HEIGHT] || block.total[LENGTH] < ranks_along[LENGTH]) {
        if (rank == 0)
            fprintf(stderr,
                    "usage: jacobi [LENGTH HEIGHT DEPTH [ITERATIONS]], each from 1 to 30000\n"
                    "%d ranks need a LENGTH of %d and a HEIGHT of %d at least.\n",
                    ranks, ranks_along[LENGTH], ranks_along[HEIGHT]);
        MPI_Finalize();
        return 2;
    }
    divide(&block, ranks_along);
    double start = MPI_Wtime(), sums[2] = {0, 0};
    solve(&block, iterations, sums);
    if (rank == 0)
        printf("heat %.15e\nchange %.15e\nseconds %.3f\n", sums[0], sqrt(sums[1]),
               MPI_Wtime() - start);
    for (int axis = 0; axis < SPLIT_AXES; axis++)
        MPI_Type_free(&block.faces[axis]);
    MPI_Comm_free(&block.grid);
    MPI_Finalize();
    return 0;
}
