/* Ordinary and generalized requests, with and without errors, in each Wait and Test call. */
#include "requests/calls.h"

#include <pthread.h>

static void empty_lists_are_complete(void)
{
    int index = 0, done = 0, count = 0;
    MPI_Status status;
    MPI_Waitall(0, NULL, MPI_STATUSES_IGNORE);
    MPI_Startall(0, &(MPI_Request){MPI_REQUEST_NULL});
    MPI_Testall(0, NULL, &done, MPI_STATUSES_IGNORE);
    CHECK(done);
    MPI_Waitany(0, NULL, &index, &status);
    CHECK(index == MPI_UNDEFINED && status_is(&status, MPI_ANY_SOURCE, MPI_ANY_TAG, 0));
    index = done = 0;
    MPI_Testany(0, NULL, &index, &done, &status);
    CHECK(done && index == MPI_UNDEFINED);
    MPI_Waitsome(0, NULL, &count, NULL, MPI_STATUSES_IGNORE);
    CHECK(count == MPI_UNDEFINED);
    count = 0;
    MPI_Testsome(0, NULL, &count, NULL, MPI_STATUSES_IGNORE);
    CHECK(count == MPI_UNDEFINED);
}

static void the_rest_complete_beside_a_failure(void)
{
    enum { BROKEN = 1 };
    MPI_Comm comm = lenient_world();
    for (enum call call = 0; call < CALLS; call++)
        for (int ignores = 0; ignores < 2; ignores++) {
            struct list list;
            int values[LIST] = {0};
            clear_list(&list, ignores);
            for (int i = 0; i < LIST && !is_upper(); i++)
                MPI_Irecv(&values[i], i != BROKEN, MPI_INT, partner(), i, comm, &list.requests[i]);
            for (int i = 0; i < LIST && is_upper(); i++)
                MPI_Ssend(&i, 1, MPI_INT, partner(), i, comm);
            complete(call, &list);
            for (int i = 0; i < LIST && !is_upper(); i++) {
                CHECK(list.requests[i] == MPI_REQUEST_NULL && list.failed_calls == 1);
                CHECK(values[i] == (i == BROKEN ? 0 : i));
                CHECK(ignores ||
                      class_of(list.errors[i]) == (i == BROKEN ? MPI_ERR_TRUNCATE : MPI_SUCCESS));
            }
        }
    MPI_Comm_free(&comm);
}

static int handled;

/* NOLINTNEXTLINE(readability-non-const-parameter): MPI gives the type */
static void count_error(MPI_Comm *comm, int *error, ...)
{
    handled += *comm != MPI_COMM_WORLD && *error != MPI_SUCCESS;
}

static void a_freed_communicator_still_takes_its_errors(void)
{
    for (enum call call = 0; call < CALLS; call++) {
        struct list list;
        MPI_Comm comm;
        MPI_Errhandler handler;
        clear_list(&list, false);
        MPI_Comm_dup(MPI_COMM_SELF, &comm);
        MPI_Comm_create_errhandler(count_error, &handler);
        MPI_Comm_set_errhandler(comm, handler);
        MPI_Errhandler_free(&handler);
        MPI_Irecv(NULL, 0, MPI_INT, 0, 0, comm, &list.requests[0]);
        MPI_Send(&handled, 1, MPI_INT, 0, 0, comm);
        MPI_Comm_free(&comm);
        handled = 0;
        complete(call, &list);
        CHECK(handled == 1);
    }
}

static void no_peer_gives_its_own_status(void)
{
    for (enum call call = 0; call < CALLS; call++) {
        struct list list;
        MPI_Message message;
        int value = 3;
        clear_list(&list, false);
        MPI_Irecv(&value, 1, MPI_INT, MPI_PROC_NULL, 4, MPI_COMM_WORLD, &list.requests[0]);
        MPI_Mprobe(MPI_PROC_NULL, 4, MPI_COMM_WORLD, &message, MPI_STATUS_IGNORE);
        MPI_Imrecv(&value, 1, MPI_INT, &message, &list.requests[1]);
        MPI_Issend(&value, 1, MPI_INT, MPI_PROC_NULL, 4, MPI_COMM_WORLD, &list.requests[2]);
        MPI_Ibsend(&value, 1, MPI_INT, MPI_PROC_NULL, 4, MPI_COMM_WORLD, &list.requests[3]);
        MPI_Cancel(&list.requests[0]);
        watch(&list);
        complete(call, &list);
        for (int i = 0; i < 4; i++) {
            CHECK(list.requests[i] == MPI_REQUEST_NULL && value == 3);
            CHECK(list.reports[i] == reports_indices(call));
            CHECK(i >= 2 || status_is(&list.statuses[i], MPI_PROC_NULL, MPI_ANY_TAG, 0));
        }
    }
}

