/* Progress, waiting for it, and the thread that makes it automatic. */
#include "netmod/provider/state.h"

#include "util/thread.h"

#include <errno.h>
#include <sched.h>
#include <sys/eventfd.h>
#include <unistd.h>

#define SPIN_BEFORE_SLEEP (200 * VMI_MICROSECOND)
#define LONGEST_SLEEP (200 * VMI_MILLISECOND)
/* While the application polls, the thread stays out of its way. */
#define NAP VMI_MILLISECOND

static struct vmi_fi_endpoint *endpoint_at(struct vmi_list *node)
{
    return VMI_CONTAINER_OF(node, struct vmi_fi_endpoint, in_domain);
}

void vmi_fi_domain_adopt(struct vmi_fi_domain *domain)
{
    vmi_fi_lock(domain);
    domain->users++;
    vmi_fi_unlock(domain);
}

int vmi_fi_domain_disown(struct vmi_fi_domain *domain, const unsigned *users)
{
    vmi_fi_lock(domain);
    bool is_busy = *users > 0;
    domain->users -= !is_busy;
    vmi_fi_unlock(domain);
    return is_busy ? -FI_EBUSY : 0;
}

static unsigned poll_endpoints(struct vmi_fi_domain *domain)
{
    unsigned count = 0;
    vmi_list_for_each (node, &domain->endpoints)
        count += vmi_progress(endpoint_at(node)->engine);
    return count;
}

/* This is also where the core notices that it holds back messages that somebody waits for. */
static void idle(struct vmi_fi_domain *domain)
{
    vmi_list_for_each (node, &domain->endpoints)
        vmi_wait_in_passing(endpoint_at(node)->engine);
}

void vmi_fi_progress(struct vmi_fi_domain *domain)
{
    domain->was_polled = true;
    if (poll_endpoints(domain) == 0)
        idle(domain);
}

void vmi_fi_spread_news(struct vmi_fi_domain *domain)
{
    domain->has_news = false;
    if (domain->has_sleeper)
        eventfd_write(domain->wake_descriptor, 1);
    if (domain->followers > 0)
        pthread_cond_broadcast(&domain->news);
}

void vmi_fi_interrupt(struct vmi_fi_domain *domain)
{
    vmi_fi_lock(domain);
    eventfd_write(domain->wake_descriptor, 1);
    pthread_cond_broadcast(&domain->news);
    vmi_fi_unlock(domain);
}

static void await_news(struct vmi_fi_domain *domain, uint64_t most)
{
    if (domain->has_news)
        vmi_fi_spread_news(domain);
    const struct timespec deadline = vmi_clock_timespec(vmi_clock_now() + most);
    pthread_cond_timedwait(&domain->news, &domain->lock, &deadline);
}

/* An endpoint that closes meanwhile is news, and leaves the list. */
static void sleep_on_links(struct vmi_fi_domain *domain, uint64_t most)
{
    struct vmi_writer descriptors = {0};
    vmi_write_raw(&descriptors, &(struct pollfd){domain->wake_descriptor, POLLIN, 0},
                  sizeof(struct pollfd));
    vmi_list_for_each (node, &domain->endpoints) {
        struct vmi_links *links = vmi_engine_links(endpoint_at(node)->engine);
        size_t count;
        vmi_links_arm(links);
        endpoint_at(node)->is_armed = true;
        const struct pollfd *own = vmi_links_descriptors(links, &count);
        vmi_write_raw(&descriptors, own, count * sizeof *own);
    }
    if (poll_endpoints(domain) == 0) {
        const struct timespec limit = vmi_clock_timespec(most);
        vmi_fi_spread_news(domain);
        domain->has_sleeper = true;
        vmi_fi_unlock(domain);
        ppoll((struct pollfd *) descriptors.bytes, descriptors.size / sizeof(struct pollfd), &limit,
              NULL);
        eventfd_read(domain->wake_descriptor, &(eventfd_t){0});
        vmi_fi_lock(domain);
        domain->has_sleeper = false;
        domain->has_news = true; /* a follower may have to take our place */
    }
    vmi_list_for_each (node, &domain->endpoints) {
        struct vmi_fi_endpoint *endpoint = endpoint_at(node);
        if (!endpoint->is_armed)
            continue;
        endpoint->is_armed = false;
        vmi_links_forget_wakes(vmi_engine_links(endpoint->engine));
        vmi_links_disarm(vmi_engine_links(endpoint->engine));
    }
    vmi_writer_free(&descriptors);
}

