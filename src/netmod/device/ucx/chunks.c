/* Rendezvous chunks, by RMA or by the handover of handover.c. */
#include "netmod/device/ucx/ucx.h"

#include "netmod/device/ucx/quiet.h"
#include "util/memory.h"

#include <endian.h>
#include <errno.h>
#include <stdlib.h>
#include <string.h>

struct mapping {
    ucp_mem_h handle;
    void *packed_key;
    size_t key_size;
};

struct put {
    struct vmi_list node;
    struct vmi_ucx_endpoint *endpoint;
    struct vmi_chunk *chunk;
    struct vmi_registration *registration; /* these two are NULL in a handover */
    ucp_rkey_h key;
    struct vmi_ucx_header header;
    unsigned requests; /* still under way */
    vmi_status status;
};

static void unpin(void *context, void *handle)
{
    const struct vmi_ucx *ucx = context;
    struct mapping *mapping = handle;
    if (mapping->packed_key)
        ucp_rkey_buffer_release(mapping->packed_key);
    ucp_mem_unmap(ucx->context, mapping->handle);
    free(mapping);
}

static void *pin(void *context, void *memory, size_t size, enum vmi_access access)
{
    const struct vmi_ucx *ucx = context;
    const ucp_mem_map_params_t request = {
        .field_mask = UCP_MEM_MAP_PARAM_FIELD_ADDRESS | UCP_MEM_MAP_PARAM_FIELD_LENGTH |
                      UCP_MEM_MAP_PARAM_FIELD_PROT | UCP_MEM_MAP_PARAM_FIELD_MEMORY_TYPE,
        .memory_type = UCS_MEMORY_TYPE_HOST,
        .address = memory,
        .length = size,
        .prot = UCP_MEM_MAP_PROT_LOCAL_READ |
                (access >= VMI_ACCESS_LOCAL ? UCP_MEM_MAP_PROT_LOCAL_WRITE : 0) |
                (access == VMI_ACCESS_REMOTE_WRITE ? UCP_MEM_MAP_PROT_REMOTE_WRITE : 0),
    };
    struct mapping *mapping = vmi_allocate_zeroed(1, sizeof *mapping);
    vmi_ucx_expect_failure(true);
    ucs_status_t status = ucp_mem_map(ucx->context, &request, &mapping->handle);
    vmi_ucx_expect_failure(false);
    if (status == UCS_OK)
        return mapping;
    free(mapping);
    /* UCP gives no cause, and a limit is the one that the cache can do something about. */
    errno = vmi_pinning_limit() == SIZE_MAX ? EIO : ENOMEM;
    return NULL;
}

struct vmi_registrar vmi_ucx_registrar(struct vmi_ucx *ucx)
{
    return (struct vmi_registrar){ucx, pin, unpin};
}

vmi_status vmi_ucx_expose(struct vmi_endpoint *generic, void *memory, size_t size, bool writable,
                          struct vmi_region *region)
{
    const struct vmi_ucx_endpoint *endpoint = vmi_ucx_endpoint_of(generic);
    struct vmi_ucx *ucx = endpoint->device;
    /* A sender's buffer is read only where the receiver's own processor makes the copy. */
    if (size < generic->limits.exposes_from || (!writable && endpoint->medium != VMI_UCX_MEMORY))
        return VMI_UNSUPPORTED;
    if (endpoint->medium == VMI_UCX_MEMORY_IMITATED) {
        vmi_ucx_handover_expose(ucx, memory, size, region);
        return VMI_OK;
    }
    struct vmi_cache *cache = ucx->cache;
    struct vmi_registration *registration = vmi_cache_acquire(cache, memory, size, writable);
    if (!registration)
        return VMI_FAILED;
    struct mapping *mapping = registration->handle;
    if (!mapping->packed_key && ucp_rkey_pack(ucx->context, mapping->handle, &mapping->packed_key,
                                              &mapping->key_size) != UCS_OK)
        *mapping = (struct mapping){.handle = mapping->handle};
    struct vmi_ucx_key start = {htole64((uintptr_t) memory), htole64(size)};
    if (mapping->key_size == 0 || mapping->key_size > sizeof region->key - sizeof start) {
        vmi_cache_release(cache, registration);
        return VMI_UNSUPPORTED;
    }
    region->handle = registration;
    region->key_size = (uint32_t) (sizeof start + mapping->key_size);
    memcpy(region->key, &start, sizeof start);
    memcpy(region->key + sizeof start, mapping->packed_key, mapping->key_size);
    return VMI_OK;
}

