/* Tells when addresses stop naming the pages that they named: after munmap, a mapping laid over
 * them, mremap, madvise or a heap trim. The news comes from the kernel, through userfaultfd, so it
 * does not matter how the call was made, and no library function is replaced. */
#ifndef VMI_NETMOD_DEVICE_WATCH_H
#define VMI_NETMOD_DEVICE_WATCH_H

#include "util/status.h"

#include <stdbool.h>
#include <stdint.h>

struct vmi_page_range {
    uintptr_t start, end;
};

static inline bool vmi_page_range_contains(struct vmi_page_range outer, struct vmi_page_range inner)
{
    return outer.start <= inner.start && inner.end <= outer.end;
}

static inline bool vmi_page_range_overlaps(struct vmi_page_range one, struct vmi_page_range other)
{
    return one.start < other.end && other.start < one.end;
}

enum { VMI_WATCH_KNOWN_MAPPINGS = 32 };

/* One reader of the news. It holds nothing that needs releasing. */
struct vmi_memory_watch {
    uint64_t changes_seen;
    /* These only save reading the process's mappings again. */
    struct vmi_page_range known[VMI_WATCH_KNOWN_MAPPINGS];
    unsigned next_known;
    struct vmi_page_range refused;
    uint64_t refused_until;
    bool host_has_gpu, has_yielded_to_gpu;
    unsigned long long loads_seen;
};

/* VMI_UNSUPPORTED where the kernel or a container's policy does not allow it, or where it would
 * keep a GPU from the program's memory. */
vmi_status vmi_watch_start(struct vmi_memory_watch *watch, struct vmi_error *error);

/* Whether every later change to span will be reported. Never true of shared or file memory, whose
 * pages another process can replace. */
bool vmi_watch_cover(struct vmi_memory_watch *watch, struct vmi_page_range span);

/* Reports the changes since the last call. False: another thread is in the middle of one that
 * cannot be named yet, so nothing learnt earlier may be relied on for now. False for good, with all
 * memory reported and let go, once the program has loaded code for a GPU. */
bool vmi_watch_collect(struct vmi_memory_watch *watch,
                       void (*changed)(void *context, struct vmi_page_range), void *context);

#endif
