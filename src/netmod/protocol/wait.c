/* What a waiting rank does with its core. Containers and test hosts share cores that each believes
 * its own, so contention is judged by how long sched_yield takes.
 *
 *   a yield returns    so the core is          and a wait
 *   at once            ours                    spins, with a yield now and then; sleeps after 1 ms
 *   soon               shared with waiters     yields after every poll; sleeps after 1 ms
 *   a time slice late  shared with computing   sleeps after 10 us, since a wake-up preempts
 */
#include "netmod/protocol/engine.h"

#include "util/clock.h"

#include <linux/futex.h>
#include <sched.h>
#include <sys/syscall.h>
#include <unistd.h>

enum { POLLS_PER_LOOK = 32, QUICK_YIELDS_TO_SPIN_AGAIN = 8 };
enum { PASSING_POLLS_PER_YIELD = 512, PASSING_POLLS_PER_SHARED_YIELD = 16 };

#define SPIN_BEFORE_YIELD (10 * VMI_MICROSECOND)
#define SPIN_BEFORE_SLEEP VMI_MILLISECOND
#define YIELD_RAN_ANOTHER (2 * VMI_MICROSECOND)
#define YIELD_LOST_A_SLICE (700 * VMI_MICROSECOND)
#define HOGGED_FOR (20 * VMI_MILLISECOND)
/* Tests that follow each other this closely leave no time for work in between. */
#define TIGHT_POLL (2 * VMI_MICROSECOND)
#define LONGEST_SLEEP (200 * VMI_MILLISECOND)

static int release(const struct vmi_wait_lock *lock)
{
    return lock ? lock->release() : 0;
}

static void acquire(const struct vmi_wait_lock *lock, int released)
{
    if (lock)
        lock->acquire(released);
}

/* Adds the time since the last look, by any thread, to the time spent waiting. */
static void account(struct vmi_engine *engine, const struct vmi_wait *wait, uint64_t now)
{
    uint64_t from = VMI_MAX(engine->contention.last_look, wait->idle_since);
    if (now > from)
        vmi_blame_charge(engine, wait->idle_since, now - from);
    engine->contention.last_look = VMI_MAX(now, from);
}

/* Returns the time afterwards. */
static uint64_t yield(struct vmi_engine *engine, const struct vmi_wait_lock *lock, uint64_t start)
{
    int released = release(lock);
    sched_yield();
    uint64_t now = vmi_clock_now();
    acquire(lock, released);

    struct vmi_contention *contention = &engine->contention;
    if (now - start > YIELD_LOST_A_SLICE) {
        contention->hogged_until = now + HOGGED_FOR;
        contention->quick_yields_needed = 0;
    } else if (now - start > YIELD_RAN_ANOTHER) {
        contention->quick_yields_needed = QUICK_YIELDS_TO_SPIN_AGAIN;
    } else if (contention->quick_yields_needed > 0) {
        contention->quick_yields_needed--;
    }
    return now;
}

/* One thread sleeps on the links, and wakes the others when it wakes. */
static void follow(struct vmi_engine *engine, const struct vmi_wait_lock *lock, uint64_t most)
{
    struct timespec timeout = vmi_clock_timespec(most);
    unsigned seen = atomic_load(&engine->wakeups);
    engine->sleepers++;
    int released = release(lock);
    syscall(SYS_futex, &engine->wakeups, FUTEX_WAIT_PRIVATE, seen, &timeout, NULL, 0);
    acquire(lock, released);
    engine->sleepers--;
}

/* False if there was work to do instead. */
static bool sleep_on_links(struct vmi_engine *engine, const struct vmi_wait_lock *lock,
                           uint64_t most)
{
    vmi_links_arm(engine->links);
    bool is_idle = vmi_progress(engine) == 0;
    if (is_idle) {
        engine->counters.sleeps++;
        engine->link_sleeper = true;
        engine->sleepers++;
        int released = release(lock);
        vmi_links_sleep(engine->links, most);
        acquire(lock, released);
        engine->link_sleeper = false;
        if (--engine->sleepers > 0)
            vmi_wake_followers(engine);
    }
    vmi_links_disarm(engine->links);
    return is_idle;
}