void vmi_ucx_withdraw(struct vmi_endpoint *endpoint, struct vmi_region *region)
{
    struct vmi_ucx *ucx = vmi_ucx_endpoint_of(endpoint)->device;
    if (region->key_size == sizeof(struct vmi_ucx_key))
        vmi_ucx_handover_withdraw(ucx, region);
    else
        vmi_cache_release(ucx->cache, region->handle);
}

static void count_down(struct put *put, ucs_status_t status)
{
    if (status != UCS_OK) {
        put->status = VMI_FAILED;
        vmi_ucx_fail(put->endpoint, ucs_status_string(status));
    }
    if (--put->requests == 0)
        vmi_list_append(&put->endpoint->device->finished_puts, &put->node);
}

static void request_finished(void *request, ucs_status_t status, void *put)
{
    ucp_request_free(request);
    count_down(put, status);
}

static void follow(struct put *put, ucs_status_ptr_t request)
{
    if (!UCS_PTR_IS_PTR(request))
        count_down(put, UCS_PTR_STATUS(request));
}

/* A put finishes when its source may be reused; only the flush says that the bytes have landed. */
static void start_put(struct put *put, uint64_t address)
{
    const struct mapping *mapping = put->registration->handle;
    ucp_request_param_t how = {
        VMI_UCX_HOST_MEMORY(UCP_OP_ATTR_FIELD_CALLBACK | UCP_OP_ATTR_FIELD_USER_DATA |
                            UCP_OP_ATTR_FIELD_MEMH),
        .cb.send = request_finished,
        .user_data = put,
        .memh = mapping->handle,
    };
    ucp_ep_h ep = put->endpoint->ep;
    put->requests = 2;
    put->endpoint->unflushed = put->endpoint->device->unflushed = true;
    follow(put, ucp_put_nbx(ep, put->chunk->local, put->chunk->size, address, put->key, &how));
    how.op_attr_mask = UCP_OP_ATTR_FIELD_CALLBACK | UCP_OP_ATTR_FIELD_USER_DATA;
    follow(put, ucp_ep_flush_nbx(ep, &how));
}

static void hand_over(struct vmi_ucx_endpoint *endpoint, struct vmi_chunk *chunk, uint64_t id)
{
    struct put *put = vmi_allocate(sizeof *put);
    *put = (struct put){.endpoint = endpoint, .chunk = chunk, .requests = 1};
    put->header =
        vmi_ucx_next_header(endpoint, VMI_UCX_HANDOVER, (struct vmi_head){id, chunk->offset});
    const ucp_request_param_t how = {
        VMI_UCX_HOST_MEMORY(UCP_OP_ATTR_FIELD_CALLBACK | UCP_OP_ATTR_FIELD_USER_DATA |
                            UCP_OP_ATTR_FIELD_FLAGS),
        .flags = UCP_AM_SEND_FLAG_RNDV,
        .cb.send = request_finished,
        .user_data = put,
    };
    follow(put, ucp_am_send_nbx(endpoint->ep, VMI_UCX_FRAME_MESSAGE, &put->header,
                                sizeof put->header, chunk->local, chunk->size, &how));
}

