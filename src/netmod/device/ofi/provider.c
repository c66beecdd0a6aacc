#include "netmod/device/ofi/provider.h"

#include "netmod/device/ofi/adapter.h"
#include "netmod/device/registration/cache.h"
#include "util/memory.h"

#include <inttypes.h>
#include <rdma/fi_errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* For a caller of an earlier one, efa leaves the RDMA of its older adapters unused. */
#define WISHED_API_VERSION FI_VERSION(1, 18)

#define MODES (FI_CONTEXT | FI_CONTEXT2 | FI_MSG_PREFIX | FI_ASYNC_IOV | FI_RX_CQ_DATA)
/* The last three bind only calls that we do not make. */
#define MR_MODES                                                                                   \
    (FI_MR_LOCAL | FI_MR_RAW | FI_MR_VIRT_ADDR | FI_MR_ALLOCATED | FI_MR_PROV_KEY |                \
     FI_MR_ENDPOINT | FI_MR_RMA_EVENT | FI_MR_COLLECTIVE | FI_MR_HMEM)
/* opx answers with one of these, though they are deprecated and we do not ask for them. */
enum { MR_BASIC = 1, MR_SCALABLE = 2 };

/* Any other is taken only by name. */
#define USUAL_PROVIDERS VMI_OFI_FABRICS ",verbs,shm,tcp"

/* Layers follow the core provider's name, as in "tcp;ofi_rxm". */
static bool has_core(const struct fi_info *info, const char *name)
{
    const char *whole = info->fabric_attr->prov_name;
    return strcspn(whole, ";") == strlen(name) && strncasecmp(whole, name, strlen(name)) == 0;
}

static enum vmi_ofi_medium medium_of(const struct fi_info *info)
{
    if (has_core(info, "tcp") || has_core(info, "net"))
        return VMI_OFI_SOCKETS;
    return has_core(info, "shm") ? VMI_OFI_MEMORY : VMI_OFI_FABRIC;
}

static void set_default(const struct vmi_process_hooks *process, const char *name, size_t value)
{
    char text[24];
    (void) snprintf(text, sizeof text, "%zu", value);
    if (!getenv(name))
        process->set_variable(name, text);
}

/* Omni-Path's providers tell the jobs of a host apart by this. Each has its own way to write it. */
static void name_job(const struct vmi_process_hooks *process, uint64_t job)
{
    char uuid[40];
    (void) snprintf(uuid, sizeof uuid, "%016" PRIx64 "%016d", job, 0);
    if (!getenv("FI_OPX_UUID"))
        process->set_variable("FI_OPX_UUID", uuid);
    char dashed[40];
    (void) snprintf(dashed, sizeof dashed, "%.8s-%.4s-%.4s-%.4s-%.12s", uuid, uuid + 8, uuid + 12,
                    uuid + 16, uuid + 20);
    if (!getenv("FI_PSM2_UUID"))
        process->set_variable("FI_PSM2_UUID", dashed);
}

/* libfabric reads most of these at its first call. */
static void apply_settings(const struct vmi_device_setup *setup)
{
    enum { HEADERS_BYTES = 192, LARGEST_UNIVERSE = 8192 };
    const struct vmi_process_hooks *process = setup->context.process;
    const struct vmi_config *config = setup->context.config;
    /* No second cache beneath ours, and so no patched mmap. */
    if (!getenv("FI_MR_CACHE_MONITOR") && !getenv("FI_MR_CACHE_MAX_COUNT")) {
        process->set_variable("FI_MR_CACHE_MONITOR", "disabled");
        process->set_variable("FI_MR_CACHE_MAX_COUNT", "0");
    }
    set_default(process, "FI_OFI_RXM_BUFFER_SIZE", VMI_MODULE_BODY_LIMIT + HEADERS_BYTES);
    /* ofi_rxm sizes an adapter's completion queue by this, and those have a limit. */
    set_default(process, "FI_UNIVERSE_SIZE",
                VMI_MIN(setup->context.roster->size, LARGEST_UNIVERSE));
    /* With its own shared memory, EFA has no descriptor to sleep on. */
    set_default(process, "FI_EFA_ENABLE_SHM_TRANSFER", 0);
    /* Or else efa aborts a process that forks. */
    if (!vmi_fork_copies_pinned_pages())
        set_default(process, "FI_EFA_FORK_SAFE", 1);
    name_job(process, setup->context.roster->job);
    if (config->disable_single_copy)
        set_default(process, "FI_SHM_DISABLE_CMA", 1);
    if (config->port_high > 0) {
        set_default(process, "FI_TCP_PORT_LOW_RANGE", config->port_low);
        set_default(process, "FI_TCP_PORT_HIGH_RANGE", config->port_high);
    }
}