struct task {
    MPI_Request request;
    int queries, frees, cancels;
    int query_error, free_error;
};

static int query_task(void *state, MPI_Status *status)
{
    struct task *task = state;
    task->queries++;
    status->MPI_TAG = 12;
    MPI_Status_set_elements(status, MPI_INT, 13);
    MPI_Status_set_cancelled(status, task->cancels);
    return task->query_error;
}

static int free_task(void *state)
{
    struct task *task = state;
    MPI_Datatype type = strided_type(2);
    MPI_Type_free(&type);
    task->frees++;
    return task->free_error;
}

static int cancel_task(void *state, int is_complete)
{
    struct task *task = state;
    task->cancels++;
    return is_complete ? MPI_SUCCESS : MPI_Grequest_complete(task->request);
}

static MPI_Request start_task(struct task *task)
{
    MPI_Grequest_start(query_task, free_task, cancel_task, task, &task->request);
    return task->request;
}

static void callbacks_run_once_and_may_call_mpi(void)
{
    for (enum call call = 0; call < CALLS; call++) {
        struct list list;
        struct task finished = {0}, cancelled = {0}, abandoned = {0};
        int flag;
        clear_list(&list, false);
        list.requests[1] = start_task(&finished);
        list.requests[100] = start_task(&cancelled);
        MPI_Grequest_complete(finished.request);
        MPI_Testall(LIST, list.requests, &flag, list.statuses);
        CHECK(!flag);
        MPI_Cancel(&list.requests[100]);
        complete(call, &list);
        CHECK(finished.queries == 1 && finished.frees == 1);
        CHECK(status_is(&list.statuses[1], MPI_ANY_SOURCE, 12, 13));
        MPI_Test_cancelled(&list.statuses[100], &flag);
        CHECK(flag && cancelled.cancels == 1 && cancelled.frees == 1);

        MPI_Request_free(&(MPI_Request){start_task(&abandoned)});
        MPI_Grequest_complete(abandoned.request);
        CHECK(abandoned.queries == 0 && abandoned.frees == 1);
    }
}

static void errors_of_callbacks_are_reported(void)
{
    set_default_handler(MPI_ERRORS_RETURN);
    for (enum call call = 0; call < CALLS; call++) {
        struct list list;
        struct task tasks[] = {{.query_error = MPI_ERR_OTHER}, {0}, {.free_error = MPI_ERR_OTHER}};
        clear_list(&list, false);
        for (int i = 0; i < LENGTH(tasks); i++)
            MPI_Grequest_complete(list.requests[i] = start_task(&tasks[i]));
        complete(call, &list);
        for (int i = 0; i < LENGTH(tasks); i++) {
            CHECK(class_of(list.errors[i]) == (i == 1 ? MPI_SUCCESS : MPI_ERR_OTHER));
            CHECK(tasks[i].frees == 1 && list.requests[i] == MPI_REQUEST_NULL);
        }
    }
    set_default_handler(MPI_ERRORS_ARE_FATAL);
}

static void *finish_later(void *state)
{
    usleep(20000);
    MPI_Grequest_complete(((struct task *) state)->request);
    return NULL;
}

static void another_thread_ends_the_wait(void)
{
    int level;
    MPI_Query_thread(&level);
    for (enum call call = 0; call < CALLS && level == MPI_THREAD_MULTIPLE; call++) {
        struct list list;
        struct task task = {0};
        pthread_t thread;
        clear_list(&list, call % 2);
        list.requests[5] = start_task(&task);
        CHECK(pthread_create(&thread, NULL, finish_later, &task) == 0);
        complete(call, &list);
        pthread_join(thread, NULL);
        CHECK(list.requests[5] == MPI_REQUEST_NULL && task.frees == 1);
    }
}

int main(int argc, char **argv)
{
    const struct test_case cases[] = {
        CASE(empty_lists_are_complete),
        CASE(the_rest_complete_beside_a_failure),
        CASE(a_freed_communicator_still_takes_its_errors),
        CASE(no_peer_gives_its_own_status),
        CASE(callbacks_run_once_and_may_call_mpi),
        CASE(errors_of_callbacks_are_reported),
        CASE(another_thread_ends_the_wait),
    };
    return run_cases(argc, argv, cases, LENGTH(cases));
}
