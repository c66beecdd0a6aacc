/* A request outlives its communicator and its datatype, whose delete functions use MPI. */
#include "requests/cases.h"

static int deletions;

/* Needs progress, which cannot be made inside a delivery. */
static void trade_with_self(void)
{
    int *sent = numbered(LONG_MESSAGE, 7), *received = zeroed(LONG_MESSAGE * sizeof *received);
    MPI_Sendrecv(sent, LONG_MESSAGE, MPI_INT, 0, 0, received, LONG_MESSAGE, MPI_INT, 0, 0,
                 MPI_COMM_SELF, MPI_STATUS_IGNORE);
    CHECK(is_numbered(received, LONG_MESSAGE, 7));
    free(received);
    free(sent);
    deletions++;
}

static int on_comm_deleted(MPI_Comm comm, int keyval, void *value, void *state)
{
    (void) keyval, (void) value, (void) state;
    trade_with_self();
    return MPI_Barrier(comm);
}

static int on_type_deleted(MPI_Datatype type, int keyval, void *value, void *state)
{
    (void) type, (void) keyval, (void) value, (void) state;
    trade_with_self();
    return MPI_SUCCESS;
}

/* The message arrives only after the caller has freed everything. */
static void receive_late(int *buffer, MPI_Datatype type, MPI_Comm comm)
{
    MPI_Request request;
    MPI_Irecv(buffer, 1, type, partner(), 0, comm, &request);
    MPI_Request_free(&request);
}

static void communicator(void)
{
    int keyval, received = 0, sent = 5;
    MPI_Comm comm;
    MPI_Request send;
    deletions = 0;
    MPI_Comm_dup(MPI_COMM_WORLD, &comm);
    MPI_Comm_create_keyval(MPI_COMM_NULL_COPY_FN, on_comm_deleted, &keyval, NULL);
    MPI_Comm_set_attr(comm, keyval, NULL);
    MPI_Comm_free_keyval(&keyval);
    receive_late(&received, MPI_INT, comm);
    MPI_Issend(&sent, 1, MPI_INT, partner(), 0, comm, &send);
    MPI_Comm_free(&comm);
    CHECK(deletions == 1);
    MPI_Wait(&send, MPI_STATUS_IGNORE);
    MPI_Barrier(MPI_COMM_WORLD);
    CHECK(deletions == 1 && received == sent);
}

static void datatype(void)
{
    int keyval, received[8] = {0}, sent[] = {1, 2, 3, 4}, found;
    MPI_Datatype type;
    deletions = 0;
    MPI_Type_indexed(3, (int[]){1, 2, 1}, (int[]){0, 2, 7}, MPI_INT, &type);
    MPI_Type_commit(&type);
    MPI_Type_create_keyval(MPI_TYPE_NULL_COPY_FN, on_type_deleted, &keyval, NULL);
    MPI_Type_set_attr(type, keyval, NULL);
    MPI_Type_free_keyval(&keyval);
    receive_late(received, type, MPI_COMM_WORLD);
    MPI_Type_free(&type);
    MPI_Barrier(MPI_COMM_WORLD);
    MPI_Ssend(sent, LENGTH(sent), MPI_INT, partner(), 0, MPI_COMM_WORLD);
    while (deletions == 0)
        MPI_Iprobe(0, 1, MPI_COMM_WORLD, &found, MPI_STATUS_IGNORE);
    CHECK(deletions == 1 && received[7] == 4);
}

int main(int argc, char **argv)
{
    const struct test_case cases[] = {CASE(communicator), CASE(datatype)};
    return run_cases(argc, argv, cases, LENGTH(cases));
}
