/* A rail that is one plain connection. Small frames pass through buffers, so that one system call
 * moves many. Large bodies go between the socket and the user's memory. */
#include "netmod/device/tcp/state.h"

#include "net/path_mtu.h"
#include "util/log.h"
#include "util/memory.h"

#include <errno.h>
#include <stdlib.h>

enum {
    HEADER_SIZE = sizeof(struct vmi_tcp_frame_header),
    OUTBOX_LIMIT = 64 * 1024,
    /* Up to here a copy is cheaper than a longer list of parts. */
    LARGEST_COPIED_BODY = 2048,
    LARGE_BODY = 32 * 1024,
    SMALLEST_LENT_BODY = 32 * 1024,
    /* From here, the copy costs more than the answer that a lender waits for. */
    SMALLEST_LENT_MESSAGE = 256 * 1024,
    SCRATCH_SIZE = 32 * 1024,
    /* After a large body another is likely, so we read little more than its header. */
    CAUTIOUS_READ = 512,
    KEEPALIVE_SECONDS = 60,
};

struct stream {
    struct vmi_tcp_rail rail;
    struct vmi_tcp_connection connection;
    bool was_connected;
    uint64_t dialing_since; /* 0: we are not */
    uint64_t check_at, unanswered_for;

    /* A frame that has arrived in part: either some of its header, or all of that and a body. */
    uint8_t header_start[HEADER_SIZE];
    size_t header_received;
    struct vmi_tcp_frame_header header;
    uint8_t *body, *own_body;
    size_t body_received; /* padding included */
    bool follows_large_body;
};

static struct stream *stream_of(const struct vmi_tcp_rail *rail)
{
    return VMI_CONTAINER_OF(rail, struct stream, rail);
}

static void dial(struct vmi_tcp_rail *rail)
{
    struct stream *stream = stream_of(rail);
    if (stream->was_connected || stream->dialing_since)
        return;
    stream->dialing_since = vmi_clock_now();
    vmi_tcp_tend_by(rail->tcp, stream->dialing_since);
}

static void append(struct stream *stream, struct vmi_head head, const void *body, size_t size)
{
    vmi_tcp_frame_write(vmi_tcp_connection_extend(&stream->connection, vmi_tcp_frame_size(size)),
                        head, body, size);
}

static void write_now(struct stream *stream, struct vmi_head head, const void *body, size_t size)
{
    static uint8_t padding[8];
    if (size <= LARGEST_COPIED_BODY) {
        append(stream, head, body, size);
        vmi_tcp_connection_flush(&stream->connection);
        return;
    }
    struct vmi_tcp_frame_header header = vmi_tcp_frame_header(VMI_TCP_DATA, head, size);
    const struct iovec parts[] = {
        {&header, sizeof header}, {(void *) body, size}, {padding, -size % 8}};
    vmi_tcp_connection_write(&stream->connection, parts, VMI_COUNT_OF(parts), false);
}

/* The frame's last word can wait in the outbox. That keeps the kernel from ending each frame with a
 * small packet, and its flush pushes out what the kernel has held back. */
static void write_large(struct stream *stream, struct vmi_head head, const uint8_t *body,
                        size_t size, bool lends, bool gathers)
{
    struct vmi_tcp_connection *connection = &stream->connection;
    const struct vmi_tcp_frame_header header = vmi_tcp_frame_header(VMI_TCP_DATA, head, size);
    memcpy(vmi_tcp_connection_extend(connection, HEADER_SIZE), &header, HEADER_SIZE);
    size_t now = (gathers ? size - 1 : size) / 8 * 8;
    if (lends)
        vmi_tcp_connection_lend(connection, body, now, now < size);
    else
        vmi_tcp_connection_write(connection, &(struct iovec){(void *) body, now}, 1, now < size);
    if (now < size)
        memcpy(memset(vmi_tcp_connection_extend(connection, 8), 0, 8), body + now, size - now);
    if (now < size && !gathers)
        vmi_tcp_connection_flush(connection);
    stream->rail.has_gathered = gathers && !connection->blocked;
    if (gathers || connection->blocked)
        vmi_tcp_flush_later(&stream->rail, true);
}

