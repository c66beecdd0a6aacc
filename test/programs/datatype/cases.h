/* A program of cases, of which its argument names one. */
#ifndef VMI_TEST_DATATYPE_CASES_H
#define VMI_TEST_DATATYPE_CASES_H

#include "netmod/check.h"

struct test_case {
    const char *name;
    void (*run)(void);
};

#define TEST_CASE(function) ((struct test_case){#function, function})

/* A case with no name ends the list. */
static inline int run_case(int argc, char **argv, const struct test_case *cases)
{
    MPI_Init(&argc, &argv);
    CHECK(argc == 2);
    while (cases->name && strcmp(cases->name, argv[1]) != 0)
        cases++;
    CHECK(cases->name);
    cases->run();
    return finish();
}

static inline MPI_Datatype committed(MPI_Datatype type)
{
    MPI_Type_commit(&type);
    return type;
}

static inline int class_of(int error)
{
    MPI_Error_class(error, &error);
    return error;
}

#endif
