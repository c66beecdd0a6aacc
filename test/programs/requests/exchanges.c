/* The four forms of MPI_Sendrecv, and the corners of probes and plain messages. */
#include "requests/calls.h"

enum { TAG = 5, UNTOUCHED = 0x55555555 };
enum form { SEPARATE = 0, REPLACE = 1, NONBLOCKING = 2, FORMS = 4 };

/* Sends from `out` and receives in `in`, which a replacing form needs to be the same. It frees a
 * derived datatype as early as it may. */
static int exchange(enum form form, void *out, void *in, int count, MPI_Datatype type, int to,
                    int from, MPI_Comm comm, MPI_Status *status)
{
    MPI_Request request = MPI_REQUEST_NULL;
    int error;
    memset(status, 0x55, sizeof *status);
    if (form == SEPARATE)
        error = MPI_Sendrecv(out, count, type, to, TAG, in, count, type, from, MPI_ANY_TAG, comm,
                             status);
    else if (form == REPLACE)
        error = MPI_Sendrecv_replace(in, count, type, to, TAG, from, MPI_ANY_TAG, comm, status);
    else if (form == NONBLOCKING)
        error = MPI_Isendrecv(out, count, type, to, TAG, in, count, type, from, MPI_ANY_TAG, comm,
                              &request);
    else
        error = MPI_Isendrecv_replace(in, count, type, to, TAG, from, MPI_ANY_TAG, comm, &request);
    if (type != MPI_INT)
        MPI_Type_free(&type);
    return form & NONBLOCKING ? MPI_Wait(&request, status) : error;
}

static void shift_columns(MPI_Comm comm, int to, int from, int source, int source_in_world)
{
    const int counts[] = {0, 1, 4, 3000, LONG_MESSAGE / 2};
    for (enum form form = 0; form < FORMS; form++)
        for (int c = 0; c < LENGTH(counts); c++)
            for (int stride = 1; stride <= 2; stride++) {
                int count = counts[c], own = world_rank() << 20;
                int *out = numbered(2 * count, own), *in = numbered(2 * count, own);
                MPI_Status status;
                exchange(form, out, in, stride == 1 ? count : 1,
                         stride == 1 ? MPI_INT : strided_type(count), to, from, comm, &status);
                bool is_null = from == MPI_PROC_NULL;
                CHECK(is_null ? status_is(&status, MPI_PROC_NULL, MPI_ANY_TAG, 0)
                              : status_is(&status, source, TAG, count));
                CHECK(status.MPI_ERROR == UNTOUCHED);
                for (int i = 0; i < 2 * count; i++) {
                    bool is_received = !is_null && i % stride == 0 && i / stride < count;
                    CHECK(in[i] == (is_received ? source_in_world << 20 : own) + i);
                }
                free(out);
                free(in);
            }
}

static void around_a_ring(void)
{
    int from = (world_rank() + world_size() - 1) % world_size();
    shift_columns(MPI_COMM_WORLD, (world_rank() + 1) % world_size(), MPI_ANY_SOURCE, from, from);
    shift_columns(MPI_COMM_SELF, 0, 0, 0, world_rank());
}

static void along_a_line(void)
{
    int rank = world_rank();
    shift_columns(MPI_COMM_WORLD, rank + 1 < world_size() ? rank + 1 : MPI_PROC_NULL,
                  rank > 0 ? rank - 1 : MPI_PROC_NULL, rank - 1, rank - 1);
    shift_columns(MPI_COMM_WORLD, MPI_PROC_NULL, MPI_PROC_NULL, 0, 0);
}

static void between_groups(void)
{
    MPI_Comm inter = intercomm_at(world_size() / 2);
    int peer = world_rank() % (world_size() / 2);
    shift_columns(inter, peer, peer, peer, partner());
    MPI_Comm_free(&inter);
}

static void from_the_bottom(void)
{
    for (enum form form = REPLACE; form < FORMS; form += NONBLOCKING) {
        int *values = numbered(9, world_rank());
        MPI_Status status;
        exchange(form, MPI_BOTTOM, MPI_BOTTOM, 1, absolute_type(values, 9), partner(), partner(),
                 MPI_COMM_WORLD, &status);
        CHECK(is_numbered(values, 9, partner()) && status_is(&status, partner(), TAG, 9));
        free(values);
    }
}

static void truncation_is_reported(void)
{
    MPI_Comm comm = lenient_world();
    for (enum form form = 0; form < FORMS; form++) {
        int out[3] = {1, 2, 3}, in[3] = {1, 2, 3};
        MPI_Status status;
        int error =
            exchange(form, out, in, 2 + is_upper(), MPI_INT, partner(), partner(), comm, &status);
        CHECK(class_of(error) == (is_upper() ? MPI_SUCCESS : MPI_ERR_TRUNCATE));
        CHECK(!is_upper() || status_is(&status, partner(), TAG, 2));
    }
    MPI_Comm_free(&comm);
}