static enum vmi_sent send_frame(struct vmi_rail *base, struct vmi_head head, const void *body,
                                size_t size, unsigned flags)
{
    struct vmi_tcp_rail *rail = vmi_tcp_rail_of(base);
    struct stream *stream = stream_of(rail);
    struct vmi_tcp_connection *connection = &stream->connection;
    if (VMI_UNLIKELY(rail->ended))
        return VMI_SENT_EAGER;
    bool fits = vmi_tcp_connection_unsent(connection) + vmi_tcp_frame_size(size) <= OUTBOX_LIMIT;
    if (VMI_UNLIKELY(connection->descriptor < 0)) {
        dial(rail);
    } else if (flags & (VMI_SEND_JOINED | VMI_SEND_LAZY) && size <= LARGEST_COPIED_BODY && fits) {
        append(stream, head, body, size);
        if (flags & VMI_SEND_LAZY)
            vmi_tcp_flush_later(rail, true);
        return VMI_SENT_EAGER;
    } else if (!connection->blocked && flags & VMI_SEND_LENT && size >= SMALLEST_LENT_BODY &&
               (connection->holds_pipe || vmi_tcp_pipe_is_ready(&rail->tcp->pipe))) {
        write_large(stream, head, body, size, true, flags & VMI_SEND_GATHER);
        return VMI_SENT_EAGER;
    } else if (!connection->blocked && size >= LARGE_BODY && vmi_tcp_in_burst(rail, flags) &&
               (size <= OUTBOX_LIMIT || vmi_tcp_connection_has_room(connection))) {
        write_large(stream, head, body, size, false, true);
        return VMI_SENT_EAGER;
    } else if (!connection->blocked && fits && vmi_tcp_in_burst(rail, flags)) {
        rail->has_gathered = true;
    } else if (!connection->blocked &&
               /* What the socket does not take of a body must be copied. */
               (size <= OUTBOX_LIMIT || vmi_tcp_connection_has_room(connection))) {
        write_now(stream, head, body, size);
        rail->has_gathered = false;
        vmi_tcp_note_write(rail, flags);
        if (connection->blocked)
            vmi_tcp_flush_later(rail, true);
        return VMI_SENT_EAGER;
    }
    if (fits)
        append(stream, head, body, size);
    vmi_tcp_flush_later(rail, fits);
    return fits ? VMI_SENT_EAGER : VMI_SENT_NOTHING;
}

static bool flush(struct vmi_tcp_rail *rail)
{
    rail->has_gathered = false;
    return vmi_tcp_connection_flush(&stream_of(rail)->connection);
}

static bool has_unsent(const struct vmi_tcp_rail *rail)
{
    const struct vmi_tcp_connection *connection = &stream_of(rail)->connection;
    return !rail->ended && (vmi_tcp_connection_unsent(connection) > 0 || connection->holds_pipe);
}

static void fail(struct stream *stream, const char *cause)
{
    struct vmi_error why;
    vmi_error_set(&why, "the connection broke: %s", cause);
    vmi_tcp_connection_close(&stream->connection);
    vmi_tcp_rail_fail(&stream->rail, &why);
}

static void start_body(struct stream *stream, const uint8_t *bytes, size_t size)
{
    const struct vmi_tcp_rail *rail = &stream->rail;
    const struct vmi_tcp_frame_header *header = &stream->header;
    stream->body = rail->tcp->owner.place(rail->rail.receiver, header->head, header->size);
    if (!stream->body)
        stream->body = stream->own_body = vmi_allocate(header->size);
    memcpy(stream->body, bytes, VMI_MIN(size, header->size));
    stream->body_received = size;
}

