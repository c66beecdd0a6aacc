/* A bond's frames.
 *
 *   event                          action
 *   send                           number it, keep it, pass it to the first live strand
 *   a frame says `delivered`       free those that were kept
 *   a strand fails, or a frame     stop our end of it, so that nothing more lands from it; tell
 *     names it dead                the peer; send all that is kept again, on the next strand
 *   a number comes a second time   pass over it
 */
#include "netmod/link/bond_state.h"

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

/* Only while some strand is alive. */
static struct vmi_strand *carrier_of(struct vmi_bond_rail *rail)
{
    return &rail->strands[__builtin_ctz(~rail->dead)];
}

/* The strand may die in this call, which rewinds rail->unsent. */
static enum vmi_sent transmit(struct vmi_strand *strand, struct vmi_head head,
                              struct vmi_bond_prefix *prefix, size_t size, unsigned flags)
{
    struct vmi_bond_rail *rail = strand->bonded;
    prefix->delivered = htole32(rail->delivered);
    prefix->puts_sent = htole16(strand->puts_sent);
    prefix->puts_seen = htole16(strand->puts_seen);
    prefix->dead = (uint8_t) rail->dead;
    enum vmi_sent sent =
        strand->rail->ops->send(strand->rail, head, prefix, sizeof *prefix + size, flags);
    if (sent != VMI_SENT_NOTHING && prefix->dead == rail->dead) {
        strand->owes_notice = false;
        rail->unacknowledged_weight = 0;
    }
    return sent;
}

static enum vmi_sent transmit_next(struct vmi_bond_rail *rail, unsigned flags)
{
    struct vmi_strand *carrier = carrier_of(rail);
    struct kept_frame *frame = kept_frame_of(rail->unsent);
    enum vmi_sent sent = transmit(carrier, frame->head, &frame->prefix, frame->size, flags);
    if (!vmi_strand_is_alive(carrier))
        return VMI_SENT_EAGER;
    if (sent != VMI_SENT_NOTHING)
        rail->unsent = rail->unsent->next;
    return sent;
}

/* Whether every kept frame is now on its way. */
static bool catch_up(struct vmi_bond_rail *rail)
{
    while (rail->dead != VMI_ALL_STRANDS) {
        if (rail->unsent == &rail->replay)
            return true;
        if (transmit_next(rail, 0) == VMI_SENT_NOTHING)
            break;
    }
    return false;
}

static void discard(struct vmi_bond_rail *rail, struct kept_frame *frame)
{
    if (rail->unsent == &frame->node)
        rail->unsent = frame->node.next;
    rail->replay_bytes -= sizeof *frame + frame->size;
    vmi_list_remove(&frame->node);
    free(frame);
}

void vmi_bond_discard_replay(struct vmi_bond_rail *rail)
{
    vmi_list_for_each (node, &rail->replay)
        discard(rail, kept_frame_of(node));
}

enum vmi_sent vmi_bond_send(struct vmi_rail *generic, struct vmi_head head, const void *body,
                            size_t size, unsigned flags)
{
    struct vmi_bond_rail *rail = vmi_bond_rail_of(generic);
    if (!catch_up(rail) || rail->replay_bytes >= REPLAY_BYTE_LIMIT)
        return VMI_SENT_NOTHING;
    struct kept_frame *frame = vmi_allocate(sizeof *frame + size);
    frame->head = head;
    frame->size = size;
    frame->prefix = (struct vmi_bond_prefix){.number = htole32(rail->sent)};
    if (size > 0)
        memcpy(frame->body, body, size);
    vmi_list_append(&rail->replay, &frame->node);
    rail->replay_bytes += sizeof *frame + size;
    rail->unsent = &frame->node;
    enum vmi_sent sent = transmit_next(rail, flags);
    if (sent == VMI_SENT_NOTHING)
        discard(rail, frame);
    else
        rail->sent++;
    return sent;
}

void vmi_bond_owe_notice(struct vmi_strand *strand)
{
    struct vmi_bond_rail *rail = strand->bonded;
    strand->owes_notice = true;
    if (vmi_list_is_empty(&rail->owing))
        vmi_list_append(&rail->bond->owing_rails, &rail->owing);
}

