/* Many ranks that share the trunks:
 *
 *   crowd all-pairs       checked messages between all pairs; makes "running", and awaits "stop"
 *   crowd flood SIZE      all send 48 MiB in messages of SIZE to rank 0, which first computes; it
 *                         checks what it and its daemon grow by
 *   crowd latecomer       rank 1 sends to rank 2 while that is over its budget with rank 0's
 * messages, and waits for a later one crowd bystander S     rank 2 is stopped for S seconds, and
 * until rank 1 has sent much to rank 3, while rank 0 floods it */
#include "netmod/check.h"

#include <signal.h>
#include <stdbool.h>

enum { MIB = 1 << 20, RANK_GROWTH_MIB = 96, DAEMON_GROWTH_MIB = 64 };

static void fill(uint8_t *bytes, size_t size, uint64_t message)
{
    for (size_t i = 0; i < size; i++)
        bytes[i] = pattern_byte(message, i);
}

static void verify(const uint8_t *bytes, size_t size, uint64_t message)
{
    for (size_t i = 0; i < size; i++)
        CHECK(bytes[i] == pattern_byte(message, i));
}

static void exchange_with_all(int bytes)
{
    size_t size = (size_t) world_size(), rank = (size_t) world_rank();
    uint8_t *in = zeroed(size * bytes), *out = zeroed(size * bytes);
    MPI_Request *requests = zeroed(2 * size * sizeof *requests);
    MPI_Status *statuses = zeroed(2 * size * sizeof *statuses);
    for (size_t peer = 0; peer < size; peer++) {
        fill(out + peer * bytes, bytes, rank * 7 + peer);
        MPI_Irecv(in + peer * bytes, bytes, MPI_BYTE, (int) peer, 0, MPI_COMM_WORLD,
                  &requests[peer]);
        MPI_Isend(out + peer * bytes, bytes, MPI_BYTE, (int) peer, 0, MPI_COMM_WORLD,
                  &requests[size + peer]);
    }
    MPI_Waitall(2 * (int) size, requests, statuses);
    for (size_t peer = 0; peer < size; peer++)
        verify(in + peer * bytes, bytes, peer * 7 + rank);
    free(statuses);
    free(requests);
    free(out);
    free(in);
}

static void all_pairs(void)
{
    exchange_with_all(8);
    exchange_with_all(20000);
    MPI_Barrier(MPI_COMM_WORLD);
    if (world_rank() == 0) {
        raise_flag("running");
        await_flag("stop");
    }
}

static long peak_mib(pid_t process)
{
    char line[128];
    long kib = 0;
    snprintf(line, sizeof line, "/proc/%d/status", process);
    FILE *status = fopen(line, "r");
    CHECK(status);
    while (fgets(line, sizeof line, status))
        if (strncmp(line, "VmHWM:", strlen("VmHWM:")) == 0)
            kib = number(line + strlen("VmHWM:"));
    fclose(status);
    CHECK(kib > 0);
    return kib / 1024;
}

static void flood(int size)
{
    int count = 48 * MIB / size, rank = world_rank();
    uint8_t *bytes = zeroed((size_t) size);
    fill(bytes, (size_t) size, (uint64_t) rank);
    MPI_Barrier(MPI_COMM_WORLD);
    long own = peak_mib(getpid()), daemon = peak_mib(getppid());
    for (int i = 0; rank > 0 && i < count; i++)
        MPI_Send(bytes, size, MPI_BYTE, 0, 0, MPI_COMM_WORLD);
    if (rank == 0)
        sleep(2);
    for (int i = 0; rank == 0 && i < count * (world_size() - 1); i++) {
        MPI_Recv(bytes, size, MPI_BYTE, 1 + i / count, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
        if (i % count == 0)
            verify(bytes, (size_t) size, 1 + (uint64_t) (i / count));
    }
    MPI_Barrier(MPI_COMM_WORLD);
    CHECK(peak_mib(getpid()) - own <= RANK_GROWTH_MIB);
    CHECK(peak_mib(getppid()) - daemon <= DAEMON_GROWTH_MIB);
    free(bytes);
}

static void stream(int from, int to, int size, int count)
{
    uint8_t *bytes = zeroed((size_t) size);
    for (int i = 0; i < count; i++) {
        if (world_rank() == from) {
            fill(bytes, (size_t) size, (uint64_t) i);
            MPI_Send(bytes, size, MPI_BYTE, to, 0, MPI_COMM_WORLD);
        } else if (world_rank() == to) {
            MPI_Recv(bytes, size, MPI_BYTE, from, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
            verify(bytes, (size_t) size, (uint64_t) i);
        }
    }
    free(bytes);
}

static void bystander(unsigned seconds)
{
    int stopped = getpid();
    MPI_Bcast(&stopped, 1, MPI_INT, 2, MPI_COMM_WORLD);
    if (world_rank() == 2)
        raise(SIGSTOP);
    stream(0, 2, 8192, 12800);
    if (world_rank() == 1)
        sleep(seconds);
    stream(1, 3, 4 * MIB, 16);
    if (world_rank() == 3)
        CHECK(kill(stopped, SIGCONT) == 0);
}

static void latecomer(void)
{
    enum { SIZE = 100000, COUNT = 400 };
    MPI_Request requests[COUNT];
    MPI_Status statuses[COUNT];
    uint8_t *bytes = zeroed(SIZE);
    int rank = world_rank();
    for (int i = 0; rank == 0 && i < COUNT; i++)
        MPI_Isend(bytes, SIZE, MPI_BYTE, 2, 0, MPI_COMM_WORLD, &requests[i]);
    for (double end = MPI_Wtime() + 1.2; MPI_Wtime() < end;)
        MPI_Iprobe(MPI_ANY_SOURCE, 1, MPI_COMM_WORLD, &(int){0}, MPI_STATUS_IGNORE);
    if (rank == 0)
        MPI_Waitall(COUNT, requests, statuses);
    if (rank == 1) {
        MPI_Send(bytes, SIZE, MPI_BYTE, 2, 0, MPI_COMM_WORLD);
        MPI_Send(NULL, 0, MPI_BYTE, 2, 1, MPI_COMM_WORLD);
    }
    if (rank == 2)
        MPI_Recv(NULL, 0, MPI_BYTE, 1, 1, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    for (int i = 0; rank == 2 && i <= COUNT; i++)
        MPI_Recv(bytes, SIZE, MPI_BYTE, MPI_ANY_SOURCE, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    free(bytes);
}

int main(int argc, char **argv)
{
    MPI_Init(&argc, &argv);
    if (argc == 2 && strcmp(argv[1], "all-pairs") == 0)
        all_pairs();
    else if (argc == 2 && strcmp(argv[1], "latecomer") == 0)
        latecomer();
    else if (argc == 3 && strcmp(argv[1], "flood") == 0)
        flood((int) number(argv[2]));
    else if (argc == 3 && strcmp(argv[1], "bystander") == 0)
        bystander((unsigned) number(argv[2]));
    else
        CHECK(false);
    return finish();
}
