#include "profile/verdict.h"

#include "profile/escape.h"
#include "profile/losses.h"
#include "util/base.h"
#include "util/memory.h"

#include <math.h>
#include <stdarg.h>
#include <stdlib.h>

/* Parts of the run. A finding is worth a mention from the first, and always leads from the second.
 * Below that, the job is mostly computing if its ranks compute for the third. */
static const double notable = 0.1, weighty = 0.15, mostly = 0.75;
static const double shortest_seconds = 0.1;
enum { CALLS_NAMED = 3 };

struct facts {
    const struct vmi_review *review;
    const struct vmi_profile *profile;
    const struct vmi_times *times;
    struct vmi_losses losses;
};

__attribute__((format(printf, 2, 3))) static void append(char **text, const char *format, ...)
{
    char *more = NULL;
    va_list arguments;
    va_start(arguments, format);
    int length = vasprintf(&more, format, arguments);
    va_end(arguments);
    char *joined = vmi_text_format("%s%s", *text ? *text : "", length < 0 ? "" : more);
    free(*text);
    if (length >= 0)
        free(more);
    *text = joined;
}

static double percent(const struct facts *facts, double seconds)
{
    return 100 * seconds / facts->times->span;
}

static const char *site_name(const struct facts *facts, uint32_t site)
{
    return facts->profile->sites[site].name;
}

static const char *separator(uint32_t item, uint32_t count)
{
    return item == 0 ? "" : item + 1 < count ? "," : " and";
}

/* Of a site, in shares of one rank's present work. */
static double speed_of(const struct facts *facts, uint32_t site)
{
    const struct vmi_site_times *times = &facts->times->sites[site];
    return times->timed > 0 ? times->ranks / VMI_MAX(facts->losses.site_times[site], 1e-9) : 0;
}

static void suggest_shares(const struct facts *facts, struct vmi_finding *finding)
{
    const struct vmi_site_times *sites = facts->times->sites;
    uint32_t *ranks = vmi_balanced_ranks(facts->review, &facts->losses);
    uint32_t count = facts->profile->site_count;
    bool ranks_move = false;
    double speed = 0;
    for (uint32_t site = 0; site < count; site++) {
        ranks_move |= ranks[site] != sites[site].ranks;
        speed += speed_of(facts, site);
    }
    append(&finding->remedy, "Share the work by speed.%s",
           ranks_move ? " On the same processors, run" : "");
    for (uint32_t site = 0; ranks_move && site < count; site++)
        append(&finding->remedy, "%s %u rank%s at \"%s\" (now %u)", separator(site, count),
               ranks[site], ranks[site] == 1 ? "" : "s", site_name(facts, site), sites[site].ranks);
    append(&finding->remedy, ranks_move ? ", or give" : " Give");
    for (uint32_t site = 0; site < count; site++)
        append(&finding->remedy, "%s %.0f%%%s to \"%s\"", separator(site, count),
               100 * speed_of(facts, site) / speed, site == 0 ? " of the data" : "",
               site_name(facts, site));
    append(&finding->remedy, ".");
    free(ranks);
}

static void tell_slow_site(const struct facts *facts, struct vmi_finding *finding)
{
    const struct vmi_losses *losses = &facts->losses;
    const double *seconds = losses->site_times;
    uint32_t slowest = losses->slowest_site, fastest = losses->fastest_site;
    const struct vmi_site_times *sites = facts->times->sites;
    append(&finding->headline, "Site \"%s\" is slow", site_name(facts, slowest));
    append(&finding->evidence, "Its ranks %s %s",
           losses->slowest_takes_turns ? "took" : "computed for",
           vmi_time_amount(seconds[slowest]).text);
    if (seconds[slowest] < 100 * seconds[fastest])
        append(&finding->evidence, ", %.1f times as long as those of \"%s\"",
               seconds[slowest] / seconds[fastest], site_name(facts, fastest));
    else
        append(&finding->evidence, ", and those of \"%s\" hardly any time",
               site_name(facts, fastest));
    append(&finding->evidence, ". Those were idle for %.0f%% of the run.",
           100 - percent(facts, sites[fastest].computing));
    if (losses->slowest_takes_turns)
        append(&finding->evidence,
               " Its own ranks computed for only %s each, and waited for each other: they may "
               "share cores.",
               vmi_time_amount(sites[slowest].computing).text);
    suggest_shares(facts, finding);
}

