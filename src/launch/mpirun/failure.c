/* Ending the job for a reason. */
#include "launch/mpirun/launcher.h"

#include <stdarg.h>
#include <stdio.h>

enum { REASON_SIZE = 8192 };

static bool ranks_are_spared;

void fail(int exit_code, const char *format, ...)
{
    if (outcome_failure())
        return;
    char reason[REASON_SIZE];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(reason, sizeof reason, format, arguments);
    va_end(arguments);
    outcome_set(exit_code, reason);
    say("%s", reason);
    mpir_announce_abort(reason);
}

void fail_for_rank(const struct rank *rank, int exit_code, const char *cause)
{
    if (ranks_are_spared)
        outcome_set(exit_code, NULL);
    else
        fail(exit_code, "%s %s", rank_name(rank).text, cause);
}

void spare_ranks(void)
{
    ranks_are_spared = true;
}
