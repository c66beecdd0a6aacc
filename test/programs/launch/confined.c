/* Messages, collectives and windows between ranks that may each be in namespaces of their own.
 * Every rank holds a file open for reading under many descriptors, which nobody may change. */
#include "../netmod/check.h"

enum { DECOYS = 40, LARGE = 1 << 20, WINDOW = 4096 };

static void hold_a_file_open(void)
{
    for (int count = 0; count < DECOYS; count++)
        CHECK(open("precious", O_RDONLY | O_CLOEXEC) >= 0);
}

static void pass_messages(int next, int previous)
{
    uint8_t *sent = zeroed(LARGE), *received = zeroed(LARGE);
    for (size_t offset = 0; offset < LARGE; offset++)
        sent[offset] = pattern_byte((uint64_t) world_rank(), offset);
    for (int size = 1; size <= LARGE; size *= 4) {
        MPI_Sendrecv(sent, size, MPI_BYTE, next, 0, received, size, MPI_BYTE, previous, 0,
                     MPI_COMM_WORLD, MPI_STATUS_IGNORE);
        for (size_t offset = 0; offset < (size_t) size; offset++)
            CHECK(received[offset] == pattern_byte((uint64_t) previous, offset));
    }
    free(sent);
    free(received);
}

static void put_and_check(MPI_Win window, const int *own, int next, int previous)
{
    int rank = world_rank();
    MPI_Win_fence(0, window);
    MPI_Put(&rank, 1, MPI_INT, next, 0, 1, MPI_INT, window);
    MPI_Win_fence(0, window);
    CHECK(*own == previous);
    MPI_Win_free(&window);
}

int main(int argc, char **argv)
{
    MPI_Init(&argc, &argv);
    int size = world_size(), next = (world_rank() + 1) % size;
    int previous = (world_rank() + size - 1) % size;
    if (world_rank() != 0)
        hold_a_file_open();
    pass_messages(next, previous);
    for (int round = 0, sum; round < 200; round++) {
        MPI_Allreduce(&round, &sum, 1, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
        CHECK(sum == round * size);
    }
    MPI_Win window;
    int *own, mine = -1;
    MPI_Win_allocate_shared(WINDOW, 1, MPI_INFO_NULL, MPI_COMM_WORLD, &own, &window);
    put_and_check(window, own, next, previous);
    MPI_Win_create(&mine, sizeof mine, 1, MPI_INFO_NULL, MPI_COMM_WORLD, &window);
    put_and_check(window, &mine, next, previous);
    return finish();
}
