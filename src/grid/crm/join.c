/* A job at the CRM, until it has its ranks: subjobs come and go, and then the allocator runs. */
#include "grid/crm/state.h"

#include "util/memory.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { EXIT_USAGE = 2 };

static void fail(struct vmi_crm_job *job, const char *reason)
{
    job->record.state = VMI_JOB_FAILED;
    job->record.exit_code = 1;
    vmi_crm_job_record_event(job, "%s", reason);
    for (uint32_t site = 0; site < job->record.site_count; site++)
        vmi_crm_refuse(job->sites[site].client, 1, reason);
    vmi_crm_job_free(job);
}

static void send_progress(const struct vmi_crm_job *job)
{
    struct vmi_writer body = {0};
    vmi_write_u32(&body, job->record.joined);
    vmi_write_u32(&body, job->record.site_count);
    for (uint32_t site = 0; site < job->record.site_count; site++)
        vmi_write_text(&body, job->sites[site].name);
    const struct vmi_crm_failure *earlier =
        vmi_crm_failure_find(job->crm, job->record.user, job->record.key);
    vmi_write_text(&body, earlier ? earlier->reason.text : "");
    vmi_crm_job_send(job, VMI_CRM_WAITING, &body);
}

static void send_layout(const struct vmi_crm_job *job, uint32_t site)
{
    struct vmi_writer body = {0};
    vmi_write_u32(&body, site);
    vmi_write_raw(&body, job->layout.bytes, job->layout.size);
    vmi_channel_send_writer(job->sites[site].client->channel, VMI_CRM_ALLOCATED, &body);
}

/* The allocator sees the root first, and then the others in their order. */
static uint32_t site_in_position(const struct vmi_crm_job *job, uint32_t position)
{
    uint32_t root = job->record.site_count - 1;
    while (root > 0 && !job->sites[root].join.root)
        root--;
    if (position == 0)
        return root;
    return position <= root ? position - 1 : position;
}

static void describe_sites(const struct vmi_crm_job *job, struct vmi_grid_layout *layout,
                           uint32_t *first_hosts)
{
    struct vmi_roster *roster = &layout->roster;
    const char **site_names = vmi_allocate_zeroed(roster->site_count, sizeof *site_names);
    layout->gateways = vmi_allocate_zeroed(roster->site_count, sizeof *layout->gateways);
    for (uint32_t site = 0; site < roster->site_count; site++) {
        site_names[site] = job->sites[site].name;
        layout->gateways[site] = job->sites[site].join.gateway;
        first_hosts[site] = roster->host_count;
        roster->host_count += job->sites[site].join.host_count;
    }
    const char **host_names = vmi_allocate_zeroed(roster->host_count, sizeof *host_names);
    uint32_t *site_of_host = vmi_allocate_zeroed(roster->host_count, sizeof *site_of_host);
    for (uint32_t site = 0; site < roster->site_count; site++) {
        const struct vmi_join *join = &job->sites[site].join;
        for (uint32_t host = 0; host < join->host_count; host++) {
            host_names[first_hosts[site] + host] = join->host_names[host];
            site_of_host[first_hosts[site] + host] = site;
        }
    }
    roster->site_names = site_names;
    roster->host_names = host_names;
    roster->site_of_host = site_of_host;
}

/* A site that has its own order keeps the numbers that the allocator gave it. */
static void follow_orders(const struct vmi_crm_job *job, const struct vmi_roster *roster,
                          const uint32_t *first_hosts, uint32_t *host_of_rank)
{
    struct vmi_reader orders[VMI_GRID_SITE_LIMIT] = {0};
    for (uint32_t site = 0; site < roster->site_count; site++)
        orders[site] = job->sites[site].join.order;
    for (uint32_t rank = 0; rank < roster->size; rank++) {
        uint32_t site = roster->site_of_host[host_of_rank[rank]];
        if (orders[site].size > 0)
            host_of_rank[rank] = first_hosts[site] + vmi_read_u32(&orders[site]);
    }
}

static void write_layout(struct vmi_crm_job *job, const uint32_t *ranks, const char *remark)
{
    struct vmi_grid_layout layout = {
        .roster = {job->record.id, .size = job->record.ranks, .site_count = job->record.site_count},
        .relay = job->account.pass,
        .remark = remark,
    };
    uint32_t first_hosts[VMI_GRID_SITE_LIMIT] = {0};
    vmi_random(layout.roster.key, sizeof layout.roster.key);
    describe_sites(job, &layout, first_hosts);
    uint32_t *host_of_rank = vmi_allocate_zeroed(job->record.ranks, sizeof *host_of_rank);
    for (uint32_t position = 0; position < job->record.site_count; position++) {
        uint32_t site = site_in_position(job, position);
        const struct vmi_join *join = &job->sites[site].join;
        for (uint32_t host = 0; host < join->host_count; host++)
            for (uint32_t slot = 0; slot < join->host_sizes[host]; slot++)
                host_of_rank[*ranks++] = first_hosts[site] + host;
    }
    follow_orders(job, &layout.roster, first_hosts, host_of_rank);
    layout.roster.host_of_rank = host_of_rank;
    vmi_grid_layout_write(&job->layout, &layout);
    vmi_grid_layout_free(&layout);
}

