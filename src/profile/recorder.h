/* mpirun's side of profiling: gathers its ranks' reports and the other sites' shares, then writes
 * -stats or the verdict, and stores the profile. Nothing here fails a job; trouble gives one
 * warning. */
#ifndef VMI_PROFILE_RECORDER_H
#define VMI_PROFILE_RECORDER_H

#include "util/job/pulse.h"

struct vmi_recorder;

struct vmi_recorder_setup {
    /* Its job, size, hosts and sites are copied. Every site must have the same job number. */
    const struct vmi_roster *roster;
    uint32_t site; /* ours */
    const struct vmi_config *config;
    char *const *command;    /* the program and its arguments, ended by NULL */
    const char *server;      /* -profile-server, or NULL */
    const char *secret_file; /* -grid-secret, or NULL */
    bool prints_verdict;
    /* Optional. It gets the finished profile, for vmi_recorder_add_delivery in another process;
     * this one then prints and stores nothing. It is not called if there is nothing to print or
     * store. */
    void (*deliver)(const void *bytes, size_t size);
};

/* Starts the job's clock, so call it just before the ranks start. It lasts as long as the
 * process. */
struct vmi_recorder *vmi_recorder_create(const struct vmi_recorder_setup *setup);

/* A report of util/job/counters.h. */
void vmi_recorder_add_report(struct vmi_recorder *recorder, const void *report, size_t size);
/* One daemon's, once its ranks have ended. */
void vmi_recorder_add_trunks(struct vmi_recorder *recorder, const struct vmi_trunk_gauges *trunks);
/* The job is being ended. Unless our ranks have all reached MPI_Finalize, its profile is partial.
 */
void vmi_recorder_cut_short(struct vmi_recorder *recorder);
void vmi_recorder_mark_partial(struct vmi_recorder *recorder);

/* In a grid job, once its ranks have ended, every site writes its share, whatever its flags, and
 * adds those of the others. Adding its own does no harm. */
void vmi_recorder_write_share(const struct vmi_recorder *recorder, struct vmi_writer *share);
void vmi_recorder_add_share(struct vmi_recorder *recorder, const void *share, size_t size);

void vmi_recorder_note_end(struct vmi_recorder *recorder, int exit_code);
/* After that, or after the deliveries: the text of -stats and the verdict, for free. */
char *vmi_recorder_describe(const struct vmi_recorder *recorder);
/* Call it after the ranks' last output. It blocks: for milliseconds as a rule, and for a few
 * seconds if the store or the server does not answer. */
void vmi_recorder_finish(struct vmi_recorder *recorder, int exit_code);

/* For the process that sites deliver to. server and secret_file may be NULL. It lasts as long as
 * the process. */
struct vmi_recorder *vmi_recorder_create_for_deliveries(const char *server,
                                                        const char *secret_file);
void vmi_recorder_add_delivery(struct vmi_recorder *recorder, const void *bytes, size_t size);
/* Does with them what vmi_recorder_finish would have done, and blocks likewise. */
void vmi_recorder_store(struct vmi_recorder *recorder);

#endif
