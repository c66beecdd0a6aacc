/* Which peers get slots. The first few do when they connect; later ones once they prove busy. */
#include "netmod/device/verbs/verbs.h"

#include "util/memory.h"

enum { GRANTS_AT_ONCE = 16, GRANT_LIMIT = 64, BUSY_PEER_FRAMES = 64, CREDIT_LIMIT = 4096 };

static bool may_grant(const struct vmi_verbs *verbs)
{
    return verbs->credits > 0 && verbs->slot_grants < GRANT_LIMIT &&
           (size_t) (verbs->slot_grants + 1) * verbs->slot_size <= vmi_pinning_limit() / 8;
}

bool vmi_verbs_slots_earned(struct vmi_verbs_rail *rail)
{
    return ++rail->frames_without_slots % BUSY_PEER_FRAMES == 0 && may_grant(rail->device);
}

static void make_slots(struct vmi_verbs_rail *rail)
{
    struct vmi_verbs *verbs = rail->device;
    const struct ibv_mr *region = vmi_verbs_block_create(
        verbs, verbs->slot_size, IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_WRITE);
    if (!region)
        return;
    verbs->slot_grants++;
    rail->slot_memory = region->addr;
    rail->incoming = (struct vmi_verbs_slots){.address = (uintptr_t) region->addr,
                                              .key = region->rkey,
                                              .size = verbs->slot_size,
                                              .credits = verbs->credits};
}

void vmi_verbs_slots_grant(struct vmi_verbs_rail *rail, struct vmi_writer *grant)
{
    if (may_grant(rail->device) &&
        (rail->device->slot_grants < GRANTS_AT_ONCE || rail->frames_without_slots > 0))
        make_slots(rail);
    vmi_write_u64(grant, rail->incoming.address);
    vmi_write_u32(grant, rail->incoming.key);
    vmi_write_u32(grant, rail->incoming.size);
    vmi_write_u32(grant, rail->incoming.credits);
}

bool vmi_verbs_slots_accept(struct vmi_verbs_rail *rail, struct vmi_reader *grant)
{
    struct vmi_verbs_slots slots = {0};
    slots.address = vmi_read_u64(grant);
    slots.key = vmi_read_u32(grant);
    slots.size = vmi_read_u32(grant);
    slots.credits = vmi_read_u32(grant);
    if (grant->failed || rail->short_starts || (slots.size & (slots.size - 1)) != 0 ||
        slots.credits > CREDIT_LIMIT)
        return false;
    if (slots.credits == 0 || rail->device->credits == 0)
        return true;
    rail->outgoing = slots;
    while (rail->short_mask < slots.credits - 1)
        rail->short_mask = 2 * rail->short_mask + 1;
    rail->short_starts = vmi_allocate_zeroed(rail->short_mask + 1, sizeof *rail->short_starts);
    return true;
}
