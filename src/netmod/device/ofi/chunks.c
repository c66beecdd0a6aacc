/* Rendezvous chunks, by RMA. */
#include "netmod/device/ofi/state.h"

#include "util/memory.h"

#include <endian.h>
#include <sched.h>
#include <stdlib.h>
#include <string.h>

/* Little-endian. With FI_MR_RAW, key is the region's base, and the raw key follows. */
struct region_key {
    uint64_t address, size, key, is_writable;
};

static bool describe(const struct vmi_ofi *ofi, const struct vmi_ofi_mapping *mapping,
                     const uint8_t *memory, size_t size, bool writable, struct vmi_region *region)
{
    uint64_t key = 0, offset = (uint64_t) (memory - mapping->start);
    uint64_t base = ofi->provider.mr_mode & FI_MR_VIRT_ADDR ? (uintptr_t) mapping->start : 0;
    size_t raw_size = 0;
    if (ofi->provider.mr_mode & FI_MR_RAW) {
        raw_size = sizeof region->key - sizeof(struct region_key);
        if (fi_mr_raw_attr(mapping->region, &key, region->key + sizeof(struct region_key),
                           &raw_size, 0) != 0)
            return false;
    } else if ((key = fi_mr_key(mapping->region)) == FI_KEY_NOTAVAIL) {
        return false;
    }
    const struct region_key fields = {htole64(base + offset), htole64(size), htole64(key),
                                      htole64(writable)};
    memcpy(region->key, &fields, sizeof fields);
    region->key_size = (uint32_t) (sizeof fields + raw_size);
    return true;
}

static void release_region(struct vmi_ofi *ofi, void *handle, bool is_writable)
{
    if (is_writable)
        vmi_cache_release(ofi->cache, handle);
    else
        vmi_ofi_unmap(handle);
}

vmi_status vmi_ofi_expose(struct vmi_endpoint *generic, void *memory, size_t size, bool writable,
                          struct vmi_region *region)
{
    struct vmi_ofi *ofi = vmi_ofi_endpoint_of(generic)->device;
    /* A sender's buffer is read only where the receiver's own processor makes the copy. */
    if (size < generic->limits.exposes_from || size > ofi->provider.info->ep_attr->max_msg_size ||
        (!writable && !ofi->reads_at_once))
        return VMI_UNSUPPORTED;
    void *handle = writable ? (void *) vmi_cache_acquire(ofi->cache, memory, size, true)
                            : vmi_ofi_map(ofi, memory, size, FI_REMOTE_READ);
    if (!handle)
        return VMI_FAILED;
    if (!describe(ofi, writable ? ((struct vmi_registration *) handle)->handle : handle, memory,
                  size, writable, region)) {
        release_region(ofi, handle, writable);
        return VMI_FAILED;
    }
    region->handle = handle;
    /* Most providers serve a peer's RMA only while they are driven. */
    ofi->regions++;
    vmi_ofi_watch(ofi);
    return VMI_OK;
}

void vmi_ofi_withdraw(struct vmi_endpoint *generic, struct vmi_region *region)
{
    struct vmi_ofi *ofi = vmi_ofi_endpoint_of(generic)->device;
    struct region_key fields;
    memcpy(&fields, region->key, sizeof fields);
    release_region(ofi, region->handle, fields.is_writable != 0);
    ofi->regions--;
}

void vmi_ofi_release_copy(struct vmi_ofi *ofi, struct vmi_ofi_copy *copy)
{
    if (copy->registration)
        vmi_cache_release(ofi->cache, copy->registration);
    if (ofi->provider.mr_mode & FI_MR_RAW)
        fi_mr_unmap_key(ofi->domain, copy->key);
    copy->registration = NULL;
}

