#include "profile/profile.h"

#include "util/account.h"
#include "util/base.h"
#include "util/memory.h"
#include "util/options.h"

#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <sys/time.h>
#include <unistd.h>

enum { FORMAT_VERSION = 2, FLOW_BYTES = 28 };

/* Fifteen digits survive a spreadsheet and a JSON reader. */
static const uint64_t id_limit = UINT64_C(1000000000000000);

vmi_status vmi_job_id_parse(const char *text, uint64_t *id, struct vmi_error *error)
{
    *id = 0;
    if (strcasecmp(text, "last") != 0 && vmi_parse_count(text, 1, id_limit - 1, id, NULL) != VMI_OK)
        return vmi_fail(error, VMI_INVALID,
                        "\"%.200s\" is neither a job id, as vmicollect -list shows them, nor last",
                        text);
    return VMI_OK;
}

const char *vmi_program_name(const char *path)
{
    const char *slash = strrchr(path, '/');
    return slash ? slash + 1 : path;
}

void vmi_profile_start(struct vmi_profile *profile, const struct vmi_roster *roster,
                       const char *program, const char *arguments)
{
    struct timeval now;
    gettimeofday(&now, NULL);
    *profile = (struct vmi_profile){
        .job = {.id = roster->job % id_limit ? roster->job % id_limit : 1,
                .user = vmi_text_copy(vmi_user_name()),
                .program = vmi_text_copy(program),
                .arguments = vmi_text_copy(arguments),
                .started = (int64_t) now.tv_sec * 1000000 + now.tv_usec,
                .size = roster->size},
        .site_count = roster->site_count,
        .host_count = roster->host_count,
        .sites = vmi_allocate_zeroed(roster->site_count, sizeof *profile->sites),
        .hosts = vmi_allocate_zeroed(roster->host_count, sizeof *profile->hosts),
        .ranks = vmi_allocate_zeroed(roster->size, sizeof *profile->ranks),
    };
    for (uint32_t site = 0; site < roster->site_count; site++)
        profile->sites[site] =
            (struct vmi_profile_site){vmi_text_copy(roster->site_names[site]), vmi_text_copy("")};
    for (uint32_t host = 0; host < roster->host_count; host++)
        profile->hosts[host] = (struct vmi_profile_host){vmi_text_copy(roster->host_names[host]),
                                                         roster->site_of_host[host]};
    for (uint32_t rank = 0; rank < roster->size; rank++)
        profile->ranks[rank].host = roster->host_of_rank[rank];
}

void vmi_job_summary_free(struct vmi_job_summary *job)
{
    free(job->user);
    free(job->program);
    free(job->arguments);
    *job = (struct vmi_job_summary){0};
}

void vmi_profile_free(struct vmi_profile *profile)
{
    vmi_job_summary_free(&profile->job);
    for (uint32_t site = 0; site < profile->site_count; site++) {
        free(profile->sites[site].name);
        free(profile->sites[site].tunables);
    }
    for (uint32_t host = 0; host < profile->host_count; host++)
        free(profile->hosts[host].name);
    free(profile->sites);
    free(profile->hosts);
    free(profile->ranks);
    free(profile->flows);
    free(profile->waits);
    free(profile->trunks.each);
    *profile = (struct vmi_profile){0};
}

void vmi_profile_add_flow(struct vmi_profile *profile, const struct vmi_flow *flow)
{
    if (profile->flow_count == profile->flow_capacity) {
        profile->flow_capacity = 2 * profile->flow_capacity + 16;
        profile->flows = vmi_reallocate(profile->flows, profile->flow_capacity, sizeof *flow);
    }
    profile->flows[profile->flow_count++] = *flow;
}

void vmi_profile_add_wait(struct vmi_profile *profile, const struct vmi_rank_wait *wait)
{
    if (profile->wait_count == profile->wait_capacity) {
        profile->wait_capacity = 2 * profile->wait_capacity + 16;
        profile->waits = vmi_reallocate(profile->waits, profile->wait_capacity, sizeof *wait);
    }
    profile->waits[profile->wait_count++] = *wait;
}

