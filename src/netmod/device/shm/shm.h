/* The shared-memory device's own types. Each rank owns one segment, into which the others write:
 *
 *   header   the doorbell, and who waits for room
 *   queue    one FIFO that every peer shares: the eager path
 *   rings    FIFOs with one writer each, taken by the first peers to prove busy: the short path
 */
#ifndef VMI_NETMOD_DEVICE_SHM_H
#define VMI_NETMOD_DEVICE_SHM_H

#include "netmod/device/drivers.h"
#include "netmod/device/shm/doorbell.h"
#include "netmod/device/shm/fifo.h"
#include "util/shared/distance.h"
#include "util/shared/shared_memory.h"

#include <sys/types.h>

enum { VMI_SHM_LEAST_RING_BYTES = 256 * 1024 };
enum { VMI_SHM_RINGS = 32, VMI_SHM_CLAIMS = 256, VMI_SHM_RANK_LIMIT = 8192 };
_Static_assert(VMI_SHM_RANK_LIMIT <= (int) VMI_SLOT_ASKS_TAKE_OVER, "a label names any sender");

struct vmi_shm_header {
    uint32_t version;
    uint64_t identity; /* drawn at random */
    uint32_t credits;  /* 0: this rank wants no short messages */
    struct vmi_fifo_shape queue_shape, ring_shape;
    _Alignas(VMI_FIFO_APART) struct vmi_doorbell doorbell;
    _Alignas(VMI_FIFO_APART) atomic_uint rings_taken; /* may count past VMI_SHM_RINGS */
    atomic_bool someone_waits;
    _Alignas(VMI_FIFO_APART) _Atomic uint64_t waiting[VMI_SHM_RANK_LIMIT / 64];
    /* One for each exposed chunk. Whoever makes it odd does the copy. */
    _Atomic uint64_t claims[VMI_SHM_CLAIMS];
    /* A guest's single copies: how many are under way, and whether we bar further ones. */
    atomic_uint guest_copies;
    atomic_bool bars_guest;
};

struct vmi_shm_endpoint {
    struct vmi_endpoint endpoint;
    struct vmi_fifo ring; /* no memory until we have taken one */
    struct vmi_shm_header *header;
    struct vmi_fifo *inbound; /* the peer's ring in our memory; NULL until it has used one */
    uint16_t sent, received;
    uint16_t own_index;
    bool fenced;
    bool single_copy;
    struct vmi_distance distance;
    uint32_t burst;            /* frames in this burst, and half the last burst's count */
    uint32_t sends_until_ring; /* 0: we will not ask, or not again */
    struct vmi_shm *device;
    struct vmi_fifo queue;
    struct vmi_shared_memory memory; /* empty on the endpoint to ourselves */
    pid_t process;
    int guest_process; /* its pidfd; -1 unless it is a guest that gets single copies */
};

/* A segment, and the endpoints to those who write into it. A rank's index is its place on this
 * host. A guest has a segment to itself, and index 0. */
struct vmi_shm {
    struct vmi_device device;
    struct vmi_shm_header *header;
    struct vmi_shm_endpoint **endpoints;
    uint32_t ring_count;
    /* Of the last frame that more may follow, unless we have polled or received since. The link
     * thread sends too. */
    _Atomic(const struct vmi_shm_endpoint *) burst_to;
    struct vmi_fifo queue;
    struct vmi_fifo rings[VMI_SHM_RINGS];
    uint32_t *ranks;                        /* their ids */
    struct vmi_shm_endpoint **disconnected; /* by index, as the others are */
    uint32_t rank_count, own_index;
    bool single_copy;
    int doorbell;
    struct vmi_shared_memory memory;
    uint16_t free_claims[VMI_SHM_CLAIMS];
    uint32_t free_claim_count;
};

static inline struct vmi_shm_endpoint *vmi_shm_endpoint_of(struct vmi_endpoint *endpoint)
{
    return VMI_CONTAINER_OF(endpoint, struct vmi_shm_endpoint, endpoint);
}

static inline struct vmi_shm *vmi_shm_of(struct vmi_device *device)
{
    return VMI_CONTAINER_OF(device, struct vmi_shm, device);
}

static inline size_t vmi_shm_ring_offset(const struct vmi_shm_header *header, uint32_t ring)
{
    return sizeof *header + vmi_fifo_size(header->queue_shape) +
           ring * vmi_fifo_size(header->ring_shape);
}

static inline struct vmi_fifo vmi_shm_ring(struct vmi_shm_header *header, uint32_t ring)
{
    return vmi_fifo_at((uint8_t *) header + vmi_shm_ring_offset(header, ring), header->ring_shape);
}

/* segment.c */
/* What a peer needs to attach. Only this host reads it, so it travels as it lies in memory. */
struct vmi_shm_address {
    struct vmi_shared_name name;
    uint64_t identity;
};
/* For shm->rank_count writers. The caller gives it a doorbell, and closes it even after a
 * failure. */
vmi_status vmi_shm_segment_open(struct vmi_shm *shm, const struct vmi_link_config *link,
                                uint32_t ring_bytes, struct vmi_writer *address,
                                struct vmi_error *error);
void vmi_shm_segment_close(struct vmi_shm *shm);
/* An endpoint that is not yet attached. */
struct vmi_shm_endpoint *vmi_shm_endpoint_create(struct vmi_shm *shm);
/* With no address, to our own segment. */
vmi_status vmi_shm_endpoint_attach(struct vmi_shm_endpoint *endpoint, struct vmi_reader *address,
                                   struct vmi_error *error);

/* guests.c */
vmi_device_opener vmi_shm_open_for_guests;

/* frames.c */
unsigned vmi_shm_poll(struct vmi_device *device);
void vmi_shm_nudge(struct vmi_endpoint *endpoint);

/* single_copy.c */
void vmi_shm_single_copy_start(struct vmi_shm *shm, bool wanted);
/* For a guest's endpoint, once it is attached. */
void vmi_shm_single_copy_watch(struct vmi_shm_endpoint *endpoint);
/* After this, the guest touches our memory no more. */
void vmi_shm_single_copy_bar(struct vmi_shm_endpoint *endpoint);
vmi_status vmi_shm_expose(struct vmi_endpoint *endpoint, void *memory, size_t size, bool writable,
                          struct vmi_region *region);
void vmi_shm_withdraw(struct vmi_endpoint *endpoint, struct vmi_region *region);
vmi_status vmi_shm_put(struct vmi_endpoint *endpoint, struct vmi_chunk *chunk);
vmi_status vmi_shm_get(struct vmi_endpoint *endpoint, struct vmi_chunk *chunk);
size_t vmi_shm_copy_together(struct vmi_endpoint *base, const struct vmi_chunk *chunks,
                             size_t count, bool puts);
bool vmi_shm_recall(struct vmi_endpoint *endpoint, struct vmi_region *region);

#endif