static void tell_slow_rank(const struct facts *facts, struct vmi_finding *finding)
{
    const struct vmi_profile *profile = facts->profile;
    const struct vmi_times *times = facts->times;
    uint32_t host = profile->ranks[times->busiest].host, others = 0, others_on_host = 0;
    double longest = times->ranks[times->busiest].computing;
    for (uint32_t rank = 0; rank < profile->job.size; rank++) {
        bool is_slow = rank != times->busiest &&
                       times->ranks[rank].computing > longest - facts->losses.slow_rank / 2;
        others += is_slow;
        others_on_host += is_slow && profile->ranks[rank].host == host;
    }
    append(&finding->headline, "Rank %u is slow", times->busiest);
    append(&finding->evidence, "On host %s it computed for %s, and the mean rank for %s.",
           profile->hosts[host].name, vmi_time_amount(longest).text,
           vmi_time_amount(times->computing).text);
    if (others > 0)
        append(&finding->evidence, " %u more took nearly as long, %u of them on that host.", others,
               others_on_host);
    double sent = 0, mean = (double) facts->review->totals.all.bytes / times->timed;
    for (size_t i = 0; i < profile->flow_count; i++)
        sent +=
            profile->flows[i].sender == times->busiest ? (double) profile->flows[i].tally.bytes : 0;
    if (sent > 2 * mean && sent > VMI_MIB)
        append(&finding->evidence,
               " It also sent %s, against a mean of %s, and copying counts as computing.",
               vmi_byte_amount(sent).text, vmi_byte_amount(mean).text);
    append(&finding->remedy, "Spread its work over the other ranks. If it has no more than they "
                             "do, see whether it shares its core, or waits for files.");
}

/* shares is NULL for each call's share of all waiting. */
static void name_calls(const struct facts *facts, const double *shares, char **text)
{
    size_t count = facts->times->call_count;
    double *left = vmi_allocate_zeroed(count, sizeof *left), sum = 0;
    for (size_t i = 0; i < count; i++)
        sum += left[i] = shares ? shares[i] : facts->times->calls[i].waiting;
    for (unsigned named = 0; named < CALLS_NAMED && sum > 0; named++) {
        size_t most = 0;
        for (size_t i = 0; i < count; i++)
            most = left[i] > left[most] ? i : most;
        if (named > 0 && left[most] < sum / 20)
            break;
        append(text, "%s %.0f%% in %s", named ? "," : ":", 100 * left[most] / sum,
               facts->times->calls[most].name);
        left[most] = 0;
    }
    append(text, ".");
    free(left);
}

static void tell_latency(const struct facts *facts, struct vmi_finding *finding)
{
    const struct vmi_losses *losses = &facts->losses;
    append(&finding->headline, "Latency between the sites");
    append(&finding->evidence, "The job waited out about %s round trips of %s",
           vmi_count_amount((uint64_t) fmin(round(losses->round_trips), 1e18)).text,
           vmi_time_amount(losses->latency / losses->round_trips).text);
    name_calls(facts, losses->latency_shares, &finding->evidence);
    append(&finding->remedy,
           "Cross less often: combine those calls, or start their nonblocking forms early and "
           "compute meanwhile. More bandwidth would not help.");
}

static void tell_bandwidth(const struct facts *facts, struct vmi_finding *finding)
{
    uint32_t from = facts->losses.fullest_from, to = facts->losses.fullest_to;
    const struct vmi_site_link link = vmi_site_link(facts->profile, from, to);
    append(&finding->headline, "Bandwidth between the sites");
    append(&finding->evidence,
           "%s went from \"%s\" to \"%s\" at %s, which kept the link full for %s.",
           vmi_byte_amount((double) link.bytes).text, site_name(facts, from), site_name(facts, to),
           vmi_rate_amount(link.rate).text, vmi_time_amount(link.busy).text);
    append(&finding->remedy,
           "Send less between sites, or try -wan-compress. If the network can do more than that "
           "rate, raise -wan-rate, -wan-trunks or -wan-streams.");
}

static void tell_placement(const struct facts *facts, struct vmi_finding *finding)
{
    const struct vmi_placement *placement = &facts->review->placement;
    append(&finding->headline, "Placement: ranks that talk are at different sites");
    append(&finding->evidence,
           "The program sent %s between sites, and would send %s with its ranks placed by this "
           "profile. Crossing took %.0f%% of the run.",
           vmi_byte_amount((double) placement->cut).text,
           vmi_byte_amount((double) placement->best_cut).text,
           percent(facts, facts->losses.latency + facts->losses.bandwidth));
    append(&finding->remedy, "Run it again with -allocator-uri mincut");
    if (vmi_job_is_partial(&facts->profile->job))
        append(&finding->remedy, ":jobid=%llu", (unsigned long long) facts->profile->job.id);
    append(&finding->remedy, ".");
}

static void tell_each_other(const struct facts *facts, struct vmi_finding *finding)
{
    const struct vmi_times *times = facts->times;
    append(&finding->headline, "Ranks wait for each other");
    append(&finding->evidence,
           "Even the busiest rank was idle for %.0f%% of the run%s. The ranks waited",
           100 - percent(facts, times->ranks[times->busiest].computing),
           facts->profile->site_count > 1 ? ", which is more than the links between sites explain"
                                          : "");
    name_calls(facts, NULL, &finding->evidence);
    if (facts->review->totals.counters.link_resumes > 0)
        append(&finding->evidence, " Connections also broke, and were resumed.");
    append(&finding->remedy,
           "Look at those calls for ranks that take turns, for a deadlock, and for many small "
           "messages. Check that each rank has a core.");
}

