/* Memory is registered with userfaultfd for write protection, but never protected: no fault comes
 * here, only the notices of unmapping. The thread that unmaps waits until its notice is read, maybe
 * holding malloc's lock, so the listener allocates nothing and lasts as long as the process. */
#include "netmod/device/registration/watch.h"

#include "netmod/device/registration/gpu.h"
#include "util/base.h"
#include "util/clock.h"
#include "util/log.h"
#include "util/thread.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/userfaultfd.h>
#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/syscall.h>
#include <unistd.h>

/* It came with Linux 5.11, and the headers may be older. */
#ifndef UFFD_USER_MODE_ONLY
#define UFFD_USER_MODE_ONLY 1
#endif

#define GPU_CONFLICT "the program has code for a GPU, which could not use watched memory"

enum { LOG_LENGTH = 256 };

/* A mapping can have only one userfaultfd, so all watches share this. */
static struct {
    pthread_once_t once;
    int descriptor, failure;
    pthread_mutex_t lock; /* nobody frees or unmaps while holding it */
    uint64_t changes;
    struct vmi_page_range log[LOG_LENGTH];
} listener = {.once = PTHREAD_ONCE_INIT, .lock = PTHREAD_MUTEX_INITIALIZER};

static struct vmi_page_range span_of_notice(const struct uffd_msg *notice)
{
    if (notice->event == UFFD_EVENT_REMAP)
        return (struct vmi_page_range){notice->arg.remap.from,
                                       notice->arg.remap.from + notice->arg.remap.len};
    return (struct vmi_page_range){notice->arg.remove.start, notice->arg.remove.end};
}

static void *listen_for_notices(VMI_UNUSED void *unused)
{
    struct pollfd readable = {.fd = listener.descriptor, .events = POLLIN};
    while (poll(&readable, 1, -1) < 0 || !(readable.revents & POLLNVAL)) {
        /* Reading lets the other thread go on, so the lock must already keep it from the log. */
        pthread_mutex_lock(&listener.lock);
        struct uffd_msg notice;
        while (read(listener.descriptor, &notice, sizeof notice) == sizeof notice)
            listener.log[listener.changes++ % LOG_LENGTH] = span_of_notice(&notice);
        pthread_mutex_unlock(&listener.lock);
    }
    return NULL;
}

static int start_thread(void)
{
    pthread_t thread;
    int failure = vmi_thread_start(&thread, listen_for_notices, NULL);
    if (failure == 0) {
        pthread_setname_np(thread, "vmi-watch");
        pthread_detach(thread);
    }
    return failure;
}

static void start_listener(void)
{
    /* Leaving out the kernel's own faults is what lets an ordinary user do this. */
    listener.descriptor =
        (int) syscall(SYS_userfaultfd, O_CLOEXEC | O_NONBLOCK | UFFD_USER_MODE_ONLY);
    if (listener.descriptor < 0) {
        listener.failure = errno;
        return;
    }
    struct uffdio_api api = {
        .api = UFFD_API,
        .features = UFFD_FEATURE_EVENT_UNMAP | UFFD_FEATURE_EVENT_REMOVE | UFFD_FEATURE_EVENT_REMAP,
    };
    if (ioctl(listener.descriptor, UFFDIO_API, &api) != 0)
        listener.failure = errno;
    else if (!(api.features & UFFD_FEATURE_PAGEFAULT_FLAG_WP))
        listener.failure = ENOTSUP;
    else
        listener.failure = start_thread();
    if (listener.failure != 0)
        close(listener.descriptor);
}

vmi_status vmi_watch_start(struct vmi_memory_watch *watch, struct vmi_error *error)
{
    *watch = (struct vmi_memory_watch){.host_has_gpu = vmi_gpu_may_use_heap()};
    if (watch->host_has_gpu && vmi_gpu_code_is_loaded(&watch->loads_seen))
        return vmi_fail(error, VMI_UNSUPPORTED, GPU_CONFLICT);
    pthread_once(&listener.once, start_listener);
    if (listener.failure == ENOTSUP)
        return vmi_fail(error, VMI_UNSUPPORTED,
                        "this kernel's userfaultfd has no write-protect mode; arm64 has it from "
                        "Linux 6.10");
    if (listener.failure != 0)
        return vmi_fail(error, VMI_UNSUPPORTED, "userfaultfd: %s", strerror(listener.failure));
    pthread_mutex_lock(&listener.lock);
    watch->changes_seen = listener.changes;
    pthread_mutex_unlock(&listener.lock);
    return VMI_OK;
}

/* A line is "START-END rw-p OFFSET 00:00 INODE NAME". */
static struct vmi_page_range parse_mapping(const char *line, bool *is_private_memory)
{
    char *rest = NULL;
    struct vmi_page_range span;
    span.start = strtoul(line, &rest, 16);
    span.end = strtoul(rest + 1, &rest, 16);
    const char *device = strlen(rest) > 6 ? strchr(rest + 6, ' ') : NULL;
    *is_private_memory = device && rest[4] == 'p' && strncmp(device, " 00:00 0 ", 9) == 0;
    return span;
}

