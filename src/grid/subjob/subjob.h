/* mpirun's part in a grid job, on its event loop: joining at the CRM, the site's gateway, and the
 * channels to the other sites' mpiruns.
 *
 *   start ... allocated ... (gather ... gathered)* ... finish ... ended
 *
 * failed may come at any point before ended, once. Whatever happens, mpirun calls
 * vmi_subjob_finish when its ranks are gone, and runs the loop until ended. Handlers run only from
 * the loop, never inside one of these calls. The subjob itself prints who has joined while it
 * waits, and its gateway's routes; it prints no failure. */
#ifndef VMI_GRID_SUBJOB_SUBJOB_H
#define VMI_GRID_SUBJOB_SUBJOB_H

#include "grid/messages.h"
#include "util/job/roster.h"

struct event_base;
struct vmi_subjob;

struct vmi_subjob_host {
    const char *name;
    uint32_t ranks; /* at least 1 */
};

/* For a CRM that is inside mpirun -grid, which also tells the user who has joined. */
struct vmi_private_crm {
    struct vmi_secret secret;
    uint32_t position; /* sites are numbered in this order */
    /* For each site: whether it reaches the CRM over its remote shell's connection. */
    bool is_tunnelled[VMI_GRID_SITE_LIMIT];
};

/* Everything is copied. Text that the user did not give is NULL. */
struct vmi_subjob_request {
    const char *crm;             /* -grid-crm */
    const char *key;             /* -key */
    const char *secret_file;     /* -grid-secret */
    const char *site;            /* -site */
    const char *allocator_uri;   /* -allocator-uri */
    const char *gateway;         /* -gateway */
    const char *gateway_address; /* -gateway-address */
    uint32_t total_ranks;        /* -grid-procs */
    bool root;                   /* -grid-root */
    /* -grid-check: each host has one rank, and they are numbered in order. Towards -grid-procs,
     * the subjob counts as checked_ranks. */
    bool check;
    uint32_t checked_ranks;
    uint64_t sync_timeout; /* -job-sync-timeout, which here covers the time until allocated */
    const struct vmi_config *config; /* for iface, the ports, link_timeout and coll */
    const struct vmi_subjob_host *hosts;
    uint32_t host_count;
    /* The host of each rank, as a u32, from this site's lowest number up. Empty: the allocator's.
     */
    struct vmi_reader order;
    const char *program, *arguments; /* for the allocator and vmi_crm_query */
    const char *build; /* the program's file name, a slash, and a digest of the file */
    const struct vmi_private_crm *private_crm;
    /* Why this site cannot take part. The CRM then fails the job for those that wait, and those
     * that join before we finish. */
    const char *failure;
    struct vmi_reader profile; /* for the allocator; may be empty */
};

/* Lasts until vmi_subjob_free. */
struct vmi_allocation {
    /* rank is 0. Sites are numbered by arrival, and hosts site by site. The key and
     * the gateway are secrets, for this site's ranks. */
    struct vmi_roster roster;
    uint32_t site;       /* ours */
    uint32_t first_host; /* hosts[i] of the request is host first_host + i of the roster */
    const char *remark;  /* the CRM's, or empty. The subjob prints it, unless the CRM is private */
};

struct vmi_subjob_handlers {
    void *context;
    /* Every site has joined, and can be reached. */
    void (*allocated)(void *context, const struct vmi_allocation *allocation);
    /* One blob for each site, ours too, lasting for the call. */
    void (*gathered)(void *context, const struct vmi_reader *blobs, uint32_t site_count);
    /* Another site called vmi_subjob_signal. */
    void (*signalled)(void *context, int signal_number);
    /* The job cannot start or go on: print the reason, end the ranks, and finish. The other sites
     * have been told. Not called after our own vmi_subjob_abort. */
    void (*failed)(void *context, int exit_code, const char *reason);
    /* The job's exit code: the first that was not 0, at any site. The subjob may be freed here. */
    void (*ended)(void *context, int exit_code);
    /* Optional: another site called vmi_subjob_tell. The blob lasts for the call. */
    void (*told)(void *context, struct vmi_reader blob);
};

/* Whether the request's text and numbers make sense, ignoring its hosts and config. It touches
 * neither files nor the network, so mpirun can call it before anything starts, and exit with 2. */
vmi_status vmi_subjob_validate(const struct vmi_subjob_request *request, struct vmi_error *error);

/* The port of -gateway-address, or 0. */
uint16_t vmi_subjob_forwarded_port(const struct vmi_subjob_request *request);

/* A CRM or a default secret that is not there yet is given a few seconds to appear. After an error
 * here there is no subjob. */
vmi_status vmi_subjob_start(struct event_base *base, const struct vmi_subjob_request *request,
                            const struct vmi_subjob_handlers *handlers, struct vmi_subjob **subjob,
                            struct vmi_error *error);

/* An all-gather, and so a barrier, of all sites. The nth call at each site belongs to the nth
 * gathered; several may be under way. If a site finishes without its call, the job fails. */
void vmi_subjob_gather(struct vmi_subjob *subjob, const void *blob, size_t size);
/* To every other site. Before allocated it does nothing. */
void vmi_subjob_signal(struct vmi_subjob *subjob, int signal_number);
/* Likewise. It arrives before any gather that this site joins later has completed, or else
 * before ended, even after a failure, unless that comes for lack of time. */
void vmi_subjob_tell(struct vmi_subjob *subjob, const void *blob, size_t size);
/* Makes every other site fail with this code and reason, to which our site's name is added. While
 * the job still waits for sites, this subjob only withdraws. After a failure it does nothing. */
void vmi_subjob_abort(struct vmi_subjob *subjob, int exit_code, const char *reason);
/* Our ranks are gone. ended follows when all sites have finished, or within 2 s after a failure. */
void vmi_subjob_finish(struct vmi_subjob *subjob, int exit_code);
/* At any time outside the handlers, or in ended. Takes NULL. */
void vmi_subjob_free(struct vmi_subjob *subjob);

#endif
