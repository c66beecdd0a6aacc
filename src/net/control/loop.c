#include "net/control/loop.h"

#include "util/log.h"

struct event *vmi_event_new(struct event_base *base, int descriptor, short what,
                            event_callback_fn callback, void *context)
{
    struct event *event = event_new(base, descriptor, what, callback, context);
    if (!event)
        vmi_fatal("out of memory for an event");
    return event;
}

void vmi_event_after(struct event *event, uint64_t nanoseconds)
{
    struct timeval delay = {(time_t) (nanoseconds / VMI_SECOND),
                            (suseconds_t) (nanoseconds % VMI_SECOND / VMI_MICROSECOND)};
    event_add(event, &delay);
}

void vmi_event_free(struct event **event)
{
    if (*event)
        event_free(*event);
    *event = NULL;
}
