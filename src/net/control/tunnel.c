#include "net/control/tunnel.h"

#include "net/control/loop.h"
#include "net/socket.h"
#include "util/log.h"
#include "util/memory.h"

#include <errno.h>
#include <event2/buffer.h>
#include <stdlib.h>
#include <unistd.h>

enum {
    PIECE_SIZE = 64 * 1024,
    /* Past this the streams take turns, so that a small write waits for little. */
    BACKLOG_LIMIT = 2 * PIECE_SIZE,
    SEAL = 1, /* the last byte of every message, which a torn one lacks */
};

/* Each starts with the stream's number. */
enum stream_message {
    OPEN = VMI_TUNNEL_TYPE_LIMIT, /* purpose */
    DATA,                         /* bytes */
    CREDIT,                       /* count of bytes */
    END,                          /* of one direction */
    CLOSE,                        /* whether by a reset */
};

struct stream {
    struct vmi_list node, turn;
    struct vmi_tunnel *tunnel;
    uint32_t number;
    int descriptor;
    struct event *readable, *writable;
    struct evbuffer *pending;
    uint32_t credit, owed;
    bool input_ended, other_ended, other_closed, is_unwritable;
};

struct vmi_tunnel {
    struct event_base *base;
    struct vmi_tunnel_handlers handlers;
    struct vmi_numbered numbered;
    struct vmi_list streams, turns;
    uint32_t stream_count, next_number;
    uint64_t last_heard, silent_ticks;
};

void vmi_tunnel_send(struct vmi_tunnel *tunnel, uint16_t type, struct vmi_writer *body)
{
    vmi_write_u8(body, SEAL);
    vmi_numbered_send(&tunnel->numbered, type, body->bytes, body->size);
    vmi_writer_free(body);
}

static void tell(struct vmi_tunnel *tunnel, enum stream_message type, uint32_t number,
                 uint32_t value)
{
    struct vmi_writer body = {0};
    vmi_write_u32(&body, number);
    vmi_write_u32(&body, value);
    vmi_tunnel_send(tunnel, type, &body);
}

static void free_stream(struct stream *stream, bool by_reset)
{
    vmi_event_free(&stream->readable);
    vmi_event_free(&stream->writable);
    evbuffer_free(stream->pending);
    vmi_socket_reset_on_close(stream->descriptor, by_reset);
    close(stream->descriptor);
    vmi_list_remove(&stream->node);
    vmi_list_remove(&stream->turn);
    stream->tunnel->stream_count--;
    free(stream);
}

static void close_stream(struct stream *stream, bool by_reset)
{
    if (!stream->other_closed)
        tell(stream->tunnel, CLOSE, stream->number, by_reset);
    free_stream(stream, by_reset);
}

/* A socket that takes no more may still hold last words, so it is read to its end. */
static void close_if_done(struct stream *stream)
{
    bool is_flushed = evbuffer_get_length(stream->pending) == 0;
    if (is_flushed && stream->other_ended)
        shutdown(stream->descriptor, SHUT_WR);
    if (is_flushed && (stream->other_closed ||
                       (stream->input_ended && (stream->other_ended || stream->is_unwritable))))
        close_stream(stream, false);
}

static void read_piece(struct stream *stream)
{
    uint8_t piece[PIECE_SIZE];
    ssize_t size = recv(stream->descriptor, piece, VMI_MIN(sizeof piece, stream->credit), 0);
    if (size == 0) {
        stream->input_ended = true;
        tell(stream->tunnel, END, stream->number, 0);
        close_if_done(stream);
        return;
    }
    if (size < 0 && errno != EAGAIN && errno != EINTR) {
        close_stream(stream, true);
        return;
    }
    if (size > 0) {
        struct vmi_writer body = {0};
        vmi_write_u32(&body, stream->number);
        vmi_write_raw(&body, piece, (size_t) size);
        vmi_tunnel_send(stream->tunnel, DATA, &body);
        stream->credit -= (uint32_t) size;
    }
    if (stream->credit > 0)
        event_add(stream->readable, NULL);
}

