/* Divides a run's time among its causes. doc/profiles.md explains the model. All times are in
 * seconds of the run.
 *
 *   |--- the mean rank computes ---|- imbalance -|-------- even the busiest rank waits --------|
 *                                                |-- bandwidth --|-- latency --|-- each other --|
 */
#ifndef VMI_PROFILE_LOSSES_H
#define VMI_PROFILE_LOSSES_H

#include "profile/advice.h"

struct vmi_losses {
    double slow_site, slow_rank, bandwidth, latency, each_other;
    double placement; /* a part of bandwidth and latency */
    double copying;   /* a generous guess at MPI's own work, which is timed as computing */

    /* For each site, how long its share of the work took; 0 if none of its ranks was timed. That
     * is its median rank's computing, unless the slowest site's ranks took turns. */
    double *site_times;
    bool slowest_takes_turns;
    uint32_t slowest_site, fastest_site;
    uint32_t fullest_from, fullest_to; /* the link that was busy longest */
    double round_trips;
    double *latency_shares; /* for each of the review's calls; together they are 1 */
};

/* The review has at least one timed rank. */
void vmi_losses_compute(const struct vmi_review *review, struct vmi_losses *losses);
void vmi_losses_free(struct vmi_losses *losses);

/* How many of the job's ranks each site should have, on the processors that it had, for all to
 * finish soonest. Release with free. */
uint32_t *vmi_balanced_ranks(const struct vmi_review *review, const struct vmi_losses *losses);

#endif
