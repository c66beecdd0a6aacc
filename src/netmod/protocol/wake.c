/* Ending the sleep of the threads in wait.c. */
#include "netmod/protocol/engine.h"

#include <limits.h>
#include <linux/futex.h>
#include <sys/syscall.h>
#include <unistd.h>

void vmi_wake_followers(struct vmi_engine *engine)
{
    atomic_fetch_add(&engine->wakeups, 1);
    syscall(SYS_futex, &engine->wakeups, FUTEX_WAKE_PRIVATE, INT_MAX, NULL, NULL, 0);
}

VMI_NOINLINE void vmi_progress_wake(struct vmi_engine *engine)
{
    if (engine->link_sleeper)
        vmi_links_wake(engine->links);
    else if (engine->sleepers > 0)
        vmi_wake_followers(engine);
}
