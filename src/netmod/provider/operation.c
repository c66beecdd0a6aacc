/* What all operations have in common, and the way of a transmit operation.
 *
 *   state      event                                      next
 *              submitted, with no fence in its way        UNDER WAY
 *              submitted otherwise                        DEFERRED
 *   DEFERRED   first in line; if fenced, none under way   UNDER WAY
 *   UNDER WAY  the core is done, or the answer has come   reported
 */
#include "netmod/provider/state.h"

#include "util/memory.h"

#include <stdlib.h>

#define COPIED_LIMIT (4 * VMI_MIB)
#define KINDS (FI_MSG | FI_TAGGED | FI_RMA | FI_ATOMIC | FI_SEND | FI_READ | FI_WRITE)

struct vmi_fi_operation *vmi_fi_operation_create(struct vmi_fi_context *context,
                                                 struct vmi_fi_peer *peer, void *user_context,
                                                 uint64_t flags)
{
    struct vmi_list *spares = &context->domain->spare_operations;
    struct vmi_fi_operation *operation;
    if (VMI_LIKELY(!vmi_list_is_empty(spares))) {
        operation = VMI_CONTAINER_OF(spares->previous, struct vmi_fi_operation, in_context);
        vmi_list_remove(&operation->in_context);
    } else {
        operation = vmi_allocate(sizeof *operation);
    }
    operation->context = context;
    operation->peer = peer;
    operation->user_context = user_context;
    operation->flags = flags;
    operation->copy = NULL;
    operation->charge = 0;
    operation->launch = NULL;
    vmi_list_append(&context->operations, &operation->in_context);
    vmi_list_init(&operation->in_queue);
    if (peer)
        peer->users++;
    return operation;
}

void vmi_fi_operation_free(struct vmi_fi_operation *operation)
{
    if (VMI_UNLIKELY(operation->charge)) {
        operation->peer->copied_bytes -= operation->charge;
        free(operation->copy);
    }
    if (operation->peer)
        vmi_fi_peer_release(operation->peer);
    vmi_list_remove(&operation->in_queue);
    vmi_list_remove(&operation->in_context);
    vmi_list_append(&operation->context->domain->spare_operations, &operation->in_context);
}

void vmi_fi_operation_charge(struct vmi_fi_operation *operation, size_t size)
{
    operation->charge += sizeof *operation + size;
    operation->peer->copied_bytes += sizeof *operation + size;
}

void *vmi_fi_operation_reserve(struct vmi_fi_operation *operation, size_t size)
{
    vmi_fi_operation_charge(operation, size);
    operation->copy_size = size;
    return operation->copy = vmi_allocate(size);
}

void vmi_fi_operation_take_data(struct vmi_fi_operation *operation, const struct iovec *pieces,
                                size_t count)
{
    struct vmi_fi_cursor *cursor = &operation->cursor;
    vmi_fi_cursor_start(cursor, pieces, count);
    if (!(operation->flags & FI_INJECT))
        return;
    const struct iovec copy = {vmi_fi_operation_reserve(operation, cursor->size), cursor->size};
    vmi_fi_cursor_read(cursor, copy.iov_base, copy.iov_len);
    vmi_fi_cursor_start(cursor, &copy, 1);
}

int vmi_fi_check_transmit(const struct vmi_fi_context *context, uint64_t flags, size_t size)
{
    if (VMI_UNLIKELY(!context->transmit.is_enabled))
        return -FI_EOPBADSTATE;
    if (VMI_UNLIKELY(flags &
                     ~(KINDS | VMI_FI_TRANSMIT_FLAGS | FI_REMOTE_CQ_DATA | FI_MORE | FI_FENCE)))
        return -FI_EBADFLAGS;
    if (VMI_UNLIKELY(size > (flags & FI_INJECT ? VMI_FI_INJECT_LIMIT : VMI_FI_MESSAGE_LIMIT)))
        return size == SIZE_MAX ? -FI_EINVAL : -FI_EMSGSIZE;
    return 0;
}

bool vmi_fi_may_copy(struct vmi_fi_peer *peer)
{
    if (peer->copied_bytes < COPIED_LIMIT)
        return true;
    vmi_fi_progress(peer->endpoint->own.domain);
    return false;
}

