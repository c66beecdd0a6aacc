#include "saboteur.h"

#include "net/socket.h"
#include "util/base.h"
#include "util/log.h"
#include "util/memory.h"

#include <errno.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { DOOR_LIMIT = 4, CALL_LIMIT = 400, BUFFER_SIZE = 16 * 1024, LONGEST_CALM = 2000000 };

/* What comes from one end of a connection. */
struct flow {
    int socket; /* -1 once closed */
    size_t total, held, forwarded;
    uint8_t buffer[BUFFER_SIZE];
    struct vmi_writer record;
};

struct call {
    struct flow flows[2]; /* the dialer's first */
    bool silent;
};

struct saboteur {
    pthread_t thread;
    pthread_mutex_t lock;
    atomic_bool must_stop, swallows;
    struct saboteur_plan plan;
    size_t calm; /* bytes until the next fault */
    unsigned door_count, call_count;
    int doors[DOOR_LIMIT];
    struct vmi_ip_address targets[DOOR_LIMIT];
    struct call *calls[CALL_LIMIT];
};

int saboteur_dial(const struct vmi_ip_address *address)
{
    int descriptor = socket(address->any.sa_family, SOCK_STREAM, 0), on = 1;
    if (descriptor < 0)
        vmi_fatal("no socket: %s", strerror(errno));
    setsockopt(descriptor, IPPROTO_TCP, TCP_NODELAY, &on, sizeof on);
    if (connect(descriptor, &address->any, vmi_ip_address_size(address)) == 0)
        return descriptor;
    close(descriptor);
    return -1;
}

static void end_call(struct call *call)
{
    for (struct flow *flow = call->flows; flow < call->flows + 2; flow++) {
        if (flow->socket >= 0) {
            vmi_socket_reset_on_close(flow->socket, true);
            close(flow->socket);
        }
        flow->socket = -1;
    }
}

static void answer(struct saboteur *saboteur, unsigned door)
{
    unsigned slot = saboteur->plan.records ? saboteur->call_count : 0;
    while (slot < saboteur->call_count && saboteur->calls[slot]->flows[0].socket >= 0)
        slot++;
    int caller;
    if (slot == CALL_LIMIT || vmi_socket_accept(saboteur->doors[door], &caller, NULL) != VMI_OK)
        return;
    if (slot == saboteur->call_count)
        saboteur->calls[saboteur->call_count++] = vmi_allocate(sizeof(struct call));
    struct call *call = memset(saboteur->calls[slot], 0, sizeof *call);
    call->flows[0].socket = caller;
    call->flows[1].socket = saboteur_dial(&saboteur->targets[door]);
    if (call->flows[1].socket < 0)
        end_call(call);
}

/* Calms of every order of magnitude, so that faults hit handshakes too. */
static void draw_calm(struct saboteur *saboteur)
{
    unsigned *seed = &saboteur->plan.seed;
    saboteur->calm = (size_t) (rand_r(seed) % LONGEST_CALM >> rand_r(seed) % 12);
}

static void perhaps_sabotage(struct saboteur *saboteur, struct call *call, struct flow *flow)
{
    struct saboteur_plan *plan = &saboteur->plan;
    if (plan->count == 0 || saboteur->calm >= flow->held) {
        saboteur->calm -= flow->held;
        return;
    }
    unsigned fault;
    do
        fault = 1U << rand_r(&plan->seed) % 3;
    while (!(fault & plan->faults));
    if (fault == SABOTEUR_FLIP)
        flow->buffer[saboteur->calm] ^= (uint8_t) (1U << rand_r(&plan->seed) % 8);
    else if (fault == SABOTEUR_SILENCE)
        call->silent = true;
    else
        end_call(call);
    plan->count--;
    draw_calm(saboteur);
}

static void forward(struct saboteur *saboteur, struct call *call, unsigned side)
{
    struct flow *flow = &call->flows[side];
    if (flow->forwarded == flow->held) {
        ssize_t size = recv(flow->socket, flow->buffer, sizeof flow->buffer, MSG_DONTWAIT);
        if (size == 0 || (size < 0 && errno != EAGAIN))
            end_call(call);
        if (size <= 0)
            return;
        flow->held = (size_t) size;
        flow->forwarded = saboteur->swallows ? flow->held : 0;
        flow->total += flow->held;
        if (saboteur->plan.records)
            vmi_write_raw(&flow->record, flow->buffer, flow->held);
        perhaps_sabotage(saboteur, call, flow);
    }
    if (flow->socket < 0 || call->silent)
        return;
    ssize_t size = send(call->flows[!side].socket, flow->buffer + flow->forwarded,
                        flow->held - flow->forwarded, MSG_DONTWAIT | MSG_NOSIGNAL);
    if (size >= 0)
        flow->forwarded += (size_t) size;
    else if (errno != EAGAIN)
        end_call(call);
}

