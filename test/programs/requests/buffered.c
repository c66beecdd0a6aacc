/* Buffered sends, from buffers of the process and of a communicator, given and automatic. */
#include "requests/calls.h"

#include <malloc.h>

enum { BYTES = LONG_MESSAGE * sizeof(int), ROOM = 3 * (BYTES + MPI_BSEND_OVERHEAD) };

static char room[ROOM];

static void attach(bool is_automatic)
{
    MPI_Buffer_attach(is_automatic ? MPI_BUFFER_AUTOMATIC : room, ROOM);
}

static void detach(void)
{
    void *buffer;
    int size;
    MPI_Buffer_detach(&buffer, &size);
    memset(room, 0, sizeof room);
}

static void send_long(int rank, int tag, MPI_Comm comm)
{
    int *values = numbered(LONG_MESSAGE, tag);
    CHECK(MPI_Bsend(values, LONG_MESSAGE, MPI_INT, rank, tag, comm) == MPI_SUCCESS);
    memset(values, 0, BYTES);
    free(values);
}

static void receive_long(int rank, int tag, MPI_Comm comm)
{
    int *values = zeroed(BYTES);
    MPI_Recv(values, LONG_MESSAGE, MPI_INT, rank, tag, comm, MPI_STATUS_IGNORE);
    CHECK(is_numbered(values, LONG_MESSAGE, tag));
    free(values);
}

static void a_flush_waits_for_earlier_messages_only(void)
{
    for (enum call call = 0; call < CALLS; call++)
        for (int is_automatic = 0; is_automatic < 2; is_automatic++) {
            struct list list;
            int done;
            clear_list(&list, call % 2);
            attach(is_automatic);
            send_long(0, 1, MPI_COMM_SELF);
            send_long(0, 2, MPI_COMM_SELF);
            MPI_Buffer_iflush(&list.requests[9]);
            send_long(0, 3, MPI_COMM_SELF);
            receive_long(0, 2, MPI_COMM_SELF);
            MPI_Test(&list.requests[9], &done, MPI_STATUS_IGNORE);
            CHECK(!done);
            receive_long(0, 1, MPI_COMM_SELF);
            complete(call, &list);
            CHECK(list.requests[9] == MPI_REQUEST_NULL);
            receive_long(0, 3, MPI_COMM_SELF);
            detach();
        }
}

static void a_flush_may_be_watched_and_outlive_its_buffer(void)
{
    for (enum call call = 0; call < CALLS; call++) {
        struct list list;
        clear_list(&list, false);
        attach(call % 2);
        send_long(partner(), 1, MPI_COMM_WORLD);
        MPI_Buffer_iflush(&list.requests[0]);
        receive_long(partner(), 1, MPI_COMM_WORLD);
        detach();
        MPI_Buffer_iflush(&list.requests[1]);
        watch(&list);
        complete(call, &list);
        CHECK(list.requests[0] == MPI_REQUEST_NULL && list.requests[1] == MPI_REQUEST_NULL);
    }
}

static size_t allocated(void)
{
    struct mallinfo2 heap = mallinfo2();
    return heap.uordblks + heap.hblkhd;
}

static void an_automatic_buffer_gives_its_memory_back(void)
{
    enum { ROUNDS = 20 };
    attach(true);
    size_t before = allocated();
    for (int round = 0; round < ROUNDS; round++) {
        for (int tag = 0; tag < 2; tag++)
            send_long(0, tag, MPI_COMM_SELF);
        for (int tag = 0; tag < 2; tag++)
            receive_long(0, tag, MPI_COMM_SELF);
    }
    CHECK(allocated() < before + ROUNDS / 2 * BYTES);
    detach();
}

