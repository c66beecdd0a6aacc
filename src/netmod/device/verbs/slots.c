/* Which peers get slots. The first few do when they connect; later ones once they prove busy. */
#include "netmod/device/verbs/verbs.h"

#include "util/memory.h"

enum { GRANTS_AT_ONCE = 16, GRANT_LIMIT = 64, BUSY_PEER_FRAMES = 64, CREDIT_LIMIT = 4096 };

static bool may_grant(const struct vmi_verbs *verbs)
{
    return verbs->credits > 0 && verbs->slot_grants < GRANT_LIMIT &&
           (size_t) (verbs->slot_grants + 1) * verbs->slot_size <= vmi_pinning_limit() / 8;
}

bool vmi_verbs_slots_earned(struct vmi_verbs_endpoint *endpoint)
{
    return ++endpoint->frames_without_slots % BUSY_PEER_FRAMES == 0 && may_grant(endpoint->device);
}

static void make_slots(struct vmi_verbs_endpoint *endpoint)
{
    struct vmi_verbs *verbs = endpoint->device;
    const struct ibv_mr *region = vmi_verbs_block_create(
        verbs, verbs->slot_size, IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_WRITE);
    if (!region)
        return;
    verbs->slot_grants++;
    vmi_verbs_buffers_cover_credits(verbs);
    endpoint->slot_memory = region->addr;
    endpoint->incoming = (struct vmi_verbs_slots){.address = (uintptr_t) region->addr,
                                                  .key = region->rkey,
                                                  .size = verbs->slot_size,
                                                  .credits = verbs->credits};
}

void vmi_verbs_slots_grant(struct vmi_verbs_endpoint *endpoint, struct vmi_writer *grant)
{
    if (may_grant(endpoint->device) &&
        (endpoint->device->slot_grants < GRANTS_AT_ONCE || endpoint->frames_without_slots > 0))
        make_slots(endpoint);
    vmi_write_u64(grant, endpoint->incoming.address);
    vmi_write_u32(grant, endpoint->incoming.key);
    vmi_write_u32(grant, endpoint->incoming.size);
    vmi_write_u32(grant, endpoint->incoming.credits);
}

bool vmi_verbs_slots_accept(struct vmi_verbs_endpoint *endpoint, struct vmi_reader *grant)
{
    struct vmi_verbs_slots slots = {0};
    slots.address = vmi_read_u64(grant);
    slots.key = vmi_read_u32(grant);
    slots.size = vmi_read_u32(grant);
    slots.credits = vmi_read_u32(grant);
    if (grant->failed || endpoint->short_starts || (slots.size & (slots.size - 1)) != 0 ||
        slots.credits > CREDIT_LIMIT)
        return false;
    if (slots.credits == 0 || endpoint->device->credits == 0)
        return true;
    endpoint->outgoing = slots;
    while (endpoint->short_mask < slots.credits - 1)
        endpoint->short_mask = 2 * endpoint->short_mask + 1;
    endpoint->short_starts =
        vmi_allocate_zeroed(endpoint->short_mask + 1, sizeof *endpoint->short_starts);
    return true;
}
