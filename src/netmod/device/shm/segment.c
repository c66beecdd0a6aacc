/* Making a segment, and attaching to a peer's. */
#include "netmod/device/shm/shm.h"

#include "net/key.h"
#include "util/memory.h"

#include <stdlib.h>
#include <unistd.h>

enum {
    LAYOUT_VERSION = 5,
    QUEUE_SLOTS = 1024,
    QUEUE_BYTES = 512 * 1024,
    SPARE_SLOTS = 64, /* beyond the credits, to keep the writer away from lines just read */
    /* Where there are more peers than rings, a peer sends this many frames before it takes one. */
    BUSY_PEER_SENDS = 64,
    /* Below this, two copies that overlap beat a system call. A nonblocking send makes the call
     * anyway, since the receiver can then finish while the sender computes. */
    SINGLE_COPY_FROM = 256 * 1024 + 1,
};

static uint32_t power_of_two_from(uint32_t least)
{
    uint32_t power = 1;
    while (power < least)
        power *= 2;
    return power;
}

vmi_status vmi_shm_segment_open(struct vmi_shm *shm, const struct vmi_link_config *link,
                                uint32_t ring_bytes, struct vmi_writer *address,
                                struct vmi_error *error)
{
    shm->endpoints =
        vmi_allocate_zeroed(2 * (size_t) shm->rank_count, sizeof(struct vmi_shm_endpoint *));
    shm->disconnected = shm->endpoints + shm->rank_count;
    if (shm->rank_count > VMI_SHM_RANK_LIMIT)
        return vmi_fail(error, VMI_UNSUPPORTED, "shared memory serves at most %d ranks on a host",
                        VMI_SHM_RANK_LIMIT);
    struct vmi_shm_address own = {0};
    vmi_random(&own.identity, sizeof own.identity);
    uint32_t credits = link->disable_short_rdma ? 0 : (uint32_t) link->short_rdma_credits;
    const struct vmi_shm_header plan = {
        .version = LAYOUT_VERSION,
        .identity = own.identity,
        .credits = credits,
        .queue_shape = {QUEUE_SLOTS, QUEUE_BYTES},
        .ring_shape = {power_of_two_from(credits + SPARE_SLOTS), ring_bytes}};
    size_t size = vmi_shm_ring_offset(&plan, VMI_MIN(shm->rank_count, (uint32_t) VMI_SHM_RINGS));
    vmi_status status = vmi_shared_memory_create(size, &shm->memory, &own.name, error);
    if (status != VMI_OK)
        return status;
    shm->header = memcpy(shm->memory.base, &plan, offsetof(struct vmi_shm_header, doorbell));
    shm->queue = vmi_fifo_at(shm->header + 1, plan.queue_shape);
    vmi_write_raw(address, &own, sizeof own);
    return VMI_OK;
}

void vmi_shm_segment_close(struct vmi_shm *shm)
{
    for (uint32_t index = 0; index < 2 * shm->rank_count; index++) {
        if (shm->endpoints[index] && shm->endpoints[index]->memory.base)
            vmi_shared_memory_close(&shm->endpoints[index]->memory);
        free(shm->endpoints[index]);
    }
    if (shm->memory.base)
        vmi_shared_memory_close(&shm->memory);
    free(shm->endpoints);
}

struct vmi_shm_endpoint *vmi_shm_endpoint_create(struct vmi_shm *shm)
{
    struct vmi_shm_endpoint *endpoint = vmi_allocate_zeroed(1, sizeof *endpoint);
    endpoint->endpoint = (struct vmi_endpoint){
        shm->device.ops, .limits = {VMI_FIFO_BODY_LIMIT, .local_piece = 16 * VMI_KIB}};
    endpoint->device = shm;
    endpoint->guest_process = -1;
    endpoint->own_index = (uint16_t) shm->own_index;
    return endpoint;
}

static vmi_status map(struct vmi_reader *address, struct vmi_shared_memory *memory,
                      struct vmi_error *error)
{
    struct vmi_shm_address theirs;
    vmi_read_raw(address, &theirs, sizeof theirs);
    if (address->failed)
        return vmi_fail(error, VMI_INVALID, "the peer offers no shared memory");
    vmi_status status = vmi_shared_memory_attach(&theirs.name, memory, error);
    if (status != VMI_OK)
        return status;
    const struct vmi_shm_header *header = memory->base;
    if (memory->size >= sizeof *header && header->version == LAYOUT_VERSION &&
        header->identity == theirs.identity)
        return VMI_OK;
    vmi_shared_memory_close(memory);
    return vmi_fail(error, VMI_INVALID,
                    "the peer runs another version of the library, or on another host");
}

vmi_status vmi_shm_endpoint_attach(struct vmi_shm_endpoint *endpoint, struct vmi_reader *address,
                                   struct vmi_error *error)
{
    const struct vmi_shm *shm = endpoint->device;
    vmi_status status = address ? map(address, &endpoint->memory, error) : VMI_OK;
    if (status != VMI_OK)
        return status;
    struct vmi_shm_header *header = endpoint->header =
        address ? endpoint->memory.base : shm->header;
    endpoint->queue = vmi_fifo_at(header + 1, header->queue_shape);
    endpoint->process = address ? endpoint->memory.creator : getpid();
    endpoint->single_copy = shm->single_copy && endpoint->process != 0;
    endpoint->endpoint.limits.exposes_from = endpoint->single_copy;
    endpoint->endpoint.limits.blocking_exposes_from = SINGLE_COPY_FROM;
    endpoint->fenced = !header->doorbell.has_membarrier || !shm->header->doorbell.has_membarrier;
    if (header->credits > 0 && shm->header->credits > 0)
        endpoint->sends_until_ring = shm->rank_count <= VMI_SHM_RINGS ? 1 : BUSY_PEER_SENDS;
    return VMI_OK;
}
