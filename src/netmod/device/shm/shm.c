/* The shared-memory device: making this rank's segment, and attaching to its peers'. */
#include "netmod/device/shm/shm.h"

#include "util/memory.h"

#include <stdlib.h>
#include <unistd.h>

enum {
    LAYOUT_VERSION = 1,
    QUEUE_SLOTS = 1024,
    QUEUE_BYTES = 512 * 1024,
    SPARE_SLOTS = 64, /* beyond the credits, so that a writer can warm some that are not in use */
    LEAST_RING_BYTES = 256 * 1024,
    MOST_RING_BYTES = 2 * 1024 * 1024,
    BYTES_FOR_ALL_RINGS = 4 * 1024 * 1024,
    /* Where there are more peers than rings, a peer sends this many frames before it takes one. */
    BUSY_PEER_SENDS = 64,
    /* Below this, two copies that overlap beat a system call. A nonblocking send makes the call
     * anyway, since the receiver can then finish while the sender computes. */
    SINGLE_COPY_FROM = 56 * 1024,
};

static uint32_t power_of_two_from(uint32_t least)
{
    uint32_t power = 1;
    while (power < least)
        power *= 2;
    return power;
}

/* A line is written twice as fast once it has left the reader's own cache, so a lap of the rings
 * should be longer than that cache. */
static uint32_t ring_bytes(uint32_t rank_count)
{
    uint32_t bytes = MOST_RING_BYTES;
    while (bytes > LEAST_RING_BYTES && rank_count - 1 > BYTES_FOR_ALL_RINGS / bytes)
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
    shm->rails = vmi_allocate_zeroed(shm->rank_count, sizeof(struct vmi_shm_rail *));
}

static vmi_status make_segment(struct vmi_shm *shm, const struct vmi_link_config *link,
                               struct vmi_shared_name *name, struct vmi_error *error)
{
    if (shm->rank_count > VMI_SHM_RANK_LIMIT)
        return vmi_fail(error, VMI_UNSUPPORTED, "shared memory serves at most %d ranks on a host",
                        VMI_SHM_RANK_LIMIT);
    uint32_t credits = link->disable_short_rdma ? 0 : (uint32_t) link->short_rdma_credits;
    const struct vmi_shm_header plan = {
        .version = LAYOUT_VERSION,
        .credits = credits,
        .queue_shape = {QUEUE_SLOTS, QUEUE_BYTES},
        .ring_shape = {power_of_two_from(credits + SPARE_SLOTS), ring_bytes(shm->rank_count)}};
    size_t size = vmi_shm_ring_offset(&plan, VMI_MIN(shm->rank_count, (uint32_t) VMI_SHM_RINGS));
    vmi_status status = vmi_shared_memory_create(size, &shm->memory, name, error);
    if (status != VMI_OK)
        return status;
    shm->header = memcpy(shm->memory.base, &plan, offsetof(struct vmi_shm_header, doorbell));
    shm->queue = vmi_lane_at(shm->header + 1, plan.queue_shape);
    return vmi_doorbell_open(&shm->header->doorbell, &shm->doorbell, error);
}

static void close_device(struct vmi_device *device)
{
    struct vmi_shm *shm = vmi_shm_of(device);
    for (uint32_t index = 0; index < shm->rank_count; index++) {
        if (shm->rails[index] && shm->rails[index]->memory.base)
            vmi_shared_memory_close(&shm->rails[index]->memory);
        free(shm->rails[index]);
    }
    if (shm->doorbell >= 0)
        close(shm->doorbell);
    if (shm->memory.base)
        vmi_shared_memory_close(&shm->memory);
    free(shm->rails);
    free(shm->ranks);
    free(shm);
}

static vmi_status open_device(const struct vmi_device_setup *setup, struct vmi_writer *card,
                              struct vmi_device **device, struct vmi_error *error)
{
    struct vmi_shm *shm = vmi_allocate_zeroed(1, sizeof *shm);
    shm->device.ops = &vmi_shm_ops;
    shm->owner = setup->owner;
    shm->doorbell = -1;
    list_host_ranks(shm, setup->roster);
    struct vmi_shared_name name;
    vmi_status status = make_segment(shm, setup->link, &name, error);
    if (status != VMI_OK) {
        close_device(&shm->device);
        return status;
    }
    vmi_shm_single_copy_start(shm, !setup->config->disable_single_copy);
    vmi_write_raw(card, &name, sizeof name); /* only this host reads it */
    *device = &shm->device;
    return VMI_OK;
}

static vmi_status attach(const struct vmi_shared_name *name, struct vmi_shared_memory *memory,
                         struct vmi_error *error)
{
    vmi_status status = vmi_shared_memory_attach(name, memory, error);
    if (status != VMI_OK)
        return status;
    const struct vmi_shm_header *header = memory->base;
    if (memory->size >= sizeof *header && header->version == LAYOUT_VERSION)
        return VMI_OK;
    vmi_shared_memory_close(memory);
    return vmi_fail(error, VMI_INVALID, "the peer runs another version of the library");
}

static int compare_ranks(const void *left, const void *right)
{
    uint32_t first = *(const uint32_t *) left, second = *(const uint32_t *) right;
    return (first > second) - (first < second);
}

static vmi_status connect_rail(struct vmi_device *device, uint32_t peer, struct vmi_reader *card,
                               struct vmi_rail **rail, struct vmi_error *error)
{
    struct vmi_shm *shm = vmi_shm_of(device);
    const uint32_t *found = bsearch(&peer, shm->ranks, shm->rank_count, sizeof peer, compare_ranks);
    struct vmi_shared_name name;
    vmi_read_raw(card, &name, sizeof name);
    if (!found || card->failed)
        return vmi_fail(error, VMI_INVALID, "rank %u offers no shared memory on this host", peer);
    uint32_t index = (uint32_t) (found - shm->ranks);
    struct vmi_shared_memory memory = {0};
    vmi_status status = index == shm->own_index ? VMI_OK : attach(&name, &memory, error);
    if (status != VMI_OK)
        return status;

    struct vmi_shm_rail *opened = vmi_allocate_zeroed(1, sizeof *opened);
    struct vmi_shm_header *header = memory.base ? memory.base : shm->header;
    opened->rail.ops = &vmi_shm_ops;
    opened->rail.body_limit = VMI_LANE_BODY_LIMIT;
    opened->rail.local_piece = 8 * VMI_KIB;
    opened->rail.blocking_exposes_from = SINGLE_COPY_FROM;
    opened->device = shm;
    opened->memory = memory;
    opened->header = header;
    opened->queue = vmi_lane_at(header + 1, header->queue_shape);
    opened->own_index = (uint16_t) shm->own_index;
    opened->process = memory.base ? memory.creator : getpid();
    opened->single_copy = shm->single_copy && opened->process != 0;
    opened->fenced = !header->doorbell.has_membarrier || !shm->header->doorbell.has_membarrier;
    if (header->credits > 0 && shm->header->credits > 0)
        opened->sends_until_ring = shm->rank_count <= VMI_SHM_RINGS ? 1 : BUSY_PEER_SENDS;
    shm->rails[index] = opened;
    *rail = &opened->rail;
    return VMI_OK;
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

const struct vmi_device_ops vmi_shm_ops = {
    .kind = VMI_DEVICE_SHM,
    .open = open_device,
    .close = close_device,
    .connect = connect_rail,
    .send = vmi_shm_send,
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
