#include "profile/times.h"

#include "util/base.h"
#include "util/memory.h"

#include <stdlib.h>
#include <string.h>

/* Only a damaged profile has more, and the search for each would take too long. */
enum { CALL_LIMIT = 1000 };

enum vmi_whom vmi_wait_whom(const struct vmi_profile *profile, const struct vmi_rank_wait *wait)
{
    if (wait->tally.site == vmi_profile_site_of(profile, wait->rank))
        return VMI_FOR_OWN_SITE;
    return wait->tally.site == VMI_ANY_SITE ? VMI_FOR_ANY_SITE : VMI_FOR_OTHER_SITE;
}

static void time_ranks(const struct vmi_profile *profile, struct vmi_times *times)
{
    for (uint32_t number = 0; number < profile->job.size; number++) {
        const struct vmi_profile_rank *rank = &profile->ranks[number];
        if (rank->nanoseconds == 0)
            continue;
        uint64_t waited = VMI_MIN(rank->counters.wait_nanoseconds, rank->nanoseconds);
        struct vmi_rank_times *own = &times->ranks[number];
        *own = (struct vmi_rank_times){
            true, vmi_seconds(rank->nanoseconds - waited), vmi_seconds(waited), {0}};
        if (times->timed++ == 0 || own->computing > times->ranks[times->busiest].computing)
            times->busiest = number;
        times->span = VMI_MAX(times->span, vmi_seconds(rank->nanoseconds));
        times->computing += own->computing;
    }
    times->computing /= VMI_MAX(times->timed, 1);
}

static int compare_seconds(const void *left, const void *right)
{
    double first = *(const double *) left, second = *(const double *) right;
    return (first > second) - (first < second);
}

static void time_site(const struct vmi_profile *profile, struct vmi_times *times, uint32_t number,
                      double *scratch)
{
    struct vmi_site_times *site = &times->sites[number];
    for (uint32_t rank = 0; rank < profile->job.size; rank++) {
        const struct vmi_rank_times *own = &times->ranks[rank];
        if (vmi_profile_site_of(profile, rank) != number)
            continue;
        site->ranks++;
        if (own->is_timed)
            scratch[site->timed++] = own->computing;
        site->mean_computing += own->computing;
        site->waiting += own->waiting;
    }
    if (site->timed == 0)
        return;
    qsort(scratch, site->timed, sizeof *scratch, compare_seconds);
    site->computing = scratch[(site->timed - 1) / 2];
    site->mean_computing /= site->timed;
    site->waiting /= site->timed;
}

static size_t call_index(const struct vmi_times *times, const char *name)
{
    size_t index = 0;
    while (index < times->call_count && strcmp(times->calls[index].name, name) != 0)
        index++;
    return index;
}

const struct vmi_call_times *vmi_times_call(const struct vmi_times *times, const char *name)
{
    size_t index = call_index(times, name);
    return index < times->call_count ? &times->calls[index] : NULL;
}

static int compare_calls(const void *left, const void *right)
{
    const struct vmi_call_times *first = left, *second = right;
    int order = compare_seconds(&second->waiting, &first->waiting);
    return order ? order : strcmp(first->name, second->name);
}

static void time_calls(const struct vmi_profile *profile, struct vmi_times *times)
{
    for (size_t i = 0; i < profile->wait_count; i++) {
        const struct vmi_rank_wait *wait = &profile->waits[i];
        size_t index = call_index(times, wait->tally.call);
        if (index == CALL_LIMIT || !times->ranks[wait->rank].is_timed)
            continue;
        times->call_count = VMI_MAX(times->call_count, index + 1);
        struct vmi_call_times *call = &times->calls[index];
        enum vmi_whom whom = vmi_wait_whom(profile, wait);
        double seconds = vmi_seconds(wait->tally.nanoseconds);
        call->name = wait->tally.call;
        call->waiting += seconds / times->timed;
        call->waiting_for[whom] += seconds / times->timed;
        times->ranks[wait->rank].waiting_for[whom] += seconds;
    }
    qsort(times->calls, times->call_count, sizeof *times->calls, compare_calls);
}

void vmi_times_compute(const struct vmi_profile *profile, struct vmi_times *times)
{
    *times = (struct vmi_times){
        .ranks = vmi_allocate_zeroed(profile->job.size, sizeof *times->ranks),
        .sites = vmi_allocate_zeroed(profile->site_count, sizeof *times->sites),
        .calls = vmi_allocate_zeroed(CALL_LIMIT, sizeof *times->calls),
    };
    time_ranks(profile, times);
    double *scratch = vmi_allocate_zeroed(profile->job.size, sizeof *scratch);
    for (uint32_t site = 0; site < profile->site_count; site++)
        time_site(profile, times, site, scratch);
    free(scratch);
    time_calls(profile, times);
}

void vmi_times_free(struct vmi_times *times)
{
    free(times->ranks);
    free(times->sites);
    free(times->calls);
    *times = (struct vmi_times){0};
}

struct vmi_site_link vmi_site_link(const struct vmi_profile *profile, uint32_t from, uint32_t to)
{
    static const struct vmi_trunk_gauge none;
    const struct vmi_trunk_gauge *receiver = vmi_trunk_gauges_find(&profile->trunks, to, from),
                                 *sender = vmi_trunk_gauges_find(&profile->trunks, from, to);
    receiver = receiver ? receiver : &none;
    sender = sender ? sender : &none;
    uint64_t shorter = VMI_MIN(receiver->round_trip, sender->round_trip),
             longer = VMI_MAX(receiver->round_trip, sender->round_trip);
    double busy = vmi_seconds(receiver->busy);
    /* Both ends count the same breaks. */
    return (struct vmi_site_link){vmi_seconds(shorter ? shorter : longer), busy,
                                  busy > 0 ? (double) receiver->bytes / busy : 0, receiver->bytes,
                                  VMI_MAX(receiver->resumes, sender->resumes)};
}
