/* On the wire: a greeting (magic, protocol name, version), then messages (size, type, body).
 *
 *   state      event                next
 *   DIALING    a socket             SHAKING
 *   SHAKING    TLS is established   GREETING, where a plain channel starts
 *   GREETING   the peer's greeting  OPEN
 *   any        an error or the end  CLOSED
 */
#include "net/control/channel.h"

#include "net/control/connector.h"
#include "net/control/loop.h"
#include "net/path_mtu.h"
#include "net/socket.h"
#include "util/base.h"
#include "util/log.h"
#include "util/memory.h"

#include <errno.h>
#include <event2/buffer.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static const char magic[] = "\x01VMIchan";

enum {
    MAGIC_SIZE = sizeof magic - 1,
    NAME_SIZE = 16,
    GREETING_SIZE = MAGIC_SIZE + NAME_SIZE + sizeof(uint32_t),
    HEAD_SIZE = sizeof(uint32_t) + sizeof(uint16_t),
    NOISE_LIMIT = 64 * 1024,
    PIECE_SIZE = 64 * 1024,
    PIECES_PER_TURN = 16,
    CONNECT_SECONDS = 5,
    KEEPALIVE_SECONDS = 4, /* finds a dropped flow in half the usual -link-timeout */
};

enum state { DIALING, SHAKING, GREETING, OPEN, CLOSED };

struct vmi_channel {
    enum state state;
    struct event_base *base;
    const struct vmi_protocol *protocol;
    struct vmi_channel_handlers handlers;
    int input, output;
    struct event *readable, *writable, *soon, *handshake_check;
    struct evbuffer *received, *backlog;
    struct vmi_lookup lookup;
    struct vmi_connector connector;
    struct vmi_tls *tls;
    struct vmi_secret secret;
    const struct vmi_secrets *secrets;
    const struct vmi_secret *user;
    uint64_t last_heard, handshake_deadline;
    bool finishing, output_ended, running, freed;
    vmi_status ending; /* VMI_OK until the input has ended */
    vmi_status write_failure;
    struct vmi_error reason;
};

static void release(struct vmi_channel *channel)
{
    vmi_lookup_cancel(&channel->lookup);
    vmi_connector_cancel(&channel->connector);
    vmi_event_free(&channel->readable);
    vmi_event_free(&channel->writable);
    vmi_event_free(&channel->soon);
    vmi_event_free(&channel->handshake_check);
    vmi_tls_free(channel->tls);
    if (channel->output >= 0 && channel->output != channel->input)
        close(channel->output);
    if (channel->input >= 0)
        close(channel->input);
    channel->tls = NULL;
    channel->input = channel->output = -1;
    channel->state = CLOSED;
}

static void run_soon(struct vmi_channel *channel)
{
    /* A timer, and not an active event, so that a busy channel leaves others their turn. */
    if (channel->state != CLOSED && !evtimer_pending(channel->soon, NULL))
        vmi_event_after(channel->soon, 0);
}

/* Ends the channel without delivering what has arrived. */
static void reject(struct vmi_channel *channel, vmi_status status, const char *reason)
{
    if (channel->input >= 0 && status != VMI_INVALID && status != VMI_REFUSED)
        vmi_socket_reset_on_close(channel->input, true);
    evbuffer_drain(channel->received, evbuffer_get_length(channel->received));
    channel->ending = vmi_fail(&channel->reason, status, "%s", reason);
    run_soon(channel);
}

static vmi_status explain_errno(struct vmi_error *error)
{
    if (errno == EAGAIN || errno == EINTR)
        return VMI_BUSY;
    return vmi_fail(error, errno == EPIPE ? VMI_CLOSED : VMI_FAILED, "%s", strerror(errno));
}

