#include "netmod/device/registration/cache.h"

#include "util/log.h"
#include "util/memory.h"

#include <errno.h>
#include <linux/capability.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/utsname.h>
#include <unistd.h>

/* Adapters translate addresses more slowly as their tables grow. */
enum { ENTRY_LIMIT = 8192 };

struct vmi_cache {
    struct vmi_registrar registrar;
    struct vmi_counters *counters;
    struct vmi_memory_watch watch;
    size_t limit, bytes;
    size_t longest;       /* no entry is longer, which bounds a search */
    struct vmi_list idle; /* least recently used first */
    bool warned;
    size_t count;
    struct vmi_registration *entries[ENTRY_LIMIT]; /* by start; they may overlap */
};

/* The kernel honours the capability only in the first user namespace, whose inode is fixed. */
static bool may_pin_any_amount(void)
{
    static const ino_t first_user_namespace = 0xeffffffd;
    struct __user_cap_header_struct self = {.version = _LINUX_CAPABILITY_VERSION_3};
    struct __user_cap_data_struct sets[_LINUX_CAPABILITY_U32S_3] = {0};
    struct stat user_namespace;
    return syscall(SYS_capget, &self, sets) == 0 &&
           (sets[CAP_TO_INDEX(CAP_IPC_LOCK)].effective & CAP_TO_MASK(CAP_IPC_LOCK)) &&
           stat("/proc/self/ns/user", &user_namespace) == 0 &&
           user_namespace.st_ino == first_user_namespace;
}

size_t vmi_pinning_limit(void)
{
    struct rlimit limit;
    if (getrlimit(RLIMIT_MEMLOCK, &limit) != 0 || limit.rlim_cur == RLIM_INFINITY ||
        may_pin_any_amount())
        return SIZE_MAX;
    return limit.rlim_cur;
}

static size_t length_of(struct vmi_page_range span)
{
    return span.end - span.start;
}

