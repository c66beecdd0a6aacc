/* Calls whose route and request have been used before, and so skip MPICH's checks, still follow
 * MPI's rules. */
#include "check.h"

#include <string.h>

enum { ROUNDS = 3 };

static int class_of(int error)
{
    int class;
    MPI_Error_class(error, &class);
    return class;
}

static void swap_ranks(MPI_Comm comm)
{
    int rank, received = -1;
    MPI_Request requests[2];
    MPI_Status statuses[2];
    MPI_Comm_rank(comm, &rank);
    MPI_Irecv(&received, 1, MPI_INT, MPI_ANY_SOURCE, MPI_ANY_TAG, comm, &requests[0]);
    MPI_Isend(&rank, 1, MPI_INT, 1 - rank, 5, comm, &requests[1]);
    CHECK(MPI_Waitall(2, requests, statuses) == MPI_SUCCESS);
    CHECK(received == 1 - rank && statuses[0].MPI_SOURCE == 1 - rank && statuses[0].MPI_TAG == 5);
    CHECK(requests[0] == MPI_REQUEST_NULL && requests[1] == MPI_REQUEST_NULL);
}

static void a_reused_handle_leads_to_its_new_ranks(int round)
{
    MPI_Comm comm;
    MPI_Comm_split(MPI_COMM_WORLD, 0, round % 2 ? -world_rank() : world_rank(), &comm);
    for (int use = 0; use < ROUNDS; use++)
        swap_ranks(comm);
    MPI_Comm_free(&comm);
}

static void bad_arguments_are_reported(int peer)
{
    int value = 0, *largest_tag, found;
    MPI_Comm_get_attr(MPI_COMM_WORLD, MPI_TAG_UB, &largest_tag, &found);
    MPI_Comm world = MPI_COMM_WORLD;
    CHECK(class_of(MPI_Send(&value, -1, MPI_INT, peer, 0, world)) == MPI_ERR_COUNT);
    CHECK(class_of(MPI_Send(NULL, 1, MPI_INT, peer, 0, world)) == MPI_ERR_BUFFER);
    CHECK(class_of(MPI_Send(&value, 1, MPI_DATATYPE_NULL, peer, 0, world)) == MPI_ERR_TYPE);
    CHECK(class_of(MPI_Send(&value, 1, MPI_INT, 2, 0, world)) == MPI_ERR_RANK);
    CHECK(class_of(MPI_Send(&value, 1, MPI_INT, MPI_ANY_SOURCE, 0, world)) == MPI_ERR_RANK);
    CHECK(class_of(MPI_Send(&value, 1, MPI_INT, peer, MPI_ANY_TAG, world)) == MPI_ERR_TAG);
    CHECK(class_of(MPI_Send(&value, 1, MPI_INT, peer, *largest_tag + 1, world)) == MPI_ERR_TAG);
    CHECK(class_of(MPI_Recv(&value, 1, MPI_INT, peer, -7, world, MPI_STATUS_IGNORE)) ==
          MPI_ERR_TAG);
    CHECK(class_of(MPI_Recv(&value, 1, MPI_INT, peer, 0, world, NULL)) == MPI_ERR_ARG);
    CHECK(class_of(MPI_Send(&value, 1, MPI_INT, peer, 0, MPI_COMM_NULL)) == MPI_ERR_COMM);
}

static void truncation_is_reported(int peer)
{
    int sent[2] = {1, 2}, received[3] = {0};
    MPI_Request requests[2];
    MPI_Status statuses[2];
    MPI_Irecv(&received[0], 1, MPI_INT, peer, 0, MPI_COMM_WORLD, &requests[0]);
    MPI_Irecv(&received[1], 1, MPI_INT, peer, 0, MPI_COMM_WORLD, &requests[1]);
    for (int count = 1; count <= 3; count++)
        MPI_Send(sent, count > 1 ? 2 : 1, MPI_INT, peer, 0, MPI_COMM_WORLD);
    CHECK(class_of(MPI_Waitall(2, requests, statuses)) == MPI_ERR_IN_STATUS);
    CHECK(statuses[0].MPI_ERROR == MPI_SUCCESS);
    CHECK(class_of(statuses[1].MPI_ERROR) == MPI_ERR_TRUNCATE);
    CHECK(class_of(MPI_Recv(&received[1], 1, MPI_INT, peer, 0, MPI_COMM_WORLD, statuses)) ==
          MPI_ERR_TRUNCATE);
    CHECK(received[2] == 0);
}

