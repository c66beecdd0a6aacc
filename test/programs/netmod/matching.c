/* MPI's matching rules between ranks 0 and 1, each for a small and a large message. */
#include "check.h"

enum { LARGE = 300000, QUEUED = 100000 };

static uint8_t out[LARGE], in[LARGE + 1];

static int count_of(const MPI_Status *status)
{
    int count;
    MPI_Get_count(status, MPI_BYTE, &count);
    return count;
}

static int is_cancelled(MPI_Request *request)
{
    MPI_Status status;
    int cancelled;
    MPI_Wait(request, &status);
    MPI_Test_cancelled(&status, &cancelled);
    return cancelled;
}

static void the_oldest_posted_receive_wins(int rank, int size)
{
    const int sources[] = {0, MPI_ANY_SOURCE, 0, MPI_ANY_SOURCE, 0};
    const int tags[] = {6, 5, MPI_ANY_TAG, MPI_ANY_TAG, 5}, expected[] = {4, 0, 1, 2, 3};
    uint8_t *buffers = zeroed(5 * (size_t) size);
    MPI_Request requests[5];
    MPI_Status statuses[5];
    for (int index = 0; rank == 1 && index < 5; index++)
        MPI_Irecv(buffers + (size_t) index * (size_t) size, size, MPI_BYTE, sources[index],
                  tags[index], MPI_COMM_WORLD, &requests[index]);
    MPI_Barrier(MPI_COMM_WORLD);
    for (int index = 0; rank == 0 && index < 5; index++)
        MPI_Send(out, size - index, MPI_BYTE, 1, index < 4 ? 5 : 6, MPI_COMM_WORLD);
    if (rank == 1) {
        MPI_Waitall(5, requests, statuses);
        for (int index = 0; index < 5; index++)
            CHECK(count_of(&statuses[index]) == size - expected[index]);
    }
    free(buffers);
}

static void a_matched_probe_hides_its_message(int rank, int size)
{
    if (rank == 0) {
        MPI_Request requests[3];
        MPI_Status statuses[3];
        for (int index = 0; index < 3; index++)
            MPI_Isend(out, size - index, MPI_BYTE, 1, index ? 8 : 7, MPI_COMM_WORLD,
                      &requests[index]);
        MPI_Waitall(3, requests, statuses);
        return;
    }
    MPI_Status status;
    MPI_Message message;
    MPI_Mprobe(MPI_ANY_SOURCE, 8, MPI_COMM_WORLD, &message, &status);
    CHECK(count_of(&status) == size - 1 && status.MPI_SOURCE == 0);
    MPI_Probe(0, MPI_ANY_TAG, MPI_COMM_WORLD, &status);
    CHECK(count_of(&status) == size && status.MPI_TAG == 7);
    MPI_Recv(in, size, MPI_BYTE, 0, 8, MPI_COMM_WORLD, &status);
    CHECK(count_of(&status) == size - 2);
    MPI_Mrecv(in, size, MPI_BYTE, &message, &status);
    CHECK(count_of(&status) == size - 1 && memcmp(in, out, (size_t) size - 1) == 0);
    MPI_Recv(in, size, MPI_BYTE, MPI_ANY_SOURCE, MPI_ANY_TAG, MPI_COMM_WORLD, &status);
    CHECK(status.MPI_TAG == 7);
}

static void cancelled_operations_match_nothing(int rank, int size)
{
    MPI_Request request;
    if (rank == 0)
        MPI_Issend(out, size, MPI_BYTE, 1, 9, MPI_COMM_WORLD, &request);
    else
        MPI_Irecv(in, size, MPI_BYTE, 0, 10, MPI_COMM_WORLD, &request);
    MPI_Cancel(&request);
    CHECK(is_cancelled(&request));
    MPI_Barrier(MPI_COMM_WORLD);
    MPI_Status status;
    if (rank == 0) {
        MPI_Send(out, 1, MPI_BYTE, 1, 10, MPI_COMM_WORLD);
    } else {
        MPI_Recv(in, size, MPI_BYTE, 0, MPI_ANY_TAG, MPI_COMM_WORLD, &status);
        CHECK(status.MPI_TAG == 10 && count_of(&status) == 1);
    }
}

