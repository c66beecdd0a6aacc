/* What the C programs of this folder share. With no argument, a program runs all of its cases. */
#ifndef VMI_TEST_BINDINGS_CASES_H
#define VMI_TEST_BINDINGS_CASES_H

#include "netmod/check.h"

#define RUN(function) ((argc < 2 || strcmp(argv[1], #function) == 0) ? function() : (void) 0)

static inline int class_of(int code)
{
    int error_class;
    MPI_Error_class(code, &error_class);
    return error_class;
}

static inline void return_errors(void)
{
    MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_RETURN);
    MPI_Comm_set_errhandler(MPI_COMM_SELF, MPI_ERRORS_RETURN);
}

#endif
