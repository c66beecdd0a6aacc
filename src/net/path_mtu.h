/* Gets past a path that drops large packets and does not say so, as a switch without jumbo frames
 * or a tunnel behind a firewall does. Only root can have the kernel probe for that, and a
 * connection's packets cannot be made smaller once it is open. So each TLS handshake opens with one
 * packet of full size and a short one. If only the short one arrives, the next connection with that
 * host has smaller packets, both ways. Any thread may call these. */
#ifndef VMI_NET_PATH_MTU_H
#define VMI_NET_PATH_MTU_H

#include "net/address.h"
#include "util/clock.h"

enum { VMI_MTU_PROBE_LIMIT = 9000 };

/* How often to ask whether a probe is lost. */
#define VMI_MTU_CHECK_INTERVAL (500 * VMI_MILLISECOND)

/* The padding that makes a first message a probe. */
size_t vmi_mtu_probe_size(int descriptor);
/* As send does, but the last byte has a packet of its own. */
ssize_t vmi_mtu_send_probe(int descriptor, const void *bytes, size_t size);
/* If so, close the connection and make another. */
bool vmi_mtu_probe_is_lost(int descriptor);
/* Why a connection gets no answers, as far as the kernel can tell. */
const char *vmi_mtu_explain_silence(int descriptor);

/* Before a socket connects. */
void vmi_mtu_apply(int descriptor, const struct vmi_ip_address *peer);
/* False if the connection's packets are too large. The caller's next will do. */
bool vmi_mtu_admit(int listener, int accepted, const struct vmi_ip_address *peer);

#endif
