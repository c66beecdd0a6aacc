/* Runs the allocator that gives a grid job's ranks to its subjobs. Each run is a process of its
 * own, so a module that crashes or hangs costs one job and never the CRM. */
#ifndef VMI_GRID_ALLOCATOR_ALLOCATOR_H
#define VMI_GRID_ALLOCATOR_ALLOCATOR_H

#include "util/status.h"
#include "util/wire.h"

struct event_base;
struct vmi_allocators;
struct vmi_allocator_run;
struct vmi_profile_source;
struct vmi_secret;

/* default, random and mincut, and the modules of file, which may be NULL. */
vmi_status vmi_allocators_load(const char *file, struct vmi_allocators **allocators,
                               struct vmi_error *error);
void vmi_allocators_free(struct vmi_allocators *allocators);

size_t vmi_allocators_count(const struct vmi_allocators *allocators);
const char *vmi_allocators_name(const struct vmi_allocators *allocators, size_t index);
/* What the module's VMI_Grid_AllocatorName says. */
const char *vmi_allocators_version(const struct vmi_allocators *allocators, size_t index);

/* Whether uri names a known allocator, so that a subjob can be refused when it arrives. */
vmi_status vmi_allocators_check(const struct vmi_allocators *allocators, const char *uri,
                                struct vmi_error *error);

/* In mpirun, before it joins: writes what the allocator should know from this site, which is the
 * user, the command and, where uri can use it, an earlier run's traffic: from the source's
 * server if that has one, or else from the local store. command is the program and its arguments,
 * ended by NULL. Fails only for a malformed uri. */
vmi_status vmi_allocator_write_hint(const char *uri, char *const *command, uint32_t job_size,
                                    const struct vmi_profile_source *source,
                                    struct vmi_writer *hint, struct vmi_error *error);

struct vmi_allocator_subjob {
    const char *site;
    uint32_t host_count;
    const uint32_t *host_sizes; /* ranks on each host; slots go host after host */
    struct vmi_reader hint;     /* the profile of vmi_subjob_request; may be empty */
};

struct vmi_allocator_request {
    const char *uri; /* NULL or empty: default */
    const char *key;
    /* The subjob that must hold rank 0, then the others in order of arrival. */
    const struct vmi_allocator_subjob *subjobs;
    uint32_t subjob_count;
    uint64_t time_limit; /* nanoseconds; 0: the usual 30 s */
    /* For a profile server: the secret of the job's user, or else its file, or else the usual. */
    const struct vmi_secret *user;
    const char *secret_file;
};

/* ranks has one entry for each slot, subjob after subjob, and is a checked permutation; message is
 * then empty or a remark for the user. After a failure ranks is NULL and message says why. Both
 * last for the call, and the run is gone when it returns. */
typedef void vmi_allocator_done(void *context, const uint32_t *ranks, const char *message);

/* After VMI_OK, done follows once, from the event loop. request is needed only for this call. */
vmi_status vmi_allocator_start(const struct vmi_allocators *allocators,
                               const struct vmi_allocator_request *request,
                               struct event_base *events, vmi_allocator_done *done, void *context,
                               struct vmi_allocator_run **run, struct vmi_error *error);
/* Only before done, which then never comes. */
void vmi_allocator_cancel(struct vmi_allocator_run *run);

#endif
