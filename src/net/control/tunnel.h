/* Messages and any number of byte streams, over one channel after another. Nothing is lost or
 * doubled when a channel is replaced.
 *
 * A stream joins a socket at each end. It has its own window, so one whose reader stalls holds up
 * no other. A half close, a close and a reset each arrive as what they were.
 *
 * The opening end can be killed in the middle of a message. Whoever shares its descriptor may then
 * write zeros to it, without end. The other end takes those for a farewell, and drops the torn
 * message. */
#ifndef VMI_NET_CONTROL_TUNNEL_H
#define VMI_NET_CONTROL_TUNNEL_H

#include "net/control/numbered.h"

enum {
    VMI_TUNNEL_STREAM_LIMIT = 4096,
    VMI_TUNNEL_WINDOW = 4 << 20,
    VMI_TUNNEL_TYPE_LIMIT = 1000, /* of the owner's messages */
};

struct vmi_tunnel;

/* A handler may detach the tunnel, but not free it. */
struct vmi_tunnel_handlers {
    void *context;
    void (*message)(void *context, uint16_t type, struct vmi_reader *body);
    /* The other end has opened a stream. Returns our socket for it, or -1. */
    int (*accept)(void *context, uint16_t purpose);
    /* The channel is gone. After VMI_INVALID, or VMI_REFUSED for a farewell, no other can help. */
    void (*broken)(void *context, vmi_status status, const char *reason);
};

/* One end of each tunnel is its opener. */
struct vmi_tunnel *vmi_tunnel_create(struct event_base *base, bool is_opener,
                                     const struct vmi_tunnel_handlers *handlers);
/* Closes its streams. Takes NULL. */
void vmi_tunnel_free(struct vmi_tunnel *tunnel);

/* Takes over a channel that is ready, in place of any other. */
void vmi_tunnel_attach(struct vmi_tunnel *tunnel, struct vmi_channel *channel);
void vmi_tunnel_detach(struct vmi_tunnel *tunnel);
/* Sends a heartbeat, and returns for how many calls in a row nothing has arrived. */
uint64_t vmi_tunnel_tick(struct vmi_tunnel *tunnel);

/* Frees the body. */
void vmi_tunnel_send(struct vmi_tunnel *tunnel, uint16_t type, struct vmi_writer *body);
/* Takes over the socket, which may still be connecting. Past the limit, it is just closed. */
void vmi_tunnel_open(struct vmi_tunnel *tunnel, uint16_t purpose, int descriptor);

#endif
