/* usage: stream ROUNDS [COMMAND]
 * Each rank sends numbered messages, short, eager and large, to the next, and checks those of the
 * one before. Half way, with a round in flight, rank 0 runs COMMAND. */
#include "../netmod/check.h"

static const int sizes[] = {8, 300000, 0, 16000, 100, 1000, 70000, 8};
enum { COUNT = sizeof sizes / sizeof *sizes, LARGEST = 300000 };

static uint8_t outgoing[COUNT][LARGEST], incoming[COUNT][LARGEST];

static void run_round(uint64_t first, const char *command)
{
    int next = (world_rank() + 1) % world_size();
    int previous = (world_rank() + world_size() - 1) % world_size();
    MPI_Request requests[2 * COUNT];
    MPI_Status statuses[2 * COUNT];
    for (int i = 0; i < COUNT; i++) {
        for (int offset = 0; offset < sizes[i]; offset += 7)
            outgoing[i][offset] = pattern_byte(first + (uint64_t) i, (size_t) offset);
        MPI_Irecv(incoming[i], LARGEST, MPI_BYTE, previous, MPI_ANY_TAG, MPI_COMM_WORLD,
                  &requests[i]);
        MPI_Isend(outgoing[i], sizes[i], MPI_BYTE, next, (int) first + i, MPI_COMM_WORLD,
                  &requests[COUNT + i]);
    }
    if (command)
        CHECK(system(command) == 0); /* NOLINT(cert-env33-c): the test's own command */
    MPI_Waitall(2 * COUNT, requests, statuses);
    for (int i = 0; i < COUNT; i++) {
        CHECK(statuses[i].MPI_TAG == (int) first + i);
        for (int offset = 0; offset < sizes[i]; offset += 7)
            CHECK(incoming[i][offset] == pattern_byte(first + (uint64_t) i, (size_t) offset));
    }
}

int main(int argc, char **argv)
{
    MPI_Init(&argc, &argv);
    CHECK(argc >= 2);
    long rounds = number(argv[1]);
    for (long round = 0; round < rounds; round++)
        run_round((uint64_t) round * COUNT,
                  round == rounds / 2 && world_rank() == 0 ? argv[2] : NULL);
    return finish();
}