static void both_halves_must_end(void)
{
    int *out = numbered(LONG_MESSAGE, 0), *in = numbered(LONG_MESSAGE, 1), value = 8, got = 0;
    for (enum call call = 0; call < CALLS; call++) {
        struct list list;
        int done;
        clear_list(&list, false);
        MPI_Send(&value, 1, MPI_INT, 0, 2, MPI_COMM_SELF);
        MPI_Isendrecv(out, LONG_MESSAGE, MPI_INT, 0, 1, &got, 1, MPI_INT, 0, 2, MPI_COMM_SELF,
                      &list.requests[0]);
        MPI_Request_get_status(list.requests[0], &done, MPI_STATUS_IGNORE);
        CHECK(!done);
        MPI_Irecv(in, LONG_MESSAGE, MPI_INT, 0, 1, MPI_COMM_SELF, &list.requests[1]);
        complete(call, &list);
        CHECK(got == 8 && status_is(&list.statuses[0], 0, 2, 1));
        CHECK(is_numbered(in, LONG_MESSAGE, 0));
    }
    free(out);
    free(in);
}

static void a_freed_exchange_goes_on(void)
{
    int *values = numbered(LONG_MESSAGE, world_rank());
    MPI_Request request;
    MPI_Comm comm = lenient_world();
    MPI_Isendrecv_replace(values, LONG_MESSAGE, MPI_INT, partner(), TAG, partner(), TAG, comm,
                          &request);
    MPI_Request_free(&request);
    MPI_Comm_disconnect(&comm);
    CHECK(is_numbered(values, LONG_MESSAGE, partner()));
    free(values);
}

static void cancelling_withdraws_the_receive(void)
{
    int out = 4, in = -1, cancelled;
    MPI_Request request;
    MPI_Status status;
    MPI_Isendrecv(&out, 1, MPI_INT, 0, 1, &in, 1, MPI_INT, 0, 2, MPI_COMM_SELF, &request);
    MPI_Cancel(&request);
    MPI_Wait(&request, &status);
    MPI_Test_cancelled(&status, &cancelled);
    CHECK(cancelled && in == -1);
    MPI_Recv(&in, 1, MPI_INT, 0, 1, MPI_COMM_SELF, MPI_STATUS_IGNORE);
    CHECK(in == 4);
}

static void probes_of_no_peer_succeed(void)
{
    int found = 0;
    MPI_Status statuses[4];
    MPI_Message message;
    memset(statuses, 0x55, sizeof statuses);
    MPI_Probe(MPI_PROC_NULL, TAG, MPI_COMM_WORLD, &statuses[0]);
    MPI_Iprobe(MPI_PROC_NULL, TAG, MPI_COMM_WORLD, &found, &statuses[1]);
    CHECK(found);
    MPI_Improbe(MPI_PROC_NULL, TAG, MPI_COMM_WORLD, &found, &message, &statuses[2]);
    CHECK(found && message == MPI_MESSAGE_NO_PROC);
    MPI_Mrecv(NULL, 0, MPI_INT, &message, &statuses[3]);
    CHECK(message == MPI_MESSAGE_NULL);
    for (int i = 0; i < LENGTH(statuses); i++)
        CHECK(status_is(&statuses[i], MPI_PROC_NULL, MPI_ANY_TAG, 0));
}

static void a_probed_message_outlives_its_communicator(void)
{
    for (int count = 2; count <= LONG_MESSAGE; count += LONG_MESSAGE - 2)
        for (int lacks = 0; lacks < 2; lacks++) {
            int *out = numbered(count, 1), *in = numbered(count, 0);
            MPI_Comm comm = lenient_world();
            MPI_Request request;
            MPI_Message message;
            MPI_Status status;
            MPI_Issend(out, count, MPI_INT, partner(), TAG, comm, &request);
            MPI_Mprobe(MPI_ANY_SOURCE, MPI_ANY_TAG, comm, &message, &status);
            CHECK(status_is(&status, partner(), TAG, count));
            MPI_Comm_free(&comm);
            int error = MPI_Mrecv(in, count - lacks, MPI_INT, &message, &status);
            CHECK(class_of(error) == (lacks ? MPI_ERR_TRUNCATE : MPI_SUCCESS));
            CHECK(message == MPI_MESSAGE_NULL && in[count - 1] == count - lacks);
            MPI_Wait(&request, MPI_STATUS_IGNORE);
            free(out);
            free(in);
        }
}

/* MPICH checks no datatype where the count is 0. */
static void empty_messages_need_no_datatype(void)
{
    MPI_Request requests[2];
    MPI_Status status;
    for (int round = 0; round < 2; round++) {
        MPI_Isend(NULL, 0, MPI_DATATYPE_NULL, partner(), TAG, MPI_COMM_WORLD, &requests[0]);
        MPI_Recv(NULL, 0, MPI_DATATYPE_NULL, partner(), TAG, MPI_COMM_WORLD, &status);
        CHECK(status_is(&status, partner(), TAG, 0));
        MPI_Isendrecv_replace(NULL, 0, MPI_DATATYPE_NULL, partner(), TAG, partner(), TAG,
                              MPI_COMM_WORLD, &requests[1]);
        MPI_Waitall(2, requests, MPI_STATUSES_IGNORE);
    }
}

int main(int argc, char **argv)
{
    const struct test_case cases[] = {
        CASE(around_a_ring),
        CASE(along_a_line),
        CASE(between_groups),
        CASE(from_the_bottom),
        CASE(truncation_is_reported),
        CASE(both_halves_must_end),
        CASE(a_freed_exchange_goes_on),
        CASE(cancelling_withdraws_the_receive),
        CASE(probes_of_no_peer_succeed),
        CASE(a_probed_message_outlives_its_communicator),
        CASE(empty_messages_need_no_datatype),
    };
    return run_cases(argc, argv, cases, LENGTH(cases));
}
