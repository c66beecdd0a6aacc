/* What the files of this folder share. */
#ifndef VMI_NETMOD_JOB_CLIENT_H
#define VMI_NETMOD_JOB_CLIENT_H

#include "netmod/job/job.h"
#include "util/job/job_data.h"

#include <pmix.h>

enum vmi_launcher { VMI_LAUNCHER_NONE, VMI_LAUNCHER_VMIEYES, VMI_LAUNCHER_FOREIGN };

enum vmi_launcher vmi_job_launcher(void);
/* Returns its answer. */
pmix_status_t vmi_job_ask_vmieyes(const char *key, const void *bytes, size_t size);

/* The first is for every fence, and the second for one that carries data. */
extern const pmix_info_t vmi_pmix_fence_settings[2];

/* Explains a failed PMIx call. action completes "cannot ...". */
vmi_status vmi_pmix_failure(pmix_status_t status, const char *action, struct vmi_error *error);

/* Collective: publishes bytes under key, unless they are NULL, and waits for every rank. */
vmi_status vmi_pmix_share(const char *key, const void *bytes, size_t size, struct vmi_error *error);
/* Appends to bytes what a rank of self's job shared. With optional, asks no server. */
pmix_status_t vmi_pmix_fetch(const pmix_proc_t *self, pmix_rank_t rank, const char *key,
                             bool optional, struct vmi_writer *bytes);
uint32_t vmi_pmix_number(const pmix_proc_t *self, pmix_rank_t rank, const char *key,
                         uint32_t fallback);

/* The job data that vmieyes would have given, for a process that has none. */
vmi_status vmi_job_data_alone(struct vmi_writer *encoded, struct vmi_error *error);
vmi_status vmi_job_data_foreign(const pmix_proc_t *self, struct vmi_writer *encoded,
                                struct vmi_error *error);

/* As vmi_job_spawn, for a process that vmieyes did not start. */
vmi_status vmi_own_mpirun_spawn(const struct vmi_spawn_program *programs, size_t count,
                                const char *parent_port, struct vmi_error *error);
/* So that the children's output is complete when their parent has ended. Not before the parent has
 * left the job, or they could wait for each other. */
void vmi_own_mpiruns_await_at_exit(void);

#endif
