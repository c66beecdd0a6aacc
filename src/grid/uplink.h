/* mpirun's channel to a service, the CRM or its gateway, which is dialed again when it breaks.
 * What was in flight is lost, so the owner restates its wishes on each new connection. */
#ifndef VMI_GRID_UPLINK_H
#define VMI_GRID_UPLINK_H

#include "net/control/channel.h"
#include "net/relay_wire.h"
#include "util/clock.h"

/* How long a service that has never answered, or its secret, may still be starting. */
#define VMI_STARTUP_PATIENCE (3 * VMI_SECOND)

struct vmi_uplink;

/* What this points to outlives the uplink. */
struct vmi_uplink_setup {
    struct event_base *base;
    const char *title; /* such as "the CRM" */
    const struct vmi_protocol *protocol;
    struct vmi_host_port host_port;
    const struct vmi_secret *secret;
    const struct vmi_relay_address *gateway; /* for the CRM: the way out of the site */
    const int *descriptor;                   /* for a service in this process: a socket to it */
    uint64_t patience;                       /* for a service that has answered before */
    bool is_awaited;                         /* one that has not gets that patience too */
    void *context;
    void (*connected)(void *context);
    void (*message)(void *context, uint16_t type, struct vmi_reader *body);
    /* The last call. reason is NULL after vmi_uplink_close. */
    void (*ended)(void *context, const char *reason);
};

struct vmi_uplink *vmi_uplink_start(const struct vmi_uplink_setup *setup);
/* Frees the body. While there is no connection, that is all. */
void vmi_uplink_send(struct vmi_uplink *uplink, uint16_t type, struct vmi_writer *body);
/* From now on it tries for ever. */
void vmi_uplink_persist(struct vmi_uplink *uplink);
/* The service's end of the connection. False if there is none over IP. */
bool vmi_uplink_address(const struct vmi_uplink *uplink, struct vmi_ip_address *address);
/* Sends what is left. Returns whether ended will follow. */
bool vmi_uplink_close(struct vmi_uplink *uplink);
/* Takes NULL. */
void vmi_uplink_free(struct vmi_uplink *uplink);

/* A call through the site's gateway. The plan points to the address and the request. */
struct vmi_call_plan vmi_gateway_call_plan(const struct vmi_relay_address *gateway,
                                           const struct vmi_writer *request);

#endif
