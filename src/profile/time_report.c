#include "profile/time_report.h"

#include "profile/escape.h"
#include "profile/verdict.h"
#include "util/base.h"
#include "util/memory.h"

#include <inttypes.h>
#include <stdlib.h>

/* Beyond BAR_LIMIT ranks at a site, a bar is the mean of several. */
enum { BAR_LIMIT = 256, CALLS_SHOWN = 12 };

/* A bar's parts, from the bottom: computing, then the waits by enum vmi_whom. */
enum { PARTS = 1 + VMI_WHOMS };
static const struct {
    const char *style, *meaning;
} parts[PARTS] = {{"work", "computing"},
                  {"near", "waiting for its own site"},
                  {"far", "waiting for another site"},
                  {"any", "waiting for any site"}};

static void print_item(FILE *output, const char *label, const char *text)
{
    fprintf(output, "<dt>%s</dt><dd>", label);
    vmi_print_markup(output, text);
    fputs("</dd>\n", output);
}

void vmi_report_print_verdict(FILE *output, const struct vmi_review *review)
{
    struct vmi_findings findings;
    vmi_findings_make(review, &findings);
    if (findings.count == 0)
        fprintf(output, "<section class='verdict'><p>%s</p></section>\n", findings.why_none);
    for (size_t i = 0; i < findings.count; i++) {
        const struct vmi_finding *finding = &findings.each[i];
        fprintf(output, "<section class='%s'><h2><span>%s</span> ", i ? "also" : "verdict",
                i ? "Also:" : "Verdict:");
        vmi_print_markup(output, finding->headline);
        fputs("</h2><dl>\n", output);
        print_item(output, "Why", finding->evidence);
        print_item(output, "Change", finding->remedy);
        print_item(output, "Gain", vmi_finding_gain(review, finding).text);
        fputs("</dl></section>\n", output);
    }
    vmi_findings_free(&findings);
}

/* The mean of count ranks. Waiting too short to have been told apart counts as for its own site. */
static void print_bar(FILE *output, const struct vmi_times *times, const uint32_t *ranks,
                      uint32_t count, uint32_t place)
{
    double seconds[PARTS] = {0};
    for (uint32_t i = 0; i < count; i++) {
        const struct vmi_rank_times *rank = &times->ranks[ranks[i]];
        double far = rank->waiting_for[VMI_FOR_OTHER_SITE],
               any = rank->waiting_for[VMI_FOR_ANY_SITE];
        seconds[0] += rank->computing / count;
        seconds[1 + VMI_FOR_OWN_SITE] += VMI_MAX(rank->waiting - far - any, 0) / count;
        seconds[1 + VMI_FOR_OTHER_SITE] += far / count;
        seconds[1 + VMI_FOR_ANY_SITE] += any / count;
    }
    if (count == 1)
        fprintf(output, "<g><title>rank %u", *ranks);
    else
        fprintf(output, "<g><title>%u ranks in %u&#8211;%u", count, *ranks, ranks[count - 1]);
    for (int part = 0; part < PARTS; part++)
        if (seconds[part] > 0)
            fprintf(output, ", %s %s", vmi_time_amount(seconds[part]).text, parts[part].meaning);
    fputs("</title>", output);
    double top = 100;
    for (int part = 0; part < PARTS; part++) {
        double height = 100 * seconds[part] / times->span;
        top -= height;
        if (height > 0)
            fprintf(output, "<rect class='%s' x='%u' y='%.2f' width='1' height='%.2f'/>",
                    parts[part].style, place, top, height);
    }
    fputs("</g>\n", output);
}

/* ranks are the site's, in order. */
static void print_site(FILE *output, const struct vmi_review *review, uint32_t number,
                       const uint32_t *ranks)
{
    enum { FEW = 16 };
    const struct vmi_site_times *site = &review->times.sites[number];
    uint32_t per_bar = (site->ranks + BAR_LIMIT - 1) / BAR_LIMIT;
    uint32_t bars = (site->ranks + per_bar - 1) / per_bar;
    fprintf(output,
            "<figure style='flex-grow:%u'><svg role='img' aria-label='Time of each rank' "
            "class='%s' viewBox='0 0 %u 100' preserveAspectRatio='none'>\n",
            site->ranks, bars <= FEW ? "few" : "many", bars);
    for (uint32_t first = 0; first < site->ranks; first += per_bar)
        print_bar(output, &review->times, ranks + first, VMI_MIN(per_bar, site->ranks - first),
                  first / per_bar);
    fprintf(output, "</svg><div class='%s'>", bars <= FEW ? "each" : "ends");
    for (uint32_t i = 0; i < site->ranks; i++)
        if (bars <= FEW || i == 0 || i + 1 == site->ranks)
            fprintf(output, "<span>%u</span>", ranks[i]);
    fputs("</div><figcaption>", output);
    vmi_print_markup(output, review->profile->sites[number].name);
    if (site->timed > 0)
        fprintf(output, " <span class='note'>computed for %s a rank</span>",
                vmi_time_amount(site->mean_computing).text);
    else
        fputs(" <span class='note'>did not report</span>", output);
    fputs("</figcaption></figure>\n", output);
}

