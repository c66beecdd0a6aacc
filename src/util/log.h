/* Messages on standard error. Each is one write, so those of different processes never mix. */
#ifndef VMI_UTIL_LOG_H
#define VMI_UTIL_LOG_H

#include <stdbool.h>

/* The values count the v's of -v to -vvvv. */
enum vmi_log_level {
    VMI_LOG_ALWAYS,
    VMI_LOG_STARTUP,
    VMI_LOG_WARNING,
    VMI_LOG_ERROR,
    VMI_LOG_DEBUG,
};

/* name, such as "mpirun" or "rank 3", starts each message. */
void vmi_log_start(const char *name, int verbosity);
bool vmi_log_enabled(enum vmi_log_level level);
void vmi_log(enum vmi_log_level level, const char *format, ...)
    __attribute__((format(printf, 2, 3)));

/* Ends the process, from any thread: through the handler if there is one, which then reports the
 * message; else by printing it and exiting with 1. */
_Noreturn void vmi_fatal(const char *format, ...) __attribute__((format(printf, 1, 2), cold));
void vmi_log_on_fatal(void (*handler)(const char *message));

#endif
