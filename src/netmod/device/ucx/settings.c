#include "netmod/device/ucx/settings.h"

#include "net/address.h"
#include "netmod/device/registration/cache.h"
#include "util/base.h"
#include "util/memory.h"

#include <errno.h>
#include <glob.h>
#include <ifaddrs.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <ucp/api/ucp.h>

/* A segment holds a whole message and its headers, so UCP need not put pieces together. */
enum { HEADERS_BYTES = 192 };

static void set_number(const struct vmi_process_hooks *process, const char *name, int value)
{
    char text[16];
    (void) snprintf(text, sizeof text, "%d", value);
    if (value >= 0)
        process->set_variable(name, text);
}

/* A list has a comma before and after each name. */
static void add_device(char **list, const char *name, int port)
{
    char *entry = port > 0 ? vmi_text_format(",%s:%d,", name, port) : vmi_text_format(",%s,", name);
    if (!strstr(*list, entry)) {
        char *longer = vmi_text_format("%s%s", *list, entry + 1);
        free(*list);
        *list = longer;
    }
    free(entry);
}

/* UCX stripes over several adapters itself, so the rails become its list of devices. */
static vmi_status list_rails(const struct vmi_device_config *device, char **list,
                             struct vmi_error *error)
{
    for (unsigned i = 0; i < device->rail_count; i++) {
        const struct vmi_rail_config *rail = &device->rails[i];
        if (rail->gid != device->rails[0].gid || rail->mtu != device->rails[0].mtu)
            return vmi_fail(error, VMI_INVALID, "UCX takes one gid and one mtu for all its rails");
        if (*rail->adapter)
            add_device(list, rail->adapter, VMI_MAX(rail->port, 1));
        else if (rail->port >= 0 || device->rail_count > 1)
            return vmi_fail(error, VMI_INVALID, "a rail of UCX needs the name of its adapter");
    }
    return VMI_OK;
}

static void list_rdma_ports(char **list)
{
    static const char pattern[] = "/sys/class/infiniband/*/ports/*";
    glob_t ports;
    if (glob(pattern, 0, NULL, &ports) != 0)
        return;
    for (size_t i = 0; i < ports.gl_pathc; i++) {
        char *adapter = ports.gl_pathv[i] + strcspn(pattern, "*");
        long port = strtol(strrchr(adapter, '/') + 1, NULL, 10);
        adapter[strcspn(adapter, "/")] = '\0';
        add_device(list, adapter, (int) port);
    }
    globfree(&ports);
}

static vmi_status list_interfaces(const char *iface, char **list, struct vmi_error *error)
{
    struct vmi_ip_addresses wanted;
    vmi_status status = vmi_host_addresses(iface, &wanted, error);
    if (status != VMI_OK)
        return status;
    struct ifaddrs *interfaces = NULL;
    if (getifaddrs(&interfaces) != 0)
        return vmi_fail(error, VMI_FAILED, "cannot name the interfaces: %s", strerror(errno));
    for (const struct ifaddrs *entry = interfaces; entry; entry = entry->ifa_next) {
        struct vmi_ip_address address = {0};
        address.any.sa_family = entry->ifa_addr ? entry->ifa_addr->sa_family : AF_UNSPEC;
        if (address.any.sa_family != AF_INET && address.any.sa_family != AF_INET6)
            continue;
        memcpy(&address, entry->ifa_addr, vmi_ip_address_size(&address));
        if (vmi_ip_addresses_contain(&wanted, &address))
            add_device(list, entry->ifa_name, 0);
    }
    freeifaddrs(interfaces);
    return VMI_OK;
}

