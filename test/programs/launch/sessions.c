/* Counts the job's ranks in each of three sessions, one after the other. */
#include <mpi.h>
#include <stdio.h>

int main(void)
{
    for (int round = 0; round < 3; round++) {
        MPI_Session session;
        MPI_Group group;
        MPI_Comm all;
        int one = 1, count = 0;
        MPI_Session_init(MPI_INFO_NULL, MPI_ERRORS_ARE_FATAL, &session);
        MPI_Group_from_session_pset(session, "mpi://WORLD", &group);
        MPI_Comm_create_from_group(group, "count", MPI_INFO_NULL, MPI_ERRORS_ARE_FATAL, &all);
        MPI_Allreduce(&one, &count, 1, MPI_INT, MPI_SUM, all);
        printf("session %d counts %d\n", round, count);
        MPI_Group_free(&group);
        MPI_Comm_free(&all);
        MPI_Session_finalize(&session);
    }
    return 0;
}
