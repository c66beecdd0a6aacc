/* Setting an endpoint or a context up: what it is bound to, its default flags, and its options. */
#include "netmod/provider/state.h"

static const uint64_t counted_events[VMI_FI_COUNTERS] = {[VMI_FI_SENDS] = FI_SEND,
                                                         [VMI_FI_RECEIVES] = FI_RECV,
                                                         [VMI_FI_READS] = FI_READ,
                                                         [VMI_FI_WRITES] = FI_WRITE};

static void bind_side(struct vmi_fi_side *side, struct vmi_fi_queue *queue, uint64_t flags)
{
    side->queue = queue;
    side->added_flags = flags & FI_SELECTIVE_COMPLETION ? 0 : FI_COMPLETION;
    queue->users++;
}

static int bind_queue(struct vmi_fi_context *context, struct vmi_fi_queue *queue, uint64_t flags)
{
    if (flags & ~(FI_TRANSMIT | FI_RECV | FI_SELECTIVE_COMPLETION) ||
        !(flags & (FI_TRANSMIT | FI_RECV)))
        return -FI_EBADFLAGS;
    if (queue->domain != context->domain)
        return -FI_EDOMAIN;
    if ((flags & FI_TRANSMIT && context->transmit.queue) ||
        (flags & FI_RECV && context->receive.queue))
        return -FI_EINVAL;
    if (flags & FI_TRANSMIT)
        bind_side(&context->transmit, queue, flags);
    if (flags & FI_RECV)
        bind_side(&context->receive, queue, flags);
    return 0;
}

static int bind_counter(struct vmi_fi_context *context, struct vmi_fi_counter *counter,
                        uint64_t flags)
{
    if (flags & ~(FI_SEND | FI_RECV | FI_READ | FI_WRITE))
        return -FI_EBADFLAGS;
    if (counter->domain != context->domain)
        return -FI_EDOMAIN;
    for (unsigned i = 0; i < VMI_FI_COUNTERS; i++)
        if (flags & counted_events[i] && context->counters[i])
            return -FI_EINVAL;
    for (unsigned i = 0; i < VMI_FI_COUNTERS; i++)
        if (flags & counted_events[i]) {
            context->counters[i] = counter;
            counter->users++;
        }
    return 0;
}

static int bind_vector(struct vmi_fi_endpoint *endpoint, struct vmi_fi_vector *vector)
{
    if (vector->domain != endpoint->own.domain)
        return -FI_EDOMAIN;
    if (endpoint->vector)
        return endpoint->vector == vector ? 0 : -FI_EINVAL;
    endpoint->vector = vector;
    vector->users++;
    return 0;
}

int vmi_fi_bind(struct fid *context, struct fid *resource, uint64_t flags)
{
    struct vmi_fi_context *own = VMI_FI_OBJECT(context, context);
    int result = -FI_EINVAL;
    vmi_fi_lock(own->domain);
    if (resource->fclass == FI_CLASS_CQ)
        result = bind_queue(own, VMI_FI_OBJECT(queue, resource), flags);
    else if (resource->fclass == FI_CLASS_CNTR)
        result = bind_counter(own, VMI_FI_OBJECT(counter, resource), flags);
    else if (resource->fclass == FI_CLASS_AV)
        result = bind_vector(own->endpoint, VMI_FI_OBJECT(vector, resource));
    else if (resource->fclass == FI_CLASS_EQ) /* which we have nothing to tell */
        result = 0;
    vmi_fi_unlock(own->domain);
    return result;
}

static void unbind_side(struct vmi_fi_side *side)
{
    if (side->queue)
        side->queue->users--;
    side->queue = NULL;
    side->is_enabled = false;
}

void vmi_fi_unbind(struct vmi_fi_context *context)
{
    unbind_side(&context->transmit);
    unbind_side(&context->receive);
    for (unsigned i = 0; i < VMI_FI_COUNTERS; i++) {
        if (context->counters[i])
            context->counters[i]->users--;
        context->counters[i] = NULL;
    }
}

static int enable(struct vmi_fi_context *context)
{
    bool can_report = context->transmit.queue || context->receive.queue;
    for (unsigned i = 0; i < VMI_FI_COUNTERS; i++)
        can_report |= context->counters[i] != NULL;
    /* A context that is only the target of RMA has nothing to report. */
    if (!can_report && context->handle.fid.fclass == FI_CLASS_EP)
        return -FI_ENOCQ;
    if (!context->endpoint->vector)
        return -FI_ENOAV;
    context->transmit.is_enabled = context->transmit.is_present;
    context->receive.is_enabled = context->receive.is_present;
    return 0;
}

static int control_flags(struct vmi_fi_context *context, bool sets, uint64_t *flags)
{
    uint64_t direction = *flags & (FI_TRANSMIT | FI_RECV);
    if (direction != FI_TRANSMIT && direction != FI_RECV)
        return -FI_EINVAL;
    struct vmi_fi_side *side = direction == FI_RECV ? &context->receive : &context->transmit;
    uint64_t allowed = direction == FI_RECV ? VMI_FI_RECEIVE_FLAGS : VMI_FI_TRANSMIT_FLAGS;
    if (!sets)
        *flags = side->default_flags;
    else if (*flags & ~(direction | allowed))
        return -FI_EBADFLAGS;
    else
        side->default_flags = *flags & allowed;
    return 0;
}

int vmi_fi_control(struct fid *context, int command, void *argument)
{
    struct vmi_fi_context *own = VMI_FI_OBJECT(context, context);
    int result = -FI_ENOSYS;
    vmi_fi_lock(own->domain);
    if (command == FI_ENABLE)
        result = enable(own);
    else if (command == FI_GETOPSFLAG || command == FI_SETOPSFLAG)
        result = control_flags(own, command == FI_SETOPSFLAG, argument);
    vmi_fi_unlock(own->domain);
    return result;
}

int vmi_fi_get_option(struct fid *context, int level, int name, void *value, size_t *size)
{
    const struct vmi_fi_context *own = VMI_FI_OBJECT(context, context);
    if (level != FI_OPT_ENDPOINT || name != FI_OPT_MIN_MULTI_RECV)
        return -FI_ENOPROTOOPT;
    bool fits = *size >= sizeof own->least_multi_receive;
    *size = sizeof own->least_multi_receive;
    if (fits)
        memcpy(value, &own->least_multi_receive, *size);
    return fits ? 0 : -FI_ETOOSMALL;
}

int vmi_fi_set_option(struct fid *context, int level, int name, const void *value, size_t size)
{
    struct vmi_fi_context *own = VMI_FI_OBJECT(context, context);
    if (level != FI_OPT_ENDPOINT || name != FI_OPT_MIN_MULTI_RECV)
        return -FI_ENOPROTOOPT;
    if (size != sizeof own->least_multi_receive)
        return -FI_EINVAL;
    vmi_fi_lock(own->domain);
    memcpy(&own->least_multi_receive, value, size);
    vmi_fi_unlock(own->domain);
    return 0;
}