static bool wait_is_valid(const struct vmi_profile *profile, const struct vmi_rank_wait *wait)
{
    return wait->rank < profile->job.size &&
           (wait->tally.site < profile->site_count || wait->tally.site == VMI_ANY_SITE);
}

static void record_rank(struct vmi_profile *profile, uint32_t number, struct vmi_profile_rank rank)
{
    rank.host = profile->ranks[number].host;
    profile->ranks[number] = rank;
    profile->job.recorded++;
    profile->job.reported += rank.reported;
}

bool vmi_profile_add_report(struct vmi_profile *profile, const void *report, size_t size)
{
    struct vmi_report_reader reader;
    struct vmi_report_head head;
    if (!vmi_report_read_head(&reader, report, size, &head) || head.rank >= profile->job.size)
        return false;
    if (profile->ranks[head.rank].recorded)
        return true;
    size_t earlier_flows = profile->flow_count, earlier_waits = profile->wait_count;
    while (reader.waits.size > 0 && !reader.waits.failed) {
        const struct vmi_rank_wait wait = {head.rank, vmi_wait_tally_read(&reader.waits)};
        reader.waits.failed |= !wait_is_valid(profile, &wait);
        vmi_profile_add_wait(profile, &wait);
    }
    while (vmi_report_read_flow(&reader))
        if (reader.flow.receiver < profile->job.size)
            vmi_profile_add_flow(profile, &reader.flow);
    if (reader.entries.failed || reader.waits.failed) {
        profile->flow_count = earlier_flows;
        profile->wait_count = earlier_waits;
        return false;
    }
    record_rank(profile, head.rank,
                (struct vmi_profile_rank){0, head.is_final, true, head.nanoseconds, head.counters});
    return true;
}

bool vmi_profile_merge(struct vmi_profile *profile, const struct vmi_profile *other)
{
    if (other->job.id != profile->job.id || other->job.size != profile->job.size ||
        other->site_count != profile->site_count)
        return false;
    for (size_t i = 0; i < other->flow_count; i++)
        if (!profile->ranks[other->flows[i].sender].recorded)
            vmi_profile_add_flow(profile, &other->flows[i]);
    for (size_t i = 0; i < other->wait_count; i++)
        if (!profile->ranks[other->waits[i].rank].recorded)
            vmi_profile_add_wait(profile, &other->waits[i]);
    for (uint32_t rank = 0; rank < profile->job.size; rank++)
        if (other->ranks[rank].recorded && !profile->ranks[rank].recorded)
            record_rank(profile, rank, other->ranks[rank]);
    for (uint32_t i = 0; i < other->trunks.count; i++) {
        const struct vmi_trunk_gauge *gauge = &other->trunks.each[i];
        if (!vmi_trunk_gauges_find(&profile->trunks, gauge->site, gauge->far_site))
            vmi_trunk_gauges_add(&profile->trunks, gauge);
    }
    profile->job.was_cut_short |= other->job.was_cut_short;
    for (uint32_t site = 0; site < profile->site_count; site++)
        if (!*profile->sites[site].tunables) {
            free(profile->sites[site].tunables);
            profile->sites[site].tunables = vmi_text_copy(other->sites[site].tunables);
        }
    return true;
}

bool vmi_profile_is_valid(const struct vmi_profile *profile)
{
    uint32_t size = profile->job.size;
    for (uint32_t host = 0; host < profile->host_count; host++)
        if (profile->hosts[host].site >= profile->site_count)
            return false;
    for (uint32_t rank = 0; rank < size; rank++)
        if (profile->ranks[rank].host >= profile->host_count)
            return false;
    for (size_t i = 0; i < profile->flow_count; i++) {
        const struct vmi_flow *flow = &profile->flows[i];
        if (flow->sender >= size || flow->receiver >= size || !vmi_flow_is_valid(flow))
            return false;
    }
    for (size_t i = 0; i < profile->wait_count; i++)
        if (!wait_is_valid(profile, &profile->waits[i]))
            return false;
    for (uint32_t i = 0; i < profile->trunks.count; i++)
        if (VMI_MAX(profile->trunks.each[i].site, profile->trunks.each[i].far_site) >=
            profile->site_count)
            return false;
    return size > 0 && profile->job.id < id_limit;
}

