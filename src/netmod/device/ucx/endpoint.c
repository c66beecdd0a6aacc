/* An endpoint's endpoint, from the offer to its end. */
#include "netmod/device/ucx/ucx.h"

#include "util/memory.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { OFFER_VERSION = 1 };

static const size_t least_chunk[] = {
    [VMI_UCX_FABRIC] = 1,
    [VMI_UCX_SOCKETS] = 128 * VMI_KIB,
    [VMI_UCX_MEMORY] = 32 * VMI_KIB,
    [VMI_UCX_MEMORY_IMITATED] = 128 * VMI_KIB,
};

vmi_status vmi_ucx_offer(struct vmi_device *device, uint32_t peer, struct vmi_writer *offer,
                         struct vmi_endpoint **endpoint, VMI_UNUSED struct vmi_error *error)
{
    struct vmi_ucx *ucx = vmi_ucx_of(device);
    struct vmi_ucx_endpoint *made = vmi_allocate_zeroed(1, sizeof *made);
    made->endpoint =
        (struct vmi_endpoint){.ops = device->ops, .limits.body_limit = VMI_MODULE_BODY_LIMIT};
    made->device = ucx;
    made->peer = peer;
    vmi_list_init(&made->held);
    vmi_list_init(&made->holding);

    vmi_write_u8(offer, OFFER_VERSION);
    vmi_write_u32(offer, vmi_id_table_add(&ucx->endpoints, made));
    vmi_write_u16(offer, ucx->credits);
    vmi_write_blob(offer, ucx->identity.address, ucx->identity.address_length);
    *endpoint = &made->endpoint;
    return VMI_OK;
}

/* Only UCP's report for people names the transports in every version that we build with. Its lines
 * read "lane[0]:  2:rc_verbs/mlx5_0:1.0 md[4] ...". */
static void list_transports(ucp_ep_h ep, struct vmi_error *list)
{
    char *report = NULL;
    size_t size = 0;
    FILE *stream = open_memstream(&report, &size);
    if (!stream)
        return;
    ucp_ep_print_info(ep, stream);
    (void) fclose(stream);
    for (const char *line = report; (line = strstr(line, "lane[")); line++) {
        char name[64];
        if (sscanf(line, "lane[%*[0-9]]: %*[0-9]:%63[^. ]", name) == 1 && !strstr(list->text, name))
            vmi_error_set(list, "%s%s%s", list->text, *list->text ? ", " : "", name);
    }
    free(report);
}

/* Only an adapter's name has a colon, before its port. */
static enum vmi_ucx_medium medium_of(const char *transports)
{
    if (strchr(transports, ':'))
        return VMI_UCX_FABRIC;
    if (strstr(transports, "cma/"))
        return strverscmp(ucp_get_version_string(), "1.16") >= 0 ? VMI_UCX_MEMORY
                                                                 : VMI_UCX_MEMORY_IMITATED;
    return strncmp(transports, "tcp/", strlen("tcp/")) == 0 ? VMI_UCX_SOCKETS : VMI_UCX_FABRIC;
}

static void learn_transports(struct vmi_ucx_endpoint *endpoint)
{
    struct vmi_ucx *ucx = endpoint->device;
    struct vmi_error transports = {""};
    list_transports(endpoint->ep, &transports);
    (void) snprintf(endpoint->transports, sizeof endpoint->transports, "%.95s", transports.text);
    endpoint->medium = medium_of(transports.text);
    /* EFA's. UCP chooses it although we ask for wake-ups, and ucp_worker_arm still succeeds. */
    ucx->lacks_events |= strstr(transports.text, "srd/") != NULL;
    endpoint->endpoint.limits.exposes_from = least_chunk[endpoint->medium];
    if (endpoint->medium == VMI_UCX_MEMORY)
        endpoint->endpoint.limits.blocking_exposes_from = 2 * least_chunk[endpoint->medium];
    if (endpoint->medium == VMI_UCX_MEMORY || endpoint->medium == VMI_UCX_MEMORY_IMITATED)
        endpoint->endpoint.limits.local_piece = 16 * VMI_KIB;
    vmi_log(ucx->described ? VMI_LOG_DEBUG : vmi_module_news_level(ucx->roster),
            "UCX %s reaches rank %u by %s", ucp_get_version_string(), endpoint->peer,
            transports.text);
    ucx->described = true;
}

