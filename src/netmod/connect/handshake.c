/* From a socket to a connection that a pairing can use.
 *
 * The ends first prove the key, as in proof.h. Both may dial at once, and each by several routes,
 * so the leader of the pair picks what counts.
 *
 *   state        event              action                                next
 *   CONNECTING   socket connected   start TLS, or greet                   PROVING
 *   SILENT       first bytes        start TLS, if they are that           PROVING
 *   PROVING      a greeting         challenge                             HELLO
 *   PROVING      TLS, a challenge   the dialer says hello                 dialer: ANSWER, or HELLO
 *   HELLO        hello              leader: verdict; follower: "ready"    chosen, or ANSWER
 *   ANSWER       "ready"            leader: verdict                       chosen
 *   ANSWER       verdict                                                  chosen
 *   chosen                          speak, if the pair must negotiate     NEGOTIATING, or attached
 *   NEGOTIATING  a message          answer it, if there is more to say    attached after the last
 *
 * The leader refuses by closing. A message is a u32 size and that many bytes. */
#include "netmod/connect/proof.h"

#include "net/path_mtu.h"
#include "net/relay.h"
#include "util/log.h"
#include "util/memory.h"

#include <endian.h>
#include <errno.h>
#include <poll.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <unistd.h>

#define TIME_TO_CONNECT (2 * VMI_SECOND)
#define LEAST_TIME_TO_PROVE (3 * VMI_SECOND)
#define STRANGERS_TIME (10 * VMI_SECOND)

enum { MESSAGE_LIMIT = 16 * 1024, SIZE_FIELD = 4, FIRST_BYTE_OF_TLS = 0x16 };

enum state { CONNECTING, SILENT, PROVING, HELLO, ANSWER, NEGOTIATING };

struct handshake {
    struct vmi_watch watch;
    struct vmi_list in_all, in_pairing; /* a stranger's second is in the list of those */
    struct vmi_cm *cm;
    struct vmi_pairing *pairing; /* NULL for a stranger */
    enum state state;
    unsigned turn;
    uint64_t deadline;
    struct vmi_call *call; /* while CONNECTING through the gateways */
    struct vmi_connection connection;
    bool dialed;            /* by us */
    struct vmi_route route; /* the address, only if we dialed */
    uint32_t epoch, peers_incarnation;
    struct vmi_proof proof;
    struct vmi_writer heard;
};

static struct handshake *handshake_at(const struct vmi_list *node)
{
    return VMI_CONTAINER_OF(node, struct handshake, in_pairing);
}

static int watched_descriptor(const struct handshake *handshake)
{
    return handshake->call ? vmi_call_descriptor(handshake->call)
                           : handshake->connection.descriptor;
}

static void watch(struct handshake *handshake, int operation, uint32_t events)
{
    vmi_link_thread_watch(handshake->cm->context.thread, operation, watched_descriptor(handshake),
                          events, &handshake->watch);
}

/* Leaves the connection open. */
static void release(struct handshake *handshake)
{
    if (watched_descriptor(handshake) >= 0)
        watch(handshake, EPOLL_CTL_DEL, 0);
    handshake->cm->stranger_count -= !handshake->pairing;
    handshake->cm->socket_count--;
    vmi_list_remove(&handshake->in_all);
    vmi_list_remove(&handshake->in_pairing);
    vmi_call_free(handshake->call);
    vmi_writer_free(&handshake->heard);
    free(handshake);
}

static void cancel(struct handshake *handshake)
{
    const struct vmi_connection connection = handshake->connection;
    release(handshake);
    vmi_tls_free(connection.tls);
    if (connection.descriptor >= 0)
        close(connection.descriptor);
}

static void fail(struct handshake *handshake, vmi_status status, const struct vmi_error *why)
{
    const struct handshake failed = *handshake;
    bool is_absent = status == VMI_REFUSED && failed.state <= PROVING;
    cancel(handshake);
    if (failed.state == NEGOTIATING)
        failed.pairing->user.failed(failed.pairing->user.context, why);
    else if (failed.dialed)
        vmi_search_missed(failed.pairing, &failed.route, is_absent, why);
    else if (!failed.pairing)
        vmi_log(VMI_LOG_DEBUG, "dropped a connection that did not say who it is: %s", why->text);
}

static void allow(struct handshake *handshake, uint64_t nanoseconds)
{
    handshake->deadline = vmi_clock_now() + nanoseconds;
    vmi_timer_run_by(&handshake->cm->timer, handshake->deadline);
}

