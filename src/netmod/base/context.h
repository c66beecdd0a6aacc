/* What the links, the connection manager and the devices of one process all stand on. */
#ifndef VMI_NETMOD_BASE_CONTEXT_H
#define VMI_NETMOD_BASE_CONTEXT_H

#include "netmod/base/link_thread.h"
#include "netmod/base/peers.h"
#include "util/job/counters.h"

/* The process is the application's, so only the front end changes it. */
struct vmi_process_hooks {
    /* This many connections are open, or being made. */
    void (*cover_connections)(unsigned count);
    void (*socket_failed)(void);
    /* For a library that takes its settings from the environment as it starts. */
    void (*set_variable)(const char *name, const char *value);
    void (*restore_variables)(void);
};

/* A front end that has no job, and meets all its peers as guests. For it, much is different:
 *   - Whoever has our address may call, and is held from then on.
 *   - A guest keeps its entry after its link has ended, so the front end hears of none twice.
 *   - Links resume, on this host too. -tls off at both ends gives that up, with encryption.
 *   - A guest whose addresses all refuse calls has ended.
 *   - Guests on this host get single copies. */
struct vmi_standalone {
    void *front_end; /* each guest gets it */
    size_t address_limit;
};

struct vmi_context {
    const struct vmi_config *config;
    const struct vmi_roster *roster;
    const struct vmi_process_hooks *process;
    struct vmi_counters *counters;
    struct vmi_peers *peers;
    struct vmi_link_thread *thread;
    uint16_t loopback_port;                  /* as in struct vmi_links_setup */
    const struct vmi_standalone *standalone; /* NULL in a job */
};

#endif
