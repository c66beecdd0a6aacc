#include "util/status.h"

#include <errno.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

void vmi_error_set(struct vmi_error *error, const char *format, ...)
{
    if (!error)
        return;
    struct vmi_error written;
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(written.text, sizeof written.text, format, arguments);
    va_end(arguments);
    *error = written;
}

struct vmi_cause vmi_cause_of(int error_number)
{
    struct vmi_cause cause;
    if (error_number == EMFILE)
        snprintf(cause.text, sizeof cause.text, "only %ld files may be open. Raise \"ulimit -n\"",
                 sysconf(_SC_OPEN_MAX));
    else
        snprintf(cause.text, sizeof cause.text, "%s", strerror(error_number));
    return cause;
}