/* On a common grid, so that the thread wakes once for all handshakes. */
static uint64_t next_mtu_check(uint64_t now)
{
    return (now / VMI_MTU_CHECK_INTERVAL + 1) * VMI_MTU_CHECK_INTERVAL;
}

/* One that resumes can drop a slow connection and try again. Else the leader may have chosen it,
 * and a negotiation that it has begun there cannot be made again. */
static uint64_t time_to_prove(const struct vmi_pairing *pairing)
{
    return pairing->terms.resumes && (pairing->has_connected || !pairing->negotiate)
               ? VMI_MAX(pairing->terms.patience, LEAST_TIME_TO_PROVE)
               : pairing->cm->context.config->link_timeout * VMI_SECOND;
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
    else if (handshake->state == CONNECTING)
        taken = (size_t) vmi_mtu_send_probe(handshake->connection.descriptor, framed.bytes,
                                            framed.size);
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
        uint8_t bytes[MESSAGE_LIMIT];
        vmi_status status =
            vmi_socket_read(handshake->connection.descriptor, handshake->connection.tls, bytes,
                            VMI_MIN(missing, sizeof bytes), &taken, error);
        if (status != VMI_OK)
            return status;
        vmi_write_raw(heard, bytes, taken);
    }
}

static bool find_key(void *context, const void *identity, size_t size, uint8_t key[VMI_KEY_SIZE])
{
    struct handshake *handshake = context;
    struct vmi_proof *proof = &handshake->proof;
    if (!vmi_proof_take_claim(proof, handshake->cm, vmi_reader_of(identity, size)))
        return false;
    memcpy(key, proof->key, VMI_KEY_SIZE);
    return proof->claim.encrypted;
}

static vmi_status finish_connecting(struct handshake *handshake, struct vmi_error *error)
{
    struct vmi_pairing *pairing = handshake->pairing;
    struct vmi_connection *connection = &handshake->connection;
    vmi_status status = handshake->call
                            ? vmi_call_step(handshake->call, &connection->descriptor, error)
                            : vmi_socket_dialed(connection->descriptor, error);
    if (status != VMI_OK)
        return status;
    watch(handshake, EPOLL_CTL_DEL, 0);
    vmi_call_free(handshake->call);
    handshake->call = NULL;
    watch(handshake, EPOLL_CTL_ADD, EPOLLIN);

    struct vmi_proof *proof = &handshake->proof;
    vmi_proof_claim(proof, pairing);
    if (proof->claim.encrypted) {
        connection->tls =
            vmi_tls_client(connection->descriptor, &proof->claim, sizeof proof->claim, proof->key);
    } else {
        struct vmi_writer greeting = {0};
        vmi_proof_greet(proof, vmi_mtu_probe_size(connection->descriptor), &greeting);
        status = say(handshake, &greeting, error);
    }
    handshake->state = PROVING;
    allow(handshake, time_to_prove(pairing));
    vmi_timer_run_by(&pairing->cm->timer, next_mtu_check(vmi_clock_now()));
    vmi_search_reached(pairing);
    return status;
}

static vmi_status break_silence(struct handshake *handshake, struct vmi_error *error)
{
    struct vmi_connection *connection = &handshake->connection;
    uint8_t first;
    ssize_t seen = recv(connection->descriptor, &first, 1, MSG_PEEK);
    if (seen < 0 && errno == EAGAIN)
        return VMI_BUSY;
    if (seen <= 0)
        return vmi_fail(error, VMI_CLOSED, "it closed the connection");
    if (first == FIRST_BYTE_OF_TLS)
        connection->tls = vmi_tls_server(connection->descriptor, find_key, handshake);
    handshake->state = PROVING;
    allow(handshake, STRANGERS_TIME);
    return VMI_OK;
}

/* Returns as vmi_tls_handshake does. */
static vmi_status take_part_in_challenge(struct handshake *handshake, struct vmi_error *error)
{
    struct vmi_reader heard;
    vmi_status status = hear(handshake, &heard, error);
    if (status != VMI_OK)
        return status;
    if (handshake->dialed)
        return vmi_proof_take_challenge(&handshake->proof, heard) ? VMI_OK : VMI_REFUSED;
    struct vmi_writer challenge = {0};
    if (vmi_proof_challenge(&handshake->proof, handshake->cm, heard, &challenge))
        return say(handshake, &challenge, error);
    vmi_writer_free(&challenge);
    return VMI_REFUSED;
}

