/* Conveniences over libevent. */
#ifndef VMI_NET_CONTROL_LOOP_H
#define VMI_NET_CONTROL_LOOP_H

#include "util/clock.h"

#include <event2/event.h>

/* Like event_new, but never NULL. */
struct event *vmi_event_new(struct event_base *base, int descriptor, short what,
                            event_callback_fn callback, void *context);
/* Adds the event with a time limit, in place of any that it had. */
void vmi_event_after(struct event *event, uint64_t nanoseconds);
/* Frees *event unless it is NULL, and makes it so. */
void vmi_event_free(struct event **event);

/* Makes an event callback, NAME_event, of a function that takes only its object. */
#define VMI_EVENT_CALLBACK(name)                                                                   \
    static void name##_event(evutil_socket_t descriptor, short what, void *context)                \
    {                                                                                              \
        (void) descriptor;                                                                         \
        (void) what;                                                                               \
        name(context);                                                                             \
    }

#endif
