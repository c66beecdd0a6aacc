/* One connection of a session: segments in and out, through TLS or not. */
#include "netmod/device/tcp/session.h"

#include "util/log.h"

#include <openssl/ssl.h>
#include <pthread.h>
#include <sys/epoll.h>

#define TIME_AWAY (25 * VMI_MILLISECOND)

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

static void encrypt_into_outbox(struct vmi_tcp_lane *lane)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, make_outbox_method);
    BIO *bio = BIO_new(outbox_method);
    if (!bio)
        vmi_fatal("out of memory for TLS");
    BIO_set_data(bio, &lane->connection);
    BIO_set_init(bio, 1);
    SSL_set0_wbio(vmi_tls_session(lane->tls), bio);
}

void vmi_tcp_lane_watch(struct vmi_tcp_lane *lane)
{
    if (lane->is_watched || lane->connection.descriptor < 0)
        return;
    lane->is_watched = true;
    vmi_tcp_watch(lane->connection.rail->tcp, EPOLL_CTL_MOD, lane->connection.descriptor,
                  EPOLLIN | EPOLLONESHOT, &lane->news);
}

/* The link thread reads for a rank that computes, so that the sender need not wait for it. From a
 * rank that polls it stays away for a while. */
static void on_news(struct vmi_tcp_watch *watch)
{
    struct vmi_tcp_lane *lane = VMI_CONTAINER_OF(watch, struct vmi_tcp_lane, news);
    struct vmi_tcp_session *session = vmi_tcp_session_of(lane->connection.rail);
    struct vmi_tcp *tcp = session->rail.tcp;
    lane->is_watched = false;
    if (session->polls_seen == tcp->polls && !tcp->armed) {
        vmi_tcp_session_listen(&session->rail);
        vmi_tcp_lane_watch(lane);
        return;
    }
    session->polls_seen = tcp->polls;
    /* On a common grid, so that the thread wakes once for all sessions. */
    session->watch_at = (vmi_clock_now() / TIME_AWAY + 1) * TIME_AWAY;
    vmi_tcp_tend_by(tcp, session->watch_at);
}

static void cap_rate(const struct vmi_tcp_rail *rail, int descriptor)
{
    enum { BYTES_PER_MEGABIT = 125000 };
    uint64_t bytes_per_second =
        rail->tcp->config->wan_rate * BYTES_PER_MEGABIT / vmi_tcp_session_of(rail)->lane_limit;
    if (bytes_per_second > 0)
        vmi_socket_cap_rate(descriptor, bytes_per_second);
}

void vmi_tcp_lane_open(struct vmi_tcp_lane *lane, const struct vmi_tcp_newcomer *newcomer)
{
    struct vmi_tcp_rail *rail = lane->connection.rail;
    lane->tls = newcomer->tls;
    lane->epoch = newcomer->epoch;
    lane->dialed = newcomer->dialed;
    lane->route = newcomer->route;
    lane->heard = true;
    lane->news.ready = on_news;
    lane->is_watched = true;
    if (lane->tls)
        encrypt_into_outbox(lane);
    if (rail->crosses_sites) {
        lane->bbr = vmi_bbr_start(vmi_clock_now());
        vmi_socket_limit_unsent(newcomer->descriptor, KERNEL_UNSENT_LIMIT);
        if (!lane->route.relayed)
            cap_rate(rail, newcomer->descriptor);
    }
    vmi_tcp_connection_open(&lane->connection, newcomer->descriptor);
    vmi_tcp_watch(rail->tcp, EPOLL_CTL_ADD, newcomer->descriptor, EPOLLIN | EPOLLONESHOT,
                  &lane->news);
}

void vmi_tcp_lane_close(struct vmi_tcp_lane *lane)
{
    struct vmi_tcp *tcp = lane->connection.rail->tcp;
    vmi_tcp_watch(tcp, EPOLL_CTL_DEL, lane->connection.descriptor, 0, NULL);
    vmi_tls_free(lane->tls);
    vmi_tcp_segment_free(tcp, lane->segment);
    vmi_tcp_connection_close(&lane->connection);
    *lane = (struct vmi_tcp_lane){.connection = lane->connection, .epoch = lane->epoch};
}

void vmi_tcp_lane_write(struct vmi_tcp_lane *lane, const void *bytes, size_t size,
                        bool more_follows)
{
    if (!lane->tls) {
        vmi_tcp_connection_write(&lane->connection, &(struct iovec){(void *) bytes, size}, 1,
                                 false);
        return;
    }
    for (size_t offset = 0, taken; offset < size; offset += taken) {
        if (vmi_tls_write(lane->tls, (const uint8_t *) bytes + offset, size - offset, &taken,
                          NULL) != VMI_OK) {
            shutdown(lane->connection.descriptor, SHUT_RDWR);
            return;
        }
    }
    /* Only on a link that keeps up. On a slow one, a small message would wait behind the batch. */
    if (more_follows && lane->clear_writes >= CLEAR_WRITES_TO_BATCH &&
        vmi_tcp_connection_unsent(&lane->connection) < BATCH_SIZE)
        return;
    vmi_tcp_connection_flush(&lane->connection);
    if (lane->connection.blocked)
        lane->clear_writes = 0;
    else if (more_follows && lane->clear_writes < CLEAR_WRITES_TO_BATCH)
        lane->clear_writes++;
}

static vmi_status fill(struct vmi_tcp_lane *lane, void *bytes, size_t size, struct vmi_error *error)
{
    while (lane->arrived < size) {
        size_t taken;
        vmi_status status =
            vmi_tcp_read(lane->connection.descriptor, lane->tls, (uint8_t *) bytes + lane->arrived,
                         size - lane->arrived, &taken, error);
        if (status != VMI_OK)
            return status;
        lane->arrived += taken;
        lane->heard = true;
    }
    lane->arrived = 0;
    return VMI_OK;
}

static vmi_status read_header(struct vmi_tcp_lane *lane, struct vmi_error *error)
{
    struct vmi_tcp_segment_header *header = &lane->header;
    vmi_status status = fill(lane, header, sizeof *header, error);
    if (status != VMI_OK)
        return status;
    *header = (struct vmi_tcp_segment_header){le32toh(header->size),     le16toh(header->kind),
                                              le16toh(header->lanes),    le64toh(header->sequence),
                                              le64toh(header->received), le64toh(header->consumed)};
    if (header->size > VMI_TCP_SEGMENT_LIMIT || header->kind > VMI_TCP_GOODBYE)
        return vmi_fail(error, VMI_INVALID, "a damaged segment arrived");
    if (header->size > 0) {
        lane->segment = vmi_tcp_segment_create(lane->connection.rail->tcp, header->size);
        lane->segment->size = header->size;
        lane->segment->sequence = header->sequence;
    }
    return VMI_OK;
}

vmi_status vmi_tcp_lane_read(struct vmi_tcp_lane *lane, struct vmi_tcp_segment **segment,
                             struct vmi_error *error)
{
    vmi_status status = lane->segment ? VMI_OK : read_header(lane, error);
    if (status == VMI_OK && lane->segment)
        status = fill(lane, lane->segment->frames, lane->segment->size, error);
    if (status != VMI_OK)
        return status;
    if (lane->segment && !vmi_tcp_segment_is_sound(lane->segment))
        return vmi_fail(error, VMI_INVALID, "a damaged frame arrived");
    *segment = lane->segment;
    lane->segment = NULL;
    return VMI_OK;
}

bool vmi_tcp_lane_has_input(const struct vmi_tcp_lane *lane)
{
    return lane->tls && vmi_tls_has_input(lane->tls);
}
