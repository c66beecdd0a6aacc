/* Constructors, requests and windows on communicators that span a job and its children. */
#include "requests/cases.h"

static void check_sum(MPI_Comm comm, int expected)
{
    int one = 1, sum = 0;
    MPI_Allreduce(&one, &sum, 1, MPI_INT, MPI_SUM, comm);
    CHECK(sum == expected);
    MPI_Comm_free(&comm);
}

static void check_partitions(MPI_Comm inter)
{
    int out = 40 + world_rank(), in = 0;
    MPI_Request requests[2];
    MPI_Psend_init(&out, 1, 1, MPI_INT, world_rank(), 0, inter, MPI_INFO_NULL, &requests[0]);
    MPI_Precv_init(&in, 1, 1, MPI_INT, world_rank(), 0, inter, MPI_INFO_NULL, &requests[1]);
    MPI_Startall(2, requests);
    MPI_Pready(0, requests[0]);
    MPI_Waitall(2, requests, MPI_STATUSES_IGNORE);
    CHECK(in == out);
    MPI_Request_free(&requests[0]);
    MPI_Request_free(&requests[1]);
}

static void check_window(MPI_Comm all, int size)
{
    int *cell, one = 1;
    MPI_Win win;
    MPI_Win_allocate(sizeof *cell, 1, MPI_INFO_NULL, all, &cell, &win);
    *cell = 0;
    MPI_Win_fence(0, win);
    for (int rank = 0; rank < size; rank++)
        MPI_Accumulate(&one, 1, MPI_INT, rank, 0, 1, MPI_INT, MPI_SUM, win);
    MPI_Win_fence(0, win);
    CHECK(*cell == size);
    MPI_Win_free(&win);
}

static void check_groups(MPI_Comm all, int size)
{
    MPI_Group group, reversed;
    MPI_Comm made;
    MPI_Comm_group(all, &group);
    MPI_Group_range_incl(group, 1, (int[][3]){{size - 1, 0, -1}}, &reversed);
    MPI_Comm_create(all, reversed, &made);
    check_sum(made, size);
    MPI_Comm_create_group(all, reversed, 3, &made);
    check_sum(made, size);
    CHECK(class_of(MPI_Comm_create_from_group(group, "two jobs", MPI_INFO_NULL, MPI_ERRORS_RETURN,
                                              &made)) == MPI_ERR_GROUP);
    MPI_Group_free(&reversed);
    MPI_Group_free(&group);
}

/* Only the root asks for error codes. */
static MPI_Comm spawn_as_many(const char *program)
{
    MPI_Comm inter;
    int root = world_size() - 1, *codes = numbered(world_size(), 1);
    MPI_Comm_spawn(program, MPI_ARGV_NULL, world_size(), MPI_INFO_NULL, root, MPI_COMM_WORLD,
                   &inter, world_rank() == root ? codes : MPI_ERRCODES_IGNORE);
    CHECK(world_rank() != root || (codes[0] == MPI_SUCCESS && codes[root] == MPI_SUCCESS));
    free(codes);
    return inter;
}

int main(int argc, char **argv)
{
    MPI_Comm inter, all, made;
    MPI_Request request;
    MPI_Init(&argc, &argv);
    MPI_Comm_get_parent(&inter);
    bool is_child = inter != MPI_COMM_NULL;
    int size = 2 * world_size();
    if (!is_child)
        inter = spawn_as_many(argv[0]);
    MPI_Comm_idup(inter, &made, &request);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    check_sum(made, world_size());
    MPI_Comm_split(inter, world_rank(), 0, &made);
    check_sum(made, 1);
    check_partitions(inter);

    MPI_Intercomm_merge(inter, is_child, &all);
    check_groups(all, size);
    check_window(all, size);
    MPI_Comm_split_type(all, MPI_COMM_TYPE_SHARED, 0, MPI_INFO_NULL, &made);
    int *base, members;
    MPI_Win win;
    MPI_Comm_size(made, &members);
    MPI_Win_allocate_shared(sizeof *base, 1, MPI_INFO_NULL, made, &base, &win);
    MPI_Win_free(&win);
    check_sum(made, members);
    check_sum(all, size);
    MPI_Comm_disconnect(&inter);
    return is_child ? MPI_Finalize() : finish();
}
