#include "netmod/device/trunk/mailroom.h"

enum { WINDOW_FOR_ALL_SITES = 1024 * 1024, LEAST_WINDOW = 128 * 1024 };

static const struct vmi_fifo_shape shape = {1024, 512 * 1024};

struct vmi_mailroom vmi_mailroom_plan(const struct vmi_roster *roster, uint32_t host)
{
    struct vmi_mailroom room = {
        .window = VMI_MAX(WINDOW_FOR_ALL_SITES / (roster->site_count - 1), LEAST_WINDOW)};
    for (uint32_t rank = 0; rank < roster->size; rank++)
        room.rank_count += roster->host_of_rank[rank] == host;
    room.first_mailbox = VMI_ROUND_UP(
        sizeof *room.header + roster->size * sizeof(struct vmi_credit), VMI_FIFO_APART);
    room.fifos_at = VMI_ROUND_UP(sizeof(struct vmi_mailbox) + roster->site_count * sizeof(uint32_t),
                                 VMI_FIFO_APART);
    room.mailbox_size = room.fifos_at + 2 * vmi_fifo_size(shape);
    room.size = room.first_mailbox + room.rank_count * room.mailbox_size;
    return room;
}

struct vmi_mailbox *vmi_mailroom_mailbox(const struct vmi_mailroom *room, uint32_t place)
{
    return (void *) ((uint8_t *) room->header + room->first_mailbox + place * room->mailbox_size);
}

static struct vmi_fifo fifo_of(const struct vmi_mailroom *room, uint32_t place, size_t which)
{
    uint8_t *mailbox = (uint8_t *) vmi_mailroom_mailbox(room, place);
    struct vmi_fifo fifo =
        vmi_fifo_at(mailbox + room->fifos_at + which * vmi_fifo_size(shape), shape);
    vmi_fifo_refresh(&fifo);
    return fifo;
}

struct vmi_fifo vmi_mailroom_outbox(const struct vmi_mailroom *room, uint32_t place)
{
    struct vmi_fifo fifo = fifo_of(room, place, 0);
    fifo.next = vmi_fifo_unpack(fifo.memory->reserved);
    return fifo;
}

struct vmi_fifo vmi_mailroom_inbox(const struct vmi_mailroom *room, uint32_t place)
{
    struct vmi_fifo fifo = fifo_of(room, place, 1);
    fifo.next = fifo.consumed;
    return fifo;
}

bool vmi_mailroom_has_room(struct vmi_fifo *fifo, size_t size, atomic_bool *awaits_room)
{
    const struct vmi_fifo_position end = vmi_fifo_after(fifo, fifo->next, size);
    if (!vmi_fifo_fits(fifo, end))
        vmi_fifo_refresh(fifo);
    if (vmi_fifo_fits(fifo, end))
        return true;
    *awaits_room = true;
    /* Pairs with the fence in vmi_mailroom_lower_flag. */
    atomic_thread_fence(memory_order_seq_cst);
    vmi_fifo_refresh(fifo);
    return vmi_fifo_fits(fifo, end);
}

bool vmi_mailroom_lower_flag(atomic_bool *awaits_room)
{
    atomic_thread_fence(memory_order_seq_cst);
    return *awaits_room && atomic_exchange(awaits_room, false);
}

void vmi_mailroom_write(struct vmi_fifo *fifo, const struct vmi_head *prefix,
                        const struct vmi_packet *packet)
{
    size_t size = (prefix ? sizeof *prefix : 0) + packet->size;
    fifo->next = vmi_fifo_after(fifo, fifo->next, size);
    uint8_t *body = vmi_fifo_body(fifo, fifo->next, size);
    if (prefix)
        body = mempcpy(body, prefix, sizeof *prefix);
    if (packet->size > 0)
        memcpy(body, packet->body, packet->size);
    vmi_fifo_commit(fifo, vmi_fifo_slot(fifo, fifo->next.slots - 1), 0, 0,
                    vmi_packet_head(packet->header), size);
}

bool vmi_mailroom_read(struct vmi_fifo *fifo, struct vmi_packet *packet)
{
    struct vmi_slot_label label;
    if (!vmi_fifo_peek(fifo, &label))
        return false;
    packet->header = vmi_packet_header_of(vmi_fifo_slot(fifo, fifo->next.slots)->head);
    fifo->next = vmi_fifo_after(fifo, fifo->next, label.size);
    packet->body = vmi_fifo_body(fifo, fifo->next, label.size);
    packet->size = label.size;
    return true;
}
