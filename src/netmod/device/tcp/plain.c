/* An endpoint that is one connection in the clear. Small frames pass through buffers, so that one
 * system call moves many. Large bodies go between the socket and the user's memory. */
#include "netmod/device/tcp/state.h"

#include "net/bbr.h"
#include "net/path_mtu.h"
#include "util/log.h"
#include "util/memory.h"
#include "util/processor.h"

#include <errno.h>
#include <stdlib.h>

enum {
    HEADER_SIZE = sizeof(struct vmi_tcp_frame_header),
    OUTBOX_LIMIT = 64 * 1024,
    /* Up to here a copy is cheaper than a longer list of parts. */
    LARGEST_COPIED_BODY = 2048,
    LARGE_BODY = 32 * 1024,
    SMALLEST_ZERO_COPY_BODY = 32 * 1024,
    /* From here, the copy costs more than the answer that the sender then waits for. */
    SMALLEST_ZERO_COPY_MESSAGE = 1024 * 1024,
    /* Lent pages can overfill a receiver on the same kernel, which then drops packets for 200 ms at
     * a time. That happens only in an exchange, so some copies follow each large body that arrives.
     */
    COPIES_AFTER_LARGE_BODY = 4,
    SCRATCH_SIZE = 32 * 1024,
    /* After a large body another is likely, so we read little more than its header. An answer and
     * an envelope may come between the two. */
    CAUTIOUS_READ = 512,
    CAUTIOUS_FRAMES = 3,
    KEEPALIVE_SECONDS = 60,
};

struct plain {
    struct vmi_tcp_endpoint endpoint;
    struct vmi_tcp_connection connection;

    uint64_t dialing_since; /* 0: we are not */
    uint64_t check_at, unanswered_for;

    /* A frame that has arrived in part: either some of its header, or all of that and a body. */
    uint8_t header_start[HEADER_SIZE];
    size_t header_received;
    struct vmi_tcp_frame_header header;
    uint8_t *body, *own_body;
    size_t body_received; /* padding included */
    uint8_t cautious_frames, copies_before_lending;
};

static struct plain *plain_of(const struct vmi_tcp_endpoint *endpoint)
{
    return VMI_CONTAINER_OF(endpoint, struct plain, endpoint);
}

static void dial(struct vmi_tcp_endpoint *endpoint)
{
    struct plain *plain = plain_of(endpoint);
    if (vmi_pairing_has_connected(endpoint->pairing) || plain->dialing_since)
        return;
    plain->dialing_since = vmi_clock_now();
    vmi_pairing_search(endpoint->pairing, true);
    vmi_timer_run_by(&endpoint->tcp->timer,
                     plain->dialing_since + vmi_tcp_link_timeout(endpoint->tcp));
}

static void append(struct plain *plain, struct vmi_head head, const void *body, size_t size)
{
    vmi_tcp_frame_write(vmi_tcp_connection_extend(&plain->connection, vmi_tcp_frame_size(size)),
                        head, body, size);
}

static void write_now(struct plain *plain, struct vmi_head head, const void *body, size_t size)
{
    static uint8_t padding[8];
    if (size <= LARGEST_COPIED_BODY) {
        append(plain, head, body, size);
        vmi_tcp_connection_flush(&plain->connection);
        return;
    }
    struct vmi_tcp_frame_header header = vmi_tcp_frame_header(VMI_TCP_DATA, head, size);
    const struct iovec parts[] = {
        {&header, sizeof header}, {(void *) body, size}, {padding, -size % 8}};
    vmi_tcp_connection_write(&plain->connection, parts, VMI_COUNT_OF(parts));
}

/* The frame's last word can wait in the outbox. That keeps the kernel from ending each frame with a
 * small packet, and its flush pushes out what the kernel has held back. */
static void lend(struct plain *plain, struct vmi_head head, const uint8_t *body, size_t size,
                 bool gathers)
{
    struct vmi_tcp_connection *connection = &plain->connection;
    const struct vmi_tcp_frame_header header = vmi_tcp_frame_header(VMI_TCP_DATA, head, size);
    memcpy(vmi_tcp_connection_extend(connection, HEADER_SIZE), &header, HEADER_SIZE);
    size_t now = (gathers ? size - 1 : size) / 8 * 8;
    vmi_tcp_connection_splice(connection, body, now, now < size);
    if (now < size)
        memcpy(memset(vmi_tcp_connection_extend(connection, 8), 0, 8), body + now, size - now);
    if (now < size && !gathers)
        vmi_tcp_connection_flush(connection);
    plain->endpoint.has_gathered = gathers && !connection->blocked;
    if (gathers || connection->blocked)
        vmi_tcp_flush_later(&plain->endpoint, true);
}

