/* Tuning advice, drawn from a job's traffic and counters. */
#ifndef VMI_PROFILE_ADVICE_H
#define VMI_PROFILE_ADVICE_H

#include "profile/partition.h"
#include "profile/times.h"
#include "profile/totals.h"

struct vmi_review {
    const struct vmi_profile *profile;
    struct vmi_totals totals;
    struct vmi_placement placement;
    struct vmi_times times;
};

void vmi_review_start(struct vmi_review *review, const struct vmi_profile *profile);
void vmi_review_free(struct vmi_review *review);
/* The part of the ranks' time that they spent waiting, from 0 to 1. */
double vmi_review_waiting(const struct vmi_review *review);

struct vmi_advice {
    char options[64]; /* for mpirun; may be empty */
    char reason[400];
};

enum { VMI_ADVICE_LIMIT = 12 };
/* Returns how many it wrote, the weightiest first. */
size_t vmi_advise(const struct vmi_review *review, struct vmi_advice advice[VMI_ADVICE_LIMIT]);

#endif
