/* From a socket to a connection that a rail can use.
 *
 * TLS comes first, under a key that belongs to the process being called, so a wrong process at the
 * right address fails like any stranger. A connection that is to be plain then drops TLS. Both ends
 * may dial at once, and each by several routes, so the leader of the pair picks what counts.
 *
 *   state        event              action                                next
 *   CONNECTING   socket connected   start TLS                             PROVING
 *   SILENT       first bytes        start TLS                             PROVING
 *   PROVING      TLS done           the dialer says hello                 dialer: ANSWER, or HELLO
 *   HELLO        hello              leader: verdict; follower: "ready"    chosen, or ANSWER
 *   ANSWER       "ready"            leader: verdict                       chosen
 *   ANSWER       verdict                                                  chosen
 *   chosen                          speak, if the pair must confer        CONFERRING, or attached
 *   CONFERRING   a note             answer it, if there is more to say    attached after the last
 *
 * The leader refuses by closing. A message is a u32 size and that many bytes. */
#include "netmod/device/tcp/state.h"

#include "net/path_mtu.h"
#include "net/relay.h"
#include "util/log.h"
#include "util/memory.h"

#include <stdlib.h>
#include <sys/epoll.h>
#include <unistd.h>

#define TIME_TO_CONNECT (2 * VMI_SECOND)
#define LEAST_TIME_TO_PROVE (3 * VMI_SECOND)
#define STRANGERS_TIME (10 * VMI_SECOND)

enum { MESSAGE_LIMIT = 16 * 1024, SIZE_FIELD = 4 };

enum state { CONNECTING, SILENT, PROVING, HELLO, ANSWER, CONFERRING };

/* The TLS identity. It travels in the clear, and the key is bound to it. */
struct claim {
    uint8_t version, is_guest, encrypted, unused;
    uint32_t port; /* little-endian */
};

struct handshake {
    struct vmi_tcp_watch watch;
    struct vmi_list in_list;
    struct vmi_tcp *tcp;
    struct vmi_tcp_rail *rail; /* NULL for a stranger */
    enum state state;
    unsigned turn;
    uint64_t deadline;
    struct vmi_call *call; /* while CONNECTING through the gateways */
    struct vmi_tcp_newcomer connection;
    struct claim claim;
    struct vmi_writer heard;
};

static struct handshake *handshake_at(const struct vmi_list *node)
{
    return VMI_CONTAINER_OF(node, struct handshake, in_list);
}

static int watched_descriptor(const struct handshake *handshake)
{
    return handshake->call ? vmi_call_descriptor(handshake->call)
                           : handshake->connection.descriptor;
}

static void watch(struct handshake *handshake, int operation, uint32_t events)
{
    vmi_tcp_watch(handshake->tcp, operation, watched_descriptor(handshake), events,
                  &handshake->watch);
}

/* Leaves the connection open. */
static void release(struct handshake *handshake)
{
    if (watched_descriptor(handshake) >= 0)
        watch(handshake, EPOLL_CTL_DEL, 0);
    handshake->tcp->stranger_count -= !handshake->rail;
    handshake->tcp->handshake_count--;
    vmi_list_remove(&handshake->in_list);
    vmi_call_free(handshake->call);
    vmi_writer_free(&handshake->heard);
    free(handshake);
}

static void cancel(struct handshake *handshake)
{
    const struct vmi_tcp_newcomer connection = handshake->connection;
    release(handshake);
    vmi_tls_free(connection.tls);
    if (connection.descriptor >= 0)
        close(connection.descriptor);
}

static void fail(struct handshake *handshake, const struct vmi_error *why)
{
    struct vmi_tcp_rail *rail = handshake->rail;
    const struct vmi_tcp_newcomer connection = handshake->connection;
    enum state state = handshake->state;
    cancel(handshake);
    if (state == CONFERRING)
        vmi_tcp_rail_fail(rail, why);
    else if (connection.dialed)
        vmi_tcp_search_missed(rail, &connection.route, why);
    else if (!rail)
        vmi_log(VMI_LOG_DEBUG, "dropped a connection that did not say who it is: %s", why->text);
}

static void allow(struct handshake *handshake, uint64_t nanoseconds)
{
    handshake->deadline = vmi_clock_now() + nanoseconds;
    vmi_tcp_tend_by(handshake->tcp, handshake->deadline);
}