static bool may_lend(struct plain *plain, size_t size, unsigned flags)
{
    if (!(flags & VMI_SEND_ZERO_COPY) || size < SMALLEST_ZERO_COPY_BODY)
        return false;
    if (plain->copies_before_lending == 0)
        return plain->connection.holds_pipe || vmi_tcp_pipe_is_ready(&plain->endpoint.tcp->pipe);
    plain->copies_before_lending--;
    return false;
}

static enum vmi_sent send_frame(struct vmi_tcp_endpoint *endpoint, struct vmi_head head,
                                const void *body, size_t size, unsigned flags)
{
    struct plain *plain = plain_of(endpoint);
    struct vmi_tcp_connection *connection = &plain->connection;
    if (VMI_UNLIKELY(endpoint->ended))
        return VMI_SENT_EAGER;
    bool fits = vmi_tcp_connection_unsent(connection) + vmi_tcp_frame_size(size) <= OUTBOX_LIMIT;
    if (VMI_UNLIKELY(connection->descriptor < 0)) {
        dial(endpoint);
    } else if (flags & VMI_SEND_JOINED && size <= LARGEST_COPIED_BODY && fits) {
        append(plain, head, body, size);
        return VMI_SENT_EAGER;
    } else if (!connection->blocked && may_lend(plain, size, flags)) {
        lend(plain, head, body, size, flags & VMI_SEND_GATHER);
        return VMI_SENT_EAGER;
    } else if (!connection->blocked && fits && vmi_tcp_in_burst(endpoint, flags)) {
        endpoint->has_gathered = true;
    } else if (!connection->blocked &&
               /* What the socket does not take of a body must be copied. */
               (size <= OUTBOX_LIMIT || vmi_tcp_connection_has_room(connection))) {
        write_now(plain, head, body, size);
        endpoint->has_gathered = false;
        vmi_tcp_record_write(endpoint, flags);
        if (connection->blocked)
            vmi_tcp_flush_later(endpoint, true);
        return VMI_SENT_EAGER;
    }
    if (fits)
        append(plain, head, body, size);
    vmi_tcp_flush_later(endpoint, fits);
    return fits ? VMI_SENT_EAGER : VMI_SENT_NOTHING;
}

static bool flush(struct vmi_tcp_endpoint *endpoint)
{
    endpoint->has_gathered = false;
    return vmi_tcp_connection_flush(&plain_of(endpoint)->connection);
}

static bool has_unsent(const struct vmi_tcp_endpoint *endpoint)
{
    const struct vmi_tcp_connection *connection = &plain_of(endpoint)->connection;
    return !endpoint->ended &&
           (vmi_tcp_connection_unsent(connection) > 0 || connection->holds_pipe);
}

static void fail(struct plain *plain, const char *cause)
{
    struct vmi_error why;
    vmi_error_set(&why, "the connection broke: %s", cause);
    vmi_tcp_connection_close(&plain->connection);
    vmi_tcp_end(&plain->endpoint, VMI_FAILED, &why);
}

static void start_body(struct plain *plain, const uint8_t *bytes, size_t size)
{
    const struct vmi_tcp_endpoint *endpoint = &plain->endpoint;
    const struct vmi_tcp_frame_header *header = &plain->header;
    plain->body =
        endpoint->tcp->device.owner.place(endpoint->endpoint.receiver, header->head, header->size);
    if (!plain->body)
        plain->body = plain->own_body = vmi_allocate(header->size);
    memcpy(plain->body, bytes, VMI_MIN(size, header->size));
    plain->body_received = size;
}

static void deliver(struct plain *plain, const void *body)
{
    const struct vmi_tcp_endpoint *endpoint = &plain->endpoint;
    endpoint->tcp->device.owner.deliver(endpoint->endpoint.receiver, plain->header.head, body,
                                        plain->header.size);
}