static vmi_status read_piece(struct vmi_channel *channel, struct vmi_error *error)
{
    uint8_t piece[PIECE_SIZE];
    size_t size = 0;
    if (channel->tls) {
        vmi_status status = vmi_tls_read(channel->tls, piece, sizeof piece, &size, error);
        if (status != VMI_OK)
            return status;
    } else {
        ssize_t got = read(channel->input, piece, sizeof piece);
        if (got < 0)
            return explain_errno(error);
        if (got == 0)
            return vmi_fail(error, VMI_CLOSED, "the other end closed the connection");
        size = (size_t) got;
    }
    channel->last_heard = vmi_clock_now();
    if (evbuffer_add(channel->received, piece, size) != 0)
        vmi_fatal("out of memory for a message");
    return VMI_OK;
}

static vmi_status write_piece(struct vmi_channel *channel, struct vmi_error *error)
{
    size_t size = VMI_MIN(evbuffer_get_length(channel->backlog), (size_t) PIECE_SIZE);
    size_t contiguous = evbuffer_get_contiguous_space(channel->backlog);
    const uint8_t *bytes = evbuffer_pullup(channel->backlog, (ssize_t) VMI_MAX(size, contiguous));
    if (channel->tls) {
        vmi_status status = vmi_tls_write(channel->tls, bytes, size, &size, error);
        if (status != VMI_OK)
            return status;
    } else {
        ssize_t sent = send(channel->output, bytes, size, MSG_NOSIGNAL);
        if (sent < 0 && errno == ENOTSOCK)
            sent = write(channel->output, bytes, size);
        if (sent < 0)
            return explain_errno(error);
        size = (size_t) sent;
    }
    evbuffer_drain(channel->backlog, size);
    return VMI_OK;
}

static void end_output(struct vmi_channel *channel)
{
    channel->output_ended = true;
    evbuffer_drain(channel->backlog, evbuffer_get_length(channel->backlog));
    vmi_event_free(&channel->writable);
    shutdown(channel->output, SHUT_WR);
    if (channel->output != channel->input) {
        close(channel->output);
        channel->output = -1;
    }
}

static void flush(struct vmi_channel *channel)
{
    if (channel->output_ended)
        return;
    bool had_backlog = vmi_channel_backlog(channel) > 0;
    struct vmi_error error;
    vmi_status status = VMI_OK;
    while (status == VMI_OK && vmi_channel_backlog(channel) > 0)
        status = write_piece(channel, &error);
    if (status == VMI_BUSY) {
        event_add(channel->writable, NULL);
        return;
    }
    /* The peer's last words may still be unread, so it is the input that ends the channel. */
    channel->write_failure = status;
    if (status != VMI_OK || channel->finishing)
        end_output(channel);
    if (had_backlog && channel->handlers.drained)
        channel->handlers.drained(channel->handlers.context);
}

static void skip_noise(struct vmi_channel *channel)
{
    ssize_t noise = evbuffer_search(channel->received, magic, MAGIC_SIZE, NULL).pos;
    if (noise <= 0 || channel->tls)
        return;
    vmi_log(VMI_LOG_WARNING, "skipped other output on a control channel: %.*s", (int) noise,
            (const char *) evbuffer_pullup(channel->received, noise));
    evbuffer_drain(channel->received, (size_t) noise);
}

static void take_greeting(struct vmi_channel *channel)
{
    skip_noise(channel);
    const uint8_t *bytes = evbuffer_pullup(channel->received, GREETING_SIZE);
    if (!bytes)
        return;
    if (memcmp(bytes, magic, MAGIC_SIZE) != 0) {
        if (channel->tls || evbuffer_get_length(channel->received) > NOISE_LIMIT)
            reject(channel, VMI_INVALID, "the other end is no program of MPICH-VMI");
        return;
    }
    struct vmi_reader greeting = vmi_reader_of(bytes + MAGIC_SIZE, GREETING_SIZE - MAGIC_SIZE);
    char name[NAME_SIZE + 1] = "";
    vmi_read_raw(&greeting, name, NAME_SIZE);
    uint32_t version = vmi_read_u32(&greeting);
    evbuffer_drain(channel->received, GREETING_SIZE);
    const struct vmi_protocol *ours = channel->protocol;
    struct vmi_error error;
    if (strcmp(name, ours->name) != 0) {
        vmi_error_set(&error, "the other end is \"%s\", and not \"%s\"", name, ours->name);
        reject(channel, VMI_INVALID, error.text);
    } else if (version != ours->version) {
        vmi_error_set(&error,
                      "the other end speaks version %u of the %s protocol, and this end version "
                      "%u. Install the same release of MPICH-VMI at both.",
                      version, name, ours->version);
        reject(channel, VMI_INVALID, error.text);
    } else {
        channel->state = OPEN;
        vmi_event_free(&channel->handshake_check);
        if (channel->handlers.ready)
            channel->handlers.ready(channel->handlers.context);
    }
}

