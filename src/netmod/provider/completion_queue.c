/* Completion queues. Reading one makes progress in its whole domain. Errors keep their place among
 * the other entries. */
#include "netmod/provider/state.h"

#include "util/memory.h"

#include <stdio.h>
#include <stdlib.h>

enum { FIRST_CAPACITY = 256 };

static struct vmi_fi_completion *completion_at(const struct vmi_fi_queue *queue, size_t place)
{
    return &queue->ring[(queue->first + place) & queue->mask];
}

VMI_NOINLINE static void grow(struct vmi_fi_queue *queue)
{
    struct vmi_fi_completion *ring = vmi_reallocate(NULL, 2 * queue->count, sizeof *ring);
    for (size_t place = 0; place < queue->count; place++)
        ring[place] = *completion_at(queue, place);
    free(queue->ring);
    queue->ring = ring;
    queue->first = 0;
    queue->mask = 2 * queue->count - 1;
}

struct vmi_fi_completion *vmi_fi_queue_add(struct vmi_fi_queue *queue)
{
    if (VMI_UNLIKELY(queue->count > queue->mask))
        grow(queue);
    queue->domain->has_news = true;
    vmi_fi_signal_set(&queue->signal, true);
    struct vmi_fi_completion *completion = completion_at(queue, queue->count++);
    completion->error = 0;
    return completion;
}

static void drop_first(struct vmi_fi_queue *queue)
{
    queue->first++;
    if (--queue->count == 0)
        vmi_fi_signal_set(&queue->signal, false);
}

/* Each format is the start of the next. */
static ssize_t take(struct vmi_fi_queue *queue, void *entries, size_t most, fi_addr_t *sources)
{
    size_t count = 0;
    for (; count < most && queue->count > 0 && !completion_at(queue, 0)->error; count++) {
        const struct vmi_fi_completion *first = completion_at(queue, 0);
        if (VMI_LIKELY(queue->entry_size == sizeof first->entry))
            ((struct fi_cq_tagged_entry *) entries)[count] = first->entry;
        else
            memcpy((uint8_t *) entries + count * queue->entry_size, &first->entry,
                   queue->entry_size);
        if (sources)
            sources[count] = first->source;
        drop_first(queue);
    }
    if (count > 0)
        return (ssize_t) count;
    if (queue->count == 0)
        return -FI_EAGAIN;
    return completion_at(queue, 0)->error ? -FI_EAVAIL : 0;
}

static ssize_t read_from(struct fid_cq *handle, void *entries, size_t most, fi_addr_t *sources)
{
    struct vmi_fi_queue *queue = VMI_FI_OBJECT(queue, handle);
    vmi_fi_lock(queue->domain);
    if (queue->count < most || most == 0)
        vmi_fi_progress(queue->domain);
    ssize_t result = take(queue, entries, most, sources);
    vmi_fi_unlock(queue->domain);
    return result;
}

static ssize_t read_entries(struct fid_cq *handle, void *entries, size_t most)
{
    return read_from(handle, entries, most, NULL);
}

struct waiter {
    const struct vmi_fi_queue *queue;
    unsigned interrupts_before;
};

static bool may_return(void *subject)
{
    const struct waiter *waiter = subject;
    return waiter->queue->count > 0 || waiter->queue->interrupts != waiter->interrupts_before;
}

/* A threshold is only a hint, so the first entry ends the wait. */
static ssize_t await_from(struct fid_cq *handle, void *entries, size_t most, fi_addr_t *sources,
                          const void *threshold VMI_UNUSED, int milliseconds)
{
    struct vmi_fi_queue *queue = VMI_FI_OBJECT(queue, handle);
    if (queue->signal.kind == FI_WAIT_NONE)
        return -FI_EINVAL;
    vmi_fi_lock(queue->domain);
    vmi_fi_wait(queue->domain, may_return, &(struct waiter){queue, queue->interrupts_answered},
                milliseconds);
    ssize_t result = take(queue, entries, most, sources);
    if (result == -FI_EAGAIN)
        queue->interrupts_answered = queue->interrupts;
    vmi_fi_unlock(queue->domain);
    return result;
}

static ssize_t await_entries(struct fid_cq *handle, void *entries, size_t most,
                             const void *threshold, int milliseconds)
{
    return await_from(handle, entries, most, NULL, threshold, milliseconds);
}

static int interrupt(struct fid_cq *handle)
{
    struct vmi_fi_queue *queue = VMI_FI_OBJECT(queue, handle);
    queue->interrupts++;
    vmi_fi_interrupt(queue->domain);
    vmi_fi_lock(queue->domain);
    vmi_fi_signal_set(&queue->signal, true);
    vmi_fi_unlock(queue->domain);
    return 0;
}

