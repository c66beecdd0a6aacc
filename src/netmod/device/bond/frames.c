/* A bond's frames.
 *
 *   event                          action
 *   send                           number it, keep it, pass it to the first live rail
 *   a frame says `delivered`       free those that were kept
 *   a rail fails, or a frame     stop our end of it, so that nothing more lands from it; tell
 *     names it dead                the peer; send all that is kept again, on the next rail
 *   a number comes a second time   pass over it
 */
#include "netmod/device/bond/state.h"

#include "util/memory.h"

#include <endian.h>
#include <stdlib.h>
#include <string.h>

enum {
    /* Acknowledgements are read only by a poll, so this is far above what the members can hold:
     * the link thread must not run into it while the rank computes. */
    REPLAY_BYTE_LIMIT = 16 * 1024 * 1024,
    FRAME_WEIGHT = 4096,
    ACKNOWLEDGE_AT_WEIGHT = 64 * FRAME_WEIGHT,
};

struct kept_frame {
    struct vmi_list node;
    struct vmi_head head;
    size_t size;
    struct vmi_bond_prefix prefix;
    uint8_t body[];
};

static struct kept_frame *kept_frame_of(struct vmi_list *node)
{
    return VMI_CONTAINER_OF(node, struct kept_frame, node);
}

/* Only while some rail is alive. */
static struct vmi_rail *carrier_of(struct vmi_bond_endpoint *endpoint)
{
    return &endpoint->rails[__builtin_ctz(~endpoint->dead)];
}

/* The rail may die in this call, which rewinds the replay. */
static enum vmi_sent transmit(struct vmi_rail *rail, struct vmi_head head,
                              struct vmi_bond_prefix *prefix, size_t size, unsigned flags)
{
    struct vmi_bond_endpoint *endpoint = rail->bonded;
    prefix->delivered = htole32(endpoint->delivered);
    prefix->puts_sent = htole16(rail->puts_sent);
    prefix->puts_seen = htole16(rail->puts_seen);
    prefix->dead = (uint8_t) endpoint->dead;
    enum vmi_sent sent =
        rail->endpoint->ops->send(rail->endpoint, head, prefix, sizeof *prefix + size, flags);
    if (sent != VMI_SENT_NOTHING && prefix->dead == endpoint->dead) {
        rail->owes_notice = false;
        endpoint->unacknowledged_weight = 0;
    }
    return sent;
}

/* Whether every kept frame is now on its way. */
static bool catch_up(struct vmi_bond_endpoint *endpoint)
{
    while (endpoint->dead != VMI_ALL_RAILS) {
        if (!vmi_replay_unsent(&endpoint->replay))
            return true;
        struct vmi_rail *carrier = carrier_of(endpoint);
        struct kept_frame *frame = kept_frame_of(vmi_replay_unsent(&endpoint->replay));
        enum vmi_sent sent = transmit(carrier, frame->head, &frame->prefix, frame->size, 0);
        if (!vmi_rail_is_alive(carrier))
            continue;
        if (sent == VMI_SENT_NOTHING)
            break;
        vmi_replay_mark_sent(&endpoint->replay);
    }
    return false;
}

static void discard(struct vmi_bond_endpoint *endpoint, uint64_t arrived)
{
    for (struct vmi_list *node;
         (node = vmi_replay_take_acknowledged(&endpoint->replay, arrived));) {
        endpoint->replay_bytes -= sizeof(struct kept_frame) + kept_frame_of(node)->size;
        free(kept_frame_of(node));
    }
}

void vmi_bond_discard_replay(struct vmi_bond_endpoint *endpoint)
{
    discard(endpoint, endpoint->replay.added);
}

enum vmi_sent vmi_bond_send(struct vmi_endpoint *generic, struct vmi_head head, const void *body,
                            size_t size, unsigned flags)
{
    struct vmi_bond_endpoint *endpoint = vmi_bond_endpoint_of(generic);
    vmi_device_advance_soon(&endpoint->bond->device);
    if (!catch_up(endpoint) || endpoint->replay_bytes >= REPLAY_BYTE_LIMIT)
        return VMI_SENT_NOTHING;
    struct kept_frame *frame = vmi_allocate(sizeof *frame + size);
    frame->head = head;
    frame->size = size;
    frame->prefix = (struct vmi_bond_prefix){.number = htole32((uint32_t) endpoint->replay.added)};
    if (size > 0)
        memcpy(frame->body, body, size);
    struct vmi_rail *carrier = carrier_of(endpoint);
    enum vmi_sent sent = transmit(carrier, head, &frame->prefix, size, flags);
    bool is_alive = vmi_rail_is_alive(carrier);
    if (sent == VMI_SENT_NOTHING && is_alive) {
        free(frame);
        return sent;
    }
    vmi_replay_add(&endpoint->replay, &frame->node);
    endpoint->replay_bytes += sizeof *frame + size;
    if (!is_alive)
        return VMI_SENT_EAGER;
    vmi_replay_mark_sent(&endpoint->replay);
    return sent;
}