/* Whether the chunk lies inside its region. */
static bool find_place(const struct vmi_chunk *chunk, uint64_t *place)
{
    struct vmi_ucx_key start;
    if (chunk->key_size < sizeof start)
        return false;
    memcpy(&start, chunk->key, sizeof start);
    *place = le64toh(start.place);
    return chunk->offset <= le64toh(start.size) &&
           chunk->size <= le64toh(start.size) - chunk->offset;
}

static ucp_rkey_h unpack_key(const struct vmi_ucx_endpoint *endpoint, const struct vmi_chunk *chunk)
{
    ucp_rkey_h key = NULL;
    const uint8_t *packed = chunk->key + sizeof(struct vmi_ucx_key);
    return ucp_ep_rkey_unpack(endpoint->ep, packed, &key) == UCS_OK ? key : NULL;
}

vmi_status vmi_ucx_put(struct vmi_endpoint *generic, struct vmi_chunk *chunk)
{
    struct vmi_ucx_endpoint *endpoint = vmi_ucx_endpoint_of(generic);
    uint64_t place = 0;
    if (!find_place(chunk, &place))
        return VMI_INVALID;
    if (chunk->size == 0)
        return VMI_OK;
    if (endpoint->ended)
        return VMI_FAILED;
    if (chunk->key_size == sizeof(struct vmi_ucx_key)) {
        hand_over(endpoint, chunk, place);
        return VMI_PENDING;
    }
    ucp_rkey_h key = unpack_key(endpoint, chunk);
    if (!key)
        return VMI_FAILED;
    struct vmi_registration *registration =
        vmi_cache_acquire(endpoint->device->cache, chunk->local, chunk->size, false);
    if (!registration) {
        ucp_rkey_destroy(key);
        return VMI_FAILED;
    }
    struct put *put = vmi_allocate(sizeof *put);
    *put = (struct put){
        .endpoint = endpoint, .chunk = chunk, .registration = registration, .key = key};
    start_put(put, place + chunk->offset);
    return VMI_PENDING;
}

/* The copy is made by our own worker, so the wait depends on no other process. */
vmi_status vmi_ucx_get(struct vmi_endpoint *generic, struct vmi_chunk *chunk)
{
    const struct vmi_ucx_endpoint *endpoint = vmi_ucx_endpoint_of(generic);
    uint64_t place = 0;
    if (!find_place(chunk, &place) || chunk->key_size == sizeof(struct vmi_ucx_key))
        return VMI_INVALID;
    ucp_rkey_h key =
        endpoint->medium == VMI_UCX_MEMORY && !endpoint->ended ? unpack_key(endpoint, chunk) : NULL;
    if (!key)
        return VMI_FAILED;
    vmi_ucx_end_burst(endpoint->device);
    ucs_status_ptr_t request =
        ucp_get_nbx(endpoint->ep, chunk->local, chunk->size, place + chunk->offset, key,
                    &(ucp_request_param_t){VMI_UCX_HOST_MEMORY(0)});
    ucs_status_t status = UCS_PTR_STATUS(request);
    if (UCS_PTR_IS_PTR(request)) {
        while ((status = ucp_request_check_status(request)) == UCS_INPROGRESS)
            ucp_worker_progress(endpoint->device->worker);
        ucp_request_free(request);
    }
    ucp_rkey_destroy(key);
    return status == UCS_OK ? VMI_OK : VMI_FAILED;
}

unsigned vmi_ucx_finish_puts(struct vmi_ucx *ucx)
{
    unsigned count = 0;
    vmi_list_for_each (node, &ucx->finished_puts) {
        struct put *put = VMI_CONTAINER_OF(node, struct put, node);
        vmi_list_remove(node);
        if (put->registration) {
            ucp_rkey_destroy(put->key);
            vmi_cache_release(ucx->cache, put->registration);
        }
        if (ucx->polling)
            put->chunk->done(put->chunk, put->status);
        free(put);
        count++;
    }
    return count;
}
