/* Copies straight between two ranks' buffers, with process_vm_readv and process_vm_writev. A rail
 * stops trying once the kernel has refused, as Yama and many containers do. */
#include "netmod/device/shm/shm.h"

#include "util/log.h"

#include <errno.h>
#include <sys/prctl.h>
#include <sys/uio.h>
#include <unistd.h>

enum { NO_CLAIM = VMI_SHM_CLAIMS };

/* Never leaves the host, so it travels as it lies in memory. */
struct key {
    uint8_t *address;
    uint64_t size;
    uint64_t claim, unclaimed_value;
};

void vmi_shm_single_copy_start(struct vmi_shm *shm, bool wanted)
{
    shm->single_copy = wanted;
    for (unsigned claim = 0; claim < VMI_SHM_CLAIMS; claim++)
        shm->free_claims[shm->free_claim_count++] = (uint16_t) claim;
    /* Under Yama this admits the launcher's other children, and nobody else. */
    if (wanted && shm->rank_count > 1 && getppid() > 1)
        prctl(PR_SET_PTRACER, (unsigned long) getppid(), 0, 0, 0);
}

vmi_status vmi_shm_expose(struct vmi_rail *rail, void *memory, size_t size, bool writable,
                          struct vmi_region *region)
{
    struct vmi_shm *shm = vmi_shm_rail_of(rail)->device;
    if (!vmi_shm_rail_of(rail)->single_copy)
        return VMI_UNSUPPORTED;
    struct key key = {memory, size, NO_CLAIM, 0};
    if (writable && shm->free_claim_count > 0) {
        key.claim = shm->free_claims[--shm->free_claim_count];
        _Atomic uint64_t *word = &shm->header->claims[key.claim];
        key.unclaimed_value = (atomic_load_explicit(word, memory_order_relaxed) | 1) + 1;
        atomic_store_explicit(word, key.unclaimed_value, memory_order_relaxed);
    }
    region->key_size = sizeof key;
    memcpy(region->key, &key, sizeof key);
    return VMI_OK;
}

static struct key key_from(const uint8_t *bytes)
{
    struct key key;
    memcpy(&key, bytes, sizeof key);
    return key;
}

void vmi_shm_withdraw(struct vmi_rail *rail, struct vmi_region *region)
{
    struct vmi_shm *shm = vmi_shm_rail_of(rail)->device;
    struct key key = key_from(region->key);
    if (key.claim != NO_CLAIM)
        shm->free_claims[shm->free_claim_count++] = (uint16_t) key.claim;
}

static bool claim(struct vmi_shm_header *header, struct key key)
{
    return atomic_compare_exchange_strong(&header->claims[key.claim], &key.unclaimed_value,
                                          key.unclaimed_value | 1);
}

bool vmi_shm_recall(struct vmi_rail *rail, struct vmi_region *region)
{
    struct key key = key_from(region->key);
    return key.claim != NO_CLAIM && claim(vmi_shm_rail_of(rail)->device->header, key);
}

/* VMI_OK: the chunk is ours to copy, and lies at *remote. */
static vmi_status begin(struct vmi_shm_rail *rail, const struct vmi_chunk *chunk, bool outward,
                        struct iovec *remote)
{
    if (chunk->key_size != sizeof(struct key))
        return VMI_INVALID;
    struct key key = key_from(chunk->key);
    if (chunk->offset > key.size || chunk->size > key.size - chunk->offset || key.claim > NO_CLAIM)
        return VMI_INVALID;
    if (outward && key.claim != NO_CLAIM && !claim(rail->header, key))
        return VMI_REFUSED;
    *remote = (struct iovec){key.address + chunk->offset, chunk->size};
    return VMI_OK;
}

static ssize_t call_kernel(const struct vmi_shm_rail *rail, const struct iovec *local,
                           const struct iovec *remote, size_t count, bool outward)
{
    return outward ? process_vm_writev(rail->process, local, count, remote, count, 0)
                   : process_vm_readv(rail->process, local, count, remote, count, 0);
}

static vmi_status copy(struct vmi_shm_rail *rail, const struct vmi_chunk *chunk, bool outward)
{
    struct iovec whole;
    /* Claimed even if we cannot copy, since the protocol then streams the chunk in our place. */
    vmi_status status = begin(rail, chunk, outward, &whole);
    if (status != VMI_OK)
        return status;
    if (!rail->single_copy)
        return VMI_UNSUPPORTED;

    for (size_t done = 0; done < chunk->size;) {
        struct iovec local = {(uint8_t *) chunk->local + done, chunk->size - done};
        struct iovec remote = {(uint8_t *) whole.iov_base + done, chunk->size - done};
        ssize_t copied = call_kernel(rail, &local, &remote, 1, outward);
        if (copied <= 0) {
            /* EFAULT is about this buffer alone, such as a device's memory. */
            rail->single_copy = errno == EFAULT;
            vmi_log(VMI_LOG_WARNING, "single-copy transfer failed (%s); copying twice instead",
                    strerror(errno));
            return VMI_UNSUPPORTED;
        }
        done += (size_t) copied;
    }
    return VMI_OK;
}

vmi_status vmi_shm_put(struct vmi_rail *rail, struct vmi_chunk *chunk)
{
    return copy(vmi_shm_rail_of(rail), chunk, true);
}

vmi_status vmi_shm_get(struct vmi_rail *rail, struct vmi_chunk *chunk)
{
    return copy(vmi_shm_rail_of(rail), chunk, false);
}

static void give_up_claim(struct vmi_shm_header *header, struct key key)
{
    if (key.claim != NO_CLAIM)
        atomic_store(&header->claims[key.claim], key.unclaimed_value);
}

size_t vmi_shm_copy_together(struct vmi_rail *base, const struct vmi_chunk *chunks, size_t count,
                             bool puts)
{
    struct vmi_shm_rail *rail = vmi_shm_rail_of(base);
    if (!rail->single_copy)
        return 0;
    struct iovec local[VMI_CHUNKS_TOGETHER], remote[VMI_CHUNKS_TOGETHER];
    size_t begun = 0, done = 0;
    for (; begun < count && begin(rail, &chunks[begun], puts, &remote[begun]) == VMI_OK; begun++)
        local[begun] = (struct iovec){chunks[begun].local, chunks[begun].size};
    ssize_t copied = begun > 0 ? call_kernel(rail, local, remote, begun, puts) : 0;
    for (; done < begun && copied >= (ssize_t) chunks[done].size; done++)
        copied -= (ssize_t) chunks[done].size;
    for (size_t i = done; puts && i < begun; i++)
        give_up_claim(rail->header, key_from(chunks[i].key));
    return done;
}
