/* The SQLite file of profiles. Every change is one transaction, so jobs may write at the same time
 * and may be killed at any moment. doc/profiles.md has the schema. */
#ifndef VMI_PROFILE_STORE_H
#define VMI_PROFILE_STORE_H

#include "profile/profile.h"

/* Zeros and NULLs match everything. */
struct vmi_query {
    uint64_t id;
    const char *user;
    const char *program; /* without a slash, it matches the file's name in any directory */
    const char *arguments;
    uint32_t size;
    int64_t from, until; /* from <= started < until */
    bool complete_only;  /* none that is partial */
    uint32_t skip;       /* leave out this many of the newest matches */
    uint32_t limit;
};

/* Newest first. */
struct vmi_job_list {
    struct vmi_job_summary *jobs;
    size_t count;
};
void vmi_job_list_free(struct vmi_job_list *list);

/* In each, a commit survives a power cut. */
enum vmi_store_mode {
    VMI_STORE_EXISTING, /* VMI_NOT_FOUND if there is no file */
    VMI_STORE_QUICK,    /* makes the file; waits only briefly for another writer */
    VMI_STORE_PATIENT,  /* makes the file */
};

struct vmi_store;

/* A NULL path means $VMI_PROFILE_DB, or else ~/.local/state/vmi/profile.db. */
vmi_status vmi_store_open(const char *path, enum vmi_store_mode mode, struct vmi_store **store,
                          struct vmi_error *error);
/* Takes NULL. */
void vmi_store_close(struct vmi_store *store);
const char *vmi_store_path(const struct vmi_store *store);

/* Of two profiles with one id, the store keeps the one in which more ranks reported, or else
 * the one that has more ranks at all. */
vmi_status vmi_store_save(struct vmi_store *store, const struct vmi_profile *profile,
                          struct vmi_error *error);
vmi_status vmi_store_find(struct vmi_store *store, const struct vmi_query *query,
                          struct vmi_job_list *list, struct vmi_error *error);
/* The newest match, or VMI_NOT_FOUND. */
vmi_status vmi_store_load(struct vmi_store *store, const struct vmi_query *query,
                          struct vmi_profile *profile, struct vmi_error *error);
vmi_status vmi_store_prune(struct vmi_store *store, const struct vmi_query *query, size_t *removed,
                           struct vmi_error *error);

#endif