/* One round of a wait. *busy_at is when something last happened. */
static void wait_a_moment(struct vmi_fi_domain *domain, uint64_t *busy_at, uint64_t deadline)
{
    uint64_t now = vmi_clock_now();
    if (poll_endpoints(domain) > 0) {
        *busy_at = now;
        vmi_fi_unlock(domain); /* it may have been for another thread */
        vmi_fi_lock(domain);
        return;
    }
    idle(domain);
    /* Some things ring no bell, such as the end of the core's patience. */
    uint64_t most = VMI_MIN(VMI_MAX((now - *busy_at) / 8, VMI_MILLISECOND), LONGEST_SLEEP);
    most = VMI_MIN(most, deadline - VMI_MIN(deadline, now));
    if (now - *busy_at < SPIN_BEFORE_SLEEP) {
        vmi_fi_unlock(domain);
        sched_yield();
        vmi_fi_lock(domain);
    } else if (domain->has_sleeper) {
        domain->followers++;
        await_news(domain, most);
        domain->followers--;
    } else {
        sleep_on_links(domain, most);
    }
}

bool vmi_fi_wait(struct vmi_fi_domain *domain, bool (*is_over)(void *subject), void *subject,
                 int64_t milliseconds)
{
    uint64_t busy_at = vmi_clock_now();
    uint64_t deadline =
        milliseconds < 0 ? VMI_NEVER : busy_at + (uint64_t) milliseconds * VMI_MILLISECOND;
    while (!is_over(subject)) {
        domain->was_polled = true;
        wait_a_moment(domain, &busy_at, deadline);
        if (deadline != VMI_NEVER && vmi_clock_now() >= deadline)
            return is_over(subject);
    }
    return true;
}

static void *run(void *argument)
{
    struct vmi_fi_domain *domain = argument;
    pthread_setname_np(pthread_self(), "vmi-progress");
    vmi_fi_lock(domain);
    for (uint64_t busy_at = vmi_clock_now(); !domain->must_stop;) {
        if (domain->was_polled) {
            domain->was_polled = false;
            await_news(domain, NAP);
            continue;
        }
        wait_a_moment(domain, &busy_at, VMI_NEVER);
        vmi_fi_unlock(domain);
        sched_yield();
        vmi_fi_lock(domain);
    }
    vmi_fi_unlock(domain);
    return NULL;
}

int vmi_fi_start_thread(struct vmi_fi_domain *domain)
{
    if (!domain->is_locked)
        domain->is_locked = true;
    vmi_fi_lock(domain);
    int failure = domain->has_thread ? 0 : vmi_thread_start(&domain->thread, run, domain);
    domain->has_thread = failure == 0;
    vmi_fi_unlock(domain);
    return -failure;
}

void vmi_fi_hand_over(struct vmi_fi_domain *domain)
{
    domain->was_polled = false;
    pthread_cond_broadcast(&domain->news);
}

void vmi_fi_progress_open(struct vmi_fi_domain *domain)
{
    pthread_condattr_t attributes;
    pthread_condattr_init(&attributes);
    pthread_condattr_setclock(&attributes, CLOCK_MONOTONIC);
    pthread_cond_init(&domain->news, &attributes);
    pthread_condattr_destroy(&attributes);
    pthread_mutex_init(&domain->lock, NULL);
}

void vmi_fi_progress_close(struct vmi_fi_domain *domain)
{
    if (domain->has_thread) {
        vmi_fi_lock(domain);
        domain->must_stop = true;
        vmi_fi_unlock(domain);
        vmi_fi_interrupt(domain);
        pthread_join(domain->thread, NULL);
    }
    pthread_cond_destroy(&domain->news);
    pthread_mutex_destroy(&domain->lock);
}

/* Nobody polls for a caller that sleeps on a descriptor, so that takes the thread. */
int vmi_fi_signal_open(struct vmi_fi_domain *domain, enum fi_wait_obj kind,
                       struct vmi_fi_signal *signal)
{
    *signal = (struct vmi_fi_signal){kind, -1, false};
    if (kind == FI_WAIT_NONE || kind == FI_WAIT_UNSPEC || kind == FI_WAIT_YIELD)
        return 0;
    if (kind != FI_WAIT_FD)
        return -FI_ENOSYS;
    int result = vmi_fi_start_thread(domain);
    if (result != 0)
        return result;
    signal->descriptor = eventfd(0, EFD_NONBLOCK | EFD_CLOEXEC);
    return signal->descriptor < 0 ? -errno : 0;
}

void vmi_fi_signal_close(struct vmi_fi_signal *signal)
{
    if (signal->descriptor >= 0)
        close(signal->descriptor);
}

void vmi_fi_signal_set(struct vmi_fi_signal *signal, bool is_raised)
{
    if (VMI_LIKELY(signal->descriptor < 0) || signal->is_raised == is_raised)
        return;
    signal->is_raised = is_raised;
    if (is_raised)
        eventfd_write(signal->descriptor, 1);
    else
        eventfd_read(signal->descriptor, &(eventfd_t){0});
}

int vmi_fi_signal_control(const struct vmi_fi_signal *signal, int command, void *argument)
{
    if (command == FI_GETWAITOBJ)
        *(enum fi_wait_obj *) argument = signal->kind;
    else if (command != FI_GETWAIT)
        return -FI_ENOSYS;
    else if (signal->descriptor < 0)
        return -FI_ENODATA;
    else
        *(int *) argument = signal->descriptor;
    return 0;
}