/* Moves what can move, and lists what to wait for. */
static nfds_t take_turn(struct saboteur *saboteur, struct pollfd *waits)
{
    nfds_t count = 0;
    for (unsigned door = 0; door < saboteur->door_count; door++) {
        answer(saboteur, door);
        waits[count++] = (struct pollfd){.fd = saboteur->doors[door], .events = POLLIN};
    }
    for (unsigned i = 0; i < 2 * saboteur->call_count; i++) {
        struct call *call = saboteur->calls[i / 2];
        const struct flow *flow = &call->flows[i % 2], *other = &call->flows[!(i % 2)];
        if (flow->socket < 0 || call->silent)
            continue;
        forward(saboteur, call, i % 2);
        waits[count++] = flow->forwarded < flow->held
                             ? (struct pollfd){.fd = other->socket, .events = POLLOUT}
                             : (struct pollfd){.fd = flow->socket, .events = POLLIN};
    }
    return count;
}

static void *run(void *argument)
{
    struct saboteur *saboteur = argument;
    struct pollfd waits[DOOR_LIMIT + 2 * CALL_LIMIT];
    while (!saboteur->must_stop) {
        pthread_mutex_lock(&saboteur->lock);
        nfds_t count = take_turn(saboteur, waits);
        pthread_mutex_unlock(&saboteur->lock);
        poll(waits, count, 10);
    }
    return NULL;
}

struct saboteur *saboteur_start(const struct saboteur_plan *plan)
{
    struct saboteur *saboteur = vmi_allocate_zeroed(1, sizeof *saboteur);
    saboteur->plan = *plan;
    draw_calm(saboteur);
    pthread_mutex_init(&saboteur->lock, NULL);
    if (pthread_create(&saboteur->thread, NULL, run, saboteur) != 0)
        vmi_fatal("no thread for the proxy");
    return saboteur;
}

struct vmi_ip_address saboteur_guard(struct saboteur *saboteur, const struct vmi_ip_address *target)
{
    struct vmi_listener listener;
    struct vmi_error error;
    if (vmi_socket_listen(&(struct vmi_listen_rules){.loopback_only = true}, &listener, &error) !=
        VMI_OK)
        vmi_fatal("%s", error.text);
    pthread_mutex_lock(&saboteur->lock);
    saboteur->doors[saboteur->door_count] = listener.descriptor;
    saboteur->targets[saboteur->door_count++] = *target;
    pthread_mutex_unlock(&saboteur->lock);
    return listener.addresses.items[0];
}

void saboteur_swallow(struct saboteur *saboteur)
{
    saboteur->swallows = true;
}

unsigned saboteur_faults_left(struct saboteur *saboteur)
{
    pthread_mutex_lock(&saboteur->lock);
    unsigned count = saboteur->plan.count;
    pthread_mutex_unlock(&saboteur->lock);
    return count;
}

unsigned saboteur_count_connections(struct saboteur *saboteur, size_t least)
{
    unsigned count = 0;
    pthread_mutex_lock(&saboteur->lock);
    for (unsigned i = 0; i < saboteur->call_count; i++)
        count += saboteur->calls[i]->flows[0].total >= least;
    pthread_mutex_unlock(&saboteur->lock);
    return count;
}

bool saboteur_has_seen(struct saboteur *saboteur, const char *text)
{
    bool seen = false;
    pthread_mutex_lock(&saboteur->lock);
    for (unsigned i = 0; i < 2 * saboteur->call_count; i++) {
        const struct vmi_writer *record = &saboteur->calls[i / 2]->flows[i % 2].record;
        seen |= record->size > 0 && memmem(record->bytes, record->size, text, strlen(text));
    }
    pthread_mutex_unlock(&saboteur->lock);
    return seen;
}

void saboteur_copy_first_call(struct saboteur *saboteur, struct vmi_writer *bytes)
{
    pthread_mutex_lock(&saboteur->lock);
    const struct vmi_writer *record = &saboteur->calls[0]->flows[0].record;
    vmi_write_raw(bytes, record->bytes, record->size);
    pthread_mutex_unlock(&saboteur->lock);
}

void saboteur_stop(struct saboteur *saboteur)
{
    saboteur->must_stop = true;
    pthread_join(saboteur->thread, NULL);
    for (unsigned door = 0; door < saboteur->door_count; door++)
        close(saboteur->doors[door]);
    for (unsigned i = 0; i < saboteur->call_count; i++) {
        end_call(saboteur->calls[i]);
        vmi_writer_free(&saboteur->calls[i]->flows[0].record);
        vmi_writer_free(&saboteur->calls[i]->flows[1].record);
        free(saboteur->calls[i]);
    }
    free(saboteur);
}