static int mr_mode_of(const struct fi_info *info)
{
    int mode = info->domain_attr->mr_mode;
    if (mode & MR_BASIC)
        mode |= FI_MR_VIRT_ADDR | FI_MR_ALLOCATED | FI_MR_PROV_KEY;
    return mode & ~(MR_BASIC | MR_SCALABLE);
}

static int list_offers(uint64_t modes, struct fi_info **offers)
{
    struct fi_info *hints = fi_allocinfo();
    if (!hints)
        return -FI_ENOMEM;
    hints->caps = FI_MSG | FI_RMA;
    hints->mode = modes;
    hints->ep_attr->type = FI_EP_RDM;
    hints->tx_attr->op_flags = FI_DELIVERY_COMPLETE;
    hints->domain_attr->mr_mode = MR_MODES;
    hints->domain_attr->threading = FI_THREAD_DOMAIN;
    hints->domain_attr->resource_mgmt = FI_RM_ENABLED;
    hints->domain_attr->data_progress = FI_PROGRESS_MANUAL;
    uint32_t version = VMI_MIN(fi_version(), (uint32_t) WISHED_API_VERSION);
    int result = fi_getinfo(version, NULL, NULL, 0, hints, offers);
    fi_freeinfo(hints);
    return result;
}

struct wish {
    const char *provider, *adapter;
    bool is_layered, spans_hosts;
};

static bool suits(const struct fi_info *info, const struct wish *wish)
{
    return (wish->is_layered ? has_core(info, wish->provider)
                             : strcasecmp(info->fabric_attr->prov_name, wish->provider) == 0) &&
           (!*wish->adapter || strcmp(info->domain_attr->name, wish->adapter) == 0) &&
           !(wish->spans_hosts && medium_of(info) == VMI_OFI_MEMORY) &&
           !((info->mode | info->tx_attr->mode | info->rx_attr->mode) & ~MODES) &&
           !(mr_mode_of(info) & ~MR_MODES) &&
           /* This one has no room for a message that comes before its receive. */
           strcmp(info->fabric_attr->name, "efa-direct") != 0;
}

/* The offers of one provider, with the same layers. */
static void gather(struct fi_info *offers, const struct wish *wish, struct vmi_ofi_choices *choices)
{
    for (struct fi_info *info = offers; info && choices->count < VMI_OFI_CHOICE_LIMIT;
         info = info->next)
        if (suits(info, wish) &&
            (choices->count == 0 ||
             strcmp(info->fabric_attr->prov_name, choices->items[0]->fabric_attr->prov_name) == 0))
            choices->items[choices->count++] = info;
}

/* Of the first of these providers that has any. */
static void gather_first(struct fi_info *offers, const char *providers, struct wish wish,
                         struct vmi_ofi_choices *choices)
{
    char *list = vmi_text_copy(providers), *rest = list;
    while (choices->count == 0 && (wish.provider = strsep(&rest, ", "))) {
        wish.is_layered = false;
        gather(offers, &wish, choices);
        wish.is_layered = true;
        if (choices->count == 0)
            gather(offers, &wish, choices);
    }
    free(list);
}