/* On a common grid, so that the thread wakes once for all handshakes. */
static uint64_t next_mtu_check(uint64_t now)
{
    return (now / VMI_MTU_CHECK_INTERVAL + 1) * VMI_MTU_CHECK_INTERVAL;
}

/* A session can drop a slow connection and try again. A stream's leader may have chosen it. */
static uint64_t time_to_prove(const struct vmi_tcp_rail *rail)
{
    return rail->resumes && !rail->conferring ? VMI_MAX(rail->patience, LEAST_TIME_TO_PROVE)
                                              : vmi_tcp_link_timeout(rail->tcp);
}

/* Frees the message. A new socket always has room for one. */
static vmi_status say(struct handshake *handshake, struct vmi_writer *message,
                      struct vmi_error *error)
{
    struct vmi_writer framed = {0};
    vmi_write_blob(&framed, message->bytes, message->size);
    vmi_writer_free(message);
    size_t taken = 0;
    if (handshake->connection.tls)
        vmi_tls_write(handshake->connection.tls, framed.bytes, framed.size, &taken, NULL);
    else
        taken = (size_t) send(handshake->connection.descriptor, framed.bytes, framed.size,
                              MSG_NOSIGNAL);
    bool whole = taken == framed.size;
    vmi_writer_free(&framed);
    return whole ? VMI_OK : vmi_fail(error, VMI_FAILED, "the connection broke in its handshake");
}

/* Reads no further than the message's end. It lasts until the next call. */
static vmi_status hear(struct handshake *handshake, struct vmi_reader *message,
                       struct vmi_error *error)
{
    struct vmi_writer *heard = &handshake->heard;
    for (;;) {
        *message = vmi_reader_of(heard->bytes, heard->size);
        size_t size = vmi_read_u32(message), taken;
        if (size > MESSAGE_LIMIT)
            return vmi_fail(error, VMI_INVALID, "a damaged handshake arrived");
        size_t missing = SIZE_FIELD + size - heard->size;
        if (missing == 0) {
            heard->size = 0;
            return VMI_OK;
        }
        uint8_t bytes[1024];
        vmi_status status =
            vmi_tcp_read(handshake->connection.descriptor, handshake->connection.tls, bytes,
                         VMI_MIN(missing, sizeof bytes), &taken, error);
        if (status != VMI_OK)
            return status;
        vmi_write_raw(heard, bytes, taken);
    }
}

static void derive_key(const struct vmi_tcp *tcp, const struct vmi_tcp_contact *called,
                       const struct claim *claim, uint8_t key[VMI_KEY_SIZE])
{
    uint8_t base[VMI_KEY_SIZE] = {0};
    if (claim->is_guest)
        memcpy(base, called->guest_key, sizeof called->guest_key);
    else
        memcpy(base, tcp->roster->key, sizeof base);
    struct vmi_writer subject = {0};
    vmi_write_raw(&subject, claim, sizeof *claim);
    vmi_write_u64(&subject, called->job);
    vmi_write_u32(&subject, called->rank);
    vmi_key_derive(base, "link", subject.bytes, subject.size, key);
    vmi_writer_free(&subject);
}

static bool find_key(void *context, const void *identity, size_t size, uint8_t key[VMI_KEY_SIZE])
{
    struct handshake *handshake = context;
    const struct vmi_tcp_contact *own = &handshake->tcp->listeners[VMI_TCP_GUESTS].contact;
    if (size != sizeof handshake->claim)
        return false;
    memcpy(&handshake->claim, identity, size);
    if (handshake->claim.version != VMI_TCP_VERSION ||
        (handshake->claim.is_guest && own->addresses.count == 0))
        return false;
    uint32_t port = le32toh(handshake->claim.port);
    if (port && !vmi_tcp_has_port(handshake->tcp, port))
        return false;
    const struct vmi_tcp_contact called = port ? vmi_tcp_contact_for_port(own, port) : *own;
    derive_key(handshake->tcp, &called, &handshake->claim, key);
    return true;
}

