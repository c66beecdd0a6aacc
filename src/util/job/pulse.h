/* What a daemon says of its trunks and its running ranks, and an mpirun of its whole site. */
#ifndef VMI_UTIL_JOB_PULSE_H
#define VMI_UTIL_JOB_PULSE_H

#include "util/job/meter.h"

/* One end of a trunk, or all of a site's ends towards another. Times are in nanoseconds. */
struct vmi_trunk_gauge {
    uint32_t site, far_site;
    uint32_t trunks;
    uint64_t round_trip; /* the shortest; 0 if none was measured */
    uint64_t bytes;      /* that have arrived from the far site */
    uint64_t busy;       /* how long those took at the trunk's rate; 0 if that is not known */
    uint64_t resumes;
    /* These two are of the moment, and are not stored. */
    uint64_t last_round_trip;
    uint64_t silence; /* for how long a probe has had no answer */
};

/* One for each pair of site and far site. Starts as all zeros; release each with free. */
struct vmi_trunk_gauges {
    struct vmi_trunk_gauge *each;
    uint32_t count;
};
/* NULL if there is none. */
struct vmi_trunk_gauge *vmi_trunk_gauges_find(const struct vmi_trunk_gauges *gauges, uint32_t site,
                                              uint32_t far_site);
/* Joins it with the trunks that run beside it. */
void vmi_trunk_gauges_add(struct vmi_trunk_gauges *gauges, const struct vmi_trunk_gauge *gauge);
void vmi_trunk_gauges_write(struct vmi_writer *writer, const struct vmi_trunk_gauges *gauges);
/* Adds them. The reader fails at a site that the job does not have. */
void vmi_trunk_gauges_read(struct vmi_reader *reader, uint32_t site_count,
                           struct vmi_trunk_gauges *gauges);

/* Starts as all zeros. */
struct vmi_pulse {
    uint32_t running; /* ranks that have not exited */
    struct vmi_activity activity;
    struct vmi_trunk_gauges trunks;
};

void vmi_pulse_write(struct vmi_writer *writer, const struct vmi_pulse *pulse);
/* Adds one to the sum. */
void vmi_pulse_add(struct vmi_reader *reader, uint32_t site_count, struct vmi_pulse *sum);
void vmi_pulse_free(struct vmi_pulse *pulse);

#endif
