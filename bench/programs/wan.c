/* How well the first rank fills a long link to the last. The cases:
 *
 *   first             nothing but one round trip, for the caller to time the job
 *   large/SIZE        the rate of one message, until the answer to it, on a link that was just busy
 *   after-idle/SIZE   the same, after three idle seconds
 *   overtake/SIZE     the round trip of a small message, halfway through one of that size
 */
#include "bench.h"

#include <unistd.h>

enum { LARGE, SMALL, IDLE_SECONDS = 3 };

static int peer(void)
{
    return bench_size() - 1 - bench_rank();
}

static double time_transfer(void *buffer, int size)
{
    double start = MPI_Wtime();
    if (bench_rank() == 0) {
        MPI_Send(buffer, size, MPI_BYTE, peer(), LARGE, MPI_COMM_WORLD);
        MPI_Recv(NULL, 0, MPI_BYTE, peer(), SMALL, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    } else {
        MPI_Recv(buffer, size, MPI_BYTE, peer(), LARGE, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
        MPI_Send(NULL, 0, MPI_BYTE, peer(), SMALL, MPI_COMM_WORLD);
    }
    return MPI_Wtime() - start;
}

static double time_overtaking(void *buffer, int size, double delay)
{
    MPI_Request request;
    double start = MPI_Wtime();
    if (bench_rank() == 0) {
        MPI_Isend(buffer, size, MPI_BYTE, peer(), LARGE, MPI_COMM_WORLD, &request);
        for (int done = 0; MPI_Wtime() - start < delay; usleep(100))
            MPI_Request_get_status(request, &done, MPI_STATUS_IGNORE);
        start = MPI_Wtime();
        MPI_Sendrecv(NULL, 0, MPI_BYTE, peer(), SMALL, NULL, 0, MPI_BYTE, peer(), SMALL,
                     MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    } else {
        MPI_Irecv(buffer, size, MPI_BYTE, peer(), LARGE, MPI_COMM_WORLD, &request);
        MPI_Recv(NULL, 0, MPI_BYTE, peer(), SMALL, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
        MPI_Send(NULL, 0, MPI_BYTE, peer(), SMALL, MPI_COMM_WORLD);
    }
    double seconds = MPI_Wtime() - start;
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    return seconds;
}

static void run_case(const char *name)
{
    int size = (int) bench_case_size(name);
    void *buffer = bench_allocate((size_t) size, 1);
    double warming = time_transfer(buffer, size / 2);
    if (bench_case_is(name, "after-idle"))
        sleep(IDLE_SECONDS);
    if (bench_case_is(name, "large") || bench_case_is(name, "after-idle"))
        bench_report(name, size * 8e-6 / time_transfer(buffer, size), "Mbit/s");
    else if (bench_case_is(name, "overtake"))
        bench_report(name, time_overtaking(buffer, size, warming) * 1e3, "ms");
    else if (!bench_case_is(name, "first"))
        bench_fail(name, "no such case");
    free(buffer);
}

int main(int argc, char **argv)
{
    MPI_Init(&argc, &argv);
    if (bench_size() != 2)
        bench_fail("wan", "needs two ranks");
    for (int i = 1; i < argc; i++)
        run_case(argv[i]);
    MPI_Finalize();
    return 0;
}
