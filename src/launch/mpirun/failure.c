/* Ending the job for a reason. */
#include "launch/mpirun/launcher.h"

#include <stdarg.h>
#include <stdio.h>

enum { REASON_SIZE = 8192 };

static bool ranks_are_spared;

/* Under -grid, it is the front that tells the user. */
static void announce(int exit_code, const char *reason, bool is_at_large)
{
    if (outcome_failure())
        return;
    outcome_set(exit_code, reason);
    if (!console_is_open())
        say("%s", reason);
    struct vmi_writer body = {0};
    vmi_write_u32(&body, (uint32_t) exit_code);
    vmi_write_u8(&body, is_at_large);
    vmi_write_text(&body, reason);
    console_send(VMI_CONSOLE_FAILED, &body);
    mpir_announce_abort(reason);
}

void fail_at_large(int exit_code, const char *reason)
{
    announce(exit_code, reason, true);
}

void fail(int exit_code, const char *format, ...)
{
    char reason[REASON_SIZE];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(reason, sizeof reason, format, arguments);
    va_end(arguments);
    announce(exit_code, reason, false);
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
