/* Sums whose rounding depends on the order of their terms. Every rank and every repetition must get
 * the same bits, whoever arrives late. Rank 0 prints a digest of them, to compare runs. */
#include "netmod/check.h"

#include <math.h>

/* Enough for a communicator on one host to change from messages to shared memory. */
enum { REPETITIONS = 20 };

static uint64_t digest(const double *values, int count)
{
    uint64_t sum = 0, bits;
    for (int i = 0; i < count; i++) {
        memcpy(&bits, &values[i], sizeof bits);
        sum = sum * 1099511628211ULL + bits;
    }
    return sum;
}

static uint64_t sum_once(const double *terms, double *sums, int count, int repetition)
{
    if (repetition % world_size() == world_rank())
        usleep(1000);
    if (repetition % 3 == 1) {
        MPI_Request request;
        MPI_Iallreduce(terms, sums, count, MPI_DOUBLE, MPI_SUM, MPI_COMM_WORLD, &request);
        MPI_Wait(&request, MPI_STATUS_IGNORE);
    } else {
        MPI_Allreduce(terms, sums, count, MPI_DOUBLE, MPI_SUM, MPI_COMM_WORLD);
    }
    return digest(sums, count);
}

int main(int argc, char **argv)
{
    MPI_Init(&argc, &argv);
    uint64_t random = (uint64_t) world_rank() + 1;
    for (int count = 3; count < 200000; count *= 35) {
        double *terms = zeroed(count * sizeof *terms), *sums = zeroed(count * sizeof *sums);
        for (int i = 0; i < count; i++) {
            int exponent = (int) (next_random(&random) % 20);
            terms[i] = ldexp((double) next_random(&random) / 3 - 3e8, exponent);
        }
        uint64_t first = sum_once(terms, sums, count, 0);
        MPI_Bcast(&first, 1, MPI_UINT64_T, 0, MPI_COMM_WORLD);
        for (int repetition = 0; repetition < REPETITIONS; repetition++)
            CHECK(sum_once(terms, sums, count, repetition) == first);
        if (world_rank() == 0)
            printf("%d: %016llx\n", count, (unsigned long long) first);
        free(terms);
        free(sums);
    }
    return finish();
}
