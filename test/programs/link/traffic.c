/* Checked traffic between all pairs of ranks, steered by files in the working directory:
 *
 *   traffic once          one round
 *   traffic until-stop    rounds until the file "stop" exists; makes "running" after the first
 *   traffic after-go      makes "ready", computes until "go" exists, then one round
 *   traffic with-pause S  a round; the last rank computes for S seconds while all send to it
 *   traffic overlap       rank 0 sends, then computes until rank 1 has the messages
 *   traffic overtake      rank 0 starts a large message to the last rank, and small ones must pass
 * it
 *
 * Rank 0 prints "traffic ok" at the end. */
#include <mpi.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { MOST_WORDS = 256 * 1024, BURST = 20 };

static int rank, size;
static uint32_t out[MOST_WORDS], in[MOST_WORDS];

static void fail(const char *what)
{
    fprintf(stderr, "rank %d: %s\n", rank, what);
    MPI_Abort(MPI_COMM_WORLD, 1);
}

static void make_file(const char *name)
{
    FILE *file = fopen(name, "w");
    if (!file || fclose(file) != 0)
        fail("cannot make a file");
}

static void compute_until(const char *name)
{
    while (access(name, F_OK) != 0)
        usleep(10000);
}

static uint32_t word(unsigned round, int sender, int index)
{
    return (round * 1000003U + (unsigned) sender) * 2654435761U + (unsigned) index;
}

static void exchange(unsigned round)
{
    static const int counts[] = {1, 300, 5000, MOST_WORDS};
    for (unsigned kind = 0; kind < sizeof counts / sizeof *counts; kind++) {
        for (int distance = 1; distance < size; distance++) {
            int to = (rank + distance) % size, from = (rank + size - distance) % size;
            for (int i = 0; i < counts[kind]; i++)
                out[i] = word(round + kind, rank, i);
            MPI_Sendrecv(out, counts[kind], MPI_UINT32_T, to, 0, in, counts[kind], MPI_UINT32_T,
                         from, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
            for (int i = 0; i < counts[kind]; i++)
                if (in[i] != word(round + kind, from, i))
                    fail("wrong data arrived");
        }
    }
}

static void exchange_until_stop(void)
{
    for (int round = 0, stop = 0; !stop; round++) {
        exchange((unsigned) round * 4);
        stop = access("stop", F_OK) == 0;
        MPI_Bcast(&stop, 1, MPI_INT, 0, MPI_COMM_WORLD);
        if (round == 0 && rank == 0)
            make_file("running");
    }
}

static void overlap(void)
{
    MPI_Request requests[BURST];
    MPI_Status statuses[BURST];
    for (int round = 0; round < 2; round++) {
        const char *proof = round == 0 ? "got-first" : "got-burst";
        int count = round == 0 ? 1 : BURST;
        for (int i = 0; i < count; i++) {
            if (rank == 0)
                MPI_Isend(&out[i], 1, MPI_UINT32_T, 1, 0, MPI_COMM_WORLD, &requests[i]);
            else
                MPI_Irecv(&in[i], 1, MPI_UINT32_T, 0, 0, MPI_COMM_WORLD, &requests[i]);
        }
        if (rank == 0)
            compute_until(proof);
        /* NOLINTNEXTLINE(clang-analyzer-optin.mpi.MPI-Checker): it cannot follow the count */
        MPI_Waitall(count, requests, statuses);
        if (rank == 1)
            make_file(proof);
    }
}

static void overtake(void)
{
    enum { LARGE_TAG = 1, SMALL_TAG, LARGE_SIZE = 16 << 20 };
    static char large[LARGE_SIZE];
    MPI_Request request;
    int last = size - 1, done = 0;
    /* The first round trip lets all of the large message be queued ahead of the second. */
    if (rank == 0) {
        MPI_Isend(large, LARGE_SIZE, MPI_BYTE, last, LARGE_TAG, MPI_COMM_WORLD, &request);
        for (int trip = 0; trip < 2; trip++)
            MPI_Ssend(NULL, 0, MPI_BYTE, last, SMALL_TAG, MPI_COMM_WORLD);
        MPI_Wait(&request, MPI_STATUS_IGNORE);
    } else if (rank == last) {
        MPI_Irecv(large, LARGE_SIZE, MPI_BYTE, 0, LARGE_TAG, MPI_COMM_WORLD, &request);
        for (int trip = 0; trip < 2; trip++)
            MPI_Recv(NULL, 0, MPI_BYTE, 0, SMALL_TAG, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
        MPI_Request_get_status(request, &done, MPI_STATUS_IGNORE);
        MPI_Wait(&request, MPI_STATUS_IGNORE);
        if (done)
            fail("a small message waited for the large one");
    }
}

int main(int argc, char **argv)
{
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    const char *mode = argc > 1 ? argv[1] : "";
    if (strcmp(mode, "until-stop") == 0) {
        exchange_until_stop();
    } else if (strcmp(mode, "after-go") == 0) {
        make_file("ready");
        compute_until("go");
    } else if (strcmp(mode, "with-pause") == 0 && argc > 2) {
        exchange(1);
        if (rank == size - 1)
            sleep((unsigned) strtoul(argv[2], NULL, 10));
    } else if (strcmp(mode, "overlap") == 0 && size == 2) {
        overlap();
    } else if (strcmp(mode, "overtake") == 0) {
        overtake();
    } else if (strcmp(mode, "once") != 0) {
        fail("no such mode");
    }
    exchange(0);
    MPI_Barrier(MPI_COMM_WORLD);
    if (rank == 0)
        puts("traffic ok");
    MPI_Finalize();
    return 0;
}
