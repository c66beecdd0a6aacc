/* A job as the CRM stores it, and as vmi_crm_query shows it. */
#ifndef VMI_GRID_CRM_JOB_RECORD_H
#define VMI_GRID_CRM_JOB_RECORD_H

#include "net/key.h"

/* Stored by number, so new states go at the end. */
enum vmi_job_state {
    VMI_JOB_WAITING,
    VMI_JOB_RUNNING,
    VMI_JOB_FINISHED,
    VMI_JOB_FAILED,
    VMI_JOB_WITHDRAWN, /* every subjob left before it started */
    VMI_JOB_LOST,      /* no site is in touch, and none has said how it ended */
    VMI_JOB_STATES,
};

struct vmi_job_record {
    const struct vmi_secret *user; /* does not travel */
    uint64_t id;
    const char *key, *command;
    enum vmi_job_state state;
    uint32_t ranks, joined, site_count;
    int exit_code; /* once finished or failed */
};

const char *vmi_job_state_name(enum vmi_job_state state);
void vmi_job_record_write(struct vmi_writer *writer, const struct vmi_job_record *record);
/* The texts point into the reader's bytes. */
bool vmi_job_record_read(struct vmi_reader reader, struct vmi_job_record *record);

#endif
