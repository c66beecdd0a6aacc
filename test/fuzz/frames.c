/* A libFuzzer target: the bytes of an established TCP connection, cut at any points. The first two
 * bytes of an input choose the kind of rail and the size of the pieces. */
#include "netmod/device/tcp/state.h"

#include "util/memory.h"

#include <stdlib.h>
#include <unistd.h>

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size);

struct peer {
    struct vmi_writer card;
    struct vmi_rail *rail;
    void *place;
};

static vmi_status find_card(void *context, uint32_t rank VMI_UNUSED, struct vmi_reader *card,
                            struct vmi_error *error VMI_UNUSED)
{
    const struct peer *peer = context;
    *card = vmi_reader_of(peer->card.bytes, peer->card.size);
    return VMI_OK;
}

static void ignore_deadline(void *context VMI_UNUSED, uint64_t deadline VMI_UNUSED)
{
}

static void ignore_failure(void *context VMI_UNUSED, uint32_t peer VMI_UNUSED,
                           const struct vmi_error *why VMI_UNUSED)
{
}

/* Reads all of the body, for the sanitizer to judge, and answers so that acknowledgements matter.
 */
static void deliver(void *receiver, struct vmi_head head, const void *body, size_t size)
{
    const struct peer *peer = receiver;
    if (size > peer->rail->body_limit || (uintptr_t) body % 8 != 0)
        abort();
    free(vmi_duplicate(body, size));
    peer->rail->ops->send(peer->rail, head, body, size, head.second & VMI_SEND_GATHER);
}

static void *place(void *receiver, struct vmi_head head, size_t size)
{
    struct peer *peer = receiver;
    if (size > peer->rail->body_limit)
        abort();
    free(peer->place);
    peer->place = head.first % 2 ? vmi_allocate(size) : NULL;
    return peer->place;
}

static struct vmi_writer make_card(void)
{
    const struct vmi_tcp_contact contact = {
        .rank = 1, .patience = 1, .addresses = {1, {{.v4 = {.sin_family = AF_INET}}}}};
    struct vmi_writer card = {0}, part = {0};
    vmi_tcp_contact_write(&part, &contact);
    vmi_write_blob(&card, part.bytes, part.size);
    vmi_write_blob(&card, part.bytes, part.size);
    vmi_writer_free(&part);
    return card;
}

static void feed(struct vmi_tcp *tcp, struct vmi_rail *rail, const uint8_t *bytes, size_t size,
                 size_t piece)
{
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0, ends) != 0)
        abort();
    vmi_tcp_rail_of(rail)->ops->attach(
        vmi_tcp_rail_of(rail), &(struct vmi_tcp_newcomer){.descriptor = ends[0], .epoch = 1});
    for (size_t offset = 0; offset < size; offset += piece) {
        if (send(ends[1], bytes + offset, VMI_MIN(piece, size - offset), MSG_NOSIGNAL) < 0)
            break;
        while (vmi_tcp_poll(&tcp->device) > 0)
            continue;
    }
    close(ends[1]);
    vmi_tcp_poll(&tcp->device);
}

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size)
{
    struct vmi_reader as_contact = vmi_reader_of(bytes, size);
    vmi_tcp_contact_read(&as_contact, &(struct vmi_tcp_contact){0}, NULL);
    if (size < 2)
        return 0;

    static const struct vmi_config config = {.tls = VMI_TLS_OFF, .link_timeout = 1};
    static const struct vmi_tcp_hooks hooks = {.find_card = find_card, .serve_by = ignore_deadline};
    const uint32_t hosts[] = {0, 1}, sites[] = {0, bytes[0] % 2};
    const struct vmi_roster roster = {
        .size = 2, .host_count = 2, .site_count = 2, .host_of_rank = hosts, .site_of_host = sites};
    struct peer peer = {.card = make_card()};
    struct vmi_counters counters = {0};
    const struct vmi_device_setup setup = {.config = &config,
                                           .roster = &roster,
                                           .counters = &counters,
                                           .owner = {&peer, NULL, deliver, place, ignore_failure}};
    struct vmi_tcp *tcp;
    if (vmi_tcp_open(&setup, &hooks, NULL, &tcp, NULL) != VMI_OK ||
        vmi_tcp_connect(tcp, 1, &peer.rail, NULL) != VMI_OK)
        abort();
    peer.rail->receiver = &peer;
    feed(tcp, peer.rail, bytes + 2, size - 2, 1 + (size_t) bytes[1] * bytes[1]);
    tcp->device.ops->close(&tcp->device);
    vmi_writer_free(&peer.card);
    free(peer.place);
    return 0;
}