static void tell_computing(const struct facts *facts, struct vmi_finding *finding)
{
    const struct vmi_times *times = facts->times;
    const struct vmi_tally *sent = &facts->review->totals.all;
    bool sends_much = facts->losses.copying >= notable * times->span;
    append(&finding->headline, "Mostly computing%s", sends_much ? ", or copying messages" : "");
    append(&finding->evidence, "The mean rank computed for %.0f%% of the run.",
           percent(facts, times->computing));
    if (sends_much)
        append(&finding->evidence,
               " That includes MPI's own work on the %s messages and %s that it sent.",
               vmi_count_amount(sent->messages / times->timed).text,
               vmi_byte_amount((double) sent->bytes / times->timed).text);
    append(
        &finding->remedy, "%s",
        sends_much
            ? "Send fewer or smaller messages, or try vmitune. The rest is the program's own code."
            : "Speed up the program's own code, or give it more processors. Tuning MPI can save "
              "only the rest.");
}

struct candidate {
    const char *cause;
    void (*tell)(const struct facts *facts, struct vmi_finding *finding);
    double gain, weight;
};

static void add(const struct facts *facts, const struct candidate *candidate,
                struct vmi_findings *findings)
{
    struct vmi_finding *finding = &findings->each[findings->count++];
    *finding = (struct vmi_finding){.cause = candidate->cause, .gain = candidate->gain};
    candidate->tell(facts, finding);
}

static int compare_weights(const void *left, const void *right)
{
    const struct candidate *first = left, *second = right;
    return (first->weight < second->weight) - (first->weight > second->weight);
}

static void judge(const struct facts *facts, struct vmi_findings *findings)
{
    const struct vmi_losses *lost = &facts->losses;
    double span = facts->times->span, computing = facts->times->computing;
    /* Placement costs no change to the program, so it goes first if it saves half of the crossing.
     */
    double crossing = lost->latency + lost->bandwidth;
    double placement =
        lost->placement >= crossing / 2 ? nextafter(crossing, INFINITY) : lost->placement;
    struct candidate candidates[] = {
        {"slow-site", tell_slow_site, lost->slow_site, lost->slow_site},
        {"slow-rank", tell_slow_rank, lost->slow_rank, lost->slow_rank},
        {"placement", tell_placement, lost->placement, placement},
        {"latency", tell_latency, lost->latency, lost->latency},
        {"bandwidth", tell_bandwidth, lost->bandwidth, lost->bandwidth},
        {"each-other", tell_each_other, lost->each_other, lost->each_other},
    };
    _Static_assert(VMI_COUNT_OF(candidates) < VMI_FINDING_LIMIT, "all may be found");
    qsort(candidates, VMI_COUNT_OF(candidates), sizeof *candidates, compare_weights);
    if (candidates->gain == 0 ||
        (computing >= mostly * span && candidates->weight < weighty * span))
        add(facts,
            &(struct candidate){"computing", tell_computing, span - computing + lost->copying, 0},
            findings);
    for (size_t i = 0; i < VMI_COUNT_OF(candidates); i++)
        if (findings->count == 0 || candidates[i].gain >= notable * span)
            add(facts, &candidates[i], findings);
}

void vmi_findings_make(const struct vmi_review *review, struct vmi_findings *findings)
{
    *findings = (struct vmi_findings){0};
    if (review->times.timed == 0) {
        findings->why_none = "The release that stored this profile did not time the ranks.";
    } else if (review->times.span < shortest_seconds) {
        findings->why_none = "The run was too short to say where its time went.";
    } else {
        struct facts facts = {
            .review = review, .profile = review->profile, .times = &review->times};
        vmi_losses_compute(review, &facts.losses);
        judge(&facts, findings);
        vmi_losses_free(&facts.losses);
    }
}

void vmi_findings_free(struct vmi_findings *findings)
{
    for (struct vmi_finding *each = findings->each; each < findings->each + findings->count;
         each++) {
        free(each->headline);
        free(each->evidence);
        free(each->remedy);
    }
    findings->count = 0;
}

struct vmi_error vmi_finding_gain(const struct vmi_review *review,
                                  const struct vmi_finding *finding)
{
    struct vmi_error text;
    vmi_error_set(&text, "At most %s of %s (%.0f%%).", vmi_time_amount(finding->gain).text,
                  vmi_time_amount(review->times.span).text,
                  100 * finding->gain / review->times.span);
    return text;
}

struct vmi_error vmi_partial_note(const struct vmi_job_summary *job)
{
    struct vmi_error text = {"The job was cut short, and this is its profile up to then."};
    if (job->recorded < job->size)
        vmi_error_set(&text, "%s It lacks %u of the %u ranks.", text.text,
                      job->size - job->recorded, job->size);
    return text;
}