static vmi_status prove(struct handshake *handshake, struct vmi_error *error)
{
    struct vmi_connection *connection = &handshake->connection;
    vmi_status status = connection->tls ? vmi_tls_handshake(connection->tls, error)
                                        : take_part_in_challenge(handshake, error);
    if (status == VMI_REFUSED)
        return vmi_fail(error, status, "another process answered");
    if (status != VMI_OK)
        return status;
    handshake->state = handshake->dialed ? ANSWER : HELLO;
    if (!handshake->dialed)
        return VMI_OK;
    struct vmi_writer hello = {0};
    vmi_write_u8(&hello, (uint8_t) connection->stream);
    vmi_write_u32(&hello, handshake->epoch);
    vmi_write_u8(&hello, handshake->route.relayed);
    vmi_write_u32(&hello, handshake->pairing->own_incarnation);
    if (handshake->pairing->peer->is_guest)
        vmi_contact_write(&hello, &handshake->cm->listeners[VMI_GUESTS].contact);
    else
        vmi_write_u32(&hello, handshake->cm->context.roster->rank);
    if (!connection->tls)
        vmi_proof_sign(&handshake->proof, &hello);
    return say(handshake, &hello, error);
}

/* VMI_PENDING: the handshake is over, and the pairing's user takes the connection. */
static vmi_status negotiate(struct handshake *handshake, struct vmi_reader *heard,
                            struct vmi_error *error)
{
    const struct vmi_pairing *pairing = handshake->pairing;
    struct vmi_writer said = {0};
    pairing->negotiate(pairing->negotiator, handshake->turn++, heard, &said);
    return said.size > 0 ? say(handshake, &said, error) : VMI_PENDING;
}

static vmi_status be_chosen(struct handshake *handshake, struct vmi_error *error)
{
    struct vmi_pairing *pairing = handshake->pairing;
    pairing->peers_incarnation = handshake->peers_incarnation;
    vmi_search_remember(pairing, &handshake->route, handshake->dialed);
    handshake->state = NEGOTIATING;
    if (pairing->search) /* the others have lost */
        vmi_handshakes_cancel(pairing, false);
    vmi_search_end(pairing);
    if (pairing->has_connected || !pairing->negotiate)
        return VMI_PENDING;
    pairing->is_negotiating = true;
    allow(handshake, time_to_prove(pairing));
    return negotiate(handshake, NULL, error);
}

static bool may_take_connection(const struct handshake *handshake)
{
    const struct vmi_pairing *pairing = handshake->pairing;
    return !pairing->is_negotiating && !pairing->has_ended &&
           handshake->connection.stream < pairing->terms.stream_limit &&
           (pairing->terms.resumes || !pairing->has_connected) &&
           (!pairing->peers_incarnation ||
            pairing->peers_incarnation == handshake->peers_incarnation);
}

/* A follower that dials while we think the stream is connected has lost that very connection, if it
 * names the same epoch. */
static vmi_status give_verdict(struct handshake *handshake, struct vmi_error *error)
{
    const struct vmi_pairing *pairing = handshake->pairing;
    unsigned stream = handshake->connection.stream;
    if (!may_take_connection(handshake) ||
        (pairing->connected & 1U << stream &&
         (handshake->dialed || handshake->epoch != pairing->epochs[stream])))
        return vmi_fail(error, VMI_REFUSED, "another connection came first");
    handshake->epoch = pairing->epochs[stream] + 1;
    struct vmi_writer verdict = {0};
    vmi_write_u32(&verdict, pairing->own_incarnation);
    vmi_write_u32(&verdict, handshake->epoch);
    vmi_status status = say(handshake, &verdict, error);
    return status == VMI_OK ? be_chosen(handshake, error) : status;
}

static vmi_status take_answer(struct handshake *handshake, struct vmi_reader *answer,
                              struct vmi_error *error)
{
    const struct vmi_pairing *pairing = handshake->pairing;
    handshake->peers_incarnation = vmi_read_u32(answer);
    if (pairing->leads)
        return give_verdict(handshake, error);
    handshake->epoch = vmi_read_u32(answer);
    if (!may_take_connection(handshake) ||
        handshake->epoch <= pairing->epochs[handshake->connection.stream])
        return vmi_fail(error, VMI_REFUSED, "another connection came first");
    return be_chosen(handshake, error);
}

/* In a job, a guest that is not in the table needs a port. Any other tries again, until we have
 * heard of it. */