void vmi_job_summary_write(struct vmi_writer *writer, const struct vmi_job_summary *job)
{
    vmi_write_u64(writer, job->id);
    vmi_write_text(writer, job->user);
    vmi_write_text(writer, job->program);
    vmi_write_text(writer, job->arguments);
    vmi_write_u64(writer, (uint64_t) job->started);
    vmi_write_u64(writer, job->wall_microseconds);
    vmi_write_u32(writer, job->size);
    vmi_write_u32(writer, job->reported);
    vmi_write_u32(writer, job->exit_code);
    vmi_write_u32(writer, job->recorded);
    vmi_write_u8(writer, job->was_cut_short);
}

void vmi_job_summary_read(struct vmi_reader *reader, struct vmi_job_summary *job)
{
    job->id = vmi_read_u64(reader);
    job->user = vmi_text_copy(vmi_read_text(reader));
    job->program = vmi_text_copy(vmi_read_text(reader));
    job->arguments = vmi_text_copy(vmi_read_text(reader));
    job->started = (int64_t) vmi_read_u64(reader);
    job->wall_microseconds = vmi_read_u64(reader);
    job->size = vmi_read_u32(reader);
    job->reported = vmi_read_u32(reader);
    job->exit_code = vmi_read_u32(reader);
    job->recorded = vmi_read_u32(reader);
    job->was_cut_short = vmi_read_u8(reader);
}

static void write_rank(struct vmi_writer *writer, const struct vmi_profile_rank *rank)
{
    vmi_write_u32(writer, rank->host);
    vmi_write_u8(writer, rank->recorded ? VMI_COUNTER_COUNT : 0);
    if (!rank->recorded)
        return;
    vmi_write_u8(writer, rank->reported);
    vmi_write_u64(writer, rank->nanoseconds);
    for (size_t i = 0; i < VMI_COUNTER_COUNT; i++)
        vmi_write_u64(writer, vmi_counter_get(&rank->counters, i));
}

static void read_rank(struct vmi_reader *reader, struct vmi_profile_rank *rank)
{
    rank->host = vmi_read_u32(reader);
    size_t count = vmi_read_u8(reader);
    rank->recorded = count > 0;
    if (!rank->recorded)
        return;
    rank->reported = vmi_read_u8(reader);
    rank->nanoseconds = vmi_read_u64(reader);
    for (size_t i = 0; i < count; i++) {
        uint64_t value = vmi_read_u64(reader);
        if (i < VMI_COUNTER_COUNT)
            vmi_counter_set(&rank->counters, i, value);
    }
}

static void write_flow(struct vmi_writer *writer, const struct vmi_flow *flow)
{
    const uint8_t cell[] = {flow->device, flow->origin, flow->path, flow->bucket};
    vmi_write_u32(writer, flow->sender);
    vmi_write_u32(writer, flow->receiver);
    vmi_write_raw(writer, cell, sizeof cell);
    vmi_write_u64(writer, flow->tally.messages);
    vmi_write_u64(writer, flow->tally.bytes);
}

static void read_flow(struct vmi_reader *reader, struct vmi_flow *flow)
{
    flow->sender = vmi_read_u32(reader);
    flow->receiver = vmi_read_u32(reader);
    flow->device = vmi_read_u8(reader);
    flow->origin = vmi_read_u8(reader);
    flow->path = vmi_read_u8(reader);
    flow->bucket = vmi_read_u8(reader);
    flow->tally.messages = vmi_read_u64(reader);
    flow->tally.bytes = vmi_read_u64(reader);
}

