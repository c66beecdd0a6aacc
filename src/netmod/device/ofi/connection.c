/* An endpoint, from the offer to its end. */
#include "netmod/device/ofi/state.h"

#include "util/memory.h"

#include <rdma/fi_cm.h>
#include <string.h>

enum { OFFER_VERSION = 1, ADDRESS_LIMIT = 512 };

vmi_status vmi_ofi_offer(struct vmi_device *device, uint32_t peer, struct vmi_writer *offer,
                         struct vmi_endpoint **endpoint, struct vmi_error *error)
{
    struct vmi_ofi *ofi = vmi_ofi_of(device);
    const struct fi_info *info = ofi->provider.info;
    const struct vmi_roster *roster = ofi->context.roster;
    if (ofi->silent_hosts[roster->host_of_rank[peer]])
        return vmi_fail(error, VMI_FAILED, "its host has not answered on %s before",
                        info->domain_attr->name);
    uint8_t address[ADDRESS_LIMIT - 1];
    size_t size = sizeof address;
    int result = fi_getname(&ofi->ep->fid, address, &size);
    if (result != 0)
        return vmi_fail(error, VMI_FAILED, "libfabric gives no address: %s", fi_strerror(-result));

    struct vmi_ofi_endpoint *made = vmi_allocate(sizeof *made);
    *made = (struct vmi_ofi_endpoint){.endpoint = {device->ops, ofi->limits},
                                      .device = ofi,
                                      .peer = peer,
                                      .secret = vmi_ofi_random(ofi)};
    struct vmi_list *lists[] = {&made->queue,    &made->puts,       &made->held,
                                &made->in_ready, &made->in_holding, &made->in_unsettled};
    for (size_t i = 0; i < VMI_COUNT_OF(lists); i++)
        vmi_list_init(lists[i]);

    vmi_write_u8(offer, OFFER_VERSION);
    vmi_write_u32(offer, vmi_id_table_add(&ofi->endpoints, made));
    vmi_write_u64(offer, made->secret);
    vmi_write_u16(offer, ofi->credits);
    vmi_write_text(offer, info->fabric_attr->prov_name);
    vmi_write_u32(offer, info->addr_format);
    vmi_write_u32(offer, (uint32_t) ofi->room);
    vmi_write_u8(offer, (ofi->provider.mr_mode & FI_MR_RAW) != 0);
    vmi_write_blob(offer, address, size);
    *endpoint = &made->endpoint;
    return VMI_OK;
}

vmi_status vmi_ofi_join(struct vmi_endpoint *generic, struct vmi_reader *offer,
                        struct vmi_error *error)
{
    struct vmi_ofi_endpoint *endpoint = vmi_ofi_endpoint_of(generic);
    struct vmi_ofi *ofi = endpoint->device;
    const struct fi_info *info = ofi->provider.info;
    uint8_t version = vmi_read_u8(offer);
    endpoint->peers_token = vmi_read_u32(offer);
    endpoint->peers_secret = vmi_read_u64(offer);
    uint16_t credits = vmi_read_u16(offer);
    const char *provider = vmi_read_text(offer);
    uint32_t format = vmi_read_u32(offer), room = vmi_read_u32(offer);
    bool has_raw_keys = vmi_read_u8(offer);
    struct vmi_reader blob = vmi_read_blob(offer);
    if (version != OFFER_VERSION || blob.size == 0 || blob.size >= ADDRESS_LIMIT)
        return vmi_fail(error, VMI_INVALID, "rank %u's libfabric offer is malformed",
                        endpoint->peer);
    if (strcmp(provider, info->fabric_attr->prov_name) != 0)
        return vmi_fail(error, VMI_UNSUPPORTED,
                        "rank %u uses libfabric's provider %.64s, and this one %s", endpoint->peer,
                        provider, info->fabric_attr->prov_name);
    if (format != info->addr_format || room != ofi->room ||
        has_raw_keys != ((ofi->provider.mr_mode & FI_MR_RAW) != 0))
        return vmi_fail(error, VMI_UNSUPPORTED,
                        "rank %u's provider %.64s has other addresses, packets or keys than ours",
                        endpoint->peer, provider);

    /* The provider is not told the length. */
    uint64_t address[ADDRESS_LIMIT / sizeof(uint64_t)] = {0};
    memcpy(address, blob.bytes, blob.size);
    int result = fi_av_insert(ofi->addresses, address, 1, &endpoint->address, 0, NULL);
    if (result != 1)
        return vmi_fail(error, VMI_FAILED, "libfabric's provider %.64s cannot reach rank %u: %s",
                        provider, endpoint->peer,
                        result < 0 ? fi_strerror(-result) : "it refuses the address");
    endpoint->credits = VMI_MIN(credits, ofi->credits);
    endpoint->joined_at = vmi_clock_now();
    endpoint->owes_greeting = true;
    endpoint->charge_sent = VMI_OFI_PACKET_CHARGE;
    vmi_ofi_enlist(&ofi->ready, &endpoint->in_ready);
    vmi_ofi_unsettle(endpoint);
    vmi_device_advance_soon(&ofi->device);
    return VMI_OK;
}

/* The greetings are the probe. The link thread's own advance drives them. */
vmi_status vmi_ofi_probe(struct vmi_endpoint *generic, struct vmi_error *error)
{
    struct vmi_ofi_endpoint *endpoint = vmi_ofi_endpoint_of(generic);
    struct vmi_ofi *ofi = endpoint->device;
    endpoint->is_probed = !endpoint->is_heard || endpoint->ended;
    if (!endpoint->is_probed)
        return VMI_OK;
    if (!endpoint->failure && vmi_clock_now() - endpoint->joined_at < VMI_OFI_PROBE_PATIENCE) {
        nanosleep(&(struct timespec){.tv_nsec = (long) (VMI_MILLISECOND / 4)}, NULL);
        return VMI_PENDING;
    }
    ofi->silent_hosts[ofi->context.roster->host_of_rank[endpoint->peer]] = true;
    return vmi_fail(error, VMI_FAILED, "no answer through libfabric's provider %s on %s%s%s",
                    ofi->provider.info->fabric_attr->prov_name,
                    ofi->provider.info->domain_attr->name, endpoint->failure ? ": " : "",
                    endpoint->failure ? endpoint->failure : "");
}

/* The address stays, since the provider may still have packets for it. */
void vmi_ofi_disconnect(struct vmi_endpoint *generic)
{
    struct vmi_ofi_endpoint *endpoint = vmi_ofi_endpoint_of(generic);
    struct vmi_ofi *ofi = endpoint->device;
    endpoint->ended = true;
    endpoint->owes_report = false;
    vmi_list_for_each (node, &endpoint->queue) {
        vmi_list_remove(node);
        vmi_ofi_release_buffer(endpoint, vmi_ofi_buffer_at(node));
    }
    vmi_list_for_each (node, &endpoint->puts) {
        vmi_ofi_copy_at(node)->next_in_call = NULL;
        vmi_ofi_move_copies(vmi_ofi_copy_at(node), VMI_FAILED, &ofi->finished_copies);
    }
    vmi_list_for_each (node, &ofi->copies)
        if (vmi_ofi_copy_at(node)->operation.endpoint == endpoint) {
            vmi_list_remove(node);
            vmi_list_append(&ofi->finished_copies, node);
        }
}
