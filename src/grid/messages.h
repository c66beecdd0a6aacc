/* What mpirun, the CRM and the gateways tell each other, and the limits on it. */
#ifndef VMI_GRID_MESSAGES_H
#define VMI_GRID_MESSAGES_H

#include "net/control/channel.h"
#include "net/relay_wire.h"

enum {
    VMI_CRM_PORT = 7777,
    VMI_GATEWAY_PORT = 7779,
    VMI_GRID_RANK_LIMIT = 1 << 20,
    VMI_GRID_SITE_LIMIT = 256,
    VMI_GRID_NAME_LIMIT = 255, /* of a key, a site or a host */
    VMI_GRID_TEXT_LIMIT = 4095,
};

extern const struct vmi_protocol vmi_crm_protocol, vmi_gateway_protocol, vmi_site_protocol;

/* Where the connections of a pair of sites meet, as one of the two sees it. */
enum vmi_place {
    VMI_PLACE_UNKNOWN,
    VMI_PLACE_OURS,   /* their gateway dials ours */
    VMI_PLACE_THEIRS, /* ours dials theirs */
    VMI_PLACE_CRM,    /* both dial the CRM */
};

/* A client's first message is JOIN, RESUME or a query. */
enum vmi_crm_message {
    VMI_CRM_JOIN = 1, /* struct vmi_join */
    VMI_CRM_RESUME,   /* struct vmi_resume */
    VMI_CRM_PROBED,   /* site, whether our gateway can dial its gateway */
    VMI_CRM_ENDED,    /* exit code, and the reason if the job failed */
    VMI_CRM_LIST_ALLOCATORS,
    VMI_CRM_LIST_JOBS,
    /* From the CRM: */
    VMI_CRM_WAITING,   /* ranks so far, count, names of the sites, an earlier failure or "" */
    VMI_CRM_ALLOCATED, /* the receiver's site, struct vmi_grid_layout */
    VMI_CRM_ROUTE,     /* site, place */
    VMI_CRM_SITE_GONE, /* site */
    VMI_CRM_FAILED,    /* exit code, reason */
    VMI_CRM_ALLOCATOR, /* name, version */
    VMI_CRM_JOB,       /* struct vmi_job_record */
    VMI_CRM_EVENT,     /* time, text: of the last job */
    VMI_CRM_LIST_END,
    VMI_CRM_FULL, /* it has too many clients or jobs to take this one */
};

#define VMI_CRM_FULL_TEXT                                                                          \
    "the CRM has reached its limit on connections or on jobs. Try again later."

/* A gateway serves a job for as long as the job's mpirun keeps its channel. */
enum vmi_gateway_message {
    VMI_GATEWAY_OPEN = 1, /* pass, the CRM's HOST:PORT */
    VMI_GATEWAY_SITES,    /* our site, the CRM's pass, count, each site's address */
    VMI_GATEWAY_ROUTE,    /* site, place */
    VMI_GATEWAY_SUMMON,   /* both ways: the other site, ticket, a rank's addresses */
    /* From the gateway: */
    VMI_GATEWAY_OPENED,  /* its addresses for this site, and for other sites */
    VMI_GATEWAY_REFUSED, /* reason */
    VMI_GATEWAY_PROBED,  /* site, why it cannot be dialed or "" */
};

/* Between two mpiruns. */
enum vmi_site_message {
    VMI_SITE_GATHER = 1, /* blob */
    VMI_SITE_SIGNAL,     /* number */
    VMI_SITE_SUMMON,     /* ticket, a rank's addresses */
    VMI_SITE_FINISHED,   /* exit code */
    VMI_SITE_ABORTED,    /* exit code, reason */
    VMI_SITE_NOTICE,     /* blob */
};

/* After a read, the texts and blobs in these point into the reader's bytes. */
struct vmi_join {
    const char *key, *site, *allocator_uri, *command;
    const char *common_options; /* those on which all sites must agree */
    const char *failure;        /* empty, or why this site cannot take part */
    uint32_t total_ranks;
    bool root, check;
    struct vmi_relay_address gateway;
    struct vmi_reader hint;
    uint32_t host_count;
    const char **host_names;
    uint32_t *host_sizes;
    uint32_t ranks; /* their sum; set by the read */
    /* As in struct vmi_subjob_request; texts that are NULL there are empty here. */
    struct vmi_reader order;
    uint32_t position;
    const char *build;
};

void vmi_join_write(struct vmi_writer *writer, const struct vmi_join *join);
/* Checks every limit. Free the join whatever the result. */
vmi_status vmi_join_read(struct vmi_reader reader, struct vmi_join *join, struct vmi_error *error);
/* Frees the two arrays. */
void vmi_join_free(struct vmi_join *join);

/* Tells a CRM, perhaps a new one, of a job that already has its ranks. */
struct vmi_resume {
    uint64_t job;
    const char *key, *site_name, *command;
    uint32_t site, site_count, total_ranks;
    struct vmi_relay_pass relay;
};

void vmi_resume_write(struct vmi_writer *writer, const struct vmi_resume *resume);
bool vmi_resume_read(struct vmi_reader reader, struct vmi_resume *resume);

struct vmi_grid_layout {
    struct vmi_roster roster;           /* without rank and gateway */
    struct vmi_relay_pass relay;        /* at the CRM */
    struct vmi_relay_address *gateways; /* one for each site */
    const char *remark;                 /* for the user: the allocator's, and any warning */
};

void vmi_grid_layout_write(struct vmi_writer *writer, const struct vmi_grid_layout *layout);
/* Free the layout whatever the result. */
bool vmi_grid_layout_read(struct vmi_reader reader, struct vmi_grid_layout *layout);
void vmi_grid_layout_free(struct vmi_grid_layout *layout);

/* Whether text may be a key or the name of a site or host. */
bool vmi_grid_name_is_valid(const char *text);
/* The value of an option that names a service to dial. Does nothing if text is NULL. */
vmi_status vmi_service_host_port_parse(const char *option, const char *text, uint16_t default_port,
                                       struct vmi_host_port *host_port, struct vmi_error *error);
/* The body of FAILED, ENDED and ABORTED. */
struct vmi_writer vmi_outcome_write(int exit_code, const char *reason);

#endif
