/* The HTML report: one file, with no script and nothing to fetch. */
#include "profile/advice.h"
#include "profile/date.h"
#include "profile/escape.h"
#include "profile/export.h"
#include "profile/heat_map.h"
#include "profile/time_report.h"
#include "profile/verdict.h"
#include "util/base.h"
#include "util/memory.h"

#include <inttypes.h>
#include <stdlib.h>

static const char head[] =
    "<!DOCTYPE html>\n<html lang='en'><head><meta charset='utf-8'>\n"
    "<meta name='viewport' content='width=device-width, initial-scale=1'>\n"
    "<meta http-equiv='Content-Security-Policy' content=\"default-src 'none'; "
    "style-src 'unsafe-inline'\">\n<style>\n"
    "body{font:15px/1.5 system-ui,sans-serif;color:#1c2530;background:#fff;max-width:64rem;"
    "margin:2rem auto;padding:0 1rem}\n"
    "h1{font-size:1.5rem;margin:0}h1,p,td:first-child{overflow-wrap:anywhere}\n"
    "h2{font-size:1.15rem;margin:2rem 0 .5rem;border-bottom:1px solid #d5dbe1}\n"
    "h1 span,.note{color:#566270;font-weight:400}p{margin:.4rem 0}\n"
    "code{background:#eef1f4;padding:.1em .35em;border-radius:3px;white-space:nowrap}\n"
    ".figures{display:flex;flex-wrap:wrap;gap:.6rem;margin-top:1rem}\n"
    ".figures div{flex:1 0 6.5rem;background:#f3f6f9;padding:.5rem .8rem;border-radius:6px}\n"
    ".figures b{display:block;font-size:1.25rem;white-space:nowrap}\n"
    ".pair{display:flex;flex-wrap:wrap;gap:1rem 2rem;align-items:flex-start}\n"
    ".pair>*{flex:1 1 24rem;max-width:31rem;margin:0}figcaption{font-weight:600}\n"
    "svg{width:100%;height:auto}text{font-size:11px;fill:#566270;text-anchor:middle}\n"
    ".name{font-size:12px;font-weight:600;fill:#1c2530}.start{text-anchor:start}\n"
    ".end{text-anchor:end}.ground{fill:#f6f7f9}.site{fill:none;stroke:#c2570c}\n"
    "table{border-collapse:collapse;width:100%;font-variant-numeric:tabular-nums}\n"
    "th,td{padding:.2rem .6rem .2rem 0;text-align:right;border-bottom:1px solid #eceff2}\n"
    "th:first-child,td:first-child,.left{text-align:left}.wide{width:40%}\n"
    ".bar{display:flex;height:.9rem}.key{display:inline-block;width:.7rem;height:.7rem}\n"
    ".short{background:#1b9e77}.eager,.now{background:#e6a117}\n"
    ".rendezvous,.best{background:#5f5aa8}.scroll{overflow-x:auto}.range{white-space:nowrap}\n"
    "section{margin:1rem 0;padding:.6rem 1rem;border-left:4px solid #aab4be;background:#f6f7f9}\n"
    ".verdict{border-color:#2171b5;background:#edf4fb}section h2{margin:0 0 .3rem;border:0}\n"
    ".verdict h2{font-size:1.3rem}h2 span,dt{color:#566270;font-weight:400}\n"
    "dl{display:grid;grid-template-columns:4.5rem 1fr;gap:.2rem 0;margin:0}\n"
    "dd{margin:0}dd,h2,figcaption{overflow-wrap:anywhere}\n"
    ".partial{background:#fdf0dc;padding:.4rem 1rem;border-left:4px solid #c2570c}\n"
    ".ranks{display:flex;flex-wrap:wrap;gap:1rem;margin-bottom:1rem}\n"
    ".ranks figure{flex:1 1 9rem;margin:0;min-width:0}\n"
    ".ranks svg{display:block;height:9rem;background:#f6f7f9;shape-rendering:crispEdges}\n"
    ".few rect{transform-box:fill-box;transform-origin:center;transform:scaleX(.9)}\n"
    ".each,.ends{display:flex;justify-content:space-between;font-size:11px;color:#566270}\n"
    ".each span{flex:1;text-align:center}.work{fill:#2171b5;background:#2171b5}\n"
    ".near{fill:#f2cf8d;background:#f2cf8d}.far{fill:#d9651a;background:#d9651a}\n"
    ".any{fill:#aab4be;background:#aab4be}\n"
    "</style>\n<title>";

