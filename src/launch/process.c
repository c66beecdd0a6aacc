#include "launch/process.h"

#include "util/base.h"
#include "util/descriptors.h"
#include "util/log.h"
#include "util/memory.h"
#include "util/status.h"

#include <errno.h>
#include <fcntl.h>
#include <libgen.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <unistd.h>

/* A shell's redirections, such as <(command), stay below this. */
enum { INHERITED_LIMIT = 64 };

static struct rlimit original_limit;
static bool inherited[INHERITED_LIMIT];

struct event_base *vmi_process_start(void)
{
    for (int descriptor = 0; descriptor < INHERITED_LIMIT; descriptor++) {
        inherited[descriptor] = fcntl(descriptor, F_GETFD) == 0;
        if (!inherited[descriptor] && descriptor <= STDERR_FILENO)
            /* cppcheck-suppress leakReturnValNotUsed ; it takes the lowest free descriptor */
            inherited[descriptor] = open("/dev/null", O_RDWR) == descriptor;
    }
    signal(SIGPIPE, SIG_IGN);
    signal(SIGXFSZ, SIG_IGN);
    sigset_t none;
    sigemptyset(&none);
    sigprocmask(SIG_SETMASK, &none, NULL);
    getrlimit(RLIMIT_NOFILE, &original_limit);
    setrlimit(RLIMIT_NOFILE, &(struct rlimit){original_limit.rlim_max, original_limit.rlim_max});
    struct event_base *base = event_base_new();
    if (!base)
        vmi_fatal("cannot make an event loop: %s", vmi_cause_of(errno).text);
    return base;
}

static void reset_child(pid_t parent, int death_signal)
{
    for (int signal_number = 1; signal_number < NSIG; signal_number++)
        signal(signal_number, SIG_DFL);
    prctl(PR_SET_PDEATHSIG, death_signal);
    if (getppid() != parent)
        _exit(1);
    /* PMIx leaves its sockets open on exec. */
    vmi_descriptors_close_on_exec_from(STDERR_FILENO + 1);
    for (int descriptor = STDERR_FILENO + 1; descriptor < INHERITED_LIMIT; descriptor++)
        if (inherited[descriptor])
            fcntl(descriptor, F_SETFD, 0);
    setrlimit(RLIMIT_NOFILE, &original_limit);
}

pid_t vmi_process_fork(int death_signal)
{
    /* Until the child has dropped our handlers, they would pass its signals to our loop. */
    sigset_t all, previous;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &previous);
    pid_t parent = getpid(), child = fork();
    if (child == 0)
        reset_child(parent, death_signal);
    pthread_sigmask(SIG_SETMASK, &previous, NULL);
    return child;
}

const char *vmi_process_folder(void)
{
    static const char *folder;
    if (!folder) {
        char *program = realpath("/proc/self/exe", NULL);
        folder = program ? dirname(program) : VMI_BINDIR;
    }
    return folder;
}

/* Where it is beside us, as in a moved tree or the build folder; else where it was installed. */
char *vmi_process_helper(const char *name)
{
    const char *const places[] = {"/../libexec/mpich-vmi", ""};
    for (size_t i = 0; i < VMI_COUNT_OF(places); i++) {
        char *path = vmi_text_format("%s%s/%s", vmi_process_folder(), places[i], name);
        if (access(path, X_OK) == 0)
            return path;
        free(path);
    }
    return vmi_text_format("%s/%s", VMI_LIBEXEC, name);
}

static struct event *watch(struct event_base *base, int source, short kind,
                           const struct timeval *period, event_callback_fn handler, void *context)
{
    struct event *event = event_new(base, source, (short) (kind | EV_PERSIST), handler, context);
    if (!event || event_add(event, period) != 0)
        vmi_fatal("cannot add to the event loop: %s", vmi_cause_of(errno).text);
    return event;
}

struct event *vmi_on_signal(struct event_base *base, int signal_number, event_callback_fn handler)
{
    return watch(base, signal_number, EV_SIGNAL, NULL, handler, NULL);
}

struct event *vmi_on_readable(struct event_base *base, int descriptor, event_callback_fn handler,
                              void *context)
{
    return watch(base, descriptor, EV_READ, NULL, handler, context);
}

void vmi_every(struct event_base *base, unsigned seconds, event_callback_fn handler)
{
    watch(base, -1, 0, &(struct timeval){.tv_sec = seconds}, handler, NULL);
}

static void call_handler(VMI_UNUSED int descriptor, VMI_UNUSED short events, void *context)
{
    void (*handler)(void) = *(void (**)(void)) context;
    free(context);
    handler();
}

void vmi_after(struct event_base *base, uint64_t milliseconds, void (*handler)(void))
{
    struct timeval delay = {(time_t) (milliseconds / 1000), (long) (milliseconds % 1000 * 1000)};
    event_base_once(base, -1, EV_TIMEOUT, call_handler, vmi_duplicate(&handler, sizeof handler),
                    &delay);
}
