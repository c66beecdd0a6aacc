/* TCP sockets. Every one is non-blocking and closed on exec, and connections have TCP_NODELAY. */
#ifndef VMI_NET_SOCKET_H
#define VMI_NET_SOCKET_H

#include "net/address.h"

struct vmi_listen_rules {
    const char *iface;            /* -iface: a name or a CIDR block; NULL or empty for all */
    uint16_t port_low, port_high; /* -port-range; 0 and 0 for any */
    bool loopback_only;           /* beats iface */
};

struct vmi_listener {
    int descriptor;
    struct vmi_ip_addresses addresses; /* to tell peers; never empty */
};

/* With iface it binds the first address that matches; else every IPv4 and IPv6 address.
 * VMI_BUSY: the ports are taken. */
vmi_status vmi_socket_listen(const struct vmi_listen_rules *rules, struct vmi_listener *listener,
                             struct vmi_error *error);
vmi_status vmi_socket_listen_on(const struct vmi_ip_address *address, struct vmi_listener *listener,
                                struct vmi_error *error);
/* For a service's -listen. Port 0 takes any. */
vmi_status vmi_socket_listen_at(const struct vmi_host_port *host_port,
                                struct vmi_listener *listener, struct vmi_error *error);
/* VMI_BUSY: nobody is waiting. VMI_FAILED: see errno. from may be NULL. */
vmi_status vmi_socket_accept(int listener, int *descriptor, struct vmi_ip_address *from);

/* Starts to connect. Once the socket is writable, vmi_socket_dialed says how it went. Their errors
 * are the bare cause, such as "Connection refused", which the second gives as VMI_REFUSED. */
vmi_status vmi_socket_dial(const struct vmi_ip_address *address, int *descriptor,
                           struct vmi_error *error);
vmi_status vmi_socket_dialed(int descriptor, struct vmi_error *error);

/* Probes an idle connection this often, which holds its NAT mappings, and fails it when six probes
 * in a row go unanswered. */
void vmi_socket_keep_alive(int descriptor, unsigned seconds);
/* Keeps about this many unsent bytes in the kernel at most (TCP_NOTSENT_LOWAT). */
void vmi_socket_limit_unsent(int descriptor, unsigned bytes);
/* Has the kernel pace what is sent (SO_MAX_PACING_RATE). */
void vmi_socket_cap_rate(int descriptor, uint64_t bytes_per_second);
/* Whether closing the socket, or the death of this process, resets the connection. */
void vmi_socket_reset_on_close(int descriptor, bool reset);

#endif
