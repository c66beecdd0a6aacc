/* What the CRM's files share. Each calls only those that come before it here. */
#ifndef VMI_GRID_CRM_STATE_H
#define VMI_GRID_CRM_STATE_H

#include "grid/crm/crm.h"
#include "grid/meeting.h"
#include "grid/messages.h"
#include "net/control/switchboard.h"

struct vmi_crm {
    struct vmi_crm_setup setup;
    struct vmi_server *server;
    struct vmi_switchboard switchboard;
    struct vmi_splices splices;
    struct vmi_list clients, jobs, failures;
    size_t client_count, failure_count;
};

struct vmi_crm_client {
    struct vmi_list node;
    struct vmi_crm *crm;
    const struct vmi_secret *user;
    struct vmi_channel *channel;
    struct event *limit;
    bool introduced;
    struct vmi_crm_job *job;         /* NULL unless it speaks for a site */
    struct vmi_crm_failure *failure; /* which it has come to report */
};

struct vmi_crm_failure {
    struct vmi_list node;
    const struct vmi_secret *user;
    char key[VMI_GRID_NAME_LIMIT + 1], site[VMI_GRID_NAME_LIMIT + 1];
    struct vmi_error reason;
    uint64_t time;
    /* While the failed mpirun is still there, nobody can have started it again. So a site that
     * joins then was started with it, and fails too. */
    struct vmi_crm_client *client;
};

struct vmi_crm_site {
    struct vmi_crm_client *client; /* NULL while it is away */
    char name[VMI_GRID_NAME_LIMIT + 1];
    uint8_t *join_bytes;
    struct vmi_join join; /* points into them; empty in a job that was resumed */
    bool left;
};

/* A job exists while one of its sites is connected; the store keeps it beyond that. */
struct vmi_crm_job {
    struct vmi_list node;
    struct vmi_crm *crm;
    struct vmi_job_record record; /* its texts are the job's own */
    bool check;
    struct vmi_crm_site *sites; /* record.site_count of them, by position, then arrival */
    struct vmi_allocator_run *allocator;
    struct vmi_writer layout;
    uint8_t *probes; /* [from][to]; NULL until the job has its ranks */
    struct vmi_writer failure;
    struct vmi_relay_account account;
    struct vmi_meeting_place place;
};

/* failure.c */
struct vmi_crm_failure *vmi_crm_failure_record(const struct vmi_crm_client *client,
                                               const struct vmi_join *join, const char *reason);
/* NULL if there is none. */
struct vmi_crm_failure *vmi_crm_failure_find(struct vmi_crm *crm, const struct vmi_secret *user,
                                             const char *key);
/* Takes NULL. */
void vmi_crm_failure_forget(struct vmi_crm *crm, struct vmi_crm_failure *failure);

/* job.c */
/* Tells the client why, and takes no more from it. */
void vmi_crm_refuse(struct vmi_crm_client *client, int exit_code, const char *reason);
void vmi_crm_refuse_as_full(struct vmi_crm_client *client);
/* NULL, with the client refused, if its user has too many. */
struct vmi_crm_job *vmi_crm_job_create(struct vmi_crm_client *client,
                                       const struct vmi_job_record *record);
void vmi_crm_job_free(struct vmi_crm_job *job);
/* Saves the job's record, with an event. */
void vmi_crm_job_record_event(struct vmi_crm_job *job, const char *format, ...)
    __attribute__((format(printf, 2, 3)));
void vmi_crm_job_send(const struct vmi_crm_job *job, uint16_t type, struct vmi_writer *body);
/* Puts the client in place of any earlier one of that site. */
void vmi_crm_job_attach(struct vmi_crm_job *job, uint32_t site, struct vmi_crm_client *client);
/* The job has its ranks, and job->account.pass. */
void vmi_crm_job_run(struct vmi_crm_job *job);
/* Sends a site that has come back what it may have missed. */
void vmi_crm_job_catch_up(const struct vmi_crm_job *job, uint32_t site);
void vmi_crm_resume(struct vmi_crm_client *client, struct vmi_reader *body);
void vmi_crm_take_probe(struct vmi_crm_client *client, struct vmi_reader *body);
void vmi_crm_take_end(struct vmi_crm_client *client, struct vmi_reader *body);
uint32_t vmi_crm_site_of(const struct vmi_crm_client *client);

/* builds.c */
/* A warning if sites run different builds of a program; else empty. */
struct vmi_error vmi_crm_compare_builds(const struct vmi_crm_job *job);

/* join.c */
void vmi_crm_join(struct vmi_crm_client *client, const struct vmi_reader *body);
/* From a job that does not have its ranks yet. */
void vmi_crm_withdraw(struct vmi_crm_job *job, uint32_t site);

/* crm.c */
/* The admit of net/control/server.h, with the CRM as its context. */
void vmi_crm_admit(void *context, struct vmi_channel *channel, const struct vmi_secret *user);

#endif
