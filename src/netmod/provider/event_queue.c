/* Event queues. All our control operations finish at once, so the only events are those that the
 * application writes. */
#include "netmod/provider/state.h"

#include "util/memory.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/eventfd.h>
#include <unistd.h>

struct event {
    struct vmi_list node;
    uint32_t kind;
    size_t size;
    uint8_t bytes[];
};

struct vmi_fi_events {
    struct fid_eq handle;
    struct vmi_fi_fabric *fabric;
    pthread_mutex_t lock;
    struct vmi_list events;
    struct vmi_fi_signal signal; /* always with a descriptor */
};

static ssize_t write_event(struct fid_eq *handle, uint32_t kind, const void *bytes, size_t size,
                           uint64_t flags VMI_UNUSED)
{
    struct vmi_fi_events *queue = VMI_FI_OBJECT(events, handle);
    struct event *event = vmi_allocate(sizeof *event + size);
    *event = (struct event){.kind = kind, .size = size};
    memcpy(event->bytes, bytes, size);
    pthread_mutex_lock(&queue->lock);
    vmi_list_append(&queue->events, &event->node);
    vmi_fi_signal_set(&queue->signal, true);
    pthread_mutex_unlock(&queue->lock);
    return (ssize_t) size;
}

static ssize_t read_event(struct fid_eq *handle, uint32_t *kind, void *bytes, size_t size,
                          uint64_t flags)
{
    struct vmi_fi_events *queue = VMI_FI_OBJECT(events, handle);
    ssize_t result = -FI_EAGAIN;
    pthread_mutex_lock(&queue->lock);
    if (!vmi_list_is_empty(&queue->events)) {
        struct event *event = VMI_CONTAINER_OF(queue->events.next, struct event, node);
        result = event->size > size ? -FI_ETOOSMALL : (ssize_t) event->size;
        *kind = event->kind;
        memcpy(bytes, event->bytes, VMI_MIN(size, event->size));
        if (result >= 0 && !(flags & FI_PEEK)) {
            vmi_list_remove(&event->node);
            vmi_fi_signal_set(&queue->signal, !vmi_list_is_empty(&queue->events));
            free(event);
        }
    }
    pthread_mutex_unlock(&queue->lock);
    return result;
}

static ssize_t await_event(struct fid_eq *handle, uint32_t *kind, void *bytes, size_t size,
                           int milliseconds, uint64_t flags)
{
    struct pollfd signal = {VMI_FI_OBJECT(events, handle)->signal.descriptor, POLLIN, 0};
    ssize_t result;
    do
        result = read_event(handle, kind, bytes, size, flags);
    while (result == -FI_EAGAIN && poll(&signal, 1, milliseconds) > 0);
    return result;
}

static ssize_t read_error(struct fid_eq *handle VMI_UNUSED,
                          struct fi_eq_err_entry *entry VMI_UNUSED, uint64_t flags VMI_UNUSED)
{
    return -FI_EAGAIN;
}

const char *vmi_fi_describe_error(int error, const void *text, char *buffer, size_t size)
{
    bool has_text = text && (error == FI_EHOSTUNREACH || error == FI_ENOTCONN);
    const char *description = has_text ? text : fi_strerror(error);
    if (!buffer || size == 0)
        return description;
    snprintf(buffer, size, "%s", description);
    return buffer;
}

static const char *describe(struct fid_eq *handle VMI_UNUSED, int error, const void *text,
                            char *buffer, size_t size)
{
    return vmi_fi_describe_error(error, text, buffer, size);
}

bool vmi_fi_event_queue_is_empty(struct fid *queue)
{
    struct vmi_fi_events *own = VMI_FI_OBJECT(events, queue);
    pthread_mutex_lock(&own->lock);
    bool is_empty = vmi_list_is_empty(&own->events);
    pthread_mutex_unlock(&own->lock);
    return is_empty;
}

static int control(struct fid *handle, int command, void *argument)
{
    return vmi_fi_signal_control(&VMI_FI_OBJECT(events, handle)->signal, command, argument);
}

static int close_queue(struct fid *handle)
{
    struct vmi_fi_events *queue = VMI_FI_OBJECT(events, handle);
    vmi_list_for_each (node, &queue->events)
        free(VMI_CONTAINER_OF(node, struct event, node));
    vmi_fi_signal_close(&queue->signal);
    pthread_mutex_destroy(&queue->lock);
    queue->fabric->users--;
    free(queue);
    return 0;
}

int vmi_fi_event_queue_open(struct fid_fabric *fabric, struct fi_eq_attr *attributes,
                            struct fid_eq **queue, void *context)
{
    static struct fi_ops object_ops = VMI_FI_OPS(close_queue, VMI_FI_NO_BIND, .control = control);
    static struct fi_ops_eq ops = {sizeof ops,  read_event,  read_error,
                                   write_event, await_event, describe};
    enum fi_wait_obj kind = attributes->wait_obj;
    if (kind != FI_WAIT_NONE && kind != FI_WAIT_UNSPEC && kind != FI_WAIT_FD)
        return -FI_ENOSYS;
    int descriptor = eventfd(0, EFD_NONBLOCK | EFD_CLOEXEC);
    if (descriptor < 0)
        return -errno;
    struct vmi_fi_events *made = vmi_allocate(sizeof *made);
    *made = (struct vmi_fi_events){{{FI_CLASS_EQ, context, &object_ops}, &ops},
                                   VMI_FI_OBJECT(fabric, fabric),
                                   PTHREAD_MUTEX_INITIALIZER,
                                   .signal = {FI_WAIT_FD, descriptor, false}};
    vmi_list_init(&made->events);
    made->fabric->users++;
    *queue = &made->handle;
    return 0;
}
