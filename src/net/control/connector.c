#include "net/control/connector.h"

#include "net/control/loop.h"
#include "util/memory.h"
#include "util/thread.h"

#include <stdlib.h>
#include <unistd.h>

enum { LOOKUP_SECONDS = 20 };

/* getaddrinfo blocks, so a thread runs it. The thread shares nothing with the loop but a socket
 * pair, and so a lookup can be abandoned at any time. */
struct question {
    struct vmi_host_port host_port;
    int descriptor;
};

struct answer {
    vmi_status status;
    struct vmi_ip_addresses addresses;
    struct vmi_error error;
};

static void *resolve(void *context)
{
    struct question *question = context;
    struct answer answer = {0};
    answer.status = vmi_host_port_resolve(&question->host_port, &answer.addresses, &answer.error);
    int descriptor = question->descriptor;
    free(question);
    send(descriptor, &answer, sizeof answer, MSG_NOSIGNAL);
    close(descriptor);
    return NULL;
}

static void start_resolver(const struct vmi_host_port *host_port, int descriptor)
{
    struct question *question = vmi_allocate(sizeof *question);
    *question = (struct question){*host_port, descriptor};
    pthread_t thread;
    if (vmi_thread_start(&thread, resolve, question) == 0)
        pthread_detach(thread);
    else
        resolve(question);
}

static void end_lookup(struct vmi_lookup *lookup)
{
    int descriptor = event_get_fd(lookup->event);
    struct answer answer = {0};
    if (descriptor < 0)
        answer.status = vmi_fail(&answer.error, VMI_FAILED, "too many open files");
    else if (recv(descriptor, &answer, sizeof answer, MSG_DONTWAIT) != (ssize_t) sizeof answer)
        answer.status = vmi_fail(&answer.error, VMI_TIMEOUT, "the name server does not answer");
    vmi_lookup_cancel(lookup);
    lookup->done(lookup->context, answer.status == VMI_OK ? &answer.addresses : NULL,
                 answer.error.text);
}
VMI_EVENT_CALLBACK(end_lookup)

void vmi_lookup_start(struct vmi_lookup *lookup, struct event_base *base,
                      const struct vmi_host_port *host_port, vmi_lookup_done *done, void *context)
{
    int ends[2] = {-1, -1};
    bool paired = socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) == 0;
    vmi_lookup_cancel(lookup);
    *lookup = (struct vmi_lookup){
        vmi_event_new(base, paired ? ends[0] : -1, paired ? EV_READ : 0, end_lookup_event, lookup),
        done, context};
    vmi_event_after(lookup->event, paired ? LOOKUP_SECONDS * VMI_SECOND : 0);
    if (paired)
        start_resolver(host_port, ends[1]);
}

void vmi_lookup_cancel(struct vmi_lookup *lookup)
{
    int descriptor = lookup->event ? event_get_fd(lookup->event) : -1;
    vmi_event_free(&lookup->event);
    if (descriptor >= 0)
        close(descriptor);
}

static void step(struct vmi_connector *connector)
{
    struct vmi_error error = {"too many open files"};
    int descriptor = -1;
    if (connector->call && vmi_call_step(connector->call, &descriptor, &error) == VMI_BUSY)
        return;
    vmi_connector_cancel(connector);
    connector->done(connector->context, descriptor, error.text);
}
VMI_EVENT_CALLBACK(step)

void vmi_connector_start(struct vmi_connector *connector, struct event_base *base,
                         const struct vmi_call_plan *plan, vmi_connector_done *done, void *context)
{
    vmi_connector_cancel(connector);
    connector->done = done;
    connector->context = context;
    if (vmi_call_start(plan, &connector->call, NULL) == VMI_OK) {
        connector->event = vmi_event_new(base, vmi_call_descriptor(connector->call),
                                         EV_READ | EV_PERSIST, step_event, connector);
        event_add(connector->event, NULL);
    } else {
        connector->event = vmi_event_new(base, -1, 0, step_event, connector);
        vmi_event_after(connector->event, 0);
    }
}

void vmi_connector_cancel(struct vmi_connector *connector)
{
    vmi_event_free(&connector->event);
    vmi_call_free(connector->call);
    connector->call = NULL;
}
