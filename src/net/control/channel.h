/* A control channel on libevent: typed messages, whole and in order, over a pair of descriptors or
 * over TLS. Each end first names its protocol and version, and a mismatch closes the channel with
 * a reason. Handlers run only from the event loop, and may free the channel. */
#ifndef VMI_NET_CONTROL_CHANNEL_H
#define VMI_NET_CONTROL_CHANNEL_H

#include "net/address.h"
#include "net/tls.h"

struct event_base;
struct vmi_channel;

/* Must outlive its channels. */
struct vmi_protocol {
    const char *name; /* at most 15 characters */
    uint32_t version;
    uint32_t message_limit; /* the largest body that is accepted */
};

struct vmi_channel_handlers {
    void *context;
    /* body lasts for the call. */
    void (*message)(void *context, uint16_t type, struct vmi_reader *body);
    /* The last call; the owner still frees the channel. Messages that arrived come first.
     *   VMI_CLOSED   the peer closed its end in order
     *   VMI_REFUSED  the keys differ
     *   VMI_INVALID  the peer speaks another protocol or version, or broke a limit
     * and VMI_NOT_FOUND for an unknown host, VMI_TIMEOUT or VMI_FAILED. */
    void (*closed)(void *context, vmi_status status, const char *reason);
    /* Optional: the peer has proven its key and named the right protocol. */
    void (*ready)(void *context);
    /* Optional: the backlog has fallen to nothing. */
    void (*drained)(void *context);
};

/* Each of these five copies the handlers, and takes over its descriptors. Messages may be sent at
 * once. A TLS channel that is not ready in VMI_HANDSHAKE_SECONDS closes. */
enum { VMI_HANDSHAKE_SECONDS = 10 };

/* Pipes or sockets, made non-blocking here; input may equal output. Text that comes before the
 * peer's first words, such as a login script's, is skipped. With pipes, ignore SIGPIPE. */
struct vmi_channel *vmi_channel_open(struct event_base *base, int input, int output,
                                     const struct vmi_protocol *protocol,
                                     const struct vmi_channel_handlers *handlers);
/* Looks the host up, connects, and proves the secret, to a net/control/server.h. */
struct vmi_channel *vmi_channel_dial(struct event_base *base, const struct vmi_host_port *host_port,
                                     const struct vmi_secret *secret,
                                     const struct vmi_protocol *protocol,
                                     const struct vmi_channel_handlers *handlers);
/* The same for a listener whose addresses are known. */
struct vmi_channel *vmi_channel_call(struct event_base *base,
                                     const struct vmi_ip_addresses *addresses,
                                     const struct vmi_secret *secret,
                                     const struct vmi_protocol *protocol,
                                     const struct vmi_channel_handlers *handlers);
/* The two ends of TLS on a socket that is connected. secrets must outlive the handshake. */
struct vmi_channel *vmi_channel_connect(struct event_base *base, int descriptor,
                                        const struct vmi_secret *secret,
                                        const struct vmi_protocol *protocol,
                                        const struct vmi_channel_handlers *handlers);
struct vmi_channel *vmi_channel_accept(struct event_base *base, int descriptor,
                                       const struct vmi_secrets *secrets,
                                       const struct vmi_protocol *protocol,
                                       const struct vmi_channel_handlers *handlers);

void vmi_channel_set_handlers(struct vmi_channel *channel,
                              const struct vmi_channel_handlers *handlers);

/* Copies the body and never blocks or fails; on a closed channel it does nothing. A sender of bulk
 * watches the backlog, and goes on when drained is called. */
void vmi_channel_send(struct vmi_channel *channel, uint16_t type, const void *body, size_t size);
/* Sends what the writer holds, and frees it. */
void vmi_channel_send_writer(struct vmi_channel *channel, uint16_t type, struct vmi_writer *body);
size_t vmi_channel_backlog(const struct vmi_channel *channel);
/* When bytes last arrived, by vmi_clock_now. */
uint64_t vmi_channel_last_heard(const struct vmi_channel *channel);
/* The socket or the input; -1 while there is none. */
int vmi_channel_descriptor(const struct vmi_channel *channel);
/* Which of its secrets the peer of an open, accepted channel has proven; else NULL. */
const struct vmi_secret *vmi_channel_user(const struct vmi_channel *channel);

/* Sends the backlog and then closes our direction, so that the peer's closed is called. Messages
 * still arrive, until our own closed. */
void vmi_channel_finish(struct vmi_channel *channel);
/* Closes at once, and drops the backlog. Takes NULL. */
void vmi_channel_free(struct vmi_channel *channel);
/* The same, but a peer over TCP sees a reset, and so does not take us for gone. */
void vmi_channel_reset(struct vmi_channel *channel);

#endif
