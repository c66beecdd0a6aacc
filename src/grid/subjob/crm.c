/* The subjob's dealings with the CRM. Once the job runs, it goes on without the CRM, and returns
 * to one only so that the CRM's relay and its list of jobs stay right. */
#include "grid/subjob/state.h"

#include "net/control/loop.h"
#include "util/log.h"
#include "util/memory.h"

#include <stdlib.h>

/* Subjobs that are started together say nothing of waiting for each other. */
enum { QUIET_SECONDS = 2 };

void vmi_subjob_tell_crm_probe(struct vmi_subjob *subjob, uint32_t site)
{
    const struct vmi_subjob_site *other = &subjob->sites[site];
    if (!other->probe_failure || other->place != VMI_PLACE_UNKNOWN)
        return;
    struct vmi_writer body = {0};
    vmi_write_u32(&body, site);
    vmi_write_u8(&body, other->probe_failure[0] == '\0');
    vmi_uplink_send(subjob->crm, VMI_CRM_PROBED, &body);
}

static void connected(void *context)
{
    struct vmi_subjob *subjob = context;
    struct vmi_writer body = {0};
    if (!subjob->sites) {
        vmi_join_write(&body, &subjob->join);
        vmi_uplink_send(subjob->crm, VMI_CRM_JOIN, &body);
        return;
    }
    vmi_resume_write(&body, &(struct vmi_resume){
                                .job = subjob->layout.roster.job,
                                .key = subjob->join.key,
                                .site_name = subjob->join.site,
                                .command = subjob->join.command,
                                .site = subjob->allocation.site,
                                .site_count = subjob->site_count,
                                .total_ranks = subjob->join.total_ranks,
                                .relay = subjob->layout.relay,
                            });
    vmi_uplink_send(subjob->crm, VMI_CRM_RESUME, &body);
    for (uint32_t site = 0; site < subjob->site_count; site++)
        vmi_subjob_tell_crm_probe(subjob, site);
}

void vmi_subjob_show_waiting(struct vmi_subjob *subjob)
{
    if (subjob->private_crm)
        return;
    subjob->waiting_shown = true;
    vmi_log(VMI_LOG_ALWAYS, "waiting: %s", subjob->waiting_state);
}

static void take_waiting(struct vmi_subjob *subjob, struct vmi_reader *body)
{
    uint32_t ranks = vmi_read_u32(body);
    uint32_t total = subjob->join.total_ranks;
    uint32_t count = vmi_read_count(body, sizeof(uint32_t));
    struct vmi_error names = {""};
    for (uint32_t i = 0; i < count; i++)
        vmi_error_set(&names, "%s%s\"%s\"", names.text, i > 0 ? ", " : "", vmi_read_text(body));
    const char *earlier = vmi_read_text(body);
    bool is_first = !subjob->waiting_state;
    free(subjob->waiting_state);
    subjob->waiting_state = vmi_text_format(
        "job \"%s\" has %u of %u ranks, with %u missing; %s %.600s %s joined%s%s", subjob->join.key,
        ranks, total, total - ranks, count == 1 ? "only site" : "sites", names.text,
        count == 1 ? "has" : "have", *earlier ? ". Earlier, " : "", earlier);
    if (subjob->waiting_shown || *earlier || vmi_log_enabled(VMI_LOG_STARTUP))
        vmi_subjob_show_waiting(subjob);
    else if (is_first)
        vmi_event_after(subjob->waiting_notice, QUIET_SECONDS * VMI_SECOND);
}

static bool holds_our_hosts(const struct vmi_subjob *subjob)
{
    const struct vmi_allocation *allocation = &subjob->allocation;
    const struct vmi_roster *roster = &allocation->roster;
    uint32_t *counts = vmi_allocate_zeroed(roster->host_count, sizeof *counts);
    for (uint32_t rank = 0; rank < roster->size; rank++)
        counts[roster->host_of_rank[rank]]++;
    bool holds = roster->size == subjob->join.total_ranks &&
                 roster->host_count - allocation->first_host >= subjob->join.host_count;
    for (uint32_t host = 0; holds && host < subjob->join.host_count; host++)
        holds = counts[allocation->first_host + host] == subjob->join.host_sizes[host];
    free(counts);
    return holds;
}

static void give_each_host_one_rank(struct vmi_roster *roster)
{
    uint32_t *host_of_rank = vmi_allocate_zeroed(roster->host_count, sizeof *host_of_rank);
    for (uint32_t host = 0; host < roster->host_count; host++)
        host_of_rank[host] = host;
    free((void *) roster->host_of_rank);
    roster->host_of_rank = host_of_rank;
    roster->size = roster->host_count;
}

