#include "profile/losses.h"

#include "util/base.h"
#include "util/memory.h"

#include <stdlib.h>
#include <string.h>

/* How long the site takes for the work of one rank, with all its processors. */
static double seconds_per_share(const struct vmi_times *times, const struct vmi_losses *losses,
                                uint32_t site)
{
    return VMI_MAX(losses->site_times[site], times->span / 1000) / times->sites[site].ranks;
}

uint32_t *vmi_balanced_ranks(const struct vmi_review *review, const struct vmi_losses *losses)
{
    const struct vmi_times *times = &review->times;
    uint32_t site_count = review->profile->site_count, left = review->profile->job.size;
    uint32_t *ranks = vmi_allocate_zeroed(site_count, sizeof *ranks);
    for (uint32_t site = 0; site < site_count; site++) {
        ranks[site] = times->sites[site].timed > 0 ? 1 : times->sites[site].ranks;
        left -= ranks[site];
    }
    for (; left > 0; left--) {
        uint32_t best = 0;
        double soonest = 0;
        for (uint32_t site = 0; site < site_count; site++) {
            if (times->sites[site].timed == 0)
                continue;
            double end = (ranks[site] + 1) * seconds_per_share(times, losses, site);
            if (soonest == 0 || end < soonest) {
                best = site;
                soonest = end;
            }
        }
        ranks[best]++;
    }
    return ranks;
}

static void weigh_sites(const struct vmi_review *review, struct vmi_losses *losses)
{
    const struct vmi_times *times = &review->times;
    const double *site_times = losses->site_times;
    double shares = 0, speed = 0;
    losses->slowest_site = losses->fastest_site =
        vmi_profile_site_of(review->profile, times->busiest);
    for (uint32_t site = 0; site < review->profile->site_count; site++) {
        if (times->sites[site].timed == 0)
            continue;
        shares += times->sites[site].ranks;
        speed += 1 / seconds_per_share(times, losses, site);
        if (site_times[site] > site_times[losses->slowest_site])
            losses->slowest_site = site;
        if (site_times[site] < site_times[losses->fastest_site])
            losses->fastest_site = site;
    }
    losses->slow_site = VMI_MAX(site_times[losses->slowest_site] - shares / speed, 0);
}

static void weigh_imbalance(const struct vmi_review *review, struct vmi_losses *losses)
{
    const struct vmi_times *times = &review->times;
    losses->site_times = vmi_allocate_zeroed(review->profile->site_count, sizeof(double));
    for (uint32_t site = 0; site < review->profile->site_count; site++)
        losses->site_times[site] = times->sites[site].computing;
    weigh_sites(review, losses);
    double usual = VMI_MAX(times->computing, losses->site_times[losses->slowest_site]);
    losses->slow_rank = VMI_MAX(times->ranks[times->busiest].computing - usual, 0);
}

/* Returns the time of both directions together, which may have taken turns. */
static double find_fullest_link(const struct vmi_profile *profile, struct vmi_losses *losses)
{
    for (uint32_t i = 0; i < profile->trunks.count; i++) {
        const struct vmi_trunk_gauge *gauge = &profile->trunks.each[i];
        if (vmi_seconds(gauge->busy) > losses->bandwidth) {
            losses->bandwidth = vmi_seconds(gauge->busy);
            losses->fullest_from = gauge->far_site;
            losses->fullest_to = gauge->site;
        }
    }
    return losses->bandwidth +
           vmi_site_link(profile, losses->fullest_to, losses->fullest_from).busy;
}

/* From the rank's site to the one that it waited for, or else to the farthest. */
static double round_trip_of(const struct vmi_profile *profile, const struct vmi_rank_wait *wait)
{
    uint32_t own = vmi_profile_site_of(profile, wait->rank);
    if (wait->tally.site != VMI_ANY_SITE)
        return vmi_site_link(profile, own, wait->tally.site).round_trip;
    double longest = 0;
    for (uint32_t site = 0; site < profile->site_count; site++)
        longest = VMI_MAX(longest, vmi_site_link(profile, own, site).round_trip);
    return longest;
}

/* What distance can explain of one rank's waiting: a round trip for each of its waits for another
 * site, but no more than one for each of its messages between sites. */
struct exposure {
    double seconds, round_trips, messages;
};

struct latency {
    double of_one_rank, of_all_ranks, round_trip;
};

static struct latency bound_latency(const struct vmi_review *review, double *shares)
{
    const struct vmi_profile *profile = review->profile;
    struct exposure *ranks = vmi_allocate_zeroed(profile->job.size, sizeof *ranks), all = {0};
    for (const struct vmi_flow *flow = profile->flows; flow < profile->flows + profile->flow_count;
         flow++)
        if (vmi_flow_class(profile, flow) == VMI_LINK_WAN) {
            ranks[flow->sender].messages += (double) flow->tally.messages;
            ranks[flow->receiver].messages += (double) flow->tally.messages;
        }
    for (size_t i = 0; i < profile->wait_count; i++) {
        const struct vmi_rank_wait *wait = &profile->waits[i];
        const struct vmi_call_times *call = vmi_times_call(&review->times, wait->tally.call);
        double trip = round_trip_of(profile, wait);
        if (trip == 0 || !call || ranks[wait->rank].messages == 0)
            continue;
        double most = (double) wait->tally.count * VMI_MAX(trip, vmi_seconds(VMI_WAIT_GRAIN));
        double seconds = VMI_MIN(vmi_seconds(wait->tally.nanoseconds), most);
        ranks[wait->rank].seconds += seconds;
        ranks[wait->rank].round_trips += seconds / trip;
        shares[call - review->times.calls] += seconds;
        all.seconds += seconds;
        all.round_trips += seconds / trip;
    }
    struct latency latency = {.round_trip = all.seconds > 0 ? all.seconds / all.round_trips : 0};
    for (const struct exposure *rank = ranks; rank < ranks + profile->job.size; rank++) {
        double seconds = rank->round_trips > rank->messages
                             ? rank->seconds * rank->messages / rank->round_trips
                             : rank->seconds;
        latency.of_one_rank = VMI_MAX(latency.of_one_rank, seconds);
        latency.of_all_ranks += seconds;
    }
    for (size_t i = 0; all.seconds > 0 && i < review->times.call_count; i++)
        shares[i] /= all.seconds;
    free(ranks);
    return latency;
}

