/* The adapter's asynchronous events. Some failures are told in no other way: a broken completion
 * queue completes nothing, and a queue pair that only receives has no request to fail. */
#include "netmod/device/verbs/verbs.h"

#include <errno.h>
#include <sys/epoll.h>

/* Its descriptors may now be readable for good, and the rank may go on with other rails. */
static void give_up_adapter(struct vmi_verbs *verbs, const char *cause)
{
    verbs->fatal_event = cause;
    verbs->has_fatal_news = true;
    epoll_ctl(verbs->wake, EPOLL_CTL_DEL, verbs->channel->fd, NULL);
    epoll_ctl(verbs->wake, EPOLL_CTL_DEL, verbs->port.context->async_fd, NULL);
}

static void note(struct vmi_verbs *verbs, const struct ibv_async_event *event)
{
    const char *name = ibv_event_type_str(event->event_type);
    switch (event->event_type) {
    case IBV_EVENT_DEVICE_FATAL:
    case IBV_EVENT_CQ_ERR:
    case IBV_EVENT_SRQ_ERR:
        give_up_adapter(verbs, name);
        break;
    case IBV_EVENT_QP_FATAL:
    case IBV_EVENT_QP_REQ_ERR:
    case IBV_EVENT_QP_ACCESS_ERR:
        ((struct vmi_verbs_endpoint *) event->element.qp->qp_context)->fatal_event = name;
        verbs->has_fatal_news = true;
        break;
    case IBV_EVENT_PORT_ERR: /* retries outlast a short flap, so this only explains a failure */
    case IBV_EVENT_PORT_ACTIVE:
        if (event->element.port_num == verbs->port.number)
            verbs->port_is_down = event->event_type == IBV_EVENT_PORT_ERR;
        break;
    default:
        break;
    }
}

void vmi_verbs_events_read(struct vmi_verbs *verbs)
{
    while (!verbs->fatal_event) {
        struct ibv_async_event event;
        if (ibv_get_async_event(verbs->port.context, &event) != 0) {
            if (errno == EIO)
                give_up_adapter(verbs, "the adapter was removed");
            return;
        }
        note(verbs, &event);
        ibv_ack_async_event(&event);
    }
}