static vmi_status finish_connecting(struct handshake *handshake, struct vmi_error *error)
{
    struct vmi_tcp_rail *rail = handshake->rail;
    struct vmi_tcp_newcomer *connection = &handshake->connection;
    vmi_status status = handshake->call
                            ? vmi_call_step(handshake->call, &connection->descriptor, error)
                            : vmi_socket_dialed(connection->descriptor, error);
    if (status != VMI_OK)
        return status;
    watch(handshake, EPOLL_CTL_DEL, 0);
    vmi_call_free(handshake->call);
    handshake->call = NULL;
    watch(handshake, EPOLL_CTL_ADD, EPOLLIN);

    uint8_t key[VMI_KEY_SIZE];
    handshake->claim = (struct claim){VMI_TCP_VERSION, rail->is_guest, rail->encrypted,
                                      .port = htole32(rail->contact.port)};
    derive_key(rail->tcp, &rail->contact, &handshake->claim, key);
    connection->tls =
        vmi_tls_client(connection->descriptor, &handshake->claim, sizeof handshake->claim, key);
    handshake->state = PROVING;
    allow(handshake, time_to_prove(rail));
    vmi_tcp_tend_by(rail->tcp, next_mtu_check(vmi_clock_now()));
    vmi_tcp_search_reached(rail);
    return VMI_OK;
}

static vmi_status prove(struct handshake *handshake, struct vmi_error *error)
{
    struct vmi_tcp_newcomer *connection = &handshake->connection;
    vmi_status status = vmi_tls_handshake(connection->tls, error);
    if (status == VMI_REFUSED)
        return vmi_fail(error, status, "another process answered");
    if (status != VMI_OK)
        return status;
    if (!handshake->claim.encrypted) {
        vmi_tls_free(connection->tls);
        connection->tls = NULL;
    }
    handshake->state = connection->dialed ? ANSWER : HELLO;
    if (!connection->dialed)
        return VMI_OK;
    struct vmi_writer hello = {0};
    vmi_write_u8(&hello, (uint8_t) connection->lane);
    vmi_write_u32(&hello, connection->epoch);
    vmi_write_u8(&hello, connection->route.relayed);
    if (handshake->rail->is_guest)
        vmi_tcp_contact_write(&hello, &handshake->tcp->listeners[VMI_TCP_GUESTS].contact);
    else
        vmi_write_u32(&hello, handshake->tcp->roster->rank);
    return say(handshake, &hello, error);
}

/* VMI_PENDING: the handshake is over, and the rail takes the connection. */
static vmi_status confer(struct handshake *handshake, struct vmi_reader *heard,
                         struct vmi_error *error)
{
    struct vmi_tcp *tcp = handshake->tcp;
    struct vmi_writer said = {0};
    tcp->hooks.confer(tcp->owner.context, handshake->rail->peer, handshake->turn++, heard, &said);
    return said.size > 0 ? say(handshake, &said, error) : VMI_PENDING;
}

static vmi_status be_chosen(struct handshake *handshake, struct vmi_error *error)
{
    struct vmi_tcp_rail *rail = handshake->rail;
    struct vmi_tcp *tcp = rail->tcp;
    /* Out of the rail's list, whose other members have lost. */
    vmi_list_remove(&handshake->in_list);
    vmi_list_append(&tcp->callers, &handshake->in_list);
    vmi_tcp_search_end(rail, &handshake->connection);
    if (rail->conferred || !tcp->hooks.must_confer(tcp->owner.context, rail->peer))
        return VMI_PENDING;
    rail->conferring = true;
    handshake->state = CONFERRING;
    allow(handshake, time_to_prove(rail));
    return confer(handshake, NULL, error);
}

/* A follower that dials while we think the lane is connected has lost that very connection, if it
 * names the same epoch. */
static vmi_status give_verdict(struct handshake *handshake, struct vmi_error *error)
{
    const struct vmi_tcp_rail *rail = handshake->rail;
    struct vmi_tcp_newcomer *connection = &handshake->connection;
    uint32_t epoch = rail->ops->epoch_of(rail, connection->lane);
    if (epoch == UINT32_MAX || rail->conferring || rail->ended ||
        (rail->ops->is_connected(rail, connection->lane) &&
         (connection->dialed || connection->epoch != epoch)))
        return vmi_fail(error, VMI_REFUSED, "another connection came first");
    connection->epoch = epoch + 1;
    struct vmi_writer verdict = {0};
    vmi_write_u32(&verdict, connection->epoch);
    vmi_status status = say(handshake, &verdict, error);
    return status == VMI_OK ? be_chosen(handshake, error) : status;
}

