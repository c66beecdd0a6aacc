/* What a gateway knows of one job, shared by gateway.c and errand.c. */
#ifndef VMI_GRID_LEASE_H
#define VMI_GRID_LEASE_H

#include "grid/meeting.h"
#include "grid/messages.h"
#include "net/connector.h"
#include "net/switchboard.h"

struct vmi_lease_site {
    struct vmi_lease *lease;
    struct vmi_relay_card gateway;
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
    struct vmi_relay_card crm;
    struct vmi_throttle *throttle;
    uint32_t own_site, site_count;
    struct vmi_lease_site *sites;
    struct vmi_meeting_place place;
    struct vmi_list errands;
};

/* An errand is a connection that the gateway is still setting up. */

/* The serve of the lease's account. */
void vmi_errand_serve(void *context, int descriptor, struct vmi_reader *request);
/* Acts on a VMI_GATEWAY_SUMMON. */
void vmi_errand_answer_summons(struct vmi_lease *lease, struct vmi_reader *summons);
void vmi_errands_cancel(struct vmi_lease *lease);

#endif