/* Sites are named after their first hosts, which may well have the same name. */
static void tell_namesakes_apart(struct vmi_crm_job *job)
{
    for (uint32_t site = 0; site < job->record.site_count; site++) {
        const char *name = job->sites[site].join.site;
        for (uint32_t other = 0; other < job->record.site_count; other++)
            if (other != site && strcmp(job->sites[other].join.site, name) == 0)
                snprintf(job->sites[site].name, sizeof job->sites[site].name, "%.240s#%u", name,
                         site + 1);
    }
}

static void allocated(void *context, const uint32_t *ranks, const char *message)
{
    struct vmi_crm_job *job = context;
    job->allocator = NULL;
    if (!ranks) {
        fail(job, message);
        return;
    }
    vmi_crm_failure_forget(job->crm,
                           vmi_crm_failure_find(job->crm, job->record.user, job->record.key));
    vmi_random(&job->account.pass, sizeof job->account.pass);
    tell_namesakes_apart(job);
    struct vmi_error remark = vmi_crm_compare_builds(job);
    vmi_error_set(&remark, "%s%s%s", message, *message && *remark.text ? "; " : "", remark.text);
    write_layout(job, ranks, remark.text);
    vmi_crm_job_run(job);
    vmi_crm_job_record_event(job, "started, with rank 0 at site \"%s\"%s%s",
                             job->sites[site_in_position(job, 0)].name, message[0] ? "; " : "",
                             message);
    for (uint32_t site = 0; site < job->record.site_count; site++)
        send_layout(job, site);
}

static void allocate(struct vmi_crm_job *job)
{
    const struct vmi_crm_setup *setup = &job->crm->setup;
    struct vmi_allocator_subjob subjobs[VMI_GRID_SITE_LIMIT];
    struct vmi_allocator_request request = {.key = job->record.key,
                                            .subjobs = subjobs,
                                            .subjob_count = job->record.site_count,
                                            .user = setup->is_private ? NULL : job->record.user,
                                            .secret_file = setup->users_secret_file};
    for (uint32_t position = 0; position < request.subjob_count; position++) {
        const struct vmi_join *join = &job->sites[site_in_position(job, position)].join;
        subjobs[position] = (struct vmi_allocator_subjob){join->site, join->host_count,
                                                          join->host_sizes, join->hint};
        if (join->allocator_uri[0])
            request.uri = join->allocator_uri;
    }
    struct vmi_error error;
    if (vmi_allocator_start(setup->allocators, &request, setup->base, allocated, job,
                            &job->allocator, &error) != VMI_OK)
        fail(job, error.text);
}

static bool disagree(const struct vmi_join *early, const struct vmi_join *late,
                     struct vmi_error *how)
{
    if (early->total_ranks != late->total_ranks)
        vmi_error_set(how, "-grid-procs: %u and %u", early->total_ranks, late->total_ranks);
    else if (early->root && late->root)
        vmi_error_set(how, "rank 0: both have -grid-root");
    else if (early->allocator_uri[0] && late->allocator_uri[0] &&
             strcmp(early->allocator_uri, late->allocator_uri) != 0)
        vmi_error_set(how, "-allocator-uri: %s and %s", early->allocator_uri, late->allocator_uri);
    else if (strcmp(early->common_options, late->common_options) != 0)
        vmi_error_set(how, "their options: %s and %s", early->common_options, late->common_options);
    else
        return false;
    return true;
}

static bool fits(const struct vmi_crm_job *job, const struct vmi_join *join, struct vmi_error *why)
{
    for (uint32_t site = 0; site < job->record.site_count; site++) {
        if (disagree(&job->sites[site].join, join, why)) {
            vmi_error_set(why, "sites \"%s\" and \"%s\" of job \"%s\" disagree on %s",
                          job->sites[site].name, join->site, join->key, why->text);
            return false;
        }
    }
    if (join->ranks > job->record.ranks - job->record.joined)
        vmi_error_set(why, "with site \"%s\", job \"%s\" has %u ranks, more than -grid-procs %u",
                      join->site, join->key, job->record.joined + join->ranks, job->record.ranks);
    else if (job->record.site_count == VMI_GRID_SITE_LIMIT)
        vmi_error_set(why, "job \"%s\" has more than the limit of %d sites", join->key,
                      VMI_GRID_SITE_LIMIT);
    else
        return true;
    return false;
}

/* A subjob whose connection broke is known again by its gateway's pass. */
static bool rejoin(struct vmi_crm_job *job, struct vmi_crm_client *client,
                   const struct vmi_join *join)
{
    for (uint32_t site = 0; site < job->record.site_count; site++) {
        if (!job->sites[site].join_bytes ||
            !vmi_key_equal(job->sites[site].join.gateway.pass.key, join->gateway.pass.key))
            continue;
        vmi_crm_job_attach(job, site, client);
        if (job->probes) {
            send_layout(job, site);
            vmi_crm_job_catch_up(job, site);
        }
        return true;
    }
    return false;
}

