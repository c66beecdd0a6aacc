/* What the files of the link layer share.
 *
 * The guard covers all that the link thread touches: the network devices, the backlogs, the table
 * of links and the timer. The rank uses shared memory without it, except to send on a link that has
 * a backlog. */
#ifndef VMI_NETMOD_LINK_STATE_H
#define VMI_NETMOD_LINK_STATE_H

#include "netmod/device/tcp/tcp.h"
#include "netmod/link/guard.h"
#include "netmod/link/link.h"
#include "util/clock.h"
#include "util/list.h"

#include <poll.h>

struct vmi_fabric_setup;
struct vmi_kept_frame;

struct vmi_link {
    /* The rank's alone. The device's own send while no guard is needed, else NULL. */
    enum vmi_sent (*send_unguarded)(struct vmi_rail *rail, struct vmi_head head, const void *body,
                                    size_t size, unsigned flags);
    struct vmi_rail *rail; /* NULL until frames can be sent, and after a failure to open */
    struct vmi_links *links;
    uint32_t peer;
    enum vmi_device_kind device;
    size_t body_limit;
    void *receiver;
    struct vmi_fabric_setup *fabric_setup; /* while the ends confer */
    struct vmi_list in_unmet;              /* from the peer's opening it until ours */

    struct vmi_kept_frame *first_kept, *last_kept;
    atomic_size_t kept_bytes;
    struct vmi_list in_backlogged;
};

struct vmi_open_device {
    struct vmi_device *device; /* NULL unless open */
    /* The rank's alone. A network device sits out some polls while another has all the traffic. */
    unsigned polls_to_skip, polls_skipped;
    bool must_advance;
};

struct vmi_link_thread {
    pthread_t id;
    bool running, serving, must_stop;
    int timer;
    uint64_t planned;     /* when the timer rings, or VMI_NEVER */
    uint64_t retry_delay; /* between tries to flush */
};

struct vmi_links {
    struct vmi_device *shm;
    unsigned (*poll_shm)(struct vmi_device *device);
    /* The rank's alone: whether a poll has more to do than shared memory. */
    bool has_network, may_have_backlog;
    long last_tick; /* of the coarse clock, when every device was last polled */
    struct vmi_open_device devices[VMI_DEVICE_KINDS];

    struct vmi_links_setup setup;
    /* For each class, the kinds of device that this rank offers, best first, a byte each. */
    struct vmi_writer offered[VMI_LINK_CLASSES];
    struct vmi_link **by_peer;
    uint32_t peer_count;
    struct vmi_list backlogged, unmet;
    struct vmi_tcp *tcp;

    int wake_descriptor;
    struct pollfd sleep_on[VMI_DEVICE_KINDS + 1];
    nfds_t sleep_on_count;
    unsigned armed_kinds;

    struct vmi_guard guard;
    struct vmi_link_thread thread;
    bool expects_end, is_closing;
    uint64_t give_up_at; /* VMI_NEVER until a link fails */
    struct vmi_error failure;
};

/* devices.c */
vmi_status vmi_links_open_devices(struct vmi_links *links, struct vmi_writer *card,
                                  struct vmi_error *error);
vmi_status vmi_links_open_tcp_for_guests(struct vmi_links *links, struct vmi_error *error);
void vmi_links_close_devices(struct vmi_links *links);
/* The kinds that both ranks offer, best first. Both get the same answer. */
struct vmi_device_choice {
    enum vmi_device_kind kinds[VMI_DEVICE_KINDS];
    unsigned count;
};
vmi_status vmi_links_choose(struct vmi_links *links, uint32_t peer,
                            struct vmi_device_choice *choice, struct vmi_error *error);
vmi_status vmi_links_device_card(struct vmi_links *links, uint32_t peer, enum vmi_device_kind kind,
                                 struct vmi_reader *card, struct vmi_error *error);

/* From here on, the caller holds the guard. */

/* open.c */
void vmi_links_fail(void *context, uint32_t peer, const struct vmi_error *why);
void vmi_links_time_out(void *context, uint32_t peer, const struct vmi_error *why);
/* The link to peer, which is made if there is none. */
struct vmi_link *vmi_links_prepare(struct vmi_links *links, uint32_t peer);

/* fabric_setup.c */
vmi_status vmi_link_offer(struct vmi_link *link, const struct vmi_device_choice *choice,
                          struct vmi_error *error);
/* Once the link has its receiver. */
void vmi_link_await_offer(struct vmi_link *link);
void vmi_link_free_offer(struct vmi_link *link);
/* As in struct vmi_tcp_hooks. */
bool vmi_links_must_confer(void *context, uint32_t peer);
void vmi_links_confer(void *context, uint32_t peer, unsigned turn, struct vmi_reader *heard,
                      struct vmi_writer *said);

/* backlog.c */
enum vmi_sent vmi_link_send_behind_backlog(struct vmi_link *link, struct vmi_head head,
                                           const void *body, size_t size, unsigned flags);
/* Returns how many frames left. */
unsigned vmi_links_flush_backlogs(struct vmi_links *links);
void vmi_link_discard_backlog(struct vmi_link *link);

/* thread.c */
/* Makes the link thread run by that time, starting it if need be. */
void vmi_links_serve_by(struct vmi_links *links, uint64_t deadline);
/* The same, for frames that wait in this process. */
void vmi_links_flush_soon(struct vmi_links *links);
/* Without the guard. */
void vmi_links_stop_thread(struct vmi_links *links);

#endif
