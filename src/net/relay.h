/* How a daemon reaches a peer at another site through the sites' gateways.
 *
 * The result is a plain byte stream that ends at the peer's listener, which sees an ordinary
 * connection. The relays cannot read the TLS that the daemons run over it. They pass on an orderly
 * close and a reset as what they are. Either end of a pair can call, whatever NAT lies between.
 *
 * roster.gateway is a secret, like roster.key: it lets its holder use the gateway. */
#ifndef VMI_NET_RELAY_H
#define VMI_NET_RELAY_H

#include "net/call.h"
#include "util/job/roster.h"

/* listener holds the addresses from the peer's address. Go on with net/call.h. The call gives up by
 * itself within 15 s; after a failure a new one may succeed. VMI_UNSUPPORTED: there is no gateway.
 *
 * The gateways have spent up to 1 s of the start-up on finding their own routes. */
vmi_status vmi_relay_call(const struct vmi_roster *roster, uint32_t site,
                          const struct vmi_ip_addresses *listener, struct vmi_call **call,
                          struct vmi_error *error);

/* Whether neither site's gateway could dial the other's, so that daemons are unlikely to. */
bool vmi_relay_is_likely_needed(const struct vmi_roster *roster, uint32_t site);

#endif
