/* Callbacks get the standard's handles and codes, from several threads, and cost no memory in the
 * long run. */
#include "netmod/check.h"

#include <malloc.h>
#include <pthread.h>

enum { THREADS = 3, ROUNDS = 20, LEAK_ROUNDS = 20000 };

struct state {
    MPI_Comm comm;
    int calls;
};

static _Thread_local struct state handled;

static void add(void *in, void *in_out, int *count, MPI_Datatype *type)
{
    CHECK(*type == MPI_INT && *count == 1);
    *(int *) in_out += *(int *) in;
}

static void multiply(void *in, void *in_out, MPI_Count *count, MPI_Datatype *type)
{
    CHECK(*type == MPI_LONG && *count == 1);
    *(long *) in_out *= *(long *) in;
}

static void check_reductions(MPI_Comm comm)
{
    int size, sum = 1;
    long product = 2;
    MPI_Op adding, multiplying;
    MPI_Request request;
    MPI_Comm_size(comm, &size);
    MPI_Op_create(add, 1, &adding);
    MPI_Iallreduce(MPI_IN_PLACE, &sum, 1, MPI_INT, adding, comm, &request);
    MPI_Op_free(&adding);
    MPI_Op_create_c(multiply, 1, &multiplying);
    MPI_Allreduce(MPI_IN_PLACE, &product, 1, MPI_LONG, multiplying, comm);
    MPI_Op_free(&multiplying);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    CHECK(sum == size && product == 1L << size && adding == MPI_OP_NULL);
}

static void on_error(MPI_Comm *comm, int *error, ...)
{
    CHECK(*comm == handled.comm && *error == MPI_ERR_TRUNCATE);
    handled.calls++;
}

static void check_error_handlers(MPI_Comm comm)
{
    MPI_Errhandler handler;
    handled = (struct state){comm, 0};
    MPI_Comm_create_errhandler(on_error, &handler);
    MPI_Comm_set_errhandler(comm, handler);
    MPI_Errhandler_free(&handler);
    MPI_Comm_call_errhandler(comm, MPI_ERR_TRUNCATE);
    MPI_Comm_set_errhandler(comm, MPI_ERRORS_ARE_FATAL);
    CHECK(handled.calls == 1);
}

static int on_delete(MPI_Datatype type, int keyval, void *value, void *calls)
{
    CHECK(keyval != MPI_KEYVAL_INVALID && type == *(MPI_Datatype *) value);
    ++*(int *) calls;
    return MPI_SUCCESS;
}

static void check_attributes(void)
{
    int keyval, calls = 0;
    MPI_Datatype original, copy, expected;
    MPI_Type_create_keyval(MPI_TYPE_DUP_FN, on_delete, &keyval, &calls);
    MPI_Type_contiguous(2, MPI_INT, &original);
    MPI_Type_set_attr(original, keyval, &expected);
    MPI_Type_free_keyval(&keyval);
    MPI_Type_dup(original, &copy);
    expected = copy;
    MPI_Type_free(&copy);
    expected = original;
    MPI_Type_free(&original);
    CHECK(calls == 2 && keyval == MPI_KEYVAL_INVALID);
}

static int on_query(void *calls, MPI_Status *status)
{
    ++*(int *) calls;
    status->MPI_SOURCE = MPI_PROC_NULL;
    status->MPI_TAG = 9;
    MPI_Status_set_cancelled(status, 0);
    return MPI_Status_set_elements(status, MPI_DOUBLE, 3);
}

static int on_free(void *calls)
{
    ++*(int *) calls;
    return MPI_SUCCESS;
}

static int on_cancel(void *calls, int is_complete)
{
    *(int *) calls += !is_complete;
    return MPI_SUCCESS;
}

static void check_generalized_requests(void)
{
    int calls = 0, count;
    MPI_Request request;
    MPI_Status status;
    MPI_Grequest_start(on_query, on_free, on_cancel, &calls, &request);
    MPI_Cancel(&request);
    MPI_Grequest_complete(request);
    MPI_Wait(&request, &status);
    MPI_Get_count(&status, MPI_DOUBLE, &count);
    CHECK(calls == 3 && count == 3 && status.MPI_SOURCE == MPI_PROC_NULL && status.MPI_TAG == 9);
}

static void check_all(MPI_Comm comm, int rounds)
{
    for (int round = 0; round < rounds; round++) {
        check_reductions(comm);
        check_error_handlers(comm);
        check_attributes();
        check_generalized_requests();
    }
}

static void *run_thread(void *comm)
{
    check_all(*(MPI_Comm *) comm, ROUNDS);
    return NULL;
}

int main(void)
{
    int provided;
    MPI_Init_thread(NULL, NULL, MPI_THREAD_MULTIPLE, &provided);
    CHECK(provided == MPI_THREAD_MULTIPLE);
    MPI_Comm comms[THREADS];
    pthread_t threads[THREADS];
    for (int i = 0; i < THREADS; i++) {
        MPI_Comm_dup(MPI_COMM_WORLD, &comms[i]);
        CHECK(pthread_create(&threads[i], NULL, run_thread, &comms[i]) == 0);
    }
    for (int i = 0; i < THREADS; i++) {
        pthread_join(threads[i], NULL);
        MPI_Comm_free(&comms[i]);
    }

    check_all(MPI_COMM_SELF, ROUNDS);
    size_t before = mallinfo2().uordblks;
    check_all(MPI_COMM_SELF, LEAK_ROUNDS);
    CHECK((size_t) mallinfo2().uordblks < before + 8 * LEAK_ROUNDS);
    return finish();
}
