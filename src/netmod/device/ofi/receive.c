/* Packets that arrive: who may send them, their order, and the frames in them. */
#include "netmod/device/ofi/state.h"

#include "util/memory.h"

#include <endian.h>
#include <stdlib.h>
#include <string.h>

struct held_packet {
    struct vmi_list node;
    uint32_t number;
    size_t size;
    uint64_t records[];
};

static struct held_packet *held_at(struct vmi_list *node)
{
    return VMI_CONTAINER_OF(node, struct held_packet, node);
}

static void deliver_frame(struct vmi_ofi_endpoint *endpoint, const struct vmi_ofi_record *record,
                          const void *body)
{
    endpoint->shorts_taken += record->is_short != 0;
    endpoint->device->device.owner.deliver(endpoint->endpoint.receiver, record->head, body,
                                           record->size);
}

static void begin_partial(struct vmi_ofi_endpoint *endpoint, const struct vmi_ofi_record *record)
{
    const struct vmi_device_owner *owner = &endpoint->device->device.owner;
    endpoint->partial = *record;
    endpoint->placed = 0;
    endpoint->place =
        owner->place ? owner->place(endpoint->endpoint.receiver, record->head, record->size) : NULL;
    if (!endpoint->place)
        endpoint->place = endpoint->own_place = vmi_allocate(record->size);
}

static void end_partial(struct vmi_ofi_endpoint *endpoint)
{
    free(endpoint->own_place);
    endpoint->place = endpoint->own_place = NULL;
}

/* Returns how many of the bytes were its own. */
static size_t continue_partial(struct vmi_ofi_endpoint *endpoint, const uint8_t *bytes, size_t size)
{
    size_t piece = VMI_MIN(size, endpoint->partial.size - endpoint->placed);
    memcpy(endpoint->place + endpoint->placed, bytes, piece);
    endpoint->placed += piece;
    if (endpoint->placed == endpoint->partial.size) {
        deliver_frame(endpoint, &endpoint->partial, endpoint->place);
        end_partial(endpoint);
    }
    return vmi_ofi_padded(piece);
}

/* Returns how many of the bytes it has used, or 0 if they are malformed. */
static size_t take_record(struct vmi_ofi_endpoint *endpoint, const uint8_t *bytes, size_t size)
{
    const struct vmi_ofi_record *wire = (const void *) bytes;
    if (size < sizeof *wire || le32toh(wire->size) > endpoint->endpoint.limits.body_limit)
        return 0;
    const struct vmi_ofi_record record = {{le64toh(wire->head.first), le64toh(wire->head.second)},
                                          le32toh(wire->size),
                                          wire->is_short};
    if (VMI_UNLIKELY(record.size > size - sizeof record)) {
        begin_partial(endpoint, &record);
        return sizeof record;
    }
    deliver_frame(endpoint, &record, wire + 1);
    return sizeof record + vmi_ofi_padded(record.size);
}

/* Acknowledgements ride on packets that go the other way, or follow from the link thread. One
 * leaves by itself before the peer would have to wait. */
static void count_taken(struct vmi_ofi_endpoint *endpoint, size_t size)
{
    endpoint->charge_taken += VMI_OFI_PACKET_CHARGE + (uint32_t) size;
    uint16_t shorts = endpoint->shorts_taken - endpoint->shorts_reported;
    if (endpoint->charge_taken - endpoint->charge_reported >= VMI_OFI_WINDOW / 2 ||
        (shorts > 0 && 2 * shorts >= endpoint->credits)) {
        endpoint->owes_acknowledgement = true;
        vmi_ofi_enlist(&endpoint->device->ready, &endpoint->in_ready);
    }
    vmi_ofi_unsettle(endpoint);
}

static void deliver_packet(struct vmi_ofi_endpoint *endpoint, const uint8_t *records, size_t size)
{
    endpoint->next_delivered++;
    for (size_t done = 0, used = 0; done < size && !endpoint->ended; done += used) {
        used = endpoint->place ? continue_partial(endpoint, records + done, size - done)
                               : take_record(endpoint, records + done, size - done);
        if (used == 0)
            vmi_ofi_fail(endpoint, "the peer sent a malformed frame");
    }
    count_taken(endpoint, size);
}

static VMI_NOINLINE void hold(struct vmi_ofi_endpoint *endpoint, uint32_t number,
                              const void *records, size_t size)
{
    struct held_packet *packet = vmi_allocate(sizeof *packet + size);
    *packet = (struct held_packet){.number = number, .size = size};
    memcpy(packet->records, records, size);
    struct vmi_list *earlier = endpoint->held.previous;
    while (earlier != &endpoint->held && (int32_t) (held_at(earlier)->number - number) > 0)
        earlier = earlier->previous;
    vmi_list_append(earlier->next, &packet->node);
    endpoint->device->held_bytes += size;
    vmi_ofi_enlist(&endpoint->device->holding, &endpoint->in_holding);
}

static void drop_held(struct vmi_ofi_endpoint *endpoint, struct held_packet *packet)
{
    endpoint->device->held_bytes -= packet->size;
    vmi_list_remove(&packet->node);
    free(packet);
}

