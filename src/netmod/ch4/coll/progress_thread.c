/* A thread that makes progress while the application computes. It never spins, since it shares the
 * application's core. */
#include "netmod/ch4/coll/progress_thread.h"

#include "util/clock.h"
#include "util/log.h"
#include "util/thread.h"

#include <semaphore.h>

/* Whatever needs this thread wakes it, but for MPICH's own schedules. */
#define LONGEST_SLEEP (50 * VMI_MILLISECOND)
#define NAP (100 * VMI_MILLISECOND)

static pthread_t thread;
static enum { FORBIDDEN, ALLOWED, RUNNING } state;
static unsigned holds;
static bool is_napping;
static sem_t end_of_nap;

/* Arrivals do not end it, so they cost the application's thread nothing. */
static void nap(void)
{
    const struct timespec deadline = vmi_clock_wall_time_after(NAP);
    is_napping = true;
    vmi_ch4_unlock();
    sem_timedwait(&end_of_nap, &deadline);
    vmi_ch4_lock();
    is_napping = false;
}

static void end_nap(void)
{
    if (is_napping)
        sem_post(&end_of_nap);
    is_napping = false;
}

static void *make_progress(void *unused VMI_UNUSED)
{
    vmi_ch4_lock();
    while (state == RUNNING) {
        if (holds == 0)
            nap();
        vmi_ch4_background_step(holds > 0 ? LONGEST_SLEEP : 0);
    }
    vmi_ch4_unlock();
    return NULL;
}

void vmi_ch4_progress_thread_require(void)
{
    if (state != ALLOWED)
        return;
    vmi_ch4_allow_threads();
    state = RUNNING;
    sem_init(&end_of_nap, 0, 0);
    int error = vmi_thread_start(&thread, make_progress, NULL);
    if (error)
        vmi_fatal("cannot start the progress thread: %s", strerror(error));
    pthread_setname_np(thread, "vmi progress");
}

bool vmi_ch4_progress_thread_runs(void)
{
    return state == RUNNING;
}

void vmi_ch4_progress_thread_hold(void)
{
    holds++;
    end_nap();
}

void vmi_ch4_progress_thread_release(void)
{
    holds--;
}

void vmi_ch4_progress_thread_start(void)
{
    state = ALLOWED;
    holds = vmi_ch4.config.progress_thread;
    if (holds > 0)
        vmi_ch4_progress_thread_require();
}

void vmi_ch4_progress_thread_stop(void)
{
    if (state != RUNNING) {
        state = FORBIDDEN;
        return;
    }
    vmi_ch4_lock();
    state = FORBIDDEN;
    end_nap();
    vmi_progress_wake(vmi_ch4.engine);
    vmi_ch4_unlock();
    pthread_join(thread, NULL);
    sem_destroy(&end_of_nap);
}
