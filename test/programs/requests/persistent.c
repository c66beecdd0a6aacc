/* Each kind of persistent request, inactive, active and complete, in each Wait and Test call. */
#include "requests/calls.h"

enum kind { STANDARD, SYNCHRONOUS, BUFFERED, PARTITIONED, COLLECTIVE };
enum { TAG = 7, PARTITIONS = 2, COUNT = 6, RECEIVE = 3, SEND = 70 };

struct exchange {
    enum kind kind;
    MPI_Comm comm;
    int peer;
    int room; /* of the receive */
    int out[COUNT], in[COUNT];
    struct list list;
};

static void create_requests(struct exchange *x)
{
    MPI_Request *receive = &x->list.requests[RECEIVE], *send = &x->list.requests[SEND];
    if (x->kind == COLLECTIVE) {
        MPI_Allreduce_init(x->out, x->in, COUNT, MPI_INT, MPI_MAX, x->comm, MPI_INFO_NULL, receive);
        MPI_Barrier_init(x->comm, MPI_INFO_NULL, send);
    } else if (x->kind == PARTITIONED) {
        MPI_Precv_init(x->in, 1, x->room, MPI_INT, x->peer, TAG, x->comm, MPI_INFO_NULL, receive);
        MPI_Psend_init(x->out, PARTITIONS, COUNT / PARTITIONS, MPI_INT, x->peer, TAG, x->comm,
                       MPI_INFO_NULL, send);
    } else {
        MPI_Recv_init(x->in, x->room, MPI_INT, x->peer, TAG, x->comm, receive);
        (x->kind == STANDARD ? MPI_Send_init
         : x->kind == BUFFERED
             ? MPI_Bsend_init
             : MPI_Ssend_init)(x->out, COUNT, MPI_INT, x->peer, TAG, x->comm, send);
    }
}

static void check_inactive(enum call call, struct list *list)
{
    complete(call, list);
    CHECK(list->failed_calls == 0 && list->reports[RECEIVE] == 0 && list->reports[SEND] == 0);
    CHECK(list->requests[RECEIVE] != MPI_REQUEST_NULL && list->requests[SEND] != MPI_REQUEST_NULL);
    for (int i = 0; i < LIST && !reports_indices(call) && !list->ignores_statuses; i++)
        CHECK(status_is(&list->statuses[i], MPI_ANY_SOURCE, MPI_ANY_TAG, 0));
}

static void start_round(struct exchange *x, int round)
{
    for (int i = 0; i < COUNT; i++)
        x->out[i] = 100 * round + i, x->in[i] = -1;
    CHECK(MPI_Start(&x->list.requests[RECEIVE]) == MPI_SUCCESS);
    CHECK(MPI_Startall(1, &x->list.requests[SEND]) == MPI_SUCCESS);
    if (x->kind == PARTITIONED)
        MPI_Pready_range(0, PARTITIONS - 1, x->list.requests[SEND]);
}

static void check_round(const struct exchange *x, enum call call, int round)
{
    const struct list *list = &x->list;
    CHECK(!reports_indices(call) || (list->reports[RECEIVE] == 1 && list->reports[SEND] == 1));
    CHECK(list->errors[SEND] == MPI_SUCCESS && list->failed_calls == (x->room < COUNT));
    if (x->room < COUNT) {
        int expected = x->kind == PARTITIONED ? MPI_ERR_OTHER : MPI_ERR_TRUNCATE;
        CHECK(list->ignores_statuses || class_of(list->errors[RECEIVE]) == expected);
        CHECK(x->in[x->room] == -1);
    } else if (x->peer == MPI_PROC_NULL) {
        CHECK(x->in[0] == -1);
        CHECK(list->ignores_statuses ||
              status_is(&list->statuses[RECEIVE], MPI_PROC_NULL, MPI_ANY_TAG, 0));
    } else {
        CHECK(is_numbered(x->in, COUNT, 100 * round));
        CHECK(list->ignores_statuses || x->kind == COLLECTIVE ||
              status_is(&list->statuses[RECEIVE], x->peer, TAG, COUNT));
    }
}

static void try_each_call(enum kind kind, MPI_Comm comm, int peer, int room, bool watches)
{
    static char buffer[1 << 16];
    void *detached;
    int size;
    MPI_Buffer_attach(buffer, sizeof buffer);
    for (enum call call = 0; call < CALLS; call++)
        for (int ignores = 0; ignores < 2; ignores++) {
            struct exchange x = {.kind = kind, .comm = comm, .peer = peer, .room = room};
            clear_list(&x.list, ignores);
            create_requests(&x);
            check_inactive(call, &x.list);
            for (int round = 1; round <= 3; round++) {
                start_round(&x, round);
                if (watches)
                    watch(&x.list);
                complete(call, &x.list);
                check_round(&x, call, round);
            }
            check_inactive(call, &x.list);
            MPI_Request_free(&x.list.requests[RECEIVE]);
            MPI_Request_free(&x.list.requests[SEND]);
        }
    MPI_Buffer_detach(&detached, &size);
}

