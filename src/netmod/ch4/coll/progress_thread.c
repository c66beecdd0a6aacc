/* -progress thread: a thread that makes progress while the application computes. It never spins,
 * since it shares the application's core. */
#include "netmod/ch4/coll/hooks.h"

#include "util/clock.h"
#include "util/log.h"
#include "util/thread.h"

/* Whatever needs this thread wakes it, but for MPICH's own schedules. */
#define LONGEST_SLEEP (50 * VMI_MILLISECOND)

static pthread_t thread;
static bool should_stop;

static void *make_progress(void *unused VMI_UNUSED)
{
    vmi_ch4_lock();
    while (!should_stop)
        vmi_ch4_background_step(LONGEST_SLEEP);
    vmi_ch4_unlock();
    return NULL;
}

void vmi_ch4_progress_thread_start(void)
{
    if (!vmi_ch4.config.progress_thread)
        return;
    vmi_ch4_allow_threads();
    should_stop = false;
    int error = vmi_thread_start(&thread, make_progress, NULL);
    if (error)
        vmi_fatal("cannot start the thread for -progress thread: %s", strerror(error));
    pthread_setname_np(thread, "vmi progress");
}

void vmi_ch4_progress_thread_stop(void)
{
    if (!vmi_ch4.config.progress_thread)
        return;
    vmi_ch4_lock();
    should_stop = true;
    vmi_progress_wake(vmi_ch4.engine);
    vmi_ch4_unlock();
    pthread_join(thread, NULL);
}