static void weigh_waiting(const struct vmi_review *review, struct vmi_losses *losses)
{
    const struct vmi_times *times = &review->times;
    double busiest = times->ranks[times->busiest].computing, left = times->span - busiest;
    double both_ways = find_fullest_link(review->profile, losses);
    losses->bandwidth = VMI_MIN(losses->bandwidth, left);
    left -= losses->bandwidth;

    /* Crossings add up where a message passes from rank to rank. They must have, as far as the
     * others' computing is too short to explain the wait. */
    const struct latency latency = bound_latency(review, losses->latency_shares);
    double others_computing = times->computing * times->timed - busiest;
    double chained = VMI_MIN(latency.of_all_ranks, left - others_computing);
    losses->latency = VMI_MIN(VMI_MAX(latency.of_one_rank, chained), left);
    losses->round_trips = latency.round_trip > 0 ? losses->latency / latency.round_trip : 0;
    left -= losses->latency;

    double way_back = VMI_MIN(both_ways - losses->bandwidth, left);
    losses->bandwidth += way_back;
    losses->each_other = left - way_back;
}

/* Ranks that share cores each compute briefly, and wait for each other. Their site then shows
 * itself by being waited for, while it hardly waits for the others. Turns last no longer than all
 * their computing together, which keeps a deadlock out of this. */
static void weigh_turns_at_a_site(const struct vmi_review *review, struct vmi_losses *losses)
{
    const struct vmi_profile *profile = review->profile;
    const struct vmi_times *times = &review->times;
    double *site_times = vmi_allocate_zeroed(profile->site_count, sizeof *site_times);
    for (uint32_t site = 0; site < profile->site_count; site++)
        site_times[site] = times->sites[site].mean_computing * times->sites[site].timed;
    for (uint32_t number = 0; number < profile->job.size; number++) {
        const struct vmi_rank_times *rank = &times->ranks[number];
        uint32_t site = vmi_profile_site_of(profile, number);
        double at_home = rank->computing + rank->waiting - rank->waiting_for[VMI_FOR_OTHER_SITE] -
                         rank->waiting_for[VMI_FOR_ANY_SITE];
        if (rank->is_timed)
            site_times[site] =
                VMI_MIN(site_times[site], VMI_MAX(at_home, times->sites[site].computing));
    }
    struct vmi_losses in_turns = *losses;
    in_turns.site_times = site_times;
    weigh_sites(review, &in_turns);
    double more =
        VMI_MIN(in_turns.slow_site - losses->slow_site - losses->slow_rank, losses->each_other);
    if (more <= losses->slow_site) {
        free(site_times);
        return;
    }
    in_turns.slow_site = losses->slow_site + more;
    in_turns.each_other -= more;
    in_turns.slowest_takes_turns = true;
    free(losses->site_times);
    *losses = in_turns;
}

static bool is_point_to_point(const char *call)
{
    static const char *const parts[] = {"send", "recv", "probe", "_wait", "_test"};
    for (size_t i = 0; i < VMI_COUNT_OF(parts); i++)
        if (strcasestr(call, parts[i]))
            return true;
    return false;
}

/* Collectives cross between the sites wherever the ranks are. */
static void weigh_placement(const struct vmi_review *review, struct vmi_losses *losses)
{
    const struct vmi_placement *placement = &review->placement;
    if (placement->best_cut >= placement->cut)
        return;
    double spared = (double) (placement->cut - placement->best_cut), latency = 0;
    for (size_t i = 0; i < review->times.call_count; i++)
        if (is_point_to_point(review->times.calls[i].name))
            latency += losses->latency * losses->latency_shares[i];
    uint64_t crossing = VMI_MAX(review->totals.classes[VMI_LINK_WAN].bytes, placement->cut);
    losses->placement =
        latency * spared / (double) placement->cut + losses->bandwidth * spared / (double) crossing;
}

static double guess_copying(const struct vmi_review *review)
{
    static const double seconds_per_message = 1e-6, seconds_per_byte = 1e-9; /* at both ends */
    const struct vmi_tally *sent = &review->totals.all;
    double seconds =
        (double) sent->messages * seconds_per_message + (double) sent->bytes * seconds_per_byte;
    return VMI_MIN(seconds / review->times.timed, review->times.computing);
}

void vmi_losses_compute(const struct vmi_review *review, struct vmi_losses *losses)
{
    *losses = (struct vmi_losses){
        .latency_shares = vmi_allocate_zeroed(review->times.call_count, sizeof(double))};
    losses->copying = guess_copying(review);
    weigh_imbalance(review, losses);
    weigh_waiting(review, losses);
    weigh_turns_at_a_site(review, losses);
    weigh_placement(review, losses);
}

void vmi_losses_free(struct vmi_losses *losses)
{
    free(losses->latency_shares);
    free(losses->site_times);
    *losses = (struct vmi_losses){0};
}
