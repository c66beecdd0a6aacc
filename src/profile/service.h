/* Requests to a profile store, the same whether it is a file here or a vmiprofile elsewhere. */
#ifndef VMI_PROFILE_SERVICE_H
#define VMI_PROFILE_SERVICE_H

#include "profile/store.h"

enum { VMI_PROFILE_PORT = 7778 };

struct vmi_secret;

/* All zeros: the user's own store. */
struct vmi_profile_source {
    const char *server;              /* HOST[:PORT] */
    const char *secret_file;         /* for the server; NULL for the usual one */
    const struct vmi_secret *secret; /* in its place */
    const char *file;                /* without a server */
    unsigned seconds;                /* to wait for a server; 0 for a minute */
};

/* The server that a user has named, or else that of $VMI_PROFILE_SERVER, or NULL. */
const char *vmi_profile_server(const char *named);

/* These block, and mean what the calls of profile/store.h do. */
vmi_status vmi_source_save(const struct vmi_profile_source *source,
                           const struct vmi_profile *profile, struct vmi_error *error);
vmi_status vmi_source_find(const struct vmi_profile_source *source, const struct vmi_query *query,
                           struct vmi_job_list *list, struct vmi_error *error);
vmi_status vmi_source_load(const struct vmi_profile_source *source, const struct vmi_query *query,
                           struct vmi_profile *profile, struct vmi_error *error);

struct vmi_protocol;

/* The server's side. An answer's type is a vmi_status; after a failure its body is the reason. */
extern const struct vmi_protocol vmi_profile_protocol;
vmi_status vmi_service_answer(struct vmi_store *store, uint16_t type, struct vmi_reader *request,
                              struct vmi_writer *answer);

#endif