static void await_turn(struct stream *stream)
{
    struct vmi_tunnel *tunnel = stream->tunnel;
    const struct vmi_channel *channel = tunnel->numbered.carrier;
    if (channel && vmi_channel_backlog(channel) < BACKLOG_LIMIT)
        read_piece(stream);
    else
        vmi_list_append(&tunnel->turns, &stream->turn);
}
VMI_EVENT_CALLBACK(await_turn)

static void give_turns(void *context)
{
    struct vmi_tunnel *tunnel = context;
    vmi_list_for_each (turn, &tunnel->turns) {
        vmi_list_remove(turn);
        read_piece(VMI_CONTAINER_OF(turn, struct stream, turn));
    }
}

static void flush(struct stream *stream)
{
    size_t before = evbuffer_get_length(stream->pending);
    int failure = 0;
    if (before > 0 && !stream->is_unwritable &&
        evbuffer_write(stream->pending, stream->descriptor) < 0)
        failure = errno;
    if (failure && failure != EAGAIN && failure != EINTR && failure != EPIPE) {
        close_stream(stream, true);
        return;
    }
    stream->is_unwritable |= failure == EPIPE;
    if (stream->is_unwritable)
        evbuffer_drain(stream->pending, before);
    stream->owed += (uint32_t) (before - evbuffer_get_length(stream->pending));
    if (stream->owed >= VMI_TUNNEL_WINDOW / 8) {
        tell(stream->tunnel, CREDIT, stream->number, stream->owed);
        stream->owed = 0;
    }
    if (evbuffer_get_length(stream->pending) > 0)
        event_add(stream->writable, NULL);
    close_if_done(stream);
}
VMI_EVENT_CALLBACK(flush)

static void add_stream(struct vmi_tunnel *tunnel, uint32_t number, int descriptor)
{
    struct stream *stream = vmi_allocate(sizeof *stream);
    *stream = (struct stream){
        .tunnel = tunnel,
        .number = number,
        .descriptor = descriptor,
        .readable = vmi_event_new(tunnel->base, descriptor, EV_READ, await_turn_event, stream),
        .writable = vmi_event_new(tunnel->base, descriptor, EV_WRITE, flush_event, stream),
        .pending = evbuffer_new(),
        .credit = VMI_TUNNEL_WINDOW,
    };
    if (!stream->pending)
        vmi_fatal("out of memory for a stream");
    evutil_make_socket_nonblocking(descriptor);
    vmi_list_init(&stream->turn);
    vmi_list_append(&tunnel->streams, &stream->node);
    tunnel->stream_count++;
    event_add(stream->readable, NULL);
}

void vmi_tunnel_open(struct vmi_tunnel *tunnel, uint16_t purpose, int descriptor)
{
    if (tunnel->stream_count >= VMI_TUNNEL_STREAM_LIMIT) {
        close(descriptor);
        return;
    }
    tell(tunnel, OPEN, tunnel->next_number, purpose);
    add_stream(tunnel, tunnel->next_number, descriptor);
    tunnel->next_number += 2;
}

static void accept_stream(struct vmi_tunnel *tunnel, uint32_t number, uint16_t purpose)
{
    int descriptor = tunnel->stream_count < VMI_TUNNEL_STREAM_LIMIT
                         ? tunnel->handlers.accept(tunnel->handlers.context, purpose)
                         : -1;
    if (descriptor < 0)
        tell(tunnel, CLOSE, number, true);
    else
        add_stream(tunnel, number, descriptor);
}

static struct stream *find_stream(struct vmi_tunnel *tunnel, uint32_t number)
{
    vmi_list_for_each (node, &tunnel->streams)
        if (VMI_CONTAINER_OF(node, struct stream, node)->number == number)
            return VMI_CONTAINER_OF(node, struct stream, node);
    return NULL;
}

static bool take_data(struct stream *stream, const struct vmi_reader *body)
{
    if (stream->owed + evbuffer_get_length(stream->pending) + body->size > VMI_TUNNEL_WINDOW)
        return false;
    if (evbuffer_add(stream->pending, body->bytes, body->size) != 0)
        vmi_fatal("out of memory for a stream");
    flush(stream);
    return true;
}