/* The caller's struct is that of the version that it asked for, whatever our headers have. */
static void give_error(struct vmi_fi_queue *queue, const struct vmi_fi_completion *failed,
                       struct fi_cq_err_entry *entry)
{
    uint32_t version = queue->domain->fabric->handle.api_version;
    bool has_size = version >= FI_VERSION(1, 5);
    memcpy(entry, &failed->entry, sizeof failed->entry);
    entry->olen = failed->overflow;
    entry->err = entry->prov_errno = failed->error;
    /* A caller that uses its entry again hands us our own buffer. Some that expect only FI_ENOMSG
     * leave these fields unset, so without a text nothing is written through them. */
    bool has_buffer = has_size && entry->err_data_size > 0 && entry->err_data &&
                      entry->err_data != queue->last_text;
    if (!has_buffer)
        entry->err_data = failed->text ? queue->last_text : NULL;
    if (failed->text)
        snprintf(entry->err_data, has_buffer ? entry->err_data_size : sizeof queue->last_text, "%s",
                 failed->text);
    if (has_size)
        entry->err_data_size = failed->text ? strlen(entry->err_data) + 1 : 0;
    if (version >= FI_VERSION(1, 20))
        memcpy((uint8_t *) entry + offsetof(struct fi_cq_err_entry, err_data_size) + sizeof(size_t),
               &failed->source, sizeof failed->source);
}

static ssize_t read_error(struct fid_cq *handle, struct fi_cq_err_entry *entry,
                          uint64_t flags VMI_UNUSED)
{
    struct vmi_fi_queue *queue = VMI_FI_OBJECT(queue, handle);
    vmi_fi_lock(queue->domain);
    bool has_error = queue->count > 0 && completion_at(queue, 0)->error;
    if (has_error) {
        give_error(queue, completion_at(queue, 0), entry);
        free(completion_at(queue, 0)->text);
        drop_first(queue);
    }
    vmi_fi_unlock(queue->domain);
    return has_error ? 1 : -FI_EAGAIN;
}

static const char *describe(struct fid_cq *handle VMI_UNUSED, int error, const void *text,
                            char *buffer, size_t size)
{
    return vmi_fi_describe_error(error, text, buffer, size);
}

static int control(struct fid *handle, int command, void *argument)
{
    return vmi_fi_signal_control(&VMI_FI_OBJECT(queue, handle)->signal, command, argument);
}

static int close_queue(struct fid *handle)
{
    struct vmi_fi_queue *queue = VMI_FI_OBJECT(queue, handle);
    if (vmi_fi_domain_disown(queue->domain, &queue->users) != 0)
        return -FI_EBUSY;
    for (size_t place = 0; place < queue->count; place++)
        if (completion_at(queue, place)->error)
            free(completion_at(queue, place)->text);
    vmi_fi_signal_close(&queue->signal);
    free(queue->ring);
    free(queue);
    return 0;
}

int vmi_fi_queue_open(struct fid_domain *domain, struct fi_cq_attr *attributes,
                      struct fid_cq **queue, void *context)
{
    static struct fi_ops object_ops = VMI_FI_OPS(close_queue, VMI_FI_NO_BIND, .control = control);
    static struct fi_ops_cq ops = {sizeof ops,    read_entries, read_from, read_error,
                                   await_entries, await_from,   interrupt, .strerror = describe};
    static const size_t entry_sizes[] = {[FI_CQ_FORMAT_UNSPEC] = sizeof(struct fi_cq_entry),
                                         [FI_CQ_FORMAT_CONTEXT] = sizeof(struct fi_cq_entry),
                                         [FI_CQ_FORMAT_MSG] = sizeof(struct fi_cq_msg_entry),
                                         [FI_CQ_FORMAT_DATA] = sizeof(struct fi_cq_data_entry),
                                         [FI_CQ_FORMAT_TAGGED] = sizeof(struct fi_cq_tagged_entry)};
    if (attributes->format > FI_CQ_FORMAT_TAGGED || attributes->flags & ~FI_AFFINITY)
        return -FI_EINVAL;
    struct vmi_fi_signal signal;
    int result = vmi_fi_signal_open(VMI_FI_OBJECT(domain, domain), attributes->wait_obj, &signal);
    if (result != 0)
        return result;
    struct vmi_fi_queue *made = vmi_allocate(sizeof *made);
    *made = (struct vmi_fi_queue){{{FI_CLASS_CQ, context, &object_ops}, &ops},
                                  VMI_FI_OBJECT(domain, domain),
                                  vmi_allocate_zeroed(FIRST_CAPACITY, sizeof *made->ring),
                                  .mask = FIRST_CAPACITY - 1,
                                  .entry_size = entry_sizes[attributes->format],
                                  .signal = signal};
    vmi_fi_domain_adopt(made->domain);
    *queue = &made->handle;
    return 0;
}
