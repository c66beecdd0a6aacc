/* A job at the CRM, from when it has its ranks: routes, the relay, and its end. */
#include "grid/crm/state.h"

#include "util/log.h"
#include "util/memory.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

enum probe { UNPROBED, UNREACHABLE, REACHABLE };

void vmi_crm_refuse(struct vmi_crm_client *client, int exit_code, const char *reason)
{
    struct vmi_writer outcome = vmi_outcome_write(exit_code, reason);
    vmi_channel_send_writer(client->channel, VMI_CRM_FAILED, &outcome);
    vmi_channel_finish(client->channel);
    client->introduced = true;
}

/* Not as a failure: a running job that only wanted to report back must not end for this. */
void vmi_crm_refuse_as_full(struct vmi_crm_client *client)
{
    vmi_channel_send(client->channel, VMI_CRM_FULL, NULL, 0);
    vmi_channel_finish(client->channel);
    client->introduced = true;
}

static void serve_relay(void *context, int descriptor, struct vmi_reader *request)
{
    struct vmi_crm_job *job = context;
    request->failed |= vmi_read_u8(request) != VMI_RELAY_MEET;
    vmi_meeting_serve(&job->place, descriptor, request);
}

struct vmi_crm_job *vmi_crm_job_create(struct vmi_crm_client *client,
                                       const struct vmi_job_record *record)
{
    size_t count = 0;
    vmi_list_for_each (node, &client->crm->jobs)
        count += VMI_CONTAINER_OF(node, struct vmi_crm_job, node)->record.user == client->user;
    if (count >= client->crm->setup.job_limit) {
        vmi_crm_refuse_as_full(client);
        return NULL;
    }
    struct vmi_crm_job *job = vmi_allocate_zeroed(1, sizeof *job);
    job->crm = client->crm;
    job->record = *record;
    job->record.user = client->user;
    job->record.key = vmi_text_copy(record->key);
    job->record.command = vmi_text_copy(record->command);
    job->sites = vmi_allocate_zeroed(record->site_count, sizeof *job->sites);
    job->account.context = job;
    job->account.serve = serve_relay;
    vmi_meeting_place_init(&job->place, &job->crm->splices);
    vmi_list_append(&job->crm->jobs, &job->node);
    return job;
}

void vmi_crm_job_free(struct vmi_crm_job *job)
{
    for (uint32_t index = 0; index < job->record.site_count; index++) {
        struct vmi_crm_site *site = &job->sites[index];
        if (site->client)
            site->client->job = NULL;
        vmi_join_free(&site->join);
        free(site->join_bytes);
    }
    if (job->allocator)
        vmi_allocator_cancel(job->allocator);
    vmi_switchboard_remove(&job->crm->switchboard, &job->account);
    vmi_meeting_place_close(&job->place);
    vmi_list_remove(&job->node);
    vmi_writer_free(&job->layout);
    vmi_writer_free(&job->failure);
    free((void *) job->record.key);
    free((void *) job->record.command);
    free(job->probes);
    free(job->sites);
    free(job);
}

void vmi_crm_job_record_event(struct vmi_crm_job *job, const char *format, ...)
{
    struct vmi_error event;
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(event.text, sizeof event.text, format, arguments);
    va_end(arguments);
    vmi_log(VMI_LOG_STARTUP, "job \"%s\": %s", job->record.key, event.text);
    vmi_crm_store_save(job->crm->setup.store, &job->record, event.text);
}

void vmi_crm_job_send(const struct vmi_crm_job *job, uint16_t type, struct vmi_writer *body)
{
    for (uint32_t site = 0; site < job->record.site_count; site++)
        if (job->sites[site].client)
            vmi_channel_send(job->sites[site].client->channel, type, body->bytes, body->size);
    vmi_writer_free(body);
}

void vmi_crm_job_attach(struct vmi_crm_job *job, uint32_t site, struct vmi_crm_client *client)
{
    struct vmi_crm_client *earlier = job->sites[site].client;
    if (earlier) {
        earlier->job = NULL;
        vmi_channel_finish(earlier->channel);
    }
    job->sites[site].client = client;
    job->sites[site].left = false;
    client->job = job;
}

uint32_t vmi_crm_site_of(const struct vmi_crm_client *client)
{
    uint32_t site = 0;
    while (client->job->sites[site].client != client)
        site++;
    return site;
}

void vmi_crm_job_run(struct vmi_crm_job *job)
{
    job->record.state = VMI_JOB_RUNNING;
    job->probes = vmi_allocate_zeroed(job->record.site_count, job->record.site_count);
    vmi_switchboard_add(&job->crm->switchboard, &job->account);
}

static uint8_t *probe_of(const struct vmi_crm_job *job, uint32_t from, uint32_t to)
{
    return &job->probes[from * job->record.site_count + to];
}