VMI_NOINLINE static void look_around(struct vmi_engine *engine, struct vmi_wait *wait,
                                     const struct vmi_wait_lock *lock)
{
    uint64_t now = vmi_clock_now();
    if (wait->idle_since == 0)
        wait->idle_since = now;
    account(engine, wait, now);
    uint64_t idle = now - wait->idle_since;
    if (VMI_UNLIKELY(engine->budget.held_back > 0) && vmi_fetch_if_stalled(engine, now, idle)) {
        *wait = (struct vmi_wait){0};
        return;
    }
    bool is_hogged = now < engine->contention.hogged_until;

    /* Some polls first, since a caller's own state may need a few rounds to settle. */
    if (wait->polls >= POLLS_PER_LOOK &&
        idle >= (is_hogged ? SPIN_BEFORE_YIELD : SPIN_BEFORE_SLEEP)) {
        /* Not everything that ends a wait rings a bell: another thread may complete a generalised
         * request. So a sleep is a fraction of the wait so far. */
        uint64_t most = VMI_MIN(VMI_MAX(idle / 8, VMI_MILLISECOND), LONGEST_SLEEP);
        bool has_slept = true;
        vmi_meter_set_asleep(&engine->meter, now);
        if (engine->link_sleeper)
            follow(engine, lock, most);
        else
            has_slept = sleep_on_links(engine, lock, most);
        vmi_meter_set_asleep(&engine->meter, 0);
        if (has_slept)
            account(engine, wait, vmi_clock_now());
        else
            *wait = (struct vmi_wait){0};
    } else if (!is_hogged &&
               (idle >= SPIN_BEFORE_YIELD || engine->contention.quick_yields_needed > 0)) {
        account(engine, wait, yield(engine, lock, now));
    }
}

bool vmi_wait_spin(struct vmi_engine *engine, struct vmi_wait *wait)
{
    if (VMI_UNLIKELY(engine->contention.quick_yields_needed > 0))
        return false;
    /* The last poll before a look is left to the caller's full round. */
    for (; (wait->polls + 1) % POLLS_PER_LOOK != 0; wait->polls++)
        if (vmi_progress_links(engine) > 0) {
            *wait = (struct vmi_wait){0};
            return true;
        }
    return false;
}

void vmi_wait_idle(struct vmi_engine *engine, struct vmi_wait *wait,
                   const struct vmi_wait_lock *lock)
{
    if (VMI_UNLIKELY(++wait->polls % POLLS_PER_LOOK == 0 ||
                     engine->contention.quick_yields_needed > 0))
        look_around(engine, wait, lock);
}

VMI_NOINLINE static void look_in_passing(struct vmi_engine *engine)
{
    struct vmi_contention *contention = &engine->contention;
    uint64_t now = vmi_clock_now(), last = contention->last_passing_look;
    bool is_tight = now - last < contention->passing_polls * TIGHT_POLL;
    contention->passing_polls = 0;
    if (VMI_UNLIKELY(engine->budget.held_back > 0))
        vmi_fetch_if_stalled(engine, now, 0);
    if (now >= contention->hogged_until)
        now = yield(engine, NULL, now);
    contention->last_passing_look = now;
    /* Nothing says where one such wait ends, so each stretch is charged as one of its own. */
    if (is_tight)
        account(engine, &(struct vmi_wait){.idle_since = last}, now);
}

void vmi_wait_in_passing(struct vmi_engine *engine)
{
    struct vmi_contention *contention = &engine->contention;
    if (++contention->passing_polls >= (contention->quick_yields_needed > 0
                                            ? PASSING_POLLS_PER_SHARED_YIELD
                                            : PASSING_POLLS_PER_YIELD))
        look_in_passing(engine);
}

void vmi_wait_asleep(struct vmi_engine *engine, const struct vmi_wait_lock *lock, uint64_t most)
{
    if (engine->link_sleeper)
        follow(engine, lock, most);
    else
        sleep_on_links(engine, lock, most);
}
