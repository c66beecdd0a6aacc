/* Looking up a name, and making a net/call.h, on libevent. Each is a member of its owner, idle
 * when all zeros. It is idle again when done runs, which is always from the loop. */
#ifndef VMI_NET_CONTROL_CONNECTOR_H
#define VMI_NET_CONTROL_CONNECTOR_H

#include "net/call.h"

struct event;
struct event_base;

/* addresses is NULL after a failure. */
typedef void vmi_lookup_done(void *context, const struct vmi_ip_addresses *addresses,
                             const char *failure);

struct vmi_lookup {
    struct event *event;
    vmi_lookup_done *done;
    void *context;
};

void vmi_lookup_start(struct vmi_lookup *lookup, struct event_base *base,
                      const struct vmi_host_port *host_port, vmi_lookup_done *done, void *context);
void vmi_lookup_cancel(struct vmi_lookup *lookup);

/* descriptor is -1 after a failure. */
typedef void vmi_connector_done(void *context, int descriptor, const char *failure);

struct vmi_connector {
    struct event *event;
    struct vmi_call *call;
    vmi_connector_done *done;
    void *context;
};

void vmi_connector_start(struct vmi_connector *connector, struct event_base *base,
                         const struct vmi_call_plan *plan, vmi_connector_done *done, void *context);
void vmi_connector_cancel(struct vmi_connector *connector);

#endif
