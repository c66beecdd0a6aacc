/* usage: out_of_turn COUNT SIZE
 * Rank 1 sends COUNT blocks to rank 0, which first waits a second for rank 2. Rank 1 has to be held
 * back, so that rank 0 does not store them all. */
#include "footprint.h"

enum { MOST_GROWTH_KIB = 40 * 1024 };

int main(int argc, char **argv)
{
    MPI_Init(&argc, &argv);
    CHECK(argc == 3 && world_size() == 3);
    int count = (int) number(argv[1]), size = (int) number(argv[2]);
    uint8_t *block = zeroed((size_t) size);
    long before = peak_kib();
    if (world_rank() == 2) {
        sleep(1);
        MPI_Send(NULL, 0, MPI_BYTE, 0, 0, MPI_COMM_WORLD);
    } else if (world_rank() == 1) {
        for (int i = 0; i < count; i++)
            MPI_Send(memset(block, i, (size_t) size), size, MPI_BYTE, 0, 0, MPI_COMM_WORLD);
    } else {
        MPI_Recv(NULL, 0, MPI_BYTE, 2, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
        for (int i = 0; i < count; i++) {
            MPI_Recv(block, size, MPI_BYTE, 1, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
            CHECK(block[0] == (uint8_t) i && block[size - 1] == (uint8_t) i);
        }
        CHECK(peak_kib() - before < MOST_GROWTH_KIB);
    }
    free(block);
    return finish();
}