static bool take_allocation(struct vmi_subjob *subjob, struct vmi_reader *body)
{
    struct vmi_allocation *allocation = &subjob->allocation;
    struct vmi_writer *bytes = &subjob->layout_bytes;
    allocation->site = vmi_read_u32(body);
    vmi_write_raw(bytes, body->bytes, body->size);
    if (!vmi_grid_layout_read(vmi_reader_of(bytes->bytes, bytes->size), &subjob->layout))
        return false;
    allocation->roster = subjob->layout.roster;
    while (allocation->first_host < allocation->roster.host_count &&
           allocation->roster.site_of_host[allocation->first_host] != allocation->site)
        allocation->first_host++;
    if (!holds_our_hosts(subjob))
        return false;
    subjob->join.site = allocation->roster.site_names[allocation->site];
    event_del(subjob->waiting_notice);
    allocation->remark = subjob->layout.remark;
    if (allocation->remark[0] && !subjob->private_crm)
        vmi_log(VMI_LOG_ALWAYS, "%s", subjob->layout.remark);
    vmi_log(subjob->waiting_shown ? VMI_LOG_ALWAYS : VMI_LOG_STARTUP,
            "job \"%s\" has all its %u ranks", subjob->join.key, allocation->roster.size);
    if (subjob->join.check) {
        give_each_host_one_rank(&subjob->layout.roster);
        allocation->roster = subjob->layout.roster;
    }
    vmi_subjob_create_sites(subjob);
    vmi_subjob_tell_gateway_sites(subjob);
    vmi_subjob_nudge(subjob);
    return true;
}

static void take_news_of_site(struct vmi_subjob *subjob, uint16_t type, struct vmi_reader *body)
{
    uint32_t index = vmi_read_u32(body);
    enum vmi_place place = type == VMI_CRM_ROUTE ? vmi_read_u8(body) : VMI_PLACE_UNKNOWN;
    body->failed |= index >= subjob->site_count || !subjob->sites[index].channel;
    body->failed |= place > VMI_PLACE_CRM;
    if (body->failed)
        return;
    struct vmi_subjob_site *site = &subjob->sites[index];
    if (type == VMI_CRM_SITE_GONE) {
        vmi_site_channel_suspect(site->channel);
    } else if (site->place == VMI_PLACE_UNKNOWN) {
        site->place = place;
        vmi_subjob_tell_gateway_route(subjob, index);
        vmi_site_channel_connect(site->channel);
    }
}

static void take_message(void *context, uint16_t type, struct vmi_reader *body)
{
    struct vmi_subjob *subjob = context;
    if (subjob->failed || subjob->crm_told)
        return;
    if (type == VMI_CRM_FAILED)
        vmi_subjob_take_failure(subjob, body);
    else if (type == VMI_CRM_ROUTE || type == VMI_CRM_SITE_GONE)
        take_news_of_site(subjob, type, body);
    else if (type == VMI_CRM_FULL && !subjob->sites)
        vmi_subjob_fail(subjob, VMI_CRM_FULL_TEXT);
    else if (type == VMI_CRM_WAITING && !subjob->sites)
        take_waiting(subjob, body);
    else if (type == VMI_CRM_ALLOCATED && !subjob->sites)
        body->failed |= !take_allocation(subjob, body);
    if (body->failed)
        vmi_subjob_fail(subjob, "the CRM sent a malformed message");
}

static void ended(void *context, const char *reason)
{
    struct vmi_subjob *subjob = context;
    if (reason)
        vmi_subjob_fail(subjob, "%s", reason);
    else
        subjob->crm_closed = true;
    vmi_subjob_nudge(subjob);
}

void vmi_subjob_join(struct vmi_subjob *subjob)
{
    subjob->crm = vmi_uplink_start(&(struct vmi_uplink_setup){
        .base = subjob->base,
        .title = "the CRM",
        .protocol = &vmi_crm_protocol,
        .host_port = subjob->crm_host_port,
        .secret = subjob->private_crm ? &subjob->private_crm->secret : &subjob->secret,
        .gateway = &subjob->gateway.inside,
        .patience = subjob->config.link_timeout * VMI_SECOND,
        .is_awaited = subjob->sync_timeout == 0,
        .context = subjob,
        .connected = connected,
        .message = take_message,
        .ended = ended,
    });
}

void vmi_subjob_leave_crm(struct vmi_subjob *subjob)
{
    if (subjob->crm) {
        struct vmi_writer outcome = vmi_outcome_write(subjob->exit_code, subjob->failure.text);
        vmi_uplink_send(subjob->crm, VMI_CRM_ENDED, &outcome);
    }
    subjob->crm_closed = !subjob->crm || !vmi_uplink_close(subjob->crm);
}
