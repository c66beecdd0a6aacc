/* usage: many_communicators COUNT
 * Holds that many communicators, each used enough to ask for shared memory. What the collectives
 * keep for them must stay small. */
#include "netmod/footprint.h"

enum { BOARDS = 32, WORDS = 1 << 15, ALLOWED_BYTES_EACH = 256, ALLOWED_MIB = 48 };

static long mappings(void)
{
    FILE *maps = fopen("/proc/self/maps", "re");
    CHECK(maps);
    long count = 0;
    for (int next; (next = fgetc(maps)) != EOF;)
        count += next == '\n';
    fclose(maps);
    return count;
}

/* One long call counts as many short ones. */
static void use(MPI_Comm comm, int index, int words)
{
    static long terms[WORDS], sums[WORDS];
    terms[words - 1] = index;
    MPI_Allreduce(terms, sums, words, MPI_LONG, MPI_SUM, comm);
    CHECK(sums[words - 1] == (long) index * world_size());
}

int main(int argc, char **argv)
{
    MPI_Init(&argc, &argv);
    CHECK(argc == 2);
    int count = (int) number(argv[1]);
    MPI_Comm *comms = zeroed((size_t) count * sizeof *comms), reversed;
    MPI_Comm_split(MPI_COMM_WORLD, 0, -world_rank(), &reversed);
    for (int i = 0; i < count; i++)
        MPI_Comm_dup(i % 2 ? reversed : MPI_COMM_WORLD, &comms[i]);
    use(MPI_COMM_WORLD, 1, WORDS);

    long first_mappings = mappings(), first_descriptors = count_descriptors(),
         first_bytes = peak_bytes();
    for (int i = 0; i < count; i++) {
        use(comms[i], i, i % 16 == 0 ? WORDS : 1);
        use(comms[i], i, 1);
    }
    CHECK(mappings() - first_mappings < 3L * BOARDS);
    CHECK(count_descriptors() - first_descriptors < BOARDS);
    CHECK(peak_bytes() - first_bytes <
          (long) count * ALLOWED_BYTES_EACH + ((long) ALLOWED_MIB << 20));

    for (int i = 0; i < count; i++)
        MPI_Comm_free(&comms[i]);
    MPI_Comm_free(&reversed);
    free(comms);
    return finish();
}