unsigned vmi_ofi_deliver_held(struct vmi_ofi *ofi)
{
    unsigned count = 0;
    vmi_list_for_each (in_holding, &ofi->holding) {
        struct vmi_ofi_endpoint *endpoint =
            VMI_CONTAINER_OF(in_holding, struct vmi_ofi_endpoint, in_holding);
        vmi_list_for_each (node, &endpoint->held) {
            struct held_packet *packet = held_at(node);
            if (endpoint->ended || packet->number != endpoint->next_delivered)
                break;
            deliver_packet(endpoint, (const uint8_t *) packet->records, packet->size);
            drop_held(endpoint, packet);
            count++;
        }
        if (endpoint->ended)
            vmi_ofi_discard_arrivals(endpoint);
        if (vmi_list_is_empty(&endpoint->held))
            vmi_list_remove(in_holding);
    }
    return count;
}

void vmi_ofi_discard_arrivals(struct vmi_ofi_endpoint *endpoint)
{
    vmi_list_for_each (node, &endpoint->held)
        drop_held(endpoint, held_at(node));
    end_partial(endpoint);
}

/* A packet is lost if queries that were sent after it keep coming, seconds apart, and nothing else
 * does. */
static VMI_NOINLINE void take_query(struct vmi_ofi_endpoint *endpoint, uint32_t packets_sent)
{
    enum { QUERIES_TO_GIVE_UP = 4 };
    uint64_t now = vmi_clock_now();
    if ((int32_t) (packets_sent - endpoint->packets_arrived) <= 0 ||
        endpoint->gap_at != endpoint->packets_arrived)
        endpoint->gap_queries = 0;
    endpoint->gap_at = endpoint->packets_arrived;
    if (now - endpoint->gap_queried_at >= VMI_SECOND) {
        endpoint->gap_queried_at = now;
        if (++endpoint->gap_queries == QUERIES_TO_GIVE_UP)
            vmi_ofi_fail(endpoint, "it has lost packets, as when a connection is reset");
    }
    endpoint->owes_acknowledgement = true;
}

/* They may come out of order, like any packet. */
static void take_acknowledgement(struct vmi_ofi_endpoint *endpoint,
                                 const struct vmi_ofi_header *header)
{
    uint32_t taken = le32toh(header->charge_taken);
    if ((int32_t) (taken - endpoint->charge_returned) <= 0)
        return;
    endpoint->charge_returned = taken;
    endpoint->shorts_returned = le16toh(header->shorts_taken);
    endpoint->query_interval = 0;
}

void vmi_ofi_take_mark(struct vmi_ofi *ofi, uint64_t mark)
{
    uint32_t token = (uint32_t) (mark >> VMI_OFI_MARK_SECRET_BITS);
    struct vmi_ofi_endpoint *endpoint = vmi_id_table_find(&ofi->endpoints, token);
    if (endpoint && mark == vmi_ofi_mark(token, endpoint->secret))
        endpoint->marks_arrived++;
}

/* Later puts may pass a large packet, but no packet passes a put. */
static bool follows_lost_put(const struct vmi_ofi_endpoint *endpoint,
                             const struct vmi_ofi_header *header)
{
    int sent = le16toh(header->puts_and_kind) & ~VMI_OFI_KIND_MASK;
    return (int16_t) (sent - (endpoint->marks_arrived << VMI_OFI_KIND_BITS)) > 0;
}

void vmi_ofi_take_packet(struct vmi_ofi *ofi, const struct vmi_ofi_header *header, size_t size)
{
    struct vmi_ofi_endpoint *endpoint =
        size < sizeof *header ? NULL : vmi_id_table_find(&ofi->endpoints, le32toh(header->token));
    /* Anyone on the network can send to a provider. Only the peer has seen our offer. */
    if (!endpoint || endpoint->secret != le64toh(header->secret) || endpoint->ended ||
        endpoint->failure)
        return;
    endpoint->is_heard = true;
    take_acknowledgement(endpoint, header);
    size -= sizeof *header;
    uint32_t number = le32toh(header->number);
    uint16_t kind = le16toh(header->puts_and_kind) & VMI_OFI_KIND_MASK;
    if (VMI_UNLIKELY(size % sizeof(uint64_t) != 0)) {
        vmi_ofi_fail(endpoint, "the peer sent a malformed packet");
    } else if (VMI_UNLIKELY(follows_lost_put(endpoint, header))) {
        vmi_ofi_fail(endpoint, "it has lost a write, as when a connection is reset");
    } else if (VMI_LIKELY(kind == VMI_OFI_RECORDS)) {
        endpoint->packets_arrived++;
        if (VMI_LIKELY(ofi->is_polling && number == endpoint->next_delivered))
            deliver_packet(endpoint, (const uint8_t *) (header + 1), size);
        else
            hold(endpoint, number, header + 1, size);
    } else if (kind == VMI_OFI_GREETING) {
        endpoint->charge_taken += VMI_OFI_PACKET_CHARGE;
        if (endpoint->joined_at)
            vmi_ofi_unsettle(endpoint);
    } else if (kind == VMI_OFI_QUERY) {
        take_query(endpoint, number);
        vmi_ofi_unsettle(endpoint);
    }
}