static bool take_stream_message(struct vmi_tunnel *tunnel, uint16_t type, struct vmi_reader *body)
{
    uint32_t number = vmi_read_u32(body), value = type == DATA ? 0 : vmi_read_u32(body);
    struct stream *stream = find_stream(tunnel, number);
    if (body->failed || type > CLOSE || (type == OPEN && stream))
        return false;
    if (type == OPEN)
        accept_stream(tunnel, number, (uint16_t) value);
    if (!stream)
        return true; /* we closed it while this was on its way */
    if (type == DATA)
        return take_data(stream, body);
    if (type == CREDIT) {
        if (value == 0 || value > VMI_TUNNEL_WINDOW - stream->credit)
            return false;
        if (stream->credit == 0)
            event_add(stream->readable, NULL);
        stream->credit += value;
        return true;
    }
    stream->other_ended = true;
    stream->other_closed = type == CLOSE;
    if (type == CLOSE && value)
        free_stream(stream, true);
    else
        close_if_done(stream);
    return true;
}

void vmi_tunnel_detach(struct vmi_tunnel *tunnel)
{
    vmi_channel_free(tunnel->numbered.carrier);
    tunnel->numbered.carrier = NULL;
}

static void lose_channel(void *context, vmi_status status, const char *reason)
{
    struct vmi_tunnel *tunnel = context;
    struct vmi_error kept;
    vmi_error_set(&kept, "%s", reason);
    vmi_tunnel_detach(tunnel);
    tunnel->handlers.broken(tunnel->handlers.context, status, kept.text);
}

static void take_message(void *context, uint16_t type, struct vmi_reader *body)
{
    struct vmi_tunnel *tunnel = context;
    bool is_torn =
        type == VMI_NUMBERED_MESSAGE && (body->size == 0 || body->bytes[--body->size] != SEAL);
    if (type == 0 || is_torn) {
        lose_channel(tunnel, VMI_REFUSED, "the other end has gone");
        return;
    }
    vmi_status status = vmi_numbered_take(&tunnel->numbered, &type, body);
    if (status == VMI_OK && type < VMI_TUNNEL_TYPE_LIMIT)
        tunnel->handlers.message(tunnel->handlers.context, type, body);
    else if (status == VMI_INVALID ||
             (status == VMI_OK && !take_stream_message(tunnel, type, body)))
        lose_channel(tunnel, VMI_INVALID, "the other end sent a malformed message");
}

void vmi_tunnel_attach(struct vmi_tunnel *tunnel, struct vmi_channel *channel)
{
    vmi_tunnel_detach(tunnel);
    vmi_channel_set_handlers(
        channel,
        &(struct vmi_channel_handlers){tunnel, take_message, lose_channel, .drained = give_turns});
    vmi_numbered_resume(&tunnel->numbered, channel);
    tunnel->silent_ticks = 0;
}

uint64_t vmi_tunnel_tick(struct vmi_tunnel *tunnel)
{
    const struct vmi_channel *channel = tunnel->numbered.carrier;
    tunnel->silent_ticks++;
    if (channel && vmi_channel_last_heard(channel) != tunnel->last_heard) {
        tunnel->last_heard = vmi_channel_last_heard(channel);
        tunnel->silent_ticks = 0;
    }
    if (channel)
        vmi_numbered_send_receipt(&tunnel->numbered);
    return tunnel->silent_ticks;
}

struct vmi_tunnel *vmi_tunnel_create(struct event_base *base, bool is_opener,
                                     const struct vmi_tunnel_handlers *handlers)
{
    struct vmi_tunnel *tunnel = vmi_allocate(sizeof *tunnel);
    *tunnel = (struct vmi_tunnel){base, *handlers, .next_number = is_opener};
    vmi_numbered_init(&tunnel->numbered);
    vmi_list_init(&tunnel->streams);
    vmi_list_init(&tunnel->turns);
    return tunnel;
}

void vmi_tunnel_free(struct vmi_tunnel *tunnel)
{
    if (!tunnel)
        return;
    vmi_tunnel_detach(tunnel);
    vmi_list_for_each (node, &tunnel->streams)
        free_stream(VMI_CONTAINER_OF(node, struct stream, node), true);
    vmi_numbered_free(&tunnel->numbered);
    free(tunnel);
}
