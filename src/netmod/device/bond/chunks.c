/* A bond's chunks. The receiver picks a chunk's rail, whose number ends the key.
 *
 * An adapter may acknowledge a write before the bytes are in memory, and the frame that announces
 * them may arrive through another adapter. So a put is done only when the peer has seen a frame
 * that followed it on its own rail. */
#include "netmod/device/bond/state.h"

#include "util/memory.h"

#include <stdlib.h>

struct bonded_put {
    struct vmi_chunk on_rail;
    struct vmi_chunk *chunk;
    struct vmi_rail *rail;
    struct vmi_list node;
    uint16_t number;
    vmi_status status;
};

/* By address, so that neighbouring chunks alternate, and a buffer used again meets the adapters
 * that have it registered. */
static unsigned choose_rail(const struct vmi_bond_endpoint *endpoint, const void *memory,
                            size_t size)
{
    unsigned alive = VMI_ALL_RAILS & ~endpoint->dead;
    for (size_t turn = (uintptr_t) memory / size % (size_t) __builtin_popcount(alive); turn > 0;
         turn--)
        alive &= alive - 1;
    return (unsigned) __builtin_ctz(alive);
}

vmi_status vmi_bond_expose(struct vmi_endpoint *generic, void *memory, size_t size, bool writable,
                           struct vmi_region *region)
{
    struct vmi_bond_endpoint *endpoint = vmi_bond_endpoint_of(generic);
    if (endpoint->dead == VMI_ALL_RAILS || size == 0)
        return VMI_FAILED;
    unsigned index = choose_rail(endpoint, memory, size);
    struct vmi_endpoint *rail = endpoint->rails[index].endpoint;
    vmi_status status = rail->ops->expose(rail, memory, size, writable, region);
    if (status != VMI_OK)
        return status;
    if (region->key_size == sizeof region->key) {
        rail->ops->withdraw(rail, region);
        return VMI_UNSUPPORTED;
    }
    region->key[region->key_size++] = (uint8_t) index;
    return VMI_OK;
}

void vmi_bond_withdraw(struct vmi_endpoint *endpoint, struct vmi_region *region)
{
    struct vmi_endpoint *rail =
        vmi_bond_endpoint_of(endpoint)->rails[region->key[--region->key_size]].endpoint;
    rail->ops->withdraw(rail, region);
}

static void finish(struct bonded_put *put, vmi_status status)
{
    put->status = status;
    vmi_list_append(&put->rail->bonded->bond->finished_puts, &put->node);
}

static void left_rail(struct vmi_chunk *chunk, vmi_status status)
{
    struct bonded_put *put = VMI_CONTAINER_OF(chunk, struct bonded_put, on_rail);
    struct vmi_rail *rail = put->rail;
    if (status != VMI_OK || !vmi_rail_is_alive(rail)) {
        finish(put, VMI_FAILED);
        return;
    }
    put->number = ++rail->puts_sent;
    vmi_list_append(&rail->unconfirmed_puts, &put->node);
    vmi_bond_owe_notice(rail);
}

vmi_status vmi_bond_put(struct vmi_endpoint *endpoint, struct vmi_chunk *chunk)
{
    if (chunk->key_size == 0 || chunk->key[chunk->key_size - 1] >= VMI_RAIL_LIMIT)
        return VMI_INVALID;
    struct vmi_rail *rail = &vmi_bond_endpoint_of(endpoint)->rails[chunk->key[chunk->key_size - 1]];
    if (!vmi_rail_is_alive(rail))
        return VMI_FAILED;
    struct bonded_put *put = vmi_allocate(sizeof *put);
    *put = (struct bonded_put){.on_rail = *chunk, .chunk = chunk, .rail = rail};
    put->on_rail.key_size--;
    put->on_rail.done = left_rail;
    vmi_status status = rail->endpoint->ops->put(rail->endpoint, &put->on_rail);
    if (status != VMI_OK && status != VMI_PENDING) {
        free(put);
        return status;
    }
    if (status == VMI_OK)
        left_rail(&put->on_rail, VMI_OK);
    return VMI_PENDING;
}

void vmi_bond_confirm_puts(struct vmi_rail *rail, uint16_t seen)
{
    bool alive = vmi_rail_is_alive(rail);
    vmi_list_for_each (node, &rail->unconfirmed_puts) {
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