static struct vmi_crm_job *open_job(struct vmi_crm_client *client, const struct vmi_join *join)
{
    struct vmi_job_record record = {.user = client->user,
                                    .key = join->key,
                                    .command = join->command,
                                    .state = VMI_JOB_WAITING,
                                    .ranks = join->total_ranks};
    record.id = vmi_crm_store_choose_id(client->crm->setup.store, &record);
    struct vmi_crm_job *job = vmi_crm_job_create(client, &record);
    if (job)
        job->check = join->check;
    return job;
}

/* open may be NULL. The client stays for any sites that are still to come. */
static void take_failure(struct vmi_crm_client *client, const struct vmi_join *join,
                         struct vmi_crm_job *open)
{
    struct vmi_error reason;
    vmi_error_set(&reason, "at site \"%s\", %s", join->site, join->failure);
    bool all_know = join->ranks + (open ? open->record.joined : 0) >= join->total_ranks;
    if (open)
        fail(open, reason.text);
    if (all_know) {
        vmi_crm_refuse(client, 1, reason.text);
        return;
    }
    client->failure = vmi_crm_failure_record(client, join, reason.text);
    client->failure->client = client;
}

/* NULL if the client has been dealt with. */
static struct vmi_crm_job *find_job(struct vmi_crm_client *client, const struct vmi_join *join)
{
    struct vmi_crm_job *open = NULL;
    vmi_list_for_each (node, &client->crm->jobs) {
        struct vmi_crm_job *job = VMI_CONTAINER_OF(node, struct vmi_crm_job, node);
        if (job->record.user != client->user || strcmp(job->record.key, join->key) != 0)
            continue;
        if (rejoin(job, client, join))
            return NULL;
        if (!open && job->record.joined < job->record.ranks && job->check == join->check)
            open = job;
    }
    if (join->failure[0]) {
        take_failure(client, join, open);
        return NULL;
    }
    struct vmi_crm_failure *fellow = vmi_crm_failure_find(client->crm, client->user, join->key);
    if (fellow && fellow->client) {
        vmi_crm_refuse(client, 1, fellow->reason.text);
        return NULL;
    }
    if (fellow && strcmp(fellow->site, join->site) == 0)
        vmi_crm_failure_forget(client->crm, fellow);
    struct vmi_error why;
    if (!open || fits(open, join, &why))
        return open ? open : open_job(client, join);
    /* Those that came first are told too, or they would wait for a subjob that has given up. */
    vmi_crm_refuse(client, 1, why.text);
    fail(open, why.text);
    return NULL;
}

void vmi_crm_join(struct vmi_crm_client *client, const struct vmi_reader *body)
{
    struct vmi_crm_site site = {.join_bytes = vmi_duplicate(body->bytes, body->size)};
    struct vmi_join *join = &site.join;
    struct vmi_crm_job *job = NULL;
    struct vmi_error error;
    if (vmi_join_read(vmi_reader_of(site.join_bytes, body->size), join, &error) != VMI_OK ||
        vmi_allocators_check(client->crm->setup.allocators, join->allocator_uri, &error) != VMI_OK)
        vmi_crm_refuse(client, EXIT_USAGE, error.text);
    else
        job = find_job(client, join);
    if (!job) {
        vmi_join_free(join);
        free(site.join_bytes);
        return;
    }
    snprintf(site.name, sizeof site.name, "%s", join->site);
    uint32_t index = job->record.site_count++;
    job->sites = vmi_reallocate(job->sites, job->record.site_count, sizeof site);
    for (; index > 0 && job->sites[index - 1].join.position > join->position; index--)
        job->sites[index] = job->sites[index - 1];
    job->sites[index] = site;
    job->record.joined += join->ranks;
    vmi_crm_job_attach(job, index, client);
    vmi_crm_job_record_event(job, "site \"%s\" joined with %u of %u ranks", site.name, join->ranks,
                             job->record.ranks);
    if (job->record.joined == job->record.ranks)
        allocate(job);
    else
        send_progress(job);
}

void vmi_crm_withdraw(struct vmi_crm_job *job, uint32_t site)
{
    struct vmi_crm_site leaving = job->sites[site];
    if (job->allocator)
        vmi_allocator_cancel(job->allocator);
    job->allocator = NULL;
    job->record.joined -= leaving.join.ranks;
    job->record.site_count--;
    memmove(&job->sites[site], &job->sites[site + 1],
            (job->record.site_count - site) * sizeof leaving);
    if (job->record.site_count == 0)
        job->record.state = VMI_JOB_WITHDRAWN;
    vmi_crm_job_record_event(job, "site \"%s\" left", leaving.name);
    vmi_join_free(&leaving.join);
    free(leaving.join_bytes);
    if (job->record.site_count == 0)
        vmi_crm_job_free(job);
    else
        send_progress(job);
}
