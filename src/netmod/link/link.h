/* One ordered, reliable link to each peer, opened on first use, over whichever device suits the
 * pair. A link outlives its connections. A frame that a link has taken leaves without any further
 * call, even if the application computes for days. A link that is lost for good ends the job
 * through vmi_fatal.
 *
 * One thread at a time calls these functions, except where noted. The handlers run only inside
 * vmi_links_poll, on that thread. */
#ifndef VMI_NETMOD_LINK_H
#define VMI_NETMOD_LINK_H

#include "netmod/device/frame.h"
#include "util/counters.h"
#include "util/roster.h"

struct vmi_links;
struct vmi_link;

/* deliver and place may send, on any link, and open links. */
struct vmi_link_handlers {
    void *context;
    /* A peer has opened a link that we have not: the handler calls vmi_link_open. */
    void (*meet)(void *context, uint32_t peer);
    /* body is 8-byte aligned unless placed, and lasts for the call. */
    void (*deliver)(void *receiver, struct vmi_head head, const void *body, size_t size);
    /* Where the body of the link's next frame belongs, or NULL. It changes nothing, so it may be
     * skipped or asked again. The place stays valid until that frame is delivered. */
    void *(*place)(void *receiver, struct vmi_head head, size_t size);
};

/* All that this points to outlives the links. */
struct vmi_links_setup {
    const struct vmi_config *config;
    const struct vmi_roster *roster;
    struct vmi_counters *counters;
    struct vmi_link_handlers handlers;
    /* From any thread, after vmi_links_start. */
    vmi_status (*find_card)(uint32_t rank, struct vmi_reader *card, struct vmi_error *error);
};

/* Opens the devices that the job's layout needs, and writes how to reach this rank to card. */
vmi_status vmi_links_create(const struct vmi_links_setup *setup, struct vmi_writer *card,
                            struct vmi_links **links, struct vmi_error *error);
/* Once every rank's card can be found. */
vmi_status vmi_links_start(struct vmi_links *links, struct vmi_error *error);
/* Whether nothing that a link has taken still waits in this process to be sent. */
bool vmi_links_flushed(struct vmi_links *links);
/* Called before the job's last barrier. From here on a peer that goes away is no fault, if the
 * links are destroyed within -link-timeout. */
void vmi_links_expect_end(struct vmi_links *links);
void vmi_links_destroy(struct vmi_links *links);

/* Returns how many things happened. */
unsigned vmi_links_poll(struct vmi_links *links);

/* To sleep: arm, poll and retry what was refused, sleep if nothing happened, disarm. The sleep
 * ends for a frame, for room after a refusal, for a nudge and for vmi_links_wake. */
void vmi_links_arm(struct vmi_links *links);
/* Other threads may use the links meanwhile, except to arm, sleep and disarm. */
void vmi_links_sleep(struct vmi_links *links, uint64_t most_nanoseconds);
void vmi_links_disarm(struct vmi_links *links);
/* From any thread: ends the current sleep, or the next. */
void vmi_links_wake(struct vmi_links *links);

/* A guest is a process of another job. Its peer number is the job's size or more, and may be used
 * like a rank's. A contact, of at most 100 bytes, lets whoever holds it link to its process.
 *
 * These three make this rank listen, even in a job of one host. */
vmi_status vmi_links_contact(struct vmi_links *links, struct vmi_writer *contact,
                             struct vmi_error *error);
/* Gives a number from 1 to 2^27, and a contact that admits callers until that port is closed. */
vmi_status vmi_links_open_port(struct vmi_links *links, uint32_t *port, struct vmi_writer *contact,
                               struct vmi_error *error);
/* Reads one contact. A process always gets the same number; one of this job gets its rank. A guest
 * that links to us first is added by itself, and meet gives its number. */
vmi_status vmi_links_add_guest(struct vmi_links *links, struct vmi_reader *contact, uint32_t *peer,
                               struct vmi_error *error);
bool vmi_links_has_port(struct vmi_links *links, uint32_t port);
void vmi_links_close_port(struct vmi_links *links, uint32_t port);
void vmi_links_guest_contact(struct vmi_links *links, uint32_t peer, struct vmi_writer *contact);
/* A guest that ends through vmi_links_destroy is no fault, and frames for it are dropped. One that
 * dies ends this job too, if this was last called with true. */
void vmi_links_depend_on_guest(struct vmi_links *links, uint32_t peer, bool depends);

/* Once for each peer, which may be this rank itself. Never waits. receiver goes to the handlers. */
struct vmi_link *vmi_link_open(struct vmi_links *links, uint32_t peer, void *receiver);

/* The largest body of a frame: at least 4 KiB, and constant. */
size_t vmi_link_body_limit(const struct vmi_link *link);
enum vmi_device_kind vmi_link_device(const struct vmi_link *link);
/* Whether a message of this size gains more from VMI_SEND_LENT than it costs to hear that it has
 * arrived. */
bool vmi_link_borrows(const struct vmi_link *link, size_t size);
/* As in struct vmi_rail. */
size_t vmi_link_local_piece(const struct vmi_link *link);
/* Whether a chunk of this size is sure to travel in frames. */
bool vmi_link_streams(const struct vmi_link *link, size_t size, bool sender_waits);
/* How many bytes sent with VMI_SEND_KEEP are still waiting for room. */
size_t vmi_link_backlog(const struct vmi_link *link);

/* Never blocks. */
enum vmi_sent vmi_link_send(struct vmi_link *link, struct vmi_head head, const void *body,
                            size_t size, unsigned flags);
/* As vmi_shm_watch and vmi_shm_discard. On other devices nothing is ever seen. */
bool vmi_link_watch(struct vmi_link *link, struct vmi_frame *frame);
void vmi_link_discard(struct vmi_link *link);
/* Wakes a peer on this host if it sleeps, after a write to memory that it polls. */
void vmi_link_nudge(struct vmi_link *link);

/* As in struct vmi_device_ops. Where the link cannot do it: VMI_UNSUPPORTED, false or 0. */
vmi_status vmi_link_expose(struct vmi_link *link, void *memory, size_t size, bool writable,
                           struct vmi_region *region);
void vmi_link_withdraw(struct vmi_link *link, struct vmi_region *region);
vmi_status vmi_link_put(struct vmi_link *link, struct vmi_chunk *chunk);
vmi_status vmi_link_get(struct vmi_link *link, struct vmi_chunk *chunk);
size_t vmi_link_copy_together(struct vmi_link *link, const struct vmi_chunk *chunks, size_t count,
                              bool puts);
bool vmi_link_recall(struct vmi_link *link, struct vmi_region *region);

#endif
