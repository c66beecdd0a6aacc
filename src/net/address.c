#include "net/address.h"

#include <arpa/inet.h>
#include <ctype.h>
#include <errno.h>
#include <netdb.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { WIRE_V4 = 4, WIRE_V6 = 6, LOOPBACK_NETWORK = 127 };

static bool parse_port(const char *text, uint16_t *port)
{
    char *end = NULL;
    unsigned long value = strtoul(text, &end, 10);
    *port = (uint16_t) value;
    return isdigit((unsigned char) text[0]) && *end == '\0' && value <= UINT16_MAX;
}

static bool is_host(const char *text, size_t length)
{
    for (size_t i = 0; i < length; i++)
        if (!isalnum((unsigned char) text[i]) && !strchr(".-_:%", text[i]))
            return false;
    return length < VMI_HOST_NAME_SIZE;
}

vmi_status vmi_host_port_parse(const char *text, uint16_t default_port,
                               struct vmi_host_port *host_port, struct vmi_error *error)
{
    const char *host = text;
    size_t length = strlen(text);
    const char *colon = strchr(text, ':');
    const char *bracket = strchr(text, ']');
    const char *rest = "";
    if (text[0] == '[' && bracket) {
        host = text + 1;
        length = (size_t) (bracket - host);
        rest = bracket + 1;
    } else if (colon && colon == strrchr(text, ':')) {
        length = (size_t) (colon - text);
        rest = colon;
    }
    if (text[0] == '\0' || !is_host(host, length) || (rest[0] != '\0' && rest[0] != ':'))
        return vmi_fail(error, VMI_INVALID, "\"%s\" is not HOST, HOST:PORT or [ADDRESS]:PORT",
                        text);
    struct vmi_host_port parsed = {.port = default_port};
    if (rest[0] == ':' && !parse_port(rest + 1, &parsed.port))
        return vmi_fail(error, VMI_INVALID, "the port in \"%s\" is not a number up to 65535", text);
    memcpy(parsed.host, host, length);
    *host_port = parsed;
    return VMI_OK;
}

vmi_status vmi_host_port_resolve(const struct vmi_host_port *host_port,
                                 struct vmi_ip_addresses *addresses, struct vmi_error *error)
{
    char port[8];
    snprintf(port, sizeof port, "%u", host_port->port);
    struct addrinfo hints = {.ai_socktype = SOCK_STREAM, .ai_flags = AI_NUMERICSERV};
    struct addrinfo *found = NULL;
    int result = getaddrinfo(host_port->host[0] ? host_port->host : NULL, port, &hints, &found);
    if (result != 0)
        return vmi_fail(error, VMI_NOT_FOUND, "cannot look up host \"%s\": %s", host_port->host,
                        result == EAI_SYSTEM ? strerror(errno) : gai_strerror(result));
    addresses->count = 0;
    for (const struct addrinfo *entry = found; entry; entry = entry->ai_next) {
        struct vmi_ip_address address = {0};
        memcpy(&address, entry->ai_addr, entry->ai_addrlen);
        vmi_ip_addresses_add(addresses, &address);
    }
    freeaddrinfo(found);
    return VMI_OK;
}

struct vmi_ip_address_text vmi_host_port_text(const struct vmi_host_port *host_port)
{
    struct vmi_ip_address_text result;
    bool bracketed = strchr(host_port->host, ':') != NULL;
    snprintf(result.text, sizeof result.text, "%s%s%s:%u", bracketed ? "[" : "", host_port->host,
             bracketed ? "]" : "", host_port->port);
    return result;
}

static bool is_v4(const struct vmi_ip_address *address)
{
    return address->any.sa_family == AF_INET;
}

static struct vmi_reader host_bytes(const struct vmi_ip_address *address)
{
    return is_v4(address) ? vmi_reader_of(&address->v4.sin_addr, sizeof(struct in_addr))
                          : vmi_reader_of(&address->v6.sin6_addr, sizeof(struct in6_addr));
}

