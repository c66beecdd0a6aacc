#include "util/thread.h"

#include "util/clock.h"

#include <signal.h>
#include <string.h>

int vmi_thread_start(pthread_t *thread, void *(*run)(void *), void *argument)
{
    sigset_t all, before;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    int failure = pthread_create(thread, NULL, run, argument);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    return failure;
}

vmi_status vmi_thread_run_within(unsigned seconds, void *(*run)(void *), void *argument,
                                 struct vmi_error *error)
{
    pthread_t thread;
    int failure = vmi_thread_start(&thread, run, argument);
    if (failure)
        return vmi_fail(error, VMI_FAILED, "%s", strerror(failure));
    struct timespec deadline = vmi_clock_wall_time_after(seconds * VMI_SECOND);
    if (pthread_timedjoin_np(thread, NULL, &deadline) != 0)
        return vmi_fail(error, VMI_TIMEOUT, "there was no answer in %u s", seconds);
    return VMI_OK;
}
