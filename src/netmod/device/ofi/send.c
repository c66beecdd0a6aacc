/* Frames become records in an endpoint's queue of packets, and those go to the provider. */
#include "netmod/device/ofi/state.h"

#include <endian.h>
#include <string.h>

enum {
    BUFFERS_OF_ONE_PEER = 64,
    ALWAYS_SHORT = 64, /* even where its packet is too large to inject */
    /* A frame may wait a millisecond to be gathered, so the few of a halo exchange never do. */
    BURST_BEFORE_GATHERING = 8,
};

/* The one that was used last is still in the cache. NULL if there is none. What may keep
 * its buffer for long leaves one, for greetings and acknowledgements. */
static struct vmi_ofi_buffer *take_buffer(struct vmi_ofi_endpoint *endpoint, bool leaves_one)
{
    struct vmi_ofi *ofi = endpoint->device;
    const struct vmi_list *list = &ofi->free_buffers;
    while (VMI_UNLIKELY(leaves_one ? list->next == list->previous : vmi_list_is_empty(list)))
        if (!vmi_ofi_add_send_buffers(ofi))
            return NULL;
    struct vmi_ofi_buffer *buffer = vmi_ofi_buffer_at(ofi->free_buffers.previous);
    vmi_list_remove(&buffer->operation.node);
    buffer->operation.endpoint = endpoint;
    buffer->size = 0;
    buffer->borrowed.iov_len = 0;
    buffer->is_short = true;
    endpoint->buffers++;
    return buffer;
}

/* The body's place in the buffer is left unwritten, and its padding follows that. */
static ssize_t send_around_borrowed(struct vmi_ofi_endpoint *endpoint,
                                    struct vmi_ofi_buffer *buffer, size_t size)
{
    size_t body = buffer->borrowed.iov_len, before = size - vmi_ofi_padded(body);
    const struct iovec parts[VMI_OFI_BORROWING_PARTS] = {
        {buffer->bytes, before},
        buffer->borrowed,
        {buffer->bytes + before + body, size - before - body}};
    return fi_sendv(endpoint->device->ep, parts, NULL, parts[2].iov_len > 0 ? 3 : 2,
                    endpoint->address, &buffer->operation.context);
}

/* False if the provider has not taken it. The caller then still has the buffer. */
static bool transmit(struct vmi_ofi_endpoint *endpoint, struct vmi_ofi_buffer *buffer,
                     enum vmi_ofi_kind kind)
{
    struct vmi_ofi *ofi = endpoint->device;
    *vmi_ofi_header_in(ofi, buffer) = (struct vmi_ofi_header){
        .secret = htole64(endpoint->peers_secret),
        .token = htole32(endpoint->peers_token),
        .number = htole32(endpoint->next_sent),
        .charge_taken = htole32(endpoint->charge_taken),
        .shorts_taken = htole16(endpoint->shorts_taken),
        .puts_and_kind = htole16((uint16_t) (endpoint->puts_marked << VMI_OFI_KIND_BITS | kind)),
    };
    size_t size = ofi->prefix + sizeof(struct vmi_ofi_header) + buffer->size;
    /* The failure of an injected packet names no peer. That of the query which follows it does. */
    bool injects = (buffer->is_short || ofi->provider.medium == VMI_OFI_MEMORY) &&
                   buffer->size < ofi->inject_below && buffer->borrowed.iov_len == 0 &&
                   kind != VMI_OFI_QUERY;
    ssize_t result = injects ? fi_inject(ofi->ep, buffer->bytes, size, endpoint->address)
                     : buffer->borrowed.iov_len > 0
                         ? send_around_borrowed(endpoint, buffer, size)
                         : fi_send(ofi->ep, buffer->bytes, size, buffer->descriptor,
                                   endpoint->address, &buffer->operation.context);
    if (VMI_UNLIKELY(result != 0)) {
        if (result == -FI_EAGAIN)
            vmi_ofi_note_refusal(endpoint);
        else
            vmi_ofi_fail(endpoint, fi_strerror((int) -result));
        return false;
    }
    vmi_list_remove(&buffer->operation.node);
    if (injects)
        vmi_ofi_release_buffer(endpoint, buffer);
    else
        endpoint->sends++;
    endpoint->with_packets = (struct vmi_ofi_patience){0};
    endpoint->charge_reported = endpoint->charge_taken;
    endpoint->shorts_reported = endpoint->shorts_taken;
    endpoint->owes_acknowledgement = false;
    return true;
}

static VMI_NOINLINE bool transmit_header(struct vmi_ofi_endpoint *endpoint, enum vmi_ofi_kind kind)
{
    struct vmi_ofi_buffer *buffer = take_buffer(endpoint, kind == VMI_OFI_QUERY);
    if (!buffer || transmit(endpoint, buffer, kind))
        return buffer != NULL;
    vmi_ofi_release_buffer(endpoint, buffer);
    return false;
}

