/* The TCP device. Its rails can be used at once: they dial at the first send, find a route, prove
 * the job's key, and between sites encrypt and resume. All that needs a thread that runs while the
 * rank computes, so the link layer opens and serves this device through the calls below. No two
 * calls overlap, whether these or those of vmi_device_ops. */
#ifndef VMI_NETMOD_DEVICE_TCP_H
#define VMI_NETMOD_DEVICE_TCP_H

#include "netmod/device/device.h"

struct vmi_tcp;

/* Each gets the owner's context. */
struct vmi_tcp_hooks {
    /* What vmi_tcp_open wrote at that rank. */
    vmi_status (*find_card)(void *context, uint32_t rank, struct vmi_reader *card,
                            struct vmi_error *error);
    /* Asks for a call of vmi_tcp_serve by that time. */
    void (*serve_by)(void *context, uint64_t deadline);
    /* Ends the rank's sleep. */
    void (*wake)(void *context);
    /* Whether the pair has something to settle on its first connection, before any frame. If so,
     * each end speaks at turn 0, then answers what it heard, until both have nothing to say. */
    bool (*must_confer)(void *context, uint32_t peer);
    void (*confer)(void *context, uint32_t peer, unsigned turn, struct vmi_reader *heard,
                   struct vmi_writer *said);
    /* The peer has been out of reach for the whole of -link-timeout. */
    void (*timed_out)(void *context, uint32_t peer, const struct vmi_error *why);
};

/* With a NULL card the device serves guests alone, and does not listen yet. */
vmi_status vmi_tcp_open(const struct vmi_device_setup *setup, const struct vmi_tcp_hooks *hooks,
                        struct vmi_writer *card, struct vmi_tcp **tcp, struct vmi_error *error);
struct vmi_device *vmi_tcp_device(struct vmi_tcp *tcp);
/* Always the same rail for a peer. */
vmi_status vmi_tcp_connect(struct vmi_tcp *tcp, uint32_t peer, struct vmi_rail **rail,
                           struct vmi_error *error);
/* Connects without waiting for a send. */
void vmi_tcp_dial(struct vmi_rail *rail);
/* Whether every frame that was taken has been written to a socket. */
bool vmi_tcp_flushed(const struct vmi_tcp *tcp);

/* Readable when vmi_tcp_serve has something to do. */
int vmi_tcp_service_descriptor(const struct vmi_tcp *tcp);
/* Delivers nothing. Returns when to call it again at the latest. */
uint64_t vmi_tcp_serve(struct vmi_tcp *tcp);

/* Guests, as in netmod/link/link.h. */
vmi_status vmi_tcp_own_contact(struct vmi_tcp *tcp, struct vmi_writer *contact,
                               struct vmi_error *error);
vmi_status vmi_tcp_add_guest(struct vmi_tcp *tcp, struct vmi_reader *contact, uint32_t *peer,
                             struct vmi_error *error);
enum { VMI_TCP_HIGHEST_PORT = (1 << 27) - 1 };
vmi_status vmi_tcp_open_port(struct vmi_tcp *tcp, uint32_t *port, struct vmi_writer *contact,
                             struct vmi_error *error);
bool vmi_tcp_has_port(const struct vmi_tcp *tcp, uint32_t port);
void vmi_tcp_close_port(struct vmi_tcp *tcp, uint32_t port);
void vmi_tcp_guest_contact(const struct vmi_tcp *tcp, uint32_t peer, struct vmi_writer *contact);
void vmi_tcp_depend_on_guest(struct vmi_tcp *tcp, uint32_t peer, bool depends);

#endif
