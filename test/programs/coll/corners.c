/* usage: corners [flat]
 * The corners of collectives' arguments, and their errors. 4 ranks. */
#include "coll/forms.h"

enum { RANKS = 4 };

/* NOLINTBEGIN(readability-function-cognitive-complexity,readability-function-size): the forms are
 * macros */
#define SUCCEEDS(...) CHECK(RUN(form, , __VA_ARGS__) == MPI_SUCCESS)
#define FAILS(class_of_error, ...) CHECK(error_class(RUN(form, , __VA_ARGS__)) == (class_of_error))

static const int zeros[RANKS], ones[RANKS] = {1, 1, 1, 1}, steps[RANKS] = {0, 1, 2, 3};

static bool is_between_groups(MPI_Comm comm)
{
    int answer;
    MPI_Comm_test_inter(comm, &answer);
    return answer;
}

/* World rank 1, which is never the first of its group. */
static int root_in(MPI_Comm comm)
{
    if (!is_between_groups(comm) || world_rank() >= RANKS / 2)
        return 1;
    return world_rank() == 1 ? MPI_ROOT : MPI_PROC_NULL;
}

/* A stray message would be taken for this call's. */
static void still_works(MPI_Comm comm, enum form form)
{
    int own = world_rank(), all[RANKS], peers = is_between_groups(comm) ? RANKS / 2 : RANKS;
    int first = is_between_groups(comm) && own < RANKS / 2 ? RANKS / 2 : 0;
    SUCCEEDS(Allgather, Iallgather, &own, 1, MPI_INT, all, 1, MPI_INT, comm);
    for (int i = 0; i < peers; i++)
        CHECK(all[i] == first + i);
    int sent[RANKS] = {own, own, own, own};
    SUCCEEDS(Alltoallv, Ialltoallv, sent, ones, steps, MPI_INT, all, ones, steps, MPI_INT, comm);
    for (int i = 0; i < peers; i++)
        CHECK(all[i] == first + i);
    SUCCEEDS(Gatherv, Igatherv, &own, 1, MPI_INT, all, ones, steps, MPI_INT, root_in(comm), comm);
    for (int i = 0; world_rank() == 1 && i < peers; i++)
        CHECK(all[i] == first + i);
    SUCCEEDS(Scatterv, Iscatterv, sent, ones, steps, MPI_INT, &own, 1, MPI_INT, root_in(comm),
             comm);
    CHECK(root_in(comm) < 0 || own == 1);
}

static void reduce_nothing(MPI_Comm comm, enum form form)
{
    SUCCEEDS(Reduce, Ireduce, NULL, NULL, 0, MPI_INT, MPI_SUM, root_in(comm), comm);
    SUCCEEDS(Allreduce, Iallreduce, NULL, NULL, 0, MPI_INT, MPI_SUM, comm);
    SUCCEEDS(Reduce_scatter, Ireduce_scatter, NULL, NULL, zeros, MPI_INT, MPI_SUM, comm);
    SUCCEEDS(Reduce_scatter_block, Ireduce_scatter_block, NULL, NULL, 0, MPI_INT, MPI_SUM, comm);
    if (is_between_groups(comm))
        return;
    SUCCEEDS(Scan, Iscan, NULL, NULL, 0, MPI_INT, MPI_SUM, comm);
    SUCCEEDS(Exscan, Iexscan, NULL, NULL, 0, MPI_INT, MPI_SUM, comm);
}

/* No bytes are described by a count of 0, or by elements that have none. */
struct nothing {
    const int *counts;
    MPI_Datatype type;
};

static void move_nothing(MPI_Comm comm, enum form form, struct nothing out, struct nothing in)
{
    int root = root_in(comm);
    MPI_Datatype out_types[RANKS] = {out.type, out.type, out.type, out.type};
    MPI_Datatype in_types[RANKS] = {in.type, in.type, in.type, in.type};
    struct nothing own = world_rank() == 1 ? out : in;
#define EVEN(side) NULL, *(side).counts, (side).type
#define UNEVEN(side) NULL, (side).counts, zeros, (side).type
    SUCCEEDS(Bcast, Ibcast, EVEN(own), root, comm);
    SUCCEEDS(Gather, Igather, EVEN(out), EVEN(in), root, comm);
    SUCCEEDS(Gatherv, Igatherv, EVEN(out), UNEVEN(in), root, comm);
    SUCCEEDS(Scatter, Iscatter, EVEN(out), EVEN(in), root, comm);
    SUCCEEDS(Scatterv, Iscatterv, UNEVEN(out), EVEN(in), root, comm);
    SUCCEEDS(Allgather, Iallgather, EVEN(out), EVEN(in), comm);
    SUCCEEDS(Allgatherv, Iallgatherv, EVEN(out), UNEVEN(in), comm);
    SUCCEEDS(Alltoall, Ialltoall, EVEN(out), EVEN(in), comm);
    SUCCEEDS(Alltoallv, Ialltoallv, UNEVEN(out), UNEVEN(in), comm);
    SUCCEEDS(Alltoallw, Ialltoallw, NULL, out.counts, zeros, out_types, NULL, in.counts, zeros,
             in_types, comm);
    still_works(comm, form);
}