/* Widens span to the mappings that it touches. Whether all are private and belong to no file. */
static bool widen_to_mappings(struct vmi_page_range *span)
{
    FILE *maps = fopen("/proc/self/maps", "re");
    if (!maps)
        return false;
    struct vmi_page_range wanted = *span;
    uintptr_t reached = wanted.start;
    bool all_private = true;
    char *line = NULL;
    size_t capacity = 0;
    while (reached < wanted.end && getline(&line, &capacity, maps) > 0) {
        bool is_private = false;
        struct vmi_page_range mapping = parse_mapping(line, &is_private);
        if (!vmi_page_range_overlaps(mapping, wanted))
            continue;
        all_private &= is_private && mapping.start <= reached;
        span->start = VMI_MIN(span->start, mapping.start);
        span->end = VMI_MAX(span->end, mapping.end);
        reached = mapping.end;
    }
    free(line);
    (void) fclose(maps);
    return all_private && reached >= wanted.end;
}

static bool ask_for_notices(struct vmi_page_range span)
{
    uintptr_t page = (uintptr_t) getpagesize();
    uintptr_t start = span.start / page * page;
    struct uffdio_register request = {
        .range = {start, VMI_ROUND_UP(span.end, page) - start},
        .mode = UFFDIO_REGISTER_MODE_WP,
    };
    return ioctl(listener.descriptor, UFFDIO_REGISTER, &request) == 0;
}

bool vmi_watch_cover(struct vmi_memory_watch *watch, struct vmi_page_range span)
{
    /* Asked again, since part of a known mapping may have gone just before it was registered. */
    for (size_t i = 0; i < VMI_COUNT_OF(watch->known); i++)
        if (vmi_page_range_contains(watch->known[i], span))
            return ask_for_notices(span);
    if (vmi_page_range_contains(watch->refused, span) && vmi_clock_now() < watch->refused_until)
        return false;

    /* Registering part of a mapping would split it, and the application's mremap would fail. */
    if (widen_to_mappings(&span) && ask_for_notices(span)) {
        watch->known[watch->next_known++ % VMI_COUNT_OF(watch->known)] = span;
        return true;
    }
    watch->refused = span;
    watch->refused_until = vmi_clock_now() + 100 * VMI_MILLISECOND;
    return false;
}

/* The kernel frees an address before it sends the notice, so a second thread can have mapped it
 * again by now. In that interval it answers every request with EAGAIN, even an empty one. */
static bool change_is_under_way(void)
{
    struct uffdio_writeprotect nothing = {0};
    return ioctl(listener.descriptor, UFFDIO_WRITEPROTECT, &nothing) != 0 && errno != EINVAL;
}

static bool next_change(struct vmi_memory_watch *watch, struct vmi_page_range *span)
{
    pthread_mutex_lock(&listener.lock);
    uint64_t unread = listener.changes - watch->changes_seen;
    if (unread > LOG_LENGTH) {
        *span = (struct vmi_page_range){0, UINTPTR_MAX};
        watch->changes_seen = listener.changes;
    } else if (unread > 0) {
        *span = listener.log[watch->changes_seen++ % LOG_LENGTH];
    }
    pthread_mutex_unlock(&listener.lock);
    return unread > 0;
}

/* A mapping's figures follow it, on lines that start with a capital. Asking again spares those
 * that another userfaultfd watches, for which that fails. */
static void let_all_mappings_go(void)
{
    FILE *maps = fopen("/proc/self/smaps", "re");
    if (!maps)
        return;
    struct vmi_page_range mapping = {0, 0};
    bool is_private = false;
    char *line = NULL;
    size_t capacity = 0;
    while (getline(&line, &capacity, maps) > 0) {
        if (*line < 'A' || *line > 'Z')
            mapping = parse_mapping(line, &is_private);
        else if (is_private && strstr(line, "VmFlags:") && strstr(line, " uw") &&
                 ask_for_notices(mapping))
            ioctl(listener.descriptor, UFFDIO_UNREGISTER,
                  &(struct uffdio_range){mapping.start, mapping.end - mapping.start});
    }
    free(line);
    (void) fclose(maps);
}

bool vmi_watch_collect(struct vmi_memory_watch *watch,
                       void (*changed)(void *context, struct vmi_page_range), void *context)
{
    if (watch->has_yielded_to_gpu)
        return false;
    if (watch->host_has_gpu && vmi_gpu_code_is_loaded(&watch->loads_seen)) {
        vmi_log(VMI_LOG_WARNING, "registrations are no longer cached, as " GPU_CONFLICT);
        watch->has_yielded_to_gpu = true;
        changed(context, (struct vmi_page_range){0, UINTPTR_MAX});
        let_all_mappings_go();
        return false;
    }
    bool complete = !change_is_under_way();
    struct vmi_page_range span;
    while (next_change(watch, &span)) {
        for (size_t i = 0; i < VMI_COUNT_OF(watch->known); i++)
            if (vmi_page_range_overlaps(watch->known[i], span))
                watch->known[i] = (struct vmi_page_range){0, 0};
        changed(context, span);
    }
    return complete;
}