static vmi_status identify(struct handshake *handshake, struct vmi_reader *hello,
                           struct vmi_pairing **pairing, struct vmi_error *error)
{
    struct vmi_cm *cm = handshake->cm;
    const struct vmi_claim *claim = &handshake->proof.claim;
    struct vmi_peer *peer = NULL;
    if (claim->port && !vmi_cm_has_port(cm, le32toh(claim->port)))
        return vmi_fail(error, VMI_REFUSED, "its port has closed meanwhile");
    if (!claim->is_guest)
        peer = vmi_peers_get(cm->context.peers, vmi_read_u32(hello));
    else if (vmi_cm_identify(cm, *hello, claim->port != 0 || cm->context.standalone, &peer,
                             error) != VMI_OK)
        return VMI_INVALID;
    if (hello->failed || !peer || peer->id == cm->context.roster->rank ||
        peer->is_guest != (bool) claim->is_guest)
        return vmi_fail(error, VMI_INVALID, "it is no process that we know");
    *pairing = cm->admit(cm->owner, peer);
    if (!*pairing || (*pairing)->terms.is_encrypted != (bool) claim->encrypted)
        return vmi_fail(error, VMI_INVALID,
                        "its link has failed, or it disagrees on whether to encrypt");
    return VMI_OK;
}

static vmi_status take_hello(struct handshake *handshake, struct vmi_reader *hello,
                             struct vmi_error *error)
{
    if (!handshake->connection.tls && !vmi_proof_verify(&handshake->proof, hello))
        return vmi_fail(error, VMI_REFUSED, "it does not hold the key");
    handshake->connection.stream = vmi_read_u8(hello);
    handshake->epoch = vmi_read_u32(hello);
    handshake->route.relayed = vmi_read_u8(hello);
    handshake->peers_incarnation = vmi_read_u32(hello);
    struct vmi_pairing *pairing;
    vmi_status status = identify(handshake, hello, &pairing, error);
    if (status != VMI_OK)
        return status;
    handshake->pairing = pairing;
    handshake->cm->stranger_count--;
    vmi_list_remove(&handshake->in_pairing);
    vmi_list_append(&pairing->handshakes, &handshake->in_pairing);
    if (pairing->leads)
        return give_verdict(handshake, error);
    if (!may_take_connection(handshake))
        return vmi_fail(error, VMI_REFUSED, "another connection came first");
    handshake->state = ANSWER;
    allow(handshake, time_to_prove(pairing));
    struct vmi_writer ready = {0};
    vmi_write_u32(&ready, pairing->own_incarnation);
    return say(handshake, &ready, error);
}

static vmi_status step(struct handshake *handshake, struct vmi_error *error)
{
    if (handshake->state == CONNECTING)
        return finish_connecting(handshake, error);
    if (handshake->state == SILENT)
        return break_silence(handshake, error);
    if (handshake->state == PROVING)
        return prove(handshake, error);
    struct vmi_reader message;
    vmi_status status = hear(handshake, &message, error);
    if (status != VMI_OK)
        return status;
    if (handshake->state == HELLO)
        return take_hello(handshake, &message, error);
    if (handshake->state == NEGOTIATING)
        return negotiate(handshake, &message, error);
    return take_answer(handshake, &message, error);
}

static void attach(struct handshake *handshake)
{
    struct vmi_pairing *pairing = handshake->pairing;
    struct vmi_connection connection = handshake->connection;
    unsigned bit = 1U << connection.stream;
    connection.is_relayed = handshake->route.relayed;
    connection.is_replacement = pairing->epochs[connection.stream] > 0;
    vmi_log(VMI_LOG_DEBUG, "connected to peer %u, stream %u, %s, %s", pairing->peer->id,
            connection.stream,
            connection.is_relayed ? "through the gateways"
            : handshake->dialed   ? vmi_ip_address_text(&handshake->route.address).text
                                  : "accepted",
            connection.tls ? "TLS" : "plain");
    pairing->is_relayed = connection.is_relayed;
    pairing->cm->socket_count += !(pairing->connected & bit);
    pairing->connected |= bit;
    pairing->dialed = handshake->dialed ? pairing->dialed | bit : pairing->dialed & ~bit;
    if (handshake->dialed)
        pairing->route = handshake->route;
    pairing->epochs[connection.stream] = handshake->epoch;
    pairing->is_negotiating = false;
    pairing->has_connected = true;
    release(handshake);
    pairing->user.attach(pairing->user.context, &connection);
}