static void messages(void)
{
    for (enum kind kind = STANDARD; kind <= BUFFERED; kind++)
        try_each_call(kind, MPI_COMM_WORLD, partner(), COUNT, false);
    try_each_call(STANDARD, MPI_COMM_SELF, 0, COUNT, false);
}

static void partitions(void)
{
    try_each_call(PARTITIONED, MPI_COMM_WORLD, partner(), COUNT, false);
    try_each_call(PARTITIONED, MPI_COMM_SELF, 0, COUNT, false);
}

static void collectives(void)
{
    try_each_call(COLLECTIVE, MPI_COMM_WORLD, 0, COUNT, false);
}

static void status_queries_leave_requests_active(void)
{
    for (enum kind kind = STANDARD; kind <= COLLECTIVE; kind++)
        try_each_call(kind, MPI_COMM_WORLD, partner(), COUNT, true);
}

static void messages_with_no_peer(void)
{
    for (enum kind kind = STANDARD; kind <= BUFFERED; kind++)
        try_each_call(kind, MPI_COMM_WORLD, MPI_PROC_NULL, COUNT, kind == SYNCHRONOUS);
}

static void partitions_with_no_peer(void)
{
    try_each_call(PARTITIONED, MPI_COMM_WORLD, MPI_PROC_NULL, COUNT, false);
}

static void between_groups(void)
{
    /* With one more communicator, this group's context id is not the other's. */
    MPI_Comm extra = MPI_COMM_NULL;
    if (is_upper())
        MPI_Comm_dup(MPI_COMM_SELF, &extra);
    MPI_Comm inter = intercomm_at(world_size() / 2);
    for (enum kind kind = STANDARD; kind <= COLLECTIVE; kind++)
        try_each_call(kind, inter, world_rank() % (world_size() / 2), COUNT, false);
    MPI_Comm_free(&inter);
    if (is_upper())
        MPI_Comm_free(&extra);
}

static void errors_reach_the_status_and_the_communicator(void)
{
    MPI_Comm comm = lenient_world();
    for (enum kind kind = STANDARD; kind <= PARTITIONED; kind++)
        try_each_call(kind, comm, partner(), COUNT - 2, false);
    MPI_Comm_free(&comm);
}

static void a_failed_start_can_be_repeated(void)
{
    char buffer[MPI_BSEND_OVERHEAD + 64];
    int value = 5, got = 0, size;
    void *detached;
    MPI_Request request;
    MPI_Comm comm = lenient_world();
    MPI_Bsend_init(&value, 1, MPI_INT, partner(), TAG, comm, &request);
    CHECK(class_of(MPI_Start(&request)) == MPI_ERR_BUFFER);
    CHECK(MPI_Waitall(1, &request, MPI_STATUSES_IGNORE) == MPI_SUCCESS);
    MPI_Buffer_attach(buffer, sizeof buffer);
    CHECK(MPI_Start(&request) == MPI_SUCCESS);
    MPI_Recv(&got, 1, MPI_INT, partner(), TAG, comm, MPI_STATUS_IGNORE);
    CHECK(MPI_Wait(&request, MPI_STATUS_IGNORE) == MPI_SUCCESS && got == 5);
    MPI_Buffer_detach(&detached, &size);
    MPI_Request_free(&request);
    MPI_Comm_free(&comm);
}

static void a_cancelled_receive_starts_again(void)
{
    for (enum call call = 0; call < CALLS; call++) {
        struct list list;
        int value = -1, cancelled, sent = 9;
        clear_list(&list, false);
        MPI_Recv_init(&value, 1, MPI_INT, 0, TAG, MPI_COMM_SELF, &list.requests[RECEIVE]);
        MPI_Start(&list.requests[RECEIVE]);
        MPI_Cancel(&list.requests[RECEIVE]);
        complete(call, &list);
        MPI_Test_cancelled(&list.statuses[RECEIVE], &cancelled);
        CHECK(cancelled && value == -1);
        MPI_Start(&list.requests[RECEIVE]);
        MPI_Send(&sent, 1, MPI_INT, 0, TAG, MPI_COMM_SELF);
        complete(call, &list);
        CHECK(value == 9 && status_is(&list.statuses[RECEIVE], 0, TAG, 1));
        MPI_Request_free(&list.requests[RECEIVE]);
    }
}

