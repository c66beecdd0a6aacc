/* Two sessions, one after the other, each append the ranks' numbers to a file. MPI_Init is never
 * called. */
#include "io/calls.h"

static void append_rank(MPI_Comm comm, int round)
{
    int rank, size, found = -1;
    MPI_Comm_rank(comm, &rank);
    MPI_Comm_size(comm, &size);
    MPI_File file = open_file(comm, round == 0 ? "numbers" : "nfs:numbers",
                              MPI_MODE_CREATE | MPI_MODE_RDWR | MPI_MODE_APPEND, MPI_INFO_NULL);
    make_access((struct access){file, ORDERED, 0, &rank, 1, MPI_INT}, true);
    MPI_Offset place = (round * size + rank) * (MPI_Offset) sizeof(int);
    make_access((struct access){file, AT_NONBLOCKING, place, &found, 1, MPI_INT}, false);
    CHECK(found == rank);
    MPI_File_close(&file);
    if (round == 1 && rank == 0) {
        CHECK(MPI_File_delete("numbers", MPI_INFO_NULL) == MPI_SUCCESS);
        puts("ok");
    }
}

int main(void)
{
    for (int round = 0; round < 2; round++) {
        MPI_Session session;
        MPI_Group group;
        MPI_Comm comm;
        MPI_Session_init(MPI_INFO_NULL, MPI_ERRORS_ARE_FATAL, &session);
        MPI_Group_from_session_pset(session, "mpi://WORLD", &group);
        MPI_Comm_create_from_group(group, "files", MPI_INFO_NULL, MPI_ERRORS_ARE_FATAL, &comm);
        append_rank(comm, round);
        MPI_Comm_free(&comm);
        MPI_Group_free(&group);
        MPI_Session_finalize(&session);
    }
    return 0;
}
