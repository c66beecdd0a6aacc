#include "netmod/device/ofi/adapter.h"

#include "net/address.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

static bool has_address(const struct fi_info *info, const struct vmi_ip_address *wanted)
{
    struct vmi_ip_addresses own = {.count = 1};
    if (!info->src_addr || info->src_addrlen > sizeof own.items[0])
        return false;
    memcpy(own.items, info->src_addr, info->src_addrlen);
    return vmi_ip_addresses_contain(&own, wanted);
}

vmi_status vmi_ofi_choose_interface(const struct vmi_ofi_choices *choices,
                                    const struct vmi_context *context,
                                    const struct fi_info **chosen, struct vmi_error *error)
{
    const char *iface =
        vmi_roster_has_peers_in(context->roster, VMI_LINK_SITE) ? context->config->iface : "lo";
    struct vmi_ip_addresses wanted;
    vmi_status status = vmi_host_addresses(iface, &wanted, error);
    if (status != VMI_OK)
        return status;
    for (unsigned i = 0; i < wanted.count; i++)
        for (unsigned k = 0; k < choices->count; k++)
            if (has_address(choices->items[k], &wanted.items[i])) {
                *chosen = choices->items[k];
                return VMI_OK;
            }
    return vmi_fail(error, VMI_UNSUPPORTED, "libfabric's provider %s has no address on %s",
                    choices->items[0]->fabric_attr->prov_name, *iface ? iface : "this host");
}

/* -1 if it is not known. */
static long numa_node_of(const struct fi_info *info)
{
    if (!info->nic || !info->nic->bus_attr || info->nic->bus_attr->bus_type != FI_BUS_PCI)
        return -1;
    const struct fi_pci_attr *pci = &info->nic->bus_attr->attr.pci;
    char path[64], line[16] = "-1";
    (void) snprintf(path, sizeof path, "/sys/bus/pci/devices/%04x:%02x:%02x.%x/numa_node",
                    pci->domain_id, pci->bus_id, pci->device_id, pci->function_id);
    FILE *file = fopen(path, "re");
    if (!file)
        return -1;
    bool has_read = fgets(line, sizeof line, file) != NULL;
    (void) fclose(file);
    return has_read ? strtol(line, NULL, 10) : -1;
}

/* An adapter is offered once for each way to use it, the best first. */
static bool is_repeated(const struct vmi_ofi_choices *choices, unsigned index)
{
    for (unsigned i = 0; i < index; i++)
        if (strcmp(choices->items[i]->domain_attr->name,
                   choices->items[index]->domain_attr->name) == 0)
            return true;
    return false;
}

const struct fi_info *vmi_ofi_choose_adapter(const struct vmi_ofi_choices *choices,
                                             const struct vmi_roster *roster, unsigned rail)
{
    unsigned node = 0, turn = rail;
    syscall(SYS_getcpu, NULL, &node, NULL);
    struct vmi_ofi_choices all = {.items = {choices->items[0]}}, near = {0};
    for (unsigned i = 0; i < choices->count; i++) {
        if (is_repeated(choices, i))
            continue;
        all.items[all.count++] = choices->items[i];
        if (numa_node_of(choices->items[i]) == (long) node)
            near.items[near.count++] = choices->items[i];
    }
    for (uint32_t rank = 0; rank < roster->rank; rank++)
        turn += vmi_roster_link_class(roster, rank) == VMI_LINK_HOST;
    return near.count > 0 ? near.items[turn % near.count] : all.items[turn % VMI_MAX(all.count, 1)];
}