static vmi_status take_verdict(struct handshake *handshake, struct vmi_reader *verdict,
                               struct vmi_error *error)
{
    const struct vmi_tcp_rail *rail = handshake->rail;
    struct vmi_tcp_newcomer *connection = &handshake->connection;
    connection->epoch = vmi_read_u32(verdict);
    if (connection->epoch <= rail->ops->epoch_of(rail, connection->lane) || rail->conferring ||
        rail->ended)
        return vmi_fail(error, VMI_REFUSED, "another connection came first");
    return be_chosen(handshake, error);
}

static vmi_status identify(struct handshake *handshake, struct vmi_reader *hello,
                           struct vmi_tcp_rail **rail, struct vmi_error *error)
{
    struct vmi_tcp *tcp = handshake->tcp;
    uint32_t peer = 0;
    vmi_status status = VMI_OK;
    if (handshake->claim.port && !vmi_tcp_has_port(tcp, le32toh(handshake->claim.port)))
        return vmi_fail(error, VMI_REFUSED, "its port has closed meanwhile");
    if (handshake->claim.is_guest)
        status = vmi_tcp_add_guest(tcp, hello, &peer, error);
    else
        peer = vmi_read_u32(hello);
    if (status != VMI_OK)
        return status;
    if (hello->failed || peer == tcp->roster->rank ||
        (peer >= tcp->roster->size) != (bool) handshake->claim.is_guest)
        return vmi_fail(error, VMI_INVALID, "it claims a rank that it cannot have");
    status = vmi_tcp_find_rail(tcp, peer, rail, error);
    if (status == VMI_OK && (*rail)->encrypted != (bool) handshake->claim.encrypted)
        return vmi_fail(error, VMI_INVALID, "it disagrees on whether to encrypt");
    return status;
}

static vmi_status take_hello(struct handshake *handshake, struct vmi_reader *hello,
                             struct vmi_error *error)
{
    handshake->connection.lane = vmi_read_u8(hello);
    handshake->connection.epoch = vmi_read_u32(hello);
    handshake->connection.route.relayed = vmi_read_u8(hello);
    struct vmi_tcp_rail *rail;
    vmi_status status = identify(handshake, hello, &rail, error);
    if (status != VMI_OK)
        return status;
    handshake->rail = rail;
    handshake->tcp->stranger_count--;
    vmi_list_remove(&handshake->in_list);
    vmi_list_append(&handshake->tcp->callers, &handshake->in_list);
    if (rail->leads)
        return give_verdict(handshake, error);
    handshake->state = ANSWER;
    allow(handshake, time_to_prove(rail));
    struct vmi_writer ready = {0};
    return say(handshake, &ready, error);
}

static vmi_status step(struct handshake *handshake, struct vmi_error *error)
{
    if (handshake->state == CONNECTING)
        return finish_connecting(handshake, error);
    if (handshake->state == SILENT) {
        handshake->connection.tls =
            vmi_tls_server(handshake->connection.descriptor, find_key, handshake);
        handshake->state = PROVING;
    }
    if (handshake->state == PROVING)
        return prove(handshake, error);
    struct vmi_reader message;
    vmi_status status = hear(handshake, &message, error);
    if (status != VMI_OK)
        return status;
    if (handshake->state == HELLO)
        return take_hello(handshake, &message, error);
    if (handshake->state == CONFERRING)
        return confer(handshake, &message, error);
    return handshake->rail->leads ? give_verdict(handshake, error)
                                  : take_verdict(handshake, &message, error);
}

static void attach(struct handshake *handshake)
{
    struct vmi_tcp_rail *rail = handshake->rail;
    const struct vmi_tcp_newcomer connection = handshake->connection;
    release(handshake);
    vmi_log(VMI_LOG_DEBUG, "connected to peer %u, lane %u, %s, %s", rail->peer, connection.lane,
            connection.route.relayed ? "through the gateways"
            : connection.dialed      ? vmi_address_text(&connection.route.address).text
                                     : "accepted",
            connection.tls ? "TLS" : "plain");
    rail->tcp->counters->relayed_connections += connection.route.relayed && connection.lane == 0;
    rail->conferring = false;
    rail->conferred = true;
    rail->ops->attach(rail, &connection);
    vmi_tcp_wake(rail->tcp);
}