/* bytes start with a header. */
static void parse(struct plain *plain, const uint8_t *bytes, size_t size)
{
    while (size >= HEADER_SIZE) {
        plain->header = vmi_tcp_frame_header_at(bytes);
        if (VMI_UNLIKELY(plain->header.kind == VMI_TCP_GOODBYE && plain->endpoint.peer->is_guest)) {
            vmi_tcp_take_goodbye(&plain->endpoint);
            vmi_tcp_connection_close(&plain->connection);
            return;
        }
        if (VMI_UNLIKELY(plain->header.kind != VMI_TCP_DATA ||
                         plain->header.size > VMI_TCP_PLAIN_BODY_LIMIT)) {
            fail(plain, "a damaged frame arrived");
            return;
        }
        if (plain->header.size >= LARGE_BODY) {
            plain->cautious_frames = CAUTIOUS_FRAMES;
            plain->copies_before_lending = COPIES_AFTER_LARGE_BODY;
        } else if (plain->cautious_frames > 0) {
            plain->cautious_frames--;
        }
        size_t frame_size = vmi_tcp_frame_size(plain->header.size);
        if (size < frame_size) {
            start_body(plain, bytes + HEADER_SIZE, size - HEADER_SIZE);
            size = 0;
            break;
        }
        deliver(plain, bytes + HEADER_SIZE);
        bytes += frame_size;
        size -= frame_size;
    }
    if (size > 0)
        memcpy(plain->header_start, bytes, size);
    plain->header_received = size;
}

/* Reads the rest of the body and what follows it. Returns as read does. *beyond is how much went to
 * next. */
static ssize_t read_body(struct plain *plain, struct iovec next, size_t *beyond)
{
    uint8_t padding[8];
    size_t size = plain->header.size, placed = VMI_MIN(plain->body_received, size);
    size_t missing = VMI_ROUND_UP(size, 8) - plain->body_received;
    struct iovec parts[] = {
        {plain->body + placed, size - placed}, {padding, missing - (size - placed)}, next};
    struct msghdr message = {.msg_iov = parts, .msg_iovlen = VMI_COUNT_OF(parts)};
    ssize_t result = recvmsg(plain->connection.descriptor, &message, 0);
    if (result <= 0)
        return result;
    plain->body_received += (size_t) result;
    if ((size_t) result >= missing) {
        *beyond = (size_t) result - missing;
        deliver(plain, plain->body);
        free(plain->own_body);
        plain->body = plain->own_body = NULL;
    }
    return result;
}

static bool read_once(struct plain *plain)
{
    struct vmi_tcp_endpoint *endpoint = &plain->endpoint;
    const struct vmi_tcp_connection *connection = &plain->connection;
    if (VMI_UNLIKELY(!endpoint->tcp->scratch))
        endpoint->tcp->scratch = vmi_allocate(HEADER_SIZE + SCRATCH_SIZE);
    uint8_t *scratch = endpoint->tcp->scratch;
    const struct iovec next = {scratch + plain->header_received,
                               plain->cautious_frames > 0 ? CAUTIOUS_READ : SCRATCH_SIZE};
    size_t size = 0;
    ssize_t result;
    if (plain->body) {
        result = read_body(plain, next, &size);
    } else {
        result = recv(connection->descriptor, next.iov_base, next.iov_len, 0);
        size = (size_t) result;
    }
    if (result < 0 && (errno == EAGAIN || errno == EINTR))
        return false;
    if (result < 0 && errno == EFAULT)
        vmi_fatal("cannot receive a message: its buffer is not writable memory");
    if (result <= 0) {
        int cause = result < 0 ? errno : connection->write_error;
        fail(plain, cause ? strerror(cause) : "the peer closed it");
    } else if (size > 0) {
        if (plain->header_received > 0)
            memcpy(scratch, plain->header_start, plain->header_received);
        parse(plain, scratch, plain->header_received + size);
    }
    return true;
}

static unsigned receive(struct vmi_tcp_endpoint *endpoint, struct vmi_tcp_connection *connection)
{
    struct plain *plain = plain_of(endpoint);
    bool was_in_body = plain->body;
    if (!read_once(plain))
        return 0;
    /* The rest of a body has most likely come with its header. */
    if (!was_in_body && plain->body && connection->descriptor >= 0)
        read_once(plain);
    return 1;
}

