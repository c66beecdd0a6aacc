/* A program that is a list of cases, for an even number of ranks. It runs those that its arguments
 * name, or else all. A first argument of "threads" asks for MPI_THREAD_MULTIPLE. */
#ifndef VMI_TEST_REQUESTS_CASES_H
#define VMI_TEST_REQUESTS_CASES_H

#include "netmod/check.h"

#include <stdbool.h>

#define LENGTH(array) ((int) (sizeof(array) / sizeof *(array)))
#define CASE(function)                                                                             \
    {                                                                                              \
#function, function                                                                        \
    }

struct test_case {
    const char *name;
    void (*run)(void);
};

/* More integers than leave without a receive. */
enum { LONG_MESSAGE = 1 << 19 };

/* The other half of the ranks is the other site, if there are two. */
static inline bool is_upper(void)
{
    return world_rank() >= world_size() / 2;
}

static inline int partner(void)
{
    return (world_rank() + world_size() / 2) % world_size();
}

static inline int class_of(int error)
{
    int error_class;
    MPI_Error_class(error, &error_class);
    return error_class;
}

static inline bool status_is(const MPI_Status *status, int source, int tag, int integers)
{
    int count, cancelled;
    MPI_Get_count(status, MPI_INT, &count);
    MPI_Test_cancelled(status, &cancelled);
    return status->MPI_SOURCE == source && status->MPI_TAG == tag && count == integers &&
           !cancelled;
}

static inline int *numbered(int count, int first)
{
    int *values = zeroed((size_t) count * sizeof *values);
    for (int i = 0; i < count; i++)
        values[i] = first + i;
    return values;
}

static inline bool is_numbered(const int *values, int count, int first)
{
    for (int i = 0; i < count; i++)
        if (values[i] != first + i)
            return false;
    return true;
}

/* Its errors return, while those of MPI_COMM_WORLD still end the job. */
static inline MPI_Comm lenient_world(void)
{
    MPI_Comm comm;
    MPI_Comm_dup(MPI_COMM_WORLD, &comm);
    MPI_Comm_set_errhandler(comm, MPI_ERRORS_RETURN);
    return comm;
}

/* For errors that belong to no object. */
static inline void set_default_handler(MPI_Errhandler handler)
{
    MPI_Comm_set_errhandler(MPI_COMM_WORLD, handler);
    MPI_Comm_set_errhandler(MPI_COMM_SELF, handler);
}

/* Joins the ranks below `border` with the rest. */
static inline MPI_Comm intercomm_at(int border)
{
    MPI_Comm side, inter;
    bool is_above = world_rank() >= border;
    MPI_Comm_split(MPI_COMM_WORLD, is_above, 0, &side);
    MPI_Intercomm_create(side, 0, MPI_COMM_WORLD, is_above ? 0 : border, 0, &inter);
    MPI_Comm_free(&side);
    return inter;
}

/* Every second integer. */
static inline MPI_Datatype strided_type(int count)
{
    MPI_Datatype type;
    MPI_Type_vector(count, 1, 2, MPI_INT, &type);
    MPI_Type_commit(&type);
    return type;
}

/* For use with MPI_BOTTOM. */
static inline MPI_Datatype absolute_type(const int *values, int count)
{
    MPI_Aint address;
    MPI_Datatype type;
    MPI_Get_address(values, &address);
    MPI_Type_create_hindexed_block(1, count, &address, MPI_INT, &type);
    MPI_Type_commit(&type);
    return type;
}

static inline int run_cases(int argc, char **argv, const struct test_case *cases, int count)
{
    int provided, ran = 0;
    bool has_threads = argc > 1 && strcmp(argv[1], "threads") == 0;
    char **names = argv + 1 + has_threads;
    MPI_Init_thread(NULL, NULL, has_threads ? MPI_THREAD_MULTIPLE : MPI_THREAD_SINGLE, &provided);
    CHECK(world_size() % 2 == 0);
    for (int i = 0; i < count; i++) {
        bool is_wanted = !*names;
        for (char **name = names; *name; name++)
            is_wanted |= strcmp(*name, cases[i].name) == 0;
        if (!is_wanted)
            continue;
        cases[i].run();
        MPI_Barrier(MPI_COMM_WORLD);
        ran++;
    }
    CHECK(ran > 0);
    return finish();
}

#endif