static struct vmi_fi_counter *counter_for(const struct vmi_fi_context *context, uint64_t flags)
{
    return context->counters[flags & FI_SEND   ? VMI_FI_SENDS
                             : flags & FI_READ ? VMI_FI_READS
                                               : VMI_FI_WRITES];
}

static struct vmi_fi_completion *add_entry(struct vmi_fi_queue *queue, void *user_context,
                                           uint64_t flags)
{
    struct vmi_fi_completion *completion = vmi_fi_queue_add(queue);
    completion->entry = (struct fi_cq_tagged_entry){user_context, .flags = flags & KINDS};
    completion->source = FI_ADDR_NOTAVAIL;
    return completion;
}

void vmi_fi_report(struct vmi_fi_context *context, void *user_context, uint64_t flags)
{
    vmi_fi_count(counter_for(context, flags), false);
    if (flags & FI_COMPLETION && context->transmit.queue)
        add_entry(context->transmit.queue, user_context, flags);
}

int vmi_fi_error_of(const struct vmi_fi_peer *peer)
{
    return peer->core->state == VMI_PEER_LEFT ? FI_ENOTCONN : FI_EHOSTUNREACH;
}

char *vmi_fi_reason_of(const struct vmi_fi_peer *peer, int error)
{
    bool is_its_end = peer && peer->why_ended && error == vmi_fi_error_of(peer);
    return is_its_end ? vmi_text_copy(peer->why_ended) : NULL;
}

VMI_NOINLINE static void report_failure(const struct vmi_fi_operation *operation, int error)
{
    const struct vmi_fi_context *context = operation->context;
    vmi_fi_count(counter_for(context, operation->flags), true);
    if (!context->transmit.queue)
        return;
    struct vmi_fi_completion *completion =
        add_entry(context->transmit.queue, operation->user_context, operation->flags);
    completion->error = error;
    completion->overflow = 0;
    completion->text = vmi_fi_reason_of(operation->peer, error);
}

void vmi_fi_finish(struct vmi_fi_operation *operation, int error)
{
    if (VMI_LIKELY(error == 0))
        vmi_fi_report(operation->context, operation->user_context, operation->flags);
    else
        report_failure(operation, error);
    operation->peer->under_way -= !operation->launch;
    vmi_fi_operation_free(operation);
}

static bool is_fenced_off(const struct vmi_fi_operation *operation)
{
    return operation->flags & FI_FENCE && operation->peer->under_way > 0;
}

static void set_off(struct vmi_fi_operation *operation)
{
    void (*launch)(struct vmi_fi_operation *) = operation->launch;
    operation->launch = NULL;
    operation->peer->under_way++;
    launch(operation);
}

void vmi_fi_submit(struct vmi_fi_operation *operation,
                   void (*launch)(struct vmi_fi_operation *operation))
{
    struct vmi_fi_peer *peer = operation->peer;
    operation->launch = launch;
    /* A thread that is asleep did not ask to be woken when there is room. */
    operation->context->domain->has_news = true;
    if (VMI_LIKELY(vmi_list_is_empty(&peer->deferred) && !is_fenced_off(operation))) {
        set_off(operation);
        return;
    }
    vmi_list_append(&peer->deferred, &operation->in_queue);
    if (vmi_list_is_empty(&peer->in_fenced))
        vmi_list_append(&peer->endpoint->fenced_peers, &peer->in_fenced);
}

unsigned vmi_fi_open_fences(struct vmi_fi_endpoint *endpoint)
{
    unsigned count = 0;
    vmi_list_for_each (node, &endpoint->fenced_peers) {
        struct vmi_fi_peer *peer = VMI_CONTAINER_OF(node, struct vmi_fi_peer, in_fenced);
        for (; !vmi_list_is_empty(&peer->deferred); count++) {
            struct vmi_fi_operation *first =
                VMI_CONTAINER_OF(peer->deferred.next, struct vmi_fi_operation, in_queue);
            if (is_fenced_off(first))
                break;
            vmi_list_remove(&first->in_queue);
            set_off(first);
        }
        if (vmi_list_is_empty(&peer->deferred))
            vmi_list_remove(node);
    }
    return count;
}
