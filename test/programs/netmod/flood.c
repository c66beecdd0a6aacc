/* A million blocking 1 KiB sends, to a receiver that first polls 3 s for another tag. Checks how
 * much the receiver grows. */
#include "footprint.h"

enum { MESSAGES = 1000000, SIZE = 1024, ALLOWED_GROWTH_KIB = 32 * 1024 };

int main(int argc, char **argv)
{
    MPI_Init(&argc, &argv);
    int message[SIZE / sizeof(int)] = {0};
    long before = peak_kib();
    MPI_Barrier(MPI_COMM_WORLD);
    if (world_rank() == 0) {
        for (; message[0] < MESSAGES; message[0]++)
            MPI_Send(message, SIZE, MPI_BYTE, 1, 0, MPI_COMM_WORLD);
    } else {
        int found = 0;
        for (double end = MPI_Wtime() + 3; MPI_Wtime() < end && !found;)
            MPI_Iprobe(0, 1, MPI_COMM_WORLD, &found, MPI_STATUS_IGNORE);
        CHECK(!found);
        for (int index = 0; index < MESSAGES; index++) {
            MPI_Recv(message, SIZE, MPI_BYTE, 0, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
            CHECK(message[0] == index);
        }
    }
    printf("rank %d grew by %ld KiB\n", world_rank(), peak_kib() - before);
    CHECK(peak_kib() - before < ALLOWED_GROWTH_KIB);
    return finish();
}
