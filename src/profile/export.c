#include "profile/export.h"

#include "profile/date.h"
#include "profile/escape.h"
#include "profile/verdict.h"
#include "util/memory.h"

#include <inttypes.h>
#include <stdlib.h>

static const char *site_name(const struct vmi_profile *profile, uint32_t rank)
{
    return profile->sites[vmi_profile_site_of(profile, rank)].name;
}

static double wall_seconds(const struct vmi_job_summary *job)
{
    return (double) job->wall_microseconds / 1e6;
}

/* The store gives a pair's flows together. */
static void print_arcs(FILE *output, const struct vmi_profile *profile)
{
    uint64_t bytes = 0;
    for (size_t i = 0; i < profile->flow_count; i++) {
        const struct vmi_flow *flow = &profile->flows[i];
        bytes += flow->tally.bytes;
        if (i + 1 < profile->flow_count && flow[1].sender == flow->sender &&
            flow[1].receiver == flow->receiver)
            continue;
        fprintf(output, "%u %u %" PRIu64 "\n", flow->sender + 1, flow->receiver + 1, bytes);
        bytes = 0;
    }
}

void vmi_export_pajek(FILE *output, const struct vmi_profile *profile)
{
    const struct vmi_job_summary *job = &profile->job;
    char *title = vmi_text_format("job %" PRIu64 "%s: %s%s%s", job->id,
                                  vmi_job_is_partial(job) ? " (partial)" : "", job->program,
                                  *job->arguments ? " " : "", job->arguments);
    fputs("*Network ", output);
    vmi_print_pajek(output, title);
    free(title);
    fprintf(output, "\n*Vertices %u\n", job->size);
    for (uint32_t rank = 0; rank < job->size; rank++) {
        char *label = vmi_text_format("rank %u %s/%s", rank, site_name(profile, rank),
                                      profile->hosts[profile->ranks[rank].host].name);
        fprintf(output, "%u ", rank + 1);
        vmi_print_pajek(output, label);
        fputc('\n', output);
        free(label);
    }
    fputs("*Arcs\n", output);
    print_arcs(output, profile);
}

static void print_csv_field(FILE *output, const char *text)
{
    fputc(',', output);
    vmi_print_csv(output, text);
}

void vmi_export_csv(FILE *output, const struct vmi_profile *profile)
{
    fputs("sender,receiver,bytes,messages,origin,path,device,size_from,sender_site,receiver_site,"
          "job,program,arguments,partial\n",
          output);
    for (size_t i = 0; i < profile->flow_count; i++) {
        const struct vmi_flow *flow = &profile->flows[i];
        fprintf(output, "%u,%u,%" PRIu64 ",%" PRIu64 ",%s,%s,%s,%" PRIu64, flow->sender,
                flow->receiver, flow->tally.bytes, flow->tally.messages,
                vmi_origin_name(flow->origin), vmi_path_name(flow->path),
                vmi_device_kind_name(flow->device), vmi_bucket_start(flow->bucket));
        print_csv_field(output, site_name(profile, flow->sender));
        print_csv_field(output, site_name(profile, flow->receiver));
        fprintf(output, ",%" PRIu64, profile->job.id);
        print_csv_field(output, profile->job.program);
        print_csv_field(output, profile->job.arguments);
        fprintf(output, ",%d\n", vmi_job_is_partial(&profile->job));
    }
}

static json_t *job_object(const struct vmi_job_summary *job)
{
    return json_pack("{sI so so so ss sf si si si si sb}", "id", (json_int_t) job->id, "user",
                     vmi_json_text(job->user), "program", vmi_json_text(job->program), "arguments",
                     vmi_json_text(job->arguments), "started", vmi_date_text(job->started).text,
                     "seconds", wall_seconds(job), "ranks", job->size, "reported", job->reported,
                     "exit_code", job->exit_code, "recorded", job->recorded, "partial",
                     vmi_job_is_partial(job));
}

static json_t *rank_object(const struct vmi_profile *profile, uint32_t number)
{
    const struct vmi_profile_rank *rank = &profile->ranks[number];
    json_t *counters = json_object();
    for (size_t i = 0; i < VMI_COUNTER_COUNT; i++)
        json_object_set_new(counters, vmi_counter_kinds[i].name,
                            json_integer((json_int_t) vmi_counter_get(&rank->counters, i)));
    return json_pack("{si si so sb so sb sf}", "rank", number, "site",
                     vmi_profile_site_of(profile, number), "host",
                     vmi_json_text(profile->hosts[rank->host].name), "reported", rank->reported,
                     "counters", counters, "recorded", rank->recorded, "seconds",
                     vmi_seconds(rank->nanoseconds));
}

static json_t *flow_object(const struct vmi_flow *flow)
{
    return json_pack("{si si ss ss ss sI sI sI}", "sender", flow->sender, "receiver",
                     flow->receiver, "origin", vmi_origin_name(flow->origin), "path",
                     vmi_path_name(flow->path), "device", vmi_device_kind_name(flow->device),
                     "size_from", (json_int_t) vmi_bucket_start(flow->bucket), "messages",
                     (json_int_t) flow->tally.messages, "bytes", (json_int_t) flow->tally.bytes);
}

