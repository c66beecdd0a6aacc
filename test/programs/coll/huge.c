/* usage: huge gather|reduce|bcast|allreduce...
 * Each has a total of over 2 GiB, and no rank may need much memory beyond its own buffers. What is
 * sent is zeros but for a mark in each MiB, so that it takes next to no memory. */
#include "netmod/footprint.h"

#include <stdbool.h>
#include <stddef.h>
#include <sys/mman.h>

enum { MEBIBYTES = 2112, WORDS_PER_MIB = 1 << 17, ALLOWED_GROWTH_MIB = 128, BCAST_ROOT = 1 };
static const size_t total_bytes = (size_t) MEBIBYTES << 20;

static uint64_t *map_total(int advice)
{
    void *memory = mmap(NULL, total_bytes, PROT_READ | PROT_WRITE,
                        MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    CHECK(memory != MAP_FAILED);
    madvise(memory, total_bytes, advice);
    return memory;
}

static void run(const char *kind, const uint64_t *input, uint64_t *output)
{
    int words = MEBIBYTES * WORDS_PER_MIB, block = words / world_size(), rank = world_rank();
    if (strcmp(kind, "gather") == 0)
        MPI_Gather(input + (ptrdiff_t) rank * block, block, MPI_UINT64_T, output, block,
                   MPI_UINT64_T, 0, MPI_COMM_WORLD);
    else if (strcmp(kind, "reduce") == 0)
        MPI_Reduce(input, output, words, MPI_UINT64_T, MPI_SUM, 0, MPI_COMM_WORLD);
    else if (strcmp(kind, "bcast") == 0)
        MPI_Bcast(rank == BCAST_ROOT ? (void *) input : output, words, MPI_UINT64_T, BCAST_ROOT,
                  MPI_COMM_WORLD);
    else
        MPI_Allreduce(input, output, words, MPI_UINT64_T, MPI_SUM, MPI_COMM_WORLD);
}

static bool receives_result(const char *kind)
{
    if (strcmp(kind, "bcast") == 0)
        return world_rank() != BCAST_ROOT;
    return world_rank() == 0 || strcmp(kind, "allreduce") == 0;
}

int main(int argc, char **argv)
{
    MPI_Init(&argc, &argv);
    CHECK(MEBIBYTES % world_size() == 0);
    uint64_t *input = map_total(MADV_NOHUGEPAGE), *output = map_total(MADV_HUGEPAGE);
    for (size_t mark = 0; mark < MEBIBYTES; mark++)
        input[mark * WORDS_PER_MIB + mark] = mark + 1;
    for (int i = 1; i < argc; i++) {
        bool receives = receives_result(argv[i]);
        uint64_t terms = strstr(argv[i], "reduce") ? (uint64_t) world_size() : 1;
        if (receives)
            memset(output, 0xff, total_bytes);
        long before = peak_mebibytes();
        run(argv[i], input, output);
        CHECK(peak_mebibytes() - before < ALLOWED_GROWTH_MIB);
        for (size_t word = 0; receives && word < total_bytes / sizeof *output; word++) {
            size_t mark = word / WORDS_PER_MIB;
            CHECK(output[word] == (word % WORDS_PER_MIB == mark ? (mark + 1) * terms : 0));
        }
    }
    return finish();
}
