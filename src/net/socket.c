#include "net/socket.h"

#include "net/path_mtu.h"

#include <errno.h>
#include <netinet/tcp.h>
#include <string.h>
#include <unistd.h>

enum { KEEPALIVE_PROBES = 6 };

static void set_option(int descriptor, int level, int name, int value)
{
    setsockopt(descriptor, level, name, &value, sizeof value);
}

static int new_socket(int family)
{
    return socket(family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
}

/* -1 and errno on failure. */
static int listen_on(const struct vmi_ip_address *address)
{
    int descriptor = new_socket(address->any.sa_family);
    if (descriptor < 0)
        return -1;
    set_option(descriptor, SOL_SOCKET, SO_REUSEADDR, 1);
    if (address->any.sa_family == AF_INET6)
        set_option(descriptor, IPPROTO_IPV6, IPV6_V6ONLY, 0);
    if (bind(descriptor, &address->any, vmi_ip_address_size(address)) == 0 &&
        listen(descriptor, SOMAXCONN) == 0)
        return descriptor;
    int cause = errno;
    close(descriptor);
    errno = cause;
    return -1;
}

static struct vmi_ip_address wildcard(void)
{
    struct vmi_ip_address address = {0};
    int probe = new_socket(AF_INET6);
    address.any.sa_family = probe >= 0 ? AF_INET6 : AF_INET;
    if (probe >= 0)
        close(probe);
    return address;
}

static vmi_status list_addresses(const struct vmi_ip_address *bound, struct vmi_ip_addresses *list,
                                 struct vmi_error *error)
{
    list->count = 0;
    if (!vmi_ip_address_is_wildcard(bound)) {
        vmi_ip_addresses_add(list, bound);
        return VMI_OK;
    }
    vmi_status status =
        vmi_host_addresses(bound->any.sa_family == AF_INET ? "0.0.0.0/0" : NULL, list, error);
    for (unsigned i = 0; i < list->count; i++)
        vmi_ip_address_set_port(&list->items[i], vmi_ip_address_port(bound));
    return status;
}

static vmi_status listen_in_range(struct vmi_ip_address address, unsigned low, unsigned high,
                                  struct vmi_listener *listener, struct vmi_error *error)
{
    int descriptor = -1;
    for (unsigned port = low; port <= high && descriptor < 0; port++) {
        vmi_ip_address_set_port(&address, (uint16_t) port);
        descriptor = listen_on(&address);
        if (descriptor < 0 && errno != EADDRINUSE)
            break;
    }
    if (descriptor < 0 && low < high && errno == EADDRINUSE)
        return vmi_fail(error, VMI_BUSY, "every port of -port-range %u:%u is in use", low, high);
    if (descriptor < 0) {
        const struct vmi_cause cause = vmi_cause_of(errno);
        vmi_status status = errno == EADDRINUSE ? VMI_BUSY : VMI_FAILED;
        if (vmi_ip_address_is_wildcard(&address))
            return vmi_fail(error, status, "cannot listen on port %u: %s",
                            vmi_ip_address_port(&address), cause.text);
        return vmi_fail(error, status, "cannot listen on %s: %s",
                        vmi_ip_address_text(&address).text, cause.text);
    }
    socklen_t size = sizeof address;
    getsockname(descriptor, &address.any, &size);
    vmi_status status = list_addresses(&address, &listener->addresses, error);
    if (status == VMI_OK)
        listener->descriptor = descriptor;
    else
        close(descriptor);
    return status;
}

vmi_status vmi_socket_listen(const struct vmi_listen_rules *rules, struct vmi_listener *listener,
                             struct vmi_error *error)
{
    const char *iface = rules->loopback_only ? "lo" : rules->iface;
    if (!iface || iface[0] == '\0')
        return listen_in_range(wildcard(), rules->port_low, rules->port_high, listener, error);
    struct vmi_ip_addresses matching;
    vmi_status status = vmi_host_addresses(iface, &matching, error);
    if (status != VMI_OK)
        return status;
    return listen_in_range(matching.items[0], rules->port_low, rules->port_high, listener, error);
}

vmi_status vmi_socket_listen_on(const struct vmi_ip_address *address, struct vmi_listener *listener,
                                struct vmi_error *error)
{
    uint16_t port = vmi_ip_address_port(address);
    return listen_in_range(*address, port, port, listener, error);
}

vmi_status vmi_socket_listen_at(const struct vmi_host_port *host_port,
                                struct vmi_listener *listener, struct vmi_error *error)
{
    if (host_port->host[0] == '\0')
        return listen_in_range(wildcard(), host_port->port, host_port->port, listener, error);
    struct vmi_ip_addresses found;
    vmi_status status = vmi_host_port_resolve(host_port, &found, error);
    if (status != VMI_OK)
        return status;
    return listen_in_range(found.items[0], host_port->port, host_port->port, listener, error);
}

vmi_status vmi_socket_accept(int listener, int *descriptor, struct vmi_ip_address *from)
{
    struct vmi_ip_address peer = {0};
    int accepted = -1;
    do {
        socklen_t size = sizeof peer;
        accepted = accept4(listener, &peer.any, &size, SOCK_NONBLOCK | SOCK_CLOEXEC);
    } while (accepted < 0 && (errno == EINTR || errno == ECONNABORTED));
    if (accepted < 0)
        return errno == EAGAIN ? VMI_BUSY : VMI_FAILED;
    if (!vmi_mtu_admit(listener, accepted, &peer)) {
        close(accepted);
        return VMI_BUSY;
    }
    set_option(accepted, IPPROTO_TCP, TCP_NODELAY, 1);
    if (from)
        *from = peer;
    *descriptor = accepted;
    return VMI_OK;
}

vmi_status vmi_socket_dial(const struct vmi_ip_address *address, int *descriptor,
                           struct vmi_error *error)
{
    int dialed = new_socket(address->any.sa_family);
    if (dialed < 0)
        return vmi_fail(error, VMI_FAILED, "%s", vmi_cause_of(errno).text);
    set_option(dialed, IPPROTO_TCP, TCP_NODELAY, 1);
    vmi_mtu_apply(dialed, address);
    if (connect(dialed, &address->any, vmi_ip_address_size(address)) != 0 && errno != EINPROGRESS) {
        vmi_error_set(error, "%s", strerror(errno));
        close(dialed);
        return VMI_FAILED;
    }
    *descriptor = dialed;
    return VMI_OK;
}

vmi_status vmi_socket_dialed(int descriptor, struct vmi_error *error)
{
    int cause = 0;
    socklen_t size = sizeof cause;
    if (getsockopt(descriptor, SOL_SOCKET, SO_ERROR, &cause, &size) != 0)
        cause = errno;
    vmi_status failure = cause == ECONNREFUSED ? VMI_REFUSED : VMI_FAILED;
    return cause == 0 ? VMI_OK : vmi_fail(error, failure, "%s", strerror(cause));
}

void vmi_socket_keep_alive(int descriptor, unsigned seconds)
{
    set_option(descriptor, SOL_SOCKET, SO_KEEPALIVE, 1);
    set_option(descriptor, IPPROTO_TCP, TCP_KEEPIDLE, (int) seconds);
    set_option(descriptor, IPPROTO_TCP, TCP_KEEPINTVL, (int) seconds);
    set_option(descriptor, IPPROTO_TCP, TCP_KEEPCNT, KEEPALIVE_PROBES);
}

void vmi_socket_limit_unsent(int descriptor, unsigned bytes)
{
    set_option(descriptor, IPPROTO_TCP, TCP_NOTSENT_LOWAT, (int) bytes);
}

void vmi_socket_cap_rate(int descriptor, uint64_t bytes_per_second)
{
    setsockopt(descriptor, SOL_SOCKET, SO_MAX_PACING_RATE, &bytes_per_second,
               sizeof bytes_per_second);
}

void vmi_socket_reset_on_close(int descriptor, bool reset)
{
    struct linger linger = {.l_onoff = reset};
    setsockopt(descriptor, SOL_SOCKET, SO_LINGER, &linger, sizeof linger);
}
