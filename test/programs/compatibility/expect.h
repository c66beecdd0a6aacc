/* For programs that test errors. */
#ifndef VMI_TEST_COMPATIBILITY_EXPECT_H
#define VMI_TEST_COMPATIBILITY_EXPECT_H

#include "netmod/check.h"

#include <stdbool.h>

static inline void return_errors(void)
{
    MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_RETURN);
    MPI_Comm_set_errhandler(MPI_COMM_SELF, MPI_ERRORS_RETURN);
}

static inline bool is_error(int error, int error_class, const char *words)
{
    char text[MPI_MAX_ERROR_STRING];
    int found_class, length;
    MPI_Error_class(error, &found_class);
    MPI_Error_string(error, text, &length);
    bool matches = found_class == error_class && strstr(text, words);
    if (!matches)
        fprintf(stderr, "class %d: %s\n", found_class, text);
    return matches;
}

#endif