struct vmi_ip_address_text vmi_ip_address_text(const struct vmi_ip_address *address)
{
    struct vmi_host_port host_port = {.port = vmi_ip_address_port(address)};
    inet_ntop(address->any.sa_family, host_bytes(address).bytes, host_port.host,
              sizeof host_port.host);
    return vmi_host_port_text(&host_port);
}

socklen_t vmi_ip_address_size(const struct vmi_ip_address *address)
{
    return is_v4(address) ? sizeof address->v4 : sizeof address->v6;
}

uint16_t vmi_ip_address_port(const struct vmi_ip_address *address)
{
    return ntohs(is_v4(address) ? address->v4.sin_port : address->v6.sin6_port);
}

void vmi_ip_address_set_port(struct vmi_ip_address *address, uint16_t port)
{
    if (is_v4(address))
        address->v4.sin_port = htons(port);
    else
        address->v6.sin6_port = htons(port);
}

bool vmi_ip_address_is_loopback(const struct vmi_ip_address *address)
{
    return is_v4(address) ? host_bytes(address).bytes[0] == LOOPBACK_NETWORK
                          : IN6_IS_ADDR_LOOPBACK(&address->v6.sin6_addr);
}

bool vmi_ip_address_is_wildcard(const struct vmi_ip_address *address)
{
    return is_v4(address) ? address->v4.sin_addr.s_addr == INADDR_ANY
                          : IN6_IS_ADDR_UNSPECIFIED(&address->v6.sin6_addr);
}

static bool same_host(const struct vmi_ip_address *first, const struct vmi_ip_address *second)
{
    struct vmi_reader host = host_bytes(first);
    return is_v4(first) == is_v4(second) &&
           memcmp(host.bytes, host_bytes(second).bytes, host.size) == 0;
}

bool vmi_ip_addresses_contain(const struct vmi_ip_addresses *list,
                              const struct vmi_ip_address *address)
{
    for (unsigned i = 0; i < list->count; i++)
        if (same_host(&list->items[i], address))
            return true;
    return false;
}

void vmi_ip_addresses_add(struct vmi_ip_addresses *list, const struct vmi_ip_address *address)
{
    for (unsigned i = 0; i < list->count; i++)
        if (same_host(&list->items[i], address) &&
            vmi_ip_address_port(&list->items[i]) == vmi_ip_address_port(address))
            return;
    if (list->count < VMI_IP_ADDRESS_LIMIT)
        list->items[list->count++] = *address;
}

void vmi_ip_addresses_write(struct vmi_writer *writer, const struct vmi_ip_addresses *list)
{
    vmi_write_u8(writer, (uint8_t) list->count);
    for (unsigned i = 0; i < list->count; i++) {
        const struct vmi_ip_address *address = &list->items[i];
        struct vmi_reader host = host_bytes(address);
        vmi_write_u8(writer, is_v4(address) ? WIRE_V4 : WIRE_V6);
        vmi_write_raw(writer, host.bytes, host.size);
        vmi_write_u16(writer, vmi_ip_address_port(address));
    }
}

void vmi_ip_addresses_read(struct vmi_reader *reader, struct vmi_ip_addresses *list)
{
    unsigned count = vmi_read_u8(reader);
    reader->failed |= count > VMI_IP_ADDRESS_LIMIT;
    list->count = 0;
    for (unsigned i = 0; i < count && !reader->failed; i++) {
        struct vmi_ip_address address = {0};
        uint8_t family = vmi_read_u8(reader);
        if (family == WIRE_V4) {
            address.v4.sin_family = AF_INET;
            vmi_read_raw(reader, &address.v4.sin_addr, sizeof address.v4.sin_addr);
        } else {
            reader->failed |= family != WIRE_V6;
            address.v6.sin6_family = AF_INET6;
            vmi_read_raw(reader, &address.v6.sin6_addr, sizeof address.v6.sin6_addr);
        }
        vmi_ip_address_set_port(&address, vmi_read_u16(reader));
        if (!reader->failed)
            vmi_ip_addresses_add(list, &address);
    }
}