static void nothing_needs_no_buffer(MPI_Comm comm, enum form form)
{
    struct nothing no_elements = {zeros, MPI_INT}, empty_elements = {ones, MPI_DATATYPE_NULL};
    MPI_Type_contiguous(0, MPI_INT, &empty_elements.type);
    MPI_Type_commit(&empty_elements.type);
    reduce_nothing(comm, form);
    move_nothing(comm, form, no_elements, no_elements);
    move_nothing(comm, form, no_elements, empty_elements);
    move_nothing(comm, form, empty_elements, no_elements);
    MPI_Type_free(&empty_elements.type);
}

static void one_array_may_hold_both_buffers(enum form form)
{
    int words[2 * RANKS], later[RANKS], bytes[RANKS], later_bytes[RANKS];
    MPI_Datatype types[RANKS];
    for (int i = 0; i < RANKS; i++) {
        words[i] = world_rank() * RANKS + i;
        later[i] = RANKS + i;
        bytes[i] = i * (int) sizeof(int);
        later_bytes[i] = later[i] * (int) sizeof(int);
        types[i] = MPI_INT;
    }
    SUCCEEDS(Alltoallv, Ialltoallv, words, ones, steps, MPI_INT, words, ones, later, MPI_INT,
             MPI_COMM_WORLD);
    for (int i = 0; i < RANKS; i++)
        CHECK(words[RANKS + i] == i * RANKS + world_rank());
    SUCCEEDS(Alltoallw, Ialltoallw, words, ones, later_bytes, types, words, ones, bytes, types,
             MPI_COMM_WORLD);
    for (int i = 0; i < RANKS; i++)
        CHECK(words[i] == world_rank() * RANKS + i);
    FAILS(MPI_ERR_BUFFER, Alltoallv, Ialltoallv, words, ones, steps, MPI_INT, words, ones, steps,
          MPI_INT, MPI_COMM_WORLD);
}

static void ranks_outside_a_call_need_no_arguments(MPI_Comm both, enum form form)
{
    int root = root_in(both), word = world_rank();
    bool is_outside = root == MPI_PROC_NULL;
    int *buffer = is_outside ? NULL : &word;
    SUCCEEDS(Reduce, Ireduce, buffer, buffer, 1, MPI_INT, MPI_SUM, root, both);
    CHECK(root != MPI_ROOT || word == 2 + 3);
    SUCCEEDS(Bcast, Ibcast, buffer, 1, MPI_INT, root, both);
    CHECK(is_outside || word == 2 + 3);
}

/* The root stays out, since the others never get as far as sending. */
static void only_the_root_may_work_in_place(enum form form)
{
    int word = 0;
    MPI_Comm world = MPI_COMM_WORLD;
    if (world_rank() == 0)
        return;
    FAILS(MPI_ERR_BUFFER, Reduce, Ireduce, MPI_IN_PLACE, &word, 1, MPI_INT, MPI_SUM, 0, world);
    FAILS(MPI_ERR_BUFFER, Gather, Igather, MPI_IN_PLACE, 1, MPI_INT, &word, 1, MPI_INT, 0, world);
    FAILS(MPI_ERR_BUFFER, Gatherv, Igatherv, MPI_IN_PLACE, 1, MPI_INT, &word, ones, steps, MPI_INT,
          0, world);
    FAILS(MPI_ERR_BUFFER, Scatter, Iscatter, &word, 1, MPI_INT, MPI_IN_PLACE, 1, MPI_INT, 0, world);
    FAILS(MPI_ERR_BUFFER, Scatterv, Iscatterv, &word, ones, steps, MPI_INT, MPI_IN_PLACE, 1,
          MPI_INT, 0, world);
}

