/* Large temporaries cost no more page faults after MPI_Init than glibc's malloc would have them. */
#include "../netmod/check.h"

#include <sys/resource.h>

enum { SIZE = 8 << 20, PAGE = 4096, ROUNDS = 20 };

static long page_faults(void)
{
    struct rusage usage;
    getrusage(RUSAGE_THREAD, &usage);
    return usage.ru_minflt;
}

int main(int argc, char **argv)
{
    MPI_Init(&argc, &argv);
    long before = page_faults();
    for (int round = 0; round < ROUNDS; round++) {
        volatile char *block = malloc(SIZE);
        CHECK(block);
        for (int offset = 0; offset < SIZE; offset += PAGE)
            block[offset] = 1;
        free((void *) block);
    }
    CHECK(page_faults() - before < 3 * SIZE / PAGE);
    return finish();
}