static void on_ready(struct vmi_watch *ready)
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
        fail(handshake, status, &error);
}

static struct handshake *create(struct vmi_cm *cm, struct vmi_list *list, enum state state)
{
    struct handshake *handshake = vmi_allocate_zeroed(1, sizeof *handshake);
    handshake->watch.ready = on_ready;
    handshake->cm = cm;
    handshake->state = state;
    vmi_list_append(&cm->handshakes, &handshake->in_all);
    vmi_list_append(list, &handshake->in_pairing);
    cm->context.process->cover_connections(++cm->socket_count);
    return handshake;
}

void vmi_handshake_dial(struct vmi_pairing *pairing, const struct vmi_route *route, unsigned stream)
{
    struct handshake *handshake = create(pairing->cm, &pairing->handshakes, CONNECTING);
    handshake->pairing = pairing;
    handshake->connection = (struct vmi_connection){.descriptor = -1, .stream = stream};
    handshake->epoch = pairing->epochs[stream];
    handshake->dialed = true;
    handshake->route = *route;
    struct vmi_error error;
    vmi_status status =
        route->relayed
            ? vmi_relay_call(pairing->cm->context.roster, pairing->peer->site,
                             &pairing->contact.addresses, &handshake->call, &error)
            : vmi_socket_dial(&route->address, &handshake->connection.descriptor, &error);
    if (status != VMI_OK) {
        pairing->cm->context.process->socket_failed();
        fail(handshake, status, &error);
        return;
    }
    watch(handshake, EPOLL_CTL_ADD, route->relayed ? EPOLLIN : EPOLLOUT);
    allow(handshake, route->relayed ? time_to_prove(pairing) : TIME_TO_CONNECT);
}

void vmi_handshake_accept(struct vmi_cm *cm, int descriptor)
{
    struct handshake *handshake = create(cm, &cm->strangers, SILENT);
    cm->stranger_count++;
    handshake->connection.descriptor = descriptor;
    watch(handshake, EPOLL_CTL_ADD, EPOLLIN);
    allow(handshake, STRANGERS_TIME);
}

bool vmi_handshake_is_dialing(const struct vmi_pairing *pairing, unsigned stream)
{
    vmi_list_for_each (node, &pairing->handshakes)
        if (handshake_at(node)->dialed && handshake_at(node)->connection.stream == stream)
            return true;
    return false;
}

bool vmi_handshake_evict_stranger(struct vmi_cm *cm)
{
    if (vmi_list_is_empty(&cm->strangers))
        return false;
    cancel(handshake_at(cm->strangers.next));
    return true;
}

/* Then it is we who are late. A stranger could keep that up for ever. */
static bool has_news(const struct handshake *handshake)
{
    bool awaits_socket = handshake->state == CONNECTING && !handshake->call;
    struct pollfd socket = {watched_descriptor(handshake), awaits_socket ? POLLOUT : POLLIN, 0};
    return (handshake->pairing || handshake->state == SILENT) && poll(&socket, 1, 0) > 0;
}

void vmi_handshakes_expire(struct vmi_cm *cm, uint64_t now)
{
    static const struct vmi_error no_answer = {"no answer"};
    static const struct vmi_error stalled = {"connected, but the handshake got no answer"};
    static const struct vmi_error too_large = {"the path drops large packets; check its MTU"};
    vmi_list_for_each (node, &cm->handshakes) {
        struct handshake *handshake = VMI_CONTAINER_OF(node, struct handshake, in_all);
        bool is_probing = handshake->state == PROVING && handshake->dialed;
        uint64_t due =
            is_probing ? VMI_MIN(handshake->deadline, next_mtu_check(now)) : handshake->deadline;
        if (is_probing && vmi_mtu_probe_is_lost(handshake->connection.descriptor))
            fail(handshake, VMI_FAILED, &too_large);
        else if (now >= handshake->deadline && !has_news(handshake))
            fail(handshake, VMI_TIMEOUT, handshake->state == CONNECTING ? &no_answer : &stalled);
        else
            vmi_timer_run_by(&cm->timer, due);
    }
}

void vmi_handshakes_cancel(struct vmi_pairing *pairing, bool all)
{
    vmi_list_for_each (node, &pairing->handshakes)
        if (all || (handshake_at(node)->dialed && handshake_at(node)->state != NEGOTIATING))
            cancel(handshake_at(node));
}
