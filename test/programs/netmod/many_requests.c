/* usage: many_requests hold COUNT | many_requests exhaust
 * hold: rank 0 has COUNT receives under way at once, and then rank 1 as many synchronous sends.
 * exhaust: past the limit each kind of call returns an error, and works again after one is freed.
 */
#include "check.h"

enum { LIMIT = 4194304 };

static void hold(int count)
{
    MPI_Request *requests = zeroed((size_t) count * sizeof *requests);
    int *values = zeroed((size_t) count * sizeof *values);
    int rank = world_rank();
    for (int index = 0; rank == 0 && index < count; index++)
        MPI_Irecv(&values[index], 1, MPI_INT, 1, 0, MPI_COMM_WORLD, &requests[index]);
    MPI_Barrier(MPI_COMM_WORLD);
    for (int index = 0; rank == 1 && index < count; index++) {
        values[index] = index;
        MPI_Issend(&values[index], 1, MPI_INT, 0, 0, MPI_COMM_WORLD, &requests[index]);
    }
    MPI_Waitall(count, requests, MPI_STATUSES_IGNORE);
    for (int index = 0; index < count; index++)
        CHECK(values[index] == index && requests[index] == MPI_REQUEST_NULL);
    free(values);
    free(requests);
}

static void check_names_the_limit(int error)
{
    char text[MPI_MAX_ERROR_STRING];
    int length;
    CHECK(error != MPI_SUCCESS);
    MPI_Error_string(error, text, &length);
    CHECK(strstr(text, "4194304"));
}

/* NOLINTBEGIN(clang-analyzer-optin.mpi.MPI-Checker): these calls fail, and make no request */
static void check_refusals(MPI_Comm comm, MPI_Request *persistent)
{
    MPI_Request request;
    int value = 0;
    check_names_the_limit(MPI_Irecv(&value, 1, MPI_INT, 0, 0, comm, &request));
    check_names_the_limit(MPI_Issend(&value, 1, MPI_INT, 0, 0, comm, &request));
    check_names_the_limit(MPI_Send_init(&value, 1, MPI_INT, 0, 0, comm, &request));
    check_names_the_limit(MPI_Ibarrier(comm, &request));
    check_names_the_limit(MPI_Barrier_init(comm, MPI_INFO_NULL, &request));
    check_names_the_limit(
        MPI_Psend_init(&value, 1, 1, MPI_INT, 0, 0, comm, MPI_INFO_NULL, &request));
    check_names_the_limit(MPI_Start(persistent));
    CHECK(MPI_Isendrecv_replace(&value, 1, MPI_INT, 0, 0, 0, 0, comm, &request) != MPI_SUCCESS);
    CHECK(MPI_Grequest_start(NULL, NULL, NULL, NULL, &request) != MPI_SUCCESS);
}
/* NOLINTEND(clang-analyzer-optin.mpi.MPI-Checker) */

static void exhaust(void)
{
    MPI_Comm comm = MPI_COMM_SELF;
    MPI_Request *requests = zeroed((size_t) 2 * LIMIT * sizeof *requests), barrier;
    int value = 0, count = 0;
    MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_RETURN);
    MPI_Comm_set_errhandler(comm, MPI_ERRORS_RETURN);
    MPI_Barrier_init(comm, MPI_INFO_NULL, &barrier);
    while (count < 2 * LIMIT &&
           MPI_Irecv(&value, 1, MPI_INT, 0, 1, comm, &requests[count]) == MPI_SUCCESS)
        count++;
    CHECK(count >= LIMIT && count < 2 * LIMIT);
    check_refusals(comm, &barrier);
    for (int index = 0; index < count; index++)
        CHECK(MPI_Send(&index, 1, MPI_INT, 0, 1, comm) == MPI_SUCCESS &&
              MPI_Wait(&requests[index], MPI_STATUS_IGNORE) == MPI_SUCCESS && value == index);
    CHECK(MPI_Start(&barrier) == MPI_SUCCESS);
    CHECK(MPI_Waitall(1, &barrier, MPI_STATUSES_IGNORE) == MPI_SUCCESS);
    MPI_Request_free(&barrier);
    free(requests);
}

int main(int argc, char **argv)
{
    MPI_Init(&argc, &argv);
    if (strcmp(argv[1], "hold") == 0)
        hold((int) number(argv[2]));
    else
        exhaust();
    return finish();
}
