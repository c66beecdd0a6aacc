#include "netmod/process/own_process.h"

#include "netmod/process/file_limit.h"
#include "util/memory.h"
#include "util/words.h"

#include <linux/membarrier.h>
#include <malloc.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

/* For each variable that we have set: NAME=VALUE as it was, or NAME alone. */
static struct vmi_words replaced;

static void set_variable(const char *name, const char *value)
{
    const char *before = getenv(name);
    char *assignment = before ? vmi_text_format("%s=%s", name, before) : vmi_text_copy(name);
    vmi_words_add(&replaced, assignment);
    free(assignment);
    setenv(name, value, 1);
}

static void restore_variables(void)
{
    for (size_t i = replaced.count; i-- > 0;) {
        char *before = replaced.items[i];
        const char *name = strsep(&before, "=");
        if (before)
            setenv(name, before, 1);
        else
            unsetenv(name);
    }
    vmi_words_free(&replaced);
}

const struct vmi_process_hooks vmi_own_process_hooks = {vmi_file_limit_cover, vmi_file_limit_check,
                                                        set_variable, restore_variables};

/* For shared memory's doorbells. It takes tens of milliseconds once a process has a second
 * thread. */
__attribute__((constructor)) static void register_for_membarrier(void)
{
    syscall(SYS_membarrier, MEMBARRIER_CMD_REGISTER_GLOBAL_EXPEDITED, 0, 0);
}

/* Smaller blocks then stay in a heap that seldom shrinks, and so stay registered with an
 * adapter. */
static void set_mmap_threshold(size_t threshold)
{
    /* The most that glibc would come to keep by itself, were the threshold left to it. */
    enum { SPARE_HEAP = 64 * 1024 * 1024 };
    mallopt(M_MMAP_THRESHOLD, (int) threshold);
    mallopt(M_TRIM_THRESHOLD, SPARE_HEAP);
}

void vmi_own_process_prepare(const struct vmi_config *config, const struct vmi_roster *roster)
{
    if (config->mmapthreshold != VMI_GLIBC_MMAP_THRESHOLD)
        set_mmap_threshold(config->mmapthreshold);
    /* Under Yama this admits the launcher's other children to single copies, and nobody else. */
    if (!config->disable_single_copy && vmi_roster_has_peers_in(roster, VMI_LINK_HOST) &&
        getppid() > 1)
        prctl(PR_SET_PTRACER, (unsigned long) getppid(), 0, 0, 0);
}

void vmi_own_process_restore(void)
{
    vmi_file_limit_restore();
}
