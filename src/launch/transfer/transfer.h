/* -stage and -collect: copies files between this process, the near end, and a folder at the far end
 * of a socket. Both ends block.
 *
 * The sender lists its files with their digests, and the receiver asks for those that it lacks. A
 * file gets its name only once it is whole. Whatever else had that name is kept, unless an earlier
 * -stage put it there. The near end trusts nothing that it collects. */
#ifndef VMI_LAUNCH_TRANSFER_TRANSFER_H
#define VMI_LAUNCH_TRANSFER_TRANSFER_H

#include "util/status.h"
#include "util/words.h"

#include <stdatomic.h>

/* What -stage names. Transfers may share one: the first of them reads the files. */
struct vmi_catalog;

struct vmi_catalog *vmi_catalog_create(const struct vmi_words *paths);
/* The name that a path of -stage has at the far end, for free. */
char *vmi_staged_name(const char *path);
/* Whether the path exists, and has a name there that none of the others has. */
vmi_status vmi_stage_check(const char *path, const struct vmi_words *others,
                           struct vmi_error *error);
/* The pattern in the form that a transfer takes, for free; NULL if it leaves the folder. */
char *vmi_collect_pattern(const char *pattern);
/* A pattern that only this path matches, for free. */
char *vmi_collect_literal(const char *path);

struct vmi_transfer {
    struct vmi_catalog *catalog;      /* what to stage; if NULL, we collect */
    const struct vmi_words *patterns; /* into the working directory */
    const char *source;               /* collected files whose names are taken end in this */
    uint64_t job_start;               /* by vmi_clock_now; older files are not the job's */
    const char *far_folder;
    /* Optional: a folder that the far one may turn out to be. Nothing is collected from there.
     * Nor is anything staged, except, if it is ".", what lies outside it. */
    const char *shared_folder;
    unsigned patience; /* seconds of silence after which it fails; 0 for none */

    /* For any thread. Whoever cancels also shuts the socket down. */
    atomic_bool is_cancelled;
    _Atomic uint64_t bytes_wanted, bytes_moved;

    /* The outcome. */
    bool is_shared;
    uint64_t files_listed, files_moved;
    struct vmi_words notes, troubles; /* for the user; with any trouble, it has failed */
    struct vmi_words renamed;         /* paths that have `source` added */
};

/* These leave the descriptors open. */
void vmi_transfer_run(struct vmi_transfer *transfer, int socket);
void vmi_transfer_serve(int input, int output);

void vmi_transfer_free(struct vmi_transfer *transfer);

#endif
