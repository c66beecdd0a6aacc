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

struct vmi_context {
    const struct vmi_config *config;
    const struct vmi_roster *roster;
    const struct vmi_process_hooks *process;
    struct vmi_counters *counters;
    struct vmi_peers *peers;
    struct vmi_link_thread *thread;
    uint16_t loopback_port; /* as in struct vmi_links_setup */
};

#endif
