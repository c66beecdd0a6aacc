/* What the files of the link layer share. Each calls only those that come before it here.
 *
 * The guard covers all that the link thread touches: the table of peers, the connection manager,
 * the backlogs, and every device but the local one. The rank uses that without it, except to send
 * on a link that has a backlog. */
#ifndef VMI_NETMOD_LINK_STATE_H
#define VMI_NETMOD_LINK_STATE_H

#include "netmod/connect/manager.h"
#include "netmod/device/drivers.h"
#include "netmod/link/link.h"

#include <poll.h>

struct vmi_negotiation;
struct vmi_kept_frame;

struct vmi_open_device {
    struct vmi_device *device; /* NULL unless open */
    enum vmi_device_kind kind;
    /* The rank's alone. A guarded device sits out some polls while another has all the traffic. */
    unsigned polls_to_skip, polls_skipped;
    bool is_armed, is_advancing;
};

struct vmi_link {
    /* The rank's alone. The device's own send while no guard is needed, else NULL. */
    enum vmi_sent (*send_unguarded)(struct vmi_endpoint *endpoint, struct vmi_head head,
                                    const void *body, size_t size, unsigned flags);
    struct vmi_endpoint *endpoint; /* NULL until frames can be sent, and after the end */
    struct vmi_links *links;
    struct vmi_peer *peer;
    struct vmi_open_device *device;
    size_t body_limit;
    void *receiver; /* NULL until it is opened at this end */

    /* Unless the device is the local one, or that of the trunks. Beside another device's, the
     * socket's endpoint only tells of the peer's end. */
    struct vmi_pairing *pairing;
    struct vmi_endpoint *socket;
    struct vmi_negotiation *negotiation;
    struct vmi_endpoint *disconnected; /* if it may still have regions */

    struct vmi_list in_all, in_eventful; /* the second while the handlers have something to hear */
    bool was_sent_on, has_become_ready, has_ended, never_connected;
    vmi_status end; /* VMI_OK until one is seen */
    struct vmi_error *why;

    struct vmi_kept_frame *first_kept, *last_kept;
    atomic_size_t kept_bytes;
    struct vmi_list in_backlogged;
};

/* One of each kind for the ranks, one for the guests on this host, and one for the other sites. */
enum { VMI_GUESTS_DEVICE = VMI_DEVICE_KINDS, VMI_TRUNK_DEVICE, VMI_OPEN_DEVICES };

struct vmi_links {
    struct vmi_device *local; /* NULL in a daemon */
    unsigned (*poll_local)(struct vmi_device *device);
    /* The rank's alone: whether a poll has more to do than the local device. */
    bool has_network, has_chores;
    long last_tick; /* of the coarse clock, when every device was last polled */
    struct vmi_open_device devices[VMI_OPEN_DEVICES];
    struct vmi_open_device *guarded[VMI_OPEN_DEVICES]; /* in the order of their opening */
    unsigned guarded_count;

    struct vmi_context context;
    struct vmi_link_handlers handlers;
    vmi_link_alarm *alarm;
    struct vmi_device_owner owner;
    struct vmi_cm *cm;
    /* For each class, the kinds of device that this rank offers, best first, a byte each. */
    struct vmi_writer offered[VMI_LINK_CLASSES];
    struct vmi_list all, backlogged, eventful;

    int wake_descriptor;
    struct pollfd sleep_on[VMI_OPEN_DEVICES + 2];
    nfds_t sleep_on_count;
    bool is_armed, is_closing;

    struct vmi_guard guard;
    struct vmi_timer flush_timer;
    uint64_t flush_delay;
};

/* sleep.c has only what link.h declares. From here on, the caller holds the guard. */

/* backlog.c */
enum vmi_sent vmi_link_send_behind_backlog(struct vmi_link *link, struct vmi_head head,
                                           const void *body, size_t size, unsigned flags);
/* Returns how many frames left. */
unsigned vmi_links_flush_backlogs(struct vmi_links *links);
void vmi_link_discard_backlog(struct vmi_link *link);
/* Has the link thread push along what waits in this process, until it has all left. */
void vmi_links_flush_soon(void *links);
void vmi_links_flush_on_timer(struct vmi_timer *timer, uint64_t now);

/* events.c */
void vmi_link_add_event(struct vmi_link *link);
void vmi_link_record_end(struct vmi_link *link, vmi_status how, const struct vmi_error *why);

/* devices.c */
typedef struct vmi_pairing *vmi_links_admitter(void *links, struct vmi_peer *peer);
vmi_status vmi_links_open_devices(struct vmi_links *links, vmi_links_admitter *admit,
                                  struct vmi_writer *address, struct vmi_error *error);
vmi_status vmi_links_open_for_guests(struct vmi_links *links, vmi_links_admitter *admit,
                                     struct vmi_error *error);
void vmi_links_close_devices(struct vmi_links *links);
/* The best device that both ends have; both get the same answer. address is for its connect, or for
 * the pairing. A guest's is the one that uses sockets, until its pairing says more. */
struct vmi_device_choice {
    struct vmi_open_device *device;
    bool may_use_sockets;
    struct vmi_reader address;
};
vmi_status vmi_links_choose(struct vmi_links *links, struct vmi_peer *peer,
                            struct vmi_device_choice *choice, struct vmi_error *error);

static inline struct vmi_open_device *vmi_links_socket_device(struct vmi_links *links)
{
    return &links->devices[vmi_device_with(VMI_DEVICE_USES_SOCKETS)];
}

/* negotiation.c */
void vmi_link_negotiate(struct vmi_link *link, bool may_use_sockets);
/* The endpoint that we have offered, or NULL. */
struct vmi_endpoint *vmi_link_offered(const struct vmi_link *link);
void vmi_link_end_negotiation(struct vmi_link *link);

/* open.c */
vmi_links_admitter vmi_links_admit;
/* Tells the handlers of all that is in the list of events. Returns how many. */
unsigned vmi_links_report_events(struct vmi_links *links);

#endif
