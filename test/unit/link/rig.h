/* A job whose ranks all live in the test's process, each with its own links and link thread. A rank
 * that the test does not poll is one that computes. Every frame's order and content is checked. */
#ifndef VMI_TEST_LINK_RIG_H
#define VMI_TEST_LINK_RIG_H

#include "../unit.h"
#include "netmod/connect/contact.h"
#include "netmod/forwarder/forwarder.h"
#include "netmod/link/link.h"
#include "util/base.h"
#include "util/clock.h"

enum { RIG_RANKS = 8, RIG_PEERS = 2 * RIG_RANKS };
/* The "ranks" of RIG_DAEMONS are daemons at a site each, so their links are trunks. */
enum rig_layout { RIG_ONE_HOST, RIG_HOST_EACH, RIG_SITE_EACH, RIG_DAEMONS };

/* Every body of this size or more holds this text. */
#define RIG_MARK "application bytes"

struct rig_peer {
    struct vmi_link *link;
    uint64_t sent, received;
    uint8_t *place;
    uint64_t placed; /* frames that were delivered there */
    bool may_end;
    vmi_status end;
};

struct rig_rank {
    struct vmi_config config;
    struct vmi_roster roster;
    struct vmi_counters counters;
    struct vmi_writer address;
    struct vmi_links_setup setup;
    struct vmi_links *links;
    struct rig_peer peers[RIG_PEERS];
};

struct rig_host {
    struct vmi_forwarder *forwarder; /* NULL unless the ranks have several sites */
    struct vmi_writer mailroom, address;
    atomic_bool has_failed;
    struct vmi_error failure;
};

struct rig {
    uint32_t size;
    uint32_t host_of_rank[RIG_RANKS], site_of_host[RIG_RANKS];
    struct rig_rank ranks[RIG_RANKS];
    struct rig_host hosts[RIG_RANKS];
};

/* The configs may be changed between a plan and rig_create. One job at a time may use TCP among its
 * ranks. */
struct rig *rig_plan(uint32_t size, enum rig_layout layout);
struct rig *rig_plan_grid(uint32_t sites, uint32_t hosts_at_each, uint32_t ranks_on_each);
void rig_create(struct rig *rig);
/* The addresses may be changed before this. */
void rig_start(struct rig *rig);
/* All three. */
struct rig *rig_run(uint32_t size, enum rig_layout layout);
/* As a rank does that starts MPI again. */
void rig_restart_rank(struct rig_rank *rank);
/* Passes over forwarders that are NULL, and ranks whose links are NULL. */
void rig_free(struct rig *rig);

/* What a rank's address says to its own site, or to the others. */
struct vmi_contact rig_contact(const struct rig_rank *rank, bool for_other_sites);
/* The new contact must take as many bytes. */
void rig_set_contact(struct rig_rank *rank, bool for_other_sites,
                     const struct vmi_contact *contact);

struct vmi_link *rig_link(struct rig_rank *rank, uint32_t peer);
static inline size_t body_limit_of(const struct vmi_link *link)
{
    struct vmi_limits limits;
    vmi_link_limits(link, &limits);
    return limits.body_limit;
}

/* Whether the link took it. */
bool rig_send(struct rig_rank *rank, uint32_t peer, size_t size, unsigned flags);
/* Sends until the link refuses for good. Returns the bytes taken. */
size_t rig_fill(struct rig_rank *sender, uint32_t peer);
/* Polls this rank alone, and sleeps in between, until it has had so many frames from peer. */
void rig_receive(struct rig_rank *rank, uint32_t peer, uint64_t count);
/* Every pair exchanges frames of seeded sizes, both ways at once. */
void rig_exchange(struct rig *rig, unsigned frames, unsigned seed);

/* Repeats the statement after it until the condition holds, and fails the test after a minute. */
#define rig_until(condition)                                                                       \
    for (uint64_t deadline = vmi_clock_now() + 60 * VMI_SECOND;                                    \
         !(condition) && rig_is_in_time(deadline);)
bool rig_is_in_time(uint64_t deadline);

#endif