static void deliver(struct stream *stream, const void *body)
{
    const struct vmi_tcp_rail *rail = &stream->rail;
    rail->tcp->owner.deliver(rail->rail.receiver, stream->header.head, body, stream->header.size);
}

/* bytes start with a header. */
static void parse(struct stream *stream, const uint8_t *bytes, size_t size)
{
    while (size >= HEADER_SIZE) {
        stream->header = vmi_tcp_frame_header_at(bytes);
        if (VMI_UNLIKELY(stream->header.kind == VMI_TCP_GOODBYE && stream->rail.is_guest)) {
            stream->rail.ended = true;
            vmi_tcp_connection_close(&stream->connection);
            return;
        }
        if (VMI_UNLIKELY(stream->header.kind != VMI_TCP_DATA ||
                         stream->header.size > VMI_TCP_STREAM_BODY_LIMIT)) {
            fail(stream, "a damaged frame arrived");
            return;
        }
        stream->follows_large_body = stream->header.size >= LARGE_BODY;
        size_t frame_size = vmi_tcp_frame_size(stream->header.size);
        if (size < frame_size) {
            start_body(stream, bytes + HEADER_SIZE, size - HEADER_SIZE);
            size = 0;
            break;
        }
        deliver(stream, bytes + HEADER_SIZE);
        bytes += frame_size;
        size -= frame_size;
    }
    if (size > 0)
        memcpy(stream->header_start, bytes, size);
    stream->header_received = size;
}

/* Reads the rest of the body and what follows it. Returns as read does. *beyond is how much went to
 * next. */
static ssize_t read_body(struct stream *stream, struct iovec next, size_t *beyond)
{
    uint8_t padding[8];
    size_t size = stream->header.size, placed = VMI_MIN(stream->body_received, size);
    size_t missing = VMI_ROUND_UP(size, 8) - stream->body_received;
    struct iovec parts[] = {
        {stream->body + placed, size - placed}, {padding, missing - (size - placed)}, next};
    struct msghdr message = {.msg_iov = parts, .msg_iovlen = VMI_COUNT_OF(parts)};
    ssize_t result = recvmsg(stream->connection.descriptor, &message, 0);
    if (result <= 0)
        return result;
    stream->body_received += (size_t) result;
    if ((size_t) result >= missing) {
        *beyond = (size_t) result - missing;
        deliver(stream, stream->body);
        free(stream->own_body);
        stream->body = stream->own_body = NULL;
    }
    return result;
}

static unsigned receive(struct vmi_tcp_rail *rail, struct vmi_tcp_connection *connection)
{
    struct stream *stream = stream_of(rail);
    if (VMI_UNLIKELY(!rail->tcp->scratch))
        rail->tcp->scratch = vmi_allocate(HEADER_SIZE + SCRATCH_SIZE);
    uint8_t *scratch = rail->tcp->scratch;
    const struct iovec next = {scratch + stream->header_received,
                               stream->follows_large_body ? CAUTIOUS_READ : SCRATCH_SIZE};
    size_t size = 0;
    ssize_t result;
    if (stream->body) {
        result = read_body(stream, next, &size);
    } else {
        result = recv(connection->descriptor, next.iov_base, next.iov_len, 0);
        size = (size_t) result;
    }
    if (result < 0 && (errno == EAGAIN || errno == EINTR))
        return 0;
    if (result < 0 && errno == EFAULT)
        vmi_fatal("cannot receive a message: its buffer is not writable memory");
    if (result <= 0) {
        int cause = result < 0 ? errno : connection->write_error;
        fail(stream, cause ? strerror(cause) : "the peer closed it");
    } else if (size > 0) {
        if (stream->header_received > 0)
            memcpy(scratch, stream->header_start, stream->header_received);
        parse(stream, scratch, stream->header_received + size);
    }
    return 1;
}

static bool is_connected(const struct vmi_tcp_rail *rail, unsigned lane VMI_UNUSED)
{
    return stream_of(rail)->connection.descriptor >= 0;
}

