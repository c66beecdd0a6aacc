/* Any collective in any of its forms. */
#ifndef VMI_TEST_COLL_FORMS_H
#define VMI_TEST_COLL_FORMS_H

#include "netmod/check.h"

#include <stdbool.h>

enum form { BLOCKING, NONBLOCKING, PERSISTENT, FORMS };

/* The suffix is _c or nothing. The arguments end with the communicator. */
#define IN_FORM(form, request, suffix, name, nonblocking_name, ...)                                \
    ((form) == BLOCKING      ? MPI_##name##suffix(__VA_ARGS__)                                     \
     : (form) == NONBLOCKING ? MPI_##nonblocking_name##suffix(__VA_ARGS__, request)                \
                             : MPI_##name##_init##suffix(__VA_ARGS__, MPI_INFO_NULL, request))

/* Runs what IN_FORM has begun, once. Returns the first error. */
static inline int conclude(enum form form, int error, MPI_Request *request)
{
    if (error || form == BLOCKING)
        return error;
    if (form == PERSISTENT)
        error = MPI_Start(request);
    if (!error)
        /* NOLINTNEXTLINE(clang-analyzer-optin.mpi.MPI-Checker): the caller has made the request */
        error = MPI_Wait(request, MPI_STATUS_IGNORE);
    if (form == PERSISTENT)
        MPI_Request_free(request);
    return error;
}

#define RUN(form, suffix, name, nonblocking_name, ...)                                             \
    conclude(form, IN_FORM(form, &run_request, suffix, name, nonblocking_name, __VA_ARGS__),       \
             &run_request)
static MPI_Request run_request __attribute__((unused));

static inline int error_class(int error)
{
    int class_of_error;
    MPI_Error_class(error, &class_of_error);
    return class_of_error;
}

/* Joins the world's ranks below first_high to the others. Both groups must have some. */
static inline MPI_Comm join_groups(int first_high)
{
    bool is_high = world_rank() >= first_high;
    MPI_Comm group, both;
    MPI_Comm_split(MPI_COMM_WORLD, is_high, 0, &group);
    MPI_Intercomm_create(group, 0, MPI_COMM_WORLD, is_high ? 0 : first_high, 0, &both);
    MPI_Comm_free(&group);
    return both;
}

#endif
