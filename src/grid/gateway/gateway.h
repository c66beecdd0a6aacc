/* A site's gateway, inside mpirun or standing as vmi_gateway. It carries the job's connections to
 * the CRM and to other sites, and never holds a key to what is in them.
 *
 * Each pair of sites has one meeting place, which both gateways can dial or are. When a daemon
 * calls, its gateway goes there with a ticket, and summons the other gateway through the two
 * mpiruns. That one dials the daemon that was called, and comes with the same ticket. */
#ifndef VMI_GRID_GATEWAY_GATEWAY_H
#define VMI_GRID_GATEWAY_GATEWAY_H

#include "net/control/channel.h"
#include "net/socket.h"

struct vmi_gateway;

/* The addresses that -gateway-address stands for. Blocks while the name is looked up. */
vmi_status vmi_gateway_find_outside(const struct vmi_host_port *host_port,
                                    struct vmi_ip_addresses *outside, struct vmi_error *error);

/* Takes over the listener. Other sites are told outside, or if that is NULL the listener's own
 * addresses. With secrets, which must outlive it, it is a standing gateway and admits mpiruns. */
struct vmi_gateway *vmi_gateway_start(struct event_base *base, const struct vmi_listener *listener,
                                      const struct vmi_ip_addresses *outside,
                                      const struct vmi_secrets *secrets);
/* Serves an mpirun in this process, on one end of a socket pair, which it takes over. */
void vmi_gateway_serve(struct vmi_gateway *gateway, int descriptor);
/* Takes NULL. */
void vmi_gateway_free(struct vmi_gateway *gateway);

#endif
