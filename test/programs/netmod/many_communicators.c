/* usage: many_communicators COUNT [exhaust]
 * Holds COUNT communicators of several makes at once, and checks that each keeps its traffic apart.
 * With exhaust, it goes on until there is an error, which must leave the library working. */
#include "check.h"

enum { LIMIT = 32768 };

static int make(int index, MPI_Comm *comm)
{
    MPI_Request request;
    MPI_Group group;
    int error;
    switch (index % 4) {
    case 0:
        return MPI_Comm_dup(MPI_COMM_WORLD, comm);
    case 1:
        return MPI_Comm_split(MPI_COMM_WORLD, 0, 0, comm);
    case 2:
        MPI_Comm_group(MPI_COMM_WORLD, &group);
        error = MPI_Comm_create_group(MPI_COMM_WORLD, group, 0, comm);
        MPI_Group_free(&group);
        return error;
    default:
        error = MPI_Comm_idup(MPI_COMM_WORLD, comm, &request);
        /* NOLINTNEXTLINE(clang-analyzer-optin.mpi.MPI-Checker): it does not know MPI_Comm_idup */
        return error ? error : MPI_Wait(&request, MPI_STATUS_IGNORE);
    }
}

/* The messages are received in the opposite order, so only their communicators tell them apart. */
static void check_traffic(MPI_Comm *comms, int count)
{
    int size = world_size(), next = (world_rank() + 1) % size;
    for (int index = 0; index < count; index++)
        MPI_Send(&index, 1, MPI_INT, next, 0, comms[index]);
    for (int index = count - 1, got = -1; index >= 0; index--) {
        MPI_Recv(&got, 1, MPI_INT, MPI_ANY_SOURCE, 0, comms[index], MPI_STATUS_IGNORE);
        CHECK(got == index);
        MPI_Allreduce(MPI_IN_PLACE, &got, 1, MPI_INT, MPI_SUM, comms[index]);
        CHECK(got == index * size);
    }
}

static void exhaust(MPI_Comm *comms, int *count)
{
    while (*count < LIMIT && MPI_Comm_dup(MPI_COMM_WORLD, &comms[*count]) == MPI_SUCCESS)
        ++*count;
    CHECK(*count == LIMIT - 2);
    for (int manner = 0; manner < 4; manner++) {
        char text[MPI_MAX_ERROR_STRING];
        MPI_Comm refused;
        int error = make(manner, &refused), length;
        CHECK(error != MPI_SUCCESS);
        MPI_Error_string(error, text, &length);
        CHECK(strstr(text, "Too many communicators"));
    }
    MPI_Comm_free(&comms[*count - 1]);
    CHECK(make(3, &comms[*count - 1]) == MPI_SUCCESS);
}

/* A message that nobody received must not turn up on the communicator that takes the freed place.
 */
static void check_leftovers_are_dropped(void)
{
    MPI_Comm comm;
    int next = (world_rank() + 1) % world_size();
    for (int round = 0, got = -1; round < 2; round++) {
        MPI_Comm_dup(MPI_COMM_WORLD, &comm);
        MPI_Send(&round, 1, MPI_INT, next, 0, comm);
        if (round == 0)
            MPI_Probe(MPI_ANY_SOURCE, 0, comm, MPI_STATUS_IGNORE);
        else
            MPI_Recv(&got, 1, MPI_INT, MPI_ANY_SOURCE, 0, comm, MPI_STATUS_IGNORE);
        CHECK(round == 0 || got == round);
        CHECK(MPI_Comm_free(&comm) == MPI_SUCCESS);
    }
}

int main(int argc, char **argv)
{
    MPI_Init(&argc, &argv);
    MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_RETURN);
    check_leftovers_are_dropped();
    static MPI_Comm comms[LIMIT];
    int count = (int) number(argv[1]);
    for (int index = 0; index < count; index++)
        CHECK(make(index, &comms[index]) == MPI_SUCCESS);
    if (argc > 2)
        exhaust(comms, &count);
    check_traffic(comms, count);
    while (count > 0)
        CHECK(MPI_Comm_free(&comms[--count]) == MPI_SUCCESS);
    return finish();
}