static void attach(void *context, const struct vmi_connection *newcomer)
{
    struct vmi_tcp_endpoint *endpoint = context;
    struct plain *plain = plain_of(endpoint);

    plain->dialing_since = 0;
    vmi_bbr_leave_on_short_path(newcomer->descriptor);
    vmi_socket_keep_alive(newcomer->descriptor, KEEPALIVE_SECONDS);
    vmi_tcp_connection_open(&plain->connection, newcomer->descriptor);
    flush(endpoint);
    vmi_timer_run_by(&endpoint->tcp->timer, 0);
    vmi_tcp_wake(endpoint->tcp);
}

/* The kernel would retry for a quarter of an hour. It doubles its pauses, so it may take twice as
 * long as an outage lasts to get over it. */
static uint64_t check_answers(struct plain *plain, uint64_t now)
{
    struct vmi_tcp_endpoint *endpoint = &plain->endpoint;
    if (now < plain->check_at)
        return plain->check_at;
    plain->check_at = (now / endpoint->terms.patience + 1) * endpoint->terms.patience;
    bool is_unanswered =
        vmi_tcp_connection_is_unanswered(&plain->connection, endpoint->terms.patience);
    plain->unanswered_for = is_unanswered ? plain->unanswered_for + endpoint->terms.patience : 0;
    if (plain->unanswered_for >
        2 * vmi_tcp_link_timeout(endpoint->tcp) + endpoint->terms.patience) {
        const char *cause = vmi_mtu_explain_silence(plain->connection.descriptor);
        vmi_tcp_connection_close(&plain->connection);
        vmi_tcp_time_out(endpoint, cause);
    }
    return plain->check_at;
}

static uint64_t tend(struct vmi_tcp_endpoint *endpoint, uint64_t now)
{
    struct plain *plain = plain_of(endpoint);
    if (plain->connection.descriptor >= 0)
        return check_answers(plain, now);
    if (!plain->dialing_since)
        return VMI_NEVER;
    uint64_t deadline = plain->dialing_since + vmi_tcp_link_timeout(endpoint->tcp);
    if (now >= deadline) {
        vmi_tcp_time_out(endpoint, "");
        return VMI_NEVER;
    }
    return deadline;
}

static void close_plain(struct vmi_tcp_endpoint *endpoint, bool lingers)
{
    struct plain *plain = plain_of(endpoint);
    if (lingers && endpoint->peer->is_guest && plain->connection.descriptor >= 0) {
        const struct vmi_tcp_frame_header goodbye =
            vmi_tcp_frame_header(VMI_TCP_GOODBYE, (struct vmi_head){0}, 0);
        memcpy(vmi_tcp_connection_extend(&plain->connection, HEADER_SIZE), &goodbye, HEADER_SIZE);
        vmi_tcp_connection_linger(&plain->connection);
    }
    vmi_tcp_connection_close(&plain->connection);
    free(plain->own_body);
    free(plain);
}

static const struct vmi_tcp_manner plain_manner = {
    .send = send_frame,
    .dial = dial,
    .attach = attach,
    .receive = receive,
    .flush = flush,
    .has_unsent = has_unsent,
    .tend = tend,
    .close = close_plain,
};

struct vmi_tcp_endpoint *vmi_tcp_plain_create(const struct vmi_tcp_endpoint *common)
{
    struct plain *plain = vmi_allocate_zeroed(1, sizeof *plain);
    plain->endpoint = *common;
    plain->endpoint.manner = &plain_manner;
    plain->endpoint.endpoint.limits = (struct vmi_limits){
        .body_limit = VMI_TCP_PLAIN_BODY_LIMIT,
        /* There the kernel's copies are so slow that a run of this very size is better lent. */
        .eagerlen = VMI_TCP_EAGERLEN - (vmi_processor() == VMI_ZEN_3_OR_4),
        .blocking_eagerlen = vmi_blocking_eagerlen_on_sockets(common->tcp->context.roster),
        .envelope_ahead_from = SCRATCH_SIZE / 2,
        .zero_copy_from = SMALLEST_ZERO_COPY_MESSAGE,
    };
    plain->connection = (struct vmi_tcp_connection){.endpoint = &plain->endpoint, .descriptor = -1};
    return &plain->endpoint;
}
