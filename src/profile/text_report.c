/* The short form of the report, for a terminal. */
#include "profile/escape.h"
#include "profile/export.h"
#include "profile/verdict.h"
#include "util/base.h"

#include <inttypes.h>

enum { CALLS_SHOWN = 5 };

static void print_line(FILE *output, const char *label, const char *text)
{
    fprintf(output, "%-10s", label);
    vmi_print_plain(output, text);
    fputc('\n', output);
}

static void print_findings(FILE *output, const struct vmi_review *review)
{
    struct vmi_findings findings;
    vmi_findings_make(review, &findings);
    if (findings.count == 0)
        print_line(output, "verdict:", findings.why_none);
    for (size_t i = 0; i < findings.count; i++) {
        const struct vmi_finding *finding = &findings.each[i];
        print_line(output, i == 0 ? "verdict:" : "also:", finding->headline);
        print_line(output, "  why:", finding->evidence);
        print_line(output, "  change:", finding->remedy);
        print_line(output, "  gain:", vmi_finding_gain(review, finding).text);
    }
    vmi_findings_free(&findings);
}

static void print_job(FILE *output, const struct vmi_job_summary *job)
{
    fprintf(output, "%-10s%" PRIu64 ", ", "job:", job->id);
    vmi_print_plain(output, job->program);
    fprintf(output, ", %u rank%s, %s, exit code %u\n", job->size, job->size == 1 ? "" : "s",
            vmi_time_amount((double) job->wall_microseconds / 1e6).text, job->exit_code);
    if (vmi_job_is_partial(job))
        print_line(output, "partial:", vmi_partial_note(job).text);
}

static void print_times(FILE *output, const struct vmi_review *review)
{
    const struct vmi_times *times = &review->times;
    for (uint32_t number = 0; number < review->profile->site_count; number++) {
        const struct vmi_site_times *site = &times->sites[number];
        if (site->timed == 0)
            continue;
        fprintf(output, "%-10s", "site:");
        vmi_print_plain(output, review->profile->sites[number].name);
        fprintf(output, ": the mean rank computed for %s, and waited for %s\n",
                vmi_time_amount(site->mean_computing).text, vmi_time_amount(site->waiting).text);
    }
    for (size_t i = 0; i < VMI_MIN(times->call_count, (size_t) CALLS_SHOWN); i++) {
        const struct vmi_call_times *call = &times->calls[i];
        fprintf(output, "%-10s", "wait:");
        vmi_print_plain(output, call->name);
        fprintf(output, ": %s a rank", vmi_time_amount(call->waiting).text);
        if (call->waiting_for[VMI_FOR_OTHER_SITE] > 0)
            fprintf(output, ", %s of it for another site",
                    vmi_time_amount(call->waiting_for[VMI_FOR_OTHER_SITE]).text);
        fputc('\n', output);
    }
}

static void print_link(FILE *output, const struct vmi_profile *profile, uint32_t from, uint32_t to)
{
    const struct vmi_site_link link = vmi_site_link(profile, from, to);
    if (link.bytes == 0)
        return;
    fprintf(output, "%-10s", "link:");
    vmi_print_plain(output, profile->sites[from].name);
    fputs(" to ", output);
    vmi_print_plain(output, profile->sites[to].name);
    fprintf(output, ": %s", vmi_byte_amount((double) link.bytes).text);
    if (link.rate > 0)
        fprintf(output, " at %s", vmi_rate_amount(link.rate).text);
    if (link.round_trip > 0)
        fprintf(output, ", round trip %s", vmi_time_amount(link.round_trip).text);
    fprintf(output, ", %" PRIu64 " resume%s\n", link.resumes, link.resumes == 1 ? "" : "s");
}

void vmi_export_text(FILE *output, const struct vmi_profile *profile)
{
    struct vmi_review review;
    vmi_review_start(&review, profile);
    print_findings(output, &review);
    print_job(output, &profile->job);
    print_times(output, &review);
    for (uint32_t i = 0; i < profile->trunks.count; i++)
        print_link(output, profile, profile->trunks.each[i].far_site, profile->trunks.each[i].site);
    vmi_review_free(&review);
}