static json_t *wait_object(const struct vmi_rank_wait *wait)
{
    const struct vmi_wait_tally *tally = &wait->tally;
    return json_pack("{si so so sf sI}", "rank", wait->rank, "call", vmi_json_text(tally->call),
                     "site", tally->site == VMI_ANY_SITE ? json_null() : json_integer(tally->site),
                     "seconds", vmi_seconds(tally->nanoseconds), "count",
                     (json_int_t) tally->count);
}

static json_t *measured(double figure)
{
    return figure > 0 ? json_real(figure) : json_null();
}

static json_t *link_object(const struct vmi_profile *profile, const struct vmi_trunk_gauge *gauge)
{
    const struct vmi_site_link link = vmi_site_link(profile, gauge->far_site, gauge->site);
    return json_pack("{si si si so sI so sf sI}", "sender", gauge->far_site, "receiver",
                     gauge->site, "trunks", gauge->trunks, "round_trip_seconds",
                     measured(link.round_trip), "bytes", (json_int_t) link.bytes,
                     "bytes_per_second", measured(link.rate), "busy_seconds", link.busy, "resumes",
                     (json_int_t) link.resumes);
}

static json_t *finding_object(const struct vmi_finding *finding)
{
    return json_pack("{ss so so so sf}", "cause", finding->cause, "headline",
                     vmi_json_text(finding->headline), "evidence", vmi_json_text(finding->evidence),
                     "remedy", vmi_json_text(finding->remedy), "gain_seconds", finding->gain);
}

/* Item by item, since a large job has millions of flows. */
static void print_json_item(FILE *output, size_t index, json_t *item)
{
    fputs(index ? ",\n  " : "\n  ", output);
    vmi_print_json(output, item, 0);
}

static void print_json_times(FILE *output, const struct vmi_profile *profile)
{
    fputs("],\n \"waits\": [", output);
    for (size_t i = 0; i < profile->wait_count; i++)
        print_json_item(output, i, wait_object(&profile->waits[i]));
    fputs("],\n \"links\": [", output);
    for (uint32_t i = 0; i < profile->trunks.count; i++)
        print_json_item(output, i, link_object(profile, &profile->trunks.each[i]));
    fputs("],\n \"findings\": [", output);
    struct vmi_review review;
    struct vmi_findings findings;
    vmi_review_start(&review, profile);
    vmi_findings_make(&review, &findings);
    for (size_t i = 0; i < findings.count; i++)
        print_json_item(output, i, finding_object(&findings.each[i]));
    vmi_findings_free(&findings);
    vmi_review_free(&review);
}

void vmi_export_json(FILE *output, const struct vmi_profile *profile)
{
    fputs("{\"version\": 1,\n \"job\": ", output);
    vmi_print_json(output, job_object(&profile->job), 0);
    fputs(",\n \"sites\": [", output);
    for (uint32_t site = 0; site < profile->site_count; site++)
        print_json_item(output, site,
                        json_pack("{so so}", "name", vmi_json_text(profile->sites[site].name),
                                  "tunables", vmi_json_text(profile->sites[site].tunables)));
    fputs("],\n \"ranks\": [", output);
    for (uint32_t rank = 0; rank < profile->job.size; rank++)
        print_json_item(output, rank, rank_object(profile, rank));
    fputs("],\n \"traffic\": [", output);
    for (size_t i = 0; i < profile->flow_count; i++)
        print_json_item(output, i, flow_object(&profile->flows[i]));
    print_json_times(output, profile);
    fputs("]}\n", output);
}

void vmi_export_list_text(FILE *output, const struct vmi_job_list *list)
{
    fprintf(output, "%-15s  %-25s %6s %9s %4s  %s\n", "JOB", "STARTED", "RANKS", "SECONDS", "EXIT",
            "COMMAND");
    for (size_t i = 0; i < list->count; i++) {
        const struct vmi_job_summary *job = &list->jobs[i];
        fprintf(output, "%-15" PRIu64 "  %-25s %6u %9.2f %4u  ", job->id,
                vmi_date_text(job->started).text, job->size, wall_seconds(job), job->exit_code);
        vmi_print_plain(output, job->program);
        fputs(*job->arguments ? " " : "", output);
        vmi_print_plain(output, job->arguments);
        fputs(vmi_job_is_partial(job) ? "  # partial\n" : "\n", output);
    }
}

void vmi_export_list_csv(FILE *output, const struct vmi_job_list *list)
{
    fputs("job,started,ranks,reported,seconds,exit_code,user,program,arguments,partial\n", output);
    for (size_t i = 0; i < list->count; i++) {
        const struct vmi_job_summary *job = &list->jobs[i];
        fprintf(output, "%" PRIu64 ",%s,%u,%u,%.6f,%u", job->id, vmi_date_text(job->started).text,
                job->size, job->reported, wall_seconds(job), job->exit_code);
        print_csv_field(output, job->user);
        print_csv_field(output, job->program);
        print_csv_field(output, job->arguments);
        fprintf(output, ",%d\n", vmi_job_is_partial(job));
    }
}

void vmi_export_list_json(FILE *output, const struct vmi_job_list *list)
{
    fputs("{\"version\": 1,\n \"jobs\": [", output);
    for (size_t i = 0; i < list->count; i++)
        print_json_item(output, i, job_object(&list->jobs[i]));
    fputs("]}\n", output);
}
