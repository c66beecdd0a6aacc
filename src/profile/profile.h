/* The profile of one job, in memory and on the wire. */
#ifndef VMI_PROFILE_PROFILE_H
#define VMI_PROFILE_PROFILE_H

#include "util/job/pulse.h"

enum { VMI_PROFILE_RANK_LIMIT = 1 << 24 };

/* Owns its text. */
struct vmi_job_summary {
    uint64_t id;
    char *user, *program, *arguments;
    int64_t started; /* microseconds since 1970 */
    uint64_t wall_microseconds;
    uint32_t size, reported; /* ranks, and how many of them reached MPI_Finalize */
    uint32_t exit_code;
    uint32_t recorded;  /* ranks that the profile has, up to MPI_Finalize or to their end */
    bool was_cut_short; /* even if its ranks then reached MPI_Finalize */
};

static inline bool vmi_job_is_partial(const struct vmi_job_summary *job)
{
    return job->was_cut_short || job->reported < job->size;
}

struct vmi_profile_site {
    char *name;     /* unique in the job */
    char *tunables; /* as vmi_config_describe gives them */
};

struct vmi_profile_host {
    char *name;
    uint32_t site;
};

struct vmi_profile_rank {
    uint32_t host;
    bool reported, recorded; /* as in the summary */
    uint64_t nanoseconds;    /* from MPI_Init on; 0 if that is not known */
    struct vmi_counters counters;
};

struct vmi_rank_wait {
    uint32_t rank;
    struct vmi_wait_tally tally;
};

/* Starts as all zeros. */
struct vmi_profile {
    struct vmi_job_summary job;
    uint32_t site_count, host_count;
    struct vmi_profile_site *sites;
    struct vmi_profile_host *hosts;
    struct vmi_profile_rank *ranks; /* job.size of them */
    struct vmi_flow *flows;
    size_t flow_count, flow_capacity;
    struct vmi_rank_wait *waits;
    size_t wait_count, wait_capacity;
    struct vmi_trunk_gauges trunks;
};

/* Sets the id, the user, the start time and the layout; no rank has reported yet. */
void vmi_profile_start(struct vmi_profile *profile, const struct vmi_roster *roster,
                       const char *program, const char *arguments);
void vmi_profile_free(struct vmi_profile *profile);
void vmi_profile_add_flow(struct vmi_profile *profile, const struct vmi_flow *flow);
void vmi_profile_add_wait(struct vmi_profile *profile, const struct vmi_rank_wait *wait);
/* False, with nothing added, if the report is malformed. A rank's second report is ignored. */
bool vmi_profile_add_report(struct vmi_profile *profile, const void *report, size_t size);
/* Takes over what other knows and profile does not. False if they are not of the same job. */
bool vmi_profile_merge(struct vmi_profile *profile, const struct vmi_profile *other);
/* Whether every number in it names a site, host or rank that exists. */
bool vmi_profile_is_valid(const struct vmi_profile *profile);

void vmi_profile_write(struct vmi_writer *writer, const struct vmi_profile *profile);
/* After false there is nothing to free. */
bool vmi_profile_read(struct vmi_reader *reader, struct vmi_profile *profile);

void vmi_job_summary_write(struct vmi_writer *writer, const struct vmi_job_summary *job);
void vmi_job_summary_read(struct vmi_reader *reader, struct vmi_job_summary *job);
void vmi_job_summary_free(struct vmi_job_summary *job);

/* A number, or "last", which gives 0. */
vmi_status vmi_job_id_parse(const char *text, uint64_t *id, struct vmi_error *error);
/* The name of a program without its directory. */
const char *vmi_program_name(const char *path);

static inline uint32_t vmi_profile_site_of(const struct vmi_profile *profile, uint32_t rank)
{
    return profile->hosts[profile->ranks[rank].host].site;
}

#endif
