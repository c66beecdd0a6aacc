/* What a gateway knows of one job, shared by gateway.c and pending_relay.c. */
#ifndef VMI_GRID_GATEWAY_LEASE_H
#define VMI_GRID_GATEWAY_LEASE_H

#include "grid/meeting.h"
#include "grid/messages.h"
#include "net/control/connector.h"
#include "net/control/switchboard.h"

struct vmi_lease_site {
    struct vmi_lease *lease;
    struct vmi_relay_address gateway;
    enum vmi_place place;
    struct vmi_connector probe;
};

struct vmi_lease {
    struct vmi_list node;
    struct vmi_gateway *gateway;
    struct event_base *base;
    struct vmi_channel *channel;
    bool opened;
    struct vmi_relay_account account;
    struct vmi_lookup crm_lookup;
    struct vmi_relay_address crm;
    uint32_t own_site, site_count;
    struct vmi_lease_site *sites;
    struct vmi_meeting_place place;
    struct vmi_list pending_relays;
};

/* A pending relay is a connection that the gateway is still setting up. */

/* The serve of the lease's account. */
void vmi_pending_relay_serve(void *context, int descriptor, struct vmi_reader *request);
/* Acts on a VMI_GATEWAY_SUMMON. */
void vmi_pending_relay_answer_summons(struct vmi_lease *lease, struct vmi_reader *summons);
void vmi_pending_relays_cancel(struct vmi_lease *lease);

#endif
