/* Monotonic time in nanoseconds. */
#ifndef VMI_UTIL_CLOCK_H
#define VMI_UTIL_CLOCK_H

#include <stdint.h>
#include <time.h>

#define VMI_MICROSECOND UINT64_C(1000)
#define VMI_MILLISECOND UINT64_C(1000000)
#define VMI_SECOND UINT64_C(1000000000)
#define VMI_NEVER UINT64_MAX

static inline uint64_t vmi_clock_now(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (uint64_t) now.tv_sec * VMI_SECOND + (uint64_t) now.tv_nsec;
}

static inline struct timespec vmi_clock_timespec(uint64_t nanoseconds)
{
    return (struct timespec){(time_t) (nanoseconds / VMI_SECOND),
                             (long) (nanoseconds % VMI_SECOND)};
}

#endif
