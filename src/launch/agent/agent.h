/* vmi_agent's state, and what its files offer each other. Each calls only those before it here. */
#ifndef VMI_LAUNCH_AGENT_AGENT_H
#define VMI_LAUNCH_AGENT_AGENT_H

#include "launch/agent_protocol.h"
#include "launch/process.h"

struct agent {
    struct event_base *base;
    struct vmi_agent_setup setup;
    struct vmi_tunnel *tunnel;
};

extern const struct agent *const agent;

/* children.c */
void children_start(void);
/* Our socket for a stream that the front has opened, or -1. */
int children_accept_stream(enum vmi_agent_stream purpose);
void children_start_mpirun(struct vmi_words *submit);
/* Ends the site's mpirun or its place in a queue: after so many seconds, and at last by force. */
void children_stop_mpirun(unsigned seconds);
/* Exits once they have. */
void children_leave(void);

/* crm_port.c */
/* Listens in the CRM's place, and fills in those fields of the contact. */
vmi_status crm_port_open(struct vmi_agent_contact *contact, struct vmi_error *error);
/* Tells the front whether the CRM can be dialed from here. */
void crm_port_probe(void);

/* handover.c */
/* For a new login: passes all between its channel and the first agent, and exits at the end. */
void handover_start(struct vmi_channel *channel, struct vmi_reader *resume);

#endif
