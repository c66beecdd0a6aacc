/* The CRM's clients, and its answers to queries. */
#include "grid/crm/state.h"

#include "net/control/loop.h"
#include "net/control/server.h"
#include "util/memory.h"

#include <stdlib.h>

/* For a client that speaks for no site: to make its request, or to take its answer and leave. */
enum { IDLE_SECONDS = 60 };

/* The client's channel has closed. */
static void detach(struct vmi_crm_client *client, bool in_order)
{
    struct vmi_crm_job *job = client->job;
    uint32_t index = vmi_crm_site_of(client);
    struct vmi_crm_site *site = &job->sites[index];
    site->client = NULL;
    client->job = NULL;
    if (!job->probes) {
        vmi_crm_withdraw(job, index);
        return;
    }
    bool anyone_stays = false;
    for (uint32_t other = 0; other < job->record.site_count; other++)
        anyone_stays |= job->sites[other].client != NULL;
    if (!site->left && job->record.state == VMI_JOB_RUNNING) {
        if (!anyone_stays)
            job->record.state = VMI_JOB_LOST;
        vmi_crm_job_record_event(job, "site \"%s\" %s", site->name,
                                 in_order ? "has gone without a word" : "is out of touch");
    }
    if (!site->left && in_order) {
        struct vmi_writer body = {0};
        vmi_write_u32(&body, index);
        vmi_crm_job_send(job, VMI_CRM_SITE_GONE, &body);
    }
    if (!anyone_stays)
        vmi_crm_job_free(job);
}

static void drop(struct vmi_crm_client *client, bool in_order)
{
    if (client->job)
        detach(client, in_order);
    if (client->failure)
        client->failure->client = NULL;
    vmi_channel_free(client->channel);
    vmi_event_free(&client->limit);
    vmi_list_remove(&client->node);
    client->crm->client_count--;
    free(client);
}

static void drop_if_idle(struct vmi_crm_client *client)
{
    if (client->job)
        vmi_event_after(client->limit, IDLE_SECONDS * VMI_SECOND);
    else
        drop(client, false);
}
VMI_EVENT_CALLBACK(drop_if_idle)

static void list_allocators(const struct vmi_crm_client *client)
{
    const struct vmi_allocators *allocators = client->crm->setup.allocators;
    for (size_t i = 0; i < vmi_allocators_count(allocators); i++) {
        struct vmi_writer body = {0};
        vmi_write_text(&body, vmi_allocators_name(allocators, i));
        vmi_write_text(&body, vmi_allocators_version(allocators, i));
        vmi_channel_send_writer(client->channel, VMI_CRM_ALLOCATOR, &body);
    }
}

static void list_job(void *context, const struct vmi_job_record *record)
{
    struct vmi_writer body = {0};
    vmi_job_record_write(&body, record);
    vmi_channel_send_writer(context, VMI_CRM_JOB, &body);
}

static void list_event(void *context, int64_t time, const char *text)
{
    struct vmi_writer body = {0};
    vmi_write_u64(&body, (uint64_t) time);
    vmi_write_text(&body, text);
    vmi_channel_send_writer(context, VMI_CRM_EVENT, &body);
}

static void answer_query(struct vmi_crm_client *client, uint16_t type)
{
    struct vmi_error error;
    struct vmi_crm_visitor visitor = {client->channel, list_job, list_event};
    if (type == VMI_CRM_LIST_ALLOCATORS) {
        list_allocators(client);
    } else if (vmi_crm_store_list(client->crm->setup.store, client->user, &visitor, &error) !=
               VMI_OK) {
        vmi_crm_refuse(client, 1, error.text);
        return;
    }
    vmi_channel_send(client->channel, VMI_CRM_LIST_END, NULL, 0);
    vmi_channel_finish(client->channel);
}

static void take_request(struct vmi_crm_client *client, uint16_t type, struct vmi_reader *body)
{
    client->introduced = true;
    if (type == VMI_CRM_JOIN)
        vmi_crm_join(client, body);
    else if (type == VMI_CRM_RESUME)
        vmi_crm_resume(client, body);
    else if (type == VMI_CRM_LIST_ALLOCATORS || type == VMI_CRM_LIST_JOBS)
        answer_query(client, type);
    else
        vmi_crm_refuse(client, 1, "the CRM does not know this request");
}

static void take_message(void *context, uint16_t type, struct vmi_reader *body)
{
    struct vmi_crm_client *client = context;
    if (!client->introduced)
        take_request(client, type, body);
    else if (client->job && type == VMI_CRM_PROBED)
        vmi_crm_take_probe(client, body);
    else if (client->job && type == VMI_CRM_ENDED)
        vmi_crm_take_end(client, body);
}

static void lose_channel(void *context, vmi_status status, VMI_UNUSED const char *reason)
{
    drop(context, status == VMI_CLOSED);
}

void vmi_crm_admit(void *context, struct vmi_channel *channel, const struct vmi_secret *user)
{
    struct vmi_crm *crm = context;
    struct vmi_crm_client *client = vmi_allocate_zeroed(1, sizeof *client);
    client->crm = crm;
    client->user = user;
    client->channel = channel;
    client->limit = vmi_event_new(crm->setup.base, -1, 0, drop_if_idle_event, client);
    vmi_list_append(&crm->clients, &client->node);
    vmi_channel_set_handlers(channel, &(struct vmi_channel_handlers){
                                          client, .message = take_message, .closed = lose_channel});
    bool too_many = ++crm->client_count > crm->setup.client_limit;
    vmi_event_after(client->limit, too_many ? VMI_SECOND : IDLE_SECONDS * VMI_SECOND);
    if (too_many)
        vmi_crm_refuse_as_full(client);
}

struct vmi_crm *vmi_crm_start(const struct vmi_crm_setup *setup, int listener)
{
    struct vmi_crm *crm = vmi_allocate_zeroed(1, sizeof *crm);
    crm->setup = *setup;
    vmi_list_init(&crm->clients);
    vmi_list_init(&crm->jobs);
    vmi_list_init(&crm->failures);
    vmi_splices_init(&crm->splices, setup->base, true);
    struct vmi_server_setup server = {&vmi_crm_protocol, setup->secrets, crm, vmi_crm_admit,
                                      &crm->switchboard};
    crm->server = vmi_server_start(setup->base, listener, &server);
    return crm;
}

void vmi_crm_free(struct vmi_crm *crm)
{
    vmi_server_free(crm->server);
    vmi_list_for_each (node, &crm->jobs)
        vmi_crm_job_free(VMI_CONTAINER_OF(node, struct vmi_crm_job, node));
    vmi_list_for_each (node, &crm->clients)
        drop(VMI_CONTAINER_OF(node, struct vmi_crm_client, node), false);
    vmi_list_for_each (node, &crm->failures)
        vmi_crm_failure_forget(crm, VMI_CONTAINER_OF(node, struct vmi_crm_failure, node));
    vmi_splices_close(&crm->splices);
    free(crm);
}
