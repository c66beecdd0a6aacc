/* What the main programs of the services share. Failures end the process. */
#ifndef VMI_NET_CONTROL_SERVICE_H
#define VMI_NET_CONTROL_SERVICE_H

#include "net/control/server.h"
#include "net/socket.h"
#include "util/options.h"

/* A service numbers its own options from VMI_SERVICE_OWN_OPTION. */
enum { VMI_SERVICE_LISTEN, VMI_SERVICE_SECRET, VMI_SERVICE_VERBOSE, VMI_SERVICE_OWN_OPTION };

#define VMI_SERVICE_SECRET_HELP                                                                    \
    "A user's secret, or a directory of them; may be repeated (default: ~/.vmi/secret)"

struct vmi_service {
    const struct vmi_command *command;
    struct vmi_host_port host_port; /* the caller sets the default port */
    bool makes_secret;              /* if its file is missing */
    bool host_port_given;
    const char **secret_files; /* ends with NULL */
    struct vmi_secrets secrets;
    struct vmi_listener listener;
    struct event_base *base;
};

/* The value of the service's own option n goes to own_values[n]. */
void vmi_service_parse(struct vmi_service *service, int argc, char **argv, const char **own_values);
/* Loads or makes the secrets, and only then listens. */
void vmi_service_open(struct vmi_service *service);
/* Until SIGINT or SIGTERM. */
void vmi_service_run(const struct vmi_service *service);
void vmi_service_close(struct vmi_service *service);

#endif