static void a_cancelled_request_serves_again(int peer)
{
    int value = 0, cancelled;
    MPI_Request request;
    MPI_Status status;
    MPI_Irecv(&value, 1, MPI_INT, peer, 9, MPI_COMM_WORLD, &request);
    MPI_Cancel(&request);
    MPI_Wait(&request, &status);
    MPI_Test_cancelled(&status, &cancelled);
    CHECK(cancelled);
    MPI_Irecv(&value, 1, MPI_INT, peer, 8, MPI_COMM_WORLD, &request);
    MPI_Send(&peer, 1, MPI_INT, peer, 8, MPI_COMM_WORLD);
    MPI_Wait(&request, &status);
    MPI_Test_cancelled(&status, &cancelled);
    CHECK(!cancelled && value == world_rank());
}

/* Each receive finds its message at once, and so never idles. */
static void a_collective_ends_amid_round_trips(int peer)
{
    MPI_Request barrier;
    MPI_Ibarrier(MPI_COMM_WORLD, &barrier);
    for (int done = 0, peer_is_done = 0; !done || !peer_is_done;) {
        if (world_rank() == 0)
            MPI_Test(&barrier, &done, MPI_STATUS_IGNORE);
        else
            done = 1;
        MPI_Send(&done, 1, MPI_INT, peer, 0, MPI_COMM_WORLD);
        MPI_Recv(&peer_is_done, 1, MPI_INT, peer, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    }
    MPI_Wait(&barrier, MPI_STATUS_IGNORE); /* NOLINT(clang-analyzer-optin.mpi.MPI-Checker) */
}

/* Enough rounds for the peer to take a ring, where a receive may look for its message directly. */
static void tiny_messages_match_in_order(int peer)
{
    enum { TURNS = 500, COUNT = 4 };
    for (int turn = 0; turn < TURNS; turn++) {
        int values[COUNT], early = turn % 2, out_of_order = turn / 2 % 2;
        MPI_Request request = MPI_REQUEST_NULL;
        MPI_Status status;
        if (early)
            MPI_Irecv(&values[0], 1, MPI_INT, peer, MPI_ANY_TAG, MPI_COMM_WORLD, &request);
        for (int tag = 0; tag < COUNT; tag++)
            MPI_Send(&(int){turn + tag}, 1, MPI_INT, peer, tag, MPI_COMM_WORLD);
        if (out_of_order)
            MPI_Recv(&values[COUNT - 1], 1, MPI_INT, peer, COUNT - 1, MPI_COMM_WORLD, &status);
        for (int tag = early; tag < COUNT - out_of_order; tag++) {
            MPI_Recv(&values[tag], 1, MPI_INT, peer, MPI_ANY_TAG, MPI_COMM_WORLD, &status);
            CHECK(status.MPI_TAG == tag && status.MPI_SOURCE == peer);
        }
        MPI_Wait(&request, MPI_STATUS_IGNORE); /* NOLINT(clang-analyzer-optin.mpi.MPI-Checker) */
        for (int tag = 0; tag < COUNT; tag++)
            CHECK(values[tag] == turn + tag);
    }
}

/* NOLINTBEGIN(clang-analyzer-optin.mpi.MPI-Checker): it knows no persistent requests */

/* Every kind of request takes each place in turn. The requests outlive their communicator. */
static void persistent_requests_carry_new_data_at_each_start(int peer)
{
    enum { PLAIN, SYNCHRONOUS, LONG, DERIVED, NOWHERE, KINDS, LONG_COUNT = 50000 };
    enum { COUNT = 2 * KINDS };
    static int out[KINDS][LONG_COUNT], in[KINDS][LONG_COUNT];
    MPI_Request requests[COUNT], turned[COUNT];
    MPI_Status statuses[COUNT];
    MPI_Comm comm;
    MPI_Datatype derived;
    MPI_Comm_dup(MPI_COMM_WORLD, &comm);
    MPI_Type_contiguous(1, MPI_INT, &derived);
    MPI_Type_commit(&derived);
    for (int kind = 0; kind < KINDS; kind++) {
        int count = kind == LONG ? LONG_COUNT : 1, rank = kind == NOWHERE ? MPI_PROC_NULL : peer;
        MPI_Datatype type = kind == DERIVED ? derived : MPI_INT;
        MPI_Recv_init(in[kind], count, type, rank, kind, comm, &requests[kind]);
        (kind == SYNCHRONOUS ? MPI_Ssend_init : MPI_Send_init)(out[kind], count, type, rank, kind,
                                                               comm, &requests[KINDS + kind]);
    }
    MPI_Type_free(&derived);
    MPI_Comm_free(&comm);
    for (int turn = 0; turn < ROUNDS * COUNT; turn++) {
        for (int kind = 0; kind < KINDS; kind++)
            out[kind][0] = out[kind][LONG_COUNT - 1] = turn + kind;
        for (int i = 0; i < COUNT; i++)
            turned[(i + turn) % COUNT] = requests[i];
        CHECK(MPI_Startall(COUNT, turned) == MPI_SUCCESS);
        CHECK(MPI_Waitall(COUNT, turned, statuses) == MPI_SUCCESS);
        for (int i = 0; i < COUNT; i++)
            CHECK(turned[(i + turn) % COUNT] == requests[i]);
        for (int kind = 0; kind < NOWHERE; kind++) {
            const MPI_Status *status = &statuses[(kind + turn) % COUNT];
            CHECK(in[kind][0] == turn + kind);
            CHECK(status->MPI_SOURCE == peer && status->MPI_TAG == kind);
        }
        CHECK(in[LONG][LONG_COUNT - 1] == turn + LONG);
        CHECK(statuses[(NOWHERE + turn) % COUNT].MPI_SOURCE == MPI_PROC_NULL);
    }
    for (int i = 0; i < COUNT; i++)
        MPI_Request_free(&requests[i]);
}

static void a_persistent_receive_survives_every_outcome(int peer)
{
    int sent[2] = {7, 8}, received = 0, flag;
    MPI_Request requests[2], *send = &requests[0], *receive = &requests[1];
    MPI_Status status;
    MPI_Send_init(sent, 1, MPI_INT, peer, 3, MPI_COMM_WORLD, send);
    MPI_Recv_init(&received, 1, MPI_INT, peer, 3, MPI_COMM_WORLD, receive);

    MPI_Start(receive);
    CHECK(class_of(MPI_Start(receive)) == MPI_ERR_REQUEST);
    CHECK(class_of(MPI_Startall(2, requests)) == MPI_ERR_REQUEST);
    MPI_Barrier(MPI_COMM_WORLD);
    MPI_Cancel(receive);
    MPI_Wait(receive, &status);
    MPI_Test_cancelled(&status, &flag);
    CHECK(flag && received == 0);
    MPI_Barrier(MPI_COMM_WORLD);

    MPI_Start(receive);
    MPI_Send(sent, 2, MPI_INT, peer, 3, MPI_COMM_WORLD);
    CHECK(class_of(MPI_Wait(receive, &status)) == MPI_ERR_TRUNCATE);

    received = 0;
    CHECK(MPI_Startall(2, requests) == MPI_SUCCESS);
    CHECK(MPI_Wait(receive, &status) == MPI_SUCCESS);
    MPI_Test_cancelled(&status, &flag);
    CHECK(!flag && received == sent[0]);
    CHECK(MPI_Wait(receive, &status) == MPI_SUCCESS && status.MPI_TAG == MPI_ANY_TAG);
    CHECK(MPI_Test(send, &flag, &status) == MPI_SUCCESS && flag);
    MPI_Request_free(send);
    MPI_Request_free(receive);
}

/* NOLINTEND(clang-analyzer-optin.mpi.MPI-Checker) */

/* On some processors, a reader overwrites what it has read of such a run. */
static void a_long_run_of_small_messages_arrives_whole(int peer)
{
    enum { MESSAGES = 3000, LONGEST = 2100 };
    for (int message = 0; message < MESSAGES; message++) {
        unsigned char bytes[LONGEST];
        int size = message % 2 ? message % 41 : message % LONGEST, wrong = 0;
        memset(bytes, world_rank() == 0 ? message % 255 + 1 : 0, sizeof bytes);
        MPI_Request request;
        if (world_rank() == 0)
            MPI_Isend(bytes, size, MPI_BYTE, peer, 0, MPI_COMM_WORLD, &request);
        else
            MPI_Irecv(bytes, size, MPI_BYTE, peer, 0, MPI_COMM_WORLD, &request);
        MPI_Wait(&request, MPI_STATUS_IGNORE);
        for (int i = 0; i < size; i++)
            wrong += bytes[i] != message % 255 + 1;
        CHECK(wrong == 0);
    }
}

static void a_rank_alone_holds_its_own_small_message(int round)
{
    int echo = -1;
    MPI_Send(&round, 1, MPI_INT, 0, 0, MPI_COMM_SELF);
    MPI_Recv(&echo, 1, MPI_INT, 0, 0, MPI_COMM_SELF, MPI_STATUS_IGNORE);
    CHECK(echo == round);
}

int main(int argc, char **argv)
{
    MPI_Init(&argc, &argv);
    MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_RETURN);
    MPI_Comm_set_errhandler(MPI_COMM_SELF, MPI_ERRORS_RETURN);
    int peer = 1 - world_rank();
    for (int round = 0; round < ROUNDS; round++)
        a_reused_handle_leads_to_its_new_ranks(round);
    for (int round = 0; round < ROUNDS; round++) {
        tiny_messages_match_in_order(peer);
        a_rank_alone_holds_its_own_small_message(round);
        bad_arguments_are_reported(peer);
        truncation_is_reported(peer);
        a_cancelled_request_serves_again(peer);
        a_collective_ends_amid_round_trips(peer);
        persistent_requests_carry_new_data_at_each_start(peer);
        a_persistent_receive_survives_every_outcome(peer);
        a_long_run_of_small_messages_arrives_whole(peer);
    }
    return finish();
}
