/* Large chunks inside a host. There an older UCP imitates a put with two copies, but moves the body
 * of a large active message with one. Such a message takes a number among the frames, so those that
 * follow it are held until it has landed. */
#include "netmod/device/ucx/ucx.h"

#include "util/memory.h"

#include <endian.h>
#include <stdlib.h>
#include <string.h>

struct target {
    uint8_t *memory;
    size_t size;
};

struct landing {
    struct vmi_ucx_endpoint *endpoint;
    struct vmi_ucx_header header;
};

void vmi_ucx_handover_expose(struct vmi_ucx *ucx, void *memory, size_t size,
                             struct vmi_region *region)
{
    region->handle = vmi_duplicate(&(struct target){memory, size}, sizeof(struct target));
    struct vmi_ucx_key key = {htole64(vmi_id_table_add(&ucx->targets, region->handle)),
                              htole64(size)};
    region->key_size = sizeof key;
    memcpy(region->key, &key, sizeof key);
}

void vmi_ucx_handover_withdraw(struct vmi_ucx *ucx, struct vmi_region *region)
{
    struct vmi_ucx_key key;
    memcpy(&key, region->key, sizeof key);
    vmi_id_table_remove(&ucx->targets, (uint32_t) le64toh(key.place));
    free(region->handle);
}

static void finish_landing(struct landing *landing, ucs_status_t status)
{
    landing->endpoint->device->waiting_requests--;
    if (status == UCS_OK)
        vmi_ucx_take(landing->endpoint, &landing->header, NULL, 0);
    else
        vmi_ucx_fail(landing->endpoint, ucs_status_string(status));
    free(landing);
}

static void landed(void *request, ucs_status_t status, VMI_UNUSED size_t size, void *landing)
{
    ucp_request_free(request);
    finish_landing(landing, status);
}

ucs_status_t vmi_ucx_handover_arrived(struct vmi_ucx_endpoint *endpoint,
                                      const struct vmi_ucx_header *header, void *descriptor,
                                      size_t size)
{
    struct vmi_ucx *ucx = endpoint->device;
    const struct target *target =
        vmi_id_table_find(&ucx->targets, (uint32_t) le64toh(header->head.first));
    uint64_t offset = le64toh(header->head.second);
    if (!target || offset > target->size || size > target->size - offset) {
        vmi_ucx_fail(endpoint, "the peer sent a chunk that has no place");
        return UCS_OK;
    }
    struct landing *landing = vmi_duplicate(&(struct landing){endpoint, *header}, sizeof *landing);
    const ucp_request_param_t how = {
        VMI_UCX_HOST_MEMORY(UCP_OP_ATTR_FIELD_CALLBACK | UCP_OP_ATTR_FIELD_USER_DATA),
        .cb.recv_am = landed,
        .user_data = landing,
    };
    ucx->waiting_requests++;
    ucs_status_ptr_t request =
        ucp_am_recv_data_nbx(ucx->worker, descriptor, target->memory + offset, size, &how);
    if (!UCS_PTR_IS_PTR(request))
        finish_landing(landing, UCS_PTR_STATUS(request));
    return UCS_INPROGRESS;
}
