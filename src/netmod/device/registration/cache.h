/* Keeps memory registered with an adapter between transfers, up to a limit, dropping what has been
 * idle longest. It never hands out a registration whose pages were replaced: memory that cannot be
 * watched is registered anew each time. One thread at a time uses a cache. */
#ifndef VMI_NETMOD_DEVICE_CACHE_H
#define VMI_NETMOD_DEVICE_CACHE_H

#include "netmod/device/registration/watch.h"
#include "util/job/counters.h"
#include "util/list.h"

enum vmi_access {
    VMI_ACCESS_READ,         /* the adapter reads; for memory that the process cannot write */
    VMI_ACCESS_LOCAL,        /* the adapter reads and writes, for this process alone */
    VMI_ACCESS_REMOTE_WRITE, /* and a peer with the key may write */
};

struct vmi_registrar {
    void *context;
    /* Returns the adapter's handle, or NULL with errno set. */
    void *(*pin)(void *context, void *memory, size_t size, enum vmi_access access);
    void (*unpin)(void *context, void *handle);
};

struct vmi_registration {
    void *handle;
    /* The rest is the cache's. */
    struct vmi_page_range span;
    enum vmi_access access;
    unsigned users;
    bool cached;
    struct vmi_list idle;
};

struct vmi_cache;

/* Since Linux 5.12. Before it, pinned pages survive a fork only by being left out of the child. */
bool vmi_fork_copies_pinned_pages(void);
/* A cache would leave parts of the heap out of the child for good. */
size_t vmi_cache_limit_safe_for_fork(size_t limit, bool fork_copies_pinned_pages);
/* limit counts bytes; with 0 nothing is kept. */
struct vmi_cache *vmi_cache_create(const struct vmi_registrar *registrar, size_t limit,
                                   struct vmi_counters *counters);
/* Once every registration has been released. */
void vmi_cache_destroy(struct vmi_cache *cache);

/* NULL if the memory cannot be registered, even after dropping all that is idle. */
struct vmi_registration *vmi_cache_acquire(struct vmi_cache *cache, void *memory, size_t size,
                                           bool remote_write);
void vmi_cache_release(struct vmi_cache *cache, struct vmi_registration *registration);

/* Unpins all that is idle, to make room under ulimit -l. Whether there was any. */
bool vmi_cache_drop_idle(struct vmi_cache *cache);

/* What ulimit -l lets this process pin. SIZE_MAX if there is no limit, or with CAP_IPC_LOCK. */
size_t vmi_pinning_limit(void);
/* Takes that limit in KiB. */
#define VMI_PINNING_ADVICE                                                                         \
    "as locked memory is limited to %zu KiB. Run \"ulimit -l unlimited\", or set memlock in "      \
    "/etc/security/limits.conf, on every host"

#endif