static size_t count_starting_by(const struct vmi_cache *cache, uintptr_t address)
{
    size_t low = 0;
    size_t high = cache->count;
    while (low < high) {
        size_t middle = (low + high) / 2;
        if (cache->entries[middle]->span.start <= address)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

static struct vmi_registration *find(const struct vmi_cache *cache, struct vmi_page_range span,
                                     enum vmi_access access)
{
    for (size_t i = count_starting_by(cache, span.start); i-- > 0;) {
        struct vmi_registration *entry = cache->entries[i];
        if (span.end - entry->span.start > cache->longest)
            break;
        if (entry->span.end >= span.end && entry->access >= access)
            return entry;
    }
    return NULL;
}

static void unpin(struct vmi_cache *cache, struct vmi_registration *registration)
{
    cache->registrar.unpin(cache->registrar.context, registration->handle);
    free(registration); /* NOLINT(clang-analyzer-unix.Malloc): it misreads the idle list */
}

/* An entry in use stays pinned until its last release. */
static void remove_at(struct vmi_cache *cache, size_t index)
{
    struct vmi_registration *entry = cache->entries[index];
    cache->count--;
    memmove(&cache->entries[index], &cache->entries[index + 1],
            (cache->count - index) * sizeof(void *));
    cache->bytes -= length_of(entry->span);
    entry->cached = false;
    if (entry->users == 0) {
        vmi_list_remove(&entry->idle);
        unpin(cache, entry);
    }
}

static void forget(void *context, struct vmi_page_range changed)
{
    struct vmi_cache *cache = context;
    for (size_t i = count_starting_by(cache, changed.end); i-- > 0;) {
        struct vmi_page_range span = cache->entries[i]->span;
        if (span.start + cache->longest <= changed.start)
            break;
        if (vmi_page_range_overlaps(span, changed))
            remove_at(cache, i);
    }
}

static bool drop_oldest(struct vmi_cache *cache)
{
    if (vmi_list_is_empty(&cache->idle))
        return false;
    const struct vmi_registration *oldest =
        VMI_CONTAINER_OF(cache->idle.next, struct vmi_registration, idle);
    size_t index = count_starting_by(cache, oldest->span.start) - 1;
    while (cache->entries[index] != oldest)
        index--;
    remove_at(cache, index);
    return true;
}

bool vmi_cache_drop_idle(struct vmi_cache *cache)
{
    bool any = false;
    while (drop_oldest(cache))
        any = true;
    return any;
}

static bool make_room(struct vmi_cache *cache, size_t size)
{
    if (size > cache->limit)
        return false;
    while (cache->bytes + size > cache->limit || cache->count == ENTRY_LIMIT)
        if (!drop_oldest(cache))
            return false;
    return true;
}

static void insert(struct vmi_cache *cache, struct vmi_registration *entry)
{
    size_t index = count_starting_by(cache, entry->span.start);
    memmove(&cache->entries[index + 1], &cache->entries[index],
            (cache->count - index) * sizeof(void *));
    cache->entries[index] = entry;
    cache->count++;
    cache->bytes += length_of(entry->span);
    cache->longest = VMI_MAX(cache->longest, length_of(entry->span));
    entry->cached = true;
}

/* Even memory that is only sent is pinned for writing where it can be. Pinned for reading, an
 * untouched or copy-on-write page would be replaced, unannounced, at the next store to it. */
static void *pin(struct vmi_cache *cache, void *memory, size_t size, enum vmi_access *access)
{
    const struct vmi_registrar *registrar = &cache->registrar;
    void *handle = registrar->pin(registrar->context, memory, size, *access);
    /* Whatever errno says, since UCX has to guess it. */
    if (!handle && *access == VMI_ACCESS_LOCAL &&
        (handle = registrar->pin(registrar->context, memory, size, VMI_ACCESS_READ)))
        *access = VMI_ACCESS_READ;
    if (!handle && errno == ENOMEM && vmi_cache_drop_idle(cache))
        handle = registrar->pin(registrar->context, memory, size, *access);
    if (!handle && !cache->warned) {
        cache->warned = true;
        vmi_log(VMI_LOG_WARNING, "cannot register %zu bytes (%s), so they are copied instead%s",
                size, strerror(errno), errno == ENOMEM ? "; raise ulimit -l" : "");
    }
    return handle;
}

struct vmi_registration *vmi_cache_acquire(struct vmi_cache *cache, void *memory, size_t size,
                                           bool remote_write)
{
    struct vmi_page_range span = {(uintptr_t) memory, (uintptr_t) memory + size};
    enum vmi_access access = remote_write ? VMI_ACCESS_REMOTE_WRITE : VMI_ACCESS_LOCAL;
    bool current = cache->limit > 0 && vmi_watch_collect(&cache->watch, forget, cache);
    struct vmi_registration *entry = current ? find(cache, span, access) : NULL;
    if (entry) {
        cache->counters->registration_hits++;
        entry->users++;
        vmi_list_remove(&entry->idle);
        return entry;
    }

    cache->counters->registration_misses++;
    /* Watched before it is pinned, so that no change falls in between. */
    bool keep = current && vmi_watch_cover(&cache->watch, span) && make_room(cache, size);
    void *handle = pin(cache, memory, size, &access);
    if (!handle)
        return NULL;
    entry = vmi_allocate(sizeof *entry);
    *entry = (struct vmi_registration){handle, span, access, .users = 1};
    vmi_list_init(&entry->idle);
    if (keep && access != VMI_ACCESS_READ)
        insert(cache, entry);
    return entry;
}

void vmi_cache_release(struct vmi_cache *cache, struct vmi_registration *registration)
{
    if (--registration->users > 0)
        return;
    if (registration->cached)
        vmi_list_append(&cache->idle, &registration->idle);
    else
        unpin(cache, registration);
}

bool vmi_fork_copies_pinned_pages(void)
{
    struct utsname system;
    return uname(&system) == 0 && strverscmp(system.release, "5.12") >= 0;
}

size_t vmi_cache_limit_safe_for_fork(size_t limit, bool fork_copies_pinned_pages)
{
    if (fork_copies_pinned_pages)
        return limit;
    vmi_log(VMI_LOG_WARNING, "registrations are not cached, as this kernel's fork would lose them");
    return 0;
}

struct vmi_cache *vmi_cache_create(const struct vmi_registrar *registrar, size_t limit,
                                   struct vmi_counters *counters)
{
    struct vmi_cache *cache = vmi_allocate_zeroed(1, sizeof *cache);
    cache->registrar = *registrar;
    cache->counters = counters;
    /* The other half is for the device's own buffers and for transfers in flight. */
    cache->limit = VMI_MIN(limit, vmi_pinning_limit() / 2);
    vmi_list_init(&cache->idle);
    struct vmi_error error;
    if (cache->limit > 0 && vmi_watch_start(&cache->watch, &error) != VMI_OK) {
        vmi_log(VMI_LOG_WARNING, "registrations are not cached, as memory cannot be watched (%s)",
                error.text);
        cache->limit = 0;
    }
    return cache;
}

void vmi_cache_destroy(struct vmi_cache *cache)
{
    vmi_cache_drop_idle(cache);
    free(cache);
}