static void a_block_that_does_not_fit_is_reported(MPI_Comm both, enum form form)
{
    int out[2 * RANKS] = {0}, in[RANKS];
    MPI_Comm ring;
    MPI_Cart_create(MPI_COMM_WORLD, 1, (int[]){RANKS}, (int[]){true}, false, &ring);
    FAILS(MPI_ERR_TRUNCATE, Neighbor_alltoall, Ineighbor_alltoall, out, 2, MPI_INT, in, 1, MPI_INT,
          ring);
    FAILS(MPI_ERR_BUFFER, Neighbor_alltoall, Ineighbor_alltoall, MPI_IN_PLACE, 1, MPI_INT, in, 1,
          MPI_INT, ring);
    MPI_Comm_free(&ring);
    FAILS(MPI_ERR_TRUNCATE, Alltoall, Ialltoall, out, 2, MPI_INT, in, 1, MPI_INT, both);
}

static void unknown_roots_and_scans_between_groups_are_refused(MPI_Comm both, enum form form)
{
    int word = 0, result;
    FAILS(MPI_ERR_ROOT, Bcast, Ibcast, &word, 1, MPI_INT, MPI_ANY_SOURCE, both);
    FAILS(MPI_ERR_ROOT, Bcast, Ibcast, &word, 1, MPI_INT, MPI_ROOT, MPI_COMM_WORLD);
    FAILS(MPI_ERR_COMM, Scan, Iscan, &word, &result, 1, MPI_INT, MPI_SUM, both);
    FAILS(MPI_ERR_COMM, Exscan, Iexscan, &word, &result, 1, MPI_INT, MPI_SUM, both);
}

static void only_blocking_reductions_within_a_group_test_equality(MPI_Comm both, enum form form)
{
    int is_equal = 0;
    FAILS(MPI_ERR_OP, Allreduce, Iallreduce, ones, &is_equal, 1, MPI_INT, MPIX_EQUAL, both);
    FAILS(MPI_ERR_OP, Scan, Iscan, ones, &is_equal, 1, MPI_INT, MPIX_EQUAL, MPI_COMM_WORLD);
    FAILS(form == BLOCKING ? MPI_SUCCESS : MPI_ERR_OP, Allreduce, Iallreduce, ones, &is_equal, 1,
          MPI_INT, MPIX_EQUAL, MPI_COMM_WORLD);
    CHECK(is_equal == (form == BLOCKING));
}

/* MPI wants the sizes to agree, but MPICH lets a block be shorter than its room. */
static void a_short_block_keeps_its_place_in_an_alltoall(enum form form)
{
    int own = world_rank(), out[RANKS] = {own, own, own, own}, in[RANKS][2] = {{0}};
    SUCCEEDS(Alltoall, Ialltoall, out, 1, MPI_INT, in, 2, MPI_INT, MPI_COMM_WORLD);
    for (int rank = 0; rank < RANKS; rank++)
        CHECK(in[rank][0] == rank && in[rank][1] == 0);
}

/* Often enough for the blocking calls to move to shared memory. */
static void only_some_ranks_may_give_an_allgather_a_short_block(enum form form)
{
    const int counts[RANKS] = {2, 2, 2, 2}, starts[RANKS] = {0, 2, 4, 6};
    for (int call = 1; call <= 40; call++) {
        int own = world_rank(), out[2] = {own, call}, in[RANKS][2] = {{0}};
        if (call % 2)
            SUCCEEDS(Allgather, Iallgather, out, 1 + own % 2, MPI_INT, in, 2, MPI_INT,
                     MPI_COMM_WORLD);
        else
            SUCCEEDS(Allgatherv, Iallgatherv, out, 1 + own % 2, MPI_INT, in, counts, starts,
                     MPI_INT, MPI_COMM_WORLD);
        for (int rank = 0; rank < RANKS; rank++)
            CHECK(in[rank][0] == rank && (rank % 2 == 0 || in[rank][1] == call));
    }
}

/* Two ranks use shared memory at any size. */
static void a_short_block_may_be_large_and_scattered(void)
{
    enum { BLOCK = 1 << 18, GIVEN = BLOCK / 2 };
    static int out[2 * GIVEN], in[2][BLOCK];
    for (int i = 0; i < 2 * GIVEN; i++)
        out[i] = i;
    MPI_Comm pair;
    MPI_Comm_split(MPI_COMM_WORLD, world_rank() / 2, 0, &pair);
    MPI_Datatype every_other;
    MPI_Type_vector(GIVEN, 1, 2, MPI_INT, &every_other);
    MPI_Type_commit(&every_other);
    CHECK(MPI_Allgather(out, 1, every_other, in, BLOCK, MPI_INT, pair) == MPI_SUCCESS);
    for (int i = 0; i < GIVEN; i++)
        CHECK(in[0][i] == 2 * i && in[1][i] == 2 * i);
    MPI_Type_free(&every_other);
    MPI_Comm_free(&pair);
}

