/* A profile's times, summed by rank, site and call. All are in seconds. A rank computes whenever
 * it does not wait in MPI, between MPI_Init and MPI_Finalize. */
#ifndef VMI_PROFILE_TIMES_H
#define VMI_PROFILE_TIMES_H

#include "profile/profile.h"

enum vmi_whom { VMI_FOR_OWN_SITE, VMI_FOR_OTHER_SITE, VMI_FOR_ANY_SITE, VMI_WHOMS };

struct vmi_rank_times {
    bool is_timed;
    double computing, waiting;
    double waiting_for[VMI_WHOMS];
};

struct vmi_site_times {
    uint32_t ranks, timed;
    double computing;               /* the median of its ranks, so that no single one decides it */
    double mean_computing, waiting; /* means */
};

struct vmi_call_times {
    const char *name;                       /* in the profile */
    double waiting, waiting_for[VMI_WHOMS]; /* means of the ranks */
};

struct vmi_times {
    uint32_t timed;   /* ranks; none in a profile of version 1 */
    double span;      /* of the rank that ran longest */
    double computing; /* the mean */
    uint32_t busiest; /* the rank that computed longest */
    struct vmi_rank_times *ranks;
    struct vmi_site_times *sites;
    struct vmi_call_times *calls; /* the longest first */
    size_t call_count;
};

void vmi_times_compute(const struct vmi_profile *profile, struct vmi_times *times);
void vmi_times_free(struct vmi_times *times);
/* NULL if no rank waited in it. */
const struct vmi_call_times *vmi_times_call(const struct vmi_times *times, const char *name);
enum vmi_whom vmi_wait_whom(const struct vmi_profile *profile, const struct vmi_rank_wait *wait);

/* What both ends have measured of the way from one site to another. Unknown figures are 0. */
struct vmi_site_link {
    double round_trip;
    double busy, rate; /* the second in bytes a second, during the first */
    uint64_t bytes, resumes;
};
struct vmi_site_link vmi_site_link(const struct vmi_profile *profile, uint32_t from, uint32_t to);

static inline double vmi_seconds(uint64_t nanoseconds)
{
    return (double) nanoseconds / (double) VMI_SECOND;
}

#endif