static void attach(struct vmi_tcp_rail *rail, const struct vmi_tcp_newcomer *newcomer)
{
    struct stream *stream = stream_of(rail);
    stream->was_connected = true;
    stream->dialing_since = 0;
    vmi_socket_keep_alive(newcomer->descriptor, KEEPALIVE_SECONDS);
    vmi_tcp_connection_open(&stream->connection, newcomer->descriptor);
    flush(rail);
    vmi_tcp_tend_by(rail->tcp, 0);
}

static uint32_t epoch_of(const struct vmi_tcp_rail *rail, unsigned lane)
{
    return lane > 0 || stream_of(rail)->was_connected ? UINT32_MAX : 0;
}

/* The kernel would retry for a quarter of an hour. It doubles its pauses, so it may take twice as
 * long as an outage lasts to get over it. */
static uint64_t check_answers(struct stream *stream, uint64_t now)
{
    struct vmi_tcp_rail *rail = &stream->rail;
    if (now < stream->check_at)
        return stream->check_at;
    stream->check_at = (now / rail->patience + 1) * rail->patience;
    bool is_unanswered = vmi_tcp_connection_is_unanswered(&stream->connection, rail->patience);
    stream->unanswered_for = is_unanswered ? stream->unanswered_for + rail->patience : 0;
    if (stream->unanswered_for > 2 * vmi_tcp_link_timeout(rail->tcp) + rail->patience) {
        const char *cause = vmi_mtu_explain_silence(stream->connection.descriptor);
        vmi_tcp_connection_close(&stream->connection);
        vmi_tcp_rail_time_out(rail, cause);
    }
    return stream->check_at;
}

static uint64_t tend(struct vmi_tcp_rail *rail, uint64_t now)
{
    struct stream *stream = stream_of(rail);
    if (stream->connection.descriptor >= 0)
        return check_answers(stream, now);
    if (!stream->dialing_since)
        return VMI_NEVER;
    uint64_t deadline = stream->dialing_since + vmi_tcp_link_timeout(rail->tcp);
    if (now >= deadline) {
        vmi_tcp_rail_time_out(rail, "");
        return VMI_NEVER;
    }
    uint64_t next = vmi_tcp_search(rail, now);
    return VMI_MIN(next, deadline);
}

static void close_stream(struct vmi_tcp_rail *rail)
{
    struct stream *stream = stream_of(rail);
    if (rail->is_guest && stream->connection.descriptor >= 0) {
        const struct vmi_tcp_frame_header goodbye =
            vmi_tcp_frame_header(VMI_TCP_GOODBYE, (struct vmi_head){0}, 0);
        memcpy(vmi_tcp_connection_extend(&stream->connection, HEADER_SIZE), &goodbye, HEADER_SIZE);
        vmi_tcp_connection_linger(&stream->connection);
    }
    vmi_tcp_connection_close(&stream->connection);
    free(stream->own_body);
    free(stream);
}

static const struct vmi_tcp_rail_ops stream_ops = {
    .device = {.kind = VMI_DEVICE_TCP, .send = send_frame},
    .dial = dial,
    .epoch_of = epoch_of,
    .is_connected = is_connected,
    .attach = attach,
    .receive = receive,
    .flush = flush,
    .has_unsent = has_unsent,
    .tend = tend,
    .close = close_stream,
};

struct vmi_tcp_rail *vmi_tcp_stream_create(void)
{
    struct stream *stream = vmi_allocate_zeroed(1, sizeof *stream);
    stream->rail.ops = &stream_ops;
    stream->rail.rail.body_limit = VMI_TCP_STREAM_BODY_LIMIT;
    stream->rail.rail.borrows_from = SMALLEST_LENT_MESSAGE;
    stream->connection = (struct vmi_tcp_connection){.rail = &stream->rail, .descriptor = -1};
    return &stream->rail;
}
