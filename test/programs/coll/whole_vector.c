/* usage: whole_vector [LONGEST]
 * A user's operation that needs its whole vector, whose first element is a key: it keeps the vector
 * with the greater one. Reduce_scatter must leave such records whole. */
#include "coll/forms.h"

/* Enough for a communicator on one host to change from messages to shared memory. */
enum { REPETITIONS = 3, RECORDS = 3 };
enum kind { REDUCE, ALLREDUCE, SCAN, EXSCAN };

struct vectors {
    MPI_Comm comm;
    int rank, size, peers;
    bool is_between_groups;
    MPI_Datatype type;
    MPI_Op op;
    int *input, *output;
};

/* The elements of a record, and the words from each to the next. */
static long length, stride;
static bool takes_several_records;

static void keep_best(const int *left, int *right, long count)
{
    CHECK(takes_several_records ? count % length == 0 : count == length);
    for (long record = 0; record < count * stride; record += length * stride) {
        bool is_better = left[record] > right[record];
        for (long i = record; is_better && i < record + length * stride; i += stride)
            right[i] = left[i];
    }
}

/* NOLINTBEGIN(readability-non-const-parameter): MPI fixes the signatures */
static void keep(void *left, void *right, int *count, MPI_Datatype *type)
{
    (void) type;
    keep_best(left, right, *count);
}

static void keep_large(void *left, void *right, MPI_Count *count, MPI_Datatype *type)
{
    (void) type;
    keep_best(left, right, (long) *count);
}
/* NOLINTEND(readability-non-const-parameter) */

/* The last rank has the greatest key, and the least of everything else. */
static int element_of(int rank, long index)
{
    return index % length == 0 ? rank : (int) (index % length) - rank;
}

static void fill(const struct vectors *vectors, long records)
{
    for (long i = 0; i < records * length; i++) {
        vectors->input[i * stride] = element_of(vectors->rank, i);
        vectors->output[i * stride] = -1;
    }
}

static void expect(const int *result, long records, int best)
{
    for (long i = 0; i < records * length; i++)
        CHECK(result[i * stride] == element_of(best, i));
}

#define REDUCTION(name, nonblocking_name, ...)                                                     \
    (large ? RUN(form, _c, name, nonblocking_name, from, to, length, v->type, v->op, __VA_ARGS__)  \
           : RUN(form, , name, nonblocking_name, from, to, (int) length, v->type, v->op,           \
                 __VA_ARGS__))

/* NOLINTNEXTLINE(readability-function-cognitive-complexity): one line for each collective */
static void reduce(const struct vectors *v, enum kind kind, enum form form, uint64_t draw)
{
    bool large = draw % 2, is_last = world_rank() == world_size() - 1;
    int root = v->size - 1;
    if (v->is_between_groups)
        root = is_last ? MPI_ROOT : world_rank() >= world_size() / 2 ? MPI_PROC_NULL : v->peers - 1;
    bool in_place = draw / 2 % 2 && !v->is_between_groups && (kind != REDUCE || is_last);
    const void *from = in_place ? MPI_IN_PLACE : v->input;
    int *to = in_place ? v->input : v->output;
    fill(v, 1);
    CHECK(MPI_SUCCESS == (kind == REDUCE      ? REDUCTION(Reduce, Ireduce, root, v->comm)
                          : kind == ALLREDUCE ? REDUCTION(Allreduce, Iallreduce, v->comm)
                          : kind == SCAN      ? REDUCTION(Scan, Iscan, v->comm)
                                              : REDUCTION(Exscan, Iexscan, v->comm)));
    int best = kind == SCAN ? v->rank : kind == EXSCAN ? v->rank - 1 : v->peers - 1;
    if (best >= 0 && (kind != REDUCE || is_last))
        expect(to, 1, best);
}

static void scatter_records(const struct vectors *v, enum form form)
{
    int *counts = zeroed((size_t) v->size * sizeof *counts), records = 0;
    for (int rank = 0; rank < v->size; rank++) {
        counts[rank] = (rank + 2) % (RECORDS + 1) * (int) length;
        records += (rank + 2) % (RECORDS + 1);
    }
    takes_several_records = true;
    fill(v, records);
    RUN(form, , Reduce_scatter, Ireduce_scatter, v->input, v->output, counts, v->type, v->op,
        v->comm);
    expect(v->output, counts[v->rank] / length, v->size - 1);
    fill(v, v->size);
    RUN(form, , Reduce_scatter_block, Ireduce_scatter_block, v->input, v->output, (int) length,
        v->type, v->op, v->comm);
    expect(v->output, 1, v->size - 1);
    takes_several_records = false;
    free(counts);
}

static void try_communicator(MPI_Comm comm, const MPI_Op *ops, MPI_Datatype spaced,
                             uint64_t *random)
{
    struct vectors v = {.comm = comm};
    int is_between_groups;
    MPI_Comm_test_inter(comm, &is_between_groups);
    MPI_Comm_rank(comm, &v.rank);
    MPI_Comm_size(comm, &v.size);
    v.peers = v.size;
    v.is_between_groups = is_between_groups;
    if (is_between_groups)
        MPI_Comm_remote_size(comm, &v.peers);
    bool scatters = !is_between_groups && length * v.size < 1 << 19;
    size_t bytes = (size_t) length * 2 * sizeof(int) * (scatters ? RECORDS * v.size : 1);
    v.input = zeroed(bytes);
    v.output = zeroed(bytes);
    for (int run = 0; run < FORMS * (length < 10000 ? REPETITIONS : 1); run++) {
        stride = 1 + (long) (next_random(random) % 2);
        v.type = stride == 1 ? MPI_INT : spaced;
        v.op = ops[next_random(random) % 3];
        for (enum kind kind = REDUCE; kind <= (is_between_groups ? ALLREDUCE : EXSCAN); kind++)
            reduce(&v, kind, run % FORMS, next_random(random));
        if (scatters)
            scatter_records(&v, run % FORMS);
    }
    free(v.input);
    free(v.output);
}

int main(int argc, char **argv)
{
    MPI_Init(&argc, &argv);
    MPI_Op ops[3];
    MPI_Op_create(keep, false, &ops[0]);
    MPI_Op_create(keep, true, &ops[1]);
    MPI_Op_create_c(keep_large, true, &ops[2]);
    MPI_Datatype spaced;
    MPI_Type_create_resized(MPI_INT, 0, 2 * sizeof(int), &spaced);
    MPI_Type_commit(&spaced);
    MPI_Comm both = join_groups(world_size() / 2);
    uint64_t random = 1;
    for (length = 3; length <= (argc > 1 ? number(argv[1]) : 1 << 18); length = length * 4 + 1) {
        try_communicator(MPI_COMM_WORLD, ops, spaced, &random);
        try_communicator(both, ops, spaced, &random);
    }
    MPI_Comm_free(&both);
    MPI_Type_free(&spaced);
    for (int i = 0; i < 3; i++)
        MPI_Op_free(&ops[i]);
    return finish();
}
