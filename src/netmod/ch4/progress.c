/* Progress and waiting, as MPICH's loops ask for them. */
#include "netmod/ch4/describe.h"
#include "netmod/ch4/p2p/routes.h"

_Static_assert(sizeof(struct vmi_wait) <= sizeof(MPIDI_VMI_wait_t), "a wait fits MPICH's state");

/* MPICH may hold its lock several deep. */
static int release_global_lock(void)
{
    int depth = MPIR_THREAD_GLOBAL_ALLFUNC_MUTEX.count;
    MPIR_THREAD_GLOBAL_ALLFUNC_MUTEX.count = 1;
    vmi_ch4_unlock();
    return depth;
}

static void acquire_global_lock(int depth)
{
    vmi_ch4_lock();
    MPIR_THREAD_GLOBAL_ALLFUNC_MUTEX.count = depth;
}

static const struct vmi_wait_lock global_lock = {release_global_lock, acquire_global_lock};

void vmi_ch4_allow_threads(void)
{
    if (MPIR_ThreadInfo.isThreaded)
        return;
    vmi_ch4_routes_forget();
    MPIR_ThreadInfo.isThreaded = 1;
}

/* MPI_Waitany tests as it scans, which may complete a request that it has passed. */
static bool a_test_had_news;

unsigned vmi_ch4_released_requests;

int vmi_ch4_progress(int *made_progress)
{
    if (vmi_progress(vmi_ch4.engine) > 0)
        *made_progress = a_test_had_news = true;
    else
        vmi_wait_in_passing(vmi_ch4.engine);
    vmi_ch4_answer_if_asked();
    return MPI_SUCCESS;
}

VMI_NOINLINE static int serve_others(struct vmi_wait *wait)
{
    vmi_ch4_answer_if_asked();
    unsigned before = vmi_ch4_released_requests;
    int finished_a_schedule = 0;
    int error = MPIR_Progress_hook_exec_all(&finished_a_schedule);
    if (finished_a_schedule || vmi_ch4_released_requests != before || a_test_had_news) {
        a_test_had_news = false;
        *wait = (struct vmi_wait){0};
        vmi_progress_wake(vmi_ch4.engine);
    } else {
        vmi_wait_idle(vmi_ch4.engine, wait, MPIR_ThreadInfo.isThreaded ? &global_lock : NULL);
    }
    MPID_THREAD_CS_YIELD(GLOBAL, MPIR_THREAD_GLOBAL_ALLFUNC_MUTEX);
    return error;
}

/* A stream of messages must not starve collectives, or the other threads. */
static inline bool is_others_turn(void)
{
    static unsigned busy_steps;
    return ++busy_steps % 16 == 0;
}

VMI_NOINLINE int vmi_ch4_wait_step(MPIDI_VMI_wait_t *storage)
{
    struct vmi_wait *wait = (struct vmi_wait *) storage;
    if (vmi_progress(vmi_ch4.engine) > 0) {
        *wait = (struct vmi_wait){0};
        if (VMI_LIKELY(!is_others_turn()))
            return MPI_SUCCESS;
    }
    return serve_others(wait);
}

int vmi_ch4_await_frames(MPIDI_VMI_wait_t *storage)
{
    struct vmi_wait *wait = (struct vmi_wait *) storage;
    if (!vmi_wait_spin(vmi_ch4.engine, wait))
        return vmi_ch4_wait_step(storage);
    if (VMI_LIKELY(!is_others_turn()))
        return MPI_SUCCESS;
    vmi_progress(vmi_ch4.engine);
    return serve_others(wait);
}

void vmi_ch4_background_step(uint64_t longest_sleep)
{
    unsigned before = vmi_ch4_released_requests;
    int finished_a_schedule = 0;
    unsigned happened = vmi_progress(vmi_ch4.engine);
    MPIR_Progress_hook_exec_all(&finished_a_schedule);
    if (happened || finished_a_schedule || vmi_ch4_released_requests != before) {
        vmi_progress_wake(vmi_ch4.engine);
        MPID_THREAD_CS_YIELD(GLOBAL, MPIR_THREAD_GLOBAL_ALLFUNC_MUTEX);
    } else {
        vmi_wait_asleep(vmi_ch4.engine, &global_lock, longest_sleep);
    }
}
