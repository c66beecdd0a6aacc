/* Collectives on large datatypes with gaps need little memory beyond the caller's buffers. */
#include "netmod/footprint.h"

enum { WORDS = 1 << 24, ALLOWED_GROWTH_MIB = 24 };

static int *make_buffer(int first)
{
    int *buffer = zeroed(2 * (size_t) WORDS * sizeof *buffer);
    for (int i = 0; i < 2 * WORDS; i++)
        buffer[i] = i % 2 ? -1 : first + i / 2;
    return buffer;
}

int main(int argc, char **argv)
{
    MPI_Init(&argc, &argv);
    int rank = world_rank(), block = WORDS / world_size();
    int *out = make_buffer(rank), *in = make_buffer(0);
    MPI_Datatype spaced, whole;
    MPI_Type_create_resized(MPI_INT, 0, 2 * sizeof(int), &spaced);
    MPI_Type_vector(WORDS, 1, 2, MPI_INT, &whole);
    MPI_Type_commit(&spaced);
    MPI_Type_commit(&whole);
    long before = peak_mebibytes();

    MPI_Alltoall(out, block, spaced, in, block, spaced, MPI_COMM_WORLD);
    for (int i = 0; i < 2 * WORDS; i++)
        CHECK(in[i] == (i % 2 ? -1 : i / 2 / block + rank * block + i / 2 % block));
    MPI_Bcast(out, 1, whole, 1, MPI_COMM_WORLD);
    for (int i = 0; i < 2 * WORDS; i++)
        CHECK(out[i] == (i % 2 ? -1 : 1 + i / 2));
    CHECK(peak_mebibytes() - before < ALLOWED_GROWTH_MIB);

    MPI_Type_free(&spaced);
    MPI_Type_free(&whole);
    free(out);
    free(in);
    return finish();
}