static bool deliver_one(struct vmi_channel *channel)
{
    uint8_t head_bytes[HEAD_SIZE];
    if (evbuffer_copyout(channel->received, head_bytes, HEAD_SIZE) != HEAD_SIZE)
        return false;
    struct vmi_reader head = vmi_reader_of(head_bytes, HEAD_SIZE);
    size_t size = vmi_read_u32(&head);
    uint16_t type = vmi_read_u16(&head);
    if (size > channel->protocol->message_limit) {
        struct vmi_error error;
        vmi_error_set(&error, "a message of %zu bytes is past the limit of %u", size,
                      channel->protocol->message_limit);
        reject(channel, VMI_INVALID, error.text);
        return false;
    }
    if (evbuffer_get_length(channel->received) < HEAD_SIZE + size)
        return false;
    const uint8_t *bytes = evbuffer_pullup(channel->received, (ssize_t) (HEAD_SIZE + size));
    if (!bytes)
        vmi_fatal("out of memory for a message");
    struct vmi_reader body = vmi_reader_of(bytes + HEAD_SIZE, size);
    channel->handlers.message(channel->handlers.context, type, &body);
    evbuffer_drain(channel->received, HEAD_SIZE + size);
    return true;
}

static bool is_listening(const struct vmi_channel *channel)
{
    return channel->state != CLOSED;
}

static void receive(struct vmi_channel *channel)
{
    for (unsigned pieces = 0; is_listening(channel); pieces++) {
        if (channel->state == GREETING)
            take_greeting(channel);
        while (channel->state == OPEN && deliver_one(channel))
            continue;
        if (!is_listening(channel) || channel->ending != VMI_OK)
            return;
        if (pieces == PIECES_PER_TURN) {
            run_soon(channel);
            return;
        }
        vmi_status status = read_piece(channel, &channel->reason);
        if (status == VMI_BUSY)
            return;
        /* A write that meets a reset takes the error, and leaves the input an orderly end. */
        if (status == VMI_CLOSED && channel->write_failure == VMI_FAILED)
            status = vmi_fail(&channel->reason, VMI_FAILED, "%s", strerror(ECONNRESET));
        channel->ending = status;
    }
}

static void shake(struct vmi_channel *channel)
{
    struct vmi_error error;
    vmi_status status = vmi_tls_handshake(channel->tls, &error);
    if (status == VMI_OK)
        channel->state = GREETING;
    else if (status != VMI_BUSY)
        reject(channel, status, error.text);
    else if (vmi_tls_wants_write(channel->tls))
        event_add(channel->writable, NULL);
}

static void run(struct vmi_channel *channel)
{
    channel->running = true;
    if (channel->state == SHAKING && channel->ending == VMI_OK)
        shake(channel);
    if (channel->state == GREETING || channel->state == OPEN) {
        flush(channel);
        receive(channel);
    }
    if (channel->ending != VMI_OK && is_listening(channel)) {
        release(channel);
        channel->handlers.closed(channel->handlers.context, channel->ending, channel->reason.text);
    }
    if (channel->readable)
        event_add(channel->readable, NULL);
    channel->running = false;
    if (channel->freed)
        vmi_channel_free(channel);
}
VMI_EVENT_CALLBACK(run)

