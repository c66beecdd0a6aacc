/* What vmieyes and its ranks tell each other through PMIx, beyond the standard's own keys. */
#ifndef VMI_UTIL_JOB_JOB_DATA_H
#define VMI_UTIL_JOB_JOB_DATA_H

#include "util/job/roster.h"
#include "util/status.h"

/* Job-level data: an encoded struct vmi_job_data. Other PMIx servers lack it. */
#define VMI_PMIX_JOB_DATA "vmi.job"
/* Job-control directives of a rank, each a byte object. */
#define VMI_PMIX_REPORT "vmi.report"
#define VMI_PMIX_METER "vmi.meter" /* its struct vmi_shared_name */
#define VMI_PMIX_WAITS "vmi.waits"
#define VMI_PMIX_HELLO "vmi.hello"
#define VMI_PMIX_GOODBYE "vmi.goodbye"
/* Waits for all ranks, and is answered with the struct vmi_shared_name of their address book. */
#define VMI_PMIX_ADDRESS "vmi.address"
/* The body of VMI_CONTROL_SPAWN, after its request number. */
#define VMI_PMIX_SPAWN "vmi.spawn"
/* Marks the fences of our own client. */
#define VMI_PMIX_OWN_CLIENT "vmi.client"
/* A process with no vmieyes spawns by starting an mpirun. It gives its port in this variable, and
 * gets a byte on this descriptor once all its children are in MPI_Init. */
#define VMI_PARENT_PORT_VARIABLE "MPIRUN_PARENT_PORT"
enum { VMI_PARENT_DESCRIPTOR = 3 };
/* The event that asks a rank for its VMI_PMIX_WAITS, in the range that PMIx leaves to users. */
enum { VMI_PMIX_DESCRIBE_WAITS = -7701 };

struct vmi_job_data {
    struct vmi_roster roster; /* all but its rank */
    uint32_t universe_size;
    const char *parent_port; /* empty unless the job was spawned */
};

void vmi_job_data_write(struct vmi_writer *writer, const struct vmi_job_data *data);
/* The texts and the readers point into the reader's bytes. */
vmi_status vmi_job_data_read(struct vmi_reader reader, struct vmi_job_data *data,
                             struct vmi_error *error);
/* Frees the roster's four arrays. */
void vmi_job_data_free(struct vmi_job_data *data);

/* Only the low byte reaches a parent, and an abort must not look like success. */
static inline int vmi_exit_code_of_abort(int code)
{
    return (uint8_t) code ? (uint8_t) code : 1;
}

#endif
