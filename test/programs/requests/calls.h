/* Every way to complete a list of requests, behind one function. */
#ifndef VMI_TEST_REQUESTS_CALLS_H
#define VMI_TEST_REQUESTS_CALLS_H

#include "requests/cases.h"

enum call { WAIT, TEST, WAITANY, TESTANY, WAITSOME, TESTSOME, WAITALL, TESTALL, CALLS };

/* More than MPICH takes in one batch. */
enum { LIST = 150 };

struct list {
    MPI_Request requests[LIST];
    MPI_Status statuses[LIST];
    int errors[LIST];
    int reports[LIST]; /* how often an "any" or "some" call named the request */
    bool ignores_statuses;
    int failed_calls;
};

static inline void clear_list(struct list *list, bool ignores_statuses)
{
    *list = (struct list){.ignores_statuses = ignores_statuses};
    memset(list->statuses, 0x55, sizeof list->statuses);
    for (int i = 0; i < LIST; i++)
        list->requests[i] = MPI_REQUEST_NULL;
}

static inline void complete_singly(enum call call, struct list *list)
{
    for (int i = 0; i < LIST; i++) {
        MPI_Status *status = list->ignores_statuses ? MPI_STATUS_IGNORE : &list->statuses[i];
        for (int done = call == WAIT, first = 1; first || !done; first = 0)
            list->errors[i] = call == WAIT ? MPI_Wait(&list->requests[i], status)
                                           : MPI_Test(&list->requests[i], &done, status);
        list->failed_calls += list->errors[i] != MPI_SUCCESS;
    }
}

static inline void complete_by_any(enum call call, struct list *list)
{
    for (;;) {
        MPI_Status storage = {0}, *status = list->ignores_statuses ? MPI_STATUS_IGNORE : &storage;
        int index, done = 1;
        int error = call == WAITANY ? MPI_Waitany(LIST, list->requests, &index, status)
                                    : MPI_Testany(LIST, list->requests, &index, &done, status);
        list->failed_calls += error != MPI_SUCCESS;
        if (done && index == MPI_UNDEFINED)
            return;
        if (done) {
            list->statuses[index] = storage;
            list->errors[index] = error;
            list->reports[index]++;
        }
    }
}

static inline void complete_by_some(enum call call, struct list *list)
{
    for (int count = 0; count != MPI_UNDEFINED;) {
        MPI_Status storage[LIST] = {0};
        MPI_Status *statuses = list->ignores_statuses ? MPI_STATUSES_IGNORE : storage;
        int indices[LIST];
        int error = (call == WAITSOME ? MPI_Waitsome : MPI_Testsome)(LIST, list->requests, &count,
                                                                     indices, statuses);
        CHECK(error == MPI_SUCCESS || class_of(error) == MPI_ERR_IN_STATUS);
        list->failed_calls += error != MPI_SUCCESS;
        for (int i = 0; i < count; i++) {
            list->statuses[indices[i]] = storage[i];
            list->errors[indices[i]] = error ? storage[i].MPI_ERROR : MPI_SUCCESS;
            list->reports[indices[i]]++;
        }
    }
}

static inline void complete_together(enum call call, struct list *list)
{
    MPI_Status *statuses = list->ignores_statuses ? MPI_STATUSES_IGNORE : list->statuses;
    int error = MPI_SUCCESS;
    if (call == WAITALL)
        error = MPI_Waitall(LIST, list->requests, statuses);
    else
        for (int done = 0; !done;)
            error = MPI_Testall(LIST, list->requests, &done, statuses);
    CHECK(error == MPI_SUCCESS || class_of(error) == MPI_ERR_IN_STATUS);
    list->failed_calls += error != MPI_SUCCESS;
    for (int i = 0; i < LIST && error && !list->ignores_statuses; i++)
        list->errors[i] = list->statuses[i].MPI_ERROR;
}

static inline void complete(enum call call, struct list *list)
{
    memset(list->reports, 0, sizeof list->reports);
    memset(list->errors, 0, sizeof list->errors);
    list->failed_calls = 0;
    if (call <= TEST)
        complete_singly(call, list);
    else if (call <= TESTANY)
        complete_by_any(call, list);
    else if (call <= TESTSOME)
        complete_by_some(call, list);
    else
        complete_together(call, list);
}

static inline bool reports_indices(enum call call)
{
    return call >= WAITANY && call <= TESTSOME;
}

/* Waits with each form of MPI_Request_get_status, and so leaves the requests as they are. */
static inline void watch(struct list *list)
{
    int count, index, indices[LIST];
    for (int i = 0; i < LIST; i++)
        for (int done = 0; !done;)
            MPI_Request_get_status(list->requests[i], &done, MPI_STATUS_IGNORE);
    MPI_Request_get_status_any(LIST, list->requests, &index, &count, MPI_STATUS_IGNORE);
    CHECK(count && index != MPI_UNDEFINED);
    MPI_Request_get_status_some(LIST, list->requests, &count, indices, MPI_STATUSES_IGNORE);
    CHECK(count > 0);
    MPI_Request_get_status_all(LIST, list->requests, &count, MPI_STATUSES_IGNORE);
    CHECK(count);
}

#endif
