#include "netmod/device/ucx/quiet.h"

#include "netmod/device/registration/cache.h"
#include "netmod/device/ucx/settings.h"
#include "util/base.h"

#include <pthread.h>
#include <stdatomic.h>
#include <string.h>
#include <ucs/debug/log_def.h>

static _Thread_local bool expects_failure;

/* UCX tries for ever to register its buffers, and tells only its log. */
static void note_lack_of_buffers(void)
{
    enum { FAILURES_TO_GIVE_UP = 8 };
    static atomic_uint failures;
    size_t limit = vmi_pinning_limit();
    if (limit != SIZE_MAX && ++failures == FAILURES_TO_GIVE_UP)
        vmi_fatal("UCX cannot register its buffers, " VMI_PINNING_ADVICE, limit / VMI_KIB);
}

static ucs_log_func_rc_t filter(VMI_UNUSED const char *file, VMI_UNUSED unsigned line,
                                const char *function, ucs_log_level_t level,
                                VMI_UNUSED const ucs_log_component_config_t *component,
                                VMI_UNUSED const char *format, VMI_UNUSED va_list arguments)
{
    if (level == UCS_LOG_LEVEL_ERROR && strcmp(function, "ucs_mpool_grow") == 0)
        note_lack_of_buffers();
    /* A flush fails when its peer has finished first. Any other failure also reaches a handler. */
    bool is_harmless =
        strcmp(function, "ucp_ep_flush_error") == 0 ||
        (expects_failure && level == UCS_LOG_LEVEL_ERROR) ||
        (strcmp(function, "uct_ib_fork_warn") == 0 && vmi_fork_copies_pinned_pages());
    return is_harmless ? UCS_LOG_FUNC_RC_STOP : UCS_LOG_FUNC_RC_CONTINUE;
}

static void add_filter(void)
{
    ucs_log_push_handler(filter);
}

void vmi_ucx_quiet_start(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, add_filter);
}

void vmi_ucx_expect_failure(bool expected)
{
    expects_failure = expected;
}
