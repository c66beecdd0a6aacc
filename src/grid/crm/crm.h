/* The CRM gathers the subjobs of each job, gives them their ranks, tells each pair of sites where
 * to meet, and is that place for those that can only dial out. Users are told apart by their
 * secrets, and none sees another's jobs. */
#ifndef VMI_GRID_CRM_CRM_H
#define VMI_GRID_CRM_CRM_H

#include "grid/allocator/allocator.h"
#include "grid/crm/store.h"

struct vmi_crm;

/* What this points to outlives the CRM. */
struct vmi_crm_setup {
    struct event_base *base;
    const struct vmi_secrets *secrets;
    const struct vmi_allocators *allocators;
    struct vmi_store *store;
    size_t job_limit; /* of one user, waiting or running */
    size_t client_limit;
    /* Inside mpirun, the secret is only the job's. Its user's is in this file, or the usual one. */
    bool is_private;
    const char *users_secret_file;
};

/* Takes over the listening socket. */
struct vmi_crm *vmi_crm_start(const struct vmi_crm_setup *setup, int listener);
/* Subjobs are told nothing: they wait for the next CRM. */
void vmi_crm_free(struct vmi_crm *crm);

#endif