/* The higher rank only answers, so that a provider never has two connections cross. */
static bool greet(struct vmi_ofi_endpoint *endpoint)
{
    if (!endpoint->failure &&
        (endpoint->is_heard || endpoint->device->context.roster->rank < endpoint->peer) &&
        transmit_header(endpoint, VMI_OFI_GREETING))
        endpoint->owes_greeting = false;
    return !endpoint->owes_greeting;
}

/* Sends the queue up to `end`, and counts the packets. False if the provider is full. */
static bool push_queue(struct vmi_ofi_endpoint *endpoint, const struct vmi_list *end,
                       unsigned *count)
{
    if (VMI_UNLIKELY(endpoint->owes_greeting) && !greet(endpoint))
        return false;
    for (; endpoint->queue.next != end; ++*count, endpoint->next_sent++)
        if (!transmit(endpoint, vmi_ofi_buffer_at(endpoint->queue.next), VMI_OFI_RECORDS))
            return false;
    return true;
}

static bool push(struct vmi_ofi_endpoint *endpoint, unsigned *count)
{
    if (!push_queue(endpoint, &endpoint->queue, count) || !vmi_ofi_push_puts(endpoint, false))
        return false;
    if (VMI_UNLIKELY(endpoint->owes_query) && transmit_header(endpoint, VMI_OFI_QUERY))
        endpoint->owes_query = false;
    if (endpoint->owes_acknowledgement && !endpoint->ended)
        transmit_header(endpoint, VMI_OFI_ACKNOWLEDGEMENT);
    return !endpoint->owes_query && !endpoint->owes_acknowledgement;
}

unsigned vmi_ofi_push_ready(struct vmi_ofi *ofi)
{
    unsigned count = 0;
    vmi_list_for_each (node, &ofi->ready) {
        struct vmi_ofi_endpoint *endpoint =
            VMI_CONTAINER_OF(node, struct vmi_ofi_endpoint, in_ready);
        if ((!endpoint->ended && push(endpoint, &count)) || endpoint->ended)
            vmi_list_remove(node);
        if (VMI_UNLIKELY(endpoint->ended))
            vmi_ofi_report_end(endpoint);
    }
    return count;
}

/* Queues empty packets for that many bytes, or else nothing. Returns the first. */
static struct vmi_ofi_buffer *add_packets(struct vmi_ofi_endpoint *endpoint, size_t bytes,
                                          size_t room)
{
    struct vmi_list *before = endpoint->queue.previous;
    if (endpoint->buffers >= BUFFERS_OF_ONE_PEER)
        return NULL;
    uint32_t count = 0;
    for (; count * room < bytes; count++) {
        struct vmi_ofi_buffer *buffer = take_buffer(endpoint, true);
        if (!buffer) {
            while (count-- > 0) {
                buffer = vmi_ofi_buffer_at(endpoint->queue.previous);
                vmi_list_remove(&buffer->operation.node);
                vmi_ofi_release_buffer(endpoint, buffer);
            }
            return NULL;
        }
        buffer->room = room;
        vmi_list_append(&endpoint->queue, &buffer->operation.node);
    }
    endpoint->charge_sent += count * VMI_OFI_PACKET_CHARGE;
    return vmi_ofi_buffer_at(before->next);
}

/* In shared memory, a frame by itself arrives soonest in injected pieces. A run of large ones is
 * better copied by the kernel, several at a time. */
static size_t room_for(const struct vmi_ofi_endpoint *endpoint, size_t bytes, unsigned flags)
{
    const struct vmi_ofi *ofi = endpoint->device;
    bool is_in_run = flags & VMI_SEND_GATHER &&
                     (endpoint->burst > 1 || endpoint->burst_goes_on || endpoint->buffers > 0);
    return bytes > 2 * ofi->usual_room && is_in_run && ofi->reads_at_once ? ofi->room
                                                                          : ofi->usual_room;
}

/* A record is split only if no packet could hold it. NULL if there is no room. */
static struct vmi_ofi_buffer *find_room(struct vmi_ofi_endpoint *endpoint, size_t bytes,
                                        unsigned flags)
{
    if (endpoint->charge_sent - endpoint->charge_returned >= VMI_OFI_WINDOW)
        return NULL;
    if (!vmi_list_is_empty(&endpoint->queue)) {
        struct vmi_ofi_buffer *last = vmi_ofi_buffer_at(endpoint->queue.previous);
        if (last->size + bytes <= last->room)
            return last;
    }
    return add_packets(endpoint, bytes, room_for(endpoint, bytes, flags));
}

/* That ends the packet. */
static void borrow(struct vmi_ofi_endpoint *endpoint, struct vmi_ofi_buffer *buffer,
                   const uint8_t *body, size_t size)
{
    buffer->borrowed = (struct iovec){(void *) body, size};
    buffer->room = buffer->size += vmi_ofi_padded(size);
    endpoint->endpoint.borrowed++;
}