static void check_handshake(struct vmi_channel *channel)
{
    if (vmi_clock_now() >= channel->handshake_deadline)
        reject(channel, VMI_TIMEOUT, "the other end does not answer the TLS handshake");
    else if (vmi_mtu_probe_is_lost(channel->output))
        reject(channel, VMI_FAILED, "the path drops large packets; check its MTU");
    else
        vmi_event_after(channel->handshake_check, VMI_MTU_CHECK_INTERVAL);
}
VMI_EVENT_CALLBACK(check_handshake)

static struct vmi_channel *create(struct event_base *base, const struct vmi_protocol *protocol,
                                  const struct vmi_channel_handlers *handlers)
{
    struct vmi_channel *channel = vmi_allocate_zeroed(1, sizeof *channel);
    channel->base = base;
    channel->protocol = protocol;
    channel->handlers = *handlers;
    channel->input = channel->output = -1;
    channel->last_heard = vmi_clock_now();
    channel->soon = vmi_event_new(base, -1, 0, run_event, channel);
    channel->received = evbuffer_new();
    channel->backlog = evbuffer_new();
    char name[NAME_SIZE] = "";
    snprintf(name, sizeof name, "%s", protocol->name);
    struct vmi_writer greeting = {0};
    vmi_write_raw(&greeting, magic, MAGIC_SIZE);
    vmi_write_raw(&greeting, name, sizeof name);
    vmi_write_u32(&greeting, protocol->version);
    if (!channel->received || !channel->backlog ||
        evbuffer_add(channel->backlog, greeting.bytes, greeting.size) != 0)
        vmi_fatal("out of memory for a channel");
    vmi_writer_free(&greeting);
    return channel;
}

static void attach(struct vmi_channel *channel, int input, int output, struct vmi_tls *tls)
{
    channel->input = input;
    channel->output = output;
    channel->tls = tls;
    channel->state = tls ? SHAKING : GREETING;
    evutil_make_socket_nonblocking(input);
    evutil_make_socket_nonblocking(output);
    channel->readable =
        vmi_event_new(channel->base, input, EV_READ | EV_PERSIST, run_event, channel);
    channel->writable = vmi_event_new(channel->base, output, EV_WRITE, run_event, channel);
    if (tls) {
        vmi_socket_keep_alive(input, KEEPALIVE_SECONDS);
        channel->handshake_check =
            vmi_event_new(channel->base, -1, 0, check_handshake_event, channel);
        channel->handshake_deadline = vmi_clock_now() + VMI_HANDSHAKE_SECONDS * VMI_SECOND;
        vmi_event_after(channel->handshake_check, VMI_MTU_CHECK_INTERVAL);
    }
    run_soon(channel);
}

struct vmi_channel *vmi_channel_open(struct event_base *base, int input, int output,
                                     const struct vmi_protocol *protocol,
                                     const struct vmi_channel_handlers *handlers)
{
    struct vmi_channel *channel = create(base, protocol, handlers);
    attach(channel, input, output, NULL);
    return channel;
}

static void start_client(void *context, int descriptor, const char *failure)
{
    struct vmi_channel *channel = context;
    const struct vmi_secret *secret = &channel->secret;
    if (descriptor < 0)
        reject(channel, VMI_FAILED, failure);
    else
        attach(channel, descriptor, descriptor,
               vmi_tls_client(descriptor, secret->id, sizeof secret->id, secret->key));
}

static void call_server(void *context, const struct vmi_ip_addresses *addresses,
                        const char *failure)
{
    struct vmi_channel *channel = context;
    if (!addresses) {
        reject(channel, VMI_NOT_FOUND, failure);
        return;
    }
    struct vmi_call_plan plan = {.addresses = *addresses,
                                 .reach_nanoseconds = CONNECT_SECONDS * VMI_SECOND};
    vmi_connector_start(&channel->connector, channel->base, &plan, start_client, channel);
}

struct vmi_channel *vmi_channel_dial(struct event_base *base, const struct vmi_host_port *host_port,
                                     const struct vmi_secret *secret,
                                     const struct vmi_protocol *protocol,
                                     const struct vmi_channel_handlers *handlers)
{
    struct vmi_channel *channel = create(base, protocol, handlers);
    channel->secret = *secret;
    vmi_lookup_start(&channel->lookup, base, host_port, call_server, channel);
    return channel;
}

