#include "util/status.h"

#include <stdarg.h>
#include <stdio.h>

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
