/* usage: large_counts operation|scatter
 * Reductions of more than INT_MAX elements, on 2 ranks. Operands are zeros but for a few marks, so
 * that they take next to no memory. */
#include "coll/forms.h"

#include <limits.h>
#include <sys/mman.h>

static const MPI_Count length = (MPI_Count) INT_MAX + 100;
static MPI_Count elements_seen, calls;

static uint8_t *map_zeros(MPI_Count size)
{
    void *memory = mmap(NULL, (size_t) size, PROT_READ | PROT_WRITE,
                        MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    CHECK(memory != MAP_FAILED);
    return memory;
}

/* Only the last element has a mark. */
static void add_last(const uint8_t *left, uint8_t *right, MPI_Count count)
{
    right[count - 1] += left[count - 1];
    elements_seen += count;
    calls++;
}

/* NOLINTBEGIN(readability-non-const-parameter): MPI fixes the signatures */
static void add(void *left, void *right, int *count, MPI_Datatype *type)
{
    (void) type;
    add_last(left, right, *count);
}

static void add_large(void *left, void *right, MPI_Count *count, MPI_Datatype *type)
{
    (void) type;
    add_last(left, right, *count);
}
/* NOLINTEND(readability-non-const-parameter) */

/* One whose length is an int gets the vector in as few pieces as will fit. */
static void apply_operations(const uint8_t *input, uint8_t *output)
{
    MPI_Op ops[2];
    MPI_Op_create_c(add_large, true, &ops[0]);
    MPI_Op_create(add, true, &ops[1]);
    for (int i = 0; i < 2; i++) {
        elements_seen = calls = 0;
        MPI_Reduce_c(input, output, length, MPI_UINT8_T, ops[i], 0, MPI_COMM_WORLD);
        CHECK(world_rank() != 0 ||
              (output[length - 1] == 3 && elements_seen == length && calls == i + 1));
        MPI_Op_free(&ops[i]);
    }
}

static void scatter_sums(const uint8_t *input, uint8_t *output)
{
    const MPI_Count counts[2] = {length - 1, 1};
    for (enum form form = BLOCKING; form <= NONBLOCKING; form++) {
        output[0] = 9;
        RUN(form, _c, Reduce_scatter, Ireduce_scatter, input, output, counts, MPI_UINT8_T, MPI_SUM,
            MPI_COMM_WORLD);
        CHECK(output[0] == (world_rank() == 1 ? 3 : 0));
    }
}

int main(int argc, char **argv)
{
    MPI_Init(&argc, &argv);
    CHECK(argc == 2 && world_size() == 2);
    uint8_t *input = map_zeros(length), *output = map_zeros(length);
    input[length - 1] = (uint8_t) (1 + world_rank());
    if (strcmp(argv[1], "operation") == 0)
        apply_operations(input, output);
    else
        scatter_sums(input, output);
    return finish();
}
