/* The link thread does what must go on while the rank computes. It sleeps on a timer, which anyone
 * who holds the guard may bring forward without waking it. It never calls a handler. */
#include "netmod/link/state.h"

#include "util/log.h"
#include "util/thread.h"

#include <errno.h>
#include <sched.h>
#include <string.h>
#include <sys/timerfd.h>
#include <unistd.h>

#define FIRST_RETRY_DELAY VMI_MILLISECOND
#define LONGEST_RETRY_DELAY (8 * VMI_MILLISECOND)

static void set_timer(struct vmi_link_thread *thread, uint64_t deadline)
{
    vmi_clock_set_timer(thread->timer, deadline);
    thread->planned = deadline;
}

/* Returns whether any has more to do. Sets *finished if one is done. */
static bool advance_devices(struct vmi_links *links, bool *finished)
{
    bool unfinished = false;
    for (enum vmi_device_kind kind = 0; kind < VMI_DEVICE_KINDS; kind++) {
        struct vmi_open_device *open = &links->devices[kind];
        if (!open->must_advance)
            continue;
        open->must_advance = open->device->ops->advance(open->device);
        *finished |= !open->must_advance;
        unfinished |= open->must_advance;
    }
    return unfinished;
}

/* Returns when to try again. */
static uint64_t flush(struct vmi_links *links, uint64_t now)
{
    struct vmi_link_thread *thread = &links->thread;
    bool moved = vmi_links_flush_backlogs(links) > 0;
    bool advancing = advance_devices(links, &moved);
    if (moved && links->armed_kinds)
        vmi_links_wake(links);
    if (!advancing && vmi_list_is_empty(&links->backlogged))
        return VMI_NEVER;
    thread->retry_delay = moved || advancing
                              ? FIRST_RETRY_DELAY
                              : VMI_MIN(2 * thread->retry_delay, LONGEST_RETRY_DELAY);
    return now + thread->retry_delay;
}

static void serve(struct vmi_links *links)
{
    uint64_t now = vmi_clock_now();
    if (now >= links->give_up_at)
        vmi_fatal("%s", links->failure.text);
    struct vmi_link_thread *thread = &links->thread;
    /* Requests made meanwhile only move planned, and the timer is set once. */
    thread->planned = links->give_up_at;
    thread->serving = true;
    if (links->tcp)
        vmi_links_serve_by(links, vmi_tcp_serve(links->tcp));
    vmi_links_serve_by(links, flush(links, now));
    thread->serving = false;
    set_timer(thread, thread->planned);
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
    struct vmi_links *links = argument;
    pthread_setname_np(pthread_self(), "vmi-link");
    leave_the_ranks_core();
    struct pollfd waits[] = {{.fd = links->thread.timer, .events = POLLIN},
                             {.fd = -1, .events = POLLIN}};
    for (bool must_stop = false; !must_stop;) {
        vmi_guard_seize(&links->guard);
        must_stop = links->thread.must_stop;
        if (!must_stop)
            serve(links);
        if (links->tcp)
            waits[1].fd = vmi_tcp_service_descriptor(links->tcp);
        vmi_guard_release(&links->guard);
        if (!must_stop)
            poll(waits, VMI_COUNT_OF(waits), -1);
    }
    return NULL;
}

static void start(struct vmi_links *links)
{
    struct vmi_link_thread *thread = &links->thread;
    thread->timer = timerfd_create(CLOCK_MONOTONIC, TFD_NONBLOCK | TFD_CLOEXEC);
    if (thread->timer < 0 && links->give_up_at != VMI_NEVER)
        vmi_fatal("%s", links->failure.text);
    if (thread->timer < 0)
        vmi_fatal("cannot make a timer for the link thread: %s", vmi_cause_of(errno).text);
    int failure = vmi_thread_start(&thread->id, run, links);
    if (failure)
        vmi_fatal("cannot start the link thread: %s", strerror(failure));
    thread->running = true;
}

void vmi_links_serve_by(struct vmi_links *links, uint64_t deadline)
{
    if (!links->thread.running)
        start(links);
    if (deadline >= links->thread.planned)
        return;
    if (links->thread.serving)
        links->thread.planned = deadline;
    else
        set_timer(&links->thread, deadline);
}

void vmi_links_flush_soon(struct vmi_links *links)
{
    links->thread.retry_delay = FIRST_RETRY_DELAY;
    vmi_links_serve_by(links, vmi_clock_now() + FIRST_RETRY_DELAY);
}

void vmi_links_stop_thread(struct vmi_links *links)
{
    struct vmi_link_thread *thread = &links->thread;
    if (!thread->running)
        return;
    vmi_guard_enter(&links->guard);
    thread->must_stop = true;
    set_timer(thread, 0);
    vmi_guard_leave(&links->guard);
    pthread_join(thread->id, NULL);
}