static void print_figure(FILE *output, const char *label, const char *value)
{
    fprintf(output, "<div><b>%s</b>%s</div>", value, label);
}

static void print_summary(FILE *output, const struct vmi_review *review)
{
    const struct vmi_job_summary *job = &review->profile->job;
    fputs(head, output);
    vmi_print_markup(output, job->program);
    fprintf(output, ", job %" PRIu64 "</title></head><body>\n<h1>", job->id);
    vmi_print_markup(output, job->program);
    fputs(" <span>", output);
    vmi_print_markup(output, job->arguments);
    fprintf(output, "</span></h1>\n<p class='note'>Job %" PRIu64 ", started %s by ", job->id,
            vmi_date_text(job->started).text);
    vmi_print_markup(output, job->user);
    fprintf(output, ", exit code %u.</p>\n", job->exit_code);
    if (vmi_job_is_partial(job))
        fprintf(output, "<p class='partial'><b>Partial.</b> %s</p>\n", vmi_partial_note(job).text);
    vmi_report_print_verdict(output, review);
    struct vmi_amount seconds, waiting;
    snprintf(seconds.text, sizeof seconds.text, "%.2f s", (double) job->wall_microseconds / 1e6);
    snprintf(waiting.text, sizeof waiting.text, "%.0f%%", 100 * vmi_review_waiting(review));
    fputs("<div class='figures'>", output);
    print_figure(output, "ranks", vmi_count_amount(job->size).text);
    print_figure(output, "hosts", vmi_count_amount(review->profile->host_count).text);
    print_figure(output, "sites", vmi_count_amount(review->profile->site_count).text);
    print_figure(output, "wall time", seconds.text);
    print_figure(output, "spent waiting", waiting.text);
    print_figure(output, "messages", vmi_count_amount(review->totals.all.messages).text);
    print_figure(output, "sent", vmi_byte_amount((double) review->totals.all.bytes).text);
    fputs("</div>\n", output);
}

static void print_advice(FILE *output, const struct vmi_review *review)
{
    struct vmi_advice advice[VMI_ADVICE_LIMIT];
    size_t count = vmi_advise(review, advice);
    fputs("<h2>Tuning advice</h2>\n", output);
    if (count == 0) {
        fputs("<p>The counters call for no change of a tunable.</p>\n", output);
        return;
    }
    fputs("<ul>\n", output);
    for (size_t i = 0; i < count; i++) {
        fprintf(output, "<li>%s", advice[i].reason);
        if (*advice[i].options)
            fprintf(output, " Try <code>%s</code>.", advice[i].options);
        fputs("</li>\n", output);
    }
    fputs("</ul>\n<p class='note'>vmitune measures whether a setting helps.</p>\n", output);
}

static void print_bar(FILE *output, const char *style, uint64_t value, uint64_t longest)
{
    if (value)
        fprintf(output, "<span class='%s' style='width:%.2f%%;min-width:1px'></span>", style,
                100 * (double) value / (double) longest);
}

static void print_cut(FILE *output, const char *label, const char *style, uint64_t bytes,
                      uint64_t longest)
{
    fprintf(output, "<tr><td>%s</td><td>%s</td><td class='wide'><div class='bar'>", label,
            vmi_byte_amount((double) bytes).text);
    print_bar(output, style, bytes, longest);
    fputs("</div></td></tr>\n", output);
}

