/* Threads of two ranks play ping-pong at once, each pair on its own tag, with pauses long enough
 * for the others to fall asleep. */
#include "check.h"

#include <pthread.h>

enum { THREADS = 4, ROUNDS = 150, LARGEST = 200000 };

static void *play(void *argument)
{
    int tag = *(int *) argument, rank = world_rank();
    uint64_t state = (uint64_t) tag;
    uint8_t *buffer = zeroed(LARGEST);
    for (int round = 0; round < ROUNDS; round++) {
        size_t size = next_random(&state) % (round % 3 ? 100 : LARGEST);
        if (round % 2 == rank) {
            usleep(round % 25 == tag ? 5000 : 0);
            for (size_t offset = 0; offset < size; offset++)
                buffer[offset] = pattern_byte(state, offset);
            MPI_Send(buffer, (int) size, MPI_BYTE, 1 - rank, tag, MPI_COMM_WORLD);
        } else {
            MPI_Recv(buffer, LARGEST, MPI_BYTE, 1 - rank, tag, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
            for (size_t offset = 0; offset < size; offset++)
                CHECK(buffer[offset] == pattern_byte(state, offset));
        }
    }
    free(buffer);
    return NULL;
}

/* NOLINTNEXTLINE(readability-non-const-parameter): MPI gives the types */
static void add_through_mpi(void *in, void *inout, int *count, MPI_Datatype *datatype)
{
    MPI_Reduce_local(in, inout, *count, *datatype, MPI_SUM);
}

static void check_that_a_callback_may_call_mpi(void)
{
    MPI_Op op;
    int value = 1;
    MPI_Op_create(add_through_mpi, 1, &op);
    MPI_Allreduce(MPI_IN_PLACE, &value, 1, MPI_INT, op, MPI_COMM_WORLD);
    CHECK(value == 2);
    MPI_Op_free(&op);
}

int main(int argc, char **argv)
{
    int provided, tags[THREADS];
    pthread_t threads[THREADS];
    MPI_Init_thread(&argc, &argv, MPI_THREAD_MULTIPLE, &provided);
    CHECK(provided == MPI_THREAD_MULTIPLE && world_size() == 2);
    for (int tag = 0; tag < THREADS; tag++) {
        tags[tag] = tag;
        CHECK(pthread_create(&threads[tag], NULL, play, &tags[tag]) == 0);
    }
    for (int tag = 0; tag < THREADS; tag++)
        pthread_join(threads[tag], NULL);
    check_that_a_callback_may_call_mpi();
    return finish();
}
