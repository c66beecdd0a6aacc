/* What the three parties of mpirun -grid say to each other.
 *
 *     front ══ tunnel, over the remote shell ══ vmi_agent ── console, over TLS ── the site's mpirun
 *
 * The front is the mpirun that the user started. The agent outlives a login, and runs the site's
 * mpirun, perhaps under a batch system, with three streams of the tunnel as its standard ones.
 * Numbers are u32 unless said. */
#ifndef VMI_LAUNCH_AGENT_PROTOCOL_H
#define VMI_LAUNCH_AGENT_PROTOCOL_H

#include "net/control/tunnel.h"
#include "util/words.h"

extern const struct vmi_protocol vmi_agent_protocol;

/* The only argument of a site's mpirun. A size and a struct vmi_site_job open its input. */
#define VMI_SITE_JOB_ARGUMENT "-job-from-agent"
/* With this, vmi_agent is the far end of a transfer. */
#define VMI_AGENT_FILES_ARGUMENT "-files"

enum { VMI_AGENT_TICKS_PER_SECOND = 2 };

/* The first message on a channel to an agent, and its answer. */
enum vmi_agent_opening {
    VMI_AGENT_BEGIN = VMI_NUMBERED_OWN_TYPE, /* our version, struct vmi_agent_setup */
    VMI_AGENT_RESUME,                        /* the secret, the first agent's addresses and host */
    VMI_AGENT_CONSOLE,                       /* from the site's mpirun; it gets no answer */
    VMI_AGENT_WELCOME,                       /* after BEGIN: struct vmi_agent_contact */
    VMI_AGENT_OTHER_VERSION,                 /* its own */
    VMI_AGENT_REFUSAL,                       /* reason */
};

enum vmi_agent_stream {
    VMI_AGENT_INPUT,
    VMI_AGENT_OUTPUT,
    VMI_AGENT_ERRORS,
    VMI_AGENT_FILES, /* a transfer */
    VMI_AGENT_CRM,   /* the only kind that the agent opens */
};

enum vmi_agent_message {
    /* From the front. */
    VMI_AGENT_SETTLED = 16, /* it has the welcome, so another login may follow this one */
    VMI_AGENT_START,        /* the words of -submit */
    VMI_AGENT_STOP,
    /* From the agent. */
    VMI_AGENT_ROUTE,  /* u8: whether it can dial the CRM */
    VMI_AGENT_EXITED, /* wait status */

    /* The agent passes the rest on. From the front: */
    VMI_CONSOLE_JOIN = 64, /* ranks of all sites, the allocator's hint, u8 is_tunnelled of each */
    VMI_CONSOLE_SIGNAL,    /* signal */
    VMI_CONSOLE_STOP,
    /* From the site's mpirun: */
    VMI_CONSOLE_OPENED = 128,
    VMI_CONSOLE_READY,   /* ranks */
    VMI_CONSOLE_REMARK,  /* text for the user, or none */
    VMI_CONSOLE_STARTED, /* u8: whether it has rank 0 */
    VMI_CONSOLE_FAILED,  /* exit code, u8: whether the reason says at which site, reason */
    VMI_CONSOLE_WAITS,   /* u8: whether any rank has called MPI_Init, (rank, text)* */
    VMI_CONSOLE_PULSE,   /* site, u64 time, struct vmi_pulse */
    VMI_CONSOLE_PROFILE, /* bytes */
    VMI_CONSOLE_RENAMED, /* words: files that it collected from its hosts under new names */
    VMI_CONSOLE_ENDED,   /* exit code */
};

/* After a read, texts point into the reader's bytes. */
struct vmi_agent_setup {
    struct vmi_secret secret;
    uint32_t patience; /* seconds for which it waits for a new login */
    struct vmi_ip_addresses crm;
    /* The working directory is the first of these if that can be used, and else the second, which
     * is made. They may be relative to where a login starts. */
    const char *usual_directory, *own_directory;
    bool stages;
    bool serves_other_hosts; /* the site's gateway may be on one */
    const char *iface;
    uint16_t port_low, port_high;
};

struct vmi_agent_contact {
    const char *host, *directory;
    struct vmi_ip_addresses addresses;    /* for consoles and new logins */
    const char *crm_here, *crm_elsewhere; /* -grid-crm on its host, and on others */
};

struct vmi_site_job {
    struct vmi_secret secret;
    struct vmi_agent_contact agent;
    const char *site, *place; /* its name; FILE:LINE */
    uint32_t position;
    bool has_standing_gateway, writes_to_file[2];
    const char *helper_folder; /* the front's */
    struct vmi_words variables, arguments;
};

void vmi_agent_setup_write(struct vmi_writer *writer, const struct vmi_agent_setup *setup);
struct vmi_agent_setup vmi_agent_setup_read(struct vmi_reader *reader);
void vmi_agent_contact_write(struct vmi_writer *writer, const struct vmi_agent_contact *contact);
struct vmi_agent_contact vmi_agent_contact_read(struct vmi_reader *reader);
void vmi_site_job_write(struct vmi_writer *writer, const struct vmi_site_job *job);
struct vmi_site_job vmi_site_job_read(struct vmi_reader *reader);

/* Keeps to the rules, but takes loopback on a host that lacks the interface. */
struct vmi_listener;
struct vmi_listen_rules;
vmi_status vmi_listen_where_possible(const struct vmi_listen_rules *rules,
                                     struct vmi_listener *listener, struct vmi_error *error);

/* Calls a listener that has the secret, at whichever of its addresses answers first. */
struct vmi_channel *vmi_agent_call(struct event_base *base,
                                   const struct vmi_ip_addresses *addresses,
                                   const struct vmi_secret *secret,
                                   const struct vmi_channel_handlers *handlers);

#endif
