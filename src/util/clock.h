/* Monotonic time in nanoseconds. */
#ifndef VMI_UTIL_CLOCK_H
#define VMI_UTIL_CLOCK_H

#include <stdint.h>
#include <sys/timerfd.h>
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

/* For the timed waits of threads, which before glibc 2.31 know only the wall clock. */
static inline struct timespec vmi_clock_wall_time_after(uint64_t nanoseconds)
{
    struct timespec now;
    clock_gettime(CLOCK_REALTIME, &now);
    return vmi_clock_timespec((uint64_t) now.tv_sec * VMI_SECOND + (uint64_t) now.tv_nsec +
                              nanoseconds);
}

/* Sets a timerfd, and clears any expiry that it has had. */
static inline void vmi_clock_set_timer(int timer, uint64_t deadline)
{
    struct itimerspec when = {0};
    if (deadline != VMI_NEVER)
        when.it_value = vmi_clock_timespec(deadline > 0 ? deadline : 1);
    timerfd_settime(timer, TFD_TIMER_ABSTIME, &when, NULL);
}

#endif
