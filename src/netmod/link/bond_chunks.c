/* A bond's chunks. The receiver picks a chunk's strand, whose number ends the key.
 *
 * An adapter may acknowledge a write before the bytes are in memory, and the frame that announces
 * them may arrive through another adapter. So a put is done only when the peer has seen a frame
 * that followed it on its own strand. */
#include "netmod/link/bond_state.h"

#include "util/memory.h"

#include <stdlib.h>

struct bonded_put {
    struct vmi_chunk on_strand;
    struct vmi_chunk *chunk;
    struct vmi_strand *strand;
    struct vmi_list node;
    uint16_t number;
    vmi_status status;
};

/* By address, so that neighbouring chunks alternate, and a buffer used again meets the adapters
 * that have it registered. */
static unsigned choose_strand(const struct vmi_bond_rail *rail, const void *memory, size_t size)
{
    unsigned alive = VMI_ALL_STRANDS & ~rail->dead;
    for (size_t turn = (uintptr_t) memory / size % (size_t) __builtin_popcount(alive); turn > 0;
         turn--)
        alive &= alive - 1;
    return (unsigned) __builtin_ctz(alive);
}

vmi_status vmi_bond_expose(struct vmi_rail *generic, void *memory, size_t size, bool writable,
                           struct vmi_region *region)
{
    struct vmi_bond_rail *rail = vmi_bond_rail_of(generic);
    if (rail->dead == VMI_ALL_STRANDS || size == 0)
        return VMI_FAILED;
    unsigned index = choose_strand(rail, memory, size);
    struct vmi_rail *strand = rail->strands[index].rail;
    vmi_status status = strand->ops->expose(strand, memory, size, writable, region);
    if (status != VMI_OK)
        return status;
    if (region->key_size == sizeof region->key) {
        strand->ops->withdraw(strand, region);
        return VMI_UNSUPPORTED;
    }
    region->key[region->key_size++] = (uint8_t) index;
    return VMI_OK;
}

void vmi_bond_withdraw(struct vmi_rail *rail, struct vmi_region *region)
{
    struct vmi_rail *strand = vmi_bond_rail_of(rail)->strands[region->key[--region->key_size]].rail;
    strand->ops->withdraw(strand, region);
}

static void finish(struct bonded_put *put, vmi_status status)
{
    put->status = status;
    vmi_list_append(&put->strand->bonded->bond->finished_puts, &put->node);
}

static void left_strand(struct vmi_chunk *chunk, vmi_status status)
{
    struct bonded_put *put = VMI_CONTAINER_OF(chunk, struct bonded_put, on_strand);
    struct vmi_strand *strand = put->strand;
    if (status != VMI_OK || !vmi_strand_is_alive(strand)) {
        finish(put, VMI_FAILED);
        return;
    }
    put->number = ++strand->puts_sent;
    vmi_list_append(&strand->unconfirmed_puts, &put->node);
    vmi_bond_owe_notice(strand);
}

vmi_status vmi_bond_put(struct vmi_rail *rail, struct vmi_chunk *chunk)
{
    if (chunk->key_size == 0 || chunk->key[chunk->key_size - 1] >= VMI_RAIL_LIMIT)
        return VMI_INVALID;
    struct vmi_strand *strand = &vmi_bond_rail_of(rail)->strands[chunk->key[chunk->key_size - 1]];
    if (!vmi_strand_is_alive(strand))
        return VMI_FAILED;
    struct bonded_put *put = vmi_allocate(sizeof *put);
    *put = (struct bonded_put){.on_strand = *chunk, .chunk = chunk, .strand = strand};
    put->on_strand.key_size--;
    put->on_strand.done = left_strand;
    vmi_status status = strand->rail->ops->put(strand->rail, &put->on_strand);
    if (status != VMI_OK && status != VMI_PENDING) {
        free(put);
        return status;
    }
    if (status == VMI_OK)
        left_strand(&put->on_strand, VMI_OK);
    return VMI_PENDING;
}

void vmi_bond_confirm_puts(struct vmi_strand *strand, uint16_t seen)
{
    bool alive = vmi_strand_is_alive(strand);
    vmi_list_for_each (node, &strand->unconfirmed_puts) {
        struct bonded_put *put = VMI_CONTAINER_OF(node, struct bonded_put, node);
        if (alive && (int16_t) (put->number - seen) > 0)
            break;
        vmi_list_remove(node);
        finish(put, alive ? VMI_OK : VMI_FAILED);
    }
}

unsigned vmi_bond_finish_puts(struct vmi_bond *bond, bool call_done)
{
    unsigned count = 0;
    vmi_list_for_each (node, &bond->finished_puts) {
        struct bonded_put *put = VMI_CONTAINER_OF(node, struct bonded_put, node);
        vmi_list_remove(node);
        if (call_done)
            put->chunk->done(put->chunk, put->status);
        free(put);
        count++;
    }
    return count;
}
