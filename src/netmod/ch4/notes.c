#include "netmod/ch4/notes.h"

#include "netmod/ch4/receive.h"
#include "util/clock.h"
#include "util/memory.h"

struct outgoing {
    struct vmi_send send;
    uint8_t bytes[];
};

static struct vmi_envelope envelope_of(enum vmi_note_kind kind, int tag)
{
    return (struct vmi_envelope){VMI_NOTES_CONTEXT, (int32_t) kind, tag};
}

static void on_sent(struct vmi_send *send)
{
    free(VMI_CONTAINER_OF(send, struct outgoing, send));
}

void vmi_ch4_note_send(struct vmi_peer *peer, enum vmi_note_kind kind, int tag, const void *bytes,
                       size_t size)
{
    struct outgoing *outgoing = vmi_allocate(sizeof *outgoing + size);
    if (size > 0)
        memcpy(outgoing->bytes, bytes, size);
    outgoing->send = (struct vmi_send){.envelope = envelope_of(kind, tag),
                                       .flags = VMI_MESSAGE_COLLECTIVE | VMI_MESSAGE_NO_HANDSHAKE,
                                       .data = {outgoing->bytes, size, NULL},
                                       .done = on_sent};
    if (vmi_send_start(peer, &outgoing->send) == VMI_OK)
        on_sent(&outgoing->send);
}

bool vmi_ch4_note_receive(enum vmi_note_kind kind, int tag, uint64_t deadline,
                          struct vmi_note *note)
{
    struct vmi_receive receive = {.data = {note->bytes, sizeof note->bytes, NULL},
                                  .done = vmi_ch4_on_blocking_received};
    if (vmi_receive_start(vmi_ch4.engine, envelope_of(kind, tag), &receive) == VMI_PENDING)
        for (MPIDI_VMI_wait_t wait = {{0}}; receive.done; vmi_ch4_wait_step(&wait))
            if (vmi_clock_now() >= deadline && vmi_receive_cancel(vmi_ch4.engine, &receive))
                return false;
    note->size = VMI_MIN(receive.arrival.size, sizeof note->bytes);
    return true;
}
