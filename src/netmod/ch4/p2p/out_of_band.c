#include "netmod/ch4/p2p/out_of_band.h"

#include "netmod/ch4/dynamic/guests.h"
#include "util/clock.h"
#include "util/memory.h"

struct outgoing {
    struct vmi_send send;
    uint8_t bytes[];
};

static void on_sent(struct vmi_send *send)
{
    free(VMI_CONTAINER_OF(send, struct outgoing, send));
}

void vmi_ch4_oob_send(struct vmi_peer *peer, enum vmi_oob_kind kind, int tag, const void *bytes,
                      size_t size)
{
    struct outgoing *outgoing = vmi_allocate(sizeof *outgoing + size);
    if (size > 0)
        memcpy(outgoing->bytes, bytes, size);
    outgoing->send = (struct vmi_send){.envelope.bits = vmi_ch4_oob_bits(kind, tag),
                                       .flags = VMI_MESSAGE_COLLECTIVE | VMI_MESSAGE_NO_HANDSHAKE,
                                       .data = {outgoing->bytes, size, NULL},
                                       .done = on_sent};
    if (vmi_send_start(vmi_engine_vc(vmi_ch4.engine, peer), &outgoing->send) == VMI_OK)
        on_sent(&outgoing->send);
}

vmi_status vmi_ch4_oob_receive(const struct vmi_peer *from, enum vmi_oob_kind kind, int tag,
                               uint64_t deadline, struct vmi_oob *message)
{
    struct vmi_receive receive = {
        .wanted = {vmi_ch4_oob_bits(kind, tag), .source = from ? from->id : VMI_ANY_PEER},
        .data = {message->bytes, sizeof message->bytes, NULL},
        .done = vmi_ch4_on_blocking_received};
    if (vmi_receive_start(vmi_ch4.engine, &receive) == VMI_PENDING &&
        !(from && vmi_ch4_guests_fail_if_doomed(&receive)))
        for (MPIDI_VMI_wait_t wait = {{0}}; receive.done; vmi_ch4_wait_step(&wait))
            if (vmi_clock_now() >= deadline && vmi_receive_cancel(vmi_ch4.engine, &receive))
                return VMI_TIMEOUT;
    message->size = VMI_MIN(receive.arrival.size, sizeof message->bytes);
    return receive.arrival.size == VMI_RECEIVE_FAILED ? VMI_FAILED : VMI_OK;
}

struct vmi_peer *vmi_ch4_oob_probe(enum vmi_oob_kind kind, int tag, uint64_t deadline)
{
    const struct vmi_match wanted = {vmi_ch4_oob_bits(kind, tag), .source = VMI_ANY_PEER};
    const struct vmi_message *message;
    for (MPIDI_VMI_wait_t wait = {{0}}; !(message = vmi_probe(vmi_ch4.engine, &wanted));
         vmi_ch4_wait_step(&wait))
        if (vmi_clock_now() >= deadline)
            return NULL;
    return vmi_links_peer(vmi_ch4.links, vmi_message_arrival(message)->source);
}
