/* Copies straight between two ranks' buffers, with process_vm_readv and process_vm_writev. An
 * endpoint stops trying once the kernel has refused, as Yama and many containers do. */
#include "netmod/device/shm/shm.h"

#include "util/log.h"

#include <errno.h>
#include <poll.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <unistd.h>

/* The same on every architecture, but missing from the headers before Linux 5.3. */
#ifndef SYS_pidfd_open
#define SYS_pidfd_open 434
#endif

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
}

void vmi_shm_single_copy_watch(struct vmi_shm_endpoint *endpoint)
{
    if (endpoint->single_copy)
        endpoint->guest_process = (int) syscall(SYS_pidfd_open, endpoint->process, 0);
    endpoint->single_copy = endpoint->guest_process >= 0;
    endpoint->endpoint.limits.exposes_from = endpoint->single_copy;
}

static bool guest_has_ended(const struct vmi_shm_endpoint *endpoint, int milliseconds)
{
    return poll(&(struct pollfd){endpoint->guest_process, POLLIN, 0}, 1, milliseconds) > 0;
}

void vmi_shm_single_copy_bar(struct vmi_shm_endpoint *endpoint)
{
    /* A guest that takes longer is stopped. */
    enum { MOST_MILLISECONDS = 5000 };
    struct vmi_shm_header *header = endpoint->device->header;
    if (endpoint->guest_process < 0)
        return;
    atomic_store(&header->bars_guest, true); /* pairs with the count in call_kernel */
    for (int waited = 0; waited < MOST_MILLISECONDS; waited++)
        if (atomic_load(&header->guest_copies) == 0 || guest_has_ended(endpoint, 1))
            break;
    close(endpoint->guest_process);
}

vmi_status vmi_shm_expose(struct vmi_endpoint *endpoint, void *memory, size_t size, bool writable,
                          struct vmi_region *region)
{
    struct vmi_shm *shm = vmi_shm_endpoint_of(endpoint)->device;
    if (!vmi_shm_endpoint_of(endpoint)->single_copy)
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

void vmi_shm_withdraw(struct vmi_endpoint *endpoint, struct vmi_region *region)
{
    struct vmi_shm *shm = vmi_shm_endpoint_of(endpoint)->device;
    struct key key = key_from(region->key);
    if (key.claim != NO_CLAIM)
        shm->free_claims[shm->free_claim_count++] = (uint16_t) key.claim;
}

static bool claim(struct vmi_shm_header *header, struct key key)
{
    return atomic_compare_exchange_strong(&header->claims[key.claim], &key.unclaimed_value,
                                          key.unclaimed_value | 1);
}

bool vmi_shm_recall(struct vmi_endpoint *endpoint, struct vmi_region *region)
{
    struct key key = key_from(region->key);
    return key.claim != NO_CLAIM && claim(vmi_shm_endpoint_of(endpoint)->device->header, key);
}

/* VMI_OK: the chunk is ours to copy, and lies at *remote. */
static vmi_status begin(struct vmi_shm_endpoint *endpoint, const struct vmi_chunk *chunk,
                        bool outward, struct iovec *remote)
{
    if (chunk->key_size != sizeof(struct key))
        return VMI_INVALID;
    struct key key = key_from(chunk->key);
    if (chunk->offset > key.size || chunk->size > key.size - chunk->offset || key.claim > NO_CLAIM)
        return VMI_INVALID;
    if (outward && key.claim != NO_CLAIM && !claim(endpoint->header, key))
        return VMI_REFUSED;
    *remote = (struct iovec){key.address + chunk->offset, chunk->size};
    return VMI_OK;
}

/* A guest may have taken its buffers back, and its process id may have passed to another. */
static ssize_t call_kernel(const struct vmi_shm_endpoint *endpoint, const struct iovec *local,
                           const struct iovec *remote, size_t count, bool outward)
{
    struct vmi_shm_header *header = endpoint->header;
    bool is_guest = endpoint->guest_process >= 0;
    ssize_t copied = -1;
    if (is_guest)
        atomic_fetch_add(&header->guest_copies, 1);
    if (is_guest && (atomic_load(&header->bars_guest) || guest_has_ended(endpoint, 0)))
        errno = ESRCH;
    else if (outward)
        copied = process_vm_writev(endpoint->process, local, count, remote, count, 0);
    else
        copied = process_vm_readv(endpoint->process, local, count, remote, count, 0);
    if (is_guest)
        atomic_fetch_sub(&header->guest_copies, 1);
    return copied;
}

static vmi_status copy(struct vmi_shm_endpoint *endpoint, const struct vmi_chunk *chunk,
                       bool outward)
{
    struct iovec whole;
    /* Claimed even if we cannot copy, since the protocol then streams the chunk in our place. */
    vmi_status status = begin(endpoint, chunk, outward, &whole);
    if (status != VMI_OK)
        return status;
    if (!endpoint->single_copy)
        return VMI_UNSUPPORTED;

    for (size_t done = 0; done < chunk->size;) {
        struct iovec local = {(uint8_t *) chunk->local + done, chunk->size - done};
        struct iovec remote = {(uint8_t *) whole.iov_base + done, chunk->size - done};
        ssize_t copied = call_kernel(endpoint, &local, &remote, 1, outward);
        if (copied <= 0) {
            /* EFAULT is about this buffer alone, such as a device's memory. */
            endpoint->single_copy = errno == EFAULT;
            vmi_log(VMI_LOG_WARNING, "single-copy transfer failed (%s); copying twice instead",
                    strerror(errno));
            return VMI_UNSUPPORTED;
        }
        done += (size_t) copied;
    }
    return VMI_OK;
}

vmi_status vmi_shm_put(struct vmi_endpoint *endpoint, struct vmi_chunk *chunk)
{
    return copy(vmi_shm_endpoint_of(endpoint), chunk, true);
}

vmi_status vmi_shm_get(struct vmi_endpoint *endpoint, struct vmi_chunk *chunk)
{
    return copy(vmi_shm_endpoint_of(endpoint), chunk, false);
}

static void give_up_claim(struct vmi_shm_header *header, struct key key)
{
    if (key.claim != NO_CLAIM)
        atomic_store(&header->claims[key.claim], key.unclaimed_value);
}

size_t vmi_shm_copy_together(struct vmi_endpoint *base, const struct vmi_chunk *chunks,
                             size_t count, bool puts)
{
    struct vmi_shm_endpoint *endpoint = vmi_shm_endpoint_of(base);
    if (!endpoint->single_copy)
        return 0;
    struct iovec local[VMI_CHUNKS_TOGETHER], remote[VMI_CHUNKS_TOGETHER];
    size_t begun = 0, done = 0;
    for (; begun < count && begin(endpoint, &chunks[begun], puts, &remote[begun]) == VMI_OK;
         begun++)
        local[begun] = (struct iovec){chunks[begun].local, chunks[begun].size};
    ssize_t copied = begun > 0 ? call_kernel(endpoint, local, remote, begun, puts) : 0;
    for (; done < begun && copied >= (ssize_t) chunks[done].size; done++)
        copied -= (ssize_t) chunks[done].size;
    for (size_t i = done; puts && i < begun; i++)
        give_up_claim(endpoint->header, key_from(chunks[i].key));
    return done;
}
