/* Shared memory with the guests on this host. Each end makes a segment for the other alone, so a
 * guest that is killed in the middle of a write holds nobody else up. Only a standalone front end
 * gets single copies. */
#include "netmod/device/shm/shm.h"

#include "util/memory.h"

#include <stdlib.h>
#include <unistd.h>

struct guests {
    struct vmi_device device;
    const struct vmi_link_config *link;
    struct vmi_list segments;
    struct vmi_doorbell doorbell; /* of which each segment has a copy */
    int doorbell_descriptor;
    bool single_copy;
};

struct segment {
    struct vmi_shm shm;
    struct vmi_list node;
    bool has_joined;
    unsigned regions; /* which keep it after its endpoint has been disconnected */
};

static struct guests *guests_of(struct vmi_device *device)
{
    return VMI_CONTAINER_OF(device, struct guests, device);
}

static struct segment *segment_at(struct vmi_list *node)
{
    return VMI_CONTAINER_OF(node, struct segment, node);
}

static struct segment *segment_of(struct vmi_endpoint *endpoint)
{
    return VMI_CONTAINER_OF(vmi_shm_endpoint_of(endpoint)->device, struct segment, shm);
}

static void disconnect_segment(struct segment *segment)
{
    if (segment->has_joined)
        vmi_shm_single_copy_bar(segment->shm.endpoints[0]);
    segment->has_joined = false;
    vmi_list_remove(&segment->node);
}

static void free_segment(struct segment *segment)
{
    disconnect_segment(segment);
    vmi_shm_segment_close(&segment->shm);
    free(segment);
}

static vmi_status offer_segment(struct vmi_device *device, uint32_t peer VMI_UNUSED,
                                struct vmi_writer *offer, struct vmi_endpoint **endpoint,
                                struct vmi_error *error)
{
    struct guests *guests = guests_of(device);
    struct segment *segment = vmi_allocate_zeroed(1, sizeof *segment);
    struct vmi_shm *shm = &segment->shm;
    shm->device = *device;
    shm->rank_count = 1;
    shm->doorbell = guests->doorbell_descriptor;
    vmi_list_append(&guests->segments, &segment->node);
    vmi_status status =
        vmi_shm_segment_open(shm, guests->link, VMI_SHM_LEAST_RING_BYTES, offer, error);
    if (status != VMI_OK) {
        free_segment(segment);
        return status;
    }
    memcpy(&shm->header->doorbell, &guests->doorbell, sizeof guests->doorbell);
    vmi_shm_single_copy_start(shm, guests->single_copy);
    shm->endpoints[0] = vmi_shm_endpoint_create(shm);
    *endpoint = &shm->endpoints[0]->endpoint;
    return VMI_OK;
}

static vmi_status join(struct vmi_endpoint *endpoint, struct vmi_reader *offer,
                       struct vmi_error *error)
{
    vmi_status status = vmi_shm_endpoint_attach(vmi_shm_endpoint_of(endpoint), offer, error);
    segment_of(endpoint)->has_joined = status == VMI_OK;
    if (status == VMI_OK)
        vmi_shm_single_copy_watch(vmi_shm_endpoint_of(endpoint));
    return status;
}

/* Both have attached by now. */
static vmi_status probe(struct vmi_endpoint *endpoint, struct vmi_error *error VMI_UNUSED)
{
    vmi_shared_memory_unname(&segment_of(endpoint)->shm.memory);
    return VMI_OK;
}

static unsigned poll_segment(struct segment *segment)
{
    return segment->has_joined ? vmi_shm_poll(&segment->shm.device) : 0;
}

static void drain(struct vmi_endpoint *endpoint)
{
    /* A guest that still lives may write for ever. Each poll takes a whole FIFO, or one frame at
     * least. */
    enum { MOST_POLLS = 1 << 16 };
    for (unsigned polls = 0; polls < MOST_POLLS && poll_segment(segment_of(endpoint)) > 0; polls++)
        continue;
}

static void disconnect(struct vmi_endpoint *endpoint)
{
    struct segment *segment = segment_of(endpoint);
    if (segment->regions > 0)
        disconnect_segment(segment);
    else
        free_segment(segment);
}

static vmi_status expose(struct vmi_endpoint *endpoint, void *memory, size_t size, bool writable,
                         struct vmi_region *region)
{
    vmi_status status = vmi_shm_expose(endpoint, memory, size, writable, region);
    segment_of(endpoint)->regions += status == VMI_OK;
    return status;
}

static void withdraw(struct vmi_endpoint *endpoint, struct vmi_region *region)
{
    struct segment *segment = segment_of(endpoint);
    vmi_shm_withdraw(endpoint, region);
    if (--segment->regions == 0 && !segment->has_joined)
        free_segment(segment);
}

static unsigned poll_device(struct vmi_device *device)
{
    unsigned count = 0;
    vmi_list_for_each (node, &guests_of(device)->segments)
        count += poll_segment(segment_at(node));
    return count;
}

static void set_armed(struct guests *guests, bool armed)
{
    vmi_list_for_each (node, &guests->segments)
        atomic_store(&segment_at(node)->shm.header->doorbell.armed, armed);
}

static int arm(struct vmi_device *device)
{
    struct guests *guests = guests_of(device);
    set_armed(guests, true);
    if (!vmi_list_is_empty(&guests->segments))
        vmi_doorbell_arm(&guests->doorbell);
    return guests->doorbell_descriptor;
}

static void disarm(struct vmi_device *device)
{
    struct guests *guests = guests_of(device);
    set_armed(guests, false);
    vmi_doorbell_disarm(&guests->doorbell, guests->doorbell_descriptor);
}

static void close_device(struct vmi_device *device)
{
    struct guests *guests = guests_of(device);
    vmi_list_for_each (node, &guests->segments)
        free_segment(segment_at(node));
    close(guests->doorbell_descriptor);
    free(guests);
}

static const struct vmi_device_ops guest_ops = {
    .close = close_device,
    .offer = offer_segment,
    .join = join,
    .probe = probe,
    .drain = drain,
    .disconnect = disconnect,
    .send = vmi_local_send,
    .poll = poll_device,
    .arm = arm,
    .disarm = disarm,
    .expose = expose,
    .withdraw = withdraw,
    .put = vmi_shm_put,
    .get = vmi_shm_get,
    .copy_together = vmi_shm_copy_together,
    .recall = vmi_shm_recall,
};

vmi_status vmi_shm_open_for_guests(const struct vmi_device_setup *setup, unsigned rail VMI_UNUSED,
                                   struct vmi_writer *address VMI_UNUSED,
                                   struct vmi_device **device, struct vmi_error *error)
{
    struct guests *guests = vmi_allocate_zeroed(1, sizeof *guests);
    vmi_status status =
        vmi_doorbell_open(&guests->doorbell, false, &guests->doorbell_descriptor, error);
    if (status != VMI_OK) {
        free(guests);
        return status;
    }
    guests->device = (struct vmi_device){.ops = &guest_ops, .owner = setup->owner};
    guests->link = setup->link;
    guests->single_copy = setup->context.standalone && !setup->context.config->disable_single_copy;
    vmi_list_init(&guests->segments);
    *device = &guests->device;
    return VMI_OK;
}