struct vmi_channel *vmi_channel_call(struct event_base *base,
                                     const struct vmi_ip_addresses *addresses,
                                     const struct vmi_secret *secret,
                                     const struct vmi_protocol *protocol,
                                     const struct vmi_channel_handlers *handlers)
{
    struct vmi_channel *channel = create(base, protocol, handlers);
    channel->secret = *secret;
    call_server(channel, addresses, NULL);
    return channel;
}

struct vmi_channel *vmi_channel_connect(struct event_base *base, int descriptor,
                                        const struct vmi_secret *secret,
                                        const struct vmi_protocol *protocol,
                                        const struct vmi_channel_handlers *handlers)
{
    struct vmi_channel *channel = create(base, protocol, handlers);
    channel->secret = *secret;
    start_client(channel, descriptor, "no socket");
    return channel;
}

static bool find_user(void *context, const void *identity, size_t size, uint8_t key[VMI_KEY_SIZE])
{
    struct vmi_channel *channel = context;
    channel->user = vmi_secrets_find(channel->secrets, identity, size);
    if (channel->user)
        memcpy(key, channel->user->key, VMI_KEY_SIZE);
    return channel->user != NULL;
}

struct vmi_channel *vmi_channel_accept(struct event_base *base, int descriptor,
                                       const struct vmi_secrets *secrets,
                                       const struct vmi_protocol *protocol,
                                       const struct vmi_channel_handlers *handlers)
{
    struct vmi_channel *channel = create(base, protocol, handlers);
    channel->secrets = secrets;
    attach(channel, descriptor, descriptor, vmi_tls_server(descriptor, find_user, channel));
    return channel;
}

void vmi_channel_set_handlers(struct vmi_channel *channel,
                              const struct vmi_channel_handlers *handlers)
{
    channel->handlers = *handlers;
}

void vmi_channel_send(struct vmi_channel *channel, uint16_t type, const void *body, size_t size)
{
    if (channel->state == CLOSED || channel->output_ended || channel->finishing)
        return;
    struct vmi_writer head = {0};
    vmi_write_u32(&head, (uint32_t) VMI_MIN(size, UINT32_MAX));
    vmi_write_u16(&head, type);
    if (evbuffer_add(channel->backlog, head.bytes, head.size) != 0 ||
        (size > 0 && evbuffer_add(channel->backlog, body, size) != 0))
        vmi_fatal("out of memory for a message");
    vmi_writer_free(&head);
    run_soon(channel);
}

void vmi_channel_send_writer(struct vmi_channel *channel, uint16_t type, struct vmi_writer *body)
{
    vmi_channel_send(channel, type, body->bytes, body->size);
    vmi_writer_free(body);
}

size_t vmi_channel_backlog(const struct vmi_channel *channel)
{
    return channel->state == CLOSED ? 0 : evbuffer_get_length(channel->backlog);
}

uint64_t vmi_channel_last_heard(const struct vmi_channel *channel)
{
    return channel->last_heard;
}

int vmi_channel_descriptor(const struct vmi_channel *channel)
{
    return channel->input;
}

const struct vmi_secret *vmi_channel_user(const struct vmi_channel *channel)
{
    return channel->state == OPEN ? channel->user : NULL;
}

void vmi_channel_finish(struct vmi_channel *channel)
{
    channel->finishing = true;
    run_soon(channel);
}

void vmi_channel_reset(struct vmi_channel *channel)
{
    if (channel && channel->input >= 0)
        vmi_socket_reset_on_close(channel->input, true);
    vmi_channel_free(channel);
}

void vmi_channel_free(struct vmi_channel *channel)
{
    if (!channel)
        return;
    release(channel);
    channel->freed = true;
    if (channel->running)
        return;
    evbuffer_free(channel->received);
    evbuffer_free(channel->backlog);
    free(channel);
}
