/* Each rank but the first waits 3 s for rank 0 in a different blocking call, and checks that it
 * used under 5% of a core. With an argument, at MPI_THREAD_MULTIPLE. */
#include "check.h"

#include <stdbool.h>
#include <time.h>

enum { LARGE = 1 << 20, WAIT_SECONDS = 3 };

/* Each runs on a communicator of rank 0, which is late, and one waiter. */
struct pair {
    MPI_Comm comm;
    MPI_Win win;
    MPI_File file;
    bool late;
};

static char buffer[LARGE];

static bool send_if_late(const struct pair *pair)
{
    if (pair->late)
        MPI_Send(buffer, 1, MPI_BYTE, 1, 0, pair->comm);
    return pair->late;
}

static void in_recv(const struct pair *pair)
{
    if (!send_if_late(pair))
        MPI_Recv(buffer, 1, MPI_BYTE, 0, 0, pair->comm, MPI_STATUS_IGNORE);
}

static void in_send(const struct pair *pair)
{
    if (pair->late)
        MPI_Recv(buffer, LARGE, MPI_BYTE, 1, 0, pair->comm, MPI_STATUS_IGNORE);
    else
        MPI_Ssend(buffer, LARGE, MPI_BYTE, 0, 0, pair->comm);
}

static void in_probe(const struct pair *pair)
{
    if (!pair->late)
        MPI_Probe(0, 0, pair->comm, MPI_STATUS_IGNORE);
    in_recv(pair);
}

static void in_mprobe(const struct pair *pair)
{
    MPI_Message message;
    if (send_if_late(pair))
        return;
    MPI_Mprobe(0, 0, pair->comm, &message, MPI_STATUS_IGNORE);
    MPI_Mrecv(buffer, 1, MPI_BYTE, &message, MPI_STATUS_IGNORE);
}

static void wait_for_one(const struct pair *pair, bool some)
{
    MPI_Request request;
    MPI_Status status;
    int index, count;
    if (send_if_late(pair))
        return;
    MPI_Irecv(buffer, 1, MPI_BYTE, 0, 0, pair->comm, &request);
    if (some)
        MPI_Waitsome(1, &request, &count, &index, &status);
    else
        MPI_Waitany(1, &request, &index, &status);
}

static void in_waitany(const struct pair *pair)
{
    wait_for_one(pair, false);
}

static void in_waitsome(const struct pair *pair)
{
    wait_for_one(pair, true);
}

static void in_allreduce(const struct pair *pair)
{
    MPI_Allreduce(MPI_IN_PLACE, buffer, 1, MPI_BYTE, MPI_BOR, pair->comm);
}

static void in_comm_dup(const struct pair *pair)
{
    MPI_Comm copy;
    MPI_Request request;
    MPI_Comm_idup(pair->comm, &copy, &request);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    MPI_Comm_free(&copy);
}

static void in_fence(const struct pair *pair)
{
    MPI_Win_fence(0, pair->win);
}

static void in_lock(const struct pair *pair)
{
    if (!pair->late)
        MPI_Win_lock(MPI_LOCK_EXCLUSIVE, 0, 0, pair->win);
    MPI_Win_unlock(0, pair->win);
    MPI_Barrier(pair->comm);
}

static void in_file_write(const struct pair *pair)
{
    MPI_Request request;
    MPI_Status status;
    MPI_File_iwrite_at_all(pair->file, pair->late, buffer, 1, MPI_BYTE, &request);
    MPI_Waitall(1, &request, &status);
}

static const struct {
    const char *name;
    void (*call)(const struct pair *pair);
} waits[] = {
    {"MPI_Recv", in_recv},           {"MPI_Ssend", in_send},         {"MPI_Probe", in_probe},
    {"MPI_Mprobe", in_mprobe},       {"MPI_Waitany", in_waitany},    {"MPI_Waitsome", in_waitsome},
    {"MPI_Allreduce", in_allreduce}, {"MPI_Wait", in_comm_dup},      {"MPI_Win_fence", in_fence},
    {"MPI_Win_lock", in_lock},       {"MPI_Waitall", in_file_write},
};
enum { WAITS = sizeof waits / sizeof *waits };

static double seconds(clockid_t clock)
{
    struct timespec now;
    clock_gettime(clock, &now);
    return (double) now.tv_sec + (double) now.tv_nsec * 1e-9;
}

static struct pair pair_with(int waiter)
{
    struct pair pair = {.late = world_rank() == 0};
    MPI_Comm_split(MPI_COMM_WORLD, pair.late || world_rank() == waiter ? 0 : MPI_UNDEFINED, 0,
                   &pair.comm);
    if (pair.comm != MPI_COMM_NULL) {
        MPI_Win_create(buffer, 1, 1, MPI_INFO_NULL, pair.comm, &pair.win);
        if (pair.late && waits[waiter - 1].call == in_lock)
            MPI_Win_lock(MPI_LOCK_EXCLUSIVE, 0, 0, pair.win);
        CHECK(MPI_File_open(pair.comm, "written", MPI_MODE_CREATE | MPI_MODE_WRONLY, MPI_INFO_NULL,
                            &pair.file) == MPI_SUCCESS);
    }
    return pair;
}

int main(int argc, char **argv)
{
    int provided;
    MPI_Init_thread(&argc, &argv, argc > 1 ? MPI_THREAD_MULTIPLE : MPI_THREAD_SINGLE, &provided);
    CHECK(world_size() == WAITS + 2);
    int rank = world_rank();
    struct pair pairs[WAITS];
    for (int index = 0; index < WAITS; index++)
        pairs[index] = pair_with(index + 1);
    MPI_Barrier(MPI_COMM_WORLD);

    /* Rank 0 sleeps outside MPI; the last rank goes straight to MPI_Finalize. */
    usleep(rank == 0 ? WAIT_SECONDS * 1000000 + 300000 : 200000);
    double start = seconds(CLOCK_MONOTONIC), used = seconds(CLOCK_PROCESS_CPUTIME_ID);
    for (int index = 0; index < WAITS; index++)
        if (pairs[index].comm != MPI_COMM_NULL) {
            waits[index].call(&pairs[index]);
            MPI_File_close(&pairs[index].file);
            MPI_Win_free(&pairs[index].win);
            MPI_Comm_free(&pairs[index].comm);
        }
    MPI_Finalize();
    if (rank == 0)
        return 0;
    double share = (seconds(CLOCK_PROCESS_CPUTIME_ID) - used) / (seconds(CLOCK_MONOTONIC) - start);
    printf("%s: %s %.2f%%\n", rank <= WAITS ? waits[rank - 1].name : "MPI_Finalize",
           share < 0.05 ? "idle" : "busy", 100 * share);
    return 0;
}
