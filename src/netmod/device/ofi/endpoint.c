/* Watching over an endpoint that has packets under way, and its failure. */
#include "netmod/device/ofi/state.h"

#include "util/memory.h"

#include <stdlib.h>

#define FIRST_QUERY_AFTER VMI_SECOND
#define PROMPT_ANSWER_WITHIN VMI_SECOND

void vmi_ofi_release_buffer(struct vmi_ofi_endpoint *endpoint, struct vmi_ofi_buffer *buffer)
{
    endpoint->buffers--;
    vmi_list_append(&endpoint->device->free_buffers, &buffer->operation.node);
}

static void end(struct vmi_ofi_endpoint *endpoint)
{
    endpoint->ended = true;
    endpoint->owes_report = !endpoint->is_probed;
    vmi_ofi_enlist(&endpoint->device->ready, &endpoint->in_ready);
    vmi_device_advance_soon(&endpoint->device->device);
}

void vmi_ofi_fail(struct vmi_ofi_endpoint *endpoint, const char *cause)
{
    if (endpoint->ended)
        return;
    free(endpoint->failure);
    endpoint->failure = vmi_text_copy(cause);
    if (endpoint->is_heard)
        end(endpoint);
}

void vmi_ofi_report_end(struct vmi_ofi_endpoint *endpoint)
{
    if (!endpoint->owes_report)
        return;
    endpoint->owes_report = false;
    const struct vmi_ofi *ofi = endpoint->device;
    const struct fi_info *info = ofi->provider.info;
    struct vmi_error why;
    vmi_error_set(&why, "libfabric's provider %s failed on %s: %s", info->fabric_attr->prov_name,
                  info->domain_attr->name, endpoint->failure);
    ofi->device.owner.ended(ofi->device.owner.context, endpoint->peer, VMI_FAILED, &why);
}

/* The peer's link thread answers a greeting, whatever its rank does. */
static void await_greeting(struct vmi_ofi_endpoint *endpoint, uint64_t now)
{
    const struct vmi_ofi *ofi = endpoint->device;
    uint64_t seconds = ofi->context.config->link_timeout;
    if (now - endpoint->joined_at <
        (endpoint->failure ? VMI_OFI_PROBE_PATIENCE : seconds * VMI_SECOND))
        return;
    if (!endpoint->failure)
        endpoint->failure =
            vmi_text_format("no answer in %u s%s", (unsigned) seconds,
                            ofi->provider.medium == VMI_OFI_SOCKETS
                                ? ". Name a network that all hosts share with -iface"
                                : "");
    end(endpoint);
}

/* Silence proves nothing, since the peer may be computing. But a provider that reconnects may have
 * dropped packets without a word, and a query shows the peer that. */
static void query_when_due(struct vmi_ofi_endpoint *endpoint, uint64_t now)
{
    if (endpoint->query_interval > 0 && now - endpoint->queried_at < endpoint->query_interval)
        return;
    endpoint->owes_query |= endpoint->query_interval > 0;
    endpoint->query_interval = VMI_MAX(2 * endpoint->query_interval, FIRST_QUERY_AFTER);
    endpoint->queried_at = now;
}

bool vmi_ofi_review_endpoints(struct vmi_ofi *ofi)
{
    uint64_t now = vmi_clock_now();
    bool is_greeting = false;
    vmi_list_for_each (node, &ofi->unsettled) {
        struct vmi_ofi_endpoint *endpoint =
            VMI_CONTAINER_OF(node, struct vmi_ofi_endpoint, in_unsettled);
        bool is_owed = endpoint->charge_sent != endpoint->charge_returned;
        endpoint->owes_acknowledgement |= endpoint->charge_taken != endpoint->charge_reported;
        if (endpoint->ended || !is_owed) {
            vmi_list_remove(node);
        } else if (endpoint->is_heard) {
            query_when_due(endpoint, now);
        } else {
            is_greeting |= now - endpoint->joined_at < PROMPT_ANSWER_WITHIN;
            await_greeting(endpoint, now);
        }
        if (endpoint->owes_acknowledgement || endpoint->owes_query)
            vmi_ofi_enlist(&ofi->ready, &endpoint->in_ready);
    }
    return is_greeting;
}
