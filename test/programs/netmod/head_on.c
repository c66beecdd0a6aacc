/* usage: head_on MANNER COUNT [SIZE]
 * Every rank sends COUNT small messages to the next before it receives any. MANNER is how it waits
 * for each send: in MPI_Send ("send"), MPI_Wait ("wait") or a loop of MPI_Test ("test"). */
#include "check.h"

static void send_one(const char *manner, const long *message, int size, int next)
{
    if (strcmp(manner, "send") == 0) {
        MPI_Send(message, size, MPI_BYTE, next, 0, MPI_COMM_WORLD);
        return;
    }
    MPI_Request request;
    MPI_Isend(message, size, MPI_BYTE, next, 0, MPI_COMM_WORLD, &request);
    for (int is_over = strcmp(manner, "test") != 0; !is_over;)
        MPI_Test(&request, &is_over, MPI_STATUS_IGNORE);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
}

int main(int argc, char **argv)
{
    MPI_Init(&argc, &argv);
    long count = number(argv[2]);
    int size = argc > 3 ? (int) number(argv[3]) : (int) sizeof(long);
    size_t last = (size_t) size / sizeof(long) - 1;
    long *message = zeroed((size_t) size);
    int next = (world_rank() + 1) % world_size();
    for (long index = 0; index < count; index++) {
        message[0] = message[last] = index;
        send_one(argv[1], message, size, next);
    }
    for (long index = 0; index < count; index++) {
        MPI_Recv(message, size, MPI_BYTE, MPI_ANY_SOURCE, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
        CHECK(message[0] == index && message[last] == index);
    }
    free(message);
    return finish();
}
