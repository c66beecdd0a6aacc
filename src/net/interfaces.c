/* The part of net/address.h that looks at this host's interfaces. */
#include "net/address.h"

#include "util/options.h"

#include <arpa/inet.h>
#include <errno.h>
#include <ifaddrs.h>
#include <net/if.h>
#include <stdio.h>
#include <string.h>

struct filter {
    const char *name; /* NULL unless an interface is named */
    int family;       /* AF_UNSPEC unless a block is given */
    uint8_t network[sizeof(struct in6_addr)];
    unsigned prefix_bits;
};

/* Addresses are listed in this order, with IPv4 before IPv6 in each. */
enum standing { WITH_CARRIER, WITHOUT_CARRIER, LOOPBACK, STANDINGS };

static vmi_status parse_filter(const char *iface, struct filter *filter, struct vmi_error *error)
{
    *filter = (struct filter){.family = AF_UNSPEC};
    if (!iface || iface[0] == '\0')
        return VMI_OK;
    char network[INET6_ADDRSTRLEN];
    const char *slash = strchr(iface, '/');
    snprintf(network, sizeof network, "%.*s", (int) strcspn(iface, "/"), iface);
    if (inet_pton(AF_INET, network, filter->network) == 1)
        filter->family = AF_INET;
    else if (inet_pton(AF_INET6, network, filter->network) == 1)
        filter->family = AF_INET6;
    else
        filter->name = iface;
    uint64_t bits = filter->family == AF_INET ? 32 : 128;
    if (slash && (filter->name || vmi_parse_count(slash + 1, 0, bits, &bits, NULL) != VMI_OK))
        return vmi_fail(error, VMI_INVALID,
                        "\"%s\" is neither an interface nor a block such as 10.0.0.0/8", iface);
    filter->prefix_bits = (unsigned) bits;
    return VMI_OK;
}

static bool matches(const struct filter *filter, const char *name,
                    const struct vmi_ip_address *address)
{
    if (filter->name)
        return strcmp(filter->name, name) == 0;
    if (filter->family == AF_UNSPEC)
        return true;
    if (filter->family != address->any.sa_family)
        return false;
    const uint8_t *bytes = filter->family == AF_INET ? (const uint8_t *) &address->v4.sin_addr
                                                     : address->v6.sin6_addr.s6_addr;
    for (unsigned bit = 0; bit < filter->prefix_bits; bit++)
        if ((bytes[bit / 8] ^ filter->network[bit / 8]) & (0x80U >> bit % 8))
            return false;
    return true;
}

static void collect(const struct ifaddrs *interfaces, const struct filter *filter,
                    enum standing wanted, int family, struct vmi_ip_addresses *list)
{
    for (const struct ifaddrs *entry = interfaces; entry; entry = entry->ifa_next) {
        if (!entry->ifa_addr || entry->ifa_addr->sa_family != family ||
            !(entry->ifa_flags & IFF_UP))
            continue;
        struct vmi_ip_address address = {0};
        address.any.sa_family = (sa_family_t) family;
        memcpy(&address, entry->ifa_addr, vmi_ip_address_size(&address));
        if (family == AF_INET6 && IN6_IS_ADDR_LINKLOCAL(&address.v6.sin6_addr))
            continue;
        enum standing standing = entry->ifa_flags & IFF_RUNNING ? WITH_CARRIER : WITHOUT_CARRIER;
        if (vmi_ip_address_is_loopback(&address))
            standing = LOOPBACK;
        if (standing == wanted && matches(filter, entry->ifa_name, &address))
            vmi_ip_addresses_add(list, &address);
    }
}

vmi_status vmi_host_addresses(const char *iface, struct vmi_ip_addresses *addresses,
                              struct vmi_error *error)
{
    struct filter filter;
    vmi_status status = parse_filter(iface, &filter, error);
    if (status != VMI_OK)
        return status;
    struct ifaddrs *interfaces = NULL;
    if (getifaddrs(&interfaces) != 0)
        return vmi_fail(error, VMI_FAILED, "cannot list the network interfaces: %s",
                        strerror(errno));
    addresses->count = 0;
    for (enum standing standing = WITH_CARRIER; standing < STANDINGS; standing++) {
        if (standing == LOOPBACK && addresses->count > 0)
            break;
        collect(interfaces, &filter, standing, AF_INET, addresses);
        collect(interfaces, &filter, standing, AF_INET6, addresses);
    }
    freeifaddrs(interfaces);
    if (addresses->count > 0)
        return VMI_OK;
    if (iface && iface[0])
        return vmi_fail(error, VMI_NOT_FOUND,
                        "no address of this host that is up matches \"%s\", from -iface or a "
                        "specfile's interface",
                        iface);
    return vmi_fail(error, VMI_NOT_FOUND, "this host has no network interface that is up");
}

void vmi_ip_addresses_drop_own(struct vmi_ip_addresses *list)
{
    struct vmi_ip_addresses own;
    struct vmi_ip_addresses foreign = {0};
    if (list->count < 2 || vmi_host_addresses(NULL, &own, NULL) != VMI_OK)
        return;
    for (unsigned i = 0; i < list->count; i++)
        if (!vmi_ip_addresses_contain(&own, &list->items[i]))
            vmi_ip_addresses_add(&foreign, &list->items[i]);
    if (foreign.count > 0)
        *list = foreign;
}
