/* One connection of a session: segments in and out, through TLS or not. */
#include "netmod/device/tcp/session.h"

#include "util/log.h"

#include <openssl/ssl.h>
#include <pthread.h>
#include <sys/epoll.h>

enum {
    /* How much of a large message a small one can find ahead of it in the kernel, unsent. */
    KERNEL_UNSENT_LIMIT = 128 * 1024,
    /* TLS records go to the socket this much at a time, once so many writes have found room. */
    BATCH_SIZE = 256 * 1024,
    CLEAR_WRITES_TO_BATCH = 16,
};

/* OpenSSL would make a system call for each record. Ours go to the outbox, and leave together. */
static BIO_METHOD *outbox_method;

static int write_to_outbox(BIO *bio, const char *bytes, int size)
{
    memcpy(vmi_tcp_connection_extend(BIO_get_data(bio), (size_t) size), bytes, (size_t) size);
    return size;
}

static long control_outbox(BIO *bio VMI_UNUSED, int command, long number VMI_UNUSED,
                           void *pointer VMI_UNUSED)
{
    return command == BIO_CTRL_FLUSH;
}

static void make_outbox_method(void)
{
    outbox_method = BIO_meth_new(BIO_TYPE_SOURCE_SINK, "outbox");
    if (!outbox_method)
        vmi_fatal("out of memory for TLS");
    BIO_meth_set_write(outbox_method, write_to_outbox);
    BIO_meth_set_ctrl(outbox_method, control_outbox);
}

static void encrypt_into_outbox(struct vmi_tcp_stream *stream)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, make_outbox_method);
    BIO *bio = BIO_new(outbox_method);
    if (!bio)
        vmi_fatal("out of memory for TLS");
    BIO_set_data(bio, &stream->connection);
    BIO_set_init(bio, 1);
    SSL_set0_wbio(vmi_tls_session(stream->tls), bio);
}

void vmi_tcp_stream_watch(struct vmi_tcp_stream *stream)
{
    if (stream->is_watched || stream->connection.descriptor < 0)
        return;
    stream->is_watched = true;
    vmi_link_thread_watch(stream->connection.endpoint->tcp->context.thread, EPOLL_CTL_MOD,
                          stream->connection.descriptor, EPOLLIN | EPOLLONESHOT, &stream->news);
}

void vmi_tcp_stream_open(struct vmi_tcp_stream *stream, const struct vmi_connection *newcomer,
                         void (*on_news)(struct vmi_watch *watch))
{
    struct vmi_tcp_endpoint *endpoint = stream->connection.endpoint;
    stream->tls = newcomer->tls;
    stream->heard = true;
    stream->news.ready = on_news;
    stream->is_watched = true;
    if (stream->tls)
        encrypt_into_outbox(stream);
    if (vmi_tcp_session_of(endpoint)->crosses_sites) {
        stream->bbr = vmi_bbr_start(vmi_clock_now());
        vmi_socket_limit_unsent(newcomer->descriptor, KERNEL_UNSENT_LIMIT);
    } else {
        vmi_bbr_leave_on_short_path(newcomer->descriptor);
    }
    vmi_tcp_connection_open(&stream->connection, newcomer->descriptor);
    vmi_link_thread_watch(endpoint->tcp->context.thread, EPOLL_CTL_ADD, newcomer->descriptor,
                          EPOLLIN | EPOLLONESHOT, &stream->news);
}

void vmi_tcp_stream_close(struct vmi_tcp_stream *stream)
{
    struct vmi_tcp *tcp = stream->connection.endpoint->tcp;
    vmi_link_thread_watch(tcp->context.thread, EPOLL_CTL_DEL, stream->connection.descriptor, 0,
                          NULL);
    vmi_tls_free(stream->tls);
    vmi_session_discard(vmi_tcp_session_of(stream->connection.endpoint)->flow, stream->segment);
    vmi_tcp_connection_close(&stream->connection);
    *stream = (struct vmi_tcp_stream){.connection = stream->connection};
}

void vmi_tcp_stream_write(struct vmi_tcp_stream *stream, const void *bytes, size_t size,
                          bool more_follows)
{
    if (!stream->tls) {
        vmi_tcp_connection_write(&stream->connection, &(struct iovec){(void *) bytes, size}, 1);
        return;
    }
    for (size_t offset = 0, taken; offset < size; offset += taken) {
        if (vmi_tls_write(stream->tls, (const uint8_t *) bytes + offset, size - offset, &taken,
                          NULL) != VMI_OK) {
            shutdown(stream->connection.descriptor, SHUT_RDWR);
            return;
        }
    }
    /* Only on a link that keeps up. On a slow one, a small message would wait behind the batch. */
    if (more_follows && stream->clear_writes >= CLEAR_WRITES_TO_BATCH &&
        vmi_tcp_connection_unsent(&stream->connection) < BATCH_SIZE)
        return;
    vmi_tcp_connection_flush(&stream->connection);
    if (stream->connection.blocked)
        stream->clear_writes = 0;
    else if (more_follows && stream->clear_writes < CLEAR_WRITES_TO_BATCH)
        stream->clear_writes++;
}

static vmi_status fill(struct vmi_tcp_stream *stream, void *bytes, size_t size,
                       struct vmi_error *error)
{
    while (stream->arrived < size) {
        size_t taken;
        vmi_status status = vmi_socket_read(stream->connection.descriptor, stream->tls,
                                            (uint8_t *) bytes + stream->arrived,
                                            size - stream->arrived, &taken, error);
        if (status != VMI_OK)
            return status;
        stream->arrived += taken;
        stream->heard = true;
    }
    stream->arrived = 0;
    return VMI_OK;
}

static bool holds_whole_frames(const struct vmi_session_segment *segment)
{
    size_t offset = 0;
    while (offset + sizeof(struct vmi_tcp_frame_header) <= segment->size) {
        struct vmi_tcp_frame_header header = vmi_tcp_frame_header_at(segment->bytes + offset);
        if (header.kind != VMI_TCP_DATA || header.size > VMI_TCP_SESSION_BODY_LIMIT)
            return false;
        offset += vmi_tcp_frame_size(header.size);
    }
    return offset == segment->size;
}

vmi_status vmi_tcp_stream_read(struct vmi_tcp_stream *stream, struct vmi_error *error)
{
    struct vmi_session *flow = vmi_tcp_session_of(stream->connection.endpoint)->flow;
    vmi_status status = VMI_OK;
    if (!stream->segment)
        status = fill(stream, &stream->header, sizeof stream->header, error);
    if (status == VMI_OK && !stream->segment)
        status = vmi_session_take_header(flow, &stream->header, &stream->segment, error);
    struct vmi_session_segment *segment = stream->segment;
    if (status == VMI_OK && segment)
        status = fill(stream, segment->bytes, segment->size, error);
    if (status != VMI_OK || !segment)
        return status;
    if (!holds_whole_frames(segment))
        return vmi_fail(error, VMI_INVALID, "a damaged frame arrived");
    stream->segment = NULL;
    return vmi_session_take_segment(flow, segment, error);
}

bool vmi_tcp_stream_has_input(const struct vmi_tcp_stream *stream)
{
    return stream->tls && vmi_tls_has_input(stream->tls);
}
