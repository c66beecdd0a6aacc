/* A rank's side of its launcher, over PMIx: under vmieyes, under srun, or alone as a job of one.
 * There is one job to a process, as there is one PMIx client. */
#ifndef VMI_NETMOD_JOB_H
#define VMI_NETMOD_JOB_H

#include "util/job/meter.h"
#include "util/status.h"

struct vmi_job {
    struct vmi_roster roster;
    const char *name; /* the PMIx namespace */
    uint32_t universe_size;
    uint32_t application; /* which of mpirun's programs this rank runs */
    bool fences_expire;   /* as Slurm's do, after some minutes */
    bool has_daemon;
};

/* *job lasts until vmi_job_leave. */
vmi_status vmi_job_join(const struct vmi_job **job, struct vmi_error *error);

/* Collective: publishes how to reach this rank, and returns once every rank has. */
vmi_status vmi_job_exchange_addresses(const void *address, size_t size, struct vmi_error *error);
/* After the exchange, from any thread: appends what that rank published. */
vmi_status vmi_job_fetch_address(uint32_t rank, struct vmi_writer *address,
                                 struct vmi_error *error);

/* Starts a barrier of all ranks. done may be called from another thread, or before the return. */
vmi_status vmi_job_fence(void (*done)(void *context), void *context, struct vmi_error *error);

/* Without an mpirun, these two do nothing. The daemon has mapped the meter by the end of the next
 * exchange of addresses. */
void vmi_job_offer_meter(const struct vmi_meter *meter);
void vmi_job_report(const struct vmi_meter *meter);

/* How this rank answers when mpirun asks what it waits for. describe is called on another thread,
 * at any time, and returns lines of text from malloc, or NULL if the rank is in no MPI call. */
void vmi_job_on_describe(char *(*describe)(void) );

struct vmi_spawn_program {
    const char *command;
    char *const *arguments; /* those after the command, ending in NULL; may itself be NULL */
    uint32_t count;
    /* MPI's info keys "wdir", "host" and "path"; NULL where not given. */
    const char *directory, *hosts, *path;
};

/* Starts a new job at this rank's site, and returns once its processes exist. One rank calls it.
 * After a failure, such as a missing program, none was started and this job goes on. */
vmi_status vmi_job_spawn(const struct vmi_spawn_program *programs, size_t count,
                         const char *parent_port, struct vmi_error *error);
/* What the parent gave to vmi_job_spawn, or NULL if this job was not spawned. */
const char *vmi_job_parent_port(void);

/* Names shared by all sites of a job, and by the jobs that it spawns. Publishing a name twice is
 * VMI_REFUSED, and a name that is not published is VMI_NOT_FOUND. The caller frees *value. */
vmi_status vmi_job_publish(const char *name, const char *value, struct vmi_error *error);
vmi_status vmi_job_lookup(const char *name, char **value, struct vmi_error *error);
vmi_status vmi_job_unpublish(const char *name, struct vmi_error *error);

/* Ends every rank at every site. The launcher prints the reason, with the rank and host. */
_Noreturn void vmi_job_abort(int exit_code, const char *reason);

void vmi_job_leave(void);

#endif
