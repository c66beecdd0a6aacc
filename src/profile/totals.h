/* A profile's traffic and counters, summed over the job; and -stats, which prints them. */
#ifndef VMI_PROFILE_TOTALS_H
#define VMI_PROFILE_TOTALS_H

#include "profile/profile.h"

#include <stdio.h>

struct vmi_totals {
    struct vmi_tally all;
    struct vmi_tally paths[VMI_PATHS];
    struct vmi_tally origins[VMI_ORIGINS][VMI_PATHS];
    struct vmi_tally devices[VMI_DEVICE_KINDS];
    struct vmi_tally classes[VMI_LINK_CLASSES];
    struct vmi_tally sizes[VMI_LINK_CLASSES][VMI_PATHS][VMI_SIZE_BUCKETS];
    struct vmi_tally *site_pairs; /* [sender's site * site_count + receiver's site] */
    struct vmi_counters counters;
};

/* The least size that falls in a bucket. */
static inline uint64_t vmi_bucket_start(unsigned bucket)
{
    return bucket ? UINT64_C(1) << (2 * bucket) : 0;
}

enum vmi_link_class vmi_flow_class(const struct vmi_profile *profile, const struct vmi_flow *flow);
void vmi_totals_compute(const struct vmi_profile *profile, struct vmi_totals *totals);
void vmi_totals_free(struct vmi_totals *totals);

/* doc/tunables.md describes the layout, which scripts rely on. */
void vmi_stats_print(FILE *output, const struct vmi_profile *profile);

#endif
