/* How the job has gone so far. Whoever changes anything that bears on its end says so here. */
#include "launch/mpirun/launcher.h"

#include "util/memory.h"

static struct event *change;
static const char *failure;
static int code;

static void on_change(VMI_UNUSED int descriptor, VMI_UNUSED short events, void *watcher)
{
    (*(void (**)(void)) watcher)();
}

void outcome_watch(void (*watcher)(void))
{
    static void (*kept)(void);
    kept = watcher;
    change = event_new(launcher->base, -1, 0, on_change, (void *) &kept);
}

void outcome_changed(void)
{
    event_active(change, EV_TIMEOUT, 0);
}

int outcome_code(void)
{
    return code;
}

const char *outcome_failure(void)
{
    return failure;
}

void outcome_set(int exit_code, const char *reason)
{
    if (code == 0)
        code = exit_code;
    if (reason && !failure)
        failure = vmi_text_copy(reason);
    outcome_changed();
}
