/* The shared-memory device, for the ranks of this host. */
#include "netmod/device/shm/shm.h"

#include "util/memory.h"

#include <stdlib.h>
#include <unistd.h>

enum { MOST_RING_BYTES = 2 * 1024 * 1024, BYTES_FOR_ALL_RINGS = 4 * 1024 * 1024 };

/* A line is written twice as fast once it has left the reader's own cache, so a lap of the rings
 * should be longer than that cache. */
static uint32_t ring_bytes(uint32_t rank_count)
{
    uint32_t bytes = MOST_RING_BYTES;
    while (bytes > VMI_SHM_LEAST_RING_BYTES && rank_count - 1 > BYTES_FOR_ALL_RINGS / bytes)
        bytes /= 2;
    return bytes;
}

static void list_host_ranks(struct vmi_shm *shm, const struct vmi_roster *roster)
{
    shm->ranks = vmi_allocate_zeroed(roster->size, sizeof *shm->ranks);
    for (uint32_t rank = 0; rank < roster->size; rank++) {
        if (rank == roster->rank)
            shm->own_index = shm->rank_count;
        if (vmi_roster_link_class(roster, rank) == VMI_LINK_HOST)
            shm->ranks[shm->rank_count++] = rank;
    }
    shm->ranks = vmi_reallocate(shm->ranks, shm->rank_count, sizeof *shm->ranks);
}

static void close_device(struct vmi_device *device)
{
    struct vmi_shm *shm = vmi_shm_of(device);
    vmi_shm_segment_close(shm);
    if (shm->doorbell >= 0)
        close(shm->doorbell);
    free(shm->ranks);
    free(shm);
}

static int compare_ranks(const void *left, const void *right)
{
    uint32_t first = *(const uint32_t *) left, second = *(const uint32_t *) right;
    return (first > second) - (first < second);
}

static vmi_status connect_endpoint(struct vmi_device *device, const struct vmi_peer *peer,
                                   struct vmi_reader *address,
                                   struct vmi_pairing *pairing VMI_UNUSED,
                                   struct vmi_endpoint **endpoint, struct vmi_error *error)
{
    struct vmi_shm *shm = vmi_shm_of(device);
    const uint32_t *found =
        bsearch(&peer->id, shm->ranks, shm->rank_count, sizeof peer->id, compare_ranks);
    if (!found)
        return vmi_fail(error, VMI_INVALID, "it is not on this host");
    uint32_t index = (uint32_t) (found - shm->ranks);
    struct vmi_shm_endpoint *opened = vmi_shm_endpoint_create(shm);
    vmi_status status =
        vmi_shm_endpoint_attach(opened, index == shm->own_index ? NULL : address, error);
    (status == VMI_OK ? shm->endpoints : shm->disconnected)[index] = opened;
    if (status == VMI_OK)
        *endpoint = &opened->endpoint;
    return status;
}

static void disconnect(struct vmi_endpoint *generic)
{
    struct vmi_shm_endpoint *endpoint = vmi_shm_endpoint_of(generic);
    struct vmi_shm *shm = endpoint->device;
    uint32_t index = 0;
    while (shm->endpoints[index] != endpoint)
        index++;
    shm->endpoints[index] = NULL;
    shm->disconnected[index] = endpoint;
}

static int arm(struct vmi_device *device)
{
    struct vmi_shm *shm = vmi_shm_of(device);
    vmi_doorbell_arm(&shm->header->doorbell);
    return shm->doorbell;
}

static void disarm(struct vmi_device *device)
{
    struct vmi_shm *shm = vmi_shm_of(device);
    vmi_doorbell_disarm(&shm->header->doorbell, shm->doorbell);
}

static const struct vmi_device_ops shm_ops = {
    .close = close_device,
    .connect = connect_endpoint,
    .disconnect = disconnect,
    .send = vmi_local_send,
    .poll = vmi_shm_poll,
    .arm = arm,
    .disarm = disarm,
    .nudge = vmi_shm_nudge,
    .expose = vmi_shm_expose,
    .withdraw = vmi_shm_withdraw,
    .put = vmi_shm_put,
    .get = vmi_shm_get,
    .copy_together = vmi_shm_copy_together,
    .recall = vmi_shm_recall,
};

static vmi_status open_device(const struct vmi_device_setup *setup, unsigned rail VMI_UNUSED,
                              struct vmi_writer *address, struct vmi_device **device,
                              struct vmi_error *error)
{
    struct vmi_shm *shm = vmi_allocate_zeroed(1, sizeof *shm);
    shm->device = (struct vmi_device){.ops = &shm_ops, .owner = setup->owner};
    shm->doorbell = -1;
    list_host_ranks(shm, setup->context.roster);
    vmi_status status =
        vmi_shm_segment_open(shm, setup->link, ring_bytes(shm->rank_count), address, error);
    if (status == VMI_OK)
        status = vmi_doorbell_open(&shm->header->doorbell, false, &shm->doorbell, error);
    if (status != VMI_OK) {
        close_device(&shm->device);
        return status;
    }
    vmi_shm_single_copy_start(shm, !setup->context.config->disable_single_copy);
    *device = &shm->device;
    return VMI_OK;
}

const struct vmi_driver vmi_shm_driver = {open_device, vmi_shm_open_for_guests};
