/* Solves Poisson's equation on a square by conjugate gradients. Each rank holds a band of rows, and
 * an iteration costs one exchange with its neighbours and two small Allreduces.
 *
 *     mpicc -O2 cg.c -o cg -lm
 *     mpirun -np 4 ./cg [POINTS_ON_A_SIDE]
 */
#include <math.h>
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>

static const double tolerance = 1e-8;

/* A vector holds the band's rows with a border of one point: zeros, or the neighbours' rows. */
struct band {
    int side, rows, first_row;
    int above, below; /* ranks */
    size_t width;
};

static struct band make_band(int side, int rank, int size)
{
    int first_row = (int) ((long) side * rank / size);
    return (struct band){.side = side,
                         .rows = (int) ((long) side * (rank + 1) / size) - first_row,
                         .first_row = first_row,
                         .above = rank > 0 ? rank - 1 : MPI_PROC_NULL,
                         .below = rank < size - 1 ? rank + 1 : MPI_PROC_NULL,
                         .width = (size_t) side + 2};
}

static double *make_vector(const struct band *band)
{
    double *vector = calloc((band->rows + 2) * band->width, sizeof *vector);
    if (!vector) {
        fprintf(stderr, "cg: out of memory\n");
        MPI_Abort(MPI_COMM_WORLD, 1);
        exit(1);
    }
    return vector;
}

static void exchange_borders(const struct band *band, double *vector)
{
    MPI_Request requests[4];
    MPI_Status statuses[4];
    int count = (int) band->width;
    double *first = vector + band->width, *last = vector + band->rows * band->width;
    MPI_Irecv(first - count, count, MPI_DOUBLE, band->above, 0, MPI_COMM_WORLD, &requests[0]);
    MPI_Irecv(last + count, count, MPI_DOUBLE, band->below, 0, MPI_COMM_WORLD, &requests[1]);
    MPI_Isend(first, count, MPI_DOUBLE, band->above, 0, MPI_COMM_WORLD, &requests[2]);
    MPI_Isend(last, count, MPI_DOUBLE, band->below, 0, MPI_COMM_WORLD, &requests[3]);
    MPI_Waitall(4, requests, statuses);
}

static void apply_laplacian(const struct band *band, double *in, double *out)
{
    exchange_borders(band, in);
    size_t width = band->width;
    for (int row = 1; row <= band->rows; row++)
        for (size_t i = row * width + 1; i < (row + 1) * width - 1; i++)
            out[i] = 4 * in[i] - in[i - 1] - in[i + 1] - in[i - width] - in[i + width];
}

static double dot(const struct band *band, const double *a, const double *b)
{
    double own = 0, total;
    for (size_t i = band->width; i < (band->rows + 1) * band->width; i++)
        own += a[i] * b[i];
    MPI_Allreduce(&own, &total, 1, MPI_DOUBLE, MPI_SUM, MPI_COMM_WORLD);
    return total;
}

/* out = a + factor * b */
static void add_scaled(const struct band *band, const double *a, double factor, const double *b,
                       double *out)
{
    for (size_t i = band->width; i < (band->rows + 1) * band->width; i++)
        out[i] = a[i] + factor * b[i];
}

/* Starts from a solution of zeros. Returns the number of iterations. */
static int solve(const struct band *band, const double *source, double *solution)
{
    double *residual = make_vector(band), *direction = make_vector(band);
    double *product = make_vector(band);
    add_scaled(band, source, 0, source, residual);
    add_scaled(band, source, 0, source, direction);
    double square = dot(band, residual, residual), goal = square * tolerance * tolerance;
    int iterations = 0;
    for (; square > goal && iterations < 100 * band->side; iterations++) {
        apply_laplacian(band, direction, product);
        double step = square / dot(band, direction, product), previous = square;
        add_scaled(band, solution, step, direction, solution);
        add_scaled(band, residual, -step, product, residual);
        square = dot(band, residual, residual);
        add_scaled(band, residual, square / previous, direction, direction);
    }
    free(residual);
    free(direction);
    free(product);
    return iterations;
}

/* Makes the source from a known answer, and returns how far the solution is from it. */
static double solve_known_problem(const struct band *band, int *iterations)
{
    double *answer = make_vector(band), *source = make_vector(band), *solution = make_vector(band);
    for (int row = 1; row <= band->rows; row++)
        for (int column = 1; column <= band->side; column++) {
            double x = column / (band->side + 1.0);
            double y = (band->first_row + row) / (band->side + 1.0);
            answer[row * band->width + column] = x * (1 - x) * y * (1 - y) * exp(x * y);
        }
    apply_laplacian(band, answer, source);
    *iterations = solve(band, source, solution);
    add_scaled(band, solution, -1, answer, solution);
    double error = sqrt(dot(band, solution, solution) / dot(band, answer, answer));
    free(answer);
    free(source);
    free(solution);
    return error;
}

int main(int argc, char **argv)
{
    int rank, size, iterations;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    long side = argc > 1 ? strtol(argv[1], NULL, 10) : 256;
    if (side < size || side > 1000000) {
        if (rank == 0)
            fprintf(stderr, "cg: a side must have from %d to 1000000 points\n", size);
        MPI_Finalize();
        return 2;
    }

    struct band band = make_band((int) side, rank, size);
    double start = MPI_Wtime(), error = solve_known_problem(&band, &iterations);
    if (rank == 0)
        printf("%d iterations, relative error %.1e, in %.3f s\n", iterations, error,
               MPI_Wtime() - start);
    MPI_Finalize();
    return error < 1e-5 ? 0 : 1;
}
