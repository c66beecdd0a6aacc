/* A libFuzzer target: the bytes of an established TCP connection, cut at any points. The first two
 * bytes of an input choose the kind of endpoint and the size of the pieces. */
#include "netmod/device/tcp/state.h"

#include "util/memory.h"

#include "netmod/process/own_process.h"

#include <stdlib.h>
#include <unistd.h>

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size);

extern const struct vmi_driver vmi_tcp_driver;

struct peer {
    struct vmi_writer address;
    struct vmi_endpoint *endpoint;
    void *place;
};

static void ignore(void *context VMI_UNUSED)
{
}

static void ignore_failure(void *context VMI_UNUSED, uint32_t peer VMI_UNUSED,
                           vmi_status how VMI_UNUSED, const struct vmi_error *why VMI_UNUSED)
{
}

/* Reads all of the body, for the sanitizer to judge, and answers so that acknowledgements matter.
 */
static void deliver(void *receiver, struct vmi_head head, const void *body, size_t size)
{
    const struct peer *peer = receiver;
    if (size > peer->endpoint->limits.body_limit || (uintptr_t) body % 8 != 0)
        abort();
    free(vmi_duplicate(body, size));
    peer->endpoint->ops->send(peer->endpoint, head, body, size, head.second & VMI_SEND_GATHER);
}

static void *place(void *receiver, struct vmi_head head, size_t size)
{
    struct peer *peer = receiver;
    if (size > peer->endpoint->limits.body_limit)
        abort();
    free(peer->place);
    peer->place = head.first % 2 ? vmi_allocate(size) : NULL;
    return peer->place;
}

static struct vmi_writer make_address(void)
{
    const struct vmi_contact contact = {
        .rank = 1, .patience = 1, .addresses = {1, {{.v4 = {.sin_family = AF_INET}}}}};
    struct vmi_writer address = {0}, part = {0};
    vmi_contact_write(&part, &contact);
    vmi_write_blob(&address, part.bytes, part.size);
    vmi_write_blob(&address, part.bytes, part.size);
    vmi_writer_free(&part);
    return address;
}

static void feed(struct vmi_device *tcp, struct vmi_endpoint *endpoint, const uint8_t *bytes,
                 size_t size, size_t piece)
{
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0, ends) != 0)
        abort();
    struct vmi_tcp_endpoint *own = VMI_CONTAINER_OF(endpoint, struct vmi_tcp_endpoint, endpoint);
    own->manner->attach(own, &(struct vmi_connection){.descriptor = ends[0]});
    for (size_t offset = 0; offset < size; offset += piece) {
        if (send(ends[1], bytes + offset, VMI_MIN(piece, size - offset), MSG_NOSIGNAL) < 0)
            break;
        while (vmi_tcp_poll(tcp) > 0)
            continue;
    }
    close(ends[1]);
    vmi_tcp_poll(tcp);
}

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size)
{
    struct vmi_reader as_contact = vmi_reader_of(bytes, size);
    vmi_contact_read(&as_contact, &(struct vmi_contact){0}, NULL);
    if (size < 2)
        return 0;

    static const struct vmi_config config = {.tls = VMI_TLS_OFF, .link_timeout = 1};

    const uint32_t hosts[] = {0, 1}, sites[] = {0, bytes[0] % 2};
    const struct vmi_roster roster = {.size = 2,
                                      .host_count = 2,
                                      .site_count = 2,
                                      .host_of_rank = hosts,
                                      .site_of_host = sites,
                                      .is_of_hosts = bytes[0] % 2};
    struct peer peer = {.address = make_address()};
    struct vmi_counters counters = {0};
    struct vmi_guard guard = VMI_GUARD_INITIALIZER;
    const struct vmi_device_setup setup = {
        {&config, &roster, &vmi_own_process_hooks, &counters, vmi_peers_create(&roster, NULL),
         vmi_link_thread_create(&guard), 0, NULL},
        .owner = {&peer, NULL, deliver, place, ignore_failure, ignore, ignore}};
    struct vmi_cm *cm = vmi_cm_create(&setup.context, 0, NULL, NULL);
    const struct vmi_peer *other = vmi_peers_get(setup.context.peers, 1);
    struct vmi_pairing *pairing;
    struct vmi_device *tcp;
    if (vmi_tcp_driver.open(&setup, 0, NULL, &tcp, NULL) != VMI_OK ||
        vmi_pairing_create(cm, other, vmi_reader_of(peer.address.bytes, peer.address.size),
                           &pairing, NULL) != VMI_OK ||
        tcp->ops->connect(tcp, other, NULL, pairing, &peer.endpoint, NULL) != VMI_OK)
        abort();
    peer.endpoint->receiver = &peer;
    feed(tcp, peer.endpoint, bytes + 2, size - 2, 1 + (size_t) bytes[1] * bytes[1]);
    tcp->ops->close(tcp);
    vmi_pairing_destroy(pairing);
    vmi_cm_destroy(cm);
    vmi_link_thread_destroy(setup.context.thread);
    vmi_peers_destroy(setup.context.peers);
    vmi_writer_free(&peer.address);
    free(peer.place);
    return 0;
}
