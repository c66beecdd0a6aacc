#include "profile/export.h"

#include "profile/date.h"
#include "profile/escape.h"
#include "profile/totals.h"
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
    char *title = vmi_text_format("job %" PRIu64 ": %s%s%s", job->id, job->program,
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
          "job,program,arguments\n",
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
        fputc('\n', output);
    }
}

static void print_json_text(FILE *output, const char *before, const char *text)
{
    fputs(before, output);
    vmi_print_json(output, text);
}

static void print_json_job(FILE *output, const struct vmi_job_summary *job)
{
    fprintf(output, "{\"id\": %" PRIu64, job->id);
    print_json_text(output, ", \"user\": ", job->user);
    print_json_text(output, ", \"program\": ", job->program);
    print_json_text(output, ", \"arguments\": ", job->arguments);
    print_json_text(output, ", \"started\": ", vmi_date_text(job->started).text);
    fprintf(output, ", \"seconds\": %.6f, \"ranks\": %u, \"reported\": %u, \"exit_code\": %u}",
            wall_seconds(job), job->size, job->reported, job->exit_code);
}

static void start_json_item(FILE *output, size_t index)
{
    fputs(index ? ",\n  " : "\n  ", output);
}

static void print_json_ranks(FILE *output, const struct vmi_profile *profile)
{
    for (uint32_t number = 0; number < profile->job.size; number++) {
        const struct vmi_profile_rank *rank = &profile->ranks[number];
        start_json_item(output, number);
        fprintf(output, "{\"rank\": %u, \"site\": %u", number,
                vmi_profile_site_of(profile, number));
        print_json_text(output, ", \"host\": ", profile->hosts[rank->host].name);
        fprintf(output, ", \"reported\": %s, \"counters\": {", rank->reported ? "true" : "false");
        for (size_t i = 0; i < VMI_COUNTER_COUNT; i++)
            fprintf(output, "%s\"%s\": %" PRIu64, i ? ", " : "", vmi_counter_kinds[i].name,
                    vmi_counter_get(&rank->counters, i));
        fputs("}}", output);
    }
}

void vmi_export_json(FILE *output, const struct vmi_profile *profile)
{
    fputs("{\"version\": 1,\n \"job\": ", output);
    print_json_job(output, &profile->job);
    fputs(",\n \"sites\": [", output);
    for (uint32_t site = 0; site < profile->site_count; site++) {
        start_json_item(output, site);
        print_json_text(output, "{\"name\": ", profile->sites[site].name);
        print_json_text(output, ", \"tunables\": ", profile->sites[site].tunables);
        fputc('}', output);
    }
    fputs("],\n \"ranks\": [", output);
    print_json_ranks(output, profile);
    fputs("],\n \"traffic\": [", output);
    for (size_t i = 0; i < profile->flow_count; i++) {
        const struct vmi_flow *flow = &profile->flows[i];
        start_json_item(output, i);
        fprintf(output,
                "{\"sender\": %u, \"receiver\": %u, \"origin\": \"%s\", \"path\": \"%s\", "
                "\"device\": \"%s\", \"size_from\": %" PRIu64 ", \"messages\": %" PRIu64
                ", \"bytes\": %" PRIu64 "}",
                flow->sender, flow->receiver, vmi_origin_name(flow->origin),
                vmi_path_name(flow->path), vmi_device_kind_name(flow->device),
                vmi_bucket_start(flow->bucket), flow->tally.messages, flow->tally.bytes);
    }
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
        fputc('\n', output);
    }
}

void vmi_export_list_csv(FILE *output, const struct vmi_job_list *list)
{
    fputs("job,started,ranks,reported,seconds,exit_code,user,program,arguments\n", output);
    for (size_t i = 0; i < list->count; i++) {
        const struct vmi_job_summary *job = &list->jobs[i];
        fprintf(output, "%" PRIu64 ",%s,%u,%u,%.6f,%u", job->id, vmi_date_text(job->started).text,
                job->size, job->reported, wall_seconds(job), job->exit_code);
        print_csv_field(output, job->user);
        print_csv_field(output, job->program);
        print_csv_field(output, job->arguments);
        fputc('\n', output);
    }
}

void vmi_export_list_json(FILE *output, const struct vmi_job_list *list)
{
    fputs("{\"version\": 1,\n \"jobs\": [", output);
    for (size_t i = 0; i < list->count; i++) {
        start_json_item(output, i);
        print_json_job(output, &list->jobs[i]);
    }
    fputs("]}\n", output);
}