static bool settle(struct vmi_bond_endpoint *endpoint)
{
    unsigned dead = endpoint->dead;
    bool settled = catch_up(endpoint);
    for (struct vmi_rail *rail = endpoint->rails; rail < endpoint->rails + VMI_RAIL_LIMIT; rail++) {
        struct vmi_bond_prefix notice = {.is_notice = true};
        if (rail->owes_notice && vmi_rail_is_alive(rail))
            settled &= transmit(rail, (struct vmi_head){0, 0}, &notice, 0, 0) != VMI_SENT_NOTHING;
    }
    return endpoint->dead == VMI_ALL_RAILS || (settled && endpoint->dead == dead);
}

unsigned vmi_bond_settle(struct vmi_bond *bond)
{
    unsigned count = 0;
    vmi_list_for_each (node, &bond->owing_endpoints) {
        if (settle(VMI_CONTAINER_OF(node, struct vmi_bond_endpoint, owing))) {
            vmi_list_remove(node);
            count++;
        }
    }
    return count;
}

void vmi_bond_give_up(struct vmi_bond_endpoint *endpoint, unsigned rails)
{
    rails &= VMI_ALL_RAILS & ~endpoint->dead;
    if (rails == 0)
        return;
    if (rails & 1U << (carrier_of(endpoint) - endpoint->rails))
        vmi_replay_rewind(&endpoint->replay);
    endpoint->dead |= rails;
    for (unsigned i = 0; i < VMI_RAIL_LIMIT; i++) {
        struct vmi_rail *rail = &endpoint->rails[i];
        if ((rails & 1U << i) && rail->endpoint) {
            rail->endpoint->ops->disconnect(rail->endpoint);
            vmi_bond_confirm_puts(rail, 0);
        }
    }
    if (endpoint->dead != VMI_ALL_RAILS)
        vmi_bond_owe_notice(carrier_of(endpoint));
}

static void fail(struct vmi_bond_endpoint *endpoint, const char *cause)
{
    struct vmi_error why;
    vmi_error_set(&why, "%s", cause);
    vmi_bond_give_up(endpoint, VMI_ALL_RAILS);
    endpoint->bond->device.owner.ended(endpoint->bond->device.owner.context, endpoint->peer,
                                       VMI_FAILED, &why);
}

/* An acknowledgement can be overtaken by a later one on another rail. */
static bool take_acknowledgement(struct vmi_bond_endpoint *endpoint, uint32_t delivered)
{
    int32_t outstanding = (int32_t) ((uint32_t) endpoint->replay.added - delivered);
    if (outstanding < 0 || (uint64_t) outstanding > endpoint->replay.added)
        return false;
    discard(endpoint, endpoint->replay.added - (uint64_t) outstanding);
    return true;
}

static void take_news_of_puts(struct vmi_rail *rail, const struct vmi_bond_prefix *prefix)
{
    if (le16toh(prefix->puts_sent) != rail->puts_seen) {
        rail->puts_seen = le16toh(prefix->puts_sent);
        vmi_bond_owe_notice(rail);
    }
    vmi_bond_confirm_puts(rail, le16toh(prefix->puts_seen));
}

void vmi_bond_deliver(void *receiver, struct vmi_head head, const void *body, size_t size)
{
    struct vmi_rail *rail = receiver;
    struct vmi_bond_endpoint *endpoint = rail->bonded;
    const struct vmi_bond_prefix *prefix = body;
    if (!vmi_rail_is_alive(rail))
        return;
    if (size < sizeof *prefix || (prefix->dead & 1U << (rail - endpoint->rails)) ||
        !take_acknowledgement(endpoint, le32toh(prefix->delivered)) ||
        (!prefix->is_notice && (int32_t) (le32toh(prefix->number) - endpoint->delivered) > 0)) {
        fail(endpoint, "the peer sent a malformed frame on a bonded rail");
        return;
    }
    vmi_bond_give_up(endpoint, prefix->dead);
    take_news_of_puts(rail, prefix);
    if (prefix->is_notice || le32toh(prefix->number) != endpoint->delivered)
        return;
    endpoint->delivered++;
    endpoint->unacknowledged_weight += VMI_MAX(size, FRAME_WEIGHT);
    if (endpoint->unacknowledged_weight >= ACKNOWLEDGE_AT_WEIGHT)
        vmi_bond_owe_notice(carrier_of(endpoint));
    endpoint->bond->device.owner.deliver(endpoint->endpoint.receiver, head, prefix + 1,
                                         size - sizeof *prefix);
}