static void the_first_rank_of_an_exscan_needs_no_result(enum form form)
{
    int before = -1;
    SUCCEEDS(Exscan, Iexscan, ones, world_rank() == 0 ? NULL : &before, 1, MPI_INT, MPI_SUM,
             MPI_COMM_WORLD);
    CHECK(world_rank() == 0 || before == world_rank());
}

/* NOLINTNEXTLINE(readability-non-const-parameter): MPI fixes the signature */
static void add_backwards(void *left, void *right, int *count, MPI_Datatype *type)
{
    (void) type;
    for (int i = 0; i < *count; i++)
        ((int *) right)[-i] += ((const int *) left)[-i];
}

static void a_vector_may_run_backwards_within_a_group(MPI_Comm comm, enum form form, bool is_flat)
{
    enum { COUNT = 50, LAST = COUNT - 1 };
    int terms[COUNT], sums[COUNT];
    for (int i = 0; i < COUNT; i++)
        terms[i] = i;
    MPI_Datatype backwards;
    MPI_Type_create_resized(MPI_INT, 0, -(MPI_Aint) sizeof(int), &backwards);
    MPI_Type_commit(&backwards);
    MPI_Op op;
    MPI_Op_create(add_backwards, true, &op);
    int error =
        RUN(form, , Allreduce, Iallreduce, terms + LAST, sums + LAST, COUNT, backwards, op, comm);
    CHECK(error_class(error) == (is_flat || is_between_groups(comm) ? MPI_ERR_TYPE : MPI_SUCCESS));
    for (int i = 0; !error && i < COUNT; i++)
        CHECK(sums[i] == RANKS * i);
    MPI_Op_free(&op);
    MPI_Type_free(&backwards);
}
/* NOLINTEND(readability-function-cognitive-complexity,readability-function-size) */

/* Often enough for the blocking call to move to shared memory. */
static void ranks_may_order_blocking_and_nonblocking_calls_differently(MPI_Comm comm)
{
    for (int call = 0; call < 20; call++) {
        int one = 1, ranks = 0, greatest = 0;
        MPI_Request request;
        if (world_rank() % 2)
            MPI_Allreduce(&call, &greatest, 1, MPI_INT, MPI_MAX, comm);
        MPI_Iallreduce(&one, &ranks, 1, MPI_INT, MPI_SUM, comm, &request);
        if (world_rank() % 2 == 0)
            MPI_Allreduce(&call, &greatest, 1, MPI_INT, MPI_MAX, comm);
        MPI_Wait(&request, MPI_STATUS_IGNORE);
        CHECK(greatest == call && ranks == (is_between_groups(comm) ? RANKS / 2 : RANKS));
    }
}

int main(int argc, char **argv)
{
    MPI_Init(&argc, &argv);
    CHECK(world_size() == RANKS);
    MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_RETURN);
    MPI_Comm both = join_groups(RANKS / 2);
    for (enum form form = 0; form < FORMS; form++) {
        nothing_needs_no_buffer(MPI_COMM_WORLD, form);
        nothing_needs_no_buffer(both, form);
        one_array_may_hold_both_buffers(form);
        ranks_outside_a_call_need_no_arguments(both, form);
        only_the_root_may_work_in_place(form);
        a_block_that_does_not_fit_is_reported(both, form);
        unknown_roots_and_scans_between_groups_are_refused(both, form);
        only_blocking_reductions_within_a_group_test_equality(both, form);
        a_short_block_keeps_its_place_in_an_alltoall(form);
        only_some_ranks_may_give_an_allgather_a_short_block(form);
        the_first_rank_of_an_exscan_needs_no_result(form);
        a_vector_may_run_backwards_within_a_group(MPI_COMM_WORLD, form, argc > 1);
        a_vector_may_run_backwards_within_a_group(both, form, argc > 1);
    }
    a_short_block_may_be_large_and_scattered();
    MPI_Comm fresh;
    MPI_Comm_dup(MPI_COMM_WORLD, &fresh);
    ranks_may_order_blocking_and_nonblocking_calls_differently(fresh);
    ranks_may_order_blocking_and_nonblocking_calls_differently(both);
    MPI_Comm_free(&fresh);
    MPI_Comm_free(&both);
    return finish();
}