static void cancelling_a_collective_is_an_error(void)
{
    MPI_Request request;
    set_default_handler(MPI_ERRORS_RETURN);
    MPI_Barrier_init(MPI_COMM_WORLD, MPI_INFO_NULL, &request);
    MPI_Start(&request);
    CHECK(class_of(MPI_Cancel(&request)) == MPI_ERR_REQUEST);
    CHECK(MPI_Wait(&request, MPI_STATUS_IGNORE) == MPI_SUCCESS);
    MPI_Request_free(&request);
    set_default_handler(MPI_ERRORS_ARE_FATAL);
}

static void null_and_inactive_partitions_have_arrived(void)
{
    int arrived = 0, value;
    MPI_Request request;
    MPI_Parrived(MPI_REQUEST_NULL, 0, &arrived);
    CHECK(arrived);
    MPI_Precv_init(&value, 1, 1, MPI_INT, MPI_PROC_NULL, TAG, MPI_COMM_WORLD, MPI_INFO_NULL,
                   &request);
    for (int started = 0; started < 2; started++) {
        if (started)
            MPI_Start(&request);
        arrived = 0;
        MPI_Parrived(request, 0, &arrived);
        CHECK(arrived);
    }
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    MPI_Request_free(&request);
}

static void partitions_may_be_empty_but_not_absent(void)
{
    MPI_Request requests[2];
    MPI_Status statuses[2];
    MPI_Comm comm = lenient_world();
    MPI_Precv_init(NULL, 2, 0, MPI_INT, partner(), TAG, comm, MPI_INFO_NULL, &requests[0]);
    MPI_Psend_init(NULL, 3, 0, MPI_INT, partner(), TAG, comm, MPI_INFO_NULL, &requests[1]);
    MPI_Startall(2, requests);
    MPI_Pready_list(3, (int[]){2, 0, 1}, requests[1]);
    CHECK(MPI_Waitall(2, requests, statuses) == MPI_SUCCESS);
    CHECK(status_is(&statuses[0], partner(), TAG, 0));
    MPI_Request_free(&requests[0]);
    MPI_Request_free(&requests[1]);
    CHECK(class_of(MPI_Psend_init(NULL, 0, 0, MPI_INT, partner(), TAG, comm, MPI_INFO_NULL,
                                  requests)) == MPI_ERR_ARG);
    MPI_Comm_free(&comm);
}

static void long_partitions_keep_their_datatype(void)
{
    int *out = numbered(2 * LONG_MESSAGE, 0), *in = numbered(LONG_MESSAGE, 0);
    MPI_Datatype spaced;
    MPI_Request requests[2];
    MPI_Type_create_resized(MPI_INT, 0, 2 * sizeof(int), &spaced);
    MPI_Type_commit(&spaced);
    MPI_Psend_init(out, 4, LONG_MESSAGE / 4, spaced, partner(), TAG, MPI_COMM_WORLD, MPI_INFO_NULL,
                   &requests[0]);
    MPI_Precv_init(in, 2, LONG_MESSAGE / 2, MPI_INT, partner(), TAG, MPI_COMM_WORLD, MPI_INFO_NULL,
                   &requests[1]);
    MPI_Type_free(&spaced);
    MPI_Startall(2, requests);
    for (int partition = 3; partition >= 0; partition--)
        MPI_Pready(partition, requests[0]);
    for (int arrived = 0; !arrived;)
        MPI_Parrived(requests[1], 1, &arrived);
    MPI_Waitall(2, requests, MPI_STATUSES_IGNORE);
    for (int i = 0; i < LONG_MESSAGE; i++)
        CHECK(in[i] == 2 * i);
    MPI_Request_free(&requests[0]);
    MPI_Request_free(&requests[1]);
    free(out);
    free(in);
}

int main(int argc, char **argv)
{
    const struct test_case cases[] = {
        CASE(messages),
        CASE(partitions),
        CASE(collectives),
        CASE(status_queries_leave_requests_active),
        CASE(messages_with_no_peer),
        CASE(partitions_with_no_peer),
        CASE(between_groups),
        CASE(errors_reach_the_status_and_the_communicator),
        CASE(a_failed_start_can_be_repeated),
        CASE(a_cancelled_receive_starts_again),
        CASE(cancelling_a_collective_is_an_error),
        CASE(null_and_inactive_partitions_have_arrived),
        CASE(partitions_may_be_empty_but_not_absent),
        CASE(long_partitions_keep_their_datatype),
    };
    return run_cases(argc, argv, cases, LENGTH(cases));
}