/* UCX's TCP listens on every interface, unless a list names all the devices that it may use. */
static vmi_status choose_devices(const struct vmi_device_setup *setup, struct vmi_error *error)
{
    const char *iface =
        setup->context.roster->host_count == 1 ? "lo" : setup->context.config->iface;
    const struct vmi_process_hooks *process = setup->context.process;
    char *list = vmi_text_copy(",");
    vmi_status status = list_rails(setup->device, &list, error);
    if (status == VMI_OK && !list[1] && *iface && !getenv("UCX_NET_DEVICES")) {
        list_rdma_ports(&list);
        status = list_interfaces(iface, &list, error);
        /* Some of these will be down, or of no use to the chosen transports. */
        if (status == VMI_OK && !getenv("UCX_WARN_INVALID_CONFIG"))
            process->set_variable("UCX_WARN_INVALID_CONFIG", "n");
    }
    list[strlen(list) - 1] = '\0';
    if (status == VMI_OK && *list)
        process->set_variable("UCX_NET_DEVICES", list + 1);
    free(list);
    return status;
}

/* Left alone, a put takes one rail. The second setting bounds the rails that an endpoint opens. */
static void stripe_puts(const struct vmi_device_setup *setup)
{
    static const char *const limits[] = {"UCX_MAX_RMA_RAILS", "UCX_MAX_RNDV_RAILS"};
    for (size_t i = 0; i < VMI_COUNT_OF(limits); i++)
        if (setup->device->rail_count > 1 && !getenv(limits[i]))
            set_number(setup->context.process, limits[i], (int) setup->device->rail_count);
}

static void suit_version(const struct vmi_process_hooks *process)
{
    const char *version = ucp_get_version_string();
    /* This one connects through the lane for keepalives, and aborts if it is closed unanswered. */
    if (strverscmp(version, "1.14") < 0 && !getenv("UCX_KEEPALIVE_INTERVAL"))
        process->set_variable("UCX_KEEPALIVE_INTERVAL", "inf");
    /* We have no use for this one's rendezvous. While that is on, an endpoint that reports failures
     * puts without a copy only where keys can be revoked, and on EFA they cannot. */
    if (strverscmp(version, "1.20") >= 0 && !getenv("UCX_RNDV_THRESH"))
        process->set_variable("UCX_RNDV_THRESH", "inf");
}

vmi_status vmi_ucx_settings_apply(const struct vmi_device_setup *setup, struct vmi_error *error)
{
    const struct vmi_process_hooks *process = setup->context.process;
    vmi_status status = choose_devices(setup, error);
    if (status != VMI_OK)
        return status;
    if (setup->device->rail_count > 0) {
        set_number(process, "UCX_IB_GID_INDEX", setup->device->rails[0].gid);
        set_number(process, "UCX_IB_PATH_MTU", setup->device->rails[0].mtu);
    }
    stripe_puts(setup);
    if (setup->device->has_traffic_class)
        set_number(process, "UCX_IB_TRAFFIC_CLASS", setup->device->traffic_class);
    if (setup->device->service_level > 0)
        set_number(process, "UCX_IB_SL", setup->device->service_level);
    suit_version(process);
    char ports[16];
    (void) snprintf(ports, sizeof ports, "%d-%d", setup->context.config->port_low,
                    setup->context.config->port_high);
    if (setup->context.config->port_high > 0)
        process->set_variable("UCX_TCP_PORT_RANGE", ports);
    if (!getenv("UCX_MM_SEG_SIZE"))
        set_number(process, "UCX_MM_SEG_SIZE", VMI_MODULE_BODY_LIMIT + HEADERS_BYTES);
    /* UCX refuses to start if the second is smaller than the first. */
    if (!getenv("UCX_TCP_TX_SEG_SIZE") && !getenv("UCX_TCP_RX_SEG_SIZE")) {
        set_number(process, "UCX_TCP_TX_SEG_SIZE", VMI_UCX_BATCH_LIMIT + HEADERS_BYTES);
        set_number(process, "UCX_TCP_RX_SEG_SIZE", VMI_UCX_BATCH_LIMIT + HEADERS_BYTES);
    }
    /* Soft-RoCE takes the default, 7, to mean for ever. */
    if (!getenv("UCX_RC_RETRY_COUNT"))
        process->set_variable("UCX_RC_RETRY_COUNT", "6");
    /* Otherwise a child would lack every page that the cache holds. */
    if (vmi_fork_copies_pinned_pages() && !getenv("UCX_IB_FORK_INIT"))
        process->set_variable("UCX_IB_FORK_INIT", "n");
    return VMI_OK;
}