static vmi_status choose(struct fi_info *offers, const struct vmi_device_setup *setup,
                         unsigned rail, const struct fi_info **chosen, struct vmi_error *error)
{
    const struct vmi_device_config *device = setup->device;
    const struct wish wish = {
        .adapter = rail < device->rail_count ? device->rails[rail].adapter : "",
        .spans_hosts = vmi_roster_has_peers_in(setup->context.roster, VMI_LINK_SITE)};
    const char *providers = *device->transports ? device->transports : USUAL_PROVIDERS;
    const char *filter = getenv("FI_PROVIDER");
    struct vmi_ofi_choices choices = {0};
    if (!*device->transports && filter && *filter != '^')
        gather_first(offers, filter, wish, &choices);
    gather_first(offers, providers, wish, &choices);
    if (choices.count == 0) {
        vmi_error_set(error, "libfabric %u.%u has no provider that works here%s among %s",
                      FI_MAJOR(fi_version()), FI_MINOR(fi_version()),
                      wish.spans_hosts ? " between hosts" : "", providers);
        if (*wish.adapter)
            vmi_error_set(error, "%s, with the adapter %s", error->text, wish.adapter);
        if (filter)
            vmi_error_set(error, "%s, with FI_PROVIDER=%s", error->text, filter);
        return vmi_fail(error, VMI_UNSUPPORTED, "%s. fi_info -t FI_EP_RDM lists what it has",
                        error->text);
    }
    const struct fi_info *first = *chosen = choices.items[0];
    if (*wish.adapter)
        return VMI_OK;
    if (medium_of(first) == VMI_OFI_SOCKETS || has_core(first, "sockets") || has_core(first, "udp"))
        return vmi_ofi_choose_interface(&choices, &setup->context, chosen, error);
    /* Each of their adapters reaches all the others. */
    if (has_core(first, "efa") || has_core(first, "cxi"))
        *chosen = vmi_ofi_choose_adapter(&choices, setup->context.roster, rail);
    return VMI_OK;
}

/* The copy is NULL if there is no memory for it. */
static vmi_status copy_choice(const struct vmi_device_setup *setup, unsigned rail, uint64_t modes,
                              struct fi_info **copy, struct vmi_error *error)
{
    struct fi_info *offers = NULL;
    int result = list_offers(modes, &offers);
    if (result != 0 && result != -FI_ENODATA)
        return vmi_fail(error, VMI_FAILED, "libfabric does not start: %s", fi_strerror(-result));
    const struct fi_info *chosen = NULL;
    vmi_status status = choose(offers, setup, rail, &chosen, error);
    if (status == VMI_OK)
        *copy = fi_dupinfo(chosen);
    fi_freeinfo(offers);
    return status;
}

/* Where each connection has its own receive queue, ofi_rxm frees that before it handles the last
 * packets, and then crashes. So we take the same adapter with a shared queue, if it has one. */
static void prefer_shared_receive_queue(const struct vmi_device_setup *setup, unsigned rail,
                                        struct fi_info **info)
{
    static const char variable[] = "FI_OFI_RXM_USE_SRX", provider[] = "verbs;ofi_rxm";
    if (strcmp((*info)->fabric_attr->prov_name, provider) != 0 || getenv(variable))
        return;
    setup->context.process->set_variable(variable, "1");
    struct fi_info *shared = NULL;
    struct vmi_error ignored;
    copy_choice(setup, rail, MODES & ~FI_MSG_PREFIX, &shared, &ignored);
    if (shared && strcmp(shared->fabric_attr->prov_name, provider) == 0 &&
        strcmp(shared->domain_attr->name, (*info)->domain_attr->name) == 0) {
        fi_freeinfo(*info);
        *info = shared;
    } else {
        fi_freeinfo(shared);
        setup->context.process->set_variable(variable, "0");
    }
}

vmi_status vmi_ofi_provider_open(const struct vmi_device_setup *setup, unsigned rail,
                                 struct vmi_ofi_provider *provider, struct vmi_error *error)
{
    apply_settings(setup);
    /* efa takes a prefix whenever one is offered, for a protocol that we do not use, and then
     * shifts by it the bytes of writes too. So only a provider that insists gets one. */
    struct fi_info *info = NULL;
    vmi_status status = copy_choice(setup, rail, MODES & ~FI_MSG_PREFIX, &info, error);
    if (status == VMI_UNSUPPORTED)
        status = copy_choice(setup, rail, MODES, &info, error);
    if (status != VMI_OK)
        return status;
    if (info)
        prefer_shared_receive_queue(setup, rail, &info);
    struct fid_fabric *fabric = NULL;
    int result = info ? fi_fabric(info->fabric_attr, &fabric, NULL) : -FI_ENOMEM;
    if (result != 0) {
        fi_freeinfo(info);
        return vmi_fail(error, VMI_FAILED, "libfabric cannot open its fabric: %s",
                        fi_strerror(-result));
    }
    /* Only puts ask to hear of their delivery. */
    info->tx_attr->op_flags = 0;
    *provider = (struct vmi_ofi_provider){info, fabric, medium_of(info), mr_mode_of(info)};
    return VMI_OK;
}

void vmi_ofi_provider_close(struct vmi_ofi_provider *provider)
{
    if (!provider->fabric)
        return;
    fi_close(&provider->fabric->fid);
    fi_freeinfo(provider->info);
}