/* Each packet that the body fills leaves at once, so that the peer can start on it. */
static void write_record(struct vmi_ofi_endpoint *endpoint, struct vmi_ofi_buffer *buffer,
                         struct vmi_ofi_record record, const uint8_t *body, size_t left,
                         bool borrows)
{
    const struct vmi_ofi *ofi = endpoint->device;
    uint8_t *records = (uint8_t *) (vmi_ofi_header_in(ofi, buffer) + 1);
    memcpy(records + buffer->size, &record, sizeof record);
    buffer->size += sizeof record;
    buffer->is_short &= record.is_short != 0;
    if (borrows && left <= buffer->room - buffer->size) {
        borrow(endpoint, buffer, body, left);
        return;
    }
    while (left > 0) {
        size_t piece = VMI_MIN(left, buffer->room - buffer->size);
        if (buffer->room > ofi->usual_room)
            vmi_distance_refill(&endpoint->distance, records + buffer->size, body, piece);
        else
            memcpy(records + buffer->size, body, piece);
        buffer->size += vmi_ofi_padded(piece);
        body += piece;
        left -= piece;
        if (VMI_LIKELY(left == 0))
            break;
        buffer = vmi_ofi_buffer_at(buffer->operation.node.next);
        buffer->is_short = false;
        records = (uint8_t *) (vmi_ofi_header_in(ofi, buffer) + 1);
        if (!endpoint->ended)
            push_queue(endpoint, &buffer->operation.node, &(unsigned){0});
    }
}

/* What is sent from a poll waits only for its end. */
static bool may_wait(const struct vmi_ofi_endpoint *endpoint, size_t bytes, unsigned flags)
{
    const struct vmi_ofi_buffer *last = vmi_ofi_buffer_at(endpoint->queue.previous);
    if (last->size + bytes > last->room)
        return false; /* another like it would not fit */
    return endpoint->device->is_polling || flags & VMI_SEND_JOINED ||
           (flags & VMI_SEND_GATHER &&
            (endpoint->burst > BURST_BEFORE_GATHERING || endpoint->burst_goes_on));
}

/* A long run of sends polls once now and then, to hear its receiver. That does not end it. */
static void count_in_burst(struct vmi_ofi_endpoint *endpoint)
{
    uint64_t polls = endpoint->device->polls - endpoint->burst_poll;
    if (polls > 0) {
        endpoint->burst_goes_on = polls == 1 && endpoint->burst > BURST_BEFORE_GATHERING;
        endpoint->burst = 0;
    }
    endpoint->burst++;
    endpoint->burst_poll = endpoint->device->polls;
}

enum vmi_sent vmi_ofi_send(struct vmi_endpoint *generic, struct vmi_head head, const void *body,
                           size_t size, unsigned flags)
{
    struct vmi_ofi_endpoint *endpoint = vmi_ofi_endpoint_of(generic);
    struct vmi_ofi *ofi = endpoint->device;
    if (VMI_UNLIKELY(endpoint->ended))
        return VMI_SENT_NOTHING;
    size_t bytes = sizeof(struct vmi_ofi_record) + vmi_ofi_padded(size);
    count_in_burst(endpoint);
    struct vmi_ofi_buffer *buffer = find_room(endpoint, bytes, flags);
    if (VMI_UNLIKELY(!buffer))
        return VMI_SENT_NOTHING;
    bool is_short =
        flags & VMI_SEND_SHORT && (size <= ALWAYS_SHORT || bytes < ofi->inject_below) &&
        (uint16_t) (endpoint->shorts_sent - endpoint->shorts_returned) < endpoint->credits;
    endpoint->shorts_sent += is_short;
    endpoint->charge_sent += (uint32_t) bytes;
    const struct vmi_ofi_record record = {
        {htole64(head.first), htole64(head.second)}, htole32((uint32_t) size), htole32(is_short)};
    write_record(endpoint, buffer, record, body, size,
                 flags & VMI_SEND_BORROW && ofi->limits.borrows_from > 0 &&
                     size >= ofi->limits.borrows_from);

    bool waits = may_wait(endpoint, bytes, flags);
    unsigned count = 0;
    if (!endpoint->ended &&
        (!push_queue(endpoint, waits ? endpoint->queue.previous : &endpoint->queue, &count) ||
         waits)) {
        vmi_ofi_enlist(&ofi->ready, &endpoint->in_ready);
        if (!waits || !(ofi->is_polling || flags & VMI_SEND_JOINED))
            vmi_device_advance_soon(&ofi->device);
    }
    vmi_ofi_unsettle(endpoint);
    return is_short ? VMI_SENT_SHORT : VMI_SENT_EAGER;
}
