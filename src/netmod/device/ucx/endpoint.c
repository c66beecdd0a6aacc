/* A rail's endpoint, from the offer to its end. */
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
                         struct vmi_rail **rail, VMI_UNUSED struct vmi_error *error)
{
    struct vmi_ucx *ucx = vmi_ucx_of(device);
    struct vmi_ucx_rail *made = vmi_allocate_zeroed(1, sizeof *made);
    made->rail = (struct vmi_rail){.ops = device->ops, .body_limit = VMI_MODULE_BODY_LIMIT};
    made->device = ucx;
    made->peer = peer;
    vmi_list_init(&made->held);
    vmi_list_init(&made->holding);
    made->next = ucx->all_rails;
    ucx->all_rails = made;
    ucx->rails[peer] = made;
    vmi_write_u8(offer, OFFER_VERSION);
    vmi_write_u16(offer, ucx->credits);
    vmi_write_blob(offer, ucx->identity.address, ucx->identity.address_length);
    *rail = &made->rail;
    return VMI_OK;
}

/* Only UCP's report for people names the transports in every version that we build with. Its lines
 * read "lane[0]:  2:rc_verbs/mlx5_0:1.0 md[4] ...". */
static void list_transports(ucp_ep_h endpoint, struct vmi_error *list)
{
    char *report = NULL;
    size_t size = 0;
    FILE *stream = open_memstream(&report, &size);
    if (!stream)
        return;
    ucp_ep_print_info(endpoint, stream);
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

static void learn_transports(struct vmi_ucx_rail *rail)
{
    struct vmi_ucx *ucx = rail->device;
    struct vmi_error transports = {""};
    list_transports(rail->endpoint, &transports);
    (void) snprintf(rail->transports, sizeof rail->transports, "%.95s", transports.text);
    rail->medium = medium_of(transports.text);
    rail->rail.exposes_from = least_chunk[rail->medium];
    if (rail->medium == VMI_UCX_MEMORY)
        rail->rail.blocking_exposes_from = 2 * least_chunk[rail->medium];
    if (rail->medium == VMI_UCX_MEMORY || rail->medium == VMI_UCX_MEMORY_IMITATED)
        rail->rail.local_piece = 16 * VMI_KIB;
    vmi_log(ucx->described ? VMI_LOG_DEBUG : vmi_module_news_level(ucx->roster),
            "UCX %s reaches rank %u by %s", ucp_get_version_string(), rail->peer, transports.text);
    ucx->described = true;
}

static void endpoint_failed(void *rail, VMI_UNUSED ucp_ep_h endpoint, ucs_status_t status)
{
    vmi_ucx_fail(rail, ucs_status_string(status));
}

/* Asking to hear of a peer's failure would rule out UCX's shared memory. */
static bool hears_of_failure(const struct vmi_ucx_rail *rail)
{
    return vmi_roster_link_class(rail->device->roster, rail->peer) != VMI_LINK_HOST;
}

vmi_status vmi_ucx_join(struct vmi_rail *generic, struct vmi_reader *offer, struct vmi_error *error)
{
    struct vmi_ucx_rail *rail = vmi_ucx_rail_of(generic);
    uint8_t version = vmi_read_u8(offer);
    uint16_t credits = vmi_read_u16(offer);
    struct vmi_reader address = vmi_read_blob(offer);
    if (version != OFFER_VERSION || address.size == 0)
        return vmi_fail(error, VMI_INVALID, "rank %u's UCX offer is malformed", rail->peer);
    rail->credits = VMI_MIN(credits, rail->device->credits);
    ucp_ep_params_t request = {
        .field_mask = UCP_EP_PARAM_FIELD_REMOTE_ADDRESS,
        .address = (const ucp_address_t *) address.bytes,
        .err_mode = UCP_ERR_HANDLING_MODE_PEER,
        .err_handler = {endpoint_failed, rail},
    };
    if (hears_of_failure(rail))
        request.field_mask |= UCP_EP_PARAM_FIELD_ERR_HANDLING_MODE | UCP_EP_PARAM_FIELD_ERR_HANDLER;
    ucs_status_t status = ucp_ep_create(rail->device->worker, &request, &rail->endpoint);
    if (status != UCS_OK) {
        rail->endpoint = NULL;
        return vmi_fail(error, VMI_FAILED, "UCX cannot reach rank %u: %s", rail->peer,
                        ucs_status_string(status));
    }
    learn_transports(rail);
    if (rail->medium == VMI_UCX_SOCKETS && rail->device->shuns_sockets)
        return vmi_fail(error, VMI_UNSUPPORTED, "UCX finds no fabric, only %s", rail->transports);
    return VMI_OK;
}

static void end(struct vmi_ucx_rail *rail)
{
    rail->ended = true;
    if (rail->device->rails[rail->peer] == rail)
        rail->device->rails[rail->peer] = NULL;
}

/* An endpoint that cannot be closed by force would wait for its peer; it goes with the worker. */
void vmi_ucx_drop(struct vmi_rail *generic)
{
    static const ucp_request_param_t by_force = {.op_attr_mask = UCP_OP_ATTR_FIELD_FLAGS,
                                                 .flags = UCP_EP_CLOSE_FLAG_FORCE};
    struct vmi_ucx_rail *rail = vmi_ucx_rail_of(generic);
    end(rail);
    if (!rail->endpoint || !hears_of_failure(rail))
        return;
    ucs_status_ptr_t request = ucp_ep_close_nbx(rail->endpoint, &by_force);
    rail->endpoint = NULL;
    if (UCS_PTR_IS_PTR(request))
        ucp_request_free(request);
}

void vmi_ucx_fail(struct vmi_ucx_rail *rail, const char *cause)
{
    if (rail->ended)
        return;
    end(rail);
    const struct vmi_ucx *ucx = rail->device;
    struct vmi_error why;
    vmi_error_set(&why, "UCX failed on %s: %s", rail->transports, cause);
    ucx->owner.failed(ucx->owner.context, rail->peer, &why);
}
