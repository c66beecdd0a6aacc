#include "util/log.h"

#include <errno.h>
#include <stdarg.h>
#include <stdio.h>
#include <unistd.h>

enum { MESSAGE_LIMIT = 3968, NAME_LIMIT = 120 }; /* together within PIPE_BUF */

static char log_name[NAME_LIMIT] = "vmi";
static int log_verbosity;
static void (*fatal_handler)(const char *message);

void vmi_log_start(const char *name, int verbosity)
{
    snprintf(log_name, sizeof log_name, "%s", name);
    log_verbosity = verbosity;
}

bool vmi_log_enabled(enum vmi_log_level level)
{
    return (int) level <= log_verbosity;
}

static void print(const char *message)
{
    char line[NAME_LIMIT + MESSAGE_LIMIT + 4];
    int length = snprintf(line, sizeof line, "%s: %s\n", log_name, message);
    while (write(STDERR_FILENO, line, (size_t) length) < 0 && errno == EINTR)
        continue;
}

void vmi_log(enum vmi_log_level level, const char *format, ...)
{
    if (!vmi_log_enabled(level))
        return;
    int saved_errno = errno;
    char message[MESSAGE_LIMIT];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(message, sizeof message, format, arguments);
    va_end(arguments);
    print(message);
    errno = saved_errno;
}

void vmi_log_on_fatal(void (*handler)(const char *message))
{
    fatal_handler = handler;
}

void vmi_fatal(const char *format, ...)
{
    char message[MESSAGE_LIMIT];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(message, sizeof message, format, arguments);
    va_end(arguments);
    if (fatal_handler)
        fatal_handler(message);
    else
        print(message);
    _exit(1);
}
