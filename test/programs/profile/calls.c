/* Rank 0 waits in one call after another, for a late rank 1 or a late last rank. */
#include <mpi.h>
#include <time.h>

static int rank, last, word;

static void be_late(void)
{
    nanosleep(&(struct timespec){.tv_nsec = 100000000}, NULL);
}

/* Rank 0 gives the word, so that the time starts when it does. */
static void answer_late(int sender)
{
    if (rank == 0)
        MPI_Send(NULL, 0, MPI_INT, sender, 0, MPI_COMM_WORLD);
    if (rank != sender)
        return;
    MPI_Recv(NULL, 0, MPI_INT, 0, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    be_late();
    MPI_Send(&word, 1, MPI_INT, 0, 0, MPI_COMM_WORLD);
}

enum way { RECV, WAIT, WAITALL, WAITANY, WAITSOME, TEST, PROBE, WAYS };

static void receive(enum way way, int sender)
{
    MPI_Request request;
    MPI_Status status;
    int index = 0, done = 0;
    if (way == PROBE)
        MPI_Probe(sender, 0, MPI_COMM_WORLD, &status);
    if (way == RECV || way == PROBE) {
        MPI_Recv(&word, 1, MPI_INT, sender, 0, MPI_COMM_WORLD, &status);
        return;
    }
    MPI_Irecv(&word, 1, MPI_INT, sender, 0, MPI_COMM_WORLD, &request);
    if (way == WAITALL)
        MPI_Waitall(1, &request, &status);
    if (way == WAITANY)
        MPI_Waitany(1, &request, &index, &status);
    if (way == WAITSOME)
        MPI_Waitsome(1, &request, &done, &index, &status);
    while (way == TEST && !done)
        MPI_Test(&request, &done, &status);
    MPI_Wait(&request, &status);
}

static void wait_for_target(void)
{
    MPI_Win window;
    MPI_Win_create(&word, sizeof word, 1, MPI_INFO_NULL, MPI_COMM_WORLD, &window);
    if (rank == 0) {
        MPI_Send(NULL, 0, MPI_INT, last, 0, MPI_COMM_WORLD);
        MPI_Recv(NULL, 0, MPI_INT, last, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
        MPI_Win_lock(MPI_LOCK_SHARED, last, MPI_MODE_NOCHECK, window);
        MPI_Put(&rank, 1, MPI_INT, last, 0, 1, MPI_INT, window);
        MPI_Win_unlock(last, window);
    } else if (rank == last) {
        MPI_Recv(NULL, 0, MPI_INT, 0, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
        MPI_Send(NULL, 0, MPI_INT, 0, 0, MPI_COMM_WORLD);
        be_late();
    }
    MPI_Win_free(&window);
}

int main(int argc, char **argv)
{
    MPI_Request standing;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &last);
    last--;
    /* It is never waited for, and must get no blame. */
    MPI_Irecv(NULL, 0, MPI_INT, MPI_ANY_SOURCE, 1, MPI_COMM_WORLD, &standing);
    /* The first receive from a rank takes another way than the later ones. */
    for (int round = 0; round < 2; round++) {
        answer_late(1);
        if (rank == 0)
            receive(RECV, 1);
    }
    for (enum way way = WAIT; way < WAYS; way++) {
        answer_late(last);
        if (rank == 0)
            receive(way, last);
    }
    if (rank == 0) {
        MPI_Send(NULL, 0, MPI_INT, last, 0, MPI_COMM_WORLD);
        MPI_Ssend(NULL, 0, MPI_INT, last, 2, MPI_COMM_WORLD);
    } else if (rank == last) {
        MPI_Recv(NULL, 0, MPI_INT, 0, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
        be_late();
        MPI_Recv(NULL, 0, MPI_INT, 0, 2, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    }
    wait_for_target();
    MPI_Cancel(&standing);
    MPI_Wait(&standing, MPI_STATUS_IGNORE);
    MPI_Finalize();
    return 0;
}
