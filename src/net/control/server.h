/* A service's listener, on libevent. It hands over only clients that have proven a secret. The
 * others get VMI_HANDSHAKE_SECONDS, and when there are too many of them the oldest is dropped, so
 * idle and slow connections cannot keep an honest client out. */
#ifndef VMI_NET_CONTROL_SERVER_H
#define VMI_NET_CONTROL_SERVER_H

#include "net/control/channel.h"

struct vmi_server;
struct vmi_switchboard;

/* What this points to outlives the server. */
struct vmi_server_setup {
    const struct vmi_protocol *protocol;
    const struct vmi_secrets *secrets; /* NULL: no channels, only the switchboard */
    void *context;
    /* The channel is the handler's, which calls vmi_channel_set_handlers or frees it. */
    void (*admit)(void *context, struct vmi_channel *channel, const struct vmi_secret *user);
    struct vmi_switchboard *switchboard; /* optional: serves relay calls on the same port */
};

/* Takes over the listening socket. */
struct vmi_server *vmi_server_start(struct event_base *base, int listener,
                                    const struct vmi_server_setup *setup);
/* Channels that were admitted stay. Takes NULL. */
void vmi_server_free(struct vmi_server *server);

/* The life of a service's process: ignores SIGPIPE, raises the limit on descriptors, and runs the
 * loop until SIGINT or SIGTERM. */
void vmi_server_run(struct event_base *base);

/* How many descriptors this process may open, and raising that as far as it is allowed. */
size_t vmi_descriptor_limit(void);
void vmi_descriptor_limit_raise(void);

#endif