static void print_wide_area(FILE *output, const struct vmi_review *review)
{
    const struct vmi_placement *placement = &review->placement;
    fputs("<h2>Wide-area bytes</h2>\n", output);
    if (review->profile->site_count == 1) {
        fputs("<p>None: the job ran at one site.</p>\n", output);
        return;
    }
    uint64_t crossing = review->totals.classes[VMI_LINK_WAN].bytes;
    fputs("<table>\n", output);
    print_cut(output, "The program's own, as it ran", "now", placement->cut, placement->cut);
    print_cut(output, "Under the best placement found", "best", placement->best_cut,
              placement->cut);
    fprintf(output, "</table>\n<p class='note'>Collectives sent another %s between sites.</p>\n",
            vmi_byte_amount((double) (crossing - placement->cut)).text);
}

static void print_heat_map(FILE *output, const struct vmi_profile *profile, const char *caption,
                           const uint32_t *site_of_rank, enum vmi_origin origin)
{
    struct vmi_edge *edges = vmi_allocate_zeroed(profile->flow_count, sizeof *edges);
    size_t count = 0;
    for (size_t i = 0; i < profile->flow_count; i++) {
        const struct vmi_flow *flow = &profile->flows[i];
        if (flow->origin == origin && flow->tally.bytes)
            edges[count++] = (struct vmi_edge){flow->sender, flow->receiver, flow->tally.bytes};
    }
    if (count) {
        fprintf(output, "<figure><figcaption>%s</figcaption>\n", caption);
        vmi_heat_map_print(output, profile, site_of_rank, edges, count);
        fputs("</figure>\n", output);
    }
    free(edges);
}

static void print_heat_maps(FILE *output, const struct vmi_review *review)
{
    const struct vmi_placement *placement = &review->placement;
    fputs("<h2>Who sent to whom</h2>\n<p class='note'>Senders are rows and receivers are columns. "
          "Each outlined square is a site; what lies outside them crossed the wide area. Shades "
          "are logarithmic. Point at a cell for its bytes.</p>\n",
          output);
    uint64_t own_bytes = 0;
    for (enum vmi_path path = 0; path < VMI_PATHS; path++)
        own_bytes += review->totals.origins[VMI_ORIGIN_APPLICATION][path].bytes;
    if (own_bytes == 0)
        fputs("<p>The program sent no data outside collectives.</p>\n", output);
    fputs("<div class='pair'>\n", output);
    print_heat_map(output, review->profile, "The program's own messages", placement->site_of_rank,
                   VMI_ORIGIN_APPLICATION);
    if (placement->best_cut < placement->cut)
        print_heat_map(output, review->profile, "The same, under the best placement found",
                       placement->best_site_of_rank, VMI_ORIGIN_APPLICATION);
    print_heat_map(output, review->profile, "Collectives", placement->site_of_rank,
                   VMI_ORIGIN_COLLECTIVE);
    fputs("</div>\n", output);
}

struct size_row {
    uint64_t messages[VMI_PATHS];
    struct vmi_tally all;
};

static void print_size_row(FILE *output, unsigned bucket, const struct size_row *row,
                           uint64_t longest)
{
    fprintf(output, "<tr><td class='range'>%s",
            vmi_byte_amount((double) vmi_bucket_start(bucket)).text);
    if (bucket + 1 < VMI_SIZE_BUCKETS)
        fprintf(output, " to under %s",
                vmi_byte_amount((double) vmi_bucket_start(bucket + 1)).text);
    else
        fputs(" and more", output);
    fputs("</td><td class='wide'><div class='bar'>", output);
    for (enum vmi_path path = 0; path < VMI_PATHS; path++)
        print_bar(output, vmi_path_name(path), row->messages[path], longest);
    fputs("</div></td>", output);
    for (enum vmi_path path = 0; path < VMI_PATHS; path++)
        fprintf(output, "<td>%s</td>", vmi_count_amount(row->messages[path]).text);
    fprintf(output, "<td class='range'>%s</td></tr>\n",
            vmi_byte_amount((double) row->all.bytes).text);
}

