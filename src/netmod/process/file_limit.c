#include "netmod/process/file_limit.h"

#include "util/base.h"
#include "util/clock.h"
#include "util/log.h"
#include "util/status.h"

#include <errno.h>
#include <sys/eventfd.h>
#include <sys/resource.h>
#include <unistd.h>

/* Handshakes that have lost a race give their sockets back within this time. */
#define TIME_TO_RECOVER (3 * VMI_SECOND)

enum { UNNOTICED_SHARE = 8, LEAST_ADDITION = 64 };

static struct {
    _Atomic rlim_t covered; /* the connections for which there is room */
    _Atomic rlim_t added, raised_to;
    _Atomic uint64_t exhausted_since, exhausted_at;
} limit;

static bool raise_by(rlim_t files)
{
    struct rlimit current;
    if (getrlimit(RLIMIT_NOFILE, &current) != 0)
        return false;
    rlim_t step =
        VMI_MIN(VMI_MAX(files, (rlim_t) LEAST_ADDITION), current.rlim_max - current.rlim_cur);
    current.rlim_cur += step;
    if (step == 0 || setrlimit(RLIMIT_NOFILE, &current) != 0)
        return false;
    limit.added += step;
    limit.raised_to = current.rlim_cur;
    return true;
}

void vmi_file_limit_cover(unsigned connections)
{
    if (limit.covered == 0)
        limit.covered = (rlim_t) sysconf(_SC_OPEN_MAX) / UNNOTICED_SHARE;
    if (connections <= limit.covered)
        return;
    limit.covered = 2 * (rlim_t) connections;
    /* A call through the gateways takes several sockets while it tries their addresses. */
    if (limit.added < 2 * limit.covered)
        raise_by(2 * limit.covered - limit.added);
}

void vmi_file_limit_check(void)
{
    int spare = eventfd(0, EFD_CLOEXEC);
    if (spare >= 0)
        close(spare);
    if (spare >= 0 || errno != EMFILE || raise_by(LEAST_ADDITION))
        return;
    uint64_t now = vmi_clock_now();
    if (now - limit.exhausted_at > VMI_SECOND)
        limit.exhausted_since = now;
    limit.exhausted_at = now;
    if (now - limit.exhausted_since >= TIME_TO_RECOVER)
        vmi_fatal("cannot open a connection to another rank: %s", vmi_cause_of(EMFILE).text);
}

void vmi_file_limit_restore(void)
{
    struct rlimit current;
    if (limit.added == 0 || getrlimit(RLIMIT_NOFILE, &current) != 0 ||
        current.rlim_cur != limit.raised_to)
        return;
    current.rlim_cur -= limit.added;
    setrlimit(RLIMIT_NOFILE, &current);
    limit.added = limit.covered = 0;
}
