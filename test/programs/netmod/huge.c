/* One message of more than 4 GiB. The sender's pages are nearly all untouched, to spare memory. */
#include "check.h"

#include <sys/mman.h>

static const size_t SIZE = ((size_t) 4 << 30) + 12345, MARK_EVERY = 16777259;

int main(int argc, char **argv)
{
    MPI_Init(&argc, &argv);
    uint8_t *buffer = mmap(NULL, SIZE, PROT_READ | PROT_WRITE,
                           MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    CHECK(buffer != MAP_FAILED);
    if (world_rank() == 0) {
        for (size_t back = 1; back <= SIZE; back += MARK_EVERY)
            buffer[SIZE - back] = pattern_byte(0, back);
        MPI_Send_c(buffer, (MPI_Count) SIZE, MPI_BYTE, 1, 0, MPI_COMM_WORLD);
    } else {
        MPI_Status status;
        MPI_Count count;
        madvise(buffer, SIZE, MADV_HUGEPAGE);
        MPI_Recv_c(buffer, (MPI_Count) SIZE, MPI_BYTE, 0, 0, MPI_COMM_WORLD, &status);
        MPI_Get_count_c(&status, MPI_BYTE, &count);
        CHECK((size_t) count == SIZE);
        for (size_t back = 1; back <= SIZE; back += MARK_EVERY)
            CHECK(buffer[SIZE - back] == pattern_byte(0, back) && buffer[SIZE - back - 1] == 0);
    }
    return finish();
}
