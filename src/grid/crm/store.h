/* The CRM's jobs and their events, in SQLite. Jobs do not depend on it: if it cannot be written,
 * that is logged, and they go on. */
#ifndef VMI_GRID_CRM_STORE_H
#define VMI_GRID_CRM_STORE_H

#include "grid/crm/job_record.h"
#include "profile/store.h"

/* In directory, which is made if need be, or with NULL in memory. Jobs that were waiting or running
 * are marked as lost, until one of their sites comes back. vmi_store_close ends it. */
vmi_status vmi_crm_store_open(const char *directory, struct vmi_store **store,
                              struct vmi_error *error);

/* For a new job: the id under which it was waiting when an earlier CRM ended, or a fresh one. */
uint64_t vmi_crm_store_choose_id(struct vmi_store *store, const struct vmi_job_record *record);
void vmi_crm_store_save(struct vmi_store *store, const struct vmi_job_record *record,
                        const char *event);

struct vmi_crm_visitor {
    void *context;
    void (*job)(void *context, const struct vmi_job_record *record);
    void (*event)(void *context, int64_t time, const char *text); /* of the last job */
};

/* A user's jobs, the oldest first. */
vmi_status vmi_crm_store_list(struct vmi_store *store, const struct vmi_secret *user,
                              const struct vmi_crm_visitor *visitor, struct vmi_error *error);

#endif