static void a_synchronous_send_waits_for_its_receive(int rank, int size)
{
    MPI_Request request = MPI_REQUEST_NULL;
    if (rank == 0)
        MPI_Issend(out, size, MPI_BYTE, 1, 11, MPI_COMM_WORLD, &request);
    else
        MPI_Probe(0, 11, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    MPI_Barrier(MPI_COMM_WORLD);
    int is_over = 0;
    if (rank == 0)
        MPI_Test(&request, &is_over, MPI_STATUS_IGNORE);
    CHECK(!is_over);
    MPI_Barrier(MPI_COMM_WORLD);
    if (rank == 1)
        MPI_Recv(in, size, MPI_BYTE, 0, 11, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
}

static void truncation_is_reported_and_stays_in_the_buffer(int rank, int size)
{
    for (int room = size - 3; room >= 0; room -= size - 3) {
        if (rank == 0) {
            MPI_Send(out, size, MPI_BYTE, 1, 12, MPI_COMM_WORLD);
            continue;
        }
        memset(in, 0, sizeof in);
        char text[MPI_MAX_ERROR_STRING], cause[64];
        int error = MPI_Recv(in, room, MPI_BYTE, 0, 12, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
        int error_class, length;
        MPI_Error_class(error, &error_class);
        MPI_Error_string(error, text, &length);
        snprintf(cause, sizeof cause, "buffer size is %d", room);
        CHECK(error_class == MPI_ERR_TRUNCATE && strstr(text, cause));
        CHECK(memcmp(in, out, (size_t) room) == 0 && in[room] == 0);
    }
}

static void an_intercommunicator_names_remote_ranks(int rank, int size)
{
    MPI_Comm between;
    MPI_Status status;
    MPI_Intercomm_create(MPI_COMM_SELF, 0, MPI_COMM_WORLD, 1 - rank, 13, &between);
    MPI_Sendrecv(out, size, MPI_BYTE, 0, rank, in, size, MPI_BYTE, MPI_ANY_SOURCE, MPI_ANY_TAG,
                 between, &status);
    CHECK(status.MPI_SOURCE == 0 && status.MPI_TAG == 1 - rank);
    CHECK(memcmp(in, out, (size_t) size) == 0);
    MPI_Comm_free(&between);
}

/* Both queues are searched from their far end; at one step a queued item, this takes hours. */
static void long_queues_slow_no_match(int rank)
{
    int *values = zeroed(QUEUED * sizeof *values);
    MPI_Request *requests = zeroed(QUEUED * sizeof *requests);
    for (int tag = 0; tag < QUEUED; tag++) {
        values[tag] = rank == 0 ? tag : -1;
        if (rank == 0)
            MPI_Isend(&values[tag], 1, MPI_INT, 1, tag, MPI_COMM_WORLD, &requests[tag]);
    }
    if (rank == 1)
        MPI_Probe(0, QUEUED - 1, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    for (int tag = QUEUED - 1, value; rank == 1 && tag >= 0; tag--) {
        MPI_Recv(&value, 1, MPI_INT, tag % 2 ? 0 : MPI_ANY_SOURCE, tag, MPI_COMM_WORLD,
                 MPI_STATUS_IGNORE);
        CHECK(value == tag);
    }
    for (int tag = 0; tag < QUEUED; tag++)
        if (rank == 0)
            MPI_Wait(&requests[tag], MPI_STATUS_IGNORE);
        else
            MPI_Irecv(&values[tag], 1, MPI_INT, tag % 2 ? 0 : MPI_ANY_SOURCE, tag, MPI_COMM_WORLD,
                      &requests[tag]);
    MPI_Barrier(MPI_COMM_WORLD);
    for (int tag = QUEUED - 1; tag >= 0; tag--) {
        if (rank == 0)
            MPI_Send(&values[tag], 1, MPI_INT, 1, tag, MPI_COMM_WORLD);
        else
            MPI_Wait(&requests[tag], MPI_STATUS_IGNORE);
        CHECK(values[tag] == tag);
    }
    free(values);
    free(requests);
}

int main(int argc, char **argv)
{
    static void (*const rules[])(int rank, int size) = {
        the_oldest_posted_receive_wins,
        a_matched_probe_hides_its_message,
        cancelled_operations_match_nothing,
        a_synchronous_send_waits_for_its_receive,
        truncation_is_reported_and_stays_in_the_buffer,
        an_intercommunicator_names_remote_ranks,
    };
    MPI_Init(&argc, &argv);
    CHECK(world_size() == 2);
    MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_RETURN);
    for (size_t offset = 0; offset < LARGE; offset++)
        out[offset] = pattern_byte(1, offset);
    for (size_t rule = 0; rule < sizeof rules / sizeof *rules; rule++)
        for (int size = 16; size <= LARGE; size += LARGE - 16) {
            rules[rule](world_rank(), size);
            MPI_Barrier(MPI_COMM_WORLD);
        }
    long_queues_slow_no_match(world_rank());
    return finish();
}