static void a_misaligned_buffer_is_not_overrun(void)
{
    enum { SIZE = 1000, GUARD = 16 };
    MPI_Comm comm = lenient_world();
    char message[SIZE];
    memset(message, 1, sizeof message);
    for (int offset = 1; offset < 8; offset++)
        for (int size = SIZE - MPI_BSEND_OVERHEAD; size < SIZE; size++) {
            void *buffer;
            int detached;
            memset(room, 0, offset + SIZE + GUARD);
            MPI_Buffer_attach(room + offset, SIZE);
            int error = MPI_Bsend(message, size, MPI_BYTE, world_rank(), 0, comm);
            CHECK(error == MPI_SUCCESS || size > SIZE - MPI_BSEND_OVERHEAD);
            if (error == MPI_SUCCESS)
                MPI_Recv(message, size, MPI_BYTE, world_rank(), 0, comm, MPI_STATUS_IGNORE);
            MPI_Buffer_detach(&buffer, &detached);
            CHECK(buffer == room + offset && detached == SIZE);
            CHECK(!memchr(room + offset + SIZE, 1, GUARD));
        }
    MPI_Comm_free(&comm);
}

static void a_refused_buffer_is_not_attached(void)
{
    set_default_handler(MPI_ERRORS_RETURN);
    CHECK(class_of(MPI_Buffer_attach(room, 1)) == MPI_ERR_BUFFER);
    CHECK(MPI_Buffer_attach(room, ROOM) == MPI_SUCCESS);
    detach();
    set_default_handler(MPI_ERRORS_ARE_FATAL);
}

static void pass_upward(MPI_Comm comm)
{
    if (!is_upper()) {
        send_long(partner(), 1, comm);
        return;
    }
    usleep(50000);
    receive_long(partner(), 1, comm);
}

static void disconnecting_delivers_buffered_messages(void)
{
    for (int is_automatic = 0; is_automatic < 2; is_automatic++) {
        MPI_Comm comm = lenient_world();
        attach(is_automatic);
        pass_upward(comm);
        MPI_Comm_disconnect(&comm);
        detach();
    }
}

static void freeing_a_communicator_detaches_its_buffer(void)
{
    MPI_Comm comm = lenient_world();
    MPI_Comm_attach_buffer(comm, room, ROOM);
    pass_upward(comm);
    MPI_Comm_free(&comm);
    memset(room, 0, sizeof room);
}

static void ending_a_session_detaches_its_buffer(void)
{
    MPI_Session session;
    MPI_Group group;
    MPI_Comm comm;
    MPI_Session_init(MPI_INFO_NULL, MPI_ERRORS_ARE_FATAL, &session);
    MPI_Group_from_session_pset(session, "mpi://WORLD", &group);
    MPI_Comm_create_from_group(group, "buffered", MPI_INFO_NULL, MPI_ERRORS_ARE_FATAL, &comm);
    MPI_Session_attach_buffer(session, room, ROOM);
    pass_upward(comm);
    MPI_Comm_free(&comm);
    MPI_Group_free(&group);
    MPI_Session_finalize(&session);
    memset(room, 0, sizeof room);
}

/* The test checks that MPI_Finalize has no complaint. */
static void buffers_may_stay_attached(void)
{
    attach(true);
    pass_upward(MPI_COMM_WORLD);
    MPI_Comm_attach_buffer(MPI_COMM_WORLD, room, ROOM);
    pass_upward(MPI_COMM_WORLD);
}

int main(int argc, char **argv)
{
    const struct test_case cases[] = {
        CASE(a_flush_waits_for_earlier_messages_only),
        CASE(a_flush_may_be_watched_and_outlive_its_buffer),
        CASE(an_automatic_buffer_gives_its_memory_back),
        CASE(a_misaligned_buffer_is_not_overrun),
        CASE(a_refused_buffer_is_not_attached),
        CASE(disconnecting_delivers_buffered_messages),
        CASE(freeing_a_communicator_detaches_its_buffer),
        CASE(ending_a_session_detaches_its_buffer),
        CASE(buffers_may_stay_attached),
    };
    return run_cases(argc, argv, cases, LENGTH(cases));
}
