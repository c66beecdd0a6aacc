#include "net/control/server.h"

#include "net/control/loop.h"
#include "net/control/switchboard.h"
#include "net/socket.h"
#include "util/list.h"
#include "util/log.h"
#include "util/memory.h"

#include <errno.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <unistd.h>

enum { STRANGER_LIMIT = 2048, ACCEPTS_PER_TURN = 32 };
#define ACCEPT_PAUSE (100 * VMI_MILLISECOND)

struct vmi_server {
    struct event_base *base;
    struct vmi_server_setup setup;
    int listener;
    struct event *acceptable, *resume;
    struct vmi_list strangers; /* the oldest first */
    size_t stranger_count, stranger_limit;
};

/* A connection that has proven nothing yet. */
struct stranger {
    struct vmi_list node;
    struct vmi_server *server;
    struct vmi_ip_address from;
    int descriptor; /* -1 once it has an owner */
    struct event *readable, *limit;
    struct vmi_channel *channel;
    bool calls_relay;
    struct vmi_relay_caller caller;
};

static void forget(struct stranger *stranger)
{
    vmi_list_remove(&stranger->node);
    stranger->server->stranger_count--;
    vmi_event_free(&stranger->readable);
    vmi_event_free(&stranger->limit);
    vmi_channel_free(stranger->channel);
    if (stranger->descriptor >= 0)
        close(stranger->descriptor);
    free(stranger);
}
VMI_EVENT_CALLBACK(forget)

static void forget_oldest(const struct vmi_server *server)
{
    forget(VMI_CONTAINER_OF(server->strangers.next, struct stranger, node));
}

static void admit(void *context)
{
    struct stranger *stranger = context;
    const struct vmi_server_setup *setup = &stranger->server->setup;
    struct vmi_channel *channel = stranger->channel;
    stranger->channel = NULL;
    forget(stranger);
    setup->admit(setup->context, channel, vmi_channel_user(channel));
}

static void turn_away(void *context, VMI_UNUSED vmi_status status, const char *reason)
{
    struct stranger *stranger = context;
    vmi_log(VMI_LOG_WARNING, "refused %s: %s", vmi_ip_address_text(&stranger->from).text, reason);
    forget(stranger);
}

static void check_caller(struct stranger *stranger)
{
    struct vmi_relay_account *account = NULL;
    struct vmi_reader request;
    int descriptor = stranger->descriptor;
    vmi_status status = vmi_switchboard_check(stranger->server->setup.switchboard,
                                              &stranger->caller, descriptor, &account, &request);
    if (status == VMI_BUSY)
        return;
    if (status == VMI_OK) {
        vmi_event_free(&stranger->readable);
        stranger->descriptor = -1;
        account->serve(account->context, descriptor, &request);
    }
    forget(stranger);
}

/* A connection costs a TLS session only once it has spoken. */
static void hear(struct stranger *stranger)
{
    const struct vmi_server *server = stranger->server;
    char first = '\0';
    if (!stranger->calls_relay && recv(stranger->descriptor, &first, 1, MSG_PEEK) == 1)
        stranger->calls_relay = server->setup.switchboard && first == VMI_RELAY_MAGIC[0];
    if (stranger->calls_relay) {
        check_caller(stranger);
    } else if (first == '\0' || !server->setup.secrets) {
        forget(stranger);
    } else {
        struct vmi_channel_handlers handlers = {
            .context = stranger, .closed = turn_away, .ready = admit};
        vmi_event_free(&stranger->readable);
        stranger->channel =
            vmi_channel_accept(server->base, stranger->descriptor, server->setup.secrets,
                               server->setup.protocol, &handlers);
        stranger->descriptor = -1;
    }
}
VMI_EVENT_CALLBACK(hear)

static void meet(struct vmi_server *server, int descriptor, const struct vmi_ip_address *from)
{
    if (server->stranger_count == server->stranger_limit)
        forget_oldest(server);
    struct stranger *stranger = vmi_allocate_zeroed(1, sizeof *stranger);
    stranger->server = server;
    stranger->from = *from;
    stranger->descriptor = descriptor;
    stranger->readable =
        vmi_event_new(server->base, descriptor, EV_READ | EV_PERSIST, hear_event, stranger);
    stranger->limit = vmi_event_new(server->base, -1, 0, forget_event, stranger);
    event_add(stranger->readable, NULL);
    vmi_event_after(stranger->limit, VMI_HANDSHAKE_SECONDS * VMI_SECOND);
    vmi_list_append(&server->strangers, &stranger->node);
    server->stranger_count++;
}

static void accept_some(struct vmi_server *server)
{
    vmi_status status = VMI_OK;
    for (unsigned i = 0; i < ACCEPTS_PER_TURN && status == VMI_OK; i++) {
        int descriptor = -1;
        struct vmi_ip_address from;
        status = vmi_socket_accept(server->listener, &descriptor, &from);
        if (status == VMI_OK)
            meet(server, descriptor, &from);
    }
    if (status != VMI_FAILED) {
        event_add(server->acceptable, NULL);
        return;
    }
    /* Out of descriptors, most likely. The listener stays readable, and must not be spun on. */
    vmi_log(VMI_LOG_WARNING, "cannot accept a connection: %s", strerror(errno));
    vmi_event_after(server->resume, ACCEPT_PAUSE);
}
VMI_EVENT_CALLBACK(accept_some)

struct vmi_server *vmi_server_start(struct event_base *base, int listener,
                                    const struct vmi_server_setup *setup)
{
    struct vmi_server *server = vmi_allocate_zeroed(1, sizeof *server);
    server->base = base;
    server->setup = *setup;
    server->listener = listener;
    server->stranger_limit = VMI_MIN(vmi_descriptor_limit() / 4, (size_t) STRANGER_LIMIT);
    vmi_list_init(&server->strangers);
    server->acceptable = vmi_event_new(base, listener, EV_READ, accept_some_event, server);
    server->resume = vmi_event_new(base, -1, 0, accept_some_event, server);
    event_add(server->acceptable, NULL);
    return server;
}

void vmi_server_free(struct vmi_server *server)
{
    if (!server)
        return;
    vmi_list_for_each (node, &server->strangers)
        forget(VMI_CONTAINER_OF(node, struct stranger, node));
    vmi_event_free(&server->acceptable);
    vmi_event_free(&server->resume);
    close(server->listener);
    free(server);
}

size_t vmi_descriptor_limit(void)
{
    struct rlimit limit = {0};
    getrlimit(RLIMIT_NOFILE, &limit);
    return limit.rlim_cur;
}

void vmi_descriptor_limit_raise(void)
{
    struct rlimit limit;
    if (getrlimit(RLIMIT_NOFILE, &limit) != 0)
        return;
    limit.rlim_cur = limit.rlim_max;
    setrlimit(RLIMIT_NOFILE, &limit);
}

VMI_EVENT_CALLBACK(event_base_loopbreak)

void vmi_server_run(struct event_base *base)
{
    signal(SIGPIPE, SIG_IGN);
    vmi_descriptor_limit_raise();
    struct event *interrupt =
        vmi_event_new(base, SIGINT, EV_SIGNAL, event_base_loopbreak_event, base);
    struct event *terminate =
        vmi_event_new(base, SIGTERM, EV_SIGNAL, event_base_loopbreak_event, base);
    event_add(interrupt, NULL);
    event_add(terminate, NULL);
    event_base_dispatch(base);
    event_free(interrupt);
    event_free(terminate);
}