static void print_ranks(FILE *output, const struct vmi_review *review)
{
    const struct vmi_profile *profile = review->profile;
    fprintf(output,
            "<h2>Where the time went</h2>\n<p class='note'>A bar for each rank. The full height is "
            "%s, from MPI_Init to the last rank's end. Point at a bar for its times.</p>\n<p>",
            vmi_time_amount(review->times.span).text);
    for (int part = 0; part < (profile->site_count > 1 ? PARTS : 2); part++)
        fprintf(output, "<span class='range'><span class='key %s'></span> %s</span> &#8195;",
                parts[part].style,
                profile->site_count > 1 || part == 0 ? parts[part].meaning : "waiting");
    fputs("</p>\n<div class='ranks'>\n", output);
    uint32_t *order =
        vmi_partition_order(review->placement.site_of_rank, profile->job.size, profile->site_count);
    for (uint32_t site = 0, first = 0; site < profile->site_count; site++) {
        if (review->times.sites[site].ranks > 0)
            print_site(output, review, site, order + first);
        first += review->times.sites[site].ranks;
    }
    free(order);
    fputs("</div>\n", output);
}

static void print_seconds(FILE *output, double seconds)
{
    fprintf(output, "<td class='range'>%s</td>", seconds > 0 ? vmi_time_amount(seconds).text : "");
}

static void print_calls(FILE *output, const struct vmi_review *review)
{
    const struct vmi_times *times = &review->times;
    bool has_sites = review->profile->site_count > 1;
    if (times->call_count == 0)
        return;
    fprintf(output,
            "<div class='scroll'><table>\n<tr><th>call</th><th class='left'>the mean rank "
            "waited</th><th></th>%s</tr>\n",
            has_sites ? "<th>for its own site</th><th>another</th><th>any</th>" : "");
    for (size_t i = 0; i < VMI_MIN(times->call_count, (size_t) CALLS_SHOWN); i++) {
        const struct vmi_call_times *call = &times->calls[i];
        fputs("<tr><td class='range'>", output);
        vmi_print_markup(output, call->name);
        fputs("</td><td class='wide'><div class='bar'>", output);
        for (enum vmi_whom whom = 0; whom < VMI_WHOMS; whom++)
            if (call->waiting_for[whom] > 0)
                fprintf(output, "<span class='%s' style='width:%.2f%%'></span>",
                        parts[1 + whom].style,
                        100 * call->waiting_for[whom] / times->calls->waiting);
        fputs("</div></td>", output);
        print_seconds(output, call->waiting);
        for (enum vmi_whom whom = 0; has_sites && whom < VMI_WHOMS; whom++)
            print_seconds(output, call->waiting_for[whom]);
        fputs("</tr>\n", output);
    }
    fputs("</table></div>\n", output);
    if (has_sites)
        fputs("<p class='note'>In a collective, most ranks wait for one at their own site, which "
              "crosses for them.</p>\n",
              output);
}

/* How long the mean rank of one site waited for another. */
static double waited_for(const struct vmi_review *review, uint32_t site, uint32_t other)
{
    const struct vmi_profile *profile = review->profile;
    double seconds = 0;
    for (size_t i = 0; i < profile->wait_count; i++)
        if (profile->waits[i].tally.site == other &&
            vmi_profile_site_of(profile, profile->waits[i].rank) == site)
            seconds += vmi_seconds(profile->waits[i].tally.nanoseconds);
    return seconds / VMI_MAX(review->times.sites[site].timed, 1);
}

static void print_links(FILE *output, const struct vmi_review *review)
{
    const struct vmi_profile *profile = review->profile;
    if (profile->trunks.count == 0)
        return;
    fputs(
        "<h2>Links between sites</h2>\n<div class='scroll'><table>\n<tr><th>link</th>"
        "<th>round trip</th><th>carried, with headers</th><th>rate when full</th><th>full for</th>"
        "<th>resumes</th><th>the mean receiver waited</th></tr>\n",
        output);
    for (uint32_t i = 0; i < profile->trunks.count; i++) {
        uint32_t from = profile->trunks.each[i].far_site, to = profile->trunks.each[i].site;
        const struct vmi_site_link link = vmi_site_link(profile, from, to);
        fputs("<tr><td>", output);
        vmi_print_markup(output, profile->sites[from].name);
        fputs(" &#8594; ", output);
        vmi_print_markup(output, profile->sites[to].name);
        fputs("</td>", output);
        print_seconds(output, link.round_trip);
        fprintf(output, "<td class='range'>%s</td><td class='range'>%s</td>",
                vmi_byte_amount((double) link.bytes).text,
                link.rate > 0 ? vmi_rate_amount(link.rate).text : "never full");
        print_seconds(output, link.busy);
        fprintf(output, "<td>%" PRIu64 "</td>", link.resumes);
        print_seconds(output, waited_for(review, to, from));
        fputs("</tr>\n", output);
    }
    fputs("</table></div>\n", output);
}

void vmi_report_print_times(FILE *output, const struct vmi_review *review)
{
    if (review->times.timed > 0) {
        print_ranks(output, review);
        print_calls(output, review);
    }
    print_links(output, review);
}
