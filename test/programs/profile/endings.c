/* usage: endings kill|abort|hang|obey|talk|finish
 * Each rank sends 10 messages of 1000 bytes two ranks on. Then the last is killed or aborts, or all
 * hang, or go on until SIGTERM, or keep talking until the file "stop" exists. */
#include <mpi.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

static volatile sig_atomic_t is_told_to_end;
static int rank, size;

static void on_signal(int number)
{
    is_told_to_end = number;
}

static void exchange(void)
{
    char out[1000] = {0}, in[sizeof out];
    MPI_Sendrecv(out, sizeof out, MPI_CHAR, (rank + 2) % size, 0, in, sizeof in, MPI_CHAR,
                 (rank + 2 * size - 2) % size, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
}

/* Rank 0 leaves each of its lines open for most of the time. */
static void go_on(int talks)
{
    for (int stops = 0; !stops;) {
        if (talks && rank == 0) {
            fputs("first half, ", stdout);
            fflush(stdout);
        }
        nanosleep(&(struct timespec){.tv_nsec = 230000000}, NULL);
        if (talks && rank == 0)
            puts("second half");
        if (talks)
            exchange();
        stops = is_told_to_end || access("stop", F_OK) == 0;
        MPI_Allreduce(MPI_IN_PLACE, &stops, 1, MPI_INT, MPI_LOR, MPI_COMM_WORLD);
    }
}

int main(int argc, char **argv)
{
    const char *ending = argc > 1 ? argv[1] : "";
    if (strcmp(ending, "obey") == 0)
        signal(SIGTERM, on_signal);
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    for (int i = 0; i < 10; i++)
        exchange();
    MPI_Barrier(MPI_COMM_WORLD);
    if (rank == 0)
        puts("ready");
    if (rank == size - 1 && strcmp(ending, "kill") == 0)
        raise(SIGKILL);
    if (rank == size - 1 && strcmp(ending, "abort") == 0)
        MPI_Abort(MPI_COMM_WORLD, 3);
    if (strcmp(ending, "obey") == 0 || strcmp(ending, "talk") == 0)
        go_on(*ending == 't');
    else if (strcmp(ending, "finish") != 0)
        MPI_Recv(NULL, 0, MPI_INT, (rank + 1) % size, 1, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    MPI_Finalize();
    return 0;
}
