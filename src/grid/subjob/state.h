/* What the subjob's files share. Messages only record what has happened and call vmi_subjob_nudge;
 * subjob.c then tells mpirun, from an event of its own, so no handler runs inside another. */
#ifndef VMI_GRID_SUBJOB_STATE_H
#define VMI_GRID_SUBJOB_STATE_H

#include "grid/gateway/gateway.h"
#include "grid/messages.h"
#include "grid/subjob/site_channel.h"
#include "grid/subjob/subjob.h"
#include "grid/uplink.h"
#include "net/control/connector.h"
#include "util/list.h"

struct vmi_blob {
    struct vmi_list node;
    size_t size;
    uint8_t bytes[];
};

struct vmi_subjob_site {
    struct vmi_site_channel *channel; /* NULL for our own */
    enum vmi_place place;
    char *probe_failure; /* NULL until its gateway has been probed; empty if it answered */
    struct vmi_list blobs;
    bool met, finished, closed;
};

struct vmi_subjob_gateway {
    struct vmi_gateway *embedded;
    int socket; /* to the embedded one */
    struct vmi_uplink *uplink;
    bool opened, has_given_address;
    struct vmi_relay_address inside;
    struct vmi_ip_addresses outside;
    struct vmi_writer blob; /* for the roster */
};

struct vmi_subjob {
    struct event_base *base;
    struct vmi_subjob_handlers handlers;
    struct vmi_config config;
    uint64_t started, sync_timeout;
    char *secret_file;
    struct vmi_secret secret; /* from that file */
    struct vmi_private_crm *private_crm;
    struct vmi_host_port crm_host_port, gateway_host_port;
    bool standing_gateway;
    struct vmi_writer join_bytes;
    struct vmi_join join; /* points into them */
    struct event *nudge, *secret_poll, *sync_limit, *waiting_notice, *end_limit;

    struct vmi_subjob_gateway gateway;
    struct vmi_uplink *crm;
    char *waiting_state; /* who has joined, as a phrase */
    bool waiting_shown;

    struct vmi_writer layout_bytes;
    struct vmi_grid_layout layout; /* points into them */
    struct vmi_allocation allocation;
    struct vmi_site_channel_setup channel_setup;
    struct vmi_subjob_site *sites; /* NULL until the CRM has allocated */
    uint32_t site_count;
    uint64_t signals;        /* a bit for each that mpirun is still to hear of */
    struct vmi_list notices; /* of blobs, likewise */

    bool running, finished, failed, failure_reported, crm_told, crm_closed, out_of_time, ended;
    int exit_code;
    struct vmi_error failure;
};

#define VMI_FAREWELL_TIME (1500 * VMI_MILLISECOND)

/* Each file calls only those that come before it here. */

/* news.c */
void vmi_subjob_tell_gateway_sites(struct vmi_subjob *subjob);
void vmi_subjob_tell_gateway_route(struct vmi_subjob *subjob, uint32_t site);
void vmi_subjob_tell_sites(struct vmi_subjob *subjob, uint16_t type, const void *body, size_t size);
void vmi_subjob_nudge(struct vmi_subjob *subjob);
/* For a failure that is seen here. The other sites are told. */
void vmi_subjob_fail(struct vmi_subjob *subjob, const char *format, ...)
    __attribute__((format(printf, 2, 3)));
/* For a failure that comes as an exit code and a reason in a message. */
void vmi_subjob_take_failure(struct vmi_subjob *subjob, struct vmi_reader *body);

/* sites.c */
void vmi_subjob_create_sites(struct vmi_subjob *subjob);
/* Hands the oldest gather to mpirun if it is complete, and returns whether it was. */
bool vmi_subjob_complete_gather(struct vmi_subjob *subjob);
/* Ends the channels on which both ends have said their last. Returns whether all have ended. */
bool vmi_subjob_close_sites(struct vmi_subjob *subjob);
void vmi_subjob_free_sites(struct vmi_subjob *subjob);

/* crm.c */
void vmi_subjob_join(struct vmi_subjob *subjob);
void vmi_subjob_tell_crm_probe(struct vmi_subjob *subjob, uint32_t site);
void vmi_subjob_leave_crm(struct vmi_subjob *subjob);
void vmi_subjob_show_waiting(struct vmi_subjob *subjob);

/* gateway.c */
vmi_status vmi_subjob_prepare_gateway(struct vmi_subjob *subjob, const char *address,
                                      struct vmi_error *error);
/* Joins the CRM once the gateway is open. */
void vmi_subjob_open_gateway(struct vmi_subjob *subjob);
/* For the roster, once all routes are known. */
struct vmi_reader vmi_subjob_describe_gateway(struct vmi_subjob *subjob);
void vmi_subjob_free_gateway(struct vmi_subjob *subjob);

#endif
