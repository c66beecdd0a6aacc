/* Where a job's time went, in words. */
#ifndef VMI_PROFILE_VERDICT_H
#define VMI_PROFILE_VERDICT_H

#include "profile/advice.h"

/* The texts are plain, and hold users' names as they are. */
struct vmi_finding {
    const char *cause; /* one word, for scripts */
    char *headline, *evidence, *remedy;
    double gain; /* the most that the remedy could save, in seconds */
};

enum { VMI_FINDING_LIMIT = 7 };

/* The verdict comes first, and lesser findings follow it. */
struct vmi_findings {
    struct vmi_finding each[VMI_FINDING_LIMIT];
    size_t count;
    const char *why_none; /* a sentence, if count is 0 */
};

void vmi_findings_make(const struct vmi_review *review, struct vmi_findings *findings);
void vmi_findings_free(struct vmi_findings *findings);

/* "At most 2.4 s of 4.0 s (60%)." */
struct vmi_error vmi_finding_gain(const struct vmi_review *review,
                                  const struct vmi_finding *finding);
/* What a partial profile lacks, as a sentence. */
struct vmi_error vmi_partial_note(const struct vmi_job_summary *job);

#endif