static void print_sizes(FILE *output, const struct vmi_profile *profile)
{
    struct size_row rows[VMI_SIZE_BUCKETS] = {0};
    uint64_t longest = 0;
    for (size_t i = 0; i < profile->flow_count; i++) {
        const struct vmi_flow *flow = &profile->flows[i];
        rows[flow->bucket].messages[flow->path] += flow->tally.messages;
        vmi_tally_add(&rows[flow->bucket].all, flow->tally);
        longest = VMI_MAX(longest, rows[flow->bucket].all.messages);
    }
    fputs("<h2>Message sizes by path</h2>\n<div class='scroll'><table>\n"
          "<tr><th>size</th><th class='left'>messages</th>",
          output);
    for (enum vmi_path path = 0; path < VMI_PATHS; path++)
        fprintf(output, "<th class='range'><span class='key %s'></span> %s</th>",
                vmi_path_name(path), vmi_path_name(path));
    fputs("<th>bytes</th></tr>\n", output);
    for (unsigned bucket = 0; bucket < VMI_SIZE_BUCKETS; bucket++)
        if (rows[bucket].all.messages)
            print_size_row(output, bucket, &rows[bucket], longest);
    fputs("</table></div>\n", output);
}

static void print_route(FILE *output, const char *from, const char *to, struct vmi_tally tally)
{
    if (tally.messages == 0)
        return;
    fputs("<tr><td>", output);
    vmi_print_markup(output, from);
    fputs(*to ? " &#8594; " : "", output);
    vmi_print_markup(output, to);
    fprintf(output, "</td><td>%s</td><td class='range'>%s</td></tr>\n",
            vmi_count_amount(tally.messages).text, vmi_byte_amount((double) tally.bytes).text);
}

static void print_details(FILE *output, const struct vmi_review *review)
{
    const struct vmi_profile *profile = review->profile;
    fputs("<h2>Routes and counters</h2>\n<div class='pair'><table>\n"
          "<tr><th>device</th><th>messages</th><th>bytes</th></tr>\n",
          output);
    for (enum vmi_device_kind kind = 0; kind < VMI_DEVICE_KINDS; kind++)
        print_route(output, vmi_device_kind_name(kind), "", review->totals.devices[kind]);
    fputs("<tr><th>sites</th><th></th><th></th></tr>\n", output);
    for (size_t from = 0; from < profile->site_count; from++)
        for (size_t to = 0; to < profile->site_count; to++)
            print_route(output, profile->sites[from].name, profile->sites[to].name,
                        review->totals.site_pairs[from * profile->site_count + to]);
    fputs("</table><table>\n<tr><th>counter</th><th>all ranks</th></tr>\n", output);
    for (size_t i = 0; i < VMI_COUNTER_COUNT; i++)
        fprintf(output, "<tr><td>%s</td><td>%s</td></tr>\n", vmi_counter_kinds[i].meaning,
                vmi_count_amount(vmi_counter_get(&review->totals.counters, i)).text);
    fputs("</table></div>\n<h2>Tunables</h2>\n<p class='note'>Three values are for links inside a "
          "host, inside a site, and between sites.</p>\n",
          output);
    for (uint32_t site = 0; site < profile->site_count; site++) {
        fputs("<p><b>", output);
        vmi_print_markup(output, profile->sites[site].name);
        fputs("</b> ", output);
        vmi_print_markup(output, profile->sites[site].tunables);
        fputs("</p>\n", output);
    }
}

void vmi_export_html(FILE *output, const struct vmi_profile *profile)
{
    struct vmi_review review;
    vmi_review_start(&review, profile);
    print_summary(output, &review);
    vmi_report_print_times(output, &review);
    print_advice(output, &review);
    print_wide_area(output, &review);
    print_heat_maps(output, &review);
    print_sizes(output, profile);
    print_details(output, &review);
    fputs("</body></html>\n", output);
    vmi_review_free(&review);
}
