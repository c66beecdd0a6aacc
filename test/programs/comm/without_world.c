/* A session makes communicators of any of its groups, though nothing has made MPI_COMM_WORLD.
 * The argument names the first group: empty, self or half. An even number of ranks. */
#include "netmod/check.h"

static MPI_Comm from_range(MPI_Group all, int first, int count)
{
    MPI_Group group;
    MPI_Comm comm;
    MPI_Group_range_incl(all, count > 0, (int[][3]){{first, first + count - 1, 1}}, &group);
    MPI_Comm_create_from_group(group, "range", MPI_INFO_NULL, MPI_ERRORS_ARE_FATAL, &comm);
    MPI_Group_free(&group);
    return comm;
}

/* Counts the members through a window, on a communicator that is made from this one. */
static int count_members(MPI_Comm comm)
{
    int count = 0, one = 1;
    MPI_Group group;
    MPI_Comm copy;
    MPI_Win win;
    MPI_Comm_group(comm, &group);
    MPI_Comm_create(comm, group, &copy);
    MPI_Win_create(&count, sizeof count, 1, MPI_INFO_NULL, copy, &win);
    MPI_Win_fence(0, win);
    MPI_Accumulate(&one, 1, MPI_INT, 0, 0, 1, MPI_INT, MPI_SUM, win);
    MPI_Win_fence(0, win);
    MPI_Win_free(&win);
    MPI_Bcast(&count, 1, MPI_INT, 0, copy);
    MPI_Group_free(&group);
    MPI_Comm_free(&copy);
    return count;
}

int main(int argc, char **argv)
{
    MPI_Session session;
    MPI_Group all;
    int rank, size;
    MPI_Session_init(MPI_INFO_NULL, MPI_ERRORS_ARE_FATAL, &session);
    MPI_Group_from_session_pset(session, "mpi://WORLD", &all);
    MPI_Group_rank(all, &rank);
    MPI_Group_size(all, &size);
    CHECK(argc == 2);
    if (strcmp(argv[1], "empty") == 0) {
        CHECK(from_range(all, 0, 0) == MPI_COMM_NULL);
    } else {
        int count = strcmp(argv[1], "self") == 0 ? 1 : size / 2;
        MPI_Comm comm = from_range(all, rank - rank % count, count);
        CHECK(count_members(comm) == count);
        MPI_Comm_free(&comm);
    }
    MPI_Group_free(&all);
    if (rank == 0)
        puts("ok");
    return MPI_Session_finalize(&session);
}