void vmi_profile_write(struct vmi_writer *writer, const struct vmi_profile *profile)
{
    vmi_write_u8(writer, FORMAT_VERSION);
    vmi_job_summary_write(writer, &profile->job);
    vmi_write_u32(writer, profile->site_count);
    for (uint32_t site = 0; site < profile->site_count; site++) {
        vmi_write_text(writer, profile->sites[site].name);
        vmi_write_text(writer, profile->sites[site].tunables);
    }
    vmi_write_u32(writer, profile->host_count);
    for (uint32_t host = 0; host < profile->host_count; host++) {
        vmi_write_text(writer, profile->hosts[host].name);
        vmi_write_u32(writer, profile->hosts[host].site);
    }
    vmi_write_u32(writer, profile->job.size);
    for (uint32_t rank = 0; rank < profile->job.size; rank++)
        write_rank(writer, &profile->ranks[rank]);
    vmi_write_u32(writer, (uint32_t) profile->flow_count);
    for (size_t i = 0; i < profile->flow_count; i++)
        write_flow(writer, &profile->flows[i]);
    vmi_write_u32(writer, (uint32_t) profile->wait_count);
    for (size_t i = 0; i < profile->wait_count; i++) {
        vmi_write_u32(writer, profile->waits[i].rank);
        vmi_wait_tally_write(writer, &profile->waits[i].tally);
    }
    vmi_trunk_gauges_write(writer, &profile->trunks);
}

static void read_layout(struct vmi_reader *reader, struct vmi_profile *profile)
{
    profile->site_count = vmi_read_count(reader, 10);
    profile->sites = vmi_allocate_zeroed(profile->site_count, sizeof *profile->sites);
    for (uint32_t site = 0; site < profile->site_count; site++) {
        profile->sites[site].name = vmi_text_copy(vmi_read_text(reader));
        profile->sites[site].tunables = vmi_text_copy(vmi_read_text(reader));
    }
    profile->host_count = vmi_read_count(reader, 9);
    profile->hosts = vmi_allocate_zeroed(profile->host_count, sizeof *profile->hosts);
    for (uint32_t host = 0; host < profile->host_count; host++) {
        profile->hosts[host].name = vmi_text_copy(vmi_read_text(reader));
        profile->hosts[host].site = vmi_read_u32(reader);
    }
    profile->job.size = vmi_read_count(reader, 5);
    if (profile->job.size > VMI_PROFILE_RANK_LIMIT)
        profile->job.size = 0;
    profile->ranks = vmi_allocate_zeroed(profile->job.size, sizeof *profile->ranks);
    for (uint32_t rank = 0; rank < profile->job.size; rank++)
        read_rank(reader, &profile->ranks[rank]);
}

bool vmi_profile_read(struct vmi_reader *reader, struct vmi_profile *profile)
{
    *profile = (struct vmi_profile){0};
    if (vmi_read_u8(reader) != FORMAT_VERSION)
        return false;
    vmi_job_summary_read(reader, &profile->job);
    read_layout(reader, profile);
    profile->flow_count = profile->flow_capacity = vmi_read_count(reader, FLOW_BYTES);
    profile->flows = vmi_allocate_zeroed(profile->flow_count, sizeof *profile->flows);
    for (size_t i = 0; i < profile->flow_count; i++)
        read_flow(reader, &profile->flows[i]);
    for (uint32_t left = vmi_read_count(reader, VMI_WAIT_TALLY_BYTES); left > 0; left--) {
        uint32_t rank = vmi_read_u32(reader);
        vmi_profile_add_wait(profile, &(struct vmi_rank_wait){rank, vmi_wait_tally_read(reader)});
    }
    vmi_trunk_gauges_read(reader, profile->site_count, &profile->trunks);
    if (!reader->failed && vmi_profile_is_valid(profile))
        return true;
    vmi_profile_free(profile);
    return false;
}
