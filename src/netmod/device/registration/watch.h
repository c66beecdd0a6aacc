/* Tells when addresses stop naming the pages that they named: after munmap, a mapping laid over
 * them, mremap, madvise or a heap trim. The news comes from the kernel, through userfaultfd, so it
 * does not matter how the call was made, and no library function is replaced. */
#ifndef VMI_NETMOD_DEVICE_WATCH_H
#define VMI_NETMOD_DEVICE_WATCH_H

#include "util/status.h"

#include <stdbool.h>
#include <stdint.h>

struct vmi_span {
    uintptr_t start, end;
};

static inline bool vmi_span_contains(struct vmi_span outer, struct vmi_span inner)
{
    return outer.start <= inner.start && inner.end <= outer.end;
}

static inline bool vmi_span_overlaps(struct vmi_span one, struct vmi_span other)
{
    return one.start < other.end && other.start < one.end;
}

enum { VMI_WATCH_KNOWN_MAPPINGS = 32 };

/* One reader of the news. It holds nothing that needs releasing. */
struct vmi_watch {
    uint64_t changes_seen;
    /* These only save reading the process's mappings again. */
    struct vmi_span known[VMI_WATCH_KNOWN_MAPPINGS];
    unsigned next_known;
    struct vmi_span refused;
    uint64_t refused_until;
};

/* VMI_UNSUPPORTED where the kernel or a container's policy does not allow it. */
vmi_status vmi_watch_start(struct vmi_watch *watch, struct vmi_error *error);

/* Whether every later change to span will be reported. Never true of shared or file memory, whose
 * pages another process can replace. */
bool vmi_watch_cover(struct vmi_watch *watch, struct vmi_span span);

/* Reports the changes since the last call. False: another thread is in the middle of one that
 * cannot be named yet, so nothing learnt earlier may be relied on for now. */
bool vmi_watch_collect(struct vmi_watch *watch, void (*changed)(void *context, struct vmi_span),
                       void *context);

#endif