static void ep_failed(void *endpoint, VMI_UNUSED ucp_ep_h ep, ucs_status_t status)
{
    vmi_ucx_fail(endpoint, ucs_status_string(status));
}

vmi_status vmi_ucx_join(struct vmi_endpoint *generic, struct vmi_reader *offer,
                        struct vmi_error *error)
{
    struct vmi_ucx_endpoint *endpoint = vmi_ucx_endpoint_of(generic);
    uint8_t version = vmi_read_u8(offer);
    endpoint->peers_token = vmi_read_u32(offer);
    uint16_t credits = vmi_read_u16(offer);
    struct vmi_reader address = vmi_read_blob(offer);
    if (version != OFFER_VERSION || address.size == 0)
        return vmi_fail(error, VMI_INVALID, "rank %u's UCX offer is malformed", endpoint->peer);
    endpoint->credits = VMI_MIN(credits, endpoint->device->credits);
    ucp_ep_params_t request = {
        .field_mask = UCP_EP_PARAM_FIELD_REMOTE_ADDRESS,
        .address = (const ucp_address_t *) address.bytes,
        .err_mode = UCP_ERR_HANDLING_MODE_PEER,
        .err_handler = {ep_failed, endpoint},
    };
    /* Asking to hear of a peer's failure would rule out UCX's shared memory. */
    if (vmi_ucx_is_remote(endpoint))
        request.field_mask |= UCP_EP_PARAM_FIELD_ERR_HANDLING_MODE | UCP_EP_PARAM_FIELD_ERR_HANDLER;
    ucs_status_t status = ucp_ep_create(endpoint->device->worker, &request, &endpoint->ep);
    if (status != UCS_OK) {
        endpoint->ep = NULL;
        return vmi_fail(error, VMI_FAILED, "UCX cannot reach rank %u: %s", endpoint->peer,
                        ucs_status_string(status));
    }
    learn_transports(endpoint);
    if (endpoint->medium == VMI_UCX_SOCKETS && endpoint->device->shuns_sockets)
        return vmi_fail(error, VMI_UNSUPPORTED, "UCX finds no fabric, only %s",
                        endpoint->transports);
    return VMI_OK;
}

/* An endpoint that cannot be closed by force would wait for its peer; it goes with the worker. */
void vmi_ucx_disconnect(struct vmi_endpoint *generic)
{
    static const ucp_request_param_t by_force = {.op_attr_mask = UCP_OP_ATTR_FIELD_FLAGS,
                                                 .flags = UCP_EP_CLOSE_FLAG_FORCE};
    struct vmi_ucx_endpoint *endpoint = vmi_ucx_endpoint_of(generic);
    endpoint->ended = true;
    if (!endpoint->ep || !vmi_ucx_is_remote(endpoint))
        return;
    ucs_status_ptr_t request = ucp_ep_close_nbx(endpoint->ep, &by_force);
    endpoint->ep = NULL;
    if (UCS_PTR_IS_PTR(request))
        ucp_request_free(request);
}

void vmi_ucx_fail(struct vmi_ucx_endpoint *endpoint, const char *cause)
{
    if (endpoint->ended)
        return;
    endpoint->ended = true;
    if (endpoint->probe_turns > 0)
        return;
    const struct vmi_ucx *ucx = endpoint->device;
    struct vmi_error why;
    vmi_error_set(&why, "UCX failed on %s: %s", endpoint->transports, cause);
    ucx->device.owner.ended(ucx->device.owner.context, endpoint->peer, VMI_FAILED, &why);
}
