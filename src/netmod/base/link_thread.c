#include "netmod/base/link_thread.h"

#include "util/log.h"
#include "util/memory.h"
#include "util/status.h"
#include "util/thread.h"

#include <errno.h>
#include <poll.h>
#include <sched.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/timerfd.h>
#include <unistd.h>

/* The rank waits while the link thread works, so that takes its events in small helpings. */
enum { EVENTS_PER_TURN = 4 };

struct vmi_link_thread {
    struct vmi_guard *guard;
    pthread_t id;
    bool is_allowed, is_running, is_serving, must_stop;
    int poller, alarm; /* -1 until first needed */
    uint64_t alarm_at;
    struct vmi_timer *timers;
};

static void set_alarm(struct vmi_link_thread *thread, uint64_t deadline)
{
    vmi_clock_set_timer(thread->alarm, deadline);
    thread->alarm_at = deadline;
}

static void serve(struct vmi_link_thread *thread)
{
    thread->is_serving = true;
    /* One at a time, since an event may free what another names. */
    struct epoll_event event;
    for (unsigned count = 0;
         count < EVENTS_PER_TURN && epoll_wait(thread->poller, &event, 1, 0) == 1; count++) {
        struct vmi_watch *watch = event.data.ptr;
        watch->ready(watch);
    }
    uint64_t now = vmi_clock_now(), next = VMI_NEVER;
    for (struct vmi_timer *timer = thread->timers; timer; timer = timer->next)
        if (now >= timer->due) {
            timer->due = VMI_NEVER;
            timer->run(timer, now);
        }
    for (const struct vmi_timer *timer = thread->timers; timer; timer = timer->next)
        next = VMI_MIN(next, timer->due);
    thread->is_serving = false;
    set_alarm(thread, next);
}

/* The launcher binds a rank to a core. Its own processors are those that the job may use. */
static void leave_the_ranks_core(void)
{
    cpu_set_t own, launchers;
    if (sched_getaffinity(0, sizeof own, &own) != 0 ||
        sched_getaffinity(getppid(), sizeof launchers, &launchers) != 0)
        return;
    CPU_OR(&own, &own, &launchers);
    sched_setaffinity(0, sizeof own, &own);
}

static void *run(void *argument)
{
    struct vmi_link_thread *thread = argument;
    pthread_setname_np(pthread_self(), "vmi-link");
    leave_the_ranks_core();
    struct pollfd waits[] = {{.fd = thread->alarm, .events = POLLIN},
                             {.fd = thread->poller, .events = POLLIN}};
    for (bool must_stop = false; !must_stop;) {
        poll(waits, VMI_COUNT_OF(waits), -1);
        vmi_guard_seize(thread->guard);
        must_stop = thread->must_stop;
        if (!must_stop)
            serve(thread);
        vmi_guard_release(thread->guard);
    }
    return NULL;
}

static void prepare(struct vmi_link_thread *thread)
{
    if (thread->alarm < 0) {
        thread->poller = epoll_create1(EPOLL_CLOEXEC);
        thread->alarm = timerfd_create(CLOCK_MONOTONIC, TFD_NONBLOCK | TFD_CLOEXEC);
    }
    if (thread->poller < 0 || thread->alarm < 0)
        vmi_fatal("cannot set up the link thread: %s", vmi_cause_of(errno).text);
    if (thread->is_running || !thread->is_allowed)
        return;
    thread->is_running = true;
    int failure = vmi_thread_start(&thread->id, run, thread);
    if (failure)
        vmi_fatal("cannot start the link thread: %s", strerror(failure));
}

struct vmi_link_thread *vmi_link_thread_create(struct vmi_guard *guard)
{
    const struct vmi_link_thread thread = {guard, .poller = -1, .alarm = -1, .alarm_at = VMI_NEVER};
    return vmi_duplicate(&thread, sizeof thread);
}

void vmi_link_thread_allow(struct vmi_link_thread *thread)
{
    thread->is_allowed = true;
    if (thread->alarm >= 0)
        prepare(thread);
}

void vmi_link_thread_stop(struct vmi_link_thread *thread)
{
    vmi_guard_enter(thread->guard);
    thread->must_stop = true;
    thread->is_allowed = false;
    if (thread->is_running)
        set_alarm(thread, 0);
    vmi_guard_leave(thread->guard);
    if (thread->is_running)
        pthread_join(thread->id, NULL);
}

void vmi_link_thread_destroy(struct vmi_link_thread *thread)
{
    if (thread->alarm >= 0) {
        close(thread->alarm);
        close(thread->poller);
    }
    free(thread);
}

void vmi_link_thread_watch(struct vmi_link_thread *thread, int operation, int descriptor,
                           uint32_t events, struct vmi_watch *watch)
{
    prepare(thread);
    struct epoll_event event = {.events = events, .data.ptr = watch};
    if (epoll_ctl(thread->poller, operation, descriptor, &event) != 0)
        vmi_fatal("the link thread cannot watch a socket: %s", strerror(errno));
}

void vmi_timer_init(struct vmi_timer *timer, struct vmi_link_thread *thread,
                    void (*run_timer)(struct vmi_timer *timer, uint64_t now))
{
    *timer = (struct vmi_timer){run_timer, VMI_NEVER, thread, thread->timers};
    thread->timers = timer;
}

void vmi_timer_run_by(struct vmi_timer *timer, uint64_t deadline)
{
    struct vmi_link_thread *thread = timer->thread;
    if (deadline >= timer->due)
        return;
    timer->due = deadline;
    prepare(thread);
    if (!thread->is_serving && deadline < thread->alarm_at)
        set_alarm(thread, deadline);
}
