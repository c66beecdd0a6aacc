/* IPv4 and IPv6 addresses: as users type them, as this host has them, and on the wire. */
#ifndef VMI_NET_ADDRESS_H
#define VMI_NET_ADDRESS_H

#include "util/status.h"
#include "util/wire.h"

#include <netinet/in.h>
#include <sys/socket.h>

enum { VMI_IP_ADDRESS_LIMIT = 16, VMI_HOST_NAME_SIZE = 256 };

/* With a port. */
struct vmi_ip_address {
    union {
        struct sockaddr_in6 v6;
        struct sockaddr_in v4;
        struct sockaddr any;
    };
};

/* The ways to reach one listener, the likeliest first. */
struct vmi_ip_addresses {
    unsigned count;
    struct vmi_ip_address items[VMI_IP_ADDRESS_LIMIT];
};

struct vmi_host_port {
    char host[VMI_HOST_NAME_SIZE]; /* empty: every address of this host */
    uint16_t port;
};

/* Returned by value, so that a call can stand among printf's arguments. */
struct vmi_ip_address_text {
    char text[VMI_HOST_NAME_SIZE + 16];
};

/* HOST, HOST:PORT, :PORT, an IPv6 address, or [ADDRESS]:PORT. */
vmi_status vmi_host_port_parse(const char *text, uint16_t default_port,
                               struct vmi_host_port *host_port, struct vmi_error *error);
/* Blocks while the name is looked up. An empty host gives loopback. */
vmi_status vmi_host_port_resolve(const struct vmi_host_port *host_port,
                                 struct vmi_ip_addresses *addresses, struct vmi_error *error);
struct vmi_ip_address_text vmi_host_port_text(const struct vmi_host_port *host_port);

struct vmi_ip_address_text vmi_ip_address_text(const struct vmi_ip_address *address);
socklen_t vmi_ip_address_size(const struct vmi_ip_address *address);
uint16_t vmi_ip_address_port(const struct vmi_ip_address *address);
void vmi_ip_address_set_port(struct vmi_ip_address *address, uint16_t port);
bool vmi_ip_address_is_loopback(const struct vmi_ip_address *address);
bool vmi_ip_address_is_wildcard(const struct vmi_ip_address *address);

/* Whether the list has the address, whatever the port. */
bool vmi_ip_addresses_contain(const struct vmi_ip_addresses *list,
                              const struct vmi_ip_address *address);
/* Does nothing if the list is full, or has the address with the same port. */
void vmi_ip_addresses_add(struct vmi_ip_addresses *list, const struct vmi_ip_address *address);
void vmi_ip_addresses_write(struct vmi_writer *writer, const struct vmi_ip_addresses *list);
void vmi_ip_addresses_read(struct vmi_reader *reader, struct vmi_ip_addresses *list);

/* This host's addresses, with port 0, on the interface name or in the CIDR block that iface gives.
 * With iface NULL or empty: all that are up, without loopback unless there is nothing else.
 * IPv4 comes first, interfaces without a carrier last, and link-local IPv6 never. */
vmi_status vmi_host_addresses(const char *iface, struct vmi_ip_addresses *addresses,
                              struct vmi_error *error);
/* Of another listener's addresses, drops those that this host has too, such as a docker0 bridge's,
 * unless it has them all: then the listener is here. */
void vmi_ip_addresses_drop_own(struct vmi_ip_addresses *list);

#endif
