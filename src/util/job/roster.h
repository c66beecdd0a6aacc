/* Who is in a job and where, as one of its ranks sees it. */
#ifndef VMI_UTIL_JOB_ROSTER_H
#define VMI_UTIL_JOB_ROSTER_H

#include "util/config/config.h"
#include "util/wire.h"

enum { VMI_KEY_SIZE = 32 };

struct vmi_roster {
    uint64_t job; /* tells this job's ranks from those of any other */
    uint32_t rank, size;
    /* Hosts are numbered across the whole job; two sites never share one. */
    uint32_t host_count, site_count;
    const uint32_t *host_of_rank;
    const uint32_t *site_of_host;
    const char *const *host_names;
    const char *const *site_names;
    uint8_t key[VMI_KEY_SIZE]; /* secret, and fresh for each job */
    /* The ways to the other sites, or empty. A daemon has the first, in the form that net/relay.h
     * defines, and gives its ranks only the second. */
    struct vmi_reader gateway, mailroom;
    bool is_of_hosts; /* its "ranks" are the daemons, as they link with each other */
};

static inline uint32_t vmi_roster_site(const struct vmi_roster *roster, uint32_t rank)
{
    return roster->site_of_host[roster->host_of_rank[rank]];
}

static inline enum vmi_link_class vmi_roster_link_class(const struct vmi_roster *roster,
                                                        uint32_t peer)
{
    if (roster->host_of_rank[peer] == roster->host_of_rank[roster->rank])
        return VMI_LINK_HOST;
    return vmi_roster_site(roster, peer) == vmi_roster_site(roster, roster->rank) ? VMI_LINK_SITE
                                                                                  : VMI_LINK_WAN;
}

static inline bool vmi_roster_has_peers_in(const struct vmi_roster *roster,
                                           enum vmi_link_class link_class)
{
    for (uint32_t rank = 0; rank < roster->size; rank++)
        if (rank != roster->rank && vmi_roster_link_class(roster, rank) == link_class)
            return true;
    return false;
}

/* Whether no lower rank is as near as that, or nearer. */
static inline bool vmi_roster_is_first_in(const struct vmi_roster *roster,
                                          enum vmi_link_class link_class)
{
    for (uint32_t rank = 0; rank < roster->rank; rank++)
        if (vmi_roster_link_class(roster, rank) <= link_class)
            return false;
    return true;
}

#endif
