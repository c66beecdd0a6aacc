/* The device's own registered memory: buffers to send from and receive into, and slots. */
#include "netmod/device/verbs/verbs.h"

#include "util/log.h"
#include "util/memory.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

enum {
    SEND_BUFFERS_PER_BLOCK = 16,
    LEAST_RECEIVE_BUFFERS = 256,
    RECEIVE_BUFFERS_BESIDE_CREDITS = 128,
};

vmi_status vmi_verbs_explain(const struct vmi_verbs *verbs, const char *action,
                             struct vmi_error *error)
{
    int cause = errno;
    size_t limit = vmi_pinning_limit();
    if ((cause != ENOMEM && cause != EPERM) || limit == SIZE_MAX)
        return vmi_fail(error, VMI_FAILED, "cannot %s on %s: %s", action, verbs->port.name,
                        strerror(cause));
    return vmi_fail(error, VMI_FAILED, "cannot %s on %s, " VMI_PINNING_ADVICE, action,
                    verbs->port.name, limit / VMI_KIB);
}

/* AMD's processors need relaxed ordering for full bandwidth. Where the kernel or the adapter lacks
 * it, the flag is ignored. */
struct ibv_mr *vmi_verbs_register(const struct vmi_verbs *verbs, void *memory, size_t size,
                                  int access)
{
    return ibv_reg_mr(verbs->domain, memory, size, access | IBV_ACCESS_RELAXED_ORDERING);
}

struct ibv_mr *vmi_verbs_block_create(struct vmi_verbs *verbs, size_t size, int access)
{
    void *memory = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (memory == MAP_FAILED)
        return NULL;
    /* A child has no use for it, and fork would otherwise copy every pinned page. */
    madvise(memory, size, MADV_DONTFORK);
    struct ibv_mr *region = vmi_verbs_register(verbs, memory, size, access);
    if (!region && vmi_cache_drop_idle(verbs->cache))
        region = vmi_verbs_register(verbs, memory, size, access);
    if (!region) {
        int cause = errno;
        munmap(memory, size);
        errno = cause;
        return NULL;
    }
    struct vmi_verbs_block *block = vmi_allocate(sizeof *block);
    *block = (struct vmi_verbs_block){verbs->blocks, region};
    verbs->blocks = block;
    return region;
}

void vmi_verbs_blocks_destroy(struct vmi_verbs *verbs)
{
    while (verbs->blocks) {
        struct vmi_verbs_block *block = verbs->blocks;
        verbs->blocks = block->next;
        struct ibv_mr region = *block->region;
        ibv_dereg_mr(block->region);
        munmap(region.addr, region.length);
        free(block);
    }
}

/* An eighth each, so that sending, receiving and slots fit on two endpoints beside the cache. */
uint32_t vmi_verbs_buffers_allowed(uint32_t wish)
{
    size_t fitting = vmi_pinning_limit() / 8 / sizeof(struct vmi_verbs_buffer);
    return (uint32_t) VMI_MAX(1, VMI_MIN(wish, fitting));
}

static struct vmi_verbs_buffer *make_buffers(struct vmi_verbs *verbs, uint32_t count, int access)
{
    struct ibv_mr *region =
        vmi_verbs_block_create(verbs, count * sizeof(struct vmi_verbs_buffer), access);
    if (!region)
        return NULL;
    struct vmi_verbs_buffer *buffers = region->addr;
    for (uint32_t i = 0; i < count; i++) {
        buffers[i].key = region->lkey;
        buffers[i].next = i + 1 < count ? &buffers[i + 1] : NULL;
    }
    return buffers;
}

bool vmi_verbs_buffers_grow(struct vmi_verbs *verbs)
{
    uint32_t count = vmi_verbs_buffers_allowed(verbs->send_buffers + SEND_BUFFERS_PER_BLOCK) -
                     verbs->send_buffers;
    if (count > 0)
        verbs->free_buffers = make_buffers(verbs, count, IBV_ACCESS_LOCAL_WRITE);
    if (verbs->free_buffers)
        verbs->send_buffers += count;
    return verbs->free_buffers != NULL;
}

void vmi_verbs_receive_into(struct vmi_verbs *verbs, struct vmi_verbs_buffer *buffer)
{
    struct ibv_sge place = {(uintptr_t) buffer->packet, sizeof buffer->packet, buffer->key};
    struct ibv_recv_wr request = {.wr_id = (uintptr_t) buffer, .sg_list = &place, .num_sge = 1};
    struct ibv_recv_wr *refused = NULL;
    int failure = ibv_post_srq_recv(verbs->receive_queue, &request, &refused);
    if (VMI_UNLIKELY(failure != 0))
        vmi_log(VMI_LOG_ERROR, "%s takes no receive buffer: %s", verbs->port.name,
                strerror(failure));
}

/* A short message takes a buffer too, though it puts nothing there. */
bool vmi_verbs_buffers_cover_credits(struct vmi_verbs *verbs)
{
    uint32_t wish = RECEIVE_BUFFERS_BESIDE_CREDITS + verbs->slot_grants * verbs->credits;
    uint32_t count = VMI_MIN(VMI_MAX(wish, LEAST_RECEIVE_BUFFERS), verbs->receive_limit) -
                     verbs->receive_buffers;
    if (count == 0)
        return true;
    struct vmi_verbs_buffer *buffer = make_buffers(verbs, count, IBV_ACCESS_LOCAL_WRITE);
    if (!buffer)
        return false;
    verbs->receive_buffers += count;
    for (; buffer; buffer = buffer->next)
        vmi_verbs_receive_into(verbs, buffer);
    return true;
}

vmi_status vmi_verbs_buffers_start(struct vmi_verbs *verbs, struct vmi_error *error)
{
    if (!vmi_verbs_buffers_cover_credits(verbs) || !vmi_verbs_buffers_grow(verbs))
        return vmi_verbs_explain(verbs, "register buffers", error);
    return VMI_OK;
}