static bool settle(struct vmi_bond_rail *rail)
{
    unsigned dead = rail->dead;
    bool settled = catch_up(rail);
    for (struct vmi_strand *strand = rail->strands; strand < rail->strands + VMI_RAIL_LIMIT;
         strand++) {
        struct vmi_bond_prefix notice = {.is_notice = true};
        if (strand->owes_notice && vmi_strand_is_alive(strand))
            settled &= transmit(strand, (struct vmi_head){0, 0}, &notice, 0, 0) != VMI_SENT_NOTHING;
    }
    return rail->dead == VMI_ALL_STRANDS || (settled && rail->dead == dead);
}

unsigned vmi_bond_settle(struct vmi_bond *bond)
{
    unsigned count = 0;
    vmi_list_for_each (node, &bond->owing_rails) {
        if (settle(VMI_CONTAINER_OF(node, struct vmi_bond_rail, owing))) {
            vmi_list_remove(node);
            count++;
        }
    }
    return count;
}

void vmi_bond_give_up(struct vmi_bond_rail *rail, unsigned strands)
{
    strands &= VMI_ALL_STRANDS & ~rail->dead;
    if (strands == 0)
        return;
    if (strands & 1U << (carrier_of(rail) - rail->strands))
        rail->unsent = rail->replay.next;
    rail->dead |= strands;
    for (unsigned i = 0; i < VMI_RAIL_LIMIT; i++) {
        struct vmi_strand *strand = &rail->strands[i];
        if ((strands & 1U << i) && strand->rail) {
            strand->rail->ops->drop(strand->rail);
            vmi_bond_confirm_puts(strand, 0);
        }
    }
    if (rail->dead != VMI_ALL_STRANDS)
        vmi_bond_owe_notice(carrier_of(rail));
}

static void fail(struct vmi_bond_rail *rail, const char *cause)
{
    struct vmi_error why;
    vmi_error_set(&why, "%s", cause);
    vmi_bond_give_up(rail, VMI_ALL_STRANDS);
    rail->bond->owner.failed(rail->bond->owner.context, rail->peer, &why);
}

/* An acknowledgement can be overtaken by a later one on another strand. */
static bool take_acknowledgement(struct vmi_bond_rail *rail, uint32_t delivered)
{
    if ((int32_t) (delivered - rail->sent) > 0)
        return false;
    vmi_list_for_each (node, &rail->replay) {
        if ((int32_t) (delivered - rail->acknowledged) <= 0)
            break;
        discard(rail, kept_frame_of(node));
        rail->acknowledged++;
    }
    return true;
}

static void take_news_of_puts(struct vmi_strand *strand, const struct vmi_bond_prefix *prefix)
{
    if (le16toh(prefix->puts_sent) != strand->puts_seen) {
        strand->puts_seen = le16toh(prefix->puts_sent);
        vmi_bond_owe_notice(strand);
    }
    vmi_bond_confirm_puts(strand, le16toh(prefix->puts_seen));
}

void vmi_bond_deliver(void *receiver, struct vmi_head head, const void *body, size_t size)
{
    struct vmi_strand *strand = receiver;
    struct vmi_bond_rail *rail = strand->bonded;
    const struct vmi_bond_prefix *prefix = body;
    if (!vmi_strand_is_alive(strand))
        return;
    if (size < sizeof *prefix || (prefix->dead & 1U << (strand - rail->strands)) ||
        !take_acknowledgement(rail, le32toh(prefix->delivered)) ||
        (!prefix->is_notice && (int32_t) (le32toh(prefix->number) - rail->delivered) > 0)) {
        fail(rail, "the peer sent a malformed frame on a bonded rail");
        return;
    }
    vmi_bond_give_up(rail, prefix->dead);
    take_news_of_puts(strand, prefix);
    if (prefix->is_notice || le32toh(prefix->number) != rail->delivered)
        return;
    rail->delivered++;
    rail->unacknowledged_weight += VMI_MAX(size, FRAME_WEIGHT);
    if (rail->unacknowledged_weight >= ACKNOWLEDGE_AT_WEIGHT)
        vmi_bond_owe_notice(carrier_of(rail));
    rail->bond->owner.deliver(rail->rail.receiver, head, prefix + 1, size - sizeof *prefix);
}