static enum vmi_place place_of(const struct vmi_crm_job *job, uint32_t site, uint32_t other)
{
    enum probe out = *probe_of(job, site, other);
    enum probe in = *probe_of(job, other, site);
    if (out == REACHABLE)
        return VMI_PLACE_THEIRS;
    if (in == REACHABLE)
        return VMI_PLACE_OURS;
    return out == UNREACHABLE && in == UNREACHABLE ? VMI_PLACE_CRM : VMI_PLACE_UNKNOWN;
}

static void send_route(const struct vmi_crm_job *job, uint32_t site, uint32_t other)
{
    enum vmi_place place = place_of(job, site, other);
    if (place == VMI_PLACE_UNKNOWN || !job->sites[site].client)
        return;
    struct vmi_writer body = {0};
    vmi_write_u32(&body, other);
    vmi_write_u8(&body, place);
    vmi_channel_send_writer(job->sites[site].client->channel, VMI_CRM_ROUTE, &body);
}

/* The first success of a pair decides, so nobody waits for a probe that is being dropped. */
void vmi_crm_take_probe(struct vmi_crm_client *client, struct vmi_reader *body)
{
    const struct vmi_crm_job *job = client->job;
    uint32_t site = vmi_crm_site_of(client);
    uint32_t other = vmi_read_u32(body);
    bool reachable = vmi_read_u8(body);
    if (body->failed || !job->probes || other >= job->record.site_count || other == site ||
        place_of(job, site, other) != VMI_PLACE_UNKNOWN)
        return;
    *probe_of(job, site, other) = reachable ? REACHABLE : UNREACHABLE;
    send_route(job, site, other);
    send_route(job, other, site);
}

void vmi_crm_job_catch_up(const struct vmi_crm_job *job, uint32_t site)
{
    for (uint32_t other = 0; other < job->record.site_count; other++)
        send_route(job, site, other);
    if (job->failure.size > 0)
        vmi_channel_send(job->sites[site].client->channel, VMI_CRM_FAILED, job->failure.bytes,
                         job->failure.size);
}

static struct vmi_crm_job *find_running(const struct vmi_crm_client *client, uint64_t id)
{
    vmi_list_for_each (node, &client->crm->jobs) {
        struct vmi_crm_job *job = VMI_CONTAINER_OF(node, struct vmi_crm_job, node);
        if (job->record.user == client->user && job->record.id == id && job->probes)
            return job;
    }
    return NULL;
}

void vmi_crm_resume(struct vmi_crm_client *client, struct vmi_reader *body)
{
    struct vmi_resume resume;
    bool well_formed = vmi_resume_read(*body, &resume);
    struct vmi_crm_job *job = find_running(client, resume.job);
    if (!well_formed || (job && job->record.site_count != resume.site_count)) {
        vmi_crm_refuse(client, 1, "the request to resume is malformed");
        return;
    }
    if (!job) {
        job = vmi_crm_job_create(client, &(struct vmi_job_record){.id = resume.job,
                                                                  .key = resume.key,
                                                                  .command = resume.command,
                                                                  .ranks = resume.total_ranks,
                                                                  .joined = resume.total_ranks,
                                                                  .site_count = resume.site_count});
        if (!job)
            return;
        job->account.pass = resume.relay;
        vmi_crm_job_run(job);
    }
    snprintf(job->sites[resume.site].name, sizeof job->sites->name, "%s", resume.site_name);
    vmi_crm_job_attach(job, resume.site, client);
    vmi_crm_job_record_event(job, "site \"%s\" is back in touch", resume.site_name);
    vmi_crm_job_catch_up(job, resume.site);
}

/* A site reports its end only when it knows how the whole job went. */
void vmi_crm_take_end(struct vmi_crm_client *client, struct vmi_reader *body)
{
    struct vmi_crm_job *job = client->job;
    struct vmi_crm_site *site = &job->sites[vmi_crm_site_of(client)];
    int exit_code = (int) vmi_read_u32(body);
    const char *reason = vmi_read_text(body);
    if (body->failed)
        return;
    site->left = true;
    if (!job->probes && reason[0] && job->record.site_count > 1)
        vmi_crm_failure_record(client, &site->join, reason);
    if (job->record.state != VMI_JOB_RUNNING)
        return;
    job->record.state = exit_code != 0 || reason[0] ? VMI_JOB_FAILED : VMI_JOB_FINISHED;
    job->record.exit_code = exit_code;
    vmi_crm_job_record_event(job, "ended with exit code %d%s%s", exit_code, reason[0] ? ": " : "",
                             reason);
    if (reason[0]) {
        struct vmi_writer outcome = vmi_outcome_write(exit_code, reason);
        vmi_write_raw(&job->failure, outcome.bytes, outcome.size);
        vmi_crm_job_send(job, VMI_CRM_FAILED, &outcome);
    }
}
