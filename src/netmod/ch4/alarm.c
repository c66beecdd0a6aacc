#include "netmod/ch4/alarm.h"

#include "util/log.h"
#include "util/thread.h"

/* A link most often breaks because its peer died, and the launcher, which knows why, ends the job
 * within this time. */
#define LAUNCHERS_HEAD_START (6 * VMI_SECOND)

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t changed = PTHREAD_COND_INITIALIZER;
static struct {
    bool is_set, expects_end, is_stopped;
    uint64_t deadline;
    struct vmi_error failure;
    pthread_t thread;
} state;

static void *end_job_when_due(void *unused VMI_UNUSED)
{
    pthread_mutex_lock(&mutex);
    for (uint64_t now; !state.is_stopped && (now = vmi_clock_now()) < state.deadline;) {
        struct timespec deadline =
            vmi_clock_wall_time_after(VMI_MIN(state.deadline - now, 60 * VMI_SECOND));
        pthread_cond_timedwait(&changed, &mutex, &deadline);
    }
    if (!state.is_stopped)
        vmi_fatal("%s", state.failure.text);
    pthread_mutex_unlock(&mutex);
    return NULL;
}

bool vmi_ch4_alarm(const struct vmi_peer *peer, vmi_status how, const struct vmi_error *why)
{
    if (peer->is_guest)
        return false;
    const struct vmi_roster *roster = &vmi_ch4.job->roster;
    bool is_certain = how == VMI_TIMEOUT || how == VMI_INVALID;
    pthread_mutex_lock(&mutex);
    if (is_certain || !state.is_set) {
        vmi_error_set(&state.failure, "no link from rank %u to %s: %s", roster->rank,
                      vmi_peer_name(roster, peer).text, why->text);
        /* A peer that left has passed the last barrier, and so shall we. If we do not, it is still
         * waiting for what we sent. */
        uint64_t grace = state.expects_end ? vmi_ch4.config.link_timeout * VMI_SECOND : 0;
        state.deadline = is_certain ? 0 : vmi_clock_now() + LAUNCHERS_HEAD_START + grace;
        if (!is_certain && !state.expects_end)
            vmi_log(VMI_LOG_ERROR, "%s", state.failure.text);
        if (!state.is_set && vmi_thread_start(&state.thread, end_job_when_due, NULL) != 0)
            vmi_fatal("%s", state.failure.text);
        state.is_set = true;
        pthread_cond_signal(&changed);
    }
    pthread_mutex_unlock(&mutex);
    return true;
}

void vmi_ch4_alarm_expect_end(void)
{
    pthread_mutex_lock(&mutex);
    state.expects_end = true;
    pthread_mutex_unlock(&mutex);
}

void vmi_ch4_alarm_stop(void)
{
    pthread_mutex_lock(&mutex);
    state.is_stopped = true;
    pthread_cond_signal(&changed);
    pthread_mutex_unlock(&mutex);
    if (state.is_set)
        pthread_join(state.thread, NULL);
    memset(&state, 0, sizeof state);
}