static void on_ready(struct vmi_tcp_watch *ready)
{
    struct handshake *handshake = VMI_CONTAINER_OF(ready, struct handshake, watch);
    struct vmi_error error = {""};
    vmi_status status;
    do
        status = step(handshake, &error);
    while (status == VMI_OK);
    if (status == VMI_PENDING)
        attach(handshake);
    else if (status != VMI_BUSY)
        fail(handshake, &error);
}

static struct handshake *create(struct vmi_tcp *tcp, struct vmi_list *list, enum state state)
{
    struct handshake *handshake = vmi_allocate_zeroed(1, sizeof *handshake);
    handshake->watch.ready = on_ready;
    handshake->tcp = tcp;
    handshake->state = state;
    vmi_list_append(list, &handshake->in_list);
    vmi_tcp_file_limit_cover(&tcp->file_limit, ++tcp->handshake_count + tcp->connection_count);
    return handshake;
}

void vmi_tcp_handshake_dial(struct vmi_tcp_rail *rail, const struct vmi_tcp_route *route,
                            unsigned lane)
{
    struct handshake *handshake = create(rail->tcp, &rail->handshakes, CONNECTING);
    handshake->rail = rail;
    handshake->connection = (struct vmi_tcp_newcomer){.descriptor = -1,
                                                      .lane = lane,
                                                      .epoch = rail->ops->epoch_of(rail, lane),
                                                      .dialed = true,
                                                      .route = *route};
    struct vmi_error error;
    vmi_status status =
        route->relayed
            ? vmi_relay_call(rail->tcp->roster, rail->peer, &rail->contact.addresses,
                             &handshake->call, &error)
            : vmi_socket_dial(&route->address, &handshake->connection.descriptor, &error);
    if (status != VMI_OK) {
        vmi_tcp_file_limit_check(&rail->tcp->file_limit);
        fail(handshake, &error);
        return;
    }
    watch(handshake, EPOLL_CTL_ADD, route->relayed ? EPOLLIN : EPOLLOUT);
    allow(handshake, route->relayed ? time_to_prove(rail) : TIME_TO_CONNECT);
}

void vmi_tcp_handshake_accept(struct vmi_tcp *tcp, int descriptor)
{
    struct handshake *handshake = create(tcp, &tcp->strangers, SILENT);
    tcp->stranger_count++;
    handshake->connection.descriptor = descriptor;
    watch(handshake, EPOLL_CTL_ADD, EPOLLIN);
    allow(handshake, STRANGERS_TIME);
}

bool vmi_tcp_is_dialing(const struct vmi_tcp_rail *rail, unsigned lane)
{
    vmi_list_for_each (node, &rail->handshakes)
        if (handshake_at(node)->connection.lane == lane)
            return true;
    return false;
}

bool vmi_tcp_evict_stranger(struct vmi_tcp *tcp)
{
    if (vmi_list_is_empty(&tcp->strangers))
        return false;
    cancel(handshake_at(tcp->strangers.next));
    return true;
}

uint64_t vmi_tcp_handshakes_expire(struct vmi_list *handshakes, uint64_t now)
{
    static const struct vmi_error no_answer = {"no answer"};
    static const struct vmi_error stalled = {"connected, but the handshake got no answer"};
    static const struct vmi_error too_large = {"the path drops large packets; check its MTU"};
    uint64_t next = VMI_NEVER;
    vmi_list_for_each (node, handshakes) {
        struct handshake *handshake = handshake_at(node);
        bool is_probing = handshake->state == PROVING && handshake->connection.dialed;
        uint64_t due =
            is_probing ? VMI_MIN(handshake->deadline, next_mtu_check(now)) : handshake->deadline;
        if (is_probing && vmi_mtu_probe_is_lost(handshake->connection.descriptor))
            fail(handshake, &too_large);
        else if (now >= handshake->deadline)
            fail(handshake, handshake->state == CONNECTING ? &no_answer : &stalled);
        else
            next = VMI_MIN(next, due);
    }
    return next;
}

void vmi_tcp_handshakes_cancel(struct vmi_list *handshakes)
{
    vmi_list_for_each (node, handshakes)
        cancel(handshake_at(node));
}