/* Finds the chunk's place at the peer, and gets the key and the registration that it needs. */
static vmi_status prepare(struct vmi_ofi_endpoint *endpoint, struct vmi_chunk *chunk,
                          struct vmi_ofi_copy *copy)
{
    struct vmi_ofi *ofi = endpoint->device;
    struct region_key fields;
    if (chunk->key_size < sizeof fields)
        return VMI_INVALID;
    memcpy(&fields, chunk->key, sizeof fields);
    if (chunk->offset > le64toh(fields.size) || chunk->size > le64toh(fields.size) - chunk->offset)
        return VMI_INVALID;
    if (endpoint->ended || chunk->size == 0 ||
        chunk->size > ofi->provider.info->ep_attr->max_msg_size)
        return VMI_UNSUPPORTED;
    *copy = (struct vmi_ofi_copy){.operation = {.purpose = VMI_OFI_COPYING, .endpoint = endpoint},
                                  .chunk = chunk,
                                  .address = le64toh(fields.address) + chunk->offset,
                                  .key = le64toh(fields.key)};
    vmi_list_init(&copy->operation.node);
    if (ofi->provider.mr_mode & FI_MR_RAW &&
        fi_mr_map_raw(ofi->domain, copy->key, (uint8_t *) chunk->key + sizeof fields,
                      chunk->key_size - sizeof fields, &copy->key, 0) != 0)
        return VMI_FAILED;
    if (ofi->registers_local &&
        !(copy->registration = vmi_cache_acquire(ofi->cache, chunk->local, chunk->size, false))) {
        vmi_ofi_release_copy(ofi, copy);
        return VMI_FAILED;
    }
    return VMI_OK;
}

/* While one call is under way, its completion is sure to bring another push. */
vmi_status vmi_ofi_put(struct vmi_endpoint *generic, struct vmi_chunk *chunk)
{
    struct vmi_ofi_endpoint *endpoint = vmi_ofi_endpoint_of(generic);
    struct vmi_ofi_copy *copy = vmi_allocate(sizeof *copy);
    vmi_status status = prepare(endpoint, chunk, copy);
    if (status != VMI_OK) {
        free(copy);
        return status;
    }
    vmi_list_append(&endpoint->puts, &copy->operation.node);
    if (!vmi_ofi_push_puts(endpoint, endpoint->rma_calls > 0))
        vmi_ofi_enlist(&endpoint->device->ready, &endpoint->in_ready);
    vmi_ofi_watch(endpoint->device);
    return VMI_PENDING;
}

/* Where the kernel allows no single copy, the peer has to help. We wait for that only once. */
vmi_status vmi_ofi_get(struct vmi_endpoint *generic, struct vmi_chunk *chunk)
{
    struct vmi_ofi_endpoint *endpoint = vmi_ofi_endpoint_of(generic);
    struct vmi_ofi *ofi = endpoint->device;
    struct vmi_ofi_copy copy;
    if (!ofi->reads_at_once || prepare(endpoint, chunk, &copy) != VMI_OK)
        return VMI_FAILED;
    if (vmi_ofi_start_copies(&copy, false) != VMI_PENDING)
        copy.status = VMI_FAILED;
    for (struct vmi_ofi_patience patience = {0}; copy.status == VMI_PENDING;) {
        if (vmi_ofi_progress(ofi) > 0)
            continue;
        ofi->reads_at_once = false;
        /* A read cannot be taken back, and its buffer is the application's. */
        if (vmi_ofi_has_waited_too_long(ofi, &patience))
            vmi_fatal("libfabric's provider %s has not read from rank %u in %u s",
                      ofi->provider.info->fabric_attr->prov_name, endpoint->peer,
                      (unsigned) patience.seconds);
        sched_yield();
    }
    vmi_list_remove(&copy.operation.node);
    vmi_ofi_release_copy(ofi, &copy);
    return copy.status;
}

unsigned vmi_ofi_finish_copies(struct vmi_ofi *ofi)
{
    unsigned count = 0;
    vmi_list_for_each (node, &ofi->finished_copies) {
        struct vmi_ofi_copy *copy = vmi_ofi_copy_at(node);
        struct vmi_chunk *chunk = copy->chunk;
        vmi_status status = copy->status;
        vmi_list_remove(node);
        if (status == VMI_PENDING) {
            copy->chunk = NULL;
            vmi_list_append(&ofi->abandoned_copies, node);
        } else {
            vmi_ofi_release_copy(ofi, copy);
            free(copy);
        }
        if (chunk)
            chunk->done(chunk, status == VMI_OK ? VMI_OK : VMI_FAILED);
        count++;
    }
    return count;
}
